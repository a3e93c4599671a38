//! Reading a run's stream.

use std::collections::VecDeque;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use workflow_engine::ext::StreamItemExt;
use workflow_engine::scheduler::{ItemKind, Outcome, StreamItem};

use super::sync_future::SyncFuture;
use crate::runtime::store_reads::{self, PageSize, StoredItems};
use crate::runtime::{LiveRun, State, clock};

/// How many items a reader takes from memory at a time, and so the most that a stalled one holds.
const BATCH: usize = 64;

/// Reads a run's stream, which ends with exactly one item that has an [`outcome`](StreamItem::outcome).
///
/// It also implements `futures::Stream`. Dropping it does not affect the run.
#[must_use = "it reads nothing until `next` is called"]
pub struct Events {
    run: Arc<LiveRun>,
    next_seq: u64,
    buffer: VecDeque<StreamItem>,
    fetch: Option<SyncFuture<(VecDeque<StreamItem>, PageSize)>>,
    page: PageSize,
    done: bool,
}

impl Events {
    pub(super) fn new(run: Arc<LiveRun>, next_seq: u64) -> Self {
        Self {
            run,
            next_seq,
            buffer: VecDeque::new(),
            fetch: None,
            page: PageSize::FIRST_OF_A_STREAM,
            done: false,
        }
    }

    /// The next item; `None` after the final one.
    ///
    /// # Cancel safety
    /// Dropping the future loses nothing: the next call gives the item that it would have.
    pub async fn next(&mut self) -> Option<StreamItem> {
        poll_fn(|cx| futures_core::Stream::poll_next(Pin::new(self), cx)).await
    }
}

impl futures_core::Stream for Events {
    type Item = StreamItem;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<StreamItem>> {
        let this = self.get_mut();
        if this.buffer.is_empty() && !this.done {
            let fetch = this.fetch.get_or_insert_with(|| {
                let (run, from, mut page) = (this.run.clone(), this.next_seq, this.page);
                SyncFuture::new(async move { (fetch(run, from, &mut page).await, page) })
            });
            (this.buffer, this.page) = ready!(fetch.poll(cx));
            this.fetch = None;
            this.done = this.buffer.back().is_none_or(|last| last.outcome().is_some());
            this.next_seq = this.buffer.back().map_or(this.next_seq, |last| last.seq() + 1);
        }
        Poll::Ready(this.buffer.pop_front())
    }
}

enum Found {
    Items(VecDeque<StreamItem>),
    /// Those before `first` have left memory. `last` says whether the final item is among them.
    Behind {
        first: u64,
        last: bool,
    },
}

/// Waits for items from `from` on. None means that there will be no more.
async fn fetch(run: Arc<LiveRun>, mut from: u64, page: &mut PageSize) -> VecDeque<StreamItem> {
    tokio::task::coop::consume_budget().await;
    loop {
        let found = run.until(|State { lifecycle, resources, .. }| {
            let (tail, ended) = (&resources.stream_tail, lifecycle.outcome().is_some());
            let (next_seq, first) = (lifecycle.next_seq(), tail.first_seq(lifecycle.next_seq()));
            match tail.read(from, next_seq, BATCH) {
                Some(unread) => (!unread.is_empty() || ended).then_some(Found::Items(unread)),
                None => Some(Found::Behind { first, last: ended && first == next_seq }),
            }
        });
        let made_up = |seq, kind| [StreamItem::new(seq, clock::now(), None, kind)].into();
        match (found.await, &run.config.store) {
            (Found::Items(items), _) => return items,
            (Found::Behind { first, .. }, None) => return made_up(first - 1, ItemKind::Missed(first - from)),
            (Found::Behind { first, last }, Some(store)) => {
                let read = store_reads::stream_items(&**store, run.id(), from..first, page).await;
                match run.check_is_in_store().await.and(read) {
                    Ok(StoredItems::TrimmedBelow(start)) => {
                        return made_up(start - 1, ItemKind::Missed(start - from));
                    }
                    Ok(StoredItems::Found(mut items)) => {
                        from = items.back().map_or(first, |item| item.seq() + 1);
                        // A run that was retried has gone on past its earlier end.
                        items.retain(|item| item.outcome().is_none() || (last && item.seq() + 1 == first));
                        if !items.is_empty() {
                            return items;
                        }
                    }
                    Err(error) => return made_up(from, ItemKind::Ended(Outcome::Failed(error))),
                }
            }
        }
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").field("run_id", self.run.id()).finish_non_exhaustive()
    }
}
