//! The handler record.

use std::hash::Hasher;

use axum::http::StatusCode;
use serde::Serialize;
use serde_json::Value;
use siphasher::sip::SipHasher13;
use workflow_core::Outcome;
use workflow_core::store::{RunInfo, RunStatus};

use super::events::{Envelope, message};
use super::{short_id, since_epoch, timestamp};

#[derive(Serialize)]
pub(crate) struct Record<'a, R = Envelope> {
    handler_id: String,
    workflow_name: &'a str,
    run_id: String,
    error: Option<String>,
    result: Option<R>,
    result_unreadable: bool,
    status: &'static str,
    started_at: String,
    updated_at: String,
    completed_at: Option<String>,
}

impl<'a> Record<'a> {
    /// `outcome` is `None` for a run that has not ended, or whose end cannot be read.
    pub(crate) fn new(workflow_name: &'a str, info: RunInfo, outcome: Option<&Outcome>) -> Self {
        let (result, error) = match outcome {
            Some(Outcome::Completed(result)) => (result.to_json().ok().map(Envelope::stop), None),
            Some(Outcome::Failed(error)) => (None, Some(message(error))),
            _ => (None, None),
        };
        let updated_at = timestamp(info.updated_at);
        Self {
            run_id: run_id(&info),
            handler_id: info.id,
            workflow_name,
            error,
            result_unreadable: info.status == RunStatus::Completed && result.is_none(),
            result,
            status: if info.status.is_finished() { info.status.as_str() } else { "running" },
            started_at: timestamp(info.created_at),
            completed_at: info.status.is_finished().then(|| updated_at.clone()),
            updated_at,
        }
    }

    /// The status that the protocol replies with this record.
    pub(crate) fn http_status(&self) -> StatusCode {
        match self.status {
            "running" => StatusCode::ACCEPTED,
            "completed" => StatusCode::OK,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }

    pub(crate) fn is_unreadable(&self) -> bool {
        self.result_unreadable
    }

    /// The record with the bare result in place of its envelope.
    pub(crate) fn unwrapped(self) -> Record<'a, Value> {
        Record {
            result: self.result.and_then(|mut envelope| envelope.value.remove("result")),
            handler_id: self.handler_id,
            workflow_name: self.workflow_name,
            run_id: self.run_id,
            error: self.error,
            result_unreadable: self.result_unreadable,
            status: self.status,
            started_at: self.started_at,
            updated_at: self.updated_at,
            completed_at: self.completed_at,
        }
    }
}

/// Tells apart the runs that have had one handler id. Derived, so that it needs no storage and replicas agree.
fn run_id(info: &RunInfo) -> String {
    let mut hasher = SipHasher13::new();
    hasher.write(info.id.as_bytes());
    hasher.write(&since_epoch(info.created_at).as_micros().to_le_bytes());
    short_id(hasher.finish())
}
