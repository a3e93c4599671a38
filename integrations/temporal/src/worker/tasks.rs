//! Takes activities from Temporal.
//!
//! This goes through the client, not the SDK's worker, whose activities have names fixed at compile time and
//! hold their slot to the end. Ours bear their step's name, and outlive a continue-as-new.

use std::sync::Arc;
use std::time::Duration;

use temporalio_client::grpc::WorkflowService;
use temporalio_common::protos::temporal::api::failure::v1::Failure;
use temporalio_common::protos::temporal::api::workflowservice::v1::{
    PollActivityTaskQueueRequest, PollActivityTaskQueueResponse, RespondActivityTaskFailedRequest,
};

use super::call::{Activity, Address, Call};
use super::shared::Shared;
use super::sync::lock;
use crate::rpc::{self, Patience};
use crate::wire::{self, Job, Task};

impl Shared {
    pub(super) async fn poll(self: Arc<Self>, queue: String) {
        let request = PollActivityTaskQueueRequest {
            namespace: self.rpc.namespace.clone(),
            task_queue: rpc::task_queue(&queue),
            identity: self.rpc.identity(),
            ..Default::default()
        };
        loop {
            if queue != self.own_queue {
                // Not kept during the poll, or an idle queue would take slots from a busy one.
                drop(self.slots.acquire().await);
            }
            let method = WorkflowService::poll_activity_task_queue;
            match self.rpc.call(Patience::Endless, request.clone(), method).await {
                Ok(task) if task.task_token.is_empty() => {}
                Ok(task) => self.take(task),
                Err(status) => {
                    tracing::error!(queue, %status, "Temporal refused a poll");
                    tokio::time::sleep(Duration::from_secs(5)).await;
                }
            }
        }
    }

    fn take(self: &Arc<Self>, task: PollActivityTaskQueueResponse) {
        let execution = task.workflow_execution.unwrap_or_default();
        let timeout = task.heartbeat_timeout.and_then(|timeout| Duration::try_from(timeout).ok());
        let heartbeat_timeout = timeout.unwrap_or(self.rpc.heartbeat_timeout).max(Duration::from_secs(1));
        let activity = Activity { token: task.task_token, execution: execution.run_id, heartbeat_timeout };
        let shared = self.clone();
        let Job { tag, task, .. } = match wire::decode_versioned(wire::first(&task.input)) {
            Ok(job) => job,
            Err(reason) => return self.spawn(async move { shared.refuse(activity, reason).await }),
        };
        let address = |ticket| Address { run: execution.workflow_id.clone(), tag, ticket };
        let find = |ticket| lock(&self.calls).get(&address(ticket)).cloned();
        match task {
            Task::Call { launch, code } => {
                let (address, slot) = (address(launch.ticket), self.slots.clone().try_acquire_owned().ok());
                return self.spawn(Call::run(shared, activity, address, launch, code, slot));
            }
            Task::Adopt(ticket) => {
                if let Some(call) = find(ticket) {
                    *lock(&call.activity) = activity;
                    return;
                }
            }
            Task::Deliver(deliveries) => {
                for delivery in deliveries {
                    if let Some(call) = find(delivery.ticket) {
                        call.deliver(delivery);
                    }
                }
            }
        }
        self.spawn(async move {
            shared.complete(&activity, wire::encode(&())).await;
        });
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let (busy, abort) = (self.busy.subscribe(), self.abort.clone());
        tokio::spawn(async move {
            abort.run_until_cancelled(work).await;
            drop(busy);
        });
    }

    async fn refuse(&self, activity: Activity, reason: String) {
        let message = format!("a worker cannot read the activity: {reason}");
        tracing::error!(message);
        let request = RespondActivityTaskFailedRequest {
            namespace: self.rpc.namespace.clone(),
            task_token: activity.token,
            failure: Some(Failure { message, ..Default::default() }),
            identity: self.rpc.identity(),
            ..Default::default()
        };
        // If this fails too, the activity times out.
        let _ = self.rpc.call(Patience::Brief, request, WorkflowService::respond_activity_task_failed).await;
    }
}
