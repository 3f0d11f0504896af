//! `drift`, `diff`, `snapshot` and `export`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::exit::{Done, Exit, Failure};
use super::files;
use super::output::{self, Format};
use super::reading::{exit_for, gaps, require_something};
use super::setup::Setup;
use crate::connection::{Depth, Reach, Topic};
use crate::drift::export::{self, Body, Export, Style};
use crate::drift::{self, Difference, Drift, Kind, Reason, Sources};
use crate::fleet::{IdQuery, Size, Snapshot};
use crate::report::evidence::{Case, Evidence};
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
        /// Below the table, give the lines that would make Terraform or Config Connector declare what is live
        #[arg(long)]
        lines: bool,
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
        Command::Drift { all, coverage, connector, who, lines } => {
            for query in &connector {
                read_connector(setup, query).await?;
            }
            compare(setup, Wanted { all, coverage, who, lines }).await
        }
        Command::Diff { a, b } => {
            let ((left, first), (right, second)) =
                (setup.lookup(&a, Depth::Sizes).await?, setup.lookup(&b, Depth::Sizes).await?);
            let rows = drift::contrast(&left, &right, setup.options.show_secrets).map_err(Failure::usage)?;
            output::rows(
                setup.options.format(),
                &report::drift::contrast(&left.id(), &right.id()),
                &rows,
                setup.clock.now(),
            )?;
            let has_sizes = [&left, &right]
                .iter()
                .flat_map(|side| side.own_pools())
                .all(|pool| pool.size != Size::Unknown);
            if !has_sizes {
                output::warn("A size could not be read, so the sizes were not compared.");
            }
            exit_if(first && second && has_sizes, if rows.is_empty() { Exit::Done } else { Exit::Findings })
        }
        Command::Snapshot { file } => {
            snapshot(setup, file.as_deref().filter(|file| *file != Path::new("-"))).await
        }
        Command::Export { id, style } => {
            let (resource, certain) = setup.lookup(&id, Depth::Sizes).await?;
            print_export(
                &export::export(&resource, style, setup.options.show_secrets).map_err(Failure::failed)?,
            )?;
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

#[derive(Clone, Copy)]
struct Wanted {
    all: bool,
    coverage: bool,
    who: bool,
    lines: bool,
}

async fn compare(setup: &Setup, wanted: Wanted) -> Done {
    let (sources, Wanted { all, coverage, .. }) = (setup.sources()?, wanted);
    if sources.is_empty() && setup.config.drift.siblings.is_empty() && !setup.options.kubelets {
        return Err(Failure::usage(
            "Nothing to compare with. Pass --against with a Terraform state or plan, manifests, a baseline or a snapshot.",
        ));
    } else if coverage {
        return show_coverage(setup, &sources);
    }
    // Of all that is inside a cluster, only its kubelets can drift.
    let (mut snapshot, filter) = match setup.options.kubelets {
        true => setup.fleet_with_workloads(Depth::Sizes, Reach::Rows).await?,
        false => setup.fleet(Depth::Sizes).await?,
    };
    let drift = Drift::new(&snapshot, &sources, &setup.config.drift);
    let everything = report::drift::selected(&drift, &snapshot, &filter, true);
    if everything.iter().all(|d| d.is_about_source())
        && drift.unread == 0
        && !filter.is_empty()
        && !snapshot.is_partial()
        && !snapshot.resources().any(|one| filter.matches(&one))
    {
        return Err(Failure::usage("The filter selects nothing, so nothing was compared."));
    }
    let shown: Vec<Difference> = everything
        .iter()
        .filter(|d| all || d.kind != Kind::Expected)
        .map(|d| d.with_secrets(setup.options.show_secrets))
        .collect();
    let knows_who = !wanted.who || read_audit_logs(setup, &mut snapshot, &shown).await?;
    let partial = snapshot.is_partial() || everything.iter().any(|d| d.is_undecided());
    let summary = tally(&everything, partial);
    print(setup, &snapshot, &shown, &summary, wanted)?;
    everything.iter().filter(|d| d.is_about_source()).for_each(|d| output::warn(&d.note));
    let skipped = sources.declared.iter().flat_map(|one| &one.uncompared);
    let unknown: BTreeSet<String> = skipped
        .filter(|one| one.reason == Reason::Unknown)
        .map(|one| text::excerpt(&one.attribute))
        .collect();
    if !unknown.is_empty() {
        output::say(format!("Unknown to fleetglass, and not compared: {}.", text::join(unknown, ", ")));
    }
    output::say(summary);
    Ok(match shown.iter().any(Difference::is_drift) {
        _ if partial || !knows_who => Exit::Partial,
        true => Exit::Findings,
        false => Exit::Done,
    })
}

fn tally(differences: &[&Difference], partial: bool) -> String {
    let of = |kind| differences.iter().filter(|d| d.kind == kind).count();
    let kinds =
        [Kind::Changed, Kind::Missing, Kind::Unmanaged, Kind::Unknown, Kind::Uncompared, Kind::Expected];
    let kinds = kinds.into_iter().filter(|kind| *kind != Kind::Uncompared || of(*kind) > 0);
    let kinds = kinds.map(|kind| format!("{} {kind}", of(kind)));
    format!("{}.{}", text::join(kinds, ", "), if partial { " Not everything could be compared." } else { "" })
}

fn print(
    setup: &Setup,
    snapshot: &Snapshot,
    rows: &[Difference],
    summary: &str,
    wanted: Wanted,
) -> Result<(), Failure> {
    let format = setup.options.format();
    if format.is_evidence() || format == Format::Markdown {
        let cases = rows.iter().map(|row| Case::of_difference(row, row.amendment(snapshot))).collect();
        let (mut gaps, is_clean) = (gaps(snapshot), rows.iter().all(|row| row.kind == Kind::Expected));
        gaps.extend(report::cloud::unread(snapshot).into_iter().map(|(_, why)| why));
        let passed = Vec::from_iter((is_clean && gaps.is_empty()).then(|| "fleet".into()));
        return output::evidence(
            format,
            &Evidence { command: "drift", summary: summary.into(), cases, passed, gaps },
        );
    }
    if format == Format::Table && rows.is_empty() {
        return Ok(());
    }
    let mut columns = if wanted.who { report::who::drift(snapshot) } else { report::drift::columns() };
    columns.push(report::drift::owner(snapshot));
    output::rows(format, &columns, rows, setup.clock.now())?;
    if wanted.lines && format == Format::Table {
        output::print("\n")?;
        output::page(&report::drift::amendments(rows, snapshot))?;
    }
    Ok(())
}

/// Reads the audit log of each project that has a row for a field. Returns whether all of them could be read.
async fn read_audit_logs(
    setup: &Setup,
    snapshot: &mut Snapshot,
    rows: &[Difference],
) -> Result<bool, Failure> {
    let resources = rows.iter().filter(|row| row.field.is_some()).filter_map(|row| row.id.as_ref());
    setup.study(snapshot, resources.map(|id| Topic::audit(&id.cluster.project))).await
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

async fn snapshot(setup: &Setup, file: Option<&Path>) -> Done {
    file.map_or(Ok(()), |file| files::require_replaceable(file, "snapshot", saved::is_snapshot))?;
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
        Some(file) => files::write(file, &text)?,
    }
    Ok(exit_for(&snapshot))
}
