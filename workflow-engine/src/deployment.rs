//! A workflow as this process has it, and whether a run that began under other code fits it.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde_json::Value;

use crate::event::{
    Answered, Codec, Failure, Name, Payload, PayloadError, Result, Shape, Wrapper, panic_text,
};
use crate::graph::Graph;
use crate::graph::table::Table;
use crate::options::{CheckedOptions, RunOptions, check_id};
use crate::scheduler::{Id, Key, KeyKind, Limits, Piece, PlanRef, ROOT, RunError, Scheduler};
use crate::snapshot::Snapshot;

/// Mends a run before it resumes.
pub type Migration = dyn Fn(&mut Snapshot) -> Result<()> + Send + Sync;

/// A workflow and the settings that decide what its runs do.
#[derive(Clone)]
pub struct Deployment {
    /// The name that its runs are stored under.
    pub name: Name,
    /// Its steps and events.
    pub graph: Graph,
    /// The same, as the scheduler reads them.
    pub plan: PlanRef,
    /// The limits on each run.
    pub limits: Limits,
    /// What mends a run before it resumes, in order.
    pub migrations: Vec<Arc<Migration>>,
    /// Finds the workflows that this process has under a name, oldest first, for a child that is not declared.
    pub find_workflows: fn(&str) -> Vec<Graph>,
}

impl Deployment {
    /// A workflow under its own name, with default limits.
    pub fn new(graph: Graph) -> Self {
        let (name, plan) = (graph.name().into(), PlanRef::of(graph));
        Self {
            name,
            graph,
            plan,
            limits: Limits::default(),
            migrations: Vec::new(),
            find_workflows: |_| Vec::new(),
        }
    }

    /// A new run. The `tag` must be random, since it tells this run's question ids and keys from any other's.
    pub fn new_run(&self, input: Payload, state: Option<Payload>, tag: u32) -> Box<Scheduler> {
        Box::new(Scheduler::new(self.plan.clone(), self.limits, input, state, tag))
    }

    /// Checks an input that came as JSON.
    ///
    /// # Errors
    /// If it is not the workflow's input.
    pub fn check_input(&self, input: Value) -> Result<Payload, RunError> {
        let (info, input) = (self.graph.table.input, Payload::from_json(input));
        let checked = input.check_nesting().and_then(|()| info.codec.check(&input)).map(|()| input);
        checked
            .map_err(|error| RunError::invalid(format!("the input is not a valid `{}`: {error}", info.name)))
    }

    /// Checks that the run `id`, which is of `workflow`, is one of this workflow's.
    ///
    /// # Errors
    /// If it is not.
    pub fn check_name(&self, id: &str, workflow: &str) -> Result<(), RunError> {
        if workflow == self.name {
            return Ok(());
        }
        Err(RunError::refused(id, format!("it is a run of `{workflow}`, not of `{}`", self.name)))
    }

    /// Migrates a stored run and checks that it can go on. Also returns whether that changed it.
    ///
    /// # Errors
    /// If a migration fails or panics, or this code has no place for some of the run's work.
    pub fn fit(&self, id: &str, run: Box<Scheduler>) -> Result<(Box<Scheduler>, bool), RunError> {
        let mut snapshot = Snapshot::new(id, &self.name, self.graph, run);
        // A migration that trips over one odd run must not stop the others from being recovered.
        let migrated =
            catch_unwind(AssertUnwindSafe(|| self.migrate(&mut snapshot))).map_err(|panic| {
                RunError::refused(id, format!("its migration panicked: {}", panic_text(&*panic)))
            })??;
        self.check_fit(&snapshot)?;
        Ok((snapshot.run, migrated))
    }

    /// [`fit`](Self::fit), and then all that would only fail once a step met it: in undeclared children, and in the
    /// answers and children's results that steps have recorded.
    ///
    /// # Errors
    /// The first misfit.
    pub fn check_fully(&self, id: &str, run: Box<Scheduler>) -> Result<(), RunError> {
        let (mut run, _) = self.fit(id, run)?;
        let declared = descendants(self.graph);
        let code =
            |name: &str| declared.get(name).map_or_else(|| (self.find_workflows)(name), |graph| vec![*graph]);
        for (flow, name) in run.flow_names() {
            let graphs = name.as_deref().map_or_else(|| vec![self.graph], code);
            let place = name.map_or_else(String::new, |name| format!("in its child `{name}`, "));
            passes_any(graphs, |graph| {
                run.rebind(flow, PlanRef::of(graph))?;
                check_values(&mut run, flow, graph.table)?;
                check_results(&mut run, flow, graph.table, &code)
            })
            .map_err(|reason| RunError::refused(id, place + &reason))?;
        }
        Ok(())
    }

    /// Readies a snapshot to go on under its own id, or as a fork with these options and this random tag.
    ///
    /// # Errors
    /// As [`fit`](Self::fit), and if the options do not fit the workflow.
    pub fn resume(
        &self,
        mut snapshot: Snapshot,
        fork: Option<(RunOptions, u32)>,
    ) -> Result<(Box<Scheduler>, CheckedOptions), RunError> {
        check_id(&snapshot.id)?;
        self.migrate(&mut snapshot)?;
        let mut options = match fork {
            Some((options, tag)) => {
                snapshot.run.branch_off(&snapshot.id, tag);
                CheckedOptions::new(options, self.graph)?
            }
            None => CheckedOptions { id: Some(snapshot.id.as_str().into()), ..CheckedOptions::default() },
        };
        if let Some(state) = options.state.take() {
            snapshot.run.set_state(ROOT, state);
        }
        self.check_fit(&snapshot)?;
        Ok((snapshot.run, options))
    }

    /// Moves a run to the current rules and runs the migrations. Returns whether either changed it.
    fn migrate(&self, snapshot: &mut Snapshot) -> Result<bool, RunError> {
        let upgraded = snapshot.run.upgrade();
        if self.migrations.is_empty() {
            return Ok(upgraded);
        }
        let (id, before) = (snapshot.id.clone(), snapshot.to_json().ok());
        let declared = descendants(self.graph);
        let code = |name: &str| declared.get(name).copied().or_else(|| (self.find_workflows)(name).pop());
        let mut names: Vec<Name> =
            snapshot.run.flow_names().into_iter().filter_map(|(_, name)| name).collect();
        names.sort();
        names.dedup();
        let children = snapshot.children.insert(BTreeMap::new());
        children.extend(names.into_iter().filter_map(|name| code(&name).map(|code| (name, code))));
        for migration in &self.migrations {
            migration(snapshot)
                .map_err(|error| RunError::refused(&id, format!("its migration failed: {error}")))?;
        }
        Ok(upgraded || snapshot.to_json().ok() != before)
    }

    /// Tries the restart on a copy, and reads every pending value as the type that it now has.
    fn check_fit(&self, snapshot: &Snapshot) -> Result<(), RunError> {
        self.check_name(&snapshot.id, &snapshot.workflow)?;
        let refuse = |reason: String| RunError::refused(&snapshot.id, reason);
        let mut run =
            snapshot.run.restarted(snapshot.run.now(), self.plan.clone(), self.limits).map_err(refuse)?;
        let children = descendants(self.graph);
        for (flow, name) in run.flow_names() {
            match name.map(|name| (children.get(&*name), name)) {
                None => check_values(&mut run, flow, self.graph.table).map_err(refuse)?,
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

/// The declared children at any depth, by name; except where two share one.
pub(crate) fn descendants(root: Graph) -> BTreeMap<&'static str, Graph> {
    let (mut found, mut shared, mut unseen) = (BTreeMap::<_, Graph>::new(), BTreeSet::new(), vec![root]);
    while let Some(graph) = unseen.pop() {
        for child in graph.table.children.iter().map(|child| child()) {
            match found.get(child.name()) {
                Some(known) if PlanRef::of(*known) != PlanRef::of(child) => drop(shared.insert(child.name())),
                Some(_) => {}
                None => unseen.push(*found.entry(child.name()).or_insert(child)),
            }
        }
    }
    found.retain(|name, _| !shared.contains(name));
    found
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

/// Several workflows may have one name, so a child fits if it fits any. One whose code is not known passes.
fn passes_any(graphs: Vec<Graph>, mut check: impl FnMut(Graph) -> Result<(), String>) -> Result<(), String> {
    let mut first_misfit = None;
    for graph in graphs.into_iter().rev() {
        let Err(misfit) = check(graph) else { return Ok(()) };
        first_misfit.get_or_insert(misfit);
    }
    first_misfit.map_or(Ok(()), Err)
}

/// The type of a `once` value is known only to the body of its step, so those are not checked.
fn check_results(
    run: &mut Scheduler,
    flow: Id,
    table: &'static Table,
    code: &dyn Fn(&str) -> Vec<Graph>,
) -> Result<(), String> {
    let check = |key: &Key, value: &Payload| {
        let name = &key.name;
        let mut verdict = Ok(());
        match key.kind {
            KeyKind::Child => {
                verdict = passes_any(code(name), |child| {
                    let checked = child.table.output.codec.check(value);
                    checked.map_err(|error| {
                        format!("the recorded result of `{name}` no longer fits its type: {error}")
                    })
                });
            }
            KeyKind::Ask => table.visit_shapes(|shape| {
                if let Shape::Ask(info, _, answer) = shape
                    && info.answers_to(name)
                    && let Err(error) = answer.check(value)
                {
                    verdict =
                        Err(format!("the recorded answer to `{name}` no longer fits its type: {error}"));
                }
            }),
            KeyKind::Once | KeyKind::Sleep => {}
        }
        verdict
    };
    let mut verdict = Ok(());
    run.edit_flow(flow, &mut |piece| {
        if let (Piece::Result(key, value), Ok(())) = (piece, &verdict) {
            verdict = check(key, value);
        }
    });
    verdict
}

/// The codec of each stored name, and of the answer for a response.
struct Types(BTreeMap<Name, (Codec, Option<Codec>)>);

impl Types {
    fn of(table: &'static Table) -> Self {
        let mut types = BTreeMap::new();
        types.insert(Shape::START.into(), (table.input.codec, None));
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
