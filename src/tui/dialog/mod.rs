//! The plan dialog: a form above the plan that it makes, and the confirmation.

mod aim;
mod answers;
mod draw;
mod field;
mod fields;
mod form;
mod gate;
mod offer;
mod onward;
mod picks;
mod reads;
mod steering;

use std::sync::Arc;
use std::time::Duration;

pub use aim::Aim;
use answers::{Answers, NoOffer};
use crossterm::event::{KeyCode, KeyEvent};
use field::{Field, Name};
pub use form::{Form, NodeWork, WayOut};
pub use gate::Gate;
use jiff::Timestamp;
use offer::Offered;
pub use offer::{Agreed, Command};
use onward::Onward;
use reads::Reads;
pub use steering::Steering;

use super::actions::Motion;
use super::keymap;
use super::prompt::TextBox;
use super::ticket::Ticket;
use crate::change::{Guard, NotAReason, Policy, RequiredData};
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
        form: Box<Form>,
        /// A plan is only ever built on these, which are fresh.
        views: Vec<ClusterView>,
    },
    /// With the time at which the dialog was opened.
    Job(Arc<Job>, Steering, Timestamp),
}

pub struct Dialog {
    ticket: Ticket,
    subject: Subject,
    policy: Policy,
    fields: Vec<Field>,
    focus: usize,
    plan: Result<Offered, NoOffer>,
    reads: Reads,
    onward: Option<Onward>,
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
        let (focus, has_reason) = (form.first_focus(&fields), policy.reason.is_some());
        let subject = Subject::Resource { shown, form: form.into(), views: Vec::new() };
        let mut dialog = Self { focus, ..Self::about(ticket, subject, fields, policy) };
        if has_reason {
            dialog.add_reason();
        }
        dialog
    }

    /// Gives the place of its field, which is the last.
    fn add_reason(&mut self) -> usize {
        if !self.has_reason_field() {
            let given = crate::text::join(&self.policy.reason, "");
            self.fields.push(Field::text(Name::Reason, &given, "a ticket, or a few words for the journal"));
        }
        self.fields.len() - 1
    }

    fn has_reason_field(&self) -> bool {
        self.fields.last().is_some_and(|field| field.name == Name::Reason)
    }

    fn form(&self) -> Option<&Form> {
        match &self.subject {
            Subject::Resource { form, .. } => Some(form),
            Subject::Job(..) => None,
        }
    }

    pub fn steering(
        ticket: Ticket,
        job: Arc<Job>,
        steering: Steering,
        policy: Policy,
        now: Timestamp,
    ) -> Self {
        let fields = steering.fields(&job);
        let mut dialog = Self::about(ticket, Subject::Job(job, steering, now), fields, policy);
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
            reads: Reads::default(),
            onward: None,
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

    /// Returns what is to be read next for the plan, if anything. One read is under way at a time.
    pub fn next_read(&mut self) -> Option<(Ticket, Vec<(ClusterView, RequiredData)>)> {
        let Subject::Resource { views, .. } = &self.subject else { return None };
        Some((self.ticket, self.reads.begin(views)?))
    }

    pub fn receive_required(&mut self, ticket: Ticket, read: Vec<ClusterView>) -> Step {
        let Subject::Resource { views, .. } = &self.subject else { return Step::Stay };
        if ticket == self.ticket {
            let risks = |dialog: &Self| dialog.sendable().map(Offered::risks);
            let (before, views) = (risks(self), self.reads.finish(views, read));
            self.take_views(views);
            // What was confirmed is no longer what would be sent.
            if risks(self) != before {
                (self.name, self.armed) = (None, None);
            }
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
            self.fields.extend(earlier.into_iter().filter(|field| field.name == Name::Reason));
        }
        *views = fresh;
        self.focus = self.focus.min(self.fields.len().saturating_sub(1));
        self.replan();
    }

    fn replan(&mut self) {
        if matches!(self.plan, Err(NoOffer::Unreadable(_))) {
            return;
        }
        (self.plan, self.onward) = self.offer();
        if let Subject::Resource { form, views, .. } = &self.subject
            && !self.reads.suffice(form, self.plan.as_ref().ok(), views)
        {
            (self.plan, self.onward) = (Err(NoOffer::ReadingWorkloads), None);
        }
        if self.plan.as_ref().is_ok_and(|plan| plan.blocks().contains(&Guard::NoReason)) {
            self.add_reason();
        }
        self.seen = false;
        self.scroll = 0;
    }

    fn offer(&self) -> (Result<Offered, NoOffer>, Option<Onward>) {
        let answers = Answers { fields: &self.fields, policy: &self.policy };
        let reason = match answers.text(Name::Reason).parse() {
            Err(NotAReason::Blank) => None,
            Err(why) => return (Err(NoOffer::Reason(why)), None),
            Ok(reason) => Some(reason),
        };
        let answers = Answers { policy: &Policy { reason, ..self.policy.clone() }, ..answers };
        match &self.subject {
            Subject::Resource { shown, form, views } => {
                let plan = answers.offer(form, &shown.id(), views);
                let onward = plan
                    .as_ref()
                    .ok()
                    .and_then(|plan| Onward::from(form, &shown.id(), views.first()?, plan, &answers));
                (plan, onward)
            }
            Subject::Job(job, steering, now) => {
                let skipped = answers.get(Name::Skipped).and_then(|id| id.parse().ok());
                (steering.offer(job, skipped, *now).map_err(NoOffer::from), None)
            }
        }
    }

    /// What is being done, and to what.
    fn title(&self) -> (&'static str, String) {
        match &self.subject {
            Subject::Resource { shown, form, .. } => match &**form {
                Form::Rollout(selection, _) => {
                    (form.name(), format!("{} selected", selection.resources.len()))
                }
                _ => (form.name(), shown.id().to_string()),
            },
            Subject::Job(job, steering, _) => (steering.name(), crate::report::job::name(job)),
        }
    }

    /// What has to be typed to accept the risks.
    fn name_to_type(&self) -> String {
        match &self.subject {
            _ if matches!(self.form(), Some(Form::Rollout(..))) => "rollout".into(),
            Subject::Resource { shown, .. } => shown.id().name().into(),
            Subject::Job(job, ..) => job.kind.to_string(),
        }
    }

    fn sendable(&self) -> Option<&Offered> {
        self.plan.as_ref().ok().filter(|plan| !plan.is_blocked() && !plan.is_empty())
    }

    /// The pool whose autoscaling limits may be edited in place of a resize.
    fn offered_limits(&self) -> Option<ResourceId> {
        let Subject::Resource { shown, form, .. } = &self.subject else { return None };
        let is_autoscaled = !shown.cluster.is_autopilot() && shown.pool.as_ref()?.limits().is_some();
        (**form == Form::Resize && is_autoscaled && self.name.is_none() && self.focus == 0)
            .then(|| shown.id())
    }

    /// `too_soon` is the gate's word on this key.
    pub fn press(&mut self, key: KeyEvent, too_soon: bool) -> Step {
        self.complaint = self.armed.take().map(|_| gate::NOT_DELIBERATE);
        let (last, lone_choice) =
            (self.fields.len().saturating_sub(1), matches!(&self.fields[..], [only] if only.is_choice()));
        let (offered_limits, takes_reason) = (self.offered_limits(), self.form().is_some());
        match (keymap::name(key).as_str(), &mut self.name) {
            ("enter", _) => return self.enter(too_soon),
            ("esc", None) => return Step::Close,
            ("esc", Some(_)) => self.name = None,
            ("ctrl-y", _) => return self.command().map_or(Step::Stay, Step::Copy),
            ("pgdn", _) => self.scroll += 4,
            ("pgup", _) => self.scroll = self.scroll.saturating_sub(4),
            (_, Some(name)) => name.press(key),
            ("ctrl-t", _) if takes_reason => self.focus = self.add_reason(),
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
        if let Some(Onward { target, form, .. }) = self.onward.take() {
            return Step::Switch(target, form);
        }
        let Some(plan) = self.sendable() else {
            if self.plan.as_ref().is_ok_and(|plan| plan.blocks().contains(&Guard::NoReason)) {
                self.focus = self.add_reason();
            }
            let is_unread = matches!(
                self.plan,
                Err(NoOffer::Reading | NoOffer::ReadingWorkloads | NoOffer::Unreadable(_))
            );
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
