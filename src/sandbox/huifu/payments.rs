//! Creating, querying and closing Huifu payments.

use chrono::Utc;
use serde_json::json;

use super::{
    confirms::split_total, duplicate, handled, head, letter, locate, notify_url, original_names,
    own_names, payment_progress, progressed,
};
use crate::sandbox::{
    books::{Order, Payment, PaymentStatus, Progress},
    fields::{DATE, Fields, Outcome, Refusal, TIME, beijing, malformed, yuan},
    protocol::{Call, Message, merged, wechat_sheet},
    switches::Switch,
};

const TRADE_TYPES: [&str; 10] = [
    "T_JSAPI",
    "T_MINIAPP",
    "T_APP",
    "T_H5",
    "T_NATIVE",
    "A_JSAPI",
    "A_NATIVE",
    "U_JSAPI",
    "U_NATIVE",
    "D_NATIVE",
];

fn open_order(call: &mut Call, fields: &Fields, method: &str) -> Outcome<usize> {
    let head = head(fields)?;
    fields.optional("remark", 255)?;
    let order = Order {
        merchant_id: call.scope.merchant_id.clone(),
        number: head.number.into(),
        date: head.date.into(),
        amount_fen: fields.hundredths("trans_amt")?,
        method: method.into(),
        description: fields.text("goods_desc", 127)?.into(),
        delayed: fields.choice("delay_acct_flag", &["Y", "N"])? == Some("Y"),
        fee_outside: fields.if_sent("fee_flag", |fields, name| fields.whole(name, 2))? == Some(1),
        split_fen: split_total(fields)?,
        notify_url: notify_url(fields, 504)?,
        attach: None,
        expires_at: fields.if_sent("time_expire", Fields::time)?,
    };
    if order.split_fen > Some(order.amount_fen) {
        return Err(malformed("acct_split_bunch", "no more than trans_amt"));
    }
    match (call.desk.payments).by_number(&order.merchant_id, head.number, head.date) {
        Some(_) => Err(duplicate()),
        None => call.desk.open_order(order),
    }
}

fn created(payment: &Payment, progress: Progress) -> Message {
    let order = &payment.order;
    let terms = json!({"trade_type": order.method, "trans_amt": yuan(order.amount_fen)});
    progressed(progress, merged(own_names(payment), terms))
}

pub fn jspay(call: &mut Call, fields: &Fields) -> Outcome<Message> {
    fields.choice("trade_type", &TRADE_TYPES)?;
    let method = fields.text("trade_type", 16)?;
    if matches!(method, "T_JSAPI" | "T_MINIAPP") {
        let wechat = fields.nested("wx_data")?;
        wechat.text("sub_appid", 32)?;
        wechat.text("sub_openid", 128)?;
    } else if method == "A_JSAPI" {
        fields.nested("alipay_data")?.text("buyer_id", 128)?;
    }
    let position = open_order(call, fields, method)?;
    call.desk.await_payer(position, call.scope);

    let payment = &call.desk.payments[position];
    let checkout = if method.ends_with("_NATIVE") {
        json!({"qr_code": call.checkout_url(position)})
    } else if method.starts_with("T_") {
        json!({"pay_info": wechat_sheet(&payment.serial, "package").to_string()})
    } else {
        // What the other wallets put inside is undocumented.
        json!({"pay_info": "{}"})
    };
    Ok(merged(created(payment, Progress::Pending), checkout))
}

pub fn micropay(call: &mut Call, fields: &Fields) -> Outcome<Message> {
    fields.nested("risk_check_data")?;
    if fields.date_text("req_date")? != beijing(Utc::now(), DATE) {
        return Err(malformed("req_date", "today in Beijing"));
    }
    // The first two digits of a payment code tell its wallet.
    let prefix = fields.text("auth_code", 128)?.get(..2);
    let wallet = match prefix.and_then(|prefix| prefix.parse::<u8>().ok()) {
        Some(10..=15) => Some("T_MICROPAY"),
        Some(25..=30) => Some("A_MICROPAY"),
        Some(62) => Some("U_MICROPAY"),
        Some(1) => Some("D_MICROPAY"),
        _ => None,
    };
    let position = open_order(call, fields, wallet.unwrap_or_default())?;
    let progress = if wallet.is_none() {
        call.desk.end_unpaid(position, PaymentStatus::Failed);
        Progress::Failed
    } else {
        call.desk.await_payer(position, call.scope);
        if call.desk.early.is_some() || call.fires(Switch::PayerEntersPin) {
            Progress::Pending
        } else {
            if call.desk.payments[position].paid_at.is_none() {
                call.desk.pay(position);
            }
            Progress::Succeeded
        }
    };
    Ok(created(&call.desk.payments[position], progress))
}

/// What a query and a notification both say about a payment.
pub fn result(payment: &Payment) -> Message {
    let order = &payment.order;
    let terms = json!({
        "trans_amt": yuan(order.amount_fen),
        "trans_stat": letter(payment_progress(payment.status)),
        "trans_type": order.method,
    });
    let receipt = payment.paid_at.map(|paid_at| {
        json!({
            "end_time": beijing(paid_at, TIME),
            "acct_date": beijing(paid_at, DATE),
            "pay_amt": yuan(order.amount_fen),
            "settlement_amt": yuan(order.amount_fen),
            "out_trans_id": format!("42{}", &payment.serial[14..]),
        })
    });
    handled(merged(terms, json!(receipt)))
}

pub fn query(call: &mut Call, fields: &Fields) -> Outcome<Message> {
    let payment = &call.desk.payments[locate(&call.desk.payments, fields)?];
    let order = &payment.order;
    let mut reply = merged(result(payment), original_names(payment));
    reply["delay_acct_flag"] = json!(if order.delayed { "Y" } else { "N" });
    let posting = payment.paid_at.map(|_| {
        json!({
            "acct_stat": "S",
            "fee_amt": yuan(payment.fee_fen),
            "fee_type": if order.fee_outside { "OUTSIDE" } else { "INNER" },
            "unconfirm_amt": yuan(payment.unconfirmed_fen()),
            "confirmed_amt": yuan(payment.confirmed_fen),
        })
    });
    Ok(merged(reply, json!(posting)))
}

fn locate_for_close(call: &Call, fields: &Fields) -> Outcome<usize> {
    head(fields)?;
    fields.date("org_req_date")?;
    locate(&call.desk.payments, fields)
}

fn close_reply(payment: &Payment, close: Progress, fields: &Fields) -> Message {
    let reply = json!({
        "req_seq_id": fields.0["req_seq_id"],
        "req_date": fields.0["req_date"],
        "trans_stat": letter(close),
        "org_trans_stat": letter(payment_progress(payment.status)),
    });
    handled(merged(original_names(payment), reply))
}

pub fn close(call: &mut Call, fields: &Fields) -> Outcome<Message> {
    let position = locate_for_close(call, fields)?;
    let payment = &mut call.desk.payments[position];
    let age = (Utc::now() - payment.created_at).to_std();
    if payment.order.method.starts_with(['U', 'D']) {
        let reason = "only WeChat and Alipay orders can be closed";
        return Err(Refusal::coded("23000004", reason));
    }
    if age.unwrap_or_default() < call.desk.close_min_age {
        return Err(Refusal::coded("20000001", "不允许关闭一分钟以内的订单"));
    }
    match payment.status {
        PaymentStatus::Pending => call.desk.close(position, call.scope),
        PaymentStatus::Paid => payment.close = Some(Progress::Failed),
        _ => return Err(Refusal::coded("23000000", "the payment is already final")),
    }
    let payment = &call.desk.payments[position];
    let close = payment.close.unwrap_or(Progress::Failed);
    let code = match payment.status {
        PaymentStatus::Paid => json!({"resp_code": "23000000", "resp_desc": "原交易已成功"}),
        _ => progressed(close, json!({})),
    };
    Ok(merged(close_reply(payment, close, fields), code))
}

pub fn close_query(call: &mut Call, fields: &Fields) -> Outcome<Message> {
    let payment = &call.desk.payments[locate_for_close(call, fields)?];
    let never_sent = || Refusal::coded("23000001", "no close was sent for this payment");
    let close = payment.close.ok_or_else(never_sent)?;
    Ok(close_reply(payment, close, fields))
}
