//! Tests of the real binary, against captures and live runtimes. `scripts/test` runs them.

mod captures_hotspot;
mod captures_mono;
mod command_line;
mod deployment;
mod directories;
mod discovery;
mod explanations;
mod golden;
mod histograms;
mod hostility;
mod limits;
mod live_jvm;
mod live_mono;
mod otlp_content;
mod otlp_delivery;
mod page;
mod pools;
mod profiler;
mod prometheus;
mod publishing;
mod rules;
mod sampler;
mod security;
mod server;
mod support;
mod xtensa;
