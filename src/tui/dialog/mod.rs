//! The plan dialog: a form above the plan that it makes, and the confirmation.

mod answers;
mod draw;
mod field;
mod form;
mod gate;
mod offer;
mod picks;
mod steering;

use std::sync::Arc;
use std::time::Duration;

use answers::{Answers, NoOffer};
use crossterm::event::{KeyCode, KeyEvent};
use field::{Field, Name};
pub use form::{Form, NodeWork, WayOut};
pub use gate::Gate;
use offer::Offered;
pub use offer::{Agreed, Command};
pub use steering::Steering;

use super::actions::Motion;
use super::keymap;
use super::prompt::TextBox;
use super::ticket::Ticket;
use crate::change::Policy;
use crate::fleet::{ClusterView, Problem, Resource, ResourceId};
use crate::job::Job;

/// What the dialog wants done next.
pub enum Step {
    Stay,
    Close,
    Switch(ResourceId, Form),
    /// Call [`Dialog::arm`], and [`Dialog::alarm`] after this long.
    Wait(Duration),
    Copy(String),
    Send(Agreed),
}

/// What a dialog is about.
enum Subject {
    Resource {
        /// As the table had it. It only fills the form.
        shown: Resource,
        form: Form,
        /// A plan is only ever built on these, which are fresh.
        views: Vec<ClusterView>,
    },
    Job(Arc<Job>, Steering),
}

pub struct Dialog {
    ticket: Ticket,
    subject: Subject,
    policy: Policy,
    fields: Vec<Field>,
    focus: usize,
    plan: Result<Offered, NoOffer>,
    /// Whether this very plan has been on the screen.
    seen: bool,
    /// The resource's name being typed, to accept the risks.
    name: Option<TextBox>,
    /// Enter was pressed, and the plan goes unless another key comes first.
    armed: Option<Ticket>,
    complaint: Option<&'static str>,
    scroll: usize,
}

impl Dialog {
    /// The form is filled from the table's data at once, so that typing needn't wait for the network.
    pub fn new(ticket: Ticket, shown: Resource, form: Form, policy: Policy) -> Self {
        let fields = form.fields(&shown);
        let focus = form.first_focus(&fields);
        Self {
            focus,
            ..Self::about(ticket, Subject::Resource { shown, form, views: Vec::new() }, fields, policy)
        }
    }

    pub fn steering(ticket: Ticket, job: Arc<Job>, steering: Steering, policy: Policy) -> Self {
        let fields = steering.fields(&job);
        let mut dialog = Self::about(ticket, Subject::Job(job, steering), fields, policy);
        dialog.replan();
        dialog
    }

    fn about(ticket: Ticket, subject: Subject, fields: Vec<Field>, policy: Policy) -> Self {
        Self {
            ticket,
            subject,
            policy,
            fields,
            focus: 0,
            plan: Err(NoOffer::Reading),
            seen: false,
            name: None,
            armed: None,
            complaint: None,
            scroll: 0,
        }
    }

    pub fn receive(&mut self, ticket: Ticket, read: Result<Vec<ClusterView>, Problem>) -> Step {
        match read {
            _ if ticket != self.ticket => {}
            Err(problem) => self.plan = Err(problem.into()),
            Ok(views) => self.take_views(views),
        }
        Step::Stay
    }

    fn take_views(&mut self, fresh: Vec<ClusterView>) {
        let Subject::Resource { shown, form, views } = &mut self.subject else { return };
        if let Some(resource) = fresh.iter().flat_map(Resource::all_of).find(|one| one.id() == shown.id()) {
            let earlier = std::mem::replace(&mut self.fields, form.fields(&resource));
            for field in &mut self.fields {
                field.inherit(&earlier);
            }
        }
        *views = fresh;
        self.focus = self.focus.min(self.fields.len().saturating_sub(1));
        self.replan();
    }

    fn replan(&mut self) {
        if matches!(self.plan, Err(NoOffer::Unreadable(_))) {
            return;
        }
        let answers = Answers { fields: &self.fields, policy: &self.policy };
        self.plan = match &self.subject {
            Subject::Resource { shown, form, views } => answers.offer(form, &shown.id(), views),
            Subject::Job(job, steering) => {
                let skipped = answers.get(Name::Skipped).and_then(|id| id.parse().ok());
                steering.offer(job, skipped).map_err(NoOffer::from)
            }
        };
        self.seen = false;
        self.scroll = 0;
    }

    /// What is being done, and to what.
    fn title(&self) -> (&'static str, String) {
        match &self.subject {
            Subject::Resource { form: form @ Form::Rollout { selection, .. }, .. } => {
                (form.name(), format!("{} selected", selection.resources.len()))
            }
            Subject::Resource { shown, form, .. } => (form.name(), shown.id().to_string()),
            Subject::Job(job, steering) => (steering.name(), crate::report::job::name(job)),
        }
    }

    /// What has to be typed to accept the risks.
    fn name_to_type(&self) -> String {
        match &self.subject {
            Subject::Resource { form: Form::Rollout { .. }, .. } => "rollout".into(),
            Subject::Resource { shown, .. } => shown.id().name().into(),
            Subject::Job(job, _) => job.kind.to_string(),
        }
    }

    fn sendable(&self) -> Option<&Offered> {
        self.plan.as_ref().ok().filter(|plan| !plan.is_blocked() && !plan.is_empty())
    }

    /// The pool whose autoscaling limits may be edited in place of a resize.
    fn offered_limits(&self) -> Option<ResourceId> {
        let Subject::Resource { shown, form: Form::Resize, .. } = &self.subject else { return None };
        let is_autoscaled = !shown.cluster.is_autopilot() && shown.pool.as_ref()?.limits().is_some();
        (is_autoscaled && self.name.is_none()).then(|| shown.id())
    }

    /// `too_soon` is the gate's word on this key.
    pub fn press(&mut self, key: KeyEvent, too_soon: bool) -> Step {
        self.complaint = self.armed.take().map(|_| gate::NOT_DELIBERATE);
        let (last, lone_choice) =
            (self.fields.len().saturating_sub(1), matches!(&self.fields[..], [only] if only.is_choice()));
        let offered_limits = self.offered_limits();
        match (keymap::name(key).as_str(), &mut self.name) {
            ("enter", _) => return self.enter(too_soon),
            ("esc", None) => return Step::Close,
            ("esc", Some(_)) => self.name = None,
            ("ctrl-y", _) => return self.command().map_or(Step::Stay, Step::Copy),
            ("pgdn", _) => self.scroll += 4,
            ("pgup", _) => self.scroll = self.scroll.saturating_sub(4),
            (_, Some(name)) => name.press(key),
            ("a", _) if let Some(pool) = offered_limits => return Step::Switch(pool, Form::autoscaling()),
            ("down" | "tab", _) if !lone_choice => self.focus = (self.focus + 1).min(last),
            ("up" | "shift-tab", _) if !lone_choice => self.focus = self.focus.saturating_sub(1),
            _ if key.code == KeyCode::Enter => {}
            _ => self.edit(|field| field.press(key)),
        }
        Step::Stay
    }

    pub fn scroll(&mut self, motion: Motion) {
        self.scroll = motion.apply(self.scroll, usize::MAX, 0);
    }

    /// What does the same in gcloud. Each step depends on the one before.
    fn command(&self) -> Option<String> {
        let Ok(Offered::Plan(plan)) = &self.plan else { return None };
        Some(crate::report::plan::gcloud(plan)?.join(" && "))
    }

    /// A paste may fill a field, but never the name that accepts a risk.
    pub fn paste(&mut self, text: &str) -> Step {
        self.complaint = self.armed.take().map(|_| gate::NOT_DELIBERATE);
        match self.name {
            Some(_) => self.complaint = Some("Type the name. Pasting it doesn't count."),
            None => self.edit(|field| field.paste(text)),
        }
        Step::Stay
    }

    fn edit(&mut self, edit: impl FnOnce(&mut Field)) {
        let Some(field) = self.fields.get_mut(self.focus) else { return };
        let before = field.value().to_owned();
        edit(field);
        if field.value() != before {
            self.replan();
        }
    }

    fn enter(&mut self, too_soon: bool) -> Step {
        let Some(plan) = self.sendable() else {
            let is_unread = matches!(self.plan, Err(NoOffer::Reading | NoOffer::Unreadable(_)));
            self.complaint = is_unread.then_some("There is no plan to send yet.");
            return Step::Stay;
        };
        match &self.name {
            None if !plan.risks().is_empty() => self.name = Some(TextBox::default()),
            Some(name) if name.text().trim() != self.name_to_type() => {
                self.complaint = Some("That is not its name.")
            }
            _ if too_soon => self.complaint = Some(gate::NOT_DELIBERATE),
            _ if !self.seen => self.complaint = Some("Read the plan first, then press Enter."),
            _ => return Step::Wait(gate::QUIET),
        }
        Step::Stay
    }

    pub fn arm(&mut self, ticket: Ticket) {
        self.armed = Some(ticket);
    }

    pub fn alarm(&mut self, ticket: Ticket) -> Step {
        let Some(plan) = self.sendable().filter(|_| self.armed == Some(ticket)) else { return Step::Stay };
        let accepted = if self.name.is_some() { plan.risks() } else { Default::default() };
        plan.agree(accepted).map_or(Step::Stay, Step::Send)
    }
}
