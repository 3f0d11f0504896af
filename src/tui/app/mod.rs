//! The dashboard's state, and how each event changes it.

mod acting;
mod choices;
mod draw;
mod drilling;
mod external;
mod filtering;
mod finding;
mod input;
mod jobs;
mod marking;
mod news;
mod panes;
mod snoozing;
mod studying;
mod trail;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use ratatui::layout::Rect;

use self::drilling::Attention;
use self::panes::{Outdated, Slot};
use self::trail::Crumb;
use super::alerts::Alerts;
use super::analysis::Analysis;
use super::chooser::Chooser;
use super::completion::Completion;
use super::dialog::{Agreed, Dialog, Form, Gate, Step};
use super::event::{Effect, Event};
use super::help::Help;
use super::keymap;
use super::menu::Menu;
use super::palette::Palette;
use super::program::Program;
use super::prompt::TextBox;
use super::settings::Settings;
use super::ticket::Ticket;
use super::tracker::Tracker;
use super::view::View;
use super::views::{Data, Details, Selection};
use crate::change::Phase;
use crate::checks::Finding;
use crate::config::{MemoryError, Remembered};
use crate::drift::SourceError;
use crate::fleet::{Filter, ProjectId, Resource, ResourceId, Size, Snapshot};
use crate::job::{Job, JobId};
use crate::report::{Cell, Tone};

/// What has the keyboard, other than the view.
enum Overlay {
    Help(Help),
    Menu(Menu),
    Dialog(Box<Dialog>),
    Prompt(Purpose, TextBox),
    /// With what was selected when it opened, which is what it acts on.
    Palette(Palette, Box<Selection>),
    Columns(Chooser),
    /// A command of the user's that makes changes.
    Confirm(Box<Program>),
}

enum Purpose {
    /// With the filter that Esc brings back.
    Filter(Filter),
    FilterName,
    Search,
    Column,
    Label,
    Snooze(Vec<Finding>),
}

pub struct App {
    settings: Settings,
    data: Data,
    view: View,
    /// Where each was last drawn.
    tabs: Vec<(Rect, View)>,
    panes: HashMap<View, Slot>,
    /// Input that came while the rows that it is meant for were being arranged.
    held: VecDeque<Event>,
    /// The row to select once there are rows.
    wanted_row: Option<String>,
    watched: Option<ProjectId>,
    attention: Attention,
    study: studying::Study,
    /// The way back, oldest step first.
    trail: Vec<Crumb>,
    details: Option<Details>,
    overlay: Option<Overlay>,
    completion: Option<Completion>,
    tracker: Tracker,
    alerts: Alerts,
    /// The jobs that this dashboard drives or has driven.
    driven: HashMap<JobId, Arc<Job>>,
    gate: Gate,
    /// Shown until the next key.
    notice: Option<Cell>,
    /// Why declared state could not be loaded. Shown until it can.
    source_failure: Option<SourceError>,
    /// The same for the snoozes.
    snooze_failure: Option<String>,
    /// Whether the last frame had room for panes side by side.
    is_wide: bool,
    ticks: u32,
    asked_to_quit: bool,
    /// It was ended by a signal or a lost terminal, and not by its user.
    is_hung_up: bool,
    tickets: Ticket,
    effects: Vec<Effect>,
}

impl App {
    pub fn new(settings: Settings, recalled: Result<Remembered, MemoryError>) -> Self {
        let notice = recalled.as_ref().err().map(|why| Tone::Warn.of(why));
        let remembered = recalled.unwrap_or_default();
        let view = View::TABS
            .iter()
            .copied()
            .find(|view| remembered.view == Some(view.id()))
            .unwrap_or(View::Overview);
        let of_config =
            settings.extra_columns.iter().filter(|name| !remembered.settings_columns.contains(name));
        let data = Data {
            fleet: Arc::new(Analysis {
                snapshot: Snapshot { discovering: true, ..Snapshot::default() },
                ..Analysis::default()
            }),
            reads_workloads: settings.workloads.is_some(),
            focus: None,
            vms: Default::default(),
            with_expected: false,
            show_secrets: settings.show_secrets,
            marked: Arc::default(),
            snoozes: Arc::default(),
            failures: Vec::new(),
            label: settings.label.clone(),
            jobs: Vec::new(),
            filter: settings.filter.clone(),
            history: Ok(Arc::default()),
            extra_columns: remembered.settings_columns.iter().chain(of_config).cloned().collect(),
            columns: remembered.columns,
            keys: settings.preferences.keys.clone(),
            now: settings.clock.now(),
        };
        let mut app = Self {
            settings,
            data,
            view,
            tabs: Vec::new(),
            panes: HashMap::new(),
            held: VecDeque::new(),
            wanted_row: None,
            watched: None,
            attention: Attention::default(),
            study: Default::default(),
            trail: Vec::new(),
            details: None,
            overlay: None,
            completion: None,
            tracker: Tracker::default(),
            alerts: Alerts::default(),
            driven: HashMap::new(),
            gate: Gate::default(),
            notice,
            source_failure: None,
            snooze_failure: None,
            is_wide: false,
            ticks: 0,
            asked_to_quit: false,
            is_hung_up: false,
            tickets: 0,
            effects: vec![Effect::ReadHistory],
        };
        app.show(view);
        app
    }

    pub fn update(&mut self, event: Event) -> Vec<Effect> {
        self.data.now = self.settings.clock.now();
        match event {
            Event::Key(key, _) if keymap::name(key) == keymap::INTERRUPT => self.handle(event),
            Event::Key(..) | Event::Paste(_) | Event::Click(_) | Event::Wheel(_) => {
                self.held.push_back(event)
            }
            _ => self.handle(event),
        }
        loop {
            // A small fleet's rows change only as they are drawn.
            if self.is_large() || self.awaits_rows() {
                self.arrange();
            }
            let awaits_rows = self.awaits_rows();
            if let Some(key) = self.wanted_row.take_if(|_| !awaits_rows) {
                self.pane().0.select(&key);
            }
            self.search();
            let must_wait = self
                .held
                .front()
                .is_some_and(|input| (awaits_rows && self.needs_rows(input)) || self.needs_matches(input));
            match self.held.pop_front_if(|_| !must_wait) {
                Some(input) => self.handle(input),
                None => return std::mem::take(&mut self.effects),
            }
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Key(key, at) => self.press(key, at),
            Event::Paste(text) => self.paste(&text),
            Event::Click(at) => self.click(at),
            Event::Wheel(motion) => self.wheel(motion),
            Event::Resized => {}
            Event::NoBrowser(url) => self.copy(url),
            Event::Exported { file, to_copy } => {
                let copied = if to_copy.is_some() { "Copied it. " } else { "" };
                self.effects.extend(to_copy.map(Effect::Copy));
                self.notice = Some(match file {
                    Ok(path) => Tone::Good.of(format!("{copied}Wrote {}", path.display())),
                    Err(why) => Tone::Warn.of(format!("{copied}{why}")),
                });
            }
            Event::Arranged(view, rows) => self.take_rows(view, rows),
            Event::Matched(matches) => self.take_matches(matches),
            Event::Tick => self.tick(),
            Event::Failure(why) => self.take_failure(None, Tone::Bad.of(why)),
            Event::Snoozes(read) => self.take_snoozes(read),
            Event::Notice(message) => self.tell(message),
            Event::Jobs(all) => self.take_jobs(all.into_iter().map(Arc::new)),
            Event::Driven(job) => self.take_driven(job),
            Event::Hangup => {
                self.is_hung_up = true;
                self.effects.push(Effect::Quit);
            }
            Event::Interrupt => self.effects.push(Effect::Quit),
            Event::Suspend | Event::Continued => {}
            Event::Sources(failure) => self.source_failure = failure,
            Event::Fleet(fleet) => self.take_fleet(fleet.into()),
            Event::Vms(id, vms) => {
                self.take_vms_in_focus(&id, &vms);
                if let Some(details) = self.details.as_mut().filter(|details| details.id == id) {
                    details.vms = Some(vms);
                    details.reading_vms = false;
                    details.refresh(&self.data);
                }
            }
            Event::History(history) => {
                self.data.history = history.map(Arc::new).map_err(Arc::new);
                for view in [View::History, View::Timeline, View::Handover] {
                    self.outdate_view(view, Outdated::ByData);
                }
            }
            Event::Inverse(Ok((id, change))) if self.overlay.is_none() => {
                self.open_form(&id, Form::Fixed("Undo", change))
            }
            Event::Inverse(Ok(_)) => {}
            Event::Inverse(Err(why)) => self.tell(why),
            Event::Views(ticket, views) => self.with_dialog(|dialog| dialog.receive(ticket, views)),
            Event::Required(ticket, views) => {
                self.with_dialog(|dialog| dialog.receive_required(ticket, views))
            }
            Event::Alarm(ticket) => self.with_dialog(|dialog| dialog.alarm(ticket)),
            Event::Progress(progress) => {
                let is_journalled = !matches!(progress.phase, Phase::Checking);
                self.effects
                    .extend((is_journalled && self.view == View::History).then_some(Effect::ReadHistory));
                self.tracker.advance(progress);
            }
            Event::Finished(id, title, outcome) => self.take_outcome(&id, title, outcome),
        }
    }

    /// What to print after the terminal is given back.
    pub fn farewell(&self) -> Vec<String> {
        self.tracker
            .farewell()
            .into_iter()
            .chain(self.running_jobs().map(crate::report::job::farewell))
            .collect()
    }

    /// Returns the running jobs, if it is the user who has stopped them.
    pub fn jobs_to_pause(&self) -> Vec<Job> {
        self.running_jobs().filter(|_| !self.is_hung_up).cloned().collect()
    }

    fn tell(&mut self, message: impl ToString) {
        self.notice = Some(Tone::Warn.of(message));
    }

    fn resource(&mut self, id: &ResourceId) -> Option<Resource> {
        let resource = self.data.fleet.snapshot.get(id);
        if resource.is_none() {
            self.tell(format!("{id} is not in the fleet that is being watched."));
        }
        resource
    }

    fn read_vms(&mut self) {
        let Some(details) = self.details.as_mut().filter(|details| !details.reading_vms) else { return };
        let has_vms = |resource: &Resource| {
            resource.pool.as_ref().is_some_and(|pool| !matches!(pool.size, Size::Managed | Size::NotSaved))
        };
        if let Some(resource) = self.data.fleet.snapshot.get(&details.id).filter(has_vms) {
            details.reading_vms = true;
            self.effects.push(Effect::ReadVms(resource));
        }
    }

    /// The dialog's target is fixed here, whatever the table does afterwards.
    fn open_form(&mut self, id: &ResourceId, form: Form) {
        let id = &if matches!(form, Form::Budget(_)) { id.cluster.clone().into() } else { id.clone() };
        let Some(resource) = self.resource(id) else { return };
        if form == Form::WaysOut {
            return self.overlay = Some(Overlay::Menu(Menu::ways_out(&resource)));
        }
        self.tickets += 1;
        let about = match &form {
            Form::Rollout(selection, _) => selection.resources.clone(),
            _ => vec![id.clone()],
        };
        self.effects.push(Effect::ReadViews { ticket: self.tickets, ids: about, wants: form.wants() });
        let dialog = Dialog::new(self.tickets, resource, form, self.settings.policy.clone());
        self.overlay = Some(Overlay::Dialog(dialog.into()));
    }

    fn with_dialog(&mut self, act: impl FnOnce(&mut Dialog) -> Step) {
        let Some(Overlay::Dialog(dialog)) = &mut self.overlay else { return };
        let step = act(dialog);
        self.effects.extend(dialog.next_read().map(|(ticket, wanted)| Effect::ReadRequired(ticket, wanted)));
        match step {
            Step::Stay => {}
            Step::Copy(command) => self.copy(command),
            Step::Close => self.overlay = None,
            Step::Switch(id, form) => self.open_form(&id, form),
            Step::Wait(after) => {
                self.tickets += 1;
                dialog.arm(self.tickets);
                self.effects.push(Effect::Alarm(self.tickets, after));
            }
            Step::Send(agreed) => {
                self.overlay = None;
                if matches!(agreed, Agreed::Job(..)) {
                    self.clear_marks();
                    self.step_to(View::Rollouts, None, Filter::default());
                }
                self.effects.push(Effect::Send(agreed));
            }
        }
    }
}
