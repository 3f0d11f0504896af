//! `replace`: changes what can't be changed in place, by way of a new pool.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use super::args::{Consent, seconds};
use super::driving::{drive_quietly, say_what_is_left, stop};
use super::preparing::{
    add_cloud, add_required, load_sources, read_target, refusal, require_consent, require_no_filter,
};
use super::single::Ending;
use crate::change::{Assignment, Change, Guard, Objections, Plan, RequiredData, WorkloadNeed};
use crate::cli::exit::{Done, Exit, Failure};
use crate::cli::output::{self, Format};
use crate::cli::prompt;
use crate::cli::setup::Setup;
use crate::cli::signals::interruption;
use crate::connection::NotStarted;
use crate::fleet::{ClusterView, IdQuery, ResourceId};
use crate::job::{Asked, Deletion, Earlier, Extent, Job, Orders, Replacement, Status, Substitution};
use crate::report::{self, Block};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  fleetglass replace checkout-eu/web sandbox=gvisor --name web-sandboxed")]
pub struct Arguments {
    /// The pool
    id: IdQuery,
    /// What the new pool has otherwise
    #[arg(value_name = "PATH=VALUE", required = true)]
    edits: Vec<Assignment>,
    /// The new pool's name [default: the old one's, with a number]
    #[arg(long)]
    name: Option<String>,
    /// How long to watch the new pool before the old one is deleted [default: 10m after a drain]
    #[arg(long, value_name = "DURATION", value_parser = seconds)]
    soak: Option<u64>,
    #[command(flatten)]
    consent: Consent,
}

/// A replacement ends by deleting a pool, so it is always judged on the workloads.
const POOL_IS_DELETED: RequiredData = RequiredData { workloads: WorkloadNeed::ToJudge, deprecations: false };

pub async fn run(setup: &Setup, arguments: Arguments) -> Done {
    let started = OnceLock::new();
    until_interrupted(setup, &started, replace(setup, arguments, &started)).await
}

/// For a saved plan, which never takes up an earlier replacement.
pub async fn begin(
    setup: &Setup,
    asked: Substitution,
    soak: Option<u64>,
    view: ClusterView,
    consent: &Consent,
) -> Done {
    let unfinished = setup.connection().await?.replacements().await?;
    if let Some((old, earlier)) = unfinished.iter().find(|(old, _)| *old == asked.old) {
        return Err(consent.senseless(NotStarted::because_of(earlier, old)));
    }
    let view = add_all(setup, view, &asked.edits).await?;
    let started = OnceLock::new();
    let replacing = Replacing { setup, consent, old: asked.old.clone(), started: &started };
    until_interrupted(setup, &started, replacing.begin(asked, soak, &view)).await
}

/// Ctrl-C must stop it between its halves too, or the old pool would be deleted after all.
async fn until_interrupted(setup: &Setup, started: &OnceLock<Job>, work: impl Future<Output = Done>) -> Done {
    const MESSAGE: &str = "Interrupted, and nothing more is sent. What GKE already has goes on, and the same command takes it up again.";
    let ended = tokio::select! {
        biased;
        exit = interruption() => Err(exit),
        done = work => Ok(done),
    };
    match (ended, started.get()) {
        (Ok(done), None) => done,
        (Ok(done), Some(job)) => {
            say_what_is_left(setup, &job.id).await;
            done
        }
        (Err(exit), None) => Err(exit.because(MESSAGE)),
        (Err(exit), Some(job)) => Err(stop(setup, job, exit, MESSAGE.into()).await),
    }
}

async fn add_all(setup: &Setup, view: ClusterView, edits: &[Assignment]) -> Result<ClusterView, Failure> {
    add_required(setup, add_cloud(setup, view, Change::Set(edits.into()).wants()).await?, POOL_IS_DELETED)
        .await
}

async fn replace(
    setup: &Setup,
    Arguments { id, edits, name, soak, consent }: Arguments,
    started: &OnceLock<Job>,
) -> Done {
    require_consent(&consent)?;
    require_no_filter(setup)?;
    load_sources(setup)?;
    let unfinished =
        if setup.is_saved() { Vec::new() } else { setup.connection().await?.replacements().await? };
    let (old, view) = match read_target(setup, &id, &consent).await {
        Err(failure) if failure.exit() == Exit::Failed => {
            deleted_by(setup, &id, &unfinished).await.ok_or(failure)?
        }
        found => found?,
    };
    let view = add_all(setup, view, &edits).await?;
    let replacing = Replacing { setup, consent: &consent, old: old.clone(), started };
    let asked = Substitution { old, name, edits };
    let earlier = unfinished.into_iter().rfind(|(old, _)| *old == asked.old).map(|(_, job)| job);
    match earlier.map(|job| (job.as_earlier(&asked, &view), job)) {
        Some((Earlier::GoesOn, job)) if consent.save_plan.is_none() => replacing.go_on(job, &view).await,
        Some((Earlier::GoesOn | Earlier::InTheWay, job)) => {
            Err(NotStarted::because_of(&job, &asked.old).into())
        }
        Some((Earlier::Obsolete, _)) | None => replacing.begin(asked, soak, &view).await,
    }
}

/// The pool that an id names, if it is gone and its replacement has yet to notice.
async fn deleted_by(
    setup: &Setup,
    query: &IdQuery,
    unfinished: &[(ResourceId, Job)],
) -> Option<(ResourceId, ClusterView)> {
    let named: Vec<&ResourceId> =
        unfinished.iter().map(|(old, _)| old).filter(|old| query.matches(old)).collect();
    let [old] = named[..] else { return None };
    let view = setup.connection().await.ok()?.view(&old.cluster).await.ok()?;
    view.cluster.pool(old.name()).is_none().then(|| (old.clone(), view))
}

struct Replacing<'a> {
    setup: &'a Setup,
    consent: &'a Consent,
    old: ResourceId,
    /// The job, once there is one.
    started: &'a OnceLock<Job>,
}

impl Replacing<'_> {
    async fn begin(&self, asked: Substitution, soak: Option<u64>, view: &ClusterView) -> Done {
        let (consent, edits) = (self.consent, asked.edits.clone());
        let replacement = Replacement::new(asked, view, &consent.policy(self.setup))
            .map_err(|why| consent.senseless(why))?;
        let mut whole = replacement.proposal(Deletion::Agreed, 0);
        let by_flags = consent.hold_to_saved(&mut whole)?;
        let plans: Vec<&Plan> = replacement.first_half().chain([&replacement.retirement]).collect();
        let heading = vec![Block::heading(format!("Plan for {}", self.old))];
        self.show([heading, report::job::replacement(&replacement)].concat(), &plans)?;
        // Without --yes, each half's risks are asked about in its turn.
        let excused = match self.consent.yes && !self.consent.dry_run {
            true => by_flags,
            false => plans.iter().flat_map(|plan| plan.risks()).collect(),
        };
        Objections::among(plans.iter().flat_map(|plan| plan.objections(&excused)))?;
        let soak = soak.unwrap_or(replacement.default_soak_seconds());
        if soak > 0 {
            output::say(format!(
                "It soaks for {} before the deletion. --soak gives another length.",
                report::job::length(soak)
            ));
        }
        if self.consent.dry_run {
            let asked = Asked::Replace {
                old: self.old.clone(),
                name: whole.kind.new_pool_name().into(),
                edits,
                soak_seconds: Some(soak),
            };
            return consent.save(self.setup, asked, &whole).map(|()| Exit::Done);
        }
        // A saved plan was reviewed whole, and its deletion is the one in the file.
        let is_whole = consent.yes || consent.saved.is_some();
        let accepted = self.ask(if is_whole { &plans } else { &plans[..plans.len() - 1] }).await?;
        let deletion = if is_whole { Deletion::Agreed } else { Deletion::Undecided };
        let mut proposal = replacement.proposal(deletion, soak);
        proposal.id = whole.id;
        let job = self.setup.connection().await?.start(proposal, &accepted).await?;
        self.see_through(job).await
    }

    async fn go_on(&self, job: Job, view: &ClusterView) -> Done {
        if self.consent.dry_run {
            let retirement =
                Replacement::retirement(&self.old, view, &self.setup.policy).map_err(Failure::usage)?;
            return self.show(report::job::page(&job), &[&retirement]).map(|()| Exit::Done);
        }
        if self.setup.policy.read_only.is_some() {
            return Err(Objections::read_only().into());
        }
        output::say(format!("Going on with {}: {}.", report::job::name(&job).to_lowercase(), job.title));
        self.see_through(job).await
    }

    fn show(&self, page: Vec<Block>, plans: &[&Plan]) -> Result<(), Failure> {
        if !self.consent.dry_run {
            output::page_aside(&page);
            return Ok(());
        }
        let show_secrets = self.setup.options.show_secrets;
        match self.setup.options.format() {
            Format::Table => output::page(
                &[page, plans.iter().flat_map(|plan| report::plan::requests(plan, show_secrets)).collect()]
                    .concat(),
            ),
            Format::Markdown => output::page_as(Format::Markdown, &page),
            format => output::object(
                format,
                &plans.iter().map(|plan| report::plan::data(plan, show_secrets)).collect(),
            ),
        }
    }

    /// Returns the risks that are accepted.
    async fn ask(&self, plans: &[&Plan]) -> Result<BTreeSet<Guard>, Failure> {
        if self.consent.yes || plans.iter().any(|plan| plan.is_blocked()) {
            return Ok(self.consent.accepted());
        }
        prompt::confirm(
            plans.iter().flat_map(|plan| plan.risks()).collect(),
            self.old.name(),
            &self.consent.accepted(),
        )
        .await
    }

    async fn see_through(&self, mut job: Job) -> Done {
        self.started.set(job.clone()).ok();
        let (old, new) = (self.old.name(), job.kind.new_pool_name().to_owned());
        let abort = job.id.command("abort");
        let removal =
            format!("If {new} is there, `fleetglass delete-pool {}/{new}` removes it.", self.old.cluster);
        let (is_migration, keeps) = (
            job.is_migration(),
            if job.is_migration() { "keeps both, with the old one restored" } else { "keeps both" },
        );
        if !job.is_retiring() {
            job = self.drive(job, Extent::BeforeWave(Replacement::LAST_WAVE)).await.map_err(|failure| {
                if is_migration {
                    return failure.and(format!(
                        "{old} is still there. The same command goes on, and {abort} restores it. {removal}"
                    ));
                }
                failure.and(format!("{old} is untouched. The same command goes on. {removal}"))
            })?;
            output::say(format!("{new} is healthy."));
        }
        let job = self.retire(job).await.map_err(|failure| {
            Failure::failed(failure).and(format!(
                "{new} is running, and {old} may still be there. The same command goes on, and {abort} {keeps}."
            ))
        })?;
        Ending::of_job(self.setup, &job, self.old.clone()).await?.print(self.setup.options.format())
    }

    async fn retire(&self, job: Job) -> Result<Job, Failure> {
        let is_reviewed =
            self.consent.saved.is_none() && !job.is_retiring() && self.review_deletion(&job).await?;
        if !is_reviewed && let Ok(approval) = job.approval(self.setup.clock.now()) {
            self.setup.records().request(&job.id, approval).await?;
        }
        self.drive(job, if self.consent.no_wait { Extent::UntilAllIsSent } else { Extent::ToTheEnd }).await
    }

    /// It is reviewed afresh, now that the new pool is there. Returns whether there was a pool to delete.
    async fn review_deletion(&self, job: &Job) -> Result<bool, Failure> {
        let connection = self.setup.connection().await?;
        let required =
            if job.is_migration() { RequiredData::workloads(WorkloadNeed::ToPlan) } else { POOL_IS_DELETED };
        let view = add_required(self.setup, connection.view(&self.old.cluster).await?, required).await?;
        if view.cluster.pool(self.old.name()).is_none() {
            return Ok(false);
        }
        let plan = Replacement::retirement(&self.old, &view, &self.setup.policy).map_err(Failure::usage)?;
        if !self.consent.yes {
            output::page_aside(&report::plan::page(&plan));
        }
        let accepted = self.ask(&[&plan]).await?;
        let refused = refusal(&plan, &accepted);
        connection.agree_to_retirement(&job.id, plan.confirm(&accepted).map_err(|_| refused)?, view).await?;
        Ok(true)
    }

    async fn drive(&self, job: Job, extent: Extent) -> Result<Job, Failure> {
        // --yes speaks only for what a reviewer has seen.
        let accept = if self.consent.saved.is_some() { BTreeSet::new() } else { self.consent.accepted() };
        let job = drive_quietly(self.setup, job, &Orders { extent, accept, ..Orders::default() }).await?;
        match job.status {
            Status::Done if job.is_skipped(&self.old) => Err(Failure::failed(format!(
                "Someone has skipped {}, so it was not replaced.",
                self.old.short()
            ))),
            Status::Done | Status::Parked(_) => Ok(job),
            _ => Err(Failure::failed(report::job::standing(&job))),
        }
    }
}
