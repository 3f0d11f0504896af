//! This module defines the result of a cost estimate.

use crate::fleet::Problem;

pub const COST_DISCLAIMER: &str =
    "List prices for 730 hours. Disks, network, licences, discounts and the free tier are left out.";

/// Says why a cost can't be estimated.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CostError {
    #[error("{0}")]
    Unread(#[from] Problem),
    #[error("The catalog has no price for {0} there.")]
    NotInCatalog(String),
    #[error("Autopilot is charged by its Pods.")]
    Autopilot,
    #[error("The size of {0} is unknown.")]
    UnknownSize(String),
    #[error("It is not known whether its minor is in extended support.")]
    UnknownSupport,
}

/// Holds a monthly cost in the catalog's currency, or the reason why it is unknown.
pub type CostEstimate = Result<f64, CostError>;
