//! The names of the views.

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
    /// The two marked resources side by side. It has no tab, nor have those below.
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

    /// Its name in what is remembered.
    pub fn id(self) -> String {
        self.to_string().to_lowercase()
    }
}
