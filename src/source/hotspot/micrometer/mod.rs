//! The names that Micrometer, and so Spring Boot, gives a JVM's series.

mod aliases;
mod families;
mod longest_pause;
mod system_reader;

pub use self::aliases::aliases;
pub use self::families::{PROCESS_CPU, PROCESSORS, PROMOTED, families};
pub use self::system_reader::SystemReader;
