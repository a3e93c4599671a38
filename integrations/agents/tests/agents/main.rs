//! Agents on a scripted model, and the client against recorded and mock servers.

mod agent;
mod durable;
#[cfg(feature = "openai")]
mod failures;
#[cfg(feature = "openai")]
mod limits;
#[cfg(feature = "openai")]
mod mock;
#[cfg(feature = "openai")]
mod protocol;
#[cfg(feature = "openai")]
mod recorded;
mod team;

use workflow_agents::Tool;
use workflow_core::prelude::*;

#[data]
struct Factors {
    a: f64,
    b: f64,
}

fn multiply() -> Tool {
    Tool::new("multiply", "Multiply two numbers", async |factors: Factors| Ok(factors.a * factors.b))
}

/// The error of the step that failed the run.
fn step_error(error: RunError) -> StepError {
    match error {
        RunError::Step { error, .. } => error,
        other => panic!("no step failed: {other}"),
    }
}
