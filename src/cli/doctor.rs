//! `doctor`: whether fleetglass can work here, and the fix for each thing that stops it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use serde_json::json;

use super::exit::{Done, Exit, Failure};
use super::options::Options;
use super::output::{self, Format};
use super::setup::Setup;
use crate::connection::{Connection, Depth, Probe};
use crate::fleet::{Cause, Cluster, ClusterView, Problem, Project, ProjectId};
use crate::report::{Block, Cell, Column, Tone};
use crate::text::{self, count};

/// Each with a predefined role that has it. All but the last are for viewing.
pub const PERMISSIONS: [(&str, &str); 7] = [
    ("container.clusters.list", "roles/container.clusterViewer"),
    ("container.clusters.get", "roles/container.clusterViewer"),
    ("container.operations.list", "roles/container.viewer"),
    ("container.operations.get", "roles/container.viewer"),
    ("compute.instanceGroupManagers.list", "roles/compute.viewer"),
    ("compute.instanceGroupManagers.get", "roles/compute.viewer"),
    (TO_CHANGE, "roles/container.clusterAdmin"),
];
/// What each optional source is for, the role that has it, and its permissions.
const OPTIONAL: [(&str, &str, &[&str]); 4] = [
    (
        "checks on workloads, and changes that can hurt Pods",
        "roles/container.viewer",
        &["container.nodes.list", "container.pods.list", "container.podDisruptionBudgets.list"],
    ),
    ("callers and the autoscaler's reasons", "roles/logging.viewer", &["logging.logEntries.list"]),
    (
        "quotas, machine types and costs",
        "roles/compute.viewer",
        &["compute.regions.get", "compute.projects.get", "compute.machineTypes.list"],
    ),
    (
        "deprecation insights",
        "roles/recommender.containerDiagnosisViewer",
        &["recommender.containerDiagnosisInsights.list"],
    ),
];
/// The same for changes to nodes.
const ON_NODES: [(&str, &str, &[&str]); 2] = [
    ("cordons and drains", "roles/container.developer", &["container.nodes.update", "container.pods.evict"]),
    ("remove-node", "roles/compute.instanceAdmin.v1", &["compute.instanceGroupManagers.update"]),
];
const CLUSTERS_AT_ONCE: usize = 8;
const TO_CHANGE: &str = "container.clusters.update";

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Status {
    Ok,
    /// Viewing works, but something else won't, or could not be told.
    Warning,
    Failed,
}

struct Check {
    /// `setup`, or a project.
    subject: String,
    name: &'static str,
    status: Status,
    detail: String,
    fix: String,
}

struct Examiner<'a> {
    connection: &'a Connection,
    /// As IAM writes it.
    member: String,
    read_only: bool,
    looks_inside: bool,
}

fn setup_check(name: &'static str, status: Status, detail: impl ToString, fix: impl ToString) -> Check {
    Check { subject: "setup".into(), name, status, detail: detail.to_string(), fix: fix.to_string() }
}

fn failed(name: &'static str, problem: &Problem) -> Check {
    setup_check(name, Status::Failed, &problem.message, &problem.remedy)
}

impl Examiner<'_> {
    fn grant(&self, project: &ProjectId, role: &str) -> String {
        let words = [
            "gcloud",
            "projects",
            "add-iam-policy-binding",
            project.as_str(),
            "--member",
            &self.member,
            "--role",
            role,
        ];
        format!("Have an owner run `{}`.", text::command_line(words))
    }

    fn api(
        &self,
        project: &ProjectId,
        name: &'static str,
        role: &str,
        problem: Option<&Problem>,
        fine: String,
    ) -> Check {
        match problem {
            None => setup_check(name, Status::Ok, fine, ""),
            Some(problem) if problem.cause == Cause::Permission => {
                setup_check(name, Status::Failed, &problem.message, self.grant(project, role))
            }
            Some(problem) => failed(name, problem),
        }
    }

    /// `denied` are the roles that a failed read has already asked for.
    fn permissions(
        &self,
        project: &ProjectId,
        held: Result<Vec<String>, Problem>,
        denied: &[Check],
    ) -> Vec<Check> {
        let held = match held {
            Ok(held) => held,
            Err(problem) => {
                return vec![Check { status: Status::Warning, ..failed("permissions", &problem) }];
            }
        };
        let lacking = PERMISSIONS.iter().filter(|(name, _)| {
            let needed = !self.read_only || *name != TO_CHANGE;
            needed && !held.iter().any(|own| own == name)
        });
        let lacking: Vec<_> = lacking.collect();
        let of_role = |group: &[&(&str, &str)]| {
            let (names, fix) =
                (text::join(group.iter().map(|(name, _)| name), ", "), self.grant(project, group[0].1));
            match group[0].0 {
                TO_CHANGE => setup_check(
                    "permissions",
                    Status::Warning,
                    format!(
                        "You can't make changes: you lack {names}. A change that can hurt Pods also needs roles/container.viewer."
                    ),
                    fix,
                ),
                _ => setup_check("permissions", Status::Failed, format!("You lack {names}."), fix),
            }
        };
        match lacking.is_empty() {
            true => vec![setup_check(
                "permissions",
                Status::Ok,
                if self.read_only { "You can view." } else { "You can view and change." },
                "",
            )],
            false => lacking
                .chunk_by(|a, b| a.1 == b.1)
                .map(of_role)
                .filter(|check| denied.iter().all(|other| other.fix != check.fix))
                .collect(),
        }
    }

    fn features(&self) -> impl Iterator<Item = (&'static str, &'static str, &'static [&'static str])> {
        OPTIONAL.into_iter().chain(ON_NODES.into_iter().filter(|_| self.looks_inside && !self.read_only))
    }

    /// All else works without them.
    fn missing_features(&self, project: &ProjectId, held: &[String]) -> Vec<Check> {
        let check = |(what, role, needed): (&str, &str, &[&str])| {
            let lacking = text::join(needed.iter().filter(|name| !held.iter().any(|own| own == *name)), ", ");
            let detail = format!("For {what}, you lack {lacking}.");
            (!lacking.is_empty())
                .then(|| setup_check("features", Status::Warning, detail, self.grant(project, role)))
        };
        self.features().filter_map(check).collect()
    }

    /// Many clusters are private, so one that can't be read is only a warning. A route to another cluster is a mistake.
    async fn workloads(&self, view: ClusterView) -> Check {
        match self.connection.probe_inside(&view).await {
            Ok(host) => setup_check(
                "workloads",
                Status::Ok,
                format!("{} answers at {host}.", view.cluster.id.name),
                "",
            ),
            Err(problem) if problem.cause == Cause::WrongCluster => failed("workloads", &problem),
            Err(problem) => Check { status: Status::Warning, ..failed("workloads", &problem) },
        }
    }

    async fn project(&self, project: &Arc<Project>) -> Vec<Check> {
        let optional = self.features().flat_map(|(.., needed)| needed.iter().copied());
        let (id, names) =
            (&project.id, PERMISSIONS.iter().map(|(name, _)| *name).chain(optional).collect::<Vec<_>>());
        let unlisted = project.failure.as_ref().or(project.gaps.first().filter(|_| project.hides_clusters));
        let mut checks = vec![self.api(
            id,
            "clusters",
            PERMISSIONS[0].1,
            unlisted,
            format!("{}.", count(project.clusters.len(), "cluster")),
        )];
        // Any other failure would only be said again for each.
        if project
            .failure
            .as_ref()
            .is_none_or(|problem| matches!(problem.cause, Cause::Permission | Cause::ApiOff))
        {
            let Probe { operations, compute, permissions: held } = self.connection.probe(id, &names).await;
            if operations.as_ref().is_none_or(|problem| problem.cause != Cause::ApiOff) {
                checks.push(self.api(
                    id,
                    "operations",
                    PERMISSIONS[2].1,
                    operations.as_ref(),
                    "Readable.".into(),
                ));
            }
            checks.push(self.api(id, "sizes", PERMISSIONS[4].1, compute.as_ref(), "Readable.".into()));
            let missing = held
                .iter()
                .filter(|_| project.failure.is_none())
                .flat_map(|held| self.missing_features(id, held))
                .collect::<Vec<_>>();
            checks.extend(self.permissions(id, held, &checks));
            checks.extend(missing);
        }
        let views = futures::stream::iter(project.views().filter(|_| self.looks_inside));
        checks.extend(
            views.map(|view| self.workloads(view)).buffered(CLUSTERS_AT_ONCE).collect::<Vec<_>>().await,
        );
        checks.into_iter().map(|check| Check { subject: id.to_string(), ..check }).collect()
    }
}

/// Stops at a failure that leaves nothing more to be learnt.
async fn examine(options: Options, checks: &mut Vec<Check>) -> Result<(), Check> {
    let stop = |name| move |failure: Failure| setup_check(name, Status::Failed, failure, "");
    let setup = Setup::new(options).await.map_err(stop("config"))?;
    checks.push(match setup.config.path() {
        Some(path) => setup_check("config", Status::Ok, path.display(), ""),
        None => setup_check(
            "config",
            Status::Ok,
            "None, so the defaults apply. `fleetglass config init` writes one.",
            "",
        ),
    });
    let connection = setup.connection().await.map_err(stop("credentials"))?;
    let identity = connection.identify().await.map_err(|problem| failed("credentials", &problem))?;
    checks.push(setup_check("credentials", Status::Ok, format!("From {}.", identity.origin), ""));

    let email = identity.email;
    checks.push(match &email {
        Some(email) => setup_check("identity", Status::Ok, email, ""),
        None => setup_check(
            "identity",
            Status::Warning,
            "Google doesn't say whose token this is.",
            "Put your address for EMAIL in any fix below.",
        ),
    });
    let email = email.unwrap_or("EMAIL".into());
    let member = format!(
        "{}:{email}",
        if email.ends_with(".gserviceaccount.com") { "serviceAccount" } else { "user" }
    );

    let snapshot = connection.read_fleet(setup.scope().map_err(stop("projects"))?, Depth::Sizes).await;
    if let Some(problem) = snapshot.problems().find(|problem| problem.cause == Cause::Login) {
        checks.retain(|check| check.name == "config");
        return Err(failed("credentials", problem));
    }
    checks.push(
        match (
            snapshot.problems().find(|problem| problem.cause == Cause::QuotaProject),
            identity.quota_project,
        ) {
            (Some(problem), _) => failed("quota project", problem),
            (None, Some(project)) => setup_check("quota project", Status::Ok, project, ""),
            (None, None) => setup_check("quota project", Status::Ok, "None is set, so Google chooses.", ""),
        },
    );
    let projects: Vec<_> = snapshot.projects.values().filter(|project| !project.has_no_gke()).collect();
    checks.extend(snapshot.gaps.iter().map(|gap| failed("projects", gap)));
    let found = format!("{} with GKE, of {}.", projects.len(), count(snapshot.projects.len(), "project"));
    checks.extend(match projects.is_empty() {
        true => Some(setup_check(
            "projects",
            Status::Failed,
            found,
            "Check --project, --folder or --organization.",
        )),
        false => {
            (projects.len() < snapshot.projects.len()).then(|| setup_check("projects", Status::Ok, found, ""))
        }
    });
    checks.extend(protection(connection, &projects).await);
    checks.extend(shared_state(&setup).await);
    match setup.sources() {
        Ok(sources) if sources.is_empty() => {}
        Ok(sources) if !sources.unread.is_empty() => {
            checks.extend(sources.unread.iter().map(|unread| stop("drift sources")(Failure::failed(unread))))
        }
        Ok(sources) => checks.push(setup_check(
            "drift sources",
            Status::Ok,
            format!("They load, and declare {}.", count(sources.declared.len(), "resource")),
            "",
        )),
        Err(failure) => checks.push(stop("drift sources")(failure)),
    }
    checks.push(match connection.probe_prices().await {
        None => setup_check("prices", Status::Ok, "The Billing Catalog is readable.", ""),
        Some(problem) => Check { status: Status::Warning, ..failed("prices", &problem) },
    });
    let examiner = Examiner {
        connection,
        member,
        read_only: setup.policy.read_only.is_some(),
        looks_inside: setup.checks_workloads(),
    };
    let each = futures::stream::iter(projects).map(|project| examiner.project(project));
    checks.extend(each.buffered(connection.probes_at_once()).concat().await);
    Ok(())
}

/// Returns a check for each entry under `[protected]` that matches nothing.
async fn protection(connection: &Connection, projects: &[&Arc<Project>]) -> Vec<Check> {
    let known: Vec<&Cluster> =
        projects.iter().flat_map(|project| &project.clusters).map(|one| &**one).collect();
    let unmatched = connection.unmatched_protection(&known, Duration::MAX).await;
    let among = if unmatched.is_certain { "" } else { " that could be read" };
    let check = |entry: &String| {
        let detail = format!("Under [protected], {entry} matches no cluster or pool{among}.");
        setup_check(
            "protected",
            Status::Warning,
            detail,
            "Correct it in the config. `fleetglass get clusters` lists the ids.",
        )
    };
    unmatched.entries.iter().map(check).collect()
}

/// It writes nothing, so it can't tell whether a change could be journalled.
async fn shared_state(setup: &Setup) -> Option<Check> {
    let records = Some(setup.records()).filter(|records| records.is_shared())?;
    let place = records.journal_path().display().to_string();
    Some(match records.history().await {
        Ok(_) => setup_check(
            "shared state",
            Status::Ok,
            format!("{place} is readable. Changes need roles/storage.objectUser."),
            "",
        ),
        Err(why) => setup_check("shared state", Status::Failed, why.to_string(), ""),
    })
}

fn page(checks: &[Check]) -> Vec<Block> {
    let mut page = Vec::new();
    for group in checks.chunk_by(|a, b| a.subject == b.subject) {
        page.push(Block::heading(&group[0].subject));
        for check in group {
            let mark = match check.status {
                Status::Ok => Tone::Good.of("✔"),
                Status::Warning => Tone::Warn.of("▲"),
                Status::Failed => Tone::Bad.of("✖"),
            };
            page.push(Block::Item(
                mark.tone.of(format!("{} {:13}", mark.text, check.name)),
                Cell::plain(&check.detail),
            ));
            page.extend(
                (!check.fix.is_empty())
                    .then(|| Block::Verbatim(Tone::Strong.of(format!("   Fix: {}", check.fix)))),
            );
        }
    }
    page
}

pub async fn run(options: Options) -> Done {
    if !options.from.is_empty() {
        return Err(Failure::usage("A saved fleet needs no access, so there is nothing to check."));
    }
    let (format, mut checks) = (options.format(), Vec::new());
    let stopped = examine(options, &mut checks).await.err();
    checks.extend(stopped);
    let columns = [
        Column::new("subject", "SUBJECT", 0, |c: &Check| json!(c.subject)),
        Column::new("check", "CHECK", 0, |c: &Check| json!(c.name)),
        Column::new("status", "STATUS", 0, |c: &Check| json!(c.status.to_string())),
        Column::new("detail", "DETAIL", 0, |c: &Check| json!(c.detail)),
        Column::new("fix", "FIX", 0, |c: &Check| json!(Some(&c.fix).filter(|fix| !fix.is_empty()))),
    ];
    match format {
        Format::Table => output::page(&page(&checks))?,
        _ => output::rows(format, &columns, &checks, jiff::Timestamp::now())?,
    }
    let failing: BTreeSet<_> = checks
        .iter()
        .filter(|check| check.status == Status::Failed)
        .map(|check| (&check.subject, &check.fix))
        .collect();
    output::say(match failing.len() {
        0 => "fleetglass can work here.".into(),
        n => format!("{} to mend.", count(n, "thing")),
    });
    Ok(if failing.is_empty() { Exit::Done } else { Exit::Failed })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_custom_roles_hold_what_is_checked_for() {
        let (viewer, operator) = (
            include_str!("../../assets/roles/viewer.yaml"),
            include_str!("../../assets/roles/operator.yaml"),
        );
        for (name, _) in PERMISSIONS {
            assert_eq!((viewer.contains(name), operator.contains(name)), (name != TO_CHANGE, true), "{name}");
        }
        assert!(
            OPTIONAL
                .iter()
                .flat_map(|(.., needed)| *needed)
                .all(|name| viewer.contains(name) && operator.contains(name))
        );
        assert!(
            ON_NODES
                .iter()
                .flat_map(|(.., needed)| *needed)
                .all(|name| !viewer.contains(name) && operator.contains(name))
        );
    }
}
