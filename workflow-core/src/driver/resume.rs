//! Taking up a run that began under other code, or in another process.

use std::collections::BTreeMap;

use super::descendants::descendants;
use super::live::Shared;
use super::options::{Start, check_id};
use super::random::random;
use super::{AnyRun, AnyRunner, RunOptions, Snapshot};
use crate::event::{Answered, Codec, Failure, Name, Payload, PayloadError, Shape, Wrapper};
use crate::graph::table::Table;
use crate::scheduler::{Id, Input, Piece, PlanRef, ROOT, Rejection, RunError, Scheduler};

impl AnyRunner {
    /// [`Runner::fork`](super::Runner::fork), giving a detached run.
    ///
    /// # Errors
    /// As for that.
    pub async fn fork(&self, snapshot: Snapshot, options: RunOptions) -> Result<AnyRun, RunError> {
        self.resume_snapshot(snapshot, Some(options))?.begun().await
    }

    /// Resumes a snapshot, or with options forks it.
    pub(super) fn resume_snapshot(
        &self,
        mut snapshot: Snapshot,
        fork: Option<RunOptions>,
    ) -> Result<AnyRun, RunError> {
        check_id(&snapshot.id)?;
        self.run_migrations(&mut snapshot)?;
        let forks = fork.is_some();
        let Start { id, state, detail } = match fork {
            Some(options) => options.check(self.graph())?,
            None => Start { id: Some(snapshot.id.as_str().into()), ..Start::default() },
        };
        if forks {
            snapshot.run.branch_off(random() as u32);
        }
        if let Some(state) = state {
            snapshot.run.set_state(ROOT, state);
        }
        self.check_resumable(&snapshot)?;
        let shared = Shared::new(&self.config, id, snapshot.run, detail);
        let registered = match self.registry.add(&shared) {
            // In memory, a run may go on beside a resumed snapshot of itself.
            Err(RunError::IdTaken { .. }) if !forks && self.config.store.is_none() => Ok(()),
            other => other,
        };
        shared.turn(|turn| match registered.and_then(|()| turn.begin_journal(detail)) {
            Ok(()) => {
                turn.signal(self.restart());
                turn.admit();
                Ok(())
            }
            Err(error) => Err((turn.fail_to_begin(error.clone()), error).1),
        })?;
        Ok(AnyRun(shared))
    }

    pub(super) fn restart(&self) -> Input {
        Input::Restart { plan: self.config.plan.clone(), limits: self.config.limits }
    }

    /// Returns whether they changed anything.
    pub(super) fn run_migrations(&self, snapshot: &mut Snapshot) -> Result<bool, RunError> {
        if self.config.migrations.is_empty() {
            return Ok(false);
        }
        let (id, before) = (snapshot.id.clone(), serde_json::to_value(&*snapshot).ok());
        for migration in &self.config.migrations {
            migration(snapshot)
                .map_err(|error| RunError::refused(&id, format!("its migration failed: {error}")))?;
        }
        Ok(serde_json::to_value(&*snapshot).ok() != before)
    }

    /// Tries the restart on a copy, and reads every pending value as the type that it now has.
    pub(crate) fn check_resumable(&self, snapshot: &Snapshot) -> Result<(), RunError> {
        let refuse = |reason: String| RunError::refused(&snapshot.id, reason);
        if snapshot.workflow != self.config.name {
            return Err(refuse(format!(
                "it is a run of `{}`, not of `{}`",
                snapshot.workflow, self.config.name
            )));
        }
        let mut run = snapshot.run.clone();
        if let Err(Rejection::Refused(reason)) = run.handle(run.now(), self.restart()) {
            return Err(refuse(reason));
        }
        let children = descendants(self.graph());
        for (flow, name) in run.flow_names() {
            match name.map(|name| (children.get(&*name), name)) {
                None => check_values(&mut run, flow, self.graph().table).map_err(refuse)?,
                Some((Some(child), name)) => (run.rebind(flow, PlanRef::of(*child)))
                    .and_then(|()| check_values(&mut run, flow, child.table))
                    .map_err(|reason| refuse(format!("in its child `{name}`, {reason}")))?,
                // An undeclared child is checked when its parent step runs it again.
                Some((None, _)) => {}
            }
        }
        Ok(())
    }
}

fn check_values(run: &mut Scheduler, flow: Id, table: &'static Table) -> Result<(), String> {
    if let (Some(state), Some((info, _))) = (run.state_of(flow), table.state) {
        info.codec
            .check(state)
            .map_err(|error| format!("its state is not a valid `{}`: {error}", info.name))?;
    }
    let types = Types::of(table);
    let mut verdict = Ok(());
    run.edit_flow(flow, &mut |piece| {
        if let (Piece::Event(event) | Piece::Question(event), Ok(())) = (piece, &verdict) {
            verdict = (types.check(&event.name, &event.value))
                .map_err(|error| format!("a pending `{}` no longer fits its type: {error}", event.name));
        }
    });
    verdict
}

/// The codec of each stored name, and of the answer for a response.
struct Types(BTreeMap<Name, (Codec, Option<Codec>)>);

impl Types {
    fn of(table: &'static Table) -> Self {
        let mut types = BTreeMap::from([(Shape::START.into(), (table.input.codec, None))]);
        table.visit_shapes(|shape| {
            types.extend(match *shape {
                Shape::Event(info, codec) | Shape::Ask(info, codec, _) => {
                    Some((info.name.into(), (codec, None)))
                }
                Shape::External(info, codec) => Some((Wrapper::External.wrap(info.name), (codec, None))),
                Shape::Expired(info, codec) => Some((Wrapper::Expired.wrap(info.name), (codec, None))),
                Shape::Response(info, question, answer) => {
                    Some((Wrapper::Response.wrap(info.name), (question, Some(answer))))
                }
                _ => None,
            });
        });
        Self(types)
    }

    fn check(&self, name: &str, value: &Payload) -> Result<(), PayloadError> {
        match (Wrapper::Failed.strip(name), self.0.get(name)) {
            (Some(inner), _) => self.check(inner, &value.get::<Failure>()?.event.value),
            (None, Some((codec, None))) => codec.check(value),
            (None, Some((question, Some(answer)))) => {
                let response: Answered = value.get()?;
                question.check(&response.question).and_then(|()| answer.check(&response.answer))
            }
            (None, None) => Ok(()),
        }
    }
}
