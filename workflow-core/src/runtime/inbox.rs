//! The owner's side of a run's inbox: it takes what other processes have posted.

use std::sync::{Arc, Weak};
use std::task::Wake;
use std::time::Duration;

use tokio::sync::oneshot;
use workflow_engine::commands::Posted;
use workflow_engine::lifecycle::{Command, Input};

use super::live_run::{Inbox, LiveRun, Resources};
use crate::store::{SharedStore, Topic};

/// How many commands are read at a time, and so share a commit.
const PAGE: usize = 64;

/// How long to wait for a store that failed.
const RETRY_AFTER: Duration = Duration::from_millis(500);

/// It does not keep its run alive.
struct Doorbell(Weak<LiveRun>);

impl Wake for Doorbell {
    fn wake(self: Arc<Self>) {
        // The store may wake this under any lock, the run's own included.
        if let Some(run) = self.0.upgrade() {
            run.runtime.clone().spawn(run.read_inbox());
        }
    }
}

impl LiveRun {
    pub(super) fn shared_store(&self) -> Option<&dyn SharedStore> {
        self.config.store.as_ref()?.shared()
    }

    /// Has the run take the commands that are posted to it from now on.
    pub(super) fn open_inbox(self: &Arc<Self>, resources: &mut Resources) {
        let doorbell = || Arc::new(Doorbell(Arc::downgrade(self))).into();
        let subscription =
            self.shared_store().map(|store| store.subscribe(self.id(), Topic::Commands, doorbell()));
        resources.inbox = subscription
            .map(|_subscription| Box::new(Inbox { _subscription, rings: 0, taken: Box::default() }));
    }

    /// Takes commands until there are none. One task does so at a time, and only with the verdicts of its last page
    /// in the store, so no command is taken twice.
    pub(super) async fn read_inbox(self: Arc<Self>) {
        let ring = |inbox: &mut Box<Inbox>| (inbox.rings += 1, inbox.rings == 1).1;
        if !self.lock().resources.inbox.as_mut().is_some_and(ring) {
            return;
        }
        while let Some(store) = self.shared_store() {
            let look = |inbox: &Inbox| (inbox.rings, inbox.taken.clone());
            let Some((rings, taken)) = self.lock().resources.inbox.as_deref().map(look) else { return };
            let page = store.inbox(self.id(), PAGE).await.inspect_err(|error| {
                tracing::debug!(run_id = &**self.id(), %error, "a run's inbox could not be read");
            });
            let is_empty = page.as_ref().is_ok_and(Vec::is_empty);
            let mut page = page.unwrap_or_default();
            let numbers: Box<[u64]> = page.iter().map(|record| record.seq).collect();
            page.retain(|record| !taken.contains(&record.seq));
            let replies = self.update(|run| {
                let post = |record| {
                    let (caller, reply) = oneshot::channel();
                    let posted = Posted { record, graph: self.config.deployment.graph };
                    run.feed(Input::Command(Command::Posted(Box::new(posted)), caller));
                    reply
                };
                page.into_iter().map(post).collect::<Vec<_>>()
            });
            let mut all_taken = !replies.is_empty();
            for reply in replies {
                all_taken &= matches!(reply.await, Ok(Ok(())));
            }
            let has_more = !is_empty && (!all_taken || numbers.len() == PAGE);
            {
                let mut state = self.lock();
                let is_closed = state.lifecycle.phase().is_closed();
                let Some(inbox) = &mut state.resources.inbox else { return };
                if all_taken {
                    inbox.taken = numbers;
                }
                // A command that was posted since the read has rung, or is about to.
                if !has_more && inbox.rings == rings {
                    return inbox.rings = 0;
                } else if is_closed {
                    return;
                }
            }
            if !is_empty && !all_taken {
                tokio::time::sleep(RETRY_AFTER).await;
            }
        }
    }
}
