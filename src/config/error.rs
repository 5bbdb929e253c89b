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
        if let Ok(document) = DeTable::parse(text)
            && let Some(key) = key_of_value_at(document.get_ref(), offset)
        {
            message = format!("{key}: {}", without_secrets(&key, message));
        }
        Self::at(path, text, offset, &message)
    }
}

/// Removes the value that serde quotes when it has the wrong type, if it may be a secret.
fn without_secrets(key: &str, message: String) -> String {
    let is_secret = key.starts_with("server") || key.starts_with("otlp");
    match message
        .rsplit_once(", expected ")
        .filter(|_| is_secret && message.starts_with("invalid type"))
    {
        Some((_, "a map")) => "invalid type; write a table, as in { name = \"value\" }".into(),
        Some((_, expected)) => format!("invalid type, expected {expected}"),
        None => message,
    }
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
    let similarity = |valid: &str| strsim::jaro_winkler(&unknown.to_lowercase(), valid);
    let nearest = valid
        .iter()
        .max_by(|a, b| similarity(a).total_cmp(&similarity(b)))?;
    let hint = match section_of(unknown).filter(|_| noun == "key") {
        Some(section) => format!("it belongs under [{section}]."),
        None => format!("did you mean `{nearest}`?"),
    };
    Some(format!(
        "unknown {noun} `{unknown}`; {hint} Valid here: `{}`",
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
