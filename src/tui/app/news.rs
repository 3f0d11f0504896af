//! What the dashboard learns without being asked: a newer fleet, and how its own work has ended.

use std::sync::Arc;

use super::App;
use super::panes::Outdated;
use crate::change::{ChangeId, Outcome, OutcomeKind};
use crate::fleet::ResourceId;
use crate::report::{Cell, Tone, activity};
use crate::text::count;
use crate::tui::analysis::Analysis;
use crate::tui::event::Effect;
use crate::tui::view::View;
use crate::tui::views::OwnFailure;

/// Ticks between looks at the jobs and the snoozes, which another process may have changed.
const RECORDS_EVERY: u32 = 15;
/// In the Jobs view, where each look is several requests.
const SHARED_RECORDS_EVERY: u32 = 3;

impl App {
    pub(super) fn tick(&mut self) {
        self.tracker.expire(self.data.now);
        self.ticks += 1;
        let in_their_view = if self.settings.records.is_shared() { SHARED_RECORDS_EVERY } else { 1 };
        if self.ticks.is_multiple_of(if self.view == View::Rollouts { in_their_view } else { RECORDS_EVERY })
        {
            self.read_records();
        }
        let watched = self.selection().resource.map(|id| id.cluster.project);
        if std::mem::replace(&mut self.watched, watched.clone()) != watched {
            self.effects.push(Effect::Watch(watched));
        }
        self.watch_what_is_dwelt_on();
        self.study_what_is_dwelt_on();
    }

    pub(super) fn read_records(&mut self) {
        self.effects.extend(
            matches!(self.view, View::Rollouts | View::Overview | View::Handover).then_some(Effect::ReadJobs),
        );
        self.effects.push(Effect::ReadSnoozes);
    }

    pub(super) fn take_fleet(&mut self, fleet: Arc<Analysis>) {
        let old = std::mem::replace(&mut self.data.fleet, fleet);
        let was_read_again = |id: &ResourceId| {
            let read_at = |fleet: &Analysis| fleet.snapshot.get(id).map(|shown| shown.project.read_at);
            read_at(&old) != read_at(&self.data.fleet)
        };
        let has_newer_details = self.details.as_ref().is_some_and(|details| was_read_again(&details.id));
        let has_newer_focus = self.data.focus.as_ref().is_some_and(|focus| was_read_again(&focus.resource));
        self.effects.push(Effect::Discard(Box::new(old)));
        if has_newer_details {
            self.read_vms();
        }
        if has_newer_focus {
            self.read_vms_in_focus();
        }
        self.announce_critical();
        self.outdate(Outdated::ByData);
    }

    /// Several at once ring once.
    fn announce_critical(&mut self) {
        let mut news = self.alerts.news(&self.data.fleet, self.data.now);
        news.retain(|finding| self.data.snoozes.on(finding, self.data.now).is_none());
        let Some(first) = news.first() else { return };
        let more =
            if news.len() > 1 { format!(" And {}.", count(news.len() - 1, "other")) } else { String::new() };
        let said = format!("New, and critical, on {}: {}{more}", first.resource.id().short(), first.message);
        self.notice = Some(Tone::Bad.of(&said));
        self.effects.extend(self.settings.preferences.notify_critical.then_some(Effect::Notify(said)));
    }

    pub(super) fn take_outcome(&mut self, id: &ChangeId, title: String, outcome: Outcome) {
        let title = self.tracker.finish(id).unwrap_or(title);
        self.effects.extend([Effect::Notify(format!("{title}: {}", outcome.kind)), Effect::ReadHistory]);
        match outcome.kind {
            OutcomeKind::Succeeded => self.tracker.succeed(title, self.data.now),
            kind => self.take_failure(
                Some(id.clone()),
                activity::outcome_tone(kind).of(format!("{title}: {kind}. {}", outcome.detail)),
            ),
        }
    }

    pub(super) fn take_failure(&mut self, change: Option<ChangeId>, news: Cell) {
        self.data.failures.push(OwnFailure { at: self.data.now, change, what: news.text.clone() });
        self.tracker.fail(news);
        self.outdate_view(View::Handover, Outdated::ByData);
    }
}
