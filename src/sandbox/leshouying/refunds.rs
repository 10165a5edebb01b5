//! Leshouying refunds and their query.

use serde_json::json;

use super::{
    FAIL, IN_PROCESS, MAX_NUMBER_CHARS, SUCCESS, answered, missing, not_found, query_number,
};
use crate::sandbox::{
    books::{MAX_AMOUNT_FEN, Progress},
    desk::{Desk, Instruction},
    fields::{Fields, Outcome, Refusal, TIME, beijing},
    protocol::{Call, Message},
    switches::Switch,
};

pub fn result_code(progress: Progress) -> &'static str {
    match progress {
        Progress::Pending => IN_PROCESS,
        Progress::Succeeded => SUCCESS,
        Progress::Failed => FAIL,
    }
}

fn locate_payment(call: &Call, fields: &Fields, pay_time: &str) -> Outcome<usize> {
    let (payments, merchant_id) = (&call.desk.payments, &call.scope.merchant_id);
    if let Some(serial) = fields.optional("trade_no", MAX_NUMBER_CHARS)? {
        return payments
            .by_serial(merchant_id, serial)
            .ok_or_else(not_found);
    }
    // Known clients put the refund's own time in `pay_time`, so the number alone must do.
    let number = fields.id("pay_trace_no", MAX_NUMBER_CHARS)?;
    let own = |&position: &usize| payments[position].order.merchant_id == *merchant_id;
    let position = payments.by_number(merchant_id, number, pay_time);
    (position.or_else(|| payments.named(number).filter(own))).ok_or_else(not_found)
}

pub fn refund(call: &mut Call, fields: &Fields) -> Outcome<Message> {
    let number = fields.id("refund_trace_no", MAX_NUMBER_CHARS)?;
    let amount_fen = fields.whole("refund_fee", MAX_AMOUNT_FEN)?;
    let pay_time = fields.time_text("pay_time")?;
    let date = (fields.if_sent("refund_time", Fields::time_text)?).unwrap_or(pay_time);
    let payment = locate_payment(call, fields, pay_time)?;

    let first = (call.desk.payouts).by_number(&call.scope.merchant_id, number, date);
    if let Some(first) = first
        && !call.fires(Switch::RepeatedRefundPaysAgain)
    {
        if call.fires(Switch::RefuseRepeatedRefund) {
            return Err(Refusal::new("this refund_trace_no was already used"));
        }
        return Ok(reply(
            call.desk,
            first,
            call.desk.payouts[first].status,
            pay_time,
        ));
    }
    if call.fires(Switch::RefuseRefundForNow) {
        return Err(Refusal::new("the merchant's balance is too low; try later"));
    }
    let refund = Instruction {
        number,
        date,
        payment,
        amount_fen,
        notify_url: call.desk.payments[payment].order.notify_url.clone(),
    };
    let position = match call.desk.payments[payment].refund_fee_fen(amount_fen) {
        Some(fee_fen) if !call.fires(Switch::RefuseRefund) => {
            call.desk.refund(refund, fee_fen, call.scope)?
        }
        _ => {
            let position = call.desk.reject_refund(refund)?;
            return Ok(reply(call.desk, position, Progress::Failed, pay_time));
        }
    };
    // An accepted refund fails only afterwards, and an early callback overtakes a stale reply.
    let progress = match call.desk.payouts[position].status {
        Progress::Succeeded if call.desk.early.is_none() => Progress::Succeeded,
        _ => Progress::Pending,
    };
    Ok(reply(call.desk, position, progress, pay_time))
}

fn reply(desk: &Desk, position: usize, progress: Progress, pay_time: &str) -> Message {
    let payout = &desk.payouts[position];
    let paid_at = payout
        .finished_at
        .filter(|_| progress == Progress::Succeeded);
    let details = json!({
        "mch_no": payout.merchant_id,
        "refund_no": payout.serial,
        "refund_trace_no": payout.number,
        "refund_fee": payout.amount_fen.to_string(),
        "pay_type": desk.payments[payout.payment].order.method,
        "pay_time": pay_time,
        "end_time": paid_at.map(|time| beijing(time, TIME)),
    });
    answered(result_code(progress), details)
}

/// Only `result_code` is known to be in the real reply, so by default nothing else is sent.
pub fn query(call: &mut Call, fields: &Fields) -> Outcome<Message> {
    query_number(call, fields)?;
    let (payouts, merchant_id) = (&call.desk.payouts, &call.scope.merchant_id);
    let position = match fields.optional("refund_no", MAX_NUMBER_CHARS)? {
        Some(serial) => payouts.by_serial(merchant_id, serial),
        None => {
            let number = fields.id("refund_trace_no", MAX_NUMBER_CHARS)?;
            payouts.by_number(merchant_id, number, fields.time_text("refund_time")?)
        }
    };
    let Some(position) = position else {
        return missing(call, json!({}));
    };
    let (progress, time) = (payouts[position].status, payouts[position].date.clone());
    if call.fires(Switch::EchoRefundQuery) {
        return Ok(reply(call.desk, position, progress, &time));
    }
    Ok(answered(result_code(progress), json!({})))
}
