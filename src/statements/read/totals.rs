//! Holds a file to the totals that it states.

use super::{
    Cause, Format, Kind,
    layout::{Field, Field::*},
    record::Record,
    values,
};

const SUMMED: [Field; 5] = [Amount, RefundAmount, Settled, SettledRefund, Fee];
const ONE: i128 = 10_i128.pow(values::SCALE);
const HALF_FEN: i128 = ONE / 200;
pub const WECHAT_COUNT: &str = "总交易单数";
const WECHAT_TOTALS: [(&str, Field); 7] = [
    ("应结订单总金额", Settled),
    ("总交易额", Settled),
    ("退款总金额", SettledRefund),
    ("总退款金额", SettledRefund),
    ("手续费总金额", Fee),
    ("订单总金额", Amount),
    ("申请退款总金额", RefundAmount),
];

/// Row counts and column sums as written, in millionths: of payments, refunds and other rows.
#[derive(Default)]
pub struct Sums {
    counts: [i128; 3],
    columns: [[i128; 3]; SUMMED.len()],
}

fn stated(total: &str, text: &str) -> Result<i128, Cause> {
    let bad = |problem| Cause::BadCell {
        column: total.to_owned(),
        problem,
    };
    values::millionths(text).map(i128::from).map_err(bad)
}

fn agree(total: &str, stated: i128, counted: i128, leeway: i128) -> Result<(), Cause> {
    if (stated - counted).abs() <= leeway {
        return Ok(());
    }
    Err(Cause::TotalDisagrees {
        total: total.to_owned(),
        stated: values::decimal(stated, 0),
        counted: values::decimal(counted, 0),
    })
}

impl Sums {
    pub fn add(&mut self, record: &Record, kind: Option<Kind>) -> Result<(), Cause> {
        let group = kind.map_or(2, |kind| kind as usize);
        self.counts[group] += ONE;
        for (sums, field) in self.columns.iter_mut().zip(SUMMED) {
            sums[group] += i128::from(record.millionths(field)?.unwrap_or(0));
        }
        Ok(())
    }

    fn of(&self, field: Field) -> [i128; 3] {
        let index = SUMMED.iter().position(|summed| *summed == field);
        index.map_or([0; 3], |index| self.columns[index])
    }

    pub fn check_wechat<'a>(
        &self,
        names: &[String],
        mut cells: impl Iterator<Item = &'a str>,
    ) -> Result<(), Cause> {
        for name in names {
            let text = cells.next().unwrap_or_default();
            if text.is_empty() && !name.is_empty() {
                return Err(Cause::Truncated("the summary row is incomplete"));
            }
            if name == WECHAT_COUNT {
                agree(name, stated(name, text)?, self.counts.iter().sum(), 0)?;
            } else if let Some((_, field)) = WECHAT_TOTALS.iter().find(|(total, _)| total == name) {
                // Rows give fees to five places, and the summary to two.
                let leeway = if *field == Fee { HALF_FEN } else { 0 };
                agree(
                    name,
                    stated(name, text)?,
                    self.of(*field).iter().sum(),
                    leeway,
                )?;
            }
        }
        Ok(())
    }

    /// Checks a line such as `#交易合计：6笔，商家实收共0.06元，…`, and says which total it was.
    pub fn check_alipay(&self, line: &str) -> Result<Option<Kind>, Cause> {
        let totals = [("#交易合计", Kind::Payment), ("#退款合计", Kind::Refund)];
        let found = totals
            .into_iter()
            .find(|(label, _)| line.starts_with(label));
        let Some((label, kind)) = found else {
            return Ok(None);
        };
        let incomplete = || Cause::Truncated("a closing total is incomplete");
        let rest = line[label.len()..].trim_start_matches(['：', ':', ' ']);
        let (count, rest) = rest.split_once('笔').ok_or_else(incomplete)?;
        let sum = rest
            .split_once('共')
            .and_then(|(_, rest)| rest.split_once('元'));
        let sum = stated(label, sum.ok_or_else(incomplete)?.0)?;
        agree(label, stated(label, count)?, self.counts[kind as usize], 0)?;
        agree(label, sum.abs(), self.of(Settled)[kind as usize].abs(), 0)?;
        Ok(Some(kind))
    }

    /// A total row that someone added, which may sum a column as written or net of refunds.
    pub fn check_added(&self, record: &Record) -> Result<(), Cause> {
        for column in record
            .layout
            .columns
            .iter()
            .filter(|column| SUMMED.contains(&column.field))
        {
            let Some(stated) = record.millionths(column.field)?.map(i128::from) else {
                continue;
            };
            let [payments, refunds, others] = self.of(column.field);
            let is_unsigned = matches!(record.layout.format, Format::Huifu | Format::Generic);
            if !(is_unsigned && stated == payments - refunds + others) {
                let total = format!("the total of {}", column.name);
                agree(&total, stated, payments + refunds + others, 0)?;
            }
        }
        Ok(())
    }
}
