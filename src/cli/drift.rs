//! `drift`, `diff`, `snapshot` and `export`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::exit::{Done, Exit, Failure};
use super::output::{self, Format};
use super::reading::{exit_for, require_something};
use super::setup::Setup;
use crate::connection::{Depth, Reach, Topic};
use crate::drift::export::{self, Body, Export, Style};
use crate::drift::{self, Difference, Drift, Kind, Reason, Sources};
use crate::files::private;
use crate::fleet::{IdQuery, Snapshot};
use crate::report::Column;
use crate::text::{self, count};
use crate::{report, saved};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Compare the fleet with declared state; exits with 3 if it differs
    #[command(
        after_help = "Examples:\n  fleetglass drift --against terraform.tfstate --against manifests/\n  terraform show -json | fleetglass drift --against -"
    )]
    Drift {
        /// Also show what is expected to differ, and what the config ignores
        #[arg(long)]
        all: bool,
        /// List what the sources hold that is not compared, and compare nothing
        #[arg(long)]
        coverage: bool,
        /// Also compare with the live objects of the Config Connector in this cluster
        #[arg(long, value_name = "ID")]
        connector: Vec<IdQuery>,
        /// Name who set each field, from the audit log
        #[arg(long)]
        who: bool,
    },
    /// Show where two clusters, or two pools, differ; exits with 3 if they do
    #[command(after_help = "Example:\n  fleetglass diff checkout-eu/web checkout-us/web")]
    Diff {
        /// One cluster or pool
        a: IdQuery,
        /// Another
        b: IdQuery,
    },
    /// Save the fleet, without secrets, for --from and --against
    #[command(after_help = "Example:\n  fleetglass snapshot monday.json")]
    Snapshot {
        /// Where to save it [default: standard output]
        file: Option<PathBuf>,
    },
    /// Print a cluster or pool as Terraform code with an import block, or as a manifest
    #[command(after_help = "Example:\n  fleetglass export checkout-eu/untrusted --as terraform")]
    Export {
        /// The cluster or pool
        id: IdQuery,
        /// What to write
        #[arg(long = "as", value_name = "TOOL")]
        style: Style,
    },
}

pub async fn run(setup: &Setup, command: Command) -> Done {
    let exit_if = |whole: bool, exit: Exit| Ok(if whole { exit } else { Exit::Partial });
    match command {
        Command::Drift { all, coverage, connector, who } => {
            for query in &connector {
                read_connector(setup, query).await?;
            }
            compare(setup, all, coverage, who).await
        }
        Command::Diff { a, b } => {
            let ((left, first), (right, second)) =
                (setup.lookup(&a, Depth::Sizes).await?, setup.lookup(&b, Depth::Sizes).await?);
            let rows = drift::contrast(&left, &right).map_err(Failure::usage)?;
            output::rows(
                setup.options.format(),
                &report::drift::contrast(&left.id(), &right.id()),
                &rows,
                setup.clock.now(),
            )?;
            exit_if(first && second, if rows.is_empty() { Exit::Done } else { Exit::Findings })
        }
        Command::Snapshot { file } => {
            snapshot(setup, file.as_deref().filter(|file| *file != Path::new("-"))).await
        }
        Command::Export { id, style } => {
            let (resource, certain) = setup.lookup(&id, Depth::Sizes).await?;
            print_export(&export::export(&resource, style).map_err(Failure::failed)?)?;
            exit_if(certain, Exit::Done)
        }
    }
}

/// The remarks go to both streams, since the export is usually redirected to a file.
fn print_export(export: &Export) -> Result<(), Failure> {
    let body = match &export.body {
        Body::Code(code) => code.clone(),
        Body::Manifest(manifest) => report::formats::yaml(manifest).map_err(Failure::failed)?,
    };
    let remarks = export.remarks();
    let comments: String = remarks.iter().map(|remark| format!("# {remark}\n")).collect();
    output::print(&format!("{body}{}{comments}", if remarks.is_empty() { "" } else { "\n" }))?;
    remarks.iter().for_each(output::say);
    Ok(())
}

async fn read_connector(setup: &Setup, query: &IdQuery) -> Result<(), Failure> {
    if setup.is_saved() {
        return Err(Failure::usage(
            "A saved fleet's clusters are never dialled, so --connector can't be used.",
        ));
    }
    let (resource, _) = setup.lookup(query, Depth::Sizes).await?;
    let objects = setup.connection().await?.connector_objects(&resource).await?;
    setup.live_objects().set(resource.cluster.id.clone(), Ok(objects));
    Ok(())
}

async fn compare(setup: &Setup, all: bool, coverage: bool, who: bool) -> Done {
    let (sources, format) = (setup.sources()?, setup.options.format());
    if sources.is_empty() && setup.config.drift.siblings.is_empty() && !setup.options.kubelets {
        return Err(Failure::usage(
            "Nothing to compare with. Pass --against with a Terraform state or plan, manifests, a baseline or a snapshot.",
        ));
    } else if coverage {
        return show_coverage(setup, &sources);
    }
    // Of all that is inside a cluster, only its kubelets can drift.
    let (snapshot, filter) = match setup.options.kubelets {
        true => setup.fleet_with_workloads(Depth::Sizes, Reach::Rows).await?,
        false => setup.fleet(Depth::Sizes).await?,
    };
    let drift = Drift::new(&snapshot, &sources, &setup.config.drift);
    let everything = report::drift::selected(&drift, &snapshot, &filter, true);
    if everything.is_empty()
        && !filter.is_empty()
        && !snapshot.is_partial()
        && !snapshot.resources().any(|one| filter.matches(&one))
    {
        return Err(Failure::usage("The filter selects nothing, so nothing was compared."));
    }
    let shown: Vec<Difference> =
        everything.iter().filter(|d| all || d.kind != Kind::Expected).copied().cloned().collect();
    if format != Format::Table || !shown.is_empty() {
        output::rows(format, &columns(setup, &snapshot, &shown, who).await?, &shown, setup.clock.now())?;
    }
    for rule in sources.idle_rules(&snapshot) {
        output::say(format!("This rule selects nothing: {rule}."));
    }
    sources.unread.iter().for_each(output::warn);
    let skipped = sources.declared.iter().flat_map(|one| &one.uncompared);
    let unknown: BTreeSet<String> = skipped
        .filter(|one| one.reason == Reason::Unknown)
        .map(|one| text::excerpt(&one.attribute))
        .collect();
    if !unknown.is_empty() {
        output::say(format!("Unknown to fleetglass, and not compared: {}.", text::join(unknown, ", ")));
    }
    let of = |kind| everything.iter().filter(|d| d.kind == kind).count();
    let kinds = [Kind::Changed, Kind::Missing, Kind::Unmanaged, Kind::Unknown, Kind::Expected]
        .map(|kind| format!("{} {kind}", of(kind)));
    let partial = snapshot.is_partial() || of(Kind::Unknown) > 0;
    output::say(format!(
        "{}.{}",
        kinds.join(", "),
        if partial { " Not everything could be compared." } else { "" }
    ));
    Ok(match shown.iter().any(Difference::is_drift) {
        _ if partial => Exit::Partial,
        true => Exit::Findings,
        false => Exit::Done,
    })
}

async fn columns(
    setup: &Setup,
    snapshot: &Snapshot,
    rows: &[Difference],
    who: bool,
) -> Result<Vec<Column<Difference>>, Failure> {
    if !who {
        return Ok(report::drift::columns());
    }
    let (mut snapshot, fields) = (snapshot.clone(), rows.iter().filter(|row| row.field.is_some()));
    setup
        .study(&mut snapshot, fields.filter_map(|row| Some(Topic::audit(&row.id.as_ref()?.cluster.project))))
        .await?;
    Ok(report::who::drift(&snapshot))
}

fn show_coverage(setup: &Setup, sources: &Sources) -> Done {
    let rows = sources.declared.iter().flat_map(|one| {
        one.uncompared
            .iter()
            .map(|skipped| [one.source.clone(), skipped.attribute.clone(), skipped.reason.to_string()])
    });
    let rows: Vec<_> = rows.collect::<BTreeSet<_>>().into_iter().collect();
    output::rows(setup.options.format(), &report::drift::coverage(), &rows, setup.clock.now())?;
    let compared: usize = sources.declared.iter().map(|one| one.compared()).sum();
    output::say(format!(
        "{} compared, and {} not.",
        count(compared, "field"),
        text::count(rows.len(), "attribute")
    ));
    sources.unread.iter().for_each(output::warn);
    Ok(if sources.unread.is_empty() { Exit::Done } else { Exit::Partial })
}

/// Only an earlier snapshot or an empty file may be written over, since a slip could name a Terraform state.
fn require_replaceable(file: &Path) -> Result<(), Failure> {
    let is_snapshot = || {
        std::fs::read(file)
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .is_some_and(|document| saved::is_snapshot(&document))
    };
    if file.metadata().is_ok_and(|found| found.len() > 0 || !found.is_file()) && !is_snapshot() {
        return Err(Failure::failed(format!(
            "{} is there already and is not a snapshot, so it was left alone. Choose another name.",
            file.display()
        )));
    }
    Ok(())
}

async fn snapshot(setup: &Setup, file: Option<&Path>) -> Done {
    file.map_or(Ok(()), require_replaceable)?;
    let (snapshot, filter) = setup.fleet(Depth::Sizes).await?;
    if !filter.is_empty() {
        return Err(Failure::usage(
            "A snapshot holds whole projects, so --filter would be ignored. Use --project.",
        ));
    }
    require_something(&snapshot)?;
    let text =
        report::formats::json(&saved::to_snapshot(&snapshot, setup.clock.now())).map_err(Failure::failed)?;
    match file {
        None => output::print(&text)?,
        Some(file) => private::replace(file, text.as_bytes(), private::Durability::Synced)
            .map_err(|error| Failure::failed(format!("Can't write {}: {error}.", file.display())))?,
    }
    Ok(exit_for(&snapshot))
}
