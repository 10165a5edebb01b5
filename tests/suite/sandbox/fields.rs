//! The simulators send no field that the real channels are not known to send.
//!
//! An invented one would let an adapter depend on it, and pass every test.

use serde_json::{Value, json};

use super::merchant::{Merchant, TIME, original, with};

const HUIFU_CODES: &str = "resp_code resp_desc huifu_id trans_stat";
const LESHOUYING_CODES: &str = "return_code return_msg result_code sign";
const LESHOUYING_ORDER: &str = "mch_no pay_trace_no pay_time total_amount trade_no";

#[track_caller]
fn assert_within(messages: &[Value], known: &[&str]) {
    assert!(!messages.is_empty());
    let known = Vec::from_iter(known.iter().flat_map(|names| names.split_whitespace()));
    for message in messages {
        let names = message.as_object().unwrap().keys();
        let invented = Vec::from_iter(names.filter(|name| !known.contains(&name.as_str())));
        assert!(invented.is_empty(), "{invented:?} in {message}");
        let (huifu, leshouying) = (&message["trans_stat"], &message["result_code"]);
        assert!(huifu.is_string() || leshouying.is_string(), "{message}");
    }
}

#[tokio::test]
async fn huifus_replies_and_notifications_hold_only_known_fields() {
    let merchant = Merchant::start().await;
    let channel = merchant.sandbox.huifu();
    let own = "req_date req_seq_id hf_seq_id";
    let (subject, amounts) = ("org_req_date org_req_seq_id", "ord_amt actual_ref_amt");
    let paid = "trans_amt trans_type end_time pay_amt settlement_amt acct_date acct_stat
        out_trans_id party_order_id";

    let created = merchant.huifu_order("P1", json!({})).await;
    let order = "trade_type trans_amt qr_code party_order_id bank_message";
    assert_within(&[created], &[HUIFU_CODES, own, order]);
    channel.pay("P1").unwrap();
    let notified = "fee_amount fee_flag is_delay_acct is_div notify_type";
    let callbacks = merchant.callbacks(channel).await;
    assert_within(&callbacks, &[HUIFU_CODES, own, paid, notified]);
    let found = merchant.huifu("scanpay/query", original("P1")).await;
    let queried = "org_hf_seq_id fee_amt fee_type delay_acct_flag unconfirm_amt confirmed_amt";
    assert_within(&[found], &[HUIFU_CODES, subject, paid, queried]);

    let refunded = merchant.huifu_refund("P1", "R1", "1.00").await;
    let replied = "product_id trans_date trans_time trans_finish_time unconfirm_amt bank_message";
    assert_within(&[refunded], &[HUIFU_CODES, own, subject, amounts, replied]);
    let notified = "trans_type org_ord_amt total_ref_amt ref_cut";
    let callbacks = merchant.callbacks(channel).await;
    assert_within(&callbacks, &[HUIFU_CODES, own, subject, amounts, notified]);
    let found = merchant.huifu("scanpay/refundquery", original("R1")).await;
    let queried = "org_hf_seq_id trans_finish_time trans_type fee_amt";
    assert_within(&[found], &[HUIFU_CODES, subject, amounts, queried]);
}

#[tokio::test]
async fn leshouyings_replies_and_callbacks_hold_only_known_fields() {
    let merchant = Merchant::start().await;
    let channel = merchant.sandbox.leshouying();
    let known = |more| [LESHOUYING_CODES, LESHOUYING_ORDER, more];

    let created = merchant.leshouying_order("prepay", "P1", json!({})).await;
    assert_within(&[created], &known("pay_type qrcode"));
    channel.pay("P1").unwrap();
    let order = json!({"pay_trace_no": "P1", "pay_time": TIME});
    let found = merchant.leshouying("queryorder", order.clone()).await;
    assert_within(&[found], &known("query_trace_no end_time"));

    let refund = with(order, json!({"refund_trace_no": "R1", "refund_fee": 100}));
    let refunded = merchant.leshouying("refundorder", refund).await;
    let replied = "refund_no qd_refund_no refund_trace_no refund_fee refund_settle pay_type
        pay_time end_time mch_no mch_name shop_no shop_name";
    assert_within(&[refunded], &[LESHOUYING_CODES, replied]);

    let callbacks = merchant.callbacks(channel).await;
    assert_eq!(callbacks.len(), 2);
    let notified = "inst_no pay_type user_id end_time attach o_trade_no trade_type";
    assert_within(&callbacks, &known(notified));
}
