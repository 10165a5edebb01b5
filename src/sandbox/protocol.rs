//! What a simulator must know of its wire format, and the lies that switches tell in any format.

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::{
    courier::Notice,
    desk::Desk,
    fields::{Fields, Outcome, Refusal},
    switches::{Operation, Scope, Switch},
};

/// A reply or callback before it is signed: a JSON object, whose nulls are left out.
pub(super) type Message = Value;

pub(super) type Handler = fn(&mut Call, &Fields) -> Outcome<Message>;

/// An answer from the gateway, ahead of any business logic: a status and a JSON body.
pub(super) type Rejection = (StatusCode, String);

/// One authenticated request, holding the channel's lock.
pub(super) struct Call<'a> {
    pub desk: &'a mut Desk,
    pub scope: &'a Scope,
    /// The sandbox's own URL.
    pub site: &'a str,
}

impl Call<'_> {
    pub fn fires(&mut self, switch: Switch) -> bool {
        self.desk.switches.fires(switch, self.scope)
    }

    /// The page where a person pays this order.
    pub fn checkout_url(&self, position: usize) -> String {
        let path = super::page::order_path(self.desk.kind, &self.desk.payments[position].serial);
        format!("{}{path}", self.site)
    }
}

pub(super) trait Protocol: Send + Sync {
    fn vocabulary(&self) -> &'static Vocabulary;
    /// The credentials that a client needs.
    fn settings(&self) -> Value;
    fn route(&self, path: &str) -> Option<(Operation, Handler)>;
    /// Checks the envelope and its signature.
    fn open(&self, is_json: bool, body: &[u8]) -> Result<Fields, Rejection>;
    fn refusal(&self, refusal: Refusal) -> Message;
    fn seal_reply(&self, message: Message, seal: Seal) -> String;
    fn callback(&self, desk: &mut Desk, notice: Notice) -> Message;
    fn seal_callback(&self, message: Message, seal: Seal) -> String;
    fn acknowledges(&self, callback: &Message, answer: &[u8]) -> bool;
}

/// A protocol's names for the things that switches falsify.
pub(super) struct Vocabulary {
    pub merchant_ids: [&'static str; 3],
    pub merchant: &'static str,
    pub serials: &'static [&'static str],
    pub amounts: &'static [&'static str],
    pub one_fen_more: fn(&str) -> Option<String>,
    pub status: &'static str,
    pub failed_status: fn(Operation) -> &'static str,
    pub unknown_status: &'static str,
    pub rate_limit_status: u16,
    pub gateway_error_status: u16,
    pub callback_content_type: &'static str,
}

/// How a message is to be signed.
#[derive(Clone, Copy, Default)]
pub(super) struct Seal {
    pub unsigned: bool,
    pub forged: bool,
    pub unsorted: bool,
}

impl Seal {
    /// Signs `text`, or something else, or nothing, as the switches said.
    pub fn signature(self, text: &str, sign: impl Fn(&str) -> String) -> Option<String> {
        (!self.unsigned).then(|| sign(if self.forged { "another message" } else { text }))
    }
}

/// Applies the switches that falsify a message. Each fires only where it changes something.
pub(super) fn falsify(
    message: &mut Message,
    words: &Vocabulary,
    desk: &mut Desk,
    scope: &Scope,
) -> Seal {
    let mut fires = |switch| desk.switches.fires(switch, scope);
    let has = |message: &Message, names: &[&str]| names.iter().any(|name| !message[name].is_null());

    if has(message, words.amounts) && fires(Switch::WrongAmount) {
        for name in words.amounts {
            message[name] = json!(message[name].as_str().and_then(words.one_fen_more));
        }
    }
    if has(message, &[words.merchant]) && fires(Switch::WrongMerchant) {
        message[words.merchant] = json!("9999999999999999");
    }
    if has(message, words.serials) && fires(Switch::OmitSerial) {
        for name in words.serials {
            message[name] = Value::Null;
        }
    }
    if has(message, &[words.status]) {
        let failed = (words.failed_status)(scope.operation);
        if message[words.status] != failed && fires(Switch::FalseFailure) {
            message[words.status] = json!(failed);
        } else if fires(Switch::UnknownStatus) {
            message[words.status] = json!(words.unknown_status);
        }
    }
    if fires(Switch::UnknownField) {
        message["added_next_year"] = json!("新字段");
    }
    drop_nulls(message);
    let is_callback = matches!(
        scope.operation,
        Operation::PaymentCallback | Operation::RefundCallback
    );
    let unsigned = fires(Switch::Unsigned);
    Seal {
        unsigned,
        forged: !unsigned && fires(Switch::BadSignature),
        unsorted: !is_callback && fires(Switch::UnsortedReply),
    }
}

fn drop_nulls(message: &mut Message) {
    if let Value::Object(members) = message {
        members.retain(|_, value| !value.is_null());
    }
    message.sort_all_objects();
}

/// Adds the members of one object to another.
pub(super) fn merged(mut message: Message, more: Message) -> Message {
    if let (Value::Object(members), Value::Object(more)) = (&mut message, more) {
        members.extend(more);
    }
    message
}

pub(super) fn http_status(code: u16) -> StatusCode {
    StatusCode::from_u16(code).expect("a gateway's statuses have three digits")
}

/// What WeChat's script needs to open its payment sheet. The channels name the package differently.
pub(super) fn wechat_sheet(serial: &str, package_field: &str) -> Message {
    json!({
        "appId": "wx0000000000000001",
        "timeStamp": chrono::Utc::now().timestamp().to_string(),
        "nonceStr": uuid::Uuid::new_v4().simple().to_string(),
        package_field: format!("prepay_id={serial}"),
        "signType": "RSA",
        "paySign": "sandbox",
    })
}
