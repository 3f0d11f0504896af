//! The dashboard's state, and how each event changes it.

mod draw;
mod keys;

use std::collections::HashMap;
use std::sync::Arc;

use super::chrome::Totals;
use super::dialog::{Dialog, Form, Gate, Step};
use super::event::Ticket;
use super::help::Help;
use super::menu::Menu;
use super::prompt::TextBox;
use super::tracker::Tracker;
use super::views::{Data, Details, Pane, View};
use super::{Effect, Event, Settings};
use crate::change::rollout::{Rollout, State};
use crate::change::{ChangeId, History, Phase};
use crate::fleet::{Filter, Resource, ResourceId, Size, Snapshot};
use crate::report::{Cell, Tone};

/// What has the keyboard, other than the view.
enum Overlay {
    Help(Help),
    Menu(Menu),
    Dialog(Box<Dialog>),
    Prompt(Purpose, TextBox),
}

enum Purpose {
    /// With the filter that Esc brings back.
    Filter(Filter),
    Search,
    Column,
}

pub struct App {
    settings: Settings,
    data: Data,
    totals: Totals,
    view: View,
    /// Each with whether it has seen the latest data.
    panes: HashMap<View, (Box<dyn Pane>, bool)>,
    details: Option<Details>,
    overlay: Option<Overlay>,
    tracker: Tracker,
    /// The rollouts that this dashboard drives or has driven.
    driven: HashMap<ChangeId, Arc<Rollout>>,
    gate: Gate,
    /// Shown until the next key.
    notice: Option<Cell>,
    /// Why declared state could not be loaded. Shown until it can.
    source_failure: Option<String>,
    asked_to_quit: bool,
    tickets: Ticket,
    effects: Vec<Effect>,
}

impl App {
    pub fn new(settings: Settings) -> Self {
        let data = Data {
            snapshot: Snapshot { discovering: true, ..Snapshot::default() },
            findings: Default::default(),
            drift: Default::default(),
            with_expected: false,
            marked: Vec::new(),
            rollouts: Vec::new(),
            filter: settings.filter.clone(),
            history: Ok(History::default()),
            extra_columns: settings.extra_columns.clone(),
            now: settings.clock.now(),
        };
        let (totals, panes, tracker, gate, effects) = Default::default();
        let (details, overlay, notice) = (None, None, None);
        Self {
            settings,
            data,
            totals,
            view: View::Overview,
            panes,
            details,
            overlay,
            tracker,
            gate,
            notice,
            source_failure: None,
            driven: HashMap::new(),
            asked_to_quit: false,
            tickets: 0,
            effects,
        }
    }

    pub fn update(&mut self, event: Event) -> Vec<Effect> {
        self.data.now = self.settings.clock.now();
        match event {
            Event::Key(key, at) => self.press(key, at),
            Event::Paste(text) => self.paste(&text),
            Event::Tick => {
                self.tracker.expire(self.data.now);
                self.effects.extend((self.view == View::Rollouts).then_some(Effect::ReadRollouts));
            }
            Event::Notice(message) => self.tell(message),
            Event::Rollouts(all) => self.take_rollouts(all.into_iter().map(Arc::new).collect()),
            Event::Driven(rollout) => {
                self.driven.insert(rollout.id.clone(), rollout.clone());
                self.take_rollouts(vec![rollout]);
            }
            Event::Hangup => self.effects.push(Effect::Quit),
            Event::Sources(failure) => self.source_failure = failure,
            Event::Fleet(snapshot, findings, drift) => {
                let project =
                    |data: &Data| Some(data.snapshot.get(&self.details.as_ref()?.id)?.project.read_at);
                let before = project(&self.data);
                (self.data.snapshot, self.data.findings, self.data.drift) = (snapshot, findings, drift);
                if project(&self.data) != before {
                    self.read_nodes();
                }
                self.totals = Totals::of(&self.data);
                self.data_changed();
            }
            Event::Nodes(id, nodes) => {
                if let Some(details) = self.details.as_mut().filter(|details| details.id == id) {
                    (details.nodes, details.reading_nodes) = (Some(nodes), false);
                    details.refresh(&self.data);
                }
            }
            Event::History(history) => {
                self.data.history = history;
                self.data_changed();
            }
            Event::Inverse(Ok((id, change))) if self.overlay.is_none() => {
                self.open_form(&id, Form::Fixed("Undo", change))
            }
            Event::Inverse(Ok(_)) => {}
            Event::Inverse(Err(why)) => self.tell(why),
            Event::Facts(ticket, facts) => self.with_dialog(|dialog| dialog.receive(ticket, facts)),
            Event::Alarm(ticket) => self.with_dialog(|dialog| dialog.alarm(ticket)),
            Event::Progress(progress) => {
                let is_journalled = !matches!(progress.phase, Phase::Checking);
                self.effects
                    .extend((is_journalled && self.view == View::History).then_some(Effect::ReadHistory));
                self.tracker.advance(progress);
            }
            Event::Finished(id, outcome) => {
                self.tracker.finish(&id, outcome, self.data.now);
                self.effects.push(Effect::ReadHistory);
            }
        }
        std::mem::take(&mut self.effects)
    }

    /// What to print after the terminal is given back.
    pub fn farewell(&self) -> Vec<String> {
        self.tracker.farewell().into_iter().chain(self.running_rollouts().map(Rollout::farewell)).collect()
    }

    fn running_rollouts(&self) -> impl Iterator<Item = &Rollout> {
        self.driven.values().map(|rollout| &**rollout).filter(|rollout| rollout.state == State::Running)
    }

    /// What this dashboard is driving, it knows better than a read of the disk.
    fn take_rollouts(&mut self, read: Vec<Arc<Rollout>>) {
        for rollout in read {
            let own = self.driven.get(&rollout.id).filter(|own| own.state == State::Running);
            self.data.rollouts.retain(|other| other.id != rollout.id);
            self.data.rollouts.push(own.cloned().unwrap_or(rollout));
        }
        self.data.rollouts.sort_by(|a, b| (a.created, &a.id).cmp(&(b.created, &b.id)));
        self.panes.entry(View::Rollouts).and_modify(|(_, is_fresh)| *is_fresh = false);
    }

    fn tell(&mut self, message: impl ToString) {
        self.notice = Some(Tone::Warn.of(message));
    }

    fn data_changed(&mut self) {
        self.panes.values_mut().for_each(|(_, is_fresh)| *is_fresh = false);
        self.details.iter_mut().for_each(|details| details.refresh(&self.data));
    }

    /// The current view as it was last drawn. Keys act on that, not on data that the user hasn't seen.
    fn pane(&mut self) -> (&mut Box<dyn Pane>, &Data) {
        let fresh = || {
            let mut pane = self.view.pane();
            pane.refresh(&self.data);
            (pane, true)
        };
        (&mut self.panes.entry(self.view).or_insert_with(fresh).0, &self.data)
    }

    fn bring_pane_up_to_date(&mut self) {
        if let Some((pane, is_fresh @ false)) = self.panes.get_mut(&self.view) {
            pane.refresh(&self.data);
            *is_fresh = true;
        }
    }

    fn resource(&mut self, id: &ResourceId) -> Option<Resource> {
        let resource = self.data.snapshot.get(id);
        if resource.is_none() {
            self.tell(format!("{id} is not in the fleet that is being watched."));
        }
        resource
    }

    fn read_nodes(&mut self) {
        let Some(details) = self.details.as_mut().filter(|details| !details.reading_nodes) else { return };
        let has_vms = |resource: &Resource| {
            resource.pool.as_ref().is_some_and(|pool| !matches!(pool.size, Size::Managed | Size::NotSaved))
        };
        if let Some(resource) = self.data.snapshot.get(&details.id).filter(has_vms) {
            details.reading_nodes = true;
            self.effects.push(Effect::ReadNodes(resource));
        }
    }

    /// The dialog's target is fixed here, whatever the table does afterwards.
    fn open_form(&mut self, id: &ResourceId, form: Form) {
        let Some(resource) = self.resource(id) else { return };
        self.tickets += 1;
        self.effects.push(match &form {
            Form::Rollout(selected, _) => Effect::ReadFacts(self.tickets, selected.clone()),
            _ => Effect::ReadFacts(self.tickets, vec![id.clone()]),
        });
        self.overlay = Some(Overlay::Dialog(Box::new(Dialog::new(
            self.tickets,
            &resource,
            form,
            self.settings.policy.clone(),
            self.data.now,
        ))));
    }

    fn with_dialog(&mut self, act: impl FnOnce(&mut Dialog) -> Step) {
        let Some(Overlay::Dialog(dialog)) = &mut self.overlay else { return };
        match act(dialog) {
            Step::Stay => {}
            Step::Close => self.overlay = None,
            Step::Switch(id, form) => self.open_form(&id, form),
            Step::Wait(after) => {
                self.tickets += 1;
                dialog.arm(self.tickets);
                self.effects.push(Effect::Alarm(self.tickets, after));
            }
            Step::Roll(proposal, accepted) => {
                self.overlay = None;
                self.data.marked.clear();
                self.data_changed();
                self.show(View::Rollouts);
                self.effects.push(Effect::Roll(proposal, accepted));
            }
            Step::Send(confirmed) => {
                self.overlay = None;
                self.effects.push(Effect::Execute(confirmed));
            }
        }
    }
}
