//! Leshouying: its envelope, MD5 signature, paths and callbacks.

mod payments;
mod refunds;

use std::hash::{DefaultHasher, Hash, Hasher};

use axum::http::StatusCode;
use md5::{Digest, Md5};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use super::{
    books::Payment,
    courier::Notice,
    desk::Desk,
    fields::{Fields, Outcome, Refusal, beijing, malformed},
    protocol::{Call, Handler, Message, Protocol, Rejection, Seal, Vocabulary, merged},
    switches::{Operation, Switch},
};

const INST_NO: &str = "10000001";
const MAX_NUMBER_CHARS: usize = 64;
const REMEMBERED_QUERY_NUMBERS: usize = 100_000;

const SUCCESS: &str = "PAY_SUCCESS";
const IN_PROCESS: &str = "PAY_IN_PROCESS";
const FAIL: &str = "PAY_FAIL";
const REFUND_FAIL: &str = "TRADE_REFUND_FAIL";

static VOCABULARY: Vocabulary = Vocabulary {
    merchant_ids: ["800000000000001", "800000000000002", "800000000000003"],
    merchant: "mch_no",
    serials: &["trade_no", "refund_no"],
    amounts: &["total_amount", "refund_fee"],
    one_fen_more: |amount| Some((amount.parse::<i64>().ok()? + 1).to_string()),
    status: "result_code",
    failed_status: |operation| match operation {
        Operation::RefundCallback => REFUND_FAIL,
        _ => FAIL,
    },
    unknown_status: "PAY_UNDER_REVIEW",
    rate_limit_status: 429,
    gateway_error_status: 502,
    callback_content_type: "application/json",
};

pub(super) struct Leshouying {
    key: String,
}

impl Leshouying {
    pub fn generate() -> Self {
        Self {
            key: hex::encode(rand::random::<[u8; 16]>()),
        }
    }

    fn sign(&self, text: &str) -> String {
        hex::encode(Md5::digest(format!("{text}&key={}", self.key)))
    }

    fn authenticate(&self, is_json: bool, body: &[u8]) -> Outcome<Fields> {
        if !is_json {
            return Err(malformed("Content-Type", "application/json"));
        }
        let fields = serde_json::from_slice::<Fields>(body).ok();
        let flat = |value: &Value| !value.is_object() && !value.is_array();
        let fields = (fields.filter(|fields| fields.0.values().all(flat)))
            .ok_or_else(|| malformed("the body", "one flat JSON object"))?;
        if fields.text("inst_no", 32)? != INST_NO {
            return Err(Refusal::new("unknown inst_no"));
        }
        let expected = self.sign(&signed_text(&fields.0));
        if !bool::from(
            expected
                .as_bytes()
                .ct_eq(fields.text("sign", 32)?.as_bytes()),
        ) {
            return Err(Refusal::new("sign does not match"));
        }
        Ok(fields)
    }
}

/// Joins members that are already sorted. Empty strings stay; nulls do not.
fn signed_text<'a>(members: impl IntoIterator<Item = (&'a String, &'a Value)>) -> String {
    let pairs = members.into_iter().filter_map(|(name, value)| match value {
        _ if name == "sign" => None,
        Value::Null => None,
        Value::String(text) => Some(format!("{name}={text}")),
        other => Some(format!("{name}={other}")),
    });
    pairs.collect::<Vec<_>>().join("&")
}

impl Protocol for Leshouying {
    fn vocabulary(&self) -> &'static Vocabulary {
        &VOCABULARY
    }

    fn settings(&self) -> Value {
        json!({"inst_no": INST_NO, "key": self.key})
    }

    fn route(&self, path: &str) -> Option<(Operation, Handler)> {
        Some(match path.strip_prefix("/v3/")? {
            "prepay" => (Operation::Create, payments::prepay),
            "h5pay" => (Operation::Create, payments::h5pay),
            "jspay" => (Operation::Create, payments::jspay),
            "minipay" => (Operation::Create, payments::minipay),
            "queryorder" => (Operation::Query, payments::query),
            "closeorder" => (Operation::Close, payments::close),
            "refundorder" => (Operation::Refund, refunds::refund),
            "queryrefund" => (Operation::RefundQuery, refunds::query),
            _ => return None,
        })
    }

    fn open(&self, is_json: bool, body: &[u8]) -> Result<Fields, Rejection> {
        self.authenticate(is_json, body)
            .map_err(|refusal| (StatusCode::OK, self.refusal(refusal).to_string()))
    }

    fn refusal(&self, refusal: Refusal) -> Message {
        json!({"return_code": "FAIL", "return_msg": refusal.reason})
    }

    fn seal_reply(&self, mut message: Message, seal: Seal) -> String {
        // Real replies hold explicit nulls, which a client must leave out of the signature.
        if message.get("result_code").is_none() {
            message["result_code"] = Value::Null;
        }
        self.seal_callback(message, seal)
    }

    /// A refund's callback has none of the refund's fields, and differs from the payment's
    /// only by `o_trade_no`.
    fn callback(&self, desk: &mut Desk, notice: Notice) -> Message {
        let position = match notice {
            Notice::Refund(position) => position,
            Notice::Result(position) | Notice::Posting(position) | Notice::Unfreeze(position) => {
                let payment = &desk.payments[position];
                let body = callback_body(payment, payments::result_code(payment));
                return merged(body, json!({"trade_type": "1"}));
            }
        };
        let scope = notice.scope(desk);
        let names_refund = desk.switches.fires(Switch::CallbackNamesRefund, &scope);
        let payout = &desk.payouts[position];
        let payment = &desk.payments[payout.payment];
        let code = refunds::result_code(payout.status);
        let mut body = callback_body(payment, if code == FAIL { REFUND_FAIL } else { code });
        body["o_trade_no"] = json!(payment.serial);
        let refund = names_refund.then(|| {
            json!({
                "pay_trace_no": payout.number,
                "pay_time": payout.date,
                "trade_no": payout.serial,
                "total_amount": payout.amount_fen.to_string(),
            })
        });
        merged(body, json!(refund))
    }

    fn seal_callback(&self, mut message: Message, seal: Seal) -> String {
        let text = signed_text(message.as_object().into_iter().flatten());
        if let Some(sign) = seal.signature(&text, |text| self.sign(text)) {
            message["sign"] = json!(sign);
        }
        message.to_string()
    }

    fn acknowledges(&self, _: &Message, answer: &[u8]) -> bool {
        serde_json::from_slice::<Value>(answer).is_ok_and(|body| body["return_code"] == "SUCCESS")
    }
}

fn callback_body(payment: &Payment, result_code: &str) -> Message {
    let details = json!({
        "inst_no": INST_NO,
        "pay_type": payment.order.method,
        "end_time": payment.paid_at.map(|time| beijing(time, "%Y-%m-%d %H:%M:%S.0")),
        "attach": payment.order.attach.as_deref().unwrap_or_default(),
    });
    answered(result_code, merged(payments::terms(payment), details))
}

fn answered(result_code: &str, message: Message) -> Message {
    let codes = json!({
        "return_code": "SUCCESS",
        "return_msg": "成功",
        "result_code": result_code,
    });
    merged(codes, message)
}

/// Reads `query_trace_no`, which must be new each time.
fn query_number<'a>(call: &mut Call, fields: &'a Fields) -> Outcome<&'a str> {
    let number = fields.id("query_trace_no", MAX_NUMBER_CHARS)?;
    let mut hasher = DefaultHasher::new();
    (&call.scope.merchant_id, number).hash(&mut hasher);
    let seen = &mut call.desk.query_numbers;
    if seen.len() == REMEMBERED_QUERY_NUMBERS {
        seen.clear();
    }
    let is_new = seen.insert(hasher.finish());
    (is_new.then_some(number)).ok_or_else(|| malformed("query_trace_no", "new on each call"))
}

/// The answer to a query that finds nothing. How the real channel words it is unknown.
fn missing(call: &mut Call, echo: Message) -> Outcome<Message> {
    if call.fires(Switch::MissingReadsAsFailed) {
        Ok(answered(FAIL, echo))
    } else {
        Err(not_found())
    }
}

fn not_found() -> Refusal {
    Refusal::new("订单不存在")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_signature_keeps_empty_strings_and_drops_nulls() {
        let key = "TEST_ONLY_KEY_123".into();
        let message = json!({"body": "充值", "empty": "", "memo": "a=b&c", "n": null, "sign": "x"});
        let text = signed_text(message.as_object().unwrap());
        assert_eq!(
            Leshouying { key }.sign(&text),
            "87144475138103c4b423d200d37455d6"
        );
    }
}
