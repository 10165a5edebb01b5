//! An aggregate's history. Each command meets all earlier events through cqrs-es's `TestFramework`.

use std::sync::Arc;

use chrono::TimeDelta;
use counterfoil_aggregates::issue::IssueType;
use counterfoil_aggregates::payment::{
    Circumstances, CloseReason, Payment, PaymentCommand, PaymentTerms,
};
use counterfoil_aggregates::refund::{Refund, RefundCommand, RefundTerms};
use counterfoil_aggregates::report::{Outcome, Report, Source};
use counterfoil_aggregates::schedule::{Action, Slot};
use counterfoil_aggregates::transfer::TransferCommand;
use counterfoil_aggregates::{
    Currency, Event, Fact, Money, Policy, Refusal, Rules, Timestamp, Verdict,
};
use cqrs_es::test::TestFramework;
use rust_decimal::Decimal;

/// The default timings, in seconds.
pub const PENDING_AFTER: i64 = 300;
pub const LIFETIME: i64 = 7200;

pub fn time(seconds: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + TimeDelta::days(20_000) + TimeDelta::seconds(seconds)
}

pub fn decimal(text: &str) -> Decimal {
    text.parse().unwrap()
}

pub fn cny(amount: &str) -> Money {
    Money {
        amount: decimal(amount),
        currency: Currency::CNY,
    }
}

pub struct Story<A: Rules> {
    events: Vec<Event<A::Fact>>,
    pub state: A,
    pub now: Timestamp,
    pub policy: Policy,
    pub slot: Slot,
}

impl<A, I: Clone> Story<A>
where
    A: Rules<Intent = I, Command = (Timestamp, I), Error = Refusal, Services = Policy>,
{
    pub fn blank() -> Self {
        Self {
            events: Vec::new(),
            state: A::default(),
            now: time(0),
            policy: Policy::default(),
            slot: Slot::default(),
        }
    }

    pub fn at(&mut self, seconds: i64) -> &mut Self {
        self.now = time(seconds);
        self
    }

    #[track_caller]
    pub fn when(&mut self, intent: impl Into<I>) -> Then<A::Fact> {
        Then(self.run(intent.into()).unwrap())
    }

    #[track_caller]
    pub fn refuses(&mut self, intent: impl Into<I>, refusal: Refusal) {
        assert_eq!(self.run(intent.into()), Err(refusal));
    }

    fn run(&mut self, intent: I) -> Result<Verdict<A::Fact>, Refusal> {
        let at = self.now;
        let then = TestFramework::<A>::with(self.policy)
            .given(self.events.clone())
            .when((at, intent.clone()));
        let verdict = self.state.decide(intent, at, &self.policy);
        match &verdict {
            Err(refusal) => then.then_expect_error(refusal.clone()),
            Ok(verdict) => {
                let events: Vec<_> = verdict
                    .facts
                    .iter()
                    .map(|fact| Event {
                        at,
                        fact: fact.clone(),
                    })
                    .collect();
                then.then_expect_events(events.clone());
                for event in events {
                    self.state.apply(event.clone());
                    self.events.push(event);
                }
            }
        }
        assert_eq!(self.state.violation(), None);
        verdict
    }
}

pub struct Then<F>(pub Verdict<F>);

impl<F: Fact> Then<F> {
    /// Exactly these events, named without their aggregate, and exactly these issues.
    #[track_caller]
    pub fn then(&self, events: &[&str], issues: &[IssueType]) -> &Self {
        let types: Vec<_> = self.0.facts.iter().map(Fact::event_type).collect();
        let names: Vec<_> = types
            .iter()
            .map(|name| name.split_once('.').unwrap().1)
            .collect();
        let found: Vec<_> = self.0.findings.iter().map(|finding| finding.kind).collect();
        assert_eq!((&names[..], &found[..]), (events, issues));
        self
    }

    #[track_caller]
    pub fn nothing(&self) {
        self.then(&[], &[]).queries(None);
    }

    #[track_caller]
    pub fn queries(&self, query: Option<Action>) {
        assert_eq!(self.0.query_now, query);
    }

    pub fn has_cleared(&self, kind: IssueType) -> bool {
        self.0.cleared.iter().any(|(cleared, _)| *cleared == kind)
    }

    #[track_caller]
    pub fn clears(&self, kind: IssueType) -> &Self {
        assert!(self.has_cleared(kind), "{kind} is not cleared");
        self
    }
}

/// A report whose query, if it is one, began at `version`.
pub fn report(source: Source, outcome: Outcome, version: u64) -> Report {
    Report {
        seen_version: Some(version),
        ..Report::new(source, outcome)
    }
}

/// A success that fits [`terms`].
pub fn success(source: Source) -> Report {
    Report {
        money: Some(cny("100.00")),
        merchant_id: Some("M1".into()),
        ..Report::new(source, Outcome::Succeeded)
    }
}

pub fn with_serial(mut report: Report, serial: &str) -> Report {
    report.evidence.channel_serial = Some(serial.into());
    report
}

pub fn terms() -> PaymentTerms {
    PaymentTerms {
        payment_no: "P1".into(),
        merchant_id: Some("M1".into()),
        money: cny("100.00"),
        expires_at: time(LIFETIME),
        ..PaymentTerms::default()
    }
}

pub const CLOSE: PaymentCommand = PaymentCommand::Close(CloseReason::Requested);

pub fn reserve(refund_no: &str, amount: &str, by_operator: bool) -> PaymentCommand {
    PaymentCommand::ReserveRefund {
        refund_no: refund_no.into(),
        amount: decimal(amount),
        by_operator,
    }
}

pub fn settle(refund_no: &str, spent: Option<&str>) -> PaymentCommand {
    PaymentCommand::SettleRefund {
        refund_no: refund_no.into(),
        spent: spent.map(decimal),
    }
}

pub fn ask_to_abandon(user: &str) -> TransferCommand {
    TransferCommand::RequestAbandon {
        user: user.into(),
        evidence: "ticket 7".into(),
    }
}

pub fn approve_abandon(user: &str) -> TransferCommand {
    TransferCommand::ApproveAbandon {
        user: user.into(),
        evidence: None,
    }
}

impl Story<Payment> {
    pub fn tell(&mut self, report: Report) -> Then<<Payment as Rules>::Fact> {
        self.when(PaymentCommand::Report(
            report.into(),
            Circumstances::default(),
        ))
    }

    pub fn hear(&mut self, source: Source, outcome: Outcome) -> Then<<Payment as Rules>::Fact> {
        self.tell(report(source, outcome, self.state.version))
    }
}

impl Story<Refund> {
    pub fn tell(&mut self, report: Report) -> Then<<Refund as Rules>::Fact> {
        self.when(TransferCommand::Report(report))
    }

    pub fn hear(&mut self, source: Source, outcome: Outcome) -> Then<<Refund as Rules>::Fact> {
        self.tell(report(source, outcome, self.state.version))
    }
}

pub fn created_with(terms: PaymentTerms) -> Story<Payment> {
    let mut payment = Story::<Payment>::blank();
    payment
        .when(PaymentCommand::Create(terms.into()))
        .then(&["created"], &[]);
    payment
}

pub fn created() -> Story<Payment> {
    created_with(terms())
}

pub fn acknowledged() -> Story<Payment> {
    let mut payment = created();
    payment
        .hear(Source::CreateResult, Outcome::Pending)
        .then(&["acknowledged"], &[]);
    payment
}

pub fn closing() -> Story<Payment> {
    let mut payment = acknowledged();
    payment.when(CLOSE).then(&["close_wanted"], &[]);
    payment
}

pub fn cancelled() -> Story<Payment> {
    let mut payment = closing();
    for round in 1..=3 {
        payment
            .at(60 * round)
            .when(PaymentCommand::SendClose)
            .then(&["close_sent"], &[]);
    }
    payment
        .at(240)
        .when(PaymentCommand::SendClose)
        .then(&["cancelled"], &[IssueType::PaymentCloseUnconfirmed]);
    payment
}

pub fn paid() -> Story<Payment> {
    let mut payment = acknowledged();
    payment
        .tell(with_serial(success(Source::Callback), "S1"))
        .then(&["succeeded"], &[]);
    payment
}

pub fn create_refund(amount: &str, automatic: bool) -> RefundCommand {
    RefundCommand::Create(Arc::new(RefundTerms {
        money: cny(amount),
        automatic,
        ..RefundTerms::default()
    }))
}

/// A refund of 60.00, sent once.
pub fn sent_refund() -> Story<Refund> {
    let mut refund = Story::<Refund>::blank();
    refund
        .when(create_refund("60.00", false))
        .then(&["created", "sent"], &[]);
    refund
}
