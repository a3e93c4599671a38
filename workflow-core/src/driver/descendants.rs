//! The children that a workflow declares.

use std::collections::{BTreeMap, BTreeSet};

use crate::graph::Graph;
use crate::scheduler::PlanRef;

/// The declared children at any depth, by name; except where two share one.
pub(super) fn descendants(root: Graph) -> BTreeMap<&'static str, Graph> {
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
