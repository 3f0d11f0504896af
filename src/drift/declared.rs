//! This module models a cluster or a pool as one source declares it.

use serde_json::{Value, json};

use super::added;
use super::attributes::{SIZE, VERSION_FLOOR};
use super::claim::{self, Claims};
use super::convert::Uncompared;
use super::error::Cause;
use super::fields::{self, CONTROL_PLANE_VERSION, POOL_VERSION};
use super::paths::{self, is_under};
use super::planned::Intent;
use crate::fleet::{ClusterId, Document, ProjectId};
use crate::schema::Type;

/// Kubernetes labels and cluster labels. GKE adds some to nearly every resource, so those are not reported.
const LABELS: [&str; 2] = ["config.labels", "resourceLabels"];

/// Once one of these maps is declared, an undeclared key in it is drift. In other maps, only declared keys are compared.
const WHOLE_MAPS: [&str; 7] = [
    LABELS[0],
    LABELS[1],
    "config.resourceManagerTags.tags",
    "config.resourceLabels",
    "config.metadata",
    "config.linuxNodeConfig.sysctls",
    crate::fleet::maintenance::EXCLUSIONS,
];

/// Identifies the kind of source that a declaration came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Tool {
    /// A state records what Terraform last observed, and stores an unset field as zero.
    #[strum(to_string = "Terraform")]
    TerraformState,
    #[strum(to_string = "Terraform")]
    TerraformPlan,
    #[strum(to_string = "Config Connector")]
    ConfigConnector,
    /// An earlier snapshot of the fleet, in which every field is compared.
    Snapshot,
}

/// Describes how directly a resource is declared. The most direct kind sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// Declared as a separate Terraform resource or manifest.
    Own,
    /// Listed under `node_pool` in its cluster's state, which lists every live pool regardless of owner.
    Inline,
    /// The default pool that is created with a cluster. It need not exist.
    Implied,
}

/// Identifies the cluster or pool that a declaration refers to. The project may be unknown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    pub project: Option<ProjectId>,
    /// The manifest's namespace, which Config Connector uses as the project by default.
    pub namespace: Option<String>,
    pub location: String,
    pub cluster: String,
    pub pool: Option<String>,
}

/// Records what the Terraform code is known to set.
/// `false` proves nothing, because a state doesn't show the code and a plan doesn't show dynamic blocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Written {
    pub inline_pools: bool,
    pub node_config: bool,
    pub version: bool,
}

/// Holds what one source declares about one cluster or pool.
#[derive(Clone, Debug)]
pub struct Declared {
    pub place: Place,
    pub tool: Tool,
    pub standing: Standing,
    /// The declaring file, and the Terraform address or the name within it.
    pub source: String,
    /// The Terraform address, or the manifest's kind and name. An inline or implied pool uses its cluster's address.
    pub address: String,
    pub(super) claims: Claims,
    /// The paths of blocks that a state stores as `[]`, meaning that nothing in them was set.
    pub(super) empty_blocks: Vec<String>,
    pub uncompared: Vec<Uncompared>,
    pub initial_node_count: Option<u32>,
    pub removes_default_pool: bool,
    pub written: Written,
    /// True if Config Connector may have copied live values into the object without recording which.
    pub(super) may_hold_copied_fields: bool,
    /// What the next `terraform apply` will do to the resource.
    pub(super) intent: Option<Intent>,
}

impl Tool {
    pub fn is_terraform(self) -> bool {
        matches!(self, Self::TerraformState | Self::TerraformPlan)
    }
}

impl Place {
    pub fn may_be(&self, id: &ClusterId) -> bool {
        *id.name == self.cluster
            && id.location.as_str() == self.location
            && self.project.as_ref().is_none_or(|project| *project == id.project)
    }

    pub fn cluster_in(&self, project: ProjectId) -> Result<ClusterId, Cause> {
        ClusterId::new(project, &self.location, &self.cluster).map_err(Cause::reported)
    }

    pub fn with_pool(&self, pool: &str) -> Self {
        Self { pool: Some(pool.into()), ..self.clone() }
    }

    pub fn root(&self) -> Type {
        if self.pool.is_some() { Type::POOL } else { Type::CLUSTER }
    }
}

impl Declared {
    pub(super) fn new(place: Place, tool: Tool, source: String, document: &Value) -> Self {
        let claims = claim::leaves(place.root(), document);
        // The provider stores `[]` for a disabled block whatever else it holds, so only `enabled` is compared in such a block.
        let is_block = |path: &str| {
            place.root().at(path).is_some_and(|block| block.is_message() && block.field("enabled").is_none())
        };
        let empty_blocks = crate::fleet::flatten(document)
            .into_iter()
            .filter(|(path, value)| tool == Tool::TerraformState && **value == json!({}) && is_block(path))
            .map(|(path, _)| path)
            .collect();
        Self {
            empty_blocks,
            place,
            tool,
            standing: Standing::Own,
            source,
            address: String::new(),
            claims,
            uncompared: Vec::new(),
            initial_node_count: None,
            removes_default_pool: false,
            written: Written::default(),
            may_hold_copied_fields: false,
            intent: None,
        }
    }

    pub(super) fn is_to_be_destroyed(&self) -> bool {
        matches!(self.intent, Some(Intent::Destroy(_)))
    }

    pub fn compared(&self) -> usize {
        self.claims.len()
    }

    /// Returns an "unset" claim for each field that `live` sets inside one of `empty_blocks`.
    fn in_empty_blocks(&self, live: &Document) -> Claims {
        let root = self.place.root();
        let set = self.empty_blocks.iter().flat_map(|block| claim::leaves_at(root, live, block));
        let counts = |(path, value): &(String, Value)| {
            !claim::is_unset(path, value)
                && !is_under(path, &paths::VOLATILE)
                && !is_under(path, paths::OUTPUTS)
                && !self.claims.contains_key(path)
                && !claim::entry(root, path).is_some_and(|(map, _)| self.has_entry_around(map, path))
        };
        let unset = |path: &str| if claim::entry(root, path).is_some() { Value::Null } else { json!("") };
        set.filter(counts).map(|(path, _)| (path.clone(), unset(&path))).collect()
    }

    /// Returns true if `path` is inside a declared entry of `map`. Such an entry is compared as a whole.
    fn has_entry_around(&self, map: &str, path: &str) -> bool {
        self.claims.keys().any(|own| own.len() > map.len() && is_under(path, &[own]))
    }

    /// Returns "unset" claims for the fields that `live` has and that the declaration rules out by omitting them.
    pub(super) fn implied(&self, live: &Document) -> Claims {
        let root = self.place.root();
        let present: Vec<String> = match self.tool {
            Tool::Snapshot => claim::leaves(root, &live.value()).into_keys().collect(),
            _ => {
                let whole = WHOLE_MAPS.iter().filter(|map| self.claims.contains_key(**map));
                whole.flat_map(|map| entries(live, map)).collect()
            }
        };
        let absent = present
            .into_iter()
            .filter(|path| !self.claims.contains_key(path))
            .map(|path| (path, Value::Null));
        absent.chain(self.in_empty_blocks(live)).collect()
    }

    /// Returns true if the declaring tool would revert `path` on a resource that looks like `document`.
    pub fn objects_to(&self, path: &str, document: &Document) -> bool {
        let contradicts = |path: &str, wanted: &Value| !fields::holds(self, path, wanted, document);
        let path = match path {
            // Both tools only ever upgrade a control plane to its minimum version.
            CONTROL_PLANE_VERSION => VERSION_FLOOR,
            POOL_VERSION if self.leaves_version_to_gke(document) => return false,
            other => other,
        };
        let implied = self.implied(document);
        let is_related = |own: &str| is_under(own, &[path]) || is_under(path, &[own]);
        self.claims.iter().chain(&implied).any(|(own, wanted)| is_related(own) && contradicts(own, wanted))
    }

    /// Terraform stores a pool's version even if the code sets none, and code rarely sets one under auto-upgrade.
    fn leaves_version_to_gke(&self, pool: &Document) -> bool {
        self.tool.is_terraform() && !self.written.version && pool.flag("management.autoUpgrade")
    }

    pub fn per_zone(&self) -> Option<u32> {
        crate::fleet::plain(self.claims.get(SIZE)?).parse().ok()
    }
}

/// Returns the paths of a live map's entries, except for labels that GKE adds.
fn entries<'a>(live: &'a Document, map: &'a str) -> impl Iterator<Item = String> {
    let counts = move |key: &&str| !(LABELS.contains(&map) && added::is_added_key(key));
    live.keys(map).filter(counts).map(move |key| format!("{map}.{key}"))
}
