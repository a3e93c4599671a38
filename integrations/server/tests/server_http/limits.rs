//! Bodies, ids and counts at their limits, and far past them.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::body::{Body, Bytes};
use axum::http::Request;
use futures_util::{StreamExt, stream};
use serde_json::json;
use workflow_core::Runner;
use workflow_core::store::MemoryStore;
use workflow_server::Server;

use crate::client::{Client, types};
use crate::workflows;

const RUN: &str = "/workflows/echo/run";
const TEN_MIB: usize = 10 << 20;

#[tokio::test]
async fn a_body_may_have_ten_mebibytes_and_a_gigabyte_is_not_read() {
    let client = Client::in_memory();
    let padded = |bytes: usize| format!("{{}}{}", " ".repeat(bytes - 2));
    client.call(Request::post(RUN), padded(TEN_MIB)).await.ok();
    client.call(Request::post(RUN), padded(TEN_MIB + 1)).await.refused(413, "10485760 bytes");

    client.start("chat", "a", json!({})).await;
    for path in [RUN, "/workflows/echo/run-nowait", "/events/a", "/handlers/a/fork"] {
        let (taken, mebibyte) = (Arc::new(AtomicUsize::new(0)), Bytes::from(vec![b' '; 1 << 20]));
        let counter = taken.clone();
        let gigabyte =
            stream::repeat(mebibyte).take(1_024).inspect(move |_| _ = counter.fetch_add(1, Relaxed));
        let body = Body::from_stream(gigabyte.map(Ok::<_, Infallible>));
        client.call(Request::post(path), body).await.refused(413, "10485760 bytes");
        assert_eq!(taken.load(Relaxed), 11, "{path}");
    }
}

/// Each way for a value to arrive, as a path and a body.
fn carrying(value: &str) -> [(&'static str, String); 5] {
    let event = format!(r#"{{"type":"Say","value":{{"text":{value}}}}}"#);
    [
        (RUN, format!(r#"{{"start_event":{{"a":{value}}}}}"#)),
        (RUN, json!({ "start_event": format!(r#"{{"a":{value}}}"#) }).to_string()),
        ("/events/a", format!(r#"{{"event":{event}}}"#)),
        ("/events/a", json!({ "event": event }).to_string()),
        ("/handlers/a/fork", format!(r#"{{"state":{value}}}"#)),
    ]
}

#[tokio::test]
async fn deep_nesting_is_refused_wherever_it_arrives() {
    let client = Client::in_memory();
    client.start("chat", "a", json!({})).await;
    for (levels, words) in [(65, "deeper than 64"), (100_000, "recursion limit")] {
        for (path, body) in carrying(&("[".repeat(levels) + &"]".repeat(levels))) {
            client.call(Request::post(path), body).await.refused(400, words);
        }
    }
}

fn list(item: &str, count: usize) -> String {
    format!("[{}0]", format!("{item},").repeat(count))
}

#[tokio::test]
async fn a_body_of_tiny_values_is_refused_before_it_is_parsed() {
    let client = Client::in_memory();
    client.start("chat", "a", json!({})).await;
    for (item, count) in [(r#"{"":0}"#, 1_000_000), ("[[[0]]]", 250_000), ("0", 3_000_000)] {
        for (path, body) in carrying(&list(item, count)) {
            client.call(Request::post(path), body).await.refused(413, "too many values");
        }
    }
}

#[tokio::test]
async fn a_body_just_short_of_too_many_values_is_run() {
    let client = Client::new(workflows::all(None).keep_finished(0));
    let body = |value: String| format!(r#"{{"start_event":{{"a":{value}}}}}"#);
    let status = async |value| client.send(Request::post(RUN), body(value)).await.status();
    assert_eq!(status(list(r#"{"":0}"#, 100_000)).await, 200);
    assert_eq!(status(list(r#"{"":0}"#, 120_000)).await, 413);
    assert_eq!(status(list("0", 500_000)).await, 200);
    // Brackets in text are no values, whatever the escapes around them.
    assert_eq!(status(json!(["\\", format!("\"{}", "{[,".repeat(200_000))]).to_string()).await, 200);
}

#[tokio::test]
async fn a_small_limit_on_bytes_is_the_only_limit() {
    let client = Client::new(workflows::all(None).max_body_bytes(100));
    client.run("echo", json!({ "a": { "b": { "c": [{ "d": 1 }] } } })).await.ok();
    client.run("echo", json!({ "a": "x".repeat(100) })).await.refused(413, "100 bytes");
}

#[tokio::test]
async fn a_parsed_body_may_always_take_eight_mebibytes() {
    let client = Client::new(workflows::all(None).max_body_bytes(100_000));
    let post = async |objects| {
        client.call(Request::post(RUN), format!(r#"{{"start_event":{{"a":{}}}}}"#, list("{}", objects))).await
    };
    post(12_000).await.ok();
    post(13_000).await.refused(413, "the limit is 8388608");
}

#[tokio::test]
async fn a_page_of_history_has_1000_entries_and_at_most_10000() {
    let flood = Runner::new(workflows::Flood).store(MemoryStore::new());
    let client = Client::new(Server::new().workflow("flood", flood));
    client.start("flood", "a", json!({ "tokens": 0, "calls": 10_000 })).await;
    client.finished("a").await.ok();
    for (query, entries) in [("", 1_000), ("limit=10000", 10_000)] {
        let page = client.get(&format!("/handlers/a/history?{query}")).await.ok();
        assert_eq!((page["entries"].as_array().unwrap().len(), page["next"].is_u64()), (entries, true));
    }
    client.get("/handlers/a/history?limit=10001").await.refused(400, "1 to 10000");
}

#[tokio::test]
async fn a_handler_id_has_at_most_255_bytes() {
    let client = Client::in_memory();
    let start = async |id: String| client.post(RUN, json!({ "handler_id": id })).await;
    start("a".repeat(255)).await.ok();
    for id in ["a".repeat(256), "é".repeat(128), "a".repeat(1 << 20)] {
        start(id).await.refused(400, "1 to 255 bytes");
    }
    client.get(&format!("/handlers/{}", "a".repeat(60_000))).await.refused(404, "not found");
}

#[tokio::test]
async fn ten_thousand_runs_may_be_active_and_a_listing_stops_there() {
    let client = Client::in_memory();
    client.run("echo", json!({})).await.ok();
    for id in 0..10_000 {
        client.start("chat", &id.to_string(), json!({})).await;
    }
    client.run("echo", json!({})).await.refused(503, "limit of 10000 active runs");

    let page = client.get("/handlers").await.ok();
    assert_eq!(page["handlers"].as_array().unwrap().len(), 10_000);
    let rest = client.get(&format!("/handlers?after={}", page["next"].as_str().unwrap())).await.ok();
    assert_eq!(rest["handlers"].as_array().unwrap().len(), 1);
    client.get("/handlers?limit=10001").await.refused(400, "1 to 10000");
}

#[tokio::test]
async fn a_thousand_finished_runs_are_kept() {
    let client = Client::in_memory();
    for id in 0..=1_000 {
        client.post(RUN, json!({ "handler_id": id.to_string() })).await.ok();
    }
    tokio::task::yield_now().await;
    client.get("/handlers/0").await.refused(404, "not found");
    client.get("/handlers/1").await.ok();
}

#[tokio::test]
async fn readers_that_never_read_keep_no_copy_of_the_stream() {
    let client = Client::in_memory();
    client.start("chat", "a", json!({})).await;
    let mut readers = Vec::new();
    for _ in 0..1_000 {
        readers.push(client.follow("a", "after_sequence=-1&include_internal=true").await);
    }
    // A copy for each reader would take 2 GB.
    for _ in 0..20 {
        client.event("a", "Say", json!({ "text": "x".repeat(100_000) })).await.ok();
    }
    client.event("a", "Say", json!({ "text": "bye" })).await.ok();
    assert_eq!(client.finished("a").await.result().as_array().unwrap().len(), 20);
    assert_eq!(types(&readers.pop().unwrap().rest().await).last(), Some(&"StopEvent"));
}
