//! What is sent, and the ways in which compatible servers differ.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use workflow_agents::*;
use workflow_core::prelude::*;

use crate::mock::*;

fn piece(index: u32, id: &str, name: &str, arguments: Value) -> Value {
    delta(
        json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]}),
    )
}

async fn calls(mut events: Vec<Value>) -> Vec<ToolCall> {
    events.push(finish("tool_calls"));
    Mock::start([Play::Bytes(sse(&events))]).await.ask().await.unwrap().tool_calls
}

#[tokio::test]
async fn interleaved_calls_are_kept_apart_by_index() {
    let events = vec![
        piece(0, "a", "f", json!(r#"{"x""#)),
        piece(1, "b", "g", json!("{")),
        piece(0, "", "", json!(":1}")),
        piece(1, "", "", json!("}")),
    ];
    assert_eq!(calls(events).await, [ToolCall::new("a", "f", r#"{"x":1}"#), ToolCall::new("b", "g", "{}")]);
}

#[tokio::test]
async fn calls_with_one_index_no_id_or_object_arguments_are_understood() {
    let events = vec![
        piece(0, "a", "f", json!("{}")),
        piece(0, "b", "f", json!({"x": 1})),
        piece(7, "", "g", json!("")),
    ];
    let expected = [
        ToolCall::new("a", "f", "{}"),
        ToolCall::new("b", "f", r#"{"x":1}"#),
        ToolCall::new("call_1_2", "g", ""),
    ];
    assert_eq!(calls(events).await, expected);
}

#[tokio::test]
async fn characters_split_across_packets_survive() {
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 2}});
    let bytes = sse(&[delta(json!({"content": "Grüße 世界 🦀"})), finish("stop"), usage, json!("[DONE]")]);
    let reply = Mock::start([Play::Trickle(bytes)]).await.ask().await.unwrap();
    assert_eq!((reply.text.as_str(), reply.usage), ("Grüße 世界 🦀", Usage::new(3, 2)));
}

#[tokio::test]
async fn tokens_arrive_before_the_reply_ends() {
    let mock = Mock::start([Play::Stall(sse(&[delta(json!({"content": "early"}))]))]).await;
    let (sender, mut tokens) = tokio::sync::mpsc::unbounded_channel();
    let (model, request) = (mock.model(), ChatRequest::user("hello"));
    let mut on_token = |token: &str| sender.send(token.to_owned()).unwrap();
    tokio::select! {
        reply = model.stream(&request, &mut on_token) => panic!("{reply:?}"),
        token = tokens.recv() => assert_eq!(token.unwrap(), "early"),
    }
}

#[tokio::test]
async fn the_token_limit_is_renamed_for_models_that_refuse_the_old_name() {
    let refusal =
        json!({"error": {"message": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'."}});
    let mock = Mock::start([status(400, "", refusal), says("a"), says("b")]).await;
    let model = mock.model().max_tokens(9);
    for expected in ["a", "b"] {
        assert_eq!(model.chat(&ChatRequest::user("hello")).await.unwrap().text, expected);
    }
    let limits =
        |seen: &Seen| (seen.body["max_tokens"].as_u64(), seen.body["max_completion_tokens"].as_u64());
    let sent: Vec<_> = mock.seen().iter().map(limits).collect();
    assert_eq!(sent, [(Some(9), None), (None, Some(9)), (None, Some(9))]);
}

#[tokio::test]
async fn malformed_arguments_are_not_sent_back() {
    let mock = Mock::start([says("ok")]).await;
    mock.model().chat(&ChatRequest::new([Reply::call("f", "{oops").into()])).await.unwrap();
    assert_eq!(mock.seen()[0].body["messages"][0]["tool_calls"][0]["function"]["arguments"], "{}");
}

#[tokio::test]
async fn a_schema_is_strict_only_where_that_keeps_its_meaning() {
    #[data]
    struct Nested {
        all: Vec<crate::Factors>,
        count: u32,
    }
    #[data]
    struct Optional {
        note: Option<String>,
    }
    #[data]
    struct Mapped {
        counts: BTreeMap<String, u32>,
    }
    let mock = Mock::start([says(""), says(""), says("")]).await;
    let ask = || ChatRequest::user("hello");
    for request in [ask().reply_as::<Nested>(), ask().reply_as::<Optional>(), ask().reply_as::<Mapped>()] {
        mock.model().chat(&request).await.unwrap();
    }
    let formats: Vec<Value> =
        mock.seen().iter().map(|seen| seen.body["response_format"]["json_schema"].clone()).collect();
    assert_eq!(
        formats.iter().map(|format| format["strict"] == true).collect::<Vec<_>>(),
        [true, false, false]
    );
    assert_eq!(formats[0]["schema"]["properties"]["all"]["items"]["additionalProperties"], false);
    assert_eq!(formats[0]["schema"]["properties"]["count"], json!({"type": "integer", "minimum": 0}));
}

#[tokio::test]
async fn embeddings_are_batched_cut_and_put_in_order() {
    let reversed = |range: std::ops::Range<usize>| {
        let data: Value =
            range.clone().rev().map(|n| json!({"index": n - range.start, "embedding": [n]})).collect();
        status(200, "", json!({"data": data, "usage": {"prompt_tokens": range.len()}}))
    };
    let mock = Mock::start([reversed(0..32), reversed(32..34)]).await;
    let mut texts = vec!["x".to_owned(); 32];
    texts.extend([String::new(), "世".repeat(100)]);
    let embedder = OpenAiEmbedder::new(&mock.endpoint(), "e").unwrap().max_input_tokens(2);
    let embeddings = embedder.embed(&texts).await.unwrap();
    assert_eq!(embeddings.usage, Usage::new(34, 0));
    assert_eq!(embeddings.vectors, (0..34).map(|n| vec![n as f32]).collect::<Vec<_>>());
    assert_eq!(mock.seen()[1].body["input"], json!([" ", "世世"]));
}

#[tokio::test]
async fn missing_or_ragged_embeddings_are_errors() {
    let item = |index: u32, embedding: &[f32]| json!({"index": index, "embedding": embedding});
    for data in [json!([item(0, &[1.0])]), json!([item(0, &[1.0]), item(1, &[1.0, 2.0])]), json!(null)] {
        let mock = Mock::start([status(200, "", json!({"data": data}))]).await;
        let embedder = OpenAiEmbedder::new(&mock.endpoint(), "e").unwrap();
        assert_eq!(
            embedder.embed(&["a".into(), "b".into()]).await.unwrap_err().kind(),
            ModelErrorKind::Broken
        );
    }
}
