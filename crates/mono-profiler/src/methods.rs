//! Keeps the table of selected methods, and registers their series.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Once, OnceLock};

use parking_lot::{Mutex, RwLock};
use shm_counters::{Counter, Metric, Timer};

use crate::context::{Capture, LABELS, OVERFLOW, Values};
use crate::mono::Method;
use crate::options::{MAX_METHODS, Options};
use crate::warn;

/// There are more slots than methods, since a generic method takes a slot for each value type.
const SLOTS: usize = 4 * MAX_METHODS;
const LONGEST_SEARCH: usize = 64;

pub struct Methods {
    pub options: Options,
    /// An open-addressing hash table from a method's address to its probe. Calls search it without
    /// a lock.
    slots: Box<[Slot]>,
    probes: Box<[OnceLock<Box<Probe>>]>,
    /// The index of each probe. Overloads share a probe if they capture the same values.
    indexes: Mutex<HashMap<(String, Capture), usize>>,
    /// The names of the methods that have been called.
    counted: Mutex<HashSet<String>>,
    pub unpaired_events: Counter,
    is_over_limit: Once,
}

#[derive(Default)]
struct Slot {
    address: AtomicUsize,
    probe: AtomicUsize,
}

pub struct Probe {
    name: String,
    pub capture: Capture,
    is_counted: Once,
    plain: OnceLock<Series>,
    by_values: RwLock<HashMap<Values, Series>>,
}

#[derive(Clone, Copy)]
pub struct Series {
    pub duration: Timer,
    pub exceptions: Counter,
}

impl Methods {
    pub fn new(options: Options) -> Self {
        let capacity = |size| {
            if options.selections.is_empty() {
                0
            } else {
                size
            }
        };
        for selection in &options.selections {
            matched(&selection.pattern.text).gauge();
        }
        Self {
            slots: (0..capacity(SLOTS)).map(|_| Slot::default()).collect(),
            probes: (0..capacity(options.max_methods)).map(|_| OnceLock::new()).collect(),
            indexes: Mutex::default(),
            counted: Mutex::default(),
            unpaired_events: Metric::new("mono_profiler_unpaired_events")
                .help("Leave events of a method that was not the innermost one entered. They are ignored.")
                .counter(),
            is_over_limit: Once::new(),
            options,
        }
    }

    /// Returns the method's probe if the options select it. The name is looked up each time, since
    /// Mono asks repeatedly and may have reused the address for another method.
    pub fn select(&self, method: Method) -> Option<&Probe> {
        if self.options.selections.is_empty() || method.is_generated() {
            return None;
        }
        let name = method.name();
        self.options.selecting(&name).next()?;
        let requests = self.options.selecting(&name).map(|it| &it.request);
        let (capture, warnings) = Capture::plan(method, requests);
        let probe = self.insert(method, (name, capture), &warnings);
        if probe.is_none() {
            self.is_over_limit.call_once(|| {
                let limit = self.options.max_methods;
                warn(format_args!("the patterns match over {limit} methods, and the rest are not timed; narrow them, or raise max_methods"));
                Metric::new("mono_profiler_method_limit_reached")
                    .help("1 once a selected method is not timed, because of max_methods.")
                    .gauge()
                    .set(1.0);
            });
        }
        probe
    }

    fn insert(
        &self,
        method: Method,
        key: (String, Capture),
        warnings: &[String],
    ) -> Option<&Probe> {
        let mut indexes = self.indexes.lock();
        let slot = self.search(method)?;
        let index = indexes.get(&key).copied().unwrap_or(indexes.len());
        let probe = self.probes.get(index)?.get_or_init(|| {
            let (name, capture) = key.clone();
            warnings
                .iter()
                .for_each(|warning| warn(format_args!("{name}: {warning}")));
            indexes.insert(key, index);
            Box::new(Probe {
                name,
                capture,
                is_counted: Once::new(),
                plain: OnceLock::new(),
                by_values: RwLock::default(),
            })
        });
        slot.probe.store(index, Release);
        slot.address.store(method.address(), Release);
        Some(probe)
    }

    #[inline]
    pub fn find(&self, method: Method) -> Option<&Probe> {
        let slot = self.search(method)?;
        let probe =
            (slot.address.load(Acquire) == method.address()).then(|| slot.probe.load(Acquire))?;
        Some(self.probes.get(probe)?.get()?)
    }

    /// The method's slot, or the free one that it would get.
    #[inline]
    fn search(&self, method: Method) -> Option<&Slot> {
        let start = ((method.address() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize;
        let mut slots =
            (start..start + LONGEST_SEARCH).map_while(|index| self.slots.get(index % SLOTS));
        slots.find(|slot| [0, method.address()].contains(&slot.address.load(Relaxed)))
    }

    /// A method counts as matched when it is first entered: Mono also asks about precompiled ones,
    /// whose calls it never reports.
    #[inline]
    pub fn count_first_entry(&self, probe: &Probe) {
        probe.is_counted.call_once(|| {
            if self.counted.lock().insert(probe.name.clone()) {
                let patterns = self
                    .options
                    .selecting(&probe.name)
                    .map(|it| &it.pattern.text);
                for pattern in patterns.collect::<HashSet<_>>() {
                    matched(pattern).gauge().add(1.0);
                }
            }
        });
    }

    #[inline]
    pub fn series(&self, probe: &Probe, values: Option<Box<Values>>) -> Series {
        match values {
            None => *probe
                .plain
                .get_or_init(|| self.register(probe, &Values::default())),
            Some(values) => self.series_by(probe, *values),
        }
    }

    fn series_by(&self, probe: &Probe, mut values: Values) -> Series {
        if let Some(&series) = probe.by_values.read().get(&values) {
            return series;
        }
        let mut known = probe.by_values.write();
        if known.len() >= self.options.max_values && !known.contains_key(&values) {
            values = values.map(|value| value.map(|_| OVERFLOW.into()));
        }
        *known
            .entry(values)
            .or_insert_with_key(|values| self.register(probe, values))
    }

    fn register(&self, probe: &Probe, values: &Values) -> Series {
        let labelled = |name, help| {
            let metric = Metric::new(name).help(help).label("method", &probe.name);
            let labels = LABELS.into_iter().zip(values);
            labels.fold(metric, |metric, (name, value)| {
                metric.label(name, value.as_deref().unwrap_or(""))
            })
        };
        Series {
            duration: labelled(
                "mono_method_duration_seconds",
                "How long calls of the method took, those that threw included.",
            )
            .timer(&self.options.buckets),
            exceptions: labelled(
                "mono_method_exceptions",
                "Calls of the method that ended by an exception.",
            )
            .counter(),
        }
    }
}

fn matched(pattern: &str) -> Metric<'_> {
    Metric::new("mono_profiler_matched_methods")
        .help("Methods that match the pattern and have been seen to run. Precompiled ones are not seen.")
        .label("pattern", pattern)
}
