//! Which format a header belongs to, and where its columns are.

use csv::ByteRecord;
use strum::EnumCount;

use self::Field::*;
use super::{Cause, Coverage, Format};

const MAX_HEADER_CELLS: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, EnumCount)]
pub enum Field {
    Type,
    State,
    Trace,
    PaymentNumber,
    RefundNumber,
    Serial,
    RefundSerial,
    OriginalSerial,
    Reference,
    Source,
    Entry,
    Merchant,
    SubMerchant,
    Amount,
    RefundAmount,
    Settled,
    SettledRefund,
    CurrencyCode,
    PayerAmount,
    PayerCurrency,
    Fee,
    Time,
    UtcTime,
    RefundTime,
    RequestDate,
    /// Located only to step over its commas.
    Product,
}

/// A field's names, best first. `true` marks one that the format cannot do without.
type Columns = &'static [(Field, bool, &'static [&'static str])];

const HUIFU: Columns = &[
    (Type, true, &["交易类型"]),
    (State, true, &["交易状态"]),
    (Trace, true, &["请求流水号"]),
    (Serial, true, &["汇付订单号"]),
    (
        OriginalSerial,
        false,
        &["原汇付交易订单号", "原交易汇付订单号"],
    ),
    (Merchant, true, &["商户号"]),
    (Amount, true, &["交易金额"]),
    (Fee, false, &["商户手续费"]),
    (RequestDate, false, &["请求日期"]),
];
const WECHAT: Columns = &[
    (Type, true, &["交易状态"]),
    (State, false, &["退款状态"]),
    (PaymentNumber, true, &["商户订单号"]),
    (RefundNumber, false, &["商户退款单号"]),
    (Serial, true, &["微信订单号"]),
    (RefundSerial, false, &["微信退款单号"]),
    (Merchant, true, &["商户号"]),
    (SubMerchant, false, &["特约商户号", "子商户号"]),
    (Amount, true, &["订单金额", "总金额"]),
    (RefundAmount, false, &["申请退款金额", "退款金额"]),
    (Settled, false, &["应结订单金额", "总金额"]),
    (SettledRefund, false, &["退款金额"]),
    (CurrencyCode, false, &["货币种类"]),
    (Fee, false, &["手续费"]),
    (Time, true, &["交易时间"]),
    (RefundTime, false, &["退款申请时间"]),
];
const ALIPAY: Columns = &[
    (Type, true, &["业务类型"]),
    (PaymentNumber, true, &["商户订单号"]),
    (RefundNumber, true, &["退款批次号/请求号", "退款批次号"]),
    (Serial, true, &["支付宝交易号"]),
    (Amount, true, &["订单金额"]),
    (Settled, true, &["商家实收"]),
    (Fee, false, &["服务费"]),
    (Time, true, &["完成时间"]),
    (Product, false, &["商品名称"]),
];
const STRIPE: Columns = &[
    (Type, true, &["reporting_category"]),
    (
        PaymentNumber,
        false,
        &[
            "payment_metadata[trace_no]",
            "payment_metadata[payment_no]",
            "payment_metadata[order_no]",
            "payment_metadata[order_id]",
        ],
    ),
    (
        RefundNumber,
        false,
        &["refund_metadata[trace_no]", "refund_metadata[refund_no]"],
    ),
    (Serial, false, &["payment_intent_id"]),
    (Reference, false, &["charge_id"]),
    (Source, false, &["source_id"]),
    (Entry, true, &["balance_transaction_id"]),
    (Amount, true, &["gross"]),
    (CurrencyCode, true, &["currency"]),
    (PayerAmount, false, &["customer_facing_amount"]),
    (PayerCurrency, false, &["customer_facing_currency"]),
    (Fee, false, &["fee"]),
    (Time, false, &["created"]),
    (UtcTime, false, &["created_utc"]),
];
const GENERIC: Columns = &[
    (Type, true, &["type", "kind"]),
    (State, false, &["status"]),
    (Trace, false, &["trace_no"]),
    (PaymentNumber, false, &["payment_no"]),
    (RefundNumber, false, &["refund_no"]),
    (Serial, false, &["serial"]),
    (OriginalSerial, false, &["payment_serial"]),
    (Reference, false, &["reference"]),
    (Merchant, false, &["merchant_id"]),
    (Amount, true, &["amount"]),
    (CurrencyCode, true, &["currency"]),
    (Fee, false, &["fee"]),
    (Time, false, &["time", "date"]),
];

/// A header is a format's when it has one of these names, and a few of its columns in all.
const FORMATS: [(Format, Columns, &[&str]); 5] = [
    (Format::Wechat, WECHAT, &["微信订单号"]),
    (Format::Alipay, ALIPAY, &["支付宝交易号"]),
    (Format::Huifu, HUIFU, &["汇付订单号", "请求流水号"]),
    (
        Format::Stripe,
        STRIPE,
        &["balance_transaction_id", "reporting_category"],
    ),
    (
        Format::Generic,
        GENERIC,
        &["trace_no", "payment_no", "refund_no", "serial", "reference"],
    ),
];
const MIN_KNOWN_COLUMNS: usize = 3;

/// Reports that get uploaded by mistake, by a title or a column that only they have.
const LOOK_ALIKES: [(&str, &str); 10] = [
    (
        "#支付宝账务明细查询",
        "Alipay's balance ledger; download the trade bill (业务明细)",
    ),
    (
        "#支付宝业务汇总查询",
        "Alipay's summary by store; import the detail file (业务明细)",
    ),
    (
        "#支付宝结算批次明细查询",
        "Alipay's settlement batches; download the trade bill (业务明细)",
    ),
    (
        "支付宝交易记录明细查询",
        "a personal Alipay export; download the merchant's trade bill",
    ),
    (
        "微信支付账单明细",
        "a personal WeChat export; download the merchant's trade bill",
    ),
    (
        "资金流水单号",
        "WeChat Pay's fund flow bill; download the trade bill (交易账单)",
    ),
    (
        "入账方商户号",
        "Huifu's split statement; download the trade statement",
    ),
    (
        "结算交易状态",
        "Huifu's settlement statement; download the trade statement",
    ),
    (
        "availableon(utc)",
        "Stripe's transaction list; download Balance change from activity, itemized",
    ),
    (
        "payout_expected_arrival_date",
        "Stripe's payouts report; download Balance change from activity, itemized",
    ),
];

/// A column's name without the case, spacing, marks and unit that do not change its meaning.
pub fn plain_name(name: &str) -> String {
    let is_noise = |c: char| c.is_whitespace() || "_-`\"\u{feff}".contains(c);
    let name = name.replace(is_noise, "").to_lowercase();
    name.replace('（', "(")
        .replace('）', ")")
        .replace("(元)", "")
}

pub fn plain_names(line: &ByteRecord) -> Vec<String> {
    let cells = line.iter().take(MAX_HEADER_CELLS);
    cells
        .map(|cell| plain_name(&String::from_utf8_lossy(cell)))
        .collect()
}

pub struct Column {
    pub field: Field,
    pub index: usize,
    pub name: &'static str,
}

pub struct Layout {
    pub format: Format,
    pub columns: Vec<Column>,
    /// The header's cells up to the last that has a name.
    pub width: usize,
}

impl Layout {
    /// `None` for a line that is no header.
    pub fn recognize(line: &ByteRecord) -> Result<Option<Self>, Cause> {
        let names = plain_names(line);
        let find = |name: &str| {
            let name = plain_name(name);
            names.iter().position(|cell| *cell == name)
        };
        if let Some((_, what)) = LOOK_ALIKES.iter().find(|(mark, _)| find(mark).is_some()) {
            return Err(Cause::WrongReport(what));
        }
        for (format, wanted, marks) in FORMATS {
            let locate = |(field, _, aliases): &(Field, bool, &[&'static str])| {
                let (name, index) = aliases.iter().find_map(|name| Some((*name, find(name)?)))?;
                Some(Column {
                    field: *field,
                    index,
                    name,
                })
            };
            if !marks.iter().any(|mark| find(mark).is_some()) {
                continue;
            }
            let layout = Self {
                format,
                columns: wanted.iter().filter_map(locate).collect(),
                width: names
                    .iter()
                    .rposition(|name| !name.is_empty())
                    .map_or(0, |last| last + 1),
            };
            if layout.columns.len() < MIN_KNOWN_COLUMNS {
                continue;
            }
            for (field, required, aliases) in wanted {
                if *required && layout.column(*field).is_none() {
                    return Err(Cause::MissingColumn(aliases[0]));
                }
            }
            for column in &layout.columns {
                if names[column.index + 1..].contains(&names[column.index]) {
                    return Err(Cause::RepeatedColumn(column.name));
                }
            }
            return Ok(Some(layout));
        }
        Ok(None)
    }

    pub fn column(&self, field: Field) -> Option<&Column> {
        self.columns.iter().find(|column| column.field == field)
    }

    pub fn coverage(&self) -> Coverage {
        match self.format {
            Format::Wechat if self.column(RefundTime).is_some() => Coverage::Refunds,
            Format::Wechat if self.column(RefundAmount).is_none() => Coverage::Payments,
            _ => Coverage::Both,
        }
    }
}
