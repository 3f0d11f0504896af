//! This module starts a shell that keeps the dashboard's KUBECONFIG even if its startup files set another.
//! Otherwise kubectl in that shell would act on a different cluster than the selected one.

use std::path::Path;
use std::{env, fs, io};

use tokio::process::Command;

const EXPORT: &str = "export KUBECONFIG=\"$FLEETGLASS_KUBECONFIG\"\n";

/// zsh has no option for a startup file. This `.zshenv` runs the user's own, and sets KUBECONFIG at the first prompt.
const ZSHENV: &str = r#"
if [[ -n $FLEETGLASS_STARTUP ]]; then ZDOTDIR=$FLEETGLASS_STARTUP; else unset ZDOTDIR; fi
[[ -f ${ZDOTDIR:-$HOME}/.zshenv ]] && source "${ZDOTDIR:-$HOME}/.zshenv"
_fleetglass() {
  export KUBECONFIG="$FLEETGLASS_KUBECONFIG"
  precmd_functions=(${precmd_functions:#_fleetglass})
}
precmd_functions+=(_fleetglass)
"#;

/// A `Shell` is a kind of shell whose startup this module can hook into.
#[derive(Clone, Copy, Debug)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
    Posix,
}

impl Shell {
    pub fn detect(program: &str) -> Option<Self> {
        Some(match Path::new(program).file_name()?.to_str()? {
            "bash" => Self::Bash,
            "zsh" => Self::Zsh,
            "fish" => Self::Fish,
            "sh" | "dash" | "ash" | "ksh" => Self::Posix,
            _ => return None,
        })
    }

    /// Writes any startup file into `folder`, and has `command` use it.
    pub fn prepare(self, command: &mut Command, folder: &Path) -> io::Result<()> {
        let (startup, own) = (folder.join("startup"), |name| env::var_os(name).unwrap_or_default());
        match self {
            Self::Bash => {
                fs::write(&startup, format!("[ -f ~/.bashrc ] && . ~/.bashrc\n{EXPORT}"))?;
                command.arg("--rcfile").arg(startup)
            }
            Self::Zsh => {
                fs::write(folder.join(".zshenv"), ZSHENV)?;
                command.env("FLEETGLASS_STARTUP", own("ZDOTDIR")).env("ZDOTDIR", folder)
            }
            Self::Fish => command.args(["--init-command", "set -gx KUBECONFIG $FLEETGLASS_KUBECONFIG"]),
            Self::Posix => {
                fs::write(
                    &startup,
                    format!("ENV=$FLEETGLASS_STARTUP\n[ -f \"$ENV\" ] && . \"$ENV\"\n{EXPORT}"),
                )?;
                command.env("FLEETGLASS_STARTUP", own("ENV")).env("ENV", startup)
            }
        };
        Ok(())
    }
}
