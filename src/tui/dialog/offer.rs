//! What a dialog asks the user to confirm: one plan, or a rollout.

use std::collections::BTreeSet;

use super::Step;
use crate::change::rollout::Proposal;
use crate::change::{Guard, Plan};
use crate::report::{self, Block, Tone};

pub enum Offered {
    Plan(Plan),
    Rollout(Proposal),
}

impl Offered {
    pub fn is_blocked(&self) -> bool {
        match self {
            Self::Plan(plan) => plan.is_blocked(),
            Self::Rollout(proposal) => !proposal.blocks().is_empty(),
        }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::Plan(plan) => plan.steps().is_empty(),
            Self::Rollout(proposal) => proposal.waves.is_empty(),
        }
    }

    pub fn risks(&self) -> BTreeSet<Guard> {
        match self {
            Self::Plan(plan) => plan.risks(),
            Self::Rollout(proposal) => proposal.risks(),
        }
    }

    pub fn page(&self) -> Vec<Block> {
        let plan = match self {
            Self::Plan(plan) => plan,
            Self::Rollout(proposal) => return report::rollout::preview(proposal),
        };
        let mut page = report::plan::page(plan);
        if let Some(commands) = report::plan::gcloud(plan) {
            page.push(Block::heading("With gcloud"));
            page.extend(commands.into_iter().map(|command| Block::Text(Tone::Dim.of(command))));
        }
        page
    }

    pub fn send(&self, accepted: BTreeSet<Guard>) -> Step {
        match self {
            Self::Plan(plan) => plan.clone().confirm(&accepted).map_or(Step::Stay, Step::Send),
            Self::Rollout(proposal) => Step::Roll(proposal.clone(), accepted),
        }
    }
}
