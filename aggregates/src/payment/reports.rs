//! What a report means for a payment. The first rule that fits applies.

use super::{CloseReason, Payment, PaymentFact, PaymentStatus, StrandedReason};
use crate::issue::{Finding, IssueType, IssueType::*};
use crate::report::{Evidence, Outcome, Report, Source};
use crate::schedule::Action;
use crate::{Policy, Timestamp, Verdict};

const MISMATCHES: &[IssueType] = &[
    PaymentAmountMismatch,
    PaymentMerchantMismatch,
    PaymentCollectorUnknown,
    PaymentMerchantUnverified,
];

/// What other aggregates know that bears on a success.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Circumstances {
    /// The merchant that the report names is registered on the channel.
    pub merchant_registered: bool,
    /// The payment that has already paid the order.
    pub order_paid_by: Option<String>,
}

type Ruling = Verdict<PaymentFact>;

impl Payment {
    pub(super) fn judge(
        &self,
        report: Report,
        circumstances: &Circumstances,
        now: Timestamp,
        policy: &Policy,
    ) -> Ruling {
        use {Outcome::*, Source::*};
        let mut ruling = Ruling::no_change();
        let unconcluded = self.status.is_unconcluded();
        let began = report.as_of(now);
        let young = began < self.created_at + policy.timings.pending_after;
        if unconcluded && report.source() == QueryResult && report.outcome != Unknown {
            ruling.clear(&[PaymentQueryFailed], "The channel answered a query.");
        }
        match (report.source(), report.outcome) {
            (_, Succeeded) => self.judge_success(report, circumstances, &mut ruling),
            (CloseResult, AlreadyPaid) if !self.status.is_paid() => {
                let finding = Finding::new(
                    PaymentCloseConflict,
                    "The channel refused to close the payment because it is paid.",
                );
                ruling.findings.push(
                    finding
                        .comparing("unpaid", "already_paid")
                        .over(self.terms.money),
                );
                ruling.query_now = Some(Action::QueryPayment);
            }
            _ if report.is_overtaken(self.version) => {}
            (QueryResult, Failed | Closed | NotFound)
                if self.paid.is_some() && !self.has_refund_standing() =>
            {
                let finding = Finding::new(
                    PaymentQueryConflict,
                    "A query denies a payment that was reported paid.",
                );
                ruling.findings.push(
                    finding
                        .comparing(self.status, report.outcome)
                        .over(self.terms.money),
                );
            }
            // These speak of the close, not of the payment.
            (CloseResult, Pending | Failed | NotFound | Unknown) => {}
            (source, Pending) if !unconcluded => {
                // We ended it, yet the payer can still pay, and the callback may be lost.
                if source == QueryResult && self.paid.is_none() && began < self.terms.expires_at {
                    ruling.query_again = Some(Action::QueryPayment);
                }
                self.learn(report.evidence, &mut ruling)
            }
            // It may have told of a success, and nothing else may be due.
            (Callback, Unknown) if !self.status.is_paid() => {
                ruling.query_now = Some(Action::QueryPayment)
            }
            _ if !unconcluded => {}
            (Callback, Failed | Closed) => ruling.query_now = Some(Action::QueryPayment),
            // The create may still be in transit.
            (QueryResult, NotFound | Failed) if !self.acknowledged && young => {}
            // Some wallets know no order until it is scanned.
            (QueryResult, NotFound) if self.acknowledged && began < self.terms.expires_at => {
                self.still_pending(report.evidence, young, now, &mut ruling)
            }
            (CreateResult, Failed) | (QueryResult, Failed | NotFound) | (_, Closed) => {
                self.end(report, &mut ruling)
            }
            (_, Pending) => self.still_pending(report.evidence, young, now, &mut ruling),
            (CreateResult, Unknown) if self.status == PaymentStatus::Created => {
                ruling.facts.push(PaymentFact::CreateUnanswered {
                    evidence: report.evidence,
                });
            }
            (QueryResult, Unknown) => {
                let finding = Finding::new(
                    PaymentQueryFailed,
                    "A query for the payment had no readable answer.",
                );
                ruling.findings.push(finding.over(self.terms.money));
            }
            _ => {}
        }
        ruling
    }

    fn judge_success(&self, report: Report, circumstances: &Circumstances, ruling: &mut Ruling) {
        let money = self.terms.money;
        let is_query = report.source() == Source::QueryResult;
        if let Some(serial) = self.paid.and(self.receipt.second_serial(&report.evidence)) {
            let first = self.receipt.channel_serial.as_deref().unwrap_or_default();
            let finding = Finding::new(
                PaymentDuplicate,
                "The channel reported a second payment under the same number.",
            );
            ruling.findings.push(
                finding
                    .comparing(first, serial)
                    .over(report.money.unwrap_or(money)),
            );
        }
        let misfits = self.misfits(&report, circumstances);
        let fits = misfits.is_empty();
        ruling.findings.extend(misfits);
        if self.status.is_paid() {
            if fits {
                self.learn(report.evidence, ruling);
            }
            return;
        }
        if self.status == PaymentStatus::Mismatched && (!is_query || !self.refunds.is_empty()) {
            if fits && self.refunds.is_empty() {
                ruling.query_now = Some(Action::QueryPayment);
            }
            return;
        }
        self.clear_stuck("The payment was paid.", ruling);
        ruling.clear(&[PaymentCloseConflict], "The payment was paid.");
        if !fits {
            return self.mismatch(report, ruling);
        }
        if self.mismatch.is_some() {
            ruling.clear(MISMATCHES, "A query reported a success that fits.");
        }
        let evidence = report.evidence;
        let (reason, detail) = match &circumstances.order_paid_by {
            _ if self.told_over_at.is_some() => (
                StrandedReason::OrderCancelled,
                "The payer paid after the merchant was told that it is over.".to_owned(),
            ),
            Some(winner) => (
                StrandedReason::Duplicate,
                format!("The order was already paid, by payment {winner}."),
            ),
            None => return ruling.facts.push(PaymentFact::Succeeded { evidence }),
        };
        ruling.findings.push(
            Finding::new(reason.issue(), detail)
                .comparing("unpaid", "paid")
                .over(money),
        );
        ruling
            .facts
            .push(PaymentFact::Stranded { reason, evidence });
    }

    /// Each way in which a success does not fit. What it leaves out never differs from what is recorded.
    fn misfits(&self, report: &Report, circumstances: &Circumstances) -> Vec<Finding> {
        let money = self.terms.money;
        let mut misfits = Vec::new();
        match report.money {
            Some(paid) if paid != money => misfits.push(
                Finding::new(
                    PaymentAmountMismatch,
                    format!("The channel reported {paid} paid, not {money}."),
                )
                .comparing_money(money, paid),
            ),
            None if !self.status.is_paid() => misfits.push(
                Finding::new(
                    PaymentAmountMismatch,
                    "The channel reported a success with no amount.",
                )
                .comparing(money.amount, "none"),
            ),
            _ => {}
        }
        if let Some(ours) = &self.terms.merchant_id {
            let misfit = match &report.merchant_id {
                Some(named) if named == ours => None,
                None if self.status.is_paid() => None,
                None => Some((
                    PaymentMerchantUnverified,
                    "The channel did not say which merchant was paid.",
                )),
                Some(_) if circumstances.merchant_registered => Some((
                    PaymentMerchantMismatch,
                    "Another of the channel's merchants was paid.",
                )),
                Some(_) => Some((
                    PaymentCollectorUnknown,
                    "A merchant that is not registered on the channel was paid.",
                )),
            };
            let named = report.merchant_id.as_deref().unwrap_or("none");
            misfits.extend(
                misfit.map(|(kind, detail)| Finding::new(kind, detail).comparing(ours, named)),
            );
        }
        misfits
            .into_iter()
            .map(|misfit| misfit.over(report.money.unwrap_or(money)))
            .collect()
    }

    fn mismatch(&self, report: Report, ruling: &mut Ruling) {
        let recorded = self.paid.map(|paid| paid.money);
        // With no amount reported, nothing is known to have been received.
        let paid = report
            .money
            .unwrap_or(self.terms.money.with_amount(0.into()));
        let repeated = self.mismatch.as_ref().is_some_and(|known| {
            known.confirmed
                && report.money.is_none_or(|money| Some(money) == recorded)
                && (report.merchant_id.is_none() || known.merchant_id == report.merchant_id)
        });
        if repeated {
            self.learn(report.evidence, ruling);
        } else {
            ruling.facts.push(PaymentFact::Mismatched {
                paid,
                merchant_id: report.merchant_id,
                evidence: report.evidence,
            });
        }
    }

    fn still_pending(&self, evidence: Evidence, young: bool, now: Timestamp, ruling: &mut Ruling) {
        let is_query = evidence.source == Source::QueryResult;
        if self.acknowledged {
            self.learn(evidence, ruling);
        } else {
            ruling.facts.push(PaymentFact::Acknowledged { evidence });
        }
        if is_query && !young {
            let finding = Finding::new(
                PaymentPendingTimeout,
                "The payment is still unpaid past pending-after.",
            );
            ruling.findings.push(finding.over(self.terms.money));
        }
        // Only an answer expires a payment, so an outage expires nothing.
        if is_query && now >= self.terms.expires_at && self.status.is_open() {
            ruling.facts.push(PaymentFact::CloseWanted {
                reason: CloseReason::Expired,
            });
        }
    }

    fn end(&self, report: Report, ruling: &mut Ruling) {
        self.clear_stuck("The payment ended unpaid.", ruling);
        if report.outcome == Outcome::Closed || self.close_wanted_at.is_some() {
            return ruling.facts.push(PaymentFact::Closed {
                evidence: report.evidence,
            });
        }
        if report.source() == Source::QueryResult {
            let finding = Finding::new(
                PaymentProviderFailed,
                "A query found that the payment had failed at the channel.",
            );
            ruling.findings.push(
                finding
                    .comparing(self.status, report.outcome)
                    .over(self.terms.money),
            );
            ruling.clear(
                &[PaymentProviderFailed],
                "No money moved; this is only for the record.",
            );
        }
        ruling.facts.push(PaymentFact::Failed {
            evidence: report.evidence,
        });
    }

    fn clear_stuck(&self, reason: &'static str, ruling: &mut Ruling) {
        if self.status.is_unconcluded() {
            ruling.clear(&[PaymentPendingTimeout, PaymentQueryFailed], reason);
        }
        if self.status == PaymentStatus::CancelUnconfirmed {
            ruling.clear(&[PaymentCloseUnconfirmed], reason);
        }
    }

    fn learn(&self, evidence: Evidence, ruling: &mut Ruling) {
        if self.receipt.would_learn(&evidence) {
            ruling.facts.push(PaymentFact::DetailsLearned { evidence });
        }
    }
}
