//! This module simulates Cloud Storage objects, with generations and preconditions. Every bucket exists except `no-such-bucket`.

use std::collections::BTreeMap;

use axum::body::Bytes;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::encoding;
use super::reply::{ErrorResponse, SimRequest, omit_empty};

const PAGE_SIZE: usize = 1000;

/// Holds the objects of all simulated buckets.
#[derive(Default)]
pub struct Buckets {
    /// The key is the bucket and the object's name.
    objects: BTreeMap<(String, String), Object>,
    generations: u64,
}

struct Object {
    bytes: Vec<u8>,
    generation: u64,
    updated: Timestamp,
    /// The digest of the customer-supplied key that the object was written with.
    key: Option<String>,
}

fn storage_error(http: u16, reason: &str, message: &str) -> ErrorResponse {
    let errors = json!([{"domain": "global", "reason": reason, "message": message}]);
    ErrorResponse { http, body: json!({"error": {"code": http, "message": message, "errors": errors}}) }
}

fn no_such_object() -> ErrorResponse {
    storage_error(404, "notFound", "No such object.")
}

fn percent_decode(segment: &str) -> String {
    url::form_urlencoded::parse(segment.replace('+', "%2B").as_bytes()).map(|(name, _)| name).collect()
}

/// Extracts the second part of a multipart body, whose first line is the boundary.
fn media_part(body: &[u8]) -> Option<Vec<u8>> {
    let body = std::str::from_utf8(body).ok()?;
    let part = body.split(body.lines().next()?).nth(2)?;
    Some(part.split_once("\r\n\r\n")?.1.strip_suffix("\r\n")?.into())
}

impl Object {
    fn metadata(&self, name: &str) -> Value {
        let encryption =
            self.key.as_ref().map(|key| json!({"encryptionAlgorithm": "AES256", "keySha256": key}));
        omit_empty(json!({
            "name": name, "generation": self.generation.to_string(), "updated": self.updated,
            "size": self.bytes.len().to_string(), "customerEncryption": encryption,
        }))
    }
}

impl Buckets {
    pub fn handle_request(&mut self, request: &SimRequest, now: Timestamp) -> Result<Bytes, ErrorResponse> {
        let path: Vec<&str> = request.path.trim_start_matches("/upload").split('/').skip(4).collect();
        let given = |name: &str| request.query.get(name).cloned().unwrap_or_default();
        let value = match (request.method.as_str(), &path[..]) {
            (_, ["no-such-bucket", ..]) => {
                return Err(storage_error(404, "notFound", "The specified bucket does not exist."));
            }
            ("GET", [bucket, "o"]) => self.list(bucket, request),
            ("POST", [bucket, "o"]) => self.write((bucket.to_string(), given("name")), request, now)?,
            ("GET", [bucket, "o", name]) => {
                let name = percent_decode(name);
                let is_meant = |found: &&Object| {
                    [String::new(), found.generation.to_string()].contains(&given("generation"))
                };
                let object = self
                    .objects
                    .get(&(bucket.to_string(), name.clone()))
                    .filter(is_meant)
                    .ok_or_else(no_such_object)?;
                if given("alt") == "media" {
                    return Self::media(object, request);
                }
                object.metadata(&name)
            }
            ("DELETE", [bucket, "o", name]) => {
                let key = (bucket.to_string(), percent_decode(name));
                self.objects.get(&key).ok_or_else(no_such_object)?;
                self.check_precondition(&key, request)?;
                self.objects.remove(&key);
                json!({})
            }
            _ => return Err(ErrorResponse::not_found(&request.path)),
        };
        Ok(encoding::encode(&value, request.accepts_gzip))
    }

    fn media(object: &Object, request: &SimRequest) -> Result<Bytes, ErrorResponse> {
        if object.key != request.key_digest {
            let message = "The target object is encrypted by a customer-supplied encryption key.";
            return Err(storage_error(400, "resourceIsEncryptedWithCustomerEncryptionKey", message));
        }
        Ok(encoding::compress(object.bytes.clone(), request.accepts_gzip))
    }

    fn list(&self, bucket: &str, request: &SimRequest) -> Value {
        let prefix = request.query.get("prefix").map_or("", String::as_str);
        let matching =
            self.objects.iter().filter(|((own, name), _)| own == bucket && name.starts_with(prefix));
        let items: Vec<Value> = matching.map(|((_, name), object)| object.metadata(name)).collect();
        let (items, next) = request.page(&items, PAGE_SIZE);
        omit_empty(json!({"kind": "storage#objects", "items": items, "nextPageToken": next}))
    }

    fn check_precondition(&self, key: &(String, String), request: &SimRequest) -> Result<(), ErrorResponse> {
        let live = self.objects.get(key).map_or(0, |object| object.generation).to_string();
        match request.query.get("ifGenerationMatch") {
            Some(wanted) if *wanted != live => Err(storage_error(
                412,
                "conditionNotMet",
                "At least one of the pre-conditions you specified did not hold.",
            )),
            _ => Ok(()),
        }
    }

    fn write(
        &mut self,
        key: (String, String),
        request: &SimRequest,
        now: Timestamp,
    ) -> Result<Value, ErrorResponse> {
        self.check_precondition(&key, request)?;
        let bytes = match request.query.get("uploadType").map(String::as_str) {
            Some("media") => Some(request.bytes.clone()),
            Some("multipart") => media_part(&request.bytes),
            _ => None,
        };
        let bytes = bytes.ok_or_else(|| storage_error(400, "invalid", "The upload is malformed."))?;
        self.generations += 1;
        let object =
            Object { bytes, generation: self.generations, updated: now, key: request.key_digest.clone() };
        let metadata = object.metadata(&key.1);
        self.objects.insert(key, object);
        Ok(metadata)
    }
}
