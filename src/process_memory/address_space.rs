//! Addresses in another process, where its bytes come from, and the ways in which a read can fail.

use std::fmt;
use std::ops::Add;

use crate::model::{Problem, Reason};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl Address {
    /// Returns `None` for a null pointer.
    pub fn non_null(self) -> Option<Self> {
        (self.0 != 0).then_some(self)
    }

    /// The address of an item of the array that begins here.
    #[must_use]
    pub fn item(self, index: u64, size: u64) -> Self {
        self + index.wrapping_mul(size)
    }
}

/// The process chooses both terms, so the sum wraps. Reading there then fails as at any wrong address.
impl Add<u64> for Address {
    type Output = Self;

    fn add(self, offset: u64) -> Self {
        Self(self.0.wrapping_add(offset))
    }
}

/// Stands for the process's executable where a library's file name is asked for.
pub const EXECUTABLE: &str = "";

/// A process's memory, or a stand-in for it in tests.
pub trait AddressSpace: Send + Sync {
    /// Fills all of `buffer`.
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault>;

    /// Where the library with this file name is loaded.
    fn library_base(&self, file_name: &str) -> Result<Address, Fault>;

    /// How far each of these symbols, which the library does not export, lies from its base. They are
    /// only in its file, so a library that was stripped or replaced has none.
    fn private_symbols(&self, file_name: &str, names: &[&str]) -> Vec<Option<u64>>;

    /// The most bytes to read around a value, in case its neighbours are wanted next.
    fn read_ahead(&self) -> usize {
        usize::MAX
    }
}

/// Why a value is withheld.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The process has ended, or runs another program.
    Ended,
    /// The runtime has not finished starting.
    Starting,
    Unreadable,
    /// The work has used up its reads.
    TooLong,
    /// The runtime does not describe this, so its layout is unknown.
    Missing(&'static str),
    /// This did not pass its check.
    Invalid(&'static str),
    /// The objects changed during each attempt.
    Unsteady,
    /// A garbage collection kept moving the objects for as long as we could wait.
    Collecting,
}

impl Fault {
    /// Whether any further read in the same piece of work would fail as well.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Ended | Self::TooLong)
    }

    /// `what` is the part of the runtime whose series are lost. `remedy` is for a fault that does not pass by itself.
    pub fn into_problem(self, what: &str, remedy: &'static str) -> Problem {
        let reason = match self {
            Self::Collecting | Self::Unsteady => {
                return Problem::new(
                    Reason::Collecting,
                    "some series are withheld, since their objects moved or changed while they were read",
                    "nothing to do, unless it lasts: then look for long or constant garbage collections",
                );
            }
            Self::Missing(_) => Reason::UnknownVersion,
            Self::TooLong => Reason::TooLarge,
            _ => Reason::Unstable,
        };
        Problem::new(reason, format!("cannot read {what}: {self}"), remedy)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ended => write!(f, "the process has ended"),
            Self::Starting => write!(f, "the runtime is still starting"),
            Self::Unreadable => write!(f, "a pointer leads to memory that cannot be read"),
            Self::TooLong => write!(f, "it takes more reads than the exporter allows"),
            Self::Missing(name) => write!(f, "this build has no {name}"),
            Self::Invalid(what) => write!(f, "{what} does not look as it should"),
            Self::Unsteady => write!(f, "it changed during each attempt to read it"),
            Self::Collecting => write!(f, "the garbage collector is moving objects"),
        }
    }
}

/// `what` is a noun, such as "the list of threads".
pub fn check(is_valid: bool, what: &'static str) -> Result<(), Fault> {
    is_valid.then_some(()).ok_or(Fault::Invalid(what))
}
