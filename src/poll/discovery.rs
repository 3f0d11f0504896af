//! This module discovers the projects to poll, and repeats the search periodically.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, mpsc};

use super::{Message, Plan};
use crate::fleet::{Cause, Problem, Project, Scope};
use crate::gcp::{Detail, Indexed};

const REDISCOVER: Duration = Duration::from_secs(600);

/// Selects how the projects under a folder or an organization are found.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Discovery {
    /// Lists every project, with Resource Manager.
    #[default]
    Hierarchy,
    /// Lists only the projects that have clusters, with Cloud Asset Inventory.
    Inventory,
}

/// Receives Cloud Asset Inventory's copy of each project's clusters, to show until the project has been read from GKE.
pub type FirstRows = mpsc::UnboundedSender<Project>;

/// Holds the problems of one search. `gaps` mean that projects may be missing, and `notes` are only informational.
#[derive(Default)]
pub struct Outcome {
    pub gaps: Vec<Problem>,
    pub notes: Vec<Problem>,
}

struct Search<'a> {
    plan: &'a Plan,
    messages: &'a mpsc::UnboundedSender<Message>,
    first_rows: Option<FirstRows>,
}

impl Search<'_> {
    async fn run(&self) -> Outcome {
        let (mut outcome, mut rest) = (Outcome::default(), self.plan.scope.clone());
        if self.plan.discovery == Discovery::Inventory {
            for id in std::mem::take(&mut rest.folders) {
                if self.is_refused(&format!("folders/{id}"), &mut outcome).await {
                    rest.folders.push(id);
                }
            }
            for id in std::mem::take(&mut rest.organizations) {
                if self.is_refused(&format!("organizations/{id}"), &mut outcome).await {
                    rest.organizations.push(id);
                }
            }
        }
        outcome.gaps.extend(self.walk(&rest).await);
        outcome
    }

    async fn walk(&self, scope: &Scope) -> Vec<Problem> {
        self.plan.reader.discover(scope, &|found| drop(self.messages.send(Message::Found(found)))).await
    }

    /// Searches Cloud Asset Inventory, and returns true if the caller must fall back to Resource Manager.
    /// A transient or login error is only recorded as a gap, because it doesn't justify polling a whole organization.
    async fn is_refused(&self, parent: &str, outcome: &mut Outcome) -> bool {
        let take = |Indexed { found, rows }| {
            if let Some((shown, rows)) = self.first_rows.as_ref().zip(rows) {
                shown.send(rows).ok();
            }
            self.messages.send(Message::Found(found)).ok();
        };
        let detail = if self.first_rows.is_some() { Detail::Documents } else { Detail::Names };
        let Err(problem) = self.plan.reader.inventory(parent, detail, &take).await else { return false };
        if problem.is_passing() || problem.cause == Cause::Login {
            outcome.gaps.push(problem);
            return false;
        }
        let message = format!("{} Every project there is polled instead.", problem.message);
        outcome.notes.push(Problem { message, ..problem });
        true
    }
}

pub(super) async fn keep_discovering(
    plan: Arc<Plan>,
    mut first_rows: Option<FirstRows>,
    messages: mpsc::UnboundedSender<Message>,
    wake: Arc<Notify>,
) {
    loop {
        let outcome = Search { plan: &plan, messages: &messages, first_rows: first_rows.take() }.run().await;
        let has_gaps = !outcome.gaps.is_empty();
        messages.send(Message::Discovered(outcome)).ok();
        let Some(refresh) = plan.refresh else { return };
        let pause = if has_gaps { refresh } else { REDISCOVER.max(refresh) };
        tokio::time::timeout(pause, wake.notified()).await.ok();
    }
}
