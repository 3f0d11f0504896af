//! The event loop: joins the terminal, the [`App`] and its [`Driver`].

use std::fmt::Display;
use std::io;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use futures::future::{LocalBoxFuture, OptionFuture};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::app::App;
use super::driver::Driver;
use super::event::{Effect, Event};
use super::keymap;
use super::program::RunFailure;
use super::settings::Settings;
use super::terminal::{Screen, stop_process};
use crate::connection::Source;
use crate::files::off_thread;

/// The most events that are handled between two frames.
const LARGEST_BATCH: usize = 256;

/// Ctrl-C at a guest signals this process too, and the guest's end may be heard of first.
const LATE_SIGNAL: Duration = Duration::from_secs(2);

/// One context's dashboard. It has its own channel, so that nothing of one context can arrive in the next.
struct Session {
    app: App,
    driver: Driver,
    events: UnboundedReceiver<Event>,
}

impl Session {
    async fn start((settings, source): (Settings, Source)) -> Self {
        let (driver, events) = Driver::start(source, &settings);
        let memory = settings.memory.clone();
        let recalled = off_thread(move || memory.recall()).await;
        Self { app: App::new(settings, recalled), driver, events }
    }
}

type Opened<E> = Result<(Settings, Source), E>;

struct EventLoop<'a, E> {
    screen: Screen,
    input: UnboundedReceiver<Event>,
    session: Session,
    open: &'a dyn Fn(Option<String>) -> LocalBoxFuture<'a, Opened<E>>,
    /// Another program that has the terminal. Polling and following go on meanwhile.
    guest: Option<LocalBoxFuture<'static, Result<(), RunFailure>>>,
    guest_left: Option<Instant>,
    /// The context that is being switched to. The old one stays live meanwhile.
    opening: Option<LocalBoxFuture<'a, Opened<E>>>,
    /// Kept from the context that is being left, where it could start a change that the switch would cut short.
    typed_ahead: Vec<Event>,
}

/// Runs until the user quits or the terminal goes away. `open` sets up another context, and must not
/// block. Returns what to say about changes that go on.
pub async fn run<E: Display>(
    first: (Settings, Source),
    open: impl AsyncFn(Option<String>) -> Opened<E>,
) -> io::Result<Vec<String>> {
    let (sender, input) = unbounded_channel();
    let mut events = EventLoop {
        screen: Screen::open(sender, &first.0.preferences)?,
        input,
        session: Session::start(first).await,
        open: &|context| Box::pin(open(context)),
        guest: None,
        guest_left: None,
        opening: None,
        typed_ahead: Vec::new(),
    };
    events.run_until_quit().await?;
    events.session.driver.stop().await;
    let Session { app, driver, .. } = &events.session;
    Ok([app.farewell(), driver.pause(app.jobs_to_pause()).await].concat())
}

impl<E: Display> EventLoop<'_, E> {
    async fn run_until_quit(&mut self) -> io::Result<()> {
        let mut batch = vec![Event::Resized];
        loop {
            let has_input = batch.iter().any(Event::is_input);
            for event in batch {
                if self.handle(event).await?.is_break() {
                    return Ok(());
                }
            }
            if self.guest.is_none() {
                self.screen.draw(has_input, |frame| self.session.app.draw(frame))?;
            }
            batch = self.next_batch().await?;
        }
    }

    async fn handle(&mut self, event: Event) -> io::Result<ControlFlow<()>> {
        match event {
            Event::Suspend => self.screen.aside(stop_process).await?,
            Event::Continued => self.screen.aside(|| {}).await?,
            _ => {}
        }
        if self.was_for_the_guest(&event) {
            return Ok(ControlFlow::Continue(()));
        }
        if self.opening.is_some() && waits_for_a_switch(&event) {
            self.typed_ahead.push(event);
            return Ok(ControlFlow::Continue(()));
        }
        for effect in self.session.app.update(event) {
            match effect {
                Effect::Quit => return Ok(ControlFlow::Break(())),
                Effect::Copy(text) => self.screen.copy(&text)?,
                Effect::Notify(text) => self.screen.notify(&text)?,
                Effect::Run(program) => {
                    self.screen.lend().await;
                    self.guest = Some(Box::pin(program.run()));
                }
                Effect::Switch(context) => self.opening = Some((self.open)(context)),
                effect => self.session.driver.perform(effect),
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn was_for_the_guest(&self, event: &Event) -> bool {
        let has_just_left = self.guest_left.is_some_and(|left| left.elapsed() < LATE_SIGNAL);
        match event {
            Event::Interrupt => self.guest.is_some() || has_just_left,
            _ => self.guest.is_some() && event.is_input(),
        }
    }

    async fn next_batch(&mut self) -> io::Result<Vec<Event>> {
        let mut input = Vec::new();
        let mut news = Vec::new();
        tokio::select! {
            biased;
            _ = self.input.recv_many(&mut input, LARGEST_BATCH) => Ok(input),
            Some(ended) = OptionFuture::from(self.guest.as_mut()) => self.return_from_guest(ended),
            Some(opened) = OptionFuture::from(self.opening.as_mut()) => Ok(self.finish_switch(opened).await),
            _ = self.session.events.recv_many(&mut news, LARGEST_BATCH) => Ok(news),
        }
    }

    fn return_from_guest(&mut self, ended: Result<(), RunFailure>) -> io::Result<Vec<Event>> {
        (self.guest, self.guest_left) = (None, Some(Instant::now()));
        self.screen.take()?;
        let mut batch = vec![Event::Resized];
        if let Err(failure) = ended {
            batch.push(Event::Notice(failure.to_string()));
        }
        Ok(batch)
    }

    async fn finish_switch(&mut self, opened: Opened<E>) -> Vec<Event> {
        self.opening = None;
        let mut batch = match opened {
            Ok(next) => {
                // The next one takes up the changes that this one was following, once it has let go.
                self.session.driver.stop().await;
                self.session = Session::start(next).await;
                vec![Event::Resized]
            }
            Err(why) => vec![Event::Notice(why.to_string())],
        };
        batch.append(&mut self.typed_ahead);
        batch
    }
}

/// Ctrl-C doesn't wait, so a login that hangs can be left.
fn waits_for_a_switch(event: &Event) -> bool {
    match event {
        Event::Key(key, _) => keymap::name(*key) != keymap::INTERRUPT,
        Event::Paste(_) | Event::Click(_) | Event::Wheel(_) => true,
        _ => false,
    }
}
