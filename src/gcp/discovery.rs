//! This module discovers projects through the Resource Manager API.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use google_cloud_gax::options::RequestOptionsBuilder;
use google_cloud_resourcemanager_v3::model::{
    ListFoldersResponse, ListProjectsResponse, Project, SearchProjectsResponse, folder, project,
};

use super::errors::{Attempt, Service};
use super::plain::Ask;
use super::{Reader, USER_AGENT};
use crate::fleet::{Cause, Problem, ProjectId, ProjectNumber, Scope};

/// Google's limit on folder nesting.
const DEEPEST_FOLDER: usize = 10;

/// Identifies a project that discovery has found.
pub struct Found {
    pub id: ProjectId,
    pub number: Option<ProjectNumber>,
}

fn number_of(project: &Project) -> Option<ProjectNumber> {
    project.name.strip_prefix("projects/")?.parse().ok()
}

fn active(projects: Vec<Project>) -> impl Iterator<Item = Found> {
    let alive = projects.into_iter().filter(|project| project.state != project::State::DeleteRequested);
    alive.filter_map(|project| {
        Some(Found { number: number_of(&project), id: project.project_id.parse().ok()? })
    })
}

pub(super) fn browsing(doing: String, permission: &'static str) -> Attempt {
    Attempt {
        doing,
        permission,
        role: "roles/browser",
        service: Service::CloudResourceManager,
        project: None,
    }
}

impl Reader {
    fn directory(&self, path: &str, narrowing: (&str, &str), token: &str) -> Ask {
        Ask::numbered(&self.0.endpoints.resource_manager, path, &[narrowing, ("pageToken", token)])
    }

    /// Calls `found` for each project as its page arrives, and returns the errors of the listings that failed.
    pub async fn discover(&self, scope: &Scope, found: &(dyn Fn(Found) + Sync)) -> Vec<Problem> {
        let mut problems = Vec::new();
        if scope.all {
            problems.extend(self.search_projects(found).await.err());
        }
        // The API gives only direct children, so the tree is walked a level at a time.
        let mut level: BTreeSet<String> = scope.parents().collect();
        let mut visited = BTreeSet::new();
        for _ in 0..=DEEPEST_FOLDER {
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
                format!("{folder} is more than {DEEPEST_FOLDER} folders deep, and was not searched.");
            Problem::new(Cause::Incomplete, message, "Name it with --folder.")
        }));
        problems
    }

    fn announce(&self, projects: Vec<Project>, found: &(dyn Fn(Found) + Sync)) {
        for project in active(projects) {
            if let Some(number) = &project.number {
                self.remember_number(&project.id, number);
            }
            found(project);
        }
    }

    /// Finds every project that the caller can see.
    async fn search_projects(&self, found: &(dyn Fn(Found) + Sync)) -> Result<(), Problem> {
        let attempt = browsing("search for projects".into(), "resourcemanager.projects.list");
        let mut pages = self.pages(&attempt);
        let send = |token: String| {
            let ask = self.directory("v3/projects:search", ("query", "state:ACTIVE"), &token);
            self.ask::<SearchProjectsResponse>(&attempt, ask)
        };
        while let Some(reply) = pages.next(send).await? {
            self.announce(reply.projects, found);
        }
        Ok(())
    }

    /// Finds the projects directly under a folder or an organization.
    async fn list_projects(&self, parent: &str, found: &(dyn Fn(Found) + Sync)) -> Result<(), Problem> {
        let attempt = browsing(format!("list projects in {parent}"), "resourcemanager.projects.list");
        let mut pages = self.pages(&attempt);
        let send = |token: String| {
            self.ask::<ListProjectsResponse>(
                &attempt,
                self.directory("v3/projects", ("parent", parent), &token),
            )
        };
        while let Some(reply) = pages.next(send).await? {
            self.announce(reply.projects, found);
        }
        Ok(())
    }

    async fn list_folders(&self, parent: &str) -> Result<Vec<String>, Problem> {
        let attempt = browsing(format!("list folders in {parent}"), "resourcemanager.folders.list");
        let mut pages = self.pages(&attempt);
        let send = |token: String| {
            self.ask::<ListFoldersResponse>(
                &attempt,
                self.directory("v3/folders", ("parent", parent), &token),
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
        if let Some(known) = self.0.numbers.lock().ok()?.get(project) {
            return Some(known.clone());
        }
        let get = self
            .0
            .projects()
            .await
            .ok()?
            .get_project()
            .set_name(format!("projects/{project}"))
            .with_user_agent(USER_AGENT);
        let _socket = self.0.sockets.of(Service::CloudResourceManager).acquire().await;
        let number = number_of(&get.with_attempt_timeout(self.0.timeout).send().await.ok()?)?;
        self.remember_number(project, &number);
        Some(number)
    }

    pub(super) fn remember_number(&self, project: &ProjectId, number: &ProjectNumber) {
        if let Ok(mut numbers) = self.0.numbers.lock() {
            numbers.insert(project.clone(), number.clone());
        }
    }
}
