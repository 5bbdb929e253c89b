//! A set of the things that a formula's result can depend on.

use std::ops::BitOr;

/// The numbers of a longer row share these bits, so a change of one also counts as a change of another.
const NUMBER_BITS: usize = 125;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Dependencies(u128);

impl Dependencies {
    /// What counts as changed in every read: the time, texts, and a formula's own state.
    pub const VOLATILE: Self = Self(1 << 127);
    /// The sampler's polls, which advance the watched series between two reads.
    pub const POLLS: Self = Self(1 << 126);
    /// Every series depends on this, so that it is computed when there are no earlier values.
    pub const FIRST_READ: Self = Self(1 << 125);

    /// The number at this position of a row.
    #[inline]
    pub fn number_at(position: usize) -> Self {
        Self(1 << (position % NUMBER_BITS))
    }

    #[inline]
    pub fn halves(self) -> [u64; 2] {
        [self.0 as u64, (self.0 >> 64) as u64]
    }
}

impl BitOr for Dependencies {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
