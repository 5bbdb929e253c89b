//! Survives the SIGBUS that a load raises once a mapped file has been truncated.
//!
//! For a fault inside a registered range, the handler marks the range and maps a page of zeros
//! over the lost one, so the load completes. The reader sees the mark and throws its read away.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use parking_lot::Mutex;

/// Half of the kernel's default limit on mappings. Further regions are read with `pread`.
const CAPACITY: usize = 32_768;

struct Slot {
    /// The range's first address, or zero while the slot is free. It is written last and cleared
    /// first.
    start: AtomicUsize,
    end: AtomicUsize,
    faulted: AtomicBool,
}

static SLOTS: [Slot; CAPACITY] = [const {
    Slot {
        start: AtomicUsize::new(0),
        end: AtomicUsize::new(0),
        faulted: AtomicBool::new(false),
    }
}; CAPACITY];
/// How many slots were ever handed out; the handler looks no further.
static SLOTS_USED: AtomicUsize = AtomicUsize::new(0);
/// The handler never touches this lock.
static FREE_SLOTS: Mutex<Vec<usize>> = Mutex::new(Vec::new());

static PAGE_SIZE: AtomicUsize = AtomicUsize::new(0);
static PREVIOUS_ACTION: OnceLock<libc::sigaction> = OnceLock::new();
static FAULTS: AtomicU64 = AtomicU64::new(0);

pub fn faults_survived() -> u64 {
    FAULTS.load(Relaxed)
}

/// Protects a range of addresses from SIGBUS. It must be dropped before they are unmapped.
#[derive(Debug)]
pub struct SigbusGuard(usize);

impl SigbusGuard {
    /// `None` if the table is full or the handler could not be installed.
    pub fn register(addresses: Range<usize>) -> Option<Self> {
        static INSTALLED: OnceLock<bool> = OnceLock::new();
        if !*INSTALLED.get_or_init(install) {
            return None;
        }
        let index = FREE_SLOTS.lock().pop().or_else(|| {
            let next = |used| (used < CAPACITY).then_some(used + 1);
            SLOTS_USED.fetch_update(SeqCst, SeqCst, next).ok()
        })?;
        let slot = &SLOTS[index];
        slot.faulted.store(false, SeqCst);
        slot.end.store(addresses.end, SeqCst);
        slot.start.store(addresses.start, SeqCst);
        Some(Self(index))
    }

    pub fn faulted(&self) -> bool {
        SLOTS[self.0].faulted.load(SeqCst)
    }
}

impl Drop for SigbusGuard {
    fn drop(&mut self) {
        SLOTS[self.0].start.store(0, SeqCst);
        FREE_SLOTS.lock().push(self.0);
    }
}

fn install() -> bool {
    PAGE_SIZE.store(rustix::param::page_size(), SeqCst);
    // SAFETY: all zeros is a valid `sigaction`, both pointers are to live values, and
    // `on_bus_error` has the signature that SA_SIGINFO asks for.
    unsafe {
        let mut previous: libc::sigaction = std::mem::zeroed();
        if libc::sigaction(libc::SIGBUS, ptr::null(), &raw mut previous) != 0 {
            return false;
        }
        PREVIOUS_ACTION.get_or_init(|| previous);
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        libc::sigaction(libc::SIGBUS, &raw const action, ptr::null_mut()) == 0
    }
}

extern "C" fn on_bus_error(_signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t` to an SA_SIGINFO handler.
    let (code, address) = unsafe { ((*info).si_code, (*info).si_addr() as usize) };
    // A signal that someone sent is no fault. Passing it on would make Rust's own handler
    // restore the default action, and the next truncation would be fatal.
    if code <= 0 {
        return;
    }
    // SAFETY: this thread's errno is always valid to read and write.
    let errno = unsafe { *libc::__errno_location() };
    if !map_zero_page(address) {
        restore_previous_action();
    }
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
}

fn map_zero_page(address: usize) -> bool {
    let covers = |slot: &&Slot| {
        let start = slot.start.load(SeqCst);
        // Another thread may be reusing the slot, so `end` only counts if `start` is unchanged.
        start != 0
            && (start..slot.end.load(SeqCst)).contains(&address)
            && slot.start.load(SeqCst) == start
    };
    let Some(slot) = SLOTS.iter().take(SLOTS_USED.load(SeqCst)).find(covers) else {
        return false;
    };
    // The flag is set first, so that any thread that reads the zeros also sees it.
    slot.faulted.store(true, SeqCst);
    FAULTS.fetch_add(1, Relaxed);
    let size = PAGE_SIZE.load(SeqCst);
    let page = (address & !(size - 1)) as *mut c_void;
    let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the page belongs to a mapping that the interrupted load borrows, so it cannot be
    // unmapped meanwhile, and it is only ever read atomically. On Linux `mmap` is a bare system
    // call and so safe in a handler.
    unsafe { libc::mmap(page, size, libc::PROT_READ, flags, -1, 0) != libc::MAP_FAILED }
}

/// Restores the previous action, which gets the fault when the instruction runs again.
fn restore_previous_action() {
    if let Some(previous) = PREVIOUS_ACTION.get() {
        // SAFETY: `previous` came from the kernel, and `sigaction` is async-signal-safe.
        unsafe { libc::sigaction(libc::SIGBUS, previous, ptr::null_mut()) };
    }
}
