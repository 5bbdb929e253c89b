//! .NET as a source that is read from memory: attaches once the runtime has started, and says why if it cannot.

use std::sync::Arc;
use std::time::Duration;

use super::clr::Clr;
use super::image::{GLOBALS, Image, LIBRARY, Version};
use super::metrics::{self, RowBuilder};
use super::types::Layout;
use crate::model::{Problem, ReaderInfo, Reason, Row, RuntimeName, Schema};
use crate::os::{REMOTE_TIMEOUT, clock};
use crate::process_memory::{CpuBudget, Fault, MemoryView, ProcessMemory, executable_exports};
use crate::procfs::{Maps, Process};
use crate::source::{
    BetweenScrapes, Blocking, MemoryPart, MemorySource, ParsePermit, Reader, ReaderOptions,
};

/// A real runtime takes under a tenth of this.
const MAX_READS: usize = 30_000;
/// The checks that an unknown build fails are also failed by one that is starting, for at most this long.
const LONGEST_START: Duration = Duration::from_secs(10);
const SUPPORTED: &str = ".NET 8, 9 and 10 are read on x86-64; for another, use OpenTelemetry's runtime instrumentation, and exclude the process with a [[target]]";

pub struct ClrMemory;

impl MemorySource for ClrMemory {
    fn is_in(&self, maps: &Maps, process: &Process) -> bool {
        // The runtime is written in C++, which rules out most executables without a look at them.
        let may_hold_it = || maps.code.iter().any(|it| it.starts_with("libstdc++"));
        maps.code.contains(LIBRARY) || (may_hold_it() && executable_exports(process, GLOBALS))
    }

    fn gain(&self) -> &'static str {
        "all of .NET's series"
    }

    fn open(
        &self,
        memory: &Arc<ProcessMemory>,
        _: MemoryPart,
        _: &ReaderOptions,
    ) -> Box<dyn Reader> {
        Box::new(ClrReader {
            memory: Arc::clone(memory),
            attached: Err(still_starting()),
            budget: CpuBudget::new(0.0005, Duration::from_millis(250)),
            rows: RowBuilder::default(),
            described: None,
        })
    }
}

struct ClrReader {
    memory: Arc<ProcessMemory>,
    attached: Result<(Box<Clr>, Version), Problem>,
    /// It pays for the attempts to attach.
    budget: CpuBudget,
    rows: RowBuilder,
    /// The problems in the latest schema, or `None` if a new one is due.
    described: Option<Vec<Problem>>,
}

fn attach(space: &ProcessMemory) -> Result<(Box<Clr>, Version), Problem> {
    let memory = &MemoryView::new(space, MAX_READS);
    let is_young = clock::since_boot() < space.program.started + LONGEST_START;
    let explain = |fault| match fault {
        Fault::Ended => still_starting(),
        _ if is_young => still_starting(),
        _ => Problem::new(
            Reason::UnknownVersion,
            format!("this build of .NET cannot be read, or has not finished starting: {fault}"),
            SUPPORTED,
        ),
    };
    let image = Image::find(memory).map_err(explain)?;
    if !image.library.is_x86_64 {
        return Err(Problem::new(
            Reason::UnsupportedRuntime,
            "this .NET runs on another processor than x86-64",
            SUPPORTED,
        ));
    }
    let version = image
        .version()
        .ok_or_else(|| explain(Fault::Missing("version")))?;
    let unknown = || {
        Problem::new(
            Reason::UnknownVersion,
            format!("this is .NET {version}"),
            SUPPORTED,
        )
    };
    let clr = Clr::attach(
        memory,
        &image,
        Layout::of(version.major).ok_or_else(unknown)?,
    )
    .map_err(explain)?;
    // The program's path is the last thing that the runtime sets before it runs the program.
    match clr.program.is_none()
        && clock::since_boot() < space.program.started + Duration::from_secs(2)
    {
        true => Err(still_starting()),
        false => Ok((Box::new(clr), version)),
    }
}

fn still_starting() -> Problem {
    Problem::new(
        Reason::NotReady,
        "the .NET runtime is starting or ending",
        "wait for it",
    )
}

fn explain(what: &str, fault: Fault) -> Problem {
    fault.into_problem(
        what,
        "report the version of .NET and where its build is from",
    )
}

impl Reader for ClrReader {
    fn read(
        &mut self,
        row: &mut Row,
        permit: &mut ParsePermit,
    ) -> Result<Option<Arc<Schema>>, Problem> {
        if self.attached.is_err() && self.budget.has_credit() {
            self.attached = self.budget.spend(|| attach(&self.memory));
        }
        let (clr, version) = self.attached.as_mut().map_err(|it| it.clone())?;
        if permit.is_poll && self.described.is_some() {
            RowBuilder::fill_pauses(row, clr.last_calm);
            return Ok(None);
        }
        let reading = clr.read(&*self.memory);
        RowBuilder::fill_pauses(row, clr.last_calm);
        self.rows.fill(
            row,
            &reading,
            self.memory.program.process.stat().ok().as_ref(),
        );

        let faults = reading.faults.iter().filter(|it| it.1 != Fault::Ended);
        let mut problems = Vec::from_iter(faults.map(|&(what, fault)| explain(what, fault)));
        problems.dedup();
        if self.described.as_ref() == Some(&problems) {
            return Ok(None);
        }
        self.described = Some(problems.clone());
        let info = ReaderInfo {
            program: clr.program.clone(),
            version: Some(version.to_string()),
            runtime: Some(
                RuntimeName {
                    name: ".NET".into(),
                    version: Some(version.to_string()),
                    description: Some(format!(".NET {version}")),
                }
                .intern(),
            ),
            ..ReaderInfo::default()
        };
        Ok(Some(Arc::new(Schema {
            info,
            problems,
            ..metrics::schema()
        })))
    }

    fn forget_layout(&mut self) {
        self.described = None;
    }

    fn heap_bytes(&self) -> usize {
        self.attached.as_ref().map_or(0, |it| it.0.heap_bytes())
    }

    fn blocking(&self) -> Option<Blocking> {
        Some(Blocking {
            queue: self.memory.queue,
            timeout: REMOTE_TIMEOUT,
            between_scrapes: BetweenScrapes::Polls(Duration::ZERO),
        })
    }

    /// A state counts once two looks in a row have found it.
    fn has_changed(&mut self) -> bool {
        let Ok((clr, _)) = &mut self.attached else {
            return false;
        };
        let (memory, before) = (&MemoryView::new(&*self.memory, 100), clr.last_calm);
        if clr.look(memory).is_ok_and(|(_, has_changed)| has_changed) {
            let _ = clr.look(memory);
        }
        clr.last_calm != before
    }
}
