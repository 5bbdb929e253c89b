//! Parses a size in the configuration: a number of bytes, or text with a unit.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, Unexpected, Visitor};

/// A setting such as `"8MiB"` or `4096`, of at least `MIN` bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ByteSize<const MIN: usize>(pub usize);

impl<const MIN: usize> fmt::Display for ByteSize<MIN> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        bytesize::ByteSize(self.0 as u64).display().iec().fmt(f)
    }
}

impl<'de, const MIN: usize> Deserialize<'de> for ByteSize<MIN> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(MIN))
    }
}

impl<const MIN: usize> Visitor<'_> for ByteSize<MIN> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "a size of at least {}, in bytes or in quotes with a unit, such as \"64MiB\"",
            Self(MIN)
        )
    }

    fn visit_i64<E: Error>(self, bytes: i64) -> Result<Self, E> {
        let size = usize::try_from(bytes).ok().filter(|&it| it >= MIN);
        size.map(Self)
            .ok_or_else(|| E::invalid_value(Unexpected::Signed(bytes), &self))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self, E> {
        let parsed = text.trim().parse::<bytesize::ByteSize>().ok();
        let size = parsed
            .and_then(|it| usize::try_from(it.0).ok())
            .filter(|&it| it >= MIN);
        size.map(Self)
            .ok_or_else(|| E::invalid_value(Unexpected::Str(text), &self))
    }
}
