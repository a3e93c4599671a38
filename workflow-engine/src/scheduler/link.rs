//! Rebuilds what is derived from the stored state, and refuses a state that does not hang together.

use std::collections::VecDeque;

use super::flows::{MAX_LEVELS, too_deep};
use super::state::{Load, Phase, Pool, Record, Timer, Waiter};
use super::waits::MAX_CHILD_DEPTH;
use super::{Id, IdMap, Plan, ROOT, Scheduler, StepRef};
use crate::collections::SmallMap;

/// Far beyond any real run, and low enough that counting on cannot overflow.
const MAX_COUNT: u64 = 1 << 53;

fn require(holds: bool, what: &str, id: Id) -> Result<(), String> {
    if holds { Ok(()) } else { Err(format!("{what} {id} is inconsistent")) }
}

fn resolve(plan: &Plan, step: &mut StepRef) -> Result<(), String> {
    *step = plan
        .step_ref(plan.find_step(&step.name).ok_or_else(|| format!("its plan has no step `{}`", step.name))?);
    Ok(())
}

impl Scheduler {
    pub(super) fn link(&mut self) -> Result<(), String> {
        self.check_ids()?;
        self.timers = SmallMap::default();
        self.link_tree()?;
        self.link_questions()?;
        self.link_keyed();
        for id in self.calls.ids() {
            self.link_call(id)?;
        }
        for id in self.flows.ids() {
            self.link_flow(id)?;
        }
        self.link_levels()?;
        // Slots that forgotten calls still hold are not found through any scope.
        for (_, call) in self
            .calls
            .sorted()
            .into_iter()
            .filter(|(_, call)| call.phase.is_forgotten() && call.phase.holds_slot())
        {
            if let Some(flow) = self.flows.get_mut(call.flow)
                && let Some(workers) = flow.plan.workers.get(call.step.index as usize)
            {
                flow.pools[workers.pool as usize].busy += 1;
            }
        }
        self.changed_children.clear();
        Ok(())
    }

    fn check_ids(&self) -> Result<(), String> {
        let mut ids: Vec<Id> =
            self.scopes.ids().into_iter().chain(self.calls.ids()).chain(self.batches.ids()).collect();
        ids.extend(self.questions.keys());
        ids.extend(self.flows.ids().into_iter().filter(|flow| self.scopes.get(*flow).is_none()));
        ids.sort_unstable();
        let distinct = ids.windows(2).all(|pair| pair[0] != pair[1]) && ids.last() <= Some(&self.last_id);
        let root = self.flows.get(ROOT).is_some_and(|root| root.parent.is_none());
        require(
            distinct && root && self.last_id.max(self.last_order) < MAX_COUNT,
            "the run with last id",
            self.last_id,
        )
    }

    /// A parent is always older than its child, which rules out cycles.
    fn link_tree(&mut self) -> Result<(), String> {
        for id in self.flows.ids() {
            let flow = invariant!(self.flows.get(id), else continue);
            let placed = flow.parent.as_ref().map_or(id == ROOT, |parent| {
                parent.flow < id
                    && parent.path.len() <= MAX_CHILD_DEPTH
                    && self.flows.get(parent.flow).is_some()
            });
            let rooted = self
                .scopes
                .get(id)
                .map_or(flow.outcome.is_some(), |scope| scope.flow == id && scope.batch.is_none());
            require(placed && rooted, "flow", id)?;
            self.timers.extend(flow.expiry().map(|at| ((at, id), Timer::Timeout)));
            self.flows.get_mut(id).into_iter().for_each(|flow| flow.load = Load::default());
        }
        for id in self.scopes.ids() {
            self.scopes.get_mut(id).into_iter().for_each(|scope| scope.work = IdMap::default());
        }
        for id in self.batches.ids() {
            let batch = invariant!(self.batches.get_mut(id), else continue);
            let scope =
                self.scopes.get_mut(batch.scope).filter(|scope| batch.scope < id && scope.flow == batch.flow);
            let fed = batch.feeder.is_none_or(|call| {
                self.calls.get(call).and_then(|call| call.emission()).is_some_and(|e| e.batch == id)
            });
            require(scope.is_some() && fed && batch.in_flight != Some(0), "batch", id)?;
            scope.into_iter().for_each(|scope| scope.work.insert(id, ()));
            batch.backlog.retain(|chunk| !chunk.items.is_empty());
            batch.backlog_len = batch.backlog.iter().map(|chunk| chunk.items.len()).sum();
            batch.items = IdMap::default();
            self.timers.extend(batch.deadline.map(|at| ((at, id), Timer::Deadline)));
        }
        for (id, scope) in self.scopes.sorted() {
            match scope.batch.map(|batch| (batch, self.batches.get_mut(batch))) {
                Some((parent, Some(batch))) if parent < id && batch.flow == scope.flow => {
                    batch.items.insert(id, ())
                }
                other => {
                    require(other.is_none() && scope.flow == id && self.flows.get(id).is_some(), "scope", id)?
                }
            }
        }
        Ok(())
    }

    fn link_questions(&mut self) -> Result<(), String> {
        for (id, question) in self.questions.iter() {
            let awaited = match &question.waiter {
                Waiter::Scope { scope, .. } => {
                    self.scopes.get_mut(*scope).map(|scope| scope.work.insert(*id, ())).is_some()
                }
                Waiter::Call { call, key } => {
                    let record =
                        self.calls.get(*call).and_then(|call| call.waiting.as_ref()?.records.get(key));
                    matches!(record, Some(Record::Asking { question, .. }) if question == id)
                }
            };
            require(awaited && question.open.id().number() == *id, "question", *id)?;
            self.timers.extend(question.open.expiry().map(|at| ((at, *id), Timer::Question)));
        }
        Ok(())
    }

    fn link_call(&mut self, id: Id) -> Result<(), String> {
        let call = invariant!(self.calls.get_mut(id), else return Ok(()));
        let (flow, phase) = (call.flow, call.phase);
        let plan = &self.flows.get(flow).ok_or_else(|| format!("call {id} has no flow"))?.plan;
        if phase.is_forgotten() {
            call.step.index = plan.find_step(&call.step.name).unwrap_or(u32::MAX);
            call.waiting = None;
        } else {
            let scope = self.scopes.get_mut(call.scope).filter(|scope| scope.flow == flow);
            require(scope.is_some() && !call.args.is_empty(), "call", id)?;
            scope.into_iter().for_each(|scope| scope.work.insert(id, ()));
        }
        require(
            call.emission().is_none_or(|emission| emission.count as usize <= emission.digests.len()),
            "call",
            id,
        )?;
        let records: Vec<_> = call.records().map(|(key, record)| (key.clone(), record.clone())).collect();
        if let Phase::Backoff { until, .. } = phase {
            self.timers.insert((until, id), Timer::Backoff);
        }
        self.add_load(flow, phase.load());
        for (key, record) in records {
            let sound = match record {
                Record::Asking { question, .. } => self.questions.contains_key(&question),
                Record::Child { flow: child, .. } => {
                    (self.flows.get(child).and_then(|child| child.parent.as_ref()))
                        .is_some_and(|parent| parent.call == id && parent.flow == flow && parent.key == key)
                }
                Record::Sleeping { timer, until } => {
                    let unique = !self.timers.contains_key(&(until, timer));
                    self.start_sleep(flow, id, key, timer, until);
                    unique
                }
                Record::Done { .. } => true,
            };
            require(sound, "call", id)?;
        }
        Ok(())
    }

    /// Finds a flow's steps in its plan, and rebuilds its queues.
    pub(super) fn link_flow(&mut self, id: Id) -> Result<(), String> {
        let plan = invariant!(self.plan(id), else return Ok(()));
        let contents = self.contents(id);
        let mut pools = vec![Pool::default(); plan.steps.len()];
        let pool_of = |step: u32| plan.workers[step as usize].pool as usize;
        for id in contents.calls {
            let call = invariant!(self.calls.get_mut(id), else continue);
            resolve(&plan, &mut call.step)?;
            let pool = &mut pools[pool_of(call.step.index)];
            pool.busy += u32::from(call.phase.holds_slot());
            if matches!(call.phase, Phase::Queued | Phase::Waking) {
                pool.queue.push_back((call.order, id));
            }
        }
        for id in contents.batches {
            let batch = invariant!(self.batches.get_mut(id), else continue);
            (batch.joins, batch.sole_taker) = (plan.joins_of(&batch.of), plan.sole_taker(&batch.of));
            match batch.sole_taker.zip(batch.queued) {
                Some((step, order)) => pools[pool_of(step)].queue.push_back((order, id)),
                None => batch.queued = None,
            }
        }
        for id in contents.scopes {
            for join in self.scopes.get_mut(id).into_iter().flat_map(|scope| &mut scope.joins) {
                resolve(&plan, &mut join.step)?;
                let fits = join.slots.len() == plan.step(join.step.index).inputs.len();
                require(fits && !join.slots.iter().all(VecDeque::is_empty), "a join of scope", id)?;
            }
        }
        pools.iter_mut().for_each(|pool| pool.queue.make_contiguous().sort_unstable());
        if let Some(flow) = self.flows.get_mut(id) {
            flow.pools = pools;
        }
        Ok(())
    }

    fn link_levels(&mut self) -> Result<(), String> {
        let mut levels = IdMap::<u32>::default();
        for (id, scope) in self.scopes.sorted() {
            let above = match scope.batch {
                Some(batch) => self.batches.get(batch).map(|batch| batch.scope),
                None => self
                    .flows
                    .get(id)
                    .and_then(|flow| Some(self.calls.get(flow.parent.as_ref()?.call)?.scope)),
            };
            let level = above.and_then(|above| levels.get(above)).map_or(0, |level| level + 1);
            require(above < Some(id), "scope", id)?;
            if level > MAX_LEVELS {
                return Err(too_deep().to_string());
            }
            levels.insert(id, level);
        }
        for id in self.batches.ids() {
            let batch = invariant!(self.batches.get_mut(id), else continue);
            batch.level = levels.get(batch.scope).map_or(1, |level| level + 1);
        }
        Ok(())
    }
}
