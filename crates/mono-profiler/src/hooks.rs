//! The module's entry point, and the functions that Mono calls. No panic unwinds out of them.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Once};

use parking_lot::Mutex;

use crate::calls::{self, Ending};
use crate::methods::Methods;
use crate::mono::{self, Context, JitInfo, Method};
use crate::options::{Options, Ticks};
use crate::{events, heap, samples, ticks, warn};

type State = *mut c_void;

/// Each `--profile=shm` option adds to these, before any method runs.
static OPTIONS: LazyLock<Mutex<Options>> = LazyLock::new(Mutex::default);
static METHODS: LazyLock<Methods> = LazyLock::new(|| Methods::new(OPTIONS.lock().clone()));
static HANDLE: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

/// Calls `mono_profiler_<name>`, or else returns its name as the error.
macro_rules! profiler {
    ($name:ident($($value:expr => $type:ty),*) $(-> $result:ty)?) => {{
        let name = concat!("mono_profiler_", stringify!($name));
        let address = mono::symbol(name).ok_or(name)?;
        // SAFETY: the signature is that of Mono's `profiler.h`, and so is that of any hook in it.
        unsafe { std::mem::transmute::<NonNull<c_void>, unsafe extern "C" fn($($type),*) $(-> $result)?>(address)($($value),*) }
    }};
}

macro_rules! install {
    ($($setter:ident = $hook:ident,)*) => {
        $(profiler!($setter(HANDLE.load(Relaxed) => State, $hook as *const () => *const ()));)*
    };
}

/// # Safety
/// Only Mono may call it, with the text of a `--profile` option.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mono_profiler_init_shm(description: *const c_char) {
    // SAFETY: the text ends in NUL.
    let text =
        NonNull::new(description.cast_mut()).map(|it| unsafe { CStr::from_ptr(it.as_ptr()) });
    catch_panic(|| {
        let options = &mut OPTIONS.lock();
        let warnings = options.add(&text.unwrap_or_default().to_string_lossy());
        warnings.into_iter().for_each(warn);
        if let Err(missing) = start(options) {
            warn(format_args!(
                "this runtime lacks {missing}, so the module is off; it needs Mono 5.6 or later"
            ));
        }
    });
}

fn start(options: &mut Options) -> Result<(), &'static str> {
    mono::load()?;
    if HANDLE.load(Relaxed).is_null() {
        HANDLE.store(
            profiler!(create(ptr::null_mut() => State) -> State),
            Relaxed,
        );
        // The name is left empty, since Mono's own region gives a better one.
        shm_counters::set_program("");
        events::start();
        install! {
            set_call_instrumentation_filter_callback = filter,
            set_method_enter_callback = enter,
            set_method_leave_callback = leave,
            set_method_tail_call_callback = tail_call,
            set_method_exception_leave_callback = exception_leave,
            set_gc_event_callback = gc_event,
            set_jit_begin_callback = jit_begin,
            set_jit_failed_callback = jit_failed,
            set_jit_done_callback = jit_done,
            set_runtime_initialized_callback = initialized,
            set_runtime_shutdown_begin_callback = shutting_down,
        }
    }
    if options.wants_context() {
        profiler!(enable_call_context_introspection() -> c_int);
    }
    if options.ticks == Ticks::Signal {
        const WALL_CLOCK: c_int = 2;
        let handle = HANDLE.load(Relaxed);
        if profiler!(enable_sampling(handle => State) -> c_int) == 0
            || profiler!(set_sample_mode(handle => State, WALL_CLOCK => c_int, ticks::PER_SECOND => u32) -> c_int)
                == 0
        {
            warn("another profiler has Mono's sampler, so ticks=thread is used");
            options.ticks = Ticks::Thread;
            return Ok(());
        }
        samples::start();
        install! {
            set_jit_code_buffer_callback = code_buffer,
            set_sample_hit_callback = sample_hit,
        }
    }
    Ok(())
}

fn catch_panic<T: Default>(work: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_default()
}

extern "C" fn filter(_: State, method: Option<Method>) -> c_int {
    const ENTER_LEAVE_TAIL_CALL_AND_THROW: c_int = 2 | 8 | 32 | 64;
    const CONTEXT_ON_ENTER: c_int = 4;
    const CONTEXT_ON_LEAVE: c_int = 16;
    let probe = catch_panic(|| METHODS.select(method?));
    probe.map_or(0, |probe| {
        let [on_enter, on_leave] = probe.capture.needs().map(c_int::from);
        ENTER_LEAVE_TAIL_CALL_AND_THROW
            | (on_enter * CONTEXT_ON_ENTER)
            | (on_leave * CONTEXT_ON_LEAVE)
    })
}

extern "C" fn enter(_: State, method: Option<Method>, context: Option<Context>) {
    catch_panic(|| calls::enter(&METHODS, method?, context));
}

extern "C" fn leave(_: State, method: Option<Method>, context: Option<Context>) {
    catch_panic(|| calls::leave(&METHODS, method?, Ending::Return(context)));
}

extern "C" fn tail_call(_: State, method: Option<Method>, _target: State) {
    catch_panic(|| calls::leave(&METHODS, method?, Ending::Return(None)));
}

extern "C" fn exception_leave(_: State, method: Option<Method>, _exception: State) {
    catch_panic(|| calls::leave(&METHODS, method?, Ending::Throw));
}

extern "C" fn gc_event(_: State, event: c_int, generation: u32, _is_serial: c_int) {
    catch_panic(|| events::on_gc(event, generation));
}

extern "C" fn jit_begin(_: State, method: Option<Method>) {
    catch_panic(|| method.map(events::begin_compiling));
}

extern "C" fn jit_failed(_: State, method: Option<Method>) {
    catch_panic(|| method.map(events::end_compiling));
}

extern "C" fn jit_done(_: State, method: Option<Method>, info: Option<JitInfo>) {
    catch_panic(|| method.map(events::end_compiling));
    catch_panic(|| info.map(|info| samples::note_code(info.code(), ticks::State::Compiled)));
}

extern "C" fn code_buffer(_: State, start: usize, size: u64, kind: c_int, _data: State) {
    const METHOD: c_int = 0;
    if kind != METHOD {
        catch_panic(|| samples::note_code(start..start + size as usize, ticks::State::Stub));
    }
}

extern "C" fn sample_hit(_: State, address: *const u8, signal_context: State) {
    // SAFETY: Mono calls this from its signal handler, with where the thread was interrupted.
    catch_panic(|| unsafe { samples::record(address, signal_context) });
}

extern "C" fn initialized(_: State) {
    static ONCE: Once = Once::new();
    catch_panic(|| {
        ONCE.call_once(|| {
            let is_interpreting = mono::is_interpreting();
            samples::set_interpreting(is_interpreting);
            ticks::start(METHODS.options.ticks, is_interpreting);
            heap::start();
        });
    });
}

extern "C" fn shutting_down(_: State) {
    catch_panic(heap::stop);
}
