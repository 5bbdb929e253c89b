//! Reads the manager's and the child's counters from a working directory, and lists their series.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::Path;
use std::sync::Arc;

use super::active_configuration::ActiveConfiguration;
use super::description::Meaning;
use super::families::{BACKEND_SEEN_UP, BACKEND_UP, UP, VERSION};
use super::names::{BACKENDS, backend_and_server, instance_label};
use super::segments::{CounterSegment, Failure, Layout};
use crate::model::{Limits, Problem, Reason, Row, Schema};
use crate::os::{Directory, REMOTE_TIMEOUT};
use crate::process_memory::Fault;
use crate::source::server::{Master, SampleTable, Samples};
use crate::source::{BetweenScrapes, Blocking, ParsePermit, Reader};

pub const MANAGER: &str = "_.vsm_mgt";
/// It has a bit for each of the last 64 probes, the newest lowest.
const HAPPY: &str = "varnish_backend_happy";
const CHILD: &str = "_.vsm_child";
/// A read is repeated if a child or a backend came or went during it.
const ATTEMPTS: usize = 4;

pub struct VarnishReader {
    master: Arc<Master>,
    counters: Counters,
}

/// The counters of one working directory.
pub struct Counters {
    /// The manager's pid in its own namespace.
    pid: u32,
    version: String,
    limits: Limits,
    /// Those of the manager and of the child.
    layouts: [Option<Layout>; 2],
    configuration: ActiveConfiguration,
    /// The identities of the backends that have been seen to pass a probe.
    seen_up: HashSet<u64>,
    pub table: SampleTable,
}

impl Counters {
    /// `version` is like `7.1.1 revision 7cee1c58`.
    pub fn new(pid: u32, version: &str, limits: Limits) -> Self {
        let table = SampleTable::new(version.split(' ').next().unwrap_or_default());
        Self {
            pid,
            version: version.into(),
            limits,
            layouts: [None, None],
            configuration: ActiveConfiguration::default(),
            seen_up: HashSet::new(),
            table,
        }
    }

    pub fn read(&mut self, working_directory: &Directory) -> Result<(), Failure> {
        let mut bodies = [Vec::new(), Vec::new()];
        for ((name, layout), bodies) in [MANAGER, CHILD]
            .into_iter()
            .zip(&mut self.layouts)
            .zip(&mut bodies)
        {
            let known = layout.take();
            let directory = match working_directory.subdirectory(Path::new(name)) {
                Err(error) if name == CHILD && error.kind() == io::ErrorKind::NotFound => break,
                directory => directory?,
            };
            let current = Layout::read(&directory, known, &self.limits)?;
            // Files outlive a manager that was killed, and a second manager replaces them.
            if name == MANAGER && current.pid != self.pid {
                let remedy = "give each varnishd its own directory with -n, and restart this one";
                return Err(Failure::Refused(Problem::new(
                    Reason::Deleted,
                    "another varnishd has replaced the files in its working directory",
                    remedy,
                )));
            }
            *bodies = layout.insert(current).read_bodies(&directory)?;
        }
        let segments = self
            .layouts
            .iter()
            .flatten()
            .flat_map(|it| &it.segments)
            .zip(bodies.iter().flatten());
        let mut shown = Vec::from_iter(
            segments.filter_map(|(segment, body)| Some((segment, body.as_deref()?))),
        );
        let mut requests = BTreeMap::<String, u64>::new();
        for (segment, body) in &shown {
            if let Some(name) = segment.unnamed_configuration() {
                let total = requests.entry(name.into()).or_default();
                *total = total.saturating_add(segment.value_of("varnish_backend_req", body));
            }
        }
        let active = self.configuration.follow(requests);
        shown.retain(|(it, _)| {
            it.unnamed_configuration()
                .is_none_or(|name| Some(name) == active)
        });
        let is_seen_up = |(it, body): &&(&CounterSegment, &[u8])| {
            self.seen_up.contains(&it.identity) || it.value_of(HAPPY, body) != 0
        };
        self.seen_up = shown
            .iter()
            .filter(|it| it.0.group == BACKENDS)
            .filter(is_seen_up)
            .map(|it| it.0.identity)
            .collect();
        shown.sort_by_key(|(it, _)| (&it.group, &it.instance));
        let has_child = shown.iter().any(|it| it.0.group == "MAIN");
        self.table.fill(|samples| {
            samples.add(&UP, &[], has_child);
            add_version(samples, &self.version);
            let mut taken = HashSet::new();
            for (segment, body) in &shown {
                // Two backends can differ only in case. One of them then keeps its capitals.
                let lower_case = segment.instance.to_lowercase();
                let has_twin = lower_case != segment.instance
                    && shown
                        .binary_search_by_key(&(&segment.group, &lower_case), |(it, _)| {
                            (&it.group, &it.instance)
                        })
                        .is_ok();
                let is_free = !has_twin && taken.insert((&segment.group, lower_case.clone()));
                add_segment(
                    samples,
                    segment,
                    if is_free {
                        &lower_case
                    } else {
                        &segment.instance
                    },
                    body,
                    self.seen_up.contains(&segment.identity),
                );
            }
        });
        Ok(())
    }
}

fn add_version(samples: &mut Samples, text: &str) {
    let (version, revision) = text.split_once(" revision ").unwrap_or((text, ""));
    let mut numbers = version.split('.');
    let [major, minor, patch] = std::array::from_fn(|_| numbers.next().unwrap_or_default());
    samples.add(
        &VERSION,
        &[
            ("version", version),
            ("major", major),
            ("minor", minor),
            ("patch", patch),
            ("revision", revision),
        ],
        true,
    );
}

fn add_segment(
    samples: &mut Samples,
    segment: &CounterSegment,
    instance: &str,
    body: &[u8],
    is_seen_up: bool,
) {
    samples.restart_with(segment.identity);
    let backend = (segment.group == BACKENDS).then(|| backend_and_server(instance));
    let mut labels = Vec::new();
    for counter in segment.counters.iter() {
        let (family, Some(value)) = (&counter.family, counter.value_in(body)) else {
            continue;
        };
        labels.clear();
        match (backend, &counter.type_label) {
            (Some((name, server)), _) => labels.extend([("backend", name), ("server", server)]),
            (None, Some(kind)) => labels.push(("type", kind.as_str())),
            (None, None) if instance.is_empty() => {}
            (None, None) => labels.push((instance_label(&segment.group, family), instance)),
        }
        match counter.meaning {
            Meaning::Bitmap => samples.add(family, &labels, value as f64),
            // A gauge can dip below zero for a moment, and `varnishstat` shows 0 then.
            Meaning::Gauge => samples.add(family, &labels, (value as i64).max(0) as u64),
            _ => samples.add(family, &labels, value),
        }
        if family.name() == HAPPY {
            samples.add(&BACKEND_UP, &labels, value & 1);
            samples.add(&BACKEND_SEEN_UP, &labels, is_seen_up);
        }
    }
}

impl VarnishReader {
    pub fn new(master: &Arc<Master>, limits: Limits) -> Self {
        Self {
            master: Arc::clone(master),
            counters: Counters::new(master.credentials.inner_pid, &master.version, limits),
        }
    }

    fn attempt(&mut self) -> Result<(), Failure> {
        let Master {
            program,
            credentials,
            mappings,
            ..
        } = &*self.master;
        let root = program.process.root(*credentials)?;
        let path = mappings
            .first()
            .and_then(|it| it.path.ancestors().nth(2))
            .ok_or(Failure::Format(Fault::Starting))?;
        self.counters
            .read(&root.directory.subdirectory(&root.inner_path(path))?)
    }

    fn explain(&self, failure: Failure) -> Problem {
        const FILES: &str = "Varnish's working directory";
        match failure {
            Failure::Open(error) if error.is(io::ErrorKind::PermissionDenied) => {
                self.master.credentials.denial(FILES)
            }
            Failure::Open(error) if error.is(io::ErrorKind::NotFound) => Problem::new(
                Reason::Deleted,
                format!("files are missing from {FILES}"),
                "keep tmp cleaners away from that directory. If this lasts, only a restart of varnishd brings the files back, and that empties its cache",
            ),
            Failure::Open(error) => error.into_problem(FILES),
            Failure::Format(Fault::Starting | Fault::Unsteady) => Problem::new(
                Reason::NotReady,
                "Varnish is adding or removing counters",
                "wait for it",
            ),
            Failure::Format(fault) => {
                let what = format!("the counters of Varnish {}", self.master.version);
                fault.into_problem(&what, "use a newer shm_exporter, or report this version")
            }
            Failure::Refused(problem) => problem,
        }
    }
}

impl Reader for VarnishReader {
    fn read(&mut self, row: &mut Row, _: &mut ParsePermit) -> Result<Option<Arc<Schema>>, Problem> {
        let mut outcome = self.attempt();
        for _ in 1..ATTEMPTS {
            if let Err(Failure::Open(_) | Failure::Format(Fault::Starting | Fault::Unsteady)) =
                outcome
            {
                // The writer needs a moment, and this runs on the thread pool.
                std::thread::sleep(std::time::Duration::from_millis(10));
                outcome = self.attempt();
            }
        }
        outcome.map_err(|it| self.explain(it))?;
        Ok(self.counters.table.take(row))
    }

    fn forget_layout(&mut self) {
        self.counters.table.forget_layout();
    }

    fn heap_bytes(&self) -> usize {
        self.counters
            .layouts
            .iter()
            .flatten()
            .map(|it| it.heap_bytes)
            .sum()
    }

    fn blocking(&self) -> Option<Blocking> {
        Some(Blocking {
            queue: self.master.program.process.queue(),
            timeout: REMOTE_TIMEOUT,
            between_scrapes: BetweenScrapes::Nothing,
        })
    }
}

/// The index, then `~~`, then the content of its only other file, `f`. They are written to `directory`.
#[cfg(any(test, fuzzing))]
pub fn fuzz(directory: &Path, bytes: &[u8]) -> Option<crate::source::server::fixture::Values> {
    let (index, content) = bytes.split_at(memchr::memmem::find(bytes, b"~~")?);
    std::fs::create_dir_all(directory.join(MANAGER)).unwrap();
    for (name, content) in [("_.index", index), ("f", &content[2..])] {
        std::fs::write(directory.join(MANAGER).join(name), content).unwrap();
    }
    let mut counters = Counters::new(1, "7.1.1 revision 0", Limits::default());
    counters
        .read(&Directory::open_at(rustix::fs::CWD, directory).unwrap())
        .ok()?;
    Some(crate::source::server::fixture::values(&mut counters.table))
}
