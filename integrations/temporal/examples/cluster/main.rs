//! Counts primes on a fleet. Start some workers, start a run, and kill a worker while it goes.

mod measure;

use std::process::ExitCode;

use lexopt::prelude::*;
use workflow_core::prelude::*;
use workflow_temporal::{Config, Temporal};

const HELP: &str = "\
Counts primes on a fleet of workers. Kill any of them, and the others finish its work.
It needs a Temporal server, such as `temporal server start-dev`.

Usage: cargo run -p workflow-temporal --example cluster -- COMMAND [OPTIONS]

  worker              works until Ctrl-C
    --calls N         how many calls at once [default: 4]
  start               starts a run, or attaches to the one with its id, and follows it
    --millions N      counts below N million, one call for each million [default: 10]
    --id ID           [default: random]
  measure             times a step in memory, on SQLite and on Temporal, and one worker against two

TEMPORAL_ADDRESS [default: 127.0.0.1:7233], TEMPORAL_NAMESPACE, TEMPORAL_TASK_QUEUE, TEMPORAL_TLS and
TEMPORAL_API_KEY say where Temporal is.
";

const MILLION: u64 = 1_000_000;

#[event]
struct Million(u64);

#[event]
struct Counted {
    million: u64,
    primes: u64,
    worker: u32,
}

/// Nothing in it knows of Temporal: `Primes.run(10)` runs it in memory.
struct Primes;

#[workflow(publishes(Counted))]
impl Primes {
    #[step]
    async fn split(&self, millions: StartEvent<u16>) -> Vec<Million> {
        (0..millions.0.into()).map(Million).collect()
    }

    #[step(workers = 64)]
    fn count(&self, Million(million): Million, ctx: Context) -> Counted {
        let is_prime = |n: &u64| *n > 1 && (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor));
        let primes = (million * MILLION..(million + 1) * MILLION).filter(is_prime).count() as u64;
        let counted = Counted { million, primes, worker: std::process::id() };
        ctx.publish(counted.clone());
        counted
    }

    #[step]
    async fn add(&self, counts: Vec<Counted>) -> StopEvent<u64> {
        StopEvent(counts.iter().map(|counted| counted.primes).sum())
    }
}

async fn work(calls: usize) -> Result<()> {
    let temporal = Temporal::connect(Config::from_env()?).await?;
    println!("Worker {} is up.", std::process::id());
    let worker = temporal.worker().workflow(&Runner::new(Primes)).max_calls(calls);
    Ok(worker.run_until(async { drop(tokio::signal::ctrl_c().await) }).await?)
}

async fn start(millions: u16, id: Option<String>) -> Result<()> {
    let client = Temporal::connect(Config::from_env()?).await?.client(&Runner::new(Primes));
    let run = match client.start_with(millions, id.into_iter().fold(RunOptions::new(), RunOptions::id)).await
    {
        Err(RunError::IdTaken { id, .. }) => client.attach(&id).await?,
        started => started?,
    };
    println!("Following run {}. It goes on while any worker is up, with or without this process.", run.id());
    let mut events = run.events();
    while let Some(item) = events.next().await {
        if let Some(Counted { million, primes, worker }) = item?.get() {
            println!("worker {worker}: {primes} primes between {million} and {} million", million + 1);
        }
    }
    println!("{} primes in all", run.await?);
    Ok(())
}

async fn command() -> Result<()> {
    let (mut command, mut calls, mut millions, mut id) = (String::new(), 4, 10, None);
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        match (argument, &*command) {
            (Short('h') | Long("help"), _) => {
                print!("{HELP}");
                return Ok(());
            }
            (Value(name), "") => command = name.string()?,
            (Long("calls"), "worker") => calls = parser.value()?.parse()?,
            (Long("millions"), "start") => millions = parser.value()?.parse()?,
            (Long("id"), "start") => id = Some(parser.value()?.string()?),
            (argument, _) => return Err(argument.unexpected().into()),
        }
    }
    match &*command {
        "worker" => work(calls).await,
        "start" => start(millions, id).await,
        "measure" => measure::run().await,
        measure::WORKER => measure::work().await,
        _ => Err("the command must be `worker`, `start` or `measure`; see --help".into()),
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    match command().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
