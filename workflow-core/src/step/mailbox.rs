//! Where the scheduler's notices reach an attempt that has a `Context` or an `Emitter`.

use std::cell::Cell;
use std::future::poll_fn;
use std::hash::Hasher;
use std::num::NonZeroU64;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Wake, Waker};

use siphasher::sip::SipHasher13;

use super::slots::Slots;
use super::{Code, Port, Providers};
use crate::sync::lock;
use workflow_engine::collections::Seldom;
use workflow_engine::event::{Codec, Name, Payload, PayloadError, Shape, StepError};
use workflow_engine::ext::StepErrorExt;
use workflow_engine::graph::table::StepInfo;
use workflow_engine::recall::{Claim, Recall};
use workflow_engine::scheduler::{Key, KeyKind, Launch, Notice, Report, Source, Ticket};

thread_local! {
    /// The mailbox and the mark of the `once` effect that this thread is polling.
    static EFFECT: Cell<Option<(usize, NonZeroU64)>> = const { Cell::new(None) };
}

/// One attempt's link to its run. It is also the waker of the step's future.
pub struct Mailbox {
    pub(super) port: Arc<dyn Port>,
    pub(crate) providers: Providers,
    pub(super) ticket: Ticket,
    pub(super) source: Source,
    pub(super) tag: u32,
    /// Whether the step takes `&mut S` without `hold_state`.
    pub(super) cannot_wait: bool,
    pub(super) holds_state: bool,
    blocking: bool,
    /// Whether a [`Watch`](super::watch::Watch) polls the step, and so can end it while it waits.
    pub(super) watched: bool,
    inner: Mutex<Inner>,
}

#[derive(Default)]
pub(super) struct Inner {
    pub(super) closed: bool,
    pub(super) replies: u32,
    pub(super) slots: Slots,
    pub(super) recall: Recall,
    /// Whether the step's future is being polled.
    pub(super) polling: bool,
    /// Reported only if the step goes on: one that fails keeps its questions and children for the retry.
    pub(super) given_up: Seldom<Vec<Report>>,
    /// How many `once` effects are under way.
    pub(super) effects: u32,
    pub(super) emitted: u32,
    pub(super) room: u32,
    /// Not empty while room has been asked for.
    pub(super) emitters: Seldom<Vec<Waker>>,
    pub(super) emits_under_way: u32,
    /// Set by what cannot return an error, such as `publish`; it fails the attempt.
    pub(super) fault: Option<StepError>,
    /// Whether it has published since it was last polled.
    pub(super) published: bool,
    pub(super) go: bool,
    pub(super) woken: bool,
    /// Whether the step keeps a timeout of its own, and so must hear when a child rests or works again.
    pub(super) wakes_on_rest: bool,
    pub(super) task: Option<Waker>,
}

impl Inner {
    /// Whether an `emit` waits for room.
    pub(super) fn is_held_back(&self) -> bool {
        self.emits_under_way > 0 && !self.emitters.is_empty()
    }

    /// Whether a result that is asked for now is to wait for its turn, which only the step's own task can give it.
    pub(super) fn queues_results(&self) -> bool {
        self.polling && self.recall.is_noted()
    }
}

/// What runs the steps of a child workflow.
#[derive(Clone)]
pub struct ChildCode {
    /// The child's instance.
    pub code: Arc<dyn Code>,
    /// The providers that its steps can use.
    pub providers: Providers,
    /// The span of the step that runs the child.
    pub span: tracing::Span,
}

impl Mailbox {
    /// The mailbox for an attempt at `step`, if that takes a `Context` or an `Emitter`.
    ///
    /// `resumable` says whether the run could be taken up again from a snapshot or a store.
    #[inline(always)]
    pub fn open(
        step: &StepInfo,
        launch: &mut Launch,
        resumable: bool,
        providers: &Providers,
        port: impl FnOnce() -> Arc<dyn Port>,
    ) -> Option<Arc<Self>> {
        let wanted = step.params.iter().any(|param| matches!(param, Shape::Context | Shape::Emitter(_)));
        wanted.then(|| Self::new(step, launch, resumable, providers.clone(), port()))
    }

    fn new(
        step: &StepInfo,
        launch: &mut Launch,
        resumable: bool,
        providers: Providers,
        port: Arc<dyn Port>,
    ) -> Arc<Self> {
        let may_rerun = resumable || step.retry || step.attempts > 1 || launch.parent.is_some();
        Arc::new(Self {
            port,
            providers,
            ticket: launch.ticket,
            source: launch.source(),
            tag: launch.tag,
            blocking: step.blocking,
            watched: !step.blocking,
            cannot_wait: !step.hold_state
                && step.params.iter().any(|param| matches!(param, Shape::WriteState)),
            holds_state: step.hold_state,
            inner: Mutex::new(Inner { recall: Recall::new(launch, may_rerun), ..Inner::default() }),
        })
    }

    pub(crate) fn detached(port: Arc<dyn Port>, source: Source) -> Arc<Self> {
        let ticket = Ticket { call: source.call(), launch: 1 };
        Arc::new(Self {
            port,
            providers: Providers::default(),
            ticket,
            source,
            tag: 0,
            blocking: false,
            watched: false,
            cannot_wait: false,
            holds_state: false,
            inner: Mutex::default(),
        })
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Inner> {
        lock(&self.inner)
    }

    pub(crate) fn source(&self) -> &Source {
        &self.source
    }

    /// Hands the attempt a notice.
    pub fn deliver(&self, notice: Notice) {
        let mut inner = self.lock();
        let wakers: Vec<Waker> = match notice {
            Notice::Reply(key, reply) => {
                inner.replies += 1;
                match inner.slots.reply(key, reply, None) {
                    Some(waker) => vec![waker],
                    // The task looks for results to hand over after each poll.
                    None if inner.polling => return,
                    None => {
                        inner.woken = true;
                        inner.task.iter().cloned().collect()
                    }
                }
            }
            Notice::Room(room) => {
                inner.replies += 1;
                inner.room = room;
                inner.emitters.take()
            }
            Notice::Go => {
                inner.go = true;
                inner.task.iter().cloned().collect()
            }
            Notice::Resting(key, resting) => {
                inner.slots.set_resting(&key, resting);
                inner.woken |= inner.wakes_on_rest;
                inner.task.iter().cloned().collect()
            }
        };
        drop(inner);
        wakers.into_iter().for_each(Waker::wake);
    }

    /// The code of a child that this attempt waits for.
    pub fn child(&self, key: &Key) -> Option<ChildCode> {
        self.lock().slots.child(key).cloned()
    }

    /// Gives a `once`, `ask`, `sleep` or `child` its key, and finds what earlier starts left for it.
    pub(super) fn claim(&self, kind: KeyKind, name: Name, value: Option<(&Payload, Codec)>) -> Claim {
        let within = EFFECT.get().filter(|(mailbox, _)| *mailbox == self.address()).map(|(_, effect)| effect);
        let inner = &mut *self.lock();
        inner.recall.claim((kind, name, within), value, inner.polling || !self.watched)
    }

    /// Tells the scheduler of the waits that the step has dropped, now that it is seen to go on.
    pub(super) fn report_given_up(&self) {
        let reports = self.lock().given_up.take();
        reports.into_iter().for_each(|report| self.signal(report));
    }

    /// Runs the effect of the `once` called `key`, marking the keys that it makes as its own.
    pub(super) async fn within<F: Future>(&self, key: &Key, effect: F) -> F::Output {
        struct Restore(Option<(usize, NonZeroU64)>);
        impl Drop for Restore {
            fn drop(&mut self) {
                EFFECT.set(self.0);
            }
        }
        let mut hasher = SipHasher13::new_with_keys(key.within.map_or(0, u64::from), key.occurrence.into());
        hasher.write(key.name.as_bytes());
        // Of 52 bits, which any JSON tool keeps exactly.
        let mark = NonZeroU64::MIN.saturating_add(hasher.finish() >> 12);
        let mut effect = pin!(effect);
        poll_fn(|cx| {
            let _outer = Restore(EFFECT.replace(Some((self.address(), mark))));
            effect.as_mut().poll(cx)
        })
        .await
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Whether a plain `fn` step waits for room. It is never suspended, so nothing else shows that.
    pub(crate) fn is_blocked(&self) -> bool {
        self.blocking && self.lock().is_held_back()
    }

    /// Lets a slow store hold the step up: a plain `fn` at once, and any other at its next await.
    pub(super) fn pace_publisher(&self) {
        self.lock().published = true;
        super::blocking::wait_in_plain_step(|waker| self.port.keeps_up(waker));
    }

    pub(super) fn report(&self, report: Report) -> Result<(), PayloadError> {
        self.port.clone().report(self.ticket, report)
    }

    /// Sends a report that holds no value, and so cannot fail.
    pub(super) fn signal(&self, report: Report) {
        if let Err(error) = self.report(report) {
            self.fail(error.to_string());
        }
    }

    pub(super) fn fail(&self, reason: String) {
        self.fail_with(StepError::permanent(reason));
    }

    pub(super) fn fail_with(&self, error: StepError) {
        self.lock().fault.get_or_insert(error);
        self.wake_task();
    }

    /// Ends all waits, without telling the scheduler that they were given up.
    pub(super) fn close(&self) -> Option<StepError> {
        let mut inner = self.lock();
        (inner.closed, inner.polling, inner.task) = (true, false, None);
        let (slots, emitters, fault) =
            (std::mem::take(&mut inner.slots), inner.emitters.take(), inner.fault.take());
        drop(inner);
        slots.wake_all();
        emitters.into_iter().for_each(Waker::wake);
        fault
    }

    pub(super) fn wake_task(&self) {
        let mut inner = self.lock();
        inner.woken = true;
        let task = inner.task.clone();
        drop(inner);
        task.into_iter().for_each(Waker::wake);
    }
}

impl Wake for Mailbox {
    fn wake(self: Arc<Self>) {
        self.wake_task();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.wake_task();
    }
}
