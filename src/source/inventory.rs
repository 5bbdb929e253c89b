//! A region's counters as its runtime declares them, for `dump --raw`.

use std::fmt;

use serde::Serialize;

use crate::model::Problem;

pub struct Inventory {
    pub items: Vec<Item>,
    pub problems: Vec<Problem>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Item {
    pub name: String,
    #[serde(rename = "type")]
    pub type_name: String,
    pub unit: &'static str,
    pub variability: &'static str,
    /// `None` for a counter that is declared but has no storage.
    pub value: Option<RawValue>,
}

impl Item {
    pub fn variability(accumulates: bool) -> &'static str {
        if accumulates { "monotonic" } else { "variable" }
    }

    /// Formats a name as `name{label="value"}`.
    pub fn labelled<'a>(name: &str, labels: impl Iterator<Item = (&'a str, &'a str)>) -> String {
        let labels: Vec<_> = labels
            .map(|(name, value)| format!("{name}={value:?}"))
            .collect();
        match labels.is_empty() {
            true => name.into(),
            false => format!("{name}{{{}}}", labels.join(",")),
        }
    }
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum RawValue {
    Bool(bool),
    Int(i64),
    Single(f32),
    Double(f64),
    Text(String),
    Vector(Vec<RawValue>),
}

impl fmt::Display for RawValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Single(value) => write!(f, "{value:?}"),
            Self::Double(value) => write!(f, "{value:?}"),
            // The text is not escaped, to match jstat.
            Self::Text(text) => write!(f, "\"{text}\""),
            Self::Vector(elements) => {
                let elements: Vec<_> = elements.iter().map(Self::to_string).collect();
                write!(f, "[{}]", elements.join(","))
            }
        }
    }
}
