//! This module prints a preview: to standard output for a dry run, and to standard error before a change.

use crate::change::Plan;
use crate::cli::exit::CliError;
use crate::cli::output::{self, Format};
use crate::report::{self, Block, Cell};
use crate::session::{Preview, Session, Work};

pub fn show(session: &Session, format: Format, preview: &Preview, is_dry_run: bool) -> Result<(), CliError> {
    let (plans, show_secrets) = (preview.plans(), session.options.show_secrets);
    let heading = plans.first().map(|plan| Block::heading(format!("Plan for {}", plan.target())));
    let gcloud = report::preview::gcloud(preview)
        .into_iter()
        .flatten()
        .map(|command| Block::Verbatim(Cell::plain(command)));
    let mut page =
        [Vec::from_iter(heading), report::preview::page(preview), Block::section("With gcloud", gcloud)]
            .concat();
    if !is_dry_run {
        output::page_to_stderr(&page);
        return Ok(());
    }
    if format == Format::Table {
        page.extend(plans.iter().flat_map(|plan| report::plan::requests(plan, show_secrets)));
    }
    if format.is_human_readable() {
        return output::page_as(format, &page);
    }
    preview.unreviewed_risks().iter().for_each(output::warn);
    let data = |plan: &Plan| report::plan::to_json(plan, show_secrets);
    let now = session.clock.now();
    match &preview.work {
        Work::Change(plan, _) | Work::Drain(plan, _) => output::object(format, &data(plan)),
        Work::Replacement(..) | Work::Deletion(..) | Work::Continuation(..) => {
            output::object(format, &plans.into_iter().map(data).collect())
        }
        Work::Control(job, _) => {
            output::rows(format, &report::job::step_columns(), &report::job::job_step_rows(job), now)
        }
        Work::Rollout(proposal) => {
            output::rows(format, &report::job::step_columns(), &report::job::steps(proposal.waves()), now)?;
            proposal
                .order
                .iter()
                .cloned()
                .chain(report::job::unreadable_warning(proposal))
                .for_each(output::info);
            proposal.verdicts.iter().for_each(|(id, verdict)| output::info(format!("{id}: {verdict}")));
            proposal.notes.iter().chain(&proposal.estimates).for_each(output::info);
            proposal
                .left_out
                .iter()
                .for_each(|left| output::info(format!("{}: left out. {}", left.resource, left.why)));
            Ok(())
        }
    }
}
