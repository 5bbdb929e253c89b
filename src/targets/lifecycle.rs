//! The life of a target: its states, and the events that lead from one to the next.
//!
//! ```text
//! Starting ──read──▶ Up ◀──read──▶ Down        Starting ──read, or out of time──▶ Down
//! Starting, Up, Down ──refused──▶ OverSharedLimit ──granted──▶ Down
//! any ──discovery or a reload──▶ Excluded, Stale, OverTargetLimit ──the same──▶ Starting
//! any ──▶ Ended
//! ```
//!
//! Nothing here reads a clock or touches a target. `target_state.rs` raises the events, and opens
//! or closes the readers to match.

use std::time::{Duration, Instant};

use super::health::Health;
use super::readers::Scope;
use crate::discovery::Availability;
use crate::model::State;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lifecycle {
    /// Until that time, counters that are not there yet are no outage.
    Starting {
        until: Option<Instant>,
    },
    Up,
    Down,
    /// `limits.series` or `limits.memory` has no room for it. It is served as down, and its readers are
    /// closed. From `measure_at` on it may be read once, to see whether it has shrunk.
    OverSharedLimit {
        measure_at: Instant,
    },
    /// Its readers stay open until one has told its name, since another table may match that.
    Excluded {
        is_named: bool,
    },
    /// It is a file that its writer left behind.
    Stale,
    OverTargetLimit,
    Ended,
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// The target is new, or its description or the configuration has changed, and the
    /// `[[target]]` tables let it in.
    Included(Availability),
    /// As `Included`, but the tables leave it out.
    Excluded,
    Read(Health),
    /// The limits have no room for it. It has the time after which to measure it again.
    Refused(Duration),
    Measured(Duration),
    Granted,
    Ended,
}

impl Lifecycle {
    #[must_use]
    pub fn after(self, event: Event, now: Instant) -> Self {
        use Lifecycle::*;
        let over_limit = |period| OverSharedLimit {
            measure_at: now + period,
        };
        match (self, event) {
            (Ended, _) | (_, Event::Ended) => Ended,

            (_, Event::Excluded) => Excluded { is_named: false },
            (_, Event::Included(Availability::Stale)) => Stale,
            (_, Event::Included(Availability::OverTargetLimit)) => OverTargetLimit,
            (Up | Down, Event::Included(_)) => self,
            (OverSharedLimit { .. }, Event::Included(_)) => OverSharedLimit { measure_at: now },
            (_, Event::Included(Availability::Readable { grace_end })) => {
                Starting { until: grace_end }
            }

            (Starting { until }, Event::Read(Health::NotReady)) if Some(now) < until => self,
            (Starting { .. } | Up | Down, Event::Read(Health::Readable)) => Up,
            (Starting { .. } | Up | Down, Event::Read(_)) => Down,
            (Excluded { .. }, Event::Read(Health::Readable | Health::Damaged)) => {
                Excluded { is_named: true }
            }

            (Starting { .. } | Up | Down, Event::Refused(period)) => over_limit(period),
            (OverSharedLimit { .. }, Event::Measured(period)) => over_limit(period),
            (OverSharedLimit { .. }, Event::Granted) => Down,

            (_, Event::Read(_) | Event::Refused(_) | Event::Measured(_) | Event::Granted) => self,
        }
    }

    pub fn measure_at(self) -> Option<Instant> {
        match self {
            Self::OverSharedLimit { measure_at } => Some(measure_at),
            _ => None,
        }
    }

    /// Which of the target's readers must be open, other than to measure it.
    pub fn scope(self) -> Scope {
        match self {
            Self::Starting { .. } | Self::Up | Self::Down => Scope::Everything,
            Self::Excluded { is_named: false } => Scope::Inputs,
            _ => Scope::Liveness,
        }
    }

    /// The state that operators see. A target that has ended is not shown.
    pub fn state(self) -> Option<State> {
        Some(match self {
            Self::Starting { .. } => State::Starting,
            Self::Up => State::Up,
            Self::Down | Self::OverSharedLimit { .. } => State::Down,
            Self::Excluded { .. } => State::Excluded,
            Self::Stale => State::Stale,
            Self::OverTargetLimit => State::Refused,
            Self::Ended => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_sequence_of_events_keeps_the_promises_of_the_states() {
        let now = Instant::now();
        let grace_end = Some(now + Duration::from_secs(3));
        let mut events = vec![
            Event::Included(Availability::Readable { grace_end }),
            Event::Included(Availability::Stale),
            Event::Included(Availability::OverTargetLimit),
            Event::Excluded,
            Event::Refused(Duration::from_secs(30)),
            Event::Measured(Duration::from_secs(30)),
            Event::Granted,
            Event::Ended,
        ];
        use Health::*;
        events.extend([Readable, Damaged, NotReady, Unreadable].map(Event::Read));
        let mut reached = vec![Lifecycle::Starting { until: None }];
        let mut next = 0;
        while let Some(&before) = reached.get(next) {
            next += 1;
            for &event in &events {
                let after = before.after(event, now);
                let step = format!("{before:?} to {after:?} on {event:?}");
                let was_served = before.state().is_some_and(State::is_served);
                let is_good_read = matches!(event, Event::Read(Readable));
                match after {
                    _ if before == Lifecycle::Ended => assert_eq!(after, before, "{step}"),
                    Lifecycle::Starting { .. } => assert!(!was_served, "{step}"),
                    Lifecycle::Up => assert!(after == before || is_good_read, "{step}"),
                    _ => {}
                }
                if !reached.contains(&after) {
                    reached.push(after);
                }
            }
        }
        for state in State::ALL {
            assert!(reached.iter().any(|it| it.state() == Some(state)));
        }
    }
}
