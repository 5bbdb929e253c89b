//! The `[hotspot]` table of the configuration.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Settings {
    pub names: Names,
}

/// The release of Prometheus's Java client whose metric names are used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Names {
    #[default]
    #[serde(rename = "1.x")]
    Current,
    #[serde(rename = "0.16")]
    Legacy,
}
