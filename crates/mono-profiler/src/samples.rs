//! Implements `ticks=signal`, which uses Mono's sampler to find what code each thread is running.
//!
//! The hook is a signal handler, which may not lock, allocate or touch a thread-local. It only
//! stores the address, and the tick ring's thread looks that up.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use parking_lot::Mutex;

use crate::ticks::State;

type Visit =
    extern "C" fn(*mut c_void, *mut c_void, *mut c_void, c_int, &mut Option<bool>) -> c_int;
type StackWalk = unsafe extern "C" fn(Visit, *mut c_void, &mut Option<bool>);

/// A thread at a system call is idle if it has used less than this since its last sample.
const IDLE_NANOSECONDS: u64 = 1_000_000;

/// The end address and state of each piece of code, by its start address. It is set only if samples
/// are taken.
static CODE: OnceLock<Mutex<BTreeMap<usize, (usize, State)>>> = OnceLock::new();
/// Mono's signal-safe stack walk. It is set only under the interpreter.
static STACK_WALK: OnceLock<StackWalk> = OnceLock::new();
/// The addresses at which busy threads were interrupted since the last tick. 0 is an empty entry.
static ADDRESSES: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; 64];
static NEXT_ADDRESS: AtomicUsize = AtomicUsize::new(0);
static SAW_IDLE: AtomicBool = AtomicBool::new(false);
static SAW_INTERPRETED: AtomicBool = AtomicBool::new(false);
/// A hash table by thread id. Each entry has the id in the top 22 bits and the thread's CPU time in
/// the rest.
static CPU_TIMES: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];

pub fn start() {
    CODE.get_or_init(Mutex::default);
}

pub fn set_interpreting(is_interpreting: bool) {
    if let Some(walk) =
        crate::mono::symbol("mono_stack_walk_async_safe").filter(|_| is_interpreting)
    {
        // SAFETY: the signature is that of Mono's `loader.h`.
        STACK_WALK
            .get_or_init(|| unsafe { std::mem::transmute::<NonNull<c_void>, StackWalk>(walk) });
    }
}

pub fn note_code(addresses: Range<usize>, state: State) {
    if let Some(code) = CODE.get() {
        code.lock().insert(addresses.start, (addresses.end, state));
    }
}

/// Returns the state of highest precedence that any thread had since the last call, if there was a
/// sample.
pub fn take() -> Option<State> {
    let code = CODE.get()?.lock();
    let state_at = |address: usize| match code.range(..=address).next_back() {
        Some((_, &(end, state))) if address < end => state,
        _ => State::Vm,
    };
    let addresses = ADDRESSES.iter().map(|it| it.swap(0, Relaxed));
    let flags = [
        (&SAW_INTERPRETED, State::Interpreted),
        (&SAW_IDLE, State::Idle),
    ];
    let flagged = flags
        .into_iter()
        .filter_map(|(flag, state)| flag.swap(false, Relaxed).then_some(state));
    addresses
        .filter(|&it| it != 0)
        .map(state_at)
        .chain(flagged)
        .min()
}

/// # Safety
/// `address` and `signal_context` are of the thread's own interruption.
pub unsafe fn record(address: *const u8, signal_context: *mut c_void) {
    /// Records whether the innermost frame is interpreted, in which case it has no native code.
    extern "C" fn innermost(
        _: *mut c_void,
        _: *mut c_void,
        code: *mut c_void,
        _: c_int,
        found: &mut Option<bool>,
    ) -> c_int {
        *found = Some(code.is_null());
        1
    }
    // SAFETY: the thread was running the code at `address`.
    if !has_used_cpu() && unsafe { is_at_system_call(address) } {
        return SAW_IDLE.store(true, Relaxed);
    }
    let mut is_interpreted = None;
    if let Some(walk) = STACK_WALK.get() {
        // SAFETY: it is made to be called from this hook, with this context.
        unsafe { walk(innermost, signal_context, &mut is_interpreted) };
        if is_interpreted != Some(false) {
            return SAW_INTERPRETED.store(true, Relaxed);
        }
    }
    ADDRESSES[NEXT_ADDRESS.fetch_add(1, Relaxed) % ADDRESSES.len()].store(address.addr(), Relaxed);
}

/// Whether this thread has used `IDLE_NANOSECONDS` of CPU since its last sample. It is false if
/// another thread has taken its entry in the table.
fn has_used_cpu() -> bool {
    const TIME_BITS: u32 = 42;
    let id = rustix::thread::gettid().as_raw_nonzero().get() as u64;
    let now = id << TIME_BITS | (crate::thread_cpu_time().as_nanos() as u64 % (1 << TIME_BITS));
    let before = CPU_TIMES[id as usize % CPU_TIMES.len()].swap(now, Relaxed);
    before >> TIME_BITS == id && now.wrapping_sub(before) >= IDLE_NANOSECONDS
}

/// # Safety
/// `address` is in a readable page.
unsafe fn is_at_system_call(address: *const u8) -> bool {
    const PAGE: usize = 4096;
    let instruction: &[u8] = match cfg!(target_arch = "aarch64") {
        true => &[0x01, 0x00, 0x00, 0xd4],
        false => &[0x0f, 0x05],
    };
    let (length, offset) = (instruction.len(), address.addr() % PAGE);
    // The instruction is just before the address, or at it if the call will be restarted.
    let places = [offset.checked_sub(length), Some(offset)]
        .into_iter()
        .flatten();
    places
        .filter(|place| place + length <= PAGE && !address.is_null())
        .any(|place| {
            // SAFETY: the bytes are in the same page.
            unsafe {
                std::slice::from_raw_parts(address.sub(offset).add(place), length) == instruction
            }
        })
}
