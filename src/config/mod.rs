//! Reads the TOML file. Each module owns the type of its own section.

mod error;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

pub use self::error::ConfigError;
use crate::export::otlp;
use crate::model::names::printable;
use crate::model::{ByteSize, Limits, MIN_MEMORY, tables};
use crate::source::{self, ReaderOptions, Sources, TargetSettings};
use crate::{discovery, http, procfs, rules, targets};

const MAX_SIZE: u64 = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub server: http::Settings,
    pub discovery: discovery::Settings,
    pub labels: targets::LabelSettings,
    pub sampler: crate::series::SamplerSettings,
    pub limits: Limits,
    pub otlp: Option<otlp::Settings>,
    #[serde(deserialize_with = "tables")]
    pub target: Vec<rules::TargetRule>,
    #[serde(deserialize_with = "tables")]
    pub rule: Vec<rules::Rule>,
    #[serde(deserialize_with = "tables")]
    pub field: Vec<rules::FieldRule>,
    /// The sources' sections, and their keys in each `[[target]]`, are split off before the others are read.
    #[serde(skip)]
    sources: source::Settings,
}

/// Three quarters of the cgroup's limit. The rest is for the kernel's memory, such as sockets' buffers.
fn default_memory() -> Option<ByteSize<MIN_MEMORY>> {
    Some(ByteSize(
        (procfs::own_memory_limit()? / 4 * 3).max(MIN_MEMORY),
    ))
}

/// A configuration, with the files and variables that it refers to.
pub struct Loaded {
    pub config: Config,
    pub access: http::AccessControl,
    pub transport: Option<otlp::Transport>,
}

impl Config {
    pub fn load_for_serving(path: Option<&Path>) -> Result<Loaded, Box<dyn std::error::Error>> {
        let config = Self::load(path)?;
        config
            .warnings()
            .iter()
            .for_each(|warning| tracing::warn!("{warning}"));
        let variable = |name: &str| Some(std::env::var_os(name)?.to_string_lossy().into());
        let options = otlp::Options::resolve(config.otlp.as_ref(), &variable)?;
        Ok(Loaded {
            access: http::AccessControl::new(&config.server)?,
            transport: options.map(otlp::Transport::new).transpose()?,
            config,
        })
    }

    /// Returns the defaults if there is no file.
    pub fn load(path: Option<&Path>) -> Result<Self, ConfigError> {
        let Some(path) = path else {
            return Ok(Self::default());
        };
        let whole_file = |message: &str| ConfigError::of_file(path, message);
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_SIZE + 1).read_to_end(&mut bytes))
            .map_err(|error| whole_file(&format!("{error}; check the path and its permissions")))?;
        if bytes.len() as u64 > MAX_SIZE {
            return Err(whole_file(
                "it is over the limit of 1 MiB; check that it is the right file",
            ));
        }
        let text = std::str::from_utf8(&bytes).map_err(|error| {
            let valid = String::from_utf8_lossy(&bytes[..error.valid_up_to()]);
            ConfigError::at(
                path,
                &valid,
                valid.len(),
                "this is not UTF-8; save the file as UTF-8",
            )
        })?;
        Self::parse(path, text)
    }

    fn parse(path: &Path, text: &str) -> Result<Self, ConfigError> {
        let text = text.trim_start_matches('\u{feff}');
        rules::with_pattern_budget(|| Self::from_toml(text))
            .map_err(|error| ConfigError::of_toml(path, text, &error))
    }

    /// serde's `flatten` would lose the line numbers and the check for unknown keys.
    fn from_toml<'a>(text: &'a str) -> Result<Self, toml::de::Error> {
        let mut document = DeTable::parse(text)?;
        let span = document.span();
        let split_off = |table: &mut DeTable<'a>, keys: &[&str]| {
            let entries = keys.iter().filter_map(|&key| table.remove_entry(key));
            Deserializer::from(Spanned::new(span.clone(), entries.collect::<DeTable<'a>>()))
        };
        let of_sources = split_off(document.get_mut(), source::Settings::SECTIONS);
        let mut of_targets = Vec::new();
        if let Some(DeValue::Array(tables)) =
            document.get_mut().get_mut("target").map(Spanned::get_mut)
        {
            for table in tables.iter_mut() {
                if let DeValue::Table(table) = table.get_mut() {
                    of_targets.push(split_off(table, TargetSettings::KEYS));
                }
            }
        }
        let mut config = Self::deserialize(Deserializer::from(document))?;
        config.sources = source::Settings::deserialize(of_sources)?;
        let of_targets = of_targets.into_iter().map(TargetSettings::deserialize);
        config.sources.targets = of_targets.collect::<Result<_, _>>()?;
        Ok(config)
    }

    /// Says what is valid, but can never have an effect.
    pub fn warnings(&self) -> Vec<String> {
        let sources = self.sources();
        let names = || sources.iter().map(|it| it.name);
        let tables = [
            (
                "target",
                Vec::from_iter(self.target.iter().map(rules::TargetRule::selector)),
            ),
            (
                "rule",
                Vec::from_iter(self.rule.iter().map(rules::Rule::selector)),
            ),
            (
                "field",
                Vec::from_iter(self.field.iter().map(rules::FieldRule::selector)),
            ),
        ];
        let mut warnings = Vec::new();
        for (table, selectors) in tables {
            for (number, selector) in (1..).zip(selectors) {
                // A listed directory that cannot be read is a target too.
                let Some(unknown) = selector.source_that_is_none_of(names().chain(["directory"]))
                else {
                    continue;
                };
                let by_runtime = || {
                    sources
                        .runtimes()
                        .find(|(_, it)| it.is_called(unknown))
                        .map(|it| it.0.name)
                };
                let hint = by_runtime()
                    .or_else(|| error::nearest(unknown, names()))
                    .map_or(".".into(), |it| format!("; did you mean `{it}`?"));
                let valid = Vec::from_iter(names()).join("`, `");
                warnings.push(printable(&format!("[[{table}]] number {number} can never match: no source is `{unknown}`{hint} The sources are `{valid}`")));
            }
        }
        warnings
    }

    pub fn sources(&self) -> Sources {
        let mut lookups = Vec::new();
        let of_rules = self.rule.iter().flat_map(rules::Rule::lookups);
        let of_fields = self.field.iter().flat_map(rules::FieldRule::lookups);
        let of_targets = self.target.iter().flat_map(rules::TargetRule::lookups);
        for lookup in of_targets.chain(of_rules).chain(of_fields) {
            if !lookups.contains(&lookup) {
                lookups.push(lookup);
            }
        }
        let options = ReaderOptions {
            limits: Limits {
                memory: self.limits.memory.or_else(default_memory),
                ..self.limits
            },
            raw_counters: !self.rule.is_empty(),
            lookups: lookups.into(),
            names_services: self.labels.naming == targets::Naming::Service,
            no_device_access: false,
            no_memory_access: !self.discovery.read_memory,
        };
        Sources::new(self.sources.clone(), options)
    }

    pub fn collect_config(&self) -> targets::CollectConfig {
        targets::CollectConfig {
            sources: self.sources(),
            labels: self.labels.clone(),
            keep_ended: self.discovery.keep_ended.0,
            sampler: Arc::new(self.sampler.clone()),
            targets: self.target.clone(),
            rules: self.rule.as_slice().into(),
            fields: self.field.clone(),
            utf8_names: self.server.utf8_names,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Config, String> {
        Config::parse(Path::new("a.toml"), text).map_err(|error| error.to_string())
    }

    #[test]
    fn the_example_spells_out_the_defaults() {
        let mut example = parse(error::EXAMPLE).unwrap();
        let defaults = Config::default();
        assert_eq!(
            example.server.listen.take(),
            defaults.server.address(None).ok()
        );
        assert_eq!(example, defaults);
    }

    #[test]
    fn so_does_the_example_for_otlp() {
        let options = |text| {
            otlp::Options::resolve(parse(text).unwrap().otlp.as_ref(), &|_| None)
                .unwrap()
                .unwrap()
        };
        assert_eq!(options(error::OTLP_EXAMPLE), options("[otlp]"));
    }

    #[test]
    fn a_source_that_does_not_exist_is_valid_and_gets_a_warning() {
        let warnings = |source| {
            parse(
                &format!("[[target]]\n[[target]]\nmatch.source = '{source}'").replacen(
                    "[[target]]\n",
                    "[[target]]\naction = 'include'\n",
                    2,
                ),
            )
            .unwrap()
            .warnings()
        };
        for (source, meant) in [
            ("HotSpot", "hotspot"),
            ("jvm", "hotspot"),
            ("java", "hotspot"),
            ("php-fpm", "phpfpm"),
            (".NET", "dotnet"),
        ] {
            let warning = &warnings(source)[0];
            assert!(
                warning.starts_with("[[target]] number 2")
                    && warning.contains(&format!("did you mean `{meant}`?")),
                "{warning}"
            );
        }
        assert!(!warnings("zzz")[0].contains("did you mean"));
        assert!(warnings("mono").is_empty() && warnings("hot*").is_empty());
    }

    #[test]
    fn a_size_may_have_a_unit() {
        for size in [
            "67108864",
            "'64MiB'",
            "'64 MiB'",
            "'64Mi'",
            "'0.0625GiB'",
            "'65536kib'",
        ] {
            let limits = parse(&format!("limits.memory = {size}")).unwrap().limits;
            assert_eq!(limits.memory(), 64 << 20, "{size}");
        }
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let clean = "[discovery]\ninterval = \"5s\"\n";
        assert_ne!(parse(clean), Ok(Config::default()));
        assert_eq!(
            parse(&format!("\u{feff}{}", clean.replace('\n', "\r\n"))),
            parse(clean)
        );
    }

    #[test]
    fn each_mistake_is_named_with_its_line_and_remedy() {
        for (text, expected) in [
            (
                "[discovery]\nintervall = \"1s\"",
                ["a.toml:2:1", "did you mean `interval`?"],
            ),
            ("[dicsovery]", ["a.toml:1:2", "did you mean `discovery`?"]),
            (
                "[limits]\nmemory = 128",
                ["limits.memory", "at least 16.0 MiB"],
            ),
            (
                "[limits]\nregion_bytes = '8 apples'",
                ["a.toml:2:16", "\"64MiB\""],
            ),
            ("[hotspt]", ["a.toml:1:2", "did you mean `hotspot`?"]),
            ("[xtensa]", ["a.toml:1:1", "double brackets"]),
            ("listen = \":1\"", ["a.toml:1:1", "belongs under [server]"]),
            ("[server]\n\nzzzzzzz = 1", ["a.toml:3:1", "`listen`"]),
            (
                "[discovery]\ninterval = 2",
                ["a.toml:2:12", "with its unit and in quotes"],
            ),
            (
                "[discovery]\ninterval = \"0s\"",
                ["discovery.interval", "from \"100ms\""],
            ),
            (
                "[discovery]\nprocesses = \"yes\"",
                ["discovery.processes", "true or false"],
            ),
            ("[server]\nlisten = \"19810\"", ["a.toml:2:10", "host:port"]),
            (
                "[server]\nlisten = \"1.2.3.400:1\"",
                ["server.listen", "host:port"],
            ),
            (
                "[labels]\nidentity = [\n\"pods\"]",
                ["a.toml:3:1", "did you mean `pod`?"],
            ),
            (
                "[hotspot]\nnames = \"0.15\"",
                ["hotspot.names", "did you mean `0.16`?"],
            ),
            (
                "[server]\nbasic_auth_users.al = \"SECRET\"",
                ["server.basic_auth_users.al", "htpasswd"],
            ),
            (
                "[server]\nbasic_auth_users = \"al:SECRET\"",
                ["server.basic_auth_users", "a table"],
            ),
            (
                "[otlp]\nheaders = \"key=SECRET\"",
                ["otlp.headers", "a table"],
            ),
            (
                "[otlp]\nheaders = { key = 1234567 }",
                ["otlp.headers.key", "a string"],
            ),
            (
                "[otlp]\nheaders = { key = \"SECRET\\nx\" }",
                ["otlp.headers", "line break"],
            ),
            (
                "[otlp]\nendpoint = \"SECRET:4318\"",
                ["otlp.endpoint", "http://"],
            ),
            (
                "[limits]\ntargets = 0",
                ["limits.targets", "a whole number of 1 or more"],
            ),
            (
                "[sampler]\ntime_buckets = ['10ms']",
                ["sampler.time_buckets", "seconds as plain numbers"],
            ),
            (
                "[discovery]\ndirectories = '/tmp'",
                ["discovery.directories", "a list in brackets"],
            ),
            (
                "[[rule]]\ndrop = true",
                ["a.toml:2:1", "`action = \"drop\"`"],
            ),
            (
                "[[target]]\nexclude = true",
                ["a.toml:2:1", "`action = \"exclude\"`"],
            ),
            (
                "[[target]]\nhotspot.names = ['1.x', 'micrometer']",
                [
                    "a.toml:2:17: target.hotspot.names",
                    "every sum would double",
                ],
            ),
            (
                "[[target]]\nhotspot.names = ['micrometre']",
                ["target.hotspot.names", "did you mean `micrometer`?"],
            ),
            (
                "[[target]]\nhotpsot.names = '0.16'",
                ["a.toml:2:1", "did you mean `hotspot`?"],
            ),
            ("[hotspot]\nnames = []", ["hotspot.names", "at least one"]),
            ("[hotspot]\nnames = 0.16", ["hotspot.names", "in quotes"]),
            (
                "[hotspot]\nnames = 'dropwizard'",
                ["hotspot.names", "`dropwizard`. Valid here"],
            ),
            (
                "[server]\nutf8_names =\u{a0}true",
                ["a.toml:2:", "no-break space"],
            ),
            ("[hotspot]\nnames = “0.16”", ["a.toml:2:", "curly quotes"]),
            ("[target]", ["a.toml:1:1", "as in [[target]]"]),
            ("[server\n", ["a.toml:1:8", "`]`"]),
            (
                "[sampler]\ntime_buckets = [1, 0.5]",
                ["a.toml:2:16", "ascending"],
            ),
            (
                "[sampler]\ncount_buckets = [nan]",
                ["a.toml:2:17", "finite"],
            ),
            ("[rule]\nseries = \"a\"", ["a.toml:1:1", "double brackets"]),
            (
                "[[rule]]\nseries = \"a\"\n\n[[rule]]\nname = \"b\"",
                ["a.toml:1:1", "does nothing"],
            ),
            (
                "[[rule]]\ncounter = \"a\"\n\n[[rule]]\nname = \"b\"",
                ["a.toml:4:1", "either `counter`"],
            ),
            ("[[rule]]\nseries = \"a[\"", ["a.toml:2:10", "add `]`"]),
            ("[[rule]]\nseries = '^a.+'", ["a.toml:2:10", "{ regex = "]),
            (
                "[[rule]]\nseries = { regex = '(a' }",
                ["a.toml:2:10", "regular expression; correct it"],
            ),
            (
                "[[rule]]\ncounter = \"a\"\nname = \"a-b\"",
                ["a.toml:3:8", "use letters"],
            ),
            (
                "[[rule]]\ncounter = \"a\"\nname = \"shm_target_up\"",
                ["a.toml:3:8", "another prefix"],
            ),
            (
                "[[rule]]\ncounter = \"*\"\nname = \"a$2\"",
                ["a.toml:1:1", "no capture `2`"],
            ),
            (
                "[[rule]]\ncounter = \"a\"\nlabels.le = \"1\"",
                ["a.toml:3:8", "choose another name"],
            ),
            (
                "[[rule]]\ncounter = \"a\"\nscale = -1",
                ["a.toml:3:9", "above 0"],
            ),
            (
                "[[rule]]\ncounter = \"a\"\ntype = \"histogram\"",
                ["a.toml:1:1", "in `count`"],
            ),
            (
                "[[target]]\nname = { env = \"APP_*\" }",
                ["a.toml:2:8", "no wildcard"],
            ),
            (
                "[[target]]\nlabels = { pool = \"a\" }",
                ["a.toml:2:12", "`app_pool`"],
            ),
            ("[[field]]\nname = 'a'", ["a.toml:1:1", "fields --pid"]),
            ("[[field]]\npath = 'A.b'", ["a.toml:1:1", "`name`"]),
            ("[[field]]\npath = 'a/B.c'", ["a.toml:2:8", "with dots"]),
            (
                "[[field]]\ntype = 'guage'",
                ["a.toml:2:8", "did you mean `gauge`?"],
            ),
            ("[field]\npath = 'A.b'", ["a.toml:1:1", "double brackets"]),
            ("[[target]]\nsource = \"mono\"", ["a.toml:2:1", "`match`"]),
        ] {
            let message = parse(text).unwrap_err();
            assert!(
                !message.contains("SECRET") && !message.contains("1234567"),
                "{message}"
            );
            assert!(
                expected.iter().all(|part| message.contains(part)),
                "{message}"
            );
        }
    }
}
