//! A schema says what a reader's rows mean: which series they give, and how each is computed.

use std::sync::Arc;

use super::{
    Activity, Computation, Definition, Family, FormulaState, LabelText, Labels, Lookup, Problem,
    Row, RuntimeName, SeriesList, Value, formula, render_labels,
};

/// What a region tells about its writer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReaderInfo {
    /// The name of the program, which never holds its arguments.
    pub program: Option<String>,
    pub version: Option<String>,
    pub runtime: Option<Arc<RuntimeName>>,
    /// When the writer started, in Unix time.
    pub started: Option<f64>,
    /// The results of the operator's lookups that the region records.
    pub looked_up: Vec<(Lookup, String)>,
    /// What the writer does not count, and which of its settings would change that.
    pub notes: Vec<&'static str>,
}

/// It is made anew only when the layout of the region changes.
#[derive(Clone, Default)]
pub struct Schema {
    pub info: ReaderInfo,
    /// This differs between two writers of one file, so that the second inherits nothing.
    pub life: i64,
    pub series: Arc<SeriesList>,
    pub activity: Option<Activity>,
    /// What is missing from `series`, and why.
    pub problems: Vec<Problem>,
}

impl Schema {
    pub fn series_mut(&mut self) -> &mut SeriesList {
        Arc::make_mut(&mut self.series)
    }

    /// Defines one series.
    pub fn define<V: Into<Value>>(
        &mut self,
        family: &Family,
        labels: impl Into<Labels>,
        compute: impl Fn(&Row) -> Option<V> + Send + Sync + 'static,
    ) -> &mut Definition {
        self.add(
            Definition::new(family, Computation::Formula(formula(compute))),
            labels,
        )
    }

    /// Defines a series with a state of its own. `step` must give the same result if it is shown one
    /// row twice.
    pub fn define_stateful<S: Default + Send + 'static>(
        &mut self,
        family: &Family,
        labels: impl Into<Labels>,
        step: impl Fn(&mut S, &Row) -> Option<i64> + Send + Sync + 'static,
    ) -> &mut Definition {
        let stateful = move |formula_state: &mut FormulaState, row: &Row| {
            let state = formula_state.get_or_insert_with(|| Box::new(S::default()));
            step(state.downcast_mut()?, row).map(Value::from)
        };
        self.add(
            Definition::new(family, Computation::Stateful(Arc::new(stateful))),
            labels,
        )
    }

    /// Adds a definition that has one series, whose counters count from the start of the row.
    pub fn add(&mut self, definition: Definition, labels: impl Into<Labels>) -> &mut Definition {
        let list = self.series_mut();
        let index = list.add_definition(definition);
        list.add_series(index, LabelText(&render_labels(&labels.into())), 0, 0);
        &mut list.definitions[index]
    }
}
