//! What each action does.

use super::panes::Outdated;
use super::{App, Overlay, Purpose};
use crate::fleet::Filter;
use crate::tui::actions::{Action, Export};
use crate::tui::dialog::Form;
use crate::tui::event::Effect;
use crate::tui::focus::{Focus, Part};
use crate::tui::grouping::Grouping;
use crate::tui::menu::Menu;
use crate::tui::prompt::TextBox;
use crate::tui::view::View;
use crate::tui::views::{Details, Selection};

impl App {
    pub(super) fn selection(&mut self) -> Selection {
        if let Some(details) = &self.details {
            return Selection { resource: Some(details.id.clone()), ..Selection::default() };
        }
        match (self.pane().0.selection(), self.data.focus.clone()) {
            (selection @ Selection { resource: None, .. }, Some(Focus { resource, part })) => {
                Selection { resource: Some(resource), part, ..selection }
            }
            (selection, _) => selection,
        }
    }

    pub(super) fn key(&self, action: Action) -> String {
        self.data.keys.key(action)
    }

    pub(super) fn prompt(&mut self, purpose: Purpose, text: &str) {
        self.overlay = Some(Overlay::Prompt(purpose, TextBox::new(text, true)));
    }

    pub(super) fn act(&mut self, action: Action) {
        let selection = self.selection();
        self.act_on(action, selection);
    }

    pub(super) fn act_on(&mut self, action: Action, selection: Selection) {
        let place = View::TABS.iter().position(|view| *view == self.tab()).unwrap_or(0);
        let tab = |steps: usize| View::TABS[(place + steps) % View::TABS.len()];
        match (action, &mut self.details) {
            (Action::Open, None) if let Some((view, key)) = selection.link.clone() => {
                self.step_to_row(view, key, Filter::default())
            }
            (Action::Open, None) if self.view == View::Handover => self.export(Export::Markdown),
            (Action::Edit | Action::Open, None) if let Some(id) = &selection.job => self.open_job_menu(id),
            (Action::Quit, _) => self.quit(false),
            (Action::Show(view), _) => self.show(view),
            (Action::Help, _) => self.overlay = Some(Overlay::Help(Default::default())),
            (Action::Refresh, _) => {
                self.effects.push(Effect::Refresh);
                self.study();
            }
            (Action::Back, _) => self.back(),
            (Action::Drill(view), _) => self.drill(view, selection),
            (Action::Kubelets, _) => self.ask_kubelets(selection),
            (Action::Connector, _) => self.follow_connector(selection),
            (Action::Palette | Action::Contexts | Action::Export, _) => self.open_palette(action, selection),
            (Action::External(external), _) => self.run_external(external, selection),
            (Action::Custom(place), _) => self.run_command(place, selection),
            (Action::ExportAs(format), _) => self.export(format),
            (Action::SaveFilter, _) => self.prompt(Purpose::FilterName, ""),
            (
                Action::Resize
                | Action::Upgrade
                | Action::Autoscale
                | Action::ClosePort
                | Action::Fix
                | Action::Nodes(_)
                | Action::Edit,
                _,
            ) => self.change(action, selection),
            (Action::Mark | Action::MarkAll | Action::MarkRange, _) => self.mark(action),
            (Action::MarkNone, _) => self.clear_marks(),
            (Action::Each, _) => self.open_menu_for_marked(),
            (Action::Snooze, _) => self.snooze_or_wake(selection.findings),
            (Action::RollOut, _) => self.roll_out(selection),
            (Action::Pause, _) => self.pause_job(selection.job),
            (Action::Diff, _) => self.show(View::Diff),
            (Action::Expected, _) => {
                self.data.with_expected ^= true;
                self.outdate_view(View::Drift, Outdated::ByUser);
            }
            (Action::Undo, _) => match selection.change {
                Some(id) => self.effects.push(Effect::Invert(id)),
                None => self.tell(format!(
                    "To undo a change, select it in the history: {}.",
                    self.key(Action::Show(View::History))
                )),
            },
            (Action::Filter, Some(_)) => self.prompt(Purpose::Search, ""),
            (Action::Open, Some(details)) if details.id.pool.is_none() => {
                let filter = format!("id={}/*", details.id).parse().unwrap_or_default();
                self.step_to(View::Pools, None, filter);
            }
            (Action::Open, Some(_)) => self.drill(View::Nodes, selection),
            (action, Some(details)) => details.act(action, &self.data),
            (Action::NextTab, None) => self.show(tab(1)),
            (Action::PreviousTab, None) => self.show(tab(View::TABS.len() - 1)),
            (Action::Filter, None) => {
                let filter = self.data.filter.clone();
                self.prompt(Purpose::Filter(filter.clone()), filter.as_str());
            }
            (Action::Columns, None) => match self.pane().0.columns().is_empty() {
                true => self.tell("This view has no columns to choose from."),
                false => self.overlay = Some(Overlay::Columns(Default::default())),
            },
            (Action::Group, None) => self.group(Grouping::next),
            (Action::GroupByLabel, None) => self.prompt(Purpose::Label, ""),
            (Action::AddColumn, None) if self.view == View::Settings => self.prompt(Purpose::Column, ""),
            (Action::DropColumn, None) if self.view == View::Settings => self.drop_column(),
            (action, None) => {
                if self.pane().0.act(action) {
                    self.outdate_view(self.view, Outdated::ByUser);
                } else if action == Action::Open {
                    self.open(selection);
                }
            }
        }
    }

    fn open(&mut self, selection: Selection) {
        if let Some(view) = selection.drills_to {
            self.drill(view, selection);
        } else if let Some(resource) = selection
            .resource
            .filter(|_| self.data.focus.is_none() || self.view == View::Timeline)
            .and_then(|id| self.resource(&id))
        {
            self.details = Some(Details::new(resource.id(), selection.operation));
            self.read_vms();
            self.study();
        }
    }

    fn back(&mut self) {
        if self.details.is_none() && self.trail.is_empty() && self.pane().0.step_out() {
            return;
        }
        match &mut self.details {
            Some(details) if !details.search.is_empty() => details.search_for(""),
            Some(_) => self.details = None,
            None if !self.trail.is_empty() => self.step_back(),
            None if self.tracker.dismiss() => {}
            None if self.data.filter.is_empty() => self.clear_marks(),
            None => self.set_filter(Filter::default()),
        }
    }

    fn change(&mut self, action: Action, selection: Selection) {
        let Some(id) = selection.resource else { return self.tell("Select a cluster or a pool first.") };
        let worst_fix = || {
            let findings = self.data.fleet.findings.on(&id);
            findings.into_iter().find_map(|finding| finding.fix()).map(|(on, fix)| (on, fix.into()))
        };
        let node = if let Part::Node(name) = &selection.part { Some(name.clone()) } else { None };
        let (id, form) = match action {
            Action::Nodes(work) if id.pool.is_some() || node.is_some() => (id, Form::Nodes(work, node)),
            Action::Resize | Action::Autoscale | Action::Nodes(_) if id.pool.is_none() => {
                return self.tell(format!(
                    "That is done to a pool. {} lists the pools.",
                    self.key(Action::Show(View::Pools))
                ));
            }
            Action::Resize => (id, Form::Resize),
            Action::Autoscale => (id, Form::autoscaling()),
            Action::Upgrade => (id, Form::Upgrade),
            Action::ClosePort => (id, Form::ClosePort),
            Action::Fix => match selection
                .fix
                .map_or_else(worst_fix, |fix| Some((selection.fix_on.unwrap_or(id.clone()), fix?)))
            {
                Some(found) => found,
                None => {
                    return self.tell(format!(
                        "Nothing here has a fix that fleetglass can make. {} lists every change.",
                        self.key(Action::Edit)
                    ));
                }
            },
            _ => {
                let menu =
                    self.resource(&id).map(|one| Menu::new(one).with_marked(!self.data.marked.is_empty()));
                return self.overlay = menu.map(Overlay::Menu);
            }
        };
        self.open_form(&id, form);
    }
}
