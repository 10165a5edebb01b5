//! The order claim: of all the attempts to collect one order, at most one succeeds.

use serde::{Deserialize, Serialize};

use crate::rules::aggregate;
use crate::{Policy, Refusal, Rules, Timestamp, Verdict};

/// A success closes every other attempt in the same commit, so their number is bounded.
pub const MAX_ATTEMPTS: usize = 200;

#[derive(
    Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum OrderFact {
    Attempted {
        order_no: String,
        payment_no: String,
    },
    Paid {
        payment_no: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum OrderCommand {
    Attempt {
        order_no: String,
        payment_no: String,
    },
    Claim {
        payment_no: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub version: u64,
    pub order_no: String,
    pub attempts: Vec<String>,
    pub paid_by: Option<String>,
}

aggregate!(Order, "order", OrderFact);

impl Rules for Order {
    type Fact = OrderFact;
    type Intent = OrderCommand;

    fn decide(
        &self,
        command: OrderCommand,
        _: Timestamp,
        _: &Policy,
    ) -> Result<Verdict<OrderFact>, Refusal> {
        if let Some(winner) = &self.paid_by {
            return Err(Refusal::OrderPaid(winner.clone()));
        }
        match command {
            OrderCommand::Attempt { .. } if self.attempts.len() >= MAX_ATTEMPTS => {
                Err(Refusal::TooManyAttempts(MAX_ATTEMPTS))
            }
            OrderCommand::Attempt {
                order_no,
                payment_no,
            } => Ok(Verdict::record(OrderFact::Attempted {
                order_no,
                payment_no,
            })),
            OrderCommand::Claim { payment_no } => {
                Ok(Verdict::record(OrderFact::Paid { payment_no }))
            }
        }
    }

    fn evolve(&mut self, _: Timestamp, fact: OrderFact) {
        match fact {
            OrderFact::Attempted {
                order_no,
                payment_no,
            } => {
                self.order_no = order_no;
                self.attempts.push(payment_no);
            }
            OrderFact::Paid { payment_no } => self.paid_by = Some(payment_no),
        }
    }
}
