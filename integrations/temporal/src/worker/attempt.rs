//! One attempt on a worker: running it, sending its news, and keeping its activity alive.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Waker};
use std::time::Duration;

use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::{Code as Grpc, Status};
use temporalio_common::protos::temporal::api::enums::v1::{QueryRejectCondition, WorkflowExecutionStatus};
use temporalio_common::protos::temporal::api::workflowservice::v1::{
    RecordActivityTaskHeartbeatRequest, SignalWorkflowExecutionRequest,
};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::Instrument;
use tracing::field::Empty;
use workflow_core::__integration::{Attempt, Code, Invocation, Mailbox, Port, Providers};
use workflow_core::{StepError, fatal};
use workflow_engine::event::Json;
use workflow_engine::ext::GraphExt;
use workflow_engine::scheduler::{Ending, Launch, Report};

use super::call::{Activity, Address, Call};
use super::outbox::Outbox;
use super::shared::Shared;
use super::sync::lock;
use crate::rpc::{self, Patience};
use crate::wire::{self, Backlog, Batch, Blob, Entry, Look, Origin};

/// How long an attempt goes on after a continue-as-new without being adopted.
const ADOPTION: Duration = Duration::from_secs(120);

/// How many bytes an attempt sends before it waits for the run.
const MAX_AHEAD: usize = 500_000;

/// The longest that it then waits, since other calls may keep the run behind.
const CATCHING_UP: Duration = Duration::from_secs(10);

/// Keeps a run and a worker with other code from passing a call back and forth at full speed.
const DECLINE_AFTER: Duration = Duration::from_millis(250);

#[derive(Default)]
struct Pace {
    /// The batches sent.
    sent: u32,
    /// The bytes sent since the run last caught up.
    ahead: usize,
}

struct Step {
    code: Arc<dyn Code>,
    providers: Providers,
    index: usize,
    span: tracing::Span,
}

impl Call {
    /// Returns once Temporal has the attempt's end.
    pub(super) async fn run(
        shared: Arc<Shared>,
        activity: Activity,
        address: Address,
        mut launch: Box<Launch>,
        origin: Origin,
        slot: Option<OwnedSemaphorePermit>,
    ) {
        let outbox = Arc::new(Outbox::new(address.run.clone()));
        let step = find_step(&shared, &address, &launch, &origin);
        let mailbox = step.as_ref().ok().and_then(|step| {
            let port = || outbox.clone() as Arc<dyn Port>;
            Mailbox::open(
                &step.code.graph().table().steps[step.index],
                &mut launch,
                true,
                &step.providers,
                port,
            )
        });
        let call = Arc::new(Self {
            address,
            activity: Mutex::new(activity),
            mailbox,
            outbox,
            stop: shared.stop.child_token(),
            delivered: Mutex::default(),
            announced: AtomicBool::new(false),
        });
        lock(&shared.calls).insert(call.address.clone(), call.clone());
        // In a task of its own, so that a step that blocks its thread does not stop the heartbeats.
        let attempt = tokio::spawn(call.clone().attempt(shared.clone(), step, launch, slot));
        let attempt = async { attempt.await.unwrap_or_else(|_| ended(Ending::Stopped)) };
        tokio::select! {
            () = call.send_news(&shared, attempt) => {}
            () = call.beat(&shared) => {}
        }
        lock(&shared.calls).remove(&call.address);
    }

    async fn attempt(
        self: Arc<Self>,
        shared: Arc<Shared>,
        step: Result<Step, Box<Entry>>,
        launch: Box<Launch>,
        slot: Option<OwnedSemaphorePermit>,
    ) -> Entry {
        let Step { code, index, span, .. } = match step {
            Ok(step) => step,
            Err(reason) => {
                drop(slot);
                sleep(DECLINE_AFTER).await;
                return *reason;
            }
        };
        let slot = match slot {
            Some(slot) => Some(slot),
            None => {
                self.stop.run_until_cancelled(shared.slots.clone().acquire_owned()).await.and_then(Result::ok)
            }
        };
        if self.stop.is_cancelled() {
            return ended(Ending::Stopped);
        }
        *lock(&self.outbox.slot) = slot;
        let (call, unload_after) =
            (&mut Invocation::new(launch, self.mailbox.clone(), true), Some(shared.unload_after));
        let mut stop = Box::pin(self.stop.cancelled());
        let stopped = |waker: &Waker, _| stop.as_mut().poll(&mut Context::from_waker(waker)).is_ready();
        let attempt = Attempt { code: &code, step: index, call, unload_after };
        let ending = *attempt.run(stopped, || &self.address.run).instrument(span.clone()).await;
        lock(&self.outbox.slot).take();
        if let Ending::Failed { error, .. } = &ending {
            span.record("error", error.message()).record("otel.status_code", "ERROR");
        }
        ended(ending)
    }

    async fn send_news(&self, shared: &Shared, attempt: impl Future<Output = Entry>) {
        let mut attempt = std::pin::pin!(attempt);
        // A long call says where it is even with no news, since a continue-as-new waits to know that.
        let announce_at = Instant::now() + lock(&self.activity).heartbeat_timeout / 2;
        let mut number = 0;
        let mut batch = |entries: Vec<Json>| {
            let (Address { tag, ticket, .. }, worker) = (self.address.clone(), shared.own_queue.clone());
            number += 1;
            wire::encode(&Batch { tag, ticket, worker, number: number - 1, entries })
        };
        let (mut sent, mut pace) = (Ok(()), Pace::default());
        let last = loop {
            tokio::select! {
                biased;
                last = &mut attempt => break last,
                () = self.outbox.due(), if sent.is_ok() => {}
                () = sleep_until(announce_at), if !self.announced.load(Ordering::Relaxed) => {}
            }
            sent = self.paced(shared, batch(self.outbox.take().0), &mut pace).await;
            if sent.is_err() {
                self.stop.cancel();
            }
        };
        if let Err(error) = self.outbox.push(&last) {
            let what = match last {
                Entry::Report(Report::Ended(Ending::Failed { .. })) => "the step's error",
                _ => "what the step returned or wrote",
            };
            self.push_failure(format!("{what} cannot be stored: {error}"));
        }
        let result = loop {
            if let Err(status) = std::mem::replace(&mut sent, Ok(())) {
                self.outbox.clear();
                self.push_failure(format!("Temporal refused the step's news: {}", status.message()));
            }
            match self.outbox.take() {
                (entries, true) => break batch(entries),
                (entries, false) => sent = self.paced(shared, batch(entries), &mut pace).await,
            }
        };
        let activity = lock(&self.activity).clone();
        let completed = shared.complete(&activity, result.clone()).await;
        // The activity is gone after a continue-as-new, but a signal reaches the execution that follows.
        if !completed && self.announced.load(Ordering::Relaxed) {
            let _ = self.signal(shared, result).await;
        }
    }

    fn push_failure(&self, reason: String) {
        // It is short, and has no value in it, so it fits.
        let _ = self.outbox.push(&failed(format!("{reason:.2000}")));
    }

    /// Sends a signal, and now and then lets the run catch up. It can continue as new only once it has recorded
    /// all that it was sent, and Temporal ends a run whose history overflows meanwhile.
    async fn paced(&self, shared: &Shared, batch: Blob, pace: &mut Pace) -> Result<(), Status> {
        (pace.ahead, pace.sent) = (pace.ahead + batch.data.len(), pace.sent + 1);
        self.signal(shared, batch.clone()).await?;
        if pace.ahead <= MAX_AHEAD {
            return Ok(());
        }
        pace.ahead = 0;
        let Address { run, ticket, .. } = &self.address;
        let look = || shared.rpc.look(run, Look::Backlog(*ticket), QueryRejectCondition::NotOpen);
        let began = Instant::now();
        while let Ok(Some(Backlog { batches, unrecorded })) = look().await {
            match batches {
                None => return Err(Status::not_found("the run no longer has the call")),
                // A large signal that Temporal took can fail to reach a run that is continuing as new.
                Some(batches) if batches < pace.sent && began.elapsed() < CATCHING_UP => {
                    tracing::warn!(run_id = run, "a signal did not arrive, and is sent again");
                    self.signal(shared, batch.clone()).await?;
                }
                Some(_) if unrecorded && began.elapsed() < CATCHING_UP => {
                    sleep(Duration::from_millis(50)).await
                }
                Some(_) => break,
            }
        }
        Ok(())
    }

    async fn signal(&self, shared: &Shared, batch: Blob) -> Result<(), Status> {
        self.announced.store(true, Ordering::Relaxed);
        let request = SignalWorkflowExecutionRequest {
            namespace: shared.rpc.namespace.clone(),
            workflow_execution: rpc::latest(&self.address.run),
            signal_name: wire::SIGNAL.to_owned(),
            input: wire::one(batch),
            identity: shared.rpc.identity(),
            ..Default::default()
        };
        shared
            .rpc
            .call(Patience::Endless, request, WorkflowService::signal_workflow_execution)
            .await
            .map(drop)
    }

    /// Never returns.
    async fn beat(&self, shared: &Shared) {
        let (timeout, mut heard) = (lock(&self.activity).heartbeat_timeout, Instant::now());
        loop {
            sleep(timeout / 5).await;
            let activity = lock(&self.activity).clone();
            let request = RecordActivityTaskHeartbeatRequest {
                namespace: shared.rpc.namespace.clone(),
                task_token: activity.token,
                identity: shared.rpc.identity(),
                ..Default::default()
            };
            let method = WorkflowService::record_activity_task_heartbeat;
            let unwanted = match shared.rpc.call(Patience::For(timeout), request, method).await {
                Ok(response) => {
                    heard = Instant::now();
                    response.cancel_requested
                }
                Err(status) if status.code() == Grpc::NotFound => {
                    heard.elapsed() > ADOPTION + timeout
                        || !self.may_be_adopted(shared, &activity.execution).await
                }
                Err(status) => {
                    tracing::warn!(run_id = self.address.run, %status, "a heartbeat failed");
                    false
                }
            };
            if unwanted {
                self.stop.cancel();
            }
        }
    }

    /// Tells a continue-as-new from an activity that timed out, or a run that was terminated.
    async fn may_be_adopted(&self, shared: &Shared, execution: &str) -> bool {
        self.announced.load(Ordering::Relaxed)
            && match shared.rpc.describe(Patience::Brief, &self.address.run).await {
                Ok(described) => described.workflow_execution_info.is_some_and(|info| {
                    info.status() == WorkflowExecutionStatus::Running
                        && info.execution.is_some_and(|latest| latest.run_id != execution)
                }),
                Err(status) => status.code() != Grpc::NotFound,
            }
    }
}

/// The step's code, or else what to tell the run.
fn find_step(
    shared: &Shared,
    address: &Address,
    launch: &Launch,
    origin: &Origin,
) -> Result<Step, Box<Entry>> {
    let (code, providers, workflow, parent_span) = match (origin, &launch.parent) {
        (Origin::Runner { workflow, plan }, _) => {
            let known = shared.workflows.get(workflow);
            let known = known.ok_or_else(|| failed(format!("the worker has no workflow `{workflow}`")))?;
            if known.fingerprint != *plan {
                return Err(Box::new(Entry::OtherPlan(known.plan.clone())));
            }
            (known.code.clone(), known.providers.clone(), &**workflow, None)
        }
        (Origin::Parent(ticket), Some(parent)) => {
            let holder = lock(&shared.calls).get(&Address { ticket: *ticket, ..address.clone() }).cloned();
            // If the parent has just ended or given the child up, the run is about to hear of it.
            let child = holder.and_then(|holder| holder.mailbox.as_ref()?.child(&parent.key));
            let child = child.ok_or_else(|| ended(Ending::Stopped))?;
            (child.code, child.providers, &*parent.key.name, child.span.id())
        }
        (Origin::Parent(_), None) => return Err(Box::new(failed("the call names no parent".to_owned()))),
    };
    let name = &*launch.step.name;
    let index = code.graph().table().steps.iter().position(|step| step.name == name);
    let index = index.ok_or_else(|| failed(format!("`{workflow}` has no step `{name}`")))?;
    let span = tracing::info_span!(
        parent: parent_span,
        "workflow.step",
        otel.name = name,
        run_id = address.run,
        workflow,
        step = name,
        call = launch.ticket.call,
        attempt = launch.attempt,
        error = Empty,
        otel.status_code = Empty,
    );
    Ok(Step { code, providers, index, span })
}

fn ended(ending: Ending) -> Entry {
    Entry::Report(Report::Ended(ending))
}

fn failed(reason: String) -> Entry {
    ended(Ending::Failed { error: StepError::new(fatal(reason)), retry_in: None })
}
