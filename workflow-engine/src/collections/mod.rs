//! Collections that take little room while they hold little, since a process may have a million runs that wait.

mod dropped_apart;
mod seldom;
mod small_map;

pub(crate) use dropped_apart::DroppedApart;
pub(crate) use seldom::Empty;
pub use seldom::Seldom;
pub use small_map::SmallMap;
pub(crate) use small_map::as_object;
