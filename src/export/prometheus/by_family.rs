//! Regroups a snapshot by family. A snapshot is ordered by target, but every Prometheus format
//! needs each family's samples in one block.

use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::model::{Family, Identity, Label, Series, Snapshot, Value};

pub struct SamplesByFamily {
    /// One block for each family, sorted by name.
    pub blocks: Vec<Block>,
    /// The identity of each target, indexed by `Sample::owner`. `None` is the exporter itself.
    pub owners: Vec<Option<Arc<Identity>>>,
    series_lists: Vec<Arc<[Series]>>,
    pub native_histograms: bool,
}

pub struct Block {
    pub family: Arc<Family>,
    pub samples: Vec<Sample>,
}

/// A sample holds its value directly, so that encoding a block reads memory in order.
pub struct Sample {
    pub value: Value,
    pub owner: u32,
    /// The index of a list in `series_lists`, and of the sample's series in that list.
    series_index: (u32, u32),
}

impl SamplesByFamily {
    pub fn new(snapshot: Snapshot) -> Self {
        let targets = snapshot
            .targets
            .into_iter()
            .map(|it| (Some(it.identity), it.sections));
        let (mut owners, mut series_lists) = (Vec::new(), Vec::new());
        let mut blocks = FxHashMap::with_capacity_and_hasher(100, FxBuildHasher);
        for (owner, (identity, sections)) in (0..).zip(targets.chain([(None, snapshot.own)])) {
            owners.push(identity);
            for section in sections {
                for (index, (series, value)) in (0..).zip(section.series.iter().zip(section.values))
                {
                    let Some(value) = value else { continue };
                    let block = blocks
                        .entry(Arc::as_ptr(&series.family))
                        .or_insert_with(|| Block {
                            family: Arc::clone(&series.family),
                            samples: Vec::new(),
                        });
                    let series_index = (series_lists.len() as u32, index);
                    block.samples.push(Sample {
                        value,
                        owner,
                        series_index,
                    });
                }
                series_lists.push(section.series);
            }
        }
        let mut blocks: Vec<_> = blocks.into_values().collect();
        blocks.sort_unstable_by(|a, b| a.family.name().cmp(b.family.name()));
        Self {
            blocks,
            owners,
            series_lists,
            native_histograms: snapshot.native_histograms,
        }
    }

    pub fn identity(&self, owner: u32) -> &[Label] {
        self.owners[owner as usize]
            .as_ref()
            .map_or(&[], |it| &it.labels)
    }

    /// The series' own labels, without the target's identity.
    pub fn labels(&self, sample: &Sample) -> &[Label] {
        &self.series_lists[sample.series_index.0 as usize][sample.series_index.1 as usize].labels
    }
}
