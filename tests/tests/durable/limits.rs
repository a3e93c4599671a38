//! Stored values and forms at their limits, and far past them.

use std::error::Error;
use std::fmt;
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};
use workflow_core::prelude::*;
use workflow_core::store::{MemoryStore, RunQuery, StoreErrorKind};

use crate::scenario::{self, Witness};
use crate::support::*;
use crate::tape::Tape;

fn nested(levels: usize) -> Value {
    (0..levels).fold(Value::Null, |inner, _| Value::Array(vec![inner]))
}

#[event]
struct Deep(Value);
impl Question for Deep {
    type Answer = Value;
}

#[data]
#[derive(Default)]
struct Kept(Value);

/// Puts a value of so many levels in the place that its input names.
struct Burrow;

#[workflow]
impl Burrow {
    #[step]
    async fn dig(&self, start: StartEvent<(String, usize)>, kept: &mut Kept, ctx: Context) -> Result<Deep> {
        let value = |here: &str| nested(if start.0.0 == here || start.0.0 == "all" { start.0.1 } else { 0 });
        kept.0 = value("state");
        ctx.publish(Deep(value("published")));
        ctx.once("look", async { Ok(value("once")) }).await?;
        Ok(Deep(value("event")))
    }

    #[step]
    async fn put(&self, deep: Deep, ctx: Context) -> Result<StopEvent> {
        Ok(StopEvent(ctx.ask(deep).await?))
    }

    #[step]
    async fn note(&self, _: External<Deep>) {}
}

#[tokio::test(start_paused = true)]
async fn a_value_of_64_levels_is_stored_and_read_back() {
    let runner = Runner::new(Burrow).store(MemoryStore::new());
    let run = runner.start_with(("all".into(), 64), named("a")).await.unwrap();
    let open = run.next_question().await.unwrap();
    run.send(Deep(nested(64))).await.unwrap();
    let text = serde_json::to_string(&run.snapshot().await.unwrap()).unwrap();
    assert_eq!(serde_json::from_str::<Snapshot>(&text).unwrap().state::<Kept>().unwrap().0, nested(64));
    run.answer::<Deep>(open.id(), nested(64)).await.unwrap();
    run.await.unwrap();
    assert_eq!(runner.history("a").await.unwrap().replay().unwrap().state::<Kept>().unwrap().0, nested(64));
    assert_eq!(runner.attach("a").await.unwrap().await.unwrap(), nested(64));
}

#[tokio::test(start_paused = true)]
async fn a_deeper_value_is_refused_wherever_it_would_be_stored() {
    let runner = Runner::new(Burrow).store(MemoryStore::new());
    let too_deep = |error: &dyn Error| assert!(error.to_string().contains("64 levels"), "{error}");
    for levels in [65, 500] {
        for place in ["state", "published", "once", "event"] {
            too_deep(&soon(runner.run((place.into(), levels))).await.unwrap_err());
        }
        let run = runner.start((String::new(), 0));
        let id = run.next_question().await.unwrap().id();
        too_deep(&run.send(Deep(nested(levels))).await.unwrap_err());
        too_deep(&run.answer::<Deep>(id, nested(levels)).await.unwrap_err());
        too_deep(&run.answer_json(id, nested(levels)).await.unwrap_err());
        run.answer::<Deep>(id, Value::Null).await.unwrap();
        run.await.unwrap();
        let options = RunOptions::new().state(Kept(nested(levels)));
        too_deep(&runner.start_with((String::new(), 0), options).await.unwrap_err());
    }
}

/// Attaches to the fixture's run, with the JSON of its last journal record changed.
async fn attach_forged(mut tape: Tape, forge: impl FnOnce(Value) -> String) -> Result<(), RunError> {
    let store = MemoryStore::new();
    let record = tape.0.iter_mut().rev().find_map(|commit| commit.journal.as_mut()).unwrap();
    let json = serde_json::from_slice(record.bytes.splitn(3, |byte| *byte == b' ').last().unwrap()).unwrap();
    *record = seal(record.seq, forge(json).as_bytes());
    tape.play(&store, "run", "Order").await;
    scenario::runner(&Witness::absent()).store(store).attach("run").await.map(drop)
}

#[tokio::test(start_paused = true)]
async fn stored_json_nested_100_000_deep_is_refused() {
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    let bury = |json: Value| json.to_string().replacen(r#""value":"#, &format!(r#""value":{deep},"x":"#), 1);
    let error = serde_json::from_str::<Snapshot>(&bury(crate::formats::snapshots().remove(1))).unwrap_err();
    assert!(error.to_string().contains("recursion limit"), "{error}");
    let error = attach_forged(Tape::load("order.records").first(1), bury).await.unwrap_err();
    assert!(error.to_string().contains("recursion limit"), "{error}");
}

/// Each change is shallow as JSON, but starts where the last one ended.
#[tokio::test(start_paused = true)]
async fn changes_cannot_pile_up_a_state_of_any_depth() {
    let tape = Tape::load("order.records");
    let writes_state = |bytes: &[u8]| str::from_utf8(bytes).unwrap().contains(r#""state":[["#);
    let at = tape.0.iter().position(|commit| commit.journal.iter().any(|record| writes_state(&record.bytes)));
    let attached = attach_forged(tape.first(at.unwrap() + 1), |mut json| {
        let mut entries = json["entries"].as_array_mut().unwrap().iter_mut();
        *entries.find_map(|entry| entry["input"].get_mut("state")).unwrap() = "changes".into();
        let change = |n: usize| format!(r#"[{:?},{{"set":{}}}]"#, vec![0; 100 * n], nested(100));
        json.to_string()
            .replace(r#""changes""#, &format!("[{}]", Vec::from_iter((0..200).map(change)).join(",")))
    });
    assert_eq!(store_error(attached.await), StoreErrorKind::Unreadable);
}

#[tokio::test(start_paused = true)]
async fn a_run_id_has_at_most_255_bytes() {
    let (_, runner) = Job::on(&MemoryStore::new());
    assert_eq!(runner.start_with(1, named("a".repeat(255))).await.unwrap().await.unwrap(), 1);
    for id in ["a".repeat(256), "é".repeat(128), "a".repeat(10 << 20)] {
        let error = runner.start_with(1, named(id)).await.unwrap_err().to_string();
        assert!(error.contains("255") && error.len() < 1_000, "{error:.300}");
    }
}

#[test]
fn an_error_keeps_32_causes() {
    #[derive(Debug)]
    struct Circular;
    impl fmt::Display for Circular {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("again")
        }
    }
    impl Error for Circular {
        fn source(&self) -> Option<&(dyn Error + 'static)> {
            Some(&Circular)
        }
    }
    let causes = |json| {
        let error: StepError = serde_json::from_value(json).unwrap();
        std::iter::successors(error.source(), |cause| (*cause).source()).count()
    };
    let mut json = json!(StepError::new(Circular));
    assert_eq!(causes(json.clone()), 32);
    json["cause"] = json!(vec!["again"; 100_000]);
    assert_eq!(causes(json), 32);
}

#[event]
struct Layer<const N: u8>(u32);

/// Each child lies eight batches, and so nine levels, below its parent.
struct Onion(Arc<OnceLock<Runner<Onion>>>);

/// Puts an onion one level further down.
struct Skin(Runner<Onion>);

#[workflow]
impl Skin {
    #[step]
    async fn wrap(&self, children: StartEvent<u32>, ctx: Context) -> Result<StopEvent<()>> {
        Ok(StopEvent(ctx.child(&self.0, *children).await?))
    }
}

#[workflow]
impl Onion {
    #[step]
    async fn one(&self, children: StartEvent<u32>) -> Vec<Layer<1>> {
        vec![Layer(*children)]
    }
    #[step]
    async fn two(&self, outer: Layer<1>) -> Vec<Layer<2>> {
        vec![Layer(outer.0)]
    }
    #[step]
    async fn three(&self, outer: Layer<2>) -> Vec<Layer<3>> {
        vec![Layer(outer.0)]
    }
    #[step]
    async fn four(&self, outer: Layer<3>) -> Vec<Layer<4>> {
        vec![Layer(outer.0)]
    }
    #[step]
    async fn five(&self, outer: Layer<4>) -> Vec<Layer<5>> {
        vec![Layer(outer.0)]
    }
    #[step]
    async fn six(&self, outer: Layer<5>) -> Vec<Layer<6>> {
        vec![Layer(outer.0)]
    }
    #[step]
    async fn seven(&self, outer: Layer<6>) -> Vec<Layer<7>> {
        vec![Layer(outer.0)]
    }
    #[step]
    async fn eight(&self, outer: Layer<7>) -> Vec<Layer<8>> {
        vec![Layer(outer.0)]
    }
    #[step]
    async fn core(&self, Layer(children): Layer<8>, ctx: Context) -> Result<StopEvent<()>> {
        match children {
            0 if ctx.ask(Finish).await? => {}
            0 => ctx.child(self.0.get().unwrap(), 0).await?,
            _ => ctx.child(self.0.get().unwrap(), children - 1).await?,
        }
        Ok(StopEvent(()))
    }
}

#[tokio::test(start_paused = true)]
async fn batches_and_children_nest_512_levels() {
    let cell = Arc::new(OnceLock::new());
    let onion = cell.get_or_init(|| Runner::new(Onion(cell.clone())));
    let run = onion.start(56);
    run.next_question().await.unwrap();
    let snapshot = run.snapshot().await.unwrap();
    run.cancel().await;
    let resume = async |finish| {
        let run = onion.resume(snapshot.clone()).unwrap();
        run.answer::<Finish>(run.next_question().await.unwrap().id(), finish).await.unwrap();
        soon(run).await
    };
    let too_deep = |error: RunError| assert!(error.to_string().contains("only 512 levels"), "{error}");
    resume(true).await.unwrap();
    too_deep(resume(false).await.unwrap_err());

    // The 513th level is a child in one run, and a batch in the other. Either stays readable.
    let onion = onion.clone().store(MemoryStore::new());
    too_deep(soon(onion.start_with(57, named("child")).await.unwrap()).await.unwrap_err());
    too_deep(soon(onion.retry("child").await.unwrap()).await.unwrap_err());
    let skin = Runner::new(Skin(onion)).store(MemoryStore::new());
    too_deep(soon(skin.start_with(56, named("batch")).await.unwrap()).await.unwrap_err());
    too_deep(soon(skin.retry("batch").await.unwrap()).await.unwrap_err());
}

#[tokio::test(start_paused = true)]
async fn a_listing_has_100_runs_unless_it_asks_for_more() {
    let (_, runner) = Job::on(&MemoryStore::new());
    for _ in 0..101 {
        runner.run(0).await.unwrap();
    }
    let page = runner.list(RunQuery::new()).await.unwrap();
    assert_eq!((page.len(), runner.list(RunQuery::new().after(&page[99])).await.unwrap().len()), (100, 1));
    assert_eq!(runner.list(RunQuery::new().limit(usize::MAX)).await.unwrap().len(), 101);
}
