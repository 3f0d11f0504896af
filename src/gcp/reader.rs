//! Reads from the GKE API.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use google_cloud_compute_v1::client::InstanceGroupManagers;
use google_cloud_container_v1::client::ClusterManager;
use google_cloud_container_v1::model;
use google_cloud_gax::error::Error;
use google_cloud_gax::options::RequestOptionsBuilder;

use super::errors::{self, Attempt, Service};
use super::retry::Holds;
use super::sockets::{Sockets, Width};
use super::{Login, USER_AGENT, to_json};
use crate::fleet::{
    Cause, Cluster, ClusterId, NotAnId, Offer, Operation, OperationId, Problem, ProjectId, ProjectNumber,
    ResourceId, Size, UpgradeInfo, keep_first_of_each,
};
use crate::schema::Type;

const NAMES_ONLY: &str = "clusters(name,location),missingZones";
/// All that an [`Operation`] is made from. Clusters get no such mask: it would hide the fields that Google adds.
const OPERATION_FIELDS: &str = "operations(name,location,zone,operationType,status,statusMessage,detail,targetLink,\
startTime,endTime,progress,error),missingZones";

#[derive(Clone)]
pub struct Reader(pub(super) Arc<Clients>);

pub struct Clients {
    pub container: ClusterManager,
    pub compute: InstanceGroupManagers,
    pub directory: super::discovery::Directory,
    pub endpoints: super::Endpoints,
    pub plain: super::plain::Client,
    pub log_pace: super::logs::Pace,
    pub login: Login,
    pub timeout: Duration,
    pub width: Width,
    pub sockets: Sockets,
    pub holds: Holds,
    pub numbers: Mutex<HashMap<ProjectId, ProjectNumber>>,
}

/// A list that GKE may have answered without some zones.
pub struct Listed<T> {
    pub items: Vec<T>,
    pub missing_zones: Vec<String>,
    /// Why each item that could not be read is left out.
    pub unread: Vec<Problem>,
    /// What the items themselves lack.
    pub gaps: Vec<Problem>,
}

fn masked<B: RequestOptionsBuilder>(request: B, fields: &'static str) -> B {
    let header = http::HeaderName::from_static("x-goog-fieldmask");
    request.with_custom_header(header, http::HeaderValue::from_static(fields))
}

fn viewing(project: &ProjectId, doing: String, permission: &'static str) -> Attempt {
    let role = if permission.contains("operations") {
        "roles/container.viewer"
    } else {
        "roles/container.clusterViewer"
    };
    Attempt { doing, permission, role, service: Service::Container, project: Some(project.clone()) }
}

fn without_sizes(
    project: &ProjectId,
    cluster: &model::Cluster,
    attempt: &Attempt,
) -> Result<Cluster, Problem> {
    Cluster::new(project.clone(), cluster, |_| Size::Unknown).map_err(|why| attempt.undecodable(why))
}

impl Reader {
    pub fn account(&self) -> &str {
        self.0.login.account()
    }

    /// Tells this caller from any other, and holds no secret.
    pub fn identity(&self) -> &str {
        self.0.login.identity()
    }

    pub fn timeout(&self) -> Duration {
        self.0.timeout
    }

    pub fn width(&self) -> Width {
        self.0.width
    }

    /// GKE may check the API on the quota project or on the caller's own, and name that one by
    /// number. Gives a problem that says so, unless the number is known to be this project's.
    pub(super) async fn blame_api_off(&self, attempt: &Attempt, error: &Error) -> Option<Problem> {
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
        let groups = async { Ok(self.groups(project).await) };
        let (mut listed, groups) = tokio::try_join!(self.list_clusters(project), groups)?;
        listed.items.iter_mut().for_each(|cluster| groups.size(cluster));
        listed.gaps.extend(groups.gap(project, &listed.items));
        Ok(listed)
    }

    async fn list_clusters(&self, project: &ProjectId) -> Result<Listed<Cluster>, Problem> {
        let attempt = viewing(project, format!("list clusters in {project}"), "container.clusters.list");
        let parent = format!("projects/{project}/locations/-");
        let list = || self.0.container.list_clusters().set_parent(&parent).with_user_agent(USER_AGENT);
        let one = viewing(project, format!("read a cluster in {project}"), "container.clusters.list");
        let whole = self.read(&attempt, || list().send()).await.map(|reply| {
            let clusters = reply.clusters.iter().map(|cluster| without_sizes(project, cluster, &one));
            (clusters.collect::<Vec<_>>(), reply.missing_zones)
        });
        let (clusters, missing_zones) = match whole {
            // One odd cluster spoils the whole reply for the SDK, so each is then asked for by itself.
            Err(problem) if problem.cause == Cause::Undecodable => {
                let names = self.read(&attempt, || masked(list(), NAMES_ONLY).send()).await?;
                let id = |c: &model::Cluster| ClusterId::new(project.clone(), &c.location, &c.name);
                let get = async |id: Result<ClusterId, NotAnId>| {
                    self.get_cluster(&id.map_err(|why| one.undecodable(why))?).await
                };
                (join_all(names.clusters.iter().map(id).map(get)).await, names.missing_zones)
            }
            whole => whole?,
        };
        let unread = clusters.iter().filter_map(|cluster| cluster.as_ref().err()).cloned().collect();
        let mut items: Vec<Cluster> = clusters.into_iter().flatten().collect();
        keep_first_of_each(&mut items, |cluster| cluster.id.clone());
        Ok(Listed { items, missing_zones, unread, gaps: Vec::new() })
    }

    async fn get_cluster(&self, id: &ClusterId) -> Result<Cluster, Problem> {
        let attempt = viewing(&id.project, format!("read {id}"), "container.clusters.get");
        let send =
            || self.0.container.get_cluster().set_name(id.api_name()).with_user_agent(USER_AGENT).send();
        without_sizes(&id.project, &self.read(&attempt, send).await?, &attempt)
    }

    /// One cluster, with its pools' live sizes where those can be read.
    pub async fn cluster(&self, id: &ClusterId) -> Result<Cluster, Problem> {
        let groups = async { Ok(self.groups(&id.project).await) };
        let (mut cluster, groups) = tokio::try_join!(Box::pin(self.get_cluster(id)), groups)?;
        groups.size(&mut cluster);
        Ok(cluster)
    }

    /// Running and finished operations, newest first.
    pub async fn operations(&self, project: &ProjectId) -> Result<Listed<Operation>, Problem> {
        let attempt = viewing(project, format!("list operations in {project}"), "container.operations.list");
        let parent = format!("projects/{project}/locations/-");
        let send = || {
            let list = self.0.container.list_operations().set_parent(&parent).with_user_agent(USER_AGENT);
            masked(list, OPERATION_FIELDS).send()
        };
        let reply = self.read(&attempt, send).await?;
        let mut items: Vec<_> =
            reply.operations.into_iter().filter_map(|op| Operation::new(project, to_json(op))).collect();
        keep_first_of_each(&mut items, |operation| operation.id.clone());
        items.sort_by_key(|operation| std::cmp::Reverse(operation.started));
        Ok(Listed { items, missing_zones: reply.missing_zones, unread: Vec::new(), gaps: Vec::new() })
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
