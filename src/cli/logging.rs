//! The logging flags, and the log's setup.

use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;

#[derive(Args)]
#[group(id = "logging")]
pub struct Options {
    /// Least severe messages to log [default: info, or error for a command]
    #[arg(
        long = "log.level",
        global = true,
        ignore_case = true,
        value_name = "LEVEL"
    )]
    level: Option<Level>,

    /// Format of the log on standard error
    #[arg(
        long = "log.format",
        global = true,
        default_value = "text",
        value_name = "FORMAT"
    )]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Level {
    Trace,
    Debug,
    Info,
    #[value(alias = "warning")]
    Warn,
    Error,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Options {
    /// The commands print their findings themselves, so only the daemon logs them by default.
    pub fn start(&self, is_daemon: bool) {
        let default = if is_daemon { Level::Info } else { Level::Error };
        let level = match self.level.unwrap_or(default) {
            Level::Trace => LevelFilter::TRACE,
            Level::Debug => LevelFilter::DEBUG,
            Level::Info => LevelFilter::INFO,
            Level::Warn => LevelFilter::WARN,
            Level::Error => LevelFilter::ERROR,
        };
        let builder = tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .with_max_level(level)
            .with_target(false)
            // Its report of a failed write would go to the same closed stream, and panic.
            .log_internal_errors(false);
        match self.format {
            Format::Text => builder.init(),
            Format::Json => builder.json().flatten_event(true).init(),
        }
    }
}
