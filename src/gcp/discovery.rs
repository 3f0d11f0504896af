//! This module discovers projects through the Resource Manager API.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use google_cloud_gax::options::RequestOptionsBuilder;
use google_cloud_resourcemanager_v3::model::{
    ListFoldersResponse, ListProjectsResponse, Project, SearchProjectsResponse, folder, project,
};

use super::errors::{CallContext, Service};
use super::http_client::HttpRequest;
use super::{Reader, USER_AGENT};
use crate::fleet::{Cause, Problem, ProjectId, ProjectNumber, Scope};

/// Google's limit on folder nesting.
const MAX_FOLDER_DEPTH: usize = 10;

/// Identifies a project that discovery has found.
pub struct DiscoveredProject {
    pub id: ProjectId,
    pub number: Option<ProjectNumber>,
}

fn number_of(project: &Project) -> Option<ProjectNumber> {
    project.name.strip_prefix("projects/")?.parse().ok()
}

fn active_projects(projects: Vec<Project>) -> impl Iterator<Item = DiscoveredProject> {
    let alive = projects.into_iter().filter(|project| project.state != project::State::DeleteRequested);
    alive.filter_map(|project| {
        Some(DiscoveredProject { number: number_of(&project), id: project.project_id.parse().ok()? })
    })
}

pub(super) fn resource_manager_context(action: String, permission: &'static str) -> CallContext {
    CallContext {
        action,
        permission,
        role: "roles/browser",
        service: Service::CloudResourceManager,
        project: None,
    }
}

impl Reader {
    fn resource_manager_request(&self, path: &str, narrowing: (&str, &str), token: &str) -> HttpRequest {
        HttpRequest::get_with_numeric_enums(
            &self.0.endpoints.resource_manager,
            path,
            &[narrowing, ("pageToken", token)],
        )
    }

    /// Calls `found` for each project as its page arrives, and returns the errors of the listings that failed.
    pub async fn discover(&self, scope: &Scope, found: &(dyn Fn(DiscoveredProject) + Sync)) -> Vec<Problem> {
        let mut problems = Vec::new();
        if scope.all {
            problems.extend(self.search_projects(found).await.err());
        }
        // The API gives only direct children, so the tree is walked a level at a time.
        let mut level: BTreeSet<String> = scope.parents().collect();
        let mut visited = BTreeSet::new();
        for _ in 0..=MAX_FOLDER_DEPTH {
            visited.extend(level.iter().cloned());
            let visit = async |parent: String| {
                tokio::join!(self.list_projects(&parent, found), self.list_folders(&parent))
            };
            let visits = stream::iter(std::mem::take(&mut level)).map(visit).buffered(8);
            for (projects, folders) in visits.collect::<Vec<_>>().await {
                problems.extend(projects.err().or(folders.as_ref().err().cloned()));
                level.extend(folders.into_iter().flatten().filter(|folder| !visited.contains(folder)));
            }
        }
        problems.extend(level.first().map(|folder| {
            let message =
                format!("{folder} is more than {MAX_FOLDER_DEPTH} folders deep, and was not searched.");
            Problem::new(Cause::Incomplete, message, "Name it with --folder.")
        }));
        problems
    }

    fn report_projects(&self, projects: Vec<Project>, found: &(dyn Fn(DiscoveredProject) + Sync)) {
        for project in active_projects(projects) {
            if let Some(number) = &project.number {
                self.cache_project_number(&project.id, number);
            }
            found(project);
        }
    }

    /// Finds every project that the caller can see.
    async fn search_projects(&self, found: &(dyn Fn(DiscoveredProject) + Sync)) -> Result<(), Problem> {
        let context = resource_manager_context("search for projects".into(), "resourcemanager.projects.list");
        let mut pages = self.pages(&context);
        let send = |token: String| {
            let request =
                self.resource_manager_request("v3/projects:search", ("query", "state:ACTIVE"), &token);
            self.send_and_decode::<SearchProjectsResponse>(&context, request)
        };
        while let Some(reply) = pages.next(send).await? {
            self.report_projects(reply.projects, found);
        }
        Ok(())
    }

    /// Finds the projects directly under a folder or an organization.
    async fn list_projects(
        &self,
        parent: &str,
        found: &(dyn Fn(DiscoveredProject) + Sync),
    ) -> Result<(), Problem> {
        let context =
            resource_manager_context(format!("list projects in {parent}"), "resourcemanager.projects.list");
        let mut pages = self.pages(&context);
        let send = |token: String| {
            self.send_and_decode::<ListProjectsResponse>(
                &context,
                self.resource_manager_request("v3/projects", ("parent", parent), &token),
            )
        };
        while let Some(reply) = pages.next(send).await? {
            self.report_projects(reply.projects, found);
        }
        Ok(())
    }

    async fn list_folders(&self, parent: &str) -> Result<Vec<String>, Problem> {
        let context =
            resource_manager_context(format!("list folders in {parent}"), "resourcemanager.folders.list");
        let mut pages = self.pages(&context);
        let send = |token: String| {
            self.send_and_decode::<ListFoldersResponse>(
                &context,
                self.resource_manager_request("v3/folders", ("parent", parent), &token),
            )
        };
        let mut names = Vec::new();
        while let Some(reply) = pages.next(send).await? {
            let alive =
                reply.folders.into_iter().filter(|found| found.state != folder::State::DeleteRequested);
            names.extend(alive.map(|found| found.name));
        }
        Ok(names)
    }

    /// Looks up a project's number. Failures are ignored, because the number only improves an error message.
    pub async fn project_number(&self, project: &ProjectId) -> Option<ProjectNumber> {
        if let Some(cached) = self.0.project_numbers.lock().ok()?.get(project) {
            return Some(cached.clone());
        }
        let get = self
            .0
            .projects()
            .await
            .ok()?
            .get_project()
            .set_name(format!("projects/{project}"))
            .with_user_agent(USER_AGENT);
        let _socket = self.0.sockets.for_service(Service::CloudResourceManager).acquire().await;
        let number = number_of(&get.with_attempt_timeout(self.0.timeout).send().await.ok()?)?;
        self.cache_project_number(project, &number);
        Some(number)
    }

    pub(super) fn cache_project_number(&self, project: &ProjectId, number: &ProjectNumber) {
        if let Ok(mut numbers) = self.0.project_numbers.lock() {
            numbers.insert(project.clone(), number.clone());
        }
    }
}
