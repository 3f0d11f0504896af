//! This module versions stored formats, and migrates old files to the current version.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::{DeserializeOwned, Error as _};
use serde_json::Value;

const FIRST_VERSION: u32 = 1;

/// Describes a versioned file format. To change one, append a migration: that raises its version, and older files still open.
pub struct Format {
    /// The field that holds the version.
    pub key: &'static str,
    /// The first migrates version 1 to 2, the second 2 to 3, and so on. Each receives a JSON object.
    pub migrations: &'static [fn(&mut Value)],
}

/// Explains why a versioned file can't be read.
#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("it is of version {found}, and this fleetglass reads up to version {known}")]
    Newer { found: u64, known: u32 },
    /// `found` is the value of the version field, or null if the field is missing.
    #[error("it has no valid version")]
    NoVersion { found: Value },
    #[error(transparent)]
    Damaged(#[from] serde_json::Error),
}

impl Format {
    /// Returns the current version, which new files are written with.
    pub const fn version(&self) -> u32 {
        FIRST_VERSION + self.migrations.len() as u32
    }

    /// Reads any version up to the current one.
    pub fn read<T: DeserializeOwned>(&self, mut stored: Value) -> Result<T, FormatError> {
        for migrate in self.migrations_from(&stored[self.key])? {
            migrate(&mut stored);
        }
        if let Some(fields) = stored.as_object_mut() {
            fields.insert(self.key.into(), self.version().into());
        }
        Ok(serde_json::from_value(stored)?)
    }

    /// Reads JSON that people may edit by hand, so the version is optional. Errors name their line unless the
    /// file had to be migrated.
    pub fn read_json<T: DeserializeOwned>(&self, source: &str) -> Result<T, FormatError> {
        let mut stored: Value = serde_json::from_str(source)?;
        let is_unversioned = stored[self.key].is_null() || stored[self.key] == 0;
        if is_unversioned && let Some(fields) = stored.as_object_mut() {
            fields.insert(self.key.into(), FIRST_VERSION.into());
        }
        if stored.is_object() && stored[self.key] != self.version() {
            return self.read(stored);
        }
        Ok(serde_json::from_str(source)?)
    }

    /// Migrates TOML text to the current version. A missing version means version 1. Current text is returned
    /// unchanged, and so is malformed text, so that the caller's parser can name the line.
    pub fn migrate_toml<'a>(&self, source: &'a str) -> Result<Cow<'a, str>, FormatError> {
        let Ok(mut table) = source.parse::<toml::Table>() else { return Ok(source.into()) };
        let version = table.entry(self.key).or_insert(FIRST_VERSION.into());
        let Some(version) = version.as_integer() else { return Ok(source.into()) };
        if self.migrations_from(&version.into())?.is_empty() {
            return Ok(source.into());
        }
        let migrated: Value = self.read(serde_json::to_value(table)?)?;
        let text = toml::to_string(&toml::Table::deserialize(migrated)?);
        Ok(text.map_err(serde_json::Error::custom)?.into())
    }

    fn migrations_from(&self, version: &Value) -> Result<&'static [fn(&mut Value)], FormatError> {
        let known = self.version();
        match version.as_u64() {
            None | Some(0) => Err(FormatError::NoVersion { found: version.clone() }),
            Some(found) if found > u64::from(known) => Err(FormatError::Newer { found, known }),
            Some(found) => Ok(&self.migrations[found as usize - 1..]),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const FORMAT: Format = Format { key: "version", migrations: &[rename_wait, count_in_seconds] };

    fn rename_wait(stored: &mut Value) {
        stored["soak"] = stored.as_object_mut().unwrap().remove("wait").unwrap();
    }

    fn count_in_seconds(stored: &mut Value) {
        stored["soak"] = json!(stored["soak"].as_u64().unwrap() * 60);
    }

    #[derive(Debug, PartialEq, Deserialize)]
    struct Rollout {
        version: u32,
        soak: u32,
    }

    const CURRENT: Rollout = Rollout { version: 3, soak: 120 };

    #[test]
    fn each_version_gets_the_migrations_that_came_after_it_in_order() {
        for stored in [
            json!({"version": 1, "wait": 2}),
            json!({"version": 2, "soak": 2}),
            json!({"version": 3, "soak": 120}),
        ] {
            assert_eq!(FORMAT.read_json::<Rollout>(&stored.to_string()).unwrap(), CURRENT);
            assert_eq!(FORMAT.read::<Rollout>(stored).unwrap(), CURRENT);
        }
    }

    #[test]
    fn a_newer_version_is_refused_as_that_and_not_as_damage() {
        let error = FORMAT.read::<Rollout>(json!({"version": 4})).unwrap_err();
        assert!(matches!(error, FormatError::Newer { found: 4, known: 3 }), "{error}");
        assert!(matches!(FORMAT.migrate_toml("version = 4"), Err(FormatError::Newer { .. })));
    }

    #[test]
    fn what_has_no_version_is_refused() {
        for stored in [json!({"soak": 1}), json!({"version": 0}), json!({"version": "1"}), json!([1])] {
            assert!(matches!(FORMAT.read::<Rollout>(stored), Err(FormatError::NoVersion { .. })));
        }
    }

    #[test]
    fn a_typed_file_without_a_version_is_of_the_first_and_keeps_its_other_values() {
        assert_eq!(FORMAT.read_json::<Rollout>(r#"{"wait": 2}"#).unwrap(), CURRENT);
        let migrated = FORMAT.migrate_toml("wait = 2\n[[mute]]\nuntil = 2027-03-31").unwrap();
        let expected = "version = 3\nsoak = 120\n[[mute]]\nuntil = 2027-03-31";
        assert_eq!(migrated.parse::<toml::Table>().unwrap(), expected.parse().unwrap());
    }

    #[test]
    fn a_current_file_keeps_its_lines() {
        let source = "# Ours\nversion = 3\n\nsoak = 'long'";
        assert_eq!(FORMAT.migrate_toml(source).unwrap(), source);
        let error = FORMAT.read_json::<Rollout>("{\"version\": 3,\n\"soak\": true}").unwrap_err();
        assert!(error.to_string().contains("line 2"), "{error}");
    }
}
