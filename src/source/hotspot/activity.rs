//! Maps the JVM's threads to the states of the tick ring.

use std::sync::Arc;

use super::pauses::{self, Pauses};
use crate::model::Activity;

const STATES: &[&str] = &["gc", "compiler", "application", "vm", "idle"];
const GC: usize = 0;
const COMPILER: usize = 1;
const APPLICATION: usize = 2;
const VM: usize = 3;

/// The name prefixes of the JVM's own threads, by state. The kernel cuts a name at 15 bytes.
#[rustfmt::skip]
const THREADS: &[(usize, &[&str])] = &[
    (GC, &[
        "GC Thread#", "ParGC Thread#", "GC task thread#", "Gang worker#", "G1 ", "Shenandoah ",
        "CMS ", "Concurrent Mark", "StringDedup", "String Deduplic", "StrDedup",
        "ZWorker", "ZDriver", "ZDirector", "ZStat", "ZUncommitter", "ZUnmapper",
        "XWorker", "XDriver", "XDirector", "XStat", "XUncommitter", "XUnmapper",
    ]),
    (COMPILER, &["C1 CompilerThre", "C2 CompilerThre", "JVMCI Compiler", "JVMCI-native Co"]),
    (VM, &[
        "VM Thread", "VM Periodic Tas", "Service Thread", "Sweeper thread", "Monitor Deflati",
        "RuntimeWorker#",
    ]),
];

pub fn describe(collectors: Vec<Pauses>) -> Activity {
    let stamps = collectors.iter().filter_map(|it| it.entry_and_exit);
    Activity {
        states: STATES,
        state_of_thread,
        watched: stamps.flat_map(<[_; 2]>::from).collect(),
        is_paused: Arc::new(move |row| pauses::is_any_under_way(&collectors, row)),
    }
}

fn state_of_thread(name: &[u8]) -> usize {
    let starts = |start: &&str| name.starts_with(start.as_bytes());
    let known = THREADS.iter().find(|(_, names)| names.iter().any(starts));
    known.map_or(APPLICATION, |&(state, _)| state)
}
