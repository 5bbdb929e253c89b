//! Estimates the JVM's current tick count, which its file does not hold.
//!
//! Tick 0 is placed on our monotonic clock by the start time that the JVM recorded. A step of
//! the wall clock or a suspend would misplace it, so each time stamp that the JVM writes corrects
//! it: the stamp was written after our previous read and before this one.

use smallvec::SmallVec;

use super::counters::{BEGIN_TIME, Counters, SAMPLED_TICKS};
use crate::model::{CounterId, Row};
use crate::os::clock::{monotonic_seconds, since_boot, unix_seconds};
use crate::source::Writer;

#[derive(Clone)]
pub struct VmClock {
    frequency: f64,
    begin_millis: Option<i64>,
    sampled: Option<CounterId>,
    stamps: SmallVec<[CounterId; 7]>,
    /// `None` where the JVM may have ended, so that its own sampler is the better clock.
    estimate: Option<Estimate>,
}

impl VmClock {
    /// `earlier` is the clock of the file's previous layout.
    pub fn new(counters: &Counters<'_>, writer: Writer, earlier: Option<Self>) -> Option<Self> {
        let begin_millis = counters.constant(BEGIN_TIME);
        let sampled = counters.id(SAMPLED_TICKS);
        let longest_uptime = match writer {
            Writer::Process { started, .. } => {
                Some(since_boot().saturating_sub(started).as_secs_f64())
            }
            Writer::Unseen if sampled.is_none() => Some(f64::INFINITY),
            Writer::Unseen | Writer::Saved => None,
        };
        let earlier = earlier.filter(|earlier| earlier.begin_millis == begin_millis);
        let estimate = earlier.and_then(|earlier| earlier.estimate).or_else(|| {
            let uptime = unix_seconds() - begin_millis? as f64 / 1000.0;
            Some(Estimate::new(
                monotonic_seconds() - uptime.min(longest_uptime?),
            ))
        });
        let pause_stamps = (0..3).flat_map(|collector| {
            ["lastEntryTime", "lastExitTime"]
                .map(|field| counters.id(&format!("sun.gc.collector.{collector}.{field}")))
        });
        Some(Self {
            frequency: counters.frequency()?,
            begin_millis,
            sampled,
            stamps: pause_stamps.chain([sampled]).flatten().collect(),
            estimate: estimate.filter(|_| longest_uptime.is_some()),
        })
    }

    /// Seconds since tick 0.
    pub fn now(&mut self, row: &Row) -> Option<f64> {
        let stamps = self.stamps.iter().filter_map(|&id| row.int(id));
        let latest = stamps.max().unwrap_or(0) as f64 / self.frequency;
        match &mut self.estimate {
            Some(estimate) => Some(estimate.uptime(monotonic_seconds(), latest)),
            None => self.sampled.map(|_| latest),
        }
    }
}

#[derive(Clone)]
struct Estimate {
    /// The time of tick 0 on our monotonic clock.
    origin: f64,
    /// The time of our last read, and the latest time stamp that it found.
    previous: Option<(f64, f64)>,
}

impl Estimate {
    fn new(origin: f64) -> Self {
        Self {
            origin,
            previous: None,
        }
    }

    fn uptime(&mut self, now: f64, latest_stamp: f64) -> f64 {
        if let Some((then, stamp_then)) = self.previous
            && latest_stamp > stamp_then
        {
            self.origin = self.origin.max(then - latest_stamp);
        }
        self.origin = self.origin.min(now - latest_stamp);
        self.previous = Some((now, latest_stamp));
        now - self.origin
    }
}

#[cfg(test)]
mod tests {
    use super::Estimate;

    #[test]
    fn a_right_origin_is_left_alone() {
        let mut estimate = Estimate::new(100.0);
        assert_eq!(estimate.uptime(110.0, 4.0), 10.0);
        assert_eq!(estimate.uptime(125.0, 20.0), 25.0);
    }

    #[test]
    fn a_pause_is_never_longer_than_the_time_since_we_saw_none() {
        // The wall clock was set an hour ahead after the JVM had started at 100.
        let mut estimate = Estimate::new(100.0 - 3600.0);
        estimate.uptime(110.0, 4.0);
        assert_eq!(estimate.uptime(111.0, 10.5) - 10.5, 1.0);
    }

    #[test]
    fn a_pause_still_grows_after_the_wall_clock_was_set_back() {
        let mut estimate = Estimate::new(100.0 + 3600.0);
        assert_eq!(estimate.uptime(110.0, 10.0), 10.0);
        assert_eq!(estimate.uptime(117.0, 10.0), 17.0);
    }
}
