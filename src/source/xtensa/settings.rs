//! The `[[xtensa]]` tables of the configuration.

use std::path::PathBuf;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use crate::model::tables;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Devices(pub Vec<Settings>);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Settings {
    pub name: Name,
    pub path: PathBuf,
    #[serde(default)]
    pub baud: Baud,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(pub String);

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "i64")]
pub struct Baud(pub u32);

impl<'de> Deserialize<'de> for Devices {
    /// Refuses repeated names and paths. Two readers of one port would each get only part of its
    /// text.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let all: Vec<Settings> = tables(deserializer)?;
        for (index, device) in all.iter().enumerate() {
            let is_repeat =
                |other: &Settings| other.name == device.name || other.path == device.path;
            if all[..index].iter().any(is_repeat) {
                let number = index + 1;
                return Err(D::Error::custom(format!(
                    "[[xtensa]] number {number} has the name or path of an earlier one; give each its own"
                )));
            }
        }
        Ok(Self(all))
    }
}

impl TryFrom<String> for Name {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_valid = (1..=200).contains(&name.len());
        is_valid
            .then_some(Self(name))
            .ok_or("give the device a name of 1 to 200 bytes")
    }
}

impl Default for Baud {
    fn default() -> Self {
        Self(115_200)
    }
}

impl TryFrom<i64> for Baud {
    type Error = &'static str;

    /// A rate of 0 would hang up, which resets the board.
    fn try_from(rate: i64) -> Result<Self, Self::Error> {
        let is_valid = (50..=20_000_000).contains(&rate);
        is_valid
            .then_some(Self(rate as u32))
            .ok_or("give a rate from 50 to 20000000, such as 115200")
    }
}
