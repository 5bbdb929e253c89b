//! Says where a configuration is wrong, and what was probably meant.

use std::path::Path;

use toml::de::{DeTable, DeValue};

use crate::model::names::printable;
use crate::source;

/// These hold every key, so they can tell in which section a misplaced one belongs.
pub const EXAMPLE: &str = include_str!("../../config/shm_exporter.toml");
pub const OTLP_EXAMPLE: &str = include_str!("../../config/otlp.toml");

/// The message never quotes a line, which may hold a secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

impl ConfigError {
    pub(super) fn of_file(path: &Path, message: &str) -> Self {
        Self(format!("{}: {message}", path.display()))
    }

    pub(super) fn at(path: &Path, text: &str, offset: usize, message: &str) -> Self {
        let before = text.get(..offset).unwrap_or(text);
        let line = before.matches('\n').count() + 1;
        let column = before
            .rsplit('\n')
            .next()
            .unwrap_or_default()
            .chars()
            .count()
            + 1;
        Self(format!(
            "{}:{line}:{column}: {}",
            path.display(),
            printable(message)
        ))
    }

    pub(super) fn of_toml(path: &Path, text: &str, error: &toml::de::Error) -> Self {
        let offset = error.span().map_or(0, |span| span.start);
        let mut message = suggest(error.message()).unwrap_or_else(|| error.message().into());
        match DeTable::parse(text) {
            Ok(document) => {
                if let Some(key) = key_of_value_at(document.get_ref(), offset) {
                    message = format!("{key}: {}", in_plain_words(&key, &message));
                }
            }
            Err(_) => message.extend(hint_at_pasted_character(text, offset)),
        }
        Self::at(path, text, offset, &message)
    }
}

/// Text from a web page or a word processor can have characters that look like TOML's, and are not.
fn hint_at_pasted_character(text: &str, offset: usize) -> Option<&'static str> {
    let start = text.get(..offset)?.rfind('\n').map_or(0, |it| it + 1);
    text[start..]
        .lines()
        .next()?
        .chars()
        .find_map(|it| match it {
            '\u{a0}' | '\u{202f}' => {
                Some("; this line has a no-break space, so type its spaces again")
            }
            '“' | '”' | '‘' | '’' => {
                Some("; this line has curly quotes, so type its quotes again")
            }
            _ => None,
        })
}

/// Rewrites what serde says of a value that has the wrong type. It quotes the value, which may be a secret.
fn in_plain_words(key: &str, message: &str) -> String {
    let is_of_serde = ["invalid type", "invalid value"]
        .iter()
        .any(|it| message.starts_with(it));
    let wanted = match message.rsplit_once(", expected ").filter(|_| is_of_serde) {
        Some((_, "a map")) => "a table, as in { name = \"value\" }",
        Some((_, "a sequence")) => "a list in brackets, even of one item, as in [\"a\"]",
        Some((_, "a boolean")) => "true or false, without quotes",
        Some((_, "a string" | "path string")) => "a string, in quotes",
        Some((_, "f64")) if key.ends_with("time_buckets") => {
            "seconds as plain numbers, as in [0.01, 0.1, 1]"
        }
        Some((_, "f64")) => "a plain number, without quotes",
        Some((_, it)) if it.starts_with("a nonzero") => {
            "a whole number of 1 or more, without quotes"
        }
        Some((_, "usize" | "u64" | "u32" | "u16")) => "a whole number of 0 or more, without quotes",
        Some((_, it)) => it,
        None if message.starts_with("wanted ") => "one of its values, in quotes",
        None if message.ends_with("in double brackets") => {
            return format!("{message}, as in [[{key}]]");
        }
        None => return message.into(),
    };
    format!("write {wanted}")
}

/// The valid word that was most likely meant, if any is near enough.
pub fn nearest<'a>(unknown: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const NEAR: f64 = 0.8;
    let scored = valid
        .into_iter()
        .map(|it| (strsim::jaro_winkler(&unknown.to_lowercase(), it), it));
    Some(
        scored
            .filter(|it| it.0 >= NEAR)
            .max_by(|a, b| a.0.total_cmp(&b.0))?
            .1,
    )
}

/// Rewrites serde's "unknown field `x`, expected one of `a`, `b`" to name the nearest.
fn suggest(message: &str) -> Option<String> {
    let (noun, rest) = [("key", "unknown field `"), ("value", "unknown variant `")]
        .into_iter()
        .find_map(|(noun, start)| Some((noun, message.strip_prefix(start)?)))?;
    let (unknown, expected) = rest.rsplit_once("`, expected ")?;
    let mut valid: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
    // At the top of the file, the sources' sections are valid too.
    if valid.contains(&"discovery") {
        valid.extend(source::Settings::SECTIONS);
    }
    if valid.contains(&"expect") {
        valid.extend(source::TargetSettings::KEYS);
    }
    let is_action =
        valid.contains(&"action") && ["drop", "export", "exclude", "include"].contains(&unknown);
    let hint = match section_of(unknown).filter(|_| noun == "key") {
        _ if is_action => format!("; write `action = \"{unknown}\"`."),
        Some(section) => format!("; it belongs under [{section}]."),
        None => nearest(unknown, valid.iter().copied())
            .map_or(".".into(), |it| format!("; did you mean `{it}`?")),
    };
    Some(format!(
        "unknown {noun} `{unknown}`{hint} Valid here: `{}`",
        valid.join("`, `")
    ))
}

fn section_of(key: &str) -> Option<String> {
    let text = [EXAMPLE, OTLP_EXAMPLE].concat();
    let example = DeTable::parse(&text).ok()?.into_inner();
    let (name, _) = example
        .iter()
        .find(|(_, section)| section.get_ref().get(key).is_some())?;
    Some(name.get_ref().to_string())
}

/// The dotted key whose value covers `offset`.
fn key_of_value_at(table: &DeTable<'_>, offset: usize) -> Option<String> {
    table.iter().find_map(|(key, value)| {
        let key = key.get_ref();
        let within = |value: &DeValue<'_>| key_of_value_at(value.as_table()?, offset);
        let inner = match value.get_ref() {
            DeValue::Array(items) => items.iter().find_map(|item| within(item.get_ref())),
            other => within(other),
        };
        match inner {
            Some(inner) => Some(format!("{key}.{inner}")),
            None if value.get_ref().is_table() => {
                (value.span().start == offset).then(|| key.to_string())
            }
            None => value.span().contains(&offset).then(|| key.to_string()),
        }
    })
}
