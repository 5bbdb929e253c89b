//! Tells which of the unnamed configurations is in use, which Varnish does not record.
//!
//! It is the newest, until another's backends get requests while its own get none, as after a rollback.

use std::collections::BTreeMap;

#[derive(Default)]
pub struct ActiveConfiguration {
    /// The requests to each one's backends at the last read.
    requests: BTreeMap<String, u64>,
    active: Option<String>,
}

impl ActiveConfiguration {
    pub fn follow(&mut self, requests: BTreeMap<String, u64>) -> Option<&str> {
        let before = std::mem::replace(&mut self.requests, requests);
        let newest = self.requests.keys().next_back();
        let has_grown = |name: &&String| {
            before
                .get(*name)
                .is_some_and(|it| self.requests.get(*name) > Some(it))
        };
        let known = self
            .active
            .as_ref()
            .filter(|it| self.requests.contains_key(*it) && newest <= before.keys().next_back());
        let active = match known {
            Some(known) if has_grown(&known) => Some(known),
            Some(known) => self.requests.keys().rfind(has_grown).or(Some(known)),
            None => newest,
        };
        self.active = active.cloned();
        self.active.as_deref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_a_reload_at_once_and_a_rollback_by_its_requests() {
        let mut state = ActiveConfiguration::default();
        for (what, requests, expected) in [
            ("the start", &[("boot", 5)][..], "boot"),
            ("a reload", &[("boot", 9), ("reload_1", 0)], "reload_1"),
            (
                "old requests end",
                &[("boot", 10), ("reload_1", 4)],
                "reload_1",
            ),
            ("a rollback", &[("boot", 12), ("reload_1", 4)], "boot"),
            ("no request", &[("boot", 12), ("reload_1", 4)], "boot"),
            (
                "another reload",
                &[("boot", 13), ("reload_1", 4), ("reload_2", 0)],
                "reload_2",
            ),
            ("it is discarded", &[("boot", 13)], "boot"),
        ] {
            assert_eq!(
                state.follow(requests.iter().map(|it| (it.0.into(), it.1)).collect()),
                Some(expected),
                "{what}"
            );
        }
    }
}
