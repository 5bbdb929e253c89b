//! Everything that one target's values come from: its regions, procfs and the tick ring.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Commons, process_series};
use crate::discovery::DiscoveredTarget;
use crate::model::{Problem, Reason, TargetInfo};
use crate::os::{FileId, OpenError};
use crate::procfs::{self, Usage, UsageMeter};
use crate::rules::RuleSet;
use crate::sampler::ThreadStateSampler;
use crate::series::{ReaderState, Reading, SeriesConfig, SeriesState};
use crate::source::{Reader, Tap, Writer};

#[derive(Default)]
pub struct Readers {
    setup: SeriesConfig,
    reader_states: Vec<(Origin, Arc<Mutex<ReaderState>>)>,
    meter: Option<(UsageMeter, SeriesState)>,
    ticker: Option<Arc<Mutex<ThreadStateSampler>>>,
}

/// What a feed reads.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Region(FileId),
    /// By its address, which its feed keeps from being reused.
    Inlet(usize),
}

impl Readers {
    pub fn set_up(&mut self, discovered: &DiscoveredTarget, info: &TargetInfo, commons: &Commons) {
        let is_saved = discovered
            .regions
            .iter()
            .any(|it| it.writer == Writer::Saved);
        let started = discovered.process.as_ref().map(|(_, stat)| stat.started());
        let setup = SeriesConfig {
            settings: Arc::clone(&commons.collect_config.sampler),
            rules: RuleSet::new(&commons.collect_config.rules, info),
            is_first_to_attach: is_saved || started > Some(commons.started),
        };
        if setup == self.setup {
            return;
        }
        self.reader_states
            .iter()
            .for_each(|(_, reader_state)| reader_state.lock().set_up(&setup));
        self.meter
            .iter_mut()
            .for_each(|(_, series_state)| series_state.set_up(&setup));
        self.ticker
            .iter()
            .for_each(|ticker| ticker.lock().set_up(&setup));
        self.setup = setup;
    }

    /// Opens the regions that are new, and lets go of those that `discovered` no longer has.
    pub fn open(&mut self, discovered: &DiscoveredTarget, commons: &Commons) {
        let known = std::mem::take(&mut self.reader_states);
        let mut add = |origin, open: &dyn Fn() -> Option<Box<dyn Reader>>| {
            let same = known.iter().find(|(other, _)| *other == origin).cloned();
            let new = || {
                Some((
                    origin,
                    Arc::new(Mutex::new(ReaderState::new(open()?, self.setup.clone()))),
                ))
            };
            self.reader_states.extend(same.or_else(new));
        };
        for it in &discovered.regions {
            let sources = &commons.collect_config.sources;
            add(Origin::Region(it.file.id()), &|| {
                sources.open(&it.source, &it.file, it.writer)
            });
        }
        if let Some(inlet) = &discovered.inlet {
            add(Origin::Inlet(Arc::as_ptr(inlet).addr()), &|| {
                Some(Box::new(Tap::new(Arc::clone(inlet))))
            });
        }
        let ticked = self.reader_states.first().zip(discovered.process.as_ref());
        let Some(((_, reader_state), (process, _))) =
            ticked.filter(|_| self.setup.settings.tick_ring)
        else {
            self.ticker = None;
            return;
        };
        if self
            .ticker
            .as_ref()
            .is_none_or(|ticker| !ticker.lock().is_for(reader_state))
        {
            let ticker =
                ThreadStateSampler::new(reader_state, Arc::clone(process), self.setup.clone());
            commons
                .sampler
                .add_ticker(self.ticker.insert(Arc::new(Mutex::new(ticker))));
        }
    }

    /// Gives each open region a reader with the sources' new settings.
    pub fn reopen(&mut self, discovered: &DiscoveredTarget, commons: &Commons) {
        for ((_, reader_state), region) in self.reader_states.iter().zip(&discovered.regions) {
            let reader =
                commons
                    .collect_config
                    .sources
                    .open(&region.source, &region.file, region.writer);
            reader
                .into_iter()
                .for_each(|it| reader_state.lock().replace_reader(it));
        }
    }

    pub fn may_block(&self) -> bool {
        self.reader_states
            .iter()
            .any(|(_, reader_state)| reader_state.try_lock().is_none_or(|it| it.may_block()))
    }

    pub fn close(&mut self) {
        self.reader_states.clear();
        self.ticker = None;
    }

    /// One for each region; `None` where the read failed.
    pub fn read_regions(
        &mut self,
        commons: &mut Commons,
        problems: &mut Vec<Problem>,
    ) -> Vec<Option<Reading>> {
        let mut readings = Vec::with_capacity(self.reader_states.len() + 2);
        for (_, reader_state) in &self.reader_states {
            let outcome = reader_state.lock().read(&mut commons.row);
            commons.sampler.register(reader_state);
            self.ticker.take_if(|_| reader_state.lock().has_ring());
            match &outcome {
                Ok(reading) => note_problems(reading, problems),
                Err(problem) => {
                    commons.read_failures += u64::from(problem.reason != Reason::NotReady);
                    problems.push(problem.clone());
                }
            }
            readings.push(outcome.ok());
        }
        readings
    }

    /// `None` for a target that is no process, and `Ok(None)` for one that has ended.
    pub fn measure(&mut self, discovered: &DiscoveredTarget) -> Option<io::Result<Option<Usage>>> {
        let (process, stat) = discovered.process.as_ref()?;
        if self.meter.is_none() {
            match UsageMeter::new(Arc::clone(process), stat.clone()) {
                Ok(meter) => self.meter = Some((meter, SeriesState::new(self.setup.clone()))),
                Err(error) if procfs::is_gone(&error) => return Some(Ok(None)),
                Err(error) => return Some(Err(error)),
            }
        }
        Some(self.meter.as_ref()?.0.measure())
    }

    /// Adds what the process itself gives.
    pub fn read_process(
        &mut self,
        usage: io::Result<Option<Usage>>,
        commons: &mut Commons,
        readings: &mut Vec<Option<Reading>>,
        problems: &mut Vec<Problem>,
    ) {
        let row = &mut commons.row;
        let usage = usage.unwrap_or_else(|error| {
            problems.push(OpenError::from(error).into_problem("the process's stat file"));
            None
        });
        let usage = usage
            .zip(self.meter.as_mut())
            .map(|(usage, (_, series_state))| {
                series_state.adopt(process_series::fill(row, &usage));
                series_state.evaluate(row)
            });
        let ring = self
            .ticker
            .as_ref()
            .map(|ticker| ticker.lock().read(row, problems));
        for reading in [usage].into_iter().chain(ring) {
            reading.iter().for_each(|it| note_problems(it, problems));
            readings.push(reading);
        }
    }
}

fn note_problems(reading: &Reading, problems: &mut Vec<Problem>) {
    problems.extend(
        reading
            .resolved
            .schema
            .problems
            .iter()
            .chain(&reading.problem)
            .cloned(),
    );
}
