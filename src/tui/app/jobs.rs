//! Starting, following and steering jobs.

use std::sync::Arc;

use super::panes::Outdated;
use super::{App, Overlay};
use crate::job::rollout::{self, BlindSpots};
use crate::job::{Job, JobId, Request};
use crate::report;
use crate::tui::actions::Action;
use crate::tui::dialog::{Agreed, Aim, Command, Dialog, Form, Steering};
use crate::tui::event::Effect;
use crate::tui::menu::Menu;
use crate::tui::view::View;
use crate::tui::views::{Selection, jobs};

impl App {
    pub(super) fn running_jobs(&self) -> impl Iterator<Item = &Job> {
        self.driven.values().map(|job| &**job).filter(|job| job.status.is_running())
    }

    /// What this dashboard is driving, it knows better than a read of the disk.
    pub(super) fn take_jobs(&mut self, read: impl IntoIterator<Item = Arc<Job>>) {
        let standing =
            |jobs: &[Arc<Job>]| Vec::from_iter(jobs.iter().map(|job| (job.progress(), job.status.clone())));
        let before = standing(&self.data.jobs);
        for job in read {
            let own = self.driven.get(&job.id).filter(|own| own.status.is_running());
            self.data.jobs.retain(|other| other.id != job.id);
            self.data.jobs.push(own.cloned().unwrap_or(job));
        }
        self.data.jobs.sort_by(|a, b| (a.created, &a.id).cmp(&(b.created, &b.id)));
        if standing(&self.data.jobs) != before {
            [View::Overview, View::Handover]
                .into_iter()
                .for_each(|view| self.outdate_view(view, Outdated::ByData));
        }
        self.outdate_view(View::Rollouts, Outdated::ByData);
    }

    pub(super) fn take_driven(&mut self, job: Arc<Job>) {
        let before = self.driven.insert(job.id.clone(), job.clone());
        match &before {
            Some(before) if before.status.is_running() && !job.status.is_running() => {
                self.effects.push(Effect::Notify(format!("{}: {}", job.title, job.status.word())));
            }
            Some(before) if job.awaits_approval() && !before.awaits_approval() => {
                self.effects.push(Effect::Notify(format!("{}: the next wave needs approval", job.title)));
            }
            _ => {}
        }
        let first_row = jobs::row_key(&job, 1);
        self.take_jobs([job]);
        // One that has just been started is the one to pause, if any is.
        if before.is_none() && self.view == View::Rollouts {
            self.outdate_view(View::Rollouts, Outdated::ByUser);
            self.wanted_row = Some(first_row);
        }
    }

    /// On those marked or, with no marks, on every resource that has the selected finding.
    pub(super) fn roll_out(&mut self, row: Selection) {
        let mut selection = rollout::Selection {
            resources: self.data.marked.iter().cloned().collect(),
            ..Default::default()
        };
        let mut suggestion = None;
        if let Some(rule) = row.rule.filter(|_| selection.resources.is_empty()) {
            let (fleet, filter) = (&self.data.fleet, &self.data.filter);
            let alike = fleet.findings.ranked(|found| {
                found.rule.id == rule
                    && found.muted.is_none()
                    && !filter.matches_only_loosely(&found.resource)
                    && filter.matches_target(&fleet.snapshot, Some(&found.resource.id()), &found.words())
            });
            selection.resources = alike.iter().map(|finding| finding.resource.id()).collect();
            selection.blind_spots = BlindSpots::of(&fleet.snapshot, filter);
            suggestion = row.fix.flatten().and_then(|form| form.as_goal());
        }
        match (self.settings.policy.read_only, selection.resources.first().cloned()) {
            (Some(why), _) => self.tell(why),
            (None, Some(first)) => {
                self.open_form(&first, Form::Rollout(selection.into(), Aim::Typed(suggestion)))
            }
            (None, None) => self.tell(format!(
                "Mark clusters or pools with {} first, or select a finding in the Overview.",
                self.key(Action::Mark)
            )),
        }
    }

    fn job(&self, id: &JobId) -> Option<Arc<Job>> {
        self.data.jobs.iter().find(|job| job.id == *id).cloned()
    }

    pub(super) fn open_job_menu(&mut self, id: &JobId) {
        let Some(job) = self.job(id) else { return };
        match Menu::of_job(&job, self.settings.policy.read_only.is_some()) {
            Some(menu) => self.overlay = Some(Overlay::Menu(menu)),
            None => self.tell(report::job::standing(&job)),
        }
    }

    pub(super) fn steer(&mut self, id: &JobId, steering: Steering) {
        if steering == Steering::Pause {
            return self.pause_job(Some(id.clone()));
        }
        let Some(job) = self.job(id) else { return };
        self.tickets += 1;
        let dialog =
            Dialog::steering(self.tickets, job, steering, self.settings.policy.clone(), self.data.now);
        self.overlay = Some(Overlay::Dialog(dialog.into()));
    }

    /// It can do no harm, and may be urgent, so nothing is asked.
    pub(super) fn pause_job(&mut self, selected: Option<JobId>) {
        let Some(job) = selected else {
            let rollouts = self.key(Action::Show(View::Rollouts));
            return self.tell(format!("To pause a rollout, select it in Rollouts: {rollouts}."));
        };
        let command = Command { job, request: Some(Request::Pause), orders: None };
        self.effects.push(Effect::Send(Agreed::Steering(command)));
    }
}
