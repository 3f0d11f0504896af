//! This module routes HTTP requests to the `World`, and delays, corrupts or drops responses as the configured faults require.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures::StreamExt;
use http::header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, DATE, LOCATION, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use tokio::net::TcpListener;

use super::faults::{self, Calls, Fault, Kind};
use super::inside;
use super::reply::{Refusal, Reply, Request};
use super::wire::{self, Mask};
use super::world::{Project, World};
use crate::clock::Clock;
use crate::schema::Type;

/// Holds the state that all of the simulator's listeners share.
pub struct Shared {
    pub world: Mutex<World>,
    pub clock: Clock,
}

impl Shared {
    pub fn world(&self) -> MutexGuard<'_, World> {
        let mut world = self.world.lock().unwrap_or_else(PoisonError::into_inner);
        world.now = self.clock.now();
        world
    }
}

pub async fn serve(listener: TcpListener, shared: Arc<Shared>) -> std::io::Result<()> {
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    axum::serve(listener, axum::Router::new().fallback(handle).with_state(shared)).await
}

pub fn request_of(method: &Method, uri: &Uri, headers: &HeaderMap, body: &[u8]) -> Request {
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    Request {
        method: method.to_string(),
        path: uri.path().to_owned(),
        query: url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect(),
        body: serde_json::from_slice(body).unwrap_or_default(),
        bytes: if uri.path().starts_with("/upload/") { body.into() } else { Vec::new() },
        key_digest: header("x-goog-encryption-key-sha256").map(str::to_owned),
        token: header(AUTHORIZATION.as_str())
            .and_then(|value| value.strip_prefix("Bearer "))
            .map(str::to_owned),
        quota_project: header("x-goog-user-project").map(str::to_owned),
        mask: header("x-goog-fieldmask").map(str::to_owned),
        agent: header("user-agent").map(str::to_owned),
        takes_gzip: ["accept-encoding", "user-agent"]
            .iter()
            .all(|name| header(name).is_some_and(|v| v.contains("gzip"))),
    }
}

async fn handle(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let request = request_of(&method, &uri, &headers, &body);
    if let Some(response) = inside::through_gateway(&shared, &request) {
        return response;
    }
    let (reply, fault, latency) = shared.world().answer(&request);
    if !latency.is_zero() {
        tokio::time::sleep(latency).await;
    }
    let (status, json) = match reply {
        Ok(bytes) => (200, bytes),
        Err(refusal) => (refusal.http, wire::encode(&refusal.body, request.takes_gzip)),
    };
    let half = || json.slice(..json.len() / 2);
    let body = match fault.as_ref().map(|fault| fault.kind) {
        Some(Kind::Hang | Kind::WithholdReply) => std::future::pending().await,
        Some(Kind::Malformed) if status == 200 => {
            Body::from(wire::pack(b"{\"clusters\": [{\"name".into(), request.takes_gzip))
        }
        Some(Kind::StallReply) => Body::from_stream(
            futures::stream::iter([std::io::Result::Ok(half())]).chain(futures::stream::pending()),
        ),
        Some(Kind::LoseReply) => {
            let cut = futures::stream::once(async { Err(std::io::Error::other("the connection is cut")) });
            Body::from_stream(futures::stream::iter([Ok(half())]).chain(cut))
        }
        _ => Body::from(json),
    };
    let mut response =
        (StatusCode::from_u16(status).unwrap_or_default(), [(CONTENT_TYPE, "application/json")], body)
            .into_response();
    if request.takes_gzip {
        response.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    if request.is_for_storage()
        && let Ok(date) = shared.clock.now().strftime("%a, %d %b %Y %H:%M:%S GMT").to_string().parse()
    {
        response.headers_mut().insert(DATE, date);
    }
    if let (307, Ok(here)) = (status, HeaderValue::from_str(&uri.to_string())) {
        response.headers_mut().insert(LOCATION, here);
    }
    if let Some(seconds) = fault.and_then(|fault| fault.retry_after) {
        response.headers_mut().insert(RETRY_AFTER, seconds.into());
    }
    response
}

impl World {
    fn answer(&mut self, request: &Request) -> (Result<Bytes, Refusal>, Option<Fault>, Duration) {
        let at_once = |reply: Reply| {
            (reply.map(|value| wire::encode(&value, request.takes_gzip)), None, Duration::ZERO)
        };
        if request.path.starts_with("/sim/") {
            return at_once(self.control(request));
        } else if let Some(reply) = self.issue_token(request) {
            return at_once(reply);
        } else if request.token.is_none() {
            return at_once(Err(faults::unauthenticated()));
        } else if request.path.starts_with("/v3/") {
            self.record(request, false);
            return at_once(self.resource_manager(request));
        }

        let (mut fault, mut refusal, mut latency) = (None, None, Duration::ZERO);
        if let Some(project) = self.troubled_by(request) {
            fault = project.take_fault(request);
            refusal = fault.as_ref().and_then(|fault| project.refusal(fault.kind, request));
            latency = Duration::from_millis(project.latency_ms);
        } else if Calls::of(request) == Calls::Assets {
            latency = Duration::from_millis(
                self.projects.values().map(|project| project.latency_ms).max().unwrap_or(0),
            );
        }
        let kind = fault.as_ref().map(|fault| fault.kind);
        let mut reply = match refusal {
            Some(refusal) => Err(refusal),
            None if kind == Some(Kind::Hang) => Err(faults::unavailable()),
            None => self.encoded(request, fault.as_ref().map_or(&[], |fault| &fault.zones)),
        };
        let applied = request.is_write() && reply.is_ok();
        self.record(request, applied);
        if applied
            && kind == Some(Kind::FailOperation)
            && let Some(project) = request.project().and_then(|id| self.projects.get_mut(id))
            && let Some(operation) = project.jobs.last_mut()
        {
            operation.doomed = true;
        }
        if kind == Some(Kind::UnavailableAfter) {
            reply = Err(faults::unavailable());
        }
        (reply, fault, latency)
    }

    /// Returns the project whose faults and latency apply to the request.
    /// Billing, Asset Inventory and Storage belong to no project, so a fault on one of those may be configured on any project.
    fn troubled_by(&mut self, request: &Request) -> Option<&mut Project> {
        match request.project() {
            Some(id) => self.projects.get_mut(id),
            None => self.projects.values_mut().find(|project| project.has_fault_for(request)),
        }
    }

    fn encoded(&mut self, request: &Request, silent_zones: &[String]) -> Result<Bytes, Refusal> {
        if request.is_for_storage() {
            return self.buckets.call(request, self.now);
        }
        // Operations are never removed, so a project with none has not been changed by one, and its lists can be cached.
        let is_untouched =
            request.project().and_then(|id| self.projects.get(id)).is_some_and(|p| p.jobs.is_empty());
        let is_list = request.path.ends_with("/clusters") || request.path.ends_with("/instanceGroupManagers");
        let key = (is_untouched && is_list && !request.is_write()).then(|| {
            let query: std::collections::BTreeMap<_, _> = request.query.iter().collect();
            format!("{:?}", (&request.path, query, &request.mask, request.takes_gzip, silent_zones))
        });
        if let Some(bytes) = key.as_ref().and_then(|key| self.settled.get(key)) {
            return Ok(bytes.clone());
        }
        let bytes = wire::encode(&self.call(request, silent_zones)?, request.takes_gzip);
        if let Some(key) = key {
            self.settled.insert(key, bytes.clone());
        }
        Ok(bytes)
    }

    fn call(&mut self, request: &Request, silent_zones: &[String]) -> Reply {
        if let Some(reply) = self.optional(request) {
            return reply;
        }
        if request.path.starts_with("/compute/") {
            return self.compute(request, silent_zones);
        }
        let (message, mut value) = if request.is_write() {
            ("Operation", self.audited_write(request)?)
        } else if request.method == "GET" {
            self.read(request, silent_zones)?
        } else {
            return Err(Refusal::not_found(&request.path));
        };
        if let Some(mask) = &request.mask {
            Mask::parse(mask, Type(message))?.apply(&mut value);
        }
        if request.wants_numbers() {
            Type(message).number_enums(&mut value);
        }
        Ok(value)
    }
}
