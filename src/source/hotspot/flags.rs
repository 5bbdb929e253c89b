//! Extracts the only parts of the JVM's options that are used, since the rest may hold secrets: two
//! flags that change what a counter means, and the properties that the operator names.

use super::counters::Counters;
use crate::model::Lookup;

/// The JVM cuts the strings that it publishes at this length.
const MAX_STRING_LENGTH: usize = 1024;

pub struct Flags {
    /// The flags without `-XX:`. A later one overrides an earlier one.
    settings: Vec<String>,
    is_complete: bool,
}

impl Flags {
    pub fn of(counters: &Counters<'_>) -> Option<Self> {
        let from_file = counters.string("java.rt.vmFlags")?;
        Some(Self::parse(&from_file, &counters.string("java.rt.vmArgs")?))
    }

    fn parse(from_file: &str, options: &str) -> Self {
        let flags = options.split(' ').filter_map(|it| it.strip_prefix("-XX:"));
        Self {
            settings: from_file.split(' ').chain(flags).map(Into::into).collect(),
            is_complete: from_file.len() < MAX_STRING_LENGTH && options.len() < MAX_STRING_LENGTH,
        }
    }

    /// Whether the boolean flag `name` is turned off, or `None` if the options were cut short.
    pub fn is_disabled(&self, name: &str) -> Option<bool> {
        let last = (self.settings.iter()).rfind(|setting| setting.get(1..) == Some(name));
        (self.is_complete).then(|| last.is_some_and(|setting| setting.starts_with('-')))
    }

    /// `Some(None)` if no limit is set, and `None` if the file does not tell.
    pub fn metaspace_limit(&self) -> Option<Option<i64>> {
        // The JVM rounds other sizes, in a way that depends on its version.
        const EXACT_MULTIPLE: i64 = 1 << 20;
        if !self.is_complete {
            return None;
        }
        let mut settings = self.settings.iter().rev();
        let Some(text) = settings.find_map(|it| it.strip_prefix("MaxMetaspaceSize=")) else {
            return Some(None);
        };
        let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let unit = text[digits.len()..].to_ascii_lowercase();
        let power = ["", "k", "m", "g", "t"].iter().position(|it| *it == unit)?;
        let bytes = digits.parse::<i64>().ok()?.checked_mul(1 << (10 * power))?;
        (bytes > 0 && bytes % EXACT_MULTIPLE == 0).then_some(Some(bytes))
    }
}

pub fn recorded_properties(counters: &Counters<'_>, lookups: &[Lookup]) -> Vec<(Lookup, String)> {
    let value = |lookup: &Lookup| match lookup {
        Lookup::Property(name) => property(&counters.string("java.rt.vmArgs")?, name),
        _ => None,
    };
    lookups
        .iter()
        .filter_map(|it| Some((it.clone(), value(it)?)))
        .collect()
}

/// Returns a property's value up to its first space. The options are joined by spaces, so what
/// follows may be another option, which may be secret.
fn property(options: &str, name: &str) -> Option<String> {
    let mut words = options
        .rsplit(' ')
        .skip(usize::from(options.len() >= MAX_STRING_LENGTH));
    let value = words.find_map(|it| it.strip_prefix("-D")?.strip_prefix(name)?.strip_prefix('='));
    value.map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_property_is_its_last_whole_value_and_nothing_after_it() {
        assert_eq!(property("-Da=1 -Dab=2 -Da=3 -Dkey=x", "a").unwrap(), "3");
        assert_eq!(property("-Dab=2", "a"), None);
        assert_eq!(
            property(&format!("-Da={}", "x".repeat(MAX_STRING_LENGTH)), "a"),
            None
        );
    }

    #[test]
    fn the_metaspace_limit_is_known_only_from_whole_options() {
        let limit = |file, options: &str| Flags::parse(file, options).metaspace_limit();
        let twice = "-XX:MaxMetaspaceSize=1g -Xmx1g -XX:MaxMetaspaceSize=96M";
        assert_eq!(limit("", twice), Some(Some(100_663_296)));
        assert_eq!(limit("MaxMetaspaceSize=1g", ""), Some(Some(1 << 30)));
        assert_eq!(limit("", "-Xmx1g"), Some(None));
        assert_eq!(limit("", "-XX:MaxMetaspaceSize=99999999"), None);
        assert_eq!(limit("", &"-Da=b ".repeat(200)), None);
    }

    #[test]
    fn the_last_setting_of_a_flag_wins() {
        let is_off = |file, options: &str| Flags::parse(file, options).is_disabled("A");
        assert_eq!(is_off("+A", "-XX:-A -XX:+AB"), Some(true));
        assert_eq!(is_off("-A", "-XX:+A"), Some(false));
        assert_eq!(is_off("", &"-Da=b ".repeat(200)), None);
    }
}
