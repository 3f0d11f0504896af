//! Trouble that can be set for each project.

use serde::Deserialize;
use serde_json::json;

use super::reply::{Refusal, Request};
use super::world::Project;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub kind: Kind,
    #[serde(default)]
    on: Calls,
    /// How many more calls it hits. Without it, all of them.
    times: Option<u32>,
    /// For `missing-zones`.
    #[serde(default)]
    pub zones: Vec<String>,
    /// Seconds for a `Retry-After` header.
    pub retry_after: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Calls {
    #[default]
    All,
    Clusters,
    Groups,
    Operations,
    Versions,
    Writes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    ApiOff,
    /// The API is off in some other project, which pays for quota.
    QuotaProject,
    Denied,
    Billing,
    Perimeter,
    RateLimit,
    ExpiredToken,
    Unavailable,
    Conflict,
    StaleEtag,
    /// HTTP 307, to the same address.
    Redirect,
    MissingZones,
    Malformed,
    /// Never answers, and does nothing.
    Hang,
    /// These do the work, and then lose the answer in different ways.
    LoseReply,
    WithholdReply,
    StallReply,
    UnavailableAfter,
    FailOperation,
}

impl Calls {
    fn of(request: &Request) -> Self {
        match &request.path {
            _ if request.is_write() => Self::Writes,
            path if path.starts_with("/compute/") => Self::Groups,
            path if path.contains("/operations") => Self::Operations,
            path if path.ends_with("/serverConfig") || path.ends_with("UpgradeInfo") => Self::Versions,
            _ => Self::Clusters,
        }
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
    /// The first fault that applies to the request, using up one of its turns.
    pub fn take_fault(&mut self, request: &Request) -> Option<Fault> {
        let calls = Calls::of(request);
        let applies =
            |fault: &&mut Fault| (fault.on == Calls::All || fault.on == calls) && fault.times != Some(0);
        let fault = self.faults.iter_mut().find(applies)?;
        fault.times = fault.times.map(|times| times - 1);
        Some(fault.clone())
    }

    /// Whether no lasting `denied` fault takes this permission away.
    pub fn grants(&self, permission: &str) -> bool {
        let calls = match permission.rsplit_once('.') {
            Some((_, "update")) => Calls::Writes,
            Some(("container.operations", _)) => Calls::Operations,
            Some(("compute.instanceGroupManagers", _)) => Calls::Groups,
            _ => Calls::Clusters,
        };
        !self.faults.iter().any(|fault| {
            fault.kind == Kind::Denied && fault.times.is_none() && [Calls::All, calls].contains(&fault.on)
        })
    }

    /// The error for a fault that turns the request down.
    pub fn refusal(&self, kind: Kind, request: &Request) -> Option<Refusal> {
        let calls = Calls::of(request);
        let (api, service) = match calls {
            Calls::Groups => ("Compute Engine API", "compute.googleapis.com"),
            _ => ("Kubernetes Engine API", "container.googleapis.com"),
        };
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
            Kind::Denied => denied(
                &self.id,
                match calls {
                    Calls::Groups => "compute.instanceGroupManagers.list",
                    Calls::Operations => "container.operations.list",
                    Calls::Writes => "container.clusters.update",
                    _ => "container.clusters.list",
                },
            ),
            Kind::Billing => forbidden("This API method requires billing to be enabled.".into())
                .because("BILLING_DISABLED", json!({})),
            Kind::Perimeter => forbidden(
                "Request is prohibited by organization's policy. vpcServiceControlsUniqueIdentifier: kq3Zr8"
                    .into(),
            )
            .because("SECURITY_POLICY_VIOLATED", json!({"uid": "kq3Zr8"})),
            Kind::RateLimit if calls == Calls::Groups => {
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
