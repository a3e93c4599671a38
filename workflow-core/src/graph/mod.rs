//! A workflow's routing table: checked while compiling, and described at run time.

// `Graph::path_to_mermaid` needs a stream, and so is in `driver/run_diagram.rs`.

pub(crate) mod check;
mod describe;
mod diagram;
mod notation;
pub(crate) mod table;

pub use describe::{EventType, Flow, Port, Role, Step, ValueType};
pub(crate) use diagram::Direction;
use diagram::Passage;
use table::Table;

/// The steps and events of a workflow, as `#[workflow]` read them from its signatures.
///
/// [`Workflow::graph`](crate::Workflow::graph) gives it, with no instance and no runtime.
#[derive(Clone, Copy, Debug)]
pub struct Graph {
    pub(crate) table: &'static Table,
}

impl Graph {
    pub(crate) const fn from_table(table: &'static Table) -> Self {
        Self { table }
    }

    /// The workflow's name: the `name` option, or else the type's.
    pub fn name(&self) -> &'static str {
        self.table.name
    }

    /// The doc comment of the impl block, or an empty string.
    pub fn doc(&self) -> &'static str {
        self.table.doc
    }

    /// The steps, in the order of their methods.
    pub fn steps(&self) -> impl ExactSizeIterator<Item = Step> + use<> {
        self.table.steps.iter().map(Step)
    }

    /// The step of this name.
    pub fn step(&self, name: &str) -> Option<Step> {
        self.steps().find(|step| step.name() == name)
    }

    /// Every event type, once for each role that it has, in order of first mention. Children list their own.
    pub fn events(&self) -> Vec<EventType> {
        EventType::all(self.table)
    }

    /// The event type of this stored name, in the first of its roles.
    pub fn event(&self, name: &str) -> Option<EventType> {
        self.events().into_iter().find(|event| event.name() == name)
    }

    /// The workflows that `children(..)` declares. These may lead back to this one.
    pub fn children(&self) -> impl ExactSizeIterator<Item = Graph> + use<> {
        self.table.children.iter().map(|child| child())
    }

    /// The `T` of `StartEvent<T>`.
    pub fn input(&self) -> ValueType {
        ValueType(&self.table.input)
    }

    /// The `T` of `StopEvent<T>`.
    pub fn output(&self) -> ValueType {
        ValueType(&self.table.output)
    }

    /// The type of the run's state, if a step takes one.
    pub fn state(&self) -> Option<ValueType> {
        self.table.state.as_ref().map(|(state, _)| ValueType(state))
    }

    /// A Mermaid flowchart of the steps, the events and the declared children. One graph always gives one text.
    pub fn to_mermaid(&self) -> String {
        notation::mermaid(&diagram::sheets(*self))
    }

    /// The same diagram as [`to_mermaid`](Self::to_mermaid), for Graphviz.
    pub fn to_dot(&self) -> String {
        notation::dot(self.name(), &diagram::sheets(*self))
    }

    /// A Mermaid flowchart of only these passages, in the order given.
    pub(crate) fn passages_to_mermaid<'a>(&self, passages: impl IntoIterator<Item = Passage<'a>>) -> String {
        notation::mermaid(&[diagram::path(*self, passages)])
    }
}
