//! The real terminal: taken over, read from, and always given back.

use std::io::{self, BufWriter, IsTerminal, Stdout};
use std::time::{Duration, Instant};

use crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste, KeyEventKind};
use crossterm::execute;
use ratatui::backend::CrosstermBackend;
use ratatui::buffer::Buffer;
use ratatui::{Frame, Terminal};
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinSet;

use super::Event;

pub struct Screen {
    /// Never dropped: its own clean-up panics if the terminal has gone.
    terminal: std::mem::ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    /// What is on it.
    shown: Buffer,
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
        let terminal = std::mem::ManuallyDrop::new(Terminal::new(CrosstermBackend::new(
            BufWriter::with_capacity(1 << 16, io::stdout()),
        ))?);
        crossterm::terminal::enable_raw_mode()?;
        let keys = events.clone();
        std::thread::spawn(move || read_input(&keys));
        listeners.spawn(async move {
            // A terminal that has been closed sends no signal unless it controls this process.
            while events.send(if io::stdout().is_terminal() { Event::Tick } else { Event::Hangup }).is_ok() {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        });
        let screen = Self { terminal, shown: Buffer::default(), _listeners: listeners };
        execute!(io::stdout(), crossterm::terminal::EnterAlternateScreen)?;
        // Some terminals lack it. Pastes are then told by their timing.
        execute!(io::stdout(), EnableBracketedPaste).ok();
        Ok(screen)
    }

    /// Sends nothing if the picture is the same, unless there was input, which may have moved only the cursor.
    pub fn draw(&mut self, after_input: bool, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        let mut is_same = false;
        let drawn = self.terminal.try_draw(|frame| {
            draw(frame);
            is_same = !after_input && *frame.buffer_mut() == self.shown;
            if is_same {
                frame.buffer_mut().reset();
                return Err(io::Error::other("nothing has changed"));
            }
            self.shown.clone_from(frame.buffer_mut());
            Ok(())
        });
        if is_same { Ok(()) } else { drawn.map(drop) }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}

/// On a thread of its own, so that a key never queues behind the work of a refresh.
fn read_input(events: &UnboundedSender<Event>) {
    while let Ok(input) = event::read() {
        let event = match input {
            event::Event::Key(key) if key.kind != KeyEventKind::Release => Event::Key(key, Instant::now()),
            event::Event::Paste(text) => Event::Paste(text),
            _ => Event::Resized,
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
