//! A metric family: its name, kind and help, and the names that it reserves in a scrape.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use super::names;

/// Marks the origin of a family whose program chose its Prometheus name.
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

    /// What a query appends to a family's name.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Counter => "_total",
            Self::Info => "_info",
            Self::Gauge | Self::Histogram => "",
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

/// A metric family. Its name and help are legal in every output format, unless `with_utf8_name` made it.
///
/// Cloning one copies no text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Family {
    /// Includes the unit, but not `_total` or `_info`.
    name: Text,
    kind: Kind,
    help: Text,
    /// The family's name in its region. It is empty for the exporter's built-in families.
    origin: Text,
    /// Whether it is a counter whose name is served as it is, because dashboards know it without `_total`.
    is_bare: bool,
    /// Whether the text formats must put its name in quotes.
    needs_quotes: bool,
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

impl Hash for Text {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (**self).hash(hasher);
    }
}

impl Family {
    const fn builtin(kind: Kind, name: &'static str, help: &'static str) -> Self {
        Self {
            name: Text::Fixed(name),
            kind,
            help: Text::Fixed(help),
            origin: Text::Fixed(""),
            is_bare: false,
            needs_quotes: false,
        }
    }

    pub const fn gauge(name: &'static str, help: &'static str) -> Self {
        Self::builtin(Kind::Gauge, name, help)
    }

    pub const fn counter(name: &'static str, help: &'static str) -> Self {
        Self::builtin(Kind::Counter, name, help)
    }

    pub const fn bare_counter(name: &'static str, help: &'static str) -> Self {
        Self::counter(name, help).bare()
    }

    /// Keeps a counter from getting `_total`.
    #[must_use]
    pub const fn bare(mut self) -> Self {
        self.is_bare = matches!(self.kind, Kind::Counter);
        self
    }

    pub const fn histogram(name: &'static str, help: &'static str) -> Self {
        Self::builtin(Kind::Histogram, name, help)
    }

    pub const fn info(name: &'static str, help: &'static str) -> Self {
        Self::builtin(Kind::Info, name, help)
    }

    /// Makes a family that a region declares. `origin` tells apart two families whose names become
    /// equal once they are made legal.
    pub fn foreign(kind: Kind, name: &str, help: &str, origin: &str) -> Self {
        Self {
            name: Text::Shared(names::legal_name(name).into()),
            kind,
            help: Text::Shared(names::legal_help(help).into()),
            origin: Text::Shared(origin.into()),
            is_bare: false,
            needs_quotes: false,
        }
    }

    /// Makes a family whose name a program chose for Prometheus. A counter's name may end in
    /// `_total`.
    pub fn published(kind: Kind, name: &str, help: &str) -> Self {
        let stem = name
            .strip_suffix("_total")
            .filter(|_| kind == Kind::Counter);
        let stem = stem.unwrap_or(name);
        // The prefix keeps the origin from being empty, which would mean a built-in family.
        Self::foreign(kind, "", help, &format!("{PUBLISHED_PREFIX}{stem}"))
            .renamed(&names::published_name(stem, true))
    }

    /// Whether the family still has exactly the name that its program chose.
    pub fn is_as_published(&self) -> bool {
        self.origin.strip_prefix(PUBLISHED_PREFIX) == Some(&self.name)
    }

    /// The name that its program chose, if that had to be changed to be legal.
    pub fn illegal_published_name(&self) -> Option<&str> {
        let chosen = self.origin.strip_prefix(PUBLISHED_PREFIX)?;
        names::needs_quotes(chosen, true).then_some(chosen)
    }

    /// A copy under the name that its program chose, if only UTF-8 names can spell that.
    pub fn with_utf8_name(&self) -> Option<Self> {
        let chosen = self
            .illegal_published_name()
            .filter(|it| names::is_utf8_name(it, true))?;
        Some(Self {
            origin: Text::Shared(format!("\"{chosen}\"").into()),
            ..self.renamed(chosen)
        })
    }

    /// Returns a copy under another name, which must be legal.
    #[must_use]
    pub fn renamed(&self, name: &str) -> Self {
        Self {
            name: Text::Shared(name.into()),
            needs_quotes: names::needs_quotes(name, true),
            ..self.clone()
        }
    }

    /// Returns a copy with another help, which need not be legal.
    #[must_use]
    pub fn with_help(&self, help: &str) -> Self {
        Self {
            help: Text::Shared(names::legal_help(help).into()),
            ..self.clone()
        }
    }

    pub fn is_bare(&self) -> bool {
        self.is_bare
    }

    pub fn needs_quotes(&self) -> bool {
        self.needs_quotes
    }

    /// What a query appends to its name.
    pub fn suffix(&self) -> &'static str {
        if self.is_bare { "" } else { self.kind.suffix() }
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
        [self.name(), self.suffix()].concat()
    }

    /// The names that no other family in the same scrape may use.
    pub fn reserved_names(&self) -> impl Iterator<Item = String> {
        let suffixes = if self.is_bare { Kind::Gauge } else { self.kind }
            .reserved_suffixes()
            .iter();
        suffixes.map(|suffix| format!("{}{suffix}", self.name()))
    }

    /// Adds a hash to the name, to resolve a clash. The hash depends only on this family, so the
    /// new name is the same in every run.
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
