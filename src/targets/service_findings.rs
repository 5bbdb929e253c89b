//! Says in plain words that a service keeps restarting, has died or lacks processes.

use std::time::Instant;

use super::exit_reason::ExitReason;
use super::service::{FailureRun, Service};
use crate::model::{Finding, Severity, format_age};
use crate::os::clock;

/// This many exits in a row for each process are a loop. Those of an unknown reason may have been clean, so
/// it takes more of them.
const FAILURES_OF_A_LOOP: u32 = 3;
const UNKNOWN_EXITS_OF_A_LOOP: u32 = 8;
/// A program that fails sooner, in seconds, may be a job or a mistyped command.
const LIFETIME_OF_A_SERVICE: f64 = 60.0;
const READ_ITS_LOG: &str = "Read its last log. The exporter's log has its exit code or signal.";

pub fn unix_time_of(instant: Instant) -> f64 {
    clock::unix_seconds() - clock::since(instant).as_secs_f64()
}

pub fn findings_of(service: &Service) -> Vec<Finding> {
    let counts = &service.counts;
    let mut findings = Vec::from_iter(of_exits(service));
    if let Some(expected) = counts.expected.filter(|&it| counts.running < it) {
        let text = format!(
            "It has {} of the {expected} processes that it should.",
            counts.running
        );
        let advice = "Start the missing ones, or change `expect` in the exporter's configuration.";
        findings.push(
            Finding::critical("missing", text, advice).since(unix_time_of(service.last_active)),
        );
    }
    findings
}

fn of_exits(service: &Service) -> Option<Finding> {
    let (run, running) = (service.failures?, service.counts.running);
    let (reason, lifetime) = service.counts.last_run?;
    let lifetime = lifetime.as_secs_f64();
    let (how, per_process) = match reason {
        ExitReason::Error => ("ended with an error", FAILURES_OF_A_LOOP),
        ExitReason::Signal => ("was killed by a signal", FAILURES_OF_A_LOOP),
        ExitReason::Oom => ("was killed for lack of memory", FAILURES_OF_A_LOOP),
        ExitReason::Ok | ExitReason::Unknown => ("ended", UNKNOWN_EXITS_OF_A_LOOP),
    };
    let last = format!("{how} after running for {}", format_age(lifetime));
    let advice = match reason {
        ExitReason::Oom => {
            "Raise its memory limit. A runtime needs room beside its heap for threads, buffers and code."
        }
        _ => READ_ITS_LOG,
    };
    let is_recent = clock::since(run.last) < FailureRun::GAP;
    let finding = if is_recent && run.count >= per_process.saturating_mul(running.max(1)) {
        let text = format!(
            "It has exited {} times in a row. The last process {last}.",
            run.count
        );
        return Some(Finding::critical("restarting", text, advice).since(unix_time_of(run.first)));
    } else if running == 0 && reason.is_failure() {
        Finding {
            severity: if lifetime < LIFETIME_OF_A_SERVICE {
                Severity::Warning
            } else {
                Severity::Critical
            },
            ..Finding::critical(
                "died",
                format!("It {last}, and has not been started again."),
                advice,
            )
        }
    } else if is_recent && reason.is_failure() {
        Finding::warning("crashed", format!("One of its processes {last}."), advice)
    } else {
        return None;
    };
    Some(finding.since(unix_time_of(run.last)))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::Identity;

    fn kinds(service: &Service) -> Vec<String> {
        findings_of(service)
            .into_iter()
            .map(|it| it.kind.into())
            .collect()
    }

    fn after(exits: &[ExitReason], running: u32) -> Service {
        let mut service = Service::new(&Identity::new(
            String::new(),
            Vec::new(),
            Default::default(),
        ));
        for &reason in exits {
            clock::fake::advance(20.0);
            service.count_exit(reason, Duration::from_secs(5));
        }
        service.counts.running = running;
        service
    }

    #[test]
    fn only_failures_in_a_row_are_a_loop() {
        use ExitReason::*;
        for (exits, running, expected) in [
            (&[Ok, Ok, Ok][..], 0, &[][..]),
            (&[Signal], 0, &["died"]),
            (&[Oom], 1, &["crashed"]),
            (&[Error, Error, Error], 1, &["restarting"]),
            (&[Error, Error, Error], 0, &["restarting"]),
            (&[Error, Error, Error], 4, &["crashed"]),
            (&[Error, Error, Ok, Error], 1, &["crashed"]),
            (&[Unknown; 7], 0, &[]),
            (&[Unknown; 8], 1, &["restarting"]),
        ] {
            assert_eq!(kinds(&after(exits, running)), expected, "{exits:?}");
        }
    }

    #[test]
    fn a_loop_dates_from_its_first_exit_and_ends_after_ten_quiet_minutes() {
        let mut service = after(&[ExitReason::Error; 4], 1);
        let age = clock::unix_seconds() - findings_of(&service)[0].since.unwrap();
        assert_eq!(age.round(), 60.0);
        clock::fake::advance(600.0);
        assert_eq!(kinds(&service), [""; 0]);
        (service.counts.running, service.counts.expected) = (0, Some(1));
        assert_eq!(kinds(&service), ["died", "missing"]);
    }
}
