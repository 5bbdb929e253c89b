//! Makes untrusted text safe to use as a name, as a help line or on a terminal.

use std::hash::Hasher;

use fnv::FnvHasher;

/// Replaces each character that is illegal in a metric or label name, and makes the name start with
/// a letter.
pub fn legal_name(text: &str) -> String {
    let legal = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
    let name: String = text.chars().map(legal).collect();
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        name
    } else {
        format!("x{name}")
    }
}

/// Makes a name legal in the way that Prometheus's client libraries do. Only a metric's name may
/// hold a colon.
pub fn published_name(text: &str, is_metric: bool) -> String {
    let legal = |(index, c): (usize, char)| match c {
        'a'..='z' | 'A'..='Z' => c,
        '0'..='9' if index > 0 => c,
        ':' if is_metric => c,
        _ => '_',
    };
    let name: String = text.chars().enumerate().map(legal).collect();
    // Prometheus reserves names that start with two underscores.
    match name.is_empty() || name.starts_with("__") {
        true => format!("x{name}"),
        false => name,
    }
}

/// Whether a name must be quoted in the text formats, and so is only for a scraper that takes UTF-8 names.
pub fn needs_quotes(name: &str, is_metric: bool) -> bool {
    let is_legal = |it: u8| it.is_ascii_alphanumeric() || it == b'_' || (is_metric && it == b':');
    name.starts_with(|it: char| it.is_ascii_digit()) || !name.bytes().all(is_legal)
}

/// Whether a name that a program chose needs quotes, and can stand between them as it is.
pub fn is_utf8_name(name: &str, is_metric: bool) -> bool {
    needs_quotes(name, is_metric)
        && !name.starts_with("__")
        && !name.contains(|it: char| it.is_control() || matches!(it, '"' | '\\'))
}

/// The ASCII words of a display name, in lower case: `% Time in "db"` gives `time_in_db`.
pub fn snake_case(text: &str) -> String {
    let words = text
        .split(|c: char| !c.is_alphanumeric())
        .map(|word| word.replace(|c: char| !c.is_ascii(), ""))
        .filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_ascii_lowercase()
}

/// Like [`snake_case`], but a capital also starts a word, as in `loadedBytes` and `GCTime`.
pub fn split_words(text: &str) -> String {
    let chars: Vec<_> = text.chars().collect();
    let mut spaced = String::with_capacity(text.len() + 8);
    for (index, &c) in chars.iter().enumerate() {
        let follows_lower = index > 0 && chars[index - 1].is_ascii_lowercase();
        let leads_lower = chars.get(index + 1).is_some_and(char::is_ascii_lowercase);
        // A final capital stays with its word, since a lone letter would look like a unit.
        if c.is_ascii_uppercase() && (follows_lower || leads_lower) && index + 1 < chars.len() {
            spaced.push(' ');
        }
        spaced.push(c);
    }
    snake_case(&spaced)
}

/// Whether this metric name is reserved for the exporter's own metrics.
pub fn is_reserved(name: &str) -> bool {
    let rest = ["shm_target", "shm_exporter"].map(|prefix| name.strip_prefix(prefix));
    rest.into_iter()
        .flatten()
        .any(|rest| rest.is_empty() || rest.starts_with('_'))
}

/// Limits the length of a name or version, since every series repeats it.
pub fn shorten(text: &str) -> &str {
    const MAX_LENGTH: usize = 200;
    &text[..text.floor_char_boundary(MAX_LENGTH)]
}

/// Replaces the characters that would need escaping, since the two text formats escape help
/// differently.
pub fn legal_help(text: &str) -> String {
    let legal = |c| match c {
        '\\' => '/',
        '"' => '\'',
        c if c.is_control() => ' ',
        c => c,
    };
    const MAX_LENGTH: usize = 4096;
    let text = text.trim();
    text[..text.floor_char_boundary(MAX_LENGTH)]
        .chars()
        .map(legal)
        .collect()
}

/// Escapes control characters, so that the text cannot control a terminal or forge a log line.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// A hash that is the same in every run and release, since metric names are made from it.
pub fn stable_hash<'a>(parts: impl IntoIterator<Item = &'a str>) -> u64 {
    let mut hasher = FnvHasher::default();
    for part in parts {
        hasher.write(part.as_bytes());
        hasher.write(&[0xff]);
    }
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn display_names_become_snake_case() {
        for (text, expected) in [
            ("My \"Web\" App/v2 #1", "my_web_app_v2_1"),
            ("  padded  ", "padded"),
            ("line\nbreak\ttab", "line_break_tab"),
            ("SÃO PAULO", "so_paulo"),
            ("%#/", ""),
        ] {
            assert_eq!(snake_case(text), expected);
        }
    }

    #[test]
    fn capitals_start_words() {
        assert_eq!(
            split_words("sun.rt._sync_MonExtant"),
            "sun_rt_sync_mon_extant"
        );
        assert_eq!(split_words("GCTime.beforeIO"), "gc_time_before_io");
    }

    #[test]
    fn any_text_becomes_a_legal_name() {
        assert_eq!(legal_name("9 lives"), "x9_lives");
        assert_eq!(legal_name("__é"), "x___");
        assert_eq!(legal_name(""), "x");
    }

    #[test]
    fn help_needs_no_escaping_and_terminals_get_no_controls() {
        assert_eq!(legal_help("a \"b\" \\\r\n日本"), "a 'b' /  日本");
        assert_eq!(printable("a\n\x1b[2Jé"), "a\\n\\u{1b}[2Jé");
    }
}
