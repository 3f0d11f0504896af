//! This module injects the faults that can be configured for each project.

use serde::Deserialize;
use serde_json::json;

use super::reply::{Refusal, Request};
use super::world::Project;

/// Describes a failure to inject into a project's API calls.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub kind: Kind,
    #[serde(default)]
    on: Calls,
    /// How many more calls the fault affects. `None` means all of them.
    times: Option<u32>,
    /// The zones that a `missing-zones` fault leaves out.
    #[serde(default)]
    pub zones: Vec<String>,
    /// Seconds for a `Retry-After` header.
    pub retry_after: Option<u32>,
}

/// Names a category of API calls that a fault can target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Calls {
    #[default]
    All,
    Clusters,
    Groups,
    Operations,
    Versions,
    Writes,
    Logs,
    Quotas,
    Machines,
    Prices,
    Insights,
    Assets,
    /// Reads of Cloud Storage.
    Objects,
    /// Writes to Cloud Storage.
    Uploads,
}

/// Selects how an injected fault makes a call fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    ApiOff,
    /// The API is disabled in the quota project, not in the requested project.
    QuotaProject,
    Denied,
    Billing,
    Perimeter,
    RateLimit,
    ExpiredToken,
    Unavailable,
    Conflict,
    StaleEtag,
    /// Responds with HTTP 307 to the same URL.
    Redirect,
    MissingZones,
    Malformed,
    /// Never responds, and doesn't apply the request.
    Hang,
    /// This fault and the next three apply the request, and then lose the response in different ways.
    LoseReply,
    WithholdReply,
    StallReply,
    UnavailableAfter,
    FailOperation,
}

impl Calls {
    pub fn of(request: &Request) -> Self {
        match &request.path {
            _ if request.is_for_storage() && request.method == "GET" => Self::Objects,
            _ if request.is_for_storage() => Self::Uploads,
            _ if request.is_write() => Self::Writes,
            path if path == "/v2/entries:list" => Self::Logs,
            path if path.ends_with("/skus") => Self::Prices,
            path if path.starts_with("/v1/") && path.ends_with("/assets") && request.project().is_none() => {
                Self::Assets
            }
            path if path.ends_with("/insights") => Self::Insights,
            path if path.starts_with("/compute/") => match request.route().0[..] {
                [.., "machineTypes"] => Self::Machines,
                [_, _, "projects", _] | [_, _, "projects", _, "regions", _] => Self::Quotas,
                _ => Self::Groups,
            },
            path if path.contains("/operations") => Self::Operations,
            path if path.ends_with("/serverConfig") || path.ends_with("UpgradeInfo") => Self::Versions,
            _ => Self::Clusters,
        }
    }

    /// Returns the API's display name, its service name, and the permission that these calls need.
    fn needs(self) -> [&'static str; 3] {
        let compute = |permission| ["Compute Engine API", "compute.googleapis.com", permission];
        let container = |permission| ["Kubernetes Engine API", "container.googleapis.com", permission];
        match self {
            Self::Groups => compute("compute.instanceGroupManagers.list"),
            Self::Quotas => compute("compute.regions.get"),
            Self::Machines => compute("compute.machineTypes.list"),
            Self::Logs => ["Cloud Logging API", "logging.googleapis.com", "logging.logEntries.list"],
            Self::Prices => ["Cloud Billing API", "cloudbilling.googleapis.com", "billing.skus.list"],
            Self::Insights => [
                "Recommender API",
                "recommender.googleapis.com",
                "recommender.containerDiagnosisInsights.list",
            ],
            Self::Assets => {
                ["Cloud Asset API", "cloudasset.googleapis.com", "cloudasset.assets.listResource"]
            }
            Self::Objects => ["Cloud Storage API", "storage.googleapis.com", "storage.objects.get"],
            Self::Uploads => ["Cloud Storage API", "storage.googleapis.com", "storage.objects.create"],
            Self::Operations => container("container.operations.list"),
            Self::Writes => container("container.clusters.update"),
            Self::All | Self::Clusters | Self::Versions => container("container.clusters.list"),
        }
    }
}

impl Fault {
    /// Returns true if the fault applies to these calls. A fault on `All` skips the APIs that belong to no project.
    /// If its `times` is set, it also skips the optional APIs, so that only GKE and instance group calls use up the count.
    fn hits(&self, calls: Calls) -> bool {
        let is_optional = matches!(calls, Calls::Logs | Calls::Quotas | Calls::Machines | Calls::Insights);
        let is_spared = matches!(calls, Calls::Prices | Calls::Assets | Calls::Objects | Calls::Uploads)
            || (is_optional && self.times.is_some());
        (self.on == calls || (self.on == Calls::All && !is_spared)) && self.times != Some(0)
    }
}

pub fn denied(project: &str, permission: &str) -> Refusal {
    Refusal::new(
        403,
        "PERMISSION_DENIED",
        format!("Required \"{permission}\" permission(s) for \"projects/{project}\"."),
    )
}

pub fn unauthenticated() -> Refusal {
    let message = "Request had invalid authentication credentials. Expected OAuth 2 access token, login cookie or other valid authentication credential.";
    Refusal::new(401, "UNAUTHENTICATED", message)
}

pub fn unavailable() -> Refusal {
    Refusal::new(503, "UNAVAILABLE", "The service is currently unavailable.")
}

impl Project {
    pub fn has_fault_for(&self, request: &Request) -> bool {
        self.faults.iter().any(|fault| fault.on != Calls::All && fault.hits(Calls::of(request)))
    }

    /// Returns the first fault that applies to the request, and decrements its remaining count.
    pub fn take_fault(&mut self, request: &Request) -> Option<Fault> {
        let fault = self.faults.iter_mut().find(|fault| fault.hits(Calls::of(request)))?;
        fault.times = fault.times.map(|times| times - 1);
        Some(fault.clone())
    }

    /// Returns true unless a permanent `denied` fault removes this permission.
    pub fn grants(&self, permission: &str) -> bool {
        let calls = match permission.rsplit_once('.') {
            Some((_, "update")) => Calls::Writes,
            Some(("container.operations", _)) => Calls::Operations,
            Some(("compute.instanceGroupManagers", _)) => Calls::Groups,
            Some(("compute.regions" | "compute.projects", _)) => Calls::Quotas,
            Some(("compute.machineTypes", _)) => Calls::Machines,
            Some(("logging.logEntries", _)) => Calls::Logs,
            Some(("recommender.containerDiagnosisInsights", _)) => Calls::Insights,
            _ => Calls::Clusters,
        };
        !self.faults.iter().any(|fault| {
            fault.kind == Kind::Denied && fault.times.is_none() && [Calls::All, calls].contains(&fault.on)
        })
    }

    /// Returns the error response for a fault, or `None` if that kind of fault doesn't reject the request.
    pub fn refusal(&self, kind: Kind, request: &Request) -> Option<Refusal> {
        let calls = Calls::of(request);
        let [api, service, permission] = calls.needs();
        let forbidden = |message: String| Refusal::new(403, "PERMISSION_DENIED", message);
        let api_off = |number: u64| {
            forbidden(format!("{api} has not been used in project {number} before or it is disabled."))
                .because(
                    "SERVICE_DISABLED",
                    json!({"consumer": format!("projects/{number}"), "service": service}),
                )
        };
        let over_quota = format!(
            "Quota exceeded for quota metric 'Read requests' and limit 'Read requests per minute' of service '{service}' for consumer 'project_number:{}'.",
            self.number
        );
        Some(match kind {
            Kind::ApiOff => api_off(self.number),
            Kind::QuotaProject => api_off(764_000_000_001),
            Kind::Denied => denied(&self.id, permission),
            Kind::Billing => forbidden("This API method requires billing to be enabled.".into())
                .because("BILLING_DISABLED", json!({})),
            Kind::Perimeter => forbidden(
                "Request is prohibited by organization's policy. vpcServiceControlsUniqueIdentifier: kq3Zr8"
                    .into(),
            )
            .because("SECURITY_POLICY_VIOLATED", json!({"uid": "kq3Zr8"})),
            Kind::RateLimit if service.starts_with("compute") => {
                let legacy =
                    json!([{"domain": "usageLimits", "reason": "rateLimitExceeded", "message": over_quota}]);
                Refusal {
                    http: 403,
                    body: json!({"error": {"code": 403, "message": over_quota, "errors": legacy}}),
                }
            }
            Kind::RateLimit => {
                Refusal::new(429, "RESOURCE_EXHAUSTED", over_quota).because("RATE_LIMIT_EXCEEDED", json!({}))
            }
            Kind::ExpiredToken => unauthenticated(),
            Kind::Unavailable => unavailable(),
            Kind::Conflict => Refusal::busy("operation-0-elsewhere"),
            Kind::StaleEtag => Refusal::stale_etag(),
            Kind::Redirect => Refusal { http: 307, body: json!({}) },
            _ => return None,
        })
    }
}
