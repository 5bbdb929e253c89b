//! Renders `/`: the findings, and then the table of targets.

use maud::{Markup, html};

use super::{layout, parts};
use crate::export::report::{Heap, Report, Share, TargetReport};
use crate::export::report_table::{COLUMNS, Column, count_states, findings_of, select};
use crate::model::{Quantity, format_age};
use crate::os::clock::unix_seconds;
use crate::targets::PushRecord;

const ROWS_PER_PAGE: usize = 100;
const MAX_FINDINGS: usize = 12;

/// The parameters of the request.
#[derive(Clone, Copy)]
pub struct ListOptions<'a> {
    pub filter: &'a str,
    pub sort: &'a str,
    /// It counts from 1.
    pub page: usize,
}

impl ListOptions<'_> {
    fn link(self) -> String {
        let page = if self.page > 1 {
            self.page.to_string()
        } else {
            String::new()
        };
        parts::link(
            "./",
            &[("q", self.filter), ("sort", self.sort), ("page", &page)],
        )
    }
}

pub fn render(report: &Report, options: ListOptions<'_>) -> String {
    let all = report.targets.iter().chain(&report.ended);
    let entries = select(all.clone(), options.filter, Column::named(options.sort));
    let findings = findings_of(&entries);
    let title = match findings.len() {
        0 => "No findings".into(),
        1 => "1 finding".into(),
        count => format!("{count} findings"),
    };
    let content = html! {
        section #findings data-live {
            h1 { (title) @if !options.filter.is_empty() { " " small { "for this filter" } } }
            ul { @for (entry, finding) in findings.iter().take(MAX_FINDINGS) { (parts::finding(Some(entry), finding)) } }
            @if findings.len() > MAX_FINDINGS {
                p.muted { "The other " (findings.len() - MAX_FINDINGS) " are with their targets, which come first in the table." }
            }
            @for warning in &report.warnings { p.warning { (warning) } }
        }
        div.toolbar {
            p #summary data-live {
                @for (state, count) in count_states(all) {
                    a.state.(state) href=(parts::link("./", &[("q", state)])) { (count) " " (state) }
                }
                span.muted { (report.targets.iter().map(|it| it.series).sum::<usize>()) " series" }
                @if let Some(push) = &report.last_push { (last_push(push)) }
            }
            form action="./" {
                input type="search" name="q" value=(options.filter) placeholder="Filter" aria-label="Filter the targets";
                @if !options.sort.is_empty() { input type="hidden" name="sort" value=(options.sort); }
            }
        }
        section #targets data-live {
            @if entries.is_empty() {
                p.muted {
                    "No target " @if options.filter.trim().is_empty() { "has been found" } @else { "matches" } ". "
                    code { "shm_exporter list --pid N" } " explains any one process."
                }
            } @else { (table(&entries, options)) }
        }
    };
    layout::page(report, &title, content)
}

fn table(entries: &[&TargetReport], options: ListOptions<'_>) -> Markup {
    let page = options.page.clamp(1, entries.len().div_ceil(ROWS_PER_PAGE));
    let shown = (page - 1) * ROWS_PER_PAGE..entries.len().min(page * ROWS_PER_PAGE);
    let has_ring = entries.iter().any(|it| !it.time_shares.is_empty());
    let sorted_by = |sort| {
        ListOptions {
            sort,
            page: 1,
            ..options
        }
        .link()
    };
    let at_page = |page| ListOptions { page, ..options }.link();
    html! {
        table {
            thead { tr {
                th { a href=(sorted_by("")) { "Target" } } th { "State" } th.Source { "Source" } th.number.PID { "PID" }
                @for column in &COLUMNS {
                    @let is_sorted = column.heading.eq_ignore_ascii_case(options.sort);
                    th.number.(column.heading) aria-sort=[is_sorted.then_some("descending")] {
                        a href=(sorted_by(column.heading)) { (column.heading) }
                    }
                }
                @if has_ring { th.Time { "Time" } }
            } }
            @for entry in &entries[shown.clone()] { (rows(entry, has_ring)) }
        }
        @if entries.len() > ROWS_PER_PAGE {
            nav aria-label="Pages" {
                @if page > 1 { a rel="prev" href=(at_page(page - 1)) { "Previous" } }
                span.muted { (shown.start + 1) " to " (shown.end) " of " (entries.len()) }
                @if shown.end < entries.len() { a rel="next" href=(at_page(page + 1)) { "Next" } }
            }
        }
    }
}

fn last_push(push: &PushRecord) -> Markup {
    html! {
        span.(if push.error.is_some() { "warning" } else { "muted" }) {
            "Last push to " (push.endpoint) ", " (format_age(unix_seconds() - push.time_seconds)) " ago: "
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
                th scope="row" { (parts::link_to(entry, &entry.name)) (parts::labels(entry)) }
                td { (parts::state(entry)) }
                td.Source { (entry.source.as_deref().unwrap_or_default()) }
                td.number.PID { @if let Some(pid) = entry.pid { (pid) } }
                @for column in &COLUMNS {
                    td.number.(column.heading) {
                        (column.text(entry))
                        @if let Some(heap) = entry.heap.as_ref().filter(|_| column.heading == "Heap") { (heap_bar(heap)) }
                    }
                }
                @if has_ring { td.Time { (ring_bar(&entry.time_shares)) } }
            }
            @for problem in &entry.problems {
                tr.problem { td colspan=(4 + COLUMNS.len() + usize::from(has_ring)) { (parts::problem(problem)) } }
            }
        }
    }
}

fn heap_bar(heap: &Heap) -> Markup {
    let ratio = heap.used_bytes as f64 / heap.max_bytes as f64;
    html! {
        span.wide {
            " " span.limit { "of " (Quantity::Bytes.format(heap.max_bytes as f64)) }
            span.bar { span.heap style=(width(ratio)) {} }
        }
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
            " " (describe(largest))
        }
    }
}

fn width(ratio: f64) -> String {
    format!("width:{:.1}%", ratio.clamp(0.0, 1.0) * 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Finding;

    #[test]
    fn a_thousand_targets_in_trouble_make_a_short_page_from_which_each_can_be_reached() {
        let target = |number| TargetReport {
            name: format!("app-{number:04}"),
            state: "up".into(),
            findings: vec![Finding::critical("frozen", "", "")],
            ..TargetReport::default()
        };
        let report = Report {
            version: "0",
            host: String::new(),
            pid_namespace: 0,
            targets: (1..=1000).map(target).collect(),
            ended: Vec::new(),
            warnings: Vec::new(),
            last_push: None,
        };
        let page = |filter, page| {
            render(
                &report,
                ListOptions {
                    filter,
                    sort: "",
                    page,
                },
            )
        };
        let first = page("app", 0);
        assert_eq!(
            (
                first.matches("<tbody>").count(),
                first.matches("<li ").count()
            ),
            (100, 12)
        );
        assert!(first.contains("1000 findings") && first.contains(r#"href="./?q=app&amp;page=2""#));
        assert!(page("", usize::MAX).contains("901 to 1000 of 1000"));
        assert_eq!(page("APP-0777", 5).matches("<tbody>").count(), 1);
    }
}
