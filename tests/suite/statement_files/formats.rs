//! What each format's rows and summary come to.

use std::ops::ControlFlow;

use chrono::Utc;
use counterfoil::statements::read::{Cause, Coverage, Days, Format, Totals};
use counterfoil::{channels, sandbox};
use counterfoil_aggregates::Currency;

use super::bills::*;
use super::{accepted, account, gbk, stream, zipped};
use crate::adapters::{MERCHANT, refund, sandboxed::Rig};

fn only(day: &str) -> Option<Days> {
    day.parse().ok().map(|day| Days {
        first: day,
        last: day,
    })
}

#[test]
fn no_fen_is_lost_in_any_format() {
    use Format::*;
    for (bill, format) in WHOLE_DAYS
        .into_iter()
        .zip([Huifu, Wechat, Alipay, Stripe, Generic])
    {
        let mut fen = Vec::new();
        let summary = stream(bill.as_bytes(), &account(&[]), |row| {
            fen.push((row.amount.amount.mantissa(), row.amount.amount.scale()));
            ControlFlow::Continue(())
        })
        .unwrap();
        assert_eq!(fen, [(3, 2), (167, 2), (1990, 2), (268, 2)], "{format:?}");
        assert_eq!(
            (summary.format, summary.coverage, summary.rows),
            (format, Coverage::Both, 4)
        );
        let [paid, refunded, fees] = ["21.60", "2.68", "0.11"].map(|sum| sum.parse().unwrap());
        let totals = Totals {
            payments: 3,
            paid,
            refunds: 1,
            refunded,
            fees,
        };
        assert_eq!(summary.totals, [(Currency::CNY, totals)].into());
    }
}

#[test]
fn each_format_gives_its_numbers_and_nothing_of_the_payer() {
    let expected = [
        [
            "P3|002900TOP3||||6666000000000001||2026-03-09",
            "R1|002900TOP4|||002900TOP3|6666000000000001||2026-03-09",
        ],
        [
            "P3|4200000001202603091234567893||||1900000001|08T19:05|2026-03-09",
            "R1|50000000012026030912345678901||P3|4200000001202603091234567893|1900000001|09T15:59|2026-03-09",
        ],
        [
            "P3|2026030922001400001234567893||||2088000000000001|08T19:05|2026-03-09",
            "R1|||P3|2026030922001400001234567893|2088000000000001|09T15:59|2026-03-09",
        ],
        [
            "P3|pi_3|ch_3||||09T03:05|2026-03-09",
            "R1|re_1|txn_4|P3|pi_3||09T16:30|2026-03-10",
        ],
        [
            "P3|S3|W3||||08T19:05|2026-03-09",
            "R1|S4||P3|||09T15:59|2026-03-09",
        ],
    ];
    for (bill, [payment, refund]) in WHOLE_DAYS.into_iter().zip(expected) {
        let rows = accepted(bill).rows;
        assert_eq!(
            rows[2],
            format!("Payment Succeeded 19.90 CNY|0.12 CNY|{payment}")
        );
        assert_eq!(
            rows[3],
            format!("Refund Succeeded 2.68 CNY|-0.02 CNY|{refund}")
        );
    }
    assert_eq!(
        accepted(STRIPE).summary.skipped,
        [("fee".to_owned(), 1)].into()
    );
}

#[test]
fn wechats_partial_bills_say_what_they_cover() {
    let all = accepted(WECHAT).rows;
    let (payments, refunds) = (accepted(WECHAT_SUCCESS), accepted(WECHAT_REFUND));
    assert_eq!(
        (payments.summary.coverage, &payments.rows[..]),
        (Coverage::Payments, &all[..3])
    );
    assert_eq!(
        (refunds.summary.coverage, &refunds.rows[..]),
        (Coverage::Refunds, &all[3..])
    );
}

#[test]
fn only_money_that_moved_or_is_moving_is_totalled() {
    for (bill, from, to, row, paid, refunded) in [
        (
            WECHAT,
            "ORIGINAL,`SUCCESS",
            "ORIGINAL,`PROCESSING",
            "Refund Pending",
            "21.60",
            "2.68",
        ),
        (
            WECHAT,
            "`REFUND",
            "`REVOKED",
            "Payment Reversed 2.68",
            "21.60",
            "0",
        ),
        (
            HUIFU,
            "19.90,成功",
            "19.90,失败",
            "Payment Failed",
            "1.70",
            "2.68",
        ),
        (
            STRIPE,
            ",refund,",
            ",refund_failure,",
            "Refund Reversed",
            "21.60",
            "0",
        ),
    ] {
        let statement = accepted(bill.replace(from, to));
        let totals = statement.summary.totals[&Currency::CNY];
        assert!(
            statement.rows.iter().any(|text| text.starts_with(row)),
            "{statement:?}"
        );
        assert_eq!(
            [totals.paid, totals.refunded].map(|sum| sum.to_string()),
            [paid, refunded]
        );
    }
}

#[test]
fn amounts_keep_their_currencys_scale() {
    let rows =
        accepted("type,serial,amount,currency\npayment,A,1200,JPY\npayment,B,1.005,KWD\n").rows;
    assert!(
        rows[0].contains(" 1200 JPY|") && rows[1].contains(" 1.005 KWD|"),
        "{rows:?}"
    );
    let converted = "balance_transaction_id,currency,gross,fee,reporting_category,\
        customer_facing_amount,customer_facing_currency\ntxn_1,usd,8.10,0.53,charge,1200,jpy\n";
    assert_eq!(
        accepted(converted).rows,
        ["Payment Succeeded 1200 JPY|0.53 USD|||txn_1|||||"]
    );
}

#[test]
fn alipays_archive_gives_its_details_and_its_day_even_when_empty() {
    let by_store = gbk("#支付宝业务汇总查询\n门店编号,门店名称\n合计,\n");
    let statement = accepted(zipped(&[
        ("业务明细(汇总).csv", &by_store),
        ("业务明细.csv", &gbk(ALIPAY)),
    ]));
    assert_eq!(statement.rows, accepted(ALIPAY).rows);
    assert_eq!(statement.summary.parts, ["业务明细.csv"]);

    let empty = String::from_iter(
        ALIPAY
            .split_inclusive('\n')
            .filter(|line| !line.starts_with('2')),
    );
    let empty = ["3笔", "1笔"]
        .iter()
        .fold(empty, |text, count| text.replace(count, "0笔"));
    let summary = accepted(empty.replace("21.60", "0.00").replace("-2.68", "0.00")).summary;
    assert_eq!((summary.rows, summary.stated_days), (0, only("2026-03-09")));
    assert_eq!(Vec::from_iter(summary.merchants), ["2088000000000001"]);
}

#[test]
fn rows_name_their_part_and_line_and_reading_can_be_stopped() {
    let spaced = HUIFU.replace('\n', "\r\n\r\n");
    let archive = zipped(&[
        ("20260310_6_order_1.csv", HUIFU.as_bytes()),
        ("20260310_6_order_2.csv", spaced.as_bytes()),
    ]);
    let mut places = Vec::new();
    let summary = stream(&archive, &account(&[]), |row| {
        places.push((row.part, row.line));
        ControlFlow::Continue(())
    })
    .unwrap();
    assert_eq!(
        places,
        [
            (0, 2),
            (0, 3),
            (0, 4),
            (0, 5),
            (1, 3),
            (1, 5),
            (1, 7),
            (1, 9)
        ]
    );
    assert_eq!(
        (summary.stated_days, summary.row_days),
        (only("2026-03-10"), only("2026-03-09"))
    );
    let stopped = stream(&archive, &account(&[]), |_| ControlFlow::Break(())).unwrap_err();
    assert!(matches!(
        (stopped.cause, stopped.line),
        (Cause::Stopped, Some(2))
    ));
}

#[tokio::test]
async fn the_sandboxs_statement_agrees_with_its_books() {
    let rig = Rig::start(sandbox::Kind::Huifu).await;
    let payment = rig.paid("P1", "19.90").await;
    rig.adapter
        .refund(&payment, &refund("R1", "2.68", Utc::now()))
        .await;
    rig.channel.finish_pending();
    let (paid, returned) = (
        rig.channel.payment("P1").unwrap(),
        rig.channel.payout("R1").unwrap(),
    );
    // The two fall on different days if the test runs across midnight.
    let mut days = Vec::from_iter([paid.paid_at, returned.finished_at].map(|time| {
        time.unwrap()
            .with_timezone(&chrono_tz::Asia::Shanghai)
            .date_naive()
    }));
    days.dedup();
    let mut rows = Vec::new();
    for day in days {
        let fetched = rig
            .adapter
            .books()
            .unwrap()
            .statement(MERCHANT, day, Utc::now())
            .await;
        let Ok(channels::Statement::Ready(files)) = fetched else {
            panic!("{fetched:?}")
        };
        let statement = accepted(std::fs::read(&files[0]).unwrap());
        assert_eq!(statement.summary.stated_days, only(&day.to_string()));
        rows.extend(statement.rows);
    }
    let expected = [
        format!(
            "Payment Succeeded 19.90 CNY|0.{:02} CNY|P1|{}||||{MERCHANT}|",
            paid.fee_fen, paid.serial
        ),
        format!(
            "Refund Succeeded 2.68 CNY|-0.{:02} CNY|R1|{}|||{}|{MERCHANT}|",
            returned.fee_fen, returned.serial, paid.serial
        ),
    ];
    assert_eq!(rows.len(), 2);
    for (row, start) in rows.iter().zip(expected) {
        assert!(row.starts_with(&start), "{row} is not {start}");
    }
}
