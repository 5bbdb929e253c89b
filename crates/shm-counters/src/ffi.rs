//! The C API. `include/shm_counters.h` documents it, and says what each pointer must be.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice;
use std::sync::atomic::AtomicU32;

use crate::{Counter, FloatCounter, Gauge, Histogram, Metric, PerformanceCounter, WindowsType};

/// Null, or a string that ends in NUL and lasts for the call.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Text(*const c_char);

/// Null, or an array of names and values in turn that ends in null.
#[repr(transparent)]
struct Labels(*const Text);

#[repr(C)]
struct RawMetric {
    name: Text,
    help: Text,
    unit: Text,
    labels: Labels,
}

impl Text {
    fn read(&self) -> Cow<'_, str> {
        match self.0.is_null() {
            true => "".into(),
            // SAFETY: the header asks this of the caller, and no other code makes a `Text`.
            false => unsafe { CStr::from_ptr(self.0) }.to_string_lossy(),
        }
    }
}

impl Labels {
    fn read(&self) -> Vec<Cow<'_, str>> {
        // SAFETY: the header asks this of the caller, and nothing past the null is read.
        let item = |index| (!self.0.is_null()).then(|| unsafe { &*self.0.add(index) });
        let items = (0..).map_while(item).take_while(|text| !text.0.is_null());
        items.map(Text::read).collect()
    }
}

/// Runs `work`. After a panic it returns the default, which is the handle that does nothing.
fn catch_panic<T: Default>(work: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_default()
}

fn with_metric<T: Default>(raw: Option<&RawMetric>, work: impl FnOnce(&Metric<'_>) -> T) -> T {
    catch_panic(|| {
        let Some(raw) = raw else {
            return work(&Metric::new(""));
        };
        let (name, help, unit) = (raw.name.read(), raw.help.read(), raw.unit.read());
        let labels = raw.labels.read();
        let metric = Metric::new(&name).help(&help).unit(&unit);
        let pairs = labels.as_chunks().0.iter();
        work(&pairs.fold(metric, |metric, [name, value]| metric.label(name, value)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn shm_set_program(name: Text) {
    catch_panic(|| crate::set_program(&name.read()));
}

#[unsafe(no_mangle)]
extern "C" fn shm_counter_register(metric: Option<&RawMetric>) -> Counter {
    with_metric(metric, |it| it.counter())
}

#[unsafe(no_mangle)]
extern "C" fn shm_float_counter_register(metric: Option<&RawMetric>) -> FloatCounter {
    with_metric(metric, |it| it.float_counter())
}

#[unsafe(no_mangle)]
extern "C" fn shm_gauge_register(metric: Option<&RawMetric>) -> Gauge {
    with_metric(metric, |it| it.gauge())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn shm_histogram_register(
    metric: Option<&RawMetric>,
    bounds: *const f64,
    count: usize,
) -> Histogram {
    let bounds = match bounds.is_null() {
        true => crate::DEFAULT_BUCKETS,
        // SAFETY: the header asks for `count` numbers there.
        false => unsafe { slice::from_raw_parts(bounds, count) },
    };
    with_metric(metric, |it| it.histogram(bounds))
}

#[unsafe(no_mangle)]
extern "C" fn shm_remove(metric: Option<&RawMetric>) {
    with_metric(metric, |it| it.remove());
}

#[unsafe(no_mangle)]
extern "C" fn shm_perf_register(
    category: Text,
    name: Text,
    instance: Text,
    code: u32,
    help: Text,
    base_of: Text,
    ticks_per_second: f64,
) -> PerformanceCounter {
    catch_panic(|| {
        let windows_type = WindowsType {
            category: &category.read(),
            code,
            base_of: &base_of.read(),
            ticks_per_second,
        };
        Metric::new(&name.read())
            .help(&help.read())
            .label("instance_name", &instance.read())
            .windows_type(windows_type)
            .performance_counter()
    })
}

#[unsafe(no_mangle)]
extern "C" fn shm_perf_remove(category: Text, name: Text, instance: Text, code: u32) {
    catch_panic(|| {
        let windows_type = WindowsType {
            category: &category.read(),
            code,
            base_of: "",
            ticks_per_second: 1.0,
        };
        Metric::new(&name.read())
            .label("instance_name", &instance.read())
            .windows_type(windows_type)
            .remove();
    });
}

#[unsafe(no_mangle)]
extern "C" fn shm_removals() -> &'static AtomicU32 {
    &crate::registry::REMOVALS
}

/// Exports the functions that update and read a handle. None of them can panic.
macro_rules! forward {
    ($($name:ident = $handle:ident::$method:ident($($value:ident: $type:ty)?) $(-> $result:ty)?;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(handle: $handle $(, $value: $type)?) $(-> $result)? {
            handle.$method($($value)?)
        }
    )*};
}

forward! {
    shm_counter_add = Counter::add(amount: u64);
    shm_counter_get = Counter::get() -> u64;
    shm_float_counter_add = FloatCounter::add(amount: f64);
    shm_float_counter_get = FloatCounter::get() -> f64;
    shm_gauge_set = Gauge::set(value: f64);
    shm_gauge_add = Gauge::add(amount: f64);
    shm_gauge_get = Gauge::get() -> f64;
    shm_histogram_observe = Histogram::observe(value: f64);
    shm_perf_add = PerformanceCounter::add(amount: i64) -> i64;
    shm_perf_set = PerformanceCounter::set(value: i64);
    shm_perf_get = PerformanceCounter::get() -> i64;
}
