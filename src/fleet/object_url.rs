//! This module parses Cloud Storage URLs.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::Deserialize;

const SCHEME: &str = "gs://";

/// Holds a `gs://BUCKET/NAME` URL. The name may be a prefix, or empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct ObjectUrl {
    bucket: String,
    name: String,
}

/// Explains why text is not a valid `gs://` URL.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum InvalidObjectUrl {
    #[error("expected gs://BUCKET/PREFIX")]
    Scheme,
    #[error("a bucket's name is made of lower-case letters, digits, dots, dashes and underscores")]
    Bucket,
    #[error("a name in a bucket can't hold a control character, or a part that is . or ..")]
    Name,
}

impl ObjectUrl {
    /// Returns whether a path argument is really a `gs://` URL.
    pub fn is_gs_url(path: &Path) -> bool {
        path.to_str().is_some_and(|path| path.trim_start().starts_with(SCHEME))
    }

    pub fn bucket(&self) -> &str {
        &self.bucket
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn with_name(&self, name: &str) -> Self {
        Self { bucket: self.bucket.clone(), name: name.into() }
    }

    /// Appends `name`, treating the current name as a folder.
    pub fn join(&self, name: &str) -> Self {
        match self.name.trim_end_matches('/') {
            "" => self.with_name(name),
            folder => self.with_name(&format!("{folder}/{name}")),
        }
    }
}

impl FromStr for ObjectUrl {
    type Err = InvalidObjectUrl;

    fn from_str(typed: &str) -> Result<Self, InvalidObjectUrl> {
        let rest = typed.trim().strip_prefix(SCHEME).ok_or(InvalidObjectUrl::Scheme)?;
        let (bucket, name) = rest.split_once('/').unwrap_or((rest, ""));
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        if !bucket.starts_with(is_plain) || !bucket.chars().all(|c| is_plain(c) || "._-".contains(c)) {
            return Err(InvalidObjectUrl::Bucket);
        }
        if name.contains(char::is_control) || name.split('/').any(|part| part == "." || part == "..") {
            return Err(InvalidObjectUrl::Name);
        }
        Ok(Self { bucket: bucket.into(), name: name.into() })
    }
}

impl TryFrom<String> for ObjectUrl {
    type Error = InvalidObjectUrl;

    fn try_from(typed: String) -> Result<Self, InvalidObjectUrl> {
        typed.parse()
    }
}

impl fmt::Display for ObjectUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}/{}", self.bucket, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_means_the_same_however_it_ends_and_nothing_can_leave_its_bucket() {
        let joined = |typed: &str| typed.parse::<ObjectUrl>().map(|url| url.join("x").to_string());
        assert_eq!(joined(" gs://team/prod/ "), joined("gs://team/prod"));
        assert_eq!(joined("gs://team").unwrap(), "gs://team/x");
        for typed in ["team/prod", "gs://", "gs://../o", "gs://a?b", "gs://Team", "gs://a/..", "gs://a/b\nc"]
        {
            assert!(joined(typed).is_err(), "{typed}");
        }
    }
}
