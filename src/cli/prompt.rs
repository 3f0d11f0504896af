//! Asking at the terminal.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::time::Duration;

use crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste};
use crossterm::{execute, terminal};

use super::exit::{Exit, Failure};
use crate::change::Guard;
use crate::text;

/// Returns the risks that are then accepted. With none left to accept, `y` will do; else it takes the resource's name.
pub async fn confirm(
    risks: BTreeSet<Guard>,
    name: &str,
    accepted: &BTreeSet<Guard>,
) -> Result<BTreeSet<Guard>, Failure> {
    let open = text::join(risks.difference(accepted), ", ");
    let question =
        if open.is_empty() { "Send it? [y/N] ".into() } else { format!("To accept {open}, type {name}: ") };
    let answer = ask(&question)
        .await
        .map_err(|error| Failure::failed(format!("No answer: {error}. That was not sent.")))?;
    match answer.trim() {
        pasted if pasted.contains('\x1b') => {
            Err(Exit::Refused.because("Pasted text can't confirm a plan. Nothing was sent."))
        }
        "y" | "Y" | "yes" if open.is_empty() => Ok(risks),
        _ if open.is_empty() => Err(Failure::failed("Not confirmed. Nothing was sent.")),
        typed if typed == name => Ok(risks),
        _ => {
            Err(Exit::Refused.because(format!("Refused by {open}: that is not the name. Nothing was sent.")))
        }
    }
}

/// Whatever was typed or pasted before the question is dropped, and a paste after it arrives marked.
async fn ask(question: &str) -> io::Result<String> {
    terminal::enable_raw_mode()?;
    while event::poll(Duration::from_millis(20)).unwrap_or(false) && event::read().is_ok() {}
    terminal::disable_raw_mode()?;
    let _marking = Marking::start();
    write!(io::stderr(), "\n{question}")?;
    let read = tokio::task::spawn_blocking(|| {
        let mut answer = String::new();
        io::stdin().read_line(&mut answer).map(|_| answer)
    });
    tokio::select! {
        biased;
        _ = tokio::signal::ctrl_c() => Err(io::ErrorKind::Interrupted.into()),
        answer = read => answer?,
    }
}

/// While it lives, the terminal marks pastes.
struct Marking;

impl Marking {
    fn start() -> Self {
        execute!(io::stderr(), EnableBracketedPaste).ok();
        Self
    }
}

impl Drop for Marking {
    fn drop(&mut self) {
        execute!(io::stderr(), DisableBracketedPaste).ok();
    }
}
