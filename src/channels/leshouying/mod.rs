//! Leshouying: its settings, and the terms that it takes.

mod calls;
mod client;
mod codes;

use std::sync::Arc;

use counterfoil_aggregates::Capabilities;
use counterfoil_aggregates::payment::{BARCODE, PaymentTerms, Settlement};

use super::settings::Form;
use super::terms::{check_domestic, find_method, method_names};
use super::{Account, Adapter, Invalid, Payer, Provider};

const MAX_KEY_BYTES: usize = 256;
const ALIPAY: &str = "300";
const WECHAT: &str = "400";

const FORM: Form = Form {
    account: &["inst_no"],
    secrets: &[("key", normalize_key)],
    base_url: "https://open.gdyfsk.com/yfpay",
};

#[derive(Clone, Copy, PartialEq)]
enum Scene {
    Qr,
    H5,
    Jsapi,
    MiniProgram,
}

/// Each method's scene and `pay_type`.
const METHODS: &[(&str, (Scene, &str))] = &[
    ("wechat_qr", (Scene::Qr, WECHAT)),
    ("alipay_qr", (Scene::Qr, ALIPAY)),
    ("wechat_h5", (Scene::H5, WECHAT)),
    ("alipay_h5", (Scene::H5, ALIPAY)),
    ("wechat_jsapi", (Scene::Jsapi, WECHAT)),
    ("alipay_jsapi", (Scene::Jsapi, ALIPAY)),
    ("wechat_mini_program", (Scene::MiniProgram, WECHAT)),
    ("alipay_mini_program", (Scene::MiniProgram, ALIPAY)),
];

pub struct Leshouying;

impl Provider for Leshouying {
    fn kind(&self) -> &'static str {
        "leshouying"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            external: false,
            safe_to_resend: false,
            one_refund_in_flight: true,
        }
    }

    fn methods(&self) -> Vec<&'static str> {
        method_names(METHODS)
    }

    fn form(&self) -> &'static Form {
        &FORM
    }

    fn check_payment(&self, terms: &PaymentTerms, payer: &Payer) -> Result<(), Invalid> {
        if terms.method.as_deref() == Some(BARCODE) {
            let problem = "cannot be barcode on Leshouying, whose barcode call is undocumented";
            return Err(Invalid::new("method", problem));
        }
        let (scene, _) = find_method(METHODS, terms)?;
        check_domestic(terms)?;
        if terms.settlement == Settlement::Delayed {
            return Err(Invalid::new(
                "settlement",
                "cannot be delayed on Leshouying",
            ));
        }
        if terms.description.contains(['&', '=']) {
            let problem = "must not contain & or =, which Leshouying's signature does not escape";
            return Err(Invalid::new("description", problem));
        }
        payer.check(match scene {
            Scene::Qr | Scene::H5 => &[],
            Scene::Jsapi | Scene::MiniProgram => &["open_id"],
        })
    }

    fn adapter(&self, account: Account<'_>) -> Result<Arc<dyn Adapter>, Invalid> {
        Ok(Arc::new(client::Client::new(account)?))
    }
}

fn normalize_key(key: &str) -> Result<String, &'static str> {
    if key.len() > MAX_KEY_BYTES || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err("must be at most 256 printable ASCII characters, without spaces or line ends");
    }
    Ok(key.to_owned())
}
