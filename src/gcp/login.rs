//! This module finds Google credentials and keeps their access token fresh.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use google_cloud_auth::credentials::{
    self as sdk, CacheableResource, Credentials, CredentialsProvider, EntityTag,
};
use google_cloud_auth::errors::CredentialsError;
use google_cloud_iam_credentials_v1::client::IAMCredentials;
use http::header::AUTHORIZATION;
use http::{Extensions, HeaderMap, HeaderValue};

use super::credentials_file::CredentialsFile;
use super::{Endpoints, client, errors, gcloud};
use crate::files::off_thread;
use crate::fleet::{Cause, Problem, ProjectId};
use crate::text;

const TOKEN_VARIABLE: &str = "CLOUDSDK_AUTH_ACCESS_TOKEN";
const QUOTA_HEADER: &str = "x-goog-user-project";
/// Without `userinfo.email`, a cluster's RBAC sees a service account's numeric id instead of its email address.
const SCOPES: [&str; 2] =
    ["https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"];
/// gcloud doesn't report when its token expires, but renews one that has under 3¾ minutes left.
const GCLOUD_TOKEN_LIFETIME: Duration = Duration::from_secs(180);
/// Impersonated tokens are good for an hour.
const IMPERSONATED_TOKEN_LIFETIME: Duration = Duration::from_secs(50 * 60);
/// The minimum time before failed or rejected credentials are acquired again, however many requests are waiting.
const RETRY_AFTER: Duration = Duration::from_secs(3);
const METADATA_PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// Provides the caller's credentials. They are acquired again after a failure, so logging in again needs no restart.
#[derive(Clone)]
pub struct Login(Arc<Inner>);

struct Inner {
    source: Source,
    account: String,
    identity: String,
    billing_project: Option<ProjectId>,
    cached: tokio::sync::Mutex<Option<(Instant, CachedCredentials)>>,
    rejected: AtomicBool,
    has_quota_project: AtomicBool,
}

enum Source {
    Token(String),
    File { path: PathBuf, is_key: bool },
    Gcloud,
    Metadata,
    Impersonated { client: IAMCredentials, caller: Login },
}

#[derive(Clone)]
enum CachedCredentials {
    /// The SDK refreshes these by itself.
    Sdk(Credentials),
    Token(String, Duration),
    Failed(Problem),
}

impl Login {
    /// `secret` distinguishes two logins that have the same account name. Only its digest is kept.
    fn new(source: Source, account: &str, secret: &str, billing_project: Option<ProjectId>) -> Self {
        Self(Arc::new(Inner {
            source,
            account: account.into(),
            identity: format!("{account} {:x}", <sha2::Sha256 as sha2::Digest>::digest(secret)),
            billing_project,
            cached: Default::default(),
            rejected: AtomicBool::new(false),
            has_quota_project: AtomicBool::new(false),
        }))
    }

    /// Creates a login from a fixed token, without reading any local credentials.
    pub fn from_token(token: &str, account: &str) -> Self {
        Self::new(Source::Token(token.into()), account, token, None)
    }

    /// Uses the first of: gcloud's token variable, an application default credentials file, gcloud's login, the metadata server.
    /// A source that is present but broken is an error: falling back to the next one could switch to another identity.
    pub async fn find(billing_project: Option<ProjectId>) -> Result<Self, Problem> {
        let new =
            |source, account: &str, secret: &str| Self::new(source, account, secret, billing_project.clone());
        if let Some(token) = gcloud::env_var(TOKEN_VARIABLE) {
            return new(Source::Token(token.clone()), TOKEN_VARIABLE, &token).verified().await;
        }
        if let Some(path) = off_thread(CredentialsFile::locate).await {
            let file = CredentialsFile::read(&path).await?;
            let is_key = file.kind() == "service_account";
            return Ok(new(Source::File { path, is_key }, file.account(), &file.text));
        }
        let account = off_thread(|| gcloud::property("core", "account")).await;
        let acts_as = off_thread(|| gcloud::property("auth", "impersonate_service_account")).await;
        let acts_as = acts_as.unwrap_or_default();
        // gcloud takes a second to start, so if its configuration names an account, don't run it until the first request.
        if let Some(account) = account {
            return Ok(new(Source::Gcloud, &account, &acts_as));
        } else if let Ok(login) = new(Source::Gcloud, "gcloud's login", &acts_as).verified().await {
            return Ok(login);
        }
        let on_google_cloud = new(Source::Metadata, "this machine's service account", "").verified();
        if let Ok(Ok(login)) = tokio::time::timeout(METADATA_PROBE_TIMEOUT, on_google_cloud).await {
            return Ok(login);
        }
        let remedy = "Run `gcloud auth login` or `gcloud auth application-default login`. \
            To look around without an account, run `fleetglass --demo`.";
        Err(Problem::new(Cause::Login, "Found no Google credentials.", remedy))
    }

    pub async fn impersonate(self, account: &str, endpoints: &Endpoints) -> Result<Self, Problem> {
        let client = client!(IAMCredentials, endpoints.iam_credentials, self.credentials())?;
        let billing_project = self.0.billing_project.clone();
        let secret = self.identity().to_owned();
        Ok(Self::new(Source::Impersonated { client, caller: self }, account, &secret, billing_project))
    }

    /// Returns the account name, as far as it is known without asking Google.
    pub fn account(&self) -> &str {
        &self.0.account
    }

    /// Returns the account name plus a digest of the credentials, because a token or a file may not name its account.
    pub(super) fn identity(&self) -> &str {
        &self.0.identity
    }

    /// Describes where the credentials come from, as a phrase that follows "From".
    pub fn origin(&self) -> String {
        match &self.0.source {
            Source::Token(_) => TOKEN_VARIABLE.into(),
            Source::File { path, .. } => path.display().to_string(),
            Source::Gcloud => "gcloud's login".into(),
            Source::Metadata => "this machine's metadata server".into(),
            Source::Impersonated { caller, .. } => {
                format!("{}, acting as {}", caller.origin(), self.account())
            }
        }
    }

    pub async fn access_token(&self) -> Result<String, Problem> {
        let headers = self.header_map().await?;
        let token = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        token.map(str::to_owned).ok_or_else(|| self.failure(Cause::Login, "it gave no token"))
    }

    /// Returns true for a service account key, with which the SDK signs its own tokens. Google's APIs accept those, but a cluster may not.
    pub fn signs_own_tokens(&self) -> bool {
        matches!(self.0.source, Source::File { is_key: true, .. })
    }

    pub async fn quota_project(&self) -> Option<String> {
        Some(self.header_map().await.ok()?.get(QUOTA_HEADER)?.to_str().ok()?.into())
    }

    pub(super) fn credentials(&self) -> Credentials {
        self.clone().into()
    }

    /// Returns true if requests carry a quota project header.
    pub(super) fn has_quota_project(&self) -> bool {
        self.0.has_quota_project.load(Ordering::Relaxed)
    }

    /// Converts a failed call's error to a `Problem`. If Google rejected the token, a later call acquires a new one.
    pub(super) fn explain(
        &self,
        context: &errors::CallContext,
        error: &google_cloud_gax::error::Error,
    ) -> Problem {
        context.explain(error, || {
            self.0.rejected.store(true, Ordering::Relaxed);
            self.remedy()
        })
    }

    /// Tells the user what to do when these credentials stop working.
    pub(super) fn remedy(&self) -> String {
        match &self.0.source {
            Source::Token(_) => {
                format!("Put a fresh token in {TOKEN_VARIABLE}, or unset it and run `gcloud auth login`.")
            }
            Source::File { path, .. } => {
                format!("Run `gcloud auth application-default login`, or replace {}.", path.display())
            }
            Source::Gcloud => "Run `gcloud auth login`.".into(),
            Source::Metadata => "Check this machine's service account, or run `gcloud auth login`.".into(),
            Source::Impersonated { caller, .. } => caller.remedy(),
        }
    }

    async fn verified(self) -> Result<Self, Problem> {
        self.header_map().await.map(|_| self)
    }

    fn failure(&self, cause: Cause, why: impl fmt::Display) -> Problem {
        let why = text::external_message(&why.to_string());
        Problem::new(cause, format!("Can't log in as {}: {why}.", self.account()), self.remedy())
    }

    async fn acquire(&self) -> Result<CachedCredentials, Problem> {
        Ok(match &self.0.source {
            Source::Token(token) => CachedCredentials::Token(token.clone(), Duration::MAX),
            Source::File { path, .. } => {
                CachedCredentials::Sdk(CredentialsFile::read(path).await?.into_credentials()?)
            }
            Source::Metadata => CachedCredentials::Sdk(
                sdk::mds::Builder::default().build().map_err(|e| self.failure(Cause::Login, e))?,
            ),
            Source::Gcloud => {
                let token = gcloud::access_token().await.map_err(|why| self.failure(Cause::Login, why))?;
                CachedCredentials::Token(token, GCLOUD_TOKEN_LIFETIME)
            }
            Source::Impersonated { client, caller } => {
                let name = format!("projects/-/serviceAccounts/{}", self.account());
                let context = errors::CallContext {
                    action: format!("act as {}", self.account()),
                    permission: "iam.serviceAccounts.getAccessToken",
                    role: "roles/iam.serviceAccountTokenCreator",
                    service: errors::Service::IamCredentials,
                    project: None,
                };
                let reply = client.generate_access_token().set_name(name).set_scope(SCOPES).send().await;
                CachedCredentials::Token(
                    reply.map_err(|error| caller.explain(&context, &error))?.access_token,
                    IMPERSONATED_TOKEN_LIFETIME,
                )
            }
        })
    }

    pub(super) async fn header_map(&self) -> Result<HeaderMap, Problem> {
        let mut slot = self.0.cached.lock().await;
        let rejected = self.0.rejected.load(Ordering::Relaxed);
        let usable = slot.clone().filter(|(since, cached)| match cached {
            CachedCredentials::Failed(_) => since.elapsed() < RETRY_AFTER,
            _ if rejected => since.elapsed() < RETRY_AFTER,
            CachedCredentials::Token(_, lifetime) => since.elapsed() < *lifetime,
            CachedCredentials::Sdk(_) => true,
        });
        let cached = match usable {
            Some((_, cached)) => cached,
            None => {
                let cached = self.acquire().await.unwrap_or_else(CachedCredentials::Failed);
                self.0.rejected.store(false, Ordering::Relaxed);
                slot.insert((Instant::now(), cached)).1.clone()
            }
        };
        let mut headers = match cached {
            CachedCredentials::Failed(problem) => return Err(problem),
            CachedCredentials::Token(token, _) => {
                let mut bearer = HeaderValue::from_str(&format!("Bearer {token}")).map_err(|_| {
                    self.failure(Cause::Login, "the token holds characters that no token has")
                })?;
                bearer.set_sensitive(true);
                HeaderMap::from_iter([(AUTHORIZATION, bearer)])
            }
            CachedCredentials::Sdk(credentials) => match credentials.headers(Extensions::new()).await {
                Ok(CacheableResource::New { data, .. }) => data,
                Ok(CacheableResource::NotModified) => HeaderMap::new(),
                Err(error) => {
                    let problem = if errors::chain(&error).contains("invalid_grant") {
                        self.failure(Cause::Login, "the login has expired")
                    } else if error.is_transient() {
                        self.failure(Cause::Unreachable, errors::root_cause(&error))
                    } else {
                        self.failure(Cause::Login, errors::root_cause(&error))
                    };
                    *slot = Some((Instant::now(), CachedCredentials::Failed(problem.clone())));
                    return Err(problem);
                }
            },
        };
        if let Some(project) =
            self.0.billing_project.as_ref().and_then(|project| project.as_str().parse().ok())
        {
            headers.insert(QUOTA_HEADER, project);
        }
        self.0.has_quota_project.store(headers.contains_key(QUOTA_HEADER), Ordering::Relaxed);
        Ok(headers)
    }
}

impl CredentialsProvider for Login {
    async fn headers(&self, _: Extensions) -> Result<CacheableResource<HeaderMap>, CredentialsError> {
        let data =
            self.header_map().await.map_err(|problem| CredentialsError::from_source(false, problem))?;
        Ok(CacheableResource::New { entity_tag: EntityTag::new(), data })
    }

    async fn universe_domain(&self) -> Option<String> {
        None
    }
}

/// Prints only the account, so that a token can never be printed.
impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Login").field(&self.account()).finish()
    }
}
