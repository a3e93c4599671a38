//! The two stream items that nearly every call has, in a form that needs no allocation until somebody reads them.

use std::sync::Arc;

use super::{EventSummary, ItemKind, StreamItem};
use crate::event::Wrapper;
use crate::scheduler::{Id, Parent, Source, Time};

/// That an attempt began with one event, or succeeded with one, of which only the name is kept.
#[derive(Clone, Debug)]
pub struct StepNote {
    pub(in crate::scheduler) parent: Option<Arc<Parent>>,
    pub(in crate::scheduler) step: &'static str,
    pub(in crate::scheduler) call: Id,
    pub(in crate::scheduler) attempt: u32,
    pub(in crate::scheduler) moment: Moment,
    pub(in crate::scheduler) event: &'static str,
}

/// What the attempt did with the event.
#[derive(Clone, Copy, Debug)]
pub(in crate::scheduler) enum Moment {
    Took,
    Returned,
    /// It returned it in an `InputRequired`.
    Asked,
}

impl StepNote {
    /// The attempt.
    pub fn source(&self) -> Source {
        Source::new(self.parent.as_deref(), self.step.into(), self.call, self.attempt)
    }

    /// What its item reports.
    pub fn kind(&self) -> ItemKind {
        match self.moment {
            Moment::Took => ItemKind::StepStarted { inputs: EventSummary::one(self.event.into()) },
            Moment::Returned => ItemKind::StepFinished { outputs: EventSummary::one(self.event.into()) },
            Moment::Asked => {
                ItemKind::StepFinished { outputs: EventSummary::one(Wrapper::Ask.wrap(self.event)) }
            }
        }
    }

    /// Its item.
    pub fn to_item(&self, seq: u64, at: Time) -> StreamItem {
        StreamItem::new(seq, at, Some(self.source()), self.kind())
    }
}
