//! The thread that keeps the collector's targets current: discovery, and reloads.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::watch;

use crate::config::{Config, Loaded};
use crate::discovery::{Change, Discovery};
use crate::export::otlp::PushConfig;
use crate::http::{AccessControl, ListenAddress};
use crate::targets::{CollectConfig, Collector, SelfMetrics};

pub struct DiscoveryLoop {
    pub discovery: Discovery,
    pub collector: Arc<Collector>,
    pub self_metrics: Arc<SelfMetrics>,
    /// Set after the first pass.
    pub ready: watch::Sender<bool>,
    pub file: Option<PathBuf>,
    pub reloads: Receiver<()>,
    pub outputs: Outputs,
}

pub struct Outputs {
    /// As the file had it at the start.
    pub listen: ListenAddress,
    pub access: watch::Sender<Arc<AccessControl>>,
    pub push_config: UnboundedSender<PushConfig>,
}

impl DiscoveryLoop {
    /// Returns only if the first pass fails: a later failure may pass, as when descriptors run out.
    pub fn run(mut self) -> io::Error {
        let mut changes = Vec::new();
        let (mut is_failing, mut trims_due, mut empty_passes) = (false, 0, 0_u64);
        loop {
            let is_asked = self.reloads.try_iter().count() > 0;
            let collect_config = is_asked.then(|| self.reload(&mut changes)).flatten();
            let pass =
                (self.discovery.wait(&mut changes)).then(|| self.discovery.pass(&mut changes));
            if let Some((collect_config, push_config)) = collect_config {
                self.collector
                    .reconfigure(collect_config, changes.drain(..));
                self.push_with(push_config);
                self.self_metrics.count_reload(true);
                tracing::info!("reloaded the configuration");
                self.log_unmatched();
            } else if !changes.is_empty() {
                self.collector.apply(std::mem::take(&mut changes));
                // A scrape under way, or the sampler, may still hold them at the first.
                trims_due = 2;
            }
            if pass.is_some() && trims_due > 0 {
                trims_due -= 1;
                crate::memory::trim_heap();
            }
            match pass {
                None => {}
                Some(Ok(scan_stats)) => {
                    is_failing = false;
                    // The second time in a row, since a sidecar starts before its application.
                    empty_passes = scan_stats
                        .no_targets_reason
                        .as_ref()
                        .map_or(0, |_| empty_passes + 1);
                    if let Some(problem) = scan_stats
                        .no_targets_reason
                        .as_ref()
                        .filter(|_| empty_passes == 2)
                    {
                        let (reason, cause, remedy) =
                            (problem.reason.as_str(), &*problem.cause, &*problem.remedy);
                        tracing::warn!(reason, cause, remedy, "there is no target");
                    }
                    self.self_metrics.count_pass(scan_stats);
                    if self
                        .ready
                        .send_if_modified(|ready| !std::mem::replace(ready, true))
                    {
                        self.log_unmatched();
                    }
                }
                Some(Err(error)) if !*self.ready.borrow() => return io::Error::other(error),
                Some(Err(error)) if !std::mem::replace(&mut is_failing, true) => {
                    tracing::error!("{error}")
                }
                Some(Err(_)) => {}
            }
        }
    }

    pub fn push_with(&self, push_config: PushConfig) {
        self.collector.keep_ended(push_config.is_some());
        self.self_metrics.expect_pushes(push_config.is_some());
        // The pusher is gone only when the daemon stops.
        let _ = self.outputs.push_config.send(push_config);
    }

    /// Returns what must wait for a pass of discovery.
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
