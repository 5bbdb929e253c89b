//! Lists the paths that lead to a number, for `shm_exporter fields`.
//!
//! Each is followed from its static field, as a `[[field]]` is, so its value is the one that a scrape gives.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Instant;

use super::class_search::ClassSearch;
use super::field_path::{self, PathEnd, holds_text};
use super::fields::MAX_SEARCH_READS;
use super::numbers::to_number;
use super::object_access::ObjectAccess;
use super::objects::{Content, Object};
use crate::model::{FieldPath, Number, PathStep};
use crate::process_memory::{Address, AddressSpace, Fault, MemoryView};

/// This takes some tens of seconds.
const MAX_READS: usize = 20_000_000;
/// How many steps a path may take beyond its static field, or beyond the prefix.
const DEPTH: usize = 3;
/// Of an array of objects, this many items are entered.
const ITEMS: u32 = 4;
/// These lead to the JVM's own bookkeeping, and are entered only if the prefix does.
const NOT_ENTERED: [&str; 5] = [
    "java/lang/Class",
    "java/lang/ClassLoader",
    "java/lang/Module",
    "java/lang/Thread",
    "java/lang/ThreadGroup",
];

pub fn list(
    space: &dyn AddressSpace,
    objects: &ObjectAccess,
    prefix: &str,
    visit: &mut dyn FnMut(&FieldPath, Number) -> bool,
) -> Result<(), Fault> {
    let (memory, classes) = (
        &MemoryView::new(space, MAX_SEARCH_READS),
        &objects.layout.classes,
    );
    let mut loaders = objects.loaders.list(memory, classes)?;
    // The JDK's own classes would bury the program's.
    loaders.retain(|&it| it != classes.boot_loader || !prefix.is_empty());
    let (mut search, plain_prefix) = (ClassSearch::default(), prefix.replace('$', "."));
    search.update(memory, (classes, &objects.loaders), &loaders, |name| {
        let name = name.replace(['/', '$'], ".");
        name.starts_with(&plain_prefix) || plain_prefix.starts_with(&name)
    })?;
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for class in search
        .found
        .iter()
        .filter(|it| classes.is_initialized(memory, it.address) == Ok(true))
    {
        by_name
            .entry(class.name.replace('/', "."))
            .or_default()
            .push(class.address);
    }

    let mut listing = Listing {
        memory: &MemoryView::new(space, MAX_READS),
        objects,
        prefix: &plain_prefix,
        visit,
        entered: HashMap::new(),
        is_done: false,
    };
    for (name, copies) in by_name {
        // A class that several loaders have cannot be exported.
        let Some(class) = copies.first().filter(|_| copies.len() == 1) else {
            continue;
        };
        let Ok(class) = classes.get(listing.memory, *class) else {
            continue;
        };
        let fields = class
            .static_fields()
            .filter(|it| !it.name.starts_with('$') && *it.name != *"serialVersionUID");
        for mut path in
            fields.filter_map(|it| FieldPath::try_from(format!("{name}.{}", it.name)).ok())
        {
            let first = path.0.len() - 1;
            listing.list(&mut path, (class.address, first), DEPTH)?;
        }
    }
    Ok(())
}

struct Listing<'a> {
    memory: &'a MemoryView<'a>,
    objects: &'a ObjectAccess,
    /// It has a dot for each `$`, since a nested class may be written either way.
    prefix: &'a str,
    visit: &'a mut dyn FnMut(&FieldPath, Number) -> bool,
    /// How deep each object has been entered. One that many paths lead to is listed under the first.
    entered: HashMap<Address, usize>,
    is_done: bool,
}

impl Listing<'_> {
    /// `start` is the class, and the index of its static field in the path.
    fn list(
        &mut self,
        path: &mut FieldPath,
        start: (Address, usize),
        depth: usize,
    ) -> Result<(), Fault> {
        let text = path.to_string().replace('$', ".");
        let is_within_prefix = self
            .prefix
            .strip_prefix(&text)
            .is_some_and(|it| it.starts_with(['.', '[']));
        if self.is_done || !(is_within_prefix || text.starts_with(self.prefix)) {
            return Ok(());
        }
        let guard = self.objects.guard(self.memory, Instant::now());
        let read = || {
            guard.read(
                |heap| match field_path::follow(heap, start.0, path, start.1)? {
                    PathEnd::Reached(content) => Ok((content.clone(), to_number(heap, content)?)),
                    _ => Ok((Content::Null, Content::Null)),
                },
            )
        };
        let (content, number) = match read() {
            Ok(outcome) => outcome,
            Err(fault) if fault.is_final() || fault == Fault::Collecting => return Err(fault),
            Err(_) => return Ok(()),
        };
        if let Content::Number(number) = number {
            self.is_done = !(self.visit)(path, number);
        }
        let Content::Object(object) = content else {
            return Ok(());
        };
        let is_worth_entering = depth > 0
            && (object.class.items_offset.is_some() || !matches!(number, Content::Number(_)))
            && !NOT_ENTERED.iter().any(|it| object.class.extends(it))
            && (depth == DEPTH || self.entered.get(&object.address) < Some(&depth));
        if (is_within_prefix || is_worth_entering) && !holds_text(&object.class) {
            self.entered.insert(object.address, depth);
            for step in self.steps_into(&object, &text) {
                path.0.push(step);
                self.list(path, start, depth - usize::from(!is_within_prefix))?;
                path.0.pop();
            }
        }
        Ok(())
    }

    /// The items of an array of numbers are left out, unless the prefix names one. They may be a key's.
    fn steps_into(&self, object: &Object, path: &str) -> Vec<PathStep> {
        if object.class.items_offset.is_some() {
            let index = self
                .prefix
                .strip_prefix(path)
                .and_then(|it| it.strip_prefix('[')?.split_once(']')?.0.parse().ok());
            let count = if object.class.name[1..].starts_with(['L', '[']) {
                ITEMS
            } else {
                0
            };
            return index
                .map_or(0..count, |it: u32| it..it.saturating_add(1))
                .map(PathStep::Index)
                .collect();
        }
        let classes = object
            .class
            .ancestry()
            .filter(|it| *it.name != *"java/lang/Enum");
        let mut seen = HashSet::new();
        let fields = classes
            .flat_map(|it| &it.fields)
            .filter(|it| !it.is_static && seen.insert(&it.name));
        fields
            .map(|it| PathStep::Name(it.name.to_string()))
            .collect()
    }
}
