//! A baseline: what the resources that a filter selects must have.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Difference, Kind, Restore, compare};
use crate::config::{self, Members};
use crate::fleet::{Filter, Size, Snapshot};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    version: Option<u32>,
    rule: Vec<Rule>,
    #[serde(skip)]
    file: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    name: String,
    #[serde(default)]
    on: Members,
    #[serde(default, rename = "where")]
    filter: Filter,
    require: Vec<Filter>,
}

impl Baseline {
    pub fn recognises(source: &str) -> bool {
        source.lines().any(|line| line.replace(' ', "").starts_with("[[rule"))
    }

    pub fn read(file: &str, source: &str) -> Result<Self, String> {
        let baseline: Self = config::from_toml(source)?;
        if let Some(version) = baseline.version.filter(|version| *version != FORMAT) {
            return Err(format!(
                "it is a baseline of version {version}, and this fleetglass reads version {FORMAT}"
            ));
        }
        for rule in &baseline.rule {
            let filters = rule.require.iter().chain([&rule.filter]);
            filters
                .into_iter()
                .try_for_each(|filter| filter.check(&Snapshot::default()))
                .map_err(|why| format!("rule {:?}: {why}", rule.name))?;
            if rule.require.is_empty() || rule.require.iter().any(|required| !required.only_compares()) {
                return Err(format!(
                    "rule {:?}: require takes comparisons, such as \"pids-limit>=4096\"",
                    rule.name
                ));
            }
        }
        Ok(Self { file: file.into(), ..baseline })
    }

    /// The rules that select nothing, and so can't be broken.
    pub fn idle_rules(&self, snapshot: &Snapshot) -> Vec<String> {
        let is_idle =
            |rule: &&Rule| !snapshot.resources().any(|one| rule.on.holds(&one) && rule.filter.matches(&one));
        self.rule.iter().filter(is_idle).map(|rule| format!("{}: {}", self.file, rule.name)).collect()
    }

    pub fn compare(&self, snapshot: &Snapshot) -> Vec<Difference> {
        let mut differences = Vec::new();
        for rule in &self.rule {
            let source = format!("{}: {}", self.file, rule.name);
            let selected = snapshot.resources().filter(|one| rule.on.holds(one) && rule.filter.matches(one));
            for resource in
                selected.filter(|one| one.pool.as_ref().is_none_or(|pool| pool.size != Size::Managed))
            {
                if resource.is_stale() {
                    differences.push(Difference::new(
                        resource.id(),
                        Kind::Unknown,
                        &source,
                        "Its project could not be read.",
                    ));
                    continue;
                }
                for unmet in rule.require.iter().flat_map(|required| required.unmet(&resource)) {
                    let live = unmet
                        .actual
                        .as_ref()
                        .filter(|actual| !actual.is_empty())
                        .map_or(Value::Null, |actual| json!(actual));
                    let changed =
                        compare::changed(&resource, &source, &unmet.path, json!(unmet.wanted), live);
                    let restore = changed
                        .restore
                        .as_ref()
                        .and(unmet.would_do)
                        .map(|value| Restore::Set(vec![(unmet.path.clone(), Some(value))]));
                    let critical = changed.critical && unmet.wanted != "none";
                    match unmet.actual {
                        Some(_) => differences.push(Difference { restore, critical, ..changed }),
                        None if resource.project.saved => {}
                        None => differences.push(Difference {
                            kind: Kind::Unknown,
                            restore: None,
                            note: "It could not be read.".into(),
                            ..changed
                        }),
                    }
                }
            }
        }
        differences
    }
}
