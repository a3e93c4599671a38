//! What `verbose` prints, and the `tracing` spans. Both are process-wide, so each test runs itself again alone.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, Mutex};

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing_subscriber::layer::{Context as Spans, Layer, SubscriberExt};
use tracing_subscriber::registry::Registry;

use super::*;

/// Runs this test in a process of its own and gives its stderr; in that process, gives `None`.
fn rerun_alone(test: &str) -> Option<String> {
    if std::env::var_os("BEHAVIOUR_ALONE").is_some() {
        return None;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", &format!("local::observing::{test}")]).env("BEHAVIOUR_ALONE", "1");
    let output = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(stdout.contains("1 passed"), "{stdout}");
    Some(String::from_utf8(output.stderr).unwrap())
}

struct Order(Runner<Poll>);

#[workflow]
impl Order {
    #[step(retry = RetryPolicy::new())]
    async fn fetch(&self, _: StartEvent<()>, ctx: Context) -> Result<Vec<Item>> {
        if ctx.attempt() == 1 { Err("down\x1b[2J".into()) } else { Ok(vec![Item(0); 2]) }
    }
    #[step]
    fn count(&self, items: Vec<Item>) -> Done {
        let _own = tracing::info_span!("own").entered();
        Done(items.len() as u32)
    }
    #[step]
    async fn confirm(&self, done: Done, ctx: Context) -> Result<StopEvent<u32>> {
        Ok(StopEvent(ctx.child(&self.0, done.0).await?))
    }
}

async fn order(verbose: bool) {
    let test = RunTest::with_runner(Runner::new(Order(Runner::new(Poll))).verbose(verbose));
    test.options(RunOptions::new().id("r1")).answer::<Rate>(1).run(()).await.result().unwrap();
}

#[tokio::test(start_paused = true)]
async fn verbose_prints_each_step_on_stderr() {
    let Some(stderr) = rerun_alone("verbose_prints_each_step_on_stderr") else {
        order(false).await;
        order(true).await;
        Runner::new(Nap(Default::default())).verbose(true).run(1).await.unwrap();
        return;
    };
    let expected = [
        "[Order r1] fetch <- StartEvent",
        "fetch failed, again in 5.0s: down [2J",
        "fetch <- StartEvent (attempt 2)",
        "fetch -> 2 x Item",
        "count <- 2 x Item",
        "count -> Done",
        "confirm <- Done",
        "Poll/put <- StartEvent",
        "Poll/put asks Rate",
        "answered",
        "Poll/put -> StopEvent",
        "confirm -> StopEvent",
        "[Order r1] completed",
        "nap <- StartEvent",
        "nap -> StopEvent",
        "completed",
    ];
    assert_eq!(stderr.lines().count(), expected.len(), "{stderr}");
    stderr
        .lines()
        .zip(expected)
        .for_each(|(line, part)| assert!(line.contains(part), "no `{part}` in: {line}"));
}

#[derive(Default)]
struct Fields(BTreeMap<&'static str, String>);

impl tracing::field::Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.0.insert(field.name(), format!("{value:?}").replace('"', ""));
    }
}

/// Notes each span as it closes: its path from the root, and some of its fields.
#[derive(Clone, Default)]
struct Closed(Arc<Mutex<Vec<String>>>);

impl Layer<Registry> for Closed {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, spans: Spans<'_, Registry>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        spans.span(id).unwrap().extensions_mut().insert(fields);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, spans: Spans<'_, Registry>) {
        values.record(spans.span(id).unwrap().extensions_mut().get_mut::<Fields>().unwrap());
    }

    fn on_close(&self, id: Id, spans: Spans<'_, Registry>) {
        let span = spans.span(&id).unwrap();
        let names = span.scope().from_root().map(|span| {
            let extensions = span.extensions();
            extensions.get::<Fields>().unwrap().0.get("step").cloned().unwrap_or(span.name().into())
        });
        let mut line = names.collect::<Vec<_>>().join("/");
        for key in ["workflow", "run_id", "attempt", "outcome", "otel.status_code"] {
            line.extend(
                span.extensions().get::<Fields>().unwrap().0.get(key).map(|value| format!(" {value}")),
            );
        }
        self.0.lock().unwrap().push(line);
    }
}

#[tokio::test(start_paused = true)]
async fn runs_and_attempts_have_nested_spans() {
    if rerun_alone("runs_and_attempts_have_nested_spans").is_some() {
        return;
    }
    let closed = Closed::default();
    tracing::subscriber::set_global_default(Registry::default().with(closed.clone())).unwrap();
    tracing::Instrument::instrument(order(false), tracing::info_span!("request")).await;
    let expected = [
        "request/workflow.run/fetch Order 1 ERROR",
        "request/workflow.run/fetch Order 2",
        "request/workflow.run/count/own",
        "request/workflow.run/count Order 1",
        "request/workflow.run/confirm/put Poll 1",
        "request/workflow.run/confirm Order 1",
        "request/workflow.run Order r1 completed",
        "request",
    ];
    assert_eq!(*closed.0.lock().unwrap(), expected);
}
