//! What a dialog asks the user to confirm, and what comes of that.

use std::collections::BTreeSet;

use crate::change::{Confirmed, Draining, Guard, Level, Plan, RequiredData};
use crate::fleet::{ClusterId, ClusterView};
use crate::job::{Deletion, JobId, Orders, Proposal, Replacement, Request};
use crate::report::{self, Block, Tone};

pub enum Offered {
    Plan(Box<Plan>),
    Job { page: Vec<Block>, proposal: Box<Proposal> },
    Steering { page: Vec<Block>, risks: BTreeSet<Guard>, command: Command },
}

/// What to ask of a stored job, and whether then to drive it.
#[derive(Clone, Debug)]
pub struct Command {
    pub job: JobId,
    pub request: Option<Request>,
    pub orders: Option<Orders>,
}

/// What the user has confirmed.
pub enum Agreed {
    Change(Box<Confirmed>),
    /// With the risks that were accepted.
    Job(Box<Proposal>, BTreeSet<Guard>),
    Steering(Command),
}

/// With one step, its guards come soon enough.
fn page_of(plan: &Plan) -> Vec<Block> {
    [report::plan::foreword((plan.steps().len() > 1).then_some(plan)), report::plan::page(plan)].concat()
}

impl Offered {
    pub fn rollout(proposal: Proposal) -> Self {
        Self::Job { page: report::job::preview(&proposal), proposal: proposal.into() }
    }

    pub fn drain(plan: &Plan, asked: &Draining, view: &ClusterView) -> Self {
        Self::Job { page: page_of(plan), proposal: Proposal::drain(plan, asked, view).into() }
    }

    pub fn replacement(replacement: &Replacement, deletion: Deletion, soak_seconds: u64) -> Self {
        Self::Job {
            page: [
                report::plan::foreword(replacement.first_half().chain([&replacement.retirement])),
                report::job::replacement(replacement),
            ]
            .concat(),
            proposal: replacement.proposal(deletion, soak_seconds).into(),
        }
    }

    pub fn blocks(&self) -> BTreeSet<Guard> {
        match self {
            Self::Plan(plan) => {
                plan.verdicts().iter().filter(|one| one.level == Level::Block).map(|one| one.guard).collect()
            }
            Self::Job { proposal, .. } => proposal.blocks(),
            Self::Steering { .. } => BTreeSet::new(),
        }
    }

    /// Returns what a cluster's view must hold for the offer to be judged in full.
    pub fn required_data(&self, cluster: &ClusterId) -> RequiredData {
        match self {
            Self::Plan(plan) => plan.required_data(),
            Self::Job { proposal, .. } => proposal.required_data(cluster),
            Self::Steering { .. } => RequiredData::default(),
        }
    }

    pub fn is_blocked(&self) -> bool {
        !self.blocks().is_empty()
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::Plan(plan) => plan.steps().is_empty(),
            Self::Job { proposal, .. } => proposal.is_empty(),
            Self::Steering { .. } => false,
        }
    }

    pub fn risks(&self) -> BTreeSet<Guard> {
        match self {
            Self::Plan(plan) => plan.risks(),
            Self::Job { proposal, .. } => proposal.risks(),
            Self::Steering { risks, .. } => risks.clone(),
        }
    }

    pub fn page(&self) -> Vec<Block> {
        let plan = match self {
            Self::Plan(plan) => plan,
            Self::Job { page, .. } | Self::Steering { page, .. } => return page.clone(),
        };
        let mut page = page_of(plan);
        if let Some(commands) = report::plan::gcloud(plan) {
            page.push(Block::heading("With gcloud"));
            page.extend(commands.into_iter().map(|command| Block::Text(Tone::Dim.of(command))));
        }
        page
    }

    pub fn agree(&self, accepted: BTreeSet<Guard>) -> Option<Agreed> {
        match self {
            Self::Plan(plan) => {
                plan.clone().confirm(&accepted).ok().map(|confirmed| Agreed::Change(confirmed.into()))
            }
            Self::Job { proposal, .. } => Some(Agreed::Job(proposal.clone(), accepted)),
            Self::Steering { risks, command, .. } => {
                risks.is_subset(&accepted).then(|| Agreed::Steering(command.clone()))
            }
        }
    }
}
