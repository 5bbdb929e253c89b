//! What a read yields: one slot for each series.

use std::borrow::Cow;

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
pub enum SlotKind {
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

impl StoredValue<'_> {
    /// For a histogram, how many of its observations are estimates.
    pub fn estimated_observations(self) -> Option<Self> {
        let Self::Other(Value::Distribution(it)) = self else {
            return None;
        };
        Some(Self::Number(Number::Int(it.estimated.try_into().ok()?)))
    }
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
    pub fn absent(length: usize) -> Self {
        Self {
            kinds: vec![SlotKind::Absent; length],
            slots: vec![0; length],
            ..Self::default()
        }
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn set(&mut self, index: usize, value: Option<Value>) {
        match value {
            None => self.set_number(index, None),
            Some(Value::Number(number)) => self.set_number(index, Some(number)),
            Some(other) => {
                self.bytes_of_others += other.heap_bytes();
                if self.kinds[index] == SlotKind::Other {
                    let place = &mut self.others[self.slots[index] as usize];
                    self.bytes_of_others -= std::mem::replace(place, other).heap_bytes();
                } else {
                    (self.kinds[index], self.slots[index]) =
                        (SlotKind::Other, self.others.len() as u64);
                    self.others.push(other);
                }
            }
        }
    }

    #[inline]
    pub fn set_number(&mut self, index: usize, number: Option<Number>) {
        if self.kinds[index] == SlotKind::Other {
            self.drop_other(self.slots[index] as usize);
        }
        (self.kinds[index], self.slots[index]) = slot_of(number);
    }

    /// Leaves a gap in `others`, so that no other slot's index changes.
    #[cold]
    fn drop_other(&mut self, position: usize) {
        self.bytes_of_others -=
            std::mem::replace(&mut self.others[position], 0.into()).heap_bytes();
    }

    /// Whether a histogram or a state has become absent. Gaps are never filled, so values that have one should
    /// not be kept for further updates.
    pub fn has_gaps(&self) -> bool {
        self.others.iter().any(|it| matches!(it, Value::Number(_)))
    }

    /// Takes `numbers`, which are as many as it has. Passes the index of each that differs to `on_change`.
    #[inline]
    pub fn update_numbers(&mut self, numbers: &[Option<Number>], mut on_change: impl FnMut(usize)) {
        let known = self.kinds.iter_mut().zip(&mut self.slots);
        for (index, ((kind, slot), &number)) in known.zip(numbers).enumerate() {
            let new = slot_of(number);
            if (*kind, *slot) != new {
                (*kind, *slot) = new;
                on_change(index);
            }
        }
    }

    /// Copies values without their starts. Each of `moves` is an index in `source`, and one here that is absent so far.
    #[inline]
    pub fn copy_from(&mut self, source: &Self, moves: impl Iterator<Item = (usize, usize)>) {
        let first_other = self.others.len() as u64;
        self.others.extend_from_slice(&source.others);
        self.bytes_of_others += source.bytes_of_others;
        let (kinds, slots) = (&mut self.kinds[..], &mut self.slots[..]);
        for (from, to) in moves {
            let kind = source.kinds[from];
            let shift = if kind == SlotKind::Other {
                first_other
            } else {
                0
            };
            (kinds[to], slots[to]) = (kind, source.slots[from] + shift);
        }
    }

    /// Says when a total began, in Unix time, if that was later than its target.
    pub fn set_start(&mut self, index: usize, start: Option<f64>) {
        // Most totals have no start, and need no search if no later one has either.
        if start.is_none() && self.starts.last().is_none_or(|it| (it.0 as usize) < index) {
            return;
        }
        match (
            self.starts.binary_search_by_key(&index, |it| it.0 as usize),
            start,
        ) {
            (Ok(found), Some(start)) => self.starts[found].1 = start,
            (Ok(found), None) => drop(self.starts.remove(found)),
            (Err(place), Some(start)) => self.starts.insert(place, (index as u32, start)),
            (Err(_), None) => {}
        }
    }

    pub fn starts(&self) -> &[(u32, f64)] {
        &self.starts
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

    /// Its three arrays, for prefetching.
    pub fn arrays(&self) -> (&[SlotKind], &[u64], &[Value]) {
        (&self.kinds, &self.slots, &self.others)
    }

    pub fn heap_bytes(&self) -> usize {
        let of_others = size_of_val(&*self.others) + self.bytes_of_others;
        self.len() * 9 + size_of_val(&*self.starts) + of_others
    }
}

#[inline]
fn slot_of(number: Option<Number>) -> (SlotKind, u64) {
    match number {
        None => (SlotKind::Absent, 0),
        Some(Number::Int(value)) => (SlotKind::Int, value as u64),
        Some(Number::Float(value)) => (SlotKind::Float, value.to_bits()),
    }
}

impl FromIterator<Option<Value>> for Values {
    fn from_iter<I: IntoIterator<Item = Option<Value>>>(items: I) -> Self {
        let items = Vec::from_iter(items);
        let mut values = Self::absent(items.len());
        (0..)
            .zip(items)
            .for_each(|(index, it)| values.set(index, it));
        values
    }
}
