//! The `[hotspot]` table of the configuration, which a `[[target]]` can have too.

use std::fmt;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{Error, IntoDeserializer, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

const DOUBLE_SUMS: &str = "\"1.x\" and \"micrometer\" both have jvm_memory_used_bytes, one for each area and one for \
    each pool, so every sum would double. Use \"micrometer\" alone: it keeps the other names of \"1.x\"";

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Settings {
    pub names: Names,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct TargetSettings {
    pub names: Option<Names>,
}

/// The sets of metric names that a JVM is served under. At least one is true.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Names {
    /// Those of Prometheus's Java client from 1.0 on.
    pub current: bool,
    /// Those of its releases before that.
    pub legacy: bool,
    pub micrometer: bool,
}

#[derive(PartialEq, Deserialize)]
enum NameSet {
    #[serde(rename = "1.x")]
    Current,
    #[serde(rename = "0.16")]
    Legacy,
    #[serde(rename = "micrometer")]
    Micrometer,
}

impl Default for Names {
    fn default() -> Self {
        Self::of(&[NameSet::Current])
    }
}

impl Names {
    fn of(sets: &[NameSet]) -> Self {
        Self {
            current: sets.contains(&NameSet::Current),
            legacy: sets.contains(&NameSet::Legacy),
            micrometer: sets.contains(&NameSet::Micrometer),
        }
    }
}

impl<'de> Deserialize<'de> for Names {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NamesVisitor)
    }
}

struct NamesVisitor;

impl<'de> Visitor<'de> for NamesVisitor {
    type Value = Names;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("\"1.x\", \"0.16\" or \"micrometer\", in quotes, or a list of them")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Names, E> {
        NameSet::deserialize(text.into_deserializer()).map(|set| Names::of(&[set]))
    }

    fn visit_seq<S: SeqAccess<'de>>(self, list: S) -> Result<Names, S::Error> {
        let sets = Vec::<NameSet>::deserialize(SeqAccessDeserializer::new(list))?;
        match Names::of(&sets) {
            _ if sets.is_empty() => Err(Error::custom("give at least one set, as in [\"1.x\"]")),
            names if names.current && names.micrometer => Err(Error::custom(DOUBLE_SUMS)),
            names => Ok(names),
        }
    }
}
