//! One seed's world: an order, the people around it, two nodes, a network and a channel.

use std::collections::BTreeMap;
use std::fmt::Arguments;
use std::rc::Rc;

use chrono::TimeDelta;
use counterfoil_aggregates::{StreamId, Timestamp};

use super::agenda::Agenda;
use super::channel::{Callback, Channel, Reply, Request};
use super::checks::Past;
use super::faults::{Dice, Fault};
use super::memory::Memory;
use super::nodes::Ticket;
use super::people::Act;
use super::tally::Tally;

const STORM: TimeDelta = TimeDelta::hours(3);
/// By then the slowest refund has ended, and so has the recheck a day after.
const HORIZON: TimeDelta = TimeDelta::days(4);
/// More than this means that something is due again and again without time passing.
const MAX_STEPS: usize = 50_000;

#[derive(Debug)]
pub enum Step {
    Act(Act),
    Depart(Rc<Ticket>, Request),
    /// Without a ticket, nobody is waiting for the reply any more.
    Arrive(Option<Rc<Ticket>>, Request),
    Hear(Rc<Ticket>, Reply),
    CallBack(Callback, u32),
}

pub struct World<'a> {
    pub memory: Memory,
    pub channel: Channel,
    pub dice: Dice,
    pub tally: &'a mut Tally,
    /// How often each node has crashed.
    pub lives: [u32; 2],
    pub reconciler_back_at: Timestamp,
    pub channel_back_at: Timestamp,
    pub paused: bool,
    pub dates_reports: bool,
    pub refunds_asked: usize,
    pub past: BTreeMap<StreamId, Past>,
    agenda: Agenda<Step>,
    began_at: Timestamp,
    narrate: bool,
}

impl<'a> World<'a> {
    pub fn new(seed: u64, narrate: bool, tally: &'a mut Tally) -> Self {
        let mut dice = Dice::new(seed);
        let memory = Memory::new(&dice.manner.to_string());
        let began_at = memory.head.now;
        Self {
            channel: Channel::new(&mut dice),
            dates_reports: !dice.hit(Fault::LeasedAtOmitted),
            memory,
            dice,
            tally,
            lives: [0; 2],
            reconciler_back_at: began_at,
            channel_back_at: began_at,
            paused: false,
            refunds_asked: 0,
            past: BTreeMap::new(),
            agenda: Agenda::default(),
            began_at,
            narrate,
        }
    }

    /// Panics at the first broken promise. Returns the hash of all that was recorded.
    pub fn run(mut self) -> [u8; 32] {
        self.open_shop();
        for _ in 0..MAX_STEPS {
            let due = self.memory.next_due();
            let weigh_at = self.memory.claims.iter().map(|claim| claim.due_at);
            let work_at = weigh_at.chain(due.map(|(at, _)| at)).min();
            let work_at = work_at.map(|at| at.max(self.reconciler_back_at));
            let next = [
                self.agenda.next_at(),
                self.channel.agenda.next_at(),
                work_at,
            ];
            let next = next.into_iter().flatten().min();
            let Some(next) = next.filter(|at| *at < self.began_at + HORIZON) else {
                self.check_books();
                self.tally.add_world(&self.memory, &self.dice);
                return self.memory.head.hash;
            };
            self.memory.head.now = next.max(self.now());
            self.dice.stormy = self.now() < self.began_at + STORM;
            self.take_step();
        }
        panic!("it did not come to rest in {MAX_STEPS} steps");
    }

    fn take_step(&mut self) {
        let (now, recorded) = (self.now(), self.memory.log.len());
        if self.dice.hit(Fault::Crash) {
            self.crash();
        }
        if let Some(event) = self.channel.agenda.take_due(now) {
            self.say(format_args!("Channel: {event:?}"));
            self.channel.happen(event, now, &mut self.dice);
        } else if let Some(step) = self.agenda.take_due(now) {
            self.say(format_args!("{step:?}"));
            match step {
                Step::Act(act) => self.act(act),
                Step::Depart(ticket, request) => self.depart(ticket, request),
                Step::Arrive(ticket, request) => self.arrive(ticket, &request),
                Step::Hear(ticket, reply) => self.hear(ticket, reply),
                Step::CallBack(callback, attempt) => self.receive(callback, attempt),
            }
        } else {
            self.reconcile();
        }
        for callback in std::mem::take(&mut self.channel.outbox) {
            self.post(callback);
        }
        for event in &self.memory.log[recorded..] {
            let (stream, name) = (&event.aggregate_id, &event.event_type);
            self.say(format_args!("    {name} {stream} {}", event.payload.0));
        }
    }

    pub fn now(&self) -> Timestamp {
        self.memory.head.now
    }

    /// Plans a step for some moment within so many seconds from now.
    pub fn plan(&mut self, least: i64, most: i64, step: Step) {
        let at = self.now() + self.dice.seconds(least, most);
        self.agenda.plan(at, step);
    }

    pub fn say(&self, what: Arguments) {
        if self.narrate {
            let elapsed = (self.now() - self.began_at).as_seconds_f64();
            println!("{elapsed:>10.3} {what}");
        }
    }
}
