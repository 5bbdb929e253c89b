//! The status page: the list of targets, and a page for each.
//!
//! The server renders everything, and the template escapes every value. `live.js` only fetches the page again
//! and shows times in the reader's zone. Every link is relative, so that the pages work behind a path prefix.

mod layout;
mod parts;
mod plot;
mod target_list;
mod target_page;

pub use self::target_list::{ListOptions, render as render_list};
pub use self::target_page::render as render_target;

pub const SCRIPT: &str = include_str!("live.js");
