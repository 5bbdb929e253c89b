//! The reader of the `process_*` series, which every Prometheus client library has.
//!
//! Each target that is a process has one. Its read also shows whether the process still runs.

use std::sync::{Arc, LazyLock};

use super::{ParsePermit, Reader};
use crate::model::{CounterId, Family, Number, Problem, Row, Schema};
use crate::os::OpenError;
use crate::procfs::{Usage, UsageMeter};

crate::model::families! {
    FAMILIES:
    CPU = counter("process_cpu_seconds", "User and system CPU time."),
    RESIDENT = gauge("process_resident_memory_bytes", "Resident memory."),
    VIRTUAL = gauge("process_virtual_memory_bytes", "Virtual memory."),
    OPEN_FDS = gauge("process_open_fds", "Open file descriptors."),
    MAX_FDS = gauge("process_max_fds", "The limit on open file descriptors."),
    START_TIME = gauge("process_start_time_seconds", "When the process started, in Unix time. For a JVM, when it finished starting."),
}

type Column = (&'static Family, fn(&Usage) -> Option<Number>);

static COLUMNS: [Column; 6] = [
    (&CPU, |usage| Some(Number::Float(usage.cpu_seconds))),
    (&RESIDENT, |usage| int(usage.resident_bytes)),
    (&VIRTUAL, |usage| int(usage.virtual_bytes)),
    (&OPEN_FDS, |usage| int(usage.open_descriptors?)),
    (&MAX_FDS, |usage| int(usage.max_descriptors?)),
    (&START_TIME, |usage| usage.start_seconds.map(Number::Float)),
];

static SCHEMA: LazyLock<Arc<Schema>> = LazyLock::new(|| {
    let mut schema = Schema::default();
    for (index, (family, _)) in COLUMNS.iter().enumerate() {
        schema.define(family, [], move |row| row.number(CounterId(index)));
    }
    schema.series_mut().closure_hash = Some(0);
    Arc::new(schema)
});

impl Reader for UsageMeter {
    fn read(&mut self, row: &mut Row, _: &mut ParsePermit) -> Result<Option<Arc<Schema>>, Problem> {
        let explain = |error| OpenError::Io(error).into_problem("the process's stat file");
        row.clear();
        if let Some(usage) = self.measure().map_err(explain)? {
            row.numbers
                .extend(COLUMNS.iter().map(|(_, value)| value(&usage)));
        }
        Ok(Some(Arc::clone(&SCHEMA)))
    }
}

fn int(value: u64) -> Option<Number> {
    value.try_into().ok().map(Number::Int)
}
