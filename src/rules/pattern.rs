//! Patterns in the configuration: `"glob"` or `{ regex = "..." }`. Either must match the whole
//! text.

use std::fmt;
use std::sync::Arc;

use regex_lite::{Captures, Regex};
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserializer, Error, MapAccess, Visitor};

use super::bounded_regex::BoundedRegex;
use super::glob::{self, Literals};

/// Parsing takes many times a pattern's length, before any limit on its compiled size applies.
const MAX_LENGTH: usize = 128 << 10;

#[derive(Clone, Debug)]
pub struct Pattern(Arc<Compiled>);

#[derive(Debug)]
struct Compiled {
    /// The pattern as the operator wrote it.
    text: String,
    regex: BoundedRegex,
    /// Only a glob has them.
    literals: Option<Literals>,
}

impl Pattern {
    fn regex(text: &str) -> Result<Self, String> {
        check_length(text)?;
        // The expression is compiled alone first, so that a stray `)` cannot close the group that
        // anchors it.
        let regex = Regex::new(text).and_then(|_| anchored(text));
        let regex = regex.map_err(|error| {
            format!("{error} in the regular expression; correct it, or write a glob")
        })?;
        Self::new(text, regex, None)
    }

    pub fn glob(text: &str) -> Result<Self, String> {
        check_length(text)?;
        let looks_like_regex =
            text.starts_with('^') || ["\\", "(.*)", "(.+)"].iter().any(|it| text.contains(it));
        if looks_like_regex {
            return Err(
                "a plain string is a glob; write a regular expression as { regex = '...' }".into(),
            );
        }
        if text.is_empty() {
            return Err("the pattern is empty; write \"*\" to match everything".into());
        }
        let (regex, literals) = glob::translate(text)?;
        let regex = anchored(&regex).map_err(|error| format!("{error} in the glob; correct it"))?;
        Self::new(text, regex, Some(literals))
    }

    fn new(text: &str, regex: Regex, literals: Option<Literals>) -> Result<Self, String> {
        Ok(Self(Arc::new(Compiled {
            text: text.into(),
            regex: BoundedRegex::new(regex)?,
            literals,
        })))
    }

    pub fn text(&self) -> &str {
        &self.0.text
    }

    pub fn matches(&self, text: &str) -> bool {
        self.decide_by_literals(text)
            .unwrap_or_else(|| self.0.regex.search(|regex| regex.is_match(text)))
    }

    /// The one text that it matches, if it is a glob without wildcards.
    pub fn as_literal(&self) -> Option<&str> {
        let text = &self.0.text;
        (self.0.literals.is_some() && !text.contains(['*', '?', '[', '{'])).then_some(text)
    }

    pub fn captures<'a>(&self, text: &'a str) -> Option<Captures<'a>> {
        if self.decide_by_literals(text) == Some(false) {
            return None;
        }
        self.0.regex.search(|regex| regex.captures(text))
    }

    fn decide_by_literals(&self, text: &str) -> Option<bool> {
        self.0.literals.as_ref()?.decide(text)
    }

    /// Whether the pattern has a capture group with this number or name.
    pub fn has_group(&self, group: &str) -> bool {
        let regex = self.0.regex.compiled();
        match group.parse::<usize>() {
            Ok(index) => index < regex.captures_len(),
            Err(_) => regex.capture_names().any(|name| name == Some(group)),
        }
    }
}

fn check_length(text: &str) -> Result<(), String> {
    match text.len() <= MAX_LENGTH {
        true => Ok(()),
        false => Err("the pattern is over 128 KiB long; split it, or use wildcards".into()),
    }
}

fn anchored(regex: &str) -> Result<Regex, regex_lite::Error> {
    Regex::new(&format!("^(?s:{regex})$"))
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.regex.compiled().as_str() == other.0.regex.compiled().as_str()
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.text)
    }
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PatternVisitor)
    }
}

struct PatternVisitor;

impl<'de> Visitor<'de> for PatternVisitor {
    type Value = Pattern;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a glob in quotes, such as \"{a,b}*\", or { regex = '...' }")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Pattern, E> {
        Pattern::glob(text).map_err(E::custom)
    }

    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<Pattern, M::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Table {
            regex: String,
        }
        let table = Table::deserialize(MapAccessDeserializer::new(map))?;
        Pattern::regex(&table.regex).map_err(Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_wildcard_of_a_glob_captures() {
        let pattern = Pattern::glob("a.*/[!x]?{one,t*} (%)").unwrap();
        let captures = pattern.captures("a.b.c/yztwo (%)").unwrap();
        let groups = captures.iter().skip(1).map(|it| it.unwrap().as_str());
        assert!(groups.eq(["b.c", "y", "z", "two"]));
        assert!(!pattern.matches("aXb/yzone (%)") && !pattern.matches("a.b/xzone (%)"));
    }

    #[test]
    fn literals_rule_a_text_out_without_the_regular_expression() {
        for glob in [
            "*_other_*",
            "shop_?*",
            "*[a-z]_bytes",
            "*{cart,b*ket}*",
            "*_total*jobs*",
            "jobs",
        ] {
            let pattern = Pattern::glob(glob).unwrap();
            assert_eq!(
                pattern.decide_by_literals("jobs_done_total"),
                Some(false),
                "{glob}"
            );
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config::with_cases(2000))]
        #[test]
        fn literals_never_disagree_with_the_regular_expression(
            parts in proptest::collection::vec(
                proptest::sample::select(&["a", "é", "aé", "*", "*", "?", "[!a]", "{a,é*a}", "{,?é}"][..]),
                1..6,
            ),
            letters in proptest::collection::vec(proptest::sample::select(&['a', 'é', '\n'][..]), 0..6),
        ) {
            let (pattern, text) = (Pattern::glob(&parts.concat()).unwrap(), String::from_iter(letters));
            let expected = pattern.0.regex.compiled().is_match(&text);
            assert_eq!([pattern.matches(&text), pattern.captures(&text).is_some()], [expected; 2]);
        }
    }

    #[test]
    fn a_regular_expression_must_match_the_whole_text() {
        let pattern = Pattern::regex("a|b+").unwrap();
        assert!(pattern.matches("bb") && !pattern.matches("ab") && !pattern.matches("a\n"));
        assert!(Pattern::regex("a)(b").is_err());
    }
}
