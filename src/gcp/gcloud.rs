//! What fleetglass borrows from gcloud: its settings and its login.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use crate::text;

/// A variable that is set and not empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub fn config_folder() -> Option<PathBuf> {
    variable("CLOUDSDK_CONFIG").map(PathBuf::from).or_else(|| {
        let places = directories::BaseDirs::new()?;
        Some(if cfg!(windows) {
            places.config_dir().join("gcloud")
        } else {
            places.home_dir().join(".config/gcloud")
        })
    })
}

/// A property of the active configuration, read without starting gcloud, which takes a second.
pub fn property(section: &str, key: &str) -> Option<String> {
    variable(&format!("CLOUDSDK_{section}_{key}").to_uppercase()).or_else(|| {
        let folder = config_folder()?;
        let active = variable("CLOUDSDK_ACTIVE_CONFIG_NAME")
            .or_else(|| text::read(&folder.join("active_config")).ok());
        let name = active.as_deref().map(str::trim).filter(|name| !name.is_empty()).unwrap_or("default");
        let source = text::read(&folder.join("configurations").join(format!("config_{name}"))).ok()?;
        let properties = ini::Ini::load_from_str_noescape(&source).ok()?;
        properties.get_from(Some(section), key).filter(|value| !value.is_empty()).map(str::to_owned)
    })
}

/// Asks gcloud for a token. `Ok(None)` means that gcloud is not installed.
pub async fn access_token() -> Result<Option<String>, String> {
    let mut command = tokio::process::Command::new(if cfg!(windows) { "gcloud.cmd" } else { "gcloud" });
    command.args(["auth", "print-access-token"]).env("CLOUDSDK_CORE_DISABLE_PROMPTS", "1");
    let run = command.stdin(Stdio::null()).kill_on_drop(true).output();
    match tokio::time::timeout(Duration::from_secs(15), run).await {
        Err(_) => Err("gcloud did not answer in 15 seconds".into()),
        Ok(Err(error)) if error.kind() == ErrorKind::NotFound => Ok(None),
        Ok(Err(error)) => Err(format!("gcloud would not start: {error}")),
        Ok(Ok(output)) if output.status.success() => {
            let token = String::from_utf8_lossy(&output.stdout).trim().to_owned();
            if token.is_empty() { Err("gcloud printed no token".into()) } else { Ok(Some(token)) }
        }
        Ok(Ok(output)) => {
            let said = String::from_utf8_lossy(&output.stderr);
            let line = said.lines().find(|line| line.starts_with("ERROR")).or(said.lines().next());
            Err(format!("gcloud says: {}", line.unwrap_or("nothing").trim_end_matches('.')))
        }
    }
}
