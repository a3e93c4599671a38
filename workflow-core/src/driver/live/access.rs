//! How a handle looks at a run or changes it, whether that is in memory or only in its store.

use std::sync::Arc;

use super::journal::load::load;
use super::shared::{Shared, Turn};
use crate::scheduler::{RunError, Scheduler};

impl Shared {
    /// Looks at the run, and returns once what was seen is durable. An unloaded run stays unloaded.
    pub async fn read<T>(&self, look: impl FnOnce(&Scheduler) -> T) -> Result<T, RunError> {
        let seen = {
            let core = self.lock();
            match (core.scheduler.as_deref(), &core.durable) {
                (Some(run), durable) => Ok((look(run), durable.as_ref().map(|durable| durable.mark()))),
                (None, Some(durable)) => Err((durable.store.clone(), look)),
                // It never began.
                (None, None) => {
                    return Err(core
                        .closing
                        .as_ref()
                        .and_then(|outcome| outcome.payload().err())
                        .unwrap_or(RunError::Stopped));
                }
            }
        };
        match seen {
            Ok((seen, mark)) => self.written(mark).await.map(|()| seen),
            Err((store, look)) => Ok(look(&load(&*store, self.id()).await?.run)),
        }
    }

    /// Changes the run, loading it first if need be, and returns once the change is durable.
    pub async fn submit<T>(self: &Arc<Self>, change: impl FnOnce(&mut Turn<'_>) -> T) -> Result<T, RunError> {
        let mut change = Some(change);
        loop {
            let done = self.turn(|turn| {
                let change =
                    change.take_if(|_| turn.core.scheduler.is_some() || turn.core.durable.is_none())?;
                Some((change(turn), turn.core.durable.as_ref().map(|durable| durable.mark())))
            });
            match done {
                Some((result, mark)) => return self.written(mark).await.map(|()| result),
                None => self.load().await?,
            }
        }
    }
}
