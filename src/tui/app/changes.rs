//! This module decides which form or menu a key opens, from the selection and the marks. It sends nothing.

use std::sync::Arc;

use crate::change::{Change, Template};
use crate::job::Job;
use crate::job::rollout::{self, SelectionGaps};
use crate::tui::actions::Action;
use crate::tui::dialog::{Form, RolloutForm};
use crate::tui::focus::FocusPart;
use crate::tui::menu::Menu;
use crate::tui::view::View;
use crate::tui::views::{Selection, ViewData};

/// An `OpenTarget` is what a key that starts a change opens.
pub enum OpenTarget {
    Form(Form),
    Menu(Menu),
    /// Nothing opens, and this sentence says why.
    Warning(String),
}

/// Returns the form for a key that changes the selected cluster, pool or node.
pub fn for_selection(data: &ViewData, action: Action, selection: Selection) -> OpenTarget {
    let Some(id) = selection.resource else {
        return OpenTarget::Warning("Select a cluster or a pool first.".into());
    };
    let node = if let FocusPart::Node(name) = selection.part { Some(name) } else { None };
    let template = match action {
        Action::Nodes(action) if id.pool.is_some() || node.is_some() => Template::Nodes(action, node),
        Action::Resize | Action::Autoscale | Action::Nodes(_) if id.pool.is_none() => {
            let key = data.keys.key(Action::Show(View::Pools));
            return OpenTarget::Warning(format!("That is done to a pool. {key} lists the pools."));
        }
        Action::Resize => Template::Resize,
        Action::Autoscale => Template::autoscaling(),
        Action::Upgrade => Template::Upgrade,
        Action::ClosePort => Template::Fixed(Change::ClosePort),
        _ => {
            let fix = match selection.fix {
                Some(own) => own.map(|fix| (selection.fix_target.unwrap_or(id), fix)),
                None => data.fleet.findings.for_resource(&id).into_iter().find_map(|finding| finding.fix()),
            };
            return match fix {
                Some((id, fix)) => OpenTarget::Form(Form::Change(id, fix)),
                None => OpenTarget::Warning(format!(
                    "Nothing here has a fix that fleetglass can make. {} lists every change.",
                    data.keys.key(Action::Edit)
                )),
            };
        }
    };
    OpenTarget::Form(Form::Change(id, template))
}

/// Returns the form that rolls a goal out to the marked resources or, with no marks, to all that have the selected finding.
pub fn rollout(data: &ViewData, row: Selection) -> OpenTarget {
    let mut selection =
        rollout::Selection { resources: data.marked.iter().cloned().collect(), ..Default::default() };
    let mut fix = None;
    if let Some(rule) = row.rule.filter(|_| selection.resources.is_empty()) {
        let (fleet, filter) = (&data.fleet, &data.filter);
        let alike = fleet.findings.ranked(|found| {
            found.rule.id == rule
                && found.muted.is_none()
                && !filter.matches_only_loosely(&found.resource)
                && filter.matches_target(&fleet.snapshot, Some(&found.resource.id()), &found.search_text())
        });
        selection.resources = alike.iter().map(|finding| finding.resource.id()).collect();
        selection.gaps = SelectionGaps::new(&fleet.snapshot, filter);
        fix = row.fix.flatten();
    }
    if selection.resources.is_empty() {
        let key = data.keys.key(Action::Mark);
        return OpenTarget::Warning(format!(
            "Mark clusters or pools with {key} first, or select a finding in the Overview."
        ));
    }
    OpenTarget::Form(Form::Rollout(selection.into(), RolloutForm::Typed(fix)))
}

pub fn menu_for_marked(data: &ViewData) -> OpenTarget {
    let selection = rollout::Selection {
        resources: data.marked.iter().filter(|id| data.fleet.snapshot.get(id).is_some()).cloned().collect(),
        gaps: SelectionGaps::new(&data.fleet.snapshot, &data.filter),
        ..Default::default()
    };
    if selection.resources.is_empty() {
        let [one, all] = [Action::Mark, Action::MarkAll].map(|action| data.keys.key(action));
        return OpenTarget::Warning(format!(
            "Mark clusters or pools first: {one} marks one, and {all} all that match the filter."
        ));
    }
    OpenTarget::Menu(Menu::for_marked(selection, &data.fleet))
}

pub fn menu_for_job(job: &Arc<Job>, is_read_only: bool) -> OpenTarget {
    Menu::for_job(job, is_read_only).map_or_else(|| OpenTarget::Warning(job.summary()), OpenTarget::Menu)
}
