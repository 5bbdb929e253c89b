//! A number in a program's heap that the operator wants as a series.

use std::fmt;

use serde::Deserialize;

use super::{Family, Labels, Scale};

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub path: FieldPath,
    pub family: Family,
    pub labels: Labels,
    pub scale: Scale,
}

/// Such as `com.acme.Stats.pools[0].active`. Only the program can tell where the class's name ends.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct FieldPath(pub Vec<PathStep>);

#[derive(Clone, Debug, PartialEq)]
pub enum PathStep {
    Name(String),
    Index(u32),
}

impl TryFrom<String> for FieldPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        const MAX_STEPS: usize = 64;
        const FORM: &str = "write a class, a static field and any further fields with dots between, \
                            as in \"com.acme.Stats.pools[0].active\"";
        let mut steps = Vec::new();
        for part in text.trim().split('.') {
            let mut pieces = part.split('[');
            let name = pieces.next().unwrap_or_default();
            if name.is_empty() {
                return Err(format!("a name is missing; {FORM}"));
            }
            let is_legal = |it: &char| it.is_alphanumeric() || matches!(it, '_' | '$');
            if let Some(other) = name.chars().find(|it| !is_legal(it)) {
                return Err(format!("`{other}` cannot be part of a name; {FORM}"));
            }
            steps.push(PathStep::Name(name.into()));
            for piece in pieces {
                let index = piece.strip_suffix(']').and_then(|it| it.parse().ok());
                let error = || format!("only a number from 0 can stand in brackets; {FORM}");
                steps.push(PathStep::Index(index.ok_or_else(error)?));
            }
        }
        match steps[..] {
            _ if steps.len() > MAX_STEPS => Err(format!(
                "a path may have {MAX_STEPS} steps; find a shorter one"
            )),
            [PathStep::Name(_), PathStep::Name(_), ..] => Ok(Self(steps)),
            _ => Err(format!("this names no field; {FORM}")),
        }
    }
}

impl FieldPath {
    /// Spells the first `count` steps.
    pub fn start(&self, count: usize) -> String {
        let spell = |(position, step): (usize, &PathStep)| match step {
            PathStep::Name(name) if position == 0 => name.clone(),
            PathStep::Name(name) => format!(".{name}"),
            PathStep::Index(index) => format!("[{index}]"),
        };
        self.0.iter().take(count).enumerate().map(spell).collect()
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.start(self.0.len()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::testing::seeded;

    #[test]
    fn a_path_is_names_and_indexes() {
        let parse = |text: &str| FieldPath::try_from(text.to_owned());
        let name = |text: &str| PathStep::Name(text.into());
        let steps = vec![
            name("a"),
            name("B$C"),
            name("d"),
            PathStep::Index(1),
            name("é"),
        ];
        assert_eq!(parse(" a.B$C.d[1].é "), Ok(FieldPath(steps)));
        for wrong in [
            "", "a", "a.", "a..b", "a/B.c", "A#b", "A[0].b", "A.b[-1]", "A.b[0]c", "A.b()",
        ] {
            assert!(parse(wrong).unwrap_err().contains("com.acme"), "{wrong}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_is_accepted_reads_the_same_when_it_is_spelled_again(text in r"(a|é|\$|\.|\.b|\[|\]|\[7\]){0,8}") {
            if let Ok(path) = FieldPath::try_from(text.clone()) {
                prop_assert_eq!(path.to_string(), text);
            }
        }
    }
}
