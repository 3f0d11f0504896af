//! This module defines `Reader` and its reads from the GKE API.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use google_cloud_compute_v1::client::InstanceGroupManagers;
use google_cloud_container_v1::client::ClusterManager;
use google_cloud_container_v1::model;
use google_cloud_gax::error::Error;
use google_cloud_gax::options::RequestOptionsBuilder;
use google_cloud_resourcemanager_v3::client::Projects;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

use super::errors::{self, Attempt, Service};
use super::plain::Ask;
use super::replies::Reply;
use super::retry::Holds;
use super::sockets::{Sockets, Width};
use super::{Login, USER_AGENT, client, to_json};
use crate::fleet::{
    Cause, Cluster, ClusterId, Offer, Operation, OperationId, Problem, ProjectId, ProjectNumber, ResourceId,
    Size, UpgradeInfo, keep_first_of_each,
};
use crate::schema::Type;

/// The field mask for an [`Operation`]. Clusters are read without a mask, which would hide any fields that Google adds.
const OPERATION_FIELDS: &str = "operations(name,location,zone,operationType,status,statusMessage,detail,targetLink,\
startTime,endTime,progress,error),missingZones";

/// A `Reader` makes every read from Google's APIs. Its clones share their connections and limits.
#[derive(Clone)]
pub struct Reader(pub(super) Arc<Clients>);

/// Holds the SDK's clients. They are built lazily, because each takes milliseconds to load the system's certificates.
#[derive(Default)]
pub struct Sdk {
    container: OnceCell<ClusterManager>,
    compute: OnceCell<InstanceGroupManagers>,
    projects: OnceCell<Projects>,
}

/// Holds the clients, credentials and limits that all clones of a `Reader` share.
pub struct Clients {
    pub sdk: Sdk,
    pub endpoints: super::Endpoints,
    pub plain: super::plain::Clients,
    pub log_pace: super::logs::Pace,
    pub login: Login,
    pub timeout: Duration,
    pub width: Width,
    pub sockets: Sockets,
    pub holds: Holds,
    pub numbers: Mutex<HashMap<ProjectId, ProjectNumber>>,
}

/// Holds the result of a list call, from which GKE may have left out some zones.
pub struct Listed<T> {
    pub items: Vec<T>,
    pub missing_zones: Vec<String>,
    /// One error for each item that could not be decoded and is left out.
    pub unread: Vec<Problem>,
    /// Errors that left the items incomplete, such as unknown pool sizes.
    pub gaps: Vec<Problem>,
}

pub(super) fn viewing(project: &ProjectId, doing: String, permission: &'static str) -> Attempt {
    let role = if permission.contains("operations") {
        "roles/container.viewer"
    } else {
        "roles/container.clusterViewer"
    };
    Attempt { doing, permission, role, service: Service::Container, project: Some(project.clone()) }
}

impl Clients {
    async fn container(&self) -> Result<&ClusterManager, Problem> {
        let make = || async { client!(ClusterManager, self.endpoints.container, self.login.credentials()) };
        self.sdk.container.get_or_try_init(make).await
    }

    pub async fn compute(&self) -> Result<&InstanceGroupManagers, Problem> {
        let make =
            || async { client!(InstanceGroupManagers, self.endpoints.compute, self.login.credentials()) };
        self.sdk.compute.get_or_try_init(make).await
    }

    pub async fn projects(&self) -> Result<&Projects, Problem> {
        let make = || async { client!(Projects, self.endpoints.resource_manager, self.login.credentials()) };
        self.sdk.projects.get_or_try_init(make).await
    }
}

impl Reader {
    pub fn account(&self) -> &str {
        self.0.login.account()
    }

    /// Returns a string that distinguishes this caller from any other, and contains no secret.
    pub fn identity(&self) -> &str {
        self.0.login.identity()
    }

    pub fn timeout(&self) -> Duration {
        self.0.timeout
    }

    pub fn width(&self) -> Width {
        self.0.width
    }

    /// Explains an "API disabled" error that names another project: GKE may check the quota project or the caller's own project,
    /// and identifies it by number. Returns `None` if the error is known to be about the requested project.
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

    async fn get_cluster(&self, id: &ClusterId) -> Result<Cluster, Problem> {
        let attempt = viewing(&id.project, format!("read {id}"), "container.clusters.get");
        let client = self.0.container().await?;
        let send = || client.get_cluster().set_name(id.api_name()).with_user_agent(USER_AGENT).send();
        let document = to_json(self.read(&attempt, send).await?);
        Cluster::new(id.project.clone(), &document, |_| Size::Unknown).map_err(|why| attempt.undecodable(why))
    }

    /// Reads one cluster to plan on, with its pools' live sizes where those can be read. Both reads use the SDK.
    pub async fn cluster(&self, id: &ClusterId) -> Result<Cluster, Problem> {
        let groups = async { Ok(self.groups_by_sdk(&id.project).await) };
        let (mut cluster, groups) = tokio::try_join!(Box::pin(self.get_cluster(id)), groups)?;
        groups.size(&mut cluster);
        Ok(cluster)
    }

    /// Reads a GKE resource by its API name. `T` is the SDK's type for the response.
    async fn get<T: Reply + DeserializeOwned>(
        &self,
        attempt: &Attempt,
        name: &str,
        mask: Option<&'static str>,
    ) -> Result<T, Problem> {
        let ask = || Ask { mask, ..Ask::numbered(&self.0.endpoints.container, &format!("v1/{name}"), &[]) };
        self.read(attempt, || self.ask(attempt, ask())).await
    }

    /// Lists running and finished operations, newest first.
    pub async fn operations(&self, project: &ProjectId) -> Result<Listed<Operation>, Problem> {
        let attempt = viewing(project, format!("list operations in {project}"), "container.operations.list");
        let name = format!("projects/{project}/locations/-/operations");
        let reply: model::ListOperationsResponse = self.get(&attempt, &name, Some(OPERATION_FIELDS)).await?;
        let mut items: Vec<_> =
            reply.operations.into_iter().filter_map(|op| Operation::new(project, to_json(op))).collect();
        keep_first_of_each(&mut items, |operation| operation.id.clone());
        items.sort_by_key(|operation| std::cmp::Reverse(operation.started));
        Ok(Listed { items, missing_zones: reply.missing_zones, unread: Vec::new(), gaps: Vec::new() })
    }

    pub async fn operation(&self, cluster: &ClusterId, id: &OperationId) -> Result<Operation, Problem> {
        let attempt = viewing(&cluster.project, format!("read {id}"), "container.operations.get");
        let name = format!("{}/operations/{id}", cluster.api_location());
        let reply: model::Operation = self.get(&attempt, &name, None).await?;
        Operation::new(&cluster.project, to_json(reply)).ok_or_else(|| {
            attempt.problem(Cause::NoAnswer, "the reply names no operation", "This usually passes.")
        })
    }

    /// Reads the versions that are available in the cluster's location.
    pub async fn offer(&self, cluster: &ClusterId) -> Result<Offer, Problem> {
        let doing = format!("read the versions offered to {} in {}", cluster.project, cluster.location);
        let attempt = viewing(&cluster.project, doing, "container.clusters.list");
        let name = format!("{}/serverConfig", cluster.api_location());
        Ok(Offer::new(to_json(self.get::<model::ServerConfig>(&attempt, &name, None).await?)))
    }

    pub async fn upgrade_info(&self, id: &ResourceId) -> Result<UpgradeInfo, Problem> {
        let attempt =
            viewing(&id.cluster.project, format!("read the upgrade info of {id}"), "container.clusters.get");
        let message = Type(if id.pool.is_some() { "NodePoolUpgradeInfo" } else { "ClusterUpgradeInfo" });
        let name = format!("{}:fetch{}", id.api_name(), message.0);
        let reply = match id.pool {
            Some(_) => to_json(self.get::<model::NodePoolUpgradeInfo>(&attempt, &name, None).await?),
            None => to_json(self.get::<model::ClusterUpgradeInfo>(&attempt, &name, None).await?),
        };
        Ok(UpgradeInfo::new(message, reply))
    }
}
