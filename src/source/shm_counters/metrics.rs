//! Turns a region's records into series, under the names that the program gave them.

use std::collections::{HashMap, HashSet};

use super::layout::{self, FamilyRecord, Records, SeriesRecord, Type};
use crate::memory::{ByteOrder, Cell, Primitive};
use crate::model::{
    Computation, CounterId, Distribution, Family, Kind, Labels, Problem, RawCounter, RawSeries,
    ReaderInfo, Reason, Scale, SeriesDefinition, formula, label, published_labels,
};
use crate::source::counter_type::CounterType;
use crate::source::region_format::Layout;
use crate::source::windows_counter::WindowsCounter;

crate::model::families! {
    FAMILIES:
    DROPPED = counter("shm_counters_dropped_series", "Series that the producer could not publish, since its region was full or they were invalid."),
    FREE_BYTES = gauge("shm_counters_free_bytes", "Room left in the producer's region."),
}

pub fn layout(records: &Records<'_>, copy: &[u8], lists_raw_counters: bool) -> Layout {
    let mut layout = Layout::default();
    describe(&mut layout, records, copy);
    let mut cells_of = |it: &SeriesRecord<'_>| {
        it.cells
            .iter()
            .map(|&cell| layout.cells.number(cell))
            .collect()
    };
    let cells: Vec<Vec<_>> = records.series.iter().map(&mut cells_of).collect();
    let bases = bases(records);
    let included_bases: HashSet<_> = bases.iter().flatten().collect();
    let mut families = HashMap::new();
    for (index, series) in records.series.iter().enumerate() {
        let record = &records.families[series.family];
        let base = bases[index].map(|base| &cells[base][..]);
        let family = families
            .entry((series.family, base.is_some()))
            .or_insert_with(|| family(record, base.is_some()));
        let labels = published_labels(series.labels.iter().copied(), family.kind());
        let mut definition = match windows_counter(record) {
            Some(counter) => counter.define(family, labels, &cells[index], base),
            None => define(record, family, labels, &cells[index]),
        };
        // A series that was removed and registered again starts from zero, so it gets a new ID.
        definition.id = definition.id.wrapping_add(series.state.into());
        let schema = &mut layout.schema;
        let own = match included_bases.contains(&index) {
            true => RawSeries::Spare(Box::new(definition)),
            false => {
                schema.add(definition);
                RawSeries::Own(schema.series.len() - 1)
            }
        };
        if lists_raw_counters && matches!(record.kind, Type::Windows(_)) {
            schema.raw.push(RawCounter {
                name: super::inventory::name(record),
                cells: cells[index].clone(),
                series: own,
            });
        }
    }
    layout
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

/// For each series, finds the index of the base counter that it includes. A base must have the same
/// labels.
fn bases(records: &Records<'_>) -> Vec<Option<usize>> {
    let series = || {
        let all = records
            .series
            .iter()
            .map(|it| (&records.families[it.family], &it.labels));
        all.map(|(family, labels)| {
            (
                family,
                labels,
                windows_counter(family).map(|it| it.declared),
            )
        })
    };
    let bases = series()
        .enumerate()
        .filter(|(_, (.., declared))| declared.is_some_and(|it| it.is_base));
    let bases: HashMap<_, _> = bases
        .map(|(index, (it, labels, _))| ((it.category, it.base_of, labels), index))
        .collect();
    let base_of = |(it, labels, declared): (&FamilyRecord<'_>, _, Option<CounterType>)| {
        declared.filter(|it| it.meaning.includes_its_base())?;
        bases.get(&(it.category, it.name, labels)).copied()
    };
    series().map(base_of).collect()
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

fn family(record: &FamilyRecord<'_>, has_base: bool) -> Family {
    if let Some(counter) = windows_counter(record) {
        return counter.family(has_base);
    }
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

fn define(
    record: &FamilyRecord<'_>,
    family: &Family,
    labels: Labels,
    cells: &[CounterId],
) -> SeriesDefinition {
    let (first, last) = (cells[0].0, cells[cells.len() - 1]);
    let scale = Scale::per(record.divisor);
    let number = formula(move |row| Some(scale.apply(row.number(last)?.into())));
    let computation = match &record.kind {
        Type::Histogram(buckets) => {
            let buckets = buckets.clone();
            Computation::Formula(formula(move |row| {
                let counts = (first..last.0).map(|index| Some(row.int(CounterId(index))? as u64));
                let sum = scale.of(row.number(last)?.as_f64());
                Some(Distribution::counted(
                    buckets.clone(),
                    counts.collect::<Option<_>>()?,
                    sum,
                ))
            }))
        }
        Type::Gauge => Computation::Exact(number),
        _ => Computation::Formula(number),
    };
    match &record.kind {
        Type::Histogram(buckets) => {
            SeriesDefinition::new(family, labels, computation).with_bounds(buckets.bounds().len())
        }
        _ => SeriesDefinition::new(family, labels, computation),
    }
}
