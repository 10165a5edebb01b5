//! Huifu refunds and their query.

use serde_json::json;

use super::{
    PRODUCT_ID, duplicate, handled, head, letter, locate, notify_url, original_names, own_names,
    progressed,
};
use crate::sandbox::{
    books::{Movement, Progress},
    desk::{Desk, Instruction},
    fields::{DATE, Fields, Outcome, Refusal, TIME, beijing, yuan},
    protocol::{Call, Message, merged},
    switches::Switch,
};

pub fn refund(call: &mut Call, fields: &Fields) -> Outcome<Message> {
    let head = head(fields)?;
    fields.date("org_req_date")?;
    fields.optional("remark", 84)?;
    let refund = Instruction {
        number: head.number,
        date: head.date,
        amount_fen: fields.hundredths("ord_amt")?,
        notify_url: notify_url(fields, 512)?,
        payment: locate(&call.desk.payments, fields)?,
    };
    let merchant_id = &call.scope.merchant_id;
    if let Some(first) = (call.desk.payouts).by_number(merchant_id, head.number, head.date) {
        if call.fires(Switch::RefuseRepeatedRefund) {
            return Err(duplicate());
        }
        return Ok(reply(call.desk, first, call.desk.payouts[first].status));
    }
    if call.fires(Switch::RefuseRefund) {
        return Err(Refusal::coded("22000004", "the merchant may not refund"));
    }
    let unpaid = call.desk.payments[refund.payment].paid_at.is_none();
    if unpaid || call.fires(Switch::RefuseRefundForNow) {
        return Err(Refusal::coded("23000000", "the payment is not posted"));
    }
    let payment = &call.desk.payments[refund.payment];
    if payment.order.split_fen.is_some() && !payment.order.delayed {
        fields.nested("acct_split_bunch")?;
    }
    let too_much = || Refusal::coded("23000003", "ord_amt is more than can be refunded");
    let fee_fen = (payment.refund_fee_fen(refund.amount_fen)).ok_or_else(too_much)?;
    let position = call.desk.refund(refund, fee_fen, call.scope)?;
    // As in the documented examples, the first answer never tells the result.
    Ok(reply(call.desk, position, Progress::Pending))
}

fn amounts(payout: &Movement, progress: Progress) -> Message {
    let paid = progress == Progress::Succeeded;
    json!({
        "ord_amt": yuan(payout.amount_fen),
        "actual_ref_amt": paid.then(|| yuan(payout.amount_fen)),
        "trans_stat": letter(progress),
    })
}

/// What a reply and a notification both say about a refund.
pub fn result(desk: &Desk, payout: &Movement, progress: Progress) -> Message {
    let order = &desk.payments[payout.payment].order;
    let payment = json!({"org_req_seq_id": order.number, "org_req_date": order.date});
    merged(
        merged(own_names(payout), payment),
        amounts(payout, progress),
    )
}

fn reply(desk: &Desk, position: usize, progress: Progress) -> Message {
    let payout = &desk.payouts[position];
    let payment = &desk.payments[payout.payment];
    let details = json!({
        "product_id": PRODUCT_ID,
        "trans_date": beijing(payout.created_at, DATE),
        "trans_time": beijing(payout.created_at, "%H%M%S"),
        "unconfirm_amt": payment.order.delayed.then(|| yuan(payment.unconfirmed_fen())),
    });
    progressed(progress, merged(result(desk, payout, progress), details))
}

pub fn query(call: &mut Call, fields: &Fields) -> Outcome<Message> {
    let payout = &call.desk.payouts[locate(&call.desk.payouts, fields)?];
    let details = json!({
        "trans_type": "TRANS_REFUND",
        "trans_finish_time": payout.finished_at.map(|time| beijing(time, TIME)),
        "fee_amt": yuan(payout.fee_fen),
    });
    let reply = merged(original_names(payout), amounts(payout, payout.status));
    Ok(handled(merged(reply, details)))
}
