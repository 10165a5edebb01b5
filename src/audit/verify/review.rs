//! What can be told from one page of a log, with no I/O.

use std::panic::{AssertUnwindSafe, catch_unwind};

use counterfoil_aggregates::order::Order;
use counterfoil_aggregates::payment::Payment;
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::tenant::{TENANT_KEY, Tenant, TenantFact};
use counterfoil_aggregates::{Fact, StreamId, TenantId};
use counterfoil_projections::log::StoredEvent;
use counterfoil_projections::{State, Stream, Unreadable};
use foldhash::{HashMap, HashMapExt};

use super::Restore;
use super::claims::Balance;
use super::findings::{Check, Findings};
use crate::audit::Link;

pub(super) struct Review {
    pub tenant: TenantId,
    pub links: Vec<Link>,
    pub findings: Findings,
    pub balance: Balance,
    pub tenant_name: Option<String>,
    pub restores: Vec<Restore>,
    pub rows: usize,
    pub sampled: usize,
}

/// Each stream's events together, in the page's order.
pub(super) fn by_stream(page: &[StoredEvent]) -> Vec<Vec<&StoredEvent>> {
    let mut places = HashMap::with_capacity(page.len());
    let mut streams: Vec<Vec<&StoredEvent>> = Vec::new();
    for event in page {
        let place = *places.entry(&event.aggregate_id).or_insert(streams.len());
        match streams.get_mut(place) {
            Some(stream) => stream.push(event),
            None => streams.push(vec![event]),
        }
    }
    streams
}

/// `None` for any spelling but ours, which could hide a second stream behind one id.
pub(super) fn stream_id(text: &str) -> Option<StreamId> {
    let digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    let ours = text.len() == 32 && text.bytes().all(digit);
    text.parse().ok().filter(|_| ours)
}

impl Review {
    /// Checks that the page follows `previous`, link by link.
    pub fn of_chain(tenant: TenantId, mut previous: Link, page: &[StoredEvent]) -> Self {
        let mut review = Self {
            tenant,
            links: Vec::with_capacity(page.len()),
            findings: Findings::default(),
            balance: Balance::default(),
            tenant_name: None,
            restores: Vec::new(),
            rows: 0,
            sampled: 0,
        };
        let restored = TenantFact::Restored {}.event_type();
        for event in page {
            if let Some((position, problem)) = previous.refuses(tenant, event) {
                review.findings.add(Check::Chain, position, problem);
            }
            previous = Link::of(event);
            review.links.push(previous);
            if event.event_type == restored {
                review.restores.push(Restore {
                    position: event.position,
                    recorded_at: event.recorded_at,
                });
            }
        }
        review
    }

    /// Replays one stream, and judges the events that are `within` this page. The others are judged
    /// with their own pages. `None` if any is unreadable.
    pub fn replay(
        &mut self,
        before: &[StoredEvent],
        within: &[&StoredEvent],
        after: &[StoredEvent],
    ) -> Option<Stream> {
        let replay = AssertUnwindSafe(|| {
            let mut stream = None;
            before
                .iter()
                .try_for_each(|event| apply(&mut stream, event).ok())?;
            self.judge(&mut stream, within)?;
            after
                .iter()
                .try_for_each(|event| apply(&mut stream, event).ok())?;
            stream
        });
        // Forged amounts can overflow a sum.
        catch_unwind(replay).unwrap_or_else(|_| {
            let position = within.first()?.position;
            let problem = "its stream holds values that no command can record";
            self.findings.add(Check::Replay, position, problem);
            None
        })
    }

    fn judge(&mut self, stream: &mut Option<Stream>, events: &[&StoredEvent]) -> Option<()> {
        let (Some(first), Some(last)) = (events.first(), events.last()) else {
            return Some(());
        };
        let mut broken = None;
        if let Some(Stream { state, .. }) = stream {
            self.balance.post(state, -1, first.position);
            broken = state.violation();
        }
        let outcome = events.iter().try_for_each(|event| {
            apply(stream, event)?;
            let replayed = stream.as_ref().expect("an event was applied");
            if event.sequence == 1 {
                self.admit(replayed, event)?;
            }
            let violation = replayed.state.violation();
            if let Some(rule) = violation.filter(|_| violation != broken) {
                let problem = format!("{} breaks a rule: {rule}", called(replayed, event));
                self.findings.add(Check::Money, event.position, problem);
            }
            broken = violation;
            Ok::<_, Unreadable>(())
        });
        if let Some(Stream { state, .. }) = stream {
            self.balance.post(state, 1, last.position);
        }
        let report = |unreadable: Unreadable| {
            self.findings
                .add(Check::Replay, unreadable.position, unreadable.to_string())
        };
        outcome.map_err(report).ok()
    }

    /// A stream's id follows from its number, so that no number has two streams.
    fn admit(&mut self, stream: &Stream, first: &StoredEvent) -> Result<(), Unreadable> {
        let tenant = self.tenant;
        let id = match &stream.state {
            State::Payment(payment) => tenant.stream::<Payment>(&payment.terms.payment_no),
            State::Refund(refund) => tenant.stream::<Refund>(&refund.terms.refund_no),
            State::Order(order) => tenant.stream::<Order>(&order.order_no),
            State::Tenant(created) => {
                self.tenant_name.get_or_insert(created.name.clone());
                tenant.stream::<Tenant>(TENANT_KEY)
            }
            _ => stream.id,
        };
        if stream_id(&first.aggregate_id) == Some(id) {
            return Ok(());
        }
        let cause = format!("its stream's id should be {id}");
        Err(first.envelope().unreadable(cause))
    }
}

fn apply(stream: &mut Option<Stream>, event: &StoredEvent) -> Result<(), Unreadable> {
    match stream {
        Some(stream) => stream.apply(&event.envelope()),
        None => Stream::begin(&event.envelope()).map(|begun| *stream = Some(begun)),
    }
}

fn called(stream: &Stream, event: &StoredEvent) -> String {
    match &stream.state {
        State::Payment(payment) => format!("payment {}", payment.terms.payment_no),
        _ => format!("{} {}", event.aggregate_type, stream.id),
    }
}
