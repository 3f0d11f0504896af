//! This module reads baseline files and checks the fleet against their rules.

use serde::Deserialize;
use serde_json::{Value, json};

use super::error::Cause;
use super::{Difference, Kind, Restore, fields, selection};
use crate::config::{self, SiblingKind};
use crate::files::{Format, FormatError};
use crate::fleet::{Filter, Resource, Size, Snapshot};

const FORMAT: Format = Format { key: "version", migrations: &[] };

/// A `Baseline` is a file of rules. Each rule selects resources with a filter and lists what they must have.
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
    on: SiblingKind,
    #[serde(default, rename = "where")]
    filter: Filter,
    require: Vec<Filter>,
    /// If true, the rule passes when it selects nothing.
    #[serde(default)]
    allow_empty: bool,
}

/// Describes a baseline requirement that a change would break.
pub struct Violation {
    /// The baseline file and the rule's name.
    pub source: String,
    pub field: String,
    pub wanted: String,
}

impl Rule {
    fn validate(&self) -> Result<(), Cause> {
        for filter in self.require.iter().chain([&self.filter]) {
            filter.check(&Snapshot::default()).map_err(Cause::reported)?;
        }
        let compares = !self.require.is_empty() && self.require.iter().all(Filter::has_only_comparisons);
        if compares { Ok(()) } else { Err(Cause::NoComparison) }
    }

    /// Excludes Autopilot pools, which the user can't configure.
    fn is_in_scope(&self, resource: &Resource) -> bool {
        let is_users = resource.pool.as_ref().is_none_or(|pool| pool.size != Size::Managed);
        is_users && self.on.includes(resource)
    }

    fn selects(&self, resource: &Resource) -> bool {
        self.is_in_scope(resource) && self.filter.matches_strictly(resource)
    }

    /// Returns true if the rule's `where` filter depends on a value that could not be read.
    fn may_select(&self, resource: &Resource) -> bool {
        self.is_in_scope(resource)
            && selection::is_inconclusive(&self.filter, resource)
            && self.filter.only_words().matches_strictly(resource)
    }

    /// Returns the path and the required value of each requirement that the resource is known to break.
    fn unmet_requirements(&self, resource: &Resource) -> Vec<(String, String)> {
        if !self.selects(resource) {
            return Vec::new();
        }
        let unmet = self.require.iter().flat_map(|required| required.failed_comparisons(resource));
        unmet.filter(|unmet| unmet.actual.is_some()).map(|unmet| (unmet.path, unmet.wanted)).collect()
    }
}

fn format_error(error: FormatError) -> Cause {
    let found = match error {
        FormatError::Newer { found, .. } => found.into(),
        FormatError::NoVersion { found } => found,
        FormatError::Damaged(error) => return Cause::reported(error),
    };
    Cause::BaselineVersion { found, read: FORMAT.version() }
}

impl Baseline {
    pub fn recognises(source: &str) -> bool {
        source.lines().any(|line| line.replace(' ', "").starts_with("[[rule"))
    }

    pub fn read(file: &str, source: &str) -> Result<Self, Cause> {
        let source = FORMAT.migrate_toml(source).map_err(format_error)?;
        let baseline: Self = config::from_toml(&source).map_err(Cause::reported)?;
        for rule in &baseline.rule {
            rule.validate().map_err(|cause| cause.within(format!("rule {:?}", rule.name)))?;
        }
        Ok(Self { file: file.into(), ..baseline })
    }

    /// Returns the requirements that `after` breaks and `before` did not. A new pool has no `before`.
    pub fn new_violations(&self, before: Option<&Resource>, after: &Resource) -> Vec<Violation> {
        let mut violations = Vec::new();
        for rule in &self.rule {
            let already = before.map(|before| rule.unmet_requirements(before)).unwrap_or_default();
            for (field, wanted) in
                rule.unmet_requirements(after).into_iter().filter(|one| !already.contains(one))
            {
                violations.push(Violation { source: format!("{}: {}", self.file, rule.name), field, wanted });
            }
        }
        violations
    }

    /// Returns a row for each rule that selects nothing, since such a rule would always pass.
    pub fn empty_selections(&self, snapshot: &Snapshot) -> Vec<Difference> {
        let is_empty = |rule: &&Rule| {
            !rule.allow_empty && !snapshot.resources().any(|one| rule.selects(&one) || rule.may_select(&one))
        };
        let row = |rule: &Rule| {
            let note = format!("The rule {:?} selects no {}, so it checked nothing.", rule.name, rule.on);
            Difference::for_empty_selection(&format!("{}: {}", self.file, rule.name), note)
        };
        self.rule.iter().filter(is_empty).map(row).collect()
    }

    pub fn compare(&self, snapshot: &Snapshot) -> Vec<Difference> {
        let mut differences = Vec::new();
        for rule in &self.rule {
            let source = format!("{}: {}", self.file, rule.name);
            for resource in snapshot.resources() {
                if !rule.selects(&resource) {
                    let meets_it = || rule.require.iter().all(|required| required.matches(&resource));
                    if rule.may_select(&resource) && !meets_it() {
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
                for unmet in rule.require.iter().flat_map(|required| required.failed_comparisons(&resource)) {
                    let live = unmet
                        .actual
                        .as_ref()
                        .filter(|actual| !actual.is_empty())
                        .map_or(Value::Null, |actual| json!(actual));
                    let changed =
                        fields::changed_row(&resource, &source, &unmet.path, json!(unmet.wanted), live);
                    let fix = unmet
                        .suggested_value
                        .map(|value| Restore::Set(vec![(unmet.path.clone(), Some(value))]));
                    let restore = if changed.restore.is_some() { fix.clone() } else { None };
                    let by_new_pool = if changed.restore_by_new_pool.is_some() { fix } else { None };
                    let critical = changed.critical && unmet.wanted != "none";
                    match unmet.actual {
                        Some(_) => differences.push(Difference {
                            restore,
                            restore_by_new_pool: by_new_pool,
                            critical,
                            ..changed
                        }),
                        None => differences.push(Difference {
                            kind: Kind::Unknown,
                            restore: None,
                            restore_by_new_pool: None,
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
