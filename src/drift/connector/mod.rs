//! This module converts Config Connector's ContainerCluster and ContainerNodePool manifests to declarations.

mod applied;
mod kustomize;

use serde_json::{Value, json};

pub use kustomize::Builds;

use super::convert::Converter;
use super::declared::{DEFAULT_POOL, Declaration, DeclarationKind, DeclaredId};
use super::error::{Cause, SourceError};
use super::tool::Tool;
use crate::fleet::{ClusterId, ResourceId, plain_text};
use crate::text;

pub const CLUSTER: &str = "ContainerCluster";
pub const POOL: &str = "ContainerNodePool";

/// Describes where an input came from.
#[derive(Clone)]
pub struct Origin {
    /// The file or the command.
    pub name: String,
    /// True if the user named this source directly, which makes any problem in it fatal.
    pub is_named: bool,
    /// True if the objects were read from a cluster.
    pub is_live: bool,
}

#[derive(Clone)]
struct Manifest {
    origin: Origin,
    /// The index of the kustomization that built it, if any. Overlays reuse names for different objects.
    build: Option<usize>,
    object: Value,
}

/// Collects the manifests of all sources, since a pool and the objects that it refers to may be in different files.
#[derive(Default)]
pub struct Manifests(Vec<Manifest>);

fn annotation<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    object["metadata"]["annotations"].get(format!("cnrm.cloud.google.com/{name}"))
}

fn cloud_name(object: &Value) -> Option<&str> {
    object["spec"]["resourceID"].as_str().or(object["metadata"]["name"].as_str())
}

fn is_cluster_or_pool(object: &Value) -> bool {
    object["kind"] == CLUSTER || object["kind"] == POOL
}

/// Recognises a patch by a missing required field: `location` for a cluster, or `clusterRef` for a pool.
fn is_patch(object: &Value) -> bool {
    let lacks = |field: &str| object["spec"][field].is_null();
    match object["kind"].as_str() {
        Some(CLUSTER) => lacks("location"),
        Some(POOL) => lacks("clusterRef"),
        _ => false,
    }
}

/// Returns the relevant objects in a manifest or a list. Namespaces and other Config Connector kinds are reduced to
/// their names and project, since they may hold secrets.
fn objects(mut document: Value) -> Vec<Value> {
    if let Some(Value::Array(items)) = document.get_mut("items").map(Value::take) {
        return items.into_iter().flat_map(objects).collect();
    }
    if is_cluster_or_pool(&document) {
        return vec![document];
    }
    if document["kind"] != "Namespace" && !plain_text(&document["apiVersion"]).contains("cnrm") {
        return Vec::new();
    }
    let (metadata, id) = (&document["metadata"], &document["spec"]["resourceID"]);
    let project = json!({"cnrm.cloud.google.com/project-id": annotation(&document, "project-id")});
    let metadata =
        json!({"name": metadata["name"], "namespace": metadata["namespace"], "annotations": project});
    vec![json!({"kind": document["kind"], "metadata": metadata, "spec": {"resourceID": id}})]
}

/// A patch needn't repeat the namespace.
fn is_patch_of(patch: &Value, object: &Value) -> bool {
    let (wanted, own) = (&patch["metadata"]["namespace"], &object["metadata"]["namespace"]);
    patch["kind"] == object["kind"] && (wanted.is_null() || own.is_null() || wanted == own)
}

impl Manifest {
    fn address(&self) -> String {
        format!(
            "{}/{}",
            plain_text(&self.object["kind"]),
            text::excerpt(&plain_text(&self.object["metadata"]["name"]))
        )
    }

    fn source(&self) -> String {
        format!("{}: {}", self.origin.name, self.address())
    }
}

impl Manifests {
    /// Takes a manifest or a list of them, and returns how many are clusters or pools.
    pub fn add(&mut self, origin: &Origin, document: Value) -> usize {
        let objects = objects(document);
        let ours = objects.iter().filter(|object| is_cluster_or_pool(object)).count();
        self.0.extend(objects.into_iter().map(|object| Manifest {
            origin: origin.clone(),
            build: None,
            object,
        }));
        ours
    }

    pub fn declare_into(
        mut self,
        declared: &mut Vec<Declaration>,
        unreadable: &mut Vec<SourceError>,
    ) -> Result<(), SourceError> {
        self.merge_loose_patches();
        for manifest in self.0.iter().filter(|manifest| is_cluster_or_pool(&manifest.object)) {
            let error = |cause| SourceError::new(&manifest.source(), cause);
            match self.declare(manifest) {
                Ok(found) => declared.extend(found),
                Err(cause) if manifest.origin.is_named => return Err(error(cause)),
                Err(cause) => unreadable.push(error(cause)),
            }
        }
        Ok(())
    }

    /// Merges each patch that has no kustomization into the manifest that it names, if that is unambiguous.
    fn merge_loose_patches(&mut self) {
        let patches: Vec<Manifest> = self.0.extract_if(.., |manifest| is_patch(&manifest.object)).collect();
        let is_named_by = |patch: &Manifest, other: &Manifest| {
            is_patch_of(&patch.object, &other.object)
                && patch.object["metadata"]["name"] == other.object["metadata"]["name"]
        };
        let mut unmatched = Vec::new();
        for patch in &patches {
            let has_rival = patches
                .iter()
                .any(|other| is_named_by(patch, other) && patches_conflict(&patch.object, &other.object));
            match &mut self.0.iter_mut().filter(|base| is_named_by(patch, base)).collect::<Vec<_>>()[..] {
                [base] if !has_rival => json_patch::merge(&mut base.object, &patch.object),
                _ => unmatched.push(patch.clone()),
            }
        }
        self.0.extend(unmatched);
    }

    fn find(&self, kind: &str, reference: &Value, from: &Manifest) -> Option<&Manifest> {
        let namespace = reference.get("namespace").unwrap_or(&from.object["metadata"]["namespace"]);
        let is_it = |other: &&Manifest| {
            let metadata = &other.object["metadata"];
            metadata["name"] == reference["name"]
                && plain_text(&other.object["kind"]).ends_with(kind)
                && (kind == "Namespace" || metadata["namespace"] == *namespace)
        };
        self.0.iter().filter(is_it).min_by_key(|other| other.build != from.build)
    }

    fn project<'a>(&'a self, manifest: &'a Manifest) -> Option<&'a str> {
        let of = |manifest: &'a Manifest| annotation(&manifest.object, "project-id")?.as_str();
        let namespace = json!({"name": manifest.object["metadata"]["namespace"]});
        of(manifest).or_else(|| of(self.find("Namespace", &namespace, manifest)?))
    }

    fn declared_id(&self, manifest: &Manifest) -> Result<DeclaredId, Cause> {
        let object = &manifest.object;
        let name = cloud_name(object).ok_or(Cause::NoName)?;
        if object["spec"]["location"].is_null() && is_patch(object) {
            return Err(Cause::UnmatchedPatch);
        }
        let own = DeclaredId {
            project: self.project(manifest).map(str::parse).transpose().map_err(Cause::reported)?,
            namespace: object["metadata"]["namespace"].as_str().map(str::to_owned),
            location: plain_text(&object["spec"]["location"]),
            cluster: name.into(),
            pool: None,
        };
        let declared_id =
            if object["kind"] == CLUSTER { own } else { self.cluster_of(manifest, own)?.with_pool(name) };
        // Validating the names catches unrendered templates.
        let any_project = "p".parse().map_err(Cause::reported)?;
        match ClusterId::new(any_project, &declared_id.location, &declared_id.cluster)
            .and_then(|id| id.pool(name))
        {
            Ok(_) => Ok(declared_id),
            Err(why) => Err(Cause::BadName(Box::new(Cause::reported(why)))),
        }
    }

    fn cluster_of(&self, pool: &Manifest, own: DeclaredId) -> Result<DeclaredId, Cause> {
        let reference = &pool.object["spec"]["clusterRef"];
        if let Some(link) = reference["external"].as_str() {
            return Ok(match ResourceId::from_link(link).map(|id| id.cluster) {
                Some(id) => DeclaredId {
                    location: id.location.to_string(),
                    cluster: id.name.to_string(),
                    project: Some(id.project),
                    ..own
                },
                None => DeclaredId { cluster: link.into(), ..own },
            });
        }
        let name = reference["name"].as_str().ok_or(Cause::NoCluster)?;
        let Some(cluster) = self.find(CLUSTER, reference, pool) else {
            return Ok(DeclaredId { cluster: name.into(), ..own });
        };
        let declared_id = self.declared_id(cluster)?;
        Ok(DeclaredId { project: declared_id.project.or(own.project), ..declared_id })
    }

    /// Returns a referenced resource's name in Google Cloud. A network's includes its project, which may be a Shared VPC host.
    fn resolve(&self, field: &str, reference: &Value, from: &Manifest) -> Option<String> {
        if let Some(external) = reference["external"].as_str() {
            return Some(external.into());
        }
        let is_network = field.ends_with(".networkRef");
        let found = self.find(if is_network { "ComputeNetwork" } else { "" }, reference, from);
        let name = found.and_then(|found| cloud_name(&found.object)).or(reference["name"].as_str())?;
        Some(match found.and_then(|found| self.project(found)).filter(|_| is_network) {
            Some(project) => format!("projects/{project}/global/networks/{name}"),
            None => name.into(),
        })
    }

    fn convert(&self, manifest: &Manifest, id: DeclaredId, spec: &Value) -> Result<Declaration, Cause> {
        let resolve = |field: &str, reference: &Value| self.resolve(field, reference, manifest);
        let mut converter = Converter {
            root: id.root_type(),
            tool: Tool::ConfigConnector,
            resolve: &resolve,
            uncompared: Vec::new(),
        };
        let mut document = converter.document(spec)?;
        if let (None, Some(labels)) = (&id.pool, manifest.object["metadata"]["labels"].as_object()) {
            // Config Connector doesn't copy prefixed labels to the cluster.
            let own = labels.iter().filter(|(key, _)| !key.contains('/'));
            document["resourceLabels"] = own.map(|(key, value)| (key.clone(), plain_text(value))).collect();
        }
        let declared = Declaration::new(id, Tool::ConfigConnector, manifest.source(), &document);
        let may_hold_copied_fields = applied::may_hold_copied_fields(&manifest.object, &manifest.origin);
        Ok(Declaration {
            uncompared: converter.uncompared,
            address: manifest.address(),
            may_hold_copied_fields,
            ..declared
        })
    }

    fn declare(&self, manifest: &Manifest) -> Result<Vec<Declaration>, Cause> {
        let (id, spec) = (self.declared_id(manifest)?, &applied::spec(&manifest.object));
        let mut own = self.convert(manifest, id.clone(), spec)?;
        own.removes_default_pool = annotation(&manifest.object, "remove-default-node-pool")
            .is_some_and(|flag| plain_text(flag) == "true");
        if id.pool.is_some() || own.removes_default_pool {
            return Ok(vec![own]);
        }
        let implied = json!({"nodeConfig": spec["nodeConfig"], "version": spec["nodeVersion"]});
        let pool = self.convert(manifest, id.with_pool(DEFAULT_POOL), &implied)?;
        Ok(vec![own, Declaration { kind: DeclarationKind::Implied, ..pool }])
    }
}

/// Returns true if two patches set one field to different values.
fn patches_conflict(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Object(a), Value::Object(b)) => {
            a.iter().any(|(key, value)| b.get(key).is_some_and(|other| patches_conflict(value, other)))
        }
        _ => a != b,
    }
}
