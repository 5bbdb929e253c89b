//! How a command ends, and how it tells the user what went wrong.

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

use crate::model::Snapshot;
use crate::model::names::printable;

/// An error is printed and ends the program with status 1.
pub type Outcome = Result<ExitCode, Box<dyn Error>>;

pub fn complain(message: impl std::fmt::Display) {
    // There is nowhere left to report a closed standard error.
    let _ = writeln!(io::stderr(), "error: {}", printable(&message.to_string()));
}

pub fn warn_of_unmatched(snapshot: &Snapshot) {
    for warning in snapshot.matches.warnings() {
        let _ = writeln!(io::stderr(), "warning: {warning}");
    }
}
