//! This module holds the dashboard's views, and creates the pane for each `View`.

mod calendar;
mod common;
mod costs;
mod details;
mod drift;
mod handover;
mod history;
mod operations;
mod overview;
mod pane;
mod pending;
mod preview;
mod projects;
mod resources;
pub mod rollouts;
mod table;
mod timeline;
mod versions;
mod workloads;

pub use details::DetailsView;
pub use pane::{DashboardFailure, Pane, PaneRows, RowScope, Selection, ViewData};
pub use preview::is_wide;
pub use workloads::{WORKLOADS_NOT_READ, field_names};

use super::view::View;

pub fn pane(view: View) -> Box<dyn Pane> {
    match view {
        View::Overview => Box::<overview::Overview>::default(),
        View::Clusters => resources::clusters().pane(view),
        View::Pools => resources::pools().pane(view),
        View::Versions => versions::versions().pane(view),
        View::Settings => resources::settings().pane(view),
        View::Drift => drift::drift().pane(view),
        View::Diff => drift::side_by_side().pane(view),
        View::Handover => Box::<handover::HandoverPane>::default(),
        View::Operations => operations::operations().pane(view),
        View::Rollouts => rollouts::jobs().pane(view),
        View::Pending => pending::pending().pane(view),
        View::Nodes => workloads::nodes().pane(view),
        View::Pods => workloads::pods().pane(view),
        View::Events => workloads::events().pane(view),
        View::Budgets => workloads::budgets().pane(view),
        View::Projects => projects::projects().pane(view),
        View::Timeline => timeline::timeline().pane(view),
        View::Calendar => calendar::calendar().pane(view),
        View::Costs => costs::costs().pane(view),
        View::History => history::history().pane(view),
    }
}
