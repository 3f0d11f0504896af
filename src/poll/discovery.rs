//! Finds the projects to poll, again and again.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, mpsc};

use super::{Message, Plan};
use crate::fleet::{Cause, Problem, Project, Scope};
use crate::gcp::{Detail, Indexed};

const REDISCOVER: Duration = Duration::from_secs(600);

/// How the projects under a folder or an organization are found.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Discovery {
    /// All of them, from Resource Manager.
    #[default]
    Hierarchy,
    /// Those that have clusters, from Cloud Asset Inventory.
    Inventory,
}

/// Takes the inventory's own rows, to show until the projects have been read.
pub type FirstRows = mpsc::UnboundedSender<Project>;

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
                rest.folders
                    .extend(self.is_refused(&format!("folders/{id}"), &mut outcome).await.then_some(id));
            }
            for id in std::mem::take(&mut rest.organizations) {
                let parent = format!("organizations/{id}");
                rest.organizations.extend(self.is_refused(&parent, &mut outcome).await.then_some(id));
            }
        }
        outcome.gaps.extend(self.walk(&rest).await);
        outcome
    }

    async fn walk(&self, scope: &Scope) -> Vec<Problem> {
        self.plan.reader.discover(scope, &|found| drop(self.messages.send(Message::Found(found)))).await
    }

    /// Asks the inventory. Trouble that will pass is only a gap: it is no reason to poll a whole organization.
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
        let pause = plan
            .refresh
            .map(|refresh| if outcome.gaps.is_empty() { REDISCOVER.max(refresh) } else { refresh });
        messages.send(Message::Discovered(outcome)).ok();
        let Some(pause) = pause else { return };
        tokio::time::timeout(pause, wake.notified()).await.ok();
    }
}
