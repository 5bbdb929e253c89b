//! Selects the targets that a `[[target]]`, `[[rule]]` or `[[field]]` table applies to.

use std::num::NonZeroU16;

use serde::Deserialize;
use serde::de::{Deserializer, Error};

use super::pattern::Pattern;
use crate::model::{Lookup, TargetInfo};

/// Every pattern that is given must match.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table such as { name = \"kafka.*\" }"
)]
pub struct Selector {
    source: Option<Pattern>,
    pub name: Option<Pattern>,
    executable: Option<Pattern>,
    user: Option<Pattern>,
    cgroup: Option<Pattern>,
    namespace: Option<Pattern>,
    pod: Option<Pattern>,
    container: Option<Pattern>,
    unit: Option<Pattern>,
    directory: Option<Pattern>,
    port: Option<Port>,
    property: PatternsByName,
    env: PatternsByName,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
struct Port(NonZeroU16);

impl TryFrom<toml::Value> for Port {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let number = value
            .as_str()
            .map_or_else(|| value.to_owned().try_into().ok(), |it| it.parse().ok());
        number
            .map(Self)
            .ok_or("give one port, as a number from 1 to 65535")
    }
}

/// A pattern for each of some properties or variables.
#[derive(Clone, Debug, Default, PartialEq)]
struct PatternsByName(Vec<(String, Pattern)>);

impl<'de> Deserialize<'de> for PatternsByName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let toml::Value::Table(table) = toml::Value::deserialize(deserializer)? else {
            return Err(Error::custom(
                "give each name with a pattern for its value, as in { NAME = \"orders-*\" }",
            ));
        };
        let (mut patterns, mut entries) = (Vec::new(), Vec::from_iter(table));
        while let Some((name, value)) = entries.pop() {
            match value {
                // TOML takes a name with dots, such as `catalina.base`, for tables within tables.
                toml::Value::Table(inner) if !inner.contains_key("regex") => {
                    entries.extend(
                        inner
                            .into_iter()
                            .map(|(key, it)| (format!("{name}.{key}"), it)),
                    );
                }
                value => {
                    check_lookup_name(&name).map_err(Error::custom)?;
                    let value = value.as_integer().map_or(value, |it| it.to_string().into());
                    let pattern =
                        Pattern::deserialize(value).map_err(|it| Error::custom(it.message()))?;
                    patterns.push((name, pattern));
                }
            }
        }
        Ok(Self(patterns))
    }
}

pub fn check_lookup_name(name: &str) -> Result<(), &'static str> {
    let is_exact = !name.is_empty()
        && !name.starts_with(['-', '$'])
        && !name.contains(['*', '?', '=', ' ', '\0']);
    is_exact
        .then_some(())
        .ok_or("give one exact name, with no wildcard, `-D`, `$` or `=`")
}

impl Selector {
    pub fn matches(&self, info: &TargetInfo) -> bool {
        let path = info.executable.as_deref();
        let file_name = path.and_then(|path| path.rsplit('/').next());
        let (uid, placement) = (info.uid.map(|uid| uid.to_string()), &info.placement);
        let other_names = info
            .service_name
            .as_deref()
            .into_iter()
            .chain(file_name.filter(|_| info.is_optional));
        let is_found = |(lookup, pattern): (Lookup, Option<&Pattern>)| match (
            info.result_of(&lookup),
            pattern,
        ) {
            (Some(result), Some(pattern)) => !result.is_empty() && pattern.matches(result),
            (result, _) => result.is_some(),
        };
        any(&self.source, info.source.split(','))
            && any(&self.name, other_names.chain([info.name.as_str()]))
            && any(&self.executable, path.into_iter().chain(file_name))
            && any(&self.user, info.user.iter().chain(&uid).map(String::as_str))
            && any(&self.cgroup, info.cgroups.iter().map(String::as_str))
            && any(&self.namespace, placement.namespace.as_deref())
            && any(&self.pod, placement.pod.as_deref())
            && any(
                &self.container,
                placement
                    .container
                    .iter()
                    .chain(&placement.container_id)
                    .map(String::as_str),
            )
            && any(&self.unit, placement.unit.as_deref())
            && self.conditions().all(is_found)
    }

    /// Its pattern for the source, as it was written, if that matches none of `names`.
    pub fn source_that_is_none_of<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Option<&str> {
        self.source
            .as_ref()
            .filter(|_| !any(&self.source, names))
            .map(Pattern::text)
    }

    /// What must be looked up for each process, so that this can be matched.
    pub fn lookups(&self) -> impl Iterator<Item = Lookup> {
        self.conditions().map(|it| it.0)
    }

    fn conditions(&self) -> impl Iterator<Item = (Lookup, Option<&Pattern>)> {
        let properties = self
            .property
            .0
            .iter()
            .map(|(name, it)| (Lookup::Property(name.clone()), Some(it)));
        let variables = self
            .env
            .0
            .iter()
            .map(|(name, it)| (Lookup::Variable(name.clone()), Some(it)));
        let directory = self
            .directory
            .iter()
            .map(|it| (Lookup::WorkingDirectory, Some(it)));
        let port = self.port.map(|it| (Lookup::Port(it.0.get()), None));
        properties.chain(variables).chain(directory).chain(port)
    }
}

fn any<'a>(pattern: &Option<Pattern>, texts: impl IntoIterator<Item = &'a str>) -> bool {
    let mut texts = texts.into_iter();
    pattern
        .as_ref()
        .is_none_or(|pattern| texts.any(|text| pattern.matches(text)))
}
