//! Matches declarations with live resources, and compares each pair.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::attributes::{SIZE, VERSION_FLOOR};
use super::claim::{self, is_unset};
use super::declared::{Declared, Standing, Tool};
use super::paths::{self, is_under};
use super::{Difference, Kind, Restore};
use crate::fleet::catalogue::{self, Cost};
use crate::fleet::{ClusterId, Document, Pool, Resource, Size, Snapshot, Version, VersionPrefix, plain};

const VERSIONS: [&str; 2] = ["version", "currentMasterVersion"];

/// One project, alone in `snapshot`, against what is declared of its clusters. `undecided` may mean any cluster.
pub fn project(
    snapshot: &Snapshot,
    clusters: &BTreeMap<&ClusterId, Vec<&Declared>>,
    undecided: &[&Declared],
    earlier: bool,
) -> Vec<Difference> {
    // A source says nothing about projects that it doesn't mention.
    let is_undeclared = |id: &ClusterId| {
        !clusters.is_empty()
            && !clusters.contains_key(id)
            && !undecided.iter().any(|one| one.place.may_be(id))
    };
    let undeclared =
        snapshot.clusters().filter(|found| !found.is_stale() && is_undeclared(&found.cluster.id));
    let declared = clusters.iter().flat_map(|(id, declared)| cluster(snapshot, id, declared));
    declared.chain(undeclared.map(|found| unmanaged(&found, earlier))).collect()
}

fn unmanaged(resource: &Resource, earlier: bool) -> Difference {
    let id = resource.id();
    match &resource.pool {
        Some(pool) if pool.size == Size::Managed || pool.is_autoprovisioned() => {
            Difference::new(id, Kind::Expected, "", "GKE creates and removes this pool.")
        }
        _ if earlier => Difference::new(id, Kind::Unmanaged, "", "It is not in the snapshot."),
        _ => Difference::new(
            &id,
            Kind::Unmanaged,
            "",
            format!("No source declares it. `fleetglass export {id} --as terraform` writes a start."),
        ),
    }
}

fn cluster(snapshot: &Snapshot, id: &ClusterId, declared: &[&Declared]) -> Vec<Difference> {
    let own: Vec<&Declared> = declared.iter().copied().filter(|one| one.place.pool.is_none()).collect();
    let source = &own.first().unwrap_or(&declared[0]).source;
    let live = match (snapshot.projects.get(&id.project), snapshot.get(&id.clone().into())) {
        (_, Some(live)) if !live.is_stale() => live,
        (Some(project), None) if project.lists_every_cluster() => {
            return vec![Difference::new(id, Kind::Missing, source, "It is declared, and not there.")];
        }
        (Some(_), _) => {
            return vec![Difference::new(
                id,
                Kind::Unknown,
                source,
                "Its project could not be read in full.",
            )];
        }
        (None, _) => {
            return vec![Difference::new(
                id,
                Kind::Unknown,
                source,
                "Its project is not among those being watched.",
            )];
        }
    };
    let earlier = declared[0].tool == Tool::Snapshot;
    let mut differences: Vec<Difference> = own.iter().flat_map(|one| fields(one, &live)).collect();
    differences.extend(own.is_empty().then(|| unmanaged(&live, earlier)));

    // Terraform doesn't allow inline pools beside separate ones, so where there are such, the inline list is only an echo.
    let pools = || declared.iter().copied().filter(|one| one.place.pool.is_some());
    let removes_default = own.iter().any(|one| one.removes_default_pool);
    let echoes = removes_default || pools().any(|one| one.standing == Standing::Own);
    let is_default = |one: &Declared| one.place.pool.as_deref() == Some("default-pool") && !removes_default;
    let counts = |one: &&Declared| one.standing == Standing::Own || !echoes || is_default(one);
    let best = |name: &str| {
        let named: Vec<&Declared> =
            pools().filter(counts).filter(|one| one.place.pool.as_deref() == Some(name)).collect();
        let standing = named.iter().map(|one| one.standing).min();
        named.into_iter().filter(move |one| Some(one.standing) == standing)
    };
    for pool in live.pools() {
        let is_gkes =
            pool.pool.as_ref().is_some_and(|pool| pool.size == Size::Managed || pool.is_autoprovisioned());
        let owners: Vec<&Declared> = best(pool.id().name())
            .filter(|one| !is_gkes || (one.standing == Standing::Own && !earlier))
            .collect();
        differences.extend((owners.is_empty() && !own.is_empty()).then(|| unmanaged(&pool, earlier)));
        differences.extend(owners.into_iter().flat_map(|one| fields(one, &pool)));
    }
    for (one, name) in pools()
        .filter_map(|one| Some((one, one.place.pool.as_ref()?)))
        .filter(|(_, name)| live.cluster.pool(name).is_none())
    {
        let is_gkes = live.cluster.is_autopilot() || name.starts_with("nap-");
        if !is_gkes && (one.standing == Standing::Own || (one.standing == Standing::Inline && !echoes)) {
            differences.push(Difference::new(
                format!("{id}/{name}"),
                Kind::Missing,
                &one.source,
                "It is declared, and not there.",
            ));
        }
    }
    differences
}

/// Whether a document agrees with one claim.
pub fn holds(declared: &Declared, path: &str, wanted: &Value, document: &Document) -> bool {
    let root = declared.place.root();
    let live = claim::live(root, document, path);
    let from_terraform = declared.tool.is_terraform();
    let version =
        |path| Some((plain(wanted).parse::<VersionPrefix>().ok()?, document.parse::<Version>(path)?));
    match path {
        SIZE => true,
        // The provider leaves a zonal cluster's own zone out, and no zones at all means GKE's choice.
        "locations"
            if declared.place.pool.is_none()
                && live.as_array().is_some_and(|zones| zones.contains(&json!(declared.place.location))) =>
        {
            let zones =
                wanted.as_array().into_iter().flatten().cloned().chain([json!(declared.place.location)]);
            claim::same(root, path, &zones.collect(), &live)
        }
        "locations" if is_unset(path, wanted) => true,
        _ if *wanted == json!({}) => true,
        VERSION_FLOOR => {
            version("currentMasterVersion").is_none_or(|(floor, live)| floor.locate(live).is_ge())
        }
        _ if VERSIONS.contains(&path) => version(path).is_none_or(|(prefix, live)| prefix.matches(live)),
        // Terraform stores an unset flag as false, even where absent means true or open.
        _ if from_terraform && live.is_null() && (*wanted == false || *wanted == 0) => true,
        _ if from_terraform && *wanted == "" && live == false && path.ends_with("PortEnabled") => true,
        // The provider reads these from a field that older clusters lack.
        _ if from_terraform
            && is_unset(path, wanted)
            && document.get("controlPlaneEndpointsConfig").is_none()
            && is_under(path, &["privateClusterConfig", "masterAuthorizedNetworksConfig"]) =>
        {
            true
        }
        // In a manifest, UNSPECIFIED leaves the choice to GKE.
        _ if declared.tool == Tool::ConfigConnector
            && path != catalogue::CHANNEL
            && plain(wanted).ends_with("UNSPECIFIED") =>
        {
            true
        }
        _ => claim::same(root, path, wanted, &live),
    }
}

/// Why a difference is no drift.
fn excuse(resource: &Resource, path: &str, wanted: &Value) -> Option<&'static str> {
    let moved_on = plain(wanted)
        .parse::<VersionPrefix>()
        .ok()
        .zip(resource.version())
        .is_some_and(|(was, now)| was.locate(now).is_gt());
    let auto_upgrades = resource.pool.is_none() || resource.document().flag("management.autoUpgrade");
    let root = if resource.pool.is_some() { crate::schema::Type::POOL } else { crate::schema::Type::CLUSTER };
    if VERSIONS.contains(&path) && moved_on && auto_upgrades {
        Some("GKE upgrades it automatically.")
    } else if is_unset(path, wanted) && is_under(path, &paths::SERVER_FILLS)
        || claim::entry(root, path).is_some_and(|(_, key)| {
            paths::is_servers_key(key) && (wanted.is_null() || key.starts_with("goog-gke"))
        })
    {
        Some("GKE adds this by itself.")
    } else if resource.pool.is_none()
        && resource.cluster.is_autopilot()
        && is_under(path, &["autoscaling", "locations", "addonsConfig.gcsFuseCsiDriverConfig"])
    {
        Some("Autopilot manages this.")
    } else {
        None
    }
}

pub fn changed(resource: &Resource, source: &str, path: &str, declared: Value, live: Value) -> Difference {
    let (is_pool, cost) = (resource.pool.is_some(), paths::cost(resource.pool.is_some(), path));
    let root = if is_pool { crate::schema::Type::POOL } else { crate::schema::Type::CLUSTER };
    let declared = if declared == "" && claim::entry(root, path).is_none() { Value::Null } else { declared };
    let typed = match claim::setting(root, path) {
        _ if path == "config.taints" => {
            let own = crate::fleet::Taint::list(&declared)
                .into_iter()
                .filter(|taint| !taint.key.starts_with(crate::fleet::SANDBOX_KEYS));
            Some(
                own.map(|taint| {
                    (format!("{path}.{}", taint.key), Some(format!("{}:{}", taint.value, taint.effect)))
                })
                .collect(),
            )
        }
        Some(setting) if cost <= Cost::Recreates => {
            let is_zero = declared.is_null() || (declared == 0 && setting.kind.parse("0").is_err());
            Some(vec![(path.into(), (!is_zero).then(|| setting.kind.show(&declared)))])
        }
        _ => path
            .starts_with("config.labels.")
            .then(|| vec![(path.into(), (!declared.is_null()).then(|| plain(&declared)))]),
    };
    Difference {
        field: Some(path.into()),
        critical: path == catalogue::SANDBOX && !is_unset(path, &declared),
        cost: Some(cost),
        restore: typed.map(Restore::Set),
        declared,
        live,
        ..Difference::new(resource.id(), Kind::Changed, source, "")
    }
}

fn fields(declared: &Declared, resource: &Resource) -> Vec<Difference> {
    let (root, document) = (declared.place.root(), resource.document());
    let implied = declared.implied(document);
    let differs = |path: &str, wanted: &Value| match declared.tool {
        Tool::Snapshot if path != SIZE => {
            !super::siblings::alike(root, path, wanted, &claim::live(root, document, path))
        }
        _ => !holds(declared, path, wanted, document),
    };
    let mut differences: Vec<Difference> = Vec::new();
    let counts = |path: &str| declared.tool != Tool::Snapshot || !is_under(path, &paths::VOLATILE);
    // Most claims are met to the letter, or are the zero that Terraform stores for a field that is absent.
    let mut cursor = document.cursor();
    let unmet = declared.claims.iter().chain(&implied).filter(|&(path, wanted)| {
        let is_bare_map =
            declared.tool != Tool::Snapshot && wanted.as_object().is_some_and(|entries| entries.is_empty());
        let is_zero = || declared.tool.is_terraform() && claim::is_plain_zero(root, path, wanted);
        let is_met = is_bare_map || cursor.is(path, wanted).unwrap_or_else(is_zero);
        !is_met && counts(path) && differs(path, wanted)
    });
    for (path, wanted) in unmet.collect::<BTreeMap<_, _>>() {
        if path == VERSION_FLOOR {
            // Being below the floor says more than differing from the version last seen.
            differences.retain(|difference| difference.field.as_deref() != Some(VERSIONS[1]));
        }
        let path = if path == VERSION_FLOOR { VERSIONS[1] } else { path };
        let mut difference =
            changed(resource, &declared.source, path, wanted.clone(), claim::live(root, document, path));
        if let Some(excuse) = excuse(resource, path, wanted) {
            (difference.kind, difference.note) = (Kind::Expected, excuse.into());
        } else if path == "initialNodeCount" {
            (difference.critical, difference.note) =
                (true, "The plan replaces the pool for this. Add it to ignore_changes.".into());
        }
        differences.push(difference);
    }
    differences.extend(resource.pool.as_deref().and_then(|pool| size(declared, resource, pool)));
    merge_echoes(differences)
}

/// As Terraform counts: the groups' sum, divided by their number and rounded down.
fn size(declared: &Declared, resource: &Resource, pool: &Pool) -> Option<Difference> {
    let wanted = declared.per_zone()?;
    let live =
        pool.size.total().zip(pool.size.groups()).map(|(total, groups)| total / (groups.len() as u32).max(1));
    let autoscaled =
        pool.limits().is_some() || declared.claims.get("autoscaling.enabled") == Some(&json!(true));
    let (kind, note) = match (&pool.size, live) {
        (Size::NotSaved | Size::Managed, _) => return None,
        (_, Some(live)) if live == wanted => return None,
        (_, None) if autoscaled => return None,
        (_, None) => (Kind::Unknown, "Its size could not be read."),
        _ if autoscaled => (Kind::Expected, "The autoscaler sizes it."),
        _ => (Kind::Changed, "Counted per zone."),
    };
    let difference = changed(resource, &declared.source, SIZE, wanted.into(), live.into());
    Some(Difference {
        kind,
        note: note.into(),
        restore: Some(Restore::PerZone(wanted)).filter(|_| kind == Kind::Changed),
        ..difference
    })
}

/// One difference is one row: a switch speaks for what it governs, and a field for its newer twin.
pub fn merge_echoes(mut differences: Vec<Difference>) -> Vec<Difference> {
    let fields: Vec<String> =
        differences.iter().filter(|d| d.kind == Kind::Changed).filter_map(|d| d.field.clone()).collect();
    let leader = |path: &str| {
        let switch = fields.iter().find(|field| {
            let governs =
                paths::SWITCHES.iter().any(|(switch, governed)| switch == field && is_under(path, governed));
            *field != path
                && (governs || field.strip_suffix(".enabled").is_some_and(|parent| is_under(path, &[parent])))
        });
        let twin =
            paths::TWINS.iter().find_map(|(old, new)| Some(format!("{old}{}", path.strip_prefix(new)?)));
        switch.cloned().or(twin.filter(|twin| fields.contains(twin)))
    };
    let echoes: Vec<Difference> =
        differences.extract_if(.., |d| d.field.as_deref().and_then(leader).is_some()).collect();
    for echo in echoes {
        let lead = differences.iter_mut().find(|d| d.field == echo.field.as_deref().and_then(leader));
        if let (Some(Some(Restore::Set(all))), Some(Restore::Set(more))) =
            (lead.map(|lead| &mut lead.restore), echo.restore)
        {
            all.extend(more);
        }
    }
    differences
}
