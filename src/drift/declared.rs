//! One cluster or pool, as a source declares it.

use serde_json::{Value, json};

use super::claim::{self, Claims};
use super::paths::{self, is_under};
use crate::fleet::{ClusterId, Document, ProjectId};
use crate::schema::Type;

/// Maps in which a key that is not declared is drift. In the others, only declared keys count.
const WHOLE_MAPS: [&str; 4] = [
    "config.resourceLabels",
    "config.metadata",
    "config.linuxNodeConfig.sysctls",
    crate::fleet::maintenance::EXCLUSIONS,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Tool {
    /// A state: what was last observed, in which a zero means "was unset".
    #[strum(to_string = "Terraform")]
    TerraformState,
    #[strum(to_string = "Terraform")]
    TerraformPlan,
    #[strum(to_string = "Config Connector")]
    ConfigConnector,
    /// An earlier fleet, whose every field counts.
    Snapshot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// A resource of its own.
    Own,
    /// Listed in its cluster's state, as every live pool is, whoever owns it.
    Inline,
    /// The default pool that comes with a cluster. It need not exist.
    Implied,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    pub project: Option<ProjectId>,
    /// A Kubernetes namespace, which by default is also the project.
    pub namespace: Option<String>,
    pub location: String,
    pub cluster: String,
    pub pool: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Declared {
    pub place: Place,
    pub tool: Tool,
    pub standing: Standing,
    /// The file, and the address or name in it.
    pub source: String,
    pub(super) claims: Claims,
    /// Blocks that a state has as `[]`, which says that nothing in them was set.
    pub(super) empty_blocks: Vec<String>,
    /// Attributes that hold something and are not compared, with the reason.
    pub uncompared: Vec<(String, &'static str)>,
    pub initial_node_count: Option<u32>,
    pub(super) removes_default_pool: bool,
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

    pub fn cluster_in(&self, project: ProjectId) -> Result<ClusterId, String> {
        ClusterId::new(project, &self.location, &self.cluster)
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
        // The provider stores `[]` for a block that is switched off, whatever else is in it, so there the switch alone counts.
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
            claims,
            uncompared: Vec::new(),
            initial_node_count: None,
            removes_default_pool: false,
        }
    }

    /// Attributes that are newer than fleetglass, or misspelt.
    pub fn unknown(&self) -> impl Iterator<Item = &str> {
        self.uncompared
            .iter()
            .filter(|(_, why)| *why == super::attributes::UNKNOWN)
            .map(|(attribute, _)| attribute.as_str())
    }

    pub fn compared(&self) -> usize {
        self.claims.len()
    }

    /// That whatever is set in one of its empty blocks is unset.
    fn in_empty_blocks(&self, live: &Document) -> Claims {
        let root = self.place.root();
        let set = self.empty_blocks.iter().flat_map(|block| claim::leaves_at(root, live, block));
        let counts = |(path, value): &(String, Value)| {
            !claim::is_unset(path, value)
                && !is_under(path, &paths::VOLATILE)
                && !is_under(path, &paths::OUTPUTS)
                && !self.claims.contains_key(path)
        };
        let unset = |path: &str| if claim::entry(root, path).is_some() { Value::Null } else { json!("") };
        set.filter(counts).map(|(path, _)| (path.clone(), unset(&path))).collect()
    }

    /// What it claims by leaving out what `live` has.
    pub(super) fn implied(&self, live: &Document) -> Claims {
        let root = self.place.root();
        let present: Vec<String> = match self.tool {
            Tool::Snapshot => claim::leaves(root, &live.value()).into_keys().collect(),
            _ => {
                let whole = WHOLE_MAPS.iter().filter(|map| self.claims.contains_key(**map));
                whole.flat_map(|map| live.keys(map).map(|key| [map, key].join("."))).collect()
            }
        };
        let absent = present
            .into_iter()
            .filter(|path| !self.claims.contains_key(path))
            .map(|path| (path, Value::Null));
        absent.chain(self.in_empty_blocks(live)).collect()
    }

    /// Whether it says something about `path` that `document` would contradict.
    pub fn objects_to(&self, path: &str, document: &Document) -> bool {
        let unset = self.in_empty_blocks(document);
        let related = self
            .claims
            .iter()
            .chain(&unset)
            .filter(|(own, _)| is_under(own, &[path]) || is_under(path, &[own]));
        related.into_iter().any(|(own, value)| match value {
            // A state lists every exclusion, and the provider removes those that it doesn't know.
            Value::Object(_) if own.ends_with("maintenanceExclusions") => {
                document.entries(own).any(|(name, _)| !self.claims.contains_key(&format!("{own}.{name}")))
            }
            _ => !super::compare::holds(self, own, value, document),
        })
    }

    pub fn per_zone(&self) -> Option<u32> {
        crate::fleet::plain(self.claims.get(super::attributes::SIZE)?).parse().ok()
    }
}
