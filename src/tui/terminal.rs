//! The real terminal: taken over, read from, and always given back.

use std::io;
use std::time::{Duration, Instant};

use crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste, EventStream, KeyEventKind};
use crossterm::execute;
use futures::StreamExt;
use ratatui::backend::CrosstermBackend;
use ratatui::{DefaultTerminal, Frame, Terminal};
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinSet;

use super::Event;

pub struct Screen {
    /// Never dropped: its own clean-up panics if the terminal has gone.
    terminal: std::mem::ManuallyDrop<DefaultTerminal>,
    _listeners: JoinSet<()>,
}

fn restore() {
    execute!(io::stdout(), DisableBracketedPaste, crossterm::cursor::Show).ok();
    ratatui::try_restore().ok();
}

impl Screen {
    pub fn open(events: UnboundedSender<Event>) -> io::Result<Self> {
        let mut listeners = JoinSet::new();
        listen_for_signals(&mut listeners, &events)?;
        let report = std::panic::take_hook();
        // A panic in any task ends the program: a dashboard that has silently stopped polling is worse.
        std::panic::set_hook(Box::new(move |info| {
            restore();
            report(info);
            std::process::exit(1);
        }));
        let terminal = std::mem::ManuallyDrop::new(Terminal::new(CrosstermBackend::new(io::stdout()))?);
        crossterm::terminal::enable_raw_mode()?;
        listeners.spawn(read_input(events.clone()));
        listeners.spawn(async move {
            while events.send(Event::Tick).is_ok() {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        });
        let screen = Self { terminal, _listeners: listeners };
        execute!(io::stdout(), crossterm::terminal::EnterAlternateScreen)?;
        // Some terminals lack it. Pastes are then told by their timing.
        execute!(io::stdout(), EnableBracketedPaste).ok();
        Ok(screen)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.terminal.draw(draw).map(drop)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}

async fn read_input(events: UnboundedSender<Event>) {
    let mut input = EventStream::new();
    while let Some(Ok(input)) = input.next().await {
        let event = match input {
            event::Event::Key(key) if key.kind != KeyEventKind::Release => Event::Key(key, Instant::now()),
            event::Event::Paste(text) => Event::Paste(text),
            _ => Event::Tick,
        };
        events.send(event).ok();
    }
    events.send(Event::Hangup).ok();
}

#[cfg(unix)]
fn listen_for_signals(listeners: &mut JoinSet<()>, events: &UnboundedSender<Event>) -> io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    for kind in [SignalKind::terminate(), SignalKind::hangup(), SignalKind::interrupt(), SignalKind::quit()] {
        let (mut arrivals, events) = (signal(kind)?, events.clone());
        listeners.spawn(async move {
            arrivals.recv().await;
            events.send(Event::Hangup).ok();
        });
    }
    Ok(())
}

#[cfg(not(unix))]
fn listen_for_signals(listeners: &mut JoinSet<()>, events: &UnboundedSender<Event>) -> io::Result<()> {
    let events = events.clone();
    listeners.spawn(async move {
        tokio::signal::ctrl_c().await.ok();
        events.send(Event::Hangup).ok();
    });
    Ok(())
}
