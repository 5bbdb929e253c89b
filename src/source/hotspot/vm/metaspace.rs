//! How much of Metaspace is used and committed. No table lists any of this.
//!
//! It has a part for classes, if pointers to them are compressed, and a part for the rest. Each part counts
//! the words that it uses, and has a list of the space that it has reserved and committed.

use super::static_search::Statics;
use super::tables::{LIBRARY, Tables};
use crate::process_memory::{Address, Fault, MemoryView, check};

pub struct Metaspace {
    classes: Option<Part>,
    rest: Part,
}

struct Part {
    used: Address,
    /// The number of words committed follows this one.
    reserved: Address,
}

impl Metaspace {
    pub fn new(
        tables: &Tables<'_>,
        statics: &Statics,
        boot_loader: Address,
    ) -> Result<Self, Fault> {
        let [classes, rest] = match tables.release {
            ..16 => by_symbols(tables)?,
            _ => [(true, "class"), (false, "non-class")].map(|(is_for_classes, name)| {
                by_context(tables, statics, boot_loader, is_for_classes, name)
            }),
        };
        let has_class_space = tables.switch("UseCompressedClassPointers")? != Some(false);
        let classes = has_class_space.then_some(classes).transpose()?;
        if let Some(classes) = &classes {
            let reserved = 8 * tables.memory.size(classes.reserved)?;
            check(
                reserved == tables.size_flag("CompressedClassSpaceSize")?,
                "the class space",
            )?;
        }
        Ok(Self {
            classes,
            rest: rest?,
        })
    }

    /// Returns the bytes used and committed of all of it, and of the part for classes.
    pub fn read(&self, memory: &MemoryView<'_>) -> Result<[(i64, i64); 2], Fault> {
        let classes = self
            .classes
            .as_ref()
            .map_or(Ok((0, 0)), |it| it.read(memory))?;
        let rest = self.rest.read(memory)?;
        Ok([(classes.0 + rest.0, classes.1 + rest.1), classes])
    }
}

impl Part {
    fn read(&self, memory: &MemoryView<'_>) -> Result<(i64, i64), Fault> {
        const WORDS_PER_PAGE: i64 = 512;
        let (used, reserved) = (memory.size(self.used)?, memory.size(self.reserved)?);
        let committed = memory.size(self.reserved + 8)?;
        check(
            used <= committed && committed <= reserved && committed % WORDS_PER_PAGE == 0,
            "Metaspace",
        )?;
        Ok((8 * used, 8 * committed))
    }
}

/// Up to JDK 15 the counts of words in use are plain static variables, which only their symbols tell apart.
fn by_symbols(tables: &Tables<'_>) -> Result<[Result<Part, Fault>; 2], Fault> {
    const RESERVED_IN_LIST: u64 = 24;
    let used = match tables.release {
        8 => "_ZN12MetaspaceAux11_used_wordsE",
        _ => "_ZN14MetaspaceUtils11_used_wordsE",
    };
    let names = [
        used,
        "_ZN9Metaspace17_class_space_listE",
        "_ZN9Metaspace11_space_listE",
    ];
    let base = tables.library.range.start;
    let [Some(used), Some(of_classes), Some(of_rest)] =
        tables.memory.space.private_symbols(LIBRARY, &names)[..]
    else {
        return Err(Fault::Missing(
            "symbols in its file, which may have been stripped or replaced",
        ));
    };
    Ok([(0, of_classes), (1, of_rest)].map(|(index, list)| {
        Ok(Part {
            used: (base + used).item(index, 8),
            reserved: tables.memory.pointer(base + list)? + RESERVED_IN_LIST,
        })
    }))
}

/// From JDK 16 each part has a *context*. It, its list and its users all carry names, which are checked.
fn by_context(
    tables: &Tables<'_>,
    statics: &Statics,
    boot_loader: Address,
    is_for_classes: bool,
    name: &str,
) -> Result<Part, Fault> {
    const LIST_IN_CONTEXT: u64 = 8;
    const NAME_IN_LIST: u64 = 8;
    const RESERVED_IN_LIST: u64 = 40;
    const METASPACE_IN_LOADER: u64 = 16;
    const USED_IN_ARENA: u64 = 48;
    const NAME_IN_ARENA: u64 = 56;
    let memory = tables.memory;
    let name_at = |at| memory.name(memory.pointer(at)?);
    let context_name = format!("{name}-space");
    let context = statics.named.iter().find(|it| it.0 == context_name);
    let &(_, context) = context.ok_or(Fault::Missing("Metaspace of a known form"))?;
    let list = memory.pointer(context + LIST_IN_CONTEXT)?;
    check(name_at(list + NAME_IN_LIST)? == context_name, "Metaspace")?;

    // Each loader has an *arena* in each part, which points to that part's count of words in use.
    let arenas = memory.pointer(boot_loader + METASPACE_IN_LOADER)?;
    let arena = memory.pointer(arenas + if is_for_classes { 24 } else { 16 })?;
    let used = memory.pointer(arena + USED_IN_ARENA)?;
    let is_count = tables.library.range.contains(&used) || (context..context + 64).contains(&used);
    check(
        is_count && name_at(arena + NAME_IN_ARENA)?.starts_with(&format!("{name} ")),
        "Metaspace",
    )?;
    Ok(Part {
        used,
        reserved: list + RESERVED_IN_LIST,
    })
}
