//! What each format's cells mean.

use chrono_tz::Tz;
use counterfoil_aggregates::money::{Currency, Money};
use strum::EnumCount;

use super::{
    Cause, Format, Kind, Row, Status,
    layout::{Field, Field::*, Layout},
    values,
};

const MAX_NUMBER_BYTES: usize = 500;
/// For a code that ISO 4217 does not list. No payment has one, so matching reports the row.
const UNLISTED_SCALE: u32 = 2;

const PAYMENT: (Kind, Status) = (Kind::Payment, Status::Succeeded);
const REFUND: (Kind, Status) = (Kind::Refund, Status::Succeeded);
const STATES: [(Status, &[&str]); 4] = [
    (Status::Succeeded, &["success", "成功", "succeeded", "paid"]),
    (Status::Pending, &["processing", "处理中", "pending"]),
    (Status::Failed, &["fail", "失败", "failed", "change"]),
    (Status::Reversed, &["reversed"]),
];

/// The cells of one line that are read. A column that the file lacks is empty.
pub struct Record<'a> {
    pub layout: &'a Layout,
    pub cells: [&'a str; Field::COUNT],
}

impl<'a> Record<'a> {
    pub fn text(&self, field: Field) -> &'a str {
        self.cells[field as usize]
    }

    fn has(&self, field: Field) -> bool {
        !self.text(field).is_empty()
    }

    fn name(&self, field: Field) -> String {
        let column = self.layout.column(field);
        column
            .map_or("a column that the row needs", |column| column.name)
            .to_owned()
    }

    pub fn bad(&self, field: Field, problem: &'static str) -> Cause {
        let problem = if self.has(field) { problem } else { "is empty" };
        Cause::BadCell {
            column: self.name(field),
            problem,
        }
    }

    pub fn number(&self, field: Field) -> Result<Option<&'a str>, Cause> {
        let text = self.text(field);
        // WeChat writes 0 where there is no number.
        if matches!(text, "" | "-") || (text == "0" && self.layout.format == Format::Wechat) {
            return Ok(None);
        }
        if values::is_ruined(text) {
            return Err(Cause::RuinedNumber(self.name(field)));
        }
        let is_garbled = |c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER;
        if text.len() > MAX_NUMBER_BYTES || text.contains(is_garbled) {
            return Err(self.bad(field, "must be readable text of at most 500 bytes"));
        }
        Ok(Some(text))
    }

    pub fn millionths(&self, field: Field) -> Result<Option<i64>, Cause> {
        let value = self
            .has(field)
            .then(|| values::millionths(self.text(field)));
        value
            .transpose()
            .map_err(|problem| self.bad(field, problem))
    }

    fn currency(&self, field: Field) -> Result<Currency, Cause> {
        let is_chinese = !matches!(self.layout.format, Format::Stripe | Format::Generic);
        match self.text(field) {
            "" if is_chinese => Some(Currency::CNY),
            "CNY" | "RMB" | "人民币" => Some(Currency::CNY),
            text => <[u8; 3]>::try_from(text.as_bytes())
                .ok()
                .and_then(|mut code| {
                    code.make_ascii_uppercase();
                    str::from_utf8(&code).ok()?.parse().ok()
                }),
        }
        .ok_or_else(|| self.bad(field, "is not a currency code, such as CNY"))
    }

    /// `None` for a row that is neither payment nor refund.
    pub fn kind(&self) -> Option<(Kind, Status)> {
        let words: &[(&str, (Kind, Status))] = match self.layout.format {
            Format::Huifu => &[("消费", PAYMENT), ("交易退款", REFUND), ("退货", REFUND)],
            Format::Wechat => &[
                ("success", PAYMENT),
                ("refund", REFUND),
                ("revoked", (Kind::Payment, Status::Reversed)),
            ],
            Format::Alipay => &[("交易", PAYMENT), ("退款", REFUND)],
            Format::Stripe => &[
                ("charge", PAYMENT),
                ("refund", REFUND),
                ("charge_failure", (Kind::Payment, Status::Reversed)),
                ("refund_failure", (Kind::Refund, Status::Reversed)),
            ],
            Format::Generic => &[("payment", PAYMENT), ("refund", REFUND)],
        };
        let known = words
            .iter()
            .find(|(word, _)| word.eq_ignore_ascii_case(self.text(Type)));
        known.map(|(_, meaning)| *meaning)
    }

    fn status(&self, kind: Kind, implied: Status) -> Result<Status, Cause> {
        let is_about_refund = self.layout.format == Format::Wechat;
        if self.layout.column(State).is_none() || (is_about_refund && kind == Kind::Payment) {
            return Ok(implied);
        }
        let is_meant = |word: &&str| word.eq_ignore_ascii_case(self.text(State));
        let known = STATES.iter().find(|(_, words)| words.iter().any(is_meant));
        let problem = "is not a known status, such as succeeded, pending or failed";
        known
            .map(|(status, _)| *status)
            .ok_or_else(|| self.bad(State, problem))
    }

    fn amount(&self, kind: Kind, status: Status) -> Result<Money, Cause> {
        let is_wechat = self.layout.format == Format::Wechat;
        let is_reversal = status == Status::Reversed;
        let (field, currency) = if self.has(PayerAmount) && self.has(PayerCurrency) {
            (PayerAmount, PayerCurrency)
        } else if is_wechat
            && (kind == Kind::Refund
                || (is_reversal && self.has(RefundAmount) && self.millionths(Amount)? == Some(0)))
        {
            (RefundAmount, CurrencyCode)
        } else {
            (Amount, CurrencyCode)
        };
        let currency = self.currency(currency)?;
        let value = self
            .millionths(field)?
            .ok_or_else(|| self.bad(field, "is empty"))?;
        if value < 0 && kind == Kind::Payment && !is_reversal {
            return Err(self.bad(field, "is negative on a payment"));
        }
        let scale = currency.scale().unwrap_or(UNLISTED_SCALE);
        let unit = 10_i64.pow(values::SCALE - scale);
        if value % unit != 0 {
            return Err(self.bad(field, "has more decimal places than its currency"));
        }
        let written = self
            .text(field)
            .trim_end_matches(|c: char| !c.is_ascii_digit());
        if scale != 3 && matches!(written.as_bytes(), [.., b'.', _, _, _]) && value != 0 {
            return Err(self.bad(
                field,
                "is ambiguous: its point may mark thousands or decimals",
            ));
        }
        let amount = rust_decimal::Decimal::new(value.abs() / unit, scale);
        Ok(Money { amount, currency })
    }

    fn fee(&self, kind: Kind) -> Result<Option<Money>, Cause> {
        let Some(written) = self.millionths(Fee)? else {
            return Ok(None);
        };
        let charged = match (self.layout.format, kind) {
            (Format::Alipay, _) => -written,
            // Huifu's figures are unsigned, and a refund's fee is the share given back.
            (Format::Huifu, Kind::Refund) => -written.abs(),
            _ => written,
        };
        let currency = self.currency(CurrencyCode)?;
        let amount = values::decimal(charged.into(), currency.scale().unwrap_or(UNLISTED_SCALE));
        Ok(Some(Money { amount, currency }))
    }

    pub fn row(
        &self,
        (kind, implied): (Kind, Status),
        zone: Tz,
        part: usize,
        line: u64,
    ) -> Result<Row<'a>, Cause> {
        let status = self.status(kind, implied)?;
        let (trace, order) = (self.number(Trace)?, self.number(PaymentNumber)?);
        let (serial, reference) = (self.number(Serial)?, self.number(Reference)?);
        let (source, entry) = (self.number(Source)?, self.number(Entry)?);
        let mut row = Row {
            part,
            line,
            kind,
            number: trace.or(order),
            serial: serial.or(source),
            reference: reference.or(source).or(entry),
            payment_number: None,
            payment_serial: None,
            merchant_id: self.number(SubMerchant)?.or(self.number(Merchant)?),
            amount: self.amount(kind, status)?,
            fee: self.fee(kind)?,
            status,
            time: None,
            day: None,
        };
        if kind == Kind::Refund {
            row.number = trace.or(self.number(RefundNumber)?);
            row.payment_number = order;
            if matches!(self.layout.format, Format::Huifu | Format::Generic) {
                row.payment_serial = self.number(OriginalSerial)?;
            } else {
                // These formats repeat the payment's identifiers on its refunds.
                row.serial = self.number(RefundSerial)?.or(source);
                row.payment_serial = serial.or(reference);
                row.reference = entry;
            }
        }
        if row.number.or(row.serial).or(row.reference).is_none() {
            return Err(Cause::Unidentified);
        }
        if let Some(field) = [RefundTime, UtcTime, Time]
            .into_iter()
            .find(|field| self.has(*field))
        {
            let written_in = if field == UtcTime { Tz::UTC } else { zone };
            let time = values::time(self.text(field), written_in, zone);
            let (time, day) = time.map_err(|problem| self.bad(field, problem))?;
            (row.time, row.day) = (Some(time), Some(day));
        } else if self.has(RequestDate) {
            let day = values::day(self.text(RequestDate));
            row.day = Some(day.map_err(|problem| self.bad(RequestDate, problem))?);
        }
        Ok(row)
    }
}
