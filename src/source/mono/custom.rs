//! Defines the series for the categories that a program creates, named
//! `mono_<category>_<counter>[_unit][_total]`.

use std::ffi::CStr;

use super::layout::{Area, Category, Counter};
use crate::model::{CounterId, Definition, Problem, Reason, Schema};
use crate::source::counter_type::CounterType;
use crate::source::region_format::{Cells, Layout};
use crate::source::windows_counter::WindowsCounter;

crate::model::families! {
    FAMILIES:
    FREE_BYTES = gauge("mono_region_free_bytes", "Room left in the region for categories and values."),
    WITHOUT_VALUE = gauge("mono_region_counters_without_value", "Declared counters that were never opened, or found no room."),
}

pub fn define(layout: &mut Layout, area: &Area<'_>) {
    let Layout { schema, cells, .. } = layout;
    let declarations = merge_repeats(area, cells);
    for (index, counter) in declarations.iter().enumerate() {
        let base = counter.base.map(|index| &declarations[index]);
        let owner = declarations.iter().find(|other| other.base == Some(index));
        let definition = counter.define(base.filter(|base| !base.cells.is_empty()));
        let definition = schema.add(definition, []);
        definition.is_spare = owner.is_some_and(|it| it.declared.meaning.includes_its_base());
        definition.set_raw(full_name(counter.category, counter.counter), &counter.cells);
    }
    define_free_space(schema, area);
}

/// One counter, however many records declare it or hold its value.
struct Declaration<'a> {
    category: &'a Category<'a>,
    counter: &'a Counter<'a>,
    declared: CounterType,
    /// The cells of its value records, in file order.
    cells: Vec<CounterId>,
    base: Option<usize>,
}

fn merge_repeats<'a>(area: &'a Area<'a>, cells: &mut Cells) -> Vec<Declaration<'a>> {
    let mut merged: Vec<Declaration<'a>> = Vec::new();
    for category in &area.categories {
        let mut previous: Option<usize> = None;
        for counter in &category.counters {
            let Some(declared) = counter.declared else {
                previous = None;
                continue;
            };
            let same_name = |other: &Declaration<'_>| {
                other.category.name == category.name && other.counter.name == counter.name
            };
            // A repeated name without a value will never get one, since Mono finds only the first
            // counter of a name.
            if counter.cells.is_empty() && merged.iter().any(same_name) {
                previous = None;
                continue;
            }
            let same = |other: &Declaration<'_>| same_name(other) && other.declared == declared;
            let index = merged.iter().position(same).unwrap_or_else(|| {
                merged.push(Declaration {
                    category,
                    counter,
                    declared,
                    cells: Vec::new(),
                    base: None,
                });
                merged.len() - 1
            });
            let ids = counter.cells.iter().map(|&cell| cells.number(cell));
            merged[index].cells.extend(ids);
            // As on Windows, a base belongs to the counter before it, whichever kind it is.
            if let Some(owner) = previous.filter(|_| declared.is_base) {
                merged[owner].base.get_or_insert(index);
            }
            previous = Some(index).filter(|_| !declared.is_base);
        }
    }
    merged
}

impl Declaration<'_> {
    fn define(&self, base: Option<&Self>) -> Definition {
        let (category, counter) = (self.category, self.counter);
        let help = [counter.help, category.help].map(CStr::to_string_lossy);
        let counter = WindowsCounter {
            prefix: "mono_",
            category: &category.name.to_string_lossy(),
            name: &counter.name.to_string_lossy(),
            help: help
                .iter()
                .find(|help| !help.trim().is_empty())
                .map_or("", |it| it),
            declared: self.declared,
            ticks_per_second: CounterType::TICKS_PER_SECOND,
        };
        let base = base.map(|base| &base.cells[..]);
        counter.define(&counter.family(base.is_some()), &self.cells, base)
    }
}

pub fn full_name(category: &Category<'_>, counter: &Counter<'_>) -> String {
    let [category, counter] = [category.name, counter.name].map(CStr::to_string_lossy);
    format!("{category}/{counter}")
}

fn define_free_space(schema: &mut Schema, area: &Area<'_>) {
    let Some(free) = area.free_bytes.filter(|_| area.problems.is_empty()) else {
        return;
    };
    let (mut without_value, mut without_room) = (0, 0);
    for category in &area.categories {
        for counter in category.counters.iter().filter(|c| c.cells.is_empty()) {
            without_value += 1;
            without_room += usize::from(area.has_no_room_for(category, counter));
        }
    }
    schema.define(&FREE_BYTES, [], move |_| i64::try_from(free).ok());
    schema.define(&WITHOUT_VALUE, [], move |_| Some(without_value));
    if without_room > 0 {
        schema.problems.push(Problem::new(
            Reason::Overflow,
            format!("overflow: the region is full, and Mono drops what is written to {without_room} of its counters"),
            "declare fewer counters, in smaller categories and with shorter help",
        ));
    }
}
