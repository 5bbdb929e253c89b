//! Parses a duration in the configuration, and checks its range.

use std::time::Duration;

use serde::de::{Deserialize, Deserializer, Error, Visitor};

/// A setting such as `"2s"`, of at least `MIN_MILLIS` and at most a day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval<const MIN_MILLIS: u64>(pub Duration);

const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);

impl<'de, const MIN_MILLIS: u64> Deserialize<'de> for Interval<MIN_MILLIS> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(Self(Duration::ZERO))
    }
}

impl<const MIN_MILLIS: u64> Visitor<'_> for Interval<MIN_MILLIS> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "a duration from \"{MIN_MILLIS}ms\" to \"24h\", with its unit and in quotes"
        )
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self, E> {
        let allowed = Duration::from_millis(MIN_MILLIS)..=LONGEST;
        match humantime::parse_duration(text) {
            Ok(duration) if allowed.contains(&duration) => Ok(Self(duration)),
            _ => Err(E::invalid_value(serde::de::Unexpected::Str(text), &self)),
        }
    }
}
