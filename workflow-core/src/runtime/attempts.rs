//! A run's attempts that have been started and have not reported their end.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use workflow_engine::scheduler::{Id, IdMap, Notice, Parent, Source, Ticket};

use super::task::{Call, Task, Tasks};
use crate::step::{ChildCode, Mailbox};

#[derive(Default)]
pub struct Attempts {
    alive: IdMap<Alive>,
    /// In a run that a `Stepper` drives, what that has yet to let go.
    #[expect(clippy::box_collection, reason = "every run would otherwise pay for the room")]
    withheld: Option<Box<VecDeque<Withheld>>>,
}

struct Alive {
    ticket: Ticket,
    stopped: bool,
    suspended: bool,
    /// Whether it is to give up if its step has not begun.
    draining: bool,
    waker: Option<Waker>,
    mailbox: Option<Arc<Mailbox>>,
}

/// Work that the scheduler has started and a `Stepper` has not.
enum Withheld {
    Call(Call),
    /// A suspended attempt may go on.
    Go(Ticket),
}

impl Withheld {
    fn ticket(&self) -> Ticket {
        match self {
            Self::Call(call) => call.launch.ticket,
            Self::Go(ticket) => *ticket,
        }
    }
}

impl Attempts {
    /// Adds an attempt. One that is `stopped` already only reports its end.
    #[inline(always)]
    pub(super) fn start(&mut self, call: Call, stopped: bool, tasks: &mut Tasks) {
        let (ticket, mailbox) = (call.launch.ticket, call.mailbox.clone());
        self.alive.insert(
            ticket.call,
            Alive { ticket, stopped, suspended: false, draining: false, waker: None, mailbox },
        );
        match &mut self.withheld {
            Some(withheld) if !stopped => withheld.push_back(Withheld::Call(call)),
            _ => tasks.push(Task::Call(call)),
        }
    }

    #[inline]
    pub(super) fn end(&mut self, ticket: Ticket) {
        self.alive.remove(ticket.call);
    }

    /// Gives back the room that earlier attempts took, once none is left.
    pub(super) fn free_memory(&mut self) {
        self.alive = IdMap::default();
    }

    pub(super) fn len(&self) -> usize {
        self.alive.len()
    }

    /// The code of a child workflow, while the attempt that runs it is there.
    pub(super) fn child_code(&self, parent: &Parent) -> Option<ChildCode> {
        self.alive.get(parent.call)?.mailbox.as_ref()?.child(&parent.key)
    }

    pub(super) fn suspend(&mut self, ticket: Ticket) {
        if let Some(alive) = self.alive.get_mut(ticket.call) {
            alive.suspended = true;
        }
    }

    pub(super) fn notify(&mut self, ticket: Ticket, notice: Notice) {
        match (&mut self.withheld, notice) {
            (Some(withheld), Notice::Go) => withheld.push_back(Withheld::Go(ticket)),
            (_, notice) => self.deliver(ticket, notice),
        }
    }

    fn deliver(&mut self, ticket: Ticket, notice: Notice) {
        if let Some(alive) = self.alive.get_mut(ticket.call).filter(|alive| alive.ticket == ticket) {
            alive.suspended &= !matches!(notice, Notice::Go);
            if let Some(mailbox) = &alive.mailbox {
                mailbox.deliver(notice);
            }
        }
    }

    pub(super) fn stop(&mut self, call: Id, tasks: &mut Tasks) {
        // It may have ended while the commit that stops it was under way.
        let Some(alive) = self.alive.get_mut(call) else { return };
        alive.stopped = true;
        alive.waker.take().into_iter().for_each(Waker::wake);
        // A withheld attempt must get to report its end.
        if let Some(withheld) = &mut self.withheld
            && let Some(index) = withheld.iter().position(|work| work.ticket().call == call)
            && let Some(work) = withheld.remove(index)
        {
            self.let_go(work, tasks);
        }
    }

    pub(super) fn stop_all(&mut self, tasks: &mut Tasks) {
        self.alive.ids().into_iter().for_each(|call| self.stop(call, tasks));
    }

    /// Has the attempts that still wait for their limits give up.
    pub(super) fn drain(&mut self) {
        for call in self.alive.ids() {
            let Some(alive) = self.alive.get_mut(call) else { continue };
            alive.draining = true;
            alive.waker.take().into_iter().for_each(Waker::wake);
        }
    }

    pub(super) fn is_draining(&self, ticket: Ticket) -> bool {
        self.alive.get(ticket.call).is_some_and(|alive| alive.draining)
    }

    /// Whether the attempt is to give up. If not, the waker is woken when that changes.
    #[inline]
    pub(super) fn is_stopped(&mut self, ticket: Ticket, waker: Option<&Waker>) -> bool {
        let Some(alive) = self.alive.get_mut(ticket.call) else { return true };
        if let Some(waker) = waker.filter(|new| !alive.waker.as_ref().is_some_and(|old| old.will_wake(new))) {
            alive.waker = Some(waker.clone());
        }
        alive.stopped
    }

    /// Whether the attempt is there, and is not waiting for the scheduler.
    pub fn is_at_work(&self, ticket: Ticket) -> bool {
        self.alive.get(ticket.call).is_some_and(|alive| {
            let blocked = alive.mailbox.as_ref().is_some_and(|mailbox| mailbox.is_blocked());
            alive.ticket == ticket && !alive.suspended && !blocked
        })
    }

    /// From now on, no attempt starts or goes on until it is let go.
    pub(super) fn withhold(&mut self) {
        self.withheld = Some(Box::default());
    }

    pub fn has_withheld(&self) -> bool {
        self.withheld.as_ref().is_some_and(|withheld| !withheld.is_empty())
    }

    /// Lets the oldest withheld attempt go, and names it.
    pub fn let_next_go(&mut self, tasks: &mut Tasks) -> Option<(Ticket, Source)> {
        let work = self.withheld.as_mut()?.pop_front()?;
        let ticket = work.ticket();
        let source = match &work {
            Withheld::Call(call) => call.launch.source(),
            Withheld::Go(_) => self.alive.get(ticket.call)?.mailbox.as_ref()?.source().clone(),
        };
        self.let_go(work, tasks);
        Some((ticket, source))
    }

    /// Stops withholding.
    pub fn let_all_go(&mut self, tasks: &mut Tasks) {
        self.withheld.take().into_iter().flat_map(|all| *all).for_each(|work| self.let_go(work, tasks));
    }

    fn let_go(&mut self, work: Withheld, tasks: &mut Tasks) {
        match work {
            Withheld::Call(call) => tasks.push(Task::Call(call)),
            Withheld::Go(ticket) => self.deliver(ticket, Notice::Go),
        }
    }
}
