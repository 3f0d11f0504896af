//! Going into a cluster.

use super::App;
use super::panes::Outdated;
use crate::fleet::{ClusterId, Filter, Resource, ResourceId, Size, Vms};
use crate::report::Cell;
use crate::text::count;
use crate::tui::actions::{Action, Motion};
use crate::tui::event::Effect;
use crate::tui::focus::{Focus, Part};
use crate::tui::view::View;
use crate::tui::views::{NOT_READ, Selection};

/// All of a cluster's Pods are read only once the user stays on it.
#[derive(Default)]
pub struct Attention {
    at_last_tick: Option<ClusterId>,
    watched: Option<ClusterId>,
}

impl App {
    fn selected_for_inside(&mut self, selection: &Selection) -> Option<Resource> {
        match &selection.resource {
            _ if !self.data.reads_workloads => self.tell(NOT_READ),
            None => self.tell("Select a cluster or a pool first."),
            Some(id) => return self.resource(id),
        }
        None
    }

    pub(super) fn drill(&mut self, view: View, selection: Selection) {
        let resource = match (view, &selection.resource) {
            (View::Timeline, None) => return self.show(view),
            (View::Timeline, Some(id)) => self.resource(id),
            _ => self.selected_for_inside(&selection),
        };
        let Some(resource) = resource else { return };
        let focus = match (view, selection.part) {
            (View::Budgets, _) => Focus { resource: resource.cluster.id.clone().into(), part: Part::Whole },
            (View::Nodes | View::Timeline, _) | (View::Pods, Part::Pod { .. }) => {
                Focus { resource: resource.id(), part: Part::Whole }
            }
            (_, part) => Focus { resource: resource.id(), part },
        };
        if (view, Some(&focus)) == (self.view, self.data.focus.as_ref()) {
            return self.details = None;
        }
        self.step_to(view, Some(focus), Filter::default());
        self.pane().0.act(Action::Move(Motion::Top));
        self.watch_inside(Some(resource.cluster.id.clone()));
    }

    pub(super) fn read_vms_in_focus(&mut self) {
        let Some(resource) = self.data.in_focus().filter(|_| self.view == View::Nodes) else { return };
        for pool in resource.own_pools().iter().filter(|pool| pool.size != Size::Managed) {
            self.effects
                .push(Effect::ReadVms(Resource { view: resource.view.clone(), pool: Some(pool.clone()) }));
        }
    }

    pub(super) fn take_vms_in_focus(&mut self, pool: &ResourceId, read: &Vms) {
        if self.data.focus.as_ref().is_some_and(|focus| focus.covers(pool)) {
            self.data.vms.insert(pool.clone(), read.vms.as_slice().into());
            self.outdate_view(View::Nodes, Outdated::ByData);
        }
    }

    /// Once a second. Passing over a row in a list is no reason to read all of its cluster's Pods.
    pub(super) fn watch_what_is_dwelt_on(&mut self) {
        let selected = self.selection().resource.map(|id| id.cluster);
        let has_stayed = std::mem::replace(&mut self.attention.at_last_tick, selected.clone()) == selected;
        if has_stayed || self.details.is_some() || self.view == View::Pending {
            self.watch_inside(selected);
        }
    }

    fn watch_inside(&mut self, cluster: Option<ClusterId>) {
        if std::mem::replace(&mut self.attention.watched, cluster.clone()) != cluster {
            self.effects.push(Effect::WatchInside(cluster));
        }
    }

    pub(super) fn ask_kubelets(&mut self, selection: Selection) {
        let Some(resource) = self.selected_for_inside(&selection) else { return };
        if resource.cluster.is_autopilot() {
            return self.tell("Autopilot lets nobody ask its kubelets.");
        }
        let pool = resource.pool.as_ref().map(|pool| &*pool.id.name);
        let mut nodes = resource.workloads().map(|all| all.askable(pool)).unwrap_or_default();
        nodes.retain(|node| !matches!(&selection.part, Part::Node(only) if only != node));
        if nodes.is_empty() {
            return self.tell("No Ready node is known here, so there is no kubelet to ask.");
        }
        let drift = self.key(Action::Show(View::Drift));
        let said = format!(
            "Asking {}. What differs from its pool will be in Drift: {drift}.",
            count(nodes.len(), "node")
        );
        self.notice = Some(Cell::plain(said));
        self.effects.push(Effect::ReadKubelets(resource.cluster.id.clone(), nodes));
    }

    pub(super) fn follow_connector(&mut self, selection: Selection) {
        if let Some(resource) = self.selected_for_inside(&selection) {
            self.notice = Some(Cell::plain("Reading its Config Connector's objects…"));
            self.effects.push(Effect::FollowConnector(resource.cluster.id.clone()));
        }
    }
}
