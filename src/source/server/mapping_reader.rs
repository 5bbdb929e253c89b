//! Reads a server whose counters are in anonymous mappings, through its master's memory.
//!
//! It maps nothing itself, so it never keeps the memory of a server that has reloaded or ended.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Mapping, Master, SampleTable, ServerSource};
use crate::model::{Problem, Reason, Row, Schema};
use crate::os::{OpenError, REMOTE_TIMEOUT, clock};
use crate::process_memory::{Address, AddressSpace, CpuBudget, Fault, ProcessMemory, is_64_bit};
use crate::procfs::MappedFile;
use crate::source::{BetweenScrapes, Blocking, ParsePermit, Reader};

/// A server makes its mappings one after the other, and fills them, in at most this time.
const LONGEST_START: Duration = Duration::from_secs(5);
/// How often a format may look at its counters between scrapes.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
/// Writers take locks that we do not, so a copy can catch a record halfway.
const ATTEMPTS: usize = 3;

pub trait MappingFormat: Send + 'static {
    /// Says for a message what is looked for, such as "a scoreboard".
    const SOUGHT: &str;

    /// Tests the start of a mapping. A master has others, whose content is none of our business.
    fn recognises(&self, mapping: Mapping<'_>) -> bool;

    /// `mappings` are those that it has recognised, oldest first. It returns `Err` for what a new attempt may get
    /// past, and `Ok(Err)` for what lasts.
    fn read(
        &mut self,
        mappings: &[Mapping<'_>],
        table: &mut SampleTable,
    ) -> Result<Result<(), Problem>, Fault>;

    /// Takes a cheap look between scrapes. It is only called if a series was added as `sampled`.
    fn sample(&mut self, _mappings: &[Mapping<'_>]) -> Result<(), Fault> {
        Ok(())
    }

    /// Explains why no mapping is recognised, if it knows better than that the layout is unknown.
    fn diagnose(&self, _mappings: &[Mapping<'_>]) -> Option<Problem> {
        None
    }
}

pub struct MappingReader<F> {
    master: Arc<Master>,
    source: &'static dyn ServerSource,
    format: F,
    found: Option<Found>,
    table: SampleTable,
    sample_budget: CpuBudget,
    /// When the master was first seen with its present mappings, or without any.
    changed: Instant,
}

struct Found {
    memory: ProcessMemory,
    recognised: Vec<MappedFile>,
    searched: Instant,
}

fn mapping<'a>(memory: &'a ProcessMemory, file: &MappedFile) -> Mapping<'a> {
    Mapping {
        space: memory,
        inode: file.id.inode,
        start: file.start,
        length: file.length(),
    }
}

impl Found {
    fn mappings(&self) -> Vec<Mapping<'_>> {
        Vec::from_iter(self.recognised.iter().map(|it| mapping(&self.memory, it)))
    }

    /// After an `exec` the memory is at its end, though new mappings may have the addresses of the old.
    fn is_current(&self) -> bool {
        let is_mapped = |it| self.memory.program.process.still_maps(it);
        self.recognised.iter().all(is_mapped)
            && self
                .recognised
                .first()
                .is_some_and(|it| self.memory.read(Address(it.start), &mut [0]).is_ok())
    }
}

impl<F: MappingFormat> MappingReader<F> {
    pub fn open(
        master: &Arc<Master>,
        source: &'static dyn ServerSource,
        format: F,
    ) -> Box<dyn Reader> {
        let age = clock::since_boot().saturating_sub(master.program.started);
        Box::new(Self {
            master: Arc::clone(master),
            source,
            format,
            found: None,
            table: SampleTable::new(&master.version),
            sample_budget: CpuBudget::new(0.001, Duration::from_millis(10)),
            changed: clock::now().checked_sub(age).unwrap_or_else(clock::now),
        })
    }

    fn search(&self) -> Result<Found, Problem> {
        let Master {
            program,
            credentials,
            ..
        } = &*self.master;
        if !is_64_bit(&program.process) {
            let remedy = "run a 64-bit build, or exclude the process with a [[target]]";
            return Err(Problem::new(
                Reason::UnsupportedRuntime,
                "the server is no 64-bit program",
                remedy,
            ));
        }
        let memory = ProcessMemory::open(program, *credentials)?;
        let maps = program.process.maps(|it| self.source.is_counter_file(it));
        let mut recognised = maps
            .map_err(|it| OpenError::Io(it).into_problem("the process's mappings"))?
            .shared;
        let all = Vec::from_iter(recognised.iter().map(|it| mapping(&memory, it)));
        recognised.retain(|it| self.format.recognises(mapping(&memory, it)));
        if recognised.is_empty() {
            return Err(self.explain(Fault::Missing(F::SOUGHT), self.format.diagnose(&all)));
        }
        recognised.sort_by_key(|it| it.id);
        Ok(Found {
            memory,
            recognised,
            searched: clock::now(),
        })
    }

    /// A search is repeated each time that the mappings have doubled their age, in case it came too early.
    fn find(&mut self) -> Result<Found, Problem> {
        if let Some(found) = self.found.take() {
            let age_at_search = found.searched.saturating_duration_since(self.changed);
            if !found.is_current() {
                self.changed = clock::now();
            } else if clock::since(found.searched) <= age_at_search {
                return Ok(found);
            }
        }
        self.search()
    }

    fn explain(&self, fault: Fault, diagnosis: Option<Problem>) -> Problem {
        let (sought, version) = (F::SOUGHT, &self.master.version);
        let remedy = "use a newer shm_exporter, or report this version and where its build is from";
        match fault {
            _ if fault == Fault::Ended || clock::since(self.changed) < LONGEST_START => {
                Problem::new(Reason::NotReady, "the server is starting, reloading or ending", "wait for it")
            }
            Fault::Missing(_) => diagnosis.unwrap_or_else(|| {
                let cause = format!("no shared memory of version {version} has {sought} in a layout that the exporter knows");
                Problem::new(Reason::UnknownVersion, cause, remedy)
            }),
            _ => Problem::new(Reason::Unstable, format!("cannot read {sought} of version {version}: {fault}"), remedy),
        }
    }
}

impl<F: MappingFormat> Reader for MappingReader<F> {
    fn read(&mut self, row: &mut Row, _: &mut ParsePermit) -> Result<Option<Arc<Schema>>, Problem> {
        let found = self.find()?;
        let mut attempt = || self.format.read(&found.mappings(), &mut self.table);
        let outcome = (1..ATTEMPTS).fold(attempt(), |outcome, _| outcome.or_else(|_| attempt()));
        self.found = Some(found);
        outcome.map_err(|fault| self.explain(fault, None))??;
        Ok(self.table.take(row))
    }

    fn forget_layout(&mut self) {
        self.table.forget_layout();
    }

    fn blocking(&self) -> Option<Blocking> {
        Some(Blocking {
            queue: self.master.program.process.queue(),
            timeout: REMOTE_TIMEOUT,
            between_scrapes: BetweenScrapes::Polls(SAMPLE_INTERVAL),
        })
    }

    /// The format keeps what it samples until the next scrape, so no read needs to follow.
    fn has_changed(&mut self) -> bool {
        if let Some(found) = self
            .found
            .as_ref()
            .filter(|_| self.sample_budget.has_credit())
        {
            let sample = || {
                found
                    .is_current()
                    .then(|| self.format.sample(&found.mappings()))
            };
            self.sample_budget.spend(sample);
        }
        false
    }
}
