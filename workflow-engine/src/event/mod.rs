//! Events and the other types that a step's signature is made of.

mod append_list;
mod args;
mod conforms;
mod error;
mod failed;
mod fits;
mod human;
mod json;
mod json_state;
mod message;
mod names;
mod one_of;
mod payload;
mod payload_error;
mod shape;
mod text;
pub mod type_names;
mod wire;
mod wrappers;

pub use append_list::AppendList;
pub use args::Args;
pub(crate) use conforms::conforms;
pub(crate) use error::Hint;
pub use error::{BoxError, Result, StepError, StepErrorKind, fatal, retry_after};
pub use error::{not_provided, panic_text};
pub use failed::{AnyEvent, Failed, Settled};
pub use fits::{Fits, OnlyInput, OnlyOutput};
pub(crate) use human::Answered;
pub use human::{Expired, HumanResponse, InputRequired, Question, check_key};
pub use json::{Digest, Json};
pub(crate) use json::{KeyOrder, MAX_NESTING, Sets, find as find_field, places};
pub use json_state::JsonState;
pub use message::{AnswerType, Arg, Asked, Failure, Gather, Gathered, List, Message, Output};
pub use names::Name;
pub(crate) use names::{Wrapper, rename};
pub use one_of::{Never, OneOf};
pub(crate) use payload::present;
pub use payload::{Codec, Payload};
pub use payload_error::PayloadError;
pub(crate) use shape::document;
pub use shape::{SchemaFn, Shape, TypeInfo, any_schema, schema_of};
pub use text::Text;
pub use wire::{Wire, wrong_input};
pub use wrappers::{External, First, StartEvent, StopEvent};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// What a run can keep: events, inputs, results, state, answers and `once` values.
///
/// Implemented for every type with these bounds; `#[data]` derives them.
#[diagnostic::on_unimplemented(
    message = "a workflow cannot store `{Self}`",
    label = "cannot be stored",
    note = "put `#[data]` on it, or derive `Clone`, `Serialize` and `Deserialize`",
    note = "it must also be `Send` and `Sync`, so it can hold no `Rc` or `RefCell`"
)]
pub trait Stored: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Clone + Serialize + DeserializeOwned + Send + Sync + 'static> Stored for T {}

// This never applies. With two impls to choose from, the compiler reports that a type is not `Stored`, once, and not
// each of the traits that it lacks.
#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl<T> Stored for T
where
    for<'any> Never: impossible::Impossible,
    T: Stored,
{
}

mod impossible {
    pub trait Impossible {}
}

/// A type with a stored name. Implemented by `#[event]` and `#[data]`, and for common std types.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no stored name",
    note = "put `#[event]` or `#[data]` on it"
)]
pub trait Named {
    #[doc(hidden)]
    const __INFO: &'static TypeInfo;

    /// The name in snapshots, stores and streams, such as `Draft` or `Page<String>`.
    const NAME: &'static str = Self::__INFO.name;
}

/// A value that steps pass to each other or publish. Implemented by `#[event]`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an event", note = "put `#[event]` on it")]
pub trait Event: Stored + Named {}
