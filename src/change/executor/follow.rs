//! This module follows a request that was sent: it finds the operation if the reply was lost, waits for it, and verifies the result.
//! Nothing here can send a request that writes.

use jiff::SignedDuration;

use super::{Executor, Phase, Progress, Report, Show};
use crate::change::journal::Trace;
use crate::change::{ChangeId, Entry, Journal, JournalError, Outcome, OutcomeKind};
use crate::depot::Lock;
use crate::fleet::{Cause, Operation, OperationId, OperationKind, Problem, ResourceId, State, Vms};
use crate::poll::operations_on;

/// How many times to poll before concluding that something is not there.
const LOOKS: usize = 6;
const VM_LOOKS: usize = 30;
/// How many consecutive transient or credential errors to tolerate while following an operation.
const PATIENCE: usize = 120;
/// An operation that started more than this long after the intent is someone else's. The margin allows for clock skew.
const LATEST_START: SignedDuration = SignedDuration::from_mins(15);
/// How long GKE lists an operation.
const LISTED_FOR: SignedDuration = SignedDuration::from_hours(12 * 24);

/// An `Orphan` is a journalled step that has no outcome, and that no other process is following.
pub struct Orphan {
    pub entry: Entry,
    _claim: Lock,
}

/// Describes whether the process that journalled a step could still send it.
#[derive(Clone, Copy)]
pub(super) enum Sender {
    /// The process has made its one attempt, or has exited.
    Done,
    /// The process may be on another machine, and may only have stalled just before sending.
    MayWake,
}

impl Sender {
    /// Returns the outcome for a request that left no trace. Only `NotApplied` is ever retried automatically, so it must be certain.
    fn left_no_trace(self, detail: &str) -> Outcome {
        match self {
            Self::Done => OutcomeKind::NotApplied.because(detail),
            Self::MayWake => OutcomeKind::Unconfirmed.because(format!(
                "{detail} The process that was about to send it fell silent, and may still do so. Make sure that it has stopped before you go on."
            )),
        }
    }
}

enum Search {
    Landed(Option<OperationId>),
    NoTrace,
}

impl Executor {
    /// Claims the steps that a crash or `--no-wait` left without an outcome.
    pub async fn adopt(&self) -> Result<Vec<Orphan>, JournalError> {
        let endpoint = self.endpoint.clone();
        self.with_journal(move |journal| orphans(journal, &endpoint)).await
    }

    /// Returns a change's outcome, following it to its end if necessary. Returns `None` if it was never journalled, and so never sent.
    pub async fn outcome_of(
        &self,
        id: &ChangeId,
        report: Report<'_>,
    ) -> Result<Option<Outcome>, JournalError> {
        loop {
            let id = id.clone();
            let look_up = move |journal: &Journal| {
                let claim = journal
                    .claim(&id)
                    .map_err(|source| JournalError::Unclaimable { id: id.clone(), source })?;
                Ok((journal.read()?.last_step_of(&id).cloned(), claim))
            };
            match self.with_journal(look_up).await? {
                (Some(Entry { outcome: Some(outcome), .. }), _) => return Ok(Some(outcome)),
                // Another process is following the change, and will journal the outcome.
                (_, None) => self.clock.pause().await,
                (None, Some(_)) => return Ok(None),
                (Some(entry), Some(claim)) => {
                    return Ok(Some(self.resume(Orphan { entry, _claim: claim }, true, report).await));
                }
            }
        }
    }

    /// Finds an orphan's outcome. Without `wait`, an operation that is still running is not waited for.
    pub async fn resume(&self, orphan: Orphan, wait: bool, report: Report<'_>) -> Outcome {
        let entry = orphan.entry.clone();
        let (id, resource, title) =
            (entry.id.clone(), entry.intent.resource.clone(), entry.intent.what.clone());
        let progress =
            Progress { id, resource, title, step: (entry.step, entry.intent.steps), phase: Phase::Checking };
        let show = |phase| report(Progress { phase, ..progress.clone() });
        let unsent = entry.intent.steps - entry.step.min(entry.intent.steps);
        let sender = if self.journal.depot().is_shared() { Sender::MayWake } else { Sender::Done };
        let mut outcome = self.finish(entry, sender, wait, &show).await;
        if unsent > 0 {
            outcome.detail += &format!(
                " The plan's last {} never sent; run it again.",
                if unsent == 1 { "step was" } else { "steps were" }
            );
        }
        outcome
    }

    pub(super) async fn finish(
        &self,
        mut entry: Entry,
        sender: Sender,
        wait: bool,
        show: Show<'_>,
    ) -> Outcome {
        match &entry.intent.trace {
            Trace::Inside if matches!(sender, Sender::MayWake) && !entry.sent => {
                return self.close(&entry, sender.left_no_trace("Nothing shows that it began.")).await;
            }
            Trace::Inside => return self.close(&entry, super::drain::interrupted()).await,
            Trace::VmDeletion(vm) => return self.see_vm_go(&entry, vm, sender, wait, show).await,
            _ => {}
        }
        if !entry.sent {
            show(Phase::Searching);
            match self.search(&entry).await {
                Ok(Search::Landed(operation)) => self.mark_sent(&mut entry, operation).await,
                Ok(Search::NoTrace) => return self.conclude_without_trace(&entry, sender).await,
                Err(problem) => return unknown(&problem),
            }
        }
        if let Some(outcome) = self.see_operation_through(&entry, wait, show).await {
            return outcome;
        }
        show(Phase::Verifying);
        let outcome = match self.look(|| async { Ok(self.unmet(&entry).await?.map_or(Ok(()), Err)) }).await {
            Ok(Ok(())) => OutcomeKind::Succeeded.because("Done, and confirmed by reading it again."),
            Ok(Err(unmet)) => OutcomeKind::Unconfirmed.because(format!("GKE reports success, but {unmet}.")),
            Err(problem) => return unknown(&problem),
        };
        self.close(&entry, outcome).await
    }

    /// Returns `None` if the step has no operation, or if the operation ended as intended.
    async fn see_operation_through(&self, entry: &Entry, wait: bool, show: Show<'_>) -> Option<Outcome> {
        let cancels =
            if let Trace::Cancels(operation) = &entry.intent.trace { Some(operation) } else { None };
        let id = entry.operation.as_ref().or(cancels)?;
        let outcome = match self.follow(entry, id, wait, show).await {
            Ok(operation) if operation.is_active() => {
                return Some(OutcomeKind::Started.because(format!("GKE is at work on {id}.")));
            }
            Ok(operation) if cancels.is_none() => OutcomeKind::Failed.because(operation.failure()?),
            Ok(operation) if operation.state == State::Done => {
                OutcomeKind::Failed.because("The upgrade finished before it could be cancelled.")
            }
            Ok(_) => return None,
            Err(problem) if problem.cause == Cause::NotFound => {
                OutcomeKind::Unconfirmed.because(format!("GKE no longer knows {id}."))
            }
            Err(_) if !wait => return Some(OutcomeKind::Started.because(format!("GKE has it as {id}."))),
            Err(problem) => return Some(unknown(&problem)),
        };
        Some(self.close(entry, outcome).await)
    }

    /// Polls the instance group until the VM is gone, because Compute's operation ends as soon as the deletion is scheduled.
    async fn see_vm_go(
        &self,
        entry: &Entry,
        vm: &str,
        sender: Sender,
        wait: bool,
        show: Show<'_>,
    ) -> Outcome {
        show(Phase::Verifying);
        let mut looks = 0;
        let outcome = loop {
            match self.vm_action(&entry.intent.resource, vm).await {
                Ok(None) => break OutcomeKind::Succeeded.because("Done: its group no longer lists it."),
                Ok(Some(action)) if action == "DELETING" && !wait => {
                    return OutcomeKind::Started.because("Compute is deleting it.");
                }
                Ok(Some(action)) if action == "DELETING" => looks = 0,
                Ok(Some(_)) if looks >= VM_LOOKS => {
                    break sender
                        .left_no_trace("Its group shows no sign of deleting it. It was not asked again.");
                }
                Err(problem) if looks >= VM_LOOKS => return unknown(&problem),
                _ => looks += 1,
            }
            self.clock.pause().await;
        };
        self.close(entry, outcome).await
    }

    pub(super) async fn is_vm_going(&self, pool: &ResourceId, vm: &str) -> bool {
        self.vm_action(pool, vm).await.is_ok_and(|action| action.is_none_or(|action| action == "DELETING"))
    }

    /// Returns the instance group's current action on a VM, or `None` if the pool has no such VM.
    async fn vm_action(&self, pool: &ResourceId, vm: &str) -> Result<Option<String>, Problem> {
        let cluster = self.reader.cluster(&pool.cluster).await?;
        let Some(pool) = cluster.pool(pool.name()) else { return Ok(None) };
        let Vms { vms, mut gaps, .. } = self.reader.vms(pool).await;
        match vms.into_iter().find(|one| one.name == vm) {
            Some(found) => Ok(Some(found.action)),
            None => gaps.pop().map_or(Ok(None), Err),
        }
    }

    /// Calls `ask` until its inner result is `Ok`, a permanent error occurs or `MAX_POLLS` is reached. Returns the last result.
    async fn look<T, E, F>(&self, ask: impl Fn() -> F) -> Result<Result<T, E>, Problem>
    where
        F: Future<Output = Result<Result<T, E>, Problem>>,
    {
        for _ in 1..LOOKS {
            match ask().await {
                Ok(Ok(found)) => return Ok(Ok(found)),
                Err(problem) if !problem.is_passing() => return Err(problem),
                _ => {}
            }
            self.clock.pause().await;
        }
        ask().await
    }

    async fn unmet(&self, entry: &Entry) -> Result<Option<String>, Problem> {
        let cluster = self.reader.cluster(&entry.intent.resource.cluster).await?;
        Ok(entry.intent.expect.iter().find_map(|expect| expect.unmet(&cluster, &entry.intent.resource)))
    }

    async fn search(&self, entry: &Entry) -> Result<Search, Problem> {
        let found = self.look(|| async { Ok(self.search_once(entry).await?.ok_or(())) }).await?;
        Ok(found.map_or(Search::NoTrace, Search::Landed))
    }

    /// Returns `Some` if the request is known to have arrived. The inner value is the operation that it started, if any.
    async fn search_once(&self, entry: &Entry) -> Result<Option<Option<OperationId>>, Problem> {
        let cluster = &entry.intent.resource.cluster;
        match &entry.intent.trace {
            Trace::Inside | Trace::VmDeletion(_) => Ok(None),
            Trace::Resource => Ok(self.unmet(entry).await?.is_none().then_some(None)),
            Trace::Cancels(id) => Ok(matches!(
                self.reader.operation(cluster, id).await?.state,
                State::Cancelling | State::Cancelled
            )
            .then_some(None)),
            Trace::NewOperation { on, kind, since, seen } => {
                let operations = operations_on(&self.reader, cluster).await?;
                let history = self.with_journal(Journal::read).await.unwrap_or_default();
                let taken: Vec<_> = history.entries.into_iter().filter_map(|entry| entry.operation).collect();
                let fits = |op: &&Operation| could_be_started_by(op, on, kind.as_ref());
                let is_new = |op: &&Operation| {
                    op.started >= *since && !seen.contains(&op.id) && !taken.contains(&op.id)
                };
                let in_time =
                    |op: &&Operation| op.started.is_none_or(|at| at.duration_since(entry.at) < LATEST_START);
                Ok(operations
                    .iter()
                    .filter(fits)
                    .filter(is_new)
                    .rfind(in_time)
                    .map(|operation| Some(operation.id.clone())))
            }
        }
    }

    async fn conclude_without_trace(&self, entry: &Entry, sender: Sender) -> Outcome {
        let outcome = match self.unmet(entry).await {
            Err(problem) if problem.cause != Cause::NotFound => return unknown(&problem),
            _ if self.clock.now().duration_since(entry.at) > LISTED_FOR => OutcomeKind::Unconfirmed
                .because("It was too long ago for GKE to say whether it got the request."),
            Ok(None) if !entry.intent.expect.is_empty() => OutcomeKind::Unconfirmed
                .because("GKE lists no operation for the request, yet the resource reads as planned."),
            _ => sender.left_no_trace("GKE shows no trace of the request. It was not sent again."),
        };
        self.close(entry, outcome).await
    }

    async fn follow(
        &self,
        entry: &Entry,
        id: &OperationId,
        wait: bool,
        show: Show<'_>,
    ) -> Result<Operation, Problem> {
        let mut failures = 0;
        loop {
            match self.reader.operation(&entry.intent.resource.cluster, id).await {
                Ok(operation) => {
                    failures = 0;
                    show(Phase::Following(Box::new(operation.clone())));
                    if !operation.is_active() || !wait {
                        return Ok(operation);
                    }
                }
                // Credentials can be renewed meanwhile, and GKE can take a moment to list a new operation.
                Err(problem) => {
                    failures += 1;
                    let patience =
                        if problem.is_passing() || problem.cause == Cause::Login { PATIENCE } else { LOOKS };
                    let just_sent = problem.cause == Cause::NotFound
                        && self.clock.now().duration_since(entry.at) < LATEST_START;
                    if failures >= patience || (!wait && !just_sent) {
                        return Err(problem);
                    }
                    show(Phase::OutOfTouch(problem.message));
                }
            }
            self.clock.pause().await;
        }
    }
}

fn orphans(journal: &Journal, endpoint: &str) -> Result<Vec<Orphan>, JournalError> {
    let open = || {
        let mut entries = journal.read()?.entries;
        entries.retain(|entry| entry.outcome.is_none() && entry.intent.endpoint == endpoint);
        Ok(entries)
    };
    let claim = |entry: Entry| Some((journal.claim(&entry.id).ok()??, entry.id));
    let claims: Vec<_> = open()?.into_iter().filter_map(claim).collect();
    // Read again: the process that was following a step may have finished just before the claim.
    let still_open = if claims.is_empty() { Vec::new() } else { open()? };
    let orphan = |(claim, id)| {
        Some(Orphan { entry: still_open.iter().rfind(|entry| entry.id == id)?.clone(), _claim: claim })
    };
    Ok(claims.into_iter().filter_map(orphan).collect())
}

/// Returns true if a request on `target` could have started the operation. GKE lists some pool operations under the cluster.
fn could_be_started_by(operation: &Operation, target: &ResourceId, kind: Option<&OperationKind>) -> bool {
    let (is_of_its_kind, filed_under_cluster) = match kind {
        Some(kind) => (operation.kind == *kind, OperationKind::CreateNodePool),
        None => (operation.kind != OperationKind::AutoRepairNodes, OperationKind::UpdateCluster),
    };
    let is_on_cluster =
        operation.kind == filed_under_cluster && operation.is_on(&target.cluster.clone().into());
    is_of_its_kind && (operation.is_on(target) || is_on_cluster)
}

fn unknown(problem: &Problem) -> Outcome {
    let advice = "Don't send it again: `fleetglass wait` finds out what became of it.";
    OutcomeKind::Unknown.because(format!("The outcome is unknown. {problem} {advice}"))
}
