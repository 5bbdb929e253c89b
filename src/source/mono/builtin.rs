//! Defines the series for Mono's built-in counters, under names that say what they really hold.

use super::fields::{self, Block, Field, Kind, Variant};
use crate::model::{Computation, CounterId, Definition, Family, Row, formula, label};
use crate::source::region_format::Layout;

crate::model::families! {
    FAMILIES:
    COLLECTIONS = counter("mono_gc_collections", "Garbage collections, by generation: minor or major. All of Boehm's are major."),
    INDUCED = counter("mono_gc_induced_collections", "Collections that the program asked for. Boehm only."),
    HEAP_USED = gauge("mono_gc_heap_used_bytes", "Heap in use after the last collection. Boehm only."),
    HEAP_COMMITTED = gauge("mono_gc_heap_committed_bytes", "The heap's size. Boehm only."),
    GC_HANDLES = gauge("mono_gc_handles", "GC handles alive."),
    JIT_METHODS = counter("mono_jit_methods", "Methods compiled at run time."),
    JIT_BYTES = counter("mono_jit_il_bytes", "IL of the methods compiled at run time."),
    THROWN = counter("mono_exceptions_thrown", "Exceptions thrown, the class library's own included."),
    FILTERS = counter("mono_exception_filters", "Exception filters run."),
    FINALLYS = counter("mono_exception_finally_blocks", "Finally blocks run while unwinding."),
    UNWOUND = counter("mono_exception_unwound_frames", "Frames unwound between throw and catch."),
    CONTENTIONS = counter("mono_lock_contentions", "Failed attempts to take a lock: about two for each entry that blocks."),
    WAITS = counter("mono_lock_waits", "Times that a thread blocked on a lock. Mono calls it Queue Length Peak."),
    WAITING = gauge("mono_lock_waiting_threads", "Threads that are blocked on a lock now."),
    SYNC_BLOCKS = gauge("mono_lock_sync_blocks", "Monitor blocks in use."),
    DOMAINS = gauge("mono_appdomains", "Application domains alive."),
    DOMAINS_CREATED = counter("mono_appdomain_loads", "Application domains created."),
    LOADER_HEAP = gauge("mono_loader_heap_bytes", "The loader's memory. It drifts down with each unloaded domain, even below zero."),
    POOL_THREADS = counter("mono_threadpool_workers_started", "Thread-pool workers ever started. Mono 4 does not count them."),
    POOL_ITEMS = counter("mono_threadpool_work_items", "Work items given to the thread pool. Mono 4 does not count them."),
    REQUESTS = counter("mono_aspnet_requests", "ASP.NET requests, once there has been one."),
    REQUESTS_QUEUED = gauge("mono_aspnet_requests_queued", "ASP.NET requests that are waiting."),
}

/// When a field holds a real value, and not just its initial zero.
#[derive(Clone, Copy)]
enum Valid {
    Always,
    /// The field is valid once any of these fields is not zero.
    OnceNonZero(&'static [&'static Field]),
    /// The field is always valid after Mono 4. In Mono 4 it is valid once it is not zero.
    AfterMono4,
}

/// The header does not name the collector, but only Boehm gives a heap size.
static BOEHM: Valid = Valid::OnceNonZero(&[&fields::HEAP_COMMITTED]);
static ASP_NET: Valid = Valid::OnceNonZero(&[&fields::REQUESTS, &fields::REQUESTS_QUEUED]);

static TABLE: &[(&Family, &Field, Valid)] = &[
    (&INDUCED, &fields::INDUCED, BOEHM),
    (&HEAP_USED, &fields::HEAP_USED, BOEHM),
    (&HEAP_COMMITTED, &fields::HEAP_COMMITTED, BOEHM),
    (&GC_HANDLES, &fields::GC_HANDLES, Valid::Always),
    (&JIT_METHODS, &fields::JIT_METHODS, Valid::Always),
    (&JIT_BYTES, &fields::JIT_BYTES, Valid::Always),
    (&THROWN, &fields::THROWN, Valid::Always),
    (&FILTERS, &fields::FILTERS, Valid::Always),
    (&FINALLYS, &fields::FINALLYS, Valid::Always),
    (&UNWOUND, &fields::CATCH_DEPTH, Valid::Always),
    (&CONTENTIONS, &fields::CONTENTIONS, Valid::Always),
    (&WAITS, &fields::QUEUE_PEAK, Valid::Always),
    (&WAITING, &fields::QUEUE_LENGTH, Valid::Always),
    (&SYNC_BLOCKS, &fields::SYNC_BLOCKS, Valid::Always),
    (&DOMAINS, &fields::DOMAINS, Valid::Always),
    (&DOMAINS_CREATED, &fields::DOMAINS_CREATED, Valid::Always),
    (&LOADER_HEAP, &fields::LOADER_HEAP, Valid::Always),
    (&POOL_THREADS, &fields::POOL_THREADS, Valid::AfterMono4),
    (&POOL_ITEMS, &fields::POOL_ITEMS, Valid::AfterMono4),
    (&REQUESTS, &fields::REQUESTS, ASP_NET),
    (&REQUESTS_QUEUED, &fields::REQUESTS_QUEUED, ASP_NET),
];

pub fn define(layout: &mut Layout, block: Block) {
    let Layout { schema, cells, .. } = layout;
    schema.info.version = Some(format!("layout {:?}", block.variant));
    let mut id = |field: &Field| cells.number(block.cell(field));

    for &(family, field, valid) in TABLE {
        let counter = id(field);
        let conditions: Vec<_> = match valid {
            Valid::OnceNonZero(conditions) => {
                conditions.iter().map(|condition| id(condition)).collect()
            }
            Valid::AfterMono4 if block.variant == Variant::C => vec![counter],
            Valid::AfterMono4 | Valid::Always => Vec::new(),
        };
        let value = formula(move |row| {
            let is_valid =
                conditions.is_empty() || conditions.iter().any(|&id| is_non_zero(row, id));
            row.int(counter).filter(|_| is_valid)
        });
        let computation = match field.kind {
            Kind::Counter => Computation::Wrapping(value),
            _ => Computation::Formula(value),
        };
        let is_total = matches!(field.kind, Kind::Counter | Kind::WideTotal);
        schema
            .add(Definition::new(family, computation), [])
            .set_raw(field.name, &[counter])
            .watch(is_total.then_some(counter));
    }

    let [gen_0, gen_1, boehm_heap] =
        [&fields::GEN_0, &fields::GEN_1, &fields::HEAP_COMMITTED].map(id);
    let is_boehm = move |row: &Row| is_non_zero(row, boehm_heap);
    let minor = formula(move |row| row.int(gen_0).filter(|_| !is_boehm(row)));
    let major = formula(move |row| row.int(if is_boehm(row) { gen_0 } else { gen_1 }));
    for (generation, value, field, counter) in [
        ("minor", minor, &fields::GEN_0, gen_0),
        ("major", major, &fields::GEN_1, gen_1),
    ] {
        let labels = [label("generation", generation)];
        schema
            .add(
                Definition::new(&COLLECTIONS, Computation::Wrapping(value)),
                labels,
            )
            .set_raw(field.name, &[counter])
            .watch([counter]);
    }
}

fn is_non_zero(row: &Row, id: CounterId) -> bool {
    row.int(id).is_some_and(|value| value != 0)
}
