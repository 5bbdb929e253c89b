//! Maps the `jvm_*` families to the `jvm.*` metrics of OpenTelemetry's semantic conventions.

use super::collector::{action_of, is_outside_heap};
use super::families::*;
use super::micrometer::{PROCESS_CPU, PROCESSORS};
use crate::model::{Attributes, Convention, Form, Instrument, Translation};
use crate::source::process::CPU;

macro_rules! instruments {
    ($($static:ident = $name:literal $unit:literal $description:literal,)*) => {
        $(static $static: Instrument = Instrument { name: $name, unit: $unit, description: $description };)*
    };
}

instruments! {
    USED = "jvm.memory.used" "By" "Memory in use in a pool.",
    COMMITTED = "jvm.memory.committed" "By" "Memory committed to a pool.",
    LIMIT = "jvm.memory.limit" "By" "The most memory that a pool can get.",
    INIT = "jvm.memory.init" "By" "A pool's size at the start.",
    AFTER_GC = "jvm.memory.used_after_last_gc" "By" "Memory in use in a pool after its last collection.",
    GC_DURATION = "jvm.gc.duration" "s" "The length of each pause for a collection.",
    THREAD_COUNT = "jvm.thread.count" "{thread}" "Live platform threads.",
    BUFFER_MEMORY = "jvm.buffer.memory.used" "By" "Memory that a pool of buffers uses.",
    BUFFER_LIMIT = "jvm.buffer.memory.limit" "By" "The total capacity of a pool's buffers.",
    BUFFERS = "jvm.buffer.count" "{buffer}" "Buffers in a pool.",
    CLASS_LOADED = "jvm.class.loaded" "{class}" "Classes loaded since the JVM started.",
    CLASS_UNLOADED = "jvm.class.unloaded" "{class}" "Classes unloaded since the JVM started.",
    CLASS_COUNT = "jvm.class.count" "{class}" "Classes that are loaded now.",
    CPU_COUNT = "jvm.cpu.count" "{cpu}" "Processors that the JVM may use.",
    CPU_UTILIZATION = "jvm.cpu.recent_utilization" "1" "The share of those processors that the process has used lately.",
    CPU_TIME = "jvm.cpu.time" "s" "CPU time that the process has used.",
}

pub fn list() -> Vec<Convention> {
    let plain = |instrument| Translation {
        relabel,
        ..Translation::new(instrument)
    };
    let threads = |is_daemon: bool| Translation {
        bool_attribute: Some(("jvm.thread.daemon", is_daemon)),
        subtrahend: (!is_daemon).then_some(&THREADS_DAEMON),
        superseded_by: Some(&THREADS_STATE),
        ..Translation::new(&THREAD_COUNT)
    };
    let threads_by_state = |is_daemon: bool| Translation {
        relabel: |name, value| {
            (name == "state").then(|| vec![("jvm.thread.state", value.to_lowercase())])
        },
        subtrahend: (!is_daemon).then_some(&DAEMONS_STATE),
        superseded_by: None,
        ..threads(is_daemon)
    };
    let buffers = |instrument| Translation {
        relabel: |name, value| {
            (name == "pool").then(|| vec![("jvm.buffer.pool.name", value.into())])
        },
        ..Translation::new(instrument)
    };
    let (current, legacy) = (CURRENT.pool.all(), LEGACY.pool.all());
    let pools = [&USED, &COMMITTED, &LIMIT, &INIT].into_iter().enumerate();
    let pools = pools.flat_map(|(index, instrument)| {
        let unless_current = Translation {
            superseded_by: Some(current[index]),
            ..plain(instrument)
        };
        [
            (current[index], plain(instrument)),
            (legacy[index], unless_current),
        ]
    });
    let translated = [
        (&POOL_AFTER_COLLECTION, plain(&AFTER_GC)),
        (&GC_PAUSES, plain(&GC_DURATION)),
        (&THREADS_DAEMON, threads(true)),
        (&THREADS, threads(false)),
        (&DAEMONS_STATE, threads_by_state(true)),
        (&THREADS_STATE, threads_by_state(false)),
        (&BUFFER_USED, buffers(&BUFFER_MEMORY)),
        (&BUFFER_CAPACITY, buffers(&BUFFER_LIMIT)),
        (&BUFFER_COUNT, buffers(&BUFFERS)),
        (&CLASSES_LOADED, plain(&CLASS_LOADED)),
        (&CLASSES_UNLOADED, plain(&CLASS_UNLOADED)),
        (&CLASSES, plain(&CLASS_COUNT)),
        (&CPU, plain(&CPU_TIME)),
        (&PROCESSORS, plain(&CPU_COUNT)),
        (
            &PROCESS_CPU,
            Translation {
                stays_gauge: true,
                ..plain(&CPU_UTILIZATION)
            },
        ),
    ];
    let translated = pools
        .chain(translated)
        .map(|(family, it)| (family, Form::Translated(it)));
    let totals = [&CURRENT.heap, &LEGACY.heap].into_iter();
    let totals = totals
        .flat_map(|it| [&it.used, &it.committed, &it.init].map(|family| (family, Form::Omitted)));
    let forms = translated
        .chain(totals)
        .chain([&CPU, &PROCESSORS, &PROCESS_CPU].map(|it| (it, Form::Unchanged)));
    forms
        .map(|(family, form)| Convention { family, form })
        .collect()
}

fn relabel(name: &str, value: &str) -> Option<Attributes> {
    let (own, derived, meaning) = match name {
        "pool" if is_outside_heap(value) => ("jvm.memory.pool.name", "jvm.memory.type", "non_heap"),
        "pool" => ("jvm.memory.pool.name", "jvm.memory.type", "heap"),
        "gc" => ("jvm.gc.name", "jvm.gc.action", action_of(value)),
        _ => return None,
    };
    Some(vec![(own, value.into()), (derived, meaning.into())])
}
