//! Names the event that each select value and each bit of its mask counts. The facts are from
//! Tensilica's `xt_perf_consts.h`, which ESP-IDF's own texts contradict for select 24.

use super::console::Event;
use crate::model::{Family, Labels, label};

pub struct Group {
    /// The group's select values. There are several if each load/store unit has its own.
    selects: &'static [u32],
    pub mean: Family,
    pub total: Family,
    /// The name of each bit from the lowest, with `-` for one that is not defined.
    bits: &'static str,
}

macro_rules! group {
    ($selects:expr, $name:literal, $help:literal, $bits:literal) => {
        Group {
            selects: &$selects,
            mean: Family::gauge(
                concat!("xtensa_", $name, "_per_call"),
                concat!($help, ": the mean per call."),
            ),
            total: Family::counter(concat!("xtensa_", $name), concat!($help, ".")),
            bits: $bits,
        }
    };
}

#[rustfmt::skip]
static GROUPS: [Group; 19] = [
    group!([0], "cycles", "Clock cycles", "cycles"),
    group!([1], "overflows", "Wraps of the counter one index lower", "previous_counter"),
    group!([2], "instructions", "Instructions retired, by their effect on the flow of control",
        "jump_indirect call_indirect return return_privileged branch_taken jump call branch_not_taken \
         loop_entered - loop_repeated loop_finished - - - sequential"),
    group!([3], "data_stall_cycles", "Cycles stalled for data",
        "- store_buffer_full store_buffer_conflict cache_miss memory_busy inbound_bus miss_table \
         uncached_load bank_conflict"),
    group!([4], "instruction_stall_cycles", "Cycles stalled for an instruction",
        "cache_miss memory_busy inbound_bus tie_port run_stall uncached_fetch literal_load multiply divide"),
    group!([5], "exceptions", "Exceptions, interrupts and replays",
        "replay interrupt_level1 interrupt_high debug nmi window alloca other memory_error"),
    group!([6], "bubble_cycles", "Cycles in which nothing was issued",
        "power_off - cache_miss store_release register_dependency barrier halt control_transfer wait_interrupt"),
    group!([7], "itlb_accesses", "Lookups in the instruction TLB", "hit replay refill miss"),
    group!([8], "fetches", "Instruction fetches", "cache_hit cache_miss local bypass"),
    group!([9], "dtlb_accesses", "Lookups in the data TLB", "hit replay refill miss"),
    group!([10, 13, 16], "loads", "Loads", "cache_hit cache_miss local bypass"),
    group!([11, 14, 17], "stores", "Stores", "cache_hit cache_miss local bus"),
    group!([12, 15, 18], "data_accesses", "Accesses to the data cache",
        "cache_miss hit_shared hit_exclusive hit_modified"),
    group!([22], "load_store_mix", "Instructions, by their memory operations",
        "none one_load one_store load_and_store two_loads two_stores"),
    group!([23], "bus_outbound", "Transfers out on the processor's bus", "writeback prefetch"),
    group!([24], "bus_inbound", "Transfers from outside into local memory", "instruction_dma data_dma"),
    group!([26], "prefetches", "Lookups in the prefetch buffer",
        "instruction_hit data_hit instruction_miss data_miss - l1_fill"),
    group!([27], "idma", "Cycles of the built-in DMA engine", "active_cycles"),
    group!([28], "instruction_lengths", "Instructions, by their length",
        "bits_16 bits_24 bits_32 bits_40 bits_48 bits_56 bits_64 bits_72 bits_80 bits_88 bits_96 bits_104 \
         bits_112 bits_120 bits_128"),
];

static UNKNOWN: Group = group!(
    [],
    "unknown_events",
    "Events of a select that has no name",
    ""
);

pub fn families() -> impl Iterator<Item = &'static Family> {
    GROUPS
        .iter()
        .chain([&UNKNOWN])
        .flat_map(|group| [&group.mean, &group.total])
}

pub fn describe(Event { select, mask }: Event) -> (&'static Group, Labels) {
    let place =
        |group: &'static Group| Some((group, group.selects.iter().position(|&it| it == select)?));
    let (group, unit) = GROUPS.iter().find_map(place).unwrap_or((&UNKNOWN, 0));
    let mut labels = Labels::from_iter(event_name(group, mask).map(|name| label("event", name)));
    if group.selects.len() > 1 {
        labels.push(label("load_store_unit", (unit + 1).to_string()));
    }
    labels.extend([
        label("select", select.to_string()),
        label("mask", format!("{mask:04x}")),
    ]);
    (group, labels)
}

/// Joins the names of the mask's bits. A cycle in which several bits apply counts once, so the
/// count cannot be split by bit.
fn event_name(group: &Group, mask: u32) -> Option<String> {
    let bits = (0..)
        .zip(group.bits.split_whitespace())
        .filter(|(_, name)| *name != "-");
    let (set, clear): (Vec<_>, Vec<_>) = bits.partition(|(bit, _)| mask >> bit & 1 == 1);
    let names: Vec<_> = set.iter().map(|(_, name)| *name).collect();
    match names.len() {
        0 => None,
        2.. if clear.is_empty() => Some("all".into()),
        _ => Some(names.join("+")),
    }
}
