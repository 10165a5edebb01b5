//! Files that are refused whole, with the line and the cause.

use super::bills::*;
use super::{accepted, gzip, read_for, xlsx, zipped};

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, start: &str) {
    let message = read_for(bytes, &[]).unwrap_err().to_string();
    assert!(message.starts_with(start), "{message}");
}

#[test]
fn a_bill_with_totals_that_is_cut_anywhere_is_refused_or_has_lost_nothing() {
    for bill in [WECHAT, WECHAT_SUCCESS, WECHAT_REFUND, ALIPAY] {
        let whole = accepted(bill);
        let last_total = bill.find("#退款合计").unwrap_or(bill.len() - 6);
        for length in 0..bill.len() {
            if let Ok(statement) = read_for(&bill.as_bytes()[..length], &[]) {
                assert!(length > last_total && statement == whole, "cut at {length}");
            }
        }
    }
    let without_totals = &WECHAT[..WECHAT.find("总交易单数").unwrap()];
    assert_refused(
        without_totals,
        "line 5: the file is cut short: its closing totals are missing",
    );
}

#[test]
fn a_file_without_totals_is_refused_when_cut_inside_a_line() {
    let before = |bill: &'static str, text| &bill[..bill.find(text).unwrap()];
    assert_refused(
        before(HUIFU, ",成功,0.12"),
        "line 4: expected 9 cells and found 6",
    );
    assert_refused(
        before(HUIFU, ",商户手续费"),
        "line 1: the file is cut short",
    );
    assert_refused(before(GENERIC, ".68"), "line 5: the file is cut short");
    assert_refused(
        format!("{STRIPE}\"txn_6\",\"2026"),
        "line 7: the file is cut short",
    );
}

#[test]
fn an_archive_that_is_cut_anywhere_is_refused() {
    for archive in [
        gzip(HUIFU.as_bytes()),
        zipped(&[("day.csv", HUIFU.as_bytes())]),
    ] {
        for length in 0..archive.len() {
            assert!(
                read_for(&archive[..length], &[]).is_err(),
                "cut at {length}"
            );
        }
    }
}

#[test]
fn a_total_that_disagrees_is_named() {
    assert_refused(
        WECHAT.replace("`4.0,", "`5,"),
        "line 7: the file gives 总交易单数 as 5, but its rows come to 4",
    );
    assert_refused(
        WECHAT.replace("`1.67", "`1.68"),
        "line 7: the file gives 应结订单总金额 as 21.6, but its rows come to 21.61",
    );
    assert_refused(
        WECHAT.replace("`0.11", "`0.12"),
        "line 7: the file gives 手续费总金额",
    );
    assert_refused(
        ALIPAY.replace("共21.60", "共21.61"),
        "line 11: the file gives #交易合计",
    );
    assert_refused(
        ALIPAY.replace("1笔", "2笔"),
        "line 12: the file gives #退款合计",
    );
    assert_refused(
        format!("{GENERIC}Total,,,,,,,,,24.29\n"),
        "line 6: the file gives the total of amount",
    );
    assert_refused(
        WECHAT.repeat(2),
        "line 9: more lines follow the closing totals",
    );
}

#[test]
fn numbers_that_a_spreadsheet_rounded_are_refused() {
    let cause = "line 3: a spreadsheet has rounded the number in 微信订单号";
    for ruined in ["4.2E+27", "4E+27", "4200000001202600000000000000"] {
        assert_refused(
            WECHAT.replace("`4200000001202603091234567892", ruined),
            cause,
        );
    }
    assert_refused(
        xlsx(HUIFU, 16),
        "Day: line 2: a spreadsheet has rounded the number in 商户号",
    );
    let hexadecimal = "4e271234567890123456789012345678";
    assert!(
        accepted(HUIFU.replace(",P1,", &format!(",{hexadecimal},"))).rows[0].contains(hexadecimal)
    );
}

#[test]
fn another_merchants_bill_is_refused() {
    for (bill, id) in [
        (HUIFU, "6666000000000001"),
        (WECHAT, "1900000001"),
        (ALIPAY, "2088000000000001"),
    ] {
        assert_eq!(read_for(bill, &["7", id]).unwrap(), accepted(bill));
        assert_eq!(
            read_for(bill, &["7"]).unwrap_err().to_string(),
            format!("line 2: this bill is for merchant {id}, which is not one of this channel's")
        );
    }
    let through_provider = WECHAT.replace("`1900000001,`0,", "`1900000001,`1900000002,");
    for id in ["1900000001", "1900000002"] {
        let merchants = read_for(&through_provider, &[id])
            .unwrap()
            .summary
            .merchants;
        assert_eq!(Vec::from_iter(merchants), ["1900000002"]);
    }
}

#[test]
fn the_wrong_kind_of_report_is_named() {
    for (file, start) in [
        (
            "#支付宝账务明细查询\n",
            "line 1: this is Alipay's balance ledger",
        ),
        (
            "微信支付账单明细,,\n",
            "line 1: this is a personal WeChat export",
        ),
        (
            "商户号,请求流水号,入账方商户号,分账金额\n",
            "line 1: this is Huifu's split statement",
        ),
        (
            "id,Type,Amount,Available On (UTC)\n",
            "line 1: this is Stripe's transaction list",
        ),
        (
            "type,serial,amount\n",
            "line 1: the header has no column currency",
        ),
        (
            "type,serial,amount,currency,Amount\n",
            "line 1: the header has the column amount twice",
        ),
        ("name,age\nA,3\n", "no statement header found"),
        ("", "no statement header found"),
    ] {
        assert_refused(file, start);
    }
    assert_refused(
        zipped(&[("a.csv", "#支付宝业务汇总查询\n".as_bytes())]),
        "a.csv: line 1: this is Alipay's summary",
    );
    assert_refused(
        zipped(&[("a.csv", HUIFU.as_bytes()), ("b.csv", STRIPE.as_bytes())]),
        "b.csv: line 1: statements of different formats",
    );
    let days = ["20260309_6_order_1.csv", "20260311_6_order_1.csv"];
    assert_refused(
        zipped(&days.map(|name| (name, HUIFU.as_bytes()))),
        "the statements packed together leave out 2026-03-10",
    );
}

#[test]
fn a_fraction_of_a_fen_is_refused_in_every_format() {
    for bill in WHOLE_DAYS {
        let message = read_for(bill.replace("1.67", "1.005"), &[])
            .unwrap_err()
            .to_string();
        assert!(
            message.ends_with("has more decimal places than its currency"),
            "{message}"
        );
    }
}

#[test]
fn a_cell_that_is_wrong_or_ambiguous_is_never_guessed() {
    for (from, to, start) in [
        ("1.67", "\"1,670\"", "amount is ambiguous"),
        ("1.67", "1.670€", "amount is ambiguous"),
        ("1.67", "1.670", "amount is ambiguous"),
        ("1.67", "1,67", "expected 10 cells and found 11"),
        ("1.67", "", "amount is empty"),
        ("1.67", "-1.67", "amount is negative on a payment"),
        (
            "1.67",
            "1000000000000",
            "amount is not an amount below 10^12",
        ),
        ("2026-03-09 02", "03/09/2026 02", "time is ambiguous"),
        ("2026-03-09 02", "0000-03-09 02", "time is not a time"),
        (
            "2026-03-09 02:05:00",
            "-9999-03-09T02:05:00Z",
            "time is not a time",
        ),
        (
            "2026-03-09 02:05:00",
            "+262142-12-31T23:59:59Z",
            "time is not a time",
        ),
        (
            "W2,CNY,succeeded",
            "W2,CNY,odd",
            "status is not a known status",
        ),
        (
            "payment,P2",
            "#1,P2",
            "type names neither a payment nor a refund",
        ),
        ("P2,,S2,W2", ",,,", "the row has no number"),
    ] {
        assert_refused(GENERIC.replace(from, to), &format!("line 3: {start}"));
    }
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let mut archive = zipped(&[("day.csv", HUIFU.as_bytes())]);
    let entry = archive
        .windows(4)
        .rposition(|bytes| bytes == b"PK\x01\x02")
        .unwrap();
    let unpacked_size = entry + 24..entry + 28;
    archive[unpacked_size].copy_from_slice(&((1_u32 << 30) + 1).to_le_bytes());
    assert_refused(archive, "past the limit of 1 GiB unpacked");
    assert_refused(
        format!("{HUIFU}{}", "9".repeat(2 << 20)),
        "line 6: past the limit of 1 MiB in a line",
    );
    assert_refused(
        gzip(&gzip(HUIFU.as_bytes())),
        "past the limit of one layer of packing",
    );
}
