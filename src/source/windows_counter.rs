//! Turns a Windows performance counter into a series, whichever format holds it.

use std::sync::Arc;

use crate::model::{
    Computation, CounterId, Definition, Family, Kind, Row, Scale, SumCount, SumCountSpec, formula,
    names,
};
use crate::source::counter_type::{CounterType, Meaning};

pub struct WindowsCounter<'a> {
    /// The prefix of the metric's name.
    pub prefix: &'static str,
    pub category: &'a str,
    pub name: &'a str,
    pub help: &'a str,
    pub declared: CounterType,
    pub ticks_per_second: f64,
}

impl WindowsCounter<'_> {
    /// Returns the family, named `<prefix><category>_<counter>[_unit][_total]`.
    pub fn family(&self, has_base: bool) -> Family {
        let (kind, ending) = match (self.declared.meaning, has_base) {
            (Meaning::Fraction, true) => (Kind::Gauge, "ratio"),
            (Meaning::TimePerOperation, true) => (Kind::Histogram, "seconds"),
            (Meaning::ItemsPerOperation, true) => (Kind::Histogram, ""),
            (Meaning::Level | Meaning::Fraction, _) => (Kind::Gauge, ""),
            (Meaning::Events | Meaning::ItemsPerOperation, _) => (Kind::Counter, ""),
            (Meaning::Time | Meaning::TimePerOperation, _) => (Kind::Counter, "seconds"),
            (Meaning::IdleTime, _) => (Kind::Counter, "idle_seconds"),
            (Meaning::StartTime, _) => (Kind::Gauge, "seconds"),
        };
        let origin = format!("{}/{} ({})", self.category, self.name, self.declared.name);
        let help = match self.help {
            "" => origin.clone(),
            help => format!("{origin}: {help}"),
        };
        let name = metric_name(self.category, self.name, kind, ending);
        Family::foreign(kind, &format!("{}{name}", self.prefix), &help, &origin)
    }

    /// Defines the series. `family` must come from `Self::family`, with `has_base` matching `base`.
    pub fn define(
        &self,
        family: &Family,
        cells: &[CounterId],
        base: Option<&[CounterId]>,
    ) -> Definition {
        let (meaning, seconds) = (self.declared.meaning, Scale::per(self.ticks_per_second));
        let base = base.filter(|_| meaning.includes_its_base());
        let raw = reader(cells, meaning);
        let computation = match (meaning, base.map(|cells| reader(cells, meaning))) {
            (Meaning::Fraction, Some(whole)) => Computation::Formula(formula(move |row| {
                Some(raw(row)? as f64 / whole(row).filter(|&whole| whole != 0)? as f64)
            })),
            (_, Some(operations)) => Computation::SumCount(SumCountSpec {
                probe: Arc::new(move |row| Some(SumCount::new(raw(row)?, operations(row)?))),
                is_time: meaning == Meaning::TimePerOperation,
                may_be_zero: true,
                is_whole_life: true,
                buckets: None,
            }),
            (Meaning::StartTime, _) => Computation::Formula(formula(move |row| {
                let start = seconds.of(raw(row).filter(|&ticks| ticks > 0)? as f64);
                Some(row.now()? - start).filter(|&elapsed| elapsed >= 0.0)
            })),
            _ => Computation::Formula(formula(raw)),
        };
        let mut definition = Definition::new(family, computation);
        if let Meaning::Time | Meaning::IdleTime | Meaning::TimePerOperation = meaning {
            definition.scale = seconds;
        }
        // Only the sampler sees a total that is reset and grows back between two scrapes.
        if meaning.accumulates() {
            definition.watch(cells.iter().chain(base.unwrap_or_default()).copied());
        }
        definition
    }
}

/// Returns a function that reads the counter. Two Mono threads that open a counter at once each get
/// a cell of their own, so a total is the sum of all cells.
fn reader(cells: &[CounterId], meaning: Meaning) -> impl Fn(&Row) -> Option<i64> + use<> {
    let cells = cells.to_vec();
    move |row| {
        let first = *cells.first()?;
        match meaning.accumulates() {
            true => row.sum(&cells),
            false => row.int(first),
        }
    }
}

fn metric_name(category: &str, counter: &str, kind: Kind, ending: &str) -> String {
    const PER_SECOND: [&str; 4] = ["/s", "/sec", "/second", "persecond"];
    let lower = names::shorten(counter).to_lowercase();
    let mut counter = lower.trim().trim_start_matches("# of ");
    // A suffix such as "/sec" is dropped: the series is a total, and Prometheus computes the rate.
    if kind == Kind::Counter {
        let cuts = counter.char_indices().map(|(at, _)| counter.split_at(at));
        let mut cuts = cuts.filter(|(_, tail)| PER_SECOND.contains(&&*tail.replace(' ', "")));
        counter = cuts.next().map_or(counter, |(head, _)| head);
    }
    let words = |text| Some(names::snake_case(text)).filter(|words| !words.is_empty());
    let [category, counter] =
        [names::shorten(category), counter].map(|text| words(text).unwrap_or("unnamed".into()));
    let mut name = format!("{category}_{counter}");
    if kind == Kind::Counter && counter.ends_with("_total") {
        name.truncate(name.len() - "_total".len());
    }
    if !name.ends_with(&format!("_{ending}")) {
        for word in ending.split_terminator('_') {
            if !name.ends_with(&format!("_{word}")) {
                name = format!("{name}_{word}");
            }
        }
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_rates_and_never_repeat_an_ending() {
        for (counter, kind, ending, expected) in [
            ("# of Requests/sec", Kind::Counter, "", "web_requests"),
            ("Bytes Sent / Sec", Kind::Counter, "", "web_bytes_sent"),
            ("Hits per second", Kind::Counter, "", "web_hits"),
            ("Limit/sec", Kind::Gauge, "", "web_limit_sec"),
            ("Errors Total", Kind::Counter, "", "web_errors"),
            ("Total", Kind::Counter, "", "web_total"),
            ("Hit Ratio", Kind::Gauge, "ratio", "web_hit_ratio"),
            ("% Idle", Kind::Counter, "idle_seconds", "web_idle_seconds"),
            (
                "Disk",
                Kind::Counter,
                "idle_seconds",
                "web_disk_idle_seconds",
            ),
            ("%#/", Kind::Gauge, "", "web_unnamed"),
        ] {
            assert_eq!(metric_name("Web", counter, kind, ending), expected);
        }
    }
}
