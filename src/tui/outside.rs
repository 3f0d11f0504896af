//! The dashboard's work on this machine: exports, the browser, and what it remembers. All of it blocks.

use std::io::Write;
use std::path::Path;
use std::process::Stdio;
use std::sync::mpsc;
use std::thread::JoinHandle;

use tokio::sync::mpsc::UnboundedSender;

use super::Event;
use crate::config::{Memory, Remembered};

pub type Edit = Box<dyn FnOnce(&mut Remembered) + Send>;

/// Terminals drop a longer text without a word.
const LONGEST_COPY: usize = 70_000;

/// Writes a new file in `folder`. One that is there already is left alone.
pub fn export(folder: &Path, name: &str, contents: Result<String, String>, copies: bool) -> Event {
    let path = std::path::absolute(folder.join(name)).unwrap_or(name.into());
    let write = |contents: &String| {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(contents.as_bytes())?;
        Ok::<_, std::io::Error>(file.persist_noclobber(&path)?)
    };
    let contents = match contents {
        Ok(contents) => contents,
        Err(why) => return Event::Notice(why),
    };
    let written = write(&contents)
        .map(|_| path.clone())
        .map_err(|error| format!("Can't write {}: {}.", path.display(), error.kind()));
    Event::Exported(written, Some(contents).filter(|contents| copies && contents.len() <= LONGEST_COPY))
}

/// Returns whether a browser took it. Neither it nor its launcher gets the terminal.
pub fn browse(url: &str) -> bool {
    let own = std::env::var("BROWSER")
        .ok()
        .filter(|name| !name.is_empty())
        .map(|name| open::with_command(url, name));
    own.into_iter().chain(open::commands(url)).any(|mut command| {
        let status = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
        status.is_ok_and(|status| status.success())
    })
}

/// Applies edits to the file in their order, and ends when their sender is dropped. Trouble is told once.
pub fn remember(memory: Memory, events: UnboundedSender<Event>) -> (mpsc::Sender<Edit>, JoinHandle<()>) {
    let (sender, edits) = mpsc::channel::<Edit>();
    let work = move || {
        let mut told = None;
        while let Ok(first) = edits.recv() {
            let all = [first].into_iter().chain(edits.try_iter()).collect::<Vec<_>>();
            let failure = memory.update(|remembered| all.into_iter().for_each(|edit| edit(remembered))).err();
            if let Some(why) = failure.clone().filter(|_| told.is_none()) {
                events
                    .send(Event::Notice(format!(
                        "Views, columns and saved filters won't be remembered. {why}"
                    )))
                    .ok();
            }
            told = failure;
        }
    };
    (sender, std::thread::spawn(work))
}
