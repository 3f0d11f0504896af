//! This module builds kustomizations, as far as they affect Config Connector objects. It leaves any other feature to
//! Kustomize itself, or reports it, so that a base is never mistaken for its overlay.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::{CLUSTER, Manifest, Manifests, Origin, POOL, is_cluster_or_pool, is_patch_of, objects};
use crate::config::StateCommand;
use crate::drift::command;
use crate::drift::error::{Cause, SourceError};
use crate::drift::files::canonical_path;
use crate::files::documents::{self, Input, Malformed};
use crate::fleet::{plain_text, put};

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const TOOL_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Kustomization {
    resources: Option<Vec<String>>,
    bases: Vec<String>,
    components: Vec<String>,
    patches_strategic_merge: Vec<String>,
    patches: Option<Vec<Patch>>,
    patches_json6902: Vec<Patch>,
    namespace: Option<String>,
    name_prefix: String,
    name_suffix: String,
    common_labels: BTreeMap<String, Value>,
    labels: Vec<Value>,
    common_annotations: BTreeMap<String, Value>,
    replacements: Vec<Value>,
    transformers: Vec<Value>,
    vars: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Patch {
    path: Option<String>,
    patch: String,
    target: Option<BTreeMap<String, String>>,
}

/// Holds a Kubernetes object while a build transforms it.
struct Object {
    file: PathBuf,
    /// Every name that the object has had, since a patch may target any of them.
    names: Vec<String>,
    value: Value,
}

/// Holds the result of building every kustomization that no other includes.
#[derive(Default)]
pub struct Builds {
    included_files: BTreeSet<PathBuf>,
    pub unreadable: Vec<SourceError>,
}

/// Tracks the build of one kustomization and everything that it includes.
#[derive(Default)]
struct Build {
    files: BTreeSet<PathBuf>,
    /// The kustomizations being read, outermost first, for detecting cycles.
    stack: Vec<PathBuf>,
    /// True if any file mentions ContainerCluster or ContainerNodePool.
    is_about_gke: bool,
    errors: Vec<Cause>,
}

impl Builds {
    pub fn from_files<'a>(
        files: impl Iterator<Item = &'a PathBuf>,
        may_run_tool: bool,
        manifests: &mut Manifests,
    ) -> Self {
        let mut all = Vec::new();
        for file in files.filter(|file| FILE_NAMES.iter().any(|name| file.ends_with(name))) {
            let mut build = Build::default();
            let objects = build.kustomization(file, Vec::new());
            all.push((file, build, objects));
        }
        all.retain(|(_, build, _)| build.is_about_gke);

        let mut builds = Self::default();
        for (number, (file, build, objects)) in all.iter().enumerate() {
            builds.included_files.extend(build.files.iter().cloned());
            // Two kustomizations that include each other have the same files, so both are kept and reported.
            let includes_it =
                |other: &Build| other.files.contains(&canonical_path(file)) && other.files != build.files;
            if all.iter().any(|(_, other, _)| includes_it(other)) {
                continue;
            }
            let built = match build.errors.first() {
                None => Ok(objects.iter().map(|object| (&object.file, object.value.clone())).collect()),
                Some(Cause::Kustomize(_)) if may_run_tool && let Some(tool) = installed_tool(file) => {
                    run_tool(&tool)
                        .map(|values| Vec::from_iter(values.into_iter().map(|value| (*file, value))))
                }
                Some(error) => Err(error.clone()),
            };
            match built {
                Ok(built) => manifests.0.extend(built.into_iter().map(|(file, object)| {
                    let origin =
                        Origin { name: documents::display_name(file), is_named: false, is_live: false };
                    Manifest { origin, build: Some(number), object }
                })),
                Err(error) => builds.unreadable.push(SourceError::new(&documents::display_name(file), error)),
            }
        }
        builds
    }

    pub fn includes(&self, file: &Path) -> bool {
        !self.included_files.is_empty() && self.included_files.contains(&canonical_path(file))
    }
}

/// Returns the command that builds a kustomization with Kustomize itself, if `kustomize` or `kubectl` is installed.
fn installed_tool(file: &Path) -> Option<StateCommand> {
    let tools = [["kustomize", "build", "."], ["kubectl", "kustomize", "."]];
    let run = tools.into_iter().find(|words| which::which(words[0]).is_ok())?;
    let folder = std::path::absolute(file).ok()?.parent().map(Path::to_path_buf);
    Some(StateCommand { run: run.map(String::from).into(), folder, timeout_seconds: None })
}

fn run_tool(tool: &StateCommand) -> Result<Vec<Value>, Cause> {
    let output = command::run(tool, TOOL_TIMEOUT).map_err(|error| error.within(tool.run.join(" ")))?;
    Ok(output.documents?.into_iter().flat_map(objects).collect())
}

impl Build {
    /// Builds one kustomization. For a component, `objects` holds the objects of the kustomization that lists it.
    fn kustomization(&mut self, file: &Path, mut objects: Vec<Object>) -> Vec<Object> {
        if self.stack.contains(&canonical_path(file)) {
            self.errors.push(Cause::IncludesItself);
            return objects;
        }
        let document = self.read(file).pop().unwrap_or(json!({}));
        let kustomization = match Kustomization::deserialize(document) {
            Ok(kustomization) => kustomization,
            Err(error) => {
                self.errors.push(Cause::reported(error).within(file.display()));
                return objects;
            }
        };
        let folder = file.parent().unwrap_or(Path::new(""));
        self.stack.push(canonical_path(file));
        for entry in kustomization.bases.iter().chain(kustomization.resources.iter().flatten()) {
            objects.extend(self.include(folder, entry, Vec::new()));
        }
        for entry in &kustomization.components {
            objects = self.include(folder, entry, objects);
        }
        self.stack.pop();
        self.transform(&kustomization, folder, &mut objects);
        objects
    }

    fn include(&mut self, folder: &Path, entry: &str, mut so_far: Vec<Object>) -> Vec<Object> {
        let path = folder.join(entry);
        if let Some(inner) = FILE_NAMES.iter().map(|name| path.join(name)).find(|inner| inner.is_file()) {
            return self.kustomization(&inner, so_far);
        }
        if !path.exists() && (entry.contains("://") || entry.contains(".com")) {
            self.errors.push(Cause::Kustomize("remote resources"));
            return so_far;
        }
        for value in self.read(&path).into_iter().flat_map(objects) {
            so_far.push(Object {
                file: path.clone(),
                names: vec![plain_text(&value["metadata"]["name"])],
                value,
            });
        }
        so_far
    }

    fn read(&mut self, file: &Path) -> Vec<Value> {
        self.files.insert(canonical_path(file));
        let input = Input::open::<Value>(file);
        self.documents(input).unwrap_or_else(|error| {
            self.errors.push(error.within(file.display()));
            Vec::new()
        })
    }

    fn documents(&mut self, input: std::io::Result<Input>) -> Result<Vec<Value>, Cause> {
        let input = input.map_err(Cause::reported)?;
        self.is_about_gke |= [CLUSTER, POOL].iter().any(|kind| input.beginning().contains(kind));
        match input.documents {
            Err(Malformed::Empty) => Ok(Vec::new()),
            documents => Ok(documents?),
        }
    }

    /// Applies patches and transformations in the same order as Kustomize.
    fn transform(&mut self, own: &Kustomization, folder: &Path, objects: &mut Vec<Object>) {
        for entry in &own.patches_strategic_merge {
            let path = (!entry.contains('\n')).then(|| entry.clone());
            self.patch(&Patch { path, patch: entry.clone(), target: None }, folder, objects);
        }
        for patch in own.patches.iter().flatten() {
            self.patch(patch, folder, objects);
        }
        rename(own, objects);
        for object in objects.iter_mut() {
            apply_common_metadata(own, &mut object.value);
        }
        for patch in &own.patches_json6902 {
            self.patch(patch, folder, objects);
        }
        let unapplied =
            [("replacements", &own.replacements), ("transformers", &own.transformers), ("vars", &own.vars)];
        for (name, entries) in unapplied {
            if !entries.is_empty() && objects.iter().any(|object| is_cluster_or_pool(&object.value)) {
                self.errors.push(Cause::Kustomize(name));
            }
        }
    }

    fn patch(&mut self, patch: &Patch, folder: &Path, objects: &mut Vec<Object>) {
        let documents = match &patch.path {
            Some(path) => Ok(self.read(&folder.join(path))),
            None => self.documents(Input::read::<Value>(patch.patch.as_bytes())),
        };
        let applied = documents.and_then(|documents| {
            documents.iter().try_for_each(|document| apply(document, patch.target.as_ref(), objects))
        });
        if let Err(error) = applied {
            self.errors.push(error);
        }
    }
}

/// Applies a list as a JSON patch. Anything else is merged, replacing lists whole as for any custom resource.
fn apply(
    patch: &Value,
    target: Option<&BTreeMap<String, String>>,
    objects: &mut Vec<Object>,
) -> Result<(), Cause> {
    let mut deleted = Vec::new();
    for (i, object) in objects.iter_mut().enumerate() {
        let is_target = match target {
            Some(target) => selects(target, object)?,
            None => {
                is_patch_of(patch, &object.value)
                    && object.names.contains(&plain_text(&patch["metadata"]["name"]))
            }
        };
        if !is_target {
            continue;
        }
        if patch["$patch"] == "delete" {
            deleted.push(i);
        } else if !patch.is_array() {
            merge(patch, &mut object.value)?;
        } else {
            let steps = json_patch::Patch::deserialize(patch).map_err(Cause::reported)?;
            // Only the names of other kinds of object are kept, so a patch of one may fail harmlessly.
            if let Err(error) = json_patch::patch(&mut object.value, &steps)
                && is_cluster_or_pool(&object.value)
            {
                return Err(Cause::reported(error));
            }
        }
    }
    for i in deleted.into_iter().rev() {
        objects.remove(i);
    }
    Ok(())
}

fn merge(patch: &Value, object: &mut Value) -> Result<(), Cause> {
    if is_cluster_or_pool(object) && patch.to_string().contains("\"$patch\"") {
        return Err(Cause::Kustomize("$patch directives"));
    }
    let mut patch = patch.clone();
    for fixed in ["apiVersion", "kind", "metadata.name", "metadata.namespace"] {
        put(&mut patch, fixed, Value::Null);
    }
    json_patch::merge(object, &patch);
    Ok(())
}

fn selects(target: &BTreeMap<String, String>, object: &Object) -> Result<bool, Cause> {
    let fits = |key: &str, texts: &[String]| {
        let Some(pattern) = target.get(key) else { return Ok(true) };
        if pattern.contains(['(', '[', '+', '?', '\\', '^', '$']) {
            return Err(Cause::Kustomize("regular expressions in targets"));
        }
        let mut choices = pattern.split('|').map(|choice| WildMatch::new(&choice.replace(".*", "*")));
        Ok(choices.any(|choice| texts.iter().any(|text| choice.matches(text))))
    };
    let value = &object.value;
    let group = plain_text(&value["apiVersion"]).split('/').take(1).map(String::from).collect::<Vec<_>>();
    let is_selected = fits("kind", &[plain_text(&value["kind"])])?
        && (!is_cluster_or_pool(value) || fits("group", &group)?)
        && fits("name", &object.names)?
        && (value["metadata"]["namespace"].is_null()
            || fits("namespace", &[plain_text(&value["metadata"]["namespace"])])?);
    let has_selector = target.contains_key("labelSelector") || target.contains_key("annotationSelector");
    if is_selected && has_selector && is_cluster_or_pool(value) {
        return Err(Cause::Kustomize("selectors in targets"));
    }
    Ok(is_selected && !has_selector)
}

/// Applies the name prefix and suffix, and updates each pool's `clusterRef` to match.
fn rename(own: &Kustomization, objects: &mut [Object]) {
    let renamed = |name: &Value| format!("{}{}{}", own.name_prefix, plain_text(name), own.name_suffix);
    let clusters = objects.iter().filter(|object| object.value["kind"] == CLUSTER);
    let clusters: Vec<Value> = clusters.map(|cluster| cluster.value["metadata"]["name"].clone()).collect();
    for object in objects.iter_mut().filter(|object| object.value["kind"] != "Namespace") {
        let name = renamed(&object.value["metadata"]["name"]);
        put(&mut object.value, "metadata.name", json!(name));
        object.names.push(name);
        if let Some(cluster) =
            object.value.pointer_mut("/spec/clusterRef/name").filter(|name| clusters.contains(name))
        {
            *cluster = json!(renamed(cluster));
        }
    }
}

/// Applies the namespace, labels and annotations that a kustomization sets on all its objects.
fn apply_common_metadata(own: &Kustomization, object: &mut Value) {
    if let Some(namespace) = &own.namespace {
        let field = if object["kind"] == "Namespace" { "metadata.name" } else { "metadata.namespace" };
        put(object, field, json!(namespace));
    }
    let mut add = |field: &str, entries: Value| {
        if entries.as_object().is_some_and(|entries| !entries.is_empty()) {
            json_patch::merge(object, &json!({"metadata": {field: entries}}));
        }
    };
    add("annotations", json!(own.common_annotations));
    add("labels", json!(own.common_labels));
    for labels in &own.labels {
        add("labels", labels["pairs"].clone());
    }
}
