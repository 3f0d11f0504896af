//! What `--save-plan` and `apply` add to the course of a change.

use std::collections::BTreeSet;
use std::path::Path;

use jiff::Timestamp;

use super::args::Consent;
use crate::change::{Change, Guard, Policy};
use crate::cli::exit::{Exit, Failure};
use crate::cli::setup::Setup;
use crate::cli::{files, output};
use crate::fleet::maintenance::Exclusion;
use crate::fleet::{Cause, Problem};
use crate::job::{Asked, Proposal, SavedPlan, Substance};
use crate::{report, text};

const MOST_DIVERGENCES: usize = 10;

fn outdated(why: impl ToString) -> Failure {
    Exit::Refused
        .because("Refused by changed: the plan no longer holds, so nothing was sent. Make a new one.")
        .and(why)
}

impl Consent {
    /// Whoever may only look can still propose.
    pub fn policy(&self, setup: &Setup) -> Policy {
        let only_proposes =
            (self.save_plan.is_some() || (self.saved.is_some() && self.dry_run)) && !setup.is_saved();
        Policy { read_only: setup.policy.read_only.filter(|_| !only_proposes), ..setup.policy.clone() }
    }

    /// An exclusion that starts "now" would be another one by the time that its plan is applied.
    pub fn pinned(&self, change: Change, now: Timestamp) -> Change {
        match change {
            Change::AddExclusion(exclusion) if self.save_plan.is_some() => {
                let start = exclusion.start.or(Timestamp::from_second(now.as_second()).ok());
                Change::AddExclusion(Exclusion { start, ..exclusion })
            }
            change => change,
        }
    }

    /// For a change that makes no sense. If it did when it was saved, the fleet has moved on.
    pub fn senseless(&self, why: impl ToString) -> Failure {
        if self.saved.is_some() { outdated(why) } else { Failure::usage(why) }
    }

    pub fn unreadable(&self, problem: Problem) -> Failure {
        if self.saved.is_some() && problem.cause == Cause::NotFound {
            outdated(problem.message)
        } else {
            problem.into()
        }
    }

    /// Holds a proposal to the saved plan, if there is one, and gives it that one's id. Returns the risks that are accepted.
    pub fn hold_to_saved(&self, proposal: &mut Proposal) -> Result<BTreeSet<Guard>, Failure> {
        let Some(saved) = self.saved.as_ref().filter(|_| proposal.blocks().is_empty()) else {
            return Ok(self.accepted());
        };
        let now = Substance::of(proposal);
        if let [first, rest @ ..] = &saved.substance.divergences(&now)[..] {
            return Err(rest.iter().take(MOST_DIVERGENCES).fold(outdated(first), Failure::and));
        }
        proposal.id = saved.job_id();
        let unseen = saved.substance.new_risks(&now);
        let said = unseen.iter().map(|risk| format!("New since the plan was saved: {risk}"));
        if self.yes && !self.dry_run && !unseen.is_empty() {
            let guards = BTreeSet::from_iter(unseen.iter().map(|risk| risk.guard));
            let why = format!(
                "--accept covers only what was reviewed, and nobody has reviewed this {}.",
                text::join(guards, ", ")
            );
            return Err(said.take(MOST_DIVERGENCES).fold(outdated(why), Failure::and));
        }
        said.take(MOST_DIVERGENCES).for_each(output::warn);
        // At the prompt, someone accepts a new risk by typing the name.
        Ok(&self.accepted() - &unseen.iter().map(|risk| risk.guard).collect())
    }

    /// Writes the plan, if that was asked for.
    pub fn save(&self, setup: &Setup, asked: Asked, proposal: &Proposal) -> Result<(), Failure> {
        let Some(file) = &self.save_plan else { return Ok(()) };
        if file == Path::new("-") {
            return Err(Failure::usage("--save-plan takes a file. Standard output has the preview."));
        }
        let plan = SavedPlan::new(asked, proposal, setup.context_name(), setup.clock.now());
        files::require_replaceable(file, "saved plan", SavedPlan::recognises)?;
        files::write(file, &report::formats::json(&plan).map_err(Failure::failed)?)?;
        let risks = proposal.risks();
        let accept = (!risks.is_empty()).then(|| ["--accept".into(), text::join(risks, ",")]);
        let words = ["fleetglass".into(), "apply".into(), file.display().to_string()]
            .into_iter()
            .chain(accept.into_iter().flatten());
        output::say(format!(
            "Saved as plan {}, and nothing was sent. `{}` sends it.",
            plan.id,
            text::command_line(words)
        ));
        Ok(())
    }
}
