//! The thread that runs discovery and reloads, and passes their changes to the collector.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::watch;

use crate::config::{Config, Loaded};
use crate::discovery::{Change, Discovery, ScanStats};
use crate::export::otlp::PushConfig;
use crate::http::{AccessControl, ListenAddress};
use crate::targets::{CollectConfig, Collector, SelfMetrics};

pub struct DiscoveryLoop {
    pub discovery: Discovery,
    pub collector: Arc<Collector>,
    pub self_metrics: Arc<SelfMetrics>,
    /// This is set after the first pass.
    pub ready: watch::Sender<bool>,
    pub file: Option<PathBuf>,
    pub reloads: Receiver<()>,
    pub outputs: Outputs,
}

pub struct Outputs {
    /// The address that the file had at the start.
    pub listen: Option<ListenAddress>,
    pub access: watch::Sender<Arc<AccessControl>>,
    pub push_config: UnboundedSender<PushConfig>,
}

impl DiscoveryLoop {
    /// Returns only if the first pass fails. A later failure may go away, as when descriptors run out.
    pub fn run(mut self) -> io::Error {
        let mut changes = Vec::new();
        let (mut is_failing, mut trims_due, mut empty_passes) = (false, 0, 0_u64);
        loop {
            let mut reloaded = None;
            if self.reloads.try_iter().count() > 0 {
                reloaded = self.reload(&mut changes);
            }
            let is_pass_due = self.discovery.wait(&mut changes);
            let pass = is_pass_due.then(|| self.discovery.pass(&mut changes));
            if let Some((collect_config, push_config)) = reloaded {
                self.collector
                    .reconfigure(collect_config, changes.drain(..));
                self.push_with(push_config);
                self.self_metrics.count_reload(true);
                tracing::info!("reloaded the configuration");
                self.log_unmatched();
            } else if !changes.is_empty() {
                self.collector.apply(std::mem::take(&mut changes));
                // At the first trim, a scrape or the sampler may still hold an ended target's memory.
                trims_due = 2;
            }
            let Some(pass) = pass else { continue };
            self.collector.maintain();
            if crate::memory::take_trim_request() {
                trims_due = 2;
            }
            if trims_due > 0 {
                trims_due -= 1;
                crate::memory::trim_heap();
            }
            let was_failing = std::mem::replace(&mut is_failing, pass.is_err());
            match pass {
                Ok(scan_stats) => self.finish_pass(scan_stats, &mut empty_passes),
                Err(error) if !*self.ready.borrow() => return io::Error::other(error),
                Err(error) if !was_failing => tracing::error!("{error}"),
                Err(_) => {}
            }
        }
    }

    /// `empty_passes` counts the passes in a row that found no target.
    fn finish_pass(&self, scan_stats: ScanStats, empty_passes: &mut u64) {
        match &scan_stats.no_targets_reason {
            None => *empty_passes = 0,
            Some(problem) => {
                *empty_passes += 1;
                // One empty pass is normal, since a sidecar starts before its application.
                if *empty_passes == 2 {
                    let (cause, remedy) = (&*problem.cause, &*problem.remedy);
                    let reason = problem.reason.as_str();
                    tracing::warn!(reason, cause, remedy, "there is no target");
                }
            }
        }
        self.self_metrics.count_pass(scan_stats);
        tracing::debug!("finished a discovery pass");
        if !*self.ready.borrow() {
            self.ready.send_replace(true);
            self.log_unmatched();
        }
    }

    pub fn push_with(&self, push_config: PushConfig) {
        self.collector.keep_ended(push_config.is_some());
        self.self_metrics.expect_pushes(push_config.is_some());
        // The pusher is gone only when the daemon stops.
        let _ = self.outputs.push_config.send(push_config);
    }

    /// Loads the file again. Returns the parts that must wait for a pass of discovery.
    fn reload(&mut self, changes: &mut Vec<Change>) -> Option<(CollectConfig, PushConfig)> {
        let loaded = Config::load_for_serving(self.file.as_deref()).inspect_err(|error| {
            tracing::error!(%error, "cannot reload; the old configuration keeps running");
            self.self_metrics.count_reload(false);
        });
        let Loaded {
            config,
            mut access,
            transport,
        } = loaded.ok()?;
        if config.server.listen != self.outputs.listen {
            tracing::warn!("a change of server.listen takes effect only after a restart");
        }
        access.inherit(&self.outputs.access.borrow());
        self.outputs.access.send_replace(Arc::new(access));
        let collect_config = config.collect_config();
        self.discovery
            .reconfigure(&config.discovery, &collect_config.sources, changes);
        Some((collect_config, transport))
    }

    fn log_unmatched(&self) {
        for warning in self.collector.warnings() {
            tracing::warn!("{warning} so far");
        }
    }
}
