//! Keeps a total from showing Prometheus a reset that did not happen.
//!
//! A value can fall without a reset: unsynchronised increments race and step back, 32-bit cells
//! wrap, and a file that is truncated and regrown reads as zeros. A fall counts as a reset only if
//! two reads in a row are below half of the highest value.

/// Follows a total of `N` parts that are reset together, such as a sum and its count.
pub struct Counter<T, const N: usize> {
    highest: [T; N],
    /// Whether the previous read was below half of `highest`.
    has_dropped: bool,
    /// The Unix time of the last reset, or 0 if there has been none.
    reset_at: f64,
}

#[derive(Debug, PartialEq)]
pub enum Trend<V> {
    /// There was no reset. A part that stepped back is held at its highest value.
    Continues(V),
    /// The value fell below half, and the next read decides whether that is a reset.
    InDoubt,
    Reset(V),
}

pub trait Amount: Copy + Default + PartialOrd {
    fn is_below_half_of(self, other: Self) -> bool;
}

impl Amount for i64 {
    fn is_below_half_of(self, other: Self) -> bool {
        self < other - other / 2
    }
}

impl Amount for f64 {
    fn is_below_half_of(self, other: Self) -> bool {
        self < other / 2.0
    }
}

impl<T: Amount, const N: usize> Default for Counter<T, N> {
    fn default() -> Self {
        Self {
            highest: [T::default(); N],
            has_dropped: false,
            reset_at: 0.0,
        }
    }
}

impl<T: Amount, const N: usize> Counter<T, N> {
    /// Takes the next read, no part of which may be negative.
    pub fn follow(&mut self, read: [T; N]) -> Trend<[T; N]> {
        let has_dropped = (0..N).any(|part| read[part].is_below_half_of(self.highest[part]));
        let had_dropped = std::mem::take(&mut self.has_dropped);
        if has_dropped && had_dropped {
            self.highest = read;
            self.note_reset();
            return Trend::Reset(read);
        }
        if has_dropped {
            self.has_dropped = true;
            return Trend::InDoubt;
        }
        for (highest, read) in self.highest.iter_mut().zip(read) {
            if read > *highest {
                *highest = read;
            }
        }
        Trend::Continues(self.highest)
    }

    pub fn note_reset(&mut self) {
        self.reset_at = crate::os::clock::unix_seconds();
    }

    /// The Unix time of the last reset.
    pub fn reset_at(&self) -> Option<f64> {
        (self.reset_at > 0.0).then_some(self.reset_at)
    }

    pub fn is_in_doubt(&self) -> bool {
        self.has_dropped
    }
}

impl Counter<i64, 1> {
    /// Converts a 32-bit cell that may have wrapped to the full total, to be passed to `follow`.
    pub fn widen(&self, cell: u32) -> i64 {
        /// No race loses more increments than this.
        const LONGEST_STEP_BACK: i64 = 1 << 24;
        let [highest] = self.highest;
        let before = highest as u32;
        let ahead = i64::from(cell.wrapping_sub(before));
        let behind = (1 << 32) - ahead;
        let is_new_zero = cell == 0 && before != 0 && !self.has_dropped;
        match cell < before {
            true if is_new_zero => 0,
            true if ahead < 1 << 31 => highest.saturating_add(ahead),
            true if cell < before / 2 && behind > LONGEST_STEP_BACK.min(highest / 2) => cell.into(),
            true => highest - behind,
            false if behind <= LONGEST_STEP_BACK.min(highest) => highest - behind,
            false => highest.saturating_add(ahead),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Trend::*;
    use super::*;

    fn follow<const N: usize>(reads: [i64; N]) -> [Trend<[i64; 1]>; N] {
        let mut total = Counter::default();
        reads.map(|read| total.follow([read]))
    }

    /// Returns the total after each cell, or -1 while a reset is unconfirmed.
    fn widened<const N: usize>(cells: [u32; N]) -> [i64; N] {
        let mut total = Counter::default();
        cells.map(|cell| match total.follow([total.widen(cell)]) {
            Continues([value]) | Reset([value]) => value,
            InDoubt => -1,
        })
    }

    #[test]
    fn a_step_back_is_held() {
        assert_eq!(
            follow([100, 99, 50, 101]),
            [100, 100, 100, 101].map(|it| Continues([it]))
        );
    }

    #[test]
    fn a_single_zero_never_shows() {
        assert_eq!(
            follow([100, 0, 105]),
            [Continues([100]), InDoubt, Continues([105])]
        );
    }

    #[test]
    fn a_confirmed_reset_is_passed_on() {
        assert_eq!(
            follow([100, 0, 49, 50]),
            [Continues([100]), InDoubt, Reset([49]), Continues([50])]
        );
        assert_eq!(follow([1, 0, 0])[2], Reset([0]));
    }

    #[test]
    fn a_part_that_steps_back_does_not_hold_up_the_other() {
        let mut total = Counter::default();
        total.follow([100, 10]);
        assert_eq!(total.follow([60, 50]), Continues([100, 50]));
    }

    #[test]
    fn a_cell_is_widened_across_wraps() {
        const WRAP: i64 = 1 << 32;
        assert_eq!(widened([7, u32::MAX - 9, 5]), [7, WRAP - 10, WRAP + 5]);
        assert_eq!(widened([u32::MAX, 0, 0, 1]), [WRAP - 1, -1, WRAP, WRAP + 1]);
        assert_eq!(
            widened([u32::MAX, 5, u32::MAX - 1, 1, 6]),
            [WRAP - 1, WRAP + 5, WRAP + 5, WRAP + 5, WRAP + 6]
        );
        assert_eq!(widened([3 << 30, 0, 3 << 30]), [3 << 30, -1, 3 << 30]);
        assert_eq!(widened([1000, 999, 3, 4]), [1000, 1000, -1, 4]);
        let quarters = widened([1 << 30, 2 << 30, 3 << 30, 1, 1 << 30, 2 << 30, 3 << 30, 9]);
        assert_eq!(quarters[7], 2 * WRAP + 9);
    }
}
