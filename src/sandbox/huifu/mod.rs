//! Huifu Dougong: its envelope, RSA signatures and paths.

mod confirms;
mod notifications;
mod payments;
mod refunds;
mod settlements;
mod statements;

use aws_lc_rs::{
    encoding::AsDer,
    rand::SystemRandom,
    rsa::{KeyPair, KeySize},
    signature::{KeyPair as _, ParsedPublicKey, RSA_PKCS1_2048_8192_SHA256, RSA_PKCS1_SHA256},
};
use axum::http::StatusCode;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

pub(super) use statements::download_routes;

use super::{
    books::{Filed, PaymentStatus, Progress, Register},
    courier::{Notice, is_loopback},
    desk::Desk,
    fields::{Fields, Outcome, Refusal, malformed, yuan},
    gateway::rejection,
    protocol::{Handler, Message, Protocol, Rejection, Seal, Vocabulary, merged},
    switches::Operation,
};

const SYS_ID: &str = "6666000000000000";
const PRODUCT_ID: &str = "SANDBOX";

static VOCABULARY: Vocabulary = Vocabulary {
    merchant_ids: ["6666000000000001", "6666000000000002", "6666000000000003"],
    merchant: "huifu_id",
    serials: &["hf_seq_id", "org_hf_seq_id"],
    amounts: &["trans_amt", "pay_amt", "ord_amt", "actual_ref_amt"],
    one_fen_more: |amount| Some(yuan(amount.replace('.', "").parse::<i64>().ok()? + 1)),
    status: "trans_stat",
    failed_status: |_| "F",
    unknown_status: "X",
    rate_limit_status: 911,
    gateway_error_status: 923,
    callback_content_type: "application/x-www-form-urlencoded;charset=UTF-8",
};

pub(super) struct Huifu {
    channel_key: KeyPair,
    merchant_key: ParsedPublicKey,
    settings: Value,
}

#[derive(serde::Deserialize)]
struct Envelope {
    sys_id: String,
    product_id: String,
    sign: String,
    data: Fields,
}

impl Huifu {
    pub fn generate() -> anyhow::Result<Self> {
        let merchant = KeyPair::generate(KeySize::Rsa2048)?;
        let channel_key = KeyPair::generate(KeySize::Rsa2048)?;
        let channel_public_key = channel_key.public_key().as_der()?;
        Ok(Self {
            settings: json!({
                "sys_id": SYS_ID,
                "product_id": PRODUCT_ID,
                "private_key": BASE64_STANDARD.encode(merchant.as_der()?.as_ref()),
                "channel_public_key": BASE64_STANDARD.encode(channel_public_key.as_ref()),
            }),
            merchant_key: ParsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, merchant.public_key())?,
            channel_key,
        })
    }

    fn sign(&self, text: &str) -> String {
        let mut signature = vec![0; self.channel_key.public_modulus_len()];
        let random = SystemRandom::new();
        self.channel_key
            .sign(&RSA_PKCS1_SHA256, &random, text.as_bytes(), &mut signature)
            .expect("the buffer is as long as the modulus");
        BASE64_STANDARD.encode(signature)
    }
}

impl Protocol for Huifu {
    fn vocabulary(&self) -> &'static Vocabulary {
        &VOCABULARY
    }

    fn settings(&self) -> Value {
        self.settings.clone()
    }

    fn route(&self, path: &str) -> Option<(Operation, Handler)> {
        use Operation::*;
        let (version, service) = path.strip_prefix('/')?.split_once('/')?;
        let service = service.strip_prefix("trade/payment/").unwrap_or(service);
        Some(match (version, service) {
            ("v2" | "v3", "jspay") => (Create, payments::jspay),
            ("v2" | "v3", "micropay") => (Create, payments::micropay),
            ("v2" | "v3", "scanpay/query") => (Query, payments::query),
            ("v2", "scanpay/close") => (Close, payments::close),
            ("v2", "scanpay/closequery") => (CloseQuery, payments::close_query),
            ("v2" | "v3", "scanpay/refund") => (Refund, refunds::refund),
            ("v2" | "v3", "scanpay/refundquery") => (RefundQuery, refunds::query),
            ("v2", "delaytrans/confirm") => (Confirm, confirms::confirm),
            ("v2" | "v3", "delaytrans/confirmquery") => (ConfirmQuery, confirms::query),
            ("v2", "merchant/basicdata/settlement/query") => (Settlements, settlements::query),
            ("v2", "trade/check/filequery") => (Statement, statements::query),
            _ => return None,
        })
    }

    fn open(&self, is_json: bool, body: &[u8]) -> Result<Fields, Rejection> {
        if !is_json {
            let refusal = self.refusal(malformed("Content-Type", "application/json"));
            return Err((StatusCode::OK, json!({"data": refusal}).to_string()));
        }
        let envelope: Envelope =
            serde_json::from_slice(body).map_err(|error| rejection(412, &error.to_string()))?;
        if envelope.sys_id != SYS_ID || envelope.product_id != PRODUCT_ID {
            return Err(rejection(921, "unknown sys_id or product_id"));
        }
        // The makers' SDKs sign native nesting in three different orders, so none is safe to send.
        let data = &envelope.data.0;
        if data
            .values()
            .any(|value| value.is_object() || value.is_array())
        {
            return Err(rejection(412, "nested data must be sent as JSON text"));
        }
        let signed = serde_json::to_vec(data).expect("parsed JSON can be written");
        let signature = BASE64_STANDARD.decode(envelope.sign).unwrap_or_default();
        match self.merchant_key.verify_sig(&signed, &signature) {
            Ok(()) => Ok(envelope.data),
            Err(_) => Err(rejection(
                922,
                "sign does not match the sorted, compact data",
            )),
        }
    }

    fn refusal(&self, refusal: Refusal) -> Message {
        json!({"resp_code": refusal.code.unwrap_or("10000000"), "resp_desc": refusal.reason})
    }

    fn seal_reply(&self, mut message: Message, seal: Seal) -> String {
        // A false failure is only convincing if the code agrees with the status.
        if message["resp_code"] == "00000100" && message["trans_stat"] == "F" {
            message = merged(message, progressed(Progress::Failed, json!({})));
        }
        let mut data = message.to_string();
        let signature = seal.signature(&data, |text| self.sign(text));
        if seal.unsorted {
            let members = message.as_object().into_iter().flatten().rev();
            let members = members.map(|(name, value)| format!("{}: {value}", json!(name)));
            data = format!("{{{}}}", members.collect::<Vec<_>>().join(", "));
        }
        match signature {
            Some(sign) => format!(r#"{{"data":{data},"sign":"{sign}"}}"#),
            None => format!(r#"{{"data":{data}}}"#),
        }
    }

    fn callback(&self, desk: &mut Desk, notice: Notice) -> Message {
        notifications::body(desk, notice)
    }

    fn seal_callback(&self, message: Message, seal: Seal) -> String {
        let data = message.to_string();
        let sign = seal.signature(&data, |text| self.sign(text));
        url::form_urlencoded::Serializer::new(String::new())
            .append_pair("resp_desc", "交易成功[000]")
            .append_pair("resp_code", "00000000")
            .extend_pairs(sign.map(|sign| ("sign", sign)))
            .append_pair("resp_data", &data)
            .finish()
    }

    fn acknowledges(&self, callback: &Message, answer: &[u8]) -> bool {
        let number = answer.strip_prefix(b"RECV_ORD_ID_");
        number == callback["req_seq_id"].as_str().map(str::as_bytes)
    }
}

/// The fields that identify a call, besides the merchant.
struct Head<'a> {
    number: &'a str,
    date: &'a str,
}

fn head(fields: &Fields) -> Outcome<Head<'_>> {
    Ok(Head {
        number: fields.id("req_seq_id", 128)?,
        date: fields.date_text("req_date")?,
    })
}

/// A record's own names, as replies and notifications give them.
fn own_names(record: &impl Filed) -> Message {
    let id = record.identity();
    json!({
        "huifu_id": id.merchant_id,
        "req_seq_id": id.number,
        "req_date": id.date,
        "hf_seq_id": id.serial,
    })
}

/// A record's names, as a later call gives them.
fn original_names(record: &impl Filed) -> Message {
    let id = record.identity();
    json!({
        "huifu_id": id.merchant_id,
        "org_req_seq_id": id.number,
        "org_req_date": id.date,
        "org_hf_seq_id": id.serial,
    })
}

/// Finds the record that a call's `org_*` fields name. A wrong date or merchant finds nothing.
fn locate<T: Filed>(register: &Register<T>, fields: &Fields) -> Outcome<usize> {
    let merchant_id = fields.id("huifu_id", 32)?;
    let number = fields.optional("org_req_seq_id", 128)?;
    let date = fields.if_sent("org_req_date", Fields::date_text)?;
    let position = match (fields.optional("org_hf_seq_id", 128)?, number, date) {
        (Some(serial), ..) => register.by_serial(merchant_id, serial).filter(|&position| {
            let id = register[position].identity();
            number.is_none_or(|sent| sent == id.number) && date.is_none_or(|sent| sent == id.date)
        }),
        (None, Some(number), Some(date)) => register.by_number(merchant_id, number, date),
        _ => {
            let reason = "send org_hf_seq_id, or org_req_seq_id with org_req_date";
            return Err(Refusal::coded("21000000", reason));
        }
    };
    position.ok_or_else(|| Refusal::coded("23000001", "交易不存在"))
}

fn notify_url(fields: &Fields, max_chars: usize) -> Outcome<Option<String>> {
    let Some(url) = fields.url("notify_url", max_chars)? else {
        return Ok(None);
    };
    // Tests listen on whatever port is free, so loopback is spared the port rule.
    let port_allowed = url.port().is_none_or(|port| (8000..=9005).contains(&port));
    if url.query().is_some() || !(port_allowed || is_loopback(&url)) {
        let expected = "without a query string, and with any custom port in 8000-9005";
        return Err(malformed("notify_url", expected));
    }
    Ok(Some(url.into()))
}

fn duplicate() -> Refusal {
    Refusal::coded(
        "20000000",
        "this req_seq_id was already used on this req_date",
    )
}

fn handled(message: Message) -> Message {
    merged(
        json!({"resp_code": "00000000", "resp_desc": "交易成功"}),
        message,
    )
}

/// The reply to a command, whose code follows its status.
fn progressed(progress: Progress, message: Message) -> Message {
    let (code, description) = match progress {
        Progress::Pending => ("00000100", "交易正在处理中"),
        Progress::Succeeded => ("00000000", "交易成功"),
        Progress::Failed => ("90000000", "交易失败"),
    };
    let result = json!({
        "resp_code": code,
        "resp_desc": description,
        "trans_stat": letter(progress),
    });
    merged(result, message)
}

fn letter(progress: Progress) -> &'static str {
    match progress {
        Progress::Pending => "P",
        Progress::Succeeded => "S",
        Progress::Failed => "F",
    }
}

/// Huifu has no word for closed or expired.
fn payment_progress(status: PaymentStatus) -> Progress {
    match status {
        PaymentStatus::Pending => Progress::Pending,
        PaymentStatus::Paid => Progress::Succeeded,
        PaymentStatus::Failed | PaymentStatus::Closed | PaymentStatus::Expired => Progress::Failed,
    }
}
