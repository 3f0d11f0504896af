//! The gate after a step.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::change::{Executor, Facts};
use crate::checks::{Checker, Finding, Severity};
use crate::fleet::{Project, ResourceId, Size, Status};

/// How many times to look before giving up on a resource settling.
const LOOKS: usize = 120;

#[derive(Clone, Copy)]
pub struct Health<'a> {
    pub executor: &'a Executor,
    pub checker: &'a Checker,
}

impl Health<'_> {
    fn critical(&self, facts: &Facts) -> Vec<Finding> {
        let operations = facts.operations.clone().ok().map(Arc::from);
        let project = Arc::new(Project {
            clusters: vec![facts.cluster.clone()],
            operations,
            ..Project::new(facts.cluster.id.project.clone())
        });
        let findings = project.resources().flat_map(|resource| self.checker.check(&resource, facts.now));
        findings.filter(|finding| finding.severity == Severity::Critical && finding.muted.is_none()).collect()
    }

    /// By rule, not by resource: a finding on old versions moves from a cluster to its pools as it is upgraded.
    pub fn known_trouble(&self, facts: &Facts) -> BTreeSet<String> {
        self.critical(facts).iter().map(|finding| finding.rule.id.into()).collect()
    }

    fn unsettled(facts: &Facts, id: &ResourceId) -> Option<String> {
        let pool = id.pool.as_ref().and_then(|name| facts.cluster.pool(name));
        let status: Option<Status> =
            pool.map_or(&facts.cluster.document, |pool| &pool.document).parse("status");
        match pool.map(|pool| &pool.size) {
            None if id.pool.is_some() => Some("it is gone".into()),
            _ if status != Some(Status::Running) => {
                Some(format!("its status is {}", crate::text::join(status, "")))
            }
            Some(Size::Unknown) => Some("its size can't be read".into()),
            Some(Size::Live(groups)) if groups.iter().any(|group| !group.stable || group.pending > 0) => {
                Some("its groups are not stable at their target".into())
            }
            _ => None,
        }
    }

    /// Waits until the resource is running and its groups are stable at target. A new critical finding fails it at once.
    pub async fn await_healthy(&self, id: &ResourceId, known: &BTreeSet<String>) -> Result<(), String> {
        let mut why = String::new();
        for _ in 0..LOOKS {
            why = match self.executor.facts(&id.cluster).await {
                Err(problem) => problem.message,
                Ok(facts) => match (
                    self.critical(&facts).iter().find(|finding| !known.contains(finding.rule.id)),
                    Self::unsettled(&facts, id),
                ) {
                    (Some(new), _) => {
                        return Err(format!(
                            "A new critical finding on {}: {}",
                            new.resource.id().short(),
                            new.message
                        ));
                    }
                    (None, None) => return Ok(()),
                    (None, Some(why)) => why + ".",
                },
            };
            self.executor.pause().await;
        }
        Err(format!("It did not become healthy: {why}"))
    }
}
