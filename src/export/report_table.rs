//! The columns and the order in which the status page and `top` show a report.

use std::cmp::Reverse;

use super::report::TargetReport;
use crate::model::{Finding, Quantity, Severity, format_age};
use crate::os::clock::unix_seconds;

/// Every state, with those that need attention first.
pub const STATES: [&str; 8] = [
    TargetReport::STOPPED,
    "down",
    "refused",
    "up",
    "starting",
    TargetReport::ENDED,
    "stale",
    "excluded",
];

pub struct Column {
    pub heading: &'static str,
    pub value: fn(&TargetReport) -> Option<f64>,
    format: fn(f64) -> String,
}

pub static COLUMNS: [Column; 6] = [
    Column {
        heading: "Uptime",
        value: |it| Some(unix_seconds() - it.started?),
        format: format_age,
    },
    Column {
        heading: "Restarts",
        value: |it| it.restarts.map(Into::into),
        format: |it| Quantity::Count.format(it),
    },
    Column {
        heading: "CPU",
        value: |it| it.cpu_cores,
        format: percentage,
    },
    Column {
        heading: "Memory",
        value: |it| it.resident_bytes,
        format: |it| Quantity::Bytes.format(it),
    },
    Column {
        heading: "GC",
        value: |it| it.paused_ratio,
        format: percentage,
    },
    Column {
        heading: "Heap",
        value: |it| {
            it.heap
                .as_ref()
                .map(|it| it.used_bytes as f64 / it.max_bytes as f64)
        },
        format: percentage,
    },
];

fn percentage(ratio: f64) -> String {
    format!("{:.0} %", 100.0 * ratio)
}

impl Column {
    pub fn named(name: &str) -> Option<&'static Self> {
        COLUMNS
            .iter()
            .find(|it| it.heading.eq_ignore_ascii_case(name))
    }

    pub fn text(&self, entry: &TargetReport) -> String {
        (self.value)(entry).map(self.format).unwrap_or_default()
    }
}

/// Keeps the entries whose text holds `filter`. Those that need attention come first, or with `column`
/// those that have the most there.
pub fn select<'a>(
    entries: impl Iterator<Item = &'a TargetReport>,
    filter: &str,
    column: Option<&Column>,
) -> Vec<&'a TargetReport> {
    let wanted = filter.trim().to_lowercase();
    let mut entries =
        Vec::from_iter(entries.filter(|it| wanted.is_empty() || searchable(it).contains(&wanted)));
    entries.sort_by_cached_key(|it| {
        let value = column.and_then(|column| (column.value)(it));
        let severity = it.findings.iter().map(|it| it.severity).min();
        (
            Reverse(value.map(|it| (it * 1e3) as i64)),
            (severity != Some(Severity::Critical), severity.is_none()),
            STATES.iter().position(|&state| state == it.shown_state()),
            it.name.to_lowercase(),
            it.labels
                .get("slot")
                .and_then(|slot| slot.parse::<u32>().ok()),
        )
    });
    entries
}

/// The gravest come first, and of those the oldest, which is the most likely cause of the others.
pub fn findings_of<'a>(entries: &[&'a TargetReport]) -> Vec<(&'a TargetReport, &'a Finding)> {
    let findings = entries
        .iter()
        .flat_map(|&entry| entry.findings.iter().map(move |it| (entry, it)));
    let mut findings = Vec::from_iter(findings);
    findings.sort_by_key(|(entry, it)| (it.severity, it.since.map(|it| it as i64), entry.title()));
    findings
}

/// Such as "for 3 min".
pub fn duration_of(finding: &Finding) -> Option<String> {
    let age = format_age(unix_seconds() - finding.since?);
    Some(match finding.may_be_older {
        true => format!("for at least {age}"),
        false => format!("for {age}"),
    })
}

/// Each state that some entry has, with the number of those.
pub fn count_states<'a>(
    entries: impl Iterator<Item = &'a TargetReport> + Clone,
) -> impl Iterator<Item = (&'static str, usize)> {
    let counts = STATES.map(|state| {
        (
            state,
            entries
                .clone()
                .filter(|it| it.shown_state() == state)
                .count(),
        )
    });
    counts
        .into_iter()
        .filter(|&(state, count)| count > 0 || state == "up")
}

fn searchable(entry: &TargetReport) -> String {
    let fields = [&entry.id, &entry.source, &entry.version, &entry.path]
        .into_iter()
        .flatten();
    let reasons = entry.problems.iter().map(|it| &*it.reason);
    let kinds = entry.findings.iter().map(|it| &*it.kind);
    let pid = entry.pid.map(|pid| pid.to_string()).unwrap_or_default();
    let words = fields.map(String::as_str).chain(reasons).chain(kinds);
    Vec::from_iter(words.chain([&entry.name, &pid, entry.shown_state()]))
        .join("\n")
        .to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::State;

    #[test]
    fn every_state_is_counted_and_trouble_comes_first_unless_a_column_is_chosen() {
        let mut entries = State::ALL.map(|state| TargetReport {
            name: state.as_str().into(),
            state: state.as_str().into(),
            ..TargetReport::default()
        });
        entries[2]
            .findings
            .push(Finding::critical("frozen", "", ""));
        entries[3].cpu_cores = Some(0.5);
        let order = |filter, column| {
            Vec::from_iter(
                select(entries.iter(), filter, column)
                    .iter()
                    .map(|it| it.title()),
            )
        };
        assert_eq!(
            order("", None),
            ["starting", "down", "refused", "up", "stale", "excluded"]
        );
        assert_eq!(order(" STA", Column::named("cpu")), ["stale", "starting"]);
        assert_eq!(order("frozen", None), ["starting"]);
        assert_eq!(
            count_states(entries.iter()).map(|it| it.1).sum::<usize>(),
            entries.len()
        );
    }
}
