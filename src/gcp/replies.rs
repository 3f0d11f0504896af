//! An error that comes with HTTP 200, as from some proxies. The SDK decodes it as a reply with nothing in it.

use google_cloud_compute_v1::model as compute;
use google_cloud_container_v1::model as container;
use google_cloud_gax::error::Error;
use google_cloud_gax::error::rpc::Status;
use google_cloud_resourcemanager_v3::model as manager;
use serde_json::Value;

use super::to_json;
use crate::fleet::plain;

pub(super) trait Reply: serde::Serialize + Sized {
    /// Only such a reply is looked into, which spares a copy of all the others.
    fn holds_nothing(&self) -> bool;

    fn as_json(&self) -> Value {
        to_json(self)
    }

    fn unless_an_error(self) -> Result<Self, Error> {
        if !self.holds_nothing() {
            return Ok(self);
        }
        match self.as_json() {
            body if body["error"].is_null() => Ok(self),
            body => Err(error_in(&body)),
        }
    }
}

/// As it would be with the status that it names. One that names none counts as a bad gateway.
fn error_in(body: &Value) -> Error {
    let named = body["error"]["code"].as_u64().and_then(|code| u16::try_from(code).ok());
    let http = named.filter(|code| (400..600).contains(code)).unwrap_or(502);
    let status = Status::try_from(&bytes::Bytes::from(body.to_string()))
        .unwrap_or_else(|_| Status::default().set_message(plain(&body["error"])));
    Error::service_with_http_metadata(status, Some(http), None)
}

impl Reply for super::plain::Body {
    fn holds_nothing(&self) -> bool {
        const LONGEST_ERROR: usize = 8192;
        self.0.as_ref().is_some_and(|bytes| bytes.len() <= LONGEST_ERROR)
    }

    fn as_json(&self) -> Value {
        serde_json::from_slice(self.0.as_deref().unwrap_or_default()).unwrap_or_default()
    }
}

macro_rules! replies {
    ($($reply:ty: $field:ident,)*) => {
        $(impl Reply for $reply {
            fn holds_nothing(&self) -> bool {
                self.$field.is_empty()
            }
        })*
    };
}

replies! {
    container::ListClustersResponse: clusters,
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
