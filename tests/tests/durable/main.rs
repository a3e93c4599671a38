//! Stored runs, on the in-memory store. Real crashes and disks are in each store's own tests.

mod admin;
mod any_process;
mod backlog;
mod crashing_calls;
mod damage;
mod deploys;
mod desk;
mod faults;
mod finished_work;
mod format_2;
mod formats;
mod fuzz;
mod growth;
mod history;
mod keyed_answers;
mod letting_go;
mod limits;
mod long_histories;
#[cfg(feature = "metrics")]
mod metrics;
mod mutate;
mod ownership;
mod parked;
mod record_limit;
mod round_trips;
mod rules;
mod scenario;
mod support;
mod tape;
mod values;
