//! One change to one cluster or pool.

use serde_json::json;

use super::args::{Command, Consent, Requested};
use super::draining;
use super::preparing::{
    add_cloud, add_workloads, load_sources, read_target, refusal, require_consent, require_no_filter,
};
use crate::change::{Change, ChangeId, Confirmed, Outcome, OutcomeKind, Plan};
use crate::cli::exit::{Done, Exit, Failure};
use crate::cli::output::{self, Format};
use crate::cli::progress::Meter;
use crate::cli::setup::Setup;
use crate::cli::{history, prompt};
use crate::fleet::{ClusterView, OperationId, ResourceId};
use crate::job::{Job, Proposal, TaskState};
use crate::report::{self, Block, Cell};

pub async fn run(setup: &Setup, command: Command) -> Done {
    let requested = command.requested(setup.clock.now()).map_err(Failure::usage)?;
    let (Requested::Change(_, _, consent) | Requested::Undo(_, consent)) = &requested else {
        output::rows(
            setup.options.format(),
            &report::settings::catalogue(),
            &report::settings::all(),
            setup.clock.now(),
        )?;
        return Ok(Exit::Done);
    };
    require_consent(consent)?;
    require_no_filter(setup)?;
    load_sources(setup)?;
    let (plan, view) = plan(setup, &requested, consent).await?;
    let drain = match &requested {
        Requested::Change(_, Change::Drain(asked) | Change::RemoveNodes(asked), _)
            if !plan.steps().is_empty() =>
        {
            Some(Proposal::drain(&plan, asked, &view))
        }
        _ => None,
    };
    let mut accepted = consent.accepted();
    if let Some(proposal) = &drain {
        accepted.extend(draining::accepted_earlier(setup, proposal).await?);
    }
    let heading = Block::heading(format!("Plan for {}", plan.target()));
    let mut page = [vec![heading], report::plan::page(&plan)].concat();
    if let Some(commands) = report::plan::gcloud(&plan) {
        page.push(Block::heading("With gcloud"));
        page.extend(commands.into_iter().map(|command| Block::Verbatim(Cell::plain(command))));
    }

    if consent.dry_run {
        match setup.options.format() {
            Format::Table => output::page(&[page, report::plan::requests(&plan)].concat())?,
            format => output::object(format, &report::plan::data(&plan))?,
        }
        return if plan.is_blocked() { Err(refusal(&plan, &accepted)) } else { Ok(Exit::Done) };
    }
    output::page_aside(&page);
    if plan.is_blocked() || (consent.yes && !plan.objections(&accepted).is_empty()) {
        return Err(refusal(&plan, &accepted));
    }
    if plan.steps().is_empty() && setup.options.format() == Format::Table {
        return Ok(Exit::Done);
    }
    let accepted = if consent.yes || plan.steps().is_empty() {
        accepted
    } else {
        prompt::confirm(plan.risks(), plan.target().name(), &accepted).await?
    };
    if let Some(proposal) = drain {
        return draining::run(setup, proposal, &accepted, consent.no_wait).await;
    }
    let refused = refusal(&plan, &accepted);
    execute(setup, plan.confirm(&accepted).map_err(|_| refused)?, !consent.no_wait).await
}

async fn plan(
    setup: &Setup,
    requested: &Requested,
    consent: &Consent,
) -> Result<(Plan, ClusterView), Failure> {
    let ((target, view), change) = match requested {
        Requested::Change(query, change, _) => (read_target(setup, query, consent).await?, change.clone()),
        _ if setup.is_saved() => {
            return Err(Exit::Refused.because("Refused by read-only: this is a saved fleet."));
        }
        Requested::Undo(id, _) => {
            if !consent.dry_run {
                history::settle(setup).await;
            }
            let connection = setup.connection().await?;
            let (target, change) = connection.inverse(id.as_deref()).await.map_err(Failure::failed)?;
            let view = connection.view(&target.cluster).await?;
            ((target, view), change)
        }
        Requested::ListSettings => return Err(Failure::usage("Name a cluster or pool.")),
    };
    let plan_on =
        |view: &ClusterView| Plan::new(&target, &change, view, &setup.policy).map_err(Failure::usage);
    let (blind, mut view) = (plan_on(&view)?, view);
    if blind.would_use_cloud() {
        view = add_cloud(setup, view, change.wants()).await?;
    }
    if blind.would_use_workloads() {
        view = add_workloads(setup, view, change.is_inside()).await?;
    }
    Ok((plan_on(&view)?, view))
}

async fn execute(setup: &Setup, confirmed: Confirmed, wait: bool) -> Done {
    let (id, resource) = (ChangeId::random(), confirmed.plan().target().clone());
    let meter = Meter::new(setup.clock.clone());
    let show = |progress| meter.show(&progress);
    let outcome = tokio::select! {
        outcome = setup.connection().await?.execute(&id, confirmed, wait, &show) => outcome,
        _ = tokio::signal::ctrl_c() => {
            return Err(Failure::failed("Interrupted. What GKE already has goes on, and `fleetglass wait` follows it; nothing more is sent."));
        }
    };
    Ending { id: id.to_string(), resource, operation: meter.finish(), outcome }.print(setup.options.format())
}

/// How a change ended.
pub struct Ending {
    pub id: String,
    pub resource: ResourceId,
    pub operation: Option<OperationId>,
    pub outcome: Outcome,
}

impl Ending {
    /// That of a job's last step, as the journal has it.
    pub async fn of_job(setup: &Setup, job: &Job, resource: ResourceId) -> Result<Self, Failure> {
        let history = setup.records().history().await.map_err(Failure::failed)?;
        let last = job.tasks().last();
        let entry = last
            .filter(|task| task.state == TaskState::Done)
            .and_then(|task| history.last_step_of(task.attempt.as_ref()?));
        let told = |kind| Outcome {
            kind,
            detail: last.map(|task| task.detail.clone()).unwrap_or_default(),
            cause: None,
        };
        Ok(Self {
            id: entry.map_or(job.id.to_string(), |entry| entry.id.to_string()),
            resource,
            operation: entry.and_then(|entry| entry.operation.clone()),
            outcome: match entry.map(|entry| entry.outcome.clone()) {
                Some(None) => told(OutcomeKind::Started),
                Some(Some(outcome)) if outcome.kind == OutcomeKind::Succeeded => outcome,
                _ => told(OutcomeKind::Succeeded),
            },
        })
    }

    pub fn print(self, format: Format) -> Done {
        let Self { id, resource, operation, outcome: Outcome { kind, detail, .. } } = self;
        let exit = match kind {
            OutcomeKind::Succeeded | OutcomeKind::Started => Exit::Done,
            OutcomeKind::Blocked => Exit::Refused,
            _ => Exit::Failed,
        };
        match format {
            Format::Table if exit != Exit::Done => {}
            Format::Table => output::print(&format!("{kind}: {detail} (change {id})\n"))?,
            format => {
                let result = json!({"id": id, "resource": resource, "operation": operation, "outcome": kind, "detail": detail});
                output::object(format, &result)?;
            }
        }
        if exit == Exit::Done { Ok(exit) } else { Err(exit.because(format!("{kind}: {detail}"))) }
    }
}
