//! The Huifu simulator's settlement records and statements.

use std::io::{Cursor, read_to_string};

use counterfoil::sandbox::{Settlement, Switch};
use serde_json::{Value, json};

use super::merchant::{DATE, Merchant, assert_has, beijing_date, day, with};

async fn settlements(merchant: &Merchant, fields: Value) -> Value {
    let week = json!({"begin_date": day(-6), "end_date": day(0), "page_size": "50"});
    let service = "v2/merchant/basicdata/settlement/query";
    merchant.huifu(service, with(week, fields)).await
}

#[tokio::test]
async fn settlement_records_come_in_pages_of_fifty_and_windows_of_seven_days() {
    let merchant = Merchant::start().await;
    let huifu = merchant.sandbox.huifu();
    let [first, second, _] = huifu.merchant_ids();
    for row in 0..64 {
        let settlement = Settlement {
            merchant_id: first.into(),
            date: beijing_date(-(row % 8)),
            amount_fen: 100 + row,
            status: "S".into(),
        };
        huifu.add_settlement(settlement).unwrap();
    }
    for excess in [json!({"page_size": "51"}), json!({"begin_date": day(-7)})] {
        let refused = json!({"resp_code": "00000003", "trans_log_result_list": null});
        assert_has(&settlements(&merchant, excess).await, refused);
    }
    let page = settlements(&merchant, json!({"page_num": "2"})).await;
    let rows = &page["trans_log_result_list"];
    assert_eq!(page["result_count"], 56);
    assert_eq!(rows.as_array().unwrap().len(), 6);
    assert_has(
        &rows[5],
        json!({"trans_amt": "1.62", "card_no": "620000******0005"}),
    );

    huifu.set(Switch::ListAsText).unwrap();
    let text = settlements(&merchant, json!({"page_num": "2"})).await;
    let expected = json!({"result_count": "56", "trans_log_result_list": rows.to_string()});
    assert_has(&text, expected);

    huifu
        .set(Switch::DisabledMerchant.always().merchant(second))
        .unwrap();
    let disabled = settlements(&merchant, json!({"huifu_id": second})).await;
    assert_eq!(disabled["resp_desc"], "客户与产品关系已关闭");
    assert_eq!(
        settlements(&merchant, json!({})).await["result_count"],
        "56"
    );
}

#[tokio::test]
async fn settling_pays_a_merchant_once_and_leaves_delayed_money_waiting() {
    let merchant = Merchant::start().await;
    let huifu = merchant.sandbox.huifu();
    huifu.set(Switch::AutoPay).unwrap();
    merchant.huifu_order("P1", json!({})).await;
    merchant
        .huifu_order("P2", json!({"delay_acct_flag": "Y"}))
        .await;
    huifu.settle().unwrap();
    huifu.settle().unwrap();
    let page = settlements(&merchant, json!({})).await;
    assert_eq!(page["result_count"], 1);
    assert_eq!(page["trans_log_result_list"][0]["trans_amt"], "99.40");
}

#[tokio::test]
async fn the_statement_lists_what_moved_one_merchants_money() {
    let merchant = Merchant::start().await;
    let huifu = merchant.sandbox.huifu();
    merchant.huifu_order("UNPAID", json!({})).await;
    huifu.set(Switch::AutoPay).unwrap();
    merchant
        .huifu_order("OTHER", json!({"huifu_id": "7"}))
        .await;
    merchant.huifu_order("P1", json!({})).await;
    merchant.huifu_refund("P1", "R1", "19.90").await;
    let ask = async |days| {
        let fields = json!({"file_date": day(days), "bill_type": "TRADE_BILL"});
        merchant.huifu("v2/trade/check/filequery", fields).await
    };

    huifu
        .set(Switch::StatementNotReady.always().times(1))
        .unwrap();
    for (days, status) in [(1, json!("P")), (0, json!("S")), (2, Value::Null)] {
        let reply = ask(days).await;
        assert_eq!(reply["task_details"][0]["task_stat"], status);
        assert_has(&reply, json!({"file_details": null}));
    }
    let reply = ask(1).await;
    let link = reply["file_details"][0]["download_url"].as_str().unwrap();
    let altered = merchant.http.get(link.replace("expires=1", "expires=2"));
    assert_eq!(altered.send().await.unwrap().status(), 403);

    let bytes = merchant.http.get(link).send().await.unwrap().bytes().await;
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes.unwrap())).unwrap();
    let id = huifu.merchant_ids()[0];
    let file = archive.by_name(&format!("{}_{id}_order_1.csv", day(0)));
    let text = read_to_string(file.unwrap()).unwrap();
    let (paid, refund) = (
        huifu.payment("P1").unwrap().serial,
        huifu.payout("R1").unwrap().serial,
    );
    let expected = [
        format!("{id},{paid},P1,{DATE},消费,100.00,成功,0.60,"),
        format!("{id},{refund},R1,{DATE},交易退款,19.90,成功,0.11,{paid}"),
    ];
    assert_eq!(text.lines().skip(1).collect::<Vec<_>>(), expected);
}
