//! The event loop: joins the terminal, the [`App`] and its [`Driver`].

use std::io;
use std::pin::Pin;

use futures::future::OptionFuture;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::terminal::{Screen, stop_process};
use super::{App, Driver, Effect, Event, Settings, Source};

/// One context's dashboard. It has its own channel, so that nothing of one context can arrive in the next.
struct Session {
    app: App,
    driver: Driver,
    events: UnboundedReceiver<Event>,
}

impl Session {
    fn start((settings, source): (Settings, Source)) -> Self {
        let (driver, events) = Driver::start(source, &settings);
        Self { app: App::new(settings), driver, events }
    }
}

/// Runs until the user quits or the terminal goes away. `open` sets up another context. Returns
/// what to say about changes that go on.
pub async fn run(
    first: (Settings, Source),
    open: impl AsyncFn(Option<String>) -> Result<(Settings, Source), String>,
) -> io::Result<Vec<String>> {
    let (sender, mut input) = unbounded_channel();
    let mut screen = Screen::open(sender, &first.0.preferences)?;
    let mut session = Session::start(first);
    // Another program that has the terminal. Polling and following go on meanwhile.
    let mut guest: Option<Pin<Box<dyn Future<Output = Option<String>>>>> = None;
    let mut batch = vec![Event::Resized];
    loop {
        let is_input = batch.iter().any(Event::is_input);
        let mut later = Vec::new();
        'batch: for event in batch {
            match event {
                Event::Suspend => screen.aside(stop_process)?,
                Event::Continued => screen.aside(|| {})?,
                _ => {}
            }
            // Ctrl-C at the guest reaches this process too.
            let is_for_guest = guest.is_some() && (event.is_input() || matches!(event, Event::Interrupt));
            for effect in if is_for_guest { Vec::new() } else { session.app.update(event) } {
                match effect {
                    Effect::Quit => {
                        session.driver.stop().await;
                        return Ok(session.app.farewell());
                    }
                    Effect::Copy(text) => screen.copy(&text)?,
                    Effect::Notify(text) => screen.notify(&text)?,
                    Effect::Run(program) => {
                        screen.lend();
                        guest = Some(Box::pin(program.run()));
                    }
                    Effect::Switch(context) => match open(context).await {
                        Ok(next) => {
                            // The next one takes up the changes that this one was following, once it has let go.
                            session.driver.stop().await;
                            session = Session::start(next);
                            // It begins as the first one did. Whatever is left was meant for the old context.
                            later.push(Event::Resized);
                            break 'batch;
                        }
                        Err(why) => later.push(Event::Notice(why)),
                    },
                    effect => session.driver.perform(effect),
                }
            }
        }
        if guest.is_none() {
            screen.draw(is_input, |frame| session.app.draw(frame))?;
        }
        batch = later;
        if batch.is_empty() {
            let mut others = Vec::new();
            tokio::select! {
                biased;
                _ = input.recv_many(&mut batch, 256) => {}
                Some(complaint) = OptionFuture::from(guest.as_mut()) => {
                    guest = None;
                    screen.take()?;
                    batch.extend([Event::Resized].into_iter().chain(complaint.map(Event::Notice)));
                }
                _ = session.events.recv_many(&mut others, 256) => batch.append(&mut others),
            }
        }
    }
}
