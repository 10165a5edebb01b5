//! Creating, querying and closing Leshouying payments.

use chrono::{TimeDelta, Utc};
use serde_json::json;

use super::{
    FAIL, IN_PROCESS, MAX_NUMBER_CHARS, SUCCESS, answered, missing, not_found, query_number,
};
use crate::sandbox::{
    books::{MAX_AMOUNT_FEN, Order, Payment, PaymentStatus},
    fields::{Fields, Outcome, Refusal, TIME, beijing},
    protocol::{Call, Message, merged, wechat_sheet},
    switches::Switch,
};

const ALIPAY: &str = "300";
const WECHAT: &str = "400";
const MAX_EXPIRY_MINUTES: i64 = 30 * 24 * 60;

pub fn terms(payment: &Payment) -> Message {
    json!({
        "mch_no": payment.order.merchant_id,
        "pay_trace_no": payment.order.number,
        "pay_time": payment.order.date,
        "total_amount": payment.order.amount_fen.to_string(),
        "trade_no": payment.serial,
    })
}

pub fn result_code(payment: &Payment) -> &'static str {
    match payment.status {
        PaymentStatus::Pending => IN_PROCESS,
        PaymentStatus::Paid => SUCCESS,
        PaymentStatus::Failed | PaymentStatus::Closed | PaymentStatus::Expired => FAIL,
    }
}

fn open_order(call: &mut Call, fields: &Fields) -> Outcome<usize> {
    fields.choice("pay_type", &[ALIPAY, WECHAT])?;
    let minutes = |fields: &Fields, name: &str| fields.whole(name, MAX_EXPIRY_MINUTES);
    let lifetime = fields
        .if_sent("time_expire", minutes)?
        .map(TimeDelta::minutes);
    let order = Order {
        merchant_id: call.scope.merchant_id.clone(),
        number: fields.id("pay_trace_no", MAX_NUMBER_CHARS)?.into(),
        date: fields.time_text("pay_time")?.into(),
        amount_fen: fields.whole("total_amount", MAX_AMOUNT_FEN)?,
        method: fields.text("pay_type", 3)?.into(),
        description: fields.text("order_body", 500)?.into(),
        notify_url: fields.url("notify_url", 512)?.map(String::from),
        attach: fields.optional("attach", 128)?.map(String::from),
        expires_at: lifetime.map(|lifetime| Utc::now() + lifetime),
        ..Order::default()
    };
    if order.notify_url.is_none() && call.fires(Switch::RequireCallbackUrl) {
        return Err(Refusal::new("notify_url is required"));
    }
    let first = (call.desk.payments).by_number(&order.merchant_id, &order.number, &order.date);
    if let Some(first) = first
        && !call.fires(Switch::RepeatedOrderOpensAgain)
    {
        return Ok(first);
    }
    let position = call.desk.open_order(order)?;
    call.desk.await_payer(position, call.scope);
    Ok(position)
}

/// Here `PAY_SUCCESS` means that the order exists, not that it is paid.
fn created(payment: &Payment, result_code: &str, checkout: Message) -> Message {
    let mut reply = merged(terms(payment), checkout);
    reply["pay_type"] = json!(payment.order.method);
    answered(result_code, reply)
}

pub fn prepay(call: &mut Call, fields: &Fields) -> Outcome<Message> {
    let position = open_order(call, fields)?;
    let (code, checkout) = if call.fires(Switch::NoQrCode) {
        (IN_PROCESS, json!({}))
    } else {
        (SUCCESS, json!({"qrcode": call.checkout_url(position)}))
    };
    Ok(created(&call.desk.payments[position], code, checkout))
}

pub fn h5pay(call: &mut Call, fields: &Fields) -> Outcome<Message> {
    fields.url("front_url", 512)?;
    let position = open_order(call, fields)?;
    let checkout = json!({"code_url": call.checkout_url(position)});
    Ok(created(&call.desk.payments[position], SUCCESS, checkout))
}

pub fn jspay(call: &mut Call, fields: &Fields) -> Outcome<Message> {
    fields.text("open_id", 128)?;
    let position = open_order(call, fields)?;
    let payment = &call.desk.payments[position];
    let checkout = wechat_sheet(&payment.serial, "packages");
    Ok(created(payment, SUCCESS, checkout))
}

pub fn minipay(call: &mut Call, fields: &Fields) -> Outcome<Message> {
    let mut reply = jspay(call, fields)?;
    if reply["pay_type"] == ALIPAY {
        reply["ali_trade_no"] = reply["trade_no"].clone();
    }
    Ok(reply)
}

pub fn query(call: &mut Call, fields: &Fields) -> Outcome<Message> {
    let echo = json!({"query_trace_no": query_number(call, fields)?});
    let (payments, merchant_id) = (&call.desk.payments, &call.scope.merchant_id);
    let position = match fields.optional("trade_no", MAX_NUMBER_CHARS)? {
        Some(serial) => payments.by_serial(merchant_id, serial),
        None => {
            let number = fields.id("pay_trace_no", MAX_NUMBER_CHARS)?;
            payments.by_number(merchant_id, number, fields.time_text("pay_time")?)
        }
    };
    let Some(position) = position else {
        let names = ["mch_no", "pay_trace_no", "pay_time", "trade_no"];
        let names = names.map(|name| (name, fields.0.get(name).cloned().unwrap_or_default()));
        return missing(call, merged(echo, Message::from_iter(names)));
    };
    let payment = &payments[position];
    let mut reply = answered(result_code(payment), merged(terms(payment), echo));
    reply["end_time"] = json!(payment.paid_at.map(|time| beijing(time, TIME)));
    let moved_on = payment.refunded_fen > 0 || payment.order.expires_at < Some(Utc::now());
    if payment.paid_at.is_some() && moved_on && call.fires(Switch::PaidReadsAsFailed) {
        reply["result_code"] = json!(FAIL);
    }
    Ok(reply)
}

/// Here `PAY_SUCCESS` means closed, and `PAY_FAIL` says nothing about the payment.
pub fn close(call: &mut Call, fields: &Fields) -> Outcome<Message> {
    let echo = json!({
        "close_trace_no": fields.id("close_trace_no", MAX_NUMBER_CHARS)?,
        "close_time": fields.time_text("close_time")?,
        "mch_no": null,
        "total_amount": null,
    });
    let serial = fields.text("trade_no", MAX_NUMBER_CHARS)?;
    let position = call
        .desk
        .payments
        .by_serial(&call.scope.merchant_id, serial);
    let position = position.ok_or_else(not_found)?;
    let was_pending = call.desk.payments[position].status == PaymentStatus::Pending;
    if was_pending {
        call.desk.close(position, call.scope);
    }
    let status = call.desk.payments[position].status;
    let code = match status {
        PaymentStatus::Closed if was_pending && call.fires(Switch::MisspeltClose) => "PAY_SUCEESS",
        PaymentStatus::Closed if was_pending => SUCCESS,
        _ => FAIL,
    };
    Ok(answered(
        code,
        merged(terms(&call.desk.payments[position]), echo),
    ))
}
