//! Looks up a parsed file's counters by name, and derives the facts about the JVM that decide what
//! they mean.
//!
//! Only counters that are asked for get a place in the row. Every answer goes into a hash, so two
//! JVMs with equal hashes are known to have equal formulas, and can share them.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::layout::{HEADER_LENGTH, PROLOGUE_LENGTH, PerfEntry, Table, Variability};
use crate::memory::{ByteOrder, LayoutCheck};
use crate::model::{CounterId, Number, keyed_hasher};
use crate::source::region_format::Cells;

/// This counter is written once, and differs for each JVM that uses a file.
pub const BEGIN_TIME: &str = "sun.rt.createVmBeginTime";
/// The JVM's own sampler updates this counter. JDK 25 has no such sampler.
pub const SAMPLED_TICKS: &str = "sun.os.hrt.ticks";

pub struct Counters<'a> {
    pub table: &'a Table<'a>,
    by_name: HashMap<&'a str, (&'a PerfEntry<'a>, OnceCell<CounterId>)>,
    cells: RefCell<Cells>,
    answers: RefCell<DefaultHasher>,
}

impl<'a> Counters<'a> {
    pub fn new(table: &'a Table<'a>) -> Self {
        let mut by_name = HashMap::with_capacity(table.entries.len());
        for entry in &table.entries {
            by_name
                .entry(entry.name.as_ref())
                .or_insert((entry, OnceCell::new()));
        }
        Self {
            table,
            by_name,
            cells: RefCell::default(),
            answers: keyed_hasher().into(),
        }
    }

    /// Notes something that the formulas depend on, and returns it.
    pub fn depend_on<T: Hash>(&self, answer: T) -> T {
        answer.hash(&mut *self.answers.borrow_mut());
        answer
    }

    /// Runs `look_up`, of whose lookups no formula may depend on anything but what it returns. This
    /// keeps what differs between any two JVMs, such as their options, out of the hash.
    pub fn unrecorded<T>(&self, look_up: impl FnOnce() -> T) -> T {
        let answers = self.answers.borrow().clone();
        let result = look_up();
        self.answers.replace(answers);
        result
    }

    pub fn hash_of_answers(&self) -> u64 {
        self.answers.borrow().finish()
    }

    pub fn has(&self, name: &str) -> bool {
        self.depend_on(self.by_name.contains_key(name))
    }

    pub fn has_prefix(&self, prefix: &str) -> bool {
        self.depend_on(self.by_name.keys().any(|name| name.starts_with(prefix)))
    }

    pub fn id(&self, name: &str) -> Option<CounterId> {
        let id = self.by_name.get(name).and_then(|(entry, id)| {
            let cell = self
                .table
                .cells(entry)
                .next()
                .filter(|_| !entry.is_vector)?;
            Some(*id.get_or_init(|| self.cells.borrow_mut().number(cell)))
        });
        self.depend_on(id)
    }

    pub fn ids(&self, names: &[&str]) -> Option<Vec<CounterId>> {
        names.iter().map(|name| self.id(name)).collect()
    }

    /// A number as it was when the file was copied, unless it is still zero.
    pub fn constant(&self, name: &str) -> Option<i64> {
        let cell = self
            .by_name
            .get(name)
            .and_then(|(entry, _)| self.table.cells(entry).next());
        self.depend_on(match cell.and_then(|it| it.load(self.table.bytes)) {
            Some(Number::Int(value)) if value > 0 => Some(value),
            _ => None,
        })
    }

    /// A string as it was when the file was copied. Many strings hold secrets, so export with care.
    pub fn string(&self, name: &str) -> Option<Cow<'a, str>> {
        self.depend_on(self.string_entry(name).map(|it| self.table.string(it)))
    }

    /// Makes every read load this string, which must be one that holds no secrets.
    pub fn watch_string(&self, name: &str) -> Option<CounterId> {
        const LONGEST: usize = 128;
        self.depend_on(self.string_entry(name).map(|PerfEntry { data, .. }| {
            let end = data.end.min(data.start + LONGEST);
            self.cells.borrow_mut().text(data.start..end)
        }))
    }

    fn string_entry(&self, name: &str) -> Option<&'a PerfEntry<'a>> {
        Some(self.by_name.get(name)?.0).filter(|entry| entry.is_string())
    }

    /// Ticks per second.
    pub fn frequency(&self) -> Option<f64> {
        const NAME: &str = "sun.os.hrt.frequency";
        // The frequency is among the first entries that a full file loses. A file that small is not
        // from Windows, and on other systems JDK 8 and later count nanoseconds.
        let prologue = self.table.prologue;
        let nanoseconds = !self.has(NAME)
            && prologue.overflow > 0
            && prologue.order == ByteOrder::Little
            && self.has_prefix("sun.gc.metaspace.");
        let published = self.constant(NAME).map(|hertz| hertz as f64);
        published.or(nanoseconds.then_some(1e9))
    }

    /// The JDK's feature release, such as 8 or 17.
    pub fn release(&self) -> Option<u32> {
        let from_property = self.string("java.property.java.version").and_then(|text| {
            let text = text.strip_prefix("1.").unwrap_or(&text);
            text.split(|c: char| !c.is_ascii_digit())
                .next()?
                .parse()
                .ok()
        });
        from_property.or_else(|| {
            // Before JDK 9 this is HotSpot's own version, and HotSpot 25 is JDK 8.
            let major = u32::try_from(self.constant("sun.rt.jvmVersion")? >> 24).ok()?;
            let is_before_9 = self.has("sun.rt.threadInterruptSignaled");
            match (is_before_9, major) {
                (true, 25) => Some(8),
                (true, 21..) => Some(7),
                (true, _) => Some(6),
                (false, _) => self.has_prefix("sun.gc.metaspace.").then_some(major),
            }
        })
    }

    /// Whether heap usage is written only by collections, as from JDK 25.
    pub fn lacks_sampler(&self) -> bool {
        // In a file that overflowed, the counter's absence proves nothing.
        let is_complete = self.table.prologue.overflow == 0;
        !self.has(SAMPLED_TICKS) && (is_complete || self.release().is_none_or(|it| it >= 25))
    }

    /// The size of a heap word in bytes.
    pub fn word_size(&self) -> Option<i64> {
        let name = self.string("java.property.java.vm.name")?;
        Some(if name.contains("64-Bit") { 8 } else { 4 })
    }

    pub fn layout_check(&self) -> LayoutCheck {
        let mut layout_check = LayoutCheck::default();
        let mut mark = |range| layout_check.mark(self.table.bytes, range);
        mark(0..PROLOGUE_LENGTH);
        if let Some((entry, _)) = self.by_name.get(BEGIN_TIME) {
            mark(entry.data.clone());
        }
        // A header's last word is marked on both sides of each cell in use, so that no such cell is
        // zeroed unnoticed. Elsewhere a few marks are enough to notice damage.
        let (mut last_marked, mut follows_used) = (0, false);
        for entry in &self.table.entries {
            let known = self.by_name.get(entry.name.as_ref());
            let is_used = known.is_some_and(|(_, id)| id.get().is_some());
            if is_used || follows_used || entry.offset >= last_marked + 384 {
                mark(entry.offset + HEADER_LENGTH - 4..entry.offset + HEADER_LENGTH);
                last_marked = entry.offset;
            }
            follows_used = is_used;
        }
        for &offset in &self.table.rejected {
            mark(offset..offset + HEADER_LENGTH);
        }
        if let Some(last) = self.table.entries.last() {
            mark(last.offset..last.data.start);
            // A value is written after its header, so this one may not be final yet.
            if last.variability == Variability::Constant {
                mark(last.data.start..last.data.end.next_multiple_of(4));
            }
        }
        layout_check
    }

    pub fn into_cells(self) -> Cells {
        self.cells.into_inner()
    }
}
