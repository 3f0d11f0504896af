//! Adding and deleting pools.

use serde_json::{Value, json};

use super::{Draft, Stop, Subject, assign, gcloud, invalid, own_document, size, validity};
use crate::change::expect::Expect;
use crate::change::step::{Effect, Undo};
use crate::change::{Assignment, Change, Count, Edit, Step};
use crate::fleet::catalogue::{self, Setting};
use crate::fleet::{Condition, Document, Pool, Shortage, VersionPrefix, put};
use crate::gcp::{Call, Request};

/// What the server fills in, or what belongs to one pool alone.
const NOT_COPIED: [&str; 18] = [
    "selfLink",
    "etag",
    "status",
    "statusMessage",
    "conditions",
    "instanceGroupUrls",
    "updateInfo",
    "podIpv4CidrSize",
    "kubeletCertInfo",
    "maintenancePolicy",
    "autoscaling.autoprovisioned",
    "config.effectiveCgroupMode",
    "config.sandboxConfig.sandboxType",
    "networkConfig.createPodRange",
    "networkConfig.podIpv4CidrBlock",
    "networkConfig.podIpv4RangeUtilization",
    "networkConfig.networkTierConfig",
    "initialNodeCount",
];

/// A pool's document as a request to create its like.
fn template(pool: &Pool) -> Value {
    let mut value = own_document(&pool.document).value();
    NOT_COPIED.iter().for_each(|path| put(&mut value, path, Value::Null));
    if pool
        .document
        .text("config.nodeImageConfig.imageProject")
        .is_some_and(|project| project.ends_with("gke-node-images"))
    {
        put(&mut value, "config.nodeImageConfig", Value::Null);
    }
    if let Some(labels) = value.pointer_mut("/config/resourceLabels").and_then(Value::as_object_mut) {
        labels.retain(|key, _| !key.starts_with("goog-"));
    }
    value
}

fn check_name(subject: &Subject, name: &str) -> Result<(), Stop> {
    let letters = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    if !(letters
        && name.len() <= 40
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && !name.ends_with('-'))
    {
        let rule = "Use up to 40 lower-case letters, digits and hyphens, starting with a letter.";
        return Err(invalid(format!("{name:?} is not a valid pool name."), rule));
    }
    subject.cluster().pool(name).map_or(Ok(()), |_| {
        Err(invalid(format!("The cluster already has a pool {name}."), "Choose another name."))
    })
}

pub fn copy(subject: &Subject, name: &str, count: Option<Count>, edits: &[Assignment]) -> Draft {
    let source = subject.need_pool("copy")?;
    let fullest = || Some(Count::PerZone(source.per_zone()?.iter().map(|(_, size)| *size).max()?));
    let count = count
        .or_else(fullest)
        .ok_or(Stop::Usage("The pool's size is unknown. Give the new pool's.".into()))?;
    let per_zone = size::per_zone(source, count)?;

    let before = Document::new(template(source));
    let mut value = assign::apply(catalogue::POOL, &before, edits)?.value();
    let (offer, cluster) = (subject.offer()?, subject.cluster());
    let wanted: Option<VersionPrefix> = Document::new(value.clone()).parse("version");
    let valid = offer.targets(cluster, Some(source));
    let chosen = wanted.as_ref().and_then(|wanted| valid.iter().find(|version| wanted.matches(**version)));
    let is_edited = value["version"] != before.copy("version");
    // The source's own version may no longer be offered. An edited one is left for the guard to refuse.
    let version = chosen.copied().or(if is_edited {
        wanted.and_then(|wanted| wanted.exact())
    } else {
        valid.first().copied()
    });
    let version = version.ok_or_else(|| invalid("No valid version matches.", subject.valid_versions()))?;
    put(&mut value, "version", json!(version.to_string()));
    if value.pointer("/config/sandboxConfig/type").is_none() {
        put(&mut value, "config.sandboxConfig", Value::Null);
    }
    // The newer form of the disk settings must agree with the older.
    for (old, new) in
        [("config.diskType", "config.bootDisk.diskType"), ("config.diskSizeGb", "config.bootDisk.sizeGb")]
    {
        if crate::fleet::lookup(&value, old) != before.get(old).as_ref() {
            put(&mut value, new, Value::Null);
        }
    }
    put(&mut value, "name", json!(name));
    put(&mut value, "initialNodeCount", json!(per_zone));

    let after = Document::new(value);
    let mut step = create(subject, &after)?;
    step.title = format!("Add the pool {name} to {}, as a copy of {}", cluster.id.name, source.id.name);
    step.edits.extend(
        assign::differences(catalogue::POOL, &before, &after)
            .into_iter()
            .map(|s| assign::edit(s, &before, &after)),
    );
    let shortage =
        Condition::all(&source.document).iter().find_map(|c| Shortage::recognise(&c.code, &c.message));
    let same_machine = before.get("config.machineType") == after.get("config.machineType");
    step.remarks.extend(
        shortage.filter(|_| same_machine).map(|why| {
            format!("The copy has the same machine type, and may fail as the original does. {why}")
        }),
    );
    step.change =
        Change::CopyPool { name: name.into(), count: Some(Count::PerZone(per_zone)), edits: edits.to_vec() };
    Ok(Some(step))
}

pub fn restore(subject: &Subject, document: &Value) -> Draft {
    subject.offer()?;
    create(subject, &Document::new(document.clone())).map(Some)
}

fn create(subject: &Subject, document: &Document) -> Result<Step, Stop> {
    let name = document.text("name").unwrap_or_default();
    check_name(subject, name)?;
    let present: Vec<&Setting> =
        catalogue::POOL.iter().filter(|setting| document.has(setting.path)).collect();
    let managed = catalogue::find(catalogue::POOL, "auto-upgrade").filter(|_| document.has("management"));
    validity::check(subject, document, &present.into_iter().chain(managed).collect::<Vec<_>>())?;

    let id = subject.id.cluster.pool(name).map_err(Stop::Usage)?;
    let per_zone = document.count("initialNodeCount").unwrap_or(0);
    let mut projected = document.value();
    let range = subject.pool.map(|source| source.document.copy("networkConfig.podIpv4CidrBlock"));
    put(&mut projected, "networkConfig.podIpv4CidrBlock", range.unwrap_or_default());
    let pool = size::sized(Pool::new(id.clone(), Document::new(projected)), per_zone);
    let request =
        Request { call: Call::CreatePool, name: id.cluster.api_name(), body: json!({"nodePool": document}) };
    let change = Change::RestorePool(document.value());
    Ok(Step {
        edits: vec![Edit::new(
            "nodePools",
            &format!("Pool {name}"),
            "absent",
            size::sum(per_zone, pool.zone_count()),
        )],
        basis: vec![("settings", document.value())],
        after: subject.with_pool(pool),
        expect: vec![Expect::Pool { name: name.into(), exists: true }],
        undo: Undo::By { resource: id.clone().into(), change: Change::DeletePool },
        ..subject.step(
            change,
            format!("Add the pool {name} to {}", id.cluster.name),
            request,
            Effect::AddPool(id),
        )
    })
}

pub fn delete(subject: &Subject) -> Draft {
    let pool = subject.need_pool("delete")?;
    let mut cluster = subject.cluster().clone();
    cluster.pools.retain(|other| other.id != pool.id);
    let budgets = match pool.document.flag("nodeDrainConfig.respectPdbDuringNodePoolDeletion") {
        true => "Disruption budgets are respected.",
        false => "Disruption budgets are IGNORED. To respect them, first set respect-pdb-on-delete=true.",
    };
    let request = subject.request(Call::DeletePool, Value::Null);
    Ok(Some(Step {
        edits: vec![Edit::new(
            "nodePools",
            &format!("Pool {}", pool.id.name),
            size::current(pool),
            "deleted",
        )],
        remarks: vec![budgets.into()],
        gcloud: gcloud::node_pools(subject.id, "delete", &[]),
        // An autoscaled pool's size moves by itself, but an empty pool that has gained nodes is another matter.
        basis: vec![
            ("settings", template(pool)),
            ("size", json!(pool.size.total().map(|n| if pool.limits().is_some() { n.min(1) } else { n }))),
        ],
        after: cluster.into(),
        expect: vec![Expect::Pool { name: pool.id.name.to_string(), exists: false }],
        undo: undo_deletion(pool),
        ..subject.step(
            Change::DeletePool,
            format!("Delete the pool {}", subject.id.short()),
            request,
            Effect::DeletePool,
        )
    }))
}

fn undo_deletion(pool: &Pool) -> Undo {
    if pool.document.entries("config.metadata").any(|(key, _)| key != "disable-legacy-endpoints") {
        return Undo::Impossible(
            "The pool had its own metadata, which may hold secrets and is never journalled.".into(),
        );
    }
    let Some(per_zone) = pool.per_zone().and_then(|zones| zones.iter().map(|(_, size)| *size).max()) else {
        return Undo::Impossible("The pool's size was unknown.".into());
    };
    let mut document = template(pool);
    put(&mut document, "initialNodeCount", json!(per_zone));
    Undo::By { resource: pool.id.cluster.clone().into(), change: Change::RestorePool(document) }
}
