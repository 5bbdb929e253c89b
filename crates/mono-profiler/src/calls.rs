//! Times calls, by matching each thread's enter and leave events.

use std::cell::RefCell;
use std::time::Instant;

use crate::context::Values;
use crate::methods::{Methods, Probe};
use crate::mono::{Context, Method};

/// This is deeper than any real stack. It is reached only if the runtime loses leave events.
const MAX_DEPTH: usize = 1 << 20;

struct Frame {
    method: Method,
    probe: &'static Probe,
    values: Option<Box<Values>>,
    started: Instant,
}

pub enum Ending {
    /// The method returned. The context is `None` for a tail call.
    Return(Option<Context>),
    Throw,
}

thread_local! {
    static FRAMES: RefCell<Vec<Frame>> = const { RefCell::new(Vec::new()) };
}

#[inline]
fn with_frames<T>(work: impl FnOnce(&mut Vec<Frame>) -> Option<T>) -> Option<T> {
    FRAMES
        .try_with(|frames| work(&mut *frames.try_borrow_mut().ok()?))
        .ok()?
}

/// Records the start of a call. Returns `None` for a method that we did not select, since Mono
/// reports to every profiler the methods that any of them selected.
#[inline]
pub fn enter(methods: &'static Methods, method: Method, context: Option<Context>) -> Option<()> {
    let probe = methods.find(method)?;
    methods.count_first_entry(probe);
    let values = probe.capture.on_enter(context);
    with_frames(|frames| {
        if frames.len() == MAX_DEPTH {
            frames.clear();
        }
        frames.push(Frame {
            method,
            probe,
            values,
            started: Instant::now(),
        });
        Some(())
    })
}

#[inline]
pub fn leave(methods: &Methods, method: Method, ending: Ending) -> Option<()> {
    let ended = Instant::now();
    let Some(mut frame) = with_frames(|frames| frames.pop_if(|top| top.method == method)) else {
        return methods
            .find(method)
            .map(|_| methods.unpaired_events.increment());
    };
    match (&mut frame.values, &ending) {
        (None, _) => {}
        (Some(values), &Ending::Return(context)) => frame.probe.capture.on_return(values, context),
        (Some(values), Ending::Throw) => frame.probe.capture.on_throw(values),
    }
    let series = methods.series(frame.probe, frame.values);
    series.duration.observe(ended - frame.started);
    matches!(ending, Ending::Throw).then(|| series.exceptions.increment())
}
