//! This module lays out a preview, in the same way for both front ends.

use super::{Block, Cell, Tone, job, plan};
use crate::job::{Job, Kind};
use crate::session::{JobAction, Preview, Work};

/// Returns the page that a user reviews before confirming.
pub fn page(preview: &Preview) -> Vec<Block> {
    let unreviewed = preview.unreviewed_risks().into_iter();
    let mut page: Vec<Block> =
        unreviewed.map(|risk| Block::Item(Tone::Warn.of("▲"), Tone::Warn.of(risk))).collect();
    match &preview.work {
        Work::Change(plan, _) | Work::Drain(plan, _) => page.extend(plan::page(plan)),
        Work::Deletion(stored, plan, _) => {
            page.push(Block::Text(Cell::plain(consequence(stored, &JobAction::Approve))));
            page.extend(plan::page(plan));
        }
        Work::Replacement(replacement, proposal) => {
            page.extend(job::replacement(replacement));
            if proposal.options.soak_seconds > 0 {
                let soak = job::format_duration(proposal.options.soak_seconds);
                page.push(Block::Text(Cell::plain(format!("It soaks for {soak} before the deletion."))));
            }
        }
        Work::Rollout(proposal) => page.extend(job::preview(proposal)),
        Work::Continuation(stored, _) => {
            page.push(Block::Text(Cell::plain(consequence(stored, &JobAction::Resume))));
            page.extend(job::page(stored));
        }
        Work::Control(stored, action) => {
            page.push(Block::Text(Cell::plain(consequence(stored, action))));
            page.extend(job::page(stored));
        }
    }
    page
}

/// Returns the gcloud commands that do the same as a single change, if there are any.
pub fn gcloud(preview: &Preview) -> Option<Vec<&str>> {
    if let Work::Change(plan, _) = &preview.work { plan::gcloud(plan) } else { None }
}

pub fn action_title(action: &JobAction) -> &'static str {
    match action {
        JobAction::Approve => "Approve the next wave",
        JobAction::Resume => "Resume",
        JobAction::Pause => "Pause",
        JobAction::Skip(_) => "Skip a cluster or pool",
        JobAction::Abort => "Abort",
    }
}

fn consequence(job: &Job, action: &JobAction) -> &'static str {
    match action {
        JobAction::Approve if job.kind != Kind::Rollout => "The old pool is deleted, once the gate passes.",
        JobAction::Approve => "The next wave starts, once any soak is over and the gate passes.",
        JobAction::Resume => {
            "The job goes on from where it stopped. The gate comes first, and a failed step is tried anew."
        }
        JobAction::Pause => {
            "No more steps start until it is resumed. Those under way are followed to their end."
        }
        JobAction::Skip(_) if job.is_migration() => {
            "It gets no more steps, and the gate no longer looks at it. An old pool is uncordoned, and gets its autoscaler back."
        }
        JobAction::Skip(_) => {
            "It gets no more steps, and the gate no longer looks at it, even if it is broken."
        }
        JobAction::Abort if job.is_migration() => {
            "No more steps start, for good. An old pool that is still there is uncordoned, and gets its autoscaler back."
        }
        JobAction::Abort => "No more steps start, for good. Nothing is undone.",
    }
}
