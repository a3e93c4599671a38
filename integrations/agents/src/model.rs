//! The traits that steps call, and the request that they pass.

use std::pin::Pin;
use std::sync::Arc;

use schemars::JsonSchema;
use serde_json::Value;

use crate::{Message, ModelError, Reply, Usage, schema};

/// The future of a trait method that can be called through `dyn`.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// A model that continues a conversation.
pub trait ChatModel: Send + Sync + 'static {
    /// Passes each piece of text to `on_token` as it arrives, and returns the whole reply.
    ///
    /// # Cancel safety
    /// Dropping the future abandons the request.
    fn stream<'a>(
        &'a self,
        request: &'a ChatRequest,
        on_token: &'a mut (dyn FnMut(&str) + Send),
    ) -> BoxFuture<'a, Result<Reply, ModelError>>;

    /// Returns the whole reply.
    fn chat<'a>(&'a self, request: &'a ChatRequest) -> BoxFuture<'a, Result<Reply, ModelError>> {
        Box::pin(async move { self.stream(request, &mut |_| {}).await })
    }
}

impl<M: ChatModel + ?Sized> ChatModel for Arc<M> {
    fn stream<'a>(
        &'a self,
        request: &'a ChatRequest,
        on_token: &'a mut (dyn FnMut(&str) + Send),
    ) -> BoxFuture<'a, Result<Reply, ModelError>> {
        (**self).stream(request, on_token)
    }

    fn chat<'a>(&'a self, request: &'a ChatRequest) -> BoxFuture<'a, Result<Reply, ModelError>> {
        (**self).chat(request)
    }
}

/// A model that turns texts into vectors.
pub trait Embedder: Send + Sync + 'static {
    /// Returns one vector for each text, in order.
    ///
    /// # Cancel safety
    /// Dropping the future abandons the request.
    fn embed<'a>(&'a self, texts: &'a [String]) -> BoxFuture<'a, Result<Embeddings, ModelError>>;
}

impl<E: Embedder + ?Sized> Embedder for Arc<E> {
    fn embed<'a>(&'a self, texts: &'a [String]) -> BoxFuture<'a, Result<Embeddings, ModelError>> {
        (**self).embed(texts)
    }
}

/// What an [`Embedder`] returns.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Embeddings {
    /// One vector for each text, in order.
    pub vectors: Vec<Vec<f32>>,
    /// What they cost.
    pub usage: Usage,
}

impl Embeddings {
    /// These vectors, with no tokens counted.
    pub fn new(vectors: Vec<Vec<f32>>) -> Self {
        Self { vectors, usage: Usage::default() }
    }
}

/// A tool as the model sees it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ToolSpec {
    /// Up to 64 ASCII letters, digits, `_` and `-`.
    pub name: String,
    /// What it does, and when to call it.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

impl ToolSpec {
    /// Describes a tool whose arguments are the fields of `A`. Their doc comments go to the model.
    pub fn new<A: JsonSchema>(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self { name: name.into(), description: description.into(), parameters: schema::of::<A>() }
    }
}

/// What is sent to a [`ChatModel`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ChatRequest {
    /// The conversation so far.
    pub messages: Vec<Message>,
    /// The tools that the model may call.
    pub tools: Vec<ToolSpec>,
    /// The JSON Schema that the reply must fit.
    pub schema: Option<Value>,
    /// Overrides the model's limit on the length of the reply.
    pub max_tokens: Option<u32>,
    /// Overrides the model's temperature.
    pub temperature: Option<f64>,
}

impl ChatRequest {
    /// A request to continue a conversation.
    pub fn new(messages: impl IntoIterator<Item = Message>) -> Self {
        Self { messages: messages.into_iter().collect(), ..Self::default() }
    }

    /// A request of one user message.
    pub fn user(text: impl Into<String>) -> Self {
        Self::new([Message::user(text)])
    }

    /// Puts standing instructions before the conversation.
    #[must_use]
    pub fn system(mut self, text: impl Into<String>) -> Self {
        self.messages.insert(0, Message::system(text));
        self
    }

    /// Offers tools.
    #[must_use]
    pub fn tools(mut self, tools: impl IntoIterator<Item = ToolSpec>) -> Self {
        self.tools.extend(tools);
        self
    }

    /// Asks for JSON that [`Reply::parse`] can read as a `T`, which should be a struct.
    #[must_use]
    pub fn reply_as<T: JsonSchema>(self) -> Self {
        Self { schema: Some(schema::of::<T>()), ..self }
    }

    /// Limits the length of the reply.
    #[must_use]
    pub fn max_tokens(self, tokens: u32) -> Self {
        Self { max_tokens: Some(tokens), ..self }
    }

    /// Sets the sampling temperature.
    #[must_use]
    pub fn temperature(self, temperature: f64) -> Self {
        Self { temperature: Some(temperature), ..self }
    }
}
