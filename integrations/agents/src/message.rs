//! What is said in a conversation. These types are stored with a run, so fields are only ever added.

use serde::de::DeserializeOwned;
use workflow_core::prelude::*;

use crate::{ModelError, ModelErrorKind};

/// Who speaks.
#[data]
#[derive(Copy, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The application's standing instructions.
    System,
    /// The person.
    User,
    /// The model.
    Assistant,
    /// A tool, in reply to a call.
    Tool,
}

/// One entry of a conversation.
#[data]
#[derive(PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// Who speaks.
    pub role: Role,
    /// What is said.
    pub text: String,
    /// The tools that an assistant message calls.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// The call that a tool message answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
}

impl Message {
    fn new(role: Role, text: impl Into<String>) -> Self {
        Self { role, text: text.into(), tool_calls: Vec::new(), call_id: None }
    }

    /// Standing instructions.
    pub fn system(text: impl Into<String>) -> Self {
        Self::new(Role::System, text)
    }

    /// What the person says.
    pub fn user(text: impl Into<String>) -> Self {
        Self::new(Role::User, text)
    }

    /// What the model said.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::new(Role::Assistant, text)
    }

    /// The output of the tool call with this id.
    pub fn tool(call_id: impl Into<String>, output: impl Into<String>) -> Self {
        Self { call_id: Some(call_id.into()), ..Self::new(Role::Tool, output) }
    }
}

impl From<Reply> for Message {
    fn from(reply: Reply) -> Self {
        Self { tool_calls: reply.tool_calls, ..Self::assistant(reply.text) }
    }
}

/// A model's request to run a tool.
#[data]
#[derive(PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolCall {
    /// Pairs the call with its output.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments as the model wrote them, which may not be valid JSON.
    pub arguments: String,
}

impl ToolCall {
    /// A call of the tool `name`.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: impl Into<String>) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into() }
    }
}

/// Tokens as the server counted them; zero if it did not.
#[data]
#[derive(Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Usage {
    /// Tokens read.
    pub input_tokens: u64,
    /// Tokens written.
    pub output_tokens: u64,
}

impl Usage {
    /// A count of tokens read and written.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens }
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        let input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        Self::new(input_tokens, self.output_tokens.saturating_add(other.output_tokens))
    }
}

/// A model's whole reply.
#[data]
#[derive(Default, PartialEq)]
#[non_exhaustive]
pub struct Reply {
    /// What it said; often empty when it calls tools.
    pub text: String,
    /// The tools that it calls.
    pub tool_calls: Vec<ToolCall>,
    /// Whether it stopped only because it reached the token limit.
    pub truncated: bool,
    /// What it cost.
    pub usage: Usage,
}

impl Reply {
    /// A reply of text alone.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A reply that calls one tool, with `arguments` as JSON text.
    pub fn call(tool: impl Into<String>, arguments: impl Into<String>) -> Self {
        Self::default().and_call(tool, arguments)
    }

    /// Adds a call.
    #[must_use]
    pub fn and_call(mut self, tool: impl Into<String>, arguments: impl Into<String>) -> Self {
        self.tool_calls.push(ToolCall::new(format!("call_{}", self.tool_calls.len()), tool, arguments));
        self
    }

    /// Reads the reply to a request made with [`ChatRequest::reply_as`](crate::ChatRequest::reply_as).
    /// A Markdown code fence around the JSON is ignored.
    ///
    /// # Errors
    /// [`ModelErrorKind::Unparsable`] if the text is not a `T`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ModelError> {
        let text = self.text.trim();
        let fenced = text.strip_prefix("```").and_then(|text| text.strip_suffix("```"));
        serde_json::from_str(fenced.map_or(text, |text| text.trim_start_matches("json"))).map_err(|error| {
            let cause = if self.truncated { "was cut at the token limit" } else { "does not fit the schema" };
            ModelError::new(ModelErrorKind::Unparsable, format!("the model's reply {cause}: {error}"))
        })
    }
}
