//! The JVM as a source that is read from memory, and the reader of what no file holds.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::attachment::{Attachment, unsupported};
use super::class_library::RuntimeProperties;
use super::field_listing;
use super::fields::Fields;
use super::jvm::Jvm;
use super::metrics::RowBuilder;
use super::object_access::ObjectAccess;
use super::perf_block::PerfBlockReader;
use super::tables::LIBRARY;
use super::thread_states::ThreadStates;
use crate::model::{Field, FieldPath, Number, Problem, Reason, Row, Schema};
use crate::os::{REMOTE_TIMEOUT, clock};
use crate::process_memory::{AddressSpace, Fault, ProcessMemory};
use crate::procfs::{Maps, Process, Program};
use crate::source::hotspot::diagnose::is_open_j9;
use crate::source::{
    BetweenScrapes, Blocking, MemoryPart, MemorySource, ParsePermit, Reader, ReaderOptions,
};

/// A part can be missing for a passing reason, such as a busy file system. So a JVM that lacks one is attached
/// to again, after each of these delays.
const REATTACH_AFTER: [Duration; 3] = [
    Duration::from_millis(500),
    Duration::from_secs(5),
    Duration::from_secs(60),
];

pub struct JvmMemory;

impl MemorySource for JvmMemory {
    fn is_in(&self, maps: &Maps, _: &Process) -> bool {
        // A program may link libjvm.so and never start a VM, which is what loads libjava.so.
        maps.code.contains(LIBRARY) && maps.code.contains("libjava.so") && !is_open_j9(&maps.code)
    }

    fn gain(&self) -> &'static str {
        "thread states, deadlocks, buffer pools and all that hsperfdata holds"
    }

    fn open(
        &self,
        memory: &Arc<ProcessMemory>,
        part: MemoryPart,
        options: &ReaderOptions,
    ) -> Box<dyn Reader> {
        let blocking = Blocking {
            queue: memory.queue,
            timeout: REMOTE_TIMEOUT,
            between_scrapes: BetweenScrapes::Polls(Duration::ZERO),
        };
        let space = Arc::clone(memory);
        match part {
            MemoryPart::Region => Box::new(PerfBlockReader::new(
                space,
                Some(blocking),
                memory.program.started,
                options,
            )),
            MemoryPart::Runtime => Box::new(JvmReader {
                program: Some(Arc::clone(&memory.program)),
                clock_lead: memory.program.process.monotonic_lead(),
                ..JvmReader::new(space, Some(blocking))
            }),
        }
    }

    fn list_fields(
        &self,
        memory: &ProcessMemory,
        prefix: &str,
        visit: &mut dyn FnMut(&FieldPath, Number) -> bool,
    ) -> Result<(), Problem> {
        let mut attachment = Attachment::new();
        let objects = attachment.get(memory, ObjectAccess::new)?;
        field_listing::list(memory, objects, prefix, visit).map_err(|fault| match fault {
            Fault::TooLong => Problem::new(
                Reason::TooLarge,
                "there are too many paths",
                "give a longer pattern",
            ),
            Fault::Collecting => Problem::new(
                Reason::Timeout,
                "the JVM is in a long pause",
                "try again after it",
            ),
            _ => unsupported("the JVM's classes", fault),
        })
    }
}

pub struct JvmReader {
    space: Arc<dyn AddressSpace>,
    /// It gets the threads' groups. A capture has none.
    program: Option<Arc<Program>>,
    /// How many seconds the JVM's monotonic clock is ahead of ours.
    clock_lead: f64,
    blocking: Option<Blocking>,
    fields: Arc<[Field]>,
    attachment: Attachment<Jvm>,
    /// What the latest schema was made of, besides the fields.
    described: Option<Description>,
    /// How often it has attached, and when it last did.
    attached: (usize, Instant),
}

#[derive(PartialEq)]
struct Description {
    runtime: Option<RuntimeProperties>,
    has_counted_threads: bool,
    problems: Vec<Problem>,
}

impl JvmReader {
    pub fn new(space: Arc<dyn AddressSpace>, blocking: Option<Blocking>) -> Self {
        Self {
            space,
            program: None,
            clock_lead: 0.0,
            blocking,
            fields: Arc::default(),
            attachment: Attachment::new(),
            described: None,
            attached: (0, clock::now()),
        }
    }
}

impl Reader for JvmReader {
    fn read(
        &mut self,
        row: &mut Row,
        permit: &mut ParsePermit,
    ) -> Result<Option<Arc<Schema>>, Problem> {
        let (count, time) = self.attached;
        let is_due = REATTACH_AFTER
            .get(count.wrapping_sub(1))
            .is_some_and(|&it| clock::since(time) > it);
        if is_due && self.attachment.as_ref().is_some_and(|it| it.is_incomplete) {
            self.attachment.detach();
        }
        let jvm = self.attachment.get(&*self.space, |tables| {
            (self.attached, self.described) = ((count + 1, clock::now()), None);
            Jvm::attach(tables, &self.fields)
        })?;
        let (mut reading, mut schema);
        if permit.is_poll && self.described.is_some() {
            (reading, schema) = (jvm.poll(&*self.space), None);
        } else {
            reading = jvm.read(&*self.space, self.clock_lead);
            if let Some(program) = &self.program
                && let Some(groups) = jvm.threads.as_mut().and_then(ThreadStates::take_groups)
            {
                *program.thread_groups.lock() = Some(Arc::new(groups));
            }
            let description = Description {
                runtime: jvm.runtime.clone(),
                has_counted_threads: jvm.has_counted_threads,
                problems: std::mem::take(&mut reading.problems),
            };
            schema = (self.described.as_ref() != Some(&description)).then(|| Schema {
                problems: description.problems.clone(),
                ..Schema::default()
            });
            self.described = Some(description);
        }
        RowBuilder {
            row,
            schema: schema.as_mut(),
        }
        .fill(jvm, &reading);
        Ok(schema.map(Arc::new))
    }

    fn forget_layout(&mut self) {
        self.described = None;
    }

    fn set_fields(&mut self, fields: &Arc<[Field]>) {
        if *fields != self.fields {
            (self.fields, self.described) = (Arc::clone(fields), None);
            if let Some(jvm) = self.attachment.attached() {
                jvm.fields = Fields::new(Arc::clone(fields));
            }
        }
    }

    fn heap_bytes(&self) -> usize {
        self.attachment.as_ref().map_or(0, Jvm::heap_bytes)
    }

    fn blocking(&self) -> Option<Blocking> {
        self.blocking
    }

    fn has_changed(&mut self) -> bool {
        self.attachment
            .as_ref()
            .is_some_and(|it| it.has_collected(&*self.space))
    }
}
