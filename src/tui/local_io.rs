//! This module does the dashboard's blocking work on this machine: writing exports, opening the browser and saving its state.

use std::io::{self, Write};
use std::path::Path;
use std::process::Stdio;
use std::sync::mpsc;
use std::thread::JoinHandle;

use tokio::sync::mpsc::UnboundedSender;

use super::event::{Event, ExportWriteError, StateEdit};
use crate::config::DashboardStateFile;
use crate::report::formats::SerializeError;

/// Terminals silently ignore a request to copy more than this.
const MAX_CLIPBOARD_BYTES: usize = 70_000;

/// Writes a new file in `folder`. An existing file is never overwritten.
pub fn export(folder: &Path, name: &str, contents: Result<String, SerializeError>, also_copy: bool) -> Event {
    let contents = match contents {
        Ok(contents) => contents,
        Err(why) => return Event::Notice(why.to_string()),
    };
    let path = std::path::absolute(folder.join(name)).unwrap_or(name.into());
    let file = match write_new(folder, &path, &contents) {
        Ok(()) => Ok(path),
        Err(error) => Err(ExportWriteError { path, cause: error.kind() }),
    };
    let is_copied = also_copy && contents.len() <= MAX_CLIPBOARD_BYTES;
    Event::Exported { file, to_copy: is_copied.then_some(contents) }
}

fn write_new(folder: &Path, path: &Path, contents: &str) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(contents.as_bytes())?;
    file.persist_noclobber(path)?;
    Ok(())
}

/// Opens a URL, and returns true if a browser accepted it. Neither the browser nor its launcher gets the terminal.
pub fn open_url(url: &str) -> bool {
    let configured = std::env::var("BROWSER")
        .ok()
        .filter(|name| !name.is_empty())
        .map(|name| open::with_command(url, name));
    configured.into_iter().chain(open::commands(url)).any(|mut command| {
        let status = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
        status.is_ok_and(|status| status.success())
    })
}

/// Starts a thread that applies edits to the state file in order, until their sender is dropped. It reports only the first
/// of consecutive failures.
pub fn spawn_state_writer(
    state_file: DashboardStateFile,
    events: UnboundedSender<Event>,
) -> (mpsc::Sender<StateEdit>, JoinHandle<()>) {
    let (sender, edits) = mpsc::channel::<StateEdit>();
    let work = move || {
        let mut is_failing = false;
        while let Ok(first) = edits.recv() {
            let waiting: Vec<StateEdit> = [first].into_iter().chain(edits.try_iter()).collect();
            let saved = state_file.update(|state| {
                for edit in waiting {
                    edit(state);
                }
            });
            if !is_failing && let Err(why) = &saved {
                let notice = format!("Views, columns and saved filters won't be remembered. {why}");
                events.send(Event::Notice(notice)).ok();
            }
            is_failing = saved.is_err();
        }
    };
    (sender, std::thread::spawn(work))
}
