//! Reads a JVM from its own memory.
//!
//! HotSpot exports tables that tell a debugger where its structures lie (`tables.rs`). A few things are in
//! no table. Their offsets are constants here, and what is found at them is checked against something
//! that is in a table, so an unknown JDK loses series and gains no false one.
//!
//! HotSpot's terms: a *Klass* is its record of a class, which never moves. The *mirror* is the class's
//! `java.lang.Class` object, which holds the static fields. A *handle* points to a slot that holds the
//! address of an object.

mod allocation;
mod attachment;
#[cfg(any(test, fuzzing))]
pub mod capture;
mod class_library;
mod class_search;
mod classes;
mod code_heap;
mod deadlocks;
mod field_listing;
mod field_path;
mod fields;
mod guard;
mod heap_spaces;
mod jvm;
mod managers;
mod metaspace;
mod metrics;
mod numbers;
mod object_access;
mod objects;
mod perf_block;
mod pools;
mod reader;
mod safepoint;
mod static_search;
mod tables;
#[cfg(test)]
mod tests;
mod thread_list;
mod thread_names;
mod thread_objects;
mod thread_states;
mod zgc;

pub use reader::JvmMemory;
