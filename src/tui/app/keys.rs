//! What each key does.

use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent};

use super::panes::Outdated;
use super::{App, Overlay, Purpose};
use crate::fleet::{Filter, ResourceId};
use crate::tui::dialog::Form;
use crate::tui::keymap::{self, Action, Motion};
use crate::tui::menu::Menu;
use crate::tui::prompt::TextBox;
use crate::tui::views::{Details, Selection, View};
use crate::tui::{Effect, Event};

impl App {
    pub(super) fn press(&mut self, key: KeyEvent, at: Instant) {
        let doubt = self.gate.observe(key, at);
        let (action, asked_before) = (keymap::action(key), std::mem::take(&mut self.asked_to_quit));
        self.notice = None;
        match &mut self.overlay {
            _ if keymap::name(key) == "ctrl-c" => self.quit(asked_before),
            Some(Overlay::Dialog(_)) => self.with_dialog(|dialog| dialog.press(key, doubt)),
            Some(Overlay::Prompt(..)) => self.type_in_prompt(key),
            Some(Overlay::Help(help)) => match action {
                Some(Action::Move(motion)) => help.scroll(motion),
                _ => self.overlay = None,
            },
            Some(Overlay::Menu(_)) if matches!(action, Some(Action::Back | Action::Quit)) => {
                self.overlay = None
            }
            Some(Overlay::Menu(menu)) => {
                if let Some((form, id)) = menu.press(key).map(|form| (form, menu.resource.id())) {
                    self.overlay = None;
                    self.open_form(&id, form);
                }
            }
            None if action == Some(Action::Quit) => self.quit(asked_before),
            None => action.into_iter().for_each(|action| self.act(action)),
        }
    }

    /// A paste goes into a text field or nowhere. It is never taken for keys.
    pub(super) fn paste(&mut self, text: &str) {
        match &mut self.overlay {
            Some(Overlay::Dialog(_)) => self.with_dialog(|dialog| dialog.paste(text)),
            Some(Overlay::Prompt(_, input)) => {
                input.paste(text);
                self.apply_prompt();
            }
            _ => {}
        }
    }

    fn quit(&mut self, asked_before: bool) {
        if self.running_rollouts().next().is_some() && !asked_before {
            self.asked_to_quit = true;
            self.tell("A rollout is running, and its next steps will wait. Press that key again to quit.");
        } else if self.tracker.has_unsent() && !asked_before {
            self.asked_to_quit = true;
            self.tell("Part of a confirmed plan is not sent yet, and quitting drops it. Press that key again to quit.");
        } else {
            self.effects.push(Effect::Quit);
        }
    }

    pub(super) fn show(&mut self, view: View) {
        self.effects.extend((view == View::Rollouts).then_some(Effect::ReadRollouts));
        (self.view, self.details) = (view, None);
        self.effects.extend((view == View::History).then_some(Effect::ReadHistory));
        self.arrange();
    }

    fn set_filter(&mut self, filter: Filter) {
        if std::mem::replace(&mut self.data.filter, filter) != self.data.filter {
            self.outdate(Outdated::ByUser);
        }
    }

    pub(super) fn selection(&mut self) -> Selection {
        match &self.details {
            Some(details) => Selection { resource: Some(details.id.clone()), ..Selection::default() },
            None => self.pane().0.selection(),
        }
    }

    /// Whether what this input does depends on which row is selected.
    pub(super) fn needs_rows(&self, input: &Event) -> bool {
        let Event::Key(key, _) = input else { return false };
        match &self.overlay {
            Some(Overlay::Prompt(..)) => matches!(key.code, KeyCode::Up | KeyCode::Down),
            Some(_) => false,
            None => keymap::action(*key).is_some_and(Action::needs_rows),
        }
    }

    fn act_on_pane(&mut self, action: Action) {
        if self.pane().0.act(action) {
            self.outdate_view(self.view, Outdated::ByUser);
        }
    }

    fn act(&mut self, action: Action) {
        let selection = self.selection();
        let place = View::TABS.iter().position(|view| *view == self.view).unwrap_or(0);
        let tab = |steps: usize| View::TABS[(place + steps) % View::TABS.len()];
        match (action, &mut self.details) {
            (Action::Show(view), _) => self.show(view),
            (Action::Help, _) => self.overlay = Some(Overlay::Help(Default::default())),
            (Action::Refresh, _) => self.effects.push(Effect::Refresh),
            (Action::Back, _) => self.back(),
            (
                Action::Resize
                | Action::Upgrade
                | Action::Autoscale
                | Action::ClosePort
                | Action::Fix
                | Action::Edit,
                _,
            ) => self.change(action, selection),
            (Action::Mark, _) => selection.resource.into_iter().for_each(|id| self.mark(id)),
            (Action::RollOut, _) => self.roll_out(selection),
            (Action::Pause, _) => match selection.rollout {
                Some(id) => self.effects.push(Effect::Pause(id)),
                None => self.tell("To pause a rollout, select it in Rollouts: 8."),
            },
            (Action::Diff, _) => self.show(View::Diff),
            (Action::Expected, _) => {
                self.data.with_expected ^= true;
                self.outdate(Outdated::ByUser);
            }
            (Action::Undo, _) => match selection.change {
                Some(id) => self.effects.push(Effect::Invert(id)),
                None => self.tell("To undo a change, select it in the history: H."),
            },
            (Action::Filter, Some(_)) => {
                self.overlay = Some(Overlay::Prompt(Purpose::Search, TextBox::default()))
            }
            (Action::Open, Some(details)) if details.id.pool.is_none() => {
                let id = details.id.clone();
                self.list_pools_of(&id);
            }
            (action, Some(details)) => details.act(action, &self.data),
            (Action::NextTab, None) => self.show(tab(1)),
            (Action::PreviousTab, None) => self.show(tab(View::TABS.len() - 1)),
            (Action::Filter, None) => {
                let input = TextBox::new(self.data.filter.as_str(), true);
                self.overlay = Some(Overlay::Prompt(Purpose::Filter(self.data.filter.clone()), input));
            }
            (Action::AddColumn, None) if self.view == View::Settings => {
                self.overlay = Some(Overlay::Prompt(Purpose::Column, TextBox::default()))
            }
            (Action::DropColumn, None)
                if self.view == View::Settings && !self.data.extra_columns.is_empty() =>
            {
                self.data.extra_columns.remove(0);
                self.outdate(Outdated::ByUser);
            }
            (action, None) => {
                self.act_on_pane(action);
                if action == Action::Open {
                    self.open(selection);
                }
            }
        }
    }

    fn open(&mut self, selection: Selection) {
        if let Some((view, key)) = selection.link {
            self.show(view);
            self.wanted_row = Some(key);
        } else if let Some(resource) = selection.resource.and_then(|id| self.resource(&id)) {
            self.details = Some(Details::new(resource.id()));
            self.read_nodes();
        }
    }

    /// On every resource that has the selected finding, or else on those marked.
    fn roll_out(&mut self, selection: Selection) {
        let selected: Vec<ResourceId> = match selection.rule {
            Some(rule) => {
                let alike = self.data.fleet.findings.ranked(|finding| {
                    finding.rule.id == rule
                        && finding.muted.is_none()
                        && self.data.filter.matches(&finding.resource)
                });
                alike.iter().map(|finding| finding.resource.id()).collect()
            }
            None => self.data.marked.clone(),
        };
        let suggested = selection
            .fix
            .flatten()
            .filter(|_| selection.rule.is_some())
            .map_or("upgrade".into(), |form| form.as_goal());
        match selected.first().cloned() {
            _ if self.settings.policy.read_only.is_some() => {
                self.tell(self.settings.policy.read_only.unwrap_or_default())
            }
            Some(first) => self.open_form(&first, Form::Rollout(selected, suggested)),
            None => {
                self.tell("Mark clusters or pools with Space first, or select a finding in the Overview.")
            }
        }
    }

    fn mark(&mut self, id: ResourceId) {
        let marked = &mut self.data.marked;
        match marked.iter().position(|other| *other == id) {
            Some(place) => drop(marked.remove(place)),
            None => marked.push(id),
        }
        let compare = if marked.len() == 2 { " d shows them side by side." } else { "" };
        self.notice = (!marked.is_empty()).then(|| {
            crate::report::Cell::plain(format!("{} marked. R plans a rollout.{compare}", marked.len()))
        });
        self.outdate_view(View::Diff, Outdated::ByUser);
    }

    fn list_pools_of(&mut self, cluster: &ResourceId) {
        self.show(View::Pools);
        self.set_filter(format!("id={cluster}/*").parse().unwrap_or_default());
    }

    fn back(&mut self) {
        match &mut self.details {
            Some(details) if !details.search.is_empty() => details.search_for(""),
            Some(_) => self.details = None,
            None if self.view == View::Diff => {
                self.show(if self.data.marked.first().is_some_and(|id| id.pool.is_none()) {
                    View::Clusters
                } else {
                    View::Pools
                });
            }
            None if self.tracker.dismiss() => {}
            None => self.set_filter(Filter::default()),
        }
    }

    fn change(&mut self, action: Action, selection: Selection) {
        let Some(id) = selection.resource else { return self.tell("Select a cluster or a pool first.") };
        let worst_fix = || {
            self.data
                .fleet
                .findings
                .on(&id)
                .into_iter()
                .find_map(|finding| Some((finding.resource.id(), finding.action.clone()?.into())))
        };
        let (id, form) = match action {
            Action::Resize | Action::Autoscale if id.pool.is_none() => {
                return self.tell("That is done to a pool. 3 lists the pools.");
            }
            Action::Resize => (id, Form::Resize),
            Action::Autoscale => (id, Form::autoscaling()),
            Action::Upgrade => (id, Form::Upgrade),
            Action::ClosePort => (id, Form::ClosePort),
            Action::Fix => match selection.fix.map_or_else(worst_fix, |fix| Some((id.clone(), fix?))) {
                Some(found) => found,
                None => {
                    return self
                        .tell("Nothing here has a fix that fleetglass can make. e lists every change.");
                }
            },
            _ => return self.overlay = self.resource(&id).map(|resource| Overlay::Menu(Menu::new(resource))),
        };
        self.open_form(&id, form);
    }

    fn type_in_prompt(&mut self, key: KeyEvent) {
        let Some(Overlay::Prompt(purpose, input)) = &mut self.overlay else { return };
        match (key.code, purpose) {
            (KeyCode::Esc, Purpose::Filter(before)) => {
                let before = before.clone();
                self.overlay = None;
                self.set_filter(before);
            }
            (KeyCode::Esc, _) => {
                self.overlay = None;
                self.details.iter_mut().for_each(|details| details.search_for(""));
            }
            (KeyCode::Enter, Purpose::Column) => {
                let name = input.text().trim().to_owned();
                match format!("{name}=x")
                    .parse::<Filter>()
                    .ok()
                    .filter(|_| !name.contains(' '))
                    .map(|probe| probe.check(&self.data.fleet.snapshot))
                {
                    Some(Err(why)) => return self.tell(why),
                    _ if name.is_empty() || self.data.extra_columns.contains(&name) => {}
                    _ => self.data.extra_columns.insert(0, name),
                }
                self.overlay = None;
                self.outdate(Outdated::ByUser);
            }
            (KeyCode::Enter, _) => {
                if self.apply_prompt() {
                    self.overlay = None;
                }
            }
            (KeyCode::Up | KeyCode::Down, Purpose::Filter(_)) => {
                self.act_on_pane(Action::Move(if key.code == KeyCode::Up {
                    Motion::Up
                } else {
                    Motion::Down
                }));
            }
            _ => {
                input.press(key);
                self.apply_prompt();
            }
        }
    }

    /// Applies what has been typed so far. A filter that is not valid yet leaves the last valid one in force.
    fn apply_prompt(&mut self) -> bool {
        let Some(Overlay::Prompt(purpose, input)) = &self.overlay else { return true };
        match purpose {
            Purpose::Column => {}
            Purpose::Search => self.details.iter_mut().for_each(|details| details.search_for(input.text())),
            Purpose::Filter(_) => match input
                .text()
                .parse::<Filter>()
                .and_then(|filter| filter.check(&self.data.fleet.snapshot).map(|()| filter))
            {
                Ok(filter) => self.set_filter(filter),
                Err(why) => {
                    self.tell(why);
                    return false;
                }
            },
        }
        true
    }
}
