//! What must hold once the faults have stopped and the ledger has had days to catch up.

use counterfoil::channels::Claim;
use counterfoil_aggregates::TraceNo;
use counterfoil_aggregates::issue::IssueType::{self, *};
use counterfoil_aggregates::issue::Severity;
use counterfoil_aggregates::payment::{Payment, PaymentStatus};
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::report::Outcome;
use counterfoil_aggregates::transfer::{Transfer, TransferStatus};
use counterfoil_projections::Tracked;

use super::channel::{Order, OrderState, TransferState};
use super::faults::Manner;
use super::memory::{OUR_MERCHANT, fen};
use super::world::World;

/// Each tells a person that more may have gone out than came in.
const OVERPAID: &[IssueType] = &[
    LateRefundAfterTerminal,
    RefundAmountMismatch,
    ConfirmConflict,
    ConfirmFailed,
];

impl World<'_> {
    pub fn check_books(&self) {
        let refunds = self.memory.all::<Refund>();
        let in_flight = refunds.iter().any(|refund| refund.transfer.is_in_flight());
        for left in &self.memory.claims {
            let waits = in_flight && left.claim == Claim::RefundFailed;
            assert!(waits, "a claim was never weighed");
        }
        for payment in self.memory.all::<Payment>() {
            let number = &payment.terms.payment_no;
            let mut open = self.memory.open_issues(number);
            self.check_payment(&payment, &open);
            match &payment.confirm {
                // With no date, a report cannot be told from one about an earlier confirm.
                Some(confirm) if confirm.attempt > 1 && !self.dates_reports => continue,
                Some(_) if self.was_confirmed_before(&payment) => {
                    assert!(
                        has(&open, Severity::Money),
                        "{number} was confirmed late, with no issue"
                    )
                }
                Some(confirm) => self.check_transfer(&confirm.trace_no, &confirm.transfer, &open),
                None => {}
            }
            let mut own = refunds.clone();
            own.retain(|refund| refund.terms.payment_no == *number);
            for refund in &own {
                let about_it = self.memory.open_issues(&refund.terms.refund_no);
                self.check_refund(refund, &about_it);
                open.extend(about_it);
            }
            self.check_totals(&payment, &own, &open);
        }
    }

    fn check_payment(&self, payment: &Tracked<Payment>, open: &[IssueType]) {
        use PaymentStatus::*;
        let (number, status, order) = (
            &payment.terms.payment_no,
            payment.status,
            self.order(payment),
        );
        let agrees = match order.map(|order| order.state) {
            Some(OrderState::Paid { .. }) if status == Mismatched => has(open, Severity::Money),
            Some(OrderState::Paid { .. }) => status.is_paid(),
            Some(OrderState::Unpaid) => unreachable!("every order has expired by now"),
            None if status.is_unconcluded() => {
                self.channel.denial == Outcome::Unknown && has(open, Severity::Stuck)
            }
            Some(OrderState::Closed) | None => matches!(status, Closed | CreateFailed),
        };
        assert!(
            agrees,
            "{number} is {status} with {open:?}, and the channel has {order:?}"
        );
        let is_doubted = self.past[&payment.id].claimed && payment.paid.is_none();
        assert!(
            !is_doubted || open.contains(&PaymentQueryConflict),
            "{number}'s claimed success was dropped"
        );
        let confirm = payment.confirm.as_ref();
        let waits = status.is_unconcluded() || confirm.is_some_and(|c| c.transfer.is_in_flight());
        assert!(
            waits || !has(open, Severity::Stuck),
            "{number} has ended with {open:?}"
        );

        let was_paid = |order: &&Order| matches!(order.state, OrderState::Paid { .. });
        if let (Some(order), Some(ended_at)) =
            (order.filter(was_paid), self.past[&payment.id].ended_at)
        {
            let may_believe = !payment.acknowledged || ended_at >= payment.terms.expires_at;
            let is_misdated = !self.dates_reports && !payment.acknowledged;
            assert!(
                order.misled || order.denied && may_believe || is_misdated,
                "{number} was ended without grounds, and then paid"
            );
        }
    }

    fn check_refund(&self, refund: &Refund, open: &[IssueType]) {
        let (number, transfer) = (&refund.terms.trace_no, &refund.transfer);
        self.check_transfer(number, transfer, open);
        let waits = transfer.is_in_flight();
        assert!(
            waits || !has(open, Severity::Stuck),
            "{number} has ended with {open:?}"
        );
        if let Some(truth) = self.transfer(number).filter(|truth| truth.moves_money()) {
            assert_eq!(
                fen(transfer.spent),
                truth.fen,
                "{number} spent another amount"
            );
            let differs = truth.fen != fen(transfer.money.amount);
            assert_eq!(differs, open.contains(&RefundAmountMismatch), "{number}");
        }
    }

    fn check_transfer(&self, number: &TraceNo, transfer: &Transfer, open: &[IssueType]) {
        use TransferStatus::*;
        let (status, truth) = (transfer.status, self.transfer(number));
        let agrees = match (truth.map(|truth| truth.state), status) {
            (Some(TransferState::Working), _) => unreachable!("every transfer has ended by now"),
            (Some(TransferState::Done), _) => status == Succeeded,
            (_, Failed) => true,
            (Some(TransferState::Reversed), Succeeded) => {
                has(open, Severity::Money) || !self.dates_reports
            }
            (_, Succeeded) => false,
            (truth, Created | Refunding) => {
                let is_unknowable = match truth {
                    Some(TransferState::Hung) => true,
                    _ if self.dice.manner == Manner::Leshouying => {
                        transfer.sends[0].answer.is_none()
                            || self.channel.denial == Outcome::Unknown
                    }
                    None => transfer.sends.len() > 1 || self.channel.denial == Outcome::Unknown,
                    Some(_) => false,
                };
                is_unknowable && has(open, Severity::Stuck)
            }
        };
        assert!(
            agrees,
            "{number} is {status} with {open:?}, and the channel has {truth:?}"
        );

        let past = &self.past[&number.as_str().parse().unwrap()];
        if let Some(truth) = truth.filter(|truth| truth.moves_money() && past.over_at.is_some()) {
            // After an unanswered send, Leshouying's "failed" may only mean "never seen".
            let is_credible =
                self.dice.manner != Manner::Leshouying || transfer.sends[0].answer.is_some();
            let had_grounds = (truth.misled && is_credible) || past.ended_at.is_none();
            assert!(
                had_grounds,
                "{number} was failed without grounds, and then paid"
            );
            let is_raised =
                open.contains(&LateRefundAfterTerminal) || open.contains(&ConfirmConflict);
            assert!(
                is_raised,
                "{number} was paid after it had failed, with no issue"
            );
        }
    }

    /// `open` is of the payment and all its refunds.
    fn check_totals(&self, payment: &Payment, refunds: &[Tracked<Refund>], open: &[IssueType]) {
        let number = &payment.terms.payment_no;
        let received = match self.order(payment).map(|order| order.state) {
            Some(OrderState::Paid {
                fen,
                merchant: OUR_MERCHANT,
            }) => fen,
            _ => 0,
        };
        let transfers = self.channel.transfers.iter().filter(|transfer| {
            let order = &self.channel.orders[transfer.order];
            transfer.moves_money() && order.key.number == payment.terms.trace_no.as_str()
        });
        let paid_out: i64 = transfers.map(|transfer| transfer.fen).sum();
        assert!(
            paid_out <= received || open.iter().any(|kind| OVERPAID.contains(kind)),
            "{number} took {received} and paid out {paid_out}, with {open:?}"
        );
        let spent = refunds.iter().map(|refund| refund.transfer.spent).sum();
        assert_eq!(
            payment.refunded(),
            spent,
            "{number} and its refunds disagree"
        );
        let is_stranded = payment.status == PaymentStatus::Stranded;
        let automatic = refunds.iter().filter(|refund| refund.terms.automatic);
        assert_eq!(automatic.count(), usize::from(is_stranded), "{number}");
        assert!(
            !is_stranded || paid_out >= received || has(open, Severity::Money),
            "{number} holds stranded money, with no issue"
        );
    }
}

fn has(open: &[IssueType], severity: Severity) -> bool {
    open.iter().any(|kind| kind.severity() == severity)
}
