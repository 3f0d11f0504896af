//! Logging in, and finding out what that gives access to.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OnceCell;

use super::{Connection, Terms};
use crate::clock::Clock;
use crate::fleet::{Problem, ProjectId};
pub use crate::gcp::gcloud::variable;
use crate::gcp::{self, Endpoints, Login, Reader, Storage, Width, Writer, gcloud};

/// How to reach Google, and as whom.
pub struct Access {
    endpoints: Endpoints,
    who: Who,
    timeout: Duration,
    login: OnceCell<Login>,
}

pub enum Who {
    /// For the simulator in this process, which takes any token.
    Demo,
    User {
        billing_project: Option<ProjectId>,
        impersonating: Option<String>,
    },
}

/// What is known of a login that works.
pub struct Identity {
    pub origin: String,
    pub email: Option<String>,
    pub quota_project: Option<String>,
}

/// What one project lets the caller do, besides listing its clusters.
pub struct Probe {
    pub operations: Option<Problem>,
    pub compute: Option<Problem>,
    pub permissions: Result<Vec<String>, Problem>,
}

/// gcloud's active project. It reads gcloud's files.
pub fn default_project() -> Option<ProjectId> {
    gcloud::property("core", "project")?.parse().ok()
}

impl Access {
    pub fn new(endpoints: Endpoints, who: Who, timeout: Duration) -> Self {
        Self { endpoints, who, timeout, login: OnceCell::new() }
    }

    /// It logs in when it is first used, so a command that needs nothing of it makes no request.
    pub fn storage(self: &Arc<Self>, clock: Clock) -> Storage {
        let access = self.clone();
        let connect = move || {
            let access = access.clone();
            async move { Ok(access.connect().await?.0) }
        };
        Storage::new(connect, clock)
    }

    async fn connect(&self) -> Result<(Reader, Writer), Problem> {
        let login = self.login.get_or_try_init(|| self.log_in()).await?.clone();
        Ok(gcp::connect(&self.endpoints, login, self.timeout, Width::allowed(matches!(self.who, Who::Demo))))
    }

    async fn log_in(&self) -> Result<Login, Problem> {
        let Who::User { billing_project, impersonating } = &self.who else {
            return Ok(Login::token("sim-demo", "demo@example.com"));
        };
        let login = Login::find(billing_project.clone()).await?;
        match impersonating {
            Some(account) => login.impersonate(account, &self.endpoints).await,
            None => Ok(login),
        }
    }
}

impl Connection {
    pub async fn open(access: &Access, terms: Terms) -> Result<Self, Problem> {
        Ok(Self::new(access.connect().await?, access.endpoints.clone(), terms))
    }

    /// As the journal names it.
    pub fn account(&self) -> &str {
        self.reader.account()
    }

    pub fn signs_own_tokens(&self) -> bool {
        self.reader.login().signs_own_tokens()
    }

    pub async fn token(&self) -> Result<String, Problem> {
        self.reader.login().token_now().await
    }

    pub async fn identify(&self) -> Result<Identity, Problem> {
        self.token().await?;
        let login = self.reader.login();
        let by_account = Some(self.account().to_owned()).filter(|account| account.contains('@'));
        Ok(Identity {
            origin: login.origin().to_string(),
            email: self.reader.email(&self.endpoints).await.or(by_account),
            quota_project: login.quota_project().await,
        })
    }

    pub async fn probe(&self, project: &ProjectId, permissions: &[&str]) -> Probe {
        let (operations, compute, permissions) = tokio::join!(
            self.reader.operations(project),
            self.reader.compute_problem(project),
            self.reader.permissions(project, permissions)
        );
        Probe { operations: operations.err(), compute, permissions }
    }

    /// Why the Billing Catalog can't be read, if it can't.
    pub async fn probe_prices(&self) -> Option<Problem> {
        self.reader.prices_problem().await
    }

    /// How many projects may be probed side by side.
    pub fn probes_at_once(&self) -> usize {
        self.reader.width().quarter()
    }
}
