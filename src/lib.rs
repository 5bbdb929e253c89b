//! Serves the counters that runtimes keep in shared memory to Prometheus and OpenTelemetry.
//!
//! This crate is a program; [`run`] is its whole API. `ARCHITECTURE.md` describes the modules,
//! each of which imports only those declared before it.

mod model;

mod os;

mod memory;

mod procfs;

mod process_memory;

mod source;

mod rules;

mod series;

mod sampler;

mod history;

mod discovery;

mod targets;

mod tls;

mod export;

mod http;

mod config;

mod cli;

#[cfg(fuzzing)]
pub mod fuzz;
#[cfg(all(test, not(fuzzing)))]
mod fuzz;

pub use cli::run;
