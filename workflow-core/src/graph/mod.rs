//! A workflow's routing table: checked while compiling, and described at run time.

// `Graph::path_to_mermaid` needs a stream, and so is in `driver/run_diagram.rs`.

pub(crate) mod check;
mod describe;
mod diagram;
mod notation;
pub(crate) mod table;

pub use describe::{EventType, Flow, Port, Role, Step, ValueType};
pub(crate) use diagram::Direction;
pub use table::Graph;
