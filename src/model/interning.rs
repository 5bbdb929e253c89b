//! Keeps one copy of things that many targets have in equal, such as the series of one runtime.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, DefaultHasher, Hash, RandomState};
use std::sync::{Arc, LazyLock, Weak};

use parking_lot::Mutex;

/// The key is secret and differs with each run, so no target can choose text whose hash is that of
/// another's. Equal hashes can therefore stand for equal content.
static HASH_KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);

pub fn keyed_hasher() -> DefaultHasher {
    HASH_KEY.build_hasher()
}

pub fn keyed_hash(content: impl Hash) -> u64 {
    HASH_KEY.hash_one(content)
}

/// Finds values by the keyed hash of their content. It keeps none of them alive.
pub struct Interner<T>(Mutex<(BTreeMap<u64, Weak<T>>, usize)>);

impl<T> Interner<T> {
    pub const fn new() -> Self {
        Self(Mutex::new((BTreeMap::new(), 0)))
    }

    pub fn get(&self, hash: u64) -> Option<Arc<T>> {
        self.0.lock().0.get(&hash)?.upgrade()
    }

    /// Returns an earlier value with this hash if one is still in use, and otherwise `value`.
    pub fn intern(&self, hash: u64, value: Arc<T>) -> Arc<T> {
        let (values, last_length) = &mut *self.0.lock();
        if let Some(earlier) = values.get(&hash).and_then(Weak::upgrade) {
            return earlier;
        }
        if values.len() > 2 * *last_length {
            values.retain(|_, it| it.strong_count() > 0);
            *last_length = values.len();
        }
        values.insert(hash, Arc::downgrade(&value));
        value
    }
}
