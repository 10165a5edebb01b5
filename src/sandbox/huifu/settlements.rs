//! Huifu's settlement records, with its limits on pages and dates.

use serde_json::{Value, json};

use super::{handled, head};
use crate::sandbox::{
    books::{MAX_RECORDS, Settlement},
    fields::{DATE, Fields, Outcome, Refusal, beijing_date, malformed, yuan},
    protocol::{Call, Message},
    switches::Switch,
};

const MAX_PAGE_SIZE: i64 = 50;
const MAX_WINDOW_DAYS: i64 = 7;
const MAX_LOOK_BACK_DAYS: i64 = 100;

/// Merchant endpoints have their own code for a bad parameter.
pub fn query(call: &mut Call, fields: &Fields) -> Outcome<Message> {
    page(call, fields).map_err(|refusal| Refusal::coded("00000003", &refusal.reason))
}

fn page(call: &mut Call, fields: &Fields) -> Outcome<Message> {
    head(fields)?;
    fields.text("req_seq_id", 32)?;
    let merchant_id = fields.text("huifu_id", 18)?;
    let (begin, end) = (fields.date("begin_date")?, fields.date("end_date")?);
    if !(0..MAX_WINDOW_DAYS).contains(&(end - begin).num_days()) {
        let expected = format!("in the {MAX_WINDOW_DAYS} days that start at begin_date");
        return Err(malformed("end_date", &expected));
    }
    let today = beijing_date(chrono::Utc::now());
    if (today - begin).num_days() > MAX_LOOK_BACK_DAYS {
        let expected = format!("in the last {MAX_LOOK_BACK_DAYS} days");
        return Err(malformed("begin_date", &expected));
    }
    let size = fields.whole("page_size", MAX_PAGE_SIZE)? as usize;
    let number = fields.if_sent("page_num", |fields, name| {
        fields.whole(name, MAX_RECORDS as i64)
    });
    let number = number?.unwrap_or(1) as usize;
    let status = fields.choice("trans_stat", &["I", "S", "F", "P"])?;
    let daily = fields.choice("settle_cycle", &["D1", "T1"])? != Some("T1");
    let (as_text, unmasked) = (
        call.fires(Switch::ListAsText),
        call.fires(Switch::UnmaskedCard),
    );

    let all = call.desk.settlements.get(merchant_id).into_iter().flatten();
    let matching = all.enumerate().filter(|(_, row)| {
        daily && (begin..=end).contains(&row.date) && status.is_none_or(|only| only == row.status)
    });
    let count = matching.clone().count();
    let rows = matching.skip((number - 1) * size).take(size);
    let rows: Vec<_> = rows.map(|(id, each)| row(id, each, unmasked)).collect();
    let encode = |mut value: Value| {
        value.sort_all_objects();
        if as_text {
            json!(value.to_string())
        } else {
            value
        }
    };
    Ok(handled(json!({
        "result_count": encode(json!(count)),
        "page_size": encode(json!(size)),
        "page_num": encode(json!(number)),
        "trans_log_result_list": (!rows.is_empty()).then(|| encode(json!(rows))),
    })))
}

fn row(id: usize, settlement: &Settlement, unmasked: bool) -> Value {
    json!({
        "trans_id": format!("{:016}", id + 1),
        "trans_date": settlement.date.format(DATE).to_string(),
        "huifu_id": settlement.merchant_id,
        "settle_cycle": "D1",
        "trans_amt": yuan(settlement.amount_fen),
        "fee_amt": "0.00",
        "trans_stat": settlement.status,
        "card_no": if unmasked { "6200000000000005" } else { "620000******0005" },
        "card_name": "沙箱测试商户",
        "settle_type": "0",
        "settle_desc": if settlement.status == "F" { "账户已注销" } else { "" },
    })
}
