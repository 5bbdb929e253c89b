//! The readers of one target: one for each input, and those for its process and the tick ring.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use parking_lot::Mutex;

use super::context::Context;
use super::reader_result::ReaderResult;
use crate::discovery::DiscoveredTarget;
use crate::memory::WorkingSet;
use crate::model::{Reason, Row};
use crate::procfs::Program;
use crate::sampler::{TICKS, ThreadStateSampler};
use crate::series::{PendingRead, ReaderState, SeriesConfig};
use crate::source::process::{Detail, ProcessReader};
use crate::source::{Input, MetricNames, ParsePermit, Reader};

#[derive(Default)]
pub struct Readers {
    config: SeriesConfig,
    /// Inputs come first. So if the process is alive when its usage is read, their values were its.
    open: Vec<OpenReader>,
    /// What `open` was made for, or `None` if it must be made anew.
    scope: Option<Scope>,
    /// The readers' memory at the last read, and whether one of them may block.
    pub heap_bytes: usize,
    pub may_block: bool,
}

/// Which of a target's readers must be open.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Only whether its process runs is read.
    Liveness,
    /// Its inputs are read too, to learn its name.
    Inputs,
    Everything,
}

struct OpenReader {
    role: Role,
    state: Arc<Mutex<ReaderState>>,
}

enum Role {
    /// The input at this index of the discovered target.
    Input(usize, Input),
    Process(Arc<Program>, Detail),
    /// It reads the series that only these names have.
    OfNames(Arc<Program>, MetricNames),
    TickRing(Arc<Mutex<ThreadStateSampler>>),
}

impl Readers {
    /// Returns whether that is a change.
    pub fn configure(&mut self, config: SeriesConfig) -> bool {
        if config == self.config {
            return false;
        }
        for reader in &self.open {
            reader.state.lock().configure(&config);
        }
        self.scope.take_if(|_| config.names != self.config.names);
        self.config = config;
        true
    }

    /// Makes the next call of `open` compare the readers with the target's inputs again.
    pub fn invalidate(&mut self) {
        self.scope = None;
    }

    /// Gives each input a reader with the sources' new settings. The series keep their state.
    pub fn reopen(&mut self, context: &Context) {
        for OpenReader { role, state } in &self.open {
            if let Role::Input(_, input) = role
                && !input.has_history()
                && let Some(reader) = context.config.sources.open(input)
            {
                state.lock().replace_reader(reader);
            }
        }
        self.invalidate();
        self.maintain(context);
    }

    pub fn is_open(&self, scope: Scope) -> bool {
        self.scope == Some(scope)
    }

    /// Opens the readers that are missing, and closes those that are no longer needed.
    pub fn open(&mut self, target: &DiscoveredTarget, scope: Scope, context: &Context) {
        if self.scope.replace(scope) == Some(scope) {
            return;
        }
        let mut known = std::mem::take(&mut self.open);
        let mut reuse = |is_same: &dyn Fn(&Role) -> bool| {
            let position = known.iter().position(|it| is_same(&it.role))?;
            Some(known.swap_remove(position))
        };
        let start = |reader: Box<dyn Reader>| {
            Arc::new(Mutex::new(ReaderState::new(reader, self.config.clone())))
        };
        for (index, input) in target
            .inputs
            .iter()
            .enumerate()
            .filter(|_| scope != Scope::Liveness)
        {
            let same = reuse(&|role| matches!(role, Role::Input(_, it) if it.is_same(input)));
            let new = || context.config.sources.open(input).map(start);
            if let Some(state) = same.map(|it| it.state).or_else(new) {
                let role = Role::Input(index, input.clone());
                self.open.push(OpenReader { role, state });
            }
        }
        let Some(program) = target.leader() else {
            return;
        };
        let first_input = self.open.first().map(|it| Arc::clone(&it.state));
        let detail = match (scope, &target.program) {
            (Scope::Everything, Some(_)) => Detail::Everything,
            (Scope::Everything, None) => Detail::Condition,
            _ => Detail::Liveness,
        };
        let names = self.config.names;
        if detail == Detail::Everything {
            let same = |role: &Role| matches!(role, Role::OfNames(it, its) if Arc::ptr_eq(it, program) && *its == names);
            self.open.extend(reuse(&same).or_else(|| {
                Some(OpenReader {
                    state: start(names.reader(program)?),
                    role: Role::OfNames(Arc::clone(program), names),
                })
            }));
        }
        let same = |role: &Role| matches!(role, Role::Process(it, its) if Arc::ptr_eq(it, program) && *its == detail);
        self.open.push(reuse(&same).unwrap_or_else(|| OpenReader {
            role: Role::Process(Arc::clone(program), detail),
            state: start(Box::new(ProcessReader::new(Arc::clone(program), detail))),
        }));

        let settings = &self.config.settings;
        if let Some(first_input) =
            first_input.filter(|_| settings.tick_ring && target.program.is_some())
        {
            let same =
                |role: &Role| matches!(role, Role::TickRing(it) if it.lock().is_for(&first_input));
            let tick_ring = reuse(&same).unwrap_or_else(|| {
                let sampler = ThreadStateSampler::new(&first_input, Arc::clone(program));
                let sampler = Arc::new(Mutex::new(sampler));
                OpenReader {
                    state: start(ThreadStateSampler::reader(&sampler)),
                    role: Role::TickRing(sampler),
                }
            });
            if let Role::TickRing(sampler) = &tick_ring.role {
                sampler.lock().thread_limit = settings.tick_thread_limit.get();
                context.daemon.sampler.add_tick_ring(sampler);
            }
            self.open.push(tick_ring);
        }
    }

    pub fn add_to_working_set(&self, set: &mut WorkingSet) {
        set.add(&*self.open);
        for reader in &self.open {
            set.add(&*reader.state);
            reader.state.lock().add_to_working_set(set);
        }
    }

    /// Starts the reads that may block, and returns those that have not finished.
    pub fn request(&self, since: Instant, may_parse: bool) -> Vec<PendingRead> {
        let states = self.open.iter().map(|it| &it.state);
        states
            .filter_map(|it| it.lock().request(since, may_parse))
            .collect()
    }

    pub fn read(
        &mut self,
        row: &mut Row,
        permit: &mut ParsePermit,
        context: &Context,
    ) -> Vec<ReaderResult> {
        let mut results = Vec::with_capacity(self.open.len());
        (self.heap_bytes, self.may_block) = (0, false);
        let mut region: Option<(&str, Arc<Mutex<ReaderState>>)> = None;
        self.open.retain(|reader| {
            let input = match reader.role {
                Role::Input(index, _) => Some(index),
                // A region with a tick ring of its own replaces ours.
                Role::TickRing(_) if results.iter().any(has_tick_ring) => return false,
                Role::TickRing(_) | Role::Process(..) | Role::OfNames(..) => None,
            };
            let mut state = reader.state.lock();
            let mut own_permit = ParsePermit::new(permit.is_granted);
            let outcome = state.read(row, &mut own_permit);
            permit.add(own_permit);
            (self.heap_bytes, self.may_block) = (
                self.heap_bytes + state.heap_bytes(),
                self.may_block || state.may_block(),
            );
            if let Role::Input(_, input) = &reader.role {
                match region.as_ref().filter(|it| it.0 == input.source.name) {
                    Some((_, region)) => state.poll_after_changes_of(region),
                    None => region = Some((input.source.name, Arc::clone(&reader.state))),
                }
            }
            if state.needs_registering() {
                context.daemon.sampler.add_reader(&reader.state);
            }
            let failure = outcome.as_ref().err().map(|problem| problem.reason);
            let is_required = matches!(&reader.role, Role::Input(_, it) if it.is_required());
            if is_required && failure.is_some_and(|it| it != Reason::NotReady) {
                context.daemon.read_failures.fetch_add(1, Relaxed);
            }
            results.push(ReaderResult {
                input,
                schema: state.schema().cloned(),
                outcome,
            });
            // A reader that has panicked is closed, and the next read opens a new one.
            let has_panicked = failure == Some(Reason::InternalError);
            if has_panicked {
                self.scope = None;
            }
            !has_panicked
        });
        results
    }

    pub fn maintain(&self, context: &Context) {
        for reader in &self.open {
            let options = &context.config.sources.options;
            reader.state.lock().maintain(options);
        }
    }
}

fn has_tick_ring(result: &ReaderResult) -> bool {
    let mut definitions = result.schema.iter().flat_map(|it| &it.series.definitions);
    definitions.any(|it| it.family.name() == TICKS.name())
}
