//! Describes a source's series for OTLP. The mapping is plain data, so that a push depends on no source.

use super::{Family, LabelText};

pub struct SemconvMapping {
    pub source: &'static str,
    pub conventions: Vec<Convention>,
}

/// How the series of one family appear under OpenTelemetry's semantic conventions. A family with a
/// convention keeps its own name only if one of its forms is `Unchanged`.
pub struct Convention {
    pub family: &'static Family,
    pub form: Form,
}

pub enum Form {
    /// The family is not pushed, since other series hold the same data and a sum would count it
    /// twice.
    Omitted,
    /// The family is pushed under its Prometheus name.
    Unchanged,
    Translated(Translation),
}

pub type Attributes = Vec<(&'static str, String)>;

pub struct Translation {
    pub instrument: &'static Instrument,
    /// Maps a label's name and value to the attributes that replace it. `None` keeps the label.
    pub relabel: fn(&str, &str) -> Option<Attributes>,
    /// A boolean attribute that is added to every point.
    pub bool_attribute: Option<(&'static str, bool)>,
    pub text_attribute: Option<(&'static str, &'static str)>,
    /// Whether the series with these labels belongs to the instrument.
    pub selects: fn(LabelText<'_>) -> bool,
    /// Whether a gauge stays one, since a sum of its values would mean nothing.
    pub stays_gauge: bool,
    /// A family whose series with the same labels is subtracted from this one.
    pub subtrahend: Option<&'static Family>,
    /// A family that holds the same total in more detail. If the target has it, this one is not pushed.
    pub superseded_by: Option<&'static Family>,
}

/// An OpenTelemetry instrument. It has the kind of its family, except that a gauge becomes an
/// up-down counter. Negative integer values are not pushed.
pub struct Instrument {
    pub name: &'static str,
    pub unit: &'static str,
    pub description: &'static str,
}

impl Instrument {
    pub const fn new(name: &'static str, unit: &'static str, description: &'static str) -> Self {
        Self {
            name,
            unit,
            description,
        }
    }
}

impl Translation {
    pub fn new(instrument: &'static Instrument) -> Self {
        Self {
            instrument,
            relabel: |_, _| None,
            bool_attribute: None,
            text_attribute: None,
            selects: |_| true,
            stays_gauge: false,
            subtrahend: None,
            superseded_by: None,
        }
    }
}
