//! Chat models, tools and agents as workflows.
//!
//! - [`ChatModel`] and [`Embedder`] are what a step calls. `OpenAi` and `OpenAiEmbedder` implement them for
//!   OpenAI-compatible servers, and [`ScriptedModel`] for tests.
//! - [`FunctionAgent`] is a workflow that lets a model call [`Tool`]s until it has an answer.
//! - [`Team`] is a workflow that passes one conversation among named agents.
//!
//! ```
//! use workflow_agents::{FunctionAgent, Reply, ScriptedModel, Tool};
//! use workflow_core::prelude::*;
//!
//! #[data]
//! struct Factors { a: f64, b: f64 }
//!
//! async fn multiply(factors: Factors) -> Result<f64> {
//!     Ok(factors.a * factors.b)
//! }
//!
//! # #[tokio::main] async fn main() -> Result<()> {
//! let model = ScriptedModel::new([Reply::call("multiply", r#"{"a": 12, "b": 7}"#), Reply::text("84")]);
//! let agent = FunctionAgent::new("maths", model).tool(Tool::new("multiply", "Multiplies a by b", multiply));
//! assert_eq!(agent.run("What is 12 times 7?".into()).await?.text, "84");
//! # Ok(()) }
//! ```
//!
//! # Features
//!
//! - `openai` (default): the HTTP client. It needs a C compiler, for TLS.

mod agent;
mod agent_error;
mod events;
mod message;
mod model;
mod model_error;
#[cfg(feature = "openai")]
mod openai;
mod schema;
mod scripted;
mod team;
mod tool;

pub use agent::{AgentInput, AgentOutput, FunctionAgent};
pub use agent_error::AgentError;
pub use events::{HandedOff, Token, ToolApproval, ToolFinished, ToolStarted};
pub use message::{Message, Reply, Role, ToolCall, Usage};
pub use model::{BoxFuture, ChatModel, ChatRequest, Embedder, Embeddings, ToolSpec};
pub use model_error::{ModelError, ModelErrorKind};
#[cfg(feature = "openai")]
pub use openai::{OpenAi, OpenAiEmbedder, OpenAiEndpoint};
pub use scripted::ScriptedModel;
pub use team::Team;
pub use tool::Tool;

#[cfg(all(doctest, feature = "openai"))]
#[doc = include_str!("../../../docs/agents.md")]
struct Manual;
