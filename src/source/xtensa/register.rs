//! Follows one 32-bit counter from dump to dump.
//!
//! Its wrap flag stays set until the chip is reset, and firmware can zero the count without
//! touching the flag. So under a flag that was set already, only the size of a step tells a wrap
//! from a zeroing.

use super::console::Event;

const HAS_WRAPPED: u32 = 1;
/// How many steps are remembered. A step across a wrap is plausible up to `PLAUSIBLE_FACTOR` times
/// the longest of them.
const HISTORY: usize = 8;
const PLAUSIBLE_FACTOR: u64 = 4;
/// A step across a wrap is always plausible up to this size, whatever the earlier steps were.
const ALWAYS_PLAUSIBLE: u64 = 1 << 24;

/// What a counter is set to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Program {
    pub event: Event,
    /// The lowest and highest interrupt level at which it counts.
    pub levels: (u32, u32),
}

impl Program {
    pub fn decode(control: u32) -> Self {
        let level = control >> 4 & 0xf;
        Self {
            event: Event {
                select: control >> 8 & 0x1f,
                mask: control >> 16,
            },
            levels: if control & 8 == 0 {
                (0, level)
            } else {
                (level + 1, 15)
            },
        }
    }
}

#[derive(Default)]
pub struct Register {
    /// The program, count and wrap flag of the last dump.
    last: Option<(Program, u32, bool)>,
    steps: [u64; HISTORY],
}

impl Register {
    /// Returns how much `program` has counted since the previous dump.
    pub fn advance(&mut self, program: Program, count: u32, status: u32) -> u64 {
        let has_wrapped = status & HAS_WRAPPED != 0;
        let Some((was, before, had_wrapped)) = self.last.replace((program, count, has_wrapped))
        else {
            return count.into();
        };
        let (since_zero, forward_step) = (u64::from(count), u64::from(count.wrapping_sub(before)));
        let has_fallen = count < before;
        if was != program {
            self.steps = [0; HISTORY];
            // ESP-IDF zeroes a counter when it programs it.
            return since_zero;
        }
        let step = match (had_wrapped, has_wrapped, has_fallen) {
            (true, false, _) | (false, false, true) => return since_zero,
            (true, true, true) if !self.is_plausible(forward_step) => return since_zero,
            (false, true, false) => forward_step + (1 << 32),
            _ => forward_step,
        };
        self.steps.rotate_right(1);
        self.steps[0] = step;
        step
    }

    fn is_plausible(&self, step: u64) -> bool {
        match self.steps.into_iter().max() {
            Some(0) | None => step < 1 << 31,
            Some(longest) => step <= ALWAYS_PLAUSIBLE.max(longest * PLAUSIBLE_FACTOR),
        }
    }
}
