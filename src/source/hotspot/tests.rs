//! Generated files: what no capture holds, and what no JVM would write.

use proptest::collection::vec;
use proptest::prelude::*;

use super::layout::Table;
use super::*;
use crate::memory::ByteOrder;
use crate::model::Problem;
use crate::model::Reason;
use crate::source::RawValue;
use crate::source::testing::{Reading, mutations, seeded};

struct Builder {
    order: ByteOrder,
    bytes: Vec<u8>,
    count: i32,
}

impl Builder {
    fn new(order: ByteOrder) -> Self {
        let mut bytes = layout::MAGIC.to_vec();
        bytes.extend([u8::from(order == ByteOrder::Little), 2, 0, 1]);
        bytes.resize(32, 0);
        Self {
            order,
            bytes,
            count: 0,
        }
    }

    /// From lines of `name=1` and `name=text`, with the usual frequency unless they set one.
    fn of(lines: &str) -> Self {
        let mut builder = Self::new(ByteOrder::Little);
        let lines = lines.lines().chain(["sun.os.hrt.frequency=1000000000"]);
        for (name, value) in lines.filter_map(|line| line.trim().split_once('=')) {
            let name = name.replace("gen.", "sun.gc.generation.");
            let name = name.replace("col.", "sun.gc.collector.");
            match value.parse::<i64>() {
                Ok(number) => builder.entry(&name, b'J', 1, false, &[number.to_le_bytes().into()]),
                Err(_) => {
                    let text: Vec<_> = value.bytes().chain([0]).map(|byte| vec![byte]).collect();
                    builder.entry(&name, b'B', 5, true, &text);
                }
            }
        }
        builder
    }

    /// Each element is given least significant byte first.
    fn entry(&mut self, name: &str, letter: u8, units: u8, is_vector: bool, elements: &[Vec<u8>]) {
        let data_offset = (20 + name.len() + 1).next_multiple_of(elements[0].len());
        let length = (data_offset + elements.concat().len()).next_multiple_of(8);
        let start = self.bytes.len();
        for field in [length, 20, if is_vector { elements.len() } else { 0 }] {
            self.push(&(field as i32).to_le_bytes());
        }
        self.bytes.extend([letter, 0, units, 3]);
        self.push(&(data_offset as i32).to_le_bytes());
        self.bytes.extend(name.bytes());
        self.bytes.resize(start + data_offset, 0);
        elements.iter().for_each(|element| self.push(element));
        self.bytes.resize(start + length, 0);
        self.count += 1;
    }

    fn push(&mut self, little_endian: &[u8]) {
        match self.order {
            ByteOrder::Little => self.bytes.extend(little_endian),
            ByteOrder::Big => self.bytes.extend(little_endian.iter().rev()),
        }
    }

    fn finish(mut self) -> Vec<u8> {
        for (offset, value) in [(8, self.bytes.len() as i32), (24, 32), (28, self.count)] {
            self.bytes[offset..offset + 4].copy_from_slice(&match self.order {
                ByteOrder::Little => value.to_le_bytes(),
                ByteOrder::Big => value.to_be_bytes(),
            });
        }
        self.bytes
    }
}

fn read(bytes: &[u8]) -> Result<Reading, Problem> {
    Reading::of(&source(std::iter::empty()), bytes, None)
}

#[track_caller]
fn check(lines: &str, expected: &[(&str, Option<f64>)]) {
    let reading = read(&Builder::of(lines).finish()).unwrap();
    for &(series, value) in expected {
        assert_eq!(
            reading.get(series),
            value,
            "{series} in {:#?}",
            reading.values
        );
    }
}

/// An element of the type `letter`, as bytes and as it should read back.
fn element(letter: u8, bits: u64) -> (Vec<u8>, RawValue) {
    let small = f32::from(bits as i16) / 8.0;
    let (size, bits, value) = match letter {
        b'Z' => (1, bits & 1, RawValue::Bool(bits & 1 == 1)),
        b'B' => (1, bits, RawValue::Int((bits as i8).into())),
        b'C' => (2, bits, RawValue::Int((bits as u16).into())),
        b'S' => (2, bits, RawValue::Int((bits as i16).into())),
        b'I' => (4, bits, RawValue::Int((bits as i32).into())),
        b'J' => (8, bits, RawValue::Int(bits as i64)),
        b'F' => (4, small.to_bits().into(), RawValue::Single(small)),
        _ => (8, (bits as f64).to_bits(), RawValue::Double(bits as f64)),
    };
    (bits.to_le_bytes()[..size].into(), value)
}

const CAPTURE: &[u8] = include_bytes!("../../../tests/fixtures/hotspot/jdk17-g1.bin");

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_type_reads_back_in_both_byte_orders(
        order in prop_oneof![Just(ByteOrder::Little), Just(ByteOrder::Big)],
        entries in vec((0..8_usize, "[a-z.é]{0,40}", any::<bool>(), vec(any::<u64>(), 1..6)), 1..30),
    ) {
        let mut builder = Builder::new(order);
        let mut expected = Vec::new();
        for (number, (letter, name, is_vector, mut bits)) in entries.into_iter().enumerate() {
            let (letter, name) = (b"ZBCSIJFD"[letter], format!("{number:02}{name}"));
            bits.truncate(if is_vector { bits.len() } else { 1 });
            let (bytes, mut values): (Vec<_>, Vec<_>) = bits.iter().map(|&it| element(letter, it)).unzip();
            builder.entry(&name, letter, 1, is_vector, &bytes);
            expected.push((name, if is_vector { Some(RawValue::Vector(values)) } else { values.pop() }));
        }
        let inventory = inventory::list(Table::parse(&builder.finish()).unwrap());
        prop_assert_eq!(inventory.problems, []);
        let found: Vec<_> = inventory.items.into_iter().map(|item| (item.name, item.value)).collect();
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn any_mutation_gives_a_result_or_an_error_with_its_offset(bytes in mutations(&CAPTURE[..12_400])) {
        let raw = Table::parse(&bytes).map(inventory::list);
        match read(&bytes) {
            Ok(reading) => {
                prop_assert!(raw.is_ok());
                let exported = format!("{:?}", reading.values);
                prop_assert!(!exported.contains("EXAMPLE"), "{}", exported);
            }
            Err(problem) => prop_assert!(problem.cause.starts_with("offset "), "{}", problem),
        }
    }
}

#[test]
fn each_fault_has_its_reason_and_offset() {
    let patched = |offset: usize, bytes: &[u8]| {
        let mut file = CAPTURE.to_vec();
        file[offset..offset + bytes.len()].copy_from_slice(bytes);
        file
    };
    for (file, reason, offset) in [
        (vec![], Reason::NotReady, 0),
        (vec![0; 32_768], Reason::NotReady, 0),
        (patched(7, &[0]), Reason::NotReady, 7),
        (patched(0, b"ELF"), Reason::UnknownFormat, 0),
        (patched(5, &[1, 0, 0]), Reason::UnknownVersion, 5),
        (patched(4, &[2]), Reason::Corrupt, 4),
        (patched(8, &[0xff; 4]), Reason::Corrupt, 8),
        (patched(8, &[0, 0, 0, 0x40]), Reason::TooLarge, 0),
        (patched(32, &[0; 4]), Reason::Corrupt, 32),
        (CAPTURE[..20].into(), Reason::Truncated, 20),
        (CAPTURE[..9000].into(), Reason::Truncated, 9000),
    ] {
        let problem = read(&file).unwrap_err();
        assert_eq!(problem.reason, reason, "{problem}");
        assert!(
            problem.cause.starts_with(&format!("offset {offset} ")),
            "{problem}"
        );
    }
}

#[test]
fn a_bad_entry_costs_only_itself_and_valueless_types_are_skipped() {
    let mut builder = Builder::new(ByteOrder::Little);
    let value = [7_i64.to_le_bytes().to_vec()];
    builder.entry("java.threads.live", b'?', 1, false, &value);
    builder.entry("object", b'L', 1, false, &value);
    builder.entry("java.threads.daemon", b'J', 1, false, &value);
    let reading = read(&builder.finish()).unwrap();
    assert_eq!(reading.get("jvm_threads_current"), None);
    assert_eq!(reading.get("jvm_threads_daemon"), Some(7.0));
    assert_eq!(reading.reasons, [Reason::Corrupt]);
}

#[test]
fn an_entry_that_is_being_appended_is_no_corruption() {
    let mut builder = Builder::of("java.threads.live=3");
    builder.bytes.extend([0; 48]);
    builder.count += 1;
    let reading = read(&builder.finish()).unwrap();
    assert_eq!(reading.get("jvm_threads_current"), Some(3.0));
    assert_eq!(reading.reasons, [Reason::NotReady]);
}

#[test]
fn jdk_7_has_microsecond_ticks_and_a_permanent_generation_outside_the_heap() {
    check(
        "sun.os.hrt.frequency=1000000
         sun.os.hrt.ticks=9000000
         java.property.java.version=1.7.0_80
         java.property.java.vm.vendor=Sun
         sun.rt.internalVersion=VM (24.80-b11) for linux-amd64 JRE (1.7.0_80-b15), built on x
         sun.rt.safepointTime=3000000
         sun.rt.safepointSyncTime=1000000
         sun.gc.policy.name=ParScav:MSC
         gen.0.space.0.used=1
         gen.0.space.1.used=2
         gen.0.space.2.used=0
         gen.1.space.0.used=4
         gen.2.name=perm
         gen.2.space.0.used=80
         col.0.invocations=2
         col.0.time=500000",
        &[
            ("jvm_memory_used_bytes{heap}", Some(7.0)),
            ("jvm_memory_pool_used_bytes{PS Perm Gen}", Some(80.0)),
            ("jvm_memory_pool_max_bytes{Metaspace}", None),
            ("jvm_gc_collection_seconds_sum{PS Scavenge}", Some(0.5)),
            ("jvm_safepoint_stopped_seconds_total", Some(3.0)),
            ("jvm_runtime_info{Sun,1.7.0_80-b15}", Some(1.0)),
        ],
    );
}

#[test]
fn a_pause_under_way_is_timed_and_not_yet_counted() {
    check(
        "sun.gc.policy.name=ParNew:CMS
         sun.os.hrt.ticks=9000000000
         sun.gc.cause=CMS Final Remark
         sun.gc.lastCause=No GC
         col.1.invocations=1
         col.1.time=1000000000
         col.1.lastEntryTime=1000000000
         col.1.lastExitTime=2000000000
         col.2.invocations=6
         col.2.time=500000000
         col.2.lastEntryTime=6500000000
         col.2.lastExitTime=5000000000",
        &[
            (
                "jvm_gc_collection_seconds_count{ConcurrentMarkSweep}",
                Some(3.0),
            ),
            (
                "jvm_gc_collection_seconds_sum{ConcurrentMarkSweep}",
                Some(1.5),
            ),
            (
                "jvm_gc_pause_in_progress_seconds{ConcurrentMarkSweep}",
                Some(2.5),
            ),
            ("jvm_gc_last_cause_info{CMS Final Remark}", Some(1.0)),
        ],
    );
}

#[test]
fn what_no_collection_has_written_is_absent() {
    let fresh = "sun.gc.policy.name=Copy:MSC
         gen.0.space.0.used=0
         gen.0.space.1.used=0
         gen.0.space.2.used=0
         gen.1.space.0.used=0
         col.0.invocations=0
         col.0.time=0
         sun.gc.metaspace.used=800000
         sun.threads.total_gc_cpu_time=0";
    check(
        fresh,
        &[
            ("jvm_memory_used_bytes{heap}", None),
            ("jvm_memory_pool_used_bytes{Eden Space}", None),
            ("jvm_memory_pool_used_bytes{Metaspace}", None),
            ("jvm_gc_cpu_seconds_total", None),
            ("jvm_gc_collection_seconds_count{Copy}", Some(0.0)),
        ],
    );
    check(
        &format!("sun.gc.policy.name=GarbageFirst\ngen.0.space.0.used=1024\n{fresh}"),
        &[
            ("jvm_memory_used_bytes{heap}", Some(1024.0)),
            ("jvm_memory_pool_used_bytes{G1 Old Gen}", None),
        ],
    );
}

#[test]
fn a_native_image_is_not_taken_for_the_serial_collector() {
    check(
        "com.oracle.svm.processCPUTime=1
         sun.gc.policy.name=Copy:MSC
         gen.0.space.0.used=1
         gen.0.space.1.used=2
         gen.0.space.2.used=4
         gen.0.space.3.used=8
         gen.1.space.4.used=16
         col.0.invocations=5
         col.0.time=1",
        &[
            ("jvm_memory_used_bytes{heap}", Some(31.0)),
            ("jvm_memory_max_bytes{heap}", None),
            (
                "jvm_gc_collection_seconds_count{young generation scavenger}",
                Some(5.0),
            ),
            (
                "jvm_gc_pause_in_progress_seconds{young generation scavenger}",
                None,
            ),
        ],
    );
}

#[test]
fn an_unknown_collector_is_named_and_not_guessed_at() {
    let file = Builder::of("sun.gc.policy.name=New\ngen.1.space.0.used=5\njava.threads.live=2");
    let reading = read(&file.finish()).unwrap();
    assert_eq!(reading.reasons, [Reason::UnknownCollector]);
    assert_eq!(
        reading.values.keys().collect::<Vec<_>>(),
        ["jvm_threads_current"]
    );
}

#[test]
fn sizes_that_the_jvm_publishes_wrongly_are_absent() {
    check(
        "gen.1.name=Heap
         gen.1.space.0.initCapacity=0
         gen.1.space.0.capacity=4096
         java.rt.vmFlags=
         java.rt.vmArgs=-XX:MaxMetaspaceSize=97m
         sun.gc.metaspace.used=1
         sun.gc.compressedclassspace.maxCapacity=1073741824",
        &[
            ("jvm_memory_committed_bytes{heap}", Some(4096.0)),
            ("jvm_memory_init_bytes{heap}", None),
            ("jvm_memory_pool_max_bytes{Metaspace}", Some(101_711_872.0)),
            ("jvm_memory_pool_max_bytes{Compressed Class Space}", None),
        ],
    );
}
