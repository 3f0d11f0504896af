//! No command: the dashboard. And `kube-token`, which the programs that it hands over to call.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::sync::Arc;

use serde_json::json;

use super::exit::{Done, Exit, Failure};
use super::output;
use super::setup::Setup;
use crate::connection::{Source, variable};
use crate::files::off_thread;
use crate::fleet::ResourceId;
use crate::fleet::past::{Past, Series};
use crate::tui::{self, ContextChoice, KubeAccess, Settings};

/// kubectl asks again after this. gcloud renews a token that has under 3¾ minutes left.
const TOKEN_LIFE: jiff::SignedDuration = jiff::SignedDuration::from_mins(3);

pub async fn run(setup: Arc<Setup>) -> Done {
    if setup.options.kubelets {
        return Err(Failure::usage(
            "--kubelets is for commands, such as `get pools`. In the dashboard, T asks the selection's nodes.",
        ));
    }
    let first = prepare(setup.clone(), setup.clone()).await?;
    if !io::stdout().is_terminal() {
        return Err(Failure::usage(
            "The dashboard needs a terminal. For a script, try `fleetglass get pools -o json`.",
        ));
    }
    let farewell = tui::run(first, async |context| switch(setup.clone(), context).await)
        .await
        .map_err(|error| Failure::failed(format!("The terminal failed: {error}.")))?;
    if !setup.options.is_demo() {
        for line in farewell {
            output::say(line);
        }
    }
    Ok(Exit::Done)
}

/// `None` goes back to what the dashboard was started with.
async fn switch(started: Arc<Setup>, context: Option<String>) -> Result<(Settings, Source), Failure> {
    let mut next = started.clone();
    if let Some(name) = context {
        next = off_thread(move || next.switched_to(name)).await?.into();
    }
    prepare(next, started).await
}

/// `started` is what the dashboard was opened with, which stays among the contexts to switch to.
async fn prepare(setup: Arc<Setup>, started: Arc<Setup>) -> Result<(Settings, Source), Failure> {
    let source = source(&setup).await?;
    off_thread(move || Ok((settings(&setup, &started, &source)?, source))).await
}

async fn source(setup: &Arc<Setup>) -> Result<Source, Failure> {
    let shared = setup.clone();
    if setup.is_saved() {
        return off_thread(move || shared.saved()).await.map(Source::Saved);
    }
    setup.live_source(off_thread(move || shared.scope()).await?).await
}

/// It reads files, and may run commands.
fn settings(setup: &Setup, started: &Setup, source: &Source) -> Result<Settings, Failure> {
    // What was asked for by flag must load. The config's sources load in the background.
    let loader = setup.loader()?;
    if !setup.options.against.is_empty() && setup.policy.sources.get().is_empty() {
        setup.policy.sources.set(loader.load().map_err(Failure::failed)?);
    }
    let is_remote = variable("SSH_CONNECTION").is_some() && variable("BROWSER").is_none();
    Ok(Settings {
        label: setup.label(),
        contexts: contexts(setup, started),
        preferences: setup.preferences.clone(),
        policy: setup.policy.clone(),
        checker: setup.checker.clone(),
        workloads: setup.dashboard_reach(),
        loader,
        drift: setup.config.drift.clone(),
        filter: setup.filter.clone(),
        filters: setup.saved_filters(),
        fixed_filters: setup.config.filters.keys().map(|name| name.to_lowercase()).collect(),
        extra_columns: setup.config.settings_columns.iter().map(|name| name.get_ref().clone()).collect(),
        memory: setup.memory(),
        records: setup.records(),
        past: if setup.options.demo && setup.options.demo_projects.is_none() {
            demo_past(setup)?
        } else {
            Past::default()
        },
        kube: KubeAccess { token_command: token_command(setup, source), server: setup.simulator_url() },
        has_browser: !is_remote && !setup.options.is_demo(),
        show_secrets: setup.options.show_secrets,
        export_folder: ".".into(),
        clock: setup.clock.clone(),
        most_rows_in_place: tui::MOST_ROWS_IN_PLACE,
    })
}

/// What a dashboard would have seen of the demo, had it been open.
fn demo_past(setup: &Setup) -> Result<Past, Failure> {
    let listed: BTreeMap<ResourceId, Vec<(i64, u32)>> =
        serde_saphyr::from_str(include_str!("../../assets/demo/past.yaml")).map_err(Failure::failed)?;
    let series = |(id, samples): (ResourceId, Vec<(i64, u32)>)| {
        let mut series = Series::default();
        for (minutes_ago, value) in samples {
            series.push(setup.clock.now() - jiff::SignedDuration::from_mins(minutes_ago), Some(value));
        }
        (id, series)
    };
    Ok(listed.into_iter().map(series).collect())
}

fn contexts(setup: &Setup, started: &Setup) -> Vec<ContextChoice> {
    if setup.is_saved() || setup.config.contexts.is_empty() {
        return Vec::new();
    }
    let is_plain = |setup: &Setup| setup.options.scope().is_empty() && setup.context_name().is_some();
    let named = setup.config.contexts.keys().filter_map(|name| {
        let context = setup.config.context(Some(name)).ok()?;
        let about = format!("{}{}", context.scope(), if context.read_only { " · read-only" } else { "" });
        Some(ContextChoice {
            name: Some(name.clone()),
            about,
            is_current: is_plain(setup) && setup.context_name() == Some(name.as_str()),
        })
    });
    let about = started.scope().map(|scope| scope.to_string()).unwrap_or_default();
    named
        .chain((!is_plain(started)).then(|| ContextChoice {
            name: None,
            about,
            is_current: !is_plain(setup),
        }))
        .collect()
}

/// It names everything that decides the identity, since the config may change meanwhile and the folder may differ.
fn token_command(setup: &Setup, source: &Source) -> Vec<String> {
    if matches!(source, Source::Live { connection, .. } if connection.signs_own_tokens()) {
        return vec!["gke-gcloud-auth-plugin".into(), "--use_application_default_credentials".into()];
    }
    let Ok(program) = std::env::current_exe() else { return Vec::new() };
    let config = setup.config.path().and_then(|path| std::path::absolute(path).ok());
    let flags = [
        setup.options.is_demo().then(|| "--demo".into()),
        config.map(|path| format!("--config={}", path.display())),
        setup.context_name().map(|name| format!("--context={name}")),
        setup.options.endpoint.as_ref().map(|url| format!("--endpoint={url}")),
        setup.impersonated().map(|account| format!("--impersonate-service-account={account}")),
        setup.options.billing_project.as_ref().map(|project| format!("--billing-project={project}")),
    ];
    [program.display().to_string(), "kube-token".into()]
        .into_iter()
        .chain(flags.into_iter().flatten())
        .collect()
}

/// Kubernetes' protocol for credential plugins.
pub async fn kube_token(setup: &Setup) -> Done {
    if io::stdout().is_terminal() {
        return Err(Failure::usage(
            "kube-token is for kubectl to call. It doesn't print a token to a terminal.",
        ));
    }
    let token = setup.connection().await?.token().await?;
    let status =
        json!({"token": token, "expirationTimestamp": format!("{:.0}", setup.clock.now() + TOKEN_LIFE)});
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": status});
    output::print(&format!("{credential}\n")).map(|()| Exit::Done)
}
