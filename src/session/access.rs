//! This module logs in to Google and builds the API clients.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OnceCell;

use crate::clock::Clock;
use crate::fleet::{Problem, ProjectId};
use crate::gcp::{self, Concurrency, Endpoints, Login, Reader, Storage, Writer, gcloud};

pub use crate::gcp::gcloud::env_var;

/// An `Access` holds Google's endpoints and the identity to use. It logs in once, on first use.
pub struct Access {
    pub endpoints: Endpoints,
    principal: Principal,
    timeout: Duration,
    login: OnceCell<Login>,
}

/// A `Principal` is the identity that a session logs in as.
pub enum Principal {
    /// This is for the simulator in this process, which accepts any token.
    Demo,
    User {
        billing_project: Option<ProjectId>,
        impersonating: Option<String>,
    },
}

/// Returns gcloud's active project, which it reads from gcloud's config files.
pub fn default_project() -> Option<ProjectId> {
    gcloud::property("core", "project")?.parse().ok()
}

impl Access {
    pub fn new(endpoints: Endpoints, principal: Principal, timeout: Duration) -> Self {
        Self { endpoints, principal, timeout, login: OnceCell::new() }
    }

    /// Returns a Cloud Storage client that logs in on first use, so that a command that doesn't need it makes no request.
    pub fn storage(self: &Arc<Self>, clock: Clock) -> Storage {
        let access = self.clone();
        let connect = move || {
            let access = access.clone();
            async move { Ok(access.connect().await?.0) }
        };
        Storage::new(connect, clock)
    }

    pub async fn connect(&self) -> Result<(Reader, Writer), Problem> {
        let login = self.login.get_or_try_init(|| self.log_in()).await?.clone();
        Ok(gcp::connect(
            &self.endpoints,
            login,
            self.timeout,
            Concurrency::from_file_limit(matches!(self.principal, Principal::Demo)),
        ))
    }

    async fn log_in(&self) -> Result<Login, Problem> {
        let Principal::User { billing_project, impersonating } = &self.principal else {
            return Ok(Login::from_token("sim-demo", "demo@example.com"));
        };
        let login = Login::find(billing_project.clone()).await?;
        match impersonating {
            Some(account) => login.impersonate(account, &self.endpoints).await,
            None => Ok(login),
        }
    }
}
