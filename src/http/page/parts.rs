//! The pieces that both pages show.

use std::time::{Duration, UNIX_EPOCH};

use maud::{Markup, html};

use crate::export::report::{Explanation, TargetReport};
use crate::export::report_table::duration_of;
use crate::model::{Finding, Severity, format_age};
use crate::os::clock::unix_seconds;

/// A relative link. Parameters without a value are left out.
pub fn link(path: &str, parameters: &[(&str, &str)]) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    let query = query
        .extend_pairs(parameters.iter().filter(|it| !it.1.is_empty()))
        .finish();
    if query.is_empty() {
        path.into()
    } else {
        format!("{path}?{query}")
    }
}

/// Shows `text`, as a link to the entry's page if it has one.
pub fn link_to(entry: &TargetReport, text: &str) -> Markup {
    html! {
        @match &entry.id {
            Some(id) => a href=(link("target", &[("id", id)])) { bdi { (text) } },
            None => bdi { (text) },
        }
    }
}

pub fn labels(entry: &TargetReport) -> Markup {
    html! {
        @for (name, value) in entry.labels.iter().filter(|(name, _)| *name != "process_name") {
            " " small { (name) "=" bdi { (value) } }
        }
        @if let Some(path) = &entry.path { " " small { bdi { (path) } } }
    }
}

/// A target that is up but has a finding must not look well.
pub fn state(entry: &TargetReport) -> Markup {
    let worst = entry.findings.iter().min_by_key(|it| it.severity);
    html! {
        @match worst.filter(|_| matches!(entry.shown_state(), "up" | TargetReport::ENDED)) {
            Some(finding) => span.state.(severity(finding)) { (finding.kind) },
            None => span.state.(entry.shown_state()) { (entry.shown_state()) },
        }
        @if let Some(ended) = entry.ended { " " small { "last seen " (format_age(unix_seconds() - ended)) " ago" } }
    }
}

/// `subject` says whose finding it is, where a page has several targets.
pub fn finding(subject: Option<&TargetReport>, finding: &Finding) -> Markup {
    html! {
        li.finding.(severity(finding)) {
            p.headline {
                @if let Some(entry) = subject { (link_to(entry, entry.title())) ": " }
                b { (finding.kind) }
                @if let Some((duration, since)) = duration_of(finding).zip(finding.since) {
                    " " span.muted { (duration) ", since " (time(since)) }
                }
            }
            p { (finding.text) " " span.muted { (finding.advice) } }
        }
    }
}

pub fn problem(problem: &Explanation) -> Markup {
    html! { code { (problem.reason) } " " (problem.cause) br; b { "Remedy: " } (problem.remedy) }
}

pub fn time(unix_seconds: f64) -> Markup {
    let time = UNIX_EPOCH + Duration::from_secs(u64::from(unix_seconds as u32));
    let text = humantime::format_rfc3339_seconds(time).to_string();
    html! { time datetime=(text) { (&text[11..19]) " UTC" } }
}

fn severity(finding: &Finding) -> &'static str {
    match finding.severity {
        Severity::Critical => "critical",
        Severity::Warning => "warning",
    }
}
