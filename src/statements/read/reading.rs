//! What lasts across the members or sheets of one file.

use std::ops::ControlFlow;

use chrono::NaiveTime;
use chrono_tz::Tz;

use super::{
    Account, Cause, Kind, ReadError, Row, Status, Summary, layout::Field, record::Record,
    summary::Tally, values,
};

const MAX_QUOTED_CHARACTERS: usize = 64;

type OnRow<'a> = &'a mut dyn FnMut(&Row<'_>) -> ControlFlow<()>;

pub struct Reading<'a> {
    account: &'a Account,
    on_row: OnRow<'a>,
    pub tally: Tally,
    /// Alipay names its merchant once, above the header.
    title_merchant: Option<String>,
    passed_over: Option<ReadError>,
}

impl<'a> Reading<'a> {
    pub fn new(account: &'a Account, on_row: OnRow<'a>) -> Self {
        Self {
            account,
            on_row,
            tally: Tally::default(),
            title_merchant: None,
            passed_over: None,
        }
    }

    /// Notes the account and the days in Alipay's title lines.
    pub fn title(&mut self, text: &str) -> Result<(), Cause> {
        let mut bracketed = text.split(['[', ']']).skip(1).step_by(2);
        if text.starts_with("#账号")
            && let Some(account) = bracketed.next()
        {
            // The account is the merchant's 16-digit id and a currency suffix.
            let id = account
                .strip_suffix("0156")
                .filter(|id| id.len() == 16)
                .unwrap_or(account);
            admit(self.account, &mut self.tally, id, Some(account))?;
            self.title_merchant = Some(id.to_owned());
        } else if text.starts_with("#起始日期") {
            let mut next = || values::time(bracketed.next()?, Tz::UTC, Tz::UTC).ok();
            if let (Some((_, first)), Some((end, last))) = (next(), next()) {
                let last = last
                    .pred_opt()
                    .filter(|_| end.time() == NaiveTime::MIN)
                    .unwrap_or(last);
                self.tally.stated_days.insert((first, last.max(first)));
            }
        }
        Ok(())
    }

    pub fn row(
        &mut self,
        record: &Record,
        meaning: (Kind, Status),
        line: u64,
    ) -> Result<(), Cause> {
        let mut row = record.row(meaning, self.account.zone, self.tally.parts.len() - 1, line)?;
        match row.merchant_id {
            // A WeChat service provider's bill lists its sub-merchants' rows.
            Some(id) => admit(
                self.account,
                &mut self.tally,
                id,
                record.number(Field::Merchant)?,
            )?,
            None => row.merchant_id = self.title_merchant.as_deref(),
        }
        self.tally.count(&row);
        match (self.on_row)(&row) {
            ControlFlow::Continue(()) => Ok(()),
            ControlFlow::Break(()) => Err(Cause::Stopped),
        }
    }

    /// Passes over what is packed beside a statement, such as Alipay's summary or a sheet of notes.
    pub fn part_ended(
        &mut self,
        name: &str,
        outcome: Result<(), ReadError>,
        needs_header: bool,
    ) -> Result<(), ReadError> {
        self.title_merchant = None;
        let Err(mut error) = outcome else {
            return Ok(());
        };
        error.part.get_or_insert_with(|| name.to_owned());
        match error.cause {
            Cause::WrongReport(_) => self.passed_over = Some(error),
            Cause::NoHeader if !needs_header => {}
            _ => return Err(error),
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Summary, ReadError> {
        self.tally
            .finish()?
            .ok_or_else(|| self.passed_over.unwrap_or(Cause::NoHeader.into()))
    }
}

fn admit(account: &Account, tally: &mut Tally, id: &str, alias: Option<&str>) -> Result<(), Cause> {
    let ours = &account.merchants;
    if ours.is_empty() || ours.contains(id) || alias.is_some_and(|alias| ours.contains(alias)) {
        return tally.merchant(id);
    }
    Err(Cause::OtherMerchant(
        id.chars().take(MAX_QUOTED_CHARACTERS).collect(),
    ))
}
