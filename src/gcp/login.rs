//! Finding credentials, and keeping a token fresh.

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
/// Without the second, a cluster's RBAC sees a service account's number in place of its address.
const SCOPES: [&str; 2] =
    ["https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"];
/// gcloud doesn't say when its token ends, but renews one that has under 3¾ minutes left.
const GCLOUD_TOKEN_LIFE: Duration = Duration::from_secs(180);
/// Impersonated tokens are good for an hour.
const IMPERSONATED_LIFE: Duration = Duration::from_secs(50 * 60);
/// A failed or rejected login is tried again no sooner than this, however many requests wait on it.
const RETRY_AFTER: Duration = Duration::from_secs(3);
const METADATA_PROBE: Duration = Duration::from_secs(2);

/// Who the caller is. Whatever fails is set up anew, so logging in again needs no restart.
#[derive(Clone)]
pub struct Login(Arc<Inner>);

struct Inner {
    source: Source,
    account: String,
    identity: String,
    billing_project: Option<ProjectId>,
    held: tokio::sync::Mutex<Option<(Instant, Held)>>,
    rejected: AtomicBool,
    names_quota_project: AtomicBool,
}

enum Source {
    Token(String),
    File { path: PathBuf, is_key: bool },
    Gcloud,
    Metadata,
    Impersonated { client: IAMCredentials, caller: Login },
}

#[derive(Clone)]
enum Held {
    /// The SDK refreshes these by itself.
    Sdk(Credentials),
    Token(String, Duration),
    Failed(Problem),
}

impl Login {
    /// `secret` is whatever tells two logins of one name apart. Only its digest is kept.
    fn new(source: Source, account: &str, secret: &str, billing_project: Option<ProjectId>) -> Self {
        Self(Arc::new(Inner {
            source,
            account: account.into(),
            identity: format!("{account} {:x}", <sha2::Sha256 as sha2::Digest>::digest(secret)),
            billing_project,
            held: Default::default(),
            rejected: AtomicBool::new(false),
            names_quota_project: AtomicBool::new(false),
        }))
    }

    /// A fixed token. Nothing on this machine is read.
    pub fn token(token: &str, account: &str) -> Self {
        Self::new(Source::Token(token.into()), account, token, None)
    }

    /// The first of: gcloud's token variable, an application default credentials file, gcloud's login,
    /// the metadata server. One that is present but broken is an error, never a reason to become someone else.
    pub async fn find(billing_project: Option<ProjectId>) -> Result<Self, Problem> {
        let new =
            |source, account: &str, secret: &str| Self::new(source, account, secret, billing_project.clone());
        if let Some(token) = gcloud::variable(TOKEN_VARIABLE) {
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
        // gcloud takes a second to start, so it is left until the first request where its settings name an account.
        if let Some(account) = account {
            return Ok(new(Source::Gcloud, &account, &acts_as));
        } else if let Ok(login) = new(Source::Gcloud, "gcloud's login", &acts_as).verified().await {
            return Ok(login);
        }
        let on_google_cloud = new(Source::Metadata, "this machine's service account", "").verified();
        tokio::time::timeout(METADATA_PROBE, on_google_cloud).await.ok().and_then(Result::ok).ok_or_else(
            || {
                let remedy = "Run `gcloud auth login` or `gcloud auth application-default login`. \
                To look around without an account, run `fleetglass --demo`.";
                Problem::new(Cause::Login, "Found no Google credentials.", remedy)
            },
        )
    }

    pub async fn impersonate(self, account: &str, endpoints: &Endpoints) -> Result<Self, Problem> {
        let client = client!(IAMCredentials, endpoints.iam_credentials, self.credentials())?;
        let billing_project = self.0.billing_project.clone();
        let secret = self.identity().to_owned();
        Ok(Self::new(Source::Impersonated { client, caller: self }, account, &secret, billing_project))
    }

    /// The identity, as far as it can be told without asking Google.
    pub fn account(&self) -> &str {
        &self.0.account
    }

    /// A token or a file need not name its account, so a digest of it goes with the name.
    pub(super) fn identity(&self) -> &str {
        &self.0.identity
    }

    /// Where the credentials come from, to follow "From".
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

    pub async fn token_now(&self) -> Result<String, Problem> {
        let headers = self.header_map().await?;
        let token = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        token.map(str::to_owned).ok_or_else(|| self.failure(Cause::Login, "it gave no token"))
    }

    /// With a service account's key, the SDK signs its own tokens. Google's APIs take those, but a cluster may not.
    pub fn signs_own_tokens(&self) -> bool {
        matches!(self.0.source, Source::File { is_key: true, .. })
    }

    pub async fn quota_project(&self) -> Option<String> {
        Some(self.header_map().await.ok()?.get(QUOTA_HEADER)?.to_str().ok()?.into())
    }

    pub(super) fn credentials(&self) -> Credentials {
        self.clone().into()
    }

    /// Whether requests name a project to charge for quota.
    pub(super) fn names_quota_project(&self) -> bool {
        self.0.names_quota_project.load(Ordering::Relaxed)
    }

    /// Called when Google turns the token down.
    pub(super) fn reject(&self) {
        self.0.rejected.store(true, Ordering::Relaxed);
    }

    /// What to run when this login has stopped working.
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
        let why = text::hearsay(&why.to_string());
        Problem::new(cause, format!("Can't log in as {}: {why}.", self.account()), self.remedy())
    }

    async fn acquire(&self) -> Result<Held, Problem> {
        Ok(match &self.0.source {
            Source::Token(token) => Held::Token(token.clone(), Duration::MAX),
            Source::File { path, .. } => Held::Sdk(CredentialsFile::read(path).await?.into_credentials()?),
            Source::Metadata => {
                Held::Sdk(sdk::mds::Builder::default().build().map_err(|e| self.failure(Cause::Login, e))?)
            }
            Source::Gcloud => {
                let token = gcloud::access_token().await.map_err(|why| self.failure(Cause::Login, why))?;
                Held::Token(token, GCLOUD_TOKEN_LIFE)
            }
            Source::Impersonated { client, caller } => {
                let name = format!("projects/-/serviceAccounts/{}", self.account());
                let attempt = errors::Attempt {
                    doing: format!("act as {}", self.account()),
                    permission: "iam.serviceAccounts.getAccessToken",
                    role: "roles/iam.serviceAccountTokenCreator",
                    service: errors::Service::IamCredentials,
                    project: None,
                };
                let reply = client.generate_access_token().set_name(name).set_scope(SCOPES).send().await;
                Held::Token(
                    reply.map_err(|error| attempt.explain(&error, caller))?.access_token,
                    IMPERSONATED_LIFE,
                )
            }
        })
    }

    pub(super) async fn header_map(&self) -> Result<HeaderMap, Problem> {
        let mut slot = self.0.held.lock().await;
        let rejected = self.0.rejected.load(Ordering::Relaxed);
        let usable = slot.clone().filter(|(since, held)| match held {
            Held::Failed(_) => since.elapsed() < RETRY_AFTER,
            _ if rejected => since.elapsed() < RETRY_AFTER,
            Held::Token(_, life) => since.elapsed() < *life,
            Held::Sdk(_) => true,
        });
        let held = match usable {
            Some((_, held)) => held,
            None => {
                let held = self.acquire().await.unwrap_or_else(Held::Failed);
                self.0.rejected.store(false, Ordering::Relaxed);
                slot.insert((Instant::now(), held)).1.clone()
            }
        };
        let mut headers = match held {
            Held::Failed(problem) => return Err(problem),
            Held::Token(token, _) => {
                let mut bearer = HeaderValue::from_str(&format!("Bearer {token}")).map_err(|_| {
                    self.failure(Cause::Login, "the token holds characters that no token has")
                })?;
                bearer.set_sensitive(true);
                HeaderMap::from_iter([(AUTHORIZATION, bearer)])
            }
            Held::Sdk(credentials) => match credentials.headers(Extensions::new()).await {
                Ok(CacheableResource::New { data, .. }) => data,
                Ok(CacheableResource::NotModified) => HeaderMap::new(),
                Err(error) => {
                    let problem = match errors::chain(&error) {
                        said if said.contains("invalid_grant") => {
                            self.failure(Cause::Login, "the login has expired")
                        }
                        _ if error.is_transient() => {
                            self.failure(Cause::Unreachable, errors::root_cause(&error))
                        }
                        _ => self.failure(Cause::Login, errors::root_cause(&error)),
                    };
                    *slot = Some((Instant::now(), Held::Failed(problem.clone())));
                    return Err(problem);
                }
            },
        };
        if let Some(project) =
            self.0.billing_project.as_ref().and_then(|project| project.as_str().parse().ok())
        {
            headers.insert(QUOTA_HEADER, project);
        }
        self.0.names_quota_project.store(headers.contains_key(QUOTA_HEADER), Ordering::Relaxed);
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

/// Written by hand so that a token can never be printed.
impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Login").field(&self.account()).finish()
    }
}
