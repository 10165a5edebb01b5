//! Files as finance staff have them, each of which gives the clean file's result.

use super::bills::*;
use super::{accepted, gbk, gzip, read_for, xlsx, zipped};

#[track_caller]
fn assert_same(clean: &str, how: &str, saved: impl AsRef<[u8]>) {
    let mut expected = accepted(clean);
    let format = expected.summary.format;
    let statement =
        read_for(saved, &[]).unwrap_or_else(|error| panic!("{format:?}, {how}: {error}"));
    expected.summary.parts.clone_from(&statement.summary.parts);
    assert_eq!(statement, expected, "{how}");
}

fn each_line(bill: &str, change: impl Fn(Vec<&str>) -> String) -> String {
    String::from_iter(
        bill.lines()
            .map(|line| change(line.split(',').collect()) + "\n"),
    )
}

fn each_cell(bill: &str, separator: &str, change: impl Fn(&str) -> String) -> String {
    each_line(bill, |cells| {
        Vec::from_iter(cells.into_iter().map(&change)).join(separator)
    })
}

/// As a spreadsheet writes it back: rows padded to one width, zeros dropped and times shortened.
fn resaved(bill: &str) -> String {
    let width = bill
        .lines()
        .map(|line| line.split(',').count())
        .max()
        .unwrap();
    let padded = each_line(bill, |mut cells| {
        cells.resize(width, "");
        cells.join(",")
    });
    each_cell(&padded, ",", |cell| {
        match (cell.parse::<f64>(), cell.strip_prefix("2026-03-09 ")) {
            (Ok(number), _) if cell.contains('.') => number.to_string(),
            (_, Some(clock)) => format!("2026/3/9 {}", clock[..5].trim_start_matches('0')),
            _ => cell.to_owned(),
        }
    })
}

#[test]
fn encoding_and_packing_change_nothing() {
    for bill in WHOLE_DAYS {
        let utf16 = format!("\u{feff}{bill}");
        let utf16 = Vec::from_iter(utf16.encode_utf16().flat_map(u16::to_le_bytes));
        let from_a_mac = [
            ("day/bill.csv", bill.as_bytes()),
            ("__MACOSX/day/._bill.csv", b"\0\x05"),
            ("readme.txt", b"For March\n"),
        ];
        assert_same(bill, "BOM", format!("\u{feff}{bill}"));
        assert_same(bill, "GBK", gbk(bill));
        assert_same(bill, "UTF-16", utf16);
        assert_same(bill, "gzip", gzip(&gbk(bill)));
        assert_same(bill, "zip", zipped(&from_a_mac));
        assert_same(bill, "XLSX", xlsx(bill, 15));
        assert_same(
            bill,
            "zipped XLSX",
            zipped(&[("day.xlsx", &xlsx(bill, 15))]),
        );
    }
}

#[test]
fn separators_marks_and_extra_lines_change_nothing() {
    for bill in WHOLE_DAYS {
        let bare = bill.replace(['`', '\t'], "");
        let decimal_comma = |cell: &str| match cell.parse::<f64>() {
            Ok(_) => cell.replace('.', ","),
            Err(_) => cell.to_owned(),
        };
        for (how, saved) in [
            ("CRLF", bill.replace('\n', "\r\n")),
            ("CR", bill.replace('\n', "\r")),
            ("no last line end", bill.trim_end().to_owned()),
            ("blank rows", bill.replace('\n', "\n\n,,,\n")),
            (
                "title rows",
                format!("March takings\n导出人：财务,2026-03-10\n\n{bill}"),
            ),
            ("a closing note", format!("{bill}\nExported: 10 March\n")),
            ("semicolons", bill.replace(',', ";")),
            ("decimal commas", each_cell(&bare, ";", decimal_comma)),
            ("tab-separated", bare.replace(',', "\t")),
            (
                "backticks",
                each_cell(&bare, ",", |cell| format!("`{cell}")),
            ),
            (
                "trailing tabs",
                each_cell(&bare, ",", |cell| format!("{cell}\t")),
            ),
            ("quotes", each_cell(bill, ",", |cell| format!("\"{cell}\""))),
            ("re-saved", resaved(bill)),
        ] {
            assert_same(bill, how, saved);
        }
    }
}

#[test]
fn one_day_in_two_column_layouts_gives_one_result() {
    for bill in WHOLE_DAYS {
        let reordered = each_line(bill, |mut cells| {
            if cells.len() > 1 {
                cells.push("extra");
            }
            cells.reverse();
            cells.join(",")
        });
        assert_same(bill, "reordered", reordered);
    }
}

#[test]
fn an_accountants_amounts_change_nothing() {
    for refund in ["(2.68)", "2.68-", "-¥2.68", "−2.68元"] {
        assert_same(STRIPE, refund, STRIPE.replace("-2.68", refund));
    }
    let large = GENERIC.replace("19.90", "1234567.80");
    for grouped in ["\"1,234,567.80\"", "\"1.234.567,80\"", "1 234 567.8"] {
        assert_same(&large, grouped, large.replace("1234567.80", grouped));
    }
}

#[test]
fn an_added_total_row_is_checked_and_is_no_payment() {
    assert_same(
        GENERIC,
        "as written",
        format!("{GENERIC}Total,,,,,,,,0.11,24.28\n"),
    );
    assert_same(HUIFU, "net", format!("{HUIFU}合计,,,,,18.92,,,\n"));
}

#[test]
fn commas_and_quotes_in_a_products_name_shift_no_column() {
    assert_same(
        WECHAT,
        "commas",
        WECHAT.replace("咖啡", "\"大杯,\"12寸, 9.90"),
    );
    assert_same(ALIPAY, "commas", ALIPAY.replace("咖啡", "咖啡,大杯"));
    assert_same(
        STRIPE,
        "two lines",
        STRIPE.replace("Coffee", "\"Coffee,\nlarge\""),
    );
}
