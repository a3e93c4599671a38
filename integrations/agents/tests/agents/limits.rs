//! A server that sends too much.

use serde_json::{Value, json};
use workflow_agents::*;

use crate::mock::*;

async fn assert_broken(play: Play, cause: &str) {
    let error = Mock::start([play]).await.ask().await.unwrap_err();
    assert!(error.kind() == ModelErrorKind::Broken && error.to_string().contains(cause), "{error}");
}

async fn embed(play: Play) -> ModelError {
    let embedder = OpenAiEmbedder::new(&Mock::start([play]).await.endpoint(), "test").unwrap();
    embedder.embed(&["text".into()]).await.unwrap_err()
}

fn endless(piece: String) -> Play {
    Play::Endless(sse(&[]), piece.into())
}

/// Ten megabytes of JSON, which would take a gigabyte as a tree.
fn tiny_objects(separator: &str) -> String {
    format!("[{}0]", (r#"{"":0},"#.repeat(1_000) + separator).repeat(1_500))
}

#[tokio::test]
async fn an_endless_reply_is_cut_off() {
    let words = delta(json!({"content": "word ".repeat(10_000)}));
    assert_broken(endless(format!("data: {words}\n\n")), "over 64 MiB").await;
    assert_broken(endless("no line end ".repeat(10_000)), "over 64 MiB").await;
    assert_broken(endless("data: no event end\n".repeat(10_000)), "over 1 MiB").await;
    assert!(embed(endless("0.5,".repeat(10_000))).await.to_string().contains("over 64 MiB"));
}

#[tokio::test]
async fn an_endless_error_is_cut_off() {
    let head = b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\n\r\n".to_vec();
    let error =
        Mock::start([Play::Endless(head, "no ".repeat(10_000).into())]).await.ask().await.unwrap_err();
    assert_eq!((error.kind(), error.status()), (ModelErrorKind::Rejected, Some(400)));
    assert!(error.to_string().len() < 1_000);
}

#[tokio::test]
async fn one_event_has_at_most_a_mebibyte() {
    let text = "x".repeat((1 << 20) - 100);
    assert_eq!(Mock::start([says(&text)]).await.ask().await.unwrap().text.len(), text.len());
    assert_broken(says(&"x".repeat(1 << 20)), "over 1 MiB").await;
    for separator in ["", "\ndata: "] {
        assert_broken(Play::Bytes(sse(&[tiny_objects(separator).into()])), "over 1 MiB").await;
    }
}

#[tokio::test]
async fn what_lies_beside_embeddings_is_not_kept() {
    let error = embed(status(200, "", format!(r#"{{"other": {}, "data": []}}"#, tiny_objects("")))).await;
    assert!(error.to_string().contains("not one embedding for each"), "{error}");
}

#[tokio::test]
async fn deep_nesting_is_refused() {
    let nested = "[".repeat(100_000) + &"]".repeat(100_000);
    assert_broken(Play::Bytes(sse(&[nested.as_str().into()])), "recursion limit").await;
    assert_eq!(
        embed(status(200, "", format!(r#"{{"data": {nested}}}"#))).await.kind(),
        ModelErrorKind::Broken
    );
    assert_eq!(embed(status(400, "", nested)).await.kind(), ModelErrorKind::Rejected);
}

#[tokio::test]
async fn a_reply_has_at_most_128_tool_calls() {
    let calls = |count: u32| {
        let call = |index| json!({"index": index, "function": {"name": "f", "arguments": "{}"}});
        let calls: Value = (0..count).map(call).collect();
        Play::Bytes(sse(&[delta(json!({"tool_calls": calls})), finish("tool_calls")]))
    };
    assert_eq!(Mock::start([calls(128)]).await.ask().await.unwrap().tool_calls.len(), 128);
    for count in [129, 10_000] {
        assert_broken(calls(count), "more than 128 tool calls").await;
    }
}

#[tokio::test]
async fn a_wait_of_over_a_minute_is_left_to_the_step() {
    let mock = Mock::start([status(429, "retry-after: 61\r\n", ""), says("never")]).await;
    assert_eq!(mock.ask().await.unwrap_err().retry_after().unwrap().as_secs(), 61);
}
