//! Replay, time travel and the stored stream.

use serde_json::to_value;
use workflow_core::prelude::*;
use workflow_core::store::MemoryStore;

use crate::scenario::{self, Witness};
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn replay_runs_no_step_and_arrives_where_the_run_was() {
    let (witness, lines) = notebook();
    let runner = scenario::runner(&witness).store(Rig::with_latency(SECOND / 500));
    let run = runner.start(scenario::ITEMS);
    let (handle, mut live) = (run.handle(), Vec::new());
    let watch = async {
        let mut events = handle.events();
        while events.next().await.is_some() {
            live.push(to_value(handle.snapshot().await.unwrap()).unwrap());
        }
    };
    tokio::join!(scenario::finish(run, &witness), watch).0.unwrap();

    let calls = lines.lock().unwrap().len();
    let history = runner.history(handle.id()).await.unwrap();
    let replayed: Vec<_> = history
        .entries()
        .iter()
        .map(|entry| to_value(history.replay_to(entry.position()).unwrap()).unwrap())
        .collect();
    assert!(live.len() > 20 && live.iter().all(|snapshot| replayed.contains(snapshot)));
    assert_eq!(live.last(), Some(&to_value(history.replay().unwrap()).unwrap()));
    assert!(history.replay_to(replayed.len() as u64).is_err());
    assert_eq!(lines.lock().unwrap().len(), calls);
}

#[tokio::test(start_paused = true)]
async fn a_fork_from_any_point_reaches_the_same_end_and_leaves_its_origin_alone() {
    let (store, witness) = (MemoryStore::new(), Witness::absent());
    scenario::carry_on(store.clone(), "origin", &witness).await.unwrap();
    let before = bytes(&store, "origin").await;
    let runner = scenario::runner(&witness).store(store.clone());
    let history = runner.history("origin").await.unwrap();
    for entry in history.entries() {
        let fork =
            runner.fork(history.replay_to(entry.position()).unwrap(), RunOptions::new()).await.unwrap();
        let id = fork.id().to_owned();
        soon(scenario::finish(fork, &witness)).await.unwrap();
        soon(scenario::carry_on(store.clone(), &id, &witness)).await.unwrap();
    }
    assert!(bytes(&store, "origin").await == before);
}

#[tokio::test(start_paused = true)]
async fn any_point_shows_its_state_and_pending_work_and_forks_with_another_state() {
    let runner = Runner::new(Chat).store(MemoryStore::new());
    let run = runner.start(9);
    // Long enough for checkpoints, which must not cut the history short.
    for text in ["one", "two", "three"] {
        say(&run, text.repeat(20_000)).await;
    }
    assert_eq!(end_chat(&run).await, "answered after 3");
    assert!(runner.run_store().unwrap().checkpoint(run.id()).await.unwrap().is_some());

    let history = runner.history(run.id()).await.unwrap();
    assert!(history.entries().is_sorted_by_key(|entry| entry.at()));
    let second_send =
        history.entries().iter().filter(|entry| entry.summary() == "`Say` sent").nth(1).unwrap();
    let past = history.replay_to(second_send.position()).unwrap();
    assert_eq!(past.state::<Transcript>().unwrap().0.len(), 1);
    assert_eq!(past.pending().iter().map(|call| call.source().step()).collect::<Vec<_>>(), ["hear"]);
    assert!(past.questions()[0].get::<Finish>().is_some() && past.outcome().is_none());

    let fork =
        runner.fork(past.clone(), named("fork").state(Transcript(vec![String::new(); 10]))).await.unwrap();
    assert_eq!(soon(fork).await.unwrap(), "expired after 11");
    assert!(matches!(runner.fork(past, named("fork")).await, Err(RunError::IdTaken { .. })));
}

#[tokio::test(start_paused = true)]
async fn the_stream_is_read_from_any_cursor_after_a_restart() {
    let rig = Rig::default();
    let runner = || Runner::new(Chat).store(rig.clone());
    let first = runner().start_with(9, named("chat")).await.unwrap();
    say(&first, "a b c").await;
    let events = first.events();
    drop(first);
    let mut seen = collect(events).await;
    assert!(matches!(seen.pop().unwrap().outcome(), Some(Outcome::Stopped)));

    let second = runner().attach("chat").await.unwrap();
    let rest = tokio::spawn(collect(second.events_after(seen.last().unwrap().seq())));
    for _ in 0..20 {
        say(&second, "d e").await;
    }
    end_chat(&second).await;
    seen.extend(rest.await.unwrap());
    assert!(seen.iter().map(|item| item.seq()).eq(0..seen.len() as u64));
    assert_eq!(seen.iter().filter_map(|item| item.get::<Token>()).count(), 43);

    let third = runner().attach("chat").await.unwrap();
    let summary = |items: &[workflow_core::StreamItem]| to_value(items).unwrap();
    assert_eq!(summary(&collect(third.events()).await), summary(&seen));
    for cursor in 0..seen.len() {
        assert_eq!(summary(&collect(third.events_after(cursor as u64)).await), summary(&seen[cursor + 1..]));
    }
}

#[tokio::test(start_paused = true)]
async fn published_tokens_are_written_in_groups_and_none_is_missed() {
    let rig = Rig::default();
    let run = Runner::new(Chat).store(rig.clone()).start(9);
    say(&run, ["word"; 5_000].join(" ")).await;
    end_chat(&run).await;
    assert!(rig.state().writes < 20);
    assert_eq!(collect(run.events()).await.iter().filter_map(|item| item.get::<Token>()).count(), 5_000);
}
