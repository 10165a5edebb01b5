//! Huifu's settlement records and statement files.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use async_trait::async_trait;
use chrono::{Days, NaiveDate};
use counterfoil_aggregates::money::parse_decimal;
use counterfoil_aggregates::{Currency, Timestamp};
use url::Url;

use super::client::{Client, DATE, Identity, date};
use super::codes::{Column, Meaning};
use crate::channels::settlements::{SettlementRecord, SettlementStatus, mask_card, mask_name};
use crate::channels::wire::{Fields, Message, NOT_ECHOED, Request, fresh_number, request};
use crate::channels::{Books, MAX_STATEMENT_BYTES, NoAnswer, Statement};
use crate::outbound::OutboundError;

/// Asked for more, Huifu returns an error and no rows.
const PAGE_SIZE: usize = 50;
const WINDOW_DAYS: usize = 7;
const MAX_PAGES_PER_WINDOW: usize = 20;
const MAX_STATEMENT_FILES: usize = 32;
const TRADE_BILL: &str = "TRADE_BILL";
const UNREADABLE: &str = "the reply's list is unreadable";

#[async_trait]
impl Books for Client {
    async fn settlements(
        &self,
        merchant_id: &str,
        days: RangeInclusive<NaiveDate>,
        now: Timestamp,
    ) -> Result<Vec<SettlementRecord>, NoAnswer> {
        // Keyed, because a payout made between two pages pushes a row onto both.
        let mut records = BTreeMap::new();
        let (starts, last) = (days.start().iter_days().step_by(WINDOW_DAYS), *days.end());
        for begin in starts.take_while(|begin| *begin <= last) {
            let end = begin.iter_days().nth(WINDOW_DAYS - 1);
            let end = end.map_or(last, |end| end.min(last));
            for record in self.window(merchant_id, begin, end, now).await? {
                records.insert((record.date, record.id.clone()), record);
            }
        }
        Ok(records.into_values().collect())
    }

    async fn statement(
        &self,
        merchant_id: &str,
        day: NaiveDate,
        now: Timestamp,
    ) -> Result<Statement, NoAnswer> {
        // Files are known by the day on which they were made.
        let made = day.checked_add_days(Days::new(1)).unwrap_or(day);
        let data = request([
            ("file_date", Some(&date(made))),
            ("bill_type", Some(TRADE_BILL)),
        ]);
        let path = "/v2/trade/check/filequery";
        let reply = self.consult(path, merchant_id, data, now).await?;
        let of_trades = |name| -> Result<Vec<Fields>, NoAnswer> {
            let mut entries = rows(&reply, name, merchant_id)?;
            entries.retain(|entry| !entry.contradicts("bill_type", TRADE_BILL));
            Ok(entries)
        };
        let (files, tasks) = (of_trades("file_details")?, of_trades("task_details")?);
        let states: Vec<_> = tasks.iter().map(|task| task.text("task_stat")).collect();
        let is_working =
            |state: &Option<String>| matches!(state.as_deref(), Some("I" | "P" | "DP" | "FP"));
        if states.iter().any(is_working) || (files.is_empty() && tasks.is_empty()) {
            return Ok(Statement::NotReady);
        }
        // A task repeats its file under a link that may be signed afresh, so only one list is used.
        let mut listed: Vec<_> = files.iter().collect();
        if listed.is_empty() {
            let file_fields = ["download_url", "file_id"];
            let has_file =
                |task: &&Fields| file_fields.iter().any(|name| task.text(name).is_some());
            listed.extend(tasks.iter().filter(has_file));
        }
        if listed.is_empty() {
            if states.iter().all(|state| state.as_deref() == Some("S")) {
                return Ok(Statement::EmptyDay);
            }
            return Err(reply.no_answer("the channel failed to make the statement"));
        }
        let links = listed
            .iter()
            .map(|file| Url::parse(&file.text("download_url")?).ok());
        let links: Option<BTreeSet<Url>> = links.collect();
        let links = links.filter(|links| links.len() <= MAX_STATEMENT_FILES);
        self.download(links.ok_or_else(|| reply.no_answer(UNREADABLE))?)
            .await
    }
}

impl Client {
    async fn window(
        &self,
        merchant_id: &str,
        begin: NaiveDate,
        end: NaiveDate,
        now: Timestamp,
    ) -> Result<Vec<SettlementRecord>, NoAnswer> {
        let mut records = Vec::new();
        for page in 1..=MAX_PAGES_PER_WINDOW {
            let data = request([
                ("begin_date", Some(&date(begin))),
                ("end_date", Some(&date(end))),
                ("page_size", Some(&PAGE_SIZE.to_string())),
                ("page_num", Some(&page.to_string())),
            ]);
            let path = "/v2/merchant/basicdata/settlement/query";
            let reply = self.consult(path, merchant_id, data, now).await?;
            let rows = rows(&reply, "trans_log_result_list", merchant_id)?;
            for row in &rows {
                records.push(record(row, merchant_id).ok_or_else(|| reply.no_answer(UNREADABLE))?);
            }
            if rows.len() < PAGE_SIZE {
                return Ok(records);
            }
        }
        let most = PAGE_SIZE * MAX_PAGES_PER_WINDOW;
        let detail = format!("there are {most} or more records in {WINDOW_DAYS} days");
        Err(NoAnswer::new(detail))
    }

    /// A refusal is an error, never an empty list.
    async fn consult(
        &self,
        path: &str,
        merchant_id: &str,
        mut data: Request,
        now: Timestamp,
    ) -> Result<Message, NoAnswer> {
        let number = fresh_number();
        data.extend(Identity::new(merchant_id, &number, now).head());
        let reply = self.call(path, data).await?;
        if Meaning::of(reply.code.as_deref(), Column::Query) != Meaning::Status {
            return Err(reply.no_answer("the channel refused the query"));
        }
        if reply.fields.contradicts("req_seq_id", &number) {
            return Err(reply.no_answer(NOT_ECHOED));
        }
        Ok(reply)
    }

    async fn download(&self, links: BTreeSet<Url>) -> Result<Statement, NoAnswer> {
        let (mut files, mut room) = (Vec::new(), MAX_STATEMENT_BYTES);
        for link in links {
            let file = self.gateway.outbound.download(&link, room).await?;
            let metadata = file.as_file().metadata();
            room -= metadata.map_err(OutboundError::from)?.len();
            files.push(file);
        }
        Ok(Statement::Ready(files))
    }
}

/// A list arrives as an array, as JSON text, or not at all.
fn rows(reply: &Message, name: &str, merchant_id: &str) -> Result<Vec<Fields>, NoAnswer> {
    let text = reply.fields.text(name);
    let json = text
        .as_deref()
        .or(reply.fields.0.get(name).map(|raw| raw.get()));
    let rows: Vec<Fields> = match json {
        None | Some("null" | "\"\"") => Vec::new(),
        Some(json) => serde_json::from_str(json).map_err(|_| reply.no_answer(UNREADABLE))?,
    };
    if rows
        .iter()
        .any(|row| row.contradicts("huifu_id", merchant_id))
    {
        return Err(reply.no_answer(NOT_ECHOED));
    }
    Ok(rows)
}

/// `settle_desc` and `settle_abstract` are free text that may name the card or its holder.
fn record(row: &Fields, merchant_id: &str) -> Option<SettlementRecord> {
    let amount = |name| {
        row.text(name)
            .map(|text| parse_decimal(&text))
            .transpose()
            .ok()
    };
    Some(SettlementRecord {
        id: row.identifier("trans_id")?,
        date: NaiveDate::parse_from_str(&row.text("trans_date")?, DATE).ok()?,
        merchant_id: merchant_id.to_owned(),
        merchant_name: None,
        status: match row.text("trans_stat").as_deref() {
            Some("S") => SettlementStatus::Settled,
            Some("I" | "P") => SettlementStatus::Processing,
            Some("F") => SettlementStatus::Failed,
            _ => SettlementStatus::Unknown,
        },
        amount: amount("trans_amt")?,
        fee: amount("fee_amt")?,
        currency: Currency::CNY.into(),
        cycle: row.code("settle_cycle"),
        batch_no: row.identifier("settle_batch_no"),
        bank_code: row.code("bank_code"),
        card_no: row.text("card_no").map(|text| mask_card(&text)),
        card_name: row.text("card_name").map(|text| mask_name(&text)),
    })
}
