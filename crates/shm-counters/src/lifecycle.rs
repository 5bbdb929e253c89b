//! Holds the process's one registry, and handles `fork` and `exit`.

use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::region::Region;
use crate::registry::Registry;

/// The state is never freed once it is shared. A forked child abandons its parent's, which may be
/// locked.
struct State {
    pid: u32,
    region: &'static OnceLock<Option<Region>>,
    registry: Mutex<Registry>,
}

static STATE: AtomicPtr<State> = AtomicPtr::new(ptr::null_mut());

pub fn with_registry<T>(work: impl FnOnce(&mut Registry) -> T) -> T {
    let state = loop {
        let seen = STATE.load(Acquire);
        match shared(seen) {
            Some(state) if state.pid == std::process::id() => break state,
            _ => replace(seen),
        }
    };
    work(
        &mut state
            .registry
            .lock()
            .unwrap_or_else(PoisonError::into_inner),
    )
}

/// Whether the program has more privileges than whoever set its environment.
pub fn is_privileged() -> bool {
    // SAFETY: it only reads what the kernel passed at start-up.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

fn shared(pointer: *mut State) -> Option<&'static State> {
    // SAFETY: `STATE` holds null or a leaked box.
    unsafe { pointer.as_ref() }
}

/// Installs a new state in place of `seen`. If two threads race, the loser leaks a few bytes.
fn replace(seen: *mut State) {
    static HAS_HOOKS: AtomicBool = AtomicBool::new(false);
    if !HAS_HOOKS.swap(true, AcqRel) {
        // SAFETY: both hooks are sound at any time, and libc drops them with this library.
        unsafe {
            libc::pthread_atfork(None, None, Some(in_child));
            libc::atexit(at_exit);
        }
    }
    let region = Box::leak(Box::default());
    let state = Box::new(State {
        pid: std::process::id(),
        region,
        registry: Mutex::new(Registry::new(region)),
    });
    let _ = STATE.compare_exchange(seen, Box::into_raw(state), AcqRel, Acquire);
}

extern "C" fn in_child() {
    let parents = shared(STATE.swap(ptr::null_mut(), AcqRel));
    if let Some(Some(region)) = parents.and_then(|state| state.region.get()) {
        region.detach();
    }
}

extern "C" fn at_exit() {
    let own = shared(STATE.load(Acquire)).filter(|state| state.pid == std::process::id());
    if let Some(Some(region)) = own.and_then(|state| state.region.get()) {
        // If it fails, the next producer's sweep removes the file.
        let _ = std::fs::remove_file(&region.path);
    }
}
