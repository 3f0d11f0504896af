//! This module detects each input's format from its content, and collects the declarations into `Sources`.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Sources;
use super::files::{Expansion, is_state};
use crate::drift::attributes::SIZE;
use crate::drift::baseline::Baseline;
use crate::drift::compare::Witness;
use crate::drift::connector::{Builds, Manifests, Origin};
use crate::drift::declared::{Declared, Place, Tool};
use crate::drift::error::{Cause, SourceError};
use crate::drift::{fields, terraform};
use crate::files::documents::{self, Input, Malformed};
use crate::fleet::{Resource, put};
use crate::saved;

/// An unparsable file in a folder is reported only if it may be relevant, which these strings indicate.
const MARKS: [&str; 7] = [
    "google_container_",
    "terraform_version",
    "encrypted_data",
    "ContainerCluster",
    "ContainerNodePool",
    "[[rule",
    "fleetglass_snapshot",
];

/// Describes what an input contains. The variants are ordered, so that `max` combines several inputs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holds {
    Nothing,
    /// A state without clusters, such as the one left behind by a move to a remote backend.
    EmptyState,
    Something,
}

/// Builds `Sources` from files, command output and live Config Connector objects.
#[derive(Default)]
pub struct Gathering {
    sources: Sources,
    manifests: Manifests,
    builds: Builds,
    /// The first source that held only an empty state. That is an error if no other source declares anything.
    empty: Option<String>,
}

impl Gathering {
    /// Must be called before files are added, since a file that a kustomization includes declares nothing by itself.
    pub fn build_kustomizations<'a>(&mut self, files: impl Iterator<Item = &'a PathBuf>) {
        self.builds = Builds::of(files, &mut self.manifests);
        self.sources.unread.append(&mut self.builds.unread);
    }

    pub fn add_path(
        &mut self,
        path: &Path,
        found: Expansion,
        read: impl Fn(&Path) -> Result<Input, Cause>,
    ) -> Result<(), SourceError> {
        let mut holds = if found.unread.is_empty() { Holds::Nothing } else { Holds::Something };
        self.sources.unread.extend(found.unread);
        for file in &found.files {
            let origin = Origin { name: documents::name(file), is_named: found.is_named, is_live: false };
            let more = if self.builds.took_in(file) {
                Holds::Something
            } else {
                self.add_file(file, &origin, read(file))?
            };
            holds = holds.max(more);
        }
        self.require(&documents::name(path), holds)
    }

    pub fn add_named(&mut self, name: &str, input: Result<Input, Cause>) -> Result<(), SourceError> {
        let origin = Origin { name: name.into(), is_named: true, is_live: false };
        let holds = input.and_then(|input| self.add(&origin, input));
        self.require(name, holds.map_err(|cause| SourceError::new(name, cause))?)
    }

    pub fn add_objects(&mut self, name: &str, objects: Result<Vec<Value>, Cause>) -> Result<(), SourceError> {
        let origin = Origin { name: name.into(), is_named: true, is_live: true };
        let objects = objects.map_err(|cause| SourceError::new(name, cause))?;
        let count: usize = objects.into_iter().map(|object| self.manifests.add(&origin, object)).sum();
        self.require(name, if count == 0 { Holds::Nothing } else { Holds::Something })
    }

    pub fn finish(mut self) -> Result<Sources, SourceError> {
        self.manifests.declare_into(&mut self.sources)?;
        match self.empty {
            Some(name) if self.sources.is_empty() => Err(SourceError::new(&name, Cause::DeclaresNothing)),
            _ => Ok(self.sources),
        }
    }

    fn require(&mut self, name: &str, holds: Holds) -> Result<(), SourceError> {
        match holds {
            Holds::Nothing => return Err(SourceError::new(name, Cause::DeclaresNothing)),
            Holds::EmptyState => {
                self.empty.get_or_insert(name.into());
            }
            Holds::Something => {}
        }
        Ok(())
    }

    fn add_file(
        &mut self,
        file: &Path,
        origin: &Origin,
        input: Result<Input, Cause>,
    ) -> Result<Holds, SourceError> {
        let has_mark = |input: &Input| {
            let beginning = input.beginning();
            MARKS.iter().any(|mark| beginning.contains(mark))
        };
        let may_be_ours = is_state(file) || input.as_ref().ok().is_none_or(has_mark);
        let cause = match input.and_then(|input| self.add(origin, input)) {
            Err(Cause::Malformed(Malformed::Empty)) if is_state(file) => return Ok(Holds::EmptyState),
            Ok(Holds::Nothing) if is_state(file) => Cause::NotAState,
            Ok(holds) => return Ok(holds),
            Err(cause) => cause,
        };
        if origin.is_named {
            return Err(SourceError::new(&origin.name, cause));
        }
        if !may_be_ours && !matches!(cause, Cause::Sops) {
            return Ok(Holds::Nothing);
        }
        self.sources.unread.push(SourceError::new(&origin.name, cause));
        Ok(Holds::Something)
    }

    fn add(&mut self, origin: &Origin, input: Input) -> Result<Holds, Cause> {
        let beginning = input.beginning().into_owned();
        if Baseline::recognises(&beginning) {
            self.sources
                .baselines
                .push(Baseline::read(&origin.name, &input.text().map_err(Cause::reported)?)?);
            return Ok(Holds::Something);
        }
        let mut holds = Holds::Nothing;
        for document in input.documents.map_err(|malformed| explain(malformed, &beginning))? {
            holds = holds.max(self.add_document(origin, document)?);
        }
        Ok(holds)
    }

    fn add_document(&mut self, origin: &Origin, document: Value) -> Result<Holds, Cause> {
        if is_ours_under_sops(&document) {
            return Err(Cause::Sops);
        }
        if terraform::recognises(&document) {
            let reading = terraform::read(&origin.name, &document)?;
            let is_empty = reading.declared.is_empty() && reading.gaps.is_empty();
            self.sources.declared.extend(reading.declared);
            self.sources
                .unread
                .extend(reading.gaps.into_iter().map(|gap| SourceError::new(&origin.name, gap)));
            return Ok(if is_empty { Holds::EmptyState } else { Holds::Something });
        }
        let count = if saved::is_snapshot(&document) {
            let earlier = saved::from_snapshot(document).map_err(Cause::reported)?;
            self.sources.declared.extend(earlier.resources().map(|one| as_it_was(&origin.name, &one)));
            for (id, project) in &earlier.projects {
                let witness = if project.lists_every_cluster() {
                    Witness::EarlierSnapshot
                } else {
                    Witness::PartialSnapshot
                };
                self.sources.snapshot_projects.insert(id.clone(), witness);
            }
            earlier.projects.len()
        } else {
            self.manifests.add(origin, document)
        };
        Ok(if count == 0 { Holds::Nothing } else { Holds::Something })
    }
}

/// Recognises a SOPS-encrypted manifest or state by its keys, which SOPS leaves unencrypted.
fn is_ours_under_sops(document: &Value) -> bool {
    let kind = document["kind"].as_str().unwrap_or_default();
    let may_be_manifest = document["spec"].get("location").is_some()
        && (kind.starts_with("ENC[") || kind.starts_with("Container"));
    document["sops"].is_object() && (may_be_manifest || terraform::recognises(document))
}

/// Replaces a misleading parse error if the input is an unrendered template or Terraform code.
fn explain(malformed: Malformed, beginning: &str) -> Cause {
    let is_template = |line: &str| line.split('#').next().is_some_and(|code| code.contains("{{"));
    match beginning.lines().position(is_template) {
        Some(line) => Cause::TemplateLine(line + 1),
        None if beginning.contains("resource \"") => Cause::TerraformCode,
        None => malformed.into(),
    }
}

fn as_it_was(file: &str, resource: &Resource) -> Declared {
    let (id, mut document) = (resource.id(), resource.document().value());
    let has_groups = |pool: &&crate::fleet::Pool| pool.size.groups().is_some_and(|groups| !groups.is_empty());
    put(&mut document, SIZE, json!(resource.pool.as_deref().filter(has_groups).and_then(fields::per_zone)));
    let place = Place {
        location: id.cluster.location.to_string(),
        cluster: id.cluster.name.to_string(),
        project: Some(id.cluster.project),
        namespace: None,
        pool: id.pool.map(|name| name.to_string()),
    };
    Declared::new(place, Tool::Snapshot, file.into(), &document)
}
