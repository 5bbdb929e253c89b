//! Reads the `[[field]]` tables that apply to one JVM.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::class_search::{ClassSearch, FoundClass, Loaders};
use super::classes::Classes;
use super::field_path::{self, PathEnd, similarity, step_after_class};
use super::guard::Guard;
use super::numbers::to_number;
use super::objects::Content;
use crate::model::{Field, FieldPath, Number, PathStep, Problem, Reason};
use crate::os::clock;
use crate::process_memory::{AddressSpace, CpuBudget, Fault, MemoryView};

/// New and unloaded classes are looked for this often at most, and within the budget.
const SEARCH_PERIOD: Duration = Duration::from_secs(1);
/// If no search has succeeded for this long, a class may be gone, so its fields are withheld.
const MAX_SEARCH_AGE: Duration = Duration::from_secs(5);
/// This is enough for a quarter of a million classes.
pub const MAX_SEARCH_READS: usize = 500_000;
/// How many classes each path may match, as when several loaders have one of that name.
const MAX_CLASSES_PER_PATH: usize = 16;

/// A class is suggested only if its whole name and its own are this like the path's, out of 2 together.
const LEAST_SIMILARITY: f64 = 1.4;

pub struct Fields {
    pub list: Arc<[Field]>,
    states: Vec<FieldState>,
    search: ClassSearch,
    searched: Option<Instant>,
    budget: CpuBudget,
}

#[derive(Default)]
struct FieldState {
    /// The class whose name is most like the start of the path, and how alike they are.
    nearest_class: Option<(f64, String)>,
    /// Why the path led to no number when it was last followed.
    mistake: Option<String>,
}

impl Fields {
    pub fn new(list: Arc<[Field]>) -> Self {
        Self {
            states: list.iter().map(|_| FieldState::default()).collect(),
            list,
            search: ClassSearch::default(),
            searched: None,
            budget: CpuBudget::new(0.005, Duration::from_secs(2)),
        }
    }

    /// Looks for new classes, if that is due. It fails if what is known of them is too old.
    pub fn search(
        &mut self,
        space: &dyn AddressSpace,
        classes: &Classes,
        loaders: &Loaders,
    ) -> Result<(), Fault> {
        let is_newer_than =
            |searched: Option<Instant>, age| searched.is_some_and(|it| clock::since(it) < age);
        if self.list.is_empty() || is_newer_than(self.searched, SEARCH_PERIOD) {
            return Ok(());
        }
        let mut outcome = Err(Fault::TooLong);
        if self.budget.has_credit() {
            let memory = &MemoryView::new(space, MAX_SEARCH_READS);
            let Self {
                list,
                states,
                search,
                ..
            } = self;
            let mut update = || {
                if !search.found.iter().all(|it| it.is_current(memory, classes)) {
                    *search = ClassSearch::default();
                }
                let mut room =
                    (MAX_CLASSES_PER_PATH * list.len()).saturating_sub(search.found.len());
                search.update(
                    memory,
                    (classes, loaders),
                    &loaders.list(memory, classes)?,
                    |name| {
                        for (field, state) in list.iter().zip(&mut *states) {
                            state.consider(&field.path, name);
                        }
                        let is_wanted = room > 0
                            && list
                                .iter()
                                .any(|it| step_after_class(&it.path, name).is_some());
                        room -= usize::from(is_wanted);
                        is_wanted
                    },
                )
            };
            // A loader that is freed during the walk makes it fail.
            outcome = self.budget.spend(|| update().or_else(|_| update()));
        }
        if outcome.is_ok() {
            self.searched = Some(clock::now());
        }
        outcome.or_else(|fault| {
            is_newer_than(self.searched, MAX_SEARCH_AGE)
                .then_some(())
                .ok_or(fault)
        })
    }

    /// Returns the value of each field, in the order of the list. A null on the path gives `None`.
    pub fn read(&mut self, guard: &Guard<'_>) -> Vec<Result<Option<Number>, Fault>> {
        let read = |(field, state): (&Field, &mut FieldState)| {
            let outcome = read_path(guard, &self.search.found, &field.path, state)?;
            state.mistake = outcome.as_ref().err().cloned();
            Ok(outcome.unwrap_or(None))
        };
        self.list.iter().zip(&mut self.states).map(read).collect()
    }

    pub fn problems(&self) -> impl Iterator<Item = Problem> {
        self.list.iter().zip(&self.states).filter_map(|(field, state)| {
            Some(Problem::new(
                Reason::UnresolvedField,
                format!("the [[field]] {} has no value: {}", field.path, state.mistake.as_ref()?),
                "`shm_exporter fields --pid N` lists the paths; if this one is for another program, give its table a `target`",
            ))
        })
    }

    pub fn heap_bytes(&self) -> usize {
        self.search.heap_bytes() + 512 * self.list.len()
    }
}

impl FieldState {
    /// Comparing every name in full would take too long. A slip is mostly in the package or in the class's
    /// own name, and the other is then right.
    fn consider(&mut self, path: &FieldPath, class_name: &str) {
        let (package, own_name) = class_name.rsplit_once('/').unwrap_or(("", class_name));
        let is_own_name = |step: &PathStep| matches!(step, PathStep::Name(it) if it.eq_ignore_ascii_case(own_name));
        let own_step = match package {
            "" => Some(0),
            _ => step_after_class(path, package),
        };
        if let Some(own_step) = path.0[..path.0.len() - 1]
            .iter()
            .position(is_own_name)
            .or(own_step)
        {
            let (written, name) = (path.start(own_step + 1), class_name.replace('/', "."));
            let score = similarity(&written, &name)
                + similarity(written.rsplit('.').next().unwrap_or_default(), own_name);
            if score
                > self
                    .nearest_class
                    .as_ref()
                    .map_or(LEAST_SIMILARITY, |it| it.0)
            {
                self.nearest_class = Some((score, name));
            }
        }
    }
}

/// The inner error says why the path leads to no number.
fn read_path(
    guard: &Guard<'_>,
    found: &[FoundClass],
    path: &FieldPath,
    state: &FieldState,
) -> Result<Result<Option<Number>, String>, Fault> {
    let (mut ends, mut mistake) = (Vec::new(), None);
    // In `Outer.Inner.count`, `Inner` is a class if there is one, and else a field.
    let mut classes = Vec::from_iter(
        found
            .iter()
            .filter_map(|it| Some((step_after_class(path, &it.name)?, it))),
    );
    classes.sort_by_key(|it| std::cmp::Reverse(it.0));
    for (first, class) in classes {
        let end = guard.read(
            |heap| match class.is_current(heap.memory, &heap.layout.classes) {
                false => Ok(None),
                true => Ok(Some(
                    match field_path::follow(heap, class.address, path, first)? {
                        PathEnd::Reached(content) => PathEnd::Reached(to_number(heap, content)?),
                        other => other,
                    },
                )),
            },
        )?;
        let at_step = |index: usize, why| format!("it ends at {}: {why}", path.start(index + 1));
        match end {
            None => {}
            Some(PathEnd::NotInitialized) => {
                mistake.get_or_insert_with(|| {
                    format!(
                        "the class {} is loaded, but not initialized yet",
                        path.start(first)
                    )
                });
            }
            Some(PathEnd::Unresolved(index, why)) if index == first => {
                mistake.get_or_insert_with(|| at_step(index, why));
            }
            Some(PathEnd::Unresolved(index, why)) => ends.push((first, Err(at_step(index, why)))),
            Some(PathEnd::Reached(content)) => ends.push((first, number_in(content))),
        }
    }
    let no_class = || match &state.nearest_class {
        Some((_, name)) => {
            format!("it begins with no class that is loaded; did you mean `{name}`?")
        }
        None => "it begins with no class that is loaded".into(),
    };
    Ok(match &ends[..] {
        [] => Err(mistake.unwrap_or_else(no_class)),
        [(first, _), (other, _), ..] if first == other => Err(format!(
            "several class loaders have a class {}, each with its own fields",
            path.start(*first)
        )),
        [(_, end), ..] => end.clone(),
    })
}

fn number_in(content: Content) -> Result<Option<Number>, String> {
    match content {
        Content::Number(number) => Ok(Some(number)),
        Content::Null => Ok(None),
        Content::Object(object) if field_path::holds_text(&object.class) => {
            Err("it leads to a string or a big integer, which is never read".into())
        }
        Content::Object(object) => Err(format!(
            "it leads to a {}, which is no number and keeps no size; add one of its fields",
            object.class.java_name()
        )),
    }
}
