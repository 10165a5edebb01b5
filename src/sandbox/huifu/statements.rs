//! Huifu's daily trade statement: the query, and the zip that its link leads to.

use std::{
    io::{Cursor, Write},
    sync::LazyLock,
};

use aws_lc_rs::hmac;
use axum::{
    Router,
    extract::{Path, Query, State},
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::get,
};
use chrono::{DateTime, NaiveDate, Utc};
use serde_json::json;
use subtle::ConstantTimeEq;
use zip::{ZipWriter, write::SimpleFileOptions};

use super::{handled, head};
use crate::sandbox::{
    Channel,
    books::{Filed, Progress},
    desk::Desk,
    fields::{DATE, Fields, Outcome, beijing_date, yuan},
    protocol::{Call, Message},
    switches::Switch,
};

const TRADE_BILL: &str = "TRADE_BILL";
const LINK_LIFETIME_SECONDS: i64 = 3600;
const HISTORY_DAYS: i64 = 366;
const MAX_ROWS_PER_FILE: usize = 200_000;
const HEADER: &str = "\u{feff}商户号,汇付订单号,请求流水号,请求日期,\
    交易类型,交易金额,交易状态,商户手续费,原汇付交易订单号\r\n";

static LINK_KEY: LazyLock<hmac::Key> =
    LazyLock::new(|| hmac::Key::new(hmac::HMAC_SHA256, &rand::random::<[u8; 32]>()));

fn link_signature(merchant_id: &str, day: NaiveDate, expires: i64) -> String {
    let link = format!("{merchant_id}/{day}/{expires}");
    hex::encode(hmac::sign(&LINK_KEY, link.as_bytes()))
}

pub fn query(call: &mut Call, fields: &Fields) -> Outcome<Message> {
    head(fields)?;
    fields.choice("bill_type", &[TRADE_BILL])?;
    let file_date = fields.date("file_date")?;
    // Today's trades are served under tomorrow's date, so that nobody waits a night for a test.
    let in_history = |day: &NaiveDate| {
        (0..=HISTORY_DAYS).contains(&(beijing_date(Utc::now()) - *day).num_days())
    };
    let Some(day) = file_date.pred_opt().filter(in_history) else {
        return Ok(handled(json!({})));
    };
    let ready = !call.fires(Switch::StatementNotReady);
    let (merchant_id, data_date) = (&call.scope.merchant_id, day.format(DATE).to_string());
    let task = json!({
        "huifu_id": merchant_id,
        "bill_type": TRADE_BILL,
        "data_date": data_date,
        "task_stat": if ready { "S" } else { "P" },
    });
    let file = (ready && trades(call.desk, merchant_id, day).next().is_some()).then(|| {
        let expires = Utc::now().timestamp() + LINK_LIFETIME_SECONDS;
        let signature = link_signature(merchant_id, day, expires);
        let link = format!("files/{merchant_id}/{day}?expires={expires}&signature={signature}");
        json!([{
            "huifu_id": merchant_id,
            "file_date": file_date.format(DATE).to_string(),
            "file_id": format!("{data_date}{merchant_id}"),
            "file_name": format!("{data_date}_{merchant_id}.zip"),
            "bill_type": TRADE_BILL,
            "download_url": format!("{}/{link}", call.site),
        }])
    });
    Ok(handled(
        json!({"task_details": [task], "file_details": file}),
    ))
}

/// The CSV lines of whatever moved money on that day. No cell can hold a comma or a quote.
fn trades(desk: &Desk, merchant_id: &str, day: NaiveDate) -> impl Iterator<Item = String> {
    let line =
        move |record: &dyn Filed, at: Option<DateTime<Utc>>, kind, fen, fee, original: &str| {
            let id = record.identity();
            (id.merchant_id == merchant_id && at.map(beijing_date) == Some(day)).then(|| {
                let names = [merchant_id, id.serial, id.number, id.date].join(",");
                format!(
                    "{names},{kind},{},成功,{},{original}\r\n",
                    yuan(fen),
                    yuan(fee)
                )
            })
        };
    let payments = desk.payments.rows.iter().filter_map(move |row| {
        line(
            row,
            row.paid_at,
            "消费",
            row.order.amount_fen,
            row.fee_fen,
            "",
        )
    });
    let payouts = desk.payouts.rows.iter().filter_map(move |row| {
        let paid_at = row
            .finished_at
            .filter(|_| row.status == Progress::Succeeded);
        let original = &desk.payments[row.payment].serial;
        line(
            row,
            paid_at,
            "交易退款",
            row.amount_fen,
            row.fee_fen,
            original,
        )
    });
    payments.chain(payouts)
}

pub fn download_routes(channel: &Channel) -> Router {
    Router::new()
        .route("/files/{merchant_id}/{day}", get(download))
        .with_state(channel.clone())
}

#[derive(serde::Deserialize)]
struct Link {
    expires: i64,
    signature: String,
}

async fn download(
    State(channel): State<Channel>,
    Path((merchant_id, day)): Path<(String, NaiveDate)>,
    Query(link): Query<Link>,
) -> Response {
    let expected = link_signature(&merchant_id, day, link.expires);
    let genuine = bool::from(expected.as_bytes().ct_eq(link.signature.as_bytes()));
    if !genuine || link.expires < Utc::now().timestamp() {
        return (StatusCode::FORBIDDEN, "the link is wrong or has expired").into_response();
    }
    let archive = tokio::task::spawn_blocking(move || archive(&channel, &merchant_id, day));
    match archive.await.unwrap_or_else(|error| Err(error.into())) {
        Ok(bytes) => ([(CONTENT_TYPE, "application/zip")], bytes).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

fn archive(channel: &Channel, merchant_id: &str, day: NaiveDate) -> anyhow::Result<Vec<u8>> {
    let lines: Vec<_> = trades(&channel.desk(), merchant_id, day).collect();
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (part, lines) in (1..).zip(lines.chunks(MAX_ROWS_PER_FILE)) {
        let name = format!("{}_{merchant_id}_order_{part}.csv", day.format(DATE));
        archive.start_file(name, SimpleFileOptions::default())?;
        archive.write_all(HEADER.as_bytes())?;
        archive.write_all(lines.concat().as_bytes())?;
    }
    Ok(archive.finish()?.into_inner())
}
