//! Twelve ordinary incidents, each staged on a real JVM.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::prometheus::Prometheus;
use crate::support::*;

struct Incident {
    service: &'static str,
    alert: &'static str,
    options: &'static str,
    commands: &'static [&'static str],
    /// Whether the series that the alert reads show it, in an earlier and a later scrape of the service.
    shows: fn(&Scrape, &Scrape) -> Option<bool>,
}

fn ratio(scrape: &Scrape, part: &str, whole: &str) -> Option<f64> {
    Some(scrape.get(part)? / scrape.get(whole)?)
}

fn growth(before: &Scrape, after: &Scrape, series: &str) -> Option<f64> {
    Some(after.get(series)? - before.get(series)?)
}

const INCIDENTS: [Incident; 12] = [
    Incident {
        service: "heap-leak",
        alert: "JvmHeapNearlyFullAfterCollection",
        options: "",
        commands: &["heap"],
        shows: |_, it| {
            Some(
                ratio(
                    it,
                    "jvm_memory_pool_collection_used_bytes{Tenured Gen}",
                    "jvm_memory_pool_max_bytes{Tenured Gen}",
                )? > 0.9,
            )
        },
    },
    Incident {
        service: "gc-thrash",
        alert: "JvmGcThrashing",
        options: "",
        commands: &["thrash"],
        // It does nothing else, and other tests share the processors, so its own CPU time is the clock.
        shows: |before, after| {
            let paused = growth(
                before,
                after,
                "jvm_gc_collection_seconds_sum{MarkSweepCompact}",
            )?;
            Some(
                paused > 0.3 && paused > 0.25 * growth(before, after, "process_cpu_seconds_total")?,
            )
        },
    },
    Incident {
        service: "metaspace-leak",
        alert: "JvmMetaspaceNearlyFull",
        options: "-XX:MaxMetaspaceSize=16m",
        commands: &["metaspace"],
        shows: |_, it| {
            Some(
                ratio(
                    it,
                    "jvm_memory_pool_committed_bytes{Metaspace}",
                    "jvm_memory_pool_max_bytes{Metaspace}",
                )? > 0.9,
            )
        },
    },
    Incident {
        service: "thread-leak",
        alert: "ThreadLeak",
        options: "",
        commands: &[
            "threads 260 leaking-connection-pool-",
            "trickle 0 leaking-connection-pool-",
        ],
        shows: |before, after| {
            let series = "shm_target_threads{leaking-connection-pool}";
            Some(after.get(series)? > 250.0 && after.get(series) > before.get(series))
        },
    },
    Incident {
        service: "buffer-leak",
        alert: "JvmDirectBuffersNearlyFull",
        options: "-XX:MaxDirectMemorySize=16m",
        commands: &["buffers 15"],
        shows: |_, it| {
            Some(
                ratio(
                    it,
                    "jvm_buffer_pool_capacity_bytes{direct}",
                    "jvm_buffer_pool_max_bytes{direct}",
                )? > 0.9,
            )
        },
    },
    Incident {
        service: "pool-spin",
        alert: "ThreadGroupSpinning",
        options: "",
        commands: &["spin 0 order-dispatch-worker-1"],
        // Other tests share the processors, so the group is compared with its process and not with the clock.
        shows: |before, after| {
            let of_group = growth(
                before,
                after,
                "shm_target_thread_cpu_seconds_total{order-dispatch-worker}",
            );
            let of_group = of_group
                .or(after.get("shm_target_thread_cpu_seconds_total{order-dispatch-worker}"))?;
            Some(
                of_group > 0.3
                    && of_group > 0.8 * growth(before, after, "process_cpu_seconds_total")?,
            )
        },
    },
    Incident {
        service: "code-cache",
        alert: "JvmCodeCacheNearlyFull",
        options: "-XX:ReservedCodeCacheSize=2500k -XX:-UseCodeCacheFlushing -XX:TieredStopAtLevel=3 -Xbatch -XX:-PrintWarnings",
        commands: &["code"],
        shows: |_, it| {
            Some(
                ratio(
                    it,
                    "jvm_memory_pool_used_bytes{CodeCache}",
                    "jvm_memory_pool_max_bytes{CodeCache}",
                )? > 0.85,
            )
        },
    },
    Incident {
        service: "deadlock",
        alert: "JvmDeadlocked",
        options: "",
        commands: &["deadlock"],
        shows: |_, it| Some(it.get("jvm_threads_deadlocked")? == 2.0),
    },
    Incident {
        service: "throttled",
        alert: "CpuThrottled",
        options: "",
        commands: &["spin 0 worker"],
        shows: |before, after| {
            let periods = growth(before, after, "shm_target_cpu_periods_total")?;
            Some(
                growth(before, after, "shm_target_cpu_throttled_periods_total")? > 0.5 * periods
                    && growth(before, after, "shm_target_cpu_throttled_seconds_total")?
                        > 0.01 * periods
                    && after.get("shm_target_cpu_quota_cores")? == 0.05,
            )
        },
    },
    Incident {
        service: "oom-kill",
        alert: "ProcessOomKilled",
        options: "-XX:MaxDirectMemorySize=1g",
        commands: &[],
        shows: |before, after| Some(growth(before, after, "shm_target_exits_total{oom}")? == 1.0),
    },
    Incident {
        service: "freeze",
        alert: "ProcessStopped",
        options: "",
        commands: &[],
        shows: |_, it| Some(it.get("shm_target_stopped")? == 1.0),
    },
    Incident {
        service: "crash-loop",
        alert: "ProcessRestartLoop",
        options: "",
        commands: &[],
        shows: |before, after| Some(growth(before, after, "shm_target_exits_total{error}")? >= 5.0),
    },
];

/// A JVM that is healthy until it is struck. The fields are dropped in this order.
struct Stage {
    incident: &'static Incident,
    jvm: Program,
    cgroup: Option<Cgroup>,
}

impl Stage {
    fn new(incident: &'static Incident) -> Self {
        let cgroup = match incident.service {
            "throttled" => Some(Cgroup::new("cpu")),
            "oom-kill" => Some(Cgroup::with_memory_limit(128 << 20)),
            _ => None,
        };
        let launch = Launch::incident(incident.service, incident.options);
        let jvm = cgroup.iter().fold(launch, Launch::in_cgroup).start();
        Self {
            incident,
            jvm,
            cgroup,
        }
    }

    /// A crash loop goes on, with this pause after each exit, until `is_over`.
    fn strike(&mut self, is_over: &AtomicBool, pause: Duration) {
        for command in self.incident.commands {
            self.jvm.tell(command);
            while self.jvm.read_line() != "done" {}
        }
        match self.incident.service {
            "throttled" => self.cgroup.as_ref().unwrap().set_cpu_quota(5),
            "oom-kill" => {
                self.jvm.tell("hog");
                assert_eq!(self.jvm.wait().code(), None);
            }
            "freeze" => self.jvm.freeze(),
            "crash-loop" => {
                while !is_over.load(Relaxed) {
                    self.jvm.tell("exit 1");
                    self.jvm.wait();
                    std::thread::sleep(pause);
                    self.jvm = Launch::incident("crash-loop", "").start();
                    std::thread::sleep(Duration::from_millis(450));
                }
            }
            _ => {}
        }
    }
}

/// Strikes all of `stages` at once, and keeps them so while `observe` runs.
fn while_struck(stages: &mut [Stage], pause: Duration, observe: impl FnOnce()) {
    struct EndOnDrop<'a>(&'a AtomicBool);
    impl Drop for EndOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let is_over = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _end = EndOnDrop(is_over);
        for stage in stages {
            scope.spawn(move || stage.strike(is_over, pause));
        }
        observe();
    });
}

#[test]
#[ignore = "slow"]
fn each_shows_in_the_series_that_its_alert_reads_and_not_before() {
    let daemon = Daemon::with_config("");
    // A few at a time, since some keep a processor busy.
    for incidents in INCIDENTS.chunks(4) {
        let mut stages = Vec::from_iter(incidents.iter().map(Stage::new));
        for stage in &stages {
            daemon.await_process(stage.jvm.pid);
        }
        let healthy = daemon.scrape();
        let shows = |it: &Incident, before: &Scrape, after: &Scrape| {
            (it.shows)(&before.service(it.service), &after.service(it.service)) == Some(true)
        };
        assert!(incidents.iter().all(|it| !shows(it, &healthy, &healthy)));
        while_struck(&mut stages, Duration::ZERO, || {
            for incident in incidents {
                let mut earlier = vec![healthy.clone()];
                eventually(&format!("{} shows", incident.service), || {
                    let now = daemon.scrape().service(incident.service);
                    let is_shown = earlier.iter().any(|before| shows(incident, before, &now));
                    earlier.push(now);
                    is_shown.then_some(())
                });
            }
        });
    }
}

#[test]
#[ignore = "waits for the shipped rules, which takes twenty minutes and two idle processors"]
fn in_real_time_each_raises_its_alert_and_a_healthy_service_none() {
    let daemon = Daemon::with_config("");
    let static_job = |name, parameters| {
        format!(
            "{{job_name: {name}, params: {{{parameters}}}, static_configs: [{{targets: ['{}']}}]}}",
            daemon.address
        )
    };
    let discovered = format!(
        "{{job_name: sd, http_sd_configs: [{{url: 'http://{}/sd', refresh_interval: 15s}}]}}",
        daemon.address
    );
    let servers = [
        ("one job", vec![static_job("plain", "")]),
        (
            "/sd",
            vec![discovered, static_job("own", "target: ['~exporter']")],
        ),
    ]
    .map(|(name, jobs)| (name, Prometheus::alerting(&jobs)));
    let mut stages = Vec::from_iter(INCIDENTS.iter().map(Stage::new));
    let mut healthy = Launch::jvm("healthy", "").start();
    let [mut stopped, mut replaced, mut build] =
        ["clean-stop", "rolling", "build-tool"].map(|it| Launch::incident(it, "").start());
    std::thread::sleep(Duration::from_secs(60));

    let _replacement = Launch::incident("rolling", "").start();
    for jvm in [&mut stopped, &mut replaced] {
        jvm.signal(rustix::process::Signal::TERM);
        jvm.wait();
    }
    build.tell("exit 1");
    build.wait();
    let (struck, mut fired) = (Instant::now(), BTreeSet::new());
    let wanted = servers.iter().flat_map(|(name, _)| {
        INCIDENTS
            .iter()
            .map(|it| (*name, it.service.to_owned(), it.alert.to_owned()))
    });
    let wanted = BTreeSet::from_iter(wanted);
    while_struck(&mut stages, Duration::from_secs(5), || {
        while !wanted.is_subset(&fired) && struck.elapsed() < Duration::from_secs(25 * 60) {
            healthy.ask("garbage 20");
            std::thread::sleep(Duration::from_secs(5));
            for (name, server) in &servers {
                for labels in server.label_sets("ALERTS{alertstate='firing'}") {
                    let alert = (
                        *name,
                        labels["process_name"].clone(),
                        labels["alertname"].clone(),
                    );
                    if fired.insert(alert.clone()) {
                        println!("{:.0} s: {alert:?}", struck.elapsed().as_secs_f64());
                    }
                }
            }
        }
    });
    // The process that was killed is not started again.
    fired.retain(|(_, service, alert)| (&**service, &**alert) != ("oom-kill", "ServiceDied"));
    assert_eq!(fired, wanted);
}
