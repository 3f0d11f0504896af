//! Config Connector's ContainerCluster and ContainerNodePool manifests.

use serde_json::{Value, json};

use super::attributes::Converter;
use super::declared::{Declared, Place, Standing, Tool};
use crate::fleet::{ResourceId, plain};

/// Every manifest of every source, by file. A pool and what it refers to may be in different files.
#[derive(Default)]
pub struct Manifests(Vec<(String, Value)>);

fn annotation<'a>(manifest: &'a Value, name: &str) -> Option<&'a Value> {
    manifest["metadata"]["annotations"].get(format!("cnrm.cloud.google.com/{name}"))
}

fn cloud_name(manifest: &Value) -> Option<&str> {
    manifest["spec"]["resourceID"].as_str().or(manifest["metadata"]["name"].as_str())
}

fn is_ours(manifest: &Value) -> bool {
    manifest["kind"] == "ContainerCluster" || manifest["kind"] == "ContainerNodePool"
}

impl Manifests {
    /// Takes a manifest or a list of them, and returns how many are clusters or pools.
    pub fn add(&mut self, file: &str, mut document: Value) -> usize {
        if let Some(Value::Array(items)) = document.get_mut("items").map(Value::take) {
            return items.into_iter().map(|item| self.add(file, item)).sum();
        }
        let ours = is_ours(&document);
        if ours {
            self.0.push((file.into(), document));
        } else if document["kind"] == "Namespace" || plain(&document["apiVersion"]).contains("cnrm") {
            // Of the others, only the names matter. They may hold secrets.
            let metadata = &document["metadata"];
            let project = json!({"cnrm.cloud.google.com/project-id": annotation(&document, "project-id")});
            let metadata =
                json!({"name": metadata["name"], "namespace": metadata["namespace"], "annotations": project});
            self.0.push((file.into(), json!({"kind": document["kind"], "metadata": metadata, "spec": {"resourceID": document["spec"]["resourceID"]}})));
        }
        ours.into()
    }

    fn find(&self, kind: &str, reference: &Value, from: &Value) -> Option<&Value> {
        let namespace = reference.get("namespace").unwrap_or(&from["metadata"]["namespace"]);
        let is_it = |other: &&Value| {
            plain(&other["kind"]).ends_with(kind) && other["metadata"]["name"] == reference["name"]
        };
        self.0
            .iter()
            .map(|(_, other)| other)
            .filter(is_it)
            .find(|other| kind == "Namespace" || other["metadata"]["namespace"] == *namespace)
    }

    fn place(&self, manifest: &Value) -> Result<Place, String> {
        let (spec, namespace) = (&manifest["spec"], &manifest["metadata"]["namespace"]);
        let of_namespace = || {
            annotation(self.find("Namespace", &json!({"name": namespace}), manifest)?, "project-id")?.as_str()
        };
        let project = annotation(manifest, "project-id").and_then(Value::as_str).or_else(of_namespace);
        let name = cloud_name(manifest).ok_or("metadata.name is missing, or is a template")?;
        let own = Place {
            project: project.map(|id| id.parse()).transpose()?,
            namespace: namespace.as_str().map(str::to_owned),
            location: plain(&spec["location"]),
            cluster: name.into(),
            pool: None,
        };
        let reference = &spec["clusterRef"];
        let cluster = match (reference["external"].as_str(), reference["name"].as_str()) {
            _ if manifest["kind"] == "ContainerCluster" => own,
            (Some(link), _) => match ResourceId::from_link(link).map(|id| id.cluster) {
                Some(id) => Place {
                    project: Some(id.project),
                    location: id.location.to_string(),
                    cluster: id.name.to_string(),
                    ..own
                },
                None => Place { cluster: link.into(), ..own },
            },
            (None, Some(name)) => match self.find("ContainerCluster", reference, manifest) {
                Some(cluster) => self
                    .place(cluster)
                    .map(|place| Place { project: place.project.or(own.project), ..place })?,
                None => Place { cluster: name.into(), ..own },
            },
            (None, None) => return Err("spec.clusterRef has neither name nor external".into()),
        };
        let place = if manifest["kind"] == "ContainerCluster" { cluster } else { cluster.with_pool(name) };
        // The names must be real ones, which a template's are not.
        let check = crate::fleet::ClusterId::new("p".parse()?, &place.location, &place.cluster)
            .and_then(|id| id.pool(name));
        check.map(|_| place).map_err(|why| format!("{why}. Is it a template that was not rendered?"))
    }

    fn convert(
        &self,
        manifest: &Value,
        place: Place,
        source: &str,
        spec: &Value,
    ) -> Result<Declared, String> {
        let resolve = |reference: &Value| {
            let named =
                || self.find("", reference, manifest).and_then(cloud_name).or(reference["name"].as_str());
            reference["external"].as_str().or_else(named).map(str::to_owned)
        };
        let mut converter =
            Converter { root: place.root(), nulls_count: false, resolve: &resolve, uncompared: Vec::new() };
        let mut document = converter.document(spec)?;
        if place.pool.is_none() {
            // Labels with a prefix stay in Kubernetes.
            let labels = manifest["metadata"]["labels"]
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(key, _)| !key.contains('/'));
            document["resourceLabels"] = labels.map(|(key, value)| (key.clone(), plain(value))).collect();
        }
        Ok(Declared {
            uncompared: converter.uncompared,
            ..Declared::new(place, Tool::ConfigConnector, source.into(), &document)
        })
    }

    fn declare(&self, manifest: &Value, source: &str) -> Result<Vec<Declared>, String> {
        let (place, spec) = (self.place(manifest)?, &manifest["spec"]);
        let mut own = self.convert(manifest, place.clone(), source, spec)?;
        own.removes_default_pool =
            annotation(manifest, "remove-default-node-pool").is_some_and(|flag| plain(flag) == "true");
        if place.pool.is_some() || own.removes_default_pool {
            return Ok(vec![own]);
        }
        let pool = json!({"nodeConfig": spec["nodeConfig"], "version": spec["nodeVersion"]});
        Ok(vec![
            own,
            Declared {
                standing: Standing::Implied,
                ..self.convert(manifest, place.with_pool("default-pool"), source, &pool)?
            },
        ])
    }

    pub fn declared(&self) -> Result<Vec<Declared>, String> {
        let mut declared = Vec::new();
        for (file, manifest) in self.0.iter().filter(|(_, manifest)| is_ours(manifest)) {
            let source =
                format!("{file}: {}/{}", plain(&manifest["kind"]), plain(&manifest["metadata"]["name"]));
            declared.extend(
                self.declare(manifest, &source)
                    .map_err(|why| format!("Can't use {source}: {}", why.trim_end_matches('.')))?,
            );
        }
        Ok(declared)
    }
}
