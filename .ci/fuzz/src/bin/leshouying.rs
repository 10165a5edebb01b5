//! The input is a callback's body, as it is and then signed here.

#![no_main]

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use counterfoil::channels::Adapter;
use md5::{Digest, Md5};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

const KEY: &str = "fuzz";

static ADAPTER: LazyLock<Arc<dyn Adapter>> =
    LazyLock::new(|| counterfoil_fuzz::adapter("leshouying", json!({"inst_no": "I", "key": KEY})));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert!(ADAPTER.callback(bytes).is_err(), "it was never signed");
    let Ok(mut fields) = serde_json::from_slice::<BTreeMap<String, Box<RawValue>>>(bytes) else {
        return;
    };
    fields.remove("sign");
    let mut digest = Md5::new();
    for (name, value) in fields.iter().filter(|(_, value)| value.get() != "null") {
        let text = serde_json::from_str(value.get()).unwrap_or_else(|_| value.to_string());
        digest.update(format!("{name}={text}&"));
    }
    let sign = hex::encode(digest.chain_update(format!("key={KEY}")).finalize());
    fields.insert("sign".to_owned(), to_raw_value(&sign).unwrap());
    if let Ok(callback) = ADAPTER.callback(&serde_json::to_vec(&fields).unwrap()) {
        counterfoil_fuzz::check_callback(callback);
    }
});
