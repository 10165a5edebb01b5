//! Huifu Dougong: its settings, and the terms that it takes.

mod books;
mod calls;
mod client;
mod codes;
mod reading;
mod signing;

use std::sync::Arc;

use chrono::TimeDelta;
use counterfoil_aggregates::payment::{BARCODE, Payment, PaymentTerms};
use counterfoil_aggregates::refund::RefundTerms;
use counterfoil_aggregates::{Capabilities, Timestamp};

use super::settings::Form;
use super::terms::{check_domestic, find_method, method_names};
use super::{Account, Adapter, Invalid, Payer, Provider};

const MAX_DESCRIPTION: usize = 127;
const MAX_REMARK: usize = 84;
const MAX_AMOUNT_CHARACTERS: usize = 14;
const REFUND_WINDOW_DAYS: i64 = 360;

const FORM: Form = Form {
    account: &["sys_id", "product_id"],
    secrets: &[
        ("private_key", signing::normalize_private_key),
        ("channel_public_key", signing::normalize_public_key),
    ],
    base_url: "https://api.huifu.com",
};

/// How a method is asked for, with its `trade_type`.
#[derive(Clone, Copy)]
enum Method {
    Qr(&'static str),
    WeChat(&'static str),
    Alipay(&'static str),
    Barcode,
}

const METHODS: &[(&str, Method)] = &[
    ("wechat_qr", Method::Qr("T_NATIVE")),
    ("alipay_qr", Method::Qr("A_NATIVE")),
    ("unionpay_qr", Method::Qr("U_NATIVE")),
    ("ecny_qr", Method::Qr("D_NATIVE")),
    ("wechat_jsapi", Method::WeChat("T_JSAPI")),
    ("wechat_mini_program", Method::WeChat("T_MINIAPP")),
    ("alipay_jsapi", Method::Alipay("A_JSAPI")),
    (BARCODE, Method::Barcode),
];

pub struct Huifu;

impl Provider for Huifu {
    fn kind(&self) -> &'static str {
        "huifu"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            external: false,
            safe_to_resend: true,
            one_refund_in_flight: false,
        }
    }

    fn methods(&self) -> Vec<&'static str> {
        method_names(METHODS)
    }

    fn form(&self) -> &'static Form {
        &FORM
    }

    fn check_payment(&self, terms: &PaymentTerms, payer: &Payer) -> Result<(), Invalid> {
        let method = find_method(METHODS, terms)?;
        check_domestic(terms)?;
        check_text("description", &terms.description, MAX_DESCRIPTION)?;
        if calls::yuan(terms.money).len() > MAX_AMOUNT_CHARACTERS {
            return Err(Invalid::new("amount", "must be below 10^11 on Huifu"));
        }
        payer.check(match method {
            Method::Qr(_) => &[],
            Method::WeChat(_) => &["open_id", "app_id"],
            Method::Alipay(_) => &["open_id"],
            Method::Barcode => &["auth_code", "ip"],
        })
    }

    fn check_refund(
        &self,
        terms: &RefundTerms,
        payment: &Payment,
        now: Timestamp,
    ) -> Result<(), Invalid> {
        let paid_at = payment.paid.map_or(now, |paid| paid.at);
        if now - paid_at > TimeDelta::days(REFUND_WINDOW_DAYS) {
            let problem = format!("was paid over {REFUND_WINDOW_DAYS} days ago, Huifu's limit");
            return Err(Invalid::new("payment_no", problem));
        }
        check_text("reason", terms.reason.as_deref().unwrap_or(""), MAX_REMARK)
    }

    fn adapter(&self, account: Account<'_>) -> Result<Arc<dyn Adapter>, Invalid> {
        Ok(Arc::new(client::Client::new(account)?))
    }
}

/// Huifu's own SDKs disagree on how the two Unicode separators are signed.
fn check_text(field: &str, text: &str, max: usize) -> Result<(), Invalid> {
    if text.chars().count() > max {
        let problem = format!("must be at most {max} characters on Huifu");
        return Err(Invalid::new(field, problem));
    }
    if text.contains(['\u{2028}', '\u{2029}']) {
        let problem = "must not contain U+2028 or U+2029 on Huifu";
        return Err(Invalid::new(field, problem));
    }
    Ok(())
}
