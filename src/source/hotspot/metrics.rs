//! Builds a JVM's schema, and holds the table of series that are plain sums of counters.

use super::collector::Collector;
use super::counters::{BEGIN_TIME, Counters};
use super::families::*;
use super::{activity, after_gc, command_line, gc, memory, pauses};
use crate::memory::ByteOrder;
use crate::model::{
    Family, Number, Problem, ReaderInfo, Reason, RuntimeName, Schema, label, names,
};
use crate::source::Writer;
use crate::source::process::START_TIME;

/// A series that is the sum of some counters. It is absent if one of them is.
struct SummedSeries {
    family: &'static Family,
    label: Option<(&'static str, &'static str)>,
    counters: &'static [&'static str],
    unit: RawUnit,
}

/// The unit that a counter really has. The file declares a wrong unit for many.
#[derive(Clone, Copy)]
enum RawUnit {
    AsExported,
    Ticks,
    Nanoseconds,
}

const fn count(family: &'static Family, counters: &'static [&'static str]) -> SummedSeries {
    SummedSeries {
        family,
        label: None,
        counters,
        unit: RawUnit::AsExported,
    }
}

const fn ticks(family: &'static Family, counters: &'static [&'static str]) -> SummedSeries {
    SummedSeries {
        unit: RawUnit::Ticks,
        ..count(family, counters)
    }
}

const LOADED: &[&str] = &["java.cls.loadedClasses", "java.cls.sharedLoadedClasses"];
const UNLOADED: &[&str] = &["java.cls.unloadedClasses", "java.cls.sharedUnloadedClasses"];

#[rustfmt::skip]
static PLAIN: &[SummedSeries] = &[
    count(&THREADS, &["java.threads.live"]),
    count(&THREADS_DAEMON, &["java.threads.daemon"]),
    count(&THREADS_PEAK, &["java.threads.livePeak"]),
    count(&THREADS_STARTED, &["java.threads.started"]),
    count(&MONITOR_CONTENTIONS, &["sun.rt._sync_ContendedLockAttempts"]),
    count(&CLASSES_LOADED, LOADED),
    count(&CLASSES_UNLOADED, UNLOADED),
    count(&CLASSES_INITIALIZED, &["sun.cls.initializedClasses"]),
    count(&CLASS_BYTES_LOADED, &["sun.cls.loadedBytes", "sun.cls.sharedLoadedBytes"]),
    count(&CLASS_BYTES_UNLOADED, &["sun.cls.unloadedBytes", "sun.cls.sharedUnloadedBytes"]),
    ticks(&CLASS_LOADING_TIME, &["sun.cls.time"]),
    ticks(&COMPILATION_TIME, &["java.ci.totalTime"]),
    SummedSeries { label: Some(("kind", "standard")), ..count(&COMPILATIONS, &["sun.ci.standardCompiles"]) },
    SummedSeries { label: Some(("kind", "osr")), ..count(&COMPILATIONS, &["sun.ci.osrCompiles"]) },
    count(&COMPILATION_BAILOUTS, &["sun.ci.totalBailouts"]),
    count(&COMPILATION_INVALIDATIONS, &["sun.ci.totalInvalidates"]),
    count(&COMPILED_BYTECODE, &["sun.ci.standardBytes", "sun.ci.osrBytes"]),
    count(&COMPILED_CODE, &["sun.ci.nmethodSize"]),
    count(&SAFEPOINTS, &["sun.rt.safepoints"]),
    ticks(&SAFEPOINT_SYNC, &["sun.rt.safepointSyncTime"]),
    SummedSeries { unit: RawUnit::Nanoseconds, ..count(&VM_THREAD_CPU, &["sun.threads.cpu_time.vm"]) },
];

pub fn schema(counters: &Counters<'_>, writer: Writer) -> Schema {
    let mut schema = counters.unrecorded(|| Schema {
        info: ReaderInfo {
            program: program(counters),
            version: runtime_version(counters),
            runtime: runtime_name(counters).map(RuntimeName::intern),
            started: counters
                .constant(BEGIN_TIME)
                .map(|millis| millis as f64 / 1000.0),
            ..ReaderInfo::default()
        },
        life: counters.constant(BEGIN_TIME).unwrap_or(0),
        problems: counters.table.problems.clone(),
        ..Schema::default()
    });
    let prologue = counters.table.prologue;
    counters.depend_on((prologue.overflow > 0, prologue.order == ByteOrder::Little));
    for plain in PLAIN.iter().chain(&stopped_time(counters)) {
        define_plain(&mut schema, counters, plain);
    }
    define_loaded_classes(&mut schema, counters);
    define_runtime(&mut schema, counters);

    let overflow = counters.table.prologue.overflow;
    if overflow > 0 {
        schema.problems.push(Problem::new(
            Reason::Overflow,
            format!("overflow: {overflow} bytes of counters did not fit in the JVM's file"),
            "at its next restart, give it a larger -XX:PerfDataMemorySize, such as 128k",
        ));
    }
    let collector = Collector::recognise(counters);
    let collectors = collector
        .map(|it| pauses::all(counters, it))
        .unwrap_or_default();
    pauses::define_safepoints(&mut schema, counters, collectors.clone());
    schema.activity = Some(activity::describe(collectors));
    match collector {
        Some(collector) => {
            memory::define(&mut schema, counters, collector);
            gc::define(&mut schema, counters, collector);
            if writer != Writer::Saved {
                after_gc::define(&mut schema, counters, collector);
            }
        }
        // The counters that identify the collector may be missing, which is reported already.
        None if !schema.problems.is_empty() => {}
        None => schema.problems.push(Problem::new(
            Reason::UnknownCollector,
            "the garbage collector is not recognised, so there are no heap or GC series",
            "report the JVM's version and its collector",
        )),
    }
    schema
}

fn define_plain(schema: &mut Schema, counters: &Counters<'_>, plain: &SummedSeries) -> Option<()> {
    let ids = counters.ids(plain.counters)?;
    let per_second = match plain.unit {
        RawUnit::AsExported => None,
        RawUnit::Ticks => Some(counters.frequency()?),
        RawUnit::Nanoseconds => Some(1e9),
    };
    let labels = Vec::from_iter(plain.label.map(|(name, value)| label(name, value)));
    schema.define(plain.family, labels, move |row| {
        let sum = row.sum(&ids)?;
        Some(per_second.map_or(Number::Int(sum), |rate| Number::Float(sum as f64 / rate)))
    });
    Some(())
}

fn stopped_time(counters: &Counters<'_>) -> Option<SummedSeries> {
    let terms: &[&str] = match pauses::counts_sync_separately(counters)? {
        true => &["sun.rt.safepointTime", "sun.rt.safepointSyncTime"],
        false => &["sun.rt.safepointTime"],
    };
    Some(ticks(&SAFEPOINT_STOPPED, terms))
}

fn define_loaded_classes(schema: &mut Schema, counters: &Counters<'_>) -> Option<()> {
    let (loaded, unloaded) = (counters.ids(LOADED)?, counters.ids(UNLOADED)?);
    schema.define(&CLASSES, [], move |row| {
        row.sum(&loaded)?.checked_sub(row.sum(&unloaded)?)
    });
    Some(())
}

fn define_runtime(schema: &mut Schema, counters: &Counters<'_>) {
    if let Some(started) = counters.id("sun.rt.vmInitDoneTime") {
        schema.define(&START_TIME, [], move |row| {
            Some(row.positive(started)? as f64 / 1000.0)
        });
    }
    let vendor = counters.string("java.property.java.vm.vendor");
    if let Some((vendor, version)) = vendor.zip(schema.info.version.clone()) {
        let labels = [
            label("vendor", vendor.into_owned()),
            label("version", version),
        ];
        schema.define(&CURRENT.runtime, labels, |_| Some(1));
    }
}

fn program(counters: &Counters<'_>) -> Option<String> {
    let class_path = counters.string("java.property.java.class.path");
    let command = counters.string("sun.rt.javaCommand")?;
    command_line::program_of_command(&command, class_path.as_deref())
}

fn runtime_name(counters: &Counters<'_>) -> Option<RuntimeName> {
    let [vendor, machine, build] = ["vendor", "name", "version"]
        .map(|it| counters.string(&format!("java.property.java.vm.{it}")));
    let machine = machine?;
    // `java.runtime.name` is not in the file, but follows from the VM's name.
    let name = match machine.split(' ').next()? {
        "OpenJDK" => "OpenJDK Runtime Environment",
        "Java" => "Java(TM) SE Runtime Environment",
        _ => &machine,
    };
    let short = |text: &str| names::shorten(text).to_owned();
    Some(RuntimeName {
        name: short(name),
        version: runtime_version(counters).map(|it| short(&it)),
        description: vendor
            .zip(build)
            .map(|(vendor, build)| short(&format!("{vendor} {machine} {build}"))),
    })
}

/// What the JVM gives as `java.runtime.version`.
fn runtime_version(counters: &Counters<'_>) -> Option<String> {
    if counters.release()? >= 9 {
        return Some(counters.string("java.property.java.vm.version")?.into());
    }
    // "... for linux-amd64 JRE (1.8.0_472-b08), built on ..."
    let from_banner = counters
        .string("sun.rt.internalVersion")
        .and_then(|banner| {
            let (before, _) = banner.split_once("), built on")?;
            Some(before.rsplit_once('(')?.1.to_owned())
        });
    from_banner.or_else(|| Some(counters.string("java.property.java.version")?.into()))
}
