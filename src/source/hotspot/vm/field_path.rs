//! Follows the path of a `[[field]]` from a class's static field, and says why if it leads nowhere.

use super::classes::{Class, JavaField};
use super::objects::{Content, Heap, Object};
use crate::model::{FieldPath, PathStep};
use crate::process_memory::{Address, Fault};

pub enum PathEnd {
    Reached(Content),
    NotInitialized,
    /// The step with this index cannot be taken, for this reason.
    Unresolved(usize, String),
}

/// If `path` begins with this class, returns the index of the step after it. A nested class may be written
/// `Outer$Inner` or `Outer.Inner`.
pub fn step_after_class(path: &FieldPath, class_name: &str) -> Option<usize> {
    let mut rest = class_name;
    for (index, pair) in path.0.windows(2).enumerate() {
        let [PathStep::Name(name), PathStep::Name(_)] = pair else {
            break;
        };
        rest = rest.strip_prefix(name.as_str())?;
        if rest.is_empty() {
            return Some(index + 1);
        }
        rest = rest.strip_prefix(['/', '$'])?;
    }
    None
}

/// The step `first` is the static field of `class`.
pub fn follow(
    heap: &Heap<'_>,
    class: Address,
    path: &FieldPath,
    first: usize,
) -> Result<PathEnd, Fault> {
    let Some(mirror) = heap.statics(class)? else {
        return Ok(PathEnd::NotInitialized);
    };
    let mut content = Content::Object(mirror);
    for (index, step) in path.0.iter().enumerate().skip(first) {
        let next = match &content {
            Content::Null => break,
            Content::Number(_) => Err("it follows a number".into()),
            Content::Object(object) => take_step(heap, object, step, index == first)?,
        };
        match next {
            Ok(next) => content = next,
            Err(why) => return Ok(PathEnd::Unresolved(index, why)),
        }
    }
    Ok(PathEnd::Reached(content))
}

/// Whether nothing inside such an object may be read, since it could spell out a secret.
pub fn holds_text(class: &Class) -> bool {
    matches!(
        &*class.name,
        "[B" | "[C" | "java/lang/String" | "java/math/BigInteger"
    ) || class.extends("java/lang/AbstractStringBuilder")
}

fn take_step(
    heap: &Heap<'_>,
    object: &Object,
    step: &PathStep,
    is_static: bool,
) -> Result<Result<Content, String>, Fault> {
    let class = &object.class;
    if !is_static && holds_text(class) {
        return Ok(Err(
            "strings, big integers and the items of byte and char arrays are never read".into(),
        ));
    }
    Ok(match (step, class.items_offset) {
        // The array may grow, so an index past its end is like a null.
        (&PathStep::Index(index), Some(_)) if index >= heap.length(object)? => Ok(Content::Null),
        (&PathStep::Index(index), Some(_)) => Ok(heap.item(object, index)?),
        (PathStep::Index(_), None) => Err(format!("{} is no array", class.java_name())),
        (PathStep::Name(_), Some(_)) => {
            Err("it follows an array, which gives its length by itself and an item by [0]".into())
        }
        (PathStep::Name(name), None) => {
            let fields = || {
                class
                    .ancestry()
                    .take(if is_static { 1 } else { usize::MAX })
            };
            let fields = || {
                fields()
                    .flat_map(|it| &it.fields)
                    .filter(|it| it.is_static == is_static)
            };
            match fields().find(|it| *it.name == **name) {
                Some(field) => Ok(heap.load(object.address + field.offset, field.kind)?),
                None => Err(no_such_field(class, fields(), name, is_static)),
            }
        }
    })
}

fn no_such_field<'a>(
    class: &Class,
    fields: impl Iterator<Item = &'a JavaField>,
    name: &str,
    is_static: bool,
) -> String {
    let kind = if is_static { "static" } else { "instance" };
    let nearest =
        fields.max_by(|a, b| similarity(name, &a.name).total_cmp(&similarity(name, &b.name)));
    let suggestion = nearest.map(|it| format!("; did you mean `{}`?", it.name));
    format!(
        "{} has no {kind} field of that name{}",
        class.java_name(),
        suggestion.unwrap_or_default()
    )
}

pub fn similarity(a: &str, b: &str) -> f64 {
    strsim::jaro_winkler(&a.to_lowercase(), &b.to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_covers_whole_steps_and_leaves_one_for_the_field() {
        let after =
            |path: &str, class| step_after_class(&path.to_owned().try_into().unwrap(), class);
        assert_eq!(after("a.Outer.Inner.x", "a/Outer"), Some(2));
        assert_eq!(after("a.Outer.Inner.x", "a/Outer$Inner"), Some(3));
        assert_eq!(after("a.Outer$Inner.x", "a/Outer$Inner"), Some(2));
        assert_eq!(after("Stats$.MODULE$.x", "Stats$"), Some(1));
        for class in ["a/Out", "a/Outer$Inner", "a/Outer$Inner$x", "Outer"] {
            assert_eq!(after("a.Outer.Inner[0].x", class), None, "{class}");
        }
    }
}
