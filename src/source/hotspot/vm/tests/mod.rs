//! The walkers on captures of real JVMs, whole and damaged.

mod recording;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use proptest::prelude::*;

use super::capture::{CAPTURES, Capture, FakeMemory, fuzz, readers};
use super::class_search::{ClassSearch, FoundClass};
use super::classes::Classes;
use super::code_heap::CodeHeap;
use super::object_access::ObjectAccess;
use super::static_search;
use super::tables::Tables;
use crate::model::{Problem, Reason, Row};
use crate::process_memory::{Address, AddressSpace, MemoryView};
use crate::source::ParsePermit;
use crate::source::hotspot::Names;
use crate::source::testing::{Reading, seeded};

fn read(space: &Arc<FakeMemory>) -> Result<Reading, Problem> {
    let ([_, mut reader], mut row) = (readers(space), Row::default());
    let mut schema = reader.read(&mut row, &mut ParsePermit::new(true))?.unwrap();
    if let Some(served) = Names::default().apply(&schema.series) {
        Arc::make_mut(&mut schema).series = Arc::new(served);
    }
    Ok(Reading::evaluate(&schema, &mut row))
}

/// What the JVM said before and after it was captured, for each series as `Reading` spells it.
fn truth(capture: &Capture) -> BTreeMap<String, [f64; 2]> {
    let path = recording::fixture(&format!("{}.mxbeans.txt", capture.name));
    let parse = |line: &str| {
        let [after, before, series] = Vec::from_iter(line.rsplitn(3, ' '))[..] else {
            panic!("{line}")
        };
        let (name, labels) = series.split_once('{').unwrap_or((series, ""));
        let labels = Vec::from_iter(labels.split('"').skip(1).step_by(2)).join(",");
        (
            format!("{name}{{{labels}}}").replace("{}", ""),
            [before, after].map(|it| it.parse().unwrap()),
        )
    };
    std::fs::read_to_string(path)
        .unwrap()
        .lines()
        .map(parse)
        .collect()
}

/// Returns the series that are false.
fn false_series(reading: &Reading, truth: &BTreeMap<String, [f64; 2]>) -> Vec<String> {
    let is_false = |(name, value): &(&String, &f64)| {
        // JMX cuts times to whole milliseconds.
        let slack = if name.contains("_seconds") && !name.contains("_count") {
            0.001
        } else {
            0.0
        };
        let is_ours = [
            "jvm_gc_info",
            "shm_target",
            "jvm_threads_daemon_state",
            "jvm_buffer_pool_max",
        ]
        .iter()
        .any(|it| name.starts_with(it));
        !is_ours
            && !truth
                .get(*name)
                .is_some_and(|&[a, b]| (a.min(b)..=a.max(b) + slack).contains(*value))
    };
    reading
        .values
        .iter()
        .filter(is_false)
        .map(|(name, value)| format!("{name} {value}"))
        .collect()
}

#[test]
fn each_capture_gives_what_its_mxbeans_said() {
    for capture in &*CAPTURES {
        let (reading, truth) = (read(&FakeMemory::new(capture)).unwrap(), truth(capture));
        assert_eq!(false_series(&reading, &truth), [""; 0], "{}", capture.name);
        assert_eq!(reading.get("jvm_threads_deadlocked"), Some(6.0));
        assert_eq!(
            reading
                .values
                .keys()
                .filter(|it| it.starts_with("field"))
                .count(),
            9
        );
        // JDK 8's Metaspace needs the library's file, which a capture lacks.
        let expected = Vec::from_iter(
            capture
                .name
                .starts_with("jdk8")
                .then_some(Reason::UnknownVersion),
        );
        assert_eq!(reading.reasons, expected, "{}", capture.name);
    }
}

/// For each kind of structure that no table describes, where its instances are and how long they are.
fn untabled_structures(space: &dyn AddressSpace) -> Vec<(Vec<Address>, u64)> {
    let memory = &MemoryView::new(space, 100_000);
    let tables = Tables::read(memory).unwrap();
    let statics = static_search::search(&tables, false).unwrap();
    let name_at = |address| {
        memory
            .pointer(address)
            .and_then(|it| memory.name(it))
            .unwrap_or_default()
    };
    let pools = statics
        .lists
        .iter()
        .find(|it| it.iter().any(|&it| name_at(it + 8) == "Metaspace"))
        .unwrap();
    let manages_pools = |&manager: &Address| {
        memory
            .pointer(manager + 8)
            .is_ok_and(|it| pools.contains(&it))
    };
    let managers = statics
        .lists
        .iter()
        .find(|it| it.iter().all(manages_pools))
        .unwrap();
    let is_record = |&it: &Address| memory.u32(it + 40) == Ok(pools.len() as u32);
    let records_of = |&manager: &Address| {
        Vec::from_iter(
            memory
                .pointers(manager + 144, 5)
                .unwrap()
                .into_iter()
                .filter(is_record),
        )
    };
    let manages_heap = |manager: &&Address| {
        memory
            .pointer(**manager + 8)
            .and_then(|it| memory.i32(it + 16))
            == Ok(1)
    };
    let collectors = Vec::from_iter(managers.iter().filter(manages_heap).copied());
    let records = collectors.iter().flat_map(records_of);
    let after_table = tables.offset("CodeHeap::_log2_segment_size").unwrap() + 8;
    let code_heaps = CodeHeap::list(&tables)
        .unwrap()
        .into_iter()
        .map(|it| it.address + after_table);
    let contexts = Vec::from_iter(
        statics
            .named
            .iter()
            .filter(|it| it.0.ends_with("class-space"))
            .map(|it| it.1),
    );
    let space_lists = contexts
        .iter()
        .map(|&it| memory.pointer(it + 8).unwrap())
        .collect();
    vec![
        (pools.clone(), 216),
        (collectors.clone(), 176),
        (records.collect(), 48),
        (code_heaps.collect(), 40),
        (space_lists, 56),
        (contexts, 16),
    ]
}

#[test]
fn a_jdk_with_one_more_field_loses_series_and_gains_no_false_one() {
    let mut faults = Vec::new();
    for capture in &*CAPTURES {
        let truth = truth(capture);
        for (kind, (instances, length)) in untabled_structures(&*FakeMemory::new(capture))
            .into_iter()
            .enumerate()
        {
            for (position, value) in (0..length).step_by(8).zip([0, 1, 4096].into_iter().cycle()) {
                let space = FakeMemory::new(capture);
                for &Address(start) in &instances {
                    space.write(start + position, value);
                    for offset in (position..length - 8).step_by(8) {
                        space.write(start + offset + 8, capture.word(start + offset));
                    }
                }
                let found = read(&space)
                    .map(|it| false_series(&it, &truth))
                    .unwrap_or_default();
                faults.extend(
                    found
                        .first()
                        .map(|it| format!("{} kind {kind} at {position}: {it}", capture.name)),
                );
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn circular_lists_and_huge_counts_cost_bounded_reads_and_only_their_own_series() {
    for capture in &*CAPTURES {
        let whole = FakeMemory::new(capture);
        let memory = &MemoryView::new(&*whole, 100_000);
        let tables = Tables::read(memory).unwrap();
        let classes = Classes::new(&tables).unwrap();
        let loader = tables.pointer("ClassLoaderDataGraph::_head").unwrap();
        let object = tables.pointer("vmClasses::_klasses[static_cast<int>(vmClassID::Object_klass_knum)] | SystemDictionary::_well_known_klasses[SystemDictionary::Object_klass_knum]").unwrap();
        let in_threads = match tables.pointer("Threads::_thread_list") {
            Ok(thread) => (
                thread + tables.offset("JavaThread::_next").unwrap(),
                thread.0,
            ),
            Err(_) => (
                tables
                    .pointer("ThreadsSMRSupport::_java_thread_list")
                    .unwrap(),
                u64::MAX,
            ),
        };
        for ((address, value), lost) in [
            (
                (
                    loader + tables.offset("ClassLoaderData::_next").unwrap(),
                    loader.0,
                ),
                "field{Truth.count}",
            ),
            (
                (object + (classes.offsets.loader - 8), object.0),
                "jvm_buffer_pool_used_bytes{direct}",
            ),
            (in_threads, "jvm_threads_deadlocked"),
        ] {
            let space = FakeMemory::new(capture);
            space.write(address.0, value);
            let reading = read(&space).unwrap();
            assert_eq!(false_series(&reading, &truth(capture)), [""; 0]);
            assert!(
                reading.get(lost).is_none() && reading.get("jvm_memory_used_bytes{heap}").is_some(),
                "{lost}"
            );
            assert!(
                !reading.reasons.is_empty() && space.reads.load(Relaxed) < 100_000,
                "{lost}"
            );
        }
    }
}

#[test]
fn no_object_is_read_during_a_pause() {
    for capture in &*CAPTURES {
        let space = FakeMemory::new(capture);
        let memory = &MemoryView::new(&*space, 100_000);
        let tables = Tables::read(memory).unwrap();
        let flag = tables.heap().unwrap()
            + tables
                .offset("CollectedHeap::_is_stw_gc_active | CollectedHeap::_is_gc_active")
                .unwrap();
        space.write(flag.0, capture.word(flag.0) | 1);
        let reading = read(&space).unwrap();
        let is_of_objects = |name: &&String| {
            [
                "field",
                "jvm_buffer",
                "jvm_threads_state",
                "jvm_threads_deadlocked",
                "jvm_memory_used_bytes{heap",
            ]
            .iter()
            .any(|it| name.starts_with(it))
        };
        assert_eq!(reading.values.keys().find(is_of_objects), None);
        assert!(
            reading
                .values
                .keys()
                .any(|it| it.starts_with("jvm_memory_pool_used_bytes{Code"))
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..seeded() })]

    #[test]
    fn damaged_memory_costs_bounded_reads_and_no_panic(bytes in proptest::collection::vec(any::<u8>(), 9..129)) {
        fuzz(&bytes);
    }
}

#[test]
fn an_ancestry_cannot_be_made_longer_a_class_at_a_time() {
    let capture = &CAPTURES[1];
    let space = FakeMemory::new(capture);
    let memory = &MemoryView::new(&*space, 1_000_000);
    let tables = Tables::read(memory).unwrap();
    let objects = ObjectAccess::new(&tables).unwrap();
    let (classes, mut search) = (&objects.layout.classes, ClassSearch::default());
    search
        .update(
            memory,
            (classes, &objects.loaders),
            &[classes.boot_loader],
            |_| true,
        )
        .unwrap();
    // The capture has the fields of only a few classes, so all take those of one that it has.
    let model = search
        .found
        .iter()
        .find(|it| it.name == "java/lang/Number")
        .unwrap()
        .address;
    let mut parent = model;
    let extend = |class: &&FoundClass| {
        for name in [
            "Klass::_layout_helper",
            "InstanceKlass::_constants",
            "InstanceKlass::_fields",
            "InstanceKlass::_java_fields_count",
        ] {
            let offset = tables.offset(name).unwrap() & !7;
            space.write(class.address.0 + offset, capture.word(model.0 + offset));
        }
        space.write(
            class.address.0 + tables.offset("Klass::_super").unwrap(),
            parent.0,
        );
        parent = class.address;
        classes.get(memory, class.address).is_ok()
    };
    // With `Object` and `Number`, that makes 64.
    let others = search
        .found
        .iter()
        .filter(|it| !["java/lang/Object", "java/lang/Number"].contains(&&*it.name));
    assert_eq!(others.take(100).take_while(extend).count(), 62);
}
