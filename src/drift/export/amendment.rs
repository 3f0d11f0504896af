//! What to change in Terraform's code or in a manifest, so that its tool agrees with the fleet.

use serde::Serialize;
use serde_json::{Value, json};

use super::delta::{Delta, Edit, find};
use super::gather::{Block, Item};
use super::settings::Settings;
use super::{code, manifest};
use crate::drift::attributes::SIZE;
use crate::drift::declared::{Declared, Standing, Tool};
use crate::drift::fields::POOL_VERSION;
use crate::drift::{claim, siblings};
use crate::fleet::{Resource, catalogue, may_hold_secrets, put};

/// A resource in Terraform, or an object of Config Connector.
#[derive(Clone, Debug, PartialEq)]
pub struct Owner {
    tool: Tool,
    standing: Standing,
    source: String,
    address: String,
    initial_node_count: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Amendment {
    pub tool: String,
    pub file: String,
    pub address: String,
    /// To merge into what is at that address.
    pub lines: Vec<String>,
    /// What they add to `ignore_changes`.
    pub ignore_changes: Vec<&'static str>,
    pub remarks: Vec<String>,
}

/// Why an attribute has to be in `ignore_changes`.
#[derive(Clone, Copy, strum::Display)]
enum Ignored {
    #[strum(
        to_string = "A resize overwrites initial_node_count, and if the code sets that, the next apply destroys the pool."
    )]
    InitialCount,
    #[strum(
        to_string = "The provider reads back only the taints that it set itself. Without the ignore_changes, the next apply sets them once more."
    )]
    Taints,
    #[strum(
        to_string = "The provider reads back only the labels that it set itself. Without the ignore_changes, the next apply sets them once more."
    )]
    Labels,
    #[strum(to_string = "The provider can't hold this maintenance policy, and would overwrite it.")]
    Maintenance,
}

impl Ignored {
    fn attribute(self) -> &'static str {
        match self {
            Self::InitialCount => "initial_node_count",
            Self::Taints => "node_config[0].taint",
            Self::Labels => "resource_labels",
            Self::Maintenance => "maintenance_policy",
        }
    }
}

/// An export leaves out a version that GKE upgrades. Code that sets one has to be told the new one.
fn settings_of(resource: &Resource) -> Settings {
    let mut settings = Settings::of(resource);
    if resource.pool.is_some() {
        put(&mut settings.document, POOL_VERSION, resource.document().copy(POOL_VERSION));
    }
    // Node metadata may hold secrets.
    settings.remove("config.metadata");
    settings
}

/// The keys of a map of labels, or of a list of taints.
fn keys(item: Option<&Item>) -> Vec<String> {
    match item {
        Some(Item::Value(Value::Object(labels))) => labels.keys().cloned().collect(),
        Some(Item::Blocks(taints)) => {
            let key = |taint| {
                if let Some(Item::Value(key)) = find(taint, "key") { Some(key.to_string()) } else { None }
            };
            taints.iter().filter_map(key).collect()
        }
        _ => Vec::new(),
    }
}

fn taints(pool: &Block) -> Option<&Item> {
    if let Some(Item::Block(config)) = find(pool, "node_config") { find(config, "taint") } else { None }
}

/// What the provider would plan to set, though it is already so.
fn unread_by_provider(before: &Block, after: &Block) -> Vec<Ignored> {
    let gains = |before, after| keys(after).iter().any(|key| !keys(before).contains(key));
    let labels = |cluster| find(cluster, "resource_labels");
    let unread = [
        (gains(taints(before), taints(after)), Ignored::Taints),
        (gains(labels(before), labels(after)), Ignored::Labels),
    ];
    unread.into_iter().filter_map(|(applies, why)| applies.then_some(why)).collect()
}

impl Owner {
    pub fn of(declared: &Declared) -> Option<Self> {
        let Declared { tool, standing, initial_node_count, .. } = *declared;
        let (source, address) = (declared.source.clone(), declared.address.clone());
        (tool != Tool::Snapshot).then_some(Self { tool, standing, source, address, initial_node_count })
    }

    pub fn file(&self) -> &str {
        self.source.strip_suffix(&self.address).unwrap_or(&self.source).trim_end_matches(": ")
    }

    fn attributes(&self, resource: &Resource, settings: Settings) -> Block {
        let root = siblings::root(resource);
        if self.tool.is_terraform() {
            code::attributes(root, settings)
        } else {
            manifest::attributes(root, settings)
        }
    }

    /// For a change that takes a resource from `before` to `after`, or deletes it.
    pub fn following(&self, before: &Resource, after: Option<&Resource>) -> Option<Amendment> {
        let Some(after) = after else { return Some(self.deleting(before)) };
        let [then, now] = [before, after].map(|resource| self.attributes(resource, settings_of(resource)));
        let size = |resource: &Resource| resource.pool.as_ref().and_then(|pool| pool.even_size());
        let changes = |path| before.document().get(path) != after.document().get(path);
        self.amend(after, &then, &now, size(before) != size(after), changes("maintenancePolicy"))
    }

    /// For a field that is not as `declared`.
    pub fn adopting(&self, live: &Resource, field: &str, declared: &Value) -> Option<Amendment> {
        // The lines can't hold node metadata, and without it they would say to remove all of it.
        if may_hold_secrets(field) {
            return None;
        }
        let now = self.attributes(live, settings_of(live));
        let entry = claim::entry(siblings::root(live), field);
        let as_declared = |settings: &mut Settings| match entry {
            Some((map, key)) => {
                let mut entries =
                    settings.get(map).and_then(|all| all.as_object().cloned()).unwrap_or_default();
                if entries.remove(key).is_none() || !declared.is_null() {
                    entries.insert(key.into(), declared.clone());
                }
                put(&mut settings.document, map, entries.into());
            }
            None => put(&mut settings.document, field, declared.clone()),
        };
        let with = |edit: &dyn Fn(&mut Settings)| {
            let mut settings = settings_of(live);
            edit(&mut settings);
            self.attributes(live, settings)
        };
        let mut then = with(&as_declared);
        // The block's presence is the switch, so the whole of it is given, and any fixed size has to go.
        if field == "autoscaling.enabled" && live.pool.as_ref().is_some_and(|pool| pool.limits().is_some()) {
            then = with(&|settings| {
                settings.remove("autoscaling");
                settings.document[SIZE] = json!(1);
            });
        }
        self.amend(live, &then, &now, field == SIZE, field.starts_with("maintenancePolicy"))
    }

    fn deleting(&self, pool: &Resource) -> Amendment {
        let what = if self.standing == Standing::Own {
            self.address.clone()
        } else {
            format!("the pool {}", pool.id().name())
        };
        self.with(vec![format!("# remove {what}")], Vec::new(), Vec::new())
    }

    fn amend(
        &self,
        after: &Resource,
        then: &Block,
        now: &Block,
        is_resized: bool,
        is_maintenance: bool,
    ) -> Option<Amendment> {
        let mut delta = Delta::between(then, now);
        if !self.tool.is_terraform() {
            return (!delta.is_empty())
                .then(|| self.with(delta.as_yaml(), Vec::new(), self.remarks(after, &delta)));
        }
        let mut ignored = unread_by_provider(then, now);
        ignored.extend((is_resized && self.initial_node_count.is_some()).then_some(Ignored::InitialCount));
        let is_lost =
            find(now, "maintenance_policy").is_none() && after.document().has("maintenancePolicy.window");
        ignored.extend((is_maintenance && is_lost).then_some(Ignored::Maintenance));
        if delta.is_empty() && ignored.is_empty() {
            return None;
        }
        // With both, the provider can't create the pool again.
        if delta.sets("node_count") && self.initial_node_count.is_some() {
            delta.0.push(("initial_node_count", Edit::Remove));
        }
        let remarks = ignored.iter().map(ToString::to_string).chain(self.remarks(after, &delta)).collect();
        if self.standing != Standing::Own {
            // Their ignore_changes takes a place in the list of pools, which a state doesn't tell.
            return Some(self.with(self.nested(after, delta).as_hcl(), Vec::new(), remarks));
        }
        let (mut lines, attributes) =
            (delta.as_hcl(), Vec::from_iter(ignored.iter().map(|why| why.attribute())));
        if !attributes.is_empty() {
            lines.extend([
                "lifecycle {".into(),
                format!("  ignore_changes = [{}]", attributes.join(", ")),
                "}".into(),
            ]);
        }
        Some(self.with(lines, attributes, remarks))
    }

    /// An inline pool's attributes are in a block of its cluster.
    fn nested(&self, pool: &Resource, mut delta: Delta) -> Delta {
        if self.standing != Standing::Inline {
            return delta;
        }
        delta.0.insert(0, ("name", Edit::Set(Item::Value(json!(pool.id().name())))));
        Delta(vec![("node_pool", Edit::Within(delta))])
    }

    fn remarks(&self, after: &Resource, delta: &Delta) -> Vec<String> {
        let adds_kubelet_config = self.tool.is_terraform()
            && delta.as_hcl().iter().any(|line| line.contains("kubelet_config {"))
            && !after.document().has(&format!("{}.cpuCfsQuota", catalogue::KUBELET));
        let pins_version = delta.sets(POOL_VERSION) && after.document().flag("management.autoUpgrade");
        let remarks = [
            (
                pins_version,
                "Set the version only if one is set there already. GKE upgrades this pool, and a pinned version would then plan a downgrade.",
            ),
            (
                self.address.starts_with("module."),
                "It is in a module, so these may have to be set through the module's inputs.",
            ),
            (
                self.standing == Standing::Implied,
                "The cluster's own node settings stand for this pool, and changing them may replace the cluster. Plan before you apply.",
            ),
            (
                adds_kubelet_config,
                "Before provider 7.6, a kubelet_config without cpu_cfs_quota turns CPU limits off.",
            ),
        ];
        remarks.into_iter().filter(|(applies, _)| *applies).map(|(_, remark)| remark.into()).collect()
    }

    fn with(&self, lines: Vec<String>, ignore_changes: Vec<&'static str>, remarks: Vec<String>) -> Amendment {
        let (file, address) = (self.file().into(), self.address.clone());
        Amendment { tool: self.tool.to_string(), file, address, lines, ignore_changes, remarks }
    }
}
