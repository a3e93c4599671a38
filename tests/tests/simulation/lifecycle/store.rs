//! A store of one run, which holds its writer to the rules.

use workflow_core::RunStatus;
use workflow_core::store::{Commit, Lease, Record};
use workflow_engine::journal::{Loaded, Replay, StreamEnd};
use workflow_engine::scheduler::Scheduler;

#[derive(Default)]
pub struct Store {
    pub status: Option<RunStatus>,
    pub lease: Option<Lease>,
    claims: u64,
    is_cut: bool,
    /// Whether the current lease has had its last commit.
    is_sealed: bool,
    journal: Vec<Record>,
    stream: Vec<Record>,
    checkpoint: Option<Record>,
    /// Follows the journal from its first record, and never uses a checkpoint.
    follower: Option<Replay>,
}

impl Store {
    pub fn claim(&mut self) -> Lease {
        (self.claims, self.is_sealed) = (self.claims + 1, false);
        self.lease.insert(Lease::new("run", self.claims)).clone()
    }

    pub fn commit(&mut self, commit: Commit) {
        assert!(!std::mem::replace(&mut self.is_sealed, commit.is_last), "a commit after the last");
        assert!(!commit.is_last || commit.status.is_finished(), "an unfinished run's commit is its last");
        let position = self.journal.last().map_or(0, |record| record.seq + 1);
        assert!(
            commit.follows.journal == position && commit.follows.stream <= self.next_seq(),
            "what a commit follows"
        );
        self.journal.retain(|record| record.seq >= commit.trim.journal);
        if let Some(record) = commit.journal {
            let follower = self.follower.get_or_insert_with(|| Replay::new(None).unwrap());
            follower.apply(&record).expect("the journal replays");
            self.journal.push(record);
        }
        if let Some(record) = commit.stream {
            assert!(record.seq >= self.next_seq(), "a stream item is written twice");
            self.stream.push(record);
        }
        if commit.trim.journal > 0 {
            let mut rest = Replay::new(None).unwrap();
            self.journal.iter().for_each(|record| rest.apply(record).expect("a trimmed journal replays"));
            assert_eq!(rest.finish().unwrap().run.tickets(), self.run().tickets());
        }
        // A paused run counts as running while its queues hold outdated entries, which the base of a cut leaves out.
        self.is_cut |= commit
            .checkpoint
            .as_ref()
            .is_some_and(|record| record.bytes.windows(6).any(|field| field == b"\"cut\":"));
        let statuses = (commit.status, self.run().status());
        let is_excused = self.is_cut && statuses == (RunStatus::Running, RunStatus::Waiting);
        assert!(statuses.0 == statuses.1 || is_excused, "the status of a commit: {statuses:?}");
        assert!(commit.checkpoint.is_some() || !commit.status.is_finished(), "a finished run needs a replay");
        (self.status, self.checkpoint) = (Some(commit.status), commit.checkpoint.or(self.checkpoint.take()));
    }

    /// The run as it would survive a crash.
    pub fn run(&self) -> Box<Scheduler> {
        self.follower.clone().expect("a journal").finish().unwrap().run
    }

    pub fn next_seq(&self) -> u64 {
        self.stream.last().map_or(0, |record| record.seq + 1)
    }

    /// Reads the run as a runtime does.
    pub fn load(&self) -> Loaded {
        let mut replay = Replay::new(self.checkpoint.as_ref()).unwrap();
        let from = replay.position();
        self.journal
            .iter()
            .filter(|record| record.seq >= from)
            .for_each(|record| replay.apply(record).unwrap());
        let loaded = replay.finish().unwrap();
        let mut end = StreamEnd::new(&loaded);
        let from = end.next_seq();
        self.stream.iter().filter(|record| record.seq >= from).for_each(|record| end.apply(record));
        assert_eq!((end.missing_entry(), end.finish()), (None, Ok(self.next_seq())), "the stream's end");
        loaded
    }
}
