//! Remembers what a target's inputs have told about the program that writes them, such as its name.
//!
//! It comes from the first input that has ever told it, and stands while that input cannot be read.

use std::sync::{Arc, Weak};

use super::reader_result::ReaderResult;
use crate::model::ReaderInfo;
use crate::series::CompiledSchema;
use crate::source::Input;

#[derive(Default)]
pub struct WriterInfo {
    pub info: ReaderInfo,
    /// The input that has told it.
    input: Option<Input>,
    /// The schema that it was last compared with. Only another schema can bring a change.
    schema: Weak<CompiledSchema>,
}

impl WriterInfo {
    /// Takes note of the target's new inputs. If the one that told it is gone, another may take over.
    pub fn set_inputs(&mut self, inputs: &[Input]) {
        let is_kept = |known: &Input| inputs.iter().any(|it| it.is_same(known));
        (self.input, self.schema) = (self.input.take().filter(is_kept), Weak::new());
    }

    /// Takes the results of one read of `inputs`. Returns whether `info` has changed.
    pub fn update(&mut self, inputs: &[Input], results: &[ReaderResult]) -> bool {
        for result in results {
            let Some(input) = result.input.map(|index| &inputs[index]) else {
                break;
            };
            if let (Ok(_), Some(schema)) = (&result.outcome, &result.schema) {
                if self.schema.as_ptr() == Arc::as_ptr(schema) {
                    return false;
                }
                (self.input, self.schema) = (Some(input.clone()), Arc::downgrade(schema));
                let is_change = schema.info != self.info;
                if is_change {
                    self.info.clone_from(&schema.info);
                }
                return is_change;
            } else if self.input.iter().any(|it| it.is_same(input)) {
                break;
            }
        }
        false
    }
}
