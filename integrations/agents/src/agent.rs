//! The tool-calling loop, as a workflow.
//!
//! Each model call and each tool call is a step call of its own, so a stored run never repeats one that finished.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use workflow_core::prelude::*;

use crate::tool::parse_arguments;
use crate::{
    AgentError, ChatModel, ChatRequest, Message, Token, Tool, ToolApproval, ToolCall, ToolFinished,
    ToolStarted, Usage,
};

/// A conversation for an agent or a team to continue. A string converts into one with no history.
#[data]
#[derive(Default, PartialEq)]
#[non_exhaustive]
pub struct AgentInput {
    /// What was said before, without the agent's instructions.
    #[serde(default)]
    pub history: Vec<Message>,
    /// What the person says now.
    pub message: Option<String>,
    /// The member of a team that answers; its first by default. A lone agent ignores this.
    pub agent: Option<String>,
}

impl AgentInput {
    /// A new message after an earlier `history`.
    pub fn new(history: Vec<Message>, message: impl Into<String>) -> Self {
        Self { history, message: Some(message.into()), agent: None }
    }
}

impl From<String> for AgentInput {
    fn from(message: String) -> Self {
        Self::new(Vec::new(), message)
    }
}

impl From<&str> for AgentInput {
    fn from(message: &str) -> Self {
        Self::new(Vec::new(), message)
    }
}

impl From<Vec<Message>> for AgentInput {
    fn from(history: Vec<Message>) -> Self {
        Self { history, ..Self::default() }
    }
}

/// How an agent's or a team's run ended.
#[data]
#[derive(Default, PartialEq)]
#[non_exhaustive]
pub struct AgentOutput {
    /// The model's last words.
    pub text: String,
    /// Whether they were cut at the model's token limit.
    pub truncated: bool,
    /// The whole conversation, with tool calls and their outputs.
    pub history: Vec<Message>,
    /// The agent that spoke last.
    pub agent: String,
    /// The agent that it wants to go on, if it called a [`Tool::handoff`] outside a team.
    pub handoff: Option<String>,
    /// The tokens of this run's successful model calls.
    pub usage: Usage,
}

impl AgentOutput {
    /// The input of the next run: this history, the same agent, and a new message.
    #[must_use]
    pub fn reply(self, message: impl Into<String>) -> AgentInput {
        AgentInput { agent: Some(self.agent), ..AgentInput::new(self.history, message) }
    }
}

/// The model is to speak.
#[event]
struct Turn {
    history: Vec<Message>,
    taken: u32,
    usage: Usage,
}

/// The turn that follows once the tools are done.
#[event]
struct Waiting {
    next: Turn,
    said: String,
}

/// A tool is to run.
#[event]
struct Invocation {
    call: ToolCall,
    /// An earlier call of the same reply is a handoff too.
    second_handoff: bool,
}

/// What a tool call gave.
#[event]
struct Observation {
    message: Message,
    handoff: Option<String>,
}

/// A workflow in which a model calls tools, several at once, until it answers in words.
///
/// It publishes [`Token`], [`ToolStarted`] and [`ToolFinished`], and asks [`ToolApproval`]. An unknown tool,
/// bad arguments, a refusal, a tool's error and a tool's panic all go back to the model as the call's output.
#[derive(Clone)]
pub struct FunctionAgent {
    pub(crate) name: String,
    pub(crate) tools: Vec<Tool>,
    model: Arc<dyn ChatModel>,
    instructions: Option<String>,
    pub(crate) max_turns: u32,
    retry: RetryPolicy,
}

impl FunctionAgent {
    /// An agent with no instructions and no tools. `name` marks its events, and names it in a team.
    pub fn new(name: impl Into<String>, model: impl ChatModel) -> Self {
        let (name, model, retry) = (name.into(), Arc::new(model), RetryPolicy::new().attempts(1));
        Self { name, model, instructions: None, tools: Vec::new(), max_turns: 10, retry }
    }

    /// Sets the system message. It is sent with every request, and never enters the history.
    #[must_use]
    pub fn instructions(self, instructions: impl Into<String>) -> Self {
        Self { instructions: Some(instructions.into()), ..self }
    }

    /// Adds a tool. A malformed or repeated name fails each run before the model is called.
    #[must_use]
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Limits the model calls of one run (default 10). Past it, the run fails with [`AgentError::TurnLimit`].
    #[must_use]
    pub fn max_turns(self, max_turns: u32) -> Self {
        Self { max_turns, ..self }
    }

    /// Retries a failed model call, such as a stream that broke off (default: one attempt).
    #[must_use]
    pub fn retry(self, retry: RetryPolicy) -> Self {
        Self { retry, ..self }
    }

    pub(crate) fn check(&self) -> Result<(), AgentError> {
        let mut names = HashSet::new();
        for spec in self.tools.iter().map(Tool::spec) {
            let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
            let fault = if !(1..=64).contains(&spec.name.len()) || !spec.name.chars().all(allowed) {
                "needs a name of 1 to 64 ASCII letters, digits, `_` and `-`"
            } else if !names.insert(&spec.name) {
                "is added twice"
            } else if spec.parameters["type"] != "object" {
                "must take a struct with named fields, or `()`"
            } else {
                continue;
            };
            return Err(AgentError::invalid(format!(
                "tool `{}` of agent `{}` {fault}",
                spec.name, self.name
            )));
        }
        Ok(())
    }

    fn find(&self, call: &ToolCall) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.spec.name == call.name)
    }

    async fn perform(&self, invocation: &Invocation, ctx: &Context) -> Result<String> {
        let call = &invocation.call;
        let tool = self.find(call).ok_or_else(|| {
            let known: Vec<&str> = self.tools.iter().map(|tool| tool.spec.name.as_str()).collect();
            format!("there is no tool `{}`; the tools are: {}", call.name, known.join(", "))
        })?;
        if invocation.second_handoff {
            return Err("only the first transfer of a reply counts".into());
        }
        let invalid = |error| format!("invalid arguments {}: {error}", call.arguments);
        let arguments = parse_arguments(&call.arguments).map_err(invalid)?;
        let work = (tool.prepare)(&arguments, ctx.clone()).map_err(invalid)?;
        if tool.needs_approval {
            let question = ToolApproval { agent: self.name.clone(), tool: call.name.clone(), arguments };
            if !ctx.ask(question).await? {
                return Err("the user declined this call".into());
            }
        }
        match tool.timeout {
            Some(limit) => {
                tokio::time::timeout(limit, work).await.map_err(|_| format!("no result in {limit:?}"))?
            }
            None => work.await,
        }
    }

    fn observe(&self, call: ToolCall, result: Result<String, String>, ctx: &Context) -> Observation {
        let failed = result.is_err();
        let handoff = self.find(&call).filter(|_| !failed).and_then(|tool| tool.handoff.clone());
        let output = result.unwrap_or_else(|error| format!("Error: {error}"));
        let message = Message::tool(&call.id, &output);
        ctx.publish(ToolFinished { agent: self.name.clone(), call, output, failed });
        Observation { message, handoff }
    }

    fn output(&self, turn: Turn, text: String) -> AgentOutput {
        let Turn { history, usage, .. } = turn;
        AgentOutput { text, truncated: false, history, agent: self.name.clone(), handoff: None, usage }
    }
}

#[workflow(publishes(Token, ToolStarted, ToolFinished), asks(ToolApproval))]
impl FunctionAgent {
    /// Checks the tools, and adds the new message to the history.
    #[step]
    async fn begin(&self, StartEvent(input): StartEvent<AgentInput>) -> Result<Turn> {
        self.check().map_err(fatal)?;
        let mut history = input.history;
        history.extend(input.message.map(Message::user));
        if history.is_empty() {
            return Err(fatal(AgentError::invalid("the input has neither a message nor a history")));
        }
        Ok(Turn { history, taken: 0, usage: Usage::default() })
    }

    /// Calls the model.
    #[step(retry = self.retry.clone())]
    async fn think(
        &self,
        mut turn: Turn,
        ctx: Context,
    ) -> Result<OneOf<(Waiting, Vec<Invocation>), StopEvent<AgentOutput>>> {
        if turn.taken >= self.max_turns {
            let (agent, turns) = (self.name.clone(), self.max_turns);
            return Err(fatal(AgentError::TurnLimit { agent, turns, history: turn.history }));
        }
        let messages = self.instructions.iter().map(Message::system).chain(turn.history.iter().cloned());
        let request = ChatRequest::new(messages).tools(self.tools.iter().map(Tool::spec).cloned());
        let mut on_token = |text: &str| ctx.publish(Token { agent: self.name.clone(), text: text.into() });
        let reply = self.model.stream(&request, &mut on_token).await?;

        turn.taken += 1;
        turn.usage = turn.usage.plus(reply.usage);
        turn.history.push(reply.clone().into());
        if reply.tool_calls.is_empty() {
            let output = AgentOutput { truncated: reply.truncated, ..self.output(turn, reply.text) };
            return Ok(OneOf::B(StopEvent(output)));
        }
        let mut handoffs = 0;
        let invocations = reply.tool_calls.into_iter().map(|call| {
            let is_handoff = self.find(&call).is_some_and(|tool| tool.handoff.is_some());
            handoffs += usize::from(is_handoff);
            Invocation { call, second_handoff: is_handoff && handoffs > 1 }
        });
        Ok(OneOf::A((Waiting { next: turn, said: reply.text }, invocations.collect())))
    }

    /// Runs one tool, after approval if it needs that.
    #[step(workers = 8)]
    async fn call_tool(&self, invocation: Invocation, ctx: Context) -> Observation {
        ctx.publish(ToolStarted { agent: self.name.clone(), call: invocation.call.clone() });
        let result = self.perform(&invocation, &ctx).await.map_err(|error| error.to_string());
        self.observe(invocation.call, result, &ctx)
    }

    /// Tells the model that a tool panicked. The turn limit bounds how often.
    #[step(recoveries = 10_000)]
    async fn report_panic(&self, failed: Failed<Invocation>, ctx: Context) -> Observation {
        self.observe(failed.event.call, Err(failed.error.to_string()), &ctx)
    }

    /// Adds the outputs to the history, in the order of the calls.
    #[step]
    async fn gather(
        &self,
        waiting: Waiting,
        observations: Vec<Observation>,
    ) -> OneOf<Turn, StopEvent<AgentOutput>> {
        let Waiting { mut next, said } = waiting;
        let handoff = observations.iter().find_map(|observation| observation.handoff.clone());
        next.history.extend(observations.into_iter().map(|observation| observation.message));
        match handoff {
            Some(_) => OneOf::B(StopEvent(AgentOutput { handoff, ..self.output(next, said) })),
            None => OneOf::A(next),
        }
    }
}

impl fmt::Debug for FunctionAgent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FunctionAgent")
            .field("name", &self.name)
            .field("tools", &self.tools)
            .finish_non_exhaustive()
    }
}
