//! The keys of all files in a directory. Each distinct key is parsed and stored once.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::file_name::Class;
use super::key::{Key, Metric, prefix_of};

#[derive(Default)]
pub struct Keys {
    by_hash: FxHashMap<u64, Arc<Key>>,
    metrics: HashSet<Arc<Metric>>,
    free_indexes: Vec<u32>,
    /// The prefixes of the metrics that a limit leaves out. Their keys are not stored at all.
    left_out: HashMap<Class, HashSet<Box<[u8]>>>,
    pub weight: usize,
    pub heap_bytes: usize,
    /// One more than the highest index in use.
    pub end: usize,
    /// Whether keys were added, and whether some were removed, since the schema was last built.
    pub has_added: bool,
    pub has_removed: bool,
}

impl Keys {
    pub fn iter(&self) -> impl Iterator<Item = &Key> {
        self.by_hash.values().map(|key| &**key)
    }

    pub fn get(&self, hash: u64) -> Option<&Arc<Key>> {
        self.by_hash.get(&hash)
    }

    /// Makes `key` share its metric with the other keys of that metric. Returns the bytes that it adds.
    pub fn share_metric(&mut self, key: &mut Key) -> usize {
        match self.metrics.get(&key.metric) {
            Some(known) => {
                key.metric = Arc::clone(known);
                key.heap_bytes()
            }
            None => {
                self.metrics.insert(Arc::clone(&key.metric));
                self.heap_bytes += bytes_of(&key.metric);
                key.heap_bytes() + bytes_of(&key.metric)
            }
        }
    }

    /// Returns the stored key that has the same text.
    pub fn add(&mut self, mut key: Arc<Key>) -> Arc<Key> {
        Arc::clone(self.by_hash.entry(key.hash).or_insert_with(|| {
            let index = self.free_indexes.pop().unwrap_or(self.end as u32);
            Arc::get_mut(&mut key)
                .expect("a new key is not shared")
                .index = index;
            (self.end, self.has_added) = (self.end.max(index as usize + 1), true);
            self.weight += key.weight as usize;
            self.heap_bytes += key.heap_bytes();
            key
        }))
    }

    /// Removes the keys that no file or retained total refers to.
    pub fn remove_unused(&mut self) {
        for (_, key) in self
            .by_hash
            .extract_if(|_, key| Arc::strong_count(key) == 1)
        {
            self.free_indexes.push(key.index);
            self.weight -= key.weight as usize;
            self.heap_bytes -= key.heap_bytes();
            self.has_removed = true;
        }
        for metric in self.metrics.extract_if(|it| Arc::strong_count(it) == 1) {
            self.heap_bytes -= bytes_of(&metric);
        }
        if self.by_hash.len() < self.by_hash.capacity() / 4 {
            self.by_hash.shrink_to_fit();
            self.end = self
                .iter()
                .map(|it| it.index as usize + 1)
                .max()
                .unwrap_or(0);
            self.free_indexes.retain(|&it| (it as usize) < self.end);
            self.free_indexes.shrink_to_fit();
        }
    }

    pub fn leave_out(&mut self, metric: &Metric) {
        let prefixes = self.left_out.entry(metric.class).or_default();
        prefixes.insert(metric.prefix.clone());
    }

    /// `text` is a key, or its prefix.
    pub fn is_left_out(&self, class: Class, text: &[u8]) -> bool {
        let prefixes = self.left_out.get(&class);
        prefixes.is_some_and(|it| it.contains(prefix_of(text)))
    }

    pub fn has_left_out(&self, class: Class) -> bool {
        self.left_out.contains_key(&class)
    }

    pub fn forget_left_out(&mut self) {
        self.left_out = HashMap::new();
    }
}

fn bytes_of(metric: &Metric) -> usize {
    let of_labels: usize = metric.utf8_labels.iter().map(|it| it.heap_bytes()).sum();
    size_of::<Metric>()
        + 128
        + of_labels
        + metric.name.len()
        + metric.help.len()
        + metric.prefix.len()
}
