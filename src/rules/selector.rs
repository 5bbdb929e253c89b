//! Selects the targets that a `[[target]]` or `[[rule]]` table applies to.

use serde::Deserialize;

use super::pattern::Pattern;
use crate::model::TargetInfo;

/// Every pattern that is given must match.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table such as { name = \"kafka.*\" }"
)]
pub struct Selector {
    source: Option<Pattern>,
    name: Option<Pattern>,
    executable: Option<Pattern>,
    user: Option<Pattern>,
    cgroup: Option<Pattern>,
}

impl Selector {
    pub fn matches(&self, info: &TargetInfo) -> bool {
        let path = info.executable.as_deref();
        let file_name = path.and_then(|path| path.rsplit('/').next());
        let uid = info.uid.map(|uid| uid.to_string());
        any(&self.source, info.source.split(','))
            && any(&self.name, [info.name.as_str()])
            && any(&self.executable, path.into_iter().chain(file_name))
            && any(&self.user, info.user.iter().chain(&uid).map(String::as_str))
            && any(&self.cgroup, info.cgroups.iter().map(String::as_str))
    }
}

fn any<'a>(pattern: &Option<Pattern>, texts: impl IntoIterator<Item = &'a str>) -> bool {
    let mut texts = texts.into_iter();
    pattern
        .as_ref()
        .is_none_or(|pattern| texts.any(|text| pattern.matches(text)))
}
