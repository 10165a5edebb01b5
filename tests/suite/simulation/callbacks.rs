//! A callback reaches a node, and is sent again if it is not acknowledged.

use counterfoil::channels::{Claim, Notice};
use counterfoil::ledger::callbacks;
use counterfoil::ledger::reports::{hear_payment, hear_refund};
use counterfoil_aggregates::StreamId;
use counterfoil_aggregates::report::{Outcome, Report, Source};

use super::agenda::MINUTE;
use super::channel::Callback;
use super::faults::Manner;
use super::memory::CHANNEL;
use super::nodes::report;
use super::world::{Step, World};

/// Huifu's number. Leshouying's is not known.
const MAX_ATTEMPTS: u32 = 4;

impl World<'_> {
    pub fn receive(&mut self, callback: Callback, attempt: u32) {
        let number = callback.refund.as_ref().unwrap_or(&callback.order);
        let id: StreamId = number.parse().expect("it is a trace_no");
        let report = report(Source::Callback, callback.says.clone());
        let notice = self.notice(&callback, report.clone());
        let manner = self.dice.manner;
        // What a prompt says is not ruled on, so it must not count as a rule reached.
        let ruled_on = match notice {
            Notice::Prompt { .. } => Report::new(Source::Callback, Outcome::Unknown),
            _ => report.clone(),
        };
        let is_acknowledged =
            self.rule_on(id, &ruled_on, |unit| match (manner, &callback.refund) {
                (Manner::External, Some(_)) => hear_refund(unit, id, report.clone()).map(drop),
                (Manner::External, None) => hear_payment(unit, id, report.clone()).map(drop),
                _ => callbacks::hear(unit, CHANNEL, &notice, None),
            });
        if !is_acknowledged {
            if callback.insistent || attempt < MAX_ATTEMPTS {
                self.plan(5, MINUTE, Step::CallBack(callback, attempt + 1));
            }
        } else if let Some(past) = self.past.get_mut(&id) {
            past.claimed |= report.outcome == Outcome::Succeeded;
        } else {
            let raised = [number, &callback.order].map(|named| self.memory.open_issues(named));
            assert!(
                !raised.concat().is_empty(),
                "a foreign callback was dropped"
            );
        }
    }

    /// An adapter's part, less the wire.
    fn notice(&mut self, callback: &Callback, report: Report) -> Notice {
        let order = callback.order.clone();
        let claim = |claim| (report.outcome == Outcome::Succeeded).then_some(claim);
        let prompt = |trace_no, original, claim| Notice::Prompt {
            trace_no,
            original,
            claim,
            sha256: String::new(),
        };
        match (self.dice.manner, callback.refund.clone()) {
            (Manner::Leshouying, None) => prompt(order, None, claim(Claim::PaymentSucceeded)),
            (Manner::Leshouying, Some(refund)) => {
                // Which of the two its number names is not known.
                let trace_no = self.dice.pick(&[&order, &refund]).clone();
                let failed = (report.outcome == Outcome::Failed).then_some(Claim::RefundFailed);
                prompt(
                    trace_no,
                    Some(order),
                    claim(Claim::RefundSucceeded).or(failed),
                )
            }
            (_, None) => Notice::Payment {
                trace_no: order,
                report,
            },
            (_, Some(trace_no)) => Notice::Refund { trace_no, report },
        }
    }
}
