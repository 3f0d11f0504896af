//! This module finds and loads the application default credentials file.

use std::io;
use std::path::{Path, PathBuf};

use google_cloud_auth::credentials::{self as sdk, Credentials};
use serde_json::Value;

use super::gcloud;
use crate::files::{limited, off_thread};
use crate::fleet::{Cause, Problem};

/// Holds a parsed credentials file. It contains secrets, so it does not implement `Debug`.
pub struct CredentialsFile {
    path: PathBuf,
    pub text: String,
    fields: Value,
}

#[derive(Debug, thiserror::Error)]
enum CredentialsFileError {
    #[error(transparent)]
    Io(io::Error),
    #[error("it is not JSON ({0})")]
    NotJson(serde_json::Error),
    #[error("its \"type\" is missing or unknown")]
    UnknownType,
    #[error("it lacks a field that the type {kind} needs")]
    Incomplete { kind: String },
}

impl CredentialsFileError {
    fn into_problem(self, path: &Path) -> Problem {
        let remedy = "Run `gcloud auth application-default login`, or correct GOOGLE_APPLICATION_CREDENTIALS. \
            `fleetglass --demo` needs no account.";
        Problem::new(
            Cause::Login,
            format!("Can't use the credentials in {}: {self}.", path.display()),
            remedy,
        )
    }
}

impl CredentialsFile {
    /// Returns the path in `GOOGLE_APPLICATION_CREDENTIALS`, or else gcloud's default file if it exists. Blocks on file I/O.
    pub fn locate() -> Option<PathBuf> {
        if let Some(named) = gcloud::env_var("GOOGLE_APPLICATION_CREDENTIALS") {
            return Some(named.into());
        }
        let default_path = gcloud::config_folder()?.join("application_default_credentials.json");
        default_path.exists().then_some(default_path)
    }

    pub async fn read(path: &Path) -> Result<Self, Problem> {
        let owned = path.to_owned();
        let text = off_thread(move || limited::read(&owned)).await;
        let text = text.map_err(|error| CredentialsFileError::Io(error).into_problem(path))?;
        let fields = serde_json::from_str(&text)
            .map_err(|error| CredentialsFileError::NotJson(error).into_problem(path))?;
        Ok(Self { path: path.into(), text, fields })
    }

    pub fn kind(&self) -> &str {
        self.fields["type"].as_str().unwrap_or_default()
    }

    pub fn account(&self) -> &str {
        let mut names = ["client_email", "account"].into_iter().filter_map(|key| self.fields[key].as_str());
        names.find(|name| !name.is_empty()).unwrap_or("application default credentials")
    }

    /// Builds SDK credentials from this file. The SDK's own search ignores `CLOUDSDK_CONFIG` and falls back to the metadata server.
    pub fn into_credentials(self) -> Result<Credentials, Problem> {
        let kind = self.kind().to_owned();
        let Self { path, fields, .. } = self;
        let built = match kind.as_str() {
            "authorized_user" => sdk::user_account::Builder::new(fields).build(),
            "service_account" => sdk::service_account::Builder::new(fields).build(),
            "impersonated_service_account" => sdk::impersonated::Builder::new(fields).build(),
            "external_account" => sdk::external_account::Builder::new(fields).build(),
            "external_account_authorized_user" => {
                sdk::external_account_authorized_user::Builder::new(fields).build()
            }
            _ => return Err(CredentialsFileError::UnknownType.into_problem(&path)),
        };
        // Drop the SDK's error message, which can quote secrets from the file.
        built.map_err(|_| CredentialsFileError::Incomplete { kind }.into_problem(&path))
    }
}
