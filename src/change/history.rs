//! The journal read back: one entry for each step that was attempted.

use jiff::Timestamp;

use super::journal::{Event, FORMAT, Intent, Line};
use super::step::Undo;
use super::{Change, ChangeId, Outcome, OutcomeKind};
use crate::fleet::{OperationId, ResourceId};

#[derive(Clone, Debug)]
pub struct Entry {
    pub id: ChangeId,
    pub step: usize,
    pub at: Timestamp,
    pub intent: Intent,
    pub sent: bool,
    pub operation: Option<OperationId>,
    pub outcome: Option<Outcome>,
}

impl Entry {
    /// What a filter's words are looked for in.
    pub fn words(&self) -> String {
        format!("{} {} {} {}", self.id.as_str(), self.intent.user, self.intent.what, self.state())
    }

    /// The outcome or, while there is none, how far it is known to have got.
    pub fn state(&self) -> String {
        match &self.outcome {
            Some(outcome) => outcome.kind.to_string(),
            None => if self.sent { "running" } else { "unknown" }.into(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct History {
    /// Oldest first.
    pub entries: Vec<Entry>,
    /// The numbers of lines that are torn, or in a newer format.
    pub skipped: Vec<usize>,
}

impl History {
    pub(super) fn parse(bytes: &[u8]) -> Self {
        let mut history = Self::default();
        for (index, bytes) in
            bytes.split(|byte| *byte == b'\n').enumerate().filter(|(_, line)| !line.trim_ascii().is_empty())
        {
            let Some(line) = serde_json::from_slice::<Line>(bytes).ok().filter(|line| line.version == FORMAT)
            else {
                history.skipped.push(index + 1);
                continue;
            };
            let Line { id, step, at, event, .. } = line;
            let is_its = |entry: &&mut Entry| entry.id == id && entry.step == step;
            match event {
                Event::Intent(intent) => {
                    history.entries.push(Entry {
                        id,
                        step,
                        at,
                        intent: *intent,
                        sent: false,
                        operation: None,
                        outcome: None,
                    });
                }
                Event::Sent { operation } => {
                    history
                        .entries
                        .iter_mut()
                        .rfind(is_its)
                        .into_iter()
                        .for_each(|e| (e.sent, e.operation) = (true, operation.clone()));
                }
                Event::Outcome(outcome) => {
                    history
                        .entries
                        .iter_mut()
                        .rfind(is_its)
                        .into_iter()
                        .for_each(|entry| entry.outcome = Some(outcome.clone()));
                }
            }
        }
        history
    }

    /// The inverse of a change, or of the latest that is neither undone nor an undo. It is planned and guarded like any other.
    pub fn undo(&self, id: Option<&str>, endpoint: &str) -> Result<(ResourceId, Change), String> {
        let took_effect = |entry: &&Entry| {
            entry.outcome.as_ref().is_none_or(|outcome| outcome.kind != OutcomeKind::NotApplied)
        };
        let undone: Vec<_> = self
            .entries
            .iter()
            .filter(took_effect)
            .filter_map(|entry| entry.intent.undoes.as_ref())
            .collect();
        let stands = |entry: &&Entry| {
            entry.intent.endpoint == endpoint && entry.intent.undoes.is_none() && !undone.contains(&&entry.id)
        };
        let latest = || self.entries.iter().filter(stands).rfind(took_effect);
        let id = id.or_else(|| Some(latest()?.id.as_str())).ok_or("The journal holds no change to undo.")?;
        let steps: Vec<&Entry> = self.entries.iter().filter(|entry| entry.id.as_str() == id).collect();
        let first = steps
            .first()
            .ok_or(format!("The journal has no change {id}. `fleetglass history` lists them."))?;
        if first.intent.endpoint != endpoint {
            return Err(format!("Change {id} was made on {}, not on {endpoint}.", first.intent.endpoint));
        }
        if steps.iter().any(|step| step.outcome.is_none()) {
            return Err(format!("Change {id} has not ended yet. `fleetglass wait` follows it."));
        }
        let succeeded = steps.iter().filter(|step| {
            step.outcome.as_ref().is_some_and(|outcome| outcome.kind == OutcomeKind::Succeeded)
        });
        let left =
            (first.intent.resource.clone(), succeeded.flat_map(|step| step.intent.expect.clone()).collect());
        let (of, mut inverse) = (first.id.clone(), None);
        for step in steps.into_iter().filter(took_effect) {
            inverse = Some(match (inverse, step.intent.undo.clone()) {
                (_, Undo::Impossible(reason)) => {
                    return Err(format!("Change {id} can't be undone. {reason}"));
                }
                // The inverses of `set` steps add up. Otherwise the last, which brings a pool back, covers those before.
                (Some((_, Change::Set(earlier))), Undo::By { resource, change: Change::Set(later) }) => {
                    (resource, Change::Set([earlier, later].concat()))
                }
                (_, Undo::By { resource, change }) => (resource, change),
            });
        }
        let (resource, inverse) =
            inverse.ok_or(format!("Change {id} was never applied, so there is nothing to undo."))?;
        Ok((resource, Change::Undo { of, left, inverse: Box::new(inverse) }))
    }
}
