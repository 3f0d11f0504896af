//! One change to one cluster or pool.

use serde_json::json;

use super::args::{Command, Consent, Requested};
use super::draining;
use super::preparing::{
    add_cloud, add_required, load_sources, read_target, refusal, require_consent, require_no_filter,
};
use crate::change::{
    Change, ChangeId, Confirmed, Guard, Outcome, OutcomeKind, Plan, RequiredData, WorkloadNeed,
};
use crate::cli::exit::{Done, Exit, Failure};
use crate::cli::options::Options;
use crate::cli::output::{self, Format};
use crate::cli::progress::Meter;
use crate::cli::setup::Setup;
use crate::cli::signals::interruption;
use crate::cli::{history, prompt};
use crate::fleet::{ClusterView, OperationId, ResourceId};
use crate::job::{Asked, Job, JobId, Proposal, TaskState};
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
    let (target, change, view) = read(setup, &requested, consent).await?;
    carry_out(setup, &target, &consent.pinned(change, setup.clock.now()), view, consent).await
}

/// Plans on a fresh view, shows the plan, and sends it once that is agreed.
pub async fn carry_out(
    setup: &Setup,
    target: &ResourceId,
    change: &Change,
    view: ClusterView,
    consent: &Consent,
) -> Done {
    let (plan, view) = plan(setup, target, change, view, consent).await?;
    let drain = match change {
        Change::Drain(asked) | Change::RemoveNodes(asked) if !plan.steps().is_empty() => Some(asked),
        _ => None,
    };
    let mut proposal =
        drain.map_or_else(|| Proposal::single(&plan, &view), |asked| Proposal::drain(&plan, asked, &view));
    let mut accepted = consent.hold_to_saved(&mut proposal)?;
    if drain.is_some() {
        accepted.extend(draining::accepted_earlier(setup, &proposal).await?);
    }
    show(&setup.options, &plan, consent.dry_run)?;
    if plan.is_blocked() || (consent.yes && !consent.dry_run && !plan.objections(&accepted).is_empty()) {
        return Err(refusal(&plan, &accepted));
    }
    if let Some(id) = plan.undoes().filter(|_| plan.steps().is_empty() && plan.others_cordons().is_empty()) {
        output::say(format!(
            "Change {id} is already put back. To go further back, name a change from `fleetglass history`."
        ));
    }
    consent.save(setup, as_asked(&plan, change), &proposal)?;
    if consent.dry_run || (plan.steps().is_empty() && setup.options.format() == Format::Table) {
        return Ok(Exit::Done);
    }
    if !consent.yes && !plan.steps().is_empty() {
        accepted = prompt::confirm(plan.risks(), plan.target().name(), &accepted).await?;
    }
    if drain.is_some() {
        return draining::run(setup, proposal, &accepted, consent.no_wait).await;
    }
    let id = consent.saved.as_ref().map_or_else(ChangeId::random, |saved| saved.id.clone());
    let refused = refusal(&plan, &accepted);
    execute(setup, id, plan.confirm(&accepted).map_err(|_| refused)?, !consent.no_wait).await
}

fn as_asked(plan: &Plan, change: &Change) -> Asked {
    let change = match (plan.undoes(), change, plan.steps()) {
        (Some(id), ..) => return Asked::Undo(id.clone()),
        // A version that GKE offers later is not the one that was reviewed.
        (_, Change::Upgrade(_), [only]) => only.change(),
        _ => change,
    };
    Asked::Change { resource: plan.target().clone(), change: change.clone() }
}

fn show(options: &Options, plan: &Plan, is_dry_run: bool) -> Result<(), Failure> {
    let heading = Block::heading(format!("Plan for {}", plan.target()));
    let gcloud =
        report::plan::gcloud(plan).into_iter().flatten().map(|command| Block::Verbatim(Cell::plain(command)));
    let page = [vec![heading], report::plan::page(plan), Block::section("With gcloud", gcloud)].concat();
    match options.format() {
        _ if !is_dry_run => output::page_aside(&page),
        Format::Table => output::page(&[page, report::plan::requests(plan, options.show_secrets)].concat())?,
        Format::Markdown => output::page_as(Format::Markdown, &page)?,
        format => output::object(format, &report::plan::data(plan, options.show_secrets))?,
    }
    Ok(())
}

async fn read(
    setup: &Setup,
    requested: &Requested,
    consent: &Consent,
) -> Result<(ResourceId, Change, ClusterView), Failure> {
    match requested {
        Requested::Change(query, change, _) => {
            read_target(setup, query, consent).await.map(|(target, view)| (target, change.clone(), view))
        }
        _ if setup.is_saved() => Err(Exit::Refused.because("Refused by read-only: this is a saved fleet.")),
        Requested::Undo(id, _) => {
            if !consent.dry_run {
                history::settle(setup).await;
            }
            let connection = setup.connection().await?;
            let (target, change) = connection.inverse(id.as_deref()).await.map_err(Failure::failed)?;
            let view = connection.view(&target.cluster).await?;
            Ok((target, change, view))
        }
        Requested::ListSettings => Err(Failure::usage("Name a cluster or pool.")),
    }
}

async fn plan(
    setup: &Setup,
    target: &ResourceId,
    change: &Change,
    mut view: ClusterView,
    consent: &Consent,
) -> Result<(Plan, ClusterView), Failure> {
    let policy = consent.policy(setup);
    let plan_on =
        |view: &ClusterView| Plan::new(target, change, view, &policy).map_err(|why| consent.senseless(why));
    let blind = plan_on(&view)?;
    if blind.would_use_cloud() {
        view = add_cloud(setup, view, change.wants()).await?;
    }
    let mut required = blind.required_data();
    // Growing a pool needs no workloads, but its plan shows the pool's load if the flag asks for them.
    if blind.is_resize() && setup.options.workloads() == Some(true) {
        required = required.and(RequiredData::workloads(WorkloadNeed::ToJudge));
    }
    view = add_required(setup, view, required).await?;
    Ok((plan_on(&view)?, view))
}

async fn execute(setup: &Setup, id: ChangeId, confirmed: Confirmed, wait: bool) -> Done {
    let resource = confirmed.plan().target().clone();
    let meter = Meter::new(setup.clock.clone());
    let show = |progress| meter.show(&progress);
    let loosens_budget =
        confirmed.plan().risks().contains(&Guard::LoosensBudget) && confirmed.plan().undoes().is_none();
    let outcome = tokio::select! {
        outcome = setup.connection().await?.execute(&id, confirmed, wait, &show) => outcome,
        exit = interruption() => {
            return Err(exit.because("Interrupted. What GKE already has goes on, and `fleetglass wait` follows it; nothing more is sent."));
        }
    };
    let operation = meter.finish();
    if loosens_budget && outcome.kind == OutcomeKind::Succeeded {
        output::say(format!(
            "{} puts the old rule back. Until then, `fleetglass check` reports it.",
            id.undo_command()
        ));
    }
    Ending { of: Work::Change(id), resource, operation, outcome }.print(setup.options.format())
}

/// How a change ended.
pub struct Ending {
    pub of: Work,
    pub resource: ResourceId,
    pub operation: Option<OperationId>,
    pub outcome: Outcome,
}

pub enum Work {
    Change(ChangeId),
    /// One that has nothing in the journal to point to.
    Job(JobId),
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
            of: entry.map_or(Work::Job(job.id.clone()), |entry| Work::Change(entry.id.clone())),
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
        let Self { of, resource, operation, outcome: Outcome { kind, detail, .. } } = self;
        let (noun, id) = match of {
            Work::Change(id) => ("change", id.to_string()),
            Work::Job(id) => ("job", id.to_string()),
        };
        let exit = match kind {
            OutcomeKind::Succeeded | OutcomeKind::Started => Exit::Done,
            OutcomeKind::Blocked => Exit::Refused,
            _ => Exit::Failed,
        };
        match format {
            Format::Table if exit != Exit::Done => {}
            Format::Table => output::print(&format!("{kind}: {detail} ({noun} {id})\n"))?,
            format => {
                let result = json!({"id": id, "resource": resource, "operation": operation, "outcome": kind, "detail": detail});
                output::object(format, &result)?;
            }
        }
        if exit == Exit::Done { Ok(exit) } else { Err(exit.because(format!("{kind}: {detail}"))) }
    }
}
