//! This module takes over the terminal, reads input from it, releases it to other programs, and restores it on exit.

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{
    self, DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture, KeyEventKind,
    MouseButton, MouseEventKind,
};
use crossterm::execute;
use crossterm::terminal::{Clear, ClearType, EnterAlternateScreen};
use ratatui::backend::CrosstermBackend;
use ratatui::buffer::Buffer;
use ratatui::layout::Position;
use ratatui::{Frame, Terminal};
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinSet;

use super::actions::Motion;
use super::event::Event;
use super::preferences::Preferences;
use crate::config::Notify;
use crate::files::off_thread;
use crate::text;

/// The input thread checks this often whether it should stop.
const STOP_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A `Screen` owns the terminal while the dashboard runs, and restores it when dropped.
pub struct Screen {
    /// This is never dropped, because ratatui's clean-up panics if the terminal has gone.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    /// The last frame that was drawn.
    last_frame: Buffer,
    events: UnboundedSender<Event>,
    /// This is `None` while the terminal is released.
    reader: Option<InputReader>,
    mouse: bool,
    notify: Notify,
    _listeners: JoinSet<()>,
}

/// An `InputReader` is the thread that reads keys, pastes and mouse events.
struct InputReader {
    thread: JoinHandle<()>,
    should_stop: Arc<AtomicBool>,
}

impl InputReader {
    fn start(events: UnboundedSender<Event>) -> Self {
        let should_stop = Arc::new(AtomicBool::new(false));
        let stop = should_stop.clone();
        let thread = std::thread::spawn(move || {
            if read_input(&events, &stop).is_err() {
                events.send(Event::Hangup).ok();
            }
        });
        Self { thread, should_stop }
    }

    /// Stops the thread. The wait is limited, because crossterm reads for ever on a terminal that has been closed.
    async fn stop(self) {
        self.should_stop.store(true, Ordering::Relaxed);
        tokio::time::timeout(STOP_POLL_INTERVAL * 10, off_thread(|| self.thread.join())).await.ok();
    }
}

fn restore() {
    execute!(io::stdout(), DisableMouseCapture).ok();
    execute!(io::stdout(), DisableBracketedPaste, crossterm::cursor::Show).ok();
    ratatui::try_restore().ok();
}

impl Screen {
    pub fn open(events: UnboundedSender<Event>, preferences: &Preferences) -> io::Result<Self> {
        let mut listeners = JoinSet::new();
        listen_for_signals(&mut listeners, &events)?;
        let report = std::panic::take_hook();
        // A panic in any task ends the program: a dashboard that has silently stopped polling is worse.
        std::panic::set_hook(Box::new(move |info| {
            restore();
            report(info);
            std::process::exit(1);
        }));
        listeners.spawn(tick(events.clone()));
        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout()));
        let mut screen = Self {
            terminal: ManuallyDrop::new(Terminal::new(backend)?),
            last_frame: Buffer::default(),
            events,
            reader: None,
            mouse: preferences.mouse,
            notify: preferences.notify,
            _listeners: listeners,
        };
        screen.acquire()?;
        Ok(screen)
    }

    pub fn acquire(&mut self) -> io::Result<()> {
        crossterm::terminal::enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen, Clear(ClearType::All))?;
        // Some terminals lack bracketed paste. A paste is then recognised by the timing of its keys.
        execute!(io::stdout(), EnableBracketedPaste).ok();
        if self.mouse {
            execute!(io::stdout(), EnableMouseCapture).ok();
        }
        // The screen is blank now, and both of ratatui's buffers must say so.
        self.terminal.swap_buffers();
        self.terminal.swap_buffers();
        self.reader = Some(InputReader::start(self.events.clone()));
        Ok(())
    }

    /// Restores the terminal for another program. Once this returns, no key is read until [`Self::acquire`].
    pub async fn release(&mut self) {
        if let Some(reader) = self.reader.take() {
            reader.stop().await;
        }
        restore();
    }

    /// Releases the terminal while `pause` runs. If a child program has the terminal, it keeps it.
    pub async fn while_released(&mut self, pause: impl FnOnce()) -> io::Result<()> {
        if self.reader.is_none() {
            pause();
            return Ok(());
        }
        self.release().await;
        pause();
        self.acquire()
    }

    /// Draws a frame. An unchanged frame is not sent unless there was input, which may have moved only the cursor.
    pub fn draw(&mut self, after_input: bool, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        let mut is_same = false;
        let drawn = self.terminal.try_draw(|frame| {
            draw(frame);
            is_same = !after_input && *frame.buffer_mut() == self.last_frame;
            if is_same {
                frame.buffer_mut().reset();
                return Err(io::Error::other("nothing has changed"));
            }
            self.last_frame.clone_from(frame.buffer_mut());
            Ok(())
        });
        if is_same { Ok(()) } else { drawn.map(drop) }
    }

    /// Copies text to the clipboard through the terminal (OSC 52), so that it works over SSH.
    pub fn copy(&self, text: &str) -> io::Result<()> {
        execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text))
    }

    pub fn notify(&self, message: &str) -> io::Result<()> {
        match self.notify {
            Notify::Off => return Ok(()),
            // While a child program has the terminal, this escape sequence could land in the middle of one of the child's.
            Notify::Desktop if self.reader.is_some() => {
                write!(io::stdout(), "\x1b]9;fleetglass: {}\x1b\\\x07", text::printable(message))?
            }
            _ => write!(io::stdout(), "\x07")?,
        }
        io::stdout().flush()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}

/// Sends a tick every second. It also detects a closed terminal, which sends no signal unless it is the controlling terminal.
async fn tick(events: UnboundedSender<Event>) {
    while events.send(if io::stdout().is_terminal() { Event::Tick } else { Event::Hangup }).is_ok() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Reads input until `stop` is set. It runs on its own thread, so that a key never waits behind a refresh.
fn read_input(events: &UnboundedSender<Event>, stop: &AtomicBool) -> io::Result<()> {
    while !stop.load(Ordering::Relaxed) {
        if !event::poll(STOP_POLL_INTERVAL)? {
            continue;
        }
        let event = match event::read()? {
            event::Event::Key(key) if key.kind != KeyEventKind::Release => Event::Key(key, Instant::now()),
            event::Event::Paste(text) => Event::Paste(text),
            event::Event::Resize(..) => Event::Resized,
            event::Event::Mouse(mouse) => match mouse.kind {
                MouseEventKind::Down(MouseButton::Left) => {
                    Event::Click(Position::new(mouse.column, mouse.row))
                }
                MouseEventKind::ScrollUp => Event::Wheel(Motion::Up),
                MouseEventKind::ScrollDown => Event::Wheel(Motion::Down),
                _ => continue,
            },
            _ => continue,
        };
        events.send(event).ok();
    }
    Ok(())
}

/// Stops this process with SIGSTOP, and returns once it is continued.
pub fn stop_process() {
    #[cfg(unix)]
    rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::STOP).ok();
}

#[cfg(unix)]
fn listen_for_signals(listeners: &mut JoinSet<()>, events: &UnboundedSender<Event>) -> io::Result<()> {
    use rustix::process::Signal;
    use tokio::signal::unix::{SignalKind, signal};
    let meanings: [(Signal, fn() -> Event); 6] = [
        (Signal::TERM, || Event::Hangup),
        (Signal::HUP, || Event::Hangup),
        (Signal::INT, || Event::Interrupt),
        (Signal::QUIT, || Event::Interrupt),
        (Signal::TSTP, || Event::Suspend),
        (Signal::CONT, || Event::Continued),
    ];
    for (kind, event) in meanings {
        let (mut arrivals, events) = (signal(SignalKind::from_raw(kind.as_raw()))?, events.clone());
        listeners.spawn(async move {
            while arrivals.recv().await.is_some() {
                events.send(event()).ok();
            }
        });
    }
    Ok(())
}

#[cfg(not(unix))]
fn listen_for_signals(listeners: &mut JoinSet<()>, events: &UnboundedSender<Event>) -> io::Result<()> {
    let events = events.clone();
    listeners.spawn(async move {
        while tokio::signal::ctrl_c().await.is_ok() && events.send(Event::Interrupt).is_ok() {}
    });
    Ok(())
}
