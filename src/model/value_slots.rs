//! What a read yields: one slot for each series.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Number, Value};

/// A plain number takes nine bytes.
#[derive(Clone, Debug, Default)]
pub struct Values {
    kinds: Vec<SlotKind>,
    slots: Vec<u64>,
    /// Histograms and states.
    others: Vec<Value>,
    /// The memory that `others` point to. It is added up while they are still in the processor's cache.
    bytes_of_others: usize,
    /// In order, the index and the Unix time of each total that began later than its target.
    starts: Vec<(u32, f64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum SlotKind {
    Absent,
    Int,
    Float,
    /// The slot holds an index into `others`.
    Other,
}

/// A value in a form that fits in two registers.
#[derive(Clone, Copy)]
pub enum StoredValue<'a> {
    Number(Number),
    Other(&'a Value),
}

impl<'a> From<StoredValue<'a>> for Cow<'a, Value> {
    fn from(stored: StoredValue<'a>) -> Self {
        match stored {
            StoredValue::Number(number) => Cow::Owned(number.into()),
            StoredValue::Other(value) => Cow::Borrowed(value),
        }
    }
}

impl Values {
    pub fn with_capacity(capacity: usize) -> Self {
        Self {
            kinds: Vec::with_capacity(capacity),
            slots: Vec::with_capacity(capacity),
            ..Self::default()
        }
    }

    /// Joins `parts`, which are equally long. First comes the first value of each, then the second
    /// of each, and so on. A part that is not shared loses its histograms and states to the result.
    pub fn interleave(parts: &mut [&mut Arc<Self>]) -> Self {
        let total = |length: fn(&Self) -> usize| parts.iter().map(|it| length(it)).sum();
        let mut all = Self {
            kinds: vec![SlotKind::Absent; total(Self::len)],
            slots: vec![0; total(Self::len)],
            others: Vec::with_capacity(total(|it| it.others.len())),
            bytes_of_others: total(|it| it.bytes_of_others),
            starts: Vec::with_capacity(total(|it| it.starts.len())),
        };
        let stride = parts.len();
        for (number, part) in parts.iter_mut().enumerate() {
            let place = |index: usize| number + index * stride;
            for (index, (&kind, &slot)) in part.kinds.iter().zip(&part.slots).enumerate() {
                all.kinds[place(index)] = kind;
                all.slots[place(index)] = match kind {
                    SlotKind::Other => all.others.len() as u64 + slot,
                    _ => slot,
                };
            }
            let moved = |&(index, time): &(u32, f64)| (place(index as usize) as u32, time);
            all.starts.extend(part.starts.iter().map(moved));
            match Arc::get_mut(part) {
                Some(part) => all.others.append(&mut part.others),
                None => all.others.extend_from_slice(&part.others),
            }
        }
        all.starts.sort_unstable_by_key(|it| it.0);
        all
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn push(&mut self, value: Option<Value>) {
        match value {
            None => self.push_number(None),
            Some(Value::Number(number)) => self.push_number(Some(number)),
            Some(other) => {
                if let Value::Distribution(it) = &other {
                    self.bytes_of_others += it.heap_bytes();
                }
                self.kinds.push(SlotKind::Other);
                self.slots.push(self.others.len() as u64);
                self.others.push(other);
            }
        }
    }

    #[inline]
    pub fn push_number(&mut self, number: Option<Number>) {
        let (kind, slot) = match number {
            None => (SlotKind::Absent, 0),
            Some(Number::Int(value)) => (SlotKind::Int, value as u64),
            Some(Number::Float(value)) => (SlotKind::Float, value.to_bits()),
        };
        self.kinds.push(kind);
        self.slots.push(slot);
    }

    /// Says that the total which was pushed last began at this Unix time, later than its target.
    pub fn set_last_start(&mut self, start: f64) {
        self.starts.push((self.len() as u32 - 1, start));
    }

    pub fn start(&self, index: usize) -> Option<f64> {
        let found = self.starts.binary_search_by_key(&index, |it| it.0 as usize);
        Some(self.starts[found.ok()?].1)
    }

    #[inline]
    pub fn has(&self, index: usize) -> bool {
        self.kinds[index] != SlotKind::Absent
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<StoredValue<'_>> {
        let slot = self.slots[index];
        match self.kinds[index] {
            SlotKind::Absent => None,
            SlotKind::Int => Some(StoredValue::Number(Number::Int(slot as i64))),
            SlotKind::Float => Some(StoredValue::Number(Number::Float(f64::from_bits(slot)))),
            SlotKind::Other => Some(StoredValue::Other(&self.others[slot as usize])),
        }
    }

    pub fn remove(&mut self, index: usize) {
        self.kinds[index] = SlotKind::Absent;
    }

    pub fn heap_bytes(&self) -> usize {
        let of_others = size_of_val(&*self.others) + self.bytes_of_others;
        self.len() * 9 + size_of_val(&*self.starts) + of_others
    }
}

impl FromIterator<Option<Value>> for Values {
    fn from_iter<I: IntoIterator<Item = Option<Value>>>(items: I) -> Self {
        let items = items.into_iter();
        let mut values = Self::with_capacity(items.size_hint().0);
        items.for_each(|it| values.push(it));
        values
    }
}
