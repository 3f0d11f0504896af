//! This module lists the dashboard's views.

/// A `View` is one of the dashboard's screens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::VariantArray)]
pub enum View {
    Overview,
    Clusters,
    Pools,
    Versions,
    Settings,
    Drift,
    Operations,
    Rollouts,
    Pending,
    Projects,
    History,
    Timeline,
    Calendar,
    Costs,
    /// Shows the two marked resources side by side. This view and those after it have no tab.
    Diff,
    Handover,
    Nodes,
    Pods,
    Events,
    Budgets,
}

impl View {
    pub const TABS: &[Self] = <Self as strum::VariantArray>::VARIANTS.split_at(Self::Diff as usize).0;

    pub fn is_tab(self) -> bool {
        Self::TABS.contains(&self)
    }

    /// Returns the view's name in the dashboard's saved state.
    pub fn id(self) -> String {
        self.to_string().to_lowercase()
    }
}
