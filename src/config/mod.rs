//! The config file, and the directories where things are kept.

mod directories;
mod drift;
mod rollout;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::num::NonZeroU32;
use std::path::Path;

use jiff::civil::Date;
use serde::{Deserialize, Deserializer, de};

pub use self::directories::Directories;
pub use self::drift::{DriftConfig, Members, Siblings, StateCommand};
pub use self::rollout::Order;
use crate::fleet::{NodeId, Pattern, ProjectId, Protected, Scope};
use crate::text;

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    version: u32,
    projects: Vec<ProjectId>,
    folders: Vec<NodeId>,
    organizations: Vec<NodeId>,
    all_projects: bool,
    read_only: bool,
    billing_project: Option<ProjectId>,
    impersonate_service_account: Option<String>,
    pub endpoint: Option<String>,
    pub refresh_seconds: NonZeroU32,
    pub timeout_seconds: NonZeroU32,
    pub cache: bool,
    pub settings_columns: Vec<String>,
    pub context: Option<String>,
    pub guards: Growth,
    pub protected: Protected,
    pub mute: Vec<Mute>,
    pub drift: DriftConfig,
    pub rollout: Order,
    contexts: BTreeMap<String, Context>,
}

/// What to watch, and as whom.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Context {
    projects: Vec<ProjectId>,
    folders: Vec<NodeId>,
    organizations: Vec<NodeId>,
    all_projects: bool,
    pub read_only: bool,
    pub billing_project: Option<ProjectId>,
    pub impersonate_service_account: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Growth {
    pub growth_factor: f64,
    pub growth_nodes: u32,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mute {
    pub rule: String,
    pub resource: Option<Pattern>,
    pub reason: String,
    #[serde(default, deserialize_with = "day")]
    pub until: Option<Date>,
}

/// A day, as a TOML date or in quotes.
fn day<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Date>, D::Error> {
    let text = match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => text,
        toml::Value::Datetime(date) => date.to_string(),
        other => other.to_string(),
    };
    text.parse().map(Some).map_err(|_| de::Error::custom(format!("{text} is not a day: expected YYYY-MM-DD")))
}

impl Default for Growth {
    fn default() -> Self {
        Self { growth_factor: 2.0, growth_nodes: 20 }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            version: FORMAT,
            projects: Vec::new(),
            folders: Vec::new(),
            organizations: Vec::new(),
            all_projects: false,
            read_only: false,
            billing_project: None,
            impersonate_service_account: None,
            endpoint: None,
            refresh_seconds: const { NonZeroU32::new(30).unwrap() },
            timeout_seconds: const { NonZeroU32::new(20).unwrap() },
            cache: true,
            settings_columns: Vec::new(),
            context: None,
            guards: Growth::default(),
            protected: Protected::default(),
            mute: Vec::new(),
            drift: DriftConfig::default(),
            rollout: Order::default(),
            contexts: BTreeMap::new(),
        }
    }
}

impl Config {
    /// Reads a config file. One that is not `required` may be absent.
    pub fn load(path: &Path, required: bool) -> Result<Self, String> {
        match text::read(path) {
            Ok(source) => {
                let mut config =
                    Self::parse(&source).map_err(|error| format!("{}: {error}", path.display()))?;
                config.drift.anchor(path.parent().unwrap_or(Path::new(".")));
                Ok(config)
            }
            Err(error) if error.kind() == ErrorKind::NotFound && !required => Ok(Self::default()),
            Err(error) => Err(format!("Can't read the config file {}: {error}.", path.display())),
        }
    }

    pub fn parse(source: &str) -> Result<Self, String> {
        // A newer format would fail on its new keys first, and hide the real cause.
        let version = source.parse::<toml::Table>().ok().and_then(|table| table.get("version")?.as_integer());
        if let Some(version) = version.filter(|version| *version != i64::from(FORMAT)) {
            return Err(format!(
                "version is {version}, and this fleetglass reads version {FORMAT}. Upgrade fleetglass."
            ));
        }
        let config: Self = from_toml(source)?;
        if config.guards.growth_factor.is_nan() || config.guards.growth_factor < 1.0 {
            return Err("guards.growth_factor must be 1 or more.".into());
        }
        for group in &config.drift.siblings {
            group
                .filter
                .check(&Default::default())
                .map_err(|why| format!("siblings {:?}: {why}", group.name))?;
        }
        Ok(config)
    }

    /// The named context, else the default one, laid over the top-level keys.
    pub fn context(&self, name: Option<&str>) -> Result<Context, String> {
        let top = Context {
            projects: self.projects.clone(),
            folders: self.folders.clone(),
            organizations: self.organizations.clone(),
            all_projects: self.all_projects,
            read_only: self.read_only,
            billing_project: self.billing_project.clone(),
            impersonate_service_account: self.impersonate_service_account.clone(),
        };
        let Some(name) = name.or(self.context.as_deref()) else { return Ok(top) };
        let Some(named) = self.contexts.get(name).cloned() else {
            let known =
                if self.contexts.is_empty() { "none".into() } else { text::join(self.contexts.keys(), ", ") };
            return Err(format!("The config file has no context {name:?}. It has: {known}."));
        };
        Ok(Context {
            read_only: top.read_only || named.read_only,
            billing_project: named.billing_project.clone().or(top.billing_project.clone()),
            impersonate_service_account: (named.impersonate_service_account.clone())
                .or(top.impersonate_service_account.clone()),
            ..if named.scope().is_empty() { top } else { named }
        })
    }
}

impl Context {
    pub fn scope(&self) -> Scope {
        Scope {
            projects: self.projects.clone(),
            folders: self.folders.clone(),
            organizations: self.organizations.clone(),
            all: self.all_projects,
        }
    }
}

/// Reads TOML that people type. An error names the line and, for an unknown key, the nearest known one.
pub fn from_toml<T: de::DeserializeOwned>(source: &str) -> Result<T, String> {
    toml::from_str(source).map_err(|error: toml::de::Error| {
        let message = error.message().trim();
        let line =
            error.span().and_then(|span| source.get(..span.start)).map(|before| before.matches('\n').count());
        let place = line
            .map(|line| format!("line {} ({}): ", line + 1, source.lines().nth(line).unwrap_or("").trim()));
        let mut quoted = message.split('`').skip(1).step_by(2);
        let explanation = match quoted.next().filter(|_| message.starts_with("unknown field")) {
            Some(key) => match text::did_you_mean(key, quoted) {
                hint if hint.is_empty() => format!("{}.", message.replace("unknown field", "unknown key")),
                hint => format!("unknown key {key}.{hint}"),
            },
            None => format!("{message}."),
        };
        place.unwrap_or_default() + &explanation
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXAMPLE: &str = include_str!("../../config.example.toml");

    #[test]
    fn the_example_holds_the_defaults() {
        assert_eq!(Config::parse(EXAMPLE), Ok(Config::default()));
    }

    #[test]
    fn the_example_documents_every_key_and_its_commented_keys_are_valid() {
        let is_key = |line: &&str| {
            line.starts_with('[') || line.split_once(" = ").is_some_and(|(key, _)| !key.contains(' '))
        };
        let uncommented = text::join(
            EXAMPLE.lines().map(|line| line.strip_prefix("# ").filter(is_key).unwrap_or(line)),
            "\n",
        );
        let config = Config::parse(&uncommented).unwrap();
        assert_eq!(config.mute[0].until, Some(jiff::civil::date(2027, 3, 31)));

        for table in [
            "",
            "[guards]",
            "[protected]",
            "[[mute]]",
            "[contexts.a]",
            "[drift]",
            "[[drift.command]]",
            "[[drift.siblings]]",
            "[[drift.ignore]]",
            "[rollout]",
        ] {
            let error = Config::parse(&format!("{table}\nzzzzzz = 1")).unwrap_err();
            let keys: Vec<&str> = error.split('`').skip(3).step_by(2).collect();
            assert!(keys.len() >= 2, "{error}");
            for key in keys {
                assert!(
                    [format!("\n{key} = "), format!("[{key}"), format!(".{key}]")]
                        .iter()
                        .any(|form| uncommented.contains(form)),
                    "{key}"
                );
            }
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        let error = |source| Config::parse(source).unwrap_err();
        assert_eq!(
            error("\nreadonly = true"),
            "line 2 (readonly = true): unknown key readonly. Did you mean read_only?"
        );
        assert!(error("projects = [\"a b\"]").contains("is not a project id"));
        assert!(error("refresh_seconds = 0").starts_with("line 1"));
        assert!(error("version = 2\nnew_key = 1").contains("Upgrade fleetglass"));
    }

    #[test]
    fn a_context_replaces_the_scope_but_cannot_lift_read_only() {
        let config = Config::parse(
            "projects = ['a']\nread_only = true\n[contexts.b]\nfolders = [12]\nread_only = false",
        );
        let context = config.unwrap().context(Some("b")).unwrap();
        assert!(context.read_only);
        assert_eq!(
            context.scope(),
            Scope { folders: vec!["folders/12".parse().unwrap()], ..Scope::default() }
        );
    }
}
