//! This module records a proposal's steps and risks as a reviewer sees them in a saved plan, and compares two such records.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::proposal::Proposal;
use crate::change::{Edit, Guard, Risk, Step};
use crate::fleet::{ClusterId, ResourceId, UniqueId, metadata_digest, plain_text};
use crate::text;

/// A longer value that a step relies on is stored as a digest.
const MAX_VALUE_LENGTH: usize = 120;
/// These fields change with every write, and the request is sent with fresh values.
const VOLATILE_FIELDS: [&str; 3] = ["etag", "resourceVersion", "labelFingerprint"];

/// Holds the part of a saved plan that a reviewer reads: its title, risks and steps.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlanContents {
    title: String,
    risks: Vec<SavedRisk>,
    steps: Vec<SavedStep>,
}

/// Records a risk as it was shown to the reviewer.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{guard} on {}. {reason}", resource.short())]
pub struct SavedRisk {
    resource: ResourceId,
    pub guard: Guard,
    reason: String,
    /// The subjects at risk, such as a PDB's name. If it is empty, the review covers the guard on the whole resource.
    #[serde(default)]
    about: BTreeSet<String>,
}

impl SavedRisk {
    fn risks(&self) -> Vec<Risk> {
        Risk::for_each_name(self.guard, &self.resource, &self.about)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SavedStep {
    wave: usize,
    resource: ResourceId,
    title: String,
    edits: Vec<Edit>,
    request: Value,
    cluster_id: Option<UniqueId>,
    relies_on: BTreeMap<String, Value>,
}

/// Describes how a newly made plan differs from the saved one.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Divergence {
    #[error("Another cluster has taken the name of {}.", .0.cluster)]
    OtherCluster(ResourceId),
    #[error("{resource}: its {what} changed{}.", text::join(values.iter().map(|[then, now]| format!(" from {then} to {now}")), ""))]
    Changed { resource: ResourceId, what: String, values: Option<[String; 2]> },
    #[error("{0}: \"{1}\" is no longer needed.")]
    NoLongerNeeded(ResourceId, String),
    #[error("{0}: it would now take \"{1}\", which is not in the plan.")]
    Unplanned(ResourceId, String),
    #[error("{0}: \"{1}\" would not be sent as the file shows it, or not in that wave.")]
    DifferentRequest(ResourceId, String),
}

/// Removes etags and similar fields, and replaces node metadata values with digests.
fn cleaned(value: &Value) -> Value {
    let Value::Object(fields) = value else {
        return value.as_array().map_or(value.clone(), |items| items.iter().map(cleaned).collect());
    };
    let is_kubernetes = fields.contains_key("apiVersion");
    let clean = |(key, value): (&String, &Value)| match value.as_object() {
        Some(entries) if key == "metadata" && !is_kubernetes => (
            key.clone(),
            entries.iter().map(|(name, value)| (name.clone(), metadata_digest(name, value))).collect(),
        ),
        _ => (key.clone(), cleaned(value)),
    };
    fields.iter().filter(|(key, _)| !VOLATILE_FIELDS.contains(&key.as_str())).map(clean).collect()
}

fn value_or_digest(value: &Value) -> Value {
    let value = cleaned(value);
    let text = value.to_string();
    if text.len() > MAX_VALUE_LENGTH { metadata_digest("", &text.into()) } else { value }
}

impl SavedStep {
    fn new(wave: usize, resource: &ResourceId, step: &Step, cluster_id: Option<UniqueId>) -> Self {
        let action = &step.action;
        Self {
            wave,
            resource: resource.clone(),
            title: step.title.clone(),
            edits: step.edits.clone(),
            request: json!({"method": action.method(), "path": action.path(), "body": cleaned(&action.body())}),
            cluster_id,
            relies_on: step
                .preconditions()
                .iter()
                .map(|(what, value)| (what.to_string(), value_or_digest(value)))
                .collect(),
        }
    }

    /// Compares this step with `now`, the replanned step at the same position among its resource's steps.
    fn divergence(&self, now: Option<&Self>) -> Option<Divergence> {
        let resource = self.resource.clone();
        let Some(now) = now else { return Some(Divergence::NoLongerNeeded(resource, self.title.clone())) };
        if now.cluster_id != self.cluster_id {
            return Some(Divergence::OtherCluster(resource));
        }
        let mut both =
            self.relies_on.iter().filter_map(|(what, then)| Some((what, then, now.relies_on.get(what)?)));
        if let Some((what, then, now)) = both.find(|(_, then, now)| then != now) {
            let is_legible = |text: &String| !text.is_empty() && !text.starts_with("sha256:");
            let values =
                Some([plain_text(then), plain_text(now)]).filter(|values| values.iter().all(is_legible));
            return Some(Divergence::Changed { resource, what: what.clone(), values });
        }
        if now == self {
            None
        } else if now.title == self.title {
            Some(Divergence::DifferentRequest(resource, self.title.clone()))
        } else {
            Some(Divergence::Unplanned(resource, now.title.clone()))
        }
    }
}

impl PlanContents {
    pub fn from_proposal(proposal: &Proposal) -> Self {
        let mut steps = Vec::new();
        for (wave, task) in
            (1..).zip(proposal.waves()).flat_map(|(n, wave)| wave.tasks.iter().map(move |task| (n, task)))
        {
            let cluster_id = proposal
                .cluster_states
                .get(&task.resource.cluster)
                .and_then(|cluster_state| cluster_state.unique_id.clone());
            steps.extend(
                task.planned.as_ref().map(|step| SavedStep::new(wave, &task.resource, step, cluster_id)),
            );
        }
        let risks = proposal.verdicts.iter().map(|(resource, verdict)| SavedRisk {
            resource: resource.clone(),
            guard: verdict.guard,
            reason: verdict.reason.clone(),
            about: verdict.about.clone(),
        });
        Self { title: proposal.title.clone(), risks: risks.collect(), steps }
    }

    /// Returns the clusters in the order of their first steps.
    pub fn clusters(&self) -> indexmap::IndexSet<ClusterId> {
        self.steps.iter().map(|step| step.resource.cluster.clone()).collect()
    }

    fn by_resource(&self) -> BTreeMap<&ResourceId, Vec<&SavedStep>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for step in &self.steps {
            all.entry(&step.resource).or_default().push(step);
        }
        all
    }

    /// Returns, for each resource, the first way in which `now` differs.
    pub fn divergences(&self, now: &Self) -> Vec<Divergence> {
        let (then, now) = (self.by_resource(), now.by_resource());
        let on = |resource: &&ResourceId| {
            let [then, now] = [&then, &now].map(|all| all.get(resource).map_or(&[][..], Vec::as_slice));
            let differing =
                then.iter().enumerate().find_map(|(i, step)| step.divergence(now.get(i).copied()));
            let added = now
                .get(then.len())
                .map(|step| Divergence::Unplanned(step.resource.clone(), step.title.clone()));
            differing.or(added)
        };
        let mut all: Vec<_> =
            then.keys().chain(now.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(on).collect();
        // List these last, since a change to one cluster can move the others to another wave.
        all.sort_by_key(|one| matches!(one, Divergence::DifferentRequest(..)));
        all
    }

    /// Returns the risks in `now` that no reviewer saw.
    pub fn new_risks<'a>(&self, now: &'a Self) -> Vec<&'a SavedRisk> {
        let seen: BTreeSet<Risk> = self.risks.iter().flat_map(SavedRisk::risks).collect();
        now.risks.iter().filter(|saved| !saved.risks().iter().all(|risk| risk.is_covered_by(&seen))).collect()
    }
}
