//! `shm_exporter top`, in a terminal and without one.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use crate::support::*;

#[test]
fn it_prints_the_daemons_view_or_else_its_own() {
    let daemon = Daemon::with_config(
        "discovery.interval = '100ms'\ntarget = [{ match.name = 'topped', name = 'renamed' }]",
    );
    let mut jvm = Launch::incident("topped", "").start();
    jvm.ask("deadlock");
    daemon.await_finding(jvm.pid, "deadlocked");
    for (address, view, name) in [
        (&daemon.address, "the daemon at", "renamed"),
        (&free_address(), "no daemon listens", "topped"),
    ] {
        let output = exporter(
            &format!("top --interval 1s --web.listen-address {address}"),
            &[],
        )
        .ok();
        assert!(output.lines().next().unwrap().contains(view), "{output}");
        assert!(
            output.contains(&format!("\n{name}: deadlocked for ")),
            "{output}"
        );
        let row = output
            .lines()
            .find(|it| it.ends_with(&format!(" {name}")))
            .unwrap();
        let cells = Vec::from_iter(row.split_whitespace());
        assert_eq!(cells[..3], [&*jvm.pid.to_string(), "up", "hotspot"]);
        assert!(
            !cells.contains(&"-") && !output.contains("EXAMPLE"),
            "{output}"
        );
    }
}

/// Returns the process, the terminal's outer end, and the end that the process has.
fn start_in_a_terminal() -> (Background, File, OwnedFd) {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let keyboard = File::from(openpt(flags).unwrap());
    unlockpt(&keyboard).unwrap();
    let terminal = ioctl_tiocgptpeer(&keyboard, flags).unwrap();
    tcsetwinsize(
        &terminal,
        Winsize {
            ws_row: 24,
            ws_col: 100,
            ws_xpixel: 0,
            ws_ypixel: 0,
        },
    )
    .unwrap();
    let mut command = Command::new("setsid");
    command.args(["--ctty", binary(), "top", "--scan", "--interval", "1s"]);
    let top = Background::start(
        command
            .stdin(terminal.try_clone().unwrap())
            .stdout(terminal.try_clone().unwrap()),
    );
    (top, keyboard, terminal)
}

#[test]
fn it_ends_when_its_terminal_is_closed() {
    let (top, mut keyboard, _) = start_in_a_terminal();
    keyboard.read_exact(&mut [0; 200]).unwrap();
    drop(keyboard);
    let stat = || std::fs::read_to_string(format!("/proc/{}/stat", top.pid())).unwrap();
    eventually("it has ended", || stat().contains(") Z ").then_some(()));
}

#[test]
fn in_a_terminal_it_follows_changes_takes_keys_and_gives_the_terminal_back() {
    let (_top, mut keyboard, terminal) = start_in_a_terminal();
    let (shown, mut screen) = (
        Arc::new(Mutex::new(String::new())),
        keyboard.try_clone().unwrap(),
    );
    let all_shown = Arc::clone(&shown);
    std::thread::spawn(move || {
        let mut buffer = [0; 1 << 16];
        while let Ok(length @ 1..) = screen.read(&mut buffer) {
            all_shown
                .lock()
                .push_str(&String::from_utf8_lossy(&buffer[..length]));
        }
    });
    let await_text = |text: &str| {
        eventually(&format!("it shows {text:?}"), || {
            shown.lock().contains(text).then_some(())
        })
    };
    let echoes = || {
        tcgetattr(&terminal)
            .unwrap()
            .local_modes
            .contains(LocalModes::ECHO)
    };

    await_text("q quit");
    assert!(!echoes());
    keyboard.write_all(b"/watched\r\x1b[C").unwrap();
    await_text("0 to 0 of 0 with \"watched\"");
    await_text("UPTIME▾");
    let jvm = Launch::incident("watched", "").start();
    await_text("1 to 1 of 1 with \"watched\"");
    jvm.freeze();
    await_text("watched: frozen for");
    keyboard.write_all(b"q").unwrap();
    await_text("\x1b[?1049l");
    eventually("it has given the terminal back", || echoes().then_some(()));
}
