//! The whole dashboard, driven by keys against the simulator.

mod changing;
mod cloud;
mod draining;
mod enduring;
mod habits;
mod handing_over;
mod inside;
mod looking;
mod on_call;
mod overview;
mod reflexes;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use ratatui::Terminal;
use ratatui::backend::TestBackend;
use tokio::sync::mpsc::UnboundedReceiver;

use super::app::App;
use super::driver::Driver;
use super::event::{Effect, Event};
use super::*;
use crate::change::{Policy, WorkloadAccess};
use crate::checks::Checker;
use crate::config::{Config, Memory};
use crate::connection::Topic;
use crate::drift::Loader;
use crate::fleet::{Filter, Project, Snapshot};
use crate::poll::Depth;
use crate::sim::Spec;
use crate::testing::Rig;

/// Only keeps a broken test from hanging.
const PATIENCE: Duration = Duration::from_secs(30);
const ON: &str = "[workloads]\nenabled = true\n";

struct Dashboard {
    rig: Rig,
    app: App,
    driver: Driver,
    events: UnboundedReceiver<Event>,
    terminal: Terminal<TestBackend>,
    /// The time of the last key. It is made up, so no test waits between keys.
    hand: Instant,
    /// Alarms are rung by the tests too.
    alarms: Vec<ticket::Ticket>,
    /// As the screen has it.
    fleet: Snapshot,
    studied: BTreeSet<Topic>,
    sent: usize,
    has_quit: bool,
    /// What would have gone to the terminal itself.
    copied: Vec<String>,
    notified: Vec<String>,
    ran: Vec<String>,
}

/// With its workloads, once every cluster has answered or failed to.
async fn demo(size: (u16, u16), config: &str) -> Dashboard {
    let mut dashboard =
        Dashboard::configured(Rig::demo().await, size, MOST_ROWS_IN_PLACE, &format!("{ON}{config}"));
    dashboard.awaits_fleet(|snapshot| snapshot.clusters().all(|cluster| cluster.workloads().is_some())).await;
    dashboard.shows("≥19 Pods pending");
    dashboard
}

impl Dashboard {
    fn start(rig: Rig, size: (u16, u16), most_rows_in_place: usize) -> Self {
        Self::configured(rig, size, most_rows_in_place, "")
    }

    fn configured(rig: Rig, (width, height): (u16, u16), most_rows_in_place: usize, config: &str) -> Self {
        // Workloads are turned off unless the test's config turns them on.
        let config = Config::parse(config).unwrap();
        let is_on = config.workloads.enabled == Some(true);
        let workloads = if is_on { WorkloadAccess::Allowed } else { WorkloadAccess::OffByDefault };
        let policy = Policy { workloads, ..rig.policy.clone() };
        let rig = rig.with_policy(policy.clone());
        let loader = Loader { built_in: crate::cli::DEMO_SOURCES.into(), ..Default::default() };
        policy.sources.set(loader.load().unwrap());
        let context = config.context.as_ref().map(|name| name.get_ref().as_str());
        let settings = Settings {
            label: Some("demo".into()),
            contexts: Vec::new(),
            preferences: Preferences::new(&config, context, &Overrides::default()).unwrap(),
            policy,
            checker: Checker::new(&config).unwrap(),
            workloads: is_on.then_some(crate::connection::Reach::Rows),
            loader,
            drift: Default::default(),
            filter: Filter::default(),
            filters: BTreeMap::new(),
            fixed_filters: BTreeSet::new(),
            extra_columns: Vec::new(),
            memory: Memory::new(rig.folder.path()),
            records: rig.connection.records().clone(),
            past: Default::default(),
            kube: KubeAccess { token_command: vec!["fleetglass".into()], server: None },
            has_browser: false,
            show_secrets: false,
            export_folder: rig.folder.path().into(),
            clock: rig.clock.clone(),
            most_rows_in_place,
        };
        let source = crate::connection::Source::Live {
            connection: rig.connection.clone(),
            scope: rig.polling(Depth::Everything).scope,
            refresh: Duration::from_secs(3600),
            cache: Some(rig.cache()),
        };
        let (driver, events) = Driver::start(source, &settings);
        let recalled = settings.memory.recall();
        let terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        Self {
            rig,
            app: App::new(settings, recalled),
            driver,
            events,
            terminal,
            hand: Instant::now(),
            alarms: Vec::new(),
            fleet: Snapshot::default(),
            studied: BTreeSet::new(),
            sent: 0,
            has_quit: false,
            copied: Vec::new(),
            notified: Vec::new(),
            ran: Vec::new(),
        }
    }

    async fn open(rig: Rig, size: (u16, u16)) -> Self {
        let mut dashboard = Self::start(rig, size, MOST_ROWS_IN_PLACE);
        dashboard.awaits_fleet(|_| true).await;
        dashboard
    }

    /// Until all of it is in, with its versions, and `is_ready` holds too.
    async fn awaits_fleet(&mut self, is_ready: impl Fn(&Snapshot) -> bool) {
        let has_versions = |project: &Project| project.clusters.is_empty() || !project.offers.is_empty();
        let is_whole =
            |fleet: &Snapshot| !fleet.is_loading() && fleet.projects.values().all(|one| has_versions(one));
        loop {
            let event = self.next_event("the fleet").await;
            let is_last = matches!(&event, Event::Fleet(fleet) if is_whole(&fleet.snapshot) && is_ready(&fleet.snapshot));
            self.handle(event);
            if is_last {
                return;
            }
        }
    }

    async fn demo(size: (u16, u16)) -> Self {
        let protected = Config::parse(include_str!("../../../assets/demo/config.toml")).unwrap().protected;
        Self::open(Rig::new(Spec::demo(None).unwrap(), Policy { protected, ..Policy::default() }).await, size)
            .await
    }

    async fn next_event(&mut self, awaited: &str) -> Event {
        match tokio::time::timeout(PATIENCE, self.events.recv()).await {
            Ok(event) => event.unwrap(),
            Err(_) => panic!("never saw {awaited}:\n{}", self.screen()),
        }
    }

    /// Handles an event without drawing, as happens to all but the last of a batch.
    fn handle_unseen(&mut self, event: Event) {
        if let Event::Fleet(fleet) = &event {
            self.fleet = fleet.snapshot.clone();
        }
        for effect in self.app.update(event) {
            if let Effect::Study(interest, fleet) = &effect {
                self.studied.extend(interest.topics(fleet));
            }
            self.sent += usize::from(matches!(effect, Effect::Send(_)));
            match effect {
                Effect::Alarm(ticket, _) => self.alarms.push(ticket),
                Effect::Quit => self.has_quit = true,
                Effect::Copy(text) => self.copied.push(text),
                Effect::Notify(text) => self.notified.push(text),
                Effect::Run(program) => self.ran.push(program.command_line()),
                effect => self.driver.perform(effect),
            }
        }
    }

    fn handle(&mut self, event: Event) {
        self.handle_unseen(event);
        self.terminal.draw(|frame| self.app.draw(frame)).unwrap();
    }

    fn resize(&mut self, width: u16, height: u16) {
        self.terminal.backend_mut().resize(width, height);
        self.handle(Event::Resized);
    }

    fn key_after(&mut self, millis: u64, name: &str) {
        self.hand += Duration::from_millis(millis);
        self.handle(Event::Key(keymap::parse(name).unwrap(), self.hand));
    }

    /// Long enough for the selection to count as dwelt on.
    fn dwell(&mut self) {
        (0..2).for_each(|_| self.handle(Event::Tick));
    }

    fn pause(&mut self) {
        std::mem::take(&mut self.alarms).into_iter().for_each(|ticket| self.handle(Event::Alarm(ticket)));
    }

    /// Presses keys at a person's pace. A word that names no key is typed letter by letter.
    fn keys(&mut self, keys: &str) {
        for word in keys.split(' ') {
            let names = if keymap::parse(word).is_some() {
                vec![word.to_owned()]
            } else {
                word.chars().map(String::from).collect()
            };
            for name in names {
                self.key_after(600, &name);
                self.pause();
            }
        }
    }

    async fn until(&mut self, awaited: &str, holds: impl Fn(&Self) -> bool) -> String {
        let start = Instant::now();
        while !holds(self) {
            assert!(start.elapsed() < PATIENCE, "never saw {awaited}:\n{}", self.screen());
            let event = self.next_event(awaited).await;
            self.handle(event);
        }
        self.screen()
    }

    async fn sees(&mut self, text: &str) -> String {
        self.until(text, |it| it.screen().contains(text)).await
    }

    async fn sees_no_more(&mut self, text: &str) -> String {
        self.until(&format!("the end of {text}"), |it| !it.screen().contains(text)).await
    }

    /// Optional sources answer in any order, so a screen that shows several is whole only after all have.
    async fn once_studied(&mut self) -> String {
        let store = self.rig.connection.cloud().clone();
        store.read(std::mem::take(&mut self.studied)).await;
        let has_all =
            |it: &Self| it.fleet.projects.iter().all(|(id, one)| one.cloud == *store.clouds().of(id));
        self.until("the optional sources", has_all).await
    }

    /// Reads the fleet again and again, while the simulator's time passes.
    async fn sees_in_time(&mut self, text: &str) -> String {
        let start = Instant::now();
        while !self.screen().contains(text) {
            assert!(start.elapsed() < PATIENCE, "never saw {text}:\n{}", self.screen());
            self.rig.advance(10);
            self.driver.perform(Effect::Refresh);
            while let Ok(Some(event)) =
                tokio::time::timeout(Duration::from_millis(100), self.events.recv()).await
            {
                self.handle(event);
                if start.elapsed() > PATIENCE || self.screen().contains(text) {
                    break;
                }
            }
        }
        self.screen()
    }

    fn write(&mut self, text: &str) {
        text.chars().for_each(|letter| self.key_after(600, &letter.to_string().replace(' ', "space")));
    }

    #[track_caller]
    fn shows(&self, text: &str) {
        assert!(self.screen().contains(text), "no {text:?} in\n{}", self.screen());
    }

    #[track_caller]
    fn lacks(&self, text: &str) {
        assert!(!self.screen().contains(text), "{text} is there:\n{}", self.screen());
    }

    /// The text of the cells that have this look, line by line.
    fn styled(&self, look: ratatui::style::Modifier) -> Vec<String> {
        let buffer = self.terminal.backend().buffer();
        let text = |row: &[ratatui::buffer::Cell]| -> String {
            row.iter().filter(|cell| cell.modifier.contains(look)).map(|cell| cell.symbol()).collect()
        };
        let rows = buffer.content.chunks(buffer.area.width.into()).map(text);
        rows.map(|row| row.trim().to_owned()).filter(|row| !row.is_empty()).collect()
    }

    fn cursor(&self) -> String {
        self.styled(ratatui::style::Modifier::REVERSED).concat()
    }

    fn screen(&self) -> String {
        let buffer = self.terminal.backend().buffer();
        let rows = buffer.content.chunks(buffer.area.width.max(1).into());
        crate::text::join(
            rows.map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>().trim_end().to_owned()),
            "\n",
        )
    }
}
