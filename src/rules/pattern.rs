//! Patterns in the configuration: `"glob"` or `{ regex = "..." }`. Either must match the whole
//! text.

use std::fmt;

use regex_lite::{Captures, Regex};
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserializer, Error, MapAccess, Visitor};

#[derive(Clone, Debug)]
pub struct Pattern {
    /// The pattern as the operator wrote it.
    text: String,
    regex: Regex,
}

impl Pattern {
    fn regex(text: &str) -> Result<Self, String> {
        // The expression is compiled alone first, so that a stray `)` cannot close the group that
        // anchors it.
        Regex::new(text)
            .and_then(|_| Self::anchored(text, text))
            .map_err(|error| {
                format!("{error} in the regular expression; correct it, or write a glob")
            })
    }

    fn glob(text: &str) -> Result<Self, String> {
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
        Self::anchored(text, &translate(text)?)
            .map_err(|error| format!("{error} in the glob; correct it"))
    }

    fn anchored(text: &str, regex: &str) -> Result<Self, regex_lite::Error> {
        Ok(Self {
            text: text.into(),
            regex: Regex::new(&format!("^(?s:{regex})$"))?,
        })
    }

    pub fn matches(&self, text: &str) -> bool {
        self.regex.is_match(text)
    }

    pub fn captures<'a>(&self, text: &'a str) -> Option<Captures<'a>> {
        self.regex.captures(text)
    }

    /// Whether the pattern has a capture group with this number or name.
    pub fn has_group(&self, group: &str) -> bool {
        match group.parse::<usize>() {
            Ok(index) => index < self.regex.captures_len(),
            Err(_) => self.regex.capture_names().any(|name| name == Some(group)),
        }
    }
}

/// Translates a glob to a regular expression in which each wildcard is a capture group.
fn translate(glob: &str) -> Result<String, String> {
    let mut regex = String::new();
    let mut rest = glob;
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        let mut enclosed = |closing: char| {
            let unclosed = || {
                format!(
                    "`{c}` is never closed; add `{closing}`, or write `[{c}]` for the character itself"
                )
            };
            let (inside, after) = rest.split_once(closing).ok_or_else(unclosed)?;
            rest = after;
            Ok::<_, String>(inside)
        };
        regex += &match c {
            '*' => "(.*)".into(),
            '?' => "(.)".into(),
            '[' => {
                let class = enclosed(']')?.replace('[', "\\[");
                format!(
                    "([{}])",
                    class
                        .strip_prefix('!')
                        .map_or(class.clone(), |it| format!("^{it}"))
                )
            }
            '{' => {
                let options = enclosed('}')?.split(',');
                let options = options.map(|it| {
                    regex_lite::escape(it)
                        .replace("\\*", ".*")
                        .replace("\\?", ".")
                });
                format!("({})", options.collect::<Vec<_>>().join("|"))
            }
            _ => regex_lite::escape(c.encode_utf8(&mut [0; 4])),
        };
    }
    Ok(regex)
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.regex.as_str() == other.regex.as_str()
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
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
    fn a_regular_expression_must_match_the_whole_text() {
        let pattern = Pattern::regex("a|b+").unwrap();
        assert!(pattern.matches("bb") && !pattern.matches("ab") && !pattern.matches("a\n"));
        assert!(Pattern::regex("a)(b").is_err());
    }
}
