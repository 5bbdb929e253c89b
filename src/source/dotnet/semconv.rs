//! Maps the `dotnet_*` families to the `dotnet.*` metrics of OpenTelemetry's semantic conventions.

use std::sync::LazyLock;

use super::families::*;
use crate::model::{Attributes, Convention, Family, Form, Instrument, Translation};

/// Each family with its instrument's name and unit.
#[rustfmt::skip]
static INSTRUMENTS: [(&Family, &str, &str); 19] = [
    (&COLLECTIONS, "dotnet.gc.collections", "{collection}"),
    (&ALLOCATED, "dotnet.gc.heap.total_allocated", "By"),
    (&COMMITTED, "dotnet.gc.last_collection.memory.committed_size", "By"),
    (&HEAP_SIZE, "dotnet.gc.last_collection.heap.size", "By"),
    (&FRAGMENTATION, "dotnet.gc.last_collection.heap.fragmentation.size", "By"),
    (&PAUSE_TIME, "dotnet.gc.pause.time", "s"),
    (&IL_BYTES, "dotnet.jit.compiled_il.size", "By"),
    (&METHODS, "dotnet.jit.compiled_methods", "{method}"),
    (&JIT_TIME, "dotnet.jit.compilation.time", "s"),
    (&CONTENTIONS, "dotnet.monitor.lock_contentions", "{contention}"),
    (&POOL_THREADS, "dotnet.thread_pool.thread.count", "{thread}"),
    (&WORK_ITEMS, "dotnet.thread_pool.work_item.count", "{work_item}"),
    (&QUEUE_LENGTH, "dotnet.thread_pool.queue.length", "{work_item}"),
    (&TIMERS, "dotnet.timer.count", "{timer}"),
    (&ASSEMBLIES, "dotnet.assembly.count", "{assembly}"),
    (&EXCEPTIONS, "dotnet.exceptions", "{exception}"),
    (&PROCESSORS, "dotnet.process.cpu.count", "{cpu}"),
    (&CPU_TIME, "dotnet.process.cpu.time", "s"),
    (&WORKING_SET, "dotnet.process.memory.working_set", "By"),
];

static DESCRIBED: LazyLock<[Instrument; 19]> = LazyLock::new(|| {
    INSTRUMENTS.map(|(family, name, unit)| Instrument {
        name,
        unit,
        description: family.help(),
    })
});

pub fn list() -> Vec<Convention> {
    let conventions = INSTRUMENTS
        .iter()
        .zip(&*DESCRIBED)
        .map(|(&(family, ..), instrument)| Convention {
            family,
            form: Form::Translated(Translation {
                relabel,
                ..Translation::new(instrument)
            }),
        });
    conventions.collect()
}

fn relabel(name: &str, value: &str) -> Option<Attributes> {
    let attribute = match name {
        "gc_heap_generation" => "gc.heap.generation",
        "cpu_mode" => "cpu.mode",
        _ => return None,
    };
    Some(vec![(attribute, value.into())])
}
