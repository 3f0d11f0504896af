//! This module turns a change into steps, each with its request and its predicted effect.

mod assign;
mod budgets;
mod draining;
mod exclusions;
mod gcloud;
mod misuse;
mod nodes;
mod pools;
mod relative;
mod routes;
mod settings;
mod size;
mod template;
mod upgrades;
mod validity;
mod zones;

use std::sync::Arc;

use serde_json::Value;

pub use assign::own_document;
pub use misuse::Misuse;

use super::step::{Effect, Undo};
use super::{Action, Change, Guard, Step, Verdict};
use crate::fleet::catalogue::{self, Setting};
use crate::fleet::{Cluster, ClusterView, Document, Offer, Operation, Pool, Problem, ResourceId, Version};
use crate::gcp::{Call, Request};
use crate::text;

/// Explains why drafting stopped: the change makes no sense as asked, or a guard blocks it.
pub(super) enum Stop {
    Usage(Misuse),
    Blocked(Verdict),
}

/// Holds a drafted step, or `None` if nothing needs to change.
type Draft = Result<Option<Step>, Stop>;

fn invalid(reason: impl Into<String>, remedy: impl Into<String>) -> Stop {
    Stop::Blocked(Guard::Invalid.says(reason, remedy))
}

/// Holds the target of a change, together with the view of its cluster.
pub(super) struct Subject<'a> {
    pub id: &'a ResourceId,
    pub view: &'a ClusterView,
    pub pool: Option<&'a Pool>,
}

impl<'a> Subject<'a> {
    pub fn new(id: &'a ResourceId, view: &'a ClusterView) -> Result<Self, Stop> {
        let gone = || {
            Stop::Blocked(
                Guard::Changed.says(format!("{id} no longer exists."), "Look at the cluster again."),
            )
        };
        let pool = id
            .pool
            .as_ref()
            .map(|name| view.cluster.pool(name).map(|pool| &**pool).ok_or_else(gone))
            .transpose()?;
        Ok(Self { id, view, pool })
    }

    pub fn cluster(&self) -> &'a Cluster {
        &self.view.cluster
    }

    pub fn version(&self) -> Option<Version> {
        self.pool.map_or(self.cluster().version, |pool| pool.version)
    }

    /// Returns a sentence that lists the versions that the target may move to.
    pub fn valid_versions(&self) -> String {
        let targets = self
            .view
            .offer()
            .latest()
            .map(|offer| offer.targets(self.cluster(), self.pool))
            .unwrap_or_default();
        match targets.len() {
            0 => "No version is valid at present.".into(),
            n => format!(
                "Valid: {}{}.",
                text::join(targets.iter().take(4), ", "),
                if n > 4 { " and older" } else { "" }
            ),
        }
    }

    fn offer(&self) -> Result<&'a Offer, Stop> {
        if self.view.project.saved {
            return Err(Stop::Blocked(
                Guard::Version.says("A saved fleet does not hold the offered versions.", ""),
            ));
        }
        let offer = self.view.offer().fresh("The offered versions");
        offer.map_err(|problem| Stop::Blocked(Guard::Version.says(problem.message, problem.remedy)))
    }

    /// Returns the cluster's operations. A saved fleet has none, and its plans are never sent.
    pub fn operations(&self) -> Result<Vec<&'a Operation>, Problem> {
        if self.view.project.saved {
            return Ok(Vec::new());
        }
        self.view.cluster_operations().fresh("The operations")
    }

    fn document(&self) -> &'a Document {
        self.pool.map_or(&self.cluster().document, |pool| &pool.document)
    }

    fn settings(&self) -> &'static [Setting] {
        if self.pool.is_some() { catalogue::POOL } else { catalogue::CLUSTER }
    }

    /// Returns the target pool, or a usage error if the target is a cluster.
    fn need_pool(&self, verb: &'static str) -> Result<&'a Pool, Stop> {
        self.pool.ok_or_else(|| {
            let pools = self.cluster().pools.iter().map(|pool| pool.id.name.clone()).collect();
            Stop::Usage(Misuse::NeedsPool { cluster: self.id.cluster.clone(), verb, pools })
        })
    }

    fn need_cluster(&self, what: &'static str) -> Result<(), Stop> {
        match self.pool {
            Some(_) => Err(Stop::Usage(Misuse::NeedsCluster { cluster: self.id.cluster.clone(), what })),
            None => Ok(()),
        }
    }

    fn request(&self, call: Call, body: Value) -> Request {
        Request { call, name: self.id.api_name(), body }
    }

    /// Returns the cluster with the target's document replaced.
    fn with_document(&self, value: Value) -> Arc<Cluster> {
        match self.pool {
            Some(pool) => self.with_pool(Pool {
                size: pool.size.clone(),
                ..Pool::new(pool.id.clone(), Document::new(value))
            }),
            None => {
                let document = Document::new(value);
                Arc::new(Cluster {
                    version: document.parse("currentMasterVersion"),
                    document,
                    ..self.cluster().clone()
                })
            }
        }
    }

    /// Returns the cluster with a pool added or replaced.
    fn with_pool(&self, pool: Pool) -> Arc<Cluster> {
        let mut cluster = self.cluster().clone();
        cluster.pools.retain(|other| other.id != pool.id);
        cluster.pools.push(Arc::new(pool));
        Arc::new(cluster)
    }

    fn undo(&self, change: Change) -> Undo {
        Undo::By { resource: self.id.clone(), change }
    }

    /// Returns a step for a GKE request, with defaults for the caller to override.
    fn step(&self, change: Change, title: String, request: Request, effect: Effect) -> Step {
        self.step_by(change, title, Action::Gke(request), effect)
    }

    fn step_by(&self, change: Change, title: String, action: Action, effect: Effect) -> Step {
        Step {
            change,
            title,
            edits: Vec::new(),
            remarks: Vec::new(),
            action,
            gcloud: None,
            impact: None,
            sizing: None,
            footprint: Default::default(),
            required: Default::default(),
            effect,
            basis: Vec::new(),
            after: self.view.cluster.clone(),
            expect: Vec::new(),
            undo: Undo::Impossible("It has no inverse.".into()),
        }
    }
}

/// Splits a change into the parts that each need their own request, in order.
pub(super) fn split(subject: &Subject, change: &Change) -> Result<Vec<Change>, Stop> {
    match change {
        Change::Set(assignments) => settings::split(subject, &relative::settle(subject, assignments)?),
        Change::RetirePool => Ok(vec![
            Change::Set(vec![super::Assignment::new("respect-pdb-on-delete", true)]),
            Change::DeletePool,
        ]),
        Change::RemoveNodes(asked) => draining::split_removal(subject, asked),
        other => Ok(vec![other.clone()]),
    }
}

pub(super) fn step(subject: &Subject, part: &Change) -> Draft {
    match part {
        Change::Resize(count) => size::resize(subject, *count),
        Change::Upgrade(to) => upgrades::upgrade(subject, to.as_ref()),
        Change::Set(assignments) => settings::set(subject, assignments),
        Change::ClosePort => settings::close_port(subject),
        Change::AddExclusion(exclusion) => exclusions::add(subject, exclusion),
        Change::RemoveExclusion(name) => exclusions::remove(subject, name),
        Change::CopyPool { name, count, edits } => {
            pools::copy(subject, name, *count, &relative::settle(subject, edits)?)
        }
        Change::RestorePool(document) => pools::restore(subject, document),
        Change::DeletePool | Change::RetirePool => pools::delete(subject),
        Change::CancelUpgrade => upgrades::cancel(subject),
        Change::ResumeUpgrade => upgrades::resume(subject),
        Change::RollBack { respect_budgets } => upgrades::roll_back(subject, *respect_budgets),
        Change::EndSoak => upgrades::end_soak(subject),
        Change::Cordon(nodes) => draining::cordon(subject, nodes),
        Change::Uncordon(nodes) => draining::uncordon(subject, nodes),
        Change::Release(nodes) => draining::release(subject, nodes),
        Change::Drain(asked) | Change::RemoveNodes(asked) => draining::drain(subject, asked),
        Change::DeleteVm(node) => draining::delete_vm(subject, node),
        Change::SetBudget(id, allowance) => budgets::set(subject, id, *allowance),
        Change::Undo { .. } => Err(Stop::Usage(Misuse::NestedUndo)),
    }
}
