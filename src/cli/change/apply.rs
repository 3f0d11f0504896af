//! `apply`: sends a saved plan, if it still holds.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::args::{Consent, guard};
use super::preparing::{load_sources, require_consent, require_no_filter};
use super::{replace, rollout, single};
use crate::change::Guard;
use crate::cli::exit::{Done, Exit, Failure};
use crate::cli::options::Options;
use crate::cli::setup::Setup;
use crate::cli::{history, output};
use crate::connection::NotFirst;
use crate::files::{documents, limited};
use crate::fleet::ResourceId;
use crate::job::{Asked, SavedPlan, Substitution};
use crate::text;

/// In bytes. A step takes about a thousand.
const LARGEST_PLAN: u64 = 128 << 20;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  fleetglass resize checkout-eu/web --per-zone 3 --save-plan web.json\n  fleetglass apply web.json"
)]
pub struct Arguments {
    /// What --save-plan wrote; - is standard input
    file: PathBuf,
    /// Show it, check that it still holds, and send nothing
    #[arg(long)]
    dry_run: bool,
    /// Don't ask for confirmation; each risk still needs --accept
    #[arg(long, short)]
    yes: bool,
    /// Accept a risk that the file shows, by its id, such as big-shrink
    #[arg(long, value_name = "GUARD", value_delimiter = ',', value_parser = guard)]
    accept: Vec<Guard>,
    /// Return once GKE has the last request; a rollout or a drain is only stored
    #[arg(long)]
    no_wait: bool,
    /// Let the plan's gate command run here; it must be the identical command
    #[arg(long, value_name = "CMD")]
    gate_command: Vec<String>,
}

fn read(file: &Path) -> Result<SavedPlan, Failure> {
    let unusable = |why: String| {
        Failure::failed(format!("Can't apply {}: {}.", documents::name(file), text::hearsay(&why)))
    };
    let text = limited::read_up_to(file, LARGEST_PLAN).map_err(|error| unusable(error.to_string()))?;
    let document: Value = serde_json::from_str(&text)
        .map_err(|error| unusable(documents::Malformed::from(error).to_string()))?;
    if !SavedPlan::recognises(&document) {
        return Err(unusable("it is not a plan that --save-plan wrote".into()));
    }
    SavedPlan::read(document).map_err(|why| unusable(why.to_string()))
}

fn not_first(why: NotFirst) -> Failure {
    if why.is_certain() {
        Exit::Refused.because(format!("{why} Nothing was sent."))
    } else {
        Failure::failed(why)
    }
}

pub async fn run(
    mut options: Options,
    Arguments { file, dry_run, yes, accept, no_wait, gate_command }: Arguments,
) -> Done {
    let plan = read(&file)?;
    options.reason = options.reason.or(plan.reason.clone());
    let setup = Setup::new(if plan.workloads { options.with_workloads() } else { options }).await?;
    let consent =
        Consent { dry_run, save_plan: None, saved: Some(plan.clone().into()), yes, accept, no_wait };
    require_consent(&consent)?;
    require_no_filter(&setup)?;
    if setup.policy.read_only.is_some() && (setup.is_saved() || !dry_run) {
        return Err(Exit::Refused.because("Refused by read-only. Nothing was sent."));
    }
    // Another context may have another journal, which wouldn't know that the plan was applied.
    if let Some(context) = plan.context.as_deref().filter(|context| setup.context_name() != Some(context)) {
        return Err(Exit::Refused.because(format!(
            "Refused by context: the plan was made in the context {context}. Nothing was sent. Apply it with --context {context}."
        )));
    }
    load_sources(&setup)?;
    let records = setup.records();
    let _reservation = if dry_run { None } else { Some(records.reserve(&plan).await.map_err(not_first)?) };
    if !dry_run {
        history::settle(&setup).await;
    }
    records.require_unapplied(&plan).await.map_err(not_first)?;
    output::say(format!("Plan {}, saved by {} at {}.", plan.id, plan.saved_by, text::minute(plan.saved_at)));
    Box::pin(plan_again(&setup, plan.asked, &consent, &gate_command)).await
}

async fn plan_again(setup: &Setup, asked: Asked, consent: &Consent, gate_commands: &[String]) -> Done {
    let connection = setup.connection().await?;
    let view_of = async |id: &ResourceId| {
        connection.view(&id.cluster).await.map_err(|problem| consent.unreadable(problem))
    };
    match asked {
        Asked::Change { resource, change } => {
            single::carry_out(setup, &resource, &change, view_of(&resource).await?, consent).await
        }
        Asked::Undo(id) => {
            let (resource, change) = connection.inverse(Some(id.as_str())).await.map_err(Failure::failed)?;
            single::carry_out(setup, &resource, &change, view_of(&resource).await?, consent).await
        }
        Asked::Replace { old, name, edits, soak_seconds } => {
            let view = view_of(&old).await?;
            replace::begin(setup, Substitution { old, name: Some(name), edits }, soak_seconds, view, consent)
                .await
        }
        Asked::Rollout { goal, resources, pace, gate } => {
            rollout::apply(setup, goal, resources, (pace, gate), consent, gate_commands).await
        }
    }
}
