//! Errors, slow replies and broken streams.

use std::fmt::Write;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;
use workflow_agents::*;
use workflow_core::ItemKind;
use workflow_core::prelude::*;

use crate::mock::*;

const KEY: &str = "sk-test-0123456789abcdefghij";

#[tokio::test]
async fn passing_trouble_is_retried() {
    for code in [408, 429, 500, 502, 503, 529] {
        let mock =
            Mock::start([status(code, "", "<html>busy</html>"), Play::Bytes(vec![]), says("ok")]).await;
        assert_eq!(mock.ask().await.unwrap().text, "ok", "{code}");
    }
}

#[tokio::test]
async fn retries_end() {
    let mock = Mock::start((0..9).map(|_| status(503, "", json!({"error": "loading"})))).await;
    let error = mock.ask().await.unwrap_err();
    assert_eq!(
        (error.kind(), error.status(), mock.seen().len()),
        (ModelErrorKind::Unavailable, Some(503), 4)
    );
    assert!(error.to_string().ends_with(": loading"), "{error}");
}

#[tokio::test]
async fn retry_after_is_waited_out() {
    let mock = Mock::start([status(429, "retry-after-ms: 150\r\n", ""), says("ok")]).await;
    let start = Instant::now();
    assert_eq!(mock.ask().await.unwrap().text, "ok");
    assert!(start.elapsed() >= Duration::from_millis(150));
}

#[tokio::test]
async fn retry_after_may_be_a_date_or_nonsense() {
    let after = |value: &str| status(429, &format!("retry-after: {value}\r\n"), "");
    let mock =
        Mock::start([after("Sun, 06 Nov 1994 08:49:37 GMT"), after("-1"), after("NaN"), says("ok")]).await;
    assert_eq!(mock.ask().await.unwrap().text, "ok");
    let error = Mock::start([after("Fri, 01 Jan 2100 00:00:00 GMT")]).await.ask().await.unwrap_err();
    assert!(error.retry_after().unwrap() > Duration::from_secs(86_400));
}

#[tokio::test]
async fn a_long_retry_after_becomes_the_steps_delay() {
    let mock = Mock::start([status(429, "retry-after: 3600\r\n", "")]).await;
    let agent = FunctionAgent::new("a", mock.model()).retry(RetryPolicy::new().attempts(2));
    let run = Runner::new(agent).start("hello".into());
    let mut events = run.events();
    loop {
        if let ItemKind::AttemptFailed { retry_in, .. } = events.next().await.unwrap().kind() {
            assert_eq!(*retry_in, Some(Duration::from_secs(3600)));
            break;
        }
    }
}

#[tokio::test]
async fn other_refusals_stop_the_client_and_the_step() {
    let quota = json!({"error": {"message": "no credit", "code": "insufficient_quota"}});
    let plain = [301, 400, 401, 403, 404, 422].map(|code| (code, json!({"error": {"message": "no credit"}})));
    for (code, body) in plain.into_iter().chain([(429, quota)]) {
        let mock = Mock::start([status(code, "retry-after: 0\r\n", body), says("never")]).await;
        let agent = FunctionAgent::new("a", mock.model()).retry(RetryPolicy::new().attempts(3));
        let error = crate::step_error(agent.run("hello".into()).await.unwrap_err());
        assert_eq!(error.downcast_ref::<ModelError>().unwrap().status(), Some(code));
        assert!(error.message().ends_with("no credit"), "{error}");
        assert_eq!(mock.seen().len(), 1);
    }
}

#[tokio::test]
async fn a_broken_stream_is_an_error() {
    let half = || delta(json!({"content": "half"}));
    let cut_chunk = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\nff\r\ndata: {".to_vec();
    let cases = [
        (Play::Bytes(sse(&[half()])), "without a finish reason"),
        (Play::Bytes(sse(&[half(), json!("[DONE]")])), "without a finish reason"),
        (Play::Bytes(sse(&[half(), json!("{not json")])), "not valid JSON"),
        (Play::Bytes(sse(&[half(), json!({"error": {"message": "out of memory"}})])), "out of memory"),
        (Play::Bytes(sse(&[half(), finish("abort")])), "abort"),
        (Play::Bytes(cut_chunk), "broke off"),
        (status(200, "", "<html>a login page</html>"), "without a finish reason"),
    ];
    for (play, cause) in cases {
        let error = Mock::start([play]).await.ask().await.unwrap_err();
        assert_eq!(error.kind(), ModelErrorKind::Broken, "{error}");
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn an_agent_can_retry_a_broken_stream() {
    let mock = Mock::start([Play::Bytes(sse(&[delta(json!({"content": "ha"}))])), says("whole")]).await;
    let agent =
        FunctionAgent::new("a", mock.model()).retry(RetryPolicy::new().attempts(2).fixed(Duration::ZERO));
    assert_eq!(agent.run("hello".into()).await.unwrap().history[1], Message::assistant("whole"));
}

#[tokio::test]
async fn a_filtered_or_refused_reply_is_fatal() {
    for events in [vec![finish("content_filter")], vec![delta(json!({"refusal": "no"})), finish("stop")]] {
        let error = Mock::start([Play::Bytes(sse(&events))]).await.ask().await.unwrap_err();
        assert_eq!(error.kind(), ModelErrorKind::Rejected);
    }
}

#[tokio::test]
async fn silence_times_out_before_or_within_the_reply() {
    for bytes in [Vec::new(), sse(&[delta(json!({"content": "half"}))])] {
        let mock = Mock::start([Play::Stall(bytes)]).await;
        let model = OpenAi::new(&mock.endpoint().timeout(Duration::from_millis(300)), "test").unwrap();
        let error = model.chat(&ChatRequest::user("hello")).await.unwrap_err();
        assert_eq!(error.kind(), ModelErrorKind::Timeout, "{error}");
    }
}

#[test]
fn malformed_settings_are_refused_without_being_quoted() {
    let endpoints = [
        OpenAiEndpoint::new(KEY),
        OpenAiEndpoint::new("localhost:11434"),
        OpenAiEndpoint::new(format!("http://me:{KEY}@localhost/v1")),
        OpenAiEndpoint::new(format!("http://localhost/v1?key={KEY}")),
        OpenAiEndpoint::new("http://localhost/v1").api_key(format!("{KEY}\nx")),
    ];
    for endpoint in endpoints {
        let error = OpenAi::new(&endpoint, "test").unwrap_err();
        assert_eq!(error.kind(), ModelErrorKind::Config);
        assert!(!format!("{error:?} {endpoint:?}").contains(KEY));
    }
}

/// Writes down every field of every log event.
struct Log(Arc<Mutex<String>>);

impl tracing::Subscriber for Log {
    fn enabled(&self, _: &tracing::Metadata) -> bool {
        true
    }
    fn new_span(&self, _: &tracing::span::Attributes) -> tracing::Id {
        tracing::Id::from_u64(1)
    }
    fn event(&self, event: &tracing::Event) {
        event.record(&mut |_: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            writeln!(self.0.lock().unwrap(), "{value:?}").unwrap();
        });
    }
    fn record(&self, _: &tracing::Id, _: &tracing::span::Record) {}
    fn record_follows_from(&self, _: &tracing::Id, _: &tracing::Id) {}
    fn enter(&self, _: &tracing::Id) {}
    fn exit(&self, _: &tracing::Id) {}
}

#[tokio::test]
async fn a_key_that_the_server_echoes_reaches_no_log_stream_or_error() {
    let log = Arc::new(Mutex::new(String::new()));
    tracing::subscriber::set_global_default(Log(log.clone())).unwrap();
    let echo = format!("bad key {KEY}");
    let script = [
        status(500, "", &echo),
        Play::Trickle(sse(&[delta(json!({"content": echo})), json!(echo)])),
        status(401, "", json!({"error": {"message": echo}})),
    ];
    let mock = Mock::start(script).await;
    let model = OpenAi::new(&mock.endpoint().api_key(format!("{KEY}\n")), "test").unwrap();
    let agent =
        FunctionAgent::new("a", model.clone()).retry(RetryPolicy::new().attempts(2).fixed(Duration::ZERO));
    let run = Runner::new(agent).start("hello".into());
    let (mut events, mut stream) = (run.events(), String::new());
    while let Some(item) = events.next().await {
        stream += &serde_json::to_string(&item).unwrap();
    }
    let error = format!("{:?}", run.await.unwrap_err());
    assert!(mock.seen()[2].head.contains(&format!("authorization: Bearer {KEY}\r\n")));
    assert!(!format!("{model:?}").contains(KEY));
    for text in [stream, error, log.lock().unwrap().clone()] {
        assert!(text.contains("bad key [API key]") && !text.contains(KEY), "{text}");
    }
}
