//! Reads the `OTEL_*` environment variables as the OpenTelemetry specification requires.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use serde::de::{DeserializeOwned, IntoDeserializer, value};

/// A function that looks up an environment variable, so that tests can supply their own.
pub struct Environment<'a>(pub &'a dyn Fn(&str) -> Option<String>);

pub struct Variable {
    pub name: String,
    pub value: String,
}

impl Environment<'_> {
    /// Returns the variable, treating an empty one as unset.
    pub fn get(&self, name: &str) -> Option<Variable> {
        let value = self.0(name)?.trim().to_owned();
        (!value.is_empty()).then(|| Variable {
            name: name.into(),
            value,
        })
    }

    /// Yields `OTEL_EXPORTER_OTLP_METRICS_<ending>` and then `OTEL_EXPORTER_OTLP_<ending>`, if they
    /// are set.
    pub fn exporter(&self, ending: &str) -> impl Iterator<Item = Variable> {
        let names = ["METRICS_", ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{ending}"));
        names.into_iter().filter_map(|name| self.get(&name))
    }
}

impl Variable {
    /// Logs why the value is unusable, and treats the variable as unset.
    fn ignore<T>(&self, why: impl std::fmt::Display) -> Option<T> {
        tracing::warn!("{} is ignored: {why}", self.name);
        None
    }

    pub fn choice<T: DeserializeOwned>(self) -> Option<T> {
        let word = self.value.to_ascii_lowercase().into_deserializer();
        T::deserialize(word).map_or_else(
            |error: value::Error| self.ignore(error.to_string().escape_debug()),
            Some,
        )
    }

    /// Anything but `true` is false, and so overrides a more general variable.
    pub fn is_true(&self) -> bool {
        let word = self.value.to_ascii_lowercase();
        if word != "true" && word != "false" {
            tracing::warn!("{} is taken as false; write true or false", self.name);
        }
        word == "true"
    }

    /// Parses milliseconds. Zero, which means no limit, and anything over a day become one day.
    pub fn timeout(self) -> Option<Duration> {
        const DAY: u64 = 24 * 60 * 60 * 1000;
        match self.value.parse::<u64>() {
            Ok(millis @ 1..DAY) => Some(Duration::from_millis(millis)),
            Ok(_) => Some(Duration::from_millis(DAY)),
            Err(_) => self.ignore("it is no whole number of milliseconds"),
        }
    }

    pub fn interval(self) -> Option<Duration> {
        match self.value.parse() {
            Ok(0_u64) => self.ignore("it must be above 0"),
            _ => self.timeout(),
        }
    }

    /// Parses a percent-encoded `key=value,key=value` list. The error does not quote the value,
    /// since it may be secret.
    pub fn pairs(&self) -> Result<Vec<(String, String)>, String> {
        let decode = |text: &str| {
            Some(
                percent_decode_str(text.trim())
                    .decode_utf8()
                    .ok()?
                    .into_owned(),
            )
        };
        let pair = |entry: &str| {
            let (key, value) = entry.split_once('=')?;
            Some((decode(key).filter(|key| !key.is_empty())?, decode(value)?))
        };
        let entries = (1..)
            .zip(self.value.split(','))
            .filter(|(_, it)| !it.trim().is_empty());
        let malformed = |number| {
            format!(
                "entry {number} is malformed; write key=value,key=value, with %2C for a comma in a value"
            )
        };
        entries
            .map(|(number, entry)| pair(entry).ok_or_else(|| malformed(number)))
            .collect()
    }

    /// Parses resource attributes. If one is malformed, all are discarded.
    pub fn attributes(self) -> Option<Vec<(String, String)>> {
        self.pairs().map_or_else(|error| self.ignore(error), Some)
    }
}
