//! Steps with several inputs: which events belong together.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::plan::Step;
use super::state::{Batch, Entry, Partial, Scope, Trail, Waiter};
use super::{Id, IdMap, Plan, Scheduler};
use crate::event::{Arg, Args};

/// How many failed batches a scope gathers between two looks for those that it can forget.
const SWEEP_EVERY: usize = 32;

impl Scheduler {
    pub(super) fn fill_join(
        &mut self,
        plan: &Plan,
        scope: Id,
        step: u32,
        arg: Arg,
        trail: Trail,
        batch: Option<Id>,
    ) {
        let order = self.next_order();
        let Some(holder) = self.scopes.get_mut(scope) else { return };
        let index = holder.joins.iter().position(|join| join.step.index == step).unwrap_or_else(|| {
            let slots = vec![VecDeque::new(); plan.step(step).inputs.len()];
            holder.joins.push(Partial { step: plan.step_ref(step), slots });
            holder.joins.len() - 1
        });
        holder.joins[index].place(plan.step(step), Entry { arg, trail, order, batch });
        self.fire_join(plan, scope, step);
    }

    /// Makes a call for each full set of inputs.
    pub(super) fn fire_join(&mut self, plan: &Plan, scope: Id, step: u32) {
        while let Some(holder) = self.scopes.get(scope)
            && let Some(index) = holder.joins.iter().position(|join| join.step.index == step)
            && let Some(picks) = self.pick(plan, holder, &holder.joins[index])
            && let Some(holder) = self.scopes.get_mut(scope)
        {
            let slots = &mut holder.joins[index].slots;
            let entries: Vec<Entry> =
                slots.iter_mut().zip(picks).filter_map(|(slot, pick)| slot.remove(pick)).collect();
            if slots.iter().all(VecDeque::is_empty) {
                holder.joins.remove(index);
            }
            // The last to arrive is the call's cause, so its chain is the one that goes on.
            let mut trail = entries
                .iter()
                .max_by_key(|entry| entry.order)
                .map(|entry| entry.trail.clone())
                .unwrap_or_default();
            entries.iter().for_each(|entry| trail.merge(&entry.trail));
            let (flow, args): (Id, Args) =
                (holder.flow, entries.into_iter().map(|entry| entry.arg).collect());
            self.create_call(plan, flow, scope, step, args, trail);
        }
    }

    /// Whether a mark of this batch can still decide what goes beside a list in this scope.
    pub(super) fn may_pair(&self, scope: Id, batch: Id) -> bool {
        let remembers = |scope: &Scope| {
            scope.entries().any(|entry| entry.batch == Some(batch))
                || scope.lost.iter().any(|(id, _)| *id == batch)
        };
        self.batches.get(batch).is_some() || self.scopes.get(scope).is_some_and(remembers)
    }

    /// Notes a failed batch, and now and then forgets those that no longer matter.
    pub(super) fn remember_lost(&mut self, id: Id, batch: Batch) {
        let due = |scope: &&Scope| scope.lost.len() % SWEEP_EVERY == SWEEP_EVERY - 1;
        let needed =
            self.scopes.get(batch.scope).filter(due).map(|scope| self.needed_losses(scope, &batch.trail));
        let Some(scope) = self.scopes.get_mut(batch.scope) else { return };
        if let Some(needed) = needed {
            scope.lost.retain(|(batch, _)| needed.contains(batch));
        }
        scope.lost.push((id, batch.of));
    }

    /// The failed batches that something in a scope, or with the trail `also`, may yet be found to belong to.
    /// Of those with the same events, that can only be its latest.
    fn needed_losses(&self, scope: &Scope, also: &Trail) -> BTreeSet<Id> {
        let trail = |work: Id| match self.questions.get(&work).map(|question| &question.waiter) {
            Some(Waiter::Scope { trail, .. }) => Some(trail),
            _ => {
                self.calls.get(work).map(|call| &call.trail).or_else(|| Some(&self.batches.get(work)?.trail))
            }
        };
        let mut lost = IdMap::default();
        scope.lost.iter().for_each(|(id, of)| lost.insert(*id, of));
        let latest = |trail: &Trail| {
            let marks = trail.marks().iter().filter_map(|mark| Some((*lost.get(*mark)?, *mark)));
            marks.fold(BTreeMap::new(), |mut latest, (of, mark)| {
                latest.insert(of, mark);
                latest
            })
        };
        let trails = scope.work.ids().into_iter().filter_map(trail).chain([also]);
        trails
            .chain(scope.entries().map(|entry| &entry.trail))
            .flat_map(|trail| latest(trail).into_values())
            .collect()
    }

    /// Chooses one entry of each slot: the oldest, except that a list goes with its opener's descendants.
    fn pick(&self, plan: &Plan, scope: &Scope, join: &Partial) -> Option<Vec<usize>> {
        if join.slots.is_empty() || join.slots.iter().any(VecDeque::is_empty) {
            return None;
        }
        let Some(anchor) = plan.step(join.step.index).inputs.iter().position(|slot| !slot.lists.is_empty())
        else {
            return Some(vec![0; join.slots.len()]);
        };
        let arrived: BTreeSet<Id> = join.slots[anchor].iter().filter_map(|entry| entry.batch).collect();
        let leads_here =
            |index: &u32| (plan.join(*index).step, plan.join(*index).slot) == (join.step.index, anchor);
        let lost = scope.lost.iter().filter(|(_, of)| plan.joins_of(of).iter().any(leads_here));
        let lost: BTreeSet<Id> = lost.map(|(id, _)| *id).collect();
        let lost = |batch: &Id| lost.contains(batch);
        let expected = |batch: &Id| {
            arrived.contains(batch)
                || lost(batch)
                || self.batches.get(*batch).is_some_and(|batch| batch.joins.iter().any(leads_here))
        };
        let owner = |entry: &Entry| entry.trail.marks().iter().copied().rfind(expected);
        let owners: Vec<Vec<Option<Id>>> =
            join.slots.iter().map(|slot| slot.iter().map(owner).collect()).collect();
        join.slots[anchor].iter().enumerate().find_map(|(list_index, list)| {
            let partner = |(slot, owners): (usize, &Vec<Option<Id>>)| {
                if slot == anchor {
                    return Some(list_index);
                }
                let mut free = (0..owners.len()).filter(|index| owners[*index].is_none());
                let upstream = |index: &usize| {
                    join.slots[slot][*index].batch.is_some_and(|batch| list.trail.marks().contains(&batch))
                };
                // A handler of a failed batch may give a list in its place.
                let replaced = |batch: Id| lost(&batch) && list.trail.marks().contains(&batch);
                (owners.iter().position(|owner| owner.is_some() && *owner == list.batch))
                    .or_else(|| owners.iter().position(|owner| owner.is_some_and(replaced)))
                    .or_else(|| free.clone().find(upstream))
                    .or_else(|| free.next())
            };
            owners.iter().enumerate().map(partner).collect()
        })
    }
}

impl Partial {
    /// Queues an entry in the emptiest slot that accepts it, and the most particular of those.
    pub(super) fn place(&mut self, step: &Step, entry: Entry) {
        let accepting =
            self.slots.iter_mut().zip(&step.inputs).filter(|(_, input)| input.accepts(&entry.arg));
        if let Some((slot, _)) =
            accepting.min_by_key(|(slot, input)| (slot.len(), input.events.len() + input.lists.len()))
        {
            slot.push_back(entry);
        }
    }

    pub(super) fn missing(&self) -> impl Iterator<Item = usize> {
        (0..self.slots.len()).filter(|slot| self.slots[*slot].is_empty())
    }

    /// Says what the join has and what it lacks.
    pub(super) fn describe(&self, plan: &Plan) -> String {
        let inputs = &plan.step(self.step.index).inputs;
        let list = |empty: bool| {
            let slots = inputs.iter().zip(&self.slots).filter(|(_, slot)| slot.is_empty() == empty);
            slots.map(|(input, _)| input.describe()).collect::<Vec<_>>().join(" and ")
        };
        match (list(false), list(true)) {
            (has, lacks) if lacks.is_empty() => {
                format!("join `{}` has {has}, but from different batches", self.step.name)
            }
            (has, lacks) => format!("join `{}` has {has} but lacks {lacks}", self.step.name),
        }
    }
}
