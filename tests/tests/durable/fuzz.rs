//! Mutates stored forms, and resumes whatever is accepted: nothing may panic or hang.
//!
//! `FUZZ_SEEDS=0..100000` runs longer, and a failure's message gives the range that repeats it.

use std::cell::RefCell;
use std::sync::{Once, mpsc};
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use workflow_core::prelude::*;
use workflow_core::store::{MemoryStore, Record};

use crate::mutate::mutate;
use crate::scenario::{self, Order, Witness};
use crate::support::{HOUR, collect, seal, soon};
use crate::tape::Tape;

fn garble(bytes: &mut Vec<u8>, random: &mut Rng) {
    let at = random.usize(..bytes.len());
    match random.u8(..3) {
        0 => bytes[at] = random.u8(..),
        1 => bytes.truncate(at),
        _ => drop(bytes.splice(at..at, [b'['; 100_000])),
    }
}

/// Changes a record's JSON, and gives it a valid checksum.
fn forge(record: &mut Record, random: &mut Rng) {
    let mut body = record.bytes.splitn(3, |byte| *byte == b' ').last().unwrap().to_vec();
    if random.u8(..10) == 0 {
        garble(&mut body, random);
    } else {
        let mut json: Value = serde_json::from_slice(&body).unwrap();
        // With its digest, few changed records would get as far as running.
        json.as_object_mut().map(|fields| fields.remove("starts"));
        mutate(&mut json, random);
        body = json.to_string().into_bytes();
    }
    *record = seal(record.seq, &body);
}

fn inspect(snapshot: &Snapshot) {
    drop((snapshot.pending(), snapshot.questions(), snapshot.state_payload(), serde_json::to_vec(snapshot)));
}

/// A mutated run may rightly wait for ever, on a deadline centuries away, but then it must say so and obey.
async fn exercise(run: Run<Order>) {
    let answer_all = async {
        while let Some(open) = run.next_question().await {
            let answer = if open.event().name() == "Remind" { json!(true) } else { json!("yes") };
            let _ = run.answer_json(open.id(), answer).await;
        }
    };
    let _ = tokio::time::timeout(HOUR, answer_all).await;
    run.snapshot().await.iter().for_each(inspect);
    soon(run.cancel()).await;
    assert!(collect(run.events()).await.last().unwrap().outcome().is_some());
}

thread_local! {
    /// tokio would swallow a panic in one of the runtime's tasks.
    static PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Runs `case` for each seed. It returns whether its mutant was accepted.
fn fuzz(case: impl AsyncFn(&mut Rng) -> bool + Send + 'static) {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            // The scenario's steps may overflow on forged numbers, which is just a failed step.
            if panic.location().is_none_or(|at| !at.file().ends_with("scenario.rs")) {
                PANIC.with_borrow_mut(|first| _ = first.get_or_insert(panic.to_string()));
            }
            usual(panic);
        }));
    });
    let seeds = std::env::var("FUZZ_SEEDS").unwrap_or_else(|_| "0..400".into());
    let (from, to) = seeds.split_once("..").expect("FUZZ_SEEDS is a range, such as 0..5000");
    let seeds = from.parse::<u64>().unwrap()..to.parse().unwrap();

    let (report, reports) = mpsc::channel();
    let todo = seeds.clone();
    std::thread::spawn(move || {
        for seed in todo {
            let accepted = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                let runtime =
                    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
                runtime.unwrap().block_on(case(&mut Rng::with_seed(seed)))
            }));
            report.send((accepted.unwrap_or_default(), PANIC.take())).unwrap();
        }
    });
    let (mut accepted, mut failures) = (0, Vec::new());
    for seed in seeds.clone() {
        let repeat = format!("FUZZ_SEEDS={seed}..{}", seed + 1);
        let Ok((passed, panic)) = reports.recv_timeout(Duration::from_secs(60)) else {
            panic!("{repeat} never returns; before it: {failures:#?}")
        };
        accepted += u64::from(passed);
        failures.extend(panic.map(|panic| format!("{repeat}: {panic}")));
    }
    assert!(failures.is_empty(), "{failures:#?}");
    assert!(accepted >= seeds.count() as u64 / 20, "only {accepted} mutants got past the decoder");
}

#[test]
fn snapshots() {
    let originals = crate::formats::snapshots();
    fuzz(async move |random| {
        let mut json = random.choice(&originals).unwrap().clone();
        mutate(&mut json, random);
        let mut bytes = json.to_string().into_bytes();
        if random.u8(..10) == 0 {
            garble(&mut bytes, random);
        }
        let Ok(snapshot) = serde_json::from_slice::<Snapshot>(&bytes) else { return false };
        inspect(&snapshot);
        let runner = scenario::runner(&Witness::absent());
        let runner = if random.bool() { runner.store(MemoryStore::new()) } else { runner };
        let Ok(run) = runner.resume(snapshot) else { return false };
        exercise(run).await;
        true
    });
}

#[test]
fn records() {
    let (original, snapshots) = (Tape::load("order.records"), crate::formats::snapshots());
    fuzz(async move |random| {
        let mut tape = original.first(random.usize(1..=original.0.len()));
        // A late record has fewer after it to contradict it.
        let late = tape.0.len() - 1 - random.usize(..tape.0.len()).min(random.usize(..tape.0.len()));
        let commit = &mut tape.0[late];
        let record = match (random.u8(..8), &commit.journal) {
            (0, _) => &mut commit.stream,
            (1, Some(journal)) => {
                let run = &random.choice(&snapshots).unwrap()["run"];
                let json = json!({"header": {"stream": 0, "detail": "names"}, "run": run});
                commit.checkpoint = Some(Record::new(journal.seq + 1, format!("1 - {json}")));
                &mut commit.checkpoint
            }
            _ => &mut commit.journal,
        };
        record.iter_mut().for_each(|record| forge(record, random));
        let store = MemoryStore::new();
        tape.play(&store, "run", "Order").await;
        let runner = scenario::runner(&Witness::absent()).store(store);
        if let Ok(history) = runner.history("run").await {
            history.replay().iter().for_each(inspect);
        }
        let Ok(run) = runner.attach("run").await else { return false };
        exercise(run).await;
        true
    });
}
