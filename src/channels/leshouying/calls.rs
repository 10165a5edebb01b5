//! Leshouying's calls: which path, which fields, and what is kept of each reply.

use std::collections::BTreeMap;

use async_trait::async_trait;
use counterfoil_aggregates::payment::{Close, Payment};
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::report::{Outcome, Report};
use counterfoil_aggregates::{Currency, Money};
use rust_decimal::Decimal;

use super::client::Client;
use super::codes::{Call, claim};
use super::{METHODS, Scene};
use crate::channels::terms::find_method;
use crate::channels::wire::{
    BAD_AMOUNT, Fields, JSON, Message, NOT_ECHOED, Request, UNLISTED, beijing_time, fresh_number,
    request,
};
use crate::channels::{
    Adapter, Body, Callback, Checkout, Created, NoAnswer, Notice, Payer, Rejected,
};

/// Amounts stay below 10^12 yuan.
const MAX_FEN: i64 = 10_i64.pow(14);

/// Each wallet parameter's name in the reply, and the name that the wallet's bridge wants.
const PAY_INFO: &[(&str, &str)] = &[
    ("appId", "appId"),
    ("timeStamp", "timeStamp"),
    ("nonceStr", "nonceStr"),
    ("packages", "package"),
    ("signType", "signType"),
    ("paySign", "paySign"),
    ("ali_trade_no", "tradeNO"),
];

#[async_trait]
impl Adapter for Client {
    async fn create(&self, payment: &Payment, payer: &Payer) -> Created {
        let created = self.try_create(payment, payer).await;
        created.unwrap_or_else(|no_answer| Created {
            report: no_answer.report(Call::Create.source()),
            checkout: None,
        })
    }

    async fn query(&self, payment: &Payment) -> Report {
        let mut fields = locator(payment);
        fields.insert("query_trace_no", fresh_number());
        self.ask("/v3/queryorder", Call::Query, payment, fields)
            .await
    }

    async fn close(&self, payment: &Payment, close: &Close) -> Report {
        let Some(trade_no) = payment.receipt.channel_serial.as_deref() else {
            let detail = "no close was sent: the channel has not given its number for the payment";
            return NoAnswer::new(detail).report(Call::Close.source());
        };
        let fields = request([
            ("close_trace_no", Some(close.trace_no.as_str())),
            ("close_time", Some(&beijing_time(close.at))),
            ("trade_no", Some(trade_no)),
        ]);
        self.ask("/v3/closeorder", Call::Close, payment, fields)
            .await
    }

    /// Here `pay_time` is the refund's own time, which its query repeats as `refund_time`.
    async fn refund(&self, payment: &Payment, refund: &Refund) -> Report {
        let original = match payment.receipt.channel_serial.as_deref() {
            Some(trade_no) => ("trade_no", Some(trade_no)),
            None => ("pay_trace_no", Some(payment.terms.trace_no.as_str())),
        };
        let fields = request([
            ("refund_trace_no", Some(refund.terms.trace_no.as_str())),
            ("refund_fee", Some(&fen(refund.terms.money))),
            (
                "pay_time",
                Some(&beijing_time(refund.transfer.requested_at())),
            ),
            original,
        ]);
        self.ask("/v3/refundorder", Call::Refund, payment, fields)
            .await
    }

    /// That `refund_time` must match the time sent is a guess, so the channel's number is preferred.
    async fn query_refund(&self, payment: &Payment, refund: &Refund) -> Report {
        let fields = request([
            ("query_trace_no", Some(&fresh_number())),
            (
                "refund_no",
                refund.transfer.receipt.channel_serial.as_deref(),
            ),
            ("refund_trace_no", Some(refund.terms.trace_no.as_str())),
            (
                "refund_time",
                Some(&beijing_time(refund.transfer.requested_at())),
            ),
        ]);
        self.ask("/v3/queryrefund", Call::RefundQuery, payment, fields)
            .await
    }

    fn callback(&self, body: &[u8]) -> Result<Callback, Rejected> {
        let json = |text: &str| Body {
            content_type: JSON,
            text: text.to_owned(),
        };
        let message = self.verify(body).ok_or_else(|| Rejected {
            refusal: json(r#"{"return_code":"FAIL","return_msg":"验签失败"}"#),
        })?;
        let fields = &message.fields;
        let prompt = |trace_no| Notice::Prompt {
            trace_no,
            original: fields.identifier("o_trade_no"),
            claim: claim(fields),
            sha256: message.sha256.clone(),
        };
        Ok(Callback {
            notice: fields
                .identifier("pay_trace_no")
                .map_or(Notice::Nothing, prompt),
            acknowledgement: json(r#"{"return_code":"SUCCESS","return_msg":"成功"}"#),
        })
    }
}

impl Client {
    async fn try_create(&self, payment: &Payment, payer: &Payer) -> Result<Created, NoAnswer> {
        let terms = &payment.terms;
        let &(scene, pay_type) = find_method(METHODS, terms).map_err(NoAnswer::new)?;
        let seconds = (terms.expires_at - payment.created_at).num_seconds();
        let minutes = seconds.max(1).unsigned_abs().div_ceil(60).to_string();
        let open_id = ("open_id", payer.open_id.as_deref());
        let (path, mut fields) = match scene {
            Scene::Qr => ("/v3/prepay", request([("time_expire", Some(&minutes))])),
            Scene::H5 => ("/v3/h5pay", Request::new()),
            Scene::Jsapi => ("/v3/jspay", request([open_id])),
            Scene::MiniProgram => {
                let (app_id, ip) = (payer.app_id.as_deref(), payer.ip.as_deref());
                (
                    "/v3/minipay",
                    request([open_id, ("appid", app_id), ("reqip", ip)]),
                )
            }
        };
        fields.extend(locator(payment));
        fields.extend(request([
            ("pay_type", Some(pay_type)),
            ("total_amount", Some(&fen(terms.money))),
            ("order_body", Some(&terms.description)),
            ("notify_url", self.callback_url.as_deref()),
        ]));
        let reply = self.call(path, payment, fields.clone()).await?;
        let report = read(&reply, Call::Create, payment, &fields)?;
        let is_payable = report.outcome == Outcome::Pending;
        let checkout = checkout(scene, &reply.fields).filter(|_| is_payable);
        Ok(Created { report, checkout })
    }

    async fn ask(&self, path: &str, call: Call, payment: &Payment, fields: Request) -> Report {
        let reply = self.call(path, payment, fields.clone()).await;
        reply
            .and_then(|reply| read(&reply, call, payment, &fields))
            .unwrap_or_else(|no_answer| no_answer.report(call.source()))
    }
}

fn read(
    reply: &Message,
    call: Call,
    payment: &Payment,
    sent: &Request,
) -> Result<Report, NoAnswer> {
    let fields = &reply.fields;
    let outcome = call.outcome(fields);
    if outcome == Outcome::Unknown {
        return Err(reply.no_answer(UNLISTED));
    }
    let numbers: &[&str] = match call {
        Call::Create => &["pay_trace_no"],
        Call::Query => &["pay_trace_no", "query_trace_no"],
        Call::Close => &["close_trace_no", "trade_no"],
        Call::Refund => &["refund_trace_no"],
        Call::RefundQuery => &["refund_trace_no", "refund_no", "query_trace_no"],
    };
    let echo = |name: &&str| Some(fields.text(name)? == *sent.get(name)?);
    let echoes: Vec<bool> = numbers.iter().filter_map(echo).collect();
    // A create that is refused outright has no order to name, and gave the payer nothing to pay.
    // Of a refund query's reply, only `result_code` is documented.
    let needs_echo = !fields.is("return_code", "FAIL") && call != Call::RefundQuery;
    // The rules judge a payment that went to another merchant; it must not be hidden from them.
    let any_merchant = matches!(call, Call::Create | Call::Query) && outcome != Outcome::Failed;
    let ours = payment.terms.merchant_id.as_deref().unwrap_or_default();
    if echoes.contains(&false)
        || (echoes.is_empty() && needs_echo)
        || (fields.contradicts("mch_no", ours) && !any_merchant)
    {
        return Err(reply.no_answer(NOT_ECHOED));
    }
    let mut report = reply.report(call.source(), outcome);
    let is_refund = matches!(call, Call::Refund | Call::RefundQuery);
    if is_refund {
        report.evidence.channel_serial = fields.identifier("refund_no");
        report.evidence.references = fields.identifiers(&["qd_refund_no"]);
    } else {
        report.evidence.channel_serial = fields.identifier("trade_no");
    }
    if outcome != Outcome::Succeeded {
        return Ok(report);
    }
    report.evidence.occurred_at = fields.time("end_time");
    if is_refund {
        // A refund with no amount counts as the amount asked, so a garbled one must not pass as none.
        let read = |text: String| money(&text).ok_or_else(|| reply.no_answer(BAD_AMOUNT));
        report.money = fields.text("refund_fee").map(read).transpose()?;
    } else {
        report.money = fields.text("total_amount").and_then(|text| money(&text));
        report.merchant_id = fields.identifier("mch_no");
    }
    Ok(report)
}

/// A number is looked up together with its timestamp.
fn locator(payment: &Payment) -> Request {
    request([
        ("pay_trace_no", Some(payment.terms.trace_no.as_str())),
        ("pay_time", Some(&beijing_time(payment.created_at))),
    ])
}

fn checkout(scene: Scene, reply: &Fields) -> Option<Checkout> {
    let checkout = match scene {
        Scene::Qr => Checkout::QrCode(reply.text("qrcode")?),
        Scene::H5 => Checkout::QrCode(reply.text("code_url")?),
        Scene::Jsapi | Scene::MiniProgram => {
            let given = |&(theirs, wallets)| Some((wallets, reply.text(theirs)?));
            let parameters: BTreeMap<&str, _> = PAY_INFO.iter().filter_map(given).collect();
            parameters.first_key_value()?;
            Checkout::PayInfo(serde_json::to_string(&parameters).ok()?)
        }
    };
    checkout.if_sound()
}

fn fen(money: Money) -> String {
    (money.amount * Decimal::ONE_HUNDRED)
        .normalize()
        .to_string()
}

fn money(fen: &str) -> Option<Money> {
    let fen = fen.parse().ok().filter(|fen| *fen < MAX_FEN)?;
    Money::new(Decimal::new(fen, 2), Currency::CNY).ok()
}
