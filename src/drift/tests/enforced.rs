//! These tests cover the changes that Config Connector will enforce.

use super::*;

const OLD: &str = "1.34.9-gke.1655001";

fn autoscaled() -> Value {
    json!({"autoscaling": {"enabled": true, "minNodeCount": 1, "maxNodeCount": 9}})
}

/// Formats each row other than `expected` ones as its harm (or else its kind) and its field.
fn verdicts(drift: &Drift) -> String {
    let verdict = |d: &Arc<Difference>| {
        let headline = d.harm.map_or(d.kind.to_string(), |harm| harm.to_string());
        format!("{headline} {}", d.field.as_deref().unwrap_or_default())
    };
    crate::text::join(drift.differences.iter().filter(|d| d.kind != Kind::Expected).map(verdict), "|")
}

#[tokio::test]
async fn a_manifest_is_excused_by_neither_the_autoscaler_nor_auto_upgrade() {
    let rig = live(json!({}), autoscaled()).await;
    for (spec, expected) in [
        (json!({"nodeCount": 2}), "SHRINK nodeCount"),
        (json!({"nodeCount": 6}), "changed nodeCount"),
        (json!({"version": OLD}), "DOWNGRADE version"),
        (json!({"version": "1.36"}), "changed version"),
        (json!({"autoscaling": {"minNodeCount": 1, "maxNodeCount": 3}}), "SHRINK autoscaling.maxNodeCount"),
        (json!({"nodeLocations": ["us-east1-b"]}), "SHRINK locations"),
        (json!({"nodeCount": 4, "version": "1.35"}), ""),
        (json!({"initialNodeCount": 1, "autoscaling": {"minNodeCount": 1, "maxNodeCount": 9}}), ""),
    ] {
        assert_eq!(verdicts(&*against(&rig, &manifests(json!({}), spec.clone())).await), expected, "{spec}");
    }
    assert_eq!(found(&rig, &manifests(json!({"minMasterVersion": OLD}), json!({}))).await, "");
    assert_eq!(found(&rig, &state(json!({}), json!({"node_count": 2, "version": OLD}))).await, "");
}

#[tokio::test]
async fn no_ignore_rule_hides_a_manifest_that_shrinks_and_the_remedy_is_to_drop_the_count() {
    let snapshot = live(json!({}), autoscaled()).await.snapshot().await;
    let config = Config::parse("[[drift.ignore]]\npath = 'nodeCount'\nreason = 'x'").unwrap();
    let sources = load(&manifests(json!({}), json!({"nodeCount": 2}))).unwrap();
    let drift = Drift::new(&snapshot, &sources, &config.drift);
    assert_eq!(verdicts(&drift), "SHRINK nodeCount");
    assert_eq!(drift.differences[0].restore, None);
    assert_eq!(drift.differences[0].amendment(&snapshot).unwrap().lines, ["spec:", "  # remove nodeCount"]);
}

#[tokio::test]
async fn a_count_that_config_connector_only_copied_into_an_object_is_not_enforced() {
    let rig = live(json!({}), autoscaled()).await;
    let owned_by = |manager: &str| json!({"managedFields": [{"manager": manager, "fieldsV1": {"f:spec": {"f:nodeCount": {}}}}]});
    let applied = |spec: Value| json!({"annotations": {"kubectl.kubernetes.io/last-applied-configuration": json!({"spec": spec}).to_string()}});
    for (more, expected) in [
        (owned_by("cnrm-controller-manager"), ""),
        (owned_by("kubectl"), "SHRINK nodeCount"),
        (applied(json!({})), ""),
        (applied(json!({"nodeCount": 2})), "SHRINK nodeCount"),
        (json!({}), "unknown nodeCount"),
        // A hand-written file has no uid, and all its fields are applied.
        (json!({"uid": null}), "SHRINK nodeCount"),
    ] {
        let mut metadata =
            json!({"uid": "1", "annotations": {"cnrm.cloud.google.com/state-into-spec": "merge"}});
        json_patch::merge(&mut metadata, &more);
        let all = manifests(json!({}), json!({"nodeCount": 2}));
        let (others, web) = all.rsplit_once('\n').unwrap();
        let mut web: Value = web.parse().unwrap();
        json_patch::merge(&mut web["metadata"], &metadata);
        assert_eq!(verdicts(&*against(&rig, &format!("{others}\n{web}")).await), expected, "{more}");
    }
}

#[tokio::test]
async fn a_manifests_count_is_unknown_while_the_size_cannot_be_read() {
    let rig = live(json!({}), autoscaled()).await;
    rig.set_faults("p", json!({"faults": [{"kind": "denied", "on": "groups"}]}));
    assert_eq!(found(&rig, &manifests(json!({}), json!({"nodeCount": 2}))).await, "unknown c/web nodeCount");
}
