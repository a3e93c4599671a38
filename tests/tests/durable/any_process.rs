//! Any process serves any run. Each runner on a clone of the store stands for a process.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};
use workflow_core::prelude::*;
use workflow_core::store::{RunQuery, SharedStore, StoreErrorKind};
use workflow_core::{AnswerError, ItemKind, RunStatus, SendError, StoredEvents};

use crate::support::*;

const MINUTE: Duration = Duration::from_secs(60);

fn supervised<W: Workflow>(runner: Runner<W>) -> Runner<W> {
    let supervisor = runner.clone();
    tokio::spawn(async move { supervisor.supervise(std::future::pending()).await });
    runner
}

async fn is_owned(store: &Rig, id: &str) -> bool {
    store.inner.ownership(id).await.unwrap().1
}

/// The published words, from a stream that has no gap.
async fn words(mut events: StoredEvents) -> Vec<String> {
    let (mut words, mut next) = (Vec::new(), 0);
    while let Some(item) = soon(events.next()).await.transpose().unwrap() {
        assert_eq!(item.seq(), next);
        next += 1;
        if let ItemKind::Published(event) = item.kind() {
            words.push(event.get::<Token>().unwrap().0);
        }
    }
    words
}

#[tokio::test(start_paused = true)]
async fn another_process_steers_a_run_and_takes_it_from_nobody() {
    let store = Rig::for_many_processes();
    let owner = chat(&store).start_with(9, named("run")).await.unwrap();
    let run = chat(&store).handle("run").await.unwrap();
    let reader = tokio::spawn(words(run.events()));
    let open = run.next_question().await.unwrap().unwrap();
    run.send(Say("one two".into())).await.unwrap();
    sleep(SECOND).await;
    assert_eq!(run.state::<Transcript>().await.unwrap().0, ["one two"]);
    assert_eq!(run.status().await, Ok(RunStatus::Waiting));
    drop(chat(&store).handle("run").await.unwrap());

    let wrong = serde_json::json!("yes");
    let refusal = run.answer_json(open.id(), wrong.clone()).await.unwrap_err();
    assert_eq!(Err(refusal), owner.answer_json(open.id(), wrong).await);
    assert!(matches!(run.send(Token("x".into())).await, Err(SendError::NotAccepted { .. })));

    run.answer::<Finish>(open.id(), true).await.unwrap();
    assert_eq!(run.result().await.unwrap(), "answered after 1");
    assert_eq!(owner.await.unwrap(), "answered after 1");
    assert_eq!(reader.await.unwrap(), ["one", "two"]);
    assert!(matches!(run.send(Say("late".into())).await, Err(SendError::Ended)));
}

#[tokio::test(start_paused = true)]
async fn a_start_that_will_find_its_id_taken_is_not_mistaken_for_the_run() {
    let store = Rig::for_many_processes();
    let owner = chat(&store).start_with(9, named("run")).await.unwrap();
    say(&owner.handle(), "hello").await;
    store.state().latency = SECOND / 100;
    let late = chat(&store);
    let run = late.handle("run").await.unwrap();
    let start = async || late.start_with(9, named("run")).await.unwrap_err();
    let (_, state) = tokio::join!(biased; start(), run.state::<Transcript>());
    assert_eq!(state.unwrap().0, ["hello"]);

    // With no owner, the command would go to this runner's own run of that id.
    drop(owner);
    sleep(SECOND).await;
    store.state().latency = SECOND;
    let start = async {
        sleep(SECOND / 2).await;
        start().await
    };
    tokio::join!(start, run.send(Say("again".into()))).1.unwrap();
    sleep(MINUTE).await;
    assert_eq!(run.state::<Transcript>().await.unwrap().0, ["hello", "again"]);
}

#[tokio::test(start_paused = true)]
async fn of_two_answers_at_once_one_wins() {
    let store = Rig::for_many_processes();
    store.state().latency = SECOND / 100;
    let _owner = chat(&store).start_with(9, named("run")).await.unwrap();
    let (a, b) = (chat(&store).handle("run").await.unwrap(), chat(&store).handle("run").await.unwrap());
    let id = a.next_question().await.unwrap().unwrap().id();
    let verdicts = <[_; 2]>::from(tokio::join!(a.answer::<Finish>(id, true), b.answer::<Finish>(id, false)));
    assert!(matches!(verdicts, [Ok(()), Err(AnswerError::Closed | AnswerError::Ended)]), "{verdicts:?}");
}

#[tokio::test(start_paused = true)]
async fn each_command_applies_once_whenever_its_owner_dies() {
    for (write, takes_effect) in (0..12).flat_map(|write| [(write, false), (write, true)]) {
        let store = Rig::for_many_processes();
        let _owner = chat(&store).start_with(9, named("run")).await.unwrap();
        let run = chat(&store).handle("run").await.unwrap();
        let open = run.next_question().await.unwrap().unwrap();
        let reader = tokio::spawn(words(run.events()));
        let writes = store.state().writes;
        store.state().fault = Some((writes + write, takes_effect));
        let said: Vec<_> = (0..8).map(|n| n.to_string()).collect();
        for text in &said {
            run.send(Say(text.clone())).await.unwrap();
            sleep(SECOND).await;
        }
        assert!(store.state().failed);
        run.answer::<Finish>(open.id(), true).await.unwrap();
        soon(run.result()).await.unwrap();
        assert_eq!(run.state::<Transcript>().await.unwrap().0, said, "write {write}, {takes_effect}");
        let mut words = reader.await.unwrap();
        // A call that was cut short publishes again.
        words.dedup();
        assert_eq!(words, said);
    }
}

#[tokio::test(start_paused = true)]
async fn a_command_waits_for_a_dead_owners_lease_but_not_for_ever() {
    let store = Rig::for_many_processes();
    drop(chat(&store).start_with(9, named("run")).await.unwrap());
    sleep(SECOND).await;
    store.claim("run").await.unwrap();
    let (run, began) = (chat(&store).handle("run").await.unwrap(), Instant::now());
    let error = run.send(Say("given up".into())).await.unwrap_err();
    assert!(error.to_string().contains("no process took the command"), "{error}");
    assert_eq!(began.elapsed().as_secs(), 30);

    let lapse = async {
        sleep(15 * SECOND).await;
        store.lapse("run");
    };
    tokio::join!(run.send(Say("taken".into())), lapse).0.unwrap();
    sleep(SECOND).await;
    assert_eq!(run.state::<Transcript>().await.unwrap().0, ["taken"]);
}

#[tokio::test(start_paused = true)]
async fn of_fifty_callers_one_starts_the_run() {
    let store = Rig::for_many_processes();
    store.state().latency = SECOND / 100;
    let processes: Vec<_> = (0..5).map(|_| Job::on(&store)).collect();
    let runs =
        join_all((0..50).map(|caller| processes[caller % 5].1.handle_or_start("run", caller as u64))).await;
    let results = join_all(runs.into_iter().map(|run| run.unwrap().into_future())).await;
    assert!(results[0].is_ok() && results.iter().all(|result| *result == results[0]), "{results:?}");
    assert_eq!(processes.iter().map(|(job, _)| job.calls().0).sum::<u32>(), 1);
    assert!(chat(&store).handle_or_start("run", 1).await.is_err(), "it is another workflow's");
}

#[tokio::test(start_paused = true)]
async fn a_waiting_run_is_parked_and_another_process_keeps_its_deadline() {
    let store = Rig::for_many_processes();
    let first = supervised(chat(&store));
    let (run, began) = (first.handle_or_start("parked", 1).await.unwrap(), Instant::now());
    let _held = first.start_with(9, named("held")).await.unwrap();
    sleep(2 * MINUTE).await;
    assert_eq!((is_owned(&store, "parked").await, is_owned(&store, "held").await), (false, true));
    first.shutdown(SECOND).await;

    let writes = store.state().writes;
    let second = supervised(chat(&store));
    assert_eq!(second.list(RunQuery::new().asking().id_prefix("par")).await.unwrap()[0].id, "parked");
    sleep(50 * MINUTE).await;
    assert!(!is_owned(&store, "parked").await);
    assert_eq!(store.state().writes, writes);
    assert_eq!(soon(run.result()).await.unwrap(), "expired after 0");
    assert_eq!(began.elapsed().as_secs(), 3600);
    assert_eq!(second.list(RunQuery::new().asking()).await.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_run_with_a_value_that_no_provider_makes_keeps_its_owner() {
    let store = Rig::for_many_processes();
    let runner = supervised(chat(&store).provider(async |_| Ok(7_u8)));
    runner.start_with(9, named("made").provide(1_u8)).await.unwrap().detach();
    runner.start_with(9, named("given").provide(1_u16)).await.unwrap().detach();
    sleep(2 * MINUTE).await;
    assert_eq!((is_owned(&store, "made").await, is_owned(&store, "given").await), (false, true));
}

#[tokio::test(start_paused = true)]
async fn a_supervisor_goes_on_with_a_dead_owners_work() {
    for store in [Rig::for_many_processes(), Rig::default()] {
        let (_, runner) = Job::on(&store);
        let dead = runner.start_with(100, named("run")).await.unwrap();
        let (job, heir) = Job::on(&store);
        let run = supervised(heir).handle("run").await.unwrap();
        sleep(MINUTE).await;
        assert_eq!(job.calls(), (0, 0));
        store.lapse("run");
        drop(dead);
        assert_eq!((soon(run).await, job.calls()), (Ok(100), (1, 1)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_is_not_shared_refuses_what_it_cannot_do() {
    let store = Rig::default();
    let owner = chat(&store).start_with(9, named("run")).await.unwrap();
    let (other, id) = (chat(&store), owner.next_question().await.unwrap().id());
    let run = other.handle("run").await.unwrap();
    assert_eq!(store_error(run.cancel().await), StoreErrorKind::Conflict);
    assert!(other.list(RunQuery::new().asking()).await.is_err());
    for (prefix, found) in [("ru", 1), ("un", 0)] {
        assert_eq!(other.list(RunQuery::new().id_prefix(prefix)).await.unwrap().len(), found);
    }
    drop(owner);
    sleep(SECOND).await;
    run.answer::<Finish>(id, true).await.unwrap();
    assert_eq!(soon(run).await.unwrap(), "answered after 0");
}

#[tokio::test(start_paused = true)]
async fn a_handle_never_reaches_a_later_run_with_its_id() {
    let store = Rig::for_many_processes();
    let runner = chat(&store);
    let earlier = runner.handle_or_start("run", 9).await.unwrap();
    chat(&store).handle("run").await.unwrap().cancel().await.unwrap();
    assert_eq!(earlier.result().await, Err(RunError::Cancelled));
    store.delete("run").await.unwrap();
    let later = runner.handle_or_start("run", 9).await.unwrap();
    assert_eq!(store_error(earlier.cancel().await), StoreErrorKind::NotFound);
    assert_eq!(store_error(earlier.questions().await), StoreErrorKind::NotFound);
    assert!(!later.status().await.unwrap().is_finished());
}

#[tokio::test(start_paused = true)]
async fn a_reader_in_the_owners_process_spares_the_store_but_notices_a_new_owner() {
    let store = Rig::for_many_processes();
    store.state().latency = Duration::from_millis(5);
    let first = chat(&store);
    let owner = first.start_with(9, named("run")).await.unwrap();
    let mut events = first.handle("run").await.unwrap().events();
    let mut next_word = async || loop {
        if let Some(Token(word)) = soon(events.next()).await.unwrap().unwrap().get::<Token>() {
            return word;
        }
    };
    store.state().unreadable = true;
    for word in ["one", "two", "three"] {
        assert_eq!(tokio::join!(next_word(), owner.send(Say(word.into()))), (word.to_owned(), Ok(())));
    }
    store.state().unreadable = false;

    // The first owner has nothing to write, and so does not learn that it has lost the run.
    sleep(SECOND).await;
    store.lapse("run");
    chat(&store).handle("run").await.unwrap().send(Say("four".into())).await.unwrap();
    let began = Instant::now();
    assert_eq!(next_word().await, "four");
    assert!(began.elapsed() < SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_supervisor_lets_a_run_rest_whose_write_has_failed() {
    let store = Rig::for_many_processes();
    let run = supervised(chat(&store)).start_with(9, named("run")).await.unwrap();
    run.next_question().await.unwrap();
    // The event is written, and the result of its call is not.
    let writes = store.state().writes;
    store.state().fault = Some((writes + 1, false));
    run.send(Say("costly".into())).await.unwrap();
    assert_eq!(store_error(run.await), StoreErrorKind::Io);
    sleep(4 * SECOND).await;
    assert!(!is_owned(&store, "run").await);
    sleep(2 * SECOND).await;
    let run = chat(&store).handle("run").await.unwrap();
    assert_eq!(run.state::<Transcript>().await.unwrap().0, ["costly"]);
}
