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
    Projects,
    History,
    /// The two marked resources side by side. It has no tab.
    Diff,
}

impl View {
    pub const TABS: &[Self] = <Self as strum::VariantArray>::VARIANTS.split_last().unwrap().1;

    /// Its name in what is remembered.
    pub fn id(self) -> String {
        self.to_string().to_lowercase()
    }
}
