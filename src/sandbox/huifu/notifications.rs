//! The `resp_data` of Huifu's notifications.

use serde_json::json;

use super::{handled, own_names, payments, refunds};
use crate::sandbox::{
    books::Payment,
    courier::Notice,
    desk::Desk,
    fields::yuan,
    protocol::{Message, merged},
};

pub fn body(desk: &Desk, notice: Notice) -> Message {
    let mut body = match notice {
        Notice::Result(position) => payment(&desk.payments[position], 1),
        Notice::Posting(position) => merged(
            payment(&desk.payments[position], 2),
            json!({"acct_stat": "S"}),
        ),
        Notice::Unfreeze(position) => {
            let payment = &desk.payments[position];
            let funds = json!({"notify_type": 3, "unfreeze_amt": yuan(payment.order.amount_fen)});
            handled(merged(own_names(payment), funds))
        }
        Notice::Refund(position) => {
            let payout = &desk.payouts[position];
            let payment = &desk.payments[payout.payment];
            let totals = json!({
                "trans_type": "TRANS_REFUND",
                "org_ord_amt": yuan(payment.order.amount_fen),
                "total_ref_amt": yuan(payment.refunded_fen),
                "ref_cut": payment.refund_count.to_string(),
            });
            handled(merged(refunds::result(desk, payout, payout.status), totals))
        }
    };
    // In a notification the description is only outside the signed data.
    body["resp_desc"].take();
    body
}

fn payment(payment: &Payment, notify_type: u8) -> Message {
    let order = &payment.order;
    let flag = |on: bool| if on { "1" } else { "0" };
    let details = json!({
        "notify_type": notify_type,
        "fee_amount": payment.paid_at.map(|_| yuan(payment.fee_fen)),
        "fee_flag": if order.fee_outside { 1 } else { 2 },
        "is_delay_acct": flag(order.delayed),
        "is_div": flag(order.split_fen.is_some()),
        // Real notifications sign empty strings too.
        "party_order_id": "",
    });
    merged(
        merged(payments::result(payment), own_names(payment)),
        details,
    )
}
