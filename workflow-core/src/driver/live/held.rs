//! Holds calls back, for a run that makes one at a time.

use super::lane::Job;
use super::shared::Turn;
use crate::scheduler::{Id, Notice, Ticket};

/// Work that the scheduler has started and a `Stepper` has not.
pub enum Held {
    Job(Job),
    /// A suspended attempt may go on.
    Go(Ticket),
}

impl Held {
    pub fn ticket(&self) -> Ticket {
        match self {
            Self::Job(job) => job.launch.ticket,
            Self::Go(ticket) => *ticket,
        }
    }
}

impl Turn<'_> {
    pub fn hold(&mut self, work: Held) {
        match &mut self.core.held {
            Some(held) => held.push_back(work),
            None => self.let_go(work),
        }
    }

    pub fn let_go(&mut self, work: Held) {
        match work {
            Held::Job(job) => self.jobs.push(job),
            Held::Go(ticket) => self.notify(ticket, Notice::Go),
        }
    }

    /// A stopped attempt must get to report its end.
    pub fn let_go_of(&mut self, call: Id) {
        let Some(held) = &mut self.core.held else { return };
        if let Some(work) =
            held.iter().position(|work| work.ticket().call == call).and_then(|index| held.remove(index))
        {
            self.let_go(work);
        }
    }
}
