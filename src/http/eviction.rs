//! Chooses the connection that is closed to make room for a new one. Refusing new ones instead
//! would let idle clients and slow readers lock a scraper out.

use std::time::Duration;

use tokio::time::Instant;

use super::connection::{ConnectionState, Phase};

/// A connection is unauthorized until its first request has passed, which may take this long.
const GRACE: Duration = Duration::from_secs(1);

/// Returns an index into `states`, or `None` if it is empty.
pub fn choose(states: &[ConnectionState], now: Instant) -> Option<usize> {
    // New connections are spared only while they are few, so that a flood without a password
    // displaces at most a quarter of the others.
    let unauthorized = states.iter().filter(|it| !it.is_authorized).count();
    let spares_new = unauthorized <= states.len() / 4;
    let longest_waiting = |is_wanted: &dyn Fn(&ConnectionState, Duration) -> bool| {
        let waits = states.iter().enumerate().map(|(index, it)| {
            let since = it.blocked_since.unwrap_or(it.since);
            (index, now.saturating_duration_since(since))
        });
        let wanted = waits.filter(|&(index, wait)| is_wanted(&states[index], wait));
        wanted.max_by_key(|&(_, wait)| wait).map(|(index, _)| index)
    };
    let waits_for_client = |it: &ConnectionState| {
        it.blocked_since.is_some() || matches!(it.phase, Phase::Idle | Phase::Receiving)
    };
    longest_waiting(&|it, wait| !it.is_authorized && (!spares_new || wait >= GRACE))
        .or_else(|| longest_waiting(&|it, _| it.is_authorized && waits_for_client(it)))
        .or_else(|| longest_waiting(&|it, _| !it.is_authorized))
        // Of the requests that are being answered, the newest has the least work to lose.
        .or_else(|| (0..states.len()).max_by_key(|&index| states[index].since))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http::connection::Progress;

    /// Each connection is a word, and the milliseconds for which it has been so.
    fn chosen(connections: &[(&str, u64)]) -> usize {
        let now = Instant::now() + Duration::from_secs(100);
        let state = |&(word, millis): &(&str, u64)| {
            let mut state = Progress::new().state();
            state.since = now - Duration::from_millis(millis);
            state.is_authorized = word != "new";
            state.phase = match word {
                "new" => Phase::Receiving,
                "idle" => Phase::Idle,
                "working" => Phase::Working,
                _ => Phase::Sending,
            };
            if word == "blocked" {
                state.blocked_since = Some(state.since);
                state.since = now - Duration::from_millis(20_000 - millis);
            }
            state
        };
        choose(&Vec::from_iter(connections.iter().map(state)), now).unwrap()
    }

    #[test]
    fn the_reader_that_stopped_first_goes_before_a_client_that_has_just_come() {
        let connections = [("new", 5), ("blocked", 2), ("blocked", 900), ("idle", 30)];
        assert_eq!(chosen(&connections), 2);
    }

    #[test]
    fn unauthorized_connections_go_first_once_they_are_old_or_many() {
        let authorized = [("idle", 9000), ("blocked", 9000), ("working", 9000)];
        for unauthorized in [&[("new", 1500)][..], &[("new", 7), ("new", 5)]] {
            assert_eq!(chosen(&[&authorized, unauthorized].concat()), 3);
        }
    }

    #[test]
    fn a_request_that_is_being_answered_goes_last() {
        let busy = [("working", 900), ("working", 10), ("sending", 50)];
        assert_eq!(chosen(&busy), 1);
        assert_eq!(chosen(&[&busy[..], &[("new", 1)]].concat()), 3);
    }
}
