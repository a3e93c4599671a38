//! Runs outlive their workers and their server, and Temporal's limits. Each test starts a server of its own.

mod fleet;
mod limits;
#[path = "../support/mod.rs"]
mod support;
mod times;
mod workflows;

use std::collections::BTreeSet;
use std::time::Duration;

use fleet::{Role, WorkerProcess, config};
use support::{Server, connect, play, read};
use workflow_core::prelude::*;
use workflow_core::{ItemKind, OpenQuestion, StreamItem};
use workflow_temporal::{Config, RemoteEvents, RemoteRun};
use workflows::{Desk, Item, Proceed, Squares};

const LIMIT: Duration = Duration::from_secs(1_200);

fn finished<'a>(items: &'a [StreamItem], step: &'a str) -> impl Iterator<Item = &'a StreamItem> {
    let finished = items.iter().filter(|item| matches!(item.kind(), ItemKind::StepFinished { .. }));
    finished.filter(move |item| item.source().unwrap().step() == step)
}

fn squares(count: u64) -> Vec<u64> {
    (0..count).map(|n| n * n).collect()
}

fn executions(server: &Server, id: &str) -> usize {
    server.cli(&["workflow", "list", "--query", &format!("WorkflowId = '{id}'")]).matches(id).count()
}

/// A run of 200 items, with its question open.
async fn begin(server: &Server) -> (RemoteRun<Squares>, OpenQuestion) {
    let client = connect(config(&server.address())).await.client(&Runner::new(Squares(Desk::default())));
    let run = client.start_with(200, RunOptions::new().payloads(true)).await.unwrap();
    let question = run.next_question().await.unwrap().unwrap();
    (run, question)
}

async fn read_until_squared(events: &mut RemoteEvents, count: usize) -> Vec<StreamItem> {
    let mut items = Vec::new();
    while finished(&items, "square").count() < count {
        items.push(events.next().await.unwrap().unwrap());
    }
    items
}

/// Answers the question, and checks the result and that each item committed once.
async fn end(run: &RemoteRun<Squares>, question: &OpenQuestion, count: u64) -> Vec<StreamItem> {
    let open = run.questions().await.unwrap();
    assert_eq!(open.iter().map(OpenQuestion::id).collect::<Vec<_>>(), [question.id()]);
    run.answer::<Proceed>(question.id(), true).await.unwrap();
    assert_eq!(run.result().await.unwrap(), squares(count));
    let items = read(run.events()).await;
    assert_eq!((items[0].seq(), finished(&items, "square").count() as u64), (0, count));
    assert_eq!(items.iter().filter_map(StreamItem::question).count(), 1);
    items
}

#[test]
#[ignore = "needs `temporal` on PATH"]
fn a_run_outlives_a_killed_worker() {
    fleet::work_if_worker();
    let server = Server::start(None, &[]);
    play(LIMIT, async {
        // The first has the run in its cache, and takes no more than 48 items.
        let mut doomed = WorkerProcess::start(&server, Role { hang_after: Some(40), ..Role::default() });
        let (run, question) = begin(&server).await;
        let survivor = WorkerProcess::start(&server, Role::default());
        tokio::join!(doomed.until_begun(41), survivor.until_begun(1));
        let before = read_until_squared(&mut run.events(), 60).await;
        let done: BTreeSet<u64> =
            finished(&before, "square").map(|item| item.source().unwrap().call()).collect();
        let done: BTreeSet<u64> = (before.iter())
            .filter(|item| done.contains(&item.source().unwrap().call()))
            .filter_map(|item| match item.kind() {
                ItemKind::StepStarted { inputs, .. } => Some(inputs[0].payload()?.get::<Item>().unwrap().0),
                _ => None,
            })
            .collect();
        doomed.kill();
        let at_kill = survivor.items().len();

        let items = end(&run, &question, 200).await;
        let (first, second) = (doomed.items(), survivor.items());
        let again: Vec<_> = second[at_kill..].iter().filter(|item| done.contains(item)).collect();
        assert!(done.len() == 60 && again.is_empty(), "completed calls ran again: {again:?}");
        assert!(first.iter().any(|item| !second.contains(item)), "the killed worker completed nothing");
        let repeated = second.iter().filter(|item| first.contains(item)).count();
        let lost = items.iter().filter(|item| matches!(item.kind(), ItemKind::StepStopped { .. })).count();
        assert!((1..=lost).contains(&repeated), "{repeated} calls ran twice, and {lost} were lost");
        println!("items begun: {} and {}; taken over: {repeated}", first.len(), second.len());
    });
}

#[test]
#[ignore = "needs `temporal` on PATH"]
fn a_run_and_its_reader_outlive_a_restart_of_the_server() {
    let mut server = Server::start(Some(tempfile::tempdir().unwrap()), &[]);
    play(LIMIT, async {
        let worker = WorkerProcess::start(&server, Role { hang_after: Some(100), ..Role::default() });
        let (run, question) = begin(&server).await;
        let mut events = run.events();
        let mut seen = read_until_squared(&mut events, 30).await;
        let reader = tokio::spawn(read(events));
        server.kill();
        assert!(worker.items().len() < 200, "the server went too late to prove anything");
        worker.open_gate();
        server.launch();
        worker.until_begun(200).await;

        let items = end(&run, &question, 200).await;
        seen.extend(reader.await.unwrap());
        assert_eq!(serde_json::to_value(seen).unwrap(), serde_json::to_value(items).unwrap());
    });
}

#[test]
#[ignore = "needs `temporal` on PATH"]
fn a_run_moves_to_upgraded_workers() {
    let server = Server::start(None, &[]);
    play(LIMIT, async {
        let mut old = WorkerProcess::start(&server, Role { hang_after: Some(150), ..Role::default() });
        let (run, question) = begin(&server).await;
        old.until_begun(151).await;
        let _new = WorkerProcess::start(&server, Role { upgraded: true, ..Role::default() });
        // Both are up for a while.
        tokio::time::sleep(Duration::from_secs(2)).await;
        old.shut_down();

        let items = end(&run, &question, 200).await;
        let checked = finished(&items, "check").count();
        assert!((50..100).contains(&checked), "the new step saw {checked} items");
    });
}

#[test]
#[ignore = "needs `temporal` on PATH"]
fn a_fan_out_of_5000_items_finishes() {
    let server = Server::start(None, &[]);
    play(LIMIT, async {
        let temporal = connect(Config::new().address(server.address())).await;
        let runner = Runner::new(Squares(Desk::default()));
        tokio::spawn(temporal.worker().workflow(&runner).run_until(std::future::pending()));
        let run = temporal.client(&runner).start(5_000).await.unwrap();
        let question = run.next_question().await.unwrap().unwrap();
        end(&run, &question, 5_000).await;
        assert!(executions(&server, run.id()) > 2, "it did not continue as new");
    });
}
