//! Findings that someone has put aside for a while. docs/formats.md describes how they are stored.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Finding, Severity};
use crate::fleet::ResourceId;

/// For longer, there is a mute in the config.
pub const LONGEST_SNOOZE: SignedDuration = SignedDuration::from_hours(90 * 24);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snooze {
    pub rule: String,
    pub resource: ResourceId,
    pub until: Timestamp,
    pub note: String,
    /// `user@host`.
    pub by: String,
    /// How bad the finding was.
    severity: Severity,
    extent: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Snoozes(Vec<Snooze>);

impl Snooze {
    pub fn new(finding: &Finding, until: Timestamp, note: &str) -> Self {
        let Finding { severity, extent, .. } = *finding;
        let (rule, resource) = (finding.rule.id.into(), finding.resource.id());
        Self { rule, resource, until, note: note.into(), by: String::new(), severity, extent }
    }

    fn is_of(&self, finding: &Finding) -> bool {
        self.rule == finding.rule.id && self.resource == finding.resource.id()
    }

    /// What can no longer be told may have got worse.
    fn is_outgrown_by(&self, finding: &Finding) -> bool {
        let is_unknown_now = finding.severity == Severity::Unknown && self.severity != Severity::Unknown;
        finding.severity < self.severity || finding.extent > self.extent || is_unknown_now
    }
}

impl Snoozes {
    fn running(&self, finding: &Finding, now: Timestamp) -> Option<&Snooze> {
        self.0.iter().find(|snooze| now < snooze.until && snooze.is_of(finding))
    }

    /// The one that keeps a finding aside.
    pub fn on(&self, finding: &Finding, now: Timestamp) -> Option<&Snooze> {
        self.running(finding, now).filter(|snooze| !snooze.is_outgrown_by(finding))
    }

    /// Whether it is back early, for having got worse.
    pub fn is_woken(&self, finding: &Finding, now: Timestamp) -> bool {
        self.running(finding, now).is_some_and(|snooze| snooze.is_outgrown_by(finding))
    }

    /// Each takes the place of an earlier one of its finding. One that is over is dropped, and so wakes its finding.
    pub fn put(&mut self, snoozes: Vec<Snooze>, now: Timestamp) {
        self.0
            .retain(|old| snoozes.iter().all(|new| (&new.rule, &new.resource) != (&old.rule, &old.resource)));
        self.0.extend(snoozes);
        self.0.retain(|snooze| now < snooze.until);
    }
}
