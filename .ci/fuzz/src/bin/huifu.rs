//! The input is a notification's body, and then its `resp_data`, which is signed here.

#![no_main]

use std::sync::{Arc, LazyLock};

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_SHA256};
use base64::prelude::*;
use counterfoil::channels::Adapter;
use serde_json::json;

static KEY: LazyLock<KeyPair> = LazyLock::new(|| KeyPair::generate(KeySize::Rsa2048).unwrap());
static ADAPTER: LazyLock<Arc<dyn Adapter>> = LazyLock::new(|| {
    let settings = json!({
        "sys_id": "S", "product_id": "P",
        "private_key": BASE64_STANDARD.encode(KEY.as_der().unwrap().as_ref()),
        "channel_public_key": BASE64_STANDARD.encode(KEY.public_key()),
    });
    counterfoil_fuzz::adapter("huifu", settings)
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert!(ADAPTER.callback(bytes).is_err(), "it was never signed");
    let Ok(data) = str::from_utf8(bytes) else {
        return;
    };
    let mut sign = vec![0; KEY.public_modulus_len()];
    KEY.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), bytes, &mut sign)
        .unwrap();
    let form = [("resp_data", data), ("sign", &BASE64_STANDARD.encode(sign))];
    let body = serde_urlencoded::to_string(form).unwrap();
    if let Ok(callback) = ADAPTER.callback(body.as_bytes()) {
        counterfoil_fuzz::check_callback(callback);
    }
});
