//! Renders the status page. It has no script, and the template escapes every value.

use std::time::Duration;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::export::report::{Heap, Report, Share, TargetReport};
use crate::model::State;
use crate::os::clock::unix_seconds;
use crate::targets::PushRecord;

/// The name of every state, in the order of the page: `down` and `stopped` first, since they need attention.
fn states() -> Vec<&'static str> {
    let mut states = State::ALL;
    states.sort_by_key(|&state| state != State::Down);
    let mut names = Vec::from(states.map(State::as_str));
    names.insert(1, "stopped");
    names
}

/// Shows the targets whose text holds `filter`, with those that are down first.
pub fn render(report: &Report, filter: &str) -> String {
    let wanted = filter.trim().to_lowercase();
    let mut entries: Vec<_> = report
        .targets
        .iter()
        .filter(|it| searchable(it).contains(&wanted))
        .collect();
    entries.sort_by_cached_key(|it| {
        let slot = it
            .labels
            .get("slot")
            .and_then(|slot| slot.parse::<u32>().ok());
        (
            states().iter().position(|&state| state == it.shown_state()),
            it.problems.is_empty(),
            it.name.to_lowercase(),
            slot,
        )
    });
    let has_ring = entries.iter().any(|it| !it.time_shares.is_empty());
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                link rel="icon" href="data:,";
                title { "shm_exporter on " (report.host) }
                style { (PreEscaped(include_str!("status_page.css"))) }
            }
            body {
                header {
                    h1 { "shm_exporter " small { (report.version) " on " (report.host) } }
                    nav {
                        @for path in ["/metrics", "/sd", "/api/targets", "/-/healthy", "/-/ready"] {
                            a href=(path) { (path) }
                        }
                    }
                }
                (summary(report, filter))
                @for warning in &report.warnings { p.warning { (warning) } }
                @if entries.is_empty() {
                    p.empty {
                        "No target " @if !wanted.is_empty() { "matches" } @else { "has been found" } ". "
                        code { "shm_exporter list --pid N" } " explains any one process."
                    }
                } @else {
                    table {
                        thead { tr {
                            th { "Target" } th { "State" } th { "Source" } th { "Version" } th.number { "PID" }
                            th { "Heap" } @if has_ring { th { "Time" } }
                            th.number { "Series" } th.number { "Read" }
                        } }
                        @for entry in entries { (rows(entry, has_ring)) }
                    }
                }
            }
        }
    };
    page.into_string()
}

fn searchable(entry: &TargetReport) -> String {
    let fields = [&entry.id, &entry.source, &entry.version, &entry.path]
        .into_iter()
        .flatten();
    let reasons = entry.problems.iter().map(|it| &*it.reason);
    let pid = entry.pid.map(|pid| pid.to_string()).unwrap_or_default();
    let words =
        fields
            .map(String::as_str)
            .chain(reasons)
            .chain([&entry.name, &pid, entry.shown_state()]);
    words.collect::<Vec<_>>().join("\n").to_lowercase()
}

fn summary(report: &Report, filter: &str) -> Markup {
    html! {
        section.summary {
            @for state in states() {
                @let count = report.targets.iter().filter(|it| it.shown_state() == state).count();
                @if count > 0 || state == "up" { span.state.(state) { (count) " " (state) } }
            }
            span.muted { (report.targets.iter().map(|it| it.series).sum::<usize>()) " series" }
            @if let Some(push) = &report.last_push { (last_push(push)) }
            form { input type="search" name="q" value=(filter) placeholder="Filter" aria-label="Filter the targets"; }
        }
    }
}

fn last_push(push: &PushRecord) -> Markup {
    let age = Duration::from_secs((unix_seconds() - push.time_seconds) as u64);
    html! {
        span.(if push.error.is_some() { "warning" } else { "muted" }) {
            "Last push to " (push.endpoint) ", " (humantime::format_duration(age)) " ago: "
            @match &push.error {
                Some(error) => { (error) }
                None => { (push.points) " points in " (format!("{:.0}", push.duration_seconds * 1e3)) " ms" }
            }
        }
    }
}

fn rows(entry: &TargetReport, has_ring: bool) -> Markup {
    html! {
        tbody {
            tr {
                th scope="row" {
                    @match &entry.id {
                        Some(id) => a href={ "/metrics?target=" (String::from_iter(form_urlencoded::byte_serialize(id.as_bytes()))) } { bdi { (entry.name) } },
                        None => bdi { (entry.name) },
                    }
                    @for (name, value) in entry.labels.iter().filter(|(name, _)| *name != "process_name") {
                        " " small { (name) "=" bdi { (value) } }
                    }
                    @if let Some(path) = &entry.path { " " small { bdi { (path) } } }
                }
                td { span.state.(entry.shown_state()) { (entry.shown_state()) } }
                td { (entry.source.as_deref().unwrap_or_default()) }
                td.version { bdi { (entry.version.as_deref().unwrap_or_default()) } }
                td.number { @if let Some(pid) = entry.pid { (pid) } }
                td.meter { @if let Some(heap) = &entry.heap { (heap_bar(heap)) } }
                @if has_ring { td.meter { (ring_bar(&entry.time_shares)) } }
                td.number { (entry.series) }
                td.number { (format!("{:.0}", entry.read_seconds * 1e6)) " µs" }
            }
            @for problem in &entry.problems {
                tr.problem { td colspan=(8 + usize::from(has_ring)) {
                    code { (problem.reason) } " " (problem.cause) br; b { "Remedy: " } (problem.remedy)
                } }
            }
        }
    }
}

fn heap_bar(heap: &Heap) -> Markup {
    const MIB: i64 = 1 << 20;
    let ratio = heap.used_bytes as f64 / heap.max_bytes as f64;
    html! {
        span.bar { span.(if ratio > 0.9 { "full" } else { "heap" }) style=(width(ratio)) {} }
        (heap.used_bytes / MIB) " of " (heap.max_bytes / MIB) " MiB"
    }
}

fn ring_bar(shares: &[Share]) -> Markup {
    let describe = |share: &Share| format!("{:.0} % {}", share.ratio * 100.0, share.state);
    html! {
        @if let Some(largest) = shares.iter().max_by(|a, b| a.ratio.total_cmp(&b.ratio)) {
            span.bar title=(shares.iter().map(describe).collect::<Vec<_>>().join(", ")) {
                @for share in shares.iter().filter(|it| it.ratio > 0.0) {
                    span data-state=(share.state) style=(width(share.ratio)) {}
                }
            }
            (describe(largest))
        }
    }
}

fn width(ratio: f64) -> String {
    format!("width:{:.1}%", ratio.clamp(0.0, 1.0) * 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_summary_counts_every_state_and_targets_that_are_down_come_first() {
        let target = |state: State| TargetReport {
            name: format!("is-{}", state.as_str()),
            state: state.as_str().into(),
            ..TargetReport::default()
        };
        let report = Report {
            version: "0",
            host: String::new(),
            pid_namespace: 0,
            targets: State::ALL.map(target).into(),
            warnings: Vec::new(),
            last_push: None,
        };
        let page = render(&report, "");
        let order = ["down", "up", "starting", "stale", "excluded", "refused"];
        let position = |text: String| page.find(&text).expect(&text);
        let counts = order.map(|state| position(format!(">1 {state}<")));
        let rows = order.map(|state| position(format!(">is-{state}<")));
        assert!(counts.is_sorted() && rows.is_sorted(), "{page}");
        assert!(page.contains(".refused::before"));
    }
}
