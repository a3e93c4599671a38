//! A Temporal server of the test's own, from `temporal` on PATH.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use workflow_core::StreamItem;
use workflow_temporal::{Config, RemoteEvents, Temporal};

/// Ends the server when its input closes, which it also does if the test process dies.
const LEASH: &str = r#"temporal "$@" & read -r _; kill -9 $!; wait"#;

/// Runs a shell script that starts `temporal`, free of any cap on this process's memory.
fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!(r#"ulimit -S -d "$(ulimit -H -d)"; {script}"#), "sh"]);
    command.env("TEMPORAL_VERSION_CHECK_DISABLED", "1");
    command
}

const SETTINGS: [&str; 4] = [
    "frontend.enableServerVersionCheck=false",
    // By default a step waits up to 50 ms for each of its two tasks, and a timer is up to 1 s late.
    "history.transferProcessorMaxPollRPS=1000",
    "history.timerProcessorMaxPollRPS=1000",
    r#"history.timerProcessorMaxTimeShift="20ms""#,
];

pub struct Server {
    port: u16,
    /// Where it keeps its data; without one, in memory.
    directory: Option<TempDir>,
    settings: Vec<String>,
    process: Option<Child>,
}

impl Server {
    pub fn start(directory: Option<TempDir>, settings: &[&str]) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let settings = SETTINGS.iter().chain(settings).map(ToString::to_string).collect();
        let mut server = Self { port, directory, settings, process: None };
        server.launch();
        server
    }

    pub fn launch(&mut self) {
        Command::new("temporal").arg("--version").output().expect("`temporal` must be on PATH");
        let mut command = shell(LEASH);
        command.args([
            "server",
            "start-dev",
            "--headless",
            "--ip",
            "127.0.0.1",
            "--port",
            &self.port.to_string(),
        ]);
        // Trades memory for the CPU that its garbage collector takes.
        command.env("GOGC", "400");
        if let Some(directory) = &self.directory {
            command.arg("--db-filename").arg(directory.path().join("temporal.db"));
        }
        command.args(self.settings.iter().flat_map(|setting| ["--dynamic-config-value", setting]));
        self.process =
            Some(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        let began = Instant::now();
        while TcpStream::connect(self.address()).is_err() {
            assert!(began.elapsed() < Duration::from_secs(120), "the Temporal server did not start");
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.wait().unwrap();
        }
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Runs the `temporal` command against this server, and gives its output.
    pub fn cli(&self, args: &[&str]) -> String {
        let output =
            shell(r#"temporal "$@""#).args(args).args(["--address", &self.address()]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Waits for a server that listens but has yet to make its namespace.
pub async fn connect(config: Config) -> Temporal {
    let filter = tracing_subscriber::EnvFilter::from_default_env();
    let _ = tracing_subscriber::fmt().with_env_filter(filter).with_test_writer().try_init();
    let began = Instant::now();
    loop {
        match Temporal::connect(config.clone()).await {
            Ok(temporal) => return temporal,
            Err(error) => assert!(began.elapsed() < Duration::from_secs(60), "{error}"),
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// Reads a stream to its end, and checks that no number is missing or repeated.
pub async fn read(mut events: RemoteEvents) -> Vec<StreamItem> {
    let mut items = Vec::<StreamItem>::new();
    while let Some(item) = events.next().await {
        let item = item.unwrap();
        assert!(
            item.missed().is_none() && items.last().is_none_or(|last| last.seq() + 1 == item.seq()),
            "{item:?}"
        );
        items.push(item);
    }
    items
}

/// Runs a test, which fails rather than hangs.
pub fn play(limit: Duration, test: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(limit, test).await.expect("the test hangs") });
}
