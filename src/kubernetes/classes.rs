//! This module reads GKE's custom ComputeClasses.

use kube::api::ListParams;
use serde::Deserialize;
use serde_json::Value;

use super::api::KubeClient;
use super::error::KubeApiError;
use super::interner::Interner;
use super::summary::Summary;
use crate::fleet::Problem;
use crate::fleet::workloads::{ClassPriority, ComputeClass};
use crate::text;

impl Summary for ComputeClass {
    type Object = Value;
    const PATH: &'static str = "/apis/cloud.google.com/v1/computeclasses";
    const PLURAL_NAME: &'static str = "ComputeClasses";

    fn from_object(class: Value, interner: &mut Interner) -> Option<Self> {
        let spec = &class["spec"];
        let is_fault = |condition: &&Value| match condition["type"].as_str() {
            Some("Health") => condition["status"] == "False",
            kind => kind.is_some_and(|kind| kind.ends_with("Misconfigured")) && condition["status"] == "True",
        };
        let conditions = class["status"]["conditions"].as_array().into_iter().flatten();
        let message = |condition: &Value| {
            let words = ["message", "reason", "type"].into_iter().filter_map(|key| condition[key].as_str());
            text::external_message(
                words
                    .into_iter()
                    .find(|message| !message.is_empty())
                    .unwrap_or_default()
                    .trim_end_matches('.'),
            )
        };
        Some(Self {
            name: interner.intern(class["metadata"]["name"].as_str()?),
            creates_pools: spec["nodePoolAutoCreation"]["enabled"] == true,
            scales_anyway: spec["whenUnsatisfiable"] == "ScaleUpAnyway",
            priorities: Vec::<ClassPriority>::deserialize(&spec["priorities"]).unwrap_or_default(),
            faults: conditions.filter(is_fault).map(message).collect(),
        })
    }
}

impl KubeClient {
    /// Returns an empty list if the cluster doesn't have the ComputeClass CRD.
    pub async fn compute_classes(&self) -> Result<Vec<ComputeClass>, Problem> {
        match self.list_all_at::<ComputeClass>(ComputeClass::PATH, ListParams::default()).await {
            Ok(classes) => Ok(classes.into_iter().map(std::sync::Arc::unwrap_or_clone).collect()),
            Err(KubeApiError::NotFound) => Ok(Vec::new()),
            Err(error) => Err(self.explain(ComputeClass::PLURAL_NAME)(error)),
        }
    }
}
