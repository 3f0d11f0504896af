//! What a step does to the world. Each service that can be written to is one variant.

use serde_json::Value;

use crate::fleet::{Operation, Problem, ResourceId};
use crate::gcp::{Request, Writer};

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Gke(Request),
}

/// What a service answers to an action that it has taken.
pub(super) enum Receipt {
    /// The work goes on as a GKE operation.
    Operation(Box<Operation>),
    /// The result shows only in the resource.
    Accepted,
}

impl Action {
    pub fn method(&self) -> &'static str {
        match self {
            Self::Gke(request) => request.method(),
        }
    }

    pub fn path(&self) -> String {
        match self {
            Self::Gke(request) => request.path(),
        }
    }

    pub fn body(&self) -> &Value {
        match self {
            Self::Gke(request) => &request.body,
        }
    }

    /// Sends it once.
    pub(super) async fn perform(&self, writer: &Writer, target: &ResourceId) -> Result<Receipt, Problem> {
        match self {
            Self::Gke(request) => Ok(match writer.send(&target.cluster.project, request).await? {
                Some(operation) => Receipt::Operation(operation.into()),
                None => Receipt::Accepted,
            }),
        }
    }
}
