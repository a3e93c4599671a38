//! Works out which list inputs each kind of batch leads to, so that they fire even if nothing arrives.

use std::collections::BTreeSet;

use super::{ListInput, Step, overlap};
use crate::event::{Name, Shape, Wrapper};

/// Nesting beyond this is left to be found as events arrive.
const MAX_LEVELS: usize = 128;

type Events = BTreeSet<Name>;

/// A list input, and where it stands.
#[derive(Debug)]
pub struct Join {
    pub step: u32,
    pub slot: usize,
    pub input: ListInput,
}

pub(super) fn batches(steps: &[Step], joins: &[Join]) -> Vec<(Vec<Name>, Vec<u32>)> {
    let mut kinds: Vec<&Vec<Name>> = steps.iter().flat_map(Step::list_kinds).collect();
    kinds.sort_unstable();
    kinds.dedup();
    let mut led_to = Search::run(steps, joins, &kinds, false);
    // A catch-all handler can run at any level, so it only decides for joins that nothing else leads to.
    let claimed: BTreeSet<u32> = led_to.iter().flatten().copied().collect();
    if claimed.len() < joins.len() {
        for (known, all) in led_to.iter_mut().zip(Search::run(steps, joins, &kinds, true)) {
            known.extend(all.into_iter().filter(|join| !claimed.contains(join)));
        }
    }
    kinds.into_iter().cloned().zip(led_to).collect()
}

/// All the events that `External` ones can lead to through the steps that `passes` lets by.
pub(super) fn reach_from_outside(steps: &[Step], passes: impl Fn(&Step) -> bool) -> Events {
    let mut events: Events = externals(steps).collect();
    let mut waiting: Vec<&Step> = steps.iter().filter(|step| passes(step)).collect();
    while let Some(index) = waiting.iter().position(|step| inputs(step).any(|name| events.contains(name))) {
        let step = waiting.swap_remove(index);
        step.outputs().for_each(|name| add(&mut events, name));
        events.extend(inputs(step).map(|name| Wrapper::Failed.wrap(name)));
        events.insert(Wrapper::Failed.wrap(Shape::ANY));
    }
    events
}

fn inputs(step: &Step) -> impl Iterator<Item = &Name> {
    step.inputs.iter().flat_map(super::Slot::names)
}

fn externals(steps: &[Step]) -> impl Iterator<Item = Name> {
    steps.iter().flat_map(inputs).filter(|name| Wrapper::External.strip(name).is_some()).cloned()
}

fn add(events: &mut Events, name: &Name) {
    match Wrapper::Ask.strip(name) {
        Some(question) => events.extend([Wrapper::Response.wrap(question), Wrapper::Expired.wrap(question)]),
        None => drop(events.insert(name.clone())),
    }
}

struct Search<'a> {
    steps: &'a [Step],
    joins: &'a [Join],
    kinds: &'a [&'a Vec<Name>],
    catch_all: bool,
    /// Each kind is searched once, within the batches where it is first met.
    led_to: Vec<Option<Vec<u32>>>,
    enclosing: Vec<usize>,
}

impl<'a> Search<'a> {
    fn run(
        steps: &'a [Step],
        joins: &'a [Join],
        kinds: &'a [&'a Vec<Name>],
        catch_all: bool,
    ) -> Vec<Vec<u32>> {
        if joins.is_empty() {
            return vec![Vec::new(); kinds.len()];
        }
        let mut search =
            Self { steps, joins, kinds, catch_all, led_to: vec![None; kinds.len()], enclosing: Vec::new() };
        search.level(externals(steps).chain([Shape::START.into()]).collect());
        (0..kinds.len()).map(|kind| search.batch(kind)).collect()
    }

    fn batch(&mut self, kind: usize) -> Vec<u32> {
        if let Some(known) = &self.led_to[kind] {
            return known.clone();
        }
        let mut items = Events::new();
        self.kinds[kind].iter().for_each(|name| add(&mut items, name));
        self.enclosing.push(kind);
        let events = self.level(items);
        self.enclosing.pop();
        let reached = |(join, _): &(&Join, u32)| join.input.of.iter().any(|name| events.contains(name));
        let joins = self.joins.iter().zip(0..).filter(reached).map(|(_, index)| index).collect();
        self.led_to[kind].insert(joins).clone()
    }

    /// The events that can lie at the same level as `events`.
    fn level(&mut self, mut events: Events) -> Events {
        if self.catch_all {
            events.insert(Wrapper::Failed.wrap(Shape::ANY));
        }
        let mut joined = BTreeSet::<(u32, usize)>::new();
        let mut fired = vec![false; self.steps.len()];
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for (step, index) in self.steps.iter().zip(0_u32..) {
                let filled = |(slot, input): (usize, &super::Slot)| {
                    joined.contains(&(index, slot)) || input.events.iter().any(|name| events.contains(name))
                };
                if fired[index as usize] || !step.inputs.iter().enumerate().all(filled) {
                    continue;
                }
                (fired[index as usize], changed) = (true, true);
                step.returns.iter().for_each(|name| add(&mut events, name));
                let singles = step.inputs.iter().flat_map(|slot| &slot.events);
                let failed: Vec<Name> = singles
                    .filter(|name| events.contains(*name))
                    .map(|name| Wrapper::Failed.wrap(name))
                    .collect();
                events.extend(failed);
                for of in step.list_kinds() {
                    match self.enclosing.iter().rposition(|kind| overlap(self.kinds[*kind], of)) {
                        Some(top) if top + 1 == self.enclosing.len() => {
                            of.iter().for_each(|name| add(&mut events, name))
                        }
                        None if self.enclosing.len() < MAX_LEVELS => {
                            let inner = self
                                .kinds
                                .binary_search(&of)
                                .map(|kind| self.batch(kind))
                                .unwrap_or_default();
                            joined.extend(
                                inner
                                    .iter()
                                    .map(|join| &self.joins[*join as usize])
                                    .map(|join| (join.step, join.slot)),
                            );
                        }
                        _ => {}
                    }
                }
            }
        }
        events
    }
}
