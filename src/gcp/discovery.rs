//! Reads from Resource Manager: which projects there are.

use futures::future::join_all;
use google_cloud_gax::options::RequestOptionsBuilder;
use google_cloud_resourcemanager_v3::client::{Folders, Projects};
use google_cloud_resourcemanager_v3::model::{Project, folder, project};
use tokio::sync::OnceCell;
use url::Url;

use super::errors::{Attempt, Service};
use super::{Reader, USER_AGENT, client};
use crate::fleet::{Problem, ProjectId, ProjectNumber, Scope};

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
            problems.extend(self.list_projects(None, found).await.err());
        }
        // The API gives only direct children, so the tree is walked a level at a time.
        let folders = scope.folders.iter().map(|id| format!("folders/{id}"));
        let mut level: Vec<String> =
            folders.chain(scope.organizations.iter().map(|id| format!("organizations/{id}"))).collect();
        while let batch @ [_, ..] = &level.drain(..level.len().min(8)).collect::<Vec<_>>()[..] {
            let visit = async |parent: &String| {
                tokio::join!(self.list_projects(Some(parent), found), self.list_folders(parent))
            };
            for (projects, folders) in join_all(batch.iter().map(visit)).await {
                problems.extend(projects.err().or(folders.as_ref().err().cloned()));
                level.extend(folders.unwrap_or_default());
            }
        }
        problems
    }

    /// A parent's own projects or, with `None`, every project that the caller can see.
    async fn list_projects(
        &self,
        parent: Option<&String>,
        found: &(dyn Fn(Found) + Sync),
    ) -> Result<(), Problem> {
        let doing =
            parent.map_or("search for projects".into(), |parent| format!("list projects in {parent}"));
        let attempt = browsing(doing, "resourcemanager.projects.list");
        let (client, mut page) = (self.projects_client().await?, String::new());
        loop {
            let send = || async {
                match parent {
                    Some(parent) => {
                        let list = client.list_projects().set_parent(parent).set_page_token(&page);
                        list.with_user_agent(USER_AGENT)
                            .send()
                            .await
                            .map(|reply| (reply.projects, reply.next_page_token))
                    }
                    None => {
                        let search = client.search_projects().set_query("state:ACTIVE").set_page_token(&page);
                        search
                            .with_user_agent(USER_AGENT)
                            .send()
                            .await
                            .map(|reply| (reply.projects, reply.next_page_token))
                    }
                }
            };
            let (projects, next) = self.read(&attempt, send).await?;
            for project in active(projects) {
                project.number.iter().for_each(|number| self.remember_number(&project.id, number));
                found(project);
            }
            if next.is_empty() {
                return Ok(());
            }
            page = next;
        }
    }

    async fn list_folders(&self, parent: &str) -> Result<Vec<String>, Problem> {
        let attempt = browsing(format!("list folders in {parent}"), "resourcemanager.folders.list");
        let (client, mut names, mut page) = (self.folders_client().await?, Vec::new(), String::new());
        loop {
            let send = || {
                client
                    .list_folders()
                    .set_parent(parent)
                    .set_page_token(&page)
                    .with_user_agent(USER_AGENT)
                    .send()
            };
            let reply = self.read(&attempt, send).await?;
            names.extend(
                reply
                    .folders
                    .into_iter()
                    .filter(|f| f.state != folder::State::DeleteRequested)
                    .map(|f| f.name),
            );
            if reply.next_page_token.is_empty() {
                return Ok(names);
            }
            page = reply.next_page_token;
        }
    }

    /// Best effort: it only sharpens an error message.
    pub(super) async fn project_number(&self, project: &ProjectId) -> Option<ProjectNumber> {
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
