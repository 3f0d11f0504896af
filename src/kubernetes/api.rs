//! This module sends HTTP requests to one cluster's API server.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{HeaderValue, Response, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::client::Body;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

use super::summary::Summary;
use super::trouble::{Trouble, root_cause};
use crate::files::off_thread;
use crate::fleet::workloads::{Budget, Name, Node, Pod};
use crate::fleet::{ClusterId, Entrance, Problem};
use crate::gcp::Login;
use crate::text;

const LARGEST_REPLY: usize = 128 << 20;
const LARGEST_ERROR: usize = 64 << 10;
const TRIES_WHEN_THROTTLED: u32 = 4;
const MAIN_LISTS: [(&str, &str); 3] =
    [(Node::PATH, Node::WHAT), (Pod::PATH, Pod::WHAT), (Budget::PATH, Budget::WHAT)];

/// A `KubeClient` is an authenticated connection to one cluster.
#[derive(Clone)]
pub struct Api {
    pub entrance: Entrance,
    pub(super) client: kube::Client,
    /// `None` if a kubeconfig supplies its own credentials.
    pub(super) login: Option<Login>,
    pub(super) cluster: ClusterId,
    pub(super) host: String,
    pub(super) timeout: Duration,
    /// The namespaces that the user may read, if cluster-wide lists are forbidden. Otherwise empty.
    pub(super) namespaces: std::sync::Arc<[Name]>,
}

impl Api {
    /// Returns the host at which the cluster was reached.
    pub fn host(&self) -> &str {
        &self.host
    }

    pub(super) fn explain(&self, what: &'static str) -> impl Fn(Trouble) -> Problem {
        move |trouble| match trouble {
            Trouble::Forbidden if self.is_confined() => {
                Trouble::Confined(text::some_of(self.namespaces.iter()))
                    .explain(&self.cluster, "nodes and other namespaces")
            }
            trouble => trouble.explain(&self.cluster, what),
        }
    }

    /// Sends the cheapest request that shows whether the cluster responds and lets the user read anything.
    pub(super) async fn greet(&self) -> Result<(), Trouble> {
        if let Some(namespace) = self.namespaces.first() {
            return self.probe(namespace).await;
        }
        for (path, _) in MAIN_LISTS {
            match self.get(&format!("{path}?limit=1")).await {
                Err(Trouble::Forbidden) => {}
                Err(Trouble::TimedOut) => {
                    return Err(Trouble::Unreachable { host: self.host.clone(), why: "no answer".into() });
                }
                answer => return answer.map(drop),
            }
        }
        Err(Trouble::Forbidden)
    }

    /// Checks that the cluster still responds. A watch can't show that, since a dead connection looks like a quiet cluster.
    pub async fn check_pulse(&self) -> Result<(), Problem> {
        self.greet().await.map_err(self.explain("workloads"))
    }

    /// Checks that the user may list nodes, Pods and PDBs.
    pub async fn check_access(&self) -> Result<(), Problem> {
        for (path, what) in MAIN_LISTS {
            self.get(&format!("{path}?limit=1")).await.map_err(self.explain(what))?;
        }
        Ok(())
    }

    /// Sends a GET request and reads the whole body within the timeout.
    pub(super) async fn get(&self, path: &str) -> Result<Bytes, Trouble> {
        let deadline = Instant::now() + self.timeout;
        let body = self.open(path, deadline).await?.into_body();
        let read = timeout_at(deadline, Limited::new(body, LARGEST_REPLY).collect()).await;
        match read.map_err(|_| Trouble::TimedOut)? {
            Ok(collected) => Ok(collected.to_bytes()),
            Err(error) if error.is::<LengthLimitError>() => Err(Trouble::TooLarge("128 MiB")),
            Err(_) => Err(Trouble::CutShort),
        }
    }

    pub(super) async fn object<T: DeserializeOwned + Send + 'static>(
        &self,
        path: &str,
    ) -> Result<T, Trouble> {
        let bytes = self.get(path).await?;
        off_thread(move || serde_json::from_slice(&bytes).map_err(|_| Trouble::Undecodable)).await
    }

    /// Sends a GET request and returns a successful response. Retries a 429 after its `Retry-After` delay, if the deadline allows.
    pub(super) async fn open(&self, path: &str, deadline: Instant) -> Result<Response<Body>, Trouble> {
        let mut tries = 1;
        loop {
            let answer = timeout_at(deadline, self.send(path)).await.map_err(|_| Trouble::TimedOut)?;
            let Err(Trouble::Throttled { again_after }) = answer else { return answer };
            let pause = again_after.unwrap_or(Duration::from_secs(1));
            if tries == TRIES_WHEN_THROTTLED || Instant::now() + pause >= deadline {
                return answer;
            }
            sleep(pause).await;
            tries += 1;
        }
    }

    async fn send(&self, path: &str) -> Result<Response<Body>, Trouble> {
        let response = self.exchange(http::Request::get(path), Body::empty()).await?;
        if response.status().is_success() { Ok(response) } else { Err(refusal(response).await) }
    }

    /// Sends a write request once, and returns the response whatever its status.
    pub(super) async fn write(
        &self,
        method: http::Method,
        path: &str,
        kind: &str,
        body: &Value,
    ) -> Result<Response<Body>, Trouble> {
        let request = http::Request::builder().method(method).uri(path).header(CONTENT_TYPE, kind);
        let answer =
            tokio::time::timeout(self.timeout, self.exchange(request, body.to_string().into_bytes().into()));
        answer.await.map_err(|_| Trouble::TimedOut)?
    }

    async fn exchange(&self, request: http::request::Builder, body: Body) -> Result<Response<Body>, Trouble> {
        let mut request = request
            .header(ACCEPT, "application/json, */*")
            .header(USER_AGENT, concat!("fleetglass/", env!("CARGO_PKG_VERSION")));
        if let Some(login) = &self.login {
            let token = login.token_now().await.map_err(Trouble::Login)?;
            let mut bearer =
                HeaderValue::from_str(&format!("Bearer {token}")).map_err(|_| Trouble::Unauthorised)?;
            bearer.set_sensitive(true);
            request = request.header(AUTHORIZATION, bearer);
        }
        let request = request.body(body).map_err(|_| Trouble::BadAddress)?;
        self.client.send(request).await.map_err(|error| match error {
            kube::Error::Auth(_) => Trouble::setup(&error),
            _ => Trouble::Unreachable { host: self.host.clone(), why: root_cause(&error) },
        })
    }
}

pub(super) fn retry_after(response: &Response<Body>) -> Option<Duration> {
    const LONGEST_PAUSE: u64 = 3600;
    let seconds: u64 = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds.min(LONGEST_PAUSE)))
}

/// Reads an error response as a Status object. A plain-text body becomes its `message`.
pub(super) async fn status_object(response: Response<Body>) -> Value {
    const TO_ARRIVE: Duration = Duration::from_secs(10);
    let read =
        tokio::time::timeout(TO_ARRIVE, Limited::new(response.into_body(), LARGEST_ERROR).collect()).await;
    let body = read.ok().and_then(Result::ok).unwrap_or_default().to_bytes();
    let status = serde_json::from_slice(&body).ok().filter(|status: &Value| status["message"].is_string());
    status.unwrap_or_else(|| json!({"message": String::from_utf8_lossy(&body)}))
}

pub(super) async fn refusal(response: Response<Body>) -> Trouble {
    match response.status() {
        StatusCode::UNAUTHORIZED => Trouble::Unauthorised,
        StatusCode::FORBIDDEN => Trouble::Forbidden,
        StatusCode::NOT_FOUND => Trouble::NotFound,
        StatusCode::GONE => Trouble::Expired,
        StatusCode::TOO_MANY_REQUESTS => Trouble::Throttled { again_after: retry_after(&response) },
        status => {
            let said = text::hearsay(status_object(response).await["message"].as_str().unwrap_or_default());
            Trouble::Refused { status: status.as_u16(), said }
        }
    }
}
