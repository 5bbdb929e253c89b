//! Keeps the status page's plots going for the targets that no scrape reads often enough.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::history::MIN_STEP;
use crate::os::clock::process_cpu_time;
use crate::targets::Collector;

/// A round is followed by a rest of this many times its CPU time, so that it takes 0.05 % of a core.
const REST_FACTOR: u32 = 2000;
const MAX_REST: Duration = Duration::from_secs(180);
const TIMEOUT: Duration = Duration::from_secs(5);

pub async fn update_history(collector: Arc<Collector>) {
    collector.keep_history();
    let least_rest = Duration::from_secs_f64(MIN_STEP);
    let mut rest = least_rest;
    loop {
        tokio::time::sleep(rest).await;
        let collector = Arc::clone(&collector);
        let round = tokio::task::spawn_blocking(move || {
            // Some readers run on other threads, so this counts the whole daemon's time.
            let before = process_cpu_time();
            collector.update_history(Instant::now() + TIMEOUT);
            process_cpu_time().saturating_sub(before)
        });
        rest = round.await.map_or(MAX_REST, |cost| {
            (REST_FACTOR * cost).clamp(least_rest, MAX_REST)
        });
    }
}
