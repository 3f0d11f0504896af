//! This module detects errors that arrive with HTTP 200, as some proxies send them. The SDK decodes those as empty responses.

use google_cloud_compute_v1::model as compute;
use google_cloud_container_v1::model as container;
use google_cloud_gax::error::Error;
use google_cloud_gax::error::rpc::Status;
use google_cloud_resourcemanager_v3::model as manager;
use serde_json::{Value, json};

use super::to_json;
use crate::fleet::plain_text;

/// A `Reply` is a response that can be checked for an embedded error.
pub(super) trait Reply: Sized {
    /// Returns the `error` field, if the response has one instead of a result.
    fn error(&self) -> Option<Value> {
        None
    }

    fn into_result(self) -> Result<Self, Error> {
        check_embedded_error(self.error()).map(|()| self)
    }
}

pub(super) fn check_embedded_error(error: Option<Value>) -> Result<(), Error> {
    match error {
        Some(error) if !error.is_null() => Err(error_from_body(&json!({"error": error}))),
        _ => Ok(()),
    }
}

/// Builds the SDK error for the HTTP status that the body names, or for 502 Bad Gateway if it names none.
fn error_from_body(body: &Value) -> Error {
    let named = body["error"]["code"].as_u64().and_then(|code| u16::try_from(code).ok());
    let http = named.filter(|code| (400..600).contains(code)).unwrap_or(502);
    let status = Status::try_from(&bytes::Bytes::from(body.to_string()))
        .unwrap_or_else(|_| Status::default().set_message(plain_text(&body["error"])));
    Error::service_with_http_metadata(status, Some(http), None)
}

impl Reply for super::http_client::Body {
    fn error(&self) -> Option<Value> {
        const MAX_ERROR_BYTES: usize = 8192;
        let short = Some(&self.0).filter(|bytes| bytes.len() <= MAX_ERROR_BYTES)?;
        serde_json::from_slice::<Value>(short).ok()?.get("error").cloned()
    }
}

/// Implements `Reply` for SDK types. Only a response whose given field is empty is inspected, to avoid copying all the others.
macro_rules! replies {
    ($($reply:ty: $field:ident,)*) => {
        $(impl Reply for $reply {
            fn error(&self) -> Option<Value> {
                self.$field.is_empty().then(|| to_json(self))?.get("error").cloned()
            }
        })*
    };
}

replies! {
    container::Cluster: name,
    container::ListOperationsResponse: operations,
    container::Operation: name,
    container::ServerConfig: valid_master_versions,
    container::ClusterUpgradeInfo: auto_upgrade_status,
    container::NodePoolUpgradeInfo: auto_upgrade_status,
    compute::InstanceGroupManagerAggregatedList: items,
    compute::InstanceGroupManagersListErrorsResponse: items,
    compute::InstanceGroupManagersListManagedInstancesResponse: managed_instances,
    manager::ListProjectsResponse: projects,
    manager::SearchProjectsResponse: projects,
    manager::ListFoldersResponse: folders,
    google_cloud_iam_v1::model::TestIamPermissionsResponse: permissions,
}
