//! Keeps the latest values that a board has printed on its console.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use super::console::{Console, Event, Line};
use super::register::{Program, Register};
use crate::model::{Problem, Reason, Schema};
use crate::os::ForeignFile;

/// This is many times the number of events in the table.
const MAX_SERIES: usize = 4096;
/// A saved file with no reading in this many bytes is not taken for a console log.
const MAX_BYTES_BEFORE_A_READING: u64 = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    Mean(Event),
    /// The total of the hardware counter with this index, under this program.
    Counter(Program, u32),
}

pub struct LatestValue {
    pub value: i64,
    /// When the value was printed, in Unix time. It is unknown for a saved log.
    pub seen: Option<f64>,
}

#[derive(Default)]
pub struct Board {
    pub name: String,
    pub readings: BTreeMap<Measure, LatestValue>,
    /// `None` if a series has been added since the schema was built.
    pub schema: Option<Arc<Schema>>,
    is_full: bool,
    registers: BTreeMap<u32, Register>,
}

impl Board {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    pub fn of_log(name: &str, file: &ForeignFile) -> io::Result<Self> {
        let (mut board, mut console) = (Self::new(name), Console::default());
        let (mut buffer, mut offset) = (vec![0; 64 << 10], 0);
        while offset < file.metadata().len()
            && (offset < MAX_BYTES_BEFORE_A_READING || !board.is_empty())
        {
            let length @ 1.. = file.read_at(&mut buffer, offset)? else {
                break;
            };
            console.feed(&buffer[..length], |line| board.apply_line(line, None));
            offset += length as u64;
        }
        console.feed(b"\n", |line| board.apply_line(line, None));
        Ok(board)
    }

    pub fn is_empty(&self) -> bool {
        self.readings.is_empty()
    }

    pub fn apply_line(&mut self, line: Line, time: Option<f64>) {
        match line {
            Line::Boot => self.registers.clear(),
            Line::Mean(event, value) => self.update(Measure::Mean(event), time, |_| value.into()),
            Line::Register {
                index,
                count,
                control,
                status,
            } => {
                let program = Program::decode(control);
                let step = self
                    .registers
                    .entry(index)
                    .or_default()
                    .advance(program, count, status);
                self.update(Measure::Counter(program, index), time, |total| {
                    total.saturating_add_unsigned(step)
                });
            }
        }
    }

    pub fn problem(&self) -> Option<Problem> {
        self.is_full.then(|| {
            let cause = format!("the board has printed over {MAX_SERIES} different events, and the rest are left out");
            Problem::new(Reason::TooLarge, cause, "have the firmware count fewer, and restart the exporter")
        })
    }

    fn update(&mut self, measure: Measure, seen: Option<f64>, change: impl FnOnce(i64) -> i64) {
        let (Measure::Mean(event) | Measure::Counter(Program { event, .. }, _)) = measure;
        // With no bit of the mask set, a counter is not in use.
        if event.mask == 0 {
            return;
        }
        let known = self.readings.get(&measure).map(|it| it.value);
        if known.is_none() && !self.is_full {
            (self.schema, self.is_full) = (None, self.readings.len() == MAX_SERIES);
        }
        if known.is_some() || !self.is_full {
            let value = change(known.unwrap_or(0));
            self.readings.insert(measure, LatestValue { value, seen });
        }
    }
}
