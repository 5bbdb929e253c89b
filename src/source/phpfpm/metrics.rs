//! Reads the pools and the OPcache of one master, and lists their series.

use std::collections::{BTreeMap, BTreeSet};

use super::families::*;
use super::opcache::Opcache;
use super::scoreboard::{Header, IDLE_STAGE, REQUEST_STAGES, SLOT_SIZE, STAGES, Tail, Worker};
use crate::model::{Limits, Problem};
use crate::os::clock;
use crate::process_memory::Fault;
use crate::source::server::{Mapping, MappingFormat, RecentPeak, SampleTable, Samples};

const NO_QUEUE: &str = "PHP-FPM counts no listen queue for a pool on a Unix socket; it does with a TCP address in `listen`";
const NO_OPCACHE: &str =
    "no OPcache was found, so it has no series; it takes `opcache.enable=1`, and PHP 7.4 or later";
/// A scoreboard is read a part at a time, so all together may be this many times `limits.region_bytes`.
const SIZE_FACTOR: usize = 8;

pub struct FpmFormat {
    /// How many seconds the server's monotonic clock is ahead of ours.
    monotonic_lead: f64,
    limits: Limits,
    /// What is remembered of each pool, by the inode of its mapping.
    pools: BTreeMap<u64, PoolState>,
}

#[derive(Default)]
struct PoolState {
    /// It shows once the pool has had a worker.
    tail: Option<Tail>,
    /// The most slots that were in use. Each keeps its series, so that the schema seldom changes.
    slots: usize,
    max_active: Option<u32>,
    peak: RecentPeak,
}

struct Pool {
    inode: u64,
    header: Header,
    tail: Option<Tail>,
    workers: Vec<Option<Worker>>,
    peak: u32,
}

impl PoolState {
    /// A new record of active workers was set since the last sample, even if no sample saw it.
    fn sample(&mut self, header: &Header) -> u32 {
        if self
            .max_active
            .replace(header.max_active)
            .is_some_and(|it| header.max_active > it)
        {
            self.peak.add(header.max_active);
        }
        self.peak.add(header.active)
    }

    fn read(
        &mut self,
        mapping: Mapping<'_>,
        header: Header,
        slots_left: &mut usize,
    ) -> Result<Pool, Fault> {
        let tails = self
            .tail
            .map_or_else(|| header.possible_tails(mapping), |it| vec![it]);
        let mut fitting = Vec::new();
        for tail in tails {
            match header.read_workers(mapping, tail, self.slots..=*slots_left) {
                Err(Fault::Invalid(_)) => {}
                workers => fitting.push((tail, workers?)),
            }
        }
        let mut workers = match (fitting.pop(), fitting.is_empty()) {
            (Some((tail, workers)), true) => {
                self.tail = Some(tail);
                workers
            }
            (Some(_), false) => Vec::new(),
            (None, _) if self.tail.is_some() => return Err(Fault::Invalid("a worker's slot")),
            (None, _) => return Err(Fault::Missing("known layout")),
        };
        self.slots = self.slots.max(workers.len());
        workers.resize(self.slots, None);
        *slots_left = slots_left.saturating_sub(self.slots);
        Ok(Pool {
            inode: mapping.inode,
            peak: self.sample(&header),
            tail: self.tail,
            header,
            workers,
        })
    }
}

impl FpmFormat {
    pub fn new(monotonic_lead: f64, limits: Limits) -> Self {
        Self {
            monotonic_lead,
            limits,
            pools: BTreeMap::new(),
        }
    }
}

impl MappingFormat for FpmFormat {
    const SOUGHT: &str = "PHP-FPM's scoreboard";

    fn recognises(&self, mapping: Mapping<'_>) -> bool {
        Header::read(mapping).is_ok() || Opcache::read(mapping).is_ok()
    }

    fn read(
        &mut self,
        mappings: &[Mapping<'_>],
        table: &mut SampleTable,
    ) -> Result<Result<(), Problem>, Fault> {
        self.pools
            .retain(|inode, _| mappings.iter().any(|it| it.inode == *inode));
        let (mut pools, mut opcache) = (Vec::new(), None);
        let mut slots_left = self.limits.region_bytes.0 / SLOT_SIZE as usize * SIZE_FACTOR;
        for &mapping in mappings {
            let header = match (Header::read(mapping), opcache.is_none()) {
                (Ok(header), _) => header,
                (Err(fault), false) => return Err(fault),
                (Err(fault), true) => {
                    opcache = Some((Opcache::read(mapping).map_err(|_| fault)?, mapping.inode));
                    continue;
                }
            };
            // `pm.status_listen` adds a hidden pool, which points to the one whose status it serves.
            if mappings
                .iter()
                .any(|it| it.inode != mapping.inode && header.tail_words.contains(&it.start))
            {
                continue;
            }
            let state = self.pools.entry(mapping.inode).or_default();
            match state.read(mapping, header, &mut slots_left) {
                Err(Fault::TooLong) => {
                    let cause = format!(
                        "the slots of the pools' workers take over {SIZE_FACTOR} times the limit"
                    );
                    return Ok(Err(Problem::past_limit("region_bytes", cause)));
                }
                pool => pools.push(pool?),
            }
        }
        if pools.is_empty() {
            return Err(Fault::Missing("pool"));
        }
        part_equal_names(&mut pools);
        let now = ((clock::monotonic_seconds() + self.monotonic_lead) * 1e6) as u64;
        table.fill(|samples| {
            pools.iter().for_each(|it| it.add_totals(samples, now));
            match &opcache {
                Some((opcache, inode)) => opcache.add_to(samples, *inode),
                None => samples.note(NO_OPCACHE),
            }
            pools.iter().for_each(|it| it.add_workers(samples, now));
        });
        Ok(Ok(()))
    }

    fn sample(&mut self, mappings: &[Mapping<'_>]) -> Result<(), Fault> {
        for &mapping in mappings {
            if let Some(state) = self.pools.get_mut(&mapping.inode) {
                state.sample(&Header::read(mapping)?);
            }
        }
        Ok(())
    }
}

/// The scoreboard keeps only 31 bytes of a name. Pools are in the order of the configuration.
fn part_equal_names(pools: &mut [Pool]) {
    let mut taken = BTreeSet::new();
    for Pool { header, .. } in pools {
        let stem = header.name.clone();
        for number in 2.. {
            if taken.insert(header.name.clone()) {
                break;
            }
            header.name = format!("{stem}#{number}");
        }
    }
}

impl Pool {
    /// `now` is in microseconds on the server's monotonic clock.
    fn add_totals(&self, samples: &mut Samples, now: u64) {
        let header = &self.header;
        let pool = &[("pool", header.name.as_str())];
        samples.restart_with(self.inode);
        samples.add(&UP, pool, true);
        samples.add(
            &START_SINCE,
            pool,
            (clock::unix_seconds() as u64).saturating_sub(header.started),
        );
        samples.add(&ACCEPTED, pool, header.accepted);
        samples.add(&SLOW, pool, header.slow);
        for (family, count) in [
            (&MAX_REACHED, header.max_children_reached),
            (&IDLE, header.idle),
            (&ACTIVE, header.active),
            (&TOTAL, header.idle + header.active),
            (&MAX_ACTIVE, header.max_active),
            (&MAX_CHILDREN, header.max_children),
        ] {
            samples.add(family, pool, count);
        }
        samples.add_sampled(&PEAK_ACTIVE, pool, self.peak);
        let has_queue = header.queue[2] > 0;
        for (family, count) in [&QUEUE, &MAX_QUEUE, &QUEUE_LIMIT]
            .into_iter()
            .zip(header.queue)
        {
            samples.add(family, pool, has_queue.then_some(count));
        }
        // The master fills in the queue's limit once a second.
        if !has_queue && clock::unix_seconds() as u64 > header.started + 2 {
            samples.note(NO_QUEUE);
        }
        let running = self
            .workers
            .iter()
            .flatten()
            .filter(|it| REQUEST_STAGES.contains(&it.stage));
        let oldest = running.map(|it| now.saturating_sub(it.request_start)).max();
        let is_known = self.tail.is_some() || header.active == 0;
        samples.add(
            &OLDEST_REQUEST,
            pool,
            is_known.then(|| oldest.unwrap_or(0) as f64 / 1e6),
        );
        samples.add(
            &MEMORY_PEAK,
            pool,
            (self.tail == Some(Tail::MemoryPeakAndLink)).then_some(header.tail_words[0]),
        );
    }

    fn add_workers(&self, samples: &mut Samples, now: u64) {
        samples.restart_with(self.inode);
        for (index, slot) in self.workers.iter().enumerate() {
            let child = index.to_string();
            let [pool, child] = [("pool", self.header.name.as_str()), ("child", &child)];
            let worker = slot.filter(|it| it.stage != 0);
            let if_idle = |value: fn(Worker) -> f64| {
                worker.map(|it| {
                    if it.stage == IDLE_STAGE {
                        value(it)
                    } else {
                        0.0
                    }
                })
            };
            let duration = |it: Worker| {
                if it.stage == IDLE_STAGE {
                    it.last_micros
                } else {
                    now.saturating_sub(it.request_start)
                }
            };
            samples.add_exact(
                &WORKER_REQUESTS,
                &[pool, child],
                worker.map(|it| it.requests),
            );
            samples.add(&WORKER_DURATION, &[pool, child], worker.map(duration));
            samples.add(
                &WORKER_CPU,
                &[pool, child],
                if_idle(|it| it.last_cpu_percent),
            );
            samples.add(
                &WORKER_MEMORY,
                &[pool, child],
                if_idle(|it| it.last_memory as f64),
            );
            for (stage, name) in (1..).zip(STAGES) {
                samples.add(
                    &WORKER_STATE,
                    &[pool, child, ("state", name)],
                    worker.map(|it| it.stage == stage),
                );
            }
        }
    }
}
