//! What lies between the nodes and the channel: it loses, delays, repeats and reorders.

use std::rc::Rc;

use counterfoil_aggregates::report::Outcome;

use super::agenda::{HOUR, MINUTE};
use super::channel::{Callback, Reply, Request};
use super::faults::Fault;
use super::nodes::{TIMEOUT, Ticket};
use super::world::{Step, World};

impl World<'_> {
    pub fn carry(&mut self, ticket: Rc<Ticket>, mut request: Request) {
        if self.dice.hit(Fault::Outage) {
            self.channel_back_at = self.now() + self.dice.seconds(MINUTE, 30 * MINUTE);
        }
        if self.now() < self.channel_back_at || self.dice.hit(Fault::RequestLost) {
            self.time_out(ticket);
        } else if self.dice.hit(Fault::RequestLate) {
            self.plan(TIMEOUT, 4 * MINUTE, Step::Arrive(None, request));
            self.time_out(ticket);
        } else if self.dice.hit(Fault::RequestVeryLate) {
            request.very_late = true;
            self.plan(5 * MINUTE, HOUR, Step::Arrive(None, request));
            self.time_out(ticket);
        } else {
            self.plan(0, 2, Step::Arrive(Some(ticket), request));
        }
    }

    pub fn arrive(&mut self, ticket: Option<Rc<Ticket>>, request: &Request) {
        let now = self.now();
        if self.dice.hit(Fault::RequestRepeated) {
            self.channel.serve(request, now, &mut self.dice);
        }
        let reply = self.channel.serve(request, now, &mut self.dice);
        match ticket {
            None => {}
            Some(ticket) if self.dice.hit(Fault::ReplyLost) => self.time_out(ticket),
            Some(ticket) if self.dice.hit(Fault::ReplyUnreadable) => {
                self.answer(0, ticket, Outcome::Unknown.into())
            }
            Some(ticket) => self.answer(0, ticket, reply),
        }
    }

    fn time_out(&mut self, ticket: Rc<Ticket>) {
        self.answer(TIMEOUT, ticket, Outcome::Unknown.into());
    }

    fn answer(&mut self, after: i64, ticket: Rc<Ticket>, reply: Reply) {
        if self.dice.hit(Fault::ReportRepeated) {
            self.plan(
                after,
                10 * MINUTE,
                Step::Hear(ticket.clone(), reply.clone()),
            );
        }
        let frozen = self.dice.hit(Fault::FrozenAfterCall);
        let most = if frozen { 10 * MINUTE } else { after + 2 };
        self.plan(after, most, Step::Hear(ticket, reply));
    }

    pub fn post(&mut self, callback: Callback) {
        if self.dice.hit(Fault::ForeignCallback) {
            let foreign = Callback {
                order: "0".repeat(32),
                refund: callback.refund.as_ref().map(|_| "1".repeat(32)),
                ..callback.clone()
            };
            self.plan(0, MINUTE, Step::CallBack(foreign, 1));
        }
        if !callback.insistent && self.dice.hit(Fault::CallbackLost) {
            return;
        }
        if self.dice.hit(Fault::CallbackRepeated) {
            self.plan(0, HOUR, Step::CallBack(callback.clone(), 1));
        }
        // Even a prompt one may overtake the reply to the call that caused it.
        let late = self.dice.hit(Fault::CallbackLate);
        let most = if late { HOUR } else { 2 };
        self.plan(0, most, Step::CallBack(callback, 1));
    }
}
