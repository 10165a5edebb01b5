//! The Huifu adapter against scripted replies, and against vectors from Huifu's own SDK.

use std::sync::{Arc, LazyLock};

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_SHA256};
use base64::prelude::*;
use counterfoil::channels::{Adapter, Notice, Payer};
use counterfoil_aggregates::payment::Payment;
use counterfoil_aggregates::report::Outcome::*;
use counterfoil_aggregates::report::Source;
use counterfoil_aggregates::transfer::Sending;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::script::Script;
use super::{MERCHANT, at, close, confirm, connect, payment, refund, with, yuan};

const NUMBER: &str = "P202609180001";
const UNVERIFIED: Option<&str> = Some("the reply is unsigned, malformed or wrongly signed");

/// One pair plays both sides.
static KEY: LazyLock<KeyPair> = LazyLock::new(|| KeyPair::generate(KeySize::Rsa2048).unwrap());
static VECTORS: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("huifu_vectors.json")).unwrap());

pub fn settings() -> Value {
    json!({
        "sys_id": "6666000000000000",
        "product_id": "TESTPRD",
        "private_key": BASE64_STANDARD.encode(KEY.as_der().unwrap().as_ref()),
        "channel_public_key": BASE64_STANDARD.encode(KEY.public_key().as_der().unwrap().as_ref()),
    })
}

pub fn sign(text: &str) -> String {
    let (mut signature, random) = ([0; 256], aws_lc_rs::rand::SystemRandom::new());
    KEY.sign(&RSA_PKCS1_SHA256, &random, text.as_bytes(), &mut signature)
        .unwrap();
    BASE64_STANDARD.encode(signature)
}

pub fn signed(data: Value) -> String {
    json!({"sign": sign(&data.to_string()), "data": data}).to_string()
}

pub async fn scripted(changes: Value) -> (Script, Arc<dyn Adapter>) {
    let script = Script::start().await;
    let settings = with(with(settings(), changes), json!({"base_url": script.url}));
    (script, connect("huifu", settings, None))
}

/// It is already 18 September in Beijing.
fn ours() -> Payment {
    payment(NUMBER, "wechat_qr", "12.30", at("2026-09-17T16:00:00Z"))
}

fn paid(changes: Value) -> Value {
    let reply = json!({
        "resp_code": "00000000", "trans_stat": "S", "huifu_id": MERCHANT, "trans_amt": "12.30",
        "org_req_seq_id": NUMBER, "org_req_date": "20260918", "org_hf_seq_id": "SERIAL1",
    });
    with(reply, changes)
}

#[tokio::test]
async fn the_sdks_signatures_verify_and_its_signed_text_is_ours() {
    let (script, adapter) = scripted(json!({"channel_public_key": VECTORS["merchant_key"]})).await;
    // A request has a reply's envelope, so each is played back as one.
    let requests = VECTORS["requests"].as_array().unwrap().iter();
    let mut bodies =
        Vec::from_iter(requests.map(|vector| vector["wire_body"].as_str().unwrap().to_owned()));
    bodies.push(VECTORS["kept_empty_string"].to_string());
    assert_eq!(bodies.len(), 9);
    for body in bodies {
        script.say(200, &body);
        let detail = adapter.query(&ours()).await.evidence.detail;
        assert!(detail.unwrap().contains("code or status"), "{body}");
        script.say(200, body.replace(MERCHANT, "6666000000000002"));
        assert_eq!(
            adapter.query(&ours()).await.evidence.detail.as_deref(),
            UNVERIFIED
        );
    }
    let signed_text = VECTORS["query_signed_text"].as_str().unwrap();
    assert!(script.heard()[0].1.contains(signed_text));
    assert_eq!(script.last()["sign"], sign(signed_text));
}

#[tokio::test]
async fn the_sdks_unsorted_reply_and_notification_verify() {
    let (script, adapter) = scripted(json!({"channel_public_key": VECTORS["channel_key"]})).await;
    script.say(200, VECTORS["unsorted_reply"].as_str().unwrap());
    let now = at("2026-09-20T00:00:00Z");
    let days = now.date_naive()..=now.date_naive();
    let records = adapter
        .books()
        .unwrap()
        .settlements(MERCHANT, days, now)
        .await;
    assert_eq!(records.unwrap()[0].amount, Some(yuan("12.27").amount));

    let body = VECTORS["notification"].as_str().unwrap();
    let callback = adapter.callback(body.as_bytes()).unwrap();
    assert_eq!(callback.acknowledgement.text, "RECV_ORD_ID_P202609180002");
    let Notice::Payment { trace_no, report } = callback.notice else {
        panic!("{callback:?}")
    };
    assert_eq!((&*trace_no, report.outcome), ("P202609180002", Succeeded));
    assert_eq!(report.money, Some(yuan("12.30")));
    assert_eq!(report.evidence.fee, Some(yuan("0.03").amount));
    assert_eq!(
        report.evidence.occurred_at,
        Some(at("2026-09-18T04:01:02Z"))
    );
    assert_eq!(
        report.evidence.sha256,
        Some(hex::encode(Sha256::digest(body)))
    );
    // The second alters a field that we do not read.
    for (from, to) in [
        ("12.30", "12.31"),
        ("false", "true"),
        ("&sign=", "&nosign="),
    ] {
        assert!(adapter.callback(body.replace(from, to).as_bytes()).is_err());
    }
}

#[tokio::test]
async fn a_reply_verifies_however_it_is_spaced_and_escaped() {
    let (script, adapter) = scripted(json!({})).await;
    let sign = sign(r#"{"a":{"z":0.00,"b":"中 \"/"},"resp_code":"23000001"}"#);
    let data = r#"{"resp_code": "23000001", "n": null, "a": { "z": 0.00, "b": "\u4e2d \"\/" }}"#;
    script.say(200, format!(r#"{{"data": {data}, "sign": "{sign}"}}"#));
    assert_eq!(adapter.query(&ours()).await.outcome, NotFound);
}

#[tokio::test]
async fn a_query_reads_its_serial_from_org_hf_seq_id_and_keeps_no_free_text() {
    let (script, adapter) = scripted(json!({})).await;
    let noise =
        json!({"resp_desc": "oPRIVATE", "out_trans_id": "oPRIVATE\n", "party_order_id": "W1"});
    script.say(200, signed(paid(noise)));
    let report = adapter.query(&ours()).await;
    assert_eq!(report.evidence.channel_serial.as_deref(), Some("SERIAL1"));
    assert_eq!(report.evidence.references, ["W1"]);
    assert!(!format!("{report:?}").contains("PRIVATE"));
    script.say(
        200,
        signed(paid(json!({"org_hf_seq_id": "", "trans_amt": "12.305"}))),
    );
    let report = adapter.query(&ours()).await;
    assert_eq!(
        (report.outcome, report.money, report.evidence.channel_serial),
        (Succeeded, None, None)
    );
}

#[tokio::test]
async fn a_doubtful_reply_is_unknown() {
    let (script, adapter) = scripted(json!({})).await;
    let altered = [
        json!({"org_req_seq_id": "P2"}),
        json!({"org_req_seq_id": ""}),
        json!({"org_req_date": "20260917"}),
        json!({"trans_stat": "X"}),
        json!({"trans_stat": ""}),
        json!({"resp_code": "99999999"}),
        json!({"resp_code": "23000001"}),
        json!({"resp_code": "23000001", "trans_stat": "", "org_req_seq_id": "P2"}),
        json!({"trans_stat": "F", "huifu_id": "6666000000000002"}),
    ];
    let mut replies = Vec::from(altered.map(|changes| (200, signed(paid(changes)))));
    replies.push((200, json!({"data": paid(json!({}))}).to_string()));
    replies.extend([302, 502, 911, 923].map(|status| (status, signed(paid(json!({}))))));
    for (status, body) in replies {
        script.say(status, &body);
        let report = adapter.query(&ours()).await;
        assert_eq!(report.outcome, Unknown, "{status} {body}");
        assert!(report.evidence.detail.is_some() && report.evidence.sha256.is_some());
    }
}

#[tokio::test]
async fn one_code_means_different_things_to_different_calls() {
    let (script, adapter) = scripted(json!({})).await;
    let (payment, now) = (ours(), at("2026-09-19T00:00:00Z"));
    let cases = [
        ("23000001", [Failed, NotFound, NotFound, Failed], false),
        ("23000000", [Failed, Unknown, Failed, Failed], true),
        ("20000001", [Unknown, Unknown, Failed, Failed], true),
        ("23000003", [Failed, Unknown, Failed, Failed], false),
        ("20000000", [Unknown; 4], false),
        ("90000000", [Unknown, Unknown, Failed, Unknown], false),
        ("98888888", [Unknown; 4], false),
    ];
    for (code, expected, retryable) in cases {
        script.say(200, signed(json!({"resp_code": code})));
        let reports = [
            adapter.create(&payment, &Payer::default()).await.report,
            adapter.query(&payment).await,
            adapter.close(&payment, &close("C1", now)).await,
            adapter.refund(&payment, &refund("R1", "1.00", now)).await,
        ];
        assert_eq!(reports[3].retryable, retryable, "{code}");
        assert_eq!(reports[3].evidence.channel_code.as_deref(), Some(code));
        assert_eq!(reports.map(|report| report.outcome), expected, "{code}");
    }
}

#[tokio::test]
async fn a_closes_success_is_never_a_payments() {
    let (script, adapter) = scripted(json!({})).await;
    let cases = [
        ("S", "F", Closed),
        ("S", "P", Unknown),
        ("P", "P", Pending),
        ("F", "S", AlreadyPaid),
        ("F", "P", Failed),
    ];
    for (of_close, of_payment, expected) in cases {
        script.say(
            200,
            signed(paid(
                json!({"trans_stat": of_close, "org_trans_stat": of_payment}),
            )),
        );
        let close = close("C1", at("2026-09-19T00:00:00Z"));
        let report = adapter.query_close(&ours(), &close).await.unwrap();
        assert_eq!(
            (report.source(), report.outcome),
            (Source::CloseResult, expected)
        );
    }
}

#[tokio::test]
async fn a_resend_and_its_query_repeat_the_first_sends_number_and_date() {
    let (script, adapter) = scripted(json!({})).await;
    let mut refund = refund("R1", "0.01", at("2026-09-18T00:00:00Z"));
    for sent in ["2026-09-19T15:59:59Z", "2026-09-19T16:05:00Z"] {
        refund.transfer.sends.push(Sending {
            at: at(sent),
            answer: None,
        });
        adapter.refund(&ours(), &refund).await;
    }
    assert_eq!(script.heard()[0], script.heard()[1]);
    let sent = json!({
        "huifu_id": MERCHANT, "ord_amt": "0.01", "req_seq_id": "R1", "req_date": "20260919",
        "org_req_seq_id": NUMBER, "org_req_date": "20260918",
    });
    assert_eq!(script.last()["data"], sent);
    let asked = json!({"huifu_id": MERCHANT, "org_req_seq_id": "R1", "org_req_date": "20260919"});
    let garbled = json!({"resp_code": "00000000", "trans_stat": "S", "ord_amt": "1e2"});
    script.say(200, signed(with(asked.clone(), garbled)));
    assert_eq!(
        adapter.query_refund(&ours(), &refund).await.outcome,
        Unknown
    );
    assert_eq!(script.last()["data"], asked);
    let confirm = confirm("R1", at("2026-09-19T00:00:00Z"));
    let report = adapter.query_confirm(&ours(), &confirm).await;
    assert_eq!(
        (report.source(), report.outcome),
        (Source::ConfirmQueryResult, Succeeded)
    );
    assert_eq!(script.last()["data"], asked);
}

#[tokio::test]
async fn an_unfreeze_notification_is_acknowledged_and_is_no_result() {
    let (_script, adapter) = scripted(json!({})).await;
    let data = json!({"resp_code": "00000000", "req_seq_id": NUMBER, "notify_type": 3}).to_string();
    let body = serde_urlencoded::to_string([("sign", sign(&data)), ("resp_data", data)]).unwrap();
    let callback = adapter.callback(body.as_bytes()).unwrap();
    assert_eq!(callback.notice, Notice::Nothing);
    assert_eq!(
        callback.acknowledgement.text,
        format!("RECV_ORD_ID_{NUMBER}")
    );
}

#[tokio::test]
async fn a_success_is_kept_without_a_time_that_could_not_be_stored() {
    let (script, adapter) = scripted(json!({})).await;
    script.say(
        200,
        signed(paid(json!({"end_time": "-9999-01-01 00:00:00"}))),
    );
    let report = adapter.query(&ours()).await;
    assert_eq!(
        (report.outcome, report.evidence.occurred_at),
        (Succeeded, None)
    );
}
