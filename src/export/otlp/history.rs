//! What is kept from one push to the next, and for how long.

use rustc_hash::FxHashMap;

use super::streams::Streams;
use crate::model::{TargetInfo, keyed_hash};

/// How many seconds a resource that has gone is remembered. It can come back with its totals, as a
/// pool does that restarts in the same directory.
const KEEP_GONE_FOR: f64 = 3600.0;
/// The resources that have gone may take this fraction of `limits.memory`.
const MEMORY_FRACTION: usize = 64;

/// A hash of a target's fingerprint.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ResourceKey(u64);

impl ResourceKey {
    pub fn of(info: &TargetInfo) -> Self {
        Self(keyed_hash(&info.fingerprint))
    }
}

/// Times are Unix times.
#[derive(Default)]
pub struct History {
    resources: FxHashMap<ResourceKey, ResourceHistory>,
    /// The number of the current push, counted from 1, and when its snapshot was complete.
    pub push_number: u64,
    time: f64,
    /// When the present configuration took effect.
    configured: f64,
    /// A total that began before this time may have been sent, although it is not remembered: by an
    /// earlier run of the daemon, under another name, or for a resource that has been forgotten.
    sent_until: f64,
}

#[derive(Default)]
pub struct ResourceHistory {
    pub streams: Streams,
    /// The number of the last push in which it had its turn.
    pub last_turn: u64,
    /// The number and the time of the last push that had it.
    last_seen: (u64, f64),
    /// The configuration under which its series were last read. A total that appears while this is
    /// unchanged is really new, and not just renamed.
    configured: Option<f64>,
    is_process: bool,
}

impl History {
    pub fn has_pushed(&self) -> bool {
        self.push_number > 0
    }

    pub fn begin_push(&mut self, time: f64, configured: f64) {
        if !self.has_pushed() {
            self.sent_until = configured;
        } else if configured != self.configured {
            self.sent_until = self.sent_until.max(self.time);
        }
        self.push_number += 1;
        (self.time, self.configured) = (time, configured);
    }

    pub fn resource(&mut self, key: ResourceKey) -> &mut ResourceHistory {
        self.resources.entry(key).or_default()
    }

    /// Notes that the push has this resource. Returns the time before which a total must have begun
    /// to be taken as sent, or `None` if none of its unknown totals can have been.
    pub fn begin_read(&mut self, key: ResourceKey, info: &TargetInfo, is_up: bool) -> Option<f64> {
        let resource = self.resources.entry(key).or_default();
        (resource.last_seen, resource.is_process) =
            ((self.push_number, self.time), info.pid.is_some());
        let is_current = resource.configured == Some(self.configured);
        // A target that is down shows none of its totals, which are no newer when it is back.
        if is_up {
            resource.configured = Some(self.configured);
        }
        (!is_current).then_some(self.sent_until)
    }

    /// Forgets a resource that cannot come back.
    pub fn remove(&mut self, key: ResourceKey) {
        self.resources.remove(&key);
    }

    /// Forgets the resources that have been gone too long, or for which there is no room. Processes
    /// give way first, since they seldom come back, and then those that have been gone longest.
    pub fn end_push(&mut self, memory_limit: usize) {
        let is_gone = |_: &_, it: &mut ResourceHistory| it.last_seen.0 < self.push_number;
        let mut gone = Vec::from_iter(self.resources.extract_if(is_gone));
        gone.sort_by_key(|(_, it)| (it.is_process, std::cmp::Reverse(it.last_seen.0)));
        let mut room = memory_limit / MEMORY_FRACTION;
        for (key, resource) in gone {
            let bytes = 2 * size_of::<ResourceHistory>() + resource.streams.heap_bytes();
            let (_, last_seen) = resource.last_seen;
            if bytes <= room && self.time - last_seen <= KEEP_GONE_FOR {
                room -= bytes;
                self.resources.insert(key, resource);
            } else {
                self.sent_until = self.sent_until.max(last_seen);
            }
        }
        self.resources.shrink_to(2 * self.resources.len());
    }
}
