//! The connection that workers and clients share.

use std::fmt;
use std::sync::Arc;

use temporalio_client::Connection;
use temporalio_client::grpc::WorkflowService;
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeNamespaceRequest;
use workflow_core::{AnyRunner, Runner, Workflow};

use crate::rpc::{Patience, Rpc};
use crate::{Client, Config, Error, Worker};

/// A connection to Temporal. Cheap to clone; it reconnects by itself.
#[derive(Clone)]
pub struct Temporal(Arc<Rpc>);

impl Temporal {
    /// Connects, and checks that the namespace exists.
    ///
    /// # Errors
    /// If a setting is invalid, or the server cannot be reached or refuses.
    pub async fn connect(config: Config) -> Result<Self, Error> {
        let connection = Connection::connect(config.connection()?).await.map_err(|error| {
            Error::caused(format!("cannot connect to Temporal at {}", config.address), &error)
        })?;
        let Config { namespace, task_queue, heartbeat_timeout, .. } = config;
        let request = DescribeNamespaceRequest { namespace: namespace.clone(), ..Default::default() };
        let rpc = Rpc { connection, namespace, task_queue, heartbeat_timeout };
        rpc.call(Patience::Brief, request, WorkflowService::describe_namespace).await.map_err(|status| {
            Error::new(format!("cannot use the namespace `{}`: {}", rpc.namespace, status.message()))
        })?;
        Ok(Self(Arc::new(rpc)))
    }

    /// A worker with no workflows yet.
    pub fn worker(&self) -> Worker {
        Worker::new(self.0.clone())
    }

    /// A client for the runs of one workflow. It takes the runner's name, `timeout` and `max_depth`, and
    /// never calls a step.
    pub fn client<W: Workflow>(&self, runner: &Runner<W>) -> Client<W> {
        Client::new(self.0.clone(), AnyRunner::clone(runner))
    }
}

impl fmt::Debug for Temporal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Temporal")
            .field("namespace", &self.0.namespace)
            .field("task_queue", &self.0.task_queue)
            .finish_non_exhaustive()
    }
}
