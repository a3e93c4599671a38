//! What the macros' output refers to. Not public API: it changes with the macros.

#![allow(missing_docs)]

mod dispatch;
mod probe;

pub use dispatch::*;
pub use probe::{End, Fallback, Fits, Missing, Pair, Probe};
pub use schemars;
pub use serde;
pub use serde_json;

pub use crate::event::type_names::{Described, constant, generic_key, generic_name, number, type_key};
pub use crate::event::{
    Arg, BoxError, Codec, Output, Shape, TypeInfo, Wire, any_schema, schema_of, wrong_input,
};
pub use crate::graph::check::{Referent, Report, Spelling, analyse, check_table, report};
pub use crate::graph::table::{StepInfo, Table, ValueInfo};
pub use crate::step::{Invocation, StepFuture};
