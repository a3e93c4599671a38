//! Callers' commands: each is applied in the order that it came, and gets its reply once that is durable.

use super::storage::{NotApplied, Writing};
use super::{Action, Actions, Command, Lifecycle, Phase};
use crate::commands::{Refusal, write_verdict};
use crate::scheduler::{Input, Rejection, Time};

impl<C> Lifecycle<C> {
    pub(super) fn command(&mut self, now: Time, command: Command, caller: C, out: &mut impl Actions<C>) {
        debug_assert!(!matches!(self.phase, Phase::New | Phase::Admitting), "a command in {:?}", self.phase);
        // A run that is not in memory is all durable, so there is nothing to wait for.
        if matches!(self.phase, Phase::Unloaded | Phase::Loading) && !matches!(command, Command::AwaitDurable)
        {
            invariant!(self.storage.as_mut()).commands.push((command, caller));
            return self.load(out);
        }
        let verdict = self.apply_command(now, command, out);
        self.reply_when_durable(caller, verdict, out);
    }

    /// Takes up the commands that waited for the run to be loaded. A closed run refuses them.
    pub(super) fn resume_commands(&mut self, now: Time, out: &mut impl Actions<C>) {
        let waiting = self.storage.as_mut().map(|storage| std::mem::take(&mut storage.commands));
        for (command, caller) in waiting.into_iter().flatten() {
            self.command(now, command, caller, out);
        }
    }

    fn apply_command(
        &mut self,
        now: Time,
        command: Command,
        out: &mut impl Actions<C>,
    ) -> Result<(), Refusal> {
        let (name, input) = match command {
            Command::AwaitDurable => return Ok(()),
            Command::Posted(_) if self.storage.as_ref().is_some_and(|storage| storage.is_sealed) => {
                return Err(Refusal::ENDED);
            }
            Command::Posted(posted) => {
                let command = posted.decode(self.open_scheduler().ok_or(Refusal::ENDED)?);
                let verdict = command.and_then(|command| self.apply_command(now, command, out));
                let storage = self.storage.as_mut().ok_or(Refusal::ENDED)?;
                storage.journal.add_verdict(write_verdict(posted.record.seq, &verdict));
                return Ok(());
            }
            Command::Cancel => {
                if self.open_scheduler().is_some_and(|run| run.outcome().is_none()) {
                    self.steer(now, Input::Cancel, out);
                }
                return Ok(());
            }
            Command::Send(event) => (event.name.clone(), Input::Send(event)),
            Command::AnswerKey(answer) => {
                let status = self.scheduler.as_deref().ok_or(Refusal::ENDED)?.key_status(answer.key());
                let (question, key, answer) = match answer.check(&status) {
                    Err(Refusal::Rejected(Rejection::Repeated)) => return Ok(()),
                    checked => checked?,
                };
                (question.clone(), Input::AnswerKey { question, key, answer })
            }
            Command::Answer(question, answer) => {
                let run = self.scheduler.as_deref().ok_or(Refusal::ENDED)?;
                let open = run.open_question(question).map_err(Refusal::Rejected)?;
                answer.check(open)?;
                (open.event().0.name.clone(), Input::Answer { question, answer: answer.value })
            }
        };
        if self.phase.is_closed() {
            return Err(Refusal::ENDED);
        }
        self.apply(now, input, out).map_err(|cause| match cause {
            NotApplied::Rejected(rejection) => Refusal::Rejected(rejection),
            NotApplied::Unstorable(error) => Refusal::bad_value(&name, error),
        })
    }

    /// A refusal waits too, since its cause, such as an earlier answer, may not be durable yet.
    fn reply_when_durable(&mut self, caller: C, verdict: Result<(), Refusal>, out: &mut impl Actions<C>) {
        let Some(storage) = self.storage.as_deref_mut() else {
            return out.push(Action::Reply(caller, verdict));
        };
        if let Writing::Failed(error) = &storage.writing {
            return out.push(Action::Reply(caller, Err(Refusal::Run(error.clone()))));
        }
        match storage.last_deferred() {
            Some(deferred) => deferred.replies.push((caller, verdict)),
            None => out.push(Action::Reply(caller, verdict)),
        }
    }
}
