//! Decides when to look for new processes between passes.
//!
//! A service in a crash loop can start and fail between two passes. So after a target has ended, and only
//! then, new processes are looked for several times a second.

use std::time::{Duration, Instant};

use crate::os::clock;

const INTERVAL: Duration = Duration::from_millis(100);
/// The interval is at least this many times a look's CPU time, however many processes there are.
const REST_FACTOR: u32 = 50;
/// A process that lives this long is found by the passes.
const LONG_LIFE: Duration = Duration::from_secs(10);
const AFTER_ONE_EXIT: Duration = Duration::from_secs(30);
/// Kubernetes waits for up to five minutes before it restarts a container that keeps failing.
const IN_A_LOOP: Duration = Duration::from_secs(360);

#[derive(Default)]
pub struct RestartWatch {
    /// When the next look is due, and when the watch ends.
    times: Option<(Instant, Instant)>,
}

impl RestartWatch {
    /// `started` is when the process that has ended began, since boot.
    pub fn note_exit(&mut self, started: Duration) {
        let (now, is_short) = (
            clock::now(),
            clock::since_boot().saturating_sub(started) < LONG_LIFE,
        );
        self.times = Some(match self.times.filter(|&(_, end)| now < end) {
            Some((next, _)) if is_short => (next, now + IN_A_LOOP),
            Some((next, end)) => (next, end.max(now + AFTER_ONE_EXIT)),
            None => (now + INTERVAL, now + AFTER_ONE_EXIT),
        });
    }

    /// How long it is until the next look, or `None` if there is no watch.
    pub fn time_to_next_look(&self) -> Option<Duration> {
        let (next, _) = self.times.filter(|(next, end)| next <= end)?;
        Some(next.saturating_duration_since(clock::now()))
    }

    pub fn note_look(&mut self, cpu_time: Duration) {
        if let Some((next, _)) = &mut self.times {
            *next = clock::now() + INTERVAL.max(REST_FACTOR * cpu_time);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Looks whenever that is due, until the watch ends. Returns the number of looks.
    fn run_out(watch: &mut RestartWatch, cpu_millis: u64) -> usize {
        let look = || {
            clock::fake::advance(watch.time_to_next_look()?.as_secs_f64());
            watch.note_look(Duration::from_millis(cpu_millis));
            Some(())
        };
        std::iter::from_fn(look).count()
    }

    #[test]
    fn it_looks_only_after_an_exit_longer_in_a_loop_and_less_often_if_that_is_costly() {
        clock::fake::advance(0.0);
        let watch = &mut RestartWatch::default();
        assert_eq!(run_out(watch, 0), 0);
        watch.note_exit(clock::since_boot());
        assert_eq!(run_out(watch, 0), 300);

        clock::fake::advance(1.0);
        watch.note_exit(Duration::ZERO);
        watch.note_exit(Duration::ZERO);
        assert_eq!(run_out(watch, 20), 30);

        clock::fake::advance(1.0);
        watch.note_exit(Duration::ZERO);
        watch.note_exit(clock::since_boot());
        assert_eq!(run_out(watch, 0), 3600);
    }
}
