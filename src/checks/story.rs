//! Findings that have one cause, told as one.

use std::collections::HashMap;

use super::{BUDGET_BLOCKS, Finding, Fix, PODS_PENDING};
use crate::fleet::{Operation, ResourceId, Shortage};

/// The ways in which a pool's lack of nodes shows.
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

#[derive(Clone, Debug)]
pub struct Story {
    /// Never empty. The first is the one to lead with.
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
    /// Pending Pods are the cluster's, but are mended in a pool.
    fn place(&self) -> ResourceId {
        self.fix_on.clone().map_or_else(|| self.resource.id(), Into::into)
    }
}

impl Story {
    /// `ranked` are worst first, and so are the stories.
    pub fn all<'a>(ranked: impl IntoIterator<Item = &'a Finding>) -> Vec<Self> {
        let (mut stories, mut places) = (Vec::<Self>::new(), HashMap::new());
        for finding in ranked {
            let place =
                cause(finding).map_or(stories.len(), |cause| *places.entry(cause).or_insert(stories.len()));
            match stories.get_mut(place) {
                Some(story) => story.add(finding.clone()),
                None => stories.push(Self::alone(finding)),
            }
        }
        stories.sort_by_key(|story| (story.lead().severity, story.lead().rank));
        stories
    }

    /// Of two that are as grave, the one on pending Pods names both the harm and its cause.
    fn add(&mut self, finding: Finding) {
        let leads = finding.rule.id == PODS_PENDING && finding.severity == self.lead().severity;
        self.findings.insert(if leads { 0 } else { self.findings.len() }, finding);
    }

    pub fn alone(finding: &Finding) -> Self {
        Self { findings: vec![finding.clone()] }
    }

    /// The first that any of its findings has, with what to make it on.
    pub fn fix(&self) -> Option<(ResourceId, Fix)> {
        self.findings.iter().find_map(Finding::fix)
    }

    pub fn lead(&self) -> &Finding {
        &self.findings[0]
    }

    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// What it is about: the pool, where a cluster's finding and a pool's come together.
    pub fn place(&self) -> ResourceId {
        if self.findings.len() > 1 { self.lead().place() } else { self.lead().resource.id() }
    }

    /// The operation that has failed for want of machines, quota or addresses.
    pub fn failed_operation(&self) -> Option<&Operation> {
        let on = &self.findings.iter().find(|one| LACK_OF_NODES[..3].contains(&one.rule.id))?.resource;
        on.operations()
            .find(|op| op.error.as_deref().is_some_and(|error| Shortage::recognise("", error).is_some()))
    }

    pub fn words(&self) -> String {
        crate::text::join(self.findings.iter().map(Finding::words), " ")
    }
}
