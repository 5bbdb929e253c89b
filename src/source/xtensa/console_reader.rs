//! The thread that listens to one board, for as long as it is a target.

use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::board::Board;
use super::console::Console;
use super::metrics;
use super::port::{self, Port, ReadOutcome};
use super::settings::Settings;
use crate::model::{Problem, Reason, Row, Schema};
use crate::os::{ForeignFile, panics};
use crate::source::{Connection, ParsePermit, Reader};

const RETRY: Duration = Duration::from_millis(500);

/// Holds what the board has printed, and the problem if its console cannot be read.
pub struct ConsoleReader(Mutex<(Board, Option<Problem>)>);

impl ConsoleReader {
    pub fn with_board(board: Board, problem: Option<Problem>) -> Arc<Self> {
        Arc::new(Self(Mutex::new((board, problem))))
    }

    pub fn start(settings: Settings) -> Arc<Self> {
        let behind = Problem::new(
            Reason::NotReady,
            "what is there already is still being read",
            "wait",
        );
        let console_reader = Self::with_board(Board::new(&settings.name.0), Some(behind));
        let (weak, path) = (Arc::downgrade(&console_reader), settings.path.clone());
        let thread = std::thread::Builder::new().name("xtensa".into());
        let run = move || {
            // After a panic the values would stand still, so the problem shows until a read works.
            while let Err(problem) = panics::catch(|| follow(&weak, &settings)) {
                if let Some(console_reader) = weak.upgrade() {
                    console_reader.0.lock().1 = Some(problem);
                }
                std::thread::sleep(RETRY);
            }
        };
        if let Err(error) = thread.spawn(run) {
            console_reader.0.lock().1 = Some(port::explain(&path, &error));
        }
        console_reader
    }

    /// Reads a log as it is now. Of a port it only checks that it is there.
    pub fn read_once(Settings { name, path, .. }: &Settings) -> Arc<Self> {
        let board = port::check(path).and_then(|()| match ForeignFile::open_named(path) {
            Ok(log) => Board::of_log(&name.0, &log),
            Err(_) => Ok(Board::new(&name.0)),
        });
        let problem = board.as_ref().err().map(|error| port::explain(path, error));
        Self::with_board(board.unwrap_or_default(), problem)
    }
}

impl Connection for ConsoleReader {
    fn reader(self: Arc<Self>) -> Box<dyn Reader> {
        Box::new(self)
    }
}

impl Reader for Arc<ConsoleReader> {
    fn read(&mut self, row: &mut Row, _: &mut ParsePermit) -> Result<Option<Arc<Schema>>, Problem> {
        match &mut *self.0.lock() {
            (_, Some(problem)) => Err(problem.clone()),
            (board, None) => Ok(Some(metrics::read(board, row))),
        }
    }
}

/// Runs until the reader has been dropped.
fn follow(console_reader: &Weak<ConsoleReader>, settings: &Settings) -> Option<()> {
    let (mut port, mut console) = (None, Console::default());
    let mut buffer = vec![0; 16 << 10];
    loop {
        let outcome = read(&mut port, settings, &mut buffer);
        let console_reader = console_reader.upgrade()?;
        let mut state = console_reader.0.lock();
        let (board, problem) = &mut *state;
        let is_terminal = matches!(port, Some(Port::Terminal(_)));
        match &outcome {
            &Ok(ReadOutcome::Bytes(length, time)) => {
                console.feed(&buffer[..length], |line| board.apply_line(line, time));
                // Text without a time is what the log held already, so we have not caught up yet.
                if time.is_some() {
                    *problem = None;
                }
            }
            Ok(ReadOutcome::Nothing) => *problem = None,
            // Halves of two lines could make a number that was never printed.
            Ok(ReadOutcome::NewFile) => console = Console::default(),
            Err(error) => {
                *problem = Some(port::explain(&settings.path, error));
                if is_terminal {
                    (port, console) = (None, Console::default());
                }
            }
        }
        drop(state);
        drop(console_reader);
        match outcome {
            Ok(ReadOutcome::Nothing) => port.iter().for_each(Port::wait),
            Err(_) => std::thread::sleep(RETRY),
            Ok(_) => {}
        }
    }
}

fn read(
    port: &mut Option<Port>,
    settings: &Settings,
    buffer: &mut [u8],
) -> io::Result<ReadOutcome> {
    let open = port.take().map_or_else(|| Port::open(settings), Ok)?;
    port.insert(open).read(settings, buffer)
}
