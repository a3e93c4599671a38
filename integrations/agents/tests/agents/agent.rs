use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};
use workflow_agents::*;
use workflow_core::prelude::*;

use crate::{Factors, multiply, step_error};

const SIX_BY_SEVEN: &str = r#"{"a": 6, "b": 7}"#;

fn outputs(history: &[Message]) -> Vec<&str> {
    history.iter().filter(|message| message.role == Role::Tool).map(|message| message.text.as_str()).collect()
}

#[tokio::test]
async fn a_tool_result_goes_to_the_model_and_everything_is_streamed() {
    let model = ScriptedModel::new([Reply::call("multiply", SIX_BY_SEVEN), Reply::text("It is 42.")]);
    let agent = FunctionAgent::new("maths", model.clone()).instructions("Be exact.").tool(multiply());
    let run = Runner::new(agent).start("6 times 7?".into());
    let (mut events, mut seen) = (run.events(), Vec::new());
    while let Some(item) = events.next().await {
        seen.extend(item.get::<ToolStarted>().map(|started| started.call.name.clone()));
        seen.extend(item.get::<ToolFinished>().map(|finished| finished.output.clone()));
        seen.extend(item.get::<Token>().map(|token| token.text.clone()));
    }
    assert_eq!(seen, ["multiply", "42.0", "It ", "is ", "42."]);

    let output = run.await.unwrap();
    let called = Reply::call("multiply", SIX_BY_SEVEN).into();
    let said = [
        Message::user("6 times 7?"),
        called,
        Message::tool("call_0", "42.0"),
        Message::assistant("It is 42."),
    ];
    assert_eq!((output.text.as_str(), &output.history[..]), ("It is 42.", &said[..]));
    let sent = &model.requests()[1];
    assert_eq!((&sent.messages[0], &sent.messages[1..]), (&Message::system("Be exact."), &said[..3]));
    assert_eq!(sent.tools[0].parameters["required"], json!(["a", "b"]));
}

#[tokio::test]
async fn history_carries_over_to_the_next_run() {
    let model = ScriptedModel::new([Reply::text("Hello, Ada."), Reply::text("Ada.")]);
    let runner = Runner::new(FunctionAgent::new("a", model.clone()));
    let first = runner.run("I am Ada.".into()).await.unwrap();
    runner.run(first.reply("Who am I?")).await.unwrap();
    let expected =
        [Message::user("I am Ada."), Message::assistant("Hello, Ada."), Message::user("Who am I?")];
    assert_eq!(model.requests()[1].messages, expected);
}

#[tokio::test(start_paused = true)]
async fn calls_run_in_parallel_and_their_results_keep_their_order() {
    let wait = Tool::new("wait", "", async |factors: Factors| {
        sleep(Duration::from_secs_f64(factors.a)).await;
        Ok(factors.a)
    });
    let calls = Reply::call("wait", r#"{"a": 9, "b": 0}"#).and_call("wait", r#"{"a": 5, "b": 0}"#);
    let start = Instant::now();
    let agent = FunctionAgent::new("a", ScriptedModel::new([calls, Reply::text("")])).tool(wait);
    assert_eq!(outputs(&agent.run("go".into()).await.unwrap().history), ["9.0", "5.0"]);
    assert_eq!(start.elapsed().as_secs(), 9);
}

#[tokio::test(start_paused = true)]
async fn eight_calls_run_at_once() {
    for (count, seconds) in [(8, 1), (9, 2), (128, 16)] {
        let wait = Tool::new("wait", "", async |(): ()| {
            sleep(Duration::from_secs(1)).await;
            Ok(())
        });
        let calls = (1..count).fold(Reply::call("wait", "{}"), |reply, _| reply.and_call("wait", "{}"));
        let agent = FunctionAgent::new("a", ScriptedModel::new([calls, Reply::text("")])).tool(wait);
        let start = Instant::now();
        agent.run("go".into()).await.unwrap();
        assert_eq!(start.elapsed().as_secs(), seconds, "{count} calls");
    }
}

#[tokio::test]
async fn ten_turns_are_the_default_limit() {
    let model = ScriptedModel::new(vec![Reply::call("multiply", SIX_BY_SEVEN); 99]);
    let agent = FunctionAgent::new("a", model.clone()).tool(multiply());
    let error = step_error(agent.run("go".into()).await.unwrap_err());
    assert!(matches!(error.downcast_ref(), Some(AgentError::TurnLimit { turns: 10, .. })), "{error}");
    assert_eq!(model.requests().len(), 10);
}

#[tokio::test]
async fn a_tools_name_has_at_most_64_characters() {
    let run = |length| {
        let tool = Tool::new("a".repeat(length), "", async |(): ()| Ok(()));
        FunctionAgent::new("a", ScriptedModel::new([Reply::text("")])).tool(tool).run("go".into())
    };
    run(64).await.unwrap();
    assert!(run(65).await.unwrap_err().to_string().contains("needs a name"));
}

#[tokio::test]
async fn deeply_nested_arguments_go_back_to_the_model() {
    let nested = |levels| format!(r#"{{"a": {}{}}}"#, "[".repeat(levels), "]".repeat(levels));
    for levels in [100, 100_000] {
        let model = ScriptedModel::new([Reply::call("multiply", nested(levels)), Reply::text("")]);
        let agent = FunctionAgent::new("a", model).tool(multiply());
        let runner = Runner::new(agent).store(workflow_core::store::MemoryStore::new());
        assert!(
            outputs(&runner.run("go".into()).await.unwrap().history)[0]
                .starts_with("Error: invalid arguments")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_bad_call_goes_back_to_the_model() {
    async fn panics((): ()) -> Result<()> {
        panic!("boom")
    }
    let cases = [
        ("divide", "{}", "there is no tool `divide`; the tools are: multiply, fails, panics, hangs"),
        ("multiply", r#"{"a": 1}"#, "missing field `b`"),
        ("multiply", "{oops", "invalid arguments {oops"),
        ("fails", "", "disk full"),
        ("panics", "{}", "boom"),
        ("panics", "{}", "boom"),
        ("hangs", "{}", "no result in 3s"),
    ];
    let model = ScriptedModel::new(cases.map(|(tool, arguments, _)| Reply::call(tool, arguments)));
    let agent = FunctionAgent::new("a", model.then(Reply::text("I give up.")))
        .tool(multiply())
        .tool(Tool::new("fails", "", async |(): ()| Err::<(), _>("disk full".into())))
        .tool(Tool::new("panics", "", panics))
        .tool(
            Tool::new("hangs", "", |(): ()| std::future::pending::<Result<()>>())
                .timeout(Duration::from_secs(3)),
        );
    let history = agent.run("go".into()).await.unwrap().history;
    assert_eq!(outputs(&history).len(), cases.len());
    for (output, (_, _, cause)) in outputs(&history).into_iter().zip(cases) {
        assert!(output.starts_with("Error: ") && output.contains(cause), "{output}");
    }
}

#[tokio::test]
async fn only_an_approved_call_runs_and_an_invalid_one_is_not_even_asked() {
    let paid = Arc::new(AtomicU32::new(0));
    let total = paid.clone();
    let pay = Tool::new("pay", "", move |factors: Factors| {
        total.fetch_add(factors.a as u32, SeqCst);
        async { Ok(()) }
    });
    let calls =
        Reply::call("pay", r#"{"a": 500, "b": 0}"#).and_call("pay", SIX_BY_SEVEN).and_call("pay", "{}");
    let agent =
        FunctionAgent::new("a", ScriptedModel::new([calls, Reply::text("")])).tool(pay.needs_approval());
    let run = Runner::new(agent).start("go".into());
    let open = [run.next_question().await.unwrap(), run.next_question().await.unwrap()];
    assert_eq!(paid.load(SeqCst), 0);
    for question in open {
        let small = question.get::<ToolApproval>().unwrap().arguments["a"] == 6;
        run.answer::<ToolApproval>(question.id(), small).await.unwrap();
    }
    assert!(run.next_question().await.is_none());
    assert_eq!(outputs(&run.await.unwrap().history)[..2], ["Error: the user declined this call", "done"]);
    assert_eq!(paid.load(SeqCst), 6);
}

#[tokio::test]
async fn the_turn_limit_fails_the_run_and_hands_back_the_history() {
    let model = ScriptedModel::new(vec![Reply::call("multiply", SIX_BY_SEVEN); 9]);
    let agent = FunctionAgent::new("a", model.clone()).tool(multiply()).max_turns(3);
    let error = step_error(agent.run("go".into()).await.unwrap_err());
    let Some(AgentError::TurnLimit { turns: 3, history, .. }) = error.downcast_ref() else {
        panic!("{error}")
    };
    assert_eq!((model.requests().len(), history.len()), (3, 7));
}

#[tokio::test]
async fn a_malformed_agent_fails_before_the_model_is_called() {
    let cases = [
        (multiply(), "is added twice"),
        (Tool::new("two words", "", async |(): ()| Ok(())), "needs a name"),
        (Tool::new("bare", "", async |n: u32| Ok(n)), "must take a struct"),
    ];
    for (tool, fault) in cases {
        let agent = FunctionAgent::new("a", ScriptedModel::default()).tool(multiply()).tool(tool);
        let error = agent.run("go".into()).await.unwrap_err().to_string();
        assert!(error.contains(fault), "{error}");
    }
}

struct Desk(Runner<FunctionAgent>);

#[workflow]
impl Desk {
    #[step]
    async fn delegate(&self, question: StartEvent<String>, ctx: Context) -> Result<StopEvent<String>> {
        Ok(StopEvent(ctx.child(&self.0, question.0.into()).await?.text.to_uppercase()))
    }
}

#[tokio::test]
async fn as_a_child_its_approvals_and_tokens_reach_the_root() {
    let model = ScriptedModel::new([Reply::call("multiply", SIX_BY_SEVEN), Reply::text("done")]);
    let agent = FunctionAgent::new("a", model).tool(multiply().needs_approval());
    let run = Runner::new(Desk(Runner::new(agent))).start("go".into());
    let (mut events, mut text) = (run.events(), String::new());
    while let Some(item) = events.next().await {
        if let Some(open) = item.question() {
            run.answer::<ToolApproval>(open.id(), true).await.unwrap();
        }
        text.extend(item.get::<Token>().map(|token| token.text.clone()));
    }
    assert_eq!((text.as_str(), run.await.unwrap().as_str()), ("done", "DONE"));
}

#[tokio::test]
async fn an_agent_can_be_another_agents_tool() {
    let expert = Runner::new(FunctionAgent::new("expert", ScriptedModel::new([Reply::text("42")])));
    let consult = Tool::with_context("consult", "", move |(): (), ctx| {
        let expert = expert.clone();
        async move { Ok(ctx.child(&expert, "well?".into()).await?.text) }
    });
    let model = ScriptedModel::new([Reply::call("consult", "{}"), Reply::text("")]);
    let output = FunctionAgent::new("a", model).tool(consult).run("go".into()).await.unwrap();
    assert_eq!(outputs(&output.history), ["42"]);
}

#[test]
fn a_typed_reply_may_be_fenced() {
    assert_eq!(Reply::text(format!("```json\n{SIX_BY_SEVEN}\n```")).parse::<Factors>().unwrap().b, 7.0);
    assert_eq!(Reply::text("Sure!").parse::<Factors>().unwrap_err().kind(), ModelErrorKind::Unparsable);
}

#[tokio::test(start_paused = true)]
async fn a_failed_model_call_is_retried_unless_it_is_fatal() {
    for (kind, requests) in [(ModelErrorKind::Broken, 2), (ModelErrorKind::Rejected, 1)] {
        let model = ScriptedModel::default().then_fail(ModelError::new(kind, "no")).then(Reply::text("Yes."));
        let agent = FunctionAgent::new("a", model.clone()).retry(RetryPolicy::new().attempts(3));
        let result = agent.run("go".into()).await.map(|output| output.text);
        let result = result.map_err(|error| step_error(error).downcast_ref::<ModelError>().unwrap().kind());
        assert_eq!(result, if requests == 2 { Ok("Yes.".to_owned()) } else { Err(kind) });
        assert_eq!(model.requests().len(), requests);
    }
}
