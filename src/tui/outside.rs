//! The dashboard's work on this machine: exports, the browser, and what it remembers. All of it blocks.

use std::io::{self, Write};
use std::path::Path;
use std::process::Stdio;
use std::sync::mpsc;
use std::thread::JoinHandle;

use tokio::sync::mpsc::UnboundedSender;

use super::event::{Edit, Event, NotSaved};
use crate::config::Memory;
use crate::report::formats::Unwritable;

/// Terminals drop a longer text without a word.
const LONGEST_COPY: usize = 70_000;

/// Writes a new file in `folder`. One that is there already is left alone.
pub fn export(folder: &Path, name: &str, contents: Result<String, Unwritable>, copies: bool) -> Event {
    let contents = match contents {
        Ok(contents) => contents,
        Err(why) => return Event::Notice(why.to_string()),
    };
    let path = std::path::absolute(folder.join(name)).unwrap_or(name.into());
    let file = match write_new(folder, &path, &contents) {
        Ok(()) => Ok(path),
        Err(error) => Err(NotSaved { path, cause: error.kind() }),
    };
    let is_copied = copies && contents.len() <= LONGEST_COPY;
    Event::Exported { file, to_copy: is_copied.then_some(contents) }
}

fn write_new(folder: &Path, path: &Path, contents: &str) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(contents.as_bytes())?;
    file.persist_noclobber(path)?;
    Ok(())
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
        let mut is_failing = false;
        while let Ok(first) = edits.recv() {
            let waiting: Vec<Edit> = [first].into_iter().chain(edits.try_iter()).collect();
            let saved = memory.update(|remembered| {
                for edit in waiting {
                    edit(remembered);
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
