//! Reads a scoreboard, and lists its series.

use std::cell::LazyCell;

use super::families::*;
use super::layout::Header;
use super::scoreboard::{Process, RowTotals, STATES};
use crate::model::{Limits, Problem};
use crate::os::clock;
use crate::process_memory::{Fault, check};
use crate::source::server::{Mapping, MappingFormat, RecentPeak, SampleTable, Samples};

const NOT_EXTENDED: &str = "Apache counts requests, bytes and times only with `ExtendedStatus On`; add that line, and reload it";
/// A scoreboard is read a part at a time, so it may be this many times `limits.region_bytes`.
const SIZE_FACTOR: usize = 8;

type FindMpm = Box<dyn FnOnce() -> Option<&'static str> + Send>;

pub struct ApacheFormat {
    version: [u32; 3],
    /// Finding it may block, which opening a reader must not.
    mpm: LazyCell<Option<&'static str>, FindMpm>,
    limits: Limits,
    /// How far apart the records of processes are, once the scoreboard has shown it.
    step: Option<usize>,
    peak: RecentPeak,
}

struct Reading {
    header: Header,
    rows: Vec<(Process, RowTotals)>,
    busy: u32,
    peak: u32,
    /// In Unix microseconds.
    now: u64,
}

impl ApacheFormat {
    pub fn new(version: &str, find_mpm: FindMpm, limits: Limits) -> Self {
        let mut numbers = version.split('.').map(|it| it.parse().unwrap_or(0));
        let version = std::array::from_fn(|_| numbers.next().unwrap_or(0));
        Self {
            version,
            mpm: LazyCell::new(find_mpm),
            limits,
            step: None,
            peak: RecentPeak::default(),
        }
    }

    /// With the wrong step, records seem to lack the pid or the generation that the workers in their rows need.
    fn choose_step(&mut self, records: &[u8], header: &Header, rows: &[RowTotals]) {
        let agreeing_rows = |step| {
            let agrees = |(process, row): &(Process, &RowTotals)| {
                row.has_workers() && process.is_alive && process.generation == header.generation
            };
            Process::list(records, step, header)
                .into_iter()
                .zip(rows)
                .filter(agrees)
                .count()
        };
        if let (None, &[short, long]) = (self.step, header.steps()) {
            let (of_short, of_long) = (agreeing_rows(short), agreeing_rows(long));
            // One row's difference can be a process that has only just ended, or a count that looks like a pid.
            let is_clear = of_short != of_long
                && of_short.max(of_long) == rows.iter().filter(|it| it.has_workers()).count();
            self.step = is_clear.then_some(if of_short > of_long { short } else { long });
        }
    }

    fn processes(&self, records: &[u8], header: &Header) -> Vec<Process> {
        let by_version = match *header.steps() {
            [_, long] if self.version >= [2, 4, 63] => long,
            _ => header.steps()[0],
        };
        Process::list(
            records,
            self.step
                .filter(|it| header.steps().contains(it))
                .unwrap_or(by_version),
            header,
        )
    }

    fn count_busy(&self, processes: &[Process], rows: &[RowTotals]) -> u32 {
        let serving = processes.iter().zip(rows).filter(|it| it.0.is_serving());
        serving
            .map(|(_, row)| row.busy(self.version < [2, 4, 58]))
            .sum()
    }

    fn add_states(&self, reading: &Reading, samples: &mut Samples) {
        let Reading { header, rows, .. } = reading;
        let [major, minor, patch] = self.version;
        samples.add(&UP, &[], true);
        samples.add(
            &INFO,
            &[
                ("version", &format!("Apache/{major}.{minor}.{patch}")),
                ("mpm", self.mpm.unwrap_or("unknown")),
            ],
            true,
        );
        samples.add(
            &VERSION,
            &[],
            (f64::from(major) * 1e5 + f64::from(minor) * 1e3 + f64::from(patch)) / 1e5,
        );
        samples.add(&GENERATION, &[("type", "mpm")], header.generation);
        samples.add(
            &GENERATION,
            &[("type", "config")],
            u64::from(header.generation) + 1,
        );

        let current = rows
            .iter()
            .filter(|(it, _)| it.is_serving() && it.generation == header.generation);
        samples.add(&WORKERS, &[("state", "busy")], reading.busy);
        samples.add(
            &WORKERS,
            &[("state", "idle")],
            current.map(|it| it.1.idle()).sum::<u32>(),
        );
        samples.add_sampled(&PEAK_BUSY, &[], reading.peak);
        // The page shows only as many open slots as `MaxRequestWorkers` allows, which is not in the scoreboard.
        for (state, (name, _)) in STATES.iter().enumerate().skip(1) {
            samples.add(
                &SCOREBOARD,
                &[("state", name)],
                rows.iter().map(|it| it.1.states[state]).sum::<u32>(),
            );
        }
        if *self.mpm == Some("event") {
            let alive = || rows.iter().map(|it| it.0).filter(|it| it.is_alive);
            samples.add(&PROCESSES, &[("state", "all")], alive().count() as u64);
            samples.add(
                &PROCESSES,
                &[("state", "stopping")],
                alive().filter(|it| it.is_stopping).count() as u64,
            );
            samples.add(
                &ACCEPTING,
                &[],
                alive().filter(|it| it.is_serving() && !it.is_full).count() as u64,
            );
            for (index, state) in ["total", "writing", "closing", "keepalive"]
                .into_iter()
                .enumerate()
            {
                samples.add(
                    &CONNECTIONS,
                    &[("state", state)],
                    alive()
                        .map(|it| u64::from(it.connections[index]))
                        .sum::<u64>(),
                );
            }
        }
    }
}

impl Reading {
    fn sum(&self, part: impl Fn(&RowTotals) -> u64) -> u64 {
        self.rows
            .iter()
            .fold(0, |sum, it| sum.saturating_add(part(&it.1)))
    }

    fn add_totals(&self, samples: &mut Samples) {
        let header = &self.header;
        // The page subtracts first, and then drops the fraction.
        let uptime = self.now.saturating_sub(header.started) / 1_000_000;
        samples.restart_with(header.started);
        samples.add(&UPTIME, &[], uptime);
        if !self.rows.iter().any(|it| it.1.is_extended) {
            if self.rows.iter().any(|it| it.1.has_workers()) {
                samples.note(NOT_EXTENDED);
            }
            return;
        }
        let bytes = self.sum(|it| it.bytes);
        samples.add(&ACCESSES, &[], self.sum(|it| it.requests));
        samples.add(&SENT_BYTES, &[], bytes);
        samples.add(&SENT_KILOBYTES, &[], bytes / 1024);
        samples.add(
            &DURATION,
            &[],
            header.cpu_ticks.map(|_| self.sum(|it| it.micros) / 1000),
        );

        // A process that was killed leaves its slots as they were, until the master has noticed.
        let alive = || self.rows.iter().filter(|it| it.0.is_alive).map(|it| it.1);
        let oldest_start = alive().filter_map(|it| it.oldest_start).min();
        samples.add(
            &IN_PROGRESS,
            &[],
            alive().map(|it| it.in_progress).sum::<u32>(),
        );
        samples.add(
            &OLDEST_REQUEST,
            &[],
            oldest_start.map_or(0.0, |it| self.now.saturating_sub(it) as f64 / 1e6),
        );

        // A full restart keeps the times in the header.
        samples.restart_with(());
        let per_second = rustix::param::clock_ticks_per_second() as f64;
        let ticks: [f64; 4] = std::array::from_fn(|it| {
            header.cpu_ticks.map_or(0, |ticks| ticks[it]) as f64
                + self.sum(|row| row.cpu_ticks[it]) as f64
        });
        for (index, mode) in ["user", "system"].into_iter().enumerate() {
            let (own, children) = (ticks[index], ticks[index + 2]);
            samples.add(
                &CPU_MILLIS,
                &[("type", mode)],
                (own + children) * 1e3 / per_second,
            );
            samples.add(
                &CPU_SECONDS,
                &[("level", "self"), ("mode", mode)],
                own / per_second,
            );
            samples.add(
                &CPU_SECONDS,
                &[("level", "children"), ("mode", mode)],
                children / per_second,
            );
        }
        samples.add(
            &CPU_LOAD,
            &[],
            100.0 * ticks.iter().sum::<f64>() / per_second / uptime as f64,
        );
    }
}

impl MappingFormat for ApacheFormat {
    const SOUGHT: &str = "Apache's scoreboard";

    fn recognises(&self, mapping: Mapping<'_>) -> bool {
        Header::read(mapping).is_ok()
    }

    fn read(
        &mut self,
        mappings: &[Mapping<'_>],
        table: &mut SampleTable,
    ) -> Result<Result<(), Problem>, Fault> {
        let &[mapping] = mappings else {
            return Err(Fault::Missing("single scoreboard"));
        };
        let header = Header::read(mapping)?;
        if header.size as usize / SIZE_FACTOR > self.limits.region_bytes.0 {
            let cause = format!(
                "the scoreboard has {} bytes, which is over {SIZE_FACTOR} times the limit",
                header.size
            );
            return Ok(Err(Problem::past_limit("region_bytes", cause)));
        }
        let records = header.copy_records(mapping)?;
        let rows = RowTotals::list(mapping, &header, header.rows as usize)?;
        // A full restart zeroes the slots one after the other, and the start with them.
        check(
            header.started != 0 && Header::read(mapping)?.started == header.started,
            "the time of the start",
        )?;
        self.choose_step(&records, &header, &rows);
        let processes = self.processes(&records, &header);
        let busy = self.count_busy(&processes, &rows);
        let (peak, now) = (self.peak.add(busy), (clock::unix_seconds() * 1e6) as u64);
        let reading = Reading {
            header,
            rows: processes.into_iter().zip(rows).collect(),
            busy,
            peak,
            now,
        };
        table.fill(|samples| {
            self.add_states(&reading, samples);
            reading.add_totals(samples);
        });
        Ok(Ok(()))
    }

    fn sample(&mut self, mappings: &[Mapping<'_>]) -> Result<(), Fault> {
        let header = Header::read(mappings[0])?;
        check(
            header.size as usize / SIZE_FACTOR <= self.limits.region_bytes.0,
            "the size",
        )?;
        let processes = self.processes(&header.copy_records(mappings[0])?, &header);
        let used_rows = processes
            .iter()
            .rposition(Process::is_serving)
            .map_or(0, |it| it + 1);
        self.peak.add(self.count_busy(
            &processes,
            &RowTotals::list(mappings[0], &header, used_rows)?,
        ));
        Ok(())
    }
}
