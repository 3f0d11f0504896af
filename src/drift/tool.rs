//! This module names the tools that declare clusters and pools.

/// Identifies the kind of source that a declaration came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Tool {
    /// A state records what Terraform last observed, and stores an unset field as zero.
    #[strum(to_string = "Terraform")]
    TerraformState,
    #[strum(to_string = "Terraform")]
    TerraformPlan,
    #[strum(to_string = "Config Connector")]
    ConfigConnector,
    /// An earlier snapshot of the fleet, in which every field is compared.
    Snapshot,
}

impl Tool {
    pub fn is_terraform(self) -> bool {
        matches!(self, Self::TerraformState | Self::TerraformPlan)
    }
}
