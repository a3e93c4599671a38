//! Workers in processes of their own: this test program, started again.

use std::fs::File;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::NamedTempFile;
use workflow_core::AnyRunner;
use workflow_core::prelude::*;
use workflow_temporal::Config;

use crate::support::{self, Server};
use crate::workflows::{CheckedSquares, Desk, Squares};

pub fn config(address: &str) -> Config {
    Config::new().address(address).heartbeat_timeout(Duration::from_secs(5))
}

#[workflow_core::data]
#[derive(Default)]
pub struct Role {
    pub upgraded: bool,
    pub hang_after: Option<u32>,
}

pub struct WorkerProcess {
    process: Child,
    log: NamedTempFile,
    gate: NamedTempFile,
}

impl WorkerProcess {
    pub fn start(server: &Server, role: Role) -> Self {
        let (log, gate) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let process = Command::new(std::env::current_exe().unwrap())
            .args(["--ignored", "--exact", "--nocapture", "a_run_outlives_a_killed_worker"])
            .env(
                "FAILOVER_WORKER",
                serde_json::to_string(&(server.address(), log.path(), gate.path(), role)).unwrap(),
            )
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn();
        Self { process: process.unwrap(), log, gate }
    }

    /// The items that it has begun.
    pub fn items(&self) -> Vec<u64> {
        std::fs::read_to_string(&self.log).unwrap().lines().map(|line| line.parse().unwrap()).collect()
    }

    pub async fn until_begun(&self, count: usize) {
        while self.items().len() < count {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Lets the items that hang go on.
    pub fn open_gate(&self) {
        std::fs::write(&self.gate, "open").unwrap();
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    /// Closes its input, which is its signal to shut down.
    pub fn shut_down(&mut self) {
        assert!(self.process.wait().unwrap().success());
    }
}

impl Drop for WorkerProcess {
    fn drop(&mut self) {
        self.kill();
    }
}

/// In a worker's process, works until told to shut down, and exits.
pub fn work_if_worker() {
    let Ok(orders) = std::env::var("FAILOVER_WORKER") else { return };
    let (address, log, gate, role): (String, String, String, Role) = serde_json::from_str(&orders).unwrap();
    let log = Some(File::options().append(true).open(log).unwrap());
    let desk =
        Desk { log, gate: Some(File::open(gate).unwrap()), hang_after: role.hang_after, ..Desk::default() };
    let runner = if role.upgraded {
        AnyRunner::from(Runner::new(CheckedSquares(desk)))
    } else {
        AnyRunner::from(Runner::new(Squares(desk)))
    };
    support::play(Duration::MAX, async {
        let worker = support::connect(config(&address)).await.worker().workflow(&runner);
        let closed = tokio::task::spawn_blocking(|| std::io::stdin().lines().count());
        let worker = worker.max_calls(4).grace(Duration::from_secs(1));
        worker.run_until(async { drop(closed.await) }).await.unwrap();
    });
    std::process::exit(0);
}
