//! This module keeps a dialog's preview in step with its fields, and asks for the data that the planner lacks.

use super::answers::{Answers, FormError};
use super::field::FieldName;
use super::next_step::NextStep;
use super::{Dialog, DialogStep, Form};
use crate::change::{Change, Guard, RequiredData, Template, WorkloadNeed};
use crate::fleet::Resource;
use crate::session::{JobAction, Missing, Planned, Planner, Preview, Request, SessionError};
use crate::tui::correlation_id::CorrelationId;

/// A `NoPreview` says why a dialog has nothing to confirm.
#[derive(Debug, thiserror::Error)]
pub enum NoPreview {
    #[error("Reading it afresh…")]
    Reading,
    #[error("This can affect Pods, so the cluster is being read…")]
    ReadingWorkloads,
    /// The planner's data could not be read, so editing the form can't help.
    #[error("No plan can be made. {}", .0.with_details())]
    Unreadable(SessionError),
    #[error(transparent)]
    Form(#[from] FormError),
    #[error(transparent)]
    Refused(#[from] SessionError),
}

impl Dialog {
    /// Returns what to fetch next, if anything. Only one fetch runs at a time.
    pub fn next_fetch(&mut self) -> Option<(CorrelationId, Box<Planner>, Missing)> {
        if self.is_fetching {
            return None;
        }
        let missing = self.missing.take()?;
        self.is_fetching = true;
        Some((self.id, self.planner.clone().into(), missing))
    }

    pub fn receive_planner(
        &mut self,
        dialog_id: CorrelationId,
        fetched: Result<Box<Planner>, SessionError>,
    ) -> DialogStep {
        if dialog_id != self.id {
            return DialogStep::Stay;
        }
        self.is_fetching = false;
        let risks_before = self.sendable().map(Preview::risks);
        match fetched {
            Ok(planner) => {
                self.planner = *planner;
                self.refill_fields();
                self.replan();
            }
            Err(error) => (self.preview, self.missing) = (Err(NoPreview::Unreadable(error)), None),
        }
        // What the user was confirming is no longer what would be sent.
        if self.sendable().map(Preview::risks) != risks_before {
            (self.typed_name, self.armed) = (None, None);
        }
        DialogStep::Stay
    }

    pub fn receive_saved_plan(
        &mut self,
        dialog_id: CorrelationId,
        prepared: Result<Box<Preview>, SessionError>,
    ) -> DialogStep {
        if dialog_id == self.id {
            self.preview = prepared.map(|preview| *preview).map_err(NoPreview::Unreadable);
            self.seen = false;
        }
        DialogStep::Stay
    }

    /// Fills the fields from the fresh read, and keeps whatever the user has typed.
    fn refill_fields(&mut self) {
        let Form::Change(id, _) = &self.form else { return };
        let Some(resource) = self
            .planner
            .view(&id.cluster)
            .and_then(|view| Resource::cluster_and_pools(view).find(|one| one.id() == *id))
        else {
            return;
        };
        let earlier = std::mem::replace(&mut self.fields, self.form.fields(Some(&resource)));
        if self.shows_more {
            self.fields.extend(self.form.more_fields());
        }
        self.fields.iter_mut().for_each(|field| field.keep_edits_from(&earlier));
        self.fields.extend(earlier.into_iter().filter(|field| field.name == FieldName::Reason));
        self.focus = self.focus.min(self.fields.len().saturating_sub(1));
        self.resource = Some(resource);
    }

    pub(super) fn replan(&mut self) {
        if matches!(self.form, Form::Apply(_)) || matches!(self.preview, Err(NoPreview::Unreadable(_))) {
            return;
        }
        (self.missing, self.next_step) = (None, None);
        self.preview = self.plan();
        if let Form::Change(id, template) = &self.form {
            if let (Ok(preview), Some(view)) = (&self.preview, self.planner.view(&id.cluster)) {
                self.next_step = NextStep::suggest(id, template, view, preview);
            }
            // A resize shows the pool's load once it is known, but a plan that doesn't need it never waits for it.
            if *template == Template::Resize && self.missing.is_none() {
                self.missing = self
                    .planner
                    .missing(std::slice::from_ref(id), RequiredData::workloads(WorkloadNeed::ForGuards));
            }
        }
        if self.needs_reason() {
            self.add_reason();
        }
        (self.seen, self.scroll) = (false, 0);
    }

    fn plan(&mut self) -> Result<Preview, NoPreview> {
        if let Form::Change(id, template) = &self.form
            && let Some(missing) = self.planner.missing(std::slice::from_ref(id), template.required_data())
        {
            return Err(self.wait_for(missing));
        }
        self.planner.set_reason(self.answers().reason()?);
        let planned = match self.request() {
            Ok(request) => self.planner.plan(&request).map_err(NoPreview::from),
            Err(error) => Err(NoPreview::from(error)),
        };
        match planned {
            Ok(Planned::Ready(preview)) => Ok(*preview),
            Ok(Planned::Needs(missing)) => Err(self.wait_for(missing)),
            Err(why) => self.autopilot_refusal().ok_or(why),
        }
    }

    fn wait_for(&mut self, missing: Missing) -> NoPreview {
        let reads_workloads =
            matches!(&missing, Missing::Data(all) if all.values().any(|one| one.needs_workloads()));
        self.missing = Some(missing);
        if reads_workloads { NoPreview::ReadingWorkloads } else { NoPreview::Reading }
    }

    fn answers(&self) -> Answers<'_> {
        Answers { fields: &self.fields, now: self.clock.now() }
    }

    fn request(&self) -> Result<Request, FormError> {
        let answers = self.answers();
        match &self.form {
            Form::Change(id, template) => {
                answers.request(id, template, self.planner.view(&id.cluster).ok_or(FormError::Unchanged)?)
            }
            Form::Rollout(selection, form) => form.request(selection, &answers),
            Form::Undo(id) => Ok(Request::Undo(id.clone())),
            Form::Job(job, action) => {
                let skipped = answers.get(FieldName::Skipped).and_then(|id| id.parse().ok());
                Ok(Request::Control {
                    job: job.id.clone(),
                    action: skipped.map_or(action.clone(), JobAction::Skip),
                })
            }
            Form::Apply(_) => Err(FormError::Unchanged),
        }
    }

    /// Returns Autopilot's refusal of any change to the target, which says more than a complaint about the form.
    fn autopilot_refusal(&self) -> Option<Preview> {
        let Form::Change(resource, _) = &self.form else { return None };
        match self
            .planner
            .plan(&Request::Change { resource: resource.clone(), change: Change::Set(Vec::new()) })
        {
            Ok(Planned::Ready(preview)) if preview.blocks().contains(&Guard::Autopilot) => Some(*preview),
            _ => None,
        }
    }

    /// Returns the step that saves the plan for someone else to review and apply.
    pub(super) fn save(&self) -> Option<DialogStep> {
        let request = self.request().ok().filter(|_| self.form.is_new_work() && self.preview.is_ok())?;
        Some(DialogStep::Save(self.planner.clone().into(), request.into()))
    }
}
