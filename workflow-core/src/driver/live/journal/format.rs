//! The bytes of journal, stream and checkpoint records: `<version> <checksum> <JSON>`.

use std::borrow::Cow;
use std::fmt::Write;
use std::hash::Hasher;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use siphasher::sip::SipHasher13;

use super::patch::{self, Change};
use crate::event::{Payload, PayloadError};
use crate::scheduler::{Action, Detail, Ending, Input, Report, Scheduler, Time};
use crate::store::Record;

/// The version that this build writes, and the newest that it reads.
const FORMAT: u32 = 1;

pub type Encoded = Vec<u8>;

/// Room for a usual entry or two, so that a buffer seldom has to grow.
pub const BUFFER: usize = 512;

/// One step of a run's history.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry<'a> {
    /// The whole state.
    Base { at: Time, run: Box<Cow<'a, Scheduler>> },
    /// An input. A state that it commits is kept apart, as its difference from the one before.
    Input {
        at: Time,
        input: Cow<'a, Input>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        state: Option<Vec<Change>>,
    },
}

/// What a journal record and a checkpoint both say, since the stream is not replayed.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Header {
    /// The stream had at least this many items.
    pub stream: u64,
    pub detail: Detail,
}

/// A journal record, numbered as its last entry.
#[derive(Deserialize)]
pub struct Entries<T> {
    pub header: Header,
    starts: Option<Starts>,
    pub entries: Vec<T>,
}

impl<T> Entries<T> {
    /// Replays each entry through `replay`, and checks that they start what they did when they were written.
    pub fn replay(
        self,
        seq: u64,
        mut replay: impl FnMut(T, &mut Starts) -> Result<(), String>,
    ) -> Result<(), String> {
        let mut starts = Starts::default();
        self.entries.into_iter().try_for_each(|entry| replay(entry, &mut starts))?;
        if self.starts.is_some_and(|written| written != starts) {
            return Err(format!("its journal does not replay: record {seq} starts other calls than it did"));
        }
        Ok(())
    }
}

/// A digest of the attempts that some entries started.
///
/// Results are journaled by call number. If a replay numbered its calls differently, they would quietly go
/// to the wrong steps.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Starts(u32);

impl Starts {
    pub fn add(&mut self, action: &Action) {
        if let Action::Start(launch) = action {
            let mut hasher = SipHasher13::new_with_keys(launch.ticket.call, launch.ticket.launch.into());
            hasher.write(launch.step.name.as_bytes());
            self.0 = self.0.wrapping_add(hasher.finish() as u32);
        }
    }
}

/// The state before the entry whose number the record has.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint<'a> {
    pub header: Header,
    pub run: Cow<'a, Scheduler>,
}

pub fn encode(value: &impl Serialize) -> Result<Encoded, PayloadError> {
    let mut json = Vec::with_capacity(BUFFER);
    serde_json::to_writer(&mut json, value).map_err(PayloadError::new)?;
    Ok(json)
}

fn committed_state(input: &mut Input) -> Option<(u64, &mut Option<Payload>)> {
    match input {
        Input::Report(ticket, Report::Ended(Ending::Done { state, .. })) => Some((ticket.call, state)),
        _ => None,
    }
}

fn state_before(run: &Scheduler, call: u64) -> Result<Cow<'_, Value>, PayloadError> {
    let Some(state) = run.state_for(call) else { return Ok(Cow::Owned(Value::Null)) };
    state.as_json().map_or_else(|| state.to_json().map(Cow::Owned), |json| Ok(Cow::Borrowed(json)))
}

impl Entry<'_> {
    pub fn encode_base(run: &Scheduler, at: Time) -> Result<Encoded, PayloadError> {
        encode(&Entry::Base { at, run: Box::new(Cow::Borrowed(run)) })
    }

    pub fn encode_input(run: &Scheduler, at: Time, input: &mut Input) -> Result<Encoded, PayloadError> {
        let Some((call, state)) =
            committed_state(input).and_then(|(call, state)| Some((call, state.take()?)))
        else {
            return encode(&Entry::Input { at, input: Cow::Borrowed(input), state: None });
        };
        // The JSON stays with the state, as the exact base of the next difference.
        let state = state.with_json().map_err(|error| PayloadError::new(format!("the state: {error}")))?;
        let changes = patch::diff(&*state_before(run, call)?, state.as_json().unwrap_or(&Value::Null));
        let entry = encode(&Entry::Input { at, input: Cow::Borrowed(input), state: Some(changes) });
        committed_state(input).into_iter().for_each(|(_, place)| *place = Some(state.clone()));
        entry
    }

    /// Moves a run on by this entry. No step runs: the actions are thrown away.
    pub fn replay(self, run: &mut Option<Box<Scheduler>>, starts: &mut Starts) -> Result<(), String> {
        match (self, run) {
            (Self::Base { run: base, .. }, run) => *run = Some(Box::new(base.into_owned())),
            (Self::Input { .. }, None) => return Err("its journal has no beginning".to_owned()),
            (Self::Input { at, input, state }, Some(run)) => {
                let mut input = input.into_owned();
                if let Some(((call, place), changes)) = committed_state(&mut input).zip(state) {
                    let mut json = state_before(run, call).map_err(|error| error.to_string())?.into_owned();
                    patch::apply(&mut json, changes)
                        .ok_or("a change to its state does not fit that state")?;
                    *place = Some(Payload::from_json(json));
                }
                run.handle(at, input)
                    .map_err(|rejection| format!("its journal does not replay: {rejection:?}"))?;
                run.actions().drain(..).for_each(|action| starts.add(&action));
            }
        }
        Ok(())
    }
}

fn checksum(seq: u64, pieces: &[&[u8]]) -> u64 {
    let mut hasher = SipHasher13::new_with_keys(seq, 0);
    pieces.iter().for_each(|piece| hasher.write(piece));
    hasher.finish()
}

/// Frames JSON that comes in pieces.
pub fn seal(seq: u64, pieces: &[&[u8]]) -> Record {
    let mut frame = String::with_capacity(32 + pieces.iter().map(|piece| piece.len()).sum::<usize>());
    let _ = write!(frame, "{FORMAT} {:016x} ", checksum(seq, pieces));
    let mut bytes = frame.into_bytes();
    pieces.iter().for_each(|piece| bytes.extend_from_slice(piece));
    Record::new(seq, bytes)
}

pub fn open<T: DeserializeOwned>(record: &Record) -> Result<T, String> {
    let mut parts = record.bytes.splitn(3, |byte| *byte == b' ');
    let version = parts.next().and_then(|version| str::from_utf8(version).ok()?.parse::<u32>().ok());
    match (version, parts.next(), parts.next()) {
        (Some(newer), ..) if newer > FORMAT => {
            Err(format!("it has format version {newer}, which is newer than {FORMAT}; upgrade to read it"))
        }
        (Some(FORMAT), Some(sum), Some(json))
            if sum == format!("{:016x}", checksum(record.seq, &[json])).as_bytes() =>
        {
            serde_json::from_slice(json).map_err(|error| format!("record {} is damaged: {error}", record.seq))
        }
        _ => Err(format!("record {} is damaged: its checksum does not match", record.seq)),
    }
}
