//! The figures in docs/choosing.md. Each is the median of three runs.

use std::process::Stdio;
use std::time::{Duration, Instant};

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use workflow_core::prelude::*;
use workflow_sqlite::SqliteStore;
use workflow_temporal::{Config, Temporal};

/// The command of the workers that it starts.
pub const WORKER: &str = "measured-worker";

const STEPS: u32 = 100;
const ITEMS: u32 = 100;
const CALLS: usize = 4;

#[event]
struct Left(u32);

struct Chain;

#[workflow]
impl Chain {
    #[step]
    async fn open(&self, steps: StartEvent<u32>) -> Left {
        Left(steps.0 - 1)
    }

    #[step]
    async fn count(&self, left: Left) -> OneOf<Left, StopEvent<()>> {
        if left.0 > 1 { OneOf::new(Left(left.0 - 1)) } else { OneOf::new(StopEvent(())) }
    }
}

#[event]
struct Wait(Duration);
#[event]
struct Waited;

struct FanOut;

#[workflow]
impl FanOut {
    #[step]
    async fn open(&self, each: StartEvent<Duration>) -> Vec<Wait> {
        vec![Wait(each.0); ITEMS as usize]
    }

    #[step(workers = ITEMS)]
    async fn wait(&self, wait: Wait) -> Waited {
        tokio::time::sleep(wait.0).await;
        Waited
    }

    #[step]
    async fn join(&self, _: Vec<Waited>) -> StopEvent<()> {
        StopEvent(())
    }
}

/// Works until its input closes.
pub async fn work() -> Result<()> {
    let worker = Temporal::connect(Config::from_env()?).await?.worker().max_calls(CALLS);
    let worker = worker.workflow(&Runner::new(Chain)).workflow(&Runner::new(FanOut));
    println!("up");
    let closed = tokio::task::spawn_blocking(|| std::io::stdin().lines().count());
    Ok(worker.run_until(async { drop(closed.await) }).await?)
}

async fn start_worker(queue: &str) -> Result<Child> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(WORKER).env("TEMPORAL_TASK_QUEUE", queue).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut worker = command.kill_on_drop(true).spawn()?;
    let output = worker.stdout.take().ok_or("the worker has no output")?;
    BufReader::new(output).lines().next_line().await?.ok_or("the worker did not start")?;
    Ok(worker)
}

async fn median(run: impl AsyncFn() -> Result<(), RunError>) -> Result<Duration> {
    let mut times = Vec::new();
    for _ in 0..3 {
        let began = Instant::now();
        run().await?;
        times.push(began.elapsed());
    }
    times.sort();
    Ok(times[1])
}

pub async fn run() -> Result<()> {
    let queue = format!("measure-{}", fastrand::u32(..));
    let temporal = Temporal::connect(Config::from_env()?.task_queue(&queue)).await?;
    let directory = tempfile::tempdir()?;
    let memory = Runner::new(Chain);
    let sqlite = Runner::new(Chain).store(SqliteStore::open(directory.path().join("runs.db"))?);
    let mut workers = vec![start_worker(&queue).await?];
    let (chain, fan_out) = (temporal.client(&memory), temporal.client(&Runner::new(FanOut)));

    println!("One empty step, in a chain of {STEPS}:");
    println!("  memory    {:.1?}", median(async || memory.run(STEPS).await).await? / STEPS);
    println!("  SQLite    {:.1?}", median(async || sqlite.run(STEPS).await).await? / STEPS);
    println!("  Temporal  {:.1?}", median(async || chain.run(STEPS).await).await? / STEPS);

    println!("Calls a second, in a fan-out of {ITEMS} over workers that take {CALLS} calls at once:");
    for count in 1..=2 {
        if count > workers.len() {
            workers.push(start_worker(&queue).await?);
        }
        for each in [Duration::ZERO, Duration::from_millis(250)] {
            let took = median(async || fan_out.run(each).await).await?;
            println!(
                "  {count} worker(s), steps that wait {each:?}: {:.1}",
                f64::from(ITEMS) / took.as_secs_f64()
            );
        }
    }
    Ok(())
}
