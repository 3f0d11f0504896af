//! What a planner makes: a job that nobody has confirmed yet.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::migration::FORMAT;
use super::model::{Job, JobId, Kind, Member, Pace, Stage, Task, TaskState, Wave};
use super::status::{Status, Wait};
use crate::change::{Change, Guard, Level, Objections, Plan, Verdict};
use crate::fleet::{ClusterId, ClusterView, ProjectId, ResourceId, Version};

#[derive(Clone, Debug)]
pub struct Proposal {
    pub kind: Kind,
    pub title: String,
    pub pace: Pace,
    /// Blocks and risks.
    pub verdicts: Vec<(ResourceId, Verdict)>,
    pub left_out: Vec<LeftOut>,
    /// The order of environments, in words, if there is more than one.
    pub order: Option<String>,
    pub(super) stages: Vec<Stage>,
    pub(super) members: BTreeMap<ClusterId, Member>,
}

/// Something that was selected, and gets no step.
#[derive(Clone, Debug)]
pub struct LeftOut {
    pub resource: ResourceId,
    pub why: Needless,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Needless {
    #[error("It is already so.")]
    AlreadySo,
    #[error("It is already ahead, on {0}.")]
    Ahead(Version),
    #[error("Autopilot manages it.")]
    Autopilot,
    #[error("It is already gone.")]
    Gone,
    #[error("Held back: {0} can't be read in full, and may hold an earlier environment.")]
    HeldBack(Unread),
}

/// A part of the fleet whose clusters could not all be listed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unread {
    #[error("{0}")]
    Project(ProjectId),
    #[error("the list of projects")]
    Projects,
}

/// Where and when a job is made. It can be driven only there.
#[derive(Clone, Debug)]
pub struct Origin {
    pub endpoint: String,
    pub context: Option<String>,
    pub now: Timestamp,
}

impl Member {
    pub(super) fn of(view: &ClusterView) -> (ClusterId, Self) {
        (view.cluster.id.clone(), Self { unique_id: view.cluster.unique_id(), ..Self::default() })
    }
}

impl Task {
    /// One for each step of a plan that was made on `view`.
    pub(super) fn all_of(plan: &Plan, view: &ClusterView) -> Vec<Self> {
        let cluster = &view.cluster;
        let pool = plan.target().pool.as_ref().and_then(|name| cluster.pool(name));
        let nodes = pool.map_or(cluster.nodes(), |pool| pool.size.total());
        let from = pool.map_or(cluster.version, |pool| pool.version);
        let task = |step: &crate::change::Step| Self {
            resource: plan.target().clone(),
            change: step.change().clone(),
            title: step.title.clone(),
            edits: Some(step.edits.clone()),
            from: from.map(Into::into),
            is_downgrade: match (step.change(), from) {
                (Change::Upgrade(Some(to)), Some(from)) => to.locate(from).is_gt(),
                _ => false,
            },
            recreates: if step.replaces_nodes() { nodes } else { Some(0) },
            risks: plan.risks(),
            state: TaskState::Waiting,
            detail: String::new(),
            attempt: None,
            applied: false,
            overtaken: false,
        };
        plan.steps().iter().map(task).collect()
    }
}

/// A plan's blocks and risks, each with the resource that it is about.
pub(super) fn verdicts_of(plan: &Plan) -> impl Iterator<Item = (ResourceId, Verdict)> {
    let weighty = plan.verdicts().iter().filter(|verdict| verdict.level != Level::Note);
    weighty.map(|verdict| (plan.target().clone(), verdict.clone()))
}

/// Each wave is followed by the gate, and then by the soak and the approval that the pace asks for.
pub(super) fn stages(waves: Vec<Wave>, pace: &Pace) -> Vec<Stage> {
    let mut stages = Vec::new();
    for wave in waves {
        if !stages.is_empty() && pace.soak_seconds > 0 {
            stages.push(Stage::Soak { since: None, over: false });
        }
        if !stages.is_empty() && pace.approve_waves {
            stages.push(Stage::Approve { given: false });
        }
        stages.extend([Stage::Apply(wave), Stage::Gate { passed: false }]);
    }
    stages
}

impl Proposal {
    pub fn waves(&self) -> impl Iterator<Item = &Wave> + Clone {
        self.stages.iter().filter_map(Stage::wave)
    }

    pub fn is_empty(&self) -> bool {
        self.stages.is_empty()
    }

    pub fn holds_back(&self) -> bool {
        self.left_out.iter().any(|left| matches!(left.why, Needless::HeldBack(_)))
    }

    fn guards(&self, level: Level) -> BTreeSet<Guard> {
        let verdicts = self.verdicts.iter().map(|(_, verdict)| verdict);
        verdicts.filter(|verdict| verdict.level == level).map(|verdict| verdict.guard).collect()
    }

    pub fn blocks(&self) -> BTreeSet<Guard> {
        self.guards(Level::Block)
    }

    pub fn risks(&self) -> BTreeSet<Guard> {
        self.guards(Level::Risk)
    }

    /// Consent reaches only the risks that were shown, each on the subject that it was shown for.
    pub fn confirm(self, accepted: &BTreeSet<Guard>, origin: Origin) -> Result<Job, Objections> {
        Objections::check(&self.blocks() | &(&self.risks() - accepted))?;
        Ok(Job {
            version: FORMAT.version(),
            id: JobId::random(),
            kind: self.kind,
            title: self.title,
            created: origin.now,
            endpoint: origin.endpoint,
            context: origin.context,
            pace: self.pace,
            status: Status::Parked(Wait::Driver),
            stages: self.stages,
            members: self.members,
            accepted: self.verdicts.iter().map(|(id, verdict)| verdict.risk_on(id)).collect(),
            skipped: BTreeSet::new(),
        })
    }
}
