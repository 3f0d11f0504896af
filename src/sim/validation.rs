//! This module validates writes as GKE does, with GKE's own error messages where those are known.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::reply::{ErrorResponse, list, number, require, text};
use super::spec::Versions;
use super::world::Cluster;

pub const IMAGES: [&str; 3] = ["COS_CONTAINERD", "UBUNTU_CONTAINERD", "WINDOWS_LTSC_CONTAINERD"];
const NEWEST_CHANNEL_FIRST: [&str; 4] = ["RAPID", "REGULAR", "STABLE", "EXTENDED"];

type CheckResult = Result<(), ErrorResponse>;

pub fn version_parts(version: &str) -> Vec<u64> {
    version.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect()
}

pub fn minor(version: &str) -> (u64, u64) {
    match version_parts(version)[..] {
        [major, minor, ..] => (major, minor),
        _ => (0, 0),
    }
}

/// Resolves `latest`, `1.X`, `1.X.Y` or a full version to the newest matching version in `offered`.
fn resolve<'a>(alias: &str, offered: &[&'a str]) -> Option<&'a str> {
    let wanted = version_parts(alias);
    let named = |version: &&str| {
        alias == "latest" || (wanted.len() > 1 && version_parts(version).starts_with(&wanted))
    };
    offered.iter().copied().filter(named).max_by_key(|version| version_parts(version))
}

pub fn node_version(versions: &Versions, cluster: &Cluster, alias: &str) -> Result<String, ErrorResponse> {
    let master = cluster.version();
    let offered = [versions.for_nodes(), vec![master]].concat();
    let version = resolve(if alias == "-" { master } else { alias }, &offered)
        .ok_or_else(|| ErrorResponse::invalid(format!("Node version \"{alias}\" is unsupported.")))?;
    let ceiling = cluster.document["currentEmulatedVersion"].as_str().unwrap_or(master);
    require(minor(version) <= minor(ceiling), || {
        format!(
            "Node version \"{version}\" must not have a greater minor version than master version \"{ceiling}\"."
        )
    })?;
    require(version_parts(version) <= version_parts(master), || {
        format!(
            "desired node version \"{version}\" cannot be greater than current master version \"{master}\"."
        )
    })?;
    require(minor(version).1 + 2 >= minor(master).1, || {
        format!(
            "Node version \"{version}\" is more than two minor versions behind master version \"{master}\"."
        )
    })?;
    Ok(version.to_owned())
}

fn not_in_channel(versions: &Versions, channel: &str) -> String {
    let listed = versions.channels.get(channel).map(|listed| listed.join(", ")).unwrap_or_default();
    format!("Master version must be one of \"{channel}\" channel supported versions [{listed}].")
}

pub fn master_version(versions: &Versions, cluster: &Cluster, alias: &str) -> Result<String, ErrorResponse> {
    let current = cluster.version();
    let default = versions.defaults.get(cluster.channel().unwrap_or("REGULAR")).map_or(alias, String::as_str);
    let version = resolve(if alias == "-" { default } else { alias }, &versions.for_masters())
        .ok_or_else(|| ErrorResponse::invalid(format!("Master version \"{alias}\" is unsupported.")))?;
    let cannot = |why: &str| format!("Master cannot be upgraded to \"{version}\": {why}.");
    require(cluster.document["enableKubernetesAlpha"] != true, || {
        cannot("alpha clusters cannot be upgraded")
    })?;
    require(minor(version).1 <= minor(current).1 + 1, || {
        cannot("cannot upgrade the master more than a minor version at a time")
    })?;
    require(minor(version) >= minor(current), || {
        cannot("specified version is not newer than the current version")
    })?;
    if let Some(own) = cluster.channel() {
        let lists = |channel: &str| {
            versions.channels.get(channel).is_some_and(|listed| listed.iter().any(|v| v == version))
        };
        let mut newer = NEWEST_CHANNEL_FIRST.into_iter().take_while(|channel| *channel != own);
        require(lists(own) || (minor(version) == minor(current) && newer.any(lists)), || {
            not_in_channel(versions, own)
        })?;
    }
    for pool in &cluster.pools {
        let behind = minor(text(&pool.document["version"])).1 + 2 < minor(version).1;
        require(!behind, || {
            cannot(&format!("node pool \"{}\" would be more than two minor versions behind", pool.name()))
        })?;
    }
    Ok(version.to_owned())
}

pub fn channel(versions: &Versions, cluster: &Cluster, channel: &str) -> CheckResult {
    match versions.channels.get(channel) {
        Some(listed) => require(listed.iter().any(|v| minor(v) == minor(cluster.version())), || {
            not_in_channel(versions, channel)
        }),
        None => require(!cluster.is_autopilot(), || {
            "Autopilot clusters must be enrolled in a release channel.".into()
        }),
    }
}

pub fn management(pool: &Value, management: &Value) -> CheckResult {
    require(pool["config"]["flexStart"] != true || management["autoRepair"] != true, || {
        "Auto repair must be disabled for flex start node pools.".into()
    })
}

/// Checks that a multi-host TPU slice has either all of its nodes or none.
pub fn tpu_slice(pool: &Value, count: i64) -> CheckResult {
    let topology = text(&pool["placementPolicy"]["tpuTopology"]);
    let chips: u64 = version_parts(topology).iter().product();
    let nodes =
        chips / version_parts(text(&pool["config"]["machineType"])).last().map_or(1, |each| (*each).max(1));
    require(nodes <= 1 || count == 0 || count as u64 == nodes, || {
        format!("The number of nodes must match the TPU topology {topology}.")
    })
}

pub fn boot_disk(config: &Value) -> CheckResult {
    let (machine, disk) = (text(&config["machineType"]), text(&config["diskType"]));
    let needs_hyperdisk = ["n4-", "c4-", "c4a-"].iter().any(|series| machine.starts_with(series));
    require(!needs_hyperdisk || !disk.starts_with("pd-"), || {
        format!("{disk} disk type cannot be used by {machine} machine type.")
    })
}

pub fn unique_taints(taints: &[Value]) -> CheckResult {
    for (i, taint) in taints.iter().enumerate() {
        let (key, effect) = (text(&taint["key"]), text(&taint["effect"]));
        require(!taints[..i].iter().any(|other| other["key"] == key && other["effect"] == effect), || {
            format!("Found more than one taint with key {key} and effect {effect}.")
        })?;
    }
    Ok(())
}

pub fn node_count(count: i64) -> CheckResult {
    require((0..=1000).contains(&count), || "Node count must be between 0 and 1000 per zone.".into())
}

pub fn autoscaling(autoscaling: &Value) -> CheckResult {
    let [min, max, total_min, total_max] =
        ["minNodeCount", "maxNodeCount", "totalMinNodeCount", "totalMaxNodeCount"]
            .map(|key| number(&autoscaling[key]));
    require(min + max == 0 || total_min + total_max == 0, || {
        "Per-zone and total limits are mutually exclusive.".into()
    })?;
    require(0 <= min && min <= max && 0 <= total_min && total_min <= total_max, || {
        "The minimum must not exceed the maximum.".into()
    })?;
    require(autoscaling["enabled"] != true || max + total_max > 0, || {
        "A maximum node count must be set.".into()
    })?;
    node_count(max)
}

pub fn upgrade_settings(settings: &Value) -> CheckResult {
    let parallel = number(&settings["maxSurge"]) + number(&settings["maxUnavailable"]);
    require(matches!(text(&settings["strategy"]), "BLUE_GREEN" | "SHORT_LIVED") || parallel > 0, || {
        "max_surge and max_unavailable cannot both be 0.".into()
    })?;
    let policy = &settings["blueGreenSettings"]["standardRolloutPolicy"];
    require(policy["batchNodeCount"].is_null() || policy["batchPercentage"].is_null(), || {
        "Only one batch size may be set.".into()
    })
}

/// Rejects labels and taints with reserved keys, and duplicate taints.
pub fn managed_keys(labels: &Value, taints: &Value) -> CheckResult {
    const KEY: &str = "sandbox.gke.io/runtime";
    let managed = |what: &str| {
        format!("Node {what} with key \"{KEY}\" are managed by GKE and must not be manually specified.")
    };
    require(list(taints).iter().all(|taint| taint["key"] != KEY), || managed("taints"))?;
    require(labels[KEY].is_null(), || managed("labels"))?;
    for key in labels.as_object().into_iter().flat_map(|labels| labels.keys()) {
        let prefix = key.split_once('/').map_or("", |(prefix, _)| prefix);
        require(!["kubernetes.io", "k8s.io", "node-role.kubernetes.io"].contains(&prefix), || {
            format!("Applying kubernetes label is not allowed: {key}.")
        })?;
    }
    unique_taints(list(taints))
}

pub fn image(config: &Value) -> CheckResult {
    let image = config["imageType"].as_str().unwrap_or(IMAGES[0]).to_uppercase();
    require(IMAGES.contains(&&*image), || format!("Unsupported image type \"{image}\"."))?;
    require(config["sandboxConfig"]["type"] != "GVISOR" || image == IMAGES[0], || {
        "GKE Sandbox requires COS_CONTAINERD.".into()
    })
}

pub fn min_version(version: &str, oldest: &str, what: &str) -> CheckResult {
    require(version_parts(version) >= version_parts(oldest), || {
        format!("{what} requires version {oldest} or later.")
    })
}

/// Checks a pool's `config.kubeletConfig` against the pool.
pub fn kubelet(pool: &Value) -> CheckResult {
    let (config, version) = (&pool["config"]["kubeletConfig"], text(&pool["version"]));
    let at = |key: &str| config.pointer(&format!("/{key}")).filter(|value| **value != "" && **value != 0);
    let valid =
        |key: &str, holds: bool| require(holds, || format!("Invalid kubelet config: {key} is out of range."));
    let seconds = |key: &str| {
        at(key).map(|value| text(value).parse::<SignedDuration>().map_or(-1.0, |d| d.as_secs_f64()))
    };
    let amount = |key: &str| {
        let value = text(at(key)?);
        let units = [("%", 1.0), ("Ki", 1.0 / 1024.0), ("Mi", 1.0), ("Gi", 1024.0)];
        Some(
            units
                .iter()
                .find_map(|(unit, factor)| Some(value.strip_suffix(unit)?.parse::<f64>().ok()? * factor))
                .unwrap_or(-1.0),
        )
    };
    let integer = |key: &str| at(key).map(|value| number(value) as f64);
    let within = |key: &str, value: Option<f64>, min: f64, max: f64| {
        valid(key, value.is_none_or(|v| (min..=max).contains(&v)))
    };

    for (key, min, max) in [
        ("podPidsLimit", 1024.0, 4_194_303.0),
        ("imageGcLowThresholdPercent", 10.0, 85.0),
        ("imageGcHighThresholdPercent", 10.0, 85.0),
        ("containerLogMaxFiles", 2.0, 10.0),
        ("maxParallelImagePulls", 2.0, 5.0),
        ("evictionMaxPodGracePeriodSeconds", 0.0, 300.0),
    ] {
        within(key, integer(key), min, max)?;
    }
    for (key, min, max) in [
        ("cpuCfsQuotaPeriod", 0.001, 1.0),
        ("imageMinimumGcAge", 1e-9, 120.0),
        ("crashLoopBackOff/maxContainerRestartPeriod", 1.0, 300.0),
    ] {
        within(key, seconds(key), min, max)?;
    }
    for (key, allowed) in [
        ("cpuManagerPolicy", &["none", "static"][..]),
        ("topologyManager/policy", &["none", "best-effort", "restricted", "single-numa-node"]),
        ("topologyManager/scope", &["container", "pod"]),
        ("memoryManager/policy", &["None", "Static"]),
    ] {
        valid(key, at(key).is_none_or(|value| allowed.contains(&text(value))))?;
    }
    for (signal, least, most) in [
        ("memoryAvailable", 100.0, f64::MAX),
        ("nodefsAvailable", 10.0, 50.0),
        ("pidAvailable", 10.0, 50.0),
        ("imagefsAvailable", 15.0, 50.0),
        ("nodefsInodesFree", 5.0, 50.0),
        ("imagefsInodesFree", 5.0, 50.0),
    ] {
        let [soft, grace, reclaim] =
            ["Soft", "SoftGracePeriod", "MinimumReclaim"].map(|group| format!("eviction{group}/{signal}"));
        within(&soft, amount(&soft), least, most)?;
        within(&grace, seconds(&grace), 1e-9, 299.999)?;
        within(&reclaim, amount(&reclaim), 0.0, 10.0)?;
        valid(&grace, at(&soft).is_none() || at(&grace).is_some())?;
    }
    let (low, high) = (
        integer("imageGcLowThresholdPercent").unwrap_or(80.0),
        integer("imageGcHighThresholdPercent").unwrap_or(85.0),
    );
    valid("imageGcLowThresholdPercent", low < high)?;
    let youngest = seconds("imageMinimumGcAge").unwrap_or(120.0);
    valid("imageMaximumGcAge", seconds("imageMaximumGcAge").is_none_or(|age| age == 0.0 || age > youngest))?;
    within("containerLogMaxSize", amount("containerLogMaxSize"), 10.0, 500.0)?;
    let logs = amount("containerLogMaxSize").unwrap_or(10.0) * integer("containerLogMaxFiles").unwrap_or(5.0);
    valid(
        "containerLogMaxSize",
        logs * 100.0 <= number(&pool["config"]["diskSizeGb"]).max(10) as f64 * 1024.0,
    )?;
    let sysctl = |name: &str| {
        name == "kernel.sem"
            || ["kernel.shm", "kernel.msg", "fs.mqueue.", "net."].iter().any(|p| name.starts_with(p))
    };
    valid("allowedUnsafeSysctls", list(&config["allowedUnsafeSysctls"]).iter().map(text).all(sysctl))?;

    let [shutdown, critical] = ["shutdownGracePeriodSeconds", "shutdownGracePeriodCriticalPodsSeconds"]
        .map(|key| config[key].as_i64());
    valid(
        "shutdownGracePeriodSeconds",
        shutdown.is_none_or(|s| [0, 30, 120].contains(&s) && pool["config"]["spot"] == true),
    )?;
    valid(
        "shutdownGracePeriodCriticalPodsSeconds",
        critical.is_none_or(|critical| Some(critical) < shutdown),
    )?;

    let oom = if minor(version) >= (1, 33) { "1.33.0-gke.1748000" } else { "1.32.4-gke.1132000" };
    let floors = [
        ("insecureKubeletReadonlyPortEnabled", "1.26.4-gke.500"),
        ("singleProcessOomKill", oom),
        ("topologyManager", "1.32.3-gke.1785000"),
        ("crashLoopBackOff", "1.35.0"),
        ("shutdownGracePeriodSeconds", "1.35.0-gke.1171000"),
    ];
    let is_set =
        |value: &Value| !value.is_null() && value.as_object().is_none_or(|fields| !fields.is_empty());
    floors
        .iter()
        .filter(|(key, _)| is_set(&config[key]))
        .try_for_each(|(key, oldest)| min_version(version, oldest, key))
}

/// Checks a new exclusion whose scope is narrower than `NO_UPGRADES`. `support_ends` is the first instant without support.
pub fn narrow_exclusion(
    cluster: &Cluster,
    exclusion: &Value,
    support_ends: Option<Timestamp>,
    now: Timestamp,
) -> CheckResult {
    if matches!(text(&exclusion["maintenanceExclusionOptions"]["scope"]), "" | "NO_UPGRADES") {
        return Ok(());
    }
    require(cluster.channel().is_some(), || {
        "Only NO_UPGRADES exclusions are allowed for a cluster without a release channel.".into()
    })?;
    let end = text(&exclusion["endTime"]).parse().unwrap_or(now);
    require(support_ends.is_none_or(|last| end < last), || {
        let (major, minor) = minor(cluster.version());
        format!("endTime needs to be before minor version {major}.{minor} end of life")
    })
}

pub fn exclusions(window: &Value) -> CheckResult {
    let all: Vec<&Value> =
        window["maintenanceExclusions"].as_object().into_iter().flat_map(|all| all.values()).collect();
    require(all.len() <= 20, || "A cluster can have at most 20 maintenance exclusions.".into())?;
    let hour = |value: &Value| text(value).parse::<Timestamp>().ok().map(|at| at.as_second() as f64 / 3600.0);
    let mut freezes = Vec::new();
    for exclusion in all {
        let options = &exclusion["maintenanceExclusionOptions"];
        let Some(span) = hour(&exclusion["startTime"]).zip(hour(&exclusion["endTime"])) else {
            require(options["endTimeBehavior"] == "UNTIL_END_OF_SUPPORT", || {
                "An exclusion needs a start and an end.".into()
            })?;
            continue;
        };
        require(span.0 < span.1, || "An exclusion must end after it starts.".into())?;
        if matches!(text(&options["scope"]), "" | "NO_UPGRADES") {
            freezes.push(span);
        }
    }
    require(freezes.len() <= 3, || "A cluster can have at most 3 NO_UPGRADES exclusions.".into())?;
    require(freezes.iter().all(|(from, to)| to - from <= 90.0 * 24.0), || {
        "A NO_UPGRADES exclusion cannot exceed 90 days.".into()
    })?;
    let open_hours = |from: f64| {
        let middles = (0..92 * 24).map(|hour| from + f64::from(hour) + 0.5);
        middles.filter(|at| !freezes.iter().any(|(start, end)| (start..end).contains(&at))).count()
    };
    require(freezes.iter().all(|(from, _)| open_hours(*from) >= 48), || {
        "At least 48 hours must be available for maintenance in 92 days.".into()
    })
}
