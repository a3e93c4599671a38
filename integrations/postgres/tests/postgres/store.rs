//! The store's own duties.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::join_all;
use workflow_core::store::StoreErrorKind::{Conflict, Fenced, Io, NotFound};
use workflow_core::store::{Commit, Lease, Log, Record, RunStatus, RunStore, conformance};
use workflow_postgres::{PostgresOptions, PostgresStore};

use crate::proxy::Proxy;
use crate::server::{Database, IN_USE, control, setting};

pub fn commit(seq: u64) -> Commit {
    let mut commit = Commit::new(RunStatus::Running, SystemTime::now());
    commit.journal = Some(Record::new(seq, seq.to_string()));
    commit
}

pub async fn journal(store: &PostgresStore, id: &str) -> Vec<u64> {
    store.read(id, Log::Journal, 0, 999).await.unwrap().iter().map(|record| record.seq).collect()
}

pub async fn claim_when_free(store: &PostgresStore, id: &str) -> Lease {
    for _ in 0..1200 {
        match store.claim(id).await {
            Ok(lease) => return lease,
            Err(error) => assert_eq!(error.kind(), Conflict),
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("`{id}` never became free");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run .ci/suites/postgres"]
async fn passes_the_conformance_suite() {
    let database = Database::new().await;
    conformance::run(database.store().await, database.store().await).await;
    conformance::run_extended(database.store().await, database.store().await).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run .ci/suites/postgres"]
async fn passes_it_through_a_pooler_of_transactions() {
    let _in_use = IN_USE.read().await;
    let url = format!("postgres://tester@127.0.0.1:{}/pooled", setting("POOLER_PORT"));
    let store = async || PostgresStore::connect(&url).await.unwrap();
    conformance::run(store().await, store().await).await;
    conformance::run_extended(store().await, store().await).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run .ci/suites/postgres"]
async fn every_write_takes_effect_once_though_requests_and_replies_are_lost() {
    let database = Database::new().await;
    let proxy = Proxy::to(&database).await;
    let store = PostgresStore::connect(&proxy.url).await.unwrap();
    let (mut random, cuts) = (fastrand::Rng::with_seed(1), Arc::new(AtomicU32::new(0)));
    let counter = cuts.clone();
    proxy.cut_when(move |from_server, bytes| {
        // A reply that ends a transaction ends in "ready, idle".
        let odds = if from_server && bytes.ends_with(b"Z\0\0\0\x05I") { 6 } else { 60 };
        random.u32(..odds) == 0 && counter.fetch_add(1, Relaxed) < 200
    });
    let life = async |run: u32| {
        let id = run.to_string();
        let mut lease = store.create(&id, "flow", commit(0)).await.unwrap();
        for seq in 1..4 {
            store.commit(&lease, commit(seq)).await.unwrap();
            store.release(lease).await.unwrap();
            lease = store.claim(&id).await.unwrap();
        }
        assert_eq!(journal(&store, &id).await, [0, 1, 2, 3]);
        store.release(lease).await.unwrap();
        store.delete(&id).await.unwrap();
    };
    for alone in 0..10 {
        life(alone).await;
    }
    join_all((10..16).map(life)).await;
    assert!(cuts.load(Relaxed) > 20);
    assert_eq!(database.count("workflow_records").await, 0);
}

fn last_commit(bytes: &str) -> Commit {
    let mut commit = Commit::new(RunStatus::Failed, SystemTime::now());
    (commit.journal, commit.is_last) = (Some(Record::new(1, bytes)), true);
    commit
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run .ci/suites/postgres"]
async fn a_last_commit_gives_the_run_up_and_its_release_needs_no_server() {
    let database = Database::new().await;
    let proxy = Proxy::to(&database).await;
    let options = PostgresOptions::new(&proxy.url).reconnect_timeout(Duration::from_secs(2));
    let (store, other) = (options.connect().await.unwrap(), database.store().await);
    let lease = store.create("run", "flow", commit(0)).await.unwrap();
    store.commit(&lease, last_commit("the end")).await.unwrap();
    let next = other.claim("run").await.unwrap();
    assert!(!next.follows_crash);
    proxy.cut_when(|_, _| true);
    store.release(lease).await.unwrap();
    other.commit(&next, commit(2)).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run .ci/suites/postgres"]
async fn a_last_commit_that_is_cut_off_is_told_from_a_new_owners() {
    for arrives in [true, false] {
        let database = Database::new().await;
        let proxy = Proxy::to(&database).await;
        let options = PostgresOptions::new(&proxy.url).lease(Duration::from_secs(1));
        let (store, other) = (options.connect().await.unwrap(), database.store().await);
        let lease = store.create("run", "flow", commit(0)).await.unwrap();
        let mut is_down = false;
        proxy.cut_when(move |_, bytes| {
            let is_commit = bytes.windows(7).any(|piece| piece == b"the end");
            let was_down = is_down;
            is_down |= is_commit;
            if arrives { was_down } else { is_down }
        });
        let take_over = async {
            let next = claim_when_free(&other, "run").await;
            let mut own = commit(if arrives { 2 } else { 1 });
            own.status = RunStatus::Failed;
            other.commit(&next, own).await.unwrap();
            proxy.cut_when(|_, _| false);
        };
        let (committed, ()) = tokio::join!(store.commit(&lease, last_commit("the end")), take_over);
        assert_eq!(committed.map_err(|error| error.kind()), if arrives { Ok(()) } else { Err(Fenced) });
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run .ci/suites/postgres"]
async fn an_owner_that_is_cut_off_loses_its_runs_and_is_fenced() {
    let database = Database::new().await;
    let proxy = Proxy::to(&database).await;
    let first = PostgresOptions::new(&proxy.url).lease(Duration::from_millis(300)).connect().await.unwrap();
    let taken = first.create("taken", "flow", commit(0)).await.unwrap();
    let kept = first.create("kept", "flow", commit(0)).await.unwrap();
    proxy.cut_when(|_, _| true);
    let second = database.store().await;
    let lease = claim_when_free(&second, "taken").await;
    proxy.cut_when(|_, _| false);
    assert_eq!(first.commit(&taken, commit(1)).await.unwrap_err().kind(), Fenced);
    first.commit(&kept, commit(1)).await.unwrap();
    second.commit(&lease, commit(2)).await.unwrap();
    assert_eq!(journal(&second, "taken").await, [0, 2]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run .ci/suites/postgres"]
async fn one_heartbeat_holds_all_leases_until_the_store_is_dropped() {
    let database = Database::new().await;
    let first = PostgresOptions::new(database.url()).lease(Duration::from_secs(4)).connect().await.unwrap();
    let ids: Vec<_> = (0..500).map(|n| n.to_string()).collect();
    assert!(
        join_all(ids.iter().map(|id| first.create(id, "flow", commit(0)))).await.iter().all(Result::is_ok)
    );
    assert_eq!(database.count("workflow_owners").await, 1);
    let transactions = database.count("(SELECT DISTINCT xmin::text FROM workflow_runs) AS t").await;
    assert!(transactions < 250, "500 waiting writes took {transactions} transactions");

    // The caller's runtime is no part of the heartbeat, so blocking it for longer than the lease is harmless.
    std::thread::sleep(Duration::from_secs(5));
    let second = database.store().await;
    assert_eq!(second.claim("499").await.unwrap_err().kind(), Conflict);
    drop(first);
    second.claim("499").await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run .ci/suites/postgres"]
async fn a_create_that_was_given_up_on_leaves_no_owner() {
    let database = Database::new().await;
    let proxy = Proxy::to(&database).await;
    let store =
        PostgresOptions::new(&proxy.url).reconnect_timeout(Duration::from_secs(3)).connect().await.unwrap();
    store.create("warm", "flow", commit(0)).await.unwrap();
    proxy.cut_when(|from_server, _| from_server);
    let error = store.create("run", "flow", commit(0)).await.unwrap_err();
    assert!(error.kind() == Io && error.to_string().contains("`run`"), "{error}");
    proxy.cut_when(|_, _| false);
    claim_when_free(&database.store().await, "run").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run .ci/suites/postgres"]
async fn a_rejected_write_spoils_no_other_in_its_group() {
    let database = Database::new().await;
    let store = database.store().await;
    database.execute("ALTER TABLE workflow_records ADD CONSTRAINT no_room CHECK (seq <> 15)").await;
    let ids: Vec<_> = (0..20).map(|n| n.to_string()).collect();
    let results = join_all(ids.iter().zip(0..).map(|(id, seq)| store.create(id, "flow", commit(seq)))).await;
    for (id, result) in ids.iter().zip(results) {
        assert_eq!(store.info(id).await.is_ok(), id != "15");
        assert_eq!(result.is_err_and(|error| error.to_string().contains("no_room")), id == "15");
    }
    assert_eq!(store.create("a\0b", "flow", commit(0)).await.unwrap_err().kind(), Io);
    assert_eq!(store.info("a\0b").await.unwrap_err().kind(), NotFound);
    assert_eq!(store.claim("a\0b").await.unwrap_err().kind(), NotFound);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run .ci/suites/postgres"]
async fn a_record_over_256_mebibytes_is_refused_and_the_run_goes_on() {
    let database = Database::new().await;
    let store = database.store().await;
    let lease = store.create("run", "flow", commit(0)).await.unwrap();
    let mut large = commit(1);
    large.journal = Some(Record::new(1, vec![0; (256 << 20) + 1]));
    let error = store.commit(&lease, large).await.unwrap_err();
    assert!(error.to_string().contains("over the limit of 256 MiB"), "{error}");
    store.commit(&lease, commit(1)).await.unwrap();
    assert_eq!(journal(&store, "run").await, [0, 1]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run .ci/suites/postgres"]
async fn rides_out_a_crash_of_the_server() {
    let _alone = IN_USE.write().await;
    let database = Database::unguarded().await;
    let (store, rival) = (database.store().await, database.store().await);
    let lease = store.create("run", "flow", commit(0)).await.unwrap();
    // As after a long outage, the owner's last heartbeat is older than its lease.
    database.execute("UPDATE workflow_owners SET seen_at = now() - interval '1 hour'").await;
    control(&["stop", "--mode=immediate"]).await;
    assert_eq!(PostgresStore::connect(&database.url()).await.unwrap_err().kind(), Io);

    let (written, read, stolen, ()) = tokio::join!(
        store.commit(&lease, commit(1)),
        store.info("run"),
        rival.claim("run"),
        control(&["start"])
    );
    assert_eq!((written, read.unwrap().id.as_str()), (Ok(()), "run"));
    assert_eq!(stolen.unwrap_err().kind(), Conflict);
    assert_eq!(journal(&rival, "run").await, [0, 1]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run .ci/suites/postgres"]
async fn the_shortest_and_the_longest_times_work() {
    let database = Database::new().await;
    let (short, day) = (Duration::from_millis(100), Duration::from_secs(86_400));
    for (id, lease) in [("short", short), ("long", day)] {
        let store = PostgresOptions::new(database.url()).lease(lease).reconnect_timeout(day).connect().await;
        store.unwrap().create(id, "flow", commit(0)).await.unwrap();
    }
    // On a busy machine that may be too short to connect in, but it is no bad setting.
    let hasty = PostgresOptions::new(database.url()).reconnect_timeout(short).connect().await;
    assert!(hasty.err().is_none_or(|error| error.kind() == Io));
}

/// The store keeps time on a thread of its own, and leases by the server's clock, so this takes real time.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run .ci/suites/postgres"]
async fn slow_a_lease_lasts_15_seconds_and_a_write_is_tried_for_60() {
    let database = Database::new().await;
    let proxy = Proxy::to(&database).await;
    let (began, store) = (Instant::now(), PostgresStore::connect(&proxy.url).await.unwrap());
    let lease = store.create("run", "flow", commit(0)).await.unwrap();
    proxy.cut_when(|_, _| true);
    let claim = async {
        claim_when_free(&database.store().await, "run").await;
        began.elapsed().as_secs()
    };
    let (freed, written) = tokio::join!(claim, store.commit(&lease, commit(1)));
    assert_eq!(written.unwrap_err().kind(), Io);
    let gave_up = began.elapsed().as_secs();
    assert!((15..30).contains(&freed) && (55..90).contains(&gave_up), "{freed} s and {gave_up} s");
}
