//! Reads from Resource Manager: which projects there are.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use google_cloud_gax::options::RequestOptionsBuilder;
use google_cloud_resourcemanager_v3::client::{Folders, Projects};
use google_cloud_resourcemanager_v3::model::{Project, folder, project};
use tokio::sync::OnceCell;
use url::Url;

use super::errors::{Attempt, Service};
use super::{Reader, USER_AGENT, client};
use crate::fleet::{Cause, Problem, ProjectId, ProjectNumber, Scope};

/// As deep as Google lets folders nest.
const DEEPEST_FOLDER: usize = 10;

pub struct Found {
    pub id: ProjectId,
    pub number: Option<ProjectNumber>,
}

/// Its clients are made when first needed, since each takes milliseconds to load the system's certificates.
pub struct Directory {
    endpoint: Url,
    projects: OnceCell<Projects>,
    folders: OnceCell<Folders>,
}

impl Directory {
    pub fn at(endpoint: Url) -> Self {
        Self { endpoint, projects: OnceCell::new(), folders: OnceCell::new() }
    }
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
    pub(super) async fn projects_client(&self) -> Result<&Projects, Problem> {
        let Directory { endpoint, projects, .. } = &self.0.directory;
        projects.get_or_try_init(|| async { client!(Projects, endpoint, self.0.login.credentials()) }).await
    }

    async fn folders_client(&self) -> Result<&Folders, Problem> {
        let Directory { endpoint, folders, .. } = &self.0.directory;
        folders.get_or_try_init(|| async { client!(Folders, endpoint, self.0.login.credentials()) }).await
    }

    /// Hands each project to `found` as its page arrives, and returns what could not be listed.
    pub async fn discover(&self, scope: &Scope, found: &(dyn Fn(Found) + Sync)) -> Vec<Problem> {
        let mut problems = Vec::new();
        if scope.all {
            problems.extend(self.search_projects(found).await.err());
        }
        // The API gives only direct children, so the tree is walked a level at a time.
        let folders = scope.folders.iter().map(|id| format!("folders/{id}"));
        let mut level: BTreeSet<String> =
            folders.chain(scope.organizations.iter().map(|id| format!("organizations/{id}"))).collect();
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

    /// Every project that the caller can see.
    async fn search_projects(&self, found: &(dyn Fn(Found) + Sync)) -> Result<(), Problem> {
        let mut pages = self.pages(browsing("search for projects".into(), "resourcemanager.projects.list"));
        let client = self.projects_client().await?;
        let send = |token: Option<String>| {
            let search = client.search_projects().set_query("state:ACTIVE");
            search.set_page_token(token.unwrap_or_default()).with_user_agent(USER_AGENT).send()
        };
        while let Some(reply) = pages.next(send).await? {
            self.announce(reply.projects, found);
        }
        Ok(())
    }

    /// A parent's own projects.
    async fn list_projects(&self, parent: &str, found: &(dyn Fn(Found) + Sync)) -> Result<(), Problem> {
        let mut pages =
            self.pages(browsing(format!("list projects in {parent}"), "resourcemanager.projects.list"));
        let client = self.projects_client().await?;
        let send = |token: Option<String>| {
            let list = client.list_projects().set_parent(parent);
            list.set_page_token(token.unwrap_or_default()).with_user_agent(USER_AGENT).send()
        };
        while let Some(reply) = pages.next(send).await? {
            self.announce(reply.projects, found);
        }
        Ok(())
    }

    async fn list_folders(&self, parent: &str) -> Result<Vec<String>, Problem> {
        let mut pages =
            self.pages(browsing(format!("list folders in {parent}"), "resourcemanager.folders.list"));
        let client = self.folders_client().await?;
        let send = |token: Option<String>| {
            let list = client.list_folders().set_parent(parent);
            list.set_page_token(token.unwrap_or_default()).with_user_agent(USER_AGENT).send()
        };
        let mut names = Vec::new();
        while let Some(reply) = pages.next(send).await? {
            let alive =
                reply.folders.into_iter().filter(|found| found.state != folder::State::DeleteRequested);
            names.extend(alive.map(|found| found.name));
        }
        Ok(names)
    }

    /// Best effort: it only sharpens an error message.
    pub async fn project_number(&self, project: &ProjectId) -> Option<ProjectNumber> {
        if let Some(known) = self.0.numbers.lock().ok()?.get(project) {
            return Some(known.clone());
        }
        let get = self
            .projects_client()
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

    fn remember_number(&self, project: &ProjectId, number: &ProjectNumber) {
        if let Ok(mut numbers) = self.0.numbers.lock() {
            numbers.insert(project.clone(), number.clone());
        }
    }
}
