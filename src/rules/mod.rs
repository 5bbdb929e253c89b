//! The operator's `[[target]]`, `[[rule]]` and `[[field]]` tables. Nothing here does I/O.

mod apply;
mod bounded_regex;
mod edit;
mod field;
mod glob;
mod label_name;
mod pattern;
mod rule;
mod selector;
mod target;
mod template;
#[cfg(test)]
mod tests;

pub use self::apply::RuleSet;
pub use self::bounded_regex::with_pattern_budget;
pub use self::edit::RULE_ORIGIN;
pub use self::field::FieldRule;
pub use self::pattern::Pattern;
pub use self::rule::Rule;
pub use self::target::{Choice, TargetRule, choose, expected_services};

// The tests take this from here, through `use super::*`.
#[cfg(test)]
use serde::Deserialize;
