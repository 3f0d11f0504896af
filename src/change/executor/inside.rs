//! This module runs the steps that use the Kubernetes API: cordons, drains and PDB changes. It also watches GKE's own drains.

use std::convert::Infallible;

use tokio::sync::watch;

use super::drain::Drain;
use super::{Answer, Executor, Phase, Show};
use crate::change::journal::Event;
use crate::change::{Action, ChangeId, Entry, Outcome, OutcomeKind};
use crate::fleet::workloads::{Name, Workloads};
use crate::fleet::{Cause, ClusterView, Problem};
use crate::gcp::Writer;
use crate::kubernetes::Hands;
use crate::poll::inside::Visit;
use crate::text::{self, count};

/// How many clock pauses to wait between checks of which node an upgrade is draining.
const LOOK_BEATS: usize = 10;

fn not_applied(problem: &Problem) -> Outcome {
    Outcome {
        cause: Some(problem.cause),
        ..OutcomeKind::NotApplied.because(format!("{problem} Nothing was changed."))
    }
}

/// Only a refusal proves that nothing was changed.
fn is_refusal(problem: &Problem) -> bool {
    matches!(problem.cause, Cause::Permission | Cause::Login | Cause::Refused | Cause::RateLimit)
}

fn unset(problem: &Problem) -> Outcome {
    match is_refusal(problem) {
        true => not_applied(problem),
        false => OutcomeKind::Unconfirmed
            .because(format!("{problem} Look at the budget to see which rule it has.")),
    }
}

impl Executor {
    pub(super) async fn work_inside(
        &self,
        writer: &Writer,
        entry: Entry,
        action: &Action,
        view: &ClusterView,
        show: Show<'_>,
    ) -> Outcome {
        let work = async {
            let hands =
                self.dialler.connect(view).await.map_err(|problem| not_applied(&problem))?.into_hands(writer);
            self.begin_inside(&entry).await?;
            match action {
                Action::Cordon { nodes, is_cordoned } => {
                    self.cordon(&hands, &entry.id, nodes, *is_cordoned).await
                }
                Action::Drain(order) => {
                    self.cordon(&hands, &entry.id, &order.to_cordon, true).await?;
                    Ok(Drain::new(&hands, order, &self.clock, self.journal.depot()).run(show).await)
                }
                Action::SetBudget { namespace, name, allowance } => {
                    hands.set_budget(namespace, name, *allowance).await.map_err(|problem| unset(&problem))?;
                    Ok(OutcomeKind::Succeeded.because("Done: the cluster has taken the rule."))
                }
                Action::Gke(_) | Action::DeleteVm(_) => {
                    Err(OutcomeKind::NotApplied.because("It is no work for a cluster."))
                }
            }
        };
        let (Ok(outcome) | Err(outcome)) = work.await;
        self.close(&entry, outcome).await
    }

    /// Marks the step as sent and confirms the locks again, because connecting to the cluster can take a long time.
    async fn begin_inside(&self, entry: &Entry) -> Result<(), Outcome> {
        self.write(entry, Event::Sent { operation: None })
            .await
            .map_err(|error| self.unjournalled(&error))?;
        self.confirm_locks().await
    }

    /// Stops at the first node that fails.
    async fn cordon(
        &self,
        hands: &Hands,
        id: &ChangeId,
        nodes: &[Name],
        is_cordoned: bool,
    ) -> Result<Outcome, Outcome> {
        for (done, node) in nodes.iter().enumerate() {
            let part_way = |why: String| {
                OutcomeKind::Failed
                    .because(format!("{why} {done} of {} were done before.", count(nodes.len(), "node")))
            };
            let checked = self.with_journal(|journal| journal.depot().check_locks()).await;
            checked.map_err(|error| part_way(format!("It stopped: {error}.")))?;
            hands.cordon(node, is_cordoned, &id.field_manager()).await.map_err(|problem| match done {
                0 if is_refusal(&problem) => not_applied(&problem),
                _ => part_way(problem.to_string()),
            })?;
        }
        Ok(OutcomeKind::Succeeded.because(format!("Done, on {}.", count(nodes.len(), "node"))))
    }

    /// Follows an operation that replaces nodes, and adds the node that GKE is draining to its progress.
    pub(super) async fn follow_with_drains(
        &self,
        entry: Entry,
        answer: Answer,
        view: &ClusterView,
        wait: bool,
        show: Show<'_>,
    ) -> Outcome {
        let (pool, sighting) = (entry.intent.resource.name().to_owned(), watch::Sender::new(None));
        let show_more = |mut phase| {
            if let (Phase::Following(operation), Some(seen)) = (&mut phase, &*sighting.borrow()) {
                operation.stage = Some(text::join(operation.stage.iter().chain([seen]), ", "));
            }
            show(phase);
        };
        tokio::select! {
            outcome = self.take_answer(entry, answer, wait, &show_more) => outcome,
            never = self.look_for_drains(view, &pool, &sighting) => match never {},
        }
    }

    async fn look_for_drains(
        &self,
        view: &ClusterView,
        pool: &str,
        sighting: &watch::Sender<Option<String>>,
    ) -> Infallible {
        let Ok(visit) = Visit::begin(&self.dialler, view.clone(), self.clock.now()).await else {
            return std::future::pending().await;
        };
        loop {
            let mut workloads = Workloads::default();
            visit.read_cordoned(pool, &mut workloads).await;
            sighting.send_replace(workloads.drain_under_way(pool));
            for _ in 0..LOOK_BEATS {
                self.clock.pause().await;
            }
        }
    }
}
