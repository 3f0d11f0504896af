//! This module reads gcloud's configuration and gets access tokens from gcloud.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use crate::files::{limited, off_thread};

const TIMEOUT: Duration = Duration::from_secs(15);

/// Returns the trimmed value of an environment variable, unless it is unset or empty.
pub fn env_var(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub fn config_folder() -> Option<PathBuf> {
    env_var("CLOUDSDK_CONFIG").map(PathBuf::from).or_else(|| {
        let dirs = directories::BaseDirs::new()?;
        Some(if cfg!(windows) {
            dirs.config_dir().join("gcloud")
        } else {
            dirs.home_dir().join(".config/gcloud")
        })
    })
}

/// Reads a property of gcloud's active configuration without starting gcloud, which takes a second. Blocks on file I/O.
pub fn property(section: &str, key: &str) -> Option<String> {
    env_var(&format!("CLOUDSDK_{section}_{key}").to_uppercase()).or_else(|| {
        let folder = config_folder()?;
        let active = env_var("CLOUDSDK_ACTIVE_CONFIG_NAME")
            .or_else(|| limited::read(&folder.join("active_config")).ok());
        let name = active.as_deref().map(str::trim).filter(|name| !name.is_empty()).unwrap_or("default");
        let source = limited::read(&folder.join("configurations").join(format!("config_{name}"))).ok()?;
        let properties = ini::Ini::load_from_str_noescape(&source).ok()?;
        properties.get_from(Some(section), key).filter(|value| !value.is_empty()).map(str::to_owned)
    })
}

/// Explains why gcloud did not provide an access token.
#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("gcloud is not installed")]
    NotInstalled,
    #[error("gcloud would not start: {0}")]
    NotStarted(io::Error),
    #[error("gcloud did not answer in {} seconds", TIMEOUT.as_secs())]
    TimedOut,
    #[error("gcloud printed no token")]
    Empty,
    #[error("gcloud says: {}", error_line(.stderr))]
    Failed { stderr: String },
}

fn error_line(stderr: &str) -> &str {
    let line = stderr.lines().find(|line| line.starts_with("ERROR")).or(stderr.lines().next());
    line.unwrap_or("nothing").trim_end_matches('.')
}

pub async fn access_token() -> Result<String, TokenError> {
    let mut command = tokio::process::Command::new(if cfg!(windows) { "gcloud.cmd" } else { "gcloud" });
    command.args(["auth", "print-access-token"]).env("CLOUDSDK_CORE_DISABLE_PROMPTS", "1");
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    // Spawning blocks while it searches the PATH and loads the program.
    let child = off_thread(move || command.spawn()).await.map_err(|error| match error.kind() {
        ErrorKind::NotFound => TokenError::NotInstalled,
        _ => TokenError::NotStarted(error),
    })?;
    let result = tokio::time::timeout(TIMEOUT, child.wait_with_output()).await;
    let output = result.map_err(|_| TokenError::TimedOut)?.map_err(TokenError::NotStarted)?;
    if !output.status.success() {
        return Err(TokenError::Failed { stderr: String::from_utf8_lossy(&output.stderr).into() });
    }
    let token = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    if token.is_empty() { Err(TokenError::Empty) } else { Ok(token) }
}
