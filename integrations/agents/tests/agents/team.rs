use workflow_agents::*;
use workflow_core::prelude::*;

fn agent(name: &str, replies: impl IntoIterator<Item = Reply>) -> FunctionAgent {
    FunctionAgent::new(name, ScriptedModel::new(replies))
}

fn transfer(to: &str) -> Reply {
    Reply::call(format!("transfer_to_{to}"), "{}")
}

#[tokio::test]
async fn the_specialist_takes_over_and_keeps_the_conversation() {
    let mut paid = Reply::text("Refunded.");
    paid.usage = Usage::new(5, 2);
    let mut routed = transfer("billing").and_call("transfer_to_support", "{}");
    routed.usage = Usage::new(10, 1);
    let model = ScriptedModel::new([paid, Reply::text("Welcome.")]);
    let team = Team::new([
        agent("router", [routed]).tool(Tool::handoff("billing", "")).tool(Tool::handoff("support", "")),
        FunctionAgent::new("billing", model.clone()).instructions("Handle money."),
        agent("support", []),
    ]);
    let runner = Runner::new(team.unwrap());
    let run = runner.start("Refund me.".into());
    let (mut events, mut handoffs) = (run.events(), Vec::new());
    while let Some(item) = events.next().await {
        handoffs.extend(item.get::<HandedOff>().map(|handoff| format!("{} -> {}", handoff.from, handoff.to)));
    }
    let output = run.await.unwrap();
    assert_eq!(handoffs, ["router -> billing"]);
    assert_eq!((&*output.agent, &*output.text, output.usage), ("billing", "Refunded.", Usage::new(15, 3)));

    let seen = &model.requests()[0];
    assert_eq!(seen.messages, [Message::system("Handle money."), Message::user("Refund me.")]);
    assert!(seen.tools.is_empty());
    assert_eq!(runner.run(output.reply("Thanks.")).await.unwrap().text, "Welcome.");
}

#[tokio::test]
async fn a_declined_handoff_leaves_the_conversation_where_it_was() {
    let router = agent("router", [transfer("billing"), Reply::text("Then I will help.")]);
    let team = Team::new([router.tool(Tool::handoff("billing", "").needs_approval()), agent("billing", [])]);
    let run = Runner::new(team.unwrap()).start("Refund me.".into());
    run.answer::<ToolApproval>(run.next_question().await.unwrap().id(), false).await.unwrap();
    assert_eq!(run.await.unwrap().agent, "router");
}

#[tokio::test]
async fn agents_cannot_pass_the_buck_for_ever() {
    let passer = |name, to| agent(name, vec![transfer(to); 9]).tool(Tool::handoff(to, ""));
    let team = Team::new([passer("a", "b"), passer("b", "a")]).unwrap().max_handoffs(2);
    let error = team.run("go".into()).await.unwrap_err().to_string();
    assert!(error.contains("a -> b -> a -> b)"), "{error}");

    let by_default = Team::new([passer("a", "b"), passer("b", "a")]).unwrap();
    let error = by_default.run("go".into()).await.unwrap_err().to_string();
    assert_eq!(error.matches(" -> ").count(), 6, "{error}");
}

#[tokio::test]
async fn unknown_and_repeated_names_are_refused() {
    let fault = |agents: Vec<FunctionAgent>| Team::new(agents).unwrap_err().to_string();
    assert_eq!(fault(vec![]), "a team needs at least one agent");
    assert_eq!(fault(vec![agent("a", []), agent("a", [])]), "two agents are called `a`");
    assert_eq!(
        fault(vec![agent("a", []).tool(Tool::handoff("b", ""))]),
        "`a` hands off to `b`, who is not in the team"
    );

    let mut input = AgentInput::from("go");
    input.agent = Some("nobody".into());
    let error = Team::new([agent("a", [])]).unwrap().run(input).await.unwrap_err().to_string();
    assert!(error.contains("`nobody` is not in the team"), "{error}");
}

#[tokio::test]
async fn work_done_beside_a_handoff_stays_in_the_history() {
    let router = agent("router", [transfer("billing").and_call("multiply", r#"{"a": 2, "b": 3}"#)]);
    let router = router.tool(Tool::handoff("billing", "")).tool(crate::multiply());
    let team = Team::new([router, agent("billing", [Reply::text("Six.")])]).unwrap();
    let history = team.run("go".into()).await.unwrap().history;
    assert_eq!(history[1].tool_calls, [ToolCall::new("call_1", "multiply", r#"{"a": 2, "b": 3}"#)]);
    assert_eq!(history[2..], [Message::tool("call_1", "6.0"), Message::assistant("Six.")]);
}

#[tokio::test]
async fn a_member_may_take_all_its_turns() {
    let call = Reply::call("multiply", r#"{"a": 2, "b": 3}"#);
    let replies = std::iter::repeat_n(call, 339).chain([Reply::text("Six.")]);
    let team = Team::new([agent("a", replies).tool(crate::multiply()).max_turns(340)]).unwrap();
    assert_eq!(team.run("go".into()).await.unwrap().text, "Six.");
}
