//! Parses the options that follow `--profile=shm:`.

use std::str::FromStr;

const KNOWN: &str =
    "include, exclude, argument, result, this, buckets, max_methods, max_values and ticks";
pub const MAX_METHODS: usize = 8192;

#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    pub selections: Vec<Selection>,
    pub exclusions: Vec<Pattern>,
    pub buckets: Vec<f64>,
    pub max_methods: usize,
    pub max_values: usize,
    pub ticks: Ticks,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ticks {
    Off,
    Thread,
    Signal,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    pub pattern: Pattern,
    pub request: Request,
}

/// What the operator asks to record about a method. Every kind of request also times it.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Time,
    /// An argument, given by its name or by its position from 0.
    Argument(String),
    Result,
    This,
}

/// `Namespace.Type:Method`, where `*` stands for any text.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    pub text: String,
    parts: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            selections: Vec::new(),
            exclusions: Vec::new(),
            buckets: shm_counters::DEFAULT_BUCKETS.into(),
            max_methods: 1000,
            max_values: 50,
            ticks: Ticks::Thread,
        }
    }
}

impl Options {
    /// Adds the options in `description`, which starts with the module's name. Returns a warning
    /// for each bad option.
    pub fn add(&mut self, description: &str) -> Vec<String> {
        let (_, list) = description.split_once(':').unwrap_or_default();
        let (mut warnings, mut previous) = (Vec::new(), "");
        for option in list.split(',').map(str::trim).filter(|it| !it.is_empty()) {
            // In `include=A:B,C:D`, the second pattern continues the list of the previous key.
            let (key, value) = match option.split_once('=') {
                Some((key, value)) => (key.trim(), value.trim()),
                None if option.contains(':') && !previous.is_empty() => (previous, option),
                None => (option, ""),
            };
            previous = key;
            if let Err(remedy) = self.set(key, value) {
                warnings.push(format!("ignoring the option {option:?}: {remedy}"));
            }
        }
        warnings
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let mut select = |pattern: &str, request| {
            let pattern = pattern.parse()?;
            self.selections.push(Selection { pattern, request });
            Ok(())
        };
        match key {
            "include" => return select(value, Request::Time),
            "result" => return select(value, Request::Result),
            "this" => return select(value, Request::This),
            "argument" => {
                let (pattern, which) = (value.rsplit_once('@'))
                    .filter(|(_, which)| !which.is_empty())
                    .ok_or("add the argument's name or position, as in Type:Method@0")?;
                return select(pattern, Request::Argument(which.into()));
            }
            "exclude" => self.exclusions.push(value.parse()?),
            "buckets" => {
                self.buckets =
                    buckets(value).ok_or("give up to 100 ascending seconds, as in 0.001/0.01/1")?
            }
            "max_methods" => self.max_methods = number(value, MAX_METHODS)?,
            "max_values" => self.max_values = number(value, 10_000)?,
            "ticks" => {
                self.ticks = match value {
                    "off" => Ticks::Off,
                    "thread" => Ticks::Thread,
                    "signal" => Ticks::Signal,
                    _ => return Err("give off, thread or signal".into()),
                }
            }
            _ => return Err(format!("the options are {KNOWN}")),
        }
        Ok(())
    }

    pub fn wants_context(&self) -> bool {
        self.selections.iter().any(|it| it.request != Request::Time)
    }

    pub fn selecting<'a>(&'a self, method: &'a str) -> impl Iterator<Item = &'a Selection> {
        let is_excluded = move || self.exclusions.iter().any(|it| it.matches(method));
        self.selections
            .iter()
            .filter(move |it| it.pattern.matches(method) && !is_excluded())
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // IL writes `Type::Method`, and reflection `Outer+Inner`.
        let plain = text.replace("::", ":").replace('+', "/");
        let has_both = plain
            .split_once(':')
            .is_some_and(|(class, method)| !class.is_empty() && !method.is_empty());
        if !(has_both || plain.ends_with('*')) || plain.contains(['(', '@', ' ']) {
            return Err(
                "write a pattern as Namespace.Type:Method, with * for any text and no parameters"
                    .into(),
            );
        }
        Ok(Self {
            text: text.into(),
            parts: plain.split('*').map(Into::into).collect(),
        })
    }
}

impl Pattern {
    fn matches(&self, name: &str) -> bool {
        let [first, middle @ .., last] = &self.parts[..] else {
            return self.parts == [name];
        };
        let rest = name
            .strip_prefix(first)
            .and_then(|rest| rest.strip_suffix(last));
        let find = |rest| {
            middle
                .iter()
                .try_fold(rest, |rest: &str, part| Some(rest.split_once(part)?.1))
        };
        rest.and_then(find).is_some()
    }
}

fn number(text: &str, most: usize) -> Result<usize, String> {
    let number = text.parse().ok().filter(|it| (1..=most).contains(it));
    number.ok_or(format!("give a number from 1 to {most}"))
}

fn buckets(text: &str) -> Option<Vec<f64>> {
    let bound = |text: &str| {
        text.parse()
            .ok()
            .filter(|it: &f64| it.is_finite() && *it >= 0.0)
    };
    let bounds: Vec<f64> = text.split('/').map(bound).collect::<Option<_>>()?;
    (bounds.len() <= 100 && bounds.is_sorted_by(|low, high| low < high)).then_some(bounds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, name, expected) in [
            ("A.B:C", "A.B:C", true),
            ("A.B::C", "A.B:C", true),
            ("A.B:C", "A.B:Cd", false),
            ("A.*", "A.B/C:D", true),
            ("A.B+C:*", "A.B/C:.ctor", true),
            ("*:Get*Async", "X:GetAllAsync", true),
            ("*:Get*Async", "X:Get", false),
            ("A:aa*aa", "A:aaa", false),
        ] {
            assert_eq!(
                pattern.parse::<Pattern>().unwrap().matches(name),
                expected,
                "{pattern}"
            );
        }
    }

    #[test]
    fn a_bad_option_costs_only_itself() {
        let mut options = Options::default();
        let warnings = options
            .add("shm:include=A:*,B:C,,inclde=D:E,max_values=0,argument=F:G,exclude=A:X,include=H");
        assert_eq!(warnings.len(), 4, "{warnings:?}");
        assert!(warnings[0].contains("\"inclde=D:E\": the options are include"));
        let selected = ["A:Y", "A:X", "B:C", "D:E"].map(|it| options.selecting(it).count());
        assert_eq!((selected, options.max_values), ([1, 0, 1, 0], 50));
    }
}
