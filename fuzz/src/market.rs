//! What the fixtures' workflow lacks: a race, a settled join, a handler, outside events and a varied schema.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;
use tokio::time::sleep;
use workflow_core::prelude::*;
use workflow_core::store::MemoryStore;

#[data]
#[derive(Default)]
pub struct Sale {
    lots: u8,
    reserve: Option<f64>,
    #[serde(default)]
    notes: Vec<Note>,
}

#[event]
#[derive(Default)]
pub struct Note {
    text: String,
    urgent: bool,
    place: Option<(i8, u64)>,
    #[serde(default)]
    prices: BTreeMap<String, f32>,
    #[serde(default)]
    extra: Value,
}

#[event]
struct Lot(u8);
#[event]
struct Bidder(u8, u8);
#[event]
struct Bid(u8);
#[event]
struct Sold(u8);
#[event]
struct Paid;
#[event]
struct Takings(usize);
#[event]
struct Close;
impl Question for Close {
    type Answer = bool;
}

#[data]
#[derive(Default)]
struct Minutes {
    text: String,
    notes: Vec<Note>,
}

pub struct Market;

#[workflow]
impl Market {
    #[step(in_flight = 2)]
    async fn open(&self, sale: StartEvent<Sale>) -> (Vec<Lot>, InputRequired<Close>) {
        ((0..sale.lots.min(4)).map(Lot).collect(), InputRequired::new(Close))
    }

    #[step]
    async fn call(&self, Lot(lot): Lot) -> Vec<Bidder> {
        (0..4).map(|bidder| Bidder(lot, bidder)).collect()
    }

    #[step(workers = 3, timeout = "1s")]
    async fn bid(&self, Bidder(lot, bidder): Bidder) -> Result<Bid> {
        sleep(Duration::from_millis(100) * bidder.into()).await;
        if bidder == 0 { Err("no money".into()) } else { Ok(Bid(lot)) }
    }

    #[step]
    async fn hammer(&self, bids: First<Bid, 2>) -> Sold {
        Sold(bids.first().map_or(0, |bid| bid.0))
    }

    #[step]
    async fn pay(&self, Sold(lot): Sold, ctx: Context) -> Result<Paid> {
        if lot < 2 {
            return Err("declined".into());
        }
        ctx.sleep(Duration::from_secs(2) * lot.into()).await?;
        Ok(Paid)
    }

    #[step]
    async fn waive(&self, failed: Failed<Sold>) -> Result<Paid> {
        if failed.event.0 == 0 { Ok(Paid) } else { Err("not waived".into()) }
    }

    #[step(deadline = "6s")]
    async fn tally(&self, paid: Settled<Paid>) -> Takings {
        Takings(paid.ok.len())
    }

    #[step]
    async fn note(&self, External(note): External<Note>, minutes: &mut Minutes) {
        minutes.text += "A note was read to the room, and taken down. ";
        minutes.notes.push(note);
    }

    #[step]
    async fn close(&self, takings: Takings, reply: HumanResponse<Close>) -> Result<StopEvent<usize>> {
        if reply.answer { Ok(StopEvent(takings.0)) } else { Err("called off".into()) }
    }
}

/// A store with one whole run, `run`.
pub async fn recorded() -> MemoryStore {
    let store = MemoryStore::new();
    let runner = Runner::new(Market).store(store.clone());
    let run =
        runner.start_with(Sale { lots: 4, ..Sale::default() }, RunOptions::new().id("run")).await.unwrap();
    for _ in 0..2 {
        run.send(Note::default()).await.unwrap();
        sleep(Duration::from_secs(1)).await;
    }
    run.answer::<Close>(run.next_question().await.unwrap().id(), true).await.unwrap();
    run.await.unwrap();
    store
}
