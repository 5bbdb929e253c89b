//! Templates, in which `$1` and `${name}` stand for what a pattern captured.

use regex_lite::Captures;
use serde::Deserialize;

use super::pattern::Pattern;

/// `${unit}` expands to the series' unit suffix, unless the pattern has a group of this name.
const UNIT: &str = "unit";

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Template(Vec<Part>);

#[derive(Clone, Debug, PartialEq)]
enum Part {
    Text(String),
    Group(String),
}

impl TryFrom<String> for Template {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const STRAY: &str =
            "a `$` stands alone; write `$1` or `${name}` for a capture, or `$$` for the sign";
        let mut parts = Vec::new();
        let mut rest = text.as_str();
        while let Some((before, after)) = rest.split_once('$') {
            parts.push(Part::Text(before.into()));
            let digits = after.bytes().take_while(u8::is_ascii_digit).count();
            let (part, tail) = if let Some(tail) = after.strip_prefix('$') {
                (Part::Text("$".into()), tail)
            } else if digits > 0 {
                (Part::Group(after[..digits].into()), &after[digits..])
            } else {
                let braced = after.strip_prefix('{').and_then(|it| it.split_once('}'));
                let (name, tail) = braced.ok_or(STRAY)?;
                (Part::Group(name.into()), tail)
            };
            parts.push(part);
            rest = tail;
        }
        parts.push(Part::Text(rest.into()));
        Ok(Self(parts))
    }
}

impl Template {
    pub fn is_constant(&self) -> bool {
        self.groups().next().is_none()
    }

    /// Renders the template with `x` for each capture, so that the fixed text can be validated.
    pub fn with_placeholders(&self) -> String {
        self.render(|_, text| text.push('x'))
    }

    pub fn check_against(&self, pattern: &Pattern) -> Result<(), String> {
        match self
            .groups()
            .find(|&group| group != UNIT && !pattern.has_group(group))
        {
            Some(group) => Err(format!(
                "the pattern has no capture `{group}`; each wildcard or group is one, counted from 1"
            )),
            None => Ok(()),
        }
    }

    /// Fills in the captures, passing each through `convert`.
    pub fn expand(
        &self,
        captures: &Captures<'_>,
        unit: &str,
        convert: fn(&str) -> String,
    ) -> String {
        self.render(|group, text| {
            let found = group
                .parse()
                .map_or_else(|_| captures.name(group), |index| captures.get(index));
            match found {
                Some(found) => text.push_str(&convert(found.as_str())),
                None if group == UNIT && !text.ends_with(unit) => text.push_str(unit),
                None => {}
            }
        })
    }

    fn render(&self, append_group: impl Fn(&str, &mut String)) -> String {
        let mut text = String::new();
        for part in &self.0 {
            match part {
                Part::Text(literal) => text.push_str(literal),
                Part::Group(group) => append_group(group, &mut text),
            }
        }
        text
    }

    fn groups(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|part| match part {
            Part::Group(group) => Some(group.as_str()),
            Part::Text(_) => None,
        })
    }
}
