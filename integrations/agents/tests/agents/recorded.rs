//! Exchanges with a real llama.cpp (`scripts/record-exchanges`). Each test also checks that the client still
//! sends the very request that was recorded.

use std::fs;

use serde_json::Value;
use workflow_agents::*;
use workflow_core::prelude::*;

use crate::mock::{Mock, Play};

fn fixture(name: &str) -> Vec<u8> {
    fs::read(format!("{}/tests/fixtures/llama/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn response(name: &str) -> Play {
    Play::Bytes(fixture(&format!("{name}.response.http")))
}

fn assert_sent(mock: &Mock, name: &str, path: &str) {
    let recorded: Value = serde_json::from_slice(&fixture(&format!("{name}.request.json"))).unwrap();
    assert_eq!(mock.seen()[0].body, recorded);
    assert!(mock.seen()[0].head.starts_with(&format!("POST /v1/{path} ")));
}

async fn replay(name: &str, request: ChatRequest) -> (Reply, Vec<String>) {
    let mock = Mock::start([response(name)]).await;
    let model =
        OpenAi::new(&mock.endpoint(), "SmolLM2-360M-Instruct").unwrap().temperature(0.0).max_tokens(48);
    let mut tokens = Vec::new();
    let reply = model.stream(&request, &mut |token| tokens.push(token.to_owned())).await.unwrap();
    assert_sent(&mock, name, "chat/completions");
    (reply, tokens)
}

fn embedder(mock: &Mock) -> OpenAiEmbedder {
    OpenAiEmbedder::new(&mock.endpoint(), "all-MiniLM-L6-v2").unwrap().max_input_tokens(512)
}

#[tokio::test]
async fn text_streams_in_pieces() {
    let (reply, tokens) = replay("text", ChatRequest::user("What is the capital of France?")).await;
    assert_eq!(reply.text, "The capital of France is Paris.");
    assert_eq!((tokens.len(), tokens.concat()), (7, reply.text));
    assert_eq!((reply.usage.output_tokens, reply.truncated), (8, false));
}

#[tokio::test]
async fn the_token_limit_is_reported() {
    let (reply, _) = replay("truncated", ChatRequest::user("Count from one to twenty.").max_tokens(4)).await;
    assert!(reply.truncated);
    assert!(reply.parse::<Value>().unwrap_err().to_string().contains("token limit"));
}

#[tokio::test]
async fn a_reply_is_typed_by_its_schema() {
    #[data]
    struct Capital {
        city: String,
    }
    let (reply, _) =
        replay("typed", ChatRequest::user("Name the capital of France.").reply_as::<Capital>()).await;
    assert_eq!(reply.parse::<Capital>().unwrap().city, "Paris");
}

#[tokio::test]
async fn a_tool_call_is_assembled_and_its_result_accepted() {
    let question = Message::user("Use the multiply function to compute 12 times 7.");
    let tools = [crate::multiply().spec().clone()];
    let (reply, _) = replay("tool-call", ChatRequest::new([question.clone()]).tools(tools.clone())).await;
    let [call] = &reply.tool_calls[..] else { panic!("{reply:?}") };
    let factors: crate::Factors = serde_json::from_str(&call.arguments).unwrap();
    assert_eq!((call.name.as_str(), factors.a, factors.b), ("multiply", 12.0, 7.0));

    let history =
        [question, Reply::call("multiply", r#"{"a":12,"b":7}"#).into(), Message::tool("call_0", "84")];
    let (reply, _) = replay("tool-result", ChatRequest::new(history).tools(tools)).await;
    assert!(reply.text.contains("84"), "{reply:?}");
}

#[tokio::test]
async fn embeddings_put_like_with_like() {
    let mock = Mock::start([response("embed")]).await;
    let texts = ["A cat sleeps.", "A kitten naps.", "Interest rates rose."].map(String::from);
    let Embeddings { vectors, usage, .. } = embedder(&mock).embed(&texts).await.unwrap();
    assert_eq!(usage, Usage::new(19, 0));
    assert_sent(&mock, "embed", "embeddings");
    let dot = |other: usize| vectors[0].iter().zip(&vectors[other]).map(|(a, b)| a * b).sum::<f32>();
    assert_eq!(vectors[0].len(), 384);
    assert!(dot(1) > 0.5 && dot(2) < 0.2);
}

#[tokio::test]
async fn dense_text_is_cut_until_the_server_takes_it() {
    let vector = crate::mock::status(200, "", r#"{"data": [{"index": 0, "embedding": [1.0]}]}"#);
    let mock = Mock::start([response("embed-too-long"), response("embed-too-long"), vector]).await;
    assert_eq!(embedder(&mock).embed(&["1,".repeat(300)]).await.unwrap().vectors, [[1.0]]);
    assert_sent(&mock, "embed-too-long", "embeddings");
    assert_eq!(mock.seen()[2].body["input"][0], "1,".repeat(225));
}

#[tokio::test]
async fn a_chat_server_asked_for_embeddings_is_not_asked_again() {
    let mock = Mock::start([response("misdirected")]).await;
    let error = embedder(&mock).embed(&["hello".into()]).await.unwrap_err();
    assert_sent(&mock, "misdirected", "embeddings");
    assert_eq!((error.status(), error.is_fatal(), mock.seen().len()), (Some(501), true, 1));
    assert!(error.to_string().contains("does not support embeddings"), "{error}");
}
