//! Decides when to push. It runs on a thread of its own, so that a slow
//! receiver cannot delay a scrape.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::delivery::Delivery;
use super::history::History;
use super::push::{self, Content};
use super::request::MAX_REQUEST;
use super::resource::Resources;
use super::transport::Transport;
use crate::model::{TargetInfo, TargetSnapshot};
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
    history: History,
    /// The receiver has asked for no requests before this time.
    not_before: Option<Instant>,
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
            history: History::default(),
            not_before: None,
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
                        if self.history.has_pushed() {
                            self.reconfigured = unix_seconds();
                        }
                        (transport, due, self.not_before) = (config, Instant::now(), None);
                    }
                }
                _ = stop.changed() => break,
                () = sleep_until(self.not_before.map_or(due, |it| it.max(due))), if transport.is_some() => {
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
        if let Some(transport) = transport.as_mut().filter(|_| self.not_before < Some(end)) {
            sleep_until(self.not_before.unwrap_or_else(Instant::now)).await;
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
        let targets = snapshot.targets.iter_mut().chain(&mut ended);
        targets.for_each(TargetSnapshot::use_utf8_names);
        let mut record = PushRecord {
            endpoint: transport.options.endpoint.to_string(),
            ..PushRecord::default()
        };
        let (options, cut_off) = (transport.options.clone(), pin!(cut_off));
        let delivery = Delivery {
            client: &mut *transport,
            options: &options,
            last_retry,
            cut_off,
            not_before: &mut self.not_before,
            record: &mut record,
        };
        let content = Content {
            snapshot: &snapshot,
            resources: &self.resources,
            daemon: &self.daemon,
            time: unix_seconds(),
            configured: snapshot.configured.max(self.reconfigured),
            max_request: MAX_REQUEST,
        };
        push::send(&content, &mut ended, &mut self.history, delivery).await;
        transport.disconnect();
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
