//! This module holds the dashboard's views, and creates the pane for each `View`.

mod calendar;
mod costs;
mod details;
mod drift;
mod handover;
mod history;
mod inside;
pub mod jobs;
mod operations;
mod overview;
mod pane;
mod parts;
mod pending;
mod preview;
mod projects;
mod resources;
mod table;
mod timeline;
mod versions;

pub use details::Details;
pub use inside::{NOT_READ, field_names};
pub use pane::{Arranged, Data, OwnFailure, Pane, Reach, Selection};
pub use preview::is_wide;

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
        View::Rollouts => jobs::jobs().pane(view),
        View::Pending => pending::pending().pane(view),
        View::Nodes => inside::nodes().pane(view),
        View::Pods => inside::pods().pane(view),
        View::Events => inside::events().pane(view),
        View::Budgets => inside::budgets().pane(view),
        View::Projects => projects::projects().pane(view),
        View::Timeline => timeline::timeline().pane(view),
        View::Calendar => calendar::calendar().pane(view),
        View::Costs => costs::costs().pane(view),
        View::History => history::history().pane(view),
    }
}
