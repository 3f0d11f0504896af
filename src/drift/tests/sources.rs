//! These tests cover loading declared state from files, globs, kustomizations and buckets.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::*;

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

fn load_from(folder: &Path, paths: &[&str]) -> Result<Sources, SourceError> {
    let paths: Vec<PathBuf> = paths.iter().map(|path| folder.join(path)).collect();
    Loader { paths, ..Loader::default() }.load()
}

fn unread(sources: &Sources) -> String {
    crate::text::join(&sources.unreadable, "\n")
}

#[test]
fn a_file_that_cannot_be_understood_is_an_error_when_named_and_a_gap_in_a_folder() {
    let good = state(json!({}), json!({}));
    let long_line = format!("[[rule]]\nname = 'x'\nrequire = ['{}']", "y".repeat(200_000));
    for (name, text, cause) in [
        (
            "a.tfstate",
            r#"{"serial": 1, "encrypted_data": "AA==", "encryption_version": "v0"}"#,
            "tofu state pull",
        ),
        ("a.json", r#"{"version": "ENC[x]", "lineage": "ENC[y]", "sops": {"mac": "z"}}"#, "sops decrypt"),
        ("a.yaml", "kind: ENC[x]\nspec: {location: 'ENC[y]'}\nsops: {mac: z}", "sops decrypt"),
        ("a.tfstate", &good[..good.len() - 9], "cut short"),
        ("a.tfstate", "version https://git-lfs.example.com/spec/v1", "is not one"),
        ("a.yaml", "kind: ContainerCluster\nmetadata: {name: d}\nspec:\n  location: ${WHERE}", "template"),
        ("a.toml", &long_line, "require takes comparisons"),
    ] {
        let folder = folder(&[("good.tfstate", &good), (name, text)]);
        let error = load_from(folder.path(), &["good.tfstate", name]).unwrap_err().to_string();
        let sources = load_from(folder.path(), &["."]).unwrap();
        for message in [error, unread(&sources)] {
            assert!(
                message.contains(name) && message.contains(cause) && message.len() < 1000,
                "{message:.1000}"
            );
        }
        assert_eq!((sources.declared.is_empty(), sources.unreadable.len()), (false, 1));
    }
}

#[test]
fn an_empty_state_is_passed_over_unless_it_is_all_there_is() {
    let folder = folder(&[
        ("good.tfstate", &state(json!({}), json!({}))),
        ("moved.tfstate", ""),
        ("bare.tfstate", r#"{"version": 4, "lineage": "x", "resources": []}"#),
        (".terraform/terraform.tfstate", r#"{"version": 3, "backend": {"type": "gcs"}}"#),
        ("secret.yaml", "kind: Secret\ndata: {a: 'ENC[x]'}\nsops: {mac: z}"),
        ("chart.yaml", "{{ unrelated }"),
    ]);
    for paths in [&["."][..], &["**/*.tfstate"], &["moved.tfstate", "bare.tfstate", "good.tfstate"]] {
        assert_eq!(unread(&load_from(folder.path(), paths).unwrap()), "");
    }
    for path in ["moved.tfstate", "bare.tfstate"] {
        assert!(
            load_from(folder.path(), &[path]).unwrap_err().to_string().contains("declares no GKE cluster")
        );
    }
}

#[cfg(unix)]
#[test]
fn a_glob_follows_links_and_reads_each_file_once_however_they_loop() {
    let folder = folder(&[("elsewhere/deep/a.tfstate", &state(json!({}), json!({}))), ("infra/readme", "")]);
    for (link, target) in
        [("one", "."), ("two", "."), ("out", "../elsewhere"), ("again", "../elsewhere"), ("gone", "nothing")]
    {
        std::os::unix::fs::symlink(target, folder.path().join("infra").join(link)).unwrap();
    }
    let once = load_from(folder.path(), &["elsewhere"]).unwrap().declared.len();
    for pattern in ["infra/**/*.tfstate", "infra/**/deep/**/*.tfstate", "*/**/a.tfstate"] {
        let sources = load_from(folder.path(), &[pattern]).unwrap();
        assert_eq!((sources.declared.len(), unread(&sources)), (once, String::new()), "{pattern}");
    }
}

const PATCH: &str = "kind: ContainerNodePool\nmetadata: {name: web}\nspec: {nodeCount: 4}";

/// Returns the drift rows and unreadable sources for `files` plus a base that declares 1 node per zone for `web`, which has 4.
async fn kustomized(files: &[(&str, &str)], path: &str) -> (String, String) {
    let base = manifests(json!({}), json!({"nodeCount": 1}));
    let own = [("base/gke.yaml", base.as_str()), ("base/kustomization.yaml", "resources: [gke.yaml]")];
    let folder = folder(&[&own, files].concat());
    let sources = Arc::new(load_from(folder.path(), &[path]).unwrap());
    let snapshot = live(json!({}), json!({})).await.snapshot().await;
    (rows(&Drift::new(&snapshot, &sources, &Default::default())).join("|"), unread(&sources))
}

#[tokio::test]
async fn an_overlay_is_compared_as_kustomize_would_build_it() {
    let inline = format!("patches: [{{patch: {PATCH:?}}}]");
    let steps = "patches:\n- target: {kind: ContainerNodePool, name: 'we.*'}\n  \
        patch: |\n    - {op: replace, path: /spec/nodeCount, value: 4}";
    let delete =
        "patches:\n- patch: |\n    $patch: delete\n    kind: ContainerNodePool\n    metadata: {name: web}";
    for (overlay, expected) in [
        ("", "changed c/web nodeCount"),
        ("patches: [{path: size.txt}]", ""),
        ("patchesStrategicMerge: [size.txt]", ""),
        ("components: [../part]", ""),
        (&inline, ""),
        (steps, ""),
        (delete, "unmanaged c/web"),
        ("namePrefix: new-", "missing new-c|unmanaged c"),
        ("patches: [{path: size.txt}]\ncommonLabels: {env: prod}", "changed c resourceLabels.env"),
    ] {
        let overlay = format!("resources: [../base]\n{overlay}");
        let part = format!("kind: Component\n{inline}");
        let mut files = vec![("prod/kustomization.yaml", overlay.as_str()), ("prod/size.txt", PATCH)];
        files.push(("part/kustomization.yaml", &part));
        for path in [".", "prod"] {
            assert_eq!(kustomized(&files, path).await, (expected.into(), String::new()), "{overlay}");
        }
    }
}

#[tokio::test]
async fn an_overlay_that_cannot_be_built_is_a_gap_and_its_base_is_not_compared_in_its_place() {
    for (overlay, cause) in [
        ("resources: [../base]\nreplacements: [{path: r.yaml}]", "replacements"),
        ("resources: [../base]\npatches: [{path: gone.yaml}]", "gone.yaml"),
        ("resources: [../base, 'https://example.com/more']", "remote"),
        ("resources: [../base, .]", "includes itself"),
        ("resources: [../base]\npatches: [{patch: '[]', target: {labelSelector: a=b}}]", "selectors"),
    ] {
        let (rows, unread) = kustomized(&[("prod/kustomization.yaml", overlay)], ".").await;
        assert!(rows == "unknown ?" && unread.contains(cause), "{rows}: {unread}");
    }
}

#[tokio::test]
async fn a_loose_patch_joins_the_manifest_that_it_names_unless_another_contradicts_it() {
    assert_eq!(kustomized(&[("size.yaml", PATCH)], ".").await, Default::default());
    let (_, unread) = kustomized(&[("a.yaml", PATCH), ("b.yaml", &PATCH.replace('4', "5"))], ".").await;
    assert!(unread.contains("a.yaml") && unread.contains("kustomize build"), "{unread}");
}

#[tokio::test]
async fn a_state_in_a_bucket_is_looked_at_twice_a_minute_and_its_change_or_loss_is_noticed() {
    let rig = crate::testing::Rig::project(json!({})).await;
    let storage = rig.storage();
    let loader = Loader {
        paths: vec!["gs://team/tf".into()],
        remote: Some(RemoteSources::new(storage.clone())),
        ..Loader::default()
    };
    let test = move || {
        let add = |name: &str| {
            let url = format!("gs://team/tf/{name}.tfstate").parse().unwrap();
            storage.write(&url, "{}".into(), Default::default()).unwrap().unwrap()
        };
        add("default");
        let first = loader.fingerprint();
        add("prod");
        assert!(loader.fingerprint() == first);
        rig.advance(30);
        let second = loader.fingerprint();
        rig.advance(30);
        assert!(second != first && loader.fingerprint() == second);
        rig.set_faults("p", json!({"faults": [{"kind": "denied", "on": "objects"}]}));
        rig.advance(30);
        assert!(loader.fingerprint() != second && loader.load().is_err());
    };
    crate::files::off_thread(test).await
}
