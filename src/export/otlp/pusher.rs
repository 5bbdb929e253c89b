//! Decides when to push and what each push holds. It runs on a thread of its own, so that a slow
//! receiver cannot delay a scrape.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::metrics::Builder;
use super::push::{Batch, Push, PushState};
use super::resource::Resources;
use super::settings::Names;
use super::transport::Transport;
use crate::model::{Snapshot, TargetInfo, TargetSnapshot};
use crate::os::clock::unix_seconds;
use crate::procfs::{self};
use crate::targets::{Collector, PushRecord, SelfMetrics};

/// After the stop signal, a push under way gets `GRACE` to finish. The final push then gets
/// `LAST_PUSH`.
const GRACE: Duration = Duration::from_secs(1);
const LAST_PUSH: Duration = Duration::from_secs(3);

/// The transport to push with, or `None` to turn pushing off.
pub type PushConfig = Option<Transport>;

pub struct Pusher {
    collector: Arc<Collector>,
    self_metrics: Arc<SelfMetrics>,
    resources: Resources,
    daemon: TargetInfo,
    push_state: PushState,
    /// When a reload last changed the options, in Unix time.
    reconfigured: f64,
    /// Whether the last push failed, and whether it had an error or warning. Only a change is
    /// logged.
    logged_state: Option<(bool, bool)>,
}

impl Pusher {
    pub fn new(collector: Arc<Collector>, self_metrics: Arc<SelfMetrics>) -> Self {
        let (pid, started) = (std::process::id(), self_metrics.started());
        let daemon = TargetInfo {
            name: env!("CARGO_PKG_NAME").into(),
            pid: Some(pid),
            started: Some(started),
            fingerprint: format!("{}/{pid}/{started}", procfs::host_name()),
            ..TargetInfo::default()
        };
        Self {
            collector,
            self_metrics,
            resources: Resources::new(),
            daemon,
            push_state: PushState::default(),
            reconfigured: 0.0,
            logged_state: None,
        }
    }

    /// Pushes once discovery is ready, at each interval, and once more when `stop` is true.
    pub async fn run(
        mut self,
        mut configs: mpsc::UnboundedReceiver<PushConfig>,
        mut ready: watch::Receiver<bool>,
        mut stop: watch::Receiver<bool>,
    ) {
        tokio::select! {
            _ = ready.wait_for(|&ready| ready) => {}
            _ = stop.changed() => return,
        }
        let (mut transport, mut due): (PushConfig, _) = (None, Instant::now());
        while !*stop.borrow() {
            tokio::select! {
                biased;
                Some(config) = configs.recv() => {
                    if config.as_ref().map(|it| &it.options) != transport.as_ref().map(|it| &it.options) {
                        if self.push_state.push_number > 0 {
                            self.reconfigured = unix_seconds();
                        }
                        (transport, due, self.push_state.not_before) = (config, Instant::now(), None);
                    }
                }
                _ = stop.changed() => break,
                () = sleep_until(self.push_state.not_before.map_or(due, |it| it.max(due))), if transport.is_some() => {
                    let Some(transport) = &mut transport else { continue };
                    let (interval, limit) = (transport.options.interval, transport.options.push_timeout);
                    let started = Instant::now();
                    // Pushes keep a fixed rate, but a missed one is skipped.
                    due = Some(due + interval).filter(|&next| next > started + interval / 2).unwrap_or(started + interval);
                    let cut_off = async {
                        let _ = timeout_at(started + limit, async { drop(stop.changed().await); sleep(GRACE).await }).await;
                    };
                    self.push(transport, due.min(started + limit), cut_off).await;
                }
            }
        }
        let end = Instant::now() + LAST_PUSH;
        if let Some(transport) = transport
            .as_mut()
            .filter(|_| self.push_state.not_before < Some(end))
        {
            sleep_until(self.push_state.not_before.unwrap_or_else(Instant::now)).await;
            self.push(transport, end - GRACE, sleep_until(end)).await;
        }
    }

    /// Takes a snapshot and sends it. Nothing is queued, since the next push supersedes a failed
    /// one.
    async fn push(
        &mut self,
        transport: &mut Transport,
        last_retry: Instant,
        cut_off: impl Future<Output = ()>,
    ) {
        let started = Instant::now();
        let mut snapshot = self.collector.snapshot(None);
        self.self_metrics.add_to(&mut snapshot, started.elapsed());
        let mut ended = self.collector.take_ended();
        let mut record = PushRecord {
            endpoint: transport.options.endpoint.to_string(),
            ..PushRecord::default()
        };
        self.push_state.push_number += 1;
        let push = Push {
            transport,
            push_state: &mut self.push_state,
            last_retry,
            configured: snapshot.configured.max(self.reconfigured),
            record: &mut record,
            batch: Batch::default(),
            is_abandoned: false,
        };
        let content = PushContent {
            snapshot: &snapshot,
            resources: &self.resources,
            ended: &ended,
            daemon: &self.daemon,
        };
        let is_cut_off = tokio::select! {
            () = content.send(push) => false,
            () = cut_off => true,
        };
        transport.disconnect();
        if is_cut_off {
            (record.has_failed, record.error) = (true, Some("the push ran out of time".into()));
        }

        let PushState {
            resources,
            push_number,
            ..
        } = &mut self.push_state;
        ended.retain(|it| {
            resources
                .get(&it.identity.info.fingerprint)
                .is_none_or(|it| it.last_push < *push_number)
        });
        let infos = snapshot
            .targets
            .iter()
            .chain(&ended)
            .map(|it| &it.identity.info);
        let present: HashSet<_> = infos
            .chain([&self.daemon])
            .map(|it| &it.fingerprint)
            .collect();
        resources.retain(|fingerprint, _| present.contains(fingerprint));
        self.collector.put_back_ended(ended);
        (record.time_seconds, record.duration_seconds) =
            (unix_seconds(), started.elapsed().as_secs_f64());
        self.log(&record);
        self.self_metrics.count_push(record);
    }

    fn log(&mut self, record: &PushRecord) {
        let state = (record.has_failed, record.error.is_some());
        if self.logged_state.replace(state) == Some(state) {
            return;
        }
        let endpoint = record.endpoint.as_str();
        match record.error.as_deref() {
            None => tracing::info!(endpoint, "pushes succeed"),
            Some(error) if record.has_failed => tracing::error!(
                endpoint,
                error,
                "pushes fail; check the receiver and the OTLP settings"
            ),
            Some(error) => tracing::warn!(
                endpoint,
                error,
                "pushes succeed in part; see the receiver's log"
            ),
        }
    }
}

struct PushContent<'a> {
    snapshot: &'a Snapshot,
    ended: &'a [TargetSnapshot],
    resources: &'a Resources,
    daemon: &'a TargetInfo,
}

impl PushContent<'_> {
    async fn send(&self, mut push: Push<'_>) {
        let options = push.transport.options.clone();
        let served = self
            .snapshot
            .targets
            .iter()
            .filter(|it| it.state.is_served());
        // `None` stands for the exporter's own resource.
        let mut queue: Vec<_> = self
            .ended
            .iter()
            .chain(served)
            .map(Some)
            .chain([None])
            .collect();
        // Resources that a slow receiver missed in earlier pushes go first.
        queue.sort_by_cached_key(|&it| {
            push.push_state
                .resources
                .get(&self.info(it).fingerprint)
                .map_or(0, |it| it.last_push)
        });
        for target in queue {
            let info = self.info(target);
            let resource_state = push.push_state.resources.get(&info.fingerprint);
            let is_current = resource_state.is_some_and(|it| it.configured == push.configured);
            if push.is_abandoned && is_current {
                continue;
            }
            let semconv_mappings = self
                .snapshot
                .semconv_mappings_of(info)
                .filter(|_| options.names == Names::Semconv);
            let builder = Builder {
                options: &options,
                conventions: semconv_mappings.flat_map(|it| &it.conventions).collect(),
                sections: target.map_or(&self.snapshot.own, |it| &it.sections),
                start: info.started,
                time: target.map_or_else(unix_seconds, |it| it.time),
                previous: resource_state.map(|it| &it.streams),
                sent_until: (!is_current).then_some(push.configured),
            };
            let resource = match target {
                Some(target) => self.resources.of_target(&target.identity, &options),
                None => self.resources.of_daemon(info, &options),
            };
            let built = builder.build();
            push.add(&info.fingerprint, resource, built).await;
        }
        push.flush().await;
    }

    fn info<'a>(&'a self, target: Option<&'a TargetSnapshot>) -> &'a TargetInfo {
        target.map_or(self.daemon, |it| &it.identity.info)
    }
}
