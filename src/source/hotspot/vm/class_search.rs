//! Finds classes by name, by walking the list that each class loader keeps.
//!
//! A loader puts new classes first, so a later search reads only those. Nothing is kept of a class that is
//! not wanted.

use std::collections::HashMap;

use super::classes::Classes;
use super::tables::Tables;
use crate::process_memory::{Address, Fault, MemoryView, check};

const MAX_LOADERS: usize = 200_000;
/// Past this many loaders, the others are walked whole each time.
const MAX_REMEMBERED_LOADERS: usize = 2048;

/// The offsets in the JVM's record of a loader, a `ClassLoaderData`.
#[derive(Clone, Copy)]
pub struct Loaders {
    first: Address,
    next: u64,
    classes: u64,
    /// The flag of a loader that holds only a hidden class, such as a lambda's.
    is_hidden: Option<u64>,
    /// This one is in the Klass.
    next_class: u64,
}

impl Loaders {
    pub fn new(tables: &Tables<'_>, classes: &Classes) -> Result<Self, Fault> {
        let next = tables.offset("ClassLoaderData::_next")?;
        let (list, next_class) = match tables.release {
            8 => (
                find_class_list(tables, classes, next)?,
                classes.offsets.loader.wrapping_sub(8),
            ),
            _ => (
                tables.offset("ClassLoaderData::_klasses")?,
                tables.offset("Klass::_next_link")?,
            ),
        };
        Ok(Self {
            first: tables.address("ClassLoaderDataGraph::_head")?,
            next,
            classes: list,
            is_hidden: tables
                .offset(
                    "ClassLoaderData::_has_class_mirror_holder | ClassLoaderData::_is_anonymous",
                )
                .ok(),
            next_class,
        })
    }

    /// Lists every loader that can have a class with a name.
    pub fn list(&self, memory: &MemoryView<'_>, classes: &Classes) -> Result<Vec<Address>, Fault> {
        memory.refresh();
        let (mut loader, mut loaders) = (memory.pointer(self.first)?, Vec::new());
        memory.refresh();
        for _ in 0..MAX_LOADERS {
            if self
                .is_hidden
                .map(|it| memory.u8(loader + it))
                .transpose()?
                .unwrap_or(0)
                == 0
            {
                loaders.push(loader);
            }
            // The boot loader is the oldest, so a walk that ends elsewhere has met a freed loader.
            if loader == classes.boot_loader {
                return Ok(loaders);
            }
            loader = memory.pointer(loader + self.next)?;
        }
        Err(Fault::Invalid("the list of class loaders"))
    }
}

/// JDK 8 does not list where a loader keeps its classes. It is the word of the boot loader that points to
/// a Klass which points back.
fn find_class_list(tables: &Tables<'_>, classes: &Classes, next: u64) -> Result<u64, Fault> {
    let (memory, boot) = (tables.memory, classes.boot_loader);
    let object = memory.u64(boot + tables.offset("ClassLoaderData::_class_loader")?)?;
    check(
        object == 0 && memory.u64(boot + next)? == 0,
        "the boot class loader",
    )?;
    let points_back = |&offset: &u64| {
        let class = memory.pointer(boot + offset);
        class.and_then(|it| memory.pointer(it + classes.offsets.loader)) == Ok(boot)
    };
    let found = (0..next.min(256)).step_by(8).find(points_back);
    found.ok_or(Fault::Invalid("the boot class loader"))
}

pub struct FoundClass {
    pub address: Address,
    /// Such as `com/acme/Stats$Inner`.
    pub name: String,
    loader: Address,
    name_symbol: Address,
}

impl FoundClass {
    /// The memory of a class that was unloaded is used again.
    pub fn is_current(&self, memory: &MemoryView<'_>, classes: &Classes) -> bool {
        let word = |offset| memory.pointer(self.address + offset);
        (word(classes.offsets.loader), word(classes.offsets.name))
            == (Ok(self.loader), Ok(self.name_symbol))
    }
}

#[derive(Default)]
pub struct ClassSearch {
    pub found: Vec<FoundClass>,
    /// For each loader, its newest class at the last search, and that class's name.
    newest: HashMap<Address, (Address, Address)>,
}

impl ClassSearch {
    /// Shows `is_wanted` the name of each class of `list` that is new since the last call. What was found
    /// in other loaders is forgotten.
    pub fn update(
        &mut self,
        memory: &MemoryView<'_>,
        (classes, loaders): (&Classes, &Loaders),
        list: &[Address],
        mut is_wanted: impl FnMut(&str) -> bool,
    ) -> Result<(), Fault> {
        let mut sorted = list.to_vec();
        sorted.sort_unstable();
        self.newest
            .retain(|loader, _| sorted.binary_search(loader).is_ok());
        self.found
            .retain(|it| sorted.binary_search(&it.loader).is_ok());
        for &loader in list {
            self.update_loader(memory, (classes, loaders), loader, &mut is_wanted)?;
        }
        Ok(())
    }

    fn update_loader(
        &mut self,
        memory: &MemoryView<'_>,
        (classes, loaders): (&Classes, &Loaders),
        loader: Address,
        is_wanted: &mut impl FnMut(&str) -> bool,
    ) -> Result<(), Fault> {
        let (mut class, known) = (
            memory.pointer(loader + loaders.classes)?,
            self.newest.get(&loader).copied(),
        );
        let (mut newest, mut found, mut steps, mut checkpoint) =
            (None, Vec::new(), 0_u32, Address(0));
        memory.refresh();
        while class.non_null().is_some() {
            // A circular list comes back to the checkpoint, which moves on ever more seldom.
            check(class != checkpoint, "a loader's list of classes")?;
            steps += 1;
            if steps.is_power_of_two() {
                checkpoint = class;
            }
            let name_symbol = memory.pointer(class + classes.offsets.name)?;
            if known == Some((class, name_symbol)) {
                break;
            }
            check(
                memory.pointer(class + classes.offsets.loader)? == loader,
                "a loader's list of classes",
            )?;
            // JDK 8 lists a class before it has a name. The next search must then come this far again.
            newest = newest
                .or(Some((class, name_symbol)))
                .filter(|_| name_symbol.non_null().is_some());
            if name_symbol.non_null().is_some() {
                let name = classes.symbol(memory, name_symbol)?;
                if !name.starts_with('[') && is_wanted(&name) {
                    found.push(FoundClass {
                        address: class,
                        name,
                        loader,
                        name_symbol,
                    });
                }
            }
            class = memory.pointer(class + loaders.next_class)?;
        }
        if !found.is_empty() {
            found.sort_unstable_by_key(|it| it.address);
            found.dedup_by_key(|it| it.address);
            self.found.retain(|old| {
                found
                    .binary_search_by_key(&old.address, |it| it.address)
                    .is_err()
            });
            self.found.append(&mut found);
        }
        if known.is_some() || self.newest.len() < MAX_REMEMBERED_LOADERS {
            self.newest.extend(newest.map(|it| (loader, it)));
        }
        Ok(())
    }

    pub fn heap_bytes(&self) -> usize {
        let of_classes = self.found.iter().map(|it| size_of_val(it) + it.name.len());
        32 * self.newest.capacity() + of_classes.sum::<usize>()
    }
}
