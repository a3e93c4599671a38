//! `Server::unique_ids`: an id starts one run.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::future::join_all;
use serde_json::{Value, json};
use workflow_core::prelude::*;
use workflow_sqlite::SqliteStore;

use crate::client::{Client, Reply};
use crate::durable::store;
use crate::workflows::{self, runner};

/// Counts its payments, over all runs and servers.
struct Pay(Arc<AtomicU32>);

#[workflow]
impl Pay {
    #[step]
    async fn pay(&self, _: StartEvent<()>) -> StopEvent<u32> {
        StopEvent(self.0.fetch_add(1, Ordering::SeqCst) + 1)
    }
}

fn server(paid: &Arc<AtomicU32>, store: Option<&SqliteStore>) -> Client {
    Client::new(workflows::all(store).workflow("pay", runner(Pay(paid.clone()), store)).unique_ids(true))
}

async fn post(client: &Client, route: &str) -> Reply {
    client.post(&format!("/workflows/{route}"), json!({ "handler_id": "a" })).await
}

#[tokio::test]
async fn a_used_id_is_refused_until_its_run_is_purged() {
    let (_folder, store) = store();
    for store in [None, Some(&store)] {
        let paid = Arc::new(AtomicU32::new(0));
        let client = server(&paid, store);
        let first = post(&client, "pay/run").await.ok();
        for route in ["pay/run", "pay/run-nowait", "count/run"] {
            post(&client, route).await.refused(409, "Handler 'a' exists already");
        }
        assert_eq!(client.get("/handlers/a").await.ok(), first);
        assert_eq!(paid.load(Ordering::SeqCst), 1);

        client.post("/handlers/a/cancel?purge=true", Value::Null).await.ok();
        assert_eq!(post(&client, "pay/run").await.result(), 2);
    }
}

#[tokio::test]
async fn a_failed_run_keeps_its_id_and_can_be_retried() {
    let (_folder, store) = store();
    let client = Client::new(workflows::all(Some(&store)).unique_ids(true));
    assert_eq!(post(&client, "flaky/run").await.status, 500);
    post(&client, "flaky/run").await.refused(409, "exists already");
    client.post("/handlers/a/retry", Value::Null).await.ok();
    assert_eq!(client.finished("a").await.ok()["status"], "completed");
}

#[tokio::test]
async fn of_concurrent_posts_one_starts_a_run() {
    let (_folder, store) = store();
    for (store, servers) in [(None, 1), (Some(&store), 3)] {
        let paid = Arc::new(AtomicU32::new(0));
        let clients: Vec<_> = (0..servers).map(|_| server(&paid, store)).collect();
        let replies = join_all(clients.iter().cycle().take(12).map(|client| post(client, "pay/run"))).await;
        let count = |status: u16| replies.iter().filter(|reply| reply.status == status).count();
        assert_eq!((count(200), count(409)), (1, 11), "{replies:?}");
        assert_eq!(paid.load(Ordering::SeqCst), 1);
    }
}

#[tokio::test]
async fn a_stored_id_stays_taken_after_a_restart() {
    let (folder, before) = store();
    let paid = Arc::new(AtomicU32::new(0));
    assert_eq!(post(&server(&paid, Some(&before)), "pay/run").await.result(), 1);
    drop(before);

    let after = SqliteStore::open(folder.path().join("runs.db")).unwrap();
    let client = server(&paid, Some(&after));
    post(&client, "pay/run").await.refused(409, "exists already");
    assert_eq!(client.get("/handlers/a").await.result(), 1);
    assert_eq!(paid.load(Ordering::SeqCst), 1);
}

#[tokio::test]
async fn the_openapi_document_says_what_a_used_id_does() {
    for (unique, words) in [(false, "deletes that run"), (true, "at most one run")] {
        let client = Client::new(workflows::all(None).unique_ids(unique));
        let document = client.get("/openapi.json").await.ok();
        for path in ["/workflows/count/run", "/workflows/count/run-nowait"] {
            let operation = &document["paths"][path]["post"];
            let body = &operation["requestBody"]["content"]["application/json"]["schema"];
            let said = body["properties"]["handler_id"]["description"].as_str().unwrap();
            assert!(said.contains(words), "{said}");
            assert!(operation["responses"]["409"].is_object());
        }
    }
}
