//! The trips to a shared store that a run and its commands do without, and that nothing is lost by that.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;
use workflow_core::SendError;
use workflow_core::prelude::*;
use workflow_core::store::StoreErrorKind;

use crate::support::*;

const MILLISECOND: Duration = Duration::from_millis(1);

async fn waiting_chat() -> (Rig, Run<Chat>) {
    let store = Rig::for_many_processes();
    let owner = chat(&store).start_with(9, named("run")).await.unwrap();
    sleep(SECOND).await;
    (store, owner)
}

fn last_commits(store: &Rig) -> Vec<usize> {
    let commits = &store.state().tape.0;
    (0..commits.len()).filter(|index| commits[commits.len() - 1 - index].is_last).collect()
}

#[tokio::test(start_paused = true)]
async fn only_the_commit_that_finishes_a_run_is_called_the_last() {
    let (store, owner) = waiting_chat().await;
    end_chat(&owner.handle()).await;
    assert_eq!(last_commits(&store), [0]);

    let (store, owner) = waiting_chat().await;
    owner.cancel().await;
    assert_eq!(last_commits(&store), [0]);

    let (store, owner) = waiting_chat().await;
    drop(owner);
    sleep(SECOND).await;
    assert!(last_commits(&store).is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_event_that_is_posted_as_the_run_ends_is_refused_and_the_result_stands() {
    for after in 0..30 {
        let (store, owner) = waiting_chat().await;
        let run = chat(&store).handle("run").await.unwrap();
        store.state().latency = 10 * MILLISECOND;
        let send = async {
            sleep(after * MILLISECOND).await;
            soon(run.send(Say("late".into()))).await
        };
        let handle = owner.handle();
        let (result, sent) = tokio::join!(end_chat(&handle), send);
        assert!(result.starts_with("answered"), "after {after} ms");
        assert!(
            matches!(sent, Err(SendError::Ended)) || (after <= 10 && sent.is_ok()),
            "after {after} ms: {sent:?}"
        );
        assert_eq!(run.result().await, Ok(result));
    }
}

#[tokio::test(start_paused = true)]
async fn a_command_through_a_new_handle_takes_one_read_on_each_side() {
    let (store, _owner) = waiting_chat().await;
    store.state().ownership_latency = MILLISECOND;
    chat(&store).handle("run").await.unwrap().send(Say("hello".into())).await.unwrap();
    sleep(SECOND).await;
    let state = store.state();
    assert_eq!((state.ownership_reads, state.inbox_reads), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_handle_looks_again_once_its_read_is_older_than_it_took_or_than_10_ms() {
    for (took, age) in [(MILLISECOND, MILLISECOND), (SECOND, 10 * MILLISECOND)] {
        let (store, owner) = waiting_chat().await;
        store.state().ownership_latency = took;
        let earlier = chat(&store).handle("run").await.unwrap();
        owner.cancel().await;
        store.delete("run").await.unwrap();
        let later = chat(&store).start_with(9, named("run")).await.unwrap();
        sleep(age).await;
        assert_eq!(store_error(earlier.cancel().await), StoreErrorKind::NotFound);
        assert_eq!(end_chat(&later.handle()).await, "answered after 0");
    }
}

#[tokio::test(start_paused = true)]
async fn commands_all_go_in_however_they_fall_on_the_inboxs_pages() {
    for (count, apart) in [(64, 0), (65, 0), (200, 0), (50, 3)] {
        let (store, owner) = waiting_chat().await;
        let run = &chat(&store).handle("run").await.unwrap();
        store.state().latency = 10 * MILLISECOND;
        let send = async |n: u32| {
            sleep(n * apart * MILLISECOND).await;
            run.send(Say(n.to_string())).await.unwrap();
        };
        join_all((0..count).map(send)).await;
        sleep(HOUR).await;
        assert_eq!(end_chat(&owner.handle()).await, format!("answered after {count}"));
    }
}
