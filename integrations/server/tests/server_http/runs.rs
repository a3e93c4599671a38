//! Starting, listing and cancelling runs.

use axum::http::Request;
use serde_json::{Value, json};

use crate::client::{Client, column, types};
use crate::workflows;

#[tokio::test]
async fn a_completed_run_has_the_protocols_record() {
    let client = Client::in_memory();
    let record = client.run("price", json!({ "item": "tea", "quantity": 2 })).await.ok();
    let [id, run_id, started, ended] =
        ["handler_id", "run_id", "started_at", "completed_at"].map(|key| record[key].as_str().unwrap());
    let result = json!({
        "value": { "result": { "item": "tea", "cents": 200 } },
        "qualified_name": "workflows.events.StopEvent",
        "type": "StopEvent",
        "types": null,
    });
    let expected = json!({
        "handler_id": id, "workflow_name": "price", "run_id": run_id, "error": null, "result": result,
        "result_unreadable": false, "status": "completed", "started_at": started, "updated_at": ended,
        "completed_at": ended,
    });
    assert_eq!(record, expected);
    assert!([id, run_id].iter().all(|id| id.len() == 10 && id.chars().all(|c| c.is_ascii_alphanumeric())));
    assert!(started.len() == "2026-12-25T10:03:05.220566+00:00".len() && started.ends_with("+00:00"));
    assert_eq!(client.get(&format!("/handlers/{id}")).await.ok(), record);
    assert_eq!(client.get(&format!("/results/{id}")).await.ok()["result"], result["value"]["result"]);
}

#[tokio::test]
async fn every_spelling_of_the_start_event_is_read() {
    let client = Client::in_memory();
    let fields = json!({ "item": "tea", "quantity": 2 });
    for start in [
        fields.clone(),
        fields.to_string().into(),
        json!({ "_data": fields }),
        json!({ "item": "tea", "_data": { "item": "ignored", "quantity": 2 } }),
        json!({ "item": "tea", "quantity": "2", "gift": "false", "extras": [{ "cents": 0.0 }] }),
        json!({ "type": "StartEvent", "value": { "_data": fields }, "qualified_name": null }),
        json!({ "type": "Order", "value": fields }).to_string().into(),
        json!({ "qualified_name": "__main__.Order", "value": fields }),
    ] {
        assert_eq!(client.run("price", start.clone()).await.result()["cents"], 200, "{start}");
    }
    let body = json!({ "kwargs": fields, "context": {} });
    assert_eq!(client.post("/workflows/price/run", body).await.result()["cents"], 200);
}

#[tokio::test]
async fn inputs_that_are_not_objects_come_from_the_field_input() {
    let client = Client::in_memory();
    assert_eq!(client.run("shout", json!({ "input": "7" })).await.result(), "7!");
    assert_eq!(client.run("count", Value::Null).await.result(), 1);
    for fields in [json!({ "input": "2" }), json!({ "type": "x" }), json!({})] {
        assert_eq!(client.run("echo", fields.clone()).await.result(), fields);
    }
}

#[tokio::test]
async fn a_bad_start_is_refused_by_name_and_leaves_no_record() {
    let client = Client::in_memory();
    for (workflow, start, words) in [
        ("price", json!({ "item": "tea" }), "Validation error for 'start_event': missing field `quantity`"),
        ("price", Value::Null, "missing field `item`"),
        ("price", json!({ "item": "tea", "quantity": 70_000 }), "field `quantity`"),
        ("price", json!({ "item": "tea", "quantity": 1, "extras": [{ "cents": "x" }] }), "`extras[0].cents`"),
        ("price", json!([1]), "Validation error for 'start_event': "),
        ("price", json!({ "type": "Nope", "value": {} }), "Invalid event type: Nope"),
        ("shout", json!({ "type": "Loud", "value": {} }), "Start event must be an instance of "),
        ("shout", json!({}), "missing field `input`"),
        ("shout", json!({ "input": 1 }), "field `input`"),
        ("echo", json!({ "value": 1 }), "`value` must be an object"),
    ] {
        client.run(workflow, start).await.refused(400, words);
    }
    for (body, words) in [
        ("", "Invalid JSON body: "),
        ("{", "Invalid JSON body: "),
        ("[]", "Error processing request body: "),
        (r#"{"context":3}"#, "`context`"),
        (r#"{"context":{"version":2}}"#, "Context API is disabled. "),
        (r#"{"handler_id":"a\nb"}"#, "`handler_id`"),
    ] {
        client.call(Request::post("/workflows/echo/run-nowait"), body).await.refused(400, words);
    }
    client.run("nope", json!({})).await.refused(404, "Workflow not found");
    assert_eq!(client.get("/handlers").await.ok(), json!({ "handlers": [] }));
}

#[tokio::test]
async fn an_input_without_its_wrapper_is_told_so() {
    let client = Client::in_memory();
    for (workflow, fields, first) in [
        ("price", json!({ "item": "tea", "quantity": 2 }), "item"),
        ("shout", json!({ "input": "x" }), "input"),
    ] {
        let missing = format!("Validation error for 'start_event': missing field `{first}`");
        let reply = client.post(&format!("/workflows/{workflow}/run"), fields).await;
        reply.refused(400, &format!("{missing}; `start_event` is missing"));
        assert_eq!(client.run(workflow, json!({})).await.body["detail"], missing);
    }
}

#[tokio::test]
async fn a_busy_port_is_named() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let error = workflows::all(None).serve(address).await.unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::AddrInUse);
    assert!(error.to_string().starts_with(&format!("cannot listen on {address}: ")), "{error}");
}

#[tokio::test(start_paused = true)]
async fn failures_are_a_500_with_the_record() {
    let client = Client::in_memory();
    for (workflow, error, last) in [
        ("flaky", "boom", "WorkflowFailedEvent"),
        ("slow", "Workflow timed out after 0.2s", "WorkflowTimedOutEvent"),
    ] {
        let reply = client.run(workflow, json!({})).await;
        assert_eq!(
            (reply.status, &reply.body["status"], &reply.body["error"]),
            (500, &json!("failed"), &json!(error))
        );
        let id = reply.body["handler_id"].as_str().unwrap();
        assert_eq!(client.get(&format!("/handlers/{id}")).await.status, 500);
        assert_eq!(types(&client.follow(id, "after_sequence=-1").await.rest().await), [last]);
    }
}

#[tokio::test]
async fn a_finished_id_is_reused_with_its_state_and_a_running_one_is_not() {
    let client = Client::in_memory();
    let body = json!({ "handler_id": "a" });
    let first = client.post("/workflows/count/run", body.clone()).await.ok();
    // A refused start must not cost the old record.
    client.post("/workflows/shout/run", body.clone()).await.refused(400, "`input`");
    let second = client.post("/workflows/count/run", body.clone()).await.ok();
    assert_eq!(second["result"]["value"]["result"], 2);
    assert_ne!(first["run_id"], second["run_id"]);

    client.start("chat", "a", json!({})).await;
    client.post("/workflows/count/run", body).await.refused(409, "Handler 'a' is already running");
    assert_eq!(column(&client.get("/handlers").await.ok()["handlers"], "workflow_name"), json!(["chat"]));
}

#[tokio::test]
async fn cancelling_ends_the_stream_and_the_blocked_run() {
    let client = Client::in_memory();
    let body = json!({ "handler_id": "a", "start_event": { "input": "x" } });
    let cancel = async {
        while client.get("/handlers/a").await.status != 202 {
            tokio::task::yield_now().await;
        }
        client.asked("a", 1).await;
        let frames = client.follow("a", "").await;
        assert_eq!(
            client.post("/handlers/a/cancel", Value::Null).await.ok(),
            json!({ "status": "cancelled" })
        );
        frames.rest().await
    };
    let (blocked, frames) = tokio::join!(client.post("/workflows/approval/run", body), cancel);
    assert_eq!((blocked.status, &blocked.body["status"]), (500, &json!("cancelled")));
    assert_eq!(types(&frames), ["WorkflowCancelledEvent"]);

    client.post("/handlers/a/cancel", Value::Null).await.refused(404, "Handler not found");
    assert_eq!(client.post("/handlers/a/cancel?purge=TRUE", Value::Null).await.ok()["status"], "deleted");
    for path in ["/handlers/a", "/results/a", "/events/a", "/handlers/a/state"] {
        client.get(path).await.refused(404, "Handler not found");
    }
}

#[tokio::test]
async fn listings_filter_and_page_across_workflows() {
    let client = Client::in_memory();
    for (workflow, id) in [("echo", "a"), ("chat", "b"), ("flaky", "c"), ("echo", "d"), ("chat", "e")] {
        client.start(workflow, id, json!({})).await;
        if workflow != "chat" {
            client.finished(id).await;
        }
    }
    let ids = |page: &Value| -> String {
        page["handlers"]
            .as_array()
            .unwrap()
            .iter()
            .map(|record| record["handler_id"].as_str().unwrap())
            .collect()
    };
    for (query, expected) in [
        ("status=&workflow_name=", "abcde"),
        ("status=running", "be"),
        ("status=failed&status=completed&workflow_name=echo&workflow_name=chat", "ad"),
        ("status=running,failed", ""),
        ("workflow_name=nope", ""),
    ] {
        assert_eq!(ids(&client.get(&format!("/handlers?{query}")).await.ok()), expected, "{query}");
    }
    for (order, expected) in [("oldest", ["ab", "cd", "e"]), ("newest", ["ed", "cb", "a"])] {
        let mut after = Some(String::new());
        for expected in expected {
            let page =
                client.get(&format!("/handlers?limit=2&order={order}&after={}", after.unwrap())).await.ok();
            assert_eq!(ids(&page), expected);
            after = page["next"].as_str().map(String::from);
        }
        assert_eq!(after, None);
    }
    client.get("/handlers?limit=0").await.refused(400, "limit");
    client.get("/handlers?after=x").await.refused(400, "after");
}

#[tokio::test]
async fn only_the_latest_finished_runs_are_kept_in_memory() {
    let client = Client::new(workflows::all(None).keep_finished(2));
    client.start("chat", "open", json!({})).await;
    for id in ["a", "b", "c"] {
        client.start("chat", id, json!({})).await;
        client.post(&format!("/handlers/{id}/cancel"), Value::Null).await.ok();
        tokio::task::yield_now().await;
    }
    assert_eq!(
        column(&client.get("/handlers").await.ok()["handlers"], "handler_id"),
        json!(["open", "b", "c"])
    );
}

#[tokio::test]
async fn a_run_without_a_store_forks_as_it_is_now_and_has_no_history() {
    let client = Client::in_memory();
    client.start("approval", "a", json!({ "input": "x" })).await;
    client.asked("a", 1).await;
    client.post("/handlers/a/fork", json!({ "handler_id": "b" })).await.ok();
    client.answer("b", true.into()).await.ok();
    assert_eq!(client.finished("b").await.result(), "x: true");
    assert_eq!(client.get("/handlers/a").await.status, 202);
    client.post("/handlers/a/fork", json!({ "handler_id": "b" })).await.refused(409, "exists already");
    client.get("/handlers/a/history").await.refused(409, "needs a store");
}

#[tokio::test]
async fn wrong_paths_and_methods_get_the_protocols_statuses() {
    let client = Client::in_memory();
    client.get("/nope").await.refused(404, "Not Found");
    client.get("/handlers/%FF").await.refused(404, "Not Found");
    client.get("/workflows/echo/run").await.refused(404, "Not Found");
    client.post("/workflows", json!({})).await.refused(405, "Method Not Allowed");
}
