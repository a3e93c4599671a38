//! Questions, answers and posted events.

use axum::http::Request;
use serde_json::{Value, json};

use crate::client::Client;

#[tokio::test]
async fn a_question_is_streamed_listed_and_answered() {
    let client = Client::in_memory();
    client.start("approval", "a", json!({ "input": "ship" })).await;
    let (_, question) = client.asked("a", 1).await.remove(0);
    let id = &question["value"]["question_id"];
    assert_eq!((&question["type"], &question["value"]["text"]), (&json!("Approve"), &json!("ship")));
    let listed = json!({
        "question_id": id, "type": "Approve", "value": { "text": "ship" },
        "answer_schema": { "type": "boolean" }, "step": "propose", "deadline": null,
    });
    assert_eq!(client.get("/handlers/a/questions").await.ok(), json!({ "questions": [listed] }));

    client.answer("a", "perhaps".into()).await.refused(400, "field `response`");
    client.event("a", "HumanResponseEvent", json!({})).await.refused(400, "missing field `response`");
    assert_eq!(client.answer("a", true.into()).await.ok(), json!({ "status": "sent" }));
    assert_eq!(client.finished("a").await.result(), "ship: true");
    assert_eq!(client.get("/handlers/a/questions").await.ok(), json!({ "questions": [] }));
    client.answer("a", true.into()).await.refused(409, "Workflow already completed");
}

#[tokio::test]
async fn every_spelling_of_an_answer_is_read() {
    let client = Client::in_memory();
    let value = json!({ "response": true });
    for body in [
        json!({ "event": { "type": "HumanResponseEvent", "value": { "_data": value } }, "step": "decide" }),
        json!({ "event": { "type": "HumanResponseEvent", "data": { "response": "yes" } } }),
        json!({ "event": { "qualified_name": "workflows.events.HumanResponseEvent", "value": value } }),
        json!({ "event": { "type": "Ok", "types": ["HumanResponseEvent"], "value": { "response": true, "by": "me" } } }),
        json!({ "event": json!({ "type": "Subclass", "value": value }).to_string() }),
    ] {
        client.start("approval", "a", json!({ "input": "x" })).await;
        client.asked("a", 1).await;
        client.post("/events/a", body).await.ok();
        assert_eq!(client.finished("a").await.result(), "x: true");
    }
}

#[tokio::test]
async fn with_several_questions_open_an_answer_must_name_one() {
    let client = Client::in_memory();
    client.start("poll", "a", json!({ "input": 3 })).await;
    let questions = client.asked("a", 3).await;
    client.answer("a", 1.into()).await.refused(400, "3 questions are open, so `question_id`");
    let answer = async |question: &Value| {
        let response = question["value"]["seat"].as_u64().unwrap() * 10;
        let value = json!({ "response": response, "question_id": question["value"]["question_id"] });
        client.event("a", "HumanResponseEvent", value).await
    };
    answer(&questions[2].1).await.ok();
    answer(&questions[2].1).await.refused(409, "names no open question");
    answer(&questions[0].1).await.ok();
    answer(&questions[1].1).await.ok();
    assert_eq!(client.finished("a").await.result(), json!([0, 10, 20]));
}

#[tokio::test]
async fn posted_events_reach_external_steps_and_bad_ones_change_nothing() {
    let client = Client::in_memory();
    client.start("chat", "a", json!({})).await;
    let say = json!({ "type": "Say", "value": { "text": "hi" } });
    for (body, words) in [
        (json!([]), "Error processing request: "),
        (json!({}), r#"Event data is required: post {"event": {"type": "Name", "value": {..}}}"#),
        (json!({ "event": {} }), "Event data is required"),
        (json!({ "response": true }), r#""value": {"response": ..}"#),
        (json!({ "event": { "text": "hi" } }), "Failed to deserialize event: "),
        (json!({ "event": { "value": {} } }), "Invalid client data. "),
        (json!({ "event": { "type": "Say", "value": {} } }), "missing field `text`"),
        (json!({ "event": { "type": "Say", "value": { "text": "hi", "times": -1 } } }), "times"),
        (
            json!({ "event": { "type": "Nope", "value": {} } }),
            "Invalid event type: Nope. Expected one of Say",
        ),
        (json!({ "event": { "type": "Nope", "value": { "response": 1 } } }), "Invalid event type: Nope"),
        (json!({ "event": { "type": "StopEvent", "value": {} } }), "Invalid event type: StopEvent"),
        (json!({ "event": { "qualified_name": "a.B", "value": {} } }), "Event type a.B is not declared"),
        (json!({ "event": say, "step": "nope" }), "there is no step `nope`"),
        (json!({ "event": say, "step": "begin" }), "step `begin` does not take"),
    ] {
        client.post("/events/a", body).await.refused(400, words);
    }
    client.call(Request::post("/events/a"), "{").await.refused(400, "Error processing request: ");
    client.post("/events/nope", json!({ "event": say })).await.refused(404, "Handler not found");
    client.answer("a", true.into()).await.refused(409, "no open question");

    client.post("/events/a", json!({ "event": say, "step": "hear" })).await.ok();
    client.event("a", "Say", json!({ "text": "ho", "times": "2" })).await.ok();
    client.event("a", "Say", json!({ "text": "bye" })).await.ok();
    assert_eq!(client.finished("a").await.result(), json!(["hi", "hoho"]));
    assert_eq!(client.get("/handlers/a/state").await.ok(), json!({ "state": { "lines": ["hi", "hoho"] } }));
}
