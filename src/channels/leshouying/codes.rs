//! The one table from Leshouying's result codes to outcomes.

use counterfoil_aggregates::report::Outcome::{self, *};
use counterfoil_aggregates::report::Source;

use crate::channels::Claim;
use crate::channels::wire::Fields;

/// The table's columns. One word means something different in each.
#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    Create,
    Query,
    Close,
    Refund,
    RefundQuery,
}

/// The row for `return_code` `FAIL`, which is about the call and not the money.
const CALL_FAILED: [Outcome; 5] = [Failed, Unknown, Unknown, Unknown, Unknown];

#[rustfmt::skip]
const CODES: &[(&str, [Outcome; 5])] = &[
    //                  Create   Query      Close    Refund     RefundQuery
    ("PAY_SUCCESS",    [Pending, Succeeded, Closed,  Succeeded, Succeeded]),
    ("PAY_IN_PROCESS", [Pending, Pending,   Pending, Pending,   Pending]),
    ("PAY_FAIL",       [Failed,  Failed,    Failed,  Failed,    Failed]),
    // The vendor's page on closing spells it so.
    ("PAY_SUCEESS",    [Unknown, Unknown,   Closed,  Unknown,   Unknown]),
];

impl Call {
    pub fn source(self) -> Source {
        match self {
            Self::Create | Self::Refund => Source::CreateResult,
            Self::Query | Self::RefundQuery => Source::QueryResult,
            Self::Close => Source::CloseResult,
        }
    }

    pub fn outcome(self, reply: &Fields) -> Outcome {
        let row = match reply.text("return_code").as_deref() {
            Some("SUCCESS") => {
                let row = CODES.iter().find(|(code, _)| reply.is("result_code", code));
                row.map(|(_, outcomes)| outcomes)
            }
            Some("FAIL") => Some(&CALL_FAILED),
            _ => None,
        };
        row.map_or(Unknown, |outcomes| outcomes[self as usize])
    }
}

/// What a callback asserts. The word for a successful refund is undocumented, so any success counts.
pub fn claim(callback: &Fields) -> Option<Claim> {
    let result = callback.text("result_code")?;
    let is_refund = callback.text("o_trade_no").is_some()
        || callback.contradicts("trade_type", "1")
        || result.contains("REFUND");
    if !callback.is("return_code", "SUCCESS") {
        None
    } else if is_refund && result.ends_with("FAIL") {
        Some(Claim::RefundFailed)
    } else if is_refund {
        result
            .ends_with("SUCCESS")
            .then_some(Claim::RefundSucceeded)
    } else {
        (Call::Query.outcome(callback) == Succeeded).then_some(Claim::PaymentSucceeded)
    }
}
