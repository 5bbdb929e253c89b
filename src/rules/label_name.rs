//! Validates the names of the labels that `[[target]]` and `[[rule]]` tables add.

use serde::Deserialize;

use crate::model::IdentityLabel;

/// The name of a label that the operator adds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct LabelName(pub String);

impl TryFrom<String> for LabelName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let is_legal =
            name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.chars().all(is_name_char);
        match name.as_str() {
            _ if !is_legal => Err(format!(
                "`{name}` is no label name; use letters, digits and `_`, starting with a letter"
            )),
            "le" | "quantile" => Err(reserved_label_error(&name, "belongs to histograms")),
            _ => Ok(Self(name)),
        }
    }
}

impl LabelName {
    pub fn check_not_identity(&self) -> Result<(), String> {
        match IdentityLabel::is_reserved(&self.0) {
            true => Err(reserved_label_error(&self.0, "identifies a target")),
            false => Ok(()),
        }
    }
}

pub fn reserved_label_error(name: &str, why: &str) -> String {
    format!("the label `{name}` {why}; choose another name, such as `app_{name}`")
}

pub fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
