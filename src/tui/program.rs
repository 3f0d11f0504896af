//! Another program that gets the terminal for a while: k9s, a shell, or a command of the user's.

use std::io::{self, Write};
use std::process::ExitStatus;

use serde_json::json;
use tempfile::TempDir;

use crate::config::UserCommand;
use crate::fleet::{Cluster, Resource, ResourceId};
use crate::text;

const PLACEHOLDERS: [&str; 5] = ["id", "project", "location", "cluster", "pool"];

/// How kubectl is to reach a cluster.
#[derive(Clone, Debug, Default)]
pub struct KubeAccess {
    /// Prints a token for the identity that the dashboard has. So no token is ever on disk, and none runs out.
    pub token_command: Vec<String>,
    /// In place of the cluster's own address, which in the demo is made up.
    pub server: Option<String>,
}

pub struct Program {
    pub name: String,
    pub target: ResourceId,
    words: Vec<String>,
    variables: Vec<(String, String)>,
    kubeconfig: Option<String>,
    /// Printed before it starts.
    greeting: String,
    /// Its output stays up until Enter is pressed. So does any program's that fails.
    pauses: bool,
    /// A shell's status is only that of whatever was last typed in it.
    can_fail: bool,
}

/// The ids hold only letters, digits and `-_.:`, so they are safe even inside a script.
fn values(id: &ResourceId) -> [(&'static str, Option<String>); 5] {
    let segments = id.segments();
    std::array::from_fn(|i| {
        (
            PLACEHOLDERS[i],
            if i == 0 { Some(id.to_string()) } else { segments.get(i - 1).map(|part| (*part).into()) },
        )
    })
}

/// Other braces are left alone, since kubectl's and jq's arguments have them.
pub fn check(words: &[String]) -> Result<(), String> {
    let names = words
        .iter()
        .flat_map(|word| word.split('{').skip(1))
        .filter_map(|rest| Some(rest.split_once('}')?.0));
    let is_misspelt = |name: &&str| {
        !PLACEHOLDERS.contains(name)
            && PLACEHOLDERS[1..].iter().any(|known| strsim::damerau_levenshtein(name, known) == 1)
    };
    match names.into_iter().find(is_misspelt) {
        _ if words.is_empty() => Err("run needs a program.".into()),
        Some(name) => {
            Err(format!("{{{name}}} stands for nothing.{}", text::did_you_mean(name, PLACEHOLDERS)))
        }
        None => Ok(()),
    }
}

/// As gcloud chooses: the IP endpoint unless that is off, and then the DNS one, whose certificate is a public one.
fn kubeconfig(cluster: &Cluster, access: &KubeAccess) -> Result<String, String> {
    let (document, id) = (&cluster.document, &cluster.id);
    let has_only_a_name = |name: &&str| {
        document.switch("controlPlaneEndpointsConfig.ipEndpointsConfig.enabled") == Some(false)
            || document.text("endpoint").is_none_or(|endpoint| endpoint == *name)
    };
    let named = document.text("endpoint").filter(|endpoint| endpoint.ends_with(".gke.goog"));
    let by_name = document
        .text("controlPlaneEndpointsConfig.dnsEndpointConfig.endpoint")
        .filter(has_only_a_name)
        .or(named);
    let server = match (&access.server, by_name, document.text("endpoint")) {
        (Some(url), ..) => json!({"server": url}),
        (_, Some(host), _) => json!({"server": format!("https://{host}")}),
        (.., Some(host)) => {
            json!({"server": format!("https://{host}"), "certificate-authority-data": document.text("masterAuth.clusterCaCertificate")})
        }
        _ => return Err(format!("{} has no endpoint yet.", id.name)),
    };
    let name = format!("gke_{}_{}_{}", id.project, id.location, id.name);
    let (command, args) =
        access.token_command.split_first().ok_or("fleetglass can't tell where it is installed.")?;
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": command, "args": args, "interactiveMode": "Never"});
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": name,
        "clusters": [{"name": name, "cluster": server}],
        "users": [{"name": name, "user": {"exec": exec}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    });
    Ok(format!("{config:#}\n"))
}

impl Program {
    fn new(
        name: &str,
        words: Vec<String>,
        resource: &Resource,
        access: Option<&KubeAccess>,
    ) -> Result<Self, String> {
        // The user's token goes to this address, so it must be one that Google has just given.
        if access.is_some() && (resource.project.saved || resource.is_stale()) {
            return Err(format!(
                "{name} needs the cluster's address from GKE, and this row is {}.",
                if resource.project.saved { "from a file" } else { "stale" }
            ));
        }
        let variable = |(name, value): (&str, Option<String>)| {
            (format!("FLEETGLASS_{}", name.to_uppercase()), value.unwrap_or_default())
        };
        Ok(Self {
            name: name.into(),
            target: resource.id(),
            greeting: format!("$ {}", text::command_line(&words)),
            words,
            variables: values(&resource.id()).map(variable).into(),
            kubeconfig: access.map(|access| kubeconfig(&resource.cluster, access)).transpose()?,
            pauses: false,
            can_fail: true,
        })
    }

    pub fn k9s(resource: &Resource, access: &KubeAccess, read_only: bool) -> Result<Self, String> {
        let words = ["k9s"].into_iter().chain(read_only.then_some("--readonly"));
        Self::new("k9s", words.map(String::from).collect(), resource, Some(access))
    }

    pub fn shell(resource: &Resource, access: &KubeAccess, read_only: bool) -> Result<Self, String> {
        let (variable, usual) = if cfg!(windows) { ("COMSPEC", "cmd") } else { ("SHELL", "/bin/sh") };
        let shell = std::env::var(variable).ok().filter(|shell| !shell.is_empty()).unwrap_or(usual.into());
        let caution = if read_only { " Read-only mode does not reach in here." } else { "" };
        Ok(Self {
            greeting: format!(
                "This shell gets a temporary KUBECONFIG for {}. `exit` goes back.{caution}\n\
                 If its startup files set KUBECONFIG, they win: set it back to $FLEETGLASS_KUBECONFIG.",
                resource.cluster.id
            ),
            can_fail: false,
            ..Self::new("The shell", vec![shell], resource, Some(access))?
        })
    }

    pub fn custom(command: &UserCommand, resource: &Resource, access: &KubeAccess) -> Result<Self, String> {
        let mut words = command.run.get_ref().clone();
        for (name, value) in values(&resource.id()) {
            let mark = format!("{{{name}}}");
            for word in words.iter_mut().filter(|word| word.contains(&mark)) {
                *word = word.replace(
                    &mark,
                    value.as_ref().ok_or(format!("{} is run on a pool. Select one.", command.name))?,
                );
            }
        }
        Ok(Self {
            pauses: !command.interactive,
            ..Self::new(&command.name, words, resource, command.kubeconfig.then_some(access))?
        })
    }

    pub fn command_line(&self) -> String {
        text::command_line(&self.words)
    }

    async fn status(&self) -> io::Result<ExitStatus> {
        let mut command = tokio::process::Command::new(&self.words[0]);
        command.args(&self.words[1..]).envs(self.variables.iter().cloned()).kill_on_drop(true);
        // It goes when this ends, however it ends.
        let folder =
            self.kubeconfig.as_ref().map(|_| TempDir::with_prefix("fleetglass-kube-")).transpose()?;
        if let Some((folder, contents)) = folder.as_ref().zip(self.kubeconfig.as_ref()) {
            let path = folder.path().join("config");
            crate::private::file().open(&path)?.write_all(contents.as_bytes())?;
            command.env("KUBECONFIG", &path).env("FLEETGLASS_KUBECONFIG", &path);
        }
        writeln!(io::stdout(), "{}", self.greeting)?;
        command.status().await
    }

    /// The terminal must be the user's again first. Gives what to say if it went wrong.
    pub async fn run(self) -> Option<String> {
        let status = match self.status().await {
            Ok(status) => status,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Some(format!("{} is not installed, or not on the PATH.", self.words[0]));
            }
            Err(error) => return Some(format!("{} would not start: {error}.", self.name)),
        };
        let has_failed = self.can_fail && !status.success();
        if self.pauses || has_failed {
            write!(io::stdout(), "\nEnter goes back to fleetglass. ")
                .and_then(|()| io::stdout().flush())
                .ok();
            tokio::task::spawn_blocking(|| io::stdin().read_line(&mut String::new())).await.ok();
        }
        has_failed.then(|| format!("{} failed ({status}).", self.name))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::fleet::Size;

    fn server(endpoint: Value, by_address: Value) -> Value {
        let document = json!({
            "name": "c", "location": "us-east1", "endpoint": endpoint, "masterAuth": {"clusterCaCertificate": "Q0E="},
            "controlPlaneEndpointsConfig": {"dnsEndpointConfig": {"endpoint": "c.gke.goog"}, "ipEndpointsConfig": by_address},
        });
        let cluster = Cluster::new("p".parse().unwrap(), &document, |_| Size::Unknown).unwrap();
        let access = KubeAccess { token_command: vec!["token".into()], server: None };
        kubeconfig(&cluster, &access).unwrap().parse::<Value>().unwrap()["clusters"][0]["cluster"].take()
    }

    #[test]
    fn only_an_ip_endpoint_is_pinned_to_the_clusters_own_authority() {
        let by_name = json!({"server": "https://c.gke.goog"});
        assert_eq!(server(json!("c.gke.goog"), json!({})), by_name);
        assert_eq!(server(Value::Null, json!({})), by_name);
        assert_eq!(server(json!("192.0.2.1"), json!({"enabled": false})), by_name);
        assert_eq!(
            server(json!("192.0.2.1"), json!({"enabled": true})),
            json!({"server": "https://192.0.2.1", "certificate-authority-data": "Q0E="})
        );
    }
}
