//! This module implements five calls of Cloud Storage's JSON API: get metadata, list, download, upload and delete.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use google_cloud_gax::error::Error;
use http::Method;
use http::header::{CONTENT_TYPE, DATE};
use jiff::Timestamp;
use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use url::Url;

use super::{Generation, Object};
use crate::clock::Clock;
use crate::fleet::{Cause, ObjectUrl, Problem};
use crate::gcp::errors::{Attempt, Service};
use crate::gcp::pages::Page;
use crate::gcp::plain::{Ask, Body, exchange};
use crate::gcp::replies::Reply;
use crate::gcp::{Reader, gcloud};

/// How many times a rate-limited upload is retried, with a `Clock::pause` before each retry.
const TOO_FAST_TRIES: u32 = 5;
/// Terraform takes a customer-supplied key from the same variable.
const KEY_VARIABLE: &str = "GOOGLE_ENCRYPTION_KEY";

enum Answer {
    Given {
        body: Body,
        at: Option<Timestamp>,
    },
    Absent,
    /// The generation precondition failed (HTTP 412).
    Stale,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    #[serde(default)]
    name: String,
    generation: serde_json::Value,
    updated: Option<Timestamp>,
    customer_encryption: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listing {
    items: Option<Vec<Metadata>>,
    next_page_token: Option<String>,
    error: Option<serde_json::Value>,
}

impl Reply for Answer {}

impl Reply for Listing {
    fn error(&self) -> Option<serde_json::Value> {
        self.error.clone()
    }
}

impl Page for Listing {
    fn next_token(&self) -> String {
        self.next_page_token.clone().unwrap_or_default()
    }
}

fn attempt(verb: &str, url: &ObjectUrl, permission: &'static str) -> Attempt {
    let only_reads = permission.ends_with(".get") || permission.ends_with(".list");
    let role = if only_reads { "roles/storage.objectViewer" } else { "roles/storage.objectUser" };
    Attempt { doing: format!("{verb} {url}"), permission, role, service: Service::Storage, project: None }
}

impl Metadata {
    fn into_object(self, url: ObjectUrl, now: Option<Timestamp>) -> Option<Object> {
        Some(Object {
            url,
            generation: Generation(crate::fleet::plain(&self.generation).parse().ok()?),
            updated: self.updated,
            age: now.zip(self.updated).map(|(now, updated)| now.duration_since(updated)),
            needs_key: self.customer_encryption.is_some(),
        })
    }
}

fn object_in(
    body: &Body,
    url: &ObjectUrl,
    now: Option<Timestamp>,
    attempt: &Attempt,
) -> Result<Object, Problem> {
    let object = body.decode::<Metadata>().ok().and_then(|found| found.into_object(url.clone(), now));
    object.ok_or_else(|| attempt.undecodable("the reply is not valid"))
}

async fn answer(request: RequestBuilder) -> Result<Answer, Error> {
    let lacks_bucket =
        |error: &Error| error.status().is_some_and(|s| s.message.contains("bucket does not exist"));
    match exchange(request).await {
        Ok((headers, body)) => {
            let parse = |date| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok();
            Ok(Answer::Given { body, at: headers.get(DATE).and_then(parse) })
        }
        Err(error) if error.http_status_code() == Some(404) && !lacks_bucket(&error) => Ok(Answer::Absent),
        Err(error) if error.http_status_code() == Some(412) => Ok(Answer::Stale),
        Err(error) => Err(error),
    }
}

/// Returns the headers needed to read an object that is encrypted with a customer-supplied key.
fn key_headers(attempt: &Attempt) -> Result<Vec<(&'static str, String)>, Problem> {
    let key = gcloud::variable(KEY_VARIABLE).and_then(|key| BASE64_STANDARD.decode(key.trim()).ok());
    let key = key.ok_or_else(|| {
        let remedy = format!("Set {KEY_VARIABLE} to that key in base64, as for Terraform.");
        attempt.problem(Cause::Refused, "it is encrypted with a customer-supplied key", remedy)
    })?;
    Ok(vec![
        ("x-goog-encryption-algorithm", "AES256".into()),
        ("x-goog-encryption-key-sha256", BASE64_STANDARD.encode(Sha256::digest(&key))),
        ("x-goog-encryption-key", BASE64_STANDARD.encode(key)),
    ])
}

/// Returns the content type and body of a multipart upload. Some emulators check preconditions only on this form of upload.
fn multipart(url: &ObjectUrl, bytes: &[u8]) -> (String, Bytes) {
    let boundary = format!("{:032x}", fastrand::u128(..));
    let part = format!("--{boundary}\r\nContent-Type: application/json\r\n\r\n");
    let head = format!("{part}{}\r\n{part}", json!({"name": url.name(), "cacheControl": "no-store"}));
    let body = [head.as_bytes(), bytes, format!("\r\n--{boundary}--\r\n").as_bytes()].concat();
    (format!("multipart/related; boundary={boundary}"), body.into())
}

impl Reader {
    fn bucket_url(&self, api: &str, url: &ObjectUrl, query: &[(&str, &str)]) -> Url {
        Ask::get(&self.0.endpoints.storage, &format!("{api}/v1/b/{}/o", url.bucket()), query).url
    }

    fn object_url(&self, url: &ObjectUrl, query: &[(&str, &str)]) -> Url {
        let mut whole = self.bucket_url("storage", url, query);
        let name = url::form_urlencoded::byte_serialize(url.name().as_bytes()).collect::<String>();
        whole.set_path(&format!("{}/{}", whole.path(), name.replace('+', "%20")));
        whole
    }

    async fn call_storage(
        &self,
        attempt: &Attempt,
        method: Method,
        url: Url,
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer, Problem> {
        self.read(attempt, || async {
            answer(complete(self.request(attempt, method.clone(), &url).await?)).await
        })
        .await
    }

    pub(super) async fn object(&self, url: &ObjectUrl) -> Result<Option<Object>, Problem> {
        let attempt = attempt("read", url, "storage.objects.get");
        match self.call_storage(&attempt, Method::GET, self.object_url(url, &[]), |as_it_is| as_it_is).await?
        {
            Answer::Given { body, at } => object_in(&body, url, at, &attempt).map(Some),
            Answer::Absent | Answer::Stale => Ok(None),
        }
    }

    pub(super) async fn objects(&self, prefix: &ObjectUrl) -> Result<Vec<Object>, Problem> {
        let attempt = &attempt("list", prefix, "storage.objects.list");
        let page = |token: String| {
            let url = self.bucket_url("storage", prefix, &[("prefix", prefix.name()), ("pageToken", &token)]);
            self.ask::<Listing>(attempt, Ask { url, body: None, mask: None })
        };
        let (mut pages, mut objects) = (self.pages(attempt), Vec::new());
        while let Some(listing) = pages.next(page).await? {
            for item in listing.items.into_iter().flatten() {
                let url = prefix.with_name(&item.name);
                objects.push(
                    item.into_object(url, None)
                        .ok_or_else(|| attempt.undecodable("the reply is not valid"))?,
                );
            }
        }
        objects.sort_by(|a, b| a.url.cmp(&b.url));
        Ok(objects)
    }

    /// Downloads an object. A download doesn't reliably report its generation, so the request names a specific one.
    pub(super) async fn contents(&self, mut object: Object) -> Result<Option<(Bytes, Generation)>, Problem> {
        let attempt = attempt("read", &object.url, "storage.objects.get");
        loop {
            let key = if object.needs_key { key_headers(&attempt)? } else { Vec::new() };
            let with_key = |request| {
                key.iter().fold(request, |all: RequestBuilder, (name, value)| all.header(*name, value))
            };
            let url = self.object_url(
                &object.url,
                &[("alt", "media"), ("generation", &object.generation.0.to_string())],
            );
            if let Answer::Given { body, .. } =
                self.call_storage(&attempt, Method::GET, url, with_key).await?
            {
                return Ok(Some((body.0.into(), object.generation)));
            }
            match self.object(&object.url).await? {
                Some(newer) if newer.generation != object.generation => object = newer,
                Some(_) => return Err(attempt.undecodable("it is listed, and has no contents")),
                None => return Ok(None),
            }
        }
    }

    /// Uploads `bytes` if the object is still at generation `over`. That precondition makes retries safe.
    /// If a retry fails the precondition, the object's contents show whether an earlier try succeeded and its response was lost.
    pub(super) async fn upload(
        &self,
        url: &ObjectUrl,
        bytes: Bytes,
        over: Generation,
        clock: &Clock,
    ) -> Result<Option<Generation>, Problem> {
        let attempt = attempt("write", url, "storage.objects.create");
        let query =
            [("uploadType", "multipart"), ("name", url.name()), ("ifGenerationMatch", &over.0.to_string())];
        let ((kind, body), tries) = (multipart(url, &bytes), AtomicU32::new(0));
        let with_body = |request: RequestBuilder| {
            tries.fetch_add(1, Relaxed);
            request.header(CONTENT_TYPE, &kind).body(body.clone())
        };
        let send = || {
            self.call_storage(
                &attempt,
                Method::POST,
                self.bucket_url("upload/storage", url, &query),
                with_body,
            )
        };
        let mut answered = send().await;
        for _ in 0..TOO_FAST_TRIES {
            if answered.as_ref().is_err_and(|problem| problem.cause == Cause::RateLimit) {
                clock.pause().await;
                answered = send().await;
            }
        }
        match answered? {
            Answer::Given { body, .. } => Ok(Some(object_in(&body, url, None, &attempt)?.generation)),
            Answer::Absent => {
                Err(attempt.problem(Cause::NotFound, "there is no such bucket", "Check the name."))
            }
            Answer::Stale if tries.load(Relaxed) == 1 => Ok(None),
            Answer::Stale => self.generation_holding(url, &bytes).await,
        }
    }

    async fn generation_holding(
        &self,
        url: &ObjectUrl,
        bytes: &Bytes,
    ) -> Result<Option<Generation>, Problem> {
        let Some(object) = self.object(url).await? else { return Ok(None) };
        Ok(self.contents(object).await?.filter(|(found, _)| found == bytes).map(|(_, generation)| generation))
    }

    pub(super) async fn delete(&self, url: &ObjectUrl, generation: Generation) -> Result<bool, Problem> {
        let attempt = attempt("delete", url, "storage.objects.delete");
        let whole = self.object_url(url, &[("ifGenerationMatch", &generation.0.to_string())]);
        let answer = self.call_storage(&attempt, Method::DELETE, whole, |as_it_is| as_it_is).await?;
        Ok(!matches!(answer, Answer::Stale))
    }
}
