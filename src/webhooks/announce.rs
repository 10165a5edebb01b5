//! Which facts are announced, and the outbox rows that commit with them.

use counterfoil_aggregates::issue::{Issue, IssueFact, IssueType};
use counterfoil_aggregates::payment::{Payment, PaymentFact};
use counterfoil_aggregates::refund::{Refund, RefundFact};
use counterfoil_aggregates::transfer::TransferFact;
use counterfoil_aggregates::webhooks::{MessageType, Webhooks};
use counterfoil_aggregates::{Policy, StreamId, Timestamp, Verdict};
use counterfoil_projections::issue::IssueRow;
use counterfoil_projections::payment::PaymentRow;
use counterfoil_projections::read_models::ReadModel;
use counterfoil_projections::refund::RefundRow;
use counterfoil_projections::{Streamed, Tracked};
use serde::Serialize;

use super::outbox::{Delivery, Due, Message};
use crate::store::{Stop, Unit};

/// An aggregate that webhooks speak of.
pub trait Announced: Streamed {
    /// `self` is the state after the fact's command.
    fn message_type(&self, fact: &Self::Fact) -> Option<MessageType>;

    fn data(object: &Tracked<Self>) -> impl ReadModel + Serialize;
}

/// [`Unit::execute`], and a message for each of its facts that an endpoint wants.
pub fn execute<A: Announced>(
    unit: &mut Unit,
    id: StreamId,
    intent: A::Intent,
    policy: &Policy,
) -> Result<Verdict<A::Fact>, Stop> {
    let first = unit.position() + 1;
    let verdict = unit.execute::<A>(id, intent, policy)?;
    for (fact, position) in verdict.facts.iter().zip(first..) {
        // An outcome is the last fact of its command, so this is the object as of that event.
        let object = unit.get::<A>(id)?;
        let Some(kind) = object.message_type(fact) else {
            continue;
        };
        let Some(webhooks) = listening(unit, kind)? else {
            continue;
        };
        let data = A::data(&object);
        let news = News {
            kind,
            object: id,
            version: A::into_state(object.state.clone()).version(),
            position,
            number: data.key(),
        };
        queue(unit, &webhooks, news, &data);
    }
    Ok(verdict)
}

/// The tenant's endpoints, if any of them wants this type.
pub(super) fn listening(
    unit: &mut Unit,
    kind: MessageType,
) -> Result<Option<Tracked<Webhooks>>, Stop> {
    let webhooks = unit.find::<Webhooks>(Webhooks::id(unit.tenant))?;
    Ok(webhooks.filter(|all| all.endpoints.values().any(|one| one.wants(kind))))
}

/// The event that a message is about.
pub(super) struct News<'a> {
    pub kind: MessageType,
    pub object: StreamId,
    pub version: u64,
    pub position: i64,
    pub number: &'a str,
}

#[derive(Serialize)]
struct Body<D> {
    r#type: MessageType,
    timestamp: Timestamp,
    data: D,
}

pub(super) fn queue(unit: &mut Unit, webhooks: &Webhooks, news: News, data: impl Serialize) {
    let body = Body {
        r#type: news.kind,
        timestamp: unit.now,
        data,
    };
    unit.keep(Message {
        position: news.position,
        created_at: unit.now,
        aggregate_id: news.object.0,
        id: Message::id(news.object, news.version, news.kind),
        r#type: news.kind,
        number: news.number.to_owned(),
        body: serde_json::to_string(&body).expect("rows have only string keys"),
    });
    for (name, endpoint) in &webhooks.endpoints {
        if endpoint.wants(news.kind) {
            unit.keep(Delivery::queued(name, news.position, unit.now));
            if !endpoint.disabled {
                make_due(unit, name);
            }
        }
    }
}

pub(super) fn make_due(unit: &mut Unit, endpoint: &str) {
    unit.keep(Due {
        endpoint: endpoint.to_owned(),
        due_at: unit.now,
    });
    unit.ring();
}

impl Announced for Payment {
    fn message_type(&self, fact: &PaymentFact) -> Option<MessageType> {
        Some(match fact {
            PaymentFact::Succeeded { .. } => MessageType::PaymentSucceeded,
            PaymentFact::Failed { .. } => MessageType::PaymentFailed,
            PaymentFact::Closed { .. } => MessageType::PaymentClosed,
            PaymentFact::Cancelled {} => MessageType::PaymentCancelled,
            PaymentFact::Stranded { .. } => MessageType::PaymentStranded,
            PaymentFact::Mismatched { .. } => MessageType::PaymentMismatched,
            PaymentFact::Confirm(TransferFact::Succeeded { .. }) => MessageType::PaymentConfirmed,
            _ => return None,
        })
    }

    fn data(payment: &Tracked<Self>) -> impl ReadModel + Serialize {
        PaymentRow::of(payment, payment.position)
    }
}

impl Announced for Refund {
    fn message_type(&self, fact: &RefundFact) -> Option<MessageType> {
        use TransferFact::{Abandoned, Failed, Succeeded};
        match fact {
            RefundFact::Transfer(Succeeded { .. }) => Some(MessageType::RefundSucceeded),
            RefundFact::Transfer(Failed { .. } | Abandoned { .. }) => {
                Some(MessageType::RefundFailed)
            }
            _ => None,
        }
    }

    fn data(refund: &Tracked<Self>) -> impl ReadModel + Serialize {
        RefundRow::of(refund, refund.position)
    }
}

impl Announced for Issue {
    fn message_type(&self, fact: &IssueFact) -> Option<MessageType> {
        match fact {
            // Two flaky endpoints would go on telling each other of their failures for ever.
            _ if self.finding.kind == IssueType::WebhookUndelivered => None,
            IssueFact::Opened { .. } | IssueFact::Reopened { .. } => Some(MessageType::IssueOpened),
            IssueFact::Resolved(_) | IssueFact::Ignored(_) => Some(MessageType::IssueResolved),
            IssueFact::Extended { .. } | IssueFact::Commented(_) => None,
        }
    }

    fn data(issue: &Tracked<Self>) -> impl ReadModel + Serialize {
        IssueRow::of(issue, issue.id, issue.position)
    }
}
