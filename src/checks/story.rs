//! This module groups findings that share a cause, so that they can be shown as one problem.

use std::collections::HashMap;

use super::{BUDGET_BLOCKS, Finding, Fix, PODS_PENDING};
use crate::fleet::{Operation, ResourceId, Shortage};

/// The rules that fire when a pool can't get enough nodes.
const LACK_OF_NODES: [&str; 7] = [
    "ip-exhausted",
    "stockout",
    "quota-exceeded",
    "autoscaler-at-max",
    "below-target",
    "wont-scale-up",
    PODS_PENDING,
];
pub const HELD: &str = "operation-held";

/// A `FindingGroup` holds findings that share a cause, or a single finding that is unrelated to any other.
#[derive(Clone, Debug)]
pub struct Story {
    /// The list is never empty, and starts with the primary finding.
    findings: Vec<Finding>,
}

#[derive(PartialEq, Eq, Hash)]
enum Cause {
    LackOfNodes(ResourceId),
    Budget(ResourceId),
}

fn cause(finding: &Finding) -> Option<Cause> {
    match finding.rule.id {
        _ if finding.severity == super::Severity::Unknown => None,
        HELD | BUDGET_BLOCKS => Some(Cause::Budget(finding.resource.cluster.id.clone().into())),
        rule if LACK_OF_NODES.contains(&rule) => Some(Cause::LackOfNodes(finding.place())),
        _ => None,
    }
}

impl Finding {
    /// Returns the resource to fix. For example, pending Pods are reported on the cluster but fixed in a pool.
    fn place(&self) -> ResourceId {
        self.fix_on.clone().map_or_else(|| self.resource.id(), Into::into)
    }
}

impl Story {
    /// Groups findings by cause. `ranked` must be sorted most severe first, and the groups are too.
    pub fn all<'a>(ranked: impl IntoIterator<Item = &'a Finding>) -> Vec<Self> {
        let (mut stories, mut index_by_cause) = (Vec::<Self>::new(), HashMap::new());
        for finding in ranked {
            let index = match cause(finding) {
                Some(cause) => *index_by_cause.entry(cause).or_insert(stories.len()),
                None => stories.len(),
            };
            match stories.get_mut(index) {
                Some(story) => story.add(finding.clone()),
                None => stories.push(Self::alone(finding)),
            }
        }
        stories.sort_by_key(|story| (story.lead().severity, story.lead().rank));
        stories
    }

    /// At equal severity the pending-Pods finding becomes the primary one, because it names both the impact and the cause.
    fn add(&mut self, finding: Finding) {
        let leads = finding.rule.id == PODS_PENDING && finding.severity == self.lead().severity;
        self.findings.insert(if leads { 0 } else { self.findings.len() }, finding);
    }

    pub fn alone(finding: &Finding) -> Self {
        Self { findings: vec![finding.clone()] }
    }

    /// Returns the first fix among the findings, and the resource to apply it to.
    pub fn fix(&self) -> Option<(ResourceId, Fix)> {
        self.findings.iter().find_map(Finding::fix)
    }

    pub fn lead(&self) -> &Finding {
        &self.findings[0]
    }

    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// Returns the resource that the group is about. That is the pool if the group joins a cluster's finding with a pool's.
    pub fn place(&self) -> ResourceId {
        if self.findings.len() > 1 { self.lead().place() } else { self.lead().resource.id() }
    }

    /// Returns the operation that failed because of a stockout, a quota or IP exhaustion.
    pub fn failed_operation(&self) -> Option<&Operation> {
        let on = &self.findings.iter().find(|one| LACK_OF_NODES[..3].contains(&one.rule.id))?.resource;
        on.operations()
            .find(|op| op.error.as_deref().is_some_and(|error| Shortage::recognise("", error).is_some()))
    }

    pub fn words(&self) -> String {
        crate::text::join(self.findings.iter().map(Finding::words), " ")
    }
}
