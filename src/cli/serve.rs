//! Starts and stops the daemon. The server and the signals run on the main thread, and discovery,
//! the sampler and pushes each on a thread of their own.

use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::process::ExitCode;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{oneshot, watch};

use super::discovery_loop::{DiscoveryLoop, Outputs};
use super::outcome::Outcome;
use crate::config::{Config, Loaded};
use crate::discovery::Discovery;
use crate::export::otlp::Pusher;
use crate::http::{self, ListenAddress};
use crate::procfs::Procfs;
use crate::targets::{Collector, SelfMetrics};

/// `listen` overrides the file.
pub fn run(file: Option<PathBuf>, listen: Option<ListenAddress>) -> Outcome {
    crate::memory::tune_allocator();
    let runtime = runtime()?;
    let outcome = runtime.block_on(serve(file, listen));
    // A read that is stuck in the kernel must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

fn runtime() -> io::Result<Runtime> {
    // Idle threads outlast any usual scrape interval, so that no scrape pays for a new thread.
    Builder::new_current_thread()
        .enable_all()
        .thread_keep_alive(Duration::from_secs(600))
        // Threads start only as they are needed: one for each target that a request is waiting for.
        .max_blocking_threads(64)
        .build()
}

async fn serve(file: Option<PathBuf>, listen: Option<ListenAddress>) -> Outcome {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let Loaded {
        config,
        access,
        transport,
    } = Config::load_for_serving(file.as_deref())?;
    let address = config.server.address(listen)?;
    if address.is_none() && transport.is_none() {
        return Err("there is no listener and nowhere to push; give an address, or set [otlp] or OTEL_EXPORTER_OTLP_ENDPOINT".into());
    }
    let collect_config = config.collect_config();
    let discovery = Discovery::new(
        Procfs::default(),
        &config.discovery,
        &collect_config.sources,
    )?;
    let collector = Arc::new(Collector::new(collect_config));
    let sampler = collector.sampler();
    let self_metrics = Arc::new(SelfMetrics::new(Arc::clone(&sampler)));

    let listener = address.bind().await.map_err(|error| {
        format!("cannot listen on {address}: {error}; choose another with --web.listen-address")
    })?;
    let version = env!("CARGO_PKG_VERSION");
    match &listener {
        Some(listener) => tracing::info!(address = %listener.local_addr()?, version, "listening"),
        None => tracing::info!(version, "pushing, with no listener"),
    }

    let (set_ready, ready) = watch::channel(false);
    let (set_stop, stop) = watch::channel(false);
    let (set_access, access) = watch::channel(Arc::new(access));
    let (push_config, push_configs) = tokio::sync::mpsc::unbounded_channel();
    let (ask_reload, reloads) = mpsc::channel();
    let router = http::router(
        Arc::clone(&collector),
        Arc::clone(&self_metrics),
        ready.clone(),
    );
    let server = listener.map(|listener| {
        tokio::spawn(http::update_history(Arc::clone(&collector)));
        let collector = Arc::clone(&collector);
        let limits = move || collector.limits();
        tokio::spawn(http::serve(listener, router, limits, access, stop.clone()))
    });
    let pusher = Pusher::new(Arc::clone(&collector), Arc::clone(&self_metrics));
    let waker = discovery.waker();
    let discovery_loop = DiscoveryLoop {
        discovery,
        collector,
        self_metrics,
        ready: set_ready,
        file,
        reloads,
        outputs: Outputs {
            listen: config.server.listen,
            access: set_access,
            push_config,
        },
    };
    discovery_loop.push_with(transport);

    let mut discovering = pin!(spawn("discovery", move || Err(discovery_loop.run()))?);
    let mut sampling = pin!(spawn("sampler", move || sampler.run())?);
    let mut pushing = pin!(spawn("otlp", move || {
        let runtime = runtime()?;
        runtime.block_on(pusher.run(push_configs, ready, stop));
        runtime.shutdown_background();
        Ok(())
    })?);
    loop {
        let early_end = tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hangup.recv() => {
                ask_reload.send(())?;
                waker.wake();
                continue;
            }
            end = &mut discovering => end,
            end = &mut sampling => end,
            end = &mut pushing => end,
        };
        return early_end.map(|()| ExitCode::FAILURE).map_err(Into::into);
    }
    tracing::info!("stopping");
    set_stop.send_replace(true);
    if let Some(server) = server {
        server.await?;
    }
    // It has limits of its own, but may wait for a read that is stuck.
    let _ = tokio::time::timeout(Duration::from_secs(5), pushing).await;
    Ok(ExitCode::SUCCESS)
}

/// The future tells how `work` ended, a panic included.
fn spawn(
    name: &'static str,
    work: impl FnOnce() -> io::Result<()> + Send + 'static,
) -> io::Result<impl Future<Output = io::Result<()>>> {
    let (report, end) = oneshot::channel();
    thread::Builder::new()
        .name(name.into())
        .spawn(move || drop(report.send(work())))?;
    let bug = move |_| {
        Err(io::Error::other(format!(
            "the {name} thread failed on a bug"
        )))
    };
    Ok(async move { end.await.unwrap_or_else(bug) })
}
