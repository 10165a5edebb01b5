//! Releasing delayed funds: Huifu's confirm and its query.

use serde_json::json;

use super::{duplicate, handled, head, letter, locate, original_names, own_names, progressed};
use crate::sandbox::{
    desk::Instruction,
    fields::{Fields, Outcome, Refusal, malformed, yuan},
    protocol::{Call, Message, merged},
    switches::Switch,
};

const WHOLE_IN_HUNDREDTHS_OF_A_PERCENT: i64 = 10_000;

/// The amount that a call's split list hands out, if it has one.
pub fn split_total(fields: &Fields) -> Outcome<Option<i64>> {
    let Some(split) = fields.if_sent("acct_split_bunch", Fields::nested)? else {
        return Ok(None);
    };
    let shares = split.0.get("acct_infos").cloned().unwrap_or_default();
    let shares = serde_json::from_value::<Vec<Fields>>(shares).ok();
    let shares = (shares.filter(|shares| !shares.is_empty()))
        .ok_or_else(|| malformed("acct_infos", "a list of shares"))?;
    let sum = |name| {
        let part = |share: &Fields| share.id("huifu_id", 32).and(share.hundredths(name));
        shares.iter().map(part).sum::<Outcome<i64>>()
    };
    if split.choice("percentage_flag", &["Y", "N"])? != Some("Y") {
        return sum("div_amt").map(Some);
    }
    if sum("percentage_div")? != WHOLE_IN_HUNDREDTHS_OF_A_PERCENT {
        return Err(malformed("percentage_div", "100.00 in all"));
    }
    split.hundredths("total_div_amt").map(Some)
}

pub fn confirm(call: &mut Call, fields: &Fields) -> Outcome<Message> {
    let head = head(fields)?;
    fields.optional("remark", 256)?;
    let split_fen = split_total(fields)?;
    let merchant_id = &call.scope.merchant_id;
    if (call
        .desk
        .confirms
        .by_number(merchant_id, head.number, head.date))
    .is_some()
    {
        return Err(duplicate());
    }
    let position = locate(&call.desk.payments, fields)?;
    if call.fires(Switch::RefuseConfirm) {
        return Err(Refusal::coded("22000005", "the split is not permitted"));
    }
    let payment = &call.desk.payments[position];
    let left_fen = payment.unconfirmed_fen();
    let amount_fen = match split_fen.or(payment.order.split_fen) {
        Some(amount_fen) => amount_fen,
        None if call.fires(Switch::ConfirmWithoutSplit) => left_fen,
        None => return Err(Refusal::coded("23000004", "acct_split_bunch is required")),
    };
    if !(1..=left_fen).contains(&amount_fen) {
        let left = format!("only {} is unconfirmed", yuan(left_fen));
        return Err(Refusal::coded("23000003", &left));
    }
    let instruction = Instruction {
        number: head.number,
        date: head.date,
        payment: position,
        amount_fen,
        notify_url: None,
    };
    let confirm = call.desk.confirm(instruction, call.scope)?;

    let (confirm, payment) = (&call.desk.confirms[confirm], &call.desk.payments[position]);
    let balances = json!({
        "unconfirm_amt": yuan(payment.unconfirmed_fen()),
        "confirmed_amt": yuan(payment.confirmed_fen),
    });
    let names = merged(own_names(confirm), original_names(payment));
    Ok(progressed(confirm.status, merged(names, balances)))
}

/// Answers as sparely as the documented example, which has no serial and no amounts.
pub fn query(call: &mut Call, fields: &Fields) -> Outcome<Message> {
    fields.text("org_req_seq_id", 128)?;
    fields.date("org_req_date")?;
    let confirm = &call.desk.confirms[locate(&call.desk.confirms, fields)?];
    Ok(handled(json!({
        "org_req_seq_id": confirm.number,
        "trans_stat": letter(confirm.status),
    })))
}
