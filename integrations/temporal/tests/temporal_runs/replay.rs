//! Runs that are under way must survive an upgrade of this library, so committed histories must replay.
//!
//! To record a new pair, set `SAVE_HISTORIES` to a directory. Keep the old ones.

use std::time::Duration;

use workflow_core::prelude::*;
use workflow_temporal::replay;

use crate::harness::{cases, start};
use crate::remote::{Approval, Approve};

cases!(a_fresh_history_replays);

#[event]
struct Part(u32);
#[event]
struct Done(u32);

struct Everything;

#[workflow]
impl Everything {
    #[step]
    async fn open(&self, count: StartEvent<u32>, parts: Emitter<Part>) {
        for part in 0..count.0 {
            parts.emit(Part(part)).await;
        }
    }

    #[step(attempts = 2, backoff = "10ms")]
    async fn work(&self, part: Part, ctx: Context) -> Result<Done> {
        ctx.publish(part.clone());
        match part.0 {
            0 => std::future::pending().await,
            1 if ctx.attempt() == 1 => Err("once more".into()),
            _ => Ok(Done(ctx.once("double", async { Ok(part.0 * 2) }).await?)),
        }
    }

    #[step]
    async fn finish(&self, done: First<Done, 2>, ctx: Context) -> Result<StopEvent<String>> {
        ctx.sleep(Duration::from_millis(10)).await?;
        let sum: u32 = done.iter().map(|done| done.0).sum();
        Ok(StopEvent(ctx.child(&Runner::new(Approval), sum.to_string()).await?))
    }
}

async fn a_fresh_history_replays() {
    let run = start(Runner::new(Everything), 3).await;
    let question = run.next_question().await.unwrap();
    let waiting = run.run.export_history().await.unwrap();
    run.answer::<Approve>(question.id(), true).await.unwrap();
    assert_eq!(run.result().await.unwrap(), "6");
    for (name, history) in [("waiting", waiting), ("finished", run.run.export_history().await.unwrap())] {
        replay(&history).await.unwrap();
        if let Some(directory) = std::env::var_os("SAVE_HISTORIES") {
            std::fs::write(std::path::Path::new(&directory).join(format!("{name}.json")), history).unwrap();
        }
    }
}

#[tokio::test]
async fn the_committed_histories_replay_and_a_changed_one_does_not() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/histories")).unwrap();
    let histories: Vec<_> =
        files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    for history in &histories {
        replay(history.as_bytes()).await.unwrap();
    }
    let with_step = histories.iter().find(|history| history.contains(r#""Approval/decide""#)).unwrap();
    let changed = with_step.replace(r#""Approval/decide""#, r#""Approval/other""#);
    assert!(replay(changed.as_bytes()).await.is_err());
}
