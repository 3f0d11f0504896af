//! The plan dialog: a form above the plan that it makes, and the confirmation.

mod draw;
mod field;
mod form;
mod gate;
mod offer;

use std::collections::BTreeSet;
use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent};
use jiff::Timestamp;

use field::Field;
pub use form::Form;
pub use gate::Gate;
use offer::Offered;

use super::actions::Motion;
use super::keymap;
use super::prompt::TextBox;
use super::ticket::Ticket;
use crate::change::rollout::Proposal;
use crate::change::{Confirmed, Facts, Guard, Plan, Policy};
use crate::fleet::{Problem, Resource, ResourceId};

/// What the dialog wants done next.
pub enum Step {
    Stay,
    Close,
    Switch(ResourceId, Form),
    /// Call [`Dialog::arm`], and [`Dialog::alarm`] after this long.
    Wait(Duration),
    Copy(String),
    Send(Confirmed),
    Roll(Proposal, BTreeSet<Guard>),
}

pub struct Dialog {
    ticket: Ticket,
    target: ResourceId,
    form: Form,
    policy: Policy,
    /// Whether the target has autoscaling limits that the user may edit.
    autoscaled: bool,
    fields: Vec<Field>,
    focus: usize,
    /// A plan is only ever built on these, never on the table's data.
    facts: Vec<Facts>,
    /// Or why there is none.
    plan: Result<Offered, String>,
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
    pub fn new(ticket: Ticket, resource: &Resource, form: Form, policy: Policy, now: Timestamp) -> Self {
        let fields = form.fields(&resource.id(), &Facts::saved(resource, now));
        Self {
            ticket,
            target: resource.id(),
            focus: form.first_focus(&fields),
            fields,
            form,
            policy,
            autoscaled: !resource.cluster.is_autopilot()
                && resource.pool.as_ref().is_some_and(|pool| pool.limits().is_some()),
            facts: Vec::new(),
            plan: Err("Reading it afresh…".into()),
            seen: false,
            name: None,
            armed: None,
            complaint: None,
            scroll: 0,
        }
    }

    pub fn receive(&mut self, ticket: Ticket, facts: Result<Vec<Facts>, Problem>) -> Step {
        match facts {
            _ if ticket != self.ticket => {}
            Err(problem) => self.plan = Err(format!("No plan can be made. {problem}")),
            Ok(facts) => {
                let Some(first) = facts.first() else { return Step::Stay };
                let earlier = std::mem::replace(&mut self.fields, self.form.fields(&self.target, first));
                self.fields.iter_mut().for_each(|field| field.inherit(&earlier));
                self.focus = self.focus.min(self.fields.len().saturating_sub(1));
                self.facts = facts;
                self.replan();
            }
        }
        Step::Stay
    }

    fn replan(&mut self) {
        let Some(facts) = self.facts.first() else { return };
        self.plan = match &self.form {
            Form::Rollout(selected, _) => Form::goal(&self.fields)
                .and_then(|(goal, pace)| Proposal::new(&goal, selected, &self.facts, &self.policy, pace))
                .map(Offered::Rollout),
            _ => self.plan_one(facts).map(Offered::Plan),
        };
        (self.seen, self.scroll) = (false, 0);
    }

    /// What has to be typed to accept the risks.
    fn name_to_type(&self) -> &str {
        if matches!(self.form, Form::Rollout(..)) { "rollout" } else { self.target.name() }
    }

    fn plan_one(&self, facts: &Facts) -> Result<Plan, String> {
        // Autopilot's refusal comes first, even for a form that can't be filled in.
        let refused =
            Plan::new(&self.target, &crate::change::Change::Set(Vec::new()), facts, &self.policy).ok();
        let refused =
            refused.filter(|plan| plan.verdicts().iter().any(|verdict| verdict.guard == Guard::Autopilot));
        match self.form.change(&self.fields, facts) {
            Ok(change) => Plan::new(&self.target, &change, facts, &self.policy),
            Err(why) => refused.ok_or(why),
        }
    }

    fn sendable(&self) -> Option<&Offered> {
        self.plan.as_ref().ok().filter(|plan| !plan.is_blocked() && !plan.is_empty())
    }

    fn offers_limits(&self) -> bool {
        self.form == Form::Resize && self.name.is_none() && self.autoscaled
    }

    /// `too_soon` is the gate's word on this key.
    pub fn press(&mut self, key: KeyEvent, too_soon: bool) -> Step {
        self.complaint = self.armed.take().map(|_| gate::NOT_DELIBERATE);
        let (last, lone_choice) =
            (self.fields.len().saturating_sub(1), matches!(&self.fields[..], [only] if only.is_choice()));
        let offers_limits = self.offers_limits();
        match (keymap::name(key).as_str(), &mut self.name) {
            ("enter", _) => return self.enter(too_soon),
            ("esc", None) => return Step::Close,
            ("esc", Some(_)) => self.name = None,
            ("ctrl-y", _) => return self.command().map_or(Step::Stay, Step::Copy),
            ("pgdn", _) => self.scroll += 4,
            ("pgup", _) => self.scroll = self.scroll.saturating_sub(4),
            (_, Some(name)) => name.press(key),
            ("a", _) if offers_limits => return Step::Switch(self.target.clone(), Form::autoscaling()),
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
            self.complaint = self.facts.is_empty().then_some("There is no plan to send yet.");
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
        plan.send(accepted)
    }
}
