//! The plots and findings that runtimes with a garbage collector have in common.

use crate::model::{Finding, Plot, PlotLines, Quantity, TargetSnapshot, format_age};

/// A pause of more seconds than this is a finding.
const LONG_PAUSE: f64 = 10.0;

/// `read` gives the total of the pauses as its first line.
pub const fn time_in_pauses(read: fn(&TargetSnapshot, &mut PlotLines)) -> Plot {
    Plot {
        check: Some(thrashing),
        ..Plot::new("Time in GC pauses", Quantity::Ratio, read)
    }
}

fn thrashing(share: f64) -> Option<Finding> {
    (share > 0.25).then(|| {
        Finding::critical(
            "GC thrashing",
            format!("It spends {} of its time in GC pauses.", Quantity::Ratio.format(share.min(1.0))),
            "If the heap stays high after collections, raise its limit or find the leak. If not, reduce allocation.",
        )
    })
}

/// `seconds` is how long `pause` has lasted so far.
pub fn long_pause(
    target: &TargetSnapshot,
    pause: &str,
    seconds: Option<f64>,
    advice: &'static str,
) -> Option<Finding> {
    let seconds = seconds.filter(|&it| it > LONG_PAUSE)?;
    let text = format!(
        "All its threads have been held in one {pause} for {}.",
        format_age(seconds)
    );
    Some(Finding::critical("frozen", text, advice).since(target.time - seconds))
}

pub fn long_collection(target: &TargetSnapshot, seconds: Option<f64>) -> Option<Finding> {
    long_pause(
        target,
        "GC pause",
        seconds,
        "Check whether it is swapping, throttled or stopped.",
    )
}
