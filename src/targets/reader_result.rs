//! What one reader gave in one read.

use std::sync::Arc;

use crate::model::Problem;
use crate::series::{CompiledSchema, Reading};

pub struct ReaderResult {
    /// The index of its input, if it reads one.
    pub input: Option<usize>,
    /// After a failure this is the last schema, so that the series keep their names meanwhile.
    pub schema: Option<Arc<CompiledSchema>>,
    pub outcome: Result<Reading, Problem>,
}

impl ReaderResult {
    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        let (of_schema, of_read) = match &self.outcome {
            Ok(reading) => (self.schema.as_ref(), &reading.problems[..]),
            Err(problem) => (None, std::slice::from_ref(problem)),
        };
        let of_schema = of_schema.into_iter().flat_map(|it| &it.problems);
        of_schema.chain(of_read)
    }
}
