//! Walks a snapshot family by family. A snapshot is ordered by target, but every Prometheus format
//! needs each family's samples in one block.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::family_index::{FamilyIndex, IndexCache, Run};
use crate::memory::prefetch;
use crate::model::{Family, Group, LabelText, Section, Snapshot, StoredValue, Value};

const BATCH_LENGTH: usize = 64;

/// Samples, each with the cursor that follows it.
type Batch<'a> = SmallVec<[(TargetSample<'a>, Cursor); BATCH_LENGTH]>;

pub struct SamplesByFamily {
    index: Arc<FamilyIndex>,
    /// Each section, and where its target's labels lie in `identities`.
    sections: Vec<(Section, Range<u32>)>,
    identities: String,
    pub native_histograms: bool,
}

/// How far an encoder has got in one block.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    run: u32,
    series: u32,
}

#[derive(Clone, Copy)]
pub struct TargetSample<'a> {
    /// The labels of its target. The exporter's own series have none.
    pub identity: LabelText<'a>,
    pub labels: LabelText<'a>,
    pub value: StoredValue<'a>,
}

impl SamplesByFamily {
    pub fn new(snapshot: Snapshot) -> Self {
        Self::with_cache(snapshot, &IndexCache::default(), 0)
    }

    /// `max_bytes` is the most that `cache` may keep.
    pub fn with_cache(snapshot: Snapshot, cache: &IndexCache, max_bytes: usize) -> Self {
        let mut identities = String::new();
        let of_targets: usize = snapshot.targets.iter().map(|it| it.sections.len()).sum();
        let mut sections = Vec::with_capacity(of_targets + snapshot.own.len());
        for target in snapshot.targets {
            let start = identities.len() as u32;
            identities.push_str(&target.identity.rendered_labels);
            let identity = start..identities.len() as u32;
            sections.extend(target.sections.into_iter().map(|it| (it, identity.clone())));
        }
        sections.extend(snapshot.own.into_iter().map(|it| (it, 0..0)));
        let tables = Vec::from_iter(sections.iter().map(|it| &it.0.table));
        Self {
            index: cache.get(&tables, max_bytes),
            sections,
            identities,
            native_histograms: snapshot.native_histograms,
        }
    }

    /// There is one block for each family, and they are sorted by name.
    pub fn block_count(&self) -> usize {
        self.index.block_count()
    }

    pub fn family(&self, block: usize) -> &Family {
        &self.find(self.index.runs(block)[0]).1.family
    }

    /// Passes the block's samples from `cursor` on to `visit`, until that returns false. Returns
    /// whether the block's end was reached.
    #[inline]
    pub fn visit<'a>(
        &'a self,
        block: usize,
        cursor: &mut Cursor,
        mut visit: impl FnMut(TargetSample<'a>) -> bool,
    ) -> bool {
        let mut batch = Batch::new();
        loop {
            self.fetch(block, *cursor, &mut batch);
            for &(sample, next) in &batch {
                *cursor = next;
                if !visit(sample) {
                    return false;
                }
            }
            if batch.len() < BATCH_LENGTH {
                return true;
            }
        }
    }

    /// Fills `batch` with the samples from `start` on. They lie all over the heap. In these short loops
    /// their cache misses overlap, where an encoder would wait for each in turn.
    fn fetch<'a>(&'a self, block: usize, start: Cursor, batch: &mut Batch<'a>) {
        batch.clear();
        let mut skipped = start.series;
        'runs: for (number, &run) in
            (start.run..).zip(&self.index.runs(block)[start.run as usize..])
        {
            let (section, group) = self.find(run);
            let identity = &self.sections[run.section as usize].1;
            let identity = &self.identities[identity.start as usize..identity.end as usize];
            for position in group.series.start + std::mem::take(&mut skipped)..group.series.end {
                let Some(value) = section.stored_value(group, position) else {
                    continue;
                };
                if let StoredValue::Other(Value::Distribution(it)) = value {
                    prefetch(&**it);
                }
                let sample = TargetSample {
                    identity: LabelText(identity),
                    labels: section.table.labels(position),
                    value,
                };
                let next = Cursor {
                    run: number,
                    series: position + 1 - group.series.start,
                };
                batch.push((sample, next));
                if batch.len() == BATCH_LENGTH {
                    break 'runs;
                }
            }
        }
        for (sample, _) in batch {
            if let StoredValue::Other(Value::Distribution(it)) = sample.value {
                prefetch(&*it.counts);
            }
        }
    }

    #[inline]
    fn find(&self, run: Run) -> (&Section, &Group) {
        let section = &self.sections[run.section as usize].0;
        (section, &section.table.groups[run.group as usize])
    }

    /// The memory that it can keep in use. Tables count too, since their targets may drop them.
    pub fn heap_bytes(&self) -> usize {
        self.index.table_bytes
            + self.index.heap_bytes()
            + size_of_val(&*self.sections)
            + Section::bytes_of_values(self.sections.iter().map(|it| &it.0))
            + self.identities.len()
    }
}
