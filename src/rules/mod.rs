//! The operator's `[[target]]` and `[[rule]]` tables. Nothing here does I/O.

mod apply;
mod bounded_regex;
mod edit;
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
pub use self::rule::Rule;
pub use self::target::{Choice, TargetRule, choose};

// The tests take this from here, through `use super::*`.
#[cfg(test)]
use serde::Deserialize;
