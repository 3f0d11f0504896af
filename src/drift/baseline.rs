//! A baseline: what the resources that a filter selects must have.

use serde::Deserialize;
use serde_json::{Value, json};

use super::error::Cause;
use super::{Difference, Kind, Restore, fields, selection};
use crate::config::{self, Members};
use crate::files::{Format, Unreadable};
use crate::fleet::{Filter, Resource, Size, Snapshot};

const FORMAT: Format = Format { key: "version", migrations: &[] };

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    #[serde(rename = "version")]
    _version: Option<u32>,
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
    /// Whether the rule passes when it selects nothing.
    #[serde(default)]
    allow_empty: bool,
}

/// A requirement that a change would stop a resource from meeting.
pub struct Breach {
    /// The file, and the rule in it.
    pub source: String,
    pub field: String,
    pub wanted: String,
}

impl Rule {
    fn check(&self) -> Result<(), Cause> {
        for filter in self.require.iter().chain([&self.filter]) {
            filter.check(&Snapshot::default()).map_err(Cause::reported)?;
        }
        let compares = !self.require.is_empty() && self.require.iter().all(Filter::only_compares);
        if compares { Ok(()) } else { Err(Cause::NoComparison) }
    }

    /// Autopilot's pools are not the user's to set.
    fn is_for(&self, resource: &Resource) -> bool {
        let is_users = resource.pool.as_ref().is_none_or(|pool| pool.size != Size::Managed);
        is_users && self.on.holds(resource)
    }

    fn binds(&self, resource: &Resource) -> bool {
        self.is_for(resource) && self.filter.selects(resource)
    }

    /// Whether `where` depends on something that is not known of the resource.
    fn may_bind(&self, resource: &Resource) -> bool {
        self.is_for(resource)
            && selection::is_undecided(&self.filter, resource)
            && self.filter.only_words().selects(resource)
    }

    /// The requirements that it is known not to meet, as paths with what is wanted there.
    fn broken_by(&self, resource: &Resource) -> Vec<(String, String)> {
        if !self.binds(resource) {
            return Vec::new();
        }
        let unmet = self.require.iter().flat_map(|required| required.unmet(resource));
        unmet.filter(|unmet| unmet.actual.is_some()).map(|unmet| (unmet.path, unmet.wanted)).collect()
    }
}

fn unreadable(error: Unreadable) -> Cause {
    let found = match error {
        Unreadable::Newer { found, .. } => found.into(),
        Unreadable::NoVersion { found } => found,
        Unreadable::Damaged(error) => return Cause::reported(error),
    };
    Cause::BaselineVersion { found, read: FORMAT.version() }
}

impl Baseline {
    pub fn recognises(source: &str) -> bool {
        source.lines().any(|line| line.replace(' ', "").starts_with("[[rule"))
    }

    pub fn read(file: &str, source: &str) -> Result<Self, Cause> {
        let source = FORMAT.current_toml(source).map_err(unreadable)?;
        let baseline: Self = config::from_toml(&source).map_err(Cause::reported)?;
        for rule in &baseline.rule {
            rule.check().map_err(|cause| cause.within(format!("rule {:?}", rule.name)))?;
        }
        Ok(Self { file: file.into(), ..baseline })
    }

    /// What `after` breaks that `before` did not. A new pool has no `before`.
    pub fn breaches(&self, before: Option<&Resource>, after: &Resource) -> Vec<Breach> {
        let mut breaches = Vec::new();
        for rule in &self.rule {
            let already = before.map(|before| rule.broken_by(before)).unwrap_or_default();
            for (field, wanted) in rule.broken_by(after).into_iter().filter(|one| !already.contains(one)) {
                breaches.push(Breach { source: format!("{}: {}", self.file, rule.name), field, wanted });
            }
        }
        breaches
    }

    /// Returns a row for each rule that selects nothing, since such a rule would pass whatever the fleet is like.
    pub fn empty_selections(&self, snapshot: &Snapshot) -> Vec<Difference> {
        let is_empty = |rule: &&Rule| {
            !rule.allow_empty && !snapshot.resources().any(|one| rule.binds(&one) || rule.may_bind(&one))
        };
        let row = |rule: &Rule| {
            let note = format!("The rule {:?} selects no {}, so it checked nothing.", rule.name, rule.on);
            Difference::of_empty_selection(&format!("{}: {}", self.file, rule.name), note)
        };
        self.rule.iter().filter(is_empty).map(row).collect()
    }

    pub fn compare(&self, snapshot: &Snapshot) -> Vec<Difference> {
        let mut differences = Vec::new();
        for rule in &self.rule {
            let source = format!("{}: {}", self.file, rule.name);
            for resource in snapshot.resources() {
                if !rule.binds(&resource) {
                    let meets_it = || rule.require.iter().all(|required| required.matches(&resource));
                    if rule.may_bind(&resource) && !meets_it() {
                        let why = "Whether the rule selects it depends on a value that could not be read.";
                        differences.push(Difference::new(resource.id(), Kind::Unknown, &source, why));
                    }
                    continue;
                }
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
                    let changed = fields::changed(&resource, &source, &unmet.path, json!(unmet.wanted), live);
                    let way_back =
                        unmet.would_do.map(|value| Restore::Set(vec![(unmet.path.clone(), Some(value))]));
                    let [restore, by_new_pool] = [&changed.restore, &changed.by_new_pool]
                        .map(|way| way.as_ref().and(way_back.clone()));
                    let critical = changed.critical && unmet.wanted != "none";
                    match unmet.actual {
                        Some(_) => differences.push(Difference { restore, by_new_pool, critical, ..changed }),
                        None => differences.push(Difference {
                            kind: Kind::Unknown,
                            restore: None,
                            by_new_pool: None,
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
