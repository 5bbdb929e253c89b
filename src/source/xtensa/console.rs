//! Finds readings in console text. It uses bounded memory, and the text may arrive in any pieces.
//!
//! ```text
//! Value =       750, select =  0, mask = 0001.  Counts cycles.
//! perfmon: pm0=0001f3a2, pmctrl0=000100f0, pmstat0=00000000
//! ```

/// A line is searched whenever it reaches this length, so that an endless line loses no reading.
const MAX_LINE_LENGTH: usize = 1024;
/// How much of an overlong line is kept for the next search. It is longer than any reading.
const OVERLAP: usize = 128;
const LONGEST_ESCAPE: u8 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Event {
    pub select: u32,
    pub mask: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Line {
    /// The mean over several calls of a function.
    Mean(Event, u32),
    Register {
        index: u32,
        count: u32,
        control: u32,
        status: u32,
    },
    /// The message that the boot ROM prints after a reset.
    Boot,
}

#[derive(Default)]
pub struct Console {
    line: Vec<u8>,
    /// How many bytes of an ANSI escape sequence have been seen, or 0 outside one.
    escape: u8,
}

impl Console {
    pub fn feed(&mut self, bytes: &[u8], mut visit: impl FnMut(Line)) {
        for &byte in bytes {
            match (self.escape, byte) {
                (_, b'\r' | b'\n') => {
                    search(&self.line, true, &mut visit);
                    self.line.clear();
                    self.escape = 0;
                }
                // Windows' shells save text as UTF-16, in which every other byte is zero.
                (_, 0) => {}
                (_, 0x1b) => self.escape = 1,
                (1, b'[') | (2..LONGEST_ESCAPE, 0x20..0x40) => self.escape += 1,
                (2.., 0x40..0x7f) => self.escape = 0,
                _ => {
                    self.escape = 0;
                    self.line.push(byte);
                }
            }
            if self.line.len() == MAX_LINE_LENGTH {
                let searched = search(&self.line, false, &mut visit);
                self.line.drain(..searched.max(MAX_LINE_LENGTH - OVERLAP));
            }
        }
    }
}

/// Passes each reading in `line` to `visit`, and returns the offset at which the last one ends.
fn search(line: &[u8], is_whole: bool, visit: &mut impl FnMut(Line)) -> usize {
    let (mut start, mut searched) = (0, 0);
    while start < line.len() {
        let mut text = Text(&line[start..]);
        let found = match line[start] {
            b'V' => text.mean(),
            b'p' => text.register(),
            b'r' => text.boot(),
            _ => None,
        };
        start += 1;
        // A number at the end of an incomplete line may have more digits to come.
        if let Some(found) = found.filter(|_| is_whole || !text.0.is_empty()) {
            visit(found);
            start = line.len() - text.0.len();
            searched = start;
        }
    }
    searched
}

struct Text<'a>(&'a [u8]);

impl Text<'_> {
    fn mean(&mut self) -> Option<Line> {
        self.words("Value =")?;
        // The value is unsigned, but ESP-IDF prints it as signed.
        let is_negative = self.words("-").is_some();
        let value = self
            .number(10, 1..=10)
            .filter(|&it| !is_negative || it <= 1 << 31)?;
        self.words(", select =")?;
        let select = self.number(10, 1..=5)?;
        self.words(", mask =")?;
        let mask = self.number(16, 4..=8)?;
        self.0 = self.0.strip_prefix(b".")?;
        let value = if is_negative {
            value.wrapping_neg()
        } else {
            value
        };
        Some(Line::Mean(Event { select, mask }, value))
    }

    fn register(&mut self) -> Option<Line> {
        let mut field = |name| {
            self.words(name)?;
            let index = self.number(10, 1..=1)?;
            self.words("=")?;
            Some((index, self.number(16, 8..=8)?))
        };
        let [(index, count), (second, control), (third, status)] = [
            field("perfmon: pm")?,
            field(", pmctrl")?,
            field(", pmstat")?,
        ];
        (index == second && index == third).then_some(Line::Register {
            index,
            count,
            control,
            status,
        })
    }

    fn boot(&mut self) -> Option<Line> {
        self.words("rst:0x")?;
        self.number(16, 1..=2)?;
        self.words("(").map(|()| Line::Boot)
    }

    /// Consumes `words`, allowing any number of spaces before each.
    fn words(&mut self, words: &str) -> Option<()> {
        let mut words = words.split(' ');
        self.0 = words.try_fold(self.0, |rest, word| {
            rest.trim_ascii_start().strip_prefix(word.as_bytes())
        })?;
        Some(())
    }

    fn number(&mut self, radix: u32, digits: std::ops::RangeInclusive<usize>) -> Option<u32> {
        let rest = self.0.trim_ascii_start();
        let length = rest
            .iter()
            .take_while(|&&it| char::from(it).is_digit(radix))
            .count();
        let (number, rest) = rest.split_at(length);
        self.0 = rest;
        u32::from_str_radix(
            str::from_utf8(number)
                .ok()
                .filter(|_| digits.contains(&length))?,
            radix,
        )
        .ok()
    }
}
