//! `/chat/completions`.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::StreamExt;
use serde_json::{Value, json};

use super::transport::{Expect, Transport};
use super::wire::{self, Assembler};
use super::{OpenAiEndpoint, required, setting};
use crate::{BoxFuture, ChatModel, ChatRequest, ModelError, Reply};

/// A chat model on an OpenAI-compatible server: OpenAI, Ollama, llama.cpp, vLLM. Clones share connections.
#[derive(Clone)]
pub struct OpenAi {
    transport: Arc<Transport>,
    model: String,
    max_tokens: Option<u32>,
    temperature: Option<f64>,
    /// OpenAI's reasoning models refuse `max_tokens`, and Ollama knows no other name; this remembers a refusal.
    new_limit_name: Arc<AtomicBool>,
}

impl OpenAi {
    /// The model called `model` at `endpoint`. Nothing is sent yet.
    ///
    /// # Errors
    /// If the URL or the key is malformed.
    pub fn new(endpoint: &OpenAiEndpoint, model: impl Into<String>) -> Result<Self, ModelError> {
        let (transport, model) = (Transport::new(endpoint)?, model.into());
        Ok(Self { transport, model, max_tokens: None, temperature: None, new_limit_name: Arc::default() })
    }

    /// The model `OPENAI_MODEL` at [`OpenAiEndpoint::from_env`], with `OPENAI_MAX_TOKENS` and
    /// `OPENAI_TEMPERATURE` if they are set.
    ///
    /// # Errors
    /// If a variable is missing or malformed. The error names it.
    pub fn from_env() -> Result<Self, ModelError> {
        let model = required("OPENAI_MODEL")?;
        let (max_tokens, temperature) = (setting("OPENAI_MAX_TOKENS")?, setting("OPENAI_TEMPERATURE")?);
        Ok(Self { max_tokens, temperature, ..Self::new(&OpenAiEndpoint::from_env()?, model)? })
    }

    /// Limits the length of replies, where a request does not.
    #[must_use]
    pub fn max_tokens(self, tokens: u32) -> Self {
        Self { max_tokens: Some(tokens), ..self }
    }

    /// Sets the sampling temperature, where a request does not.
    #[must_use]
    pub fn temperature(self, temperature: f64) -> Self {
        Self { temperature: Some(temperature), ..self }
    }

    fn body(&self, request: &ChatRequest) -> Value {
        let messages: Value = request.messages.iter().map(wire::message).collect();
        let mut body = json!({
            "model": self.model,
            "messages": messages,
            "stream": true,
            "stream_options": {"include_usage": true},
        });
        if !request.tools.is_empty() {
            body["tools"] = request.tools.iter().map(wire::tool).collect();
        }
        if let Some(schema) = &request.schema {
            body["response_format"] = wire::response_format(schema);
        }
        if let Some(temperature) = request.temperature.or(self.temperature) {
            body["temperature"] = json!(temperature);
        }
        if let Some(tokens) = request.max_tokens.or(self.max_tokens) {
            let renamed = self.new_limit_name.load(Ordering::Relaxed);
            body[if renamed { "max_completion_tokens" } else { "max_tokens" }] = json!(tokens);
        }
        body
    }
}

impl ChatModel for OpenAi {
    fn stream<'a>(
        &'a self,
        request: &'a ChatRequest,
        on_token: &'a mut (dyn FnMut(&str) + Send),
    ) -> BoxFuture<'a, Result<Reply, ModelError>> {
        Box::pin(async move {
            let exchange = self.transport.exchange(Expect::Events);
            let explain = |error| exchange.explain(error);
            let mut chunks = loop {
                let body = self.body(request);
                let old_name = body.get("max_tokens").is_some();
                match exchange.client.chat().create_stream_byot::<_, Value>(body).await.map_err(explain) {
                    Err(error)
                        if old_name
                            && error.is_fatal()
                            && error.to_string().contains("max_completion_tokens") =>
                    {
                        self.new_limit_name.store(true, Ordering::Relaxed);
                    }
                    opened => break opened?,
                }
            };
            let mut assembler = Assembler::default();
            while let Some(chunk) = chunks.next().await {
                let chunk = chunk.map_err(explain)?;
                let text = assembler.push(&chunk)?;
                if !text.is_empty() {
                    on_token(text);
                }
            }
            assembler.finish(request.messages.len())
        })
    }
}

impl fmt::Debug for OpenAi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let url = self.transport.target.url.as_str();
        f.debug_struct("OpenAi").field("base_url", &url).field("model", &self.model).finish_non_exhaustive()
    }
}
