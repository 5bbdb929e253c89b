//! Regular expressions whose memory is bounded, each alone and all together.
//!
//! `regex-lite` matches in a cache that has a slot for each group in each state, and keeps one for
//! each thread that has matched at the same time. A clone shares the compiled form and has no cache.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use regex_lite::{Regex, RegexBuilder};

const MAX_GROUPS: usize = 256;
/// The limit on one expression's cache, and on all the caches that are kept between matches.
const MAX_CACHE: usize = 16 << 20;
/// The limit on the compiled forms of all the expressions in one configuration.
const MAX_COMPILED: usize = 16 << 20;
/// Any number of threads may each have a temporary cache of up to this size.
const SMALL_CACHE: usize = 64 << 10;

static KEPT_BYTES: AtomicUsize = AtomicUsize::new(0);
static LARGE_TEMPORARY_CACHE: Mutex<()> = Mutex::new(());

thread_local! {
    /// What is left of `MAX_COMPILED`, while a configuration is being read on this thread.
    static REMAINING: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Runs `parse`, and refuses the pattern with which all that it has compiled pass their limit. serde
/// has no other way to pass state to a value, and only an error of the value itself has its line.
pub fn with_pattern_budget<T>(parse: impl FnOnce() -> T) -> T {
    REMAINING.set(Some(MAX_COMPILED));
    let outcome = parse();
    REMAINING.set(None);
    outcome
}

#[derive(Debug)]
pub struct BoundedRegex {
    /// Only its clones match, so it never has a cache.
    compiled: Regex,
    cache_size: usize,
    /// The clone whose cache is kept, if there was room for that.
    kept: Mutex<Option<Regex>>,
}

impl BoundedRegex {
    pub fn new(compiled: Regex) -> Result<Self, String> {
        let groups = compiled.captures_len() - 1;
        if groups > MAX_GROUPS {
            return Err(format!(
                "the pattern has {groups} groups or wildcards, and the limit is {MAX_GROUPS}; write `(?:...)` for a group that need not capture, or split the pattern"
            ));
        }
        // A state takes 32 bytes when compiled. In a cache it takes 16, and 32 for each group and
        // for the whole match.
        let cache_size = |size: usize| size / 2 + size * (groups + 1);
        let size = compiled_size(compiled.as_str(), |size| cache_size(size) <= MAX_CACHE);
        let size = size.ok_or(
            "the pattern needs over 16 MiB to match; use fewer groups, `*` or `+` for a large count, or split the pattern",
        )?;
        if let Some(remaining) = REMAINING.get() {
            REMAINING.set(Some(remaining.checked_sub(size).ok_or(
                "with this one the patterns compile to over 16 MiB; use fewer or shorter ones, and `*` or `+` for a large count",
            )?));
        }
        Ok(Self {
            compiled,
            cache_size: cache_size(size),
            kept: Mutex::new(None),
        })
    }

    /// For its text and groups. Matching goes through `search`.
    pub fn compiled(&self) -> &Regex {
        &self.compiled
    }

    pub fn search<T>(&self, search: impl FnOnce(&Regex) -> T) -> T {
        if let Some(mut kept) = self.kept.try_lock() {
            let add = |bytes| Some(bytes + self.cache_size).filter(|&it| it <= MAX_CACHE);
            if kept.is_none() && KEPT_BYTES.fetch_update(Relaxed, Relaxed, add).is_ok() {
                *kept = Some(self.compiled.clone());
            }
            if let Some(regex) = &*kept {
                return search(regex);
            }
        }
        let _turn = (self.cache_size > SMALL_CACHE).then(|| LARGE_TEMPORARY_CACHE.lock());
        search(&self.compiled.clone())
    }
}

impl Drop for BoundedRegex {
    fn drop(&mut self) {
        if self.kept.get_mut().is_some() {
            KEPT_BYTES.fetch_sub(self.cache_size, Relaxed);
        }
    }
}

/// An upper bound on the compiled size of a valid expression, if there is one that `is_allowed`.
/// The crate tells only whether a limit was passed, so this tries limits that grow by a quarter.
fn compiled_size(regex: &str, is_allowed: impl Fn(usize) -> bool) -> Option<usize> {
    std::iter::successors(Some(16 * regex.len() + 256), |size| Some(size + size / 4))
        .take_while(|&size| is_allowed(size))
        .find(|&size| RegexBuilder::new(regex).size_limit(size).build().is_ok())
}
