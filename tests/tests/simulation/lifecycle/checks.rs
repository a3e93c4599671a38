//! Performs the lifecycle's actions, and holds each against what the store has.

use workflow_core::{ItemKind, Outcome, RunStatus, StreamItem};
use workflow_engine::commands::Refusal;
use workflow_engine::ext::OutcomeExt;
use workflow_engine::lifecycle::{Action, Write};
use workflow_engine::scheduler::{KeyKind, Launch, Notice, Rejection, Ticket};

use super::{Caller, Place, World};
use crate::attempt::{Attempt, Script};
use crate::values::id_of;

impl World<'_> {
    pub(super) fn perform(&mut self, action: Action<Caller>) {
        if self.dice.case.trace {
            println!("    {:.200}", format!("{action:?}"));
        }
        let process = &mut self.process;
        assert!(
            process.outcome.is_none() || matches!(action, Action::SetTimer(None)),
            "{action:?} after the end"
        );
        match action {
            Action::RequestPlace => {
                assert_eq!(
                    std::mem::replace(&mut process.place, Place::Requested),
                    Place::None,
                    "a second place"
                );
            }
            Action::ReleasePlace => process.place = Place::None,
            Action::Start(launch) => self.start(*launch),
            Action::Notify(ticket, notice) => self.notify(ticket, notice),
            Action::Stop(ticket) => {
                self.attempt(ticket).into_iter().for_each(|attempt| attempt.told_to_stop = true)
            }
            Action::StopAll => process.attempts.values_mut().for_each(|attempt| attempt.told_to_stop = true),
            Action::Publish(item) => self.show(&item),
            Action::ResumePublishers => {
                assert!(!process.lifecycle.is_congested(), "publishers go on too soon")
            }
            Action::Reply(caller, verdict) => self.reply(caller, verdict),
            Action::SetTimer(at) => process.timer = at,
            Action::WakeWriter => {
                assert!(!process.writer_woken && process.write.is_none(), "a second writer");
                process.writer_woken = true;
            }
            Action::Write(write) => {
                assert!(
                    !process.write_failed || matches!(*write, Write::Release(_)),
                    "a commit after a failed one"
                );
                assert!(process.write.replace(*write).is_none(), "two writes at once");
            }
            Action::Unloaded => {
                self.dice.coverage.hit("unloaded run");
                assert!(process.attempts.is_empty() && process.write.is_none(), "a run at work is unloaded");
                assert_eq!(process.place, Place::None, "the place of an unloaded run");
                process.was_unloaded = true;
            }
            Action::Load => assert!(!std::mem::replace(&mut process.loading, true), "two loads at once"),
            Action::Finish(outcome) => self.finish(Outcome::clone(&outcome)),
        }
    }

    fn attempt(&mut self, ticket: Ticket) -> Option<&mut Attempt> {
        self.process.attempts.get_mut(&ticket.call).filter(|attempt| attempt.launch.ticket == ticket)
    }

    fn start(&mut self, launch: Launch) {
        let call = launch.ticket.call;
        assert_eq!(self.process.place, Place::Held, "a call starts in a run that has no place");
        assert!(!self.process.lifecycle.phase().is_closed(), "a call starts in a run that is stopping");
        assert!(!self.finished_calls.contains(&call), "call {call} had finished, and starts again");
        if let Some(store) = &self.store {
            assert!(store.run().tickets().contains(&launch.ticket), "a call starts before that is durable");
        }
        for (_, key) in self.recorded.iter().filter(|(other, _)| *other == call) {
            assert!(launch.recorded.iter().any(|(kept, _)| kept == key), "a confirmed `once` value is lost");
            self.dice.coverage.hit("confirmed `once` kept");
        }
        let graph =
            launch.parent.as_ref().map_or(0, |parent| parent.key.name.parse().expect("a graph's number"));
        let index = self.dice.graphs[graph].step(&launch.step.name);
        let step = &self.dice.graphs[graph].steps[index];
        self.scripts
            .entry(call)
            .or_insert_with(|| Script::new(graph, step, &mut self.dice))
            .adopt_records(&launch);
        let earlier = self.process.attempts.insert(call, Attempt::new(launch, graph, index));
        assert!(earlier.is_none(), "call {call} has two attempts at once");
    }

    fn notify(&mut self, ticket: Ticket, notice: Notice) {
        if let Notice::Reply(key, _) = &notice
            && key.kind == KeyKind::Once
        {
            self.recorded.insert((ticket.call, key.clone()));
        }
        self.attempt(ticket).into_iter().for_each(|attempt| attempt.inbox.push_back(notice.clone()));
    }

    fn show(&mut self, item: &StreamItem) {
        assert_eq!(item.seq(), self.process.next_seq, "the stream's next item");
        self.process.next_seq += 1;
        if let Some(store) = self.store.as_ref().filter(|_| item.outcome().is_none()) {
            assert!(item.seq() < store.next_seq(), "an item is shown before it is durable");
        }
        match item.kind() {
            ItemKind::Question(open) => drop(self.asked.insert(open.id(), id_of(open.event().payload()))),
            ItemKind::StepFinished { .. } => drop(self.finished_calls.insert(item.source().unwrap().call())),
            _ => {}
        }
    }

    fn reply(&mut self, caller: Caller, verdict: Result<(), Refusal>) {
        let Some(question) = self.process.callers.remove(&caller).expect("a caller gets one reply") else {
            return;
        };
        let refused = verdict == Err(Refusal::Rejected(Rejection::ClosedQuestion));
        if let Some(store) = self.store.as_ref().filter(|_| verdict.is_ok() || refused) {
            let stored = store.run().open_question(question).err();
            assert_eq!(stored, Some(Rejection::ClosedQuestion), "a caller hears what is not durable");
        }
        if refused && self.answered.contains(&question) {
            self.dice.coverage.hit("second answer refused");
        }
        assert!(verdict.is_err() || self.answered.insert(question), "a question takes two answers");
    }

    fn finish(&mut self, outcome: Outcome) {
        let process = &mut self.process;
        assert!(process.attempts.is_empty(), "the run ends while attempts are alive");
        assert!(process.callers.is_empty(), "the run ends without a reply to a caller");
        assert!(process.write.is_none() && !process.writer_woken, "the run ends while it writes");
        assert_eq!(process.place, Place::None, "the place of a run that has ended");
        let failed_here = matches!(outcome.error(), Some(workflow_core::RunError::Store(_)));
        assert!(failed_here || !process.write_failed, "a failed commit is hidden behind {outcome:?}");
        if let Some(store) = &self.store {
            assert_eq!(store.lease, None, "the run ends with its lease");
            let stored = store.status.filter(|status| status.is_finished());
            let told = Some(outcome.status()).filter(|status| *status != RunStatus::Waiting);
            assert!(
                process.write_failed || stored == told.filter(|_| !failed_here),
                "{outcome:?} is stored as {stored:?}"
            );
        }
        process.outcome = Some(outcome);
    }
}
