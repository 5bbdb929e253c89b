use std::ops::Deref;
use std::sync::Arc;

use super::names;

/// Starts the origin of a family that was published under a metric's name.
const PUBLISHED_PREFIX: &str = "=";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Histogram,
    Counter,
    Info,
    Gauge,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Histogram => "histogram",
            Self::Counter => "counter",
            Self::Info => "info",
            Self::Gauge => "gauge",
        }
    }

    /// What OpenMetrics may append to a family's name. No other family can have such a name.
    fn reserved_suffixes(self) -> &'static [&'static str] {
        match self {
            Self::Histogram => &["", "_bucket", "_sum", "_count", "_created"],
            Self::Counter => &["", "_total", "_created"],
            Self::Info => &["", "_info"],
            Self::Gauge => &[""],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Seconds,
    Bytes,
    Ratio,
}

impl Unit {
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Seconds => "_seconds",
            Self::Bytes => "_bytes",
            Self::Ratio => "_ratio",
        }
    }
}

/// A metric family. Its name and help are always legal in every output format.
///
/// Each series has a clone, which copies no text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Family {
    /// Includes the unit, but not `_total` or `_info`.
    name: Text,
    kind: Kind,
    help: Text,
    /// What a region calls the family. Empty for those in our own tables.
    origin: Text,
}

#[derive(Clone, Debug, Eq)]
enum Text {
    Fixed(&'static str),
    Shared(Arc<str>),
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Fixed(text) => text,
            Self::Shared(text) => text,
        }
    }
}

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Family {
    const fn builtin(kind: Kind, name: &'static str, help: &'static str) -> Self {
        Self {
            name: Text::Fixed(name),
            kind,
            help: Text::Fixed(help),
            origin: Text::Fixed(""),
        }
    }

    pub const fn gauge(name: &'static str, help: &'static str) -> Self {
        Self::builtin(Kind::Gauge, name, help)
    }

    pub const fn counter(name: &'static str, help: &'static str) -> Self {
        Self::builtin(Kind::Counter, name, help)
    }

    pub const fn histogram(name: &'static str, help: &'static str) -> Self {
        Self::builtin(Kind::Histogram, name, help)
    }

    pub const fn info(name: &'static str, help: &'static str) -> Self {
        Self::builtin(Kind::Info, name, help)
    }

    /// A family that a region declares. `origin` tells apart two whose legal names are equal.
    pub fn foreign(kind: Kind, name: &str, help: &str, origin: &str) -> Self {
        Self {
            name: Text::Shared(names::legal_name(name).into()),
            kind,
            help: Text::Shared(names::legal_help(help).into()),
            origin: Text::Shared(origin.into()),
        }
    }

    /// A family whose name a program chose for Prometheus. A counter's may end in `_total`.
    pub fn published(kind: Kind, name: &str, help: &str) -> Self {
        let stem = name
            .strip_suffix("_total")
            .filter(|_| kind == Kind::Counter);
        let stem = stem.unwrap_or(name);
        // An empty origin would pass for one of ours.
        Self::foreign(kind, "", help, &format!("{PUBLISHED_PREFIX}{stem}"))
            .renamed(&names::published_name(stem, true))
    }

    /// Whether it has the very name that its program chose.
    pub fn is_as_published(&self) -> bool {
        self.origin.strip_prefix(PUBLISHED_PREFIX) == Some(&self.name)
    }

    /// `name` must be legal.
    #[must_use]
    pub fn renamed(&self, name: &str) -> Self {
        Self {
            name: Text::Shared(name.into()),
            ..self.clone()
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn help(&self) -> &str {
        &self.help
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// The name without its unit, and the unit.
    pub fn stem_and_unit(&self) -> (&str, Option<Unit>) {
        [Unit::Seconds, Unit::Bytes, Unit::Ratio]
            .into_iter()
            .filter(|_| self.kind != Kind::Info)
            .find_map(|unit| Some((self.name.strip_suffix(unit.suffix())?, Some(unit))))
            .unwrap_or((&self.name, None))
    }

    /// The name as users query it.
    pub fn full_name(&self) -> String {
        match self.kind {
            Kind::Counter => format!("{}_total", self.name()),
            Kind::Info => format!("{}_info", self.name()),
            Kind::Gauge | Kind::Histogram => self.name.to_string(),
        }
    }

    /// Every name that this family keeps from the others in a scrape.
    pub fn reserved_names(&self) -> impl Iterator<Item = String> {
        let suffixes = self.kind.reserved_suffixes().iter();
        suffixes.map(|suffix| format!("{}{suffix}", self.name()))
    }

    /// The same family under another name, which depends on nothing but this family.
    #[must_use]
    pub fn with_suffix(&self) -> Self {
        let (stem, unit) = self.stem_and_unit();
        let tag = names::stable_hash([self.origin(), &self.full_name()]) & 0xff_ffff;
        self.renamed(&format!(
            "{stem}_{tag:06x}{}",
            unit.map_or("", Unit::suffix)
        ))
    }
}

/// Declares a static for each family, and a list of them all for the metric reference.
macro_rules! families {
    ($list:ident: $($static:ident = $kind:ident($name:literal, $help:literal),)*) => {
        $(pub static $static: $crate::model::Family = $crate::model::Family::$kind($name, $help);)*
        pub static $list: &[&$crate::model::Family] = &[$(&$static),*];
    };
}
pub(crate) use families;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clash_suffix_goes_before_the_unit_and_never_changes() {
        let family = Family::foreign(Kind::Counter, "mono_a_seconds", "", "A/a");
        // FNV-1a of "A/a\xffmono_a_seconds_total\xff", computed with Python.
        assert_eq!(
            family.with_suffix().full_name(),
            "mono_a_fff672_seconds_total"
        );
    }
}
