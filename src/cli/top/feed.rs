//! Where `top` gets its readings: from the daemon, or else from a discovery of its own.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::cli::daemon_client::{DaemonReport, ask_for_report};
use crate::cli::view::{ViewOptions, own_view};
use crate::config::Config;
use crate::export::report;
use crate::http::ListenAddress;
use crate::model::Problem;
use crate::targets::Collector;

const READ_TIMEOUT: Duration = Duration::from_secs(5);

pub enum Feed {
    Daemon(ListenAddress),
    Own {
        collector: Arc<Collector>,
        /// Why the last pass of discovery found no target, if it found none.
        no_targets_reason: Arc<Mutex<Option<Problem>>>,
        /// Why no daemon is asked, as the end of a sentence.
        why: String,
    },
}

pub struct Reading {
    /// Whose view it is, as a sentence.
    pub origin: String,
    /// The error says why the daemon has given none.
    pub report: Result<DaemonReport, String>,
}

impl Feed {
    pub fn open(options: &ViewOptions, config: &Config) -> Result<Self, Box<dyn Error>> {
        let why = match options.ask_daemon(config) {
            Ok((address, _)) => return Ok(Self::Daemon(address)),
            Err(why) => why,
        };
        let (mut discovery, collector) = own_view(config)?;
        let collector = Arc::new(collector);
        collector.keep_history();
        let mut changes = Vec::new();
        let no_targets_reason =
            Arc::new(Mutex::new(discovery.pass(&mut changes)?.no_targets_reason));
        collector.apply(changes.drain(..));

        let shared = (Arc::clone(&collector), Arc::clone(&no_targets_reason));
        std::thread::Builder::new()
            .name("discovery".into())
            .spawn(move || {
                let (collector, no_targets_reason) = shared;
                loop {
                    // A pass that fails, as when descriptors run out, is followed by the next.
                    if discovery.wait(&mut changes)
                        && let Ok(stats) = discovery.pass(&mut changes)
                    {
                        *no_targets_reason.lock() = stats.no_targets_reason;
                        collector.maintain();
                    }
                    collector.apply(changes.drain(..));
                }
            })?;
        Ok(Self::Own {
            collector,
            no_targets_reason,
            why,
        })
    }

    pub fn read(&self) -> Reading {
        match self {
            Self::Daemon(address) => Reading {
                origin: format!("This is what the daemon at {address} sees."),
                report: ask_for_report(address),
            },
            Self::Own {
                collector,
                no_targets_reason,
                why,
            } => {
                let deadline = Instant::now() + READ_TIMEOUT;
                let assessment = collector.assess(Some(deadline));
                collector.update_history(deadline);
                let no_targets = no_targets_reason.lock().as_ref().map(Problem::to_string);
                let warnings = no_targets
                    .into_iter()
                    .chain(assessment.snapshot.matches.warnings())
                    .collect();
                let (targets, ended) = report::entries(assessment);
                let uid = rustix::process::geteuid().as_raw();
                Reading {
                    origin: format!("This is what uid {uid} sees by itself, because {why}."),
                    report: Ok(DaemonReport {
                        targets,
                        ended,
                        warnings,
                        ..DaemonReport::default()
                    }),
                }
            }
        }
    }
}
