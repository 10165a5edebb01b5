//! Counts of the faults and rules that were reached, so that a run cannot pass by doing nothing.

use std::collections::BTreeMap;

use counterfoil_aggregates::issue::Issue;
use counterfoil_aggregates::payment::{Payment, PaymentFact};
use counterfoil_aggregates::report::{Outcome, Report, Source};
use counterfoil_aggregates::transfer::TransferFact;
use strum::{VariantArray, VariantNames};

use super::faults::{Dice, Fault, Manner};
use super::memory::Memory;

/// The status before, the source, the outcome, and the status after. `same` is no event at all.
const RULINGS: &str = "
    CREATED create-result pending PREPAY_CREATED
    CREATED create-result unknown CREATE_UNKNOWN
    CREATED create-result failed CREATE_FAILED
    CREATED callback succeeded SUCCEEDED
    CREATE_UNKNOWN query-result not_found same
    CREATE_UNKNOWN query-result not_found CREATE_FAILED
    CREATE_UNKNOWN query-result pending PREPAY_CREATED
    PREPAY_CREATED callback failed same
    PREPAY_CREATED callback succeeded MISMATCHED
    PREPAY_CREATED query-result succeeded SUCCEEDED
    PREPAY_CREATED query-result not_found same
    PREPAY_CREATED query-result unknown same
    PREPAY_CREATED query-result pending CLOSING
    PREPAY_CREATED query-result failed CREATE_FAILED
    PREPAY_CREATED query-result closed CLOSED
    CLOSING close-result closed CLOSED
    CLOSING close-result failed same
    CLOSING close-result already_paid same
    CLOSING query-result failed CLOSED
    CLOSING query-result succeeded SUCCEEDED
    CLOSING query-result succeeded STRANDED
    CANCEL_UNCONFIRMED query-result failed CLOSED
    CANCEL_UNCONFIRMED query-result succeeded STRANDED
    CLOSED query-result succeeded STRANDED
    CREATE_FAILED query-result pending same
    CREATE_FAILED query-result succeeded STRANDED
    MISMATCHED callback succeeded same
    MISMATCHED query-result succeeded SUCCEEDED
    SUCCEEDED callback succeeded same
    SUCCEEDED query-result failed same
    CREATED create-result pending REFUNDING
    CREATED create-result failed CREATED
    CREATED query-result not_found CREATED
    CREATED query-result not_found FAILED
    CREATED query-result failed same
    REFUNDING callback failed same
    REFUNDING query-result failed FAILED
    REFUNDING query-result succeeded SUCCEEDED
    FAILED query-result pending same
    FAILED query-result succeeded SUCCEEDED";

const ISSUES_AND_REFUSALS: &str = "
    PAYMENT_AMOUNT_MISMATCH PAYMENT_MERCHANT_MISMATCH PAYMENT_COLLECTOR_UNKNOWN
    PAYMENT_MERCHANT_UNVERIFIED PAYMENT_DUPLICATE PAYMENT_ORDER_CANCELLED PAYMENT_CLOSE_CONFLICT
    PAYMENT_QUERY_CONFLICT PAYMENT_PENDING_TIMEOUT PAYMENT_QUERY_FAILED PAYMENT_CLOSE_UNCONFIRMED
    PAYMENT_PROVIDER_FAILED CONFIRM_PENDING_TIMEOUT CONFIRM_FAILED CONFIRM_CONFLICT
    REFUND_AMOUNT_MISMATCH REFUND_DUPLICATE REFUND_REVERSED LATE_REFUND_AFTER_TERMINAL
    STRANDED_REFUND_REJECTED REFUND_PENDING_TIMEOUT REFUND_QUERY_FAILED
    PAYMENT_NOT_FOUND REFUND_NOT_FOUND
    order_paid already_paid not_refundable operator_required refund_exceeds_budget refund_in_flight
    settlement_confirmed confirm_amount_differs not_abandonable send_in_transit second_user_required
    channel_paused overtaken_query";

#[derive(Default)]
pub struct Tally {
    /// Payments, each with its refunds and confirms.
    pub lifecycles: u64,
    pub events: u64,
    faults: BTreeMap<(Fault, Manner), u64>,
    rulings: BTreeMap<(&'static str, Source, Outcome, &'static str), u64>,
    names: BTreeMap<String, u64>,
}

impl Tally {
    pub fn add_name(&mut self, name: &str) {
        match self.names.get_mut(name) {
            Some(count) => *count += 1,
            None => _ = self.names.insert(name.to_owned(), 1),
        }
    }

    /// `before` and `after` are the object's status and version.
    pub fn add_ruling(
        &mut self,
        report: &Report,
        before: (&'static str, u64),
        after: (&'static str, u64),
    ) {
        if report.is_overtaken(before.1) {
            return self.add_name("overtaken_query");
        }
        let after = if after == before { "same" } else { after.0 };
        let ruling = (before.0, report.source(), report.outcome, after);
        *self.rulings.entry(ruling).or_default() += 1;
    }

    pub fn add_world(&mut self, memory: &Memory, dice: &Dice) {
        self.lifecycles += memory.all::<Payment>().len() as u64;
        self.events += memory.log.len() as u64;
        for (fault, hits) in Fault::VARIANTS
            .iter()
            .zip(dice.hits)
            .filter(|(_, hits)| *hits > 0)
        {
            *self.faults.entry((*fault, dice.manner)).or_default() += hits;
        }
        for event in &memory.log {
            self.add_name(&event.event_type);
        }
        for issue in memory.all::<Issue>() {
            self.add_name(issue.finding.kind.into());
        }
    }

    /// Each fault in each manner that has it, and each rule, with how often it was reached.
    pub fn reached(&self) -> Vec<(String, u64)> {
        let faults = Fault::VARIANTS.iter().flat_map(|fault| {
            fault.manners().iter().map(move |manner| {
                let count = self.faults.get(&(*fault, *manner));
                (format!("fault {fault:?} {manner}"), count)
            })
        });
        let rulings = RULINGS.trim().lines().map(|line| {
            let words: Vec<_> = line.split_whitespace().collect();
            let (source, outcome) = (words[1].parse().unwrap(), words[2].parse().unwrap());
            let count = self.rulings.get(&(words[0], source, outcome, words[3]));
            (format!("rule {}", line.trim()), count)
        });
        let of_payments = PaymentFact::VARIANTS
            .iter()
            .filter(|fact| **fact != "confirm");
        let of_refunds = TransferFact::VARIANTS.iter();
        let names = (of_payments.map(|fact| format!("payment.{fact}")))
            .chain(of_refunds.map(|fact| format!("refund.{fact}")))
            .chain(ISSUES_AND_REFUSALS.split_whitespace().map(str::to_owned))
            .map(|name| (format!("rule {name}"), self.names.get(&name)));
        let all = faults.chain(rulings).chain(names);
        all.map(|(name, count)| (name, count.copied().unwrap_or(0)))
            .collect()
    }
}
