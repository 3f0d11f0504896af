//! This module discovers the projects to poll, and repeats the search periodically.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, mpsc};

use super::{Message, PollOptions};
use crate::fleet::{Cause, Problem, Project, Scope};
use crate::gcp::{InventoryDetail, InventoryEntry};

const REDISCOVERY_INTERVAL: Duration = Duration::from_secs(600);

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
pub type InventorySender = mpsc::UnboundedSender<Project>;

/// Holds the problems of one search. `gaps` mean that projects may be missing, and `notes` are only informational.
#[derive(Default)]
pub struct DiscoveryOutcome {
    pub gaps: Vec<Problem>,
    pub notes: Vec<Problem>,
}

struct Search<'a> {
    options: &'a PollOptions,
    messages: &'a mpsc::UnboundedSender<Message>,
    inventory_sender: Option<InventorySender>,
}

impl Search<'_> {
    async fn run(&self) -> DiscoveryOutcome {
        let (mut outcome, mut rest) = (DiscoveryOutcome::default(), self.options.scope.clone());
        if self.options.discovery == Discovery::Inventory {
            for id in std::mem::take(&mut rest.folders) {
                if self.search_inventory_or_fall_back(&format!("folders/{id}"), &mut outcome).await {
                    rest.folders.push(id);
                }
            }
            for id in std::mem::take(&mut rest.organizations) {
                if self.search_inventory_or_fall_back(&format!("organizations/{id}"), &mut outcome).await {
                    rest.organizations.push(id);
                }
            }
        }
        outcome.gaps.extend(self.walk_hierarchy(&rest).await);
        outcome
    }

    async fn walk_hierarchy(&self, scope: &Scope) -> Vec<Problem> {
        self.options.reader.discover(scope, &|found| drop(self.messages.send(Message::Found(found)))).await
    }

    /// Searches Cloud Asset Inventory, and returns true if the caller must fall back to Resource Manager.
    /// A transient or login error is only recorded as a gap, because it doesn't justify polling a whole organization.
    async fn search_inventory_or_fall_back(&self, parent: &str, outcome: &mut DiscoveryOutcome) -> bool {
        let take = |InventoryEntry { discovered: found, project: rows }| {
            if let Some((shown, rows)) = self.inventory_sender.as_ref().zip(rows) {
                shown.send(rows).ok();
            }
            self.messages.send(Message::Found(found)).ok();
        };
        let detail =
            if self.inventory_sender.is_some() { InventoryDetail::Documents } else { InventoryDetail::Names };
        let Err(problem) = self.options.reader.inventory(parent, detail, &take).await else { return false };
        if problem.is_transient() || problem.cause == Cause::Login {
            outcome.gaps.push(problem);
            return false;
        }
        let message = format!("{} Every project there is polled instead.", problem.message);
        outcome.notes.push(Problem { message, ..problem });
        true
    }
}

pub(super) async fn keep_discovering(
    options: Arc<PollOptions>,
    mut inventory_sender: Option<InventorySender>,
    messages: mpsc::UnboundedSender<Message>,
    wake: Arc<Notify>,
) {
    loop {
        let outcome =
            Search { options: &options, messages: &messages, inventory_sender: inventory_sender.take() }
                .run()
                .await;
        let has_gaps = !outcome.gaps.is_empty();
        messages.send(Message::Discovered(outcome)).ok();
        let Some(refresh) = options.refresh else { return };
        let pause = if has_gaps { refresh } else { REDISCOVERY_INTERVAL.max(refresh) };
        tokio::time::timeout(pause, wake.notified()).await.ok();
    }
}
