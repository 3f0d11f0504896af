//! This module runs a child in its own process group, so that the child and everything it starts can be killed together.

use std::io;
use std::process::{Child, Command};

/// A `ProcessGroup` is killed when it is dropped, and also when fleetglass exits without dropping it, such as on
/// Ctrl-C or another signal. On Windows there is no group, and the caller kills only the child.
pub struct ProcessGroup {
    /// This shell leads the group. It is absent on a system that has no `/bin/sh`.
    watchdog: Option<Child>,
    /// This is `None` once the group has been detached.
    id: Option<u32>,
}

impl ProcessGroup {
    /// Starts `command` in a new group.
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        let mut group = Self::prepare(command);
        let child = command.spawn()?;
        group.id.get_or_insert(child.id());
        Ok((child, group))
    }

    /// Starts a tokio `command` in a new group.
    pub fn spawn_async(command: &mut tokio::process::Command) -> io::Result<(tokio::process::Child, Self)> {
        let mut group = Self::prepare(command.as_std_mut());
        let child = command.spawn()?;
        group.id = group.id.or(child.id());
        Ok((child, group))
    }

    #[cfg_attr(not(unix), expect(unused_variables))]
    fn prepare(command: &mut Command) -> Self {
        let watchdog = start_watchdog();
        let id = watchdog.as_ref().map(Child::id);
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(command, id.map_or(0, u32::cast_signed));
        Self { watchdog, id }
    }

    /// Gives up the group without killing it, so that processes the child started, such as an agent, keep running.
    pub fn detach(mut self) {
        self.id = None;
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        #[cfg(unix)]
        if let Some(group) = self.id.and_then(|id| rustix::process::Pid::from_raw(id.cast_signed())) {
            rustix::process::kill_process_group(group, rustix::process::Signal::KILL).ok();
        }
        if let Some(watchdog) = &mut self.watchdog {
            watchdog.kill().and_then(|()| watchdog.wait()).ok();
        }
    }
}

/// A terminal's signals don't reach another process group, and no handler can catch SIGKILL. So a shell in
/// the group waits for its standard input to close, which happens however fleetglass exits.
#[cfg(unix)]
fn start_watchdog() -> Option<Child> {
    use std::os::unix::process::CommandExt;
    use std::process::Stdio;

    // SIGTERM comes first, so that Terraform can release a lock on its state.
    const SCRIPT: &str = "trap '' HUP TERM TTIN TTOU; read -r line; kill -s TERM 0; sleep 2; kill -s KILL 0";
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", SCRIPT]).env_clear().env("PATH", "/usr/bin:/bin").current_dir("/").process_group(0);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()
}

#[cfg(not(unix))]
fn start_watchdog() -> Option<Child> {
    None
}
