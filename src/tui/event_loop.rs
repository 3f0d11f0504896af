//! This module runs the event loop, which connects the terminal, the [`App`] and its [`Driver`].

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
use crate::files::off_thread;

/// The most events that are handled between two frames.
const MAX_BATCH: usize = 256;

/// Ctrl-C in a child program signals this process too, and the signal may arrive this long after the child has exited.
const LATE_SIGNAL_WINDOW: Duration = Duration::from_secs(2);

/// A `Dashboard` serves one context. It has its own channel, so that one context's events can't reach the next.
struct Dashboard {
    app: App,
    driver: Driver,
    events: UnboundedReceiver<Event>,
}

impl Dashboard {
    async fn start(settings: Settings) -> Self {
        let (driver, events) = Driver::start(&settings);
        let state_file = settings.session.dashboard_state_file();
        let saved_state = off_thread(move || state_file.load()).await;
        Self { app: App::new(settings, saved_state), driver, events }
    }
}

type OpenResult<E> = Result<Settings, E>;

struct EventLoop<'a, E> {
    screen: Screen,
    input: UnboundedReceiver<Event>,
    dashboard: Dashboard,
    open: &'a dyn Fn(Option<String>) -> LocalBoxFuture<'a, OpenResult<E>>,
    /// Runs the program that has the terminal, if any. The dashboard keeps polling and following changes meanwhile.
    child: Option<LocalBoxFuture<'static, Result<(), RunFailure>>>,
    child_exited_at: Option<Instant>,
    /// Opens the context that is being switched to. The old one stays live meanwhile.
    opening: Option<LocalBoxFuture<'a, OpenResult<E>>>,
    /// Input is held here during a switch. In the old context it could start a change that the switch would interrupt.
    typed_ahead: Vec<Event>,
}

/// Runs until the user quits or the terminal goes away. `open` sets up another context, and must not
/// block. Returns the lines to print about unfinished changes.
pub async fn run<E: Display>(
    first: Settings,
    open: impl AsyncFn(Option<String>) -> OpenResult<E>,
) -> io::Result<Vec<String>> {
    let (sender, input) = unbounded_channel();
    let mut events = EventLoop {
        screen: Screen::open(sender, &first.preferences)?,
        input,
        dashboard: Dashboard::start(first).await,
        open: &|context| Box::pin(open(context)),
        child: None,
        child_exited_at: None,
        opening: None,
        typed_ahead: Vec::new(),
    };
    events.run_until_quit().await?;
    events.dashboard.driver.stop().await;
    let Dashboard { app, driver, .. } = &events.dashboard;
    Ok([app.exit_messages(), driver.pause(app.jobs_to_pause()).await].concat())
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
            if self.child.is_none() {
                self.screen.draw(has_input, |frame| self.dashboard.app.draw(frame))?;
            }
            batch = self.next_batch().await?;
        }
    }

    async fn handle(&mut self, event: Event) -> io::Result<ControlFlow<()>> {
        match event {
            Event::Suspend => self.screen.while_released(stop_process).await?,
            Event::Continued => self.screen.while_released(|| {}).await?,
            _ => {}
        }
        if is_for_child(&event, self.child.is_some(), self.child_exited_at.map(|left| left.elapsed())) {
            return Ok(ControlFlow::Continue(()));
        }
        if self.opening.is_some() && is_held_during_switch(&event) {
            self.typed_ahead.push(event);
            return Ok(ControlFlow::Continue(()));
        }
        for effect in self.dashboard.app.update(event) {
            match effect {
                Effect::Quit => return Ok(ControlFlow::Break(())),
                Effect::Copy(text) => self.screen.copy(&text)?,
                Effect::Notify(text) => self.screen.notify(&text)?,
                Effect::Run(program) => {
                    self.screen.release().await;
                    self.child = Some(Box::pin(program.run()));
                }
                Effect::SwitchContext(context) => self.opening = Some((self.open)(context)),
                effect => self.dashboard.driver.perform(effect),
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn next_batch(&mut self) -> io::Result<Vec<Event>> {
        let mut input = Vec::new();
        let mut background = Vec::new();
        tokio::select! {
            biased;
            _ = self.input.recv_many(&mut input, MAX_BATCH) => Ok(input),
            Some(ended) = OptionFuture::from(self.child.as_mut()) => self.on_child_exit(ended),
            Some(opened) = OptionFuture::from(self.opening.as_mut()) => Ok(self.finish_switch(opened).await),
            _ = self.dashboard.events.recv_many(&mut background, MAX_BATCH) => Ok(background),
        }
    }

    fn on_child_exit(&mut self, ended: Result<(), RunFailure>) -> io::Result<Vec<Event>> {
        (self.child, self.child_exited_at) = (None, Some(Instant::now()));
        self.screen.acquire()?;
        let mut batch = vec![Event::Resized];
        if let Err(failure) = ended {
            batch.push(Event::Notice(failure.to_string()));
        }
        Ok(batch)
    }

    async fn finish_switch(&mut self, opened: OpenResult<E>) -> Vec<Event> {
        self.opening = None;
        let mut batch = match opened {
            Ok(next) => {
                // The old driver must stop first, so that the new one can take over the changes that it was following.
                self.dashboard.driver.stop().await;
                self.dashboard = Dashboard::start(next).await;
                vec![Event::Resized]
            }
            Err(why) => vec![Event::Notice(why.to_string())],
        };
        batch.append(&mut self.typed_ahead);
        batch
    }
}

/// Returns true if the event is held until a context switch ends. Ctrl-C is not, so that the user can quit a login that hangs.
fn is_held_during_switch(event: &Event) -> bool {
    match event {
        Event::Key(key, _) => keymap::name(*key) != keymap::INTERRUPT,
        Event::Paste(_) | Event::Click(_) | Event::Wheel(_) => true,
        _ => false,
    }
}

/// Returns true if the event was meant for a child program that has the terminal, or that has only just exited.
fn is_for_child(event: &Event, has_child: bool, since_child_exit: Option<Duration>) -> bool {
    match event {
        Event::Interrupt => has_child || since_child_exit.is_some_and(|elapsed| elapsed < LATE_SIGNAL_WINDOW),
        _ => has_child && event.is_input(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ctrl_c_that_ends_another_program_doesnt_end_the_dashboard_by_arriving_after_it() {
        let just_now = Some(Duration::from_millis(200));
        assert!(
            is_for_child(&Event::Interrupt, true, None) && is_for_child(&Event::Interrupt, false, just_now)
        );
        assert!(
            !is_for_child(&Event::Interrupt, false, Some(LATE_SIGNAL_WINDOW))
                && !is_for_child(&Event::Interrupt, false, None)
        );
        assert!(
            !is_for_child(&Event::Paste("q".into()), false, just_now)
                && !is_for_child(&Event::Hangup, true, None)
        );
    }
}
