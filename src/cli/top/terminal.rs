//! Draws `top` on the whole terminal, and takes its keys.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::Builder;
use std::time::Duration;

use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use crossterm::style::{Print, Stylize};
use crossterm::terminal::{self, Clear, ClearType};
use crossterm::{cursor, execute, queue};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::feed::{Feed, Reading};
use super::frame::{self, Style, View};
use crate::export::report_table::COLUMNS;
use crate::model::Severity;

const SIGNAL_CHECK_PERIOD: Duration = Duration::from_millis(200);
const ROWS_PER_PAGE: usize = 10;

enum Input {
    Reading(Reading),
    Event(io::Result<Event>),
}

/// Gives the terminal back as it was, however `top` ends.
struct FullScreen;

impl FullScreen {
    fn enter() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        let screen = Self;
        execute!(
            io::stdout(),
            terminal::EnterAlternateScreen,
            terminal::DisableLineWrap,
            cursor::Hide
        )?;
        Ok(screen)
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        // The terminal may be gone.
        let _ = execute!(
            io::stdout(),
            cursor::Show,
            terminal::EnableLineWrap,
            terminal::LeaveAlternateScreen
        );
        let _ = terminal::disable_raw_mode();
    }
}

pub fn run(feed: Feed, interval: Duration) -> io::Result<()> {
    let must_end = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&must_end))?;
    }
    // A reading can take seconds, and waiting for a key never ends once the terminal is gone. So each has a thread.
    let (send, inputs) = mpsc::sync_channel(1);
    let send_event = send.clone();
    Builder::new().name("readings".into()).spawn(move || {
        while send.send(Input::Reading(feed.read())).is_ok() {
            std::thread::sleep(interval);
        }
    })?;
    let _screen = FullScreen::enter()?;
    Builder::new()
        .name("keys".into())
        .spawn(move || while send_event.send(Input::Event(event::read())).is_ok() {})?;
    let (mut view, mut reading) = (View::default(), None);
    while !must_end.load(Ordering::Relaxed) && io::stdin().is_terminal() {
        match inputs.recv_timeout(SIGNAL_CHECK_PERIOD) {
            Err(_) => continue,
            Ok(Input::Reading(newer)) => reading = Some(newer),
            Ok(Input::Event(event)) => {
                if matches!(event?, Event::Key(key) if !take_key(key, &mut view)) {
                    break;
                }
            }
        }
        if let Some(reading) = &reading {
            draw(reading, &mut view)?;
        }
    }
    Ok(())
}

/// Returns whether to go on.
fn take_key(key: KeyEvent, view: &mut View) -> bool {
    // The order by trouble comes after the last column, and before the first.
    let count = COLUMNS.len() + 1;
    let column = COLUMNS
        .iter()
        .position(|it| view.sort.is_some_and(|sort| sort.heading == it.heading));
    let column = column.unwrap_or(COLUMNS.len());
    match key.code {
        KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return false,
        KeyCode::Esc => (view.filter, view.is_typing) = (String::new(), false),
        KeyCode::Enter => view.is_typing = false,
        KeyCode::Backspace if view.is_typing => drop(view.filter.pop()),
        KeyCode::Char(letter) if view.is_typing => view.filter.push(letter),
        KeyCode::Char('q') => return false,
        KeyCode::Char('/') => view.is_typing = true,
        KeyCode::Right => (view.sort, view.skipped) = (COLUMNS.get((column + 1) % count), 0),
        KeyCode::Left => (view.sort, view.skipped) = (COLUMNS.get((column + count - 1) % count), 0),
        KeyCode::Down | KeyCode::Char('j') => view.skipped = view.skipped.saturating_add(1),
        KeyCode::Up | KeyCode::Char('k') => view.skipped = view.skipped.saturating_sub(1),
        KeyCode::PageDown | KeyCode::Char(' ') => {
            view.skipped = view.skipped.saturating_add(ROWS_PER_PAGE)
        }
        KeyCode::PageUp => view.skipped = view.skipped.saturating_sub(ROWS_PER_PAGE),
        KeyCode::Home => view.skipped = 0,
        KeyCode::End => view.skipped = usize::MAX,
        _ => {}
    }
    true
}

fn draw(reading: &Reading, view: &mut View) -> io::Result<()> {
    let (width, height) = terminal::size()?;
    let mut screen = Vec::new();
    for (row, line) in (0..).zip(frame::lines(
        reading,
        view,
        Some((width.into(), height.into())),
    )) {
        let text = match line.style {
            Style::Plain => line.text.stylize(),
            Style::Muted => line.text.dim(),
            Style::Heading => line.text.reverse(),
            Style::Finding(Severity::Critical) => line.text.dark_red().bold(),
            Style::Finding(Severity::Warning) => line.text.dark_yellow(),
        };
        queue!(
            screen,
            cursor::MoveTo(0, row),
            Clear(ClearType::CurrentLine),
            Print(text)
        )?;
    }
    queue!(screen, Clear(ClearType::FromCursorDown))?;
    let mut output = io::stdout().lock();
    output.write_all(&screen)?;
    output.flush()
}
