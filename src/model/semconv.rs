//! What outputs other than a scrape need to know about a source's series. As data, so that no
//! output knows a source.

use super::Family;

pub struct SemconvMapping {
    pub source: &'static str,
    /// The families of the heap in use and of its limit.
    pub heap: Option<[&'static Family; 2]>,
    pub conventions: Vec<Convention>,
}

/// How the series of one family appear under OpenTelemetry's semantic conventions. A family that
/// has any is not pushed under its own name.
pub struct Convention {
    pub family: &'static Family,
    pub form: Form,
}

pub enum Form {
    /// Others say the same, and a sum would count it twice.
    Omitted,
    /// As the scrape has it.
    Unchanged,
    Translated(Translation),
}

pub type Attributes = Vec<(&'static str, String)>;

pub struct Translation {
    pub instrument: &'static Instrument,
    /// The attributes that stand for a label; `None` keeps it.
    pub relabel: fn(&str, &str) -> Option<Attributes>,
    /// A constant attribute.
    pub bool_attribute: Option<(&'static str, bool)>,
    /// A family whose value is subtracted.
    pub subtrahend: Option<&'static Family>,
}

/// Its kind is that of the family, but that a gauge is an up-down counter, and never negative.
pub struct Instrument {
    pub name: &'static str,
    pub unit: &'static str,
    pub description: &'static str,
}

impl Translation {
    pub fn new(instrument: &'static Instrument) -> Self {
        Self {
            instrument,
            relabel: |_, _| None,
            bool_attribute: None,
            subtrahend: None,
        }
    }
}
