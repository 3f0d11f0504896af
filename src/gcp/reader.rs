//! Reads from the GKE API.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use google_cloud_compute_v1::client::InstanceGroupManagers;
use google_cloud_container_v1::client::ClusterManager;
use google_cloud_gax::error::Error;
use google_cloud_gax::options::RequestOptionsBuilder;
use google_cloud_resourcemanager_v3::client::{Folders, Projects};

use super::errors::{self, Attempt};
use super::{Login, USER_AGENT, to_json};
use crate::fleet::{
    Cause, Cluster, ClusterId, Offer, Operation, OperationId, Problem, ProjectId, ProjectNumber, ResourceId,
    UpgradeInfo,
};
use crate::schema::Type;

/// The pauses before a read's second and third try.
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];

#[derive(Clone)]
pub struct Reader(pub(super) Arc<Clients>);

pub struct Clients {
    pub container: ClusterManager,
    pub compute: InstanceGroupManagers,
    pub projects: Projects,
    pub folders: Folders,
    pub login: Login,
    pub timeout: Duration,
    pub numbers: Mutex<HashMap<ProjectId, ProjectNumber>>,
}

/// A list that GKE may have answered without some zones.
pub struct Listed<T> {
    pub items: Vec<T>,
    pub missing_zones: Vec<String>,
    /// Anything else that is left out.
    pub gaps: Vec<Problem>,
}

fn viewing(project: &ProjectId, doing: String, permission: &'static str) -> Attempt {
    let role = if permission.contains("operations") {
        "roles/container.viewer"
    } else {
        "roles/container.clusterViewer"
    };
    Attempt { doing, permission, role, service: "container", project: Some(project.clone()) }
}

impl Reader {
    pub fn account(&self) -> &str {
        self.0.login.account()
    }

    /// Makes a read, trying again after a passing failure for as long as the timeout allows.
    pub(super) async fn read<T, F>(&self, attempt: &Attempt, send: impl Fn() -> F) -> Result<T, Problem>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let deadline = tokio::time::Instant::now() + self.0.timeout;
        let mut pauses = PAUSES.iter();
        loop {
            let error = match tokio::time::timeout_at(deadline, send()).await {
                Ok(Ok(reply)) => return Ok(reply),
                Ok(Err(error)) => error,
                Err(_) => {
                    let why = format!("no answer in {} seconds", self.0.timeout.as_secs_f64());
                    return Err(attempt.problem(
                        Cause::NoAnswer,
                        &why,
                        "Check the network, or raise --timeout.",
                    ));
                }
            };
            let problem = attempt.explain(&error, &self.0.login);
            if problem.cause == Cause::ApiOff {
                return Err(self.blame_api_off(attempt, &error).await.unwrap_or(problem));
            }
            let asked = error
                .http_headers()
                .and_then(|headers| headers.get("retry-after")?.to_str().ok()?.parse().ok());
            let pause =
                pauses.next().map(|usual| asked.map_or(*usual, |s: u32| Duration::from_secs(s.into())));
            match pause.map(|pause| tokio::time::Instant::now() + pause) {
                Some(then) if problem.is_passing() && then < deadline => tokio::time::sleep_until(then).await,
                _ => return Err(problem),
            }
        }
    }

    /// GKE may check the API on the quota project or on the caller's own, and name that one by
    /// number. Gives a problem that says so, unless the number is known to be this project's.
    async fn blame_api_off(&self, attempt: &Attempt, error: &Error) -> Option<Problem> {
        let consumer = errors::consumer(error)?;
        let project = attempt.project.as_ref().filter(|project| project.as_str() != consumer)?;
        let (api, enable) = (attempt.api_name(), attempt.enable_command(&consumer));
        match self.project_number(project).await {
            Some(own) if own.as_str() == consumer => None,
            None if !self.0.login.names_quota_project() => {
                let remedy =
                    format!("Run {enable}. If that number is not {project}'s, pass --billing-project.");
                Some(attempt.problem(
                    Cause::ApiOff,
                    &format!("the {api} is off in project {consumer}"),
                    remedy,
                ))
            }
            own => {
                let which = if own.is_some() { "the quota project" } else { "project" };
                let remedy = format!("Run {enable}, or pass --billing-project with another quota project.");
                Some(attempt.problem(
                    Cause::QuotaProject,
                    &format!("the {api} is off in {which} {consumer}"),
                    remedy,
                ))
            }
        }
    }

    /// A project's clusters, with their pools' live sizes where those can be read.
    pub async fn clusters(&self, project: &ProjectId) -> Result<Listed<Cluster>, Problem> {
        let attempt = viewing(project, format!("list clusters in {project}"), "container.clusters.list");
        let parent = format!("projects/{project}/locations/-");
        let list = async {
            let send =
                || self.0.container.list_clusters().set_parent(&parent).with_user_agent(USER_AGENT).send();
            let reply = self.read(&attempt, send).await?;
            Ok((reply.clusters.into_iter().map(to_json).collect::<Vec<_>>(), reply.missing_zones))
        };
        let ((documents, missing_zones), groups) =
            tokio::try_join!(list, async { Ok(self.groups(project).await) })?;

        let mut listed = Listed { items: Vec::new(), missing_zones, gaps: Vec::new() };
        for document in documents {
            match Cluster::new(project.clone(), document, |pool| groups.size_of(pool)) {
                Ok(cluster) => listed.items.push(cluster),
                Err(why) => return Err(attempt.problem(Cause::NoAnswer, &why, "This usually passes.")),
            }
        }
        listed.gaps.extend(groups.gap(project, &listed.items));
        Ok(listed)
    }

    /// One cluster, with its pools' live sizes where those can be read.
    pub async fn cluster(&self, id: &ClusterId) -> Result<Cluster, Problem> {
        let attempt = viewing(&id.project, format!("read {id}"), "container.clusters.get");
        let send =
            || self.0.container.get_cluster().set_name(id.api_name()).with_user_agent(USER_AGENT).send();
        let document = async { self.read(&attempt, send).await.map(to_json) };
        let (document, groups) = tokio::try_join!(document, async { Ok(self.groups(&id.project).await) })?;
        Cluster::new(id.project.clone(), document, |pool| groups.size_of(pool))
            .map_err(|why| attempt.problem(Cause::NoAnswer, &why, "This usually passes."))
    }

    /// Running and finished operations, newest first.
    pub async fn operations(&self, project: &ProjectId) -> Result<Listed<Operation>, Problem> {
        let attempt = viewing(project, format!("list operations in {project}"), "container.operations.list");
        let parent = format!("projects/{project}/locations/-");
        let send =
            || self.0.container.list_operations().set_parent(&parent).with_user_agent(USER_AGENT).send();
        let reply = self.read(&attempt, send).await?;
        let mut items: Vec<_> =
            reply.operations.into_iter().filter_map(|op| Operation::new(project, to_json(op))).collect();
        items.sort_by_key(|operation| std::cmp::Reverse(operation.started));
        Ok(Listed { items, missing_zones: reply.missing_zones, gaps: Vec::new() })
    }

    pub async fn operation(&self, cluster: &ClusterId, id: &OperationId) -> Result<Operation, Problem> {
        let attempt = viewing(&cluster.project, format!("read {id}"), "container.operations.get");
        let name = format!("{}/operations/{id}", cluster.api_location());
        let send = || self.0.container.get_operation().set_name(&name).with_user_agent(USER_AGENT).send();
        Operation::new(&cluster.project, to_json(self.read(&attempt, send).await?)).ok_or_else(|| {
            attempt.problem(Cause::NoAnswer, "the reply names no operation", "This usually passes.")
        })
    }

    /// The versions offered where a cluster is.
    pub async fn offer(&self, cluster: &ClusterId) -> Result<Offer, Problem> {
        let doing = format!("read the versions offered to {} in {}", cluster.project, cluster.location);
        let attempt = viewing(&cluster.project, doing, "container.clusters.list");
        let send = || {
            self.0
                .container
                .get_server_config()
                .set_name(cluster.api_location())
                .with_user_agent(USER_AGENT)
                .send()
        };
        Ok(Offer::new(to_json(self.read(&attempt, send).await?)))
    }

    pub async fn upgrade_info(&self, id: &ResourceId) -> Result<UpgradeInfo, Problem> {
        let attempt =
            viewing(&id.cluster.project, format!("read the upgrade info of {id}"), "container.clusters.get");
        let (client, name) = (&self.0.container, id.api_name());
        Ok(if id.pool.is_some() {
            let send =
                || client.fetch_node_pool_upgrade_info().set_name(&name).with_user_agent(USER_AGENT).send();
            UpgradeInfo::new(Type("NodePoolUpgradeInfo"), to_json(self.read(&attempt, send).await?))
        } else {
            let send =
                || client.fetch_cluster_upgrade_info().set_name(&name).with_user_agent(USER_AGENT).send();
            UpgradeInfo::new(Type("ClusterUpgradeInfo"), to_json(self.read(&attempt, send).await?))
        })
    }
}
