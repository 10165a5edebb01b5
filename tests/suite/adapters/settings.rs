//! What providers refuse before anything is recorded. Nothing here makes a call.

use counterfoil::channels::{Payer, provider};
use counterfoil_aggregates::payment::{Paid, PaymentTerms};
use counterfoil_aggregates::refund::RefundTerms;
use serde_json::{Value, json};

use super::huifu::settings as huifu;
use super::{at, configure, payment, with, yuan};

#[test]
fn bad_settings_are_refused_by_field() {
    let leshouying = json!({"inst_no": "I1", "key": "topsecret"});
    let cases = [
        ("huifu", "private_key", json!("")),
        ("huifu", "private_key", json!("topsecret")),
        (
            "huifu",
            "private_key",
            huifu()["channel_public_key"].clone(),
        ),
        (
            "huifu",
            "channel_public_key",
            huifu()["private_key"].clone(),
        ),
        ("huifu", "sys_id", Value::Null),
        ("huifu", "product_id", json!(7)),
        ("huifu", "key", json!("topsecret")),
        ("leshouying", "key", json!(" ")),
        ("leshouying", "key", json!("topsecret\n")),
        ("leshouying", "inst_no", json!("a&b")),
        (
            "leshouying",
            "base_url",
            json!("https://me:topsecret@pay.example"),
        ),
        ("leshouying", "base_url", json!("pay.example")),
    ];
    for (kind, field, value) in cases {
        let good = if kind == "huifu" {
            huifu()
        } else {
            leshouying.clone()
        };
        let error = configure(kind, with(good, json!({field: value}))).unwrap_err();
        assert_eq!(error.field, field);
        assert!(!error.to_string().contains("topsecret"));
    }
}

#[test]
fn the_keys_digest_follows_the_keys_and_not_their_spelling() {
    let bare = configure("huifu", huifu()).unwrap();
    let key = huifu()["private_key"].as_str().unwrap().to_owned();
    let label = "PRIVATE KEY-----";
    let pem = format!(
        "-----BEGIN {label}\r\n{}\r\n{}\r\n-----END {label}\r\n",
        &key[..64],
        &key[64..]
    );
    let armoured = configure("huifu", with(huifu(), json!({"private_key": pem}))).unwrap();
    assert_eq!(bare.keys_digest, armoured.keys_digest);
    assert_eq!(
        Vec::from_iter(bare.account.keys()),
        ["base_url", "product_id", "sys_id"]
    );
    assert_eq!(bare.custom_url, None);
    assert!(!format!("{bare:?}").contains(&key[100..120]));
    let digest = |key| {
        configure("leshouying", json!({"inst_no": "I1", "key": key}))
            .unwrap()
            .keys_digest
    };
    assert_ne!(digest("one"), digest("two"));
    assert_eq!(digest("one"), "ef56262bd4638e87a16883e5c3a864c6");
}

#[test]
fn terms_that_a_channel_would_refuse_are_refused_by_field() {
    let good = payment("P1", "wechat_qr", "1.00", at("2026-09-18T00:00:00Z")).terms;
    let refused = |kind, changes, payer| {
        let terms: PaymentTerms = serde_json::from_value(with(json!(good), changes)).unwrap();
        let payer: Payer = serde_json::from_value(payer).unwrap();
        assert_eq!(format!("{payer:?}"), "Payer(..)");
        let verdict = provider(kind).unwrap().check_payment(&terms, &payer);
        verdict.err().map(|invalid| invalid.field)
    };
    let cases = [
        ("huifu", json!({"method": null}), "method"),
        ("huifu", json!({"method": "wechat_h5"}), "method"),
        ("huifu", json!({"method": "wechat_jsapi"}), "payer.open_id"),
        ("huifu", json!({"method": "barcode"}), "payer.auth_code"),
        (
            "huifu",
            json!({"money": {"amount": "1.00", "currency": "USD"}}),
            "currency",
        ),
        ("huifu", json!({"money": yuan("100000000000")}), "amount"),
        (
            "huifu",
            json!({"description": "长".repeat(128)}),
            "description",
        ),
        ("huifu", json!({"description": "a\u{2028}b"}), "description"),
        ("huifu", json!({"merchant_id": null}), "merchant_id"),
        ("leshouying", json!({"method": "barcode"}), "method"),
        ("leshouying", json!({"settlement": "delayed"}), "settlement"),
        (
            "leshouying",
            json!({"description": "a&total_amount=1"}),
            "description",
        ),
        ("leshouying", json!({"merchant_id": "a=b"}), "merchant_id"),
    ];
    for (kind, changes, field) in cases {
        assert_eq!(refused(kind, changes, json!({})).as_deref(), Some(field));
    }
    for (payer, field) in [
        (json!({"open_id": "a&b"}), "payer.open_id"),
        (json!({"ip": "x"}), "payer.ip"),
    ] {
        assert_eq!(
            refused("leshouying", json!({}), payer).as_deref(),
            Some(field)
        );
    }
    assert_eq!(
        refused("huifu", json!({"description": "长".repeat(127)}), json!({})),
        None
    );
    assert_eq!(refused("leshouying", json!({}), json!({})), None);
}

#[test]
fn huifu_refuses_a_long_reason_and_a_refund_past_its_window() {
    let paid_at = at("2026-01-01T00:00:00Z");
    let mut paid = payment("P1", "wechat_qr", "1.00", paid_at);
    paid.paid = Some(Paid {
        money: yuan("1.00"),
        at: paid_at,
    });
    let check = |length, days| {
        let terms = RefundTerms {
            reason: Some("退".repeat(length)),
            ..RefundTerms::default()
        };
        let now = paid_at + chrono::TimeDelta::days(days);
        let verdict = provider("huifu").unwrap().check_refund(&terms, &paid, now);
        verdict.map_err(|invalid| invalid.field)
    };
    assert_eq!(check(84, 360), Ok(()));
    assert_eq!(check(85, 0), Err("reason".to_owned()));
    assert_eq!(check(1, 361), Err("payment_no".to_owned()));
}
