//! What holds under any order and repetition of reports, even ones that no channel would send.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use counterfoil::ledger::reports::{hear_payment, hear_refund};
use counterfoil::ledger::{leases, payments, refunds};
use counterfoil_aggregates::StreamId;
use counterfoil_aggregates::issue::IssueType::{LateRefundAfterTerminal, RefundAmountMismatch};
use counterfoil_aggregates::payment::{Payment, PaymentStatus};
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::report::{Outcome, Report, Source};
use counterfoil_aggregates::transfer::TransferStatus;
use counterfoil_projections::Tracked;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use rust_decimal::Decimal;
use strum::VariantArray;

use super::memory::{Memory, OUR_MERCHANT, cny, new_payment, new_refund};

const CASES: u32 = 200;
const PRICE: i64 = 10_000;

#[derive(Clone, Debug)]
enum Step {
    Attempt,
    Close(Index),
    Refund(Index, i64),
    AboutPayment(Index, Said),
    AboutRefund(Index, Said),
    Wait(i64),
    Claim,
    /// An earlier step, again.
    Repeat(Index),
}

#[derive(Clone, Debug)]
struct Said {
    source: Source,
    outcome: Outcome,
    /// How much more it names than was asked.
    excess: i64,
    /// How many events have been recorded since it was asked for.
    lag: u64,
    retryable: bool,
}

impl Said {
    fn report(&self, asked: Decimal, version: u64) -> Report {
        let mut money = cny(self.excess);
        money.amount += asked;
        Report {
            money: Some(money),
            merchant_id: Some(OUR_MERCHANT.to_owned()),
            seen_version: Some(version.saturating_sub(self.lag)),
            retryable: self.retryable,
            ..Report::new(self.source, self.outcome)
        }
    }
}

fn said() -> impl Strategy<Value = Said> {
    use {Outcome::*, Source::*};
    let source = select(
        &[
            CreateResult,
            Callback,
            QueryResult,
            QueryResult,
            CloseResult,
        ][..],
    );
    let outcome = prop_oneof![select(Outcome::VARIANTS), select(&[Succeeded, Failed][..])];
    let excess = prop_oneof![9 => Just(0), 1 => Just(1)];
    let lag = prop_oneof![4 => Just(0), 1 => Just(1)];
    (source, outcome, excess, lag, any::<bool>()).prop_map(
        |(source, outcome, excess, lag, retryable)| Said {
            source,
            outcome,
            excess,
            lag,
            retryable,
        },
    )
}

fn step() -> impl Strategy<Value = Step> {
    let index = any::<Index>;
    let fen = select(&[1, 4_000, 6_000, PRICE][..]);
    prop_oneof![
        1 => Just(Step::Attempt),
        1 => index().prop_map(Step::Close),
        4 => (index(), fen).prop_map(|(which, fen)| Step::Refund(which, fen)),
        4 => (index(), said()).prop_map(|(which, said)| Step::AboutPayment(which, said)),
        6 => (index(), said()).prop_map(|(which, said)| Step::AboutRefund(which, said)),
        2 => select(&[1, 60, 300, 7_200][..]).prop_map(Step::Wait),
        2 => Just(Step::Claim),
        3 => index().prop_map(Step::Repeat),
    ]
}

/// One order, and what the test knows of it without asking the ledger.
struct Order {
    memory: Memory,
    successes: BTreeSet<StreamId>,
    /// Refunds that the channel paid after they had failed, or for more than was asked.
    beyond_budget: BTreeSet<StreamId>,
}

impl Order {
    /// Commands may be refused. Reports and claims never are.
    fn take(&mut self, step: &Step) {
        let memory = &mut self.memory;
        let (attempts, refunds) = (memory.all::<Payment>(), memory.all::<Refund>());
        match step {
            Step::Attempt => {
                let asked = new_payment(&format!("P{}", attempts.len()), "O", PRICE);
                _ = memory.run(|unit| payments::create(unit, &asked));
            }
            Step::Close(which) => {
                _ = memory.run(|unit| payments::close(unit, which.get(&attempts).id));
            }
            Step::Refund(which, fen) => {
                let payment_no = &which.get(&attempts).terms.payment_no;
                let asked = new_refund(&format!("R{}", refunds.len()), payment_no, *fen);
                _ = memory.run(|unit| refunds::create(unit, &asked, true));
            }
            Step::AboutPayment(which, said) => {
                let payment = which.get(&attempts);
                let report = said.report(payment.terms.money.amount, payment.version);
                let heard = memory.run(|unit| hear_payment(unit, payment.id, report.clone()));
                heard.unwrap();
                if said.outcome == Outcome::Succeeded {
                    self.successes.insert(payment.id);
                }
            }
            Step::AboutRefund(which, said) if !refunds.is_empty() => {
                let refund = which.get(&refunds);
                let report = said.report(refund.terms.money.amount, refund.version);
                let heard = memory.run(|unit| hear_refund(unit, refund.id, report.clone()));
                heard.unwrap();
                if said.outcome == Outcome::Succeeded {
                    self.successes.insert(refund.id);
                    if said.excess > 0 || refund.transfer.status == TransferStatus::Failed {
                        self.beyond_budget.insert(refund.id);
                    }
                }
            }
            Step::Wait(seconds) => memory.head.now += TimeDelta::seconds(*seconds),
            Step::Claim => {
                if let Some((_, id)) = memory.next_due() {
                    memory.run(|unit| leases::claim(unit, id)).unwrap();
                }
            }
            Step::AboutRefund(..) | Step::Repeat(_) => {}
        }
    }

    fn check(&self) {
        let (attempts, refunds) = (self.memory.all::<Payment>(), self.memory.all::<Refund>());
        let is_winner = |payment: &&Tracked<Payment>| payment.status == PaymentStatus::Succeeded;
        let winners = attempts.iter().filter(is_winner).count();
        assert!(winners <= 1, "the order was paid twice");
        for payment in &attempts {
            let payment_no = &payment.terms.payment_no;
            assert_eq!(payment.paid.is_some(), self.successes.contains(&payment.id));
            assert!(winners == 0 || !payment.status.is_open(), "left open");
            assert!(!payment.status.is_unconcluded() || payment.slot.action.is_some());
            if payment.paid.is_some() && !is_winner(&payment) && !payment.is_returned() {
                assert!(!self.memory.open_issues(payment_no).is_empty());
            }
            let own = refunds.iter().filter(|r| r.terms.payment_no == *payment_no);
            let claimed: Decimal = own.map(|refund| self.check_refund(refund)).sum();
            let paid = payment.paid.map_or(Decimal::ZERO, |paid| paid.money.amount);
            assert!(claimed <= paid, "{claimed} refunded of {paid}");
        }
    }

    /// Returns what it takes from the budget.
    fn check_refund(&self, refund: &Tracked<Refund>) -> Decimal {
        let transfer = &refund.transfer;
        let succeeded = transfer.status == TransferStatus::Succeeded;
        assert_eq!(succeeded, self.successes.contains(&refund.id));
        assert!(!transfer.is_in_flight() || refund.slot.action.is_some());
        if self.beyond_budget.contains(&refund.id) {
            let open = self.memory.open_issues(&refund.terms.refund_no);
            assert!(
                open.contains(&LateRefundAfterTerminal) || open.contains(&RefundAmountMismatch)
            );
            Decimal::ZERO
        } else if transfer.status == TransferStatus::Failed {
            Decimal::ZERO
        } else {
            refund.terms.money.amount
        }
    }
}

#[test]
fn money_is_kept_under_any_order_and_repetition_of_reports() {
    let mut runner = TestRunner::new(Config {
        cases: CASES,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    });
    let kind = select(&["external", "huifu", "leshouying"][..]);
    let reached = std::cell::RefCell::new(BTreeSet::new());
    let stories = (kind, prop::collection::vec(step(), 20..80));
    let outcome = runner.run(&stories, |(kind, steps)| {
        let mut order = Order {
            memory: Memory::new(kind),
            successes: BTreeSet::new(),
            beyond_budget: BTreeSet::new(),
        };
        order.take(&Step::Attempt);
        for (done, step) in steps.iter().enumerate() {
            order.take(match step {
                Step::Repeat(which) => which.get(&steps[..=done]),
                step => step,
            });
            order.check();
        }
        let events = order.memory.log.into_iter().map(|event| event.event_type);
        reached.borrow_mut().extend(events);
        Ok(())
    });
    outcome.unwrap();
    for event in ["payment.stranded", "payment.mismatched", "refund.failed"] {
        assert!(reached.borrow().contains(event), "no case reached {event}");
    }
}
