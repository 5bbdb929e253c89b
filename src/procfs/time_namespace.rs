//! `/proc/<pid>/timens_offsets`: how far a container's clock is from ours.

use super::Process;

impl Process {
    /// How many seconds the process's `CLOCK_MONOTONIC` is ahead of ours.
    pub fn monotonic_lead(&self) -> f64 {
        let ours = Self::myself().map_or(0.0, |myself| myself.monotonic_offset());
        self.monotonic_offset() - ours
    }

    /// Zero on a kernel without time namespaces.
    fn monotonic_offset(&self) -> f64 {
        let offsets = self.read_text("timens_offsets").unwrap_or_default();
        parse_monotonic_offset(&offsets).unwrap_or(0.0)
    }
}

pub(super) fn parse_monotonic_offset(offsets: &str) -> Option<f64> {
    let mut lines = offsets.lines();
    let line = lines.find_map(|line| line.strip_prefix("monotonic"))?;
    let mut fields = line.split_whitespace().map(str::parse::<f64>);
    Some(fields.next()?.ok()? + fields.next()?.ok()? / 1e9)
}
