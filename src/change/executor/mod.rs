//! Sends confirmed plans: read again, journal, send once, follow, verify.

mod follow;

use std::time::Duration;

pub use follow::Orphan;

use super::journal::{Event, FORMAT, Intent, Line, Trace};
use super::step::Effect;
use super::{
    Change, ChangeId, Confirmed, Entry, Facts, Guard, Journal, Outcome, OutcomeKind, Plan, Policy, Step,
    Verdict,
};
use crate::clock::Clock;
use crate::fleet::{Cause, ClusterId, Operation, OperationKind, Problem, ResourceId, plain};
use crate::gcp::{Reader, Writer};
use crate::text;

#[derive(Clone, Debug)]
pub struct Progress {
    pub id: ChangeId,
    pub resource: ResourceId,
    pub title: String,
    /// Which step, counted from 1, and of how many.
    pub step: (usize, usize),
    pub phase: Phase,
}

#[derive(Clone, Debug)]
pub enum Phase {
    Checking,
    Sending,
    /// The reply was lost, and the operations list is being searched.
    Searching,
    Following(Box<Operation>),
    /// GKE can't be asked just now. The operation goes on without us.
    OutOfTouch(String),
    Verifying,
}

pub type Report<'a> = &'a (dyn Fn(Progress) + Sync);

pub struct Executor {
    reader: Reader,
    /// Absent in read-only mode, so that nothing above can send by mistake.
    writer: Option<Writer>,
    journal: Journal,
    policy: Policy,
    endpoint: String,
    clock: Clock,
    /// The pause between looks at an operation.
    pace: Duration,
}

impl Executor {
    pub fn new(
        (reader, writer): (Reader, Writer),
        journal: Journal,
        policy: Policy,
        endpoint: String,
        clock: Clock,
    ) -> Self {
        let writer = policy.read_only.is_none().then_some(writer);
        Self { reader, writer, journal, policy, endpoint, clock, pace: Duration::from_secs(1) }
    }

    #[cfg(test)]
    pub fn at_pace(self, pace: Duration) -> Self {
        Self { pace, ..self }
    }

    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    pub(super) fn now(&self) -> jiff::Timestamp {
        self.clock.now()
    }

    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    pub(super) fn policy(&self) -> &Policy {
        &self.policy
    }

    pub(super) async fn pause(&self) {
        tokio::time::sleep(self.pace).await;
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    pub async fn facts(&self, cluster: &ClusterId) -> Result<Facts, Problem> {
        Facts::read(&self.reader, cluster, self.clock.now()).await
    }

    /// The inverse of a journalled change, or of the latest.
    pub fn inverse(&self, id: Option<&str>) -> Result<(ResourceId, Change), String> {
        self.journal.read()?.undo(id, &self.endpoint).map_err(|why| why.to_string())
    }

    /// Runs the steps in order, and stops at the first that does not succeed. Without `wait`, the
    /// last is left running once GKE has it.
    pub async fn run(&self, id: &ChangeId, confirmed: Confirmed, wait: bool, report: Report<'_>) -> Outcome {
        let plan = confirmed.plan();
        let Some(writer) = &self.writer else {
            return OutcomeKind::Blocked.because(text::join(super::guards::read_only(&self.policy), ""));
        };
        let _claim = match self.journal.claim(id) {
            Ok(claim) => claim,
            Err(error) => return self.unjournalled(&error),
        };
        let (total, mut outcome) =
            (plan.steps().len(), OutcomeKind::Succeeded.because("Nothing had to change."));
        for (number, step) in (1..).zip(plan.steps()) {
            let progress = Progress {
                id: id.clone(),
                resource: plan.target().clone(),
                title: step.title.clone(),
                step: (number, total),
                phase: Phase::Checking,
            };
            let show = |phase| report(Progress { phase, ..progress.clone() });
            show(Phase::Checking);
            outcome = match self.prepare(id, plan, number, step).await {
                Ok((entry, fresh)) => self.send(writer, entry, &fresh, wait || number < total, &show).await,
                Err(outcome) => outcome,
            };
            if !matches!(outcome.kind, OutcomeKind::Succeeded | OutcomeKind::Started) {
                if total > 1 {
                    outcome.detail = format!(
                        "Stopped at step {number} of {total}; {} done. {}",
                        text::count(number - 1, "step"),
                        outcome.detail
                    );
                }
                // Exit code 5 promises that nothing was sent.
                if number > 1 && outcome.kind == OutcomeKind::Blocked {
                    outcome.kind = OutcomeKind::Failed;
                }
                break;
            }
        }
        outcome
    }

    /// Plans the step again on a fresh read, and journals the intent if it is still what was confirmed.
    async fn prepare(
        &self,
        id: &ChangeId,
        plan: &Plan,
        number: usize,
        step: &Step,
    ) -> Result<(Entry, Step), Outcome> {
        let target = plan.target();
        let facts = self.facts(&target.cluster).await.map_err(|problem| match problem.cause {
            Cause::NotFound => blocked([changed("The cluster no longer exists.")]),
            _ => OutcomeKind::NotApplied.because(format!("Nothing was sent. {problem}")),
        })?;
        let fresh =
            Plan::new(target, &step.change, &facts, &self.policy).map_err(|why| blocked([changed(&why)]))?;
        let difference = match fresh.steps() {
            _ if fresh.incarnation != plan.incarnation => Some("Another cluster has taken this name.".into()),
            [now] => step.basis.iter().zip(&now.basis).find(|(then, now)| then != now).map(
                |((what, then), (_, now))| match now {
                    serde_json::Value::String(now) => {
                        format!("Its {what} changed from {} to {now}.", plain(then))
                    }
                    _ => format!("Its {what} changed."),
                },
            ),
            _ if fresh.is_blocked() => None,
            _ => Some("Someone else has already made this change.".into()),
        };
        let mut objections = fresh.objections(&plan.risks());
        if difference.is_some() || (!objections.is_empty() && !fresh.is_blocked()) {
            objections.insert(0, changed(&difference.unwrap_or("There is a new risk.".into())));
        }
        let (true, [fresh_step]) = (objections.is_empty(), fresh.steps()) else {
            return Err(blocked(objections));
        };

        let intent = Intent {
            user: format!(
                "{}@{}",
                whoami::username().unwrap_or_default(),
                whoami::hostname().unwrap_or_default()
            ),
            account: self.reader.account().into(),
            endpoint: self.endpoint.clone(),
            resource: target.clone(),
            what: step.title.clone(),
            steps: plan.steps().len(),
            edits: fresh_step.edits.clone(),
            accepted: fresh.risks().into_iter().collect(),
            undoes: plan.undoes.clone(),
            trace: trace(target, fresh_step, &facts),
            expect: fresh_step.expect.clone(),
            undo: fresh_step.undo.clone(),
        };
        let entry = Entry {
            id: id.clone(),
            step: number,
            at: self.clock.now(),
            intent,
            sent: false,
            operation: None,
            outcome: None,
        };
        self.write(&entry, Event::Intent(Box::new(entry.intent.clone())))
            .map_err(|error| self.unjournalled(&error))?;
        Ok((entry, fresh_step.clone()))
    }

    async fn send(
        &self,
        writer: &Writer,
        mut entry: Entry,
        step: &Step,
        wait: bool,
        show: &(dyn Fn(Phase) + Sync),
    ) -> Outcome {
        show(Phase::Sending);
        tracing::info!(change = entry.id.as_str(), "{} {}", step.request.method(), step.request.path());
        match writer.send(&entry.intent.resource.cluster.project, &step.request).await {
            Ok(operation) => {
                self.mark_sent(&mut entry, operation.as_ref().map(|operation| operation.id.clone()));
                operation.into_iter().for_each(|operation| show(Phase::Following(Box::new(operation))));
            }
            Err(problem) if problem.cause == Cause::NoAnswer => {
                tracing::warn!(change = entry.id.as_str(), "{}", problem.message);
                let mut outcome = self.finish(entry, wait, show).await;
                if outcome.kind == OutcomeKind::NotApplied {
                    outcome.detail = format!("{} {}", problem.message, outcome.detail);
                }
                return outcome;
            }
            Err(problem) => {
                return self.close(
                    &entry,
                    OutcomeKind::NotApplied.because(format!("{problem} Nothing was changed.")),
                );
            }
        }
        self.finish(entry, wait, show).await
    }

    fn write(&self, entry: &Entry, event: Event) -> std::io::Result<()> {
        self.journal.append(&Line {
            version: FORMAT.version(),
            id: entry.id.clone(),
            step: entry.step,
            at: self.clock.now(),
            event,
        })
    }

    /// If this line is lost, the next start finds the operation again from the intent.
    fn mark_sent(&self, entry: &mut Entry, operation: Option<crate::fleet::OperationId>) {
        (entry.sent, entry.operation) = (true, operation.clone());
        if let Err(error) = self.write(entry, Event::Sent { operation }) {
            tracing::error!(change = entry.id.as_str(), "can't write the journal: {error}");
        }
    }

    fn close(&self, entry: &Entry, mut outcome: Outcome) -> Outcome {
        tracing::info!(change = entry.id.as_str(), outcome = %outcome.kind, "{}", outcome.detail);
        if let Err(error) = self.write(entry, Event::Outcome(outcome.clone())) {
            outcome.detail += &format!(" This could not be written to the journal: {error}.");
        }
        outcome
    }

    fn unjournalled(&self, error: &std::io::Error) -> Outcome {
        OutcomeKind::NotApplied.because(format!(
            "Nothing was sent: can't write the journal {}: {error}.",
            self.journal.path().display()
        ))
    }
}

fn changed(reason: &str) -> Verdict {
    Guard::Changed.says(reason, "Look at it again, and make a new plan.")
}

fn blocked(verdicts: impl IntoIterator<Item = Verdict>) -> Outcome {
    OutcomeKind::Blocked.because(format!("Nothing was sent. {}", text::join(verdicts, " ")))
}

fn trace(target: &ResourceId, step: &Step, facts: &Facts) -> Trace {
    let (on, kind) = match &step.effect {
        Effect::Cancel(operation) => return Trace::Cancels(operation.clone()),
        Effect::EndSoak => return Trace::Resource,
        Effect::AddPool(pool) => (pool.clone().into(), Some(OperationKind::CreateNodePool)),
        Effect::DeletePool => (target.clone(), Some(OperationKind::DeleteNodePool)),
        Effect::Resize { .. } => (target.clone(), Some(OperationKind::SetNodePoolSize)),
        Effect::Management => (target.clone(), Some(OperationKind::SetNodePoolManagement)),
        Effect::PoolVersion(_) => (target.clone(), Some(OperationKind::UpgradeNodes)),
        Effect::ControlPlaneVersion(_) => (target.clone(), Some(OperationKind::UpgradeMaster)),
        // GKE doesn't document the type of these.
        Effect::InPlace | Effect::Limits | Effect::Recreate { .. } | Effect::RollBack => {
            (target.clone(), None)
        }
    };
    let operations = facts.known_operations();
    // With no list to go by, only this machine's clock is left.
    let since = operations
        .iter()
        .filter_map(|op| op.started)
        .max()
        .or(facts.operations.is_err().then_some(facts.now));
    let seen = operations
        .iter()
        .filter(|op| op.started.is_none() || op.started == since)
        .map(|op| op.id.clone())
        .collect();
    Trace::NewOperation { on, kind, since, seen }
}
