//! A finding says in plain words that something is wrong with a monitored program.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Critical,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// A word or two, such as "deadlocked". It stays the same while the finding lasts.
    pub kind: Cow<'static, str>,
    pub severity: Severity,
    /// A sentence without the program's name.
    pub text: String,
    pub advice: Cow<'static, str>,
    /// When it began or was first seen, in Unix time.
    pub since: Option<f64>,
    /// Whether it was there at the first look, and so may be older.
    pub may_be_older: bool,
}

impl Finding {
    pub fn critical(
        kind: &'static str,
        text: impl Into<String>,
        advice: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self {
            kind: kind.into(),
            severity: Severity::Critical,
            text: text.into(),
            advice: advice.into(),
            since: None,
            may_be_older: false,
        }
    }

    pub fn warning(
        kind: &'static str,
        text: impl Into<String>,
        advice: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self {
            severity: Severity::Warning,
            ..Self::critical(kind, text, advice)
        }
    }

    #[must_use]
    pub fn since(self, time: f64) -> Self {
        Self {
            since: Some(time),
            ..self
        }
    }
}
