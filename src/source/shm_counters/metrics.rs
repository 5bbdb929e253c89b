//! Turns a region's records into series, under the names that the program gave them.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::hash::{Hash, Hasher};

use rustc_hash::FxHashMap;

use super::layout::{self, FamilyRecord, Records, Type};
use crate::memory::{AllocationGuard, ByteOrder, Cell, Primitive};
use crate::model::{
    Computation, CounterId, Definition, Distribution, Family, Kind, LabelText, Labels, Problem,
    ReaderInfo, Reason, Scale, Utf8Label, formula, keyed_hasher, label, render_published_labels,
};
use crate::source::region_format::Layout;
use crate::source::windows_counter::WindowsCounter;

crate::model::families! {
    FAMILIES:
    DROPPED = counter("shm_counters_dropped_series", "Series that the producer could not publish, since its region was full or they were invalid."),
    FREE_BYTES = gauge("shm_counters_free_bytes", "Room left in the producer's region."),
}

/// The series of one family share a definition, so each has its cells side by side in the row.
pub fn layout(
    records: &Records<'_>,
    copy: &[u8],
    lists_raw_counters: bool,
    guard: &mut AllocationGuard,
) -> Result<Layout, Problem> {
    let mut layout = Layout::default();
    describe(&mut layout, records, copy);
    let (list, mut closures) = (layout.schema.series_mut(), keyed_hasher());
    (records.header.capacity - records.header.used).hash(&mut closures);
    let bases = bases(records);
    let included_bases: HashSet<_> = bases.values().collect();
    let (mut definitions, mut labels) = (FxHashMap::default(), String::new());
    for (index, series) in records.series.iter().enumerate() {
        let record = &records.families[series.family];
        let base = bases.get(&index).map(|&base| &records.series[base]);
        let is_spare = included_bases.contains(&index);
        let variant = (series.family, base.is_some(), is_spare);
        let definition = match definitions.entry(variant) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(place) => {
                let mut definition = define(record, base.is_some());
                definition.is_spare = is_spare;
                definition.utf8_labels = Utf8Label::among(series.labels().map(|it| it.0)).into();
                if lists_raw_counters && matches!(record.kind, Type::Windows(_)) {
                    definition.set_raw(super::inventory::name(record), &[CounterId(0)]);
                }
                hash_formula(record, &mut closures);
                guard.allow(definition.heap_bytes())?;
                *place.insert(list.add_definition(definition))
            }
        };
        labels.clear();
        render_published_labels(
            &mut labels,
            series.labels(),
            list.definitions[definition].family.kind(),
        );
        let first_counter = layout.cells.next_position();
        for it in [series].into_iter().chain(base) {
            for cell in records.families[it.family].cells(it.offset) {
                layout.cells.number(cell);
            }
        }
        guard.allow(48 + labels.len())?;
        // A series that was removed and registered again starts from zero.
        list.add_series(definition, LabelText(&labels), first_counter, series.state);
    }
    list.closure_hash = Some(closures.finish());
    Ok(layout)
}

fn hash_formula(record: &FamilyRecord<'_>, hasher: &mut impl Hasher) {
    record.divisor.to_bits().hash(hasher);
    match &record.kind {
        Type::Histogram(buckets) => {
            Vec::from_iter(buckets.bounds().iter().map(|it| it.to_bits())).hash(hasher);
        }
        Type::Windows(declared) => declared.code.hash(hasher),
        Type::Counter | Type::Gauge => {}
    }
}

/// Fills in everything but the program's own series: the layout check, the reader's info and the
/// region's health.
fn describe(layout: &mut Layout, records: &Records<'_>, copy: &[u8]) {
    let header = &records.header;
    for range in records.layout_check.iter().cloned().chain([layout::FIXED]) {
        layout.layout_check.mark(copy, range);
    }
    layout.freshness.mark(copy, layout::USED_AND_CHANGES);
    layout.growth_marks = layout::USED_AND_CHANGES.step_by(4).collect();
    let schema = &mut layout.schema;
    schema.life = header.created_nanos;
    schema.info = ReaderInfo {
        program: Some(header.program.into()).filter(|_| !header.program.is_empty()),
        version: Some(format!("format {}", layout::VERSION)),
        started: Some(header.created_nanos as f64 / 1e9).filter(|&time| time > 0.0),
        ..ReaderInfo::default()
    };
    schema.problems.clone_from(&records.problems);
    match header.has_dropped {
        false => layout.freshness.mark(copy, layout::DROPPED),
        true => schema.problems.push(Problem::new(
            Reason::Overflow,
            "overflow: the program has dropped series, since its region is full or they were invalid",
            "see its standard error; if the region is full, raise its SHM_COUNTERS_SIZE",
        )),
    }
    let dropped = layout.cells.number(Cell {
        offset: layout::DROPPED.start,
        primitive: Primitive::I64,
        order: ByteOrder::Little,
    });
    let free = (header.capacity - header.used) as i64;
    let producer = Labels::from_iter(schema.info.program.clone().map(|it| label("producer", it)));
    schema.define(&DROPPED, producer.clone(), move |row| row.int(dropped));
    schema.define(&FREE_BYTES, producer, move |_| Some(free));
}

/// Maps the index of each series that includes a base counter to the index of that base, which has the
/// same labels.
fn bases(records: &Records<'_>) -> HashMap<usize, usize> {
    let windows_series = || {
        records
            .series
            .iter()
            .enumerate()
            .filter_map(|(index, series)| {
                let family = &records.families[series.family];
                Some((
                    index,
                    family,
                    series.label_bytes,
                    windows_counter(family)?.declared,
                ))
            })
    };
    let bases: HashMap<_, _> = windows_series()
        .filter(|(.., declared)| declared.is_base)
        .map(|(index, it, labels, _)| ((it.category, it.base_of, labels), index))
        .collect();
    windows_series()
        .filter(|(.., declared)| declared.meaning.includes_its_base())
        .filter_map(|(index, it, labels, _)| {
            Some((index, *bases.get(&(it.category, it.name, labels))?))
        })
        .collect()
}

fn windows_counter<'a>(record: &FamilyRecord<'a>) -> Option<WindowsCounter<'a>> {
    let Type::Windows(declared) = record.kind else {
        return None;
    };
    Some(WindowsCounter {
        prefix: "",
        category: record.category,
        name: record.name,
        help: record.help,
        declared,
        ticks_per_second: record.divisor,
    })
}

fn family(record: &FamilyRecord<'_>) -> Family {
    let (kind, stem) = match record.kind {
        Type::Counter => (
            Kind::Counter,
            record.name.strip_suffix("_total").unwrap_or(record.name),
        ),
        Type::Histogram(_) => (Kind::Histogram, record.name),
        _ => (Kind::Gauge, record.name),
    };
    let unit = format!("_{}", record.unit);
    let ending = if unit == "_" || stem.ends_with(&unit) {
        ""
    } else {
        &unit
    };
    let help = if record.help.trim().is_empty() {
        record.name
    } else {
        record.help
    };
    Family::published(kind, &format!("{stem}{ending}"), help)
}

fn define(record: &FamilyRecord<'_>, has_base: bool) -> Definition {
    let own_cells = record.cells(0).len();
    let mut definition = match windows_counter(record) {
        Some(counter) => {
            let base = has_base.then_some(&[CounterId(1)][..]);
            counter.define(&counter.family(has_base), &[CounterId(0)], base)
        }
        None => Definition::new(&family(record), computation(record)),
    };
    definition.own_counters = (own_cells + usize::from(has_base)) as u32;
    definition.bounds = own_cells.saturating_sub(2) as u32;
    definition
}

fn computation(record: &FamilyRecord<'_>) -> Computation {
    let scale = Scale::per(record.divisor);
    let number = formula(move |row| Some(scale.apply(row.number(CounterId(0))?.into())));
    match &record.kind {
        Type::Histogram(buckets) => {
            let (buckets, length) = (buckets.clone(), buckets.bounds().len() + 1);
            Computation::Formula(formula(move |row| {
                let mut counts = Vec::with_capacity(length);
                for index in 0..length {
                    counts.push(row.int(CounterId(index))? as u64);
                }
                let sum = scale.of(row.number(CounterId(length))?.as_f64());
                Some(Distribution::counted(buckets.clone(), counts, sum))
            }))
        }
        Type::Gauge => Computation::Exact(number),
        _ => Computation::Formula(number),
    }
}
