//! A day's matched and unmatched rows, as a list and as CSV.

use std::borrow::Cow;
use std::sync::Arc;

use chrono::{DateTime, NaiveDate, SecondsFormat, Utc};
use counterfoil_aggregates::channel::Channel;
use counterfoil_aggregates::{Currency, Money, TenantId};
use counterfoil_projections::list::Page;
use counterfoil_projections::table::Table;
use counterfoil_projections::{table, word_columns};
use futures::{Stream, StreamExt, stream};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use sqlx::PgExecutor;
use utoipa::{IntoParams, ToSchema};

use super::imports::{self, Filed, ID_SPAN};
use super::read::{Kind, Status};
use super::scope::check_day;
use crate::ledger::Ledger;
use crate::ledger::queries::Paging;
use crate::spreadsheet::{BYTE_ORDER_MARK, inert, lines};
use crate::store::timely;
use crate::{Error, Result};

const EXPORT_PAGE_ROWS: usize = 2000;
const HEADER: &str = "day,line,outcome,findings,kind,business_no,number,serial,reference,payment_number,\
                      merchant_id,status,amount,currency,fee,fee_currency,occurred_at,detail\n";

word_columns!(Kind, Status);

table! {
    "statement_row", key "id";
    /// A row of a statement or, with no `line`, what the ledger has and the statement lacks.
    #[derive(Clone, Debug, Serialize, ToSchema)]
    pub struct StatementRow {
        #[serde(skip)]
        pub id: i64,
        pub day: NaiveDate,
        pub line: Option<i64>,
        #[schema(inline)]
        pub kind: Kind,
        /// Our `payment_no` or `refund_no`; failing that, whatever the file calls it. Its issues have the same.
        pub business_no: String,
        pub number: Option<String>,
        pub serial: Option<String>,
        pub reference: Option<String>,
        /// On a refund, what the file calls its payment.
        pub payment_number: Option<String>,
        pub merchant_id: Option<String>,
        #[schema(inline)]
        pub status: Option<Status>,
        pub amount: Decimal,
        #[schema(value_type = String)]
        pub currency: Currency,
        pub fee: Option<Decimal>,
        #[schema(value_type = Option<String>)]
        pub fee_currency: Option<Currency>,
        pub occurred_at: Option<DateTime<Utc>>,
        /// Issue types, as of the last import that concerned it. Null if it matched.
        pub findings: Option<Vec<String>>,
        pub detail: Option<String>,
    }
}

impl StatementRow {
    pub fn money(&self) -> Money {
        Money {
            amount: self.amount,
            currency: self.currency,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Matched,
    Unmatched,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RowFilter {
    #[param(inline)]
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Copy)]
pub(super) struct Selection {
    pub tenant: TenantId,
    pub day: Option<NaiveDate>,
    pub outcome: Option<Outcome>,
}

impl Selection {
    /// One import's rows, in the file's order.
    pub async fn of(
        self,
        database: impl PgExecutor<'_>,
        filed: &Filed,
        after: i64,
        limit: usize,
    ) -> Result<Vec<StatementRow>> {
        let outcome = match self.outcome {
            Some(Outcome::Matched) => "findings IS NULL AND line IS NOT NULL",
            Some(Outcome::Unmatched) => "findings IS NOT NULL",
            None => "(findings IS NOT NULL OR line IS NOT NULL)",
        };
        // The limit is hidden from the planner, which then favours the index that yields rows in order.
        let sql = StatementRow::select(&format!(
            "WHERE tenant_id = $1 AND id > $2 AND id < $3 AND ($4::date IS NULL OR day = $4) AND {outcome}
             ORDER BY id LIMIT (SELECT $5)"
        ));
        let query = sqlx::query(&sql)
            .bind(self.tenant.0)
            .bind(after.max(filed.id));
        let query = query
            .bind(filed.id + ID_SPAN)
            .bind(self.day)
            .bind(limit as i64);
        Ok(query
            .try_map(|row| StatementRow::read(&row))
            .fetch_all(database)
            .await?)
    }
}

impl Ledger {
    pub async fn statement_rows(
        &self,
        tenant: TenantId,
        channel: &str,
        day: NaiveDate,
        filter: RowFilter,
        paging: &Paging,
    ) -> Result<Page<StatementRow>> {
        let (selection, files) = self.select_rows(tenant, channel, day, filter).await?;
        let (after, limit) = (paging.cursor().unwrap_or(0), paging.limit());
        let rows = self.rows_after(selection, &files, after, limit + 1).await?;
        Ok(Page::cut(rows, limit, |row| row.id))
    }

    /// CSV, a page at a time. If the day is imported again meanwhile, it ends in an error and not short.
    pub async fn export_statement_rows(
        &self,
        tenant: TenantId,
        channel: &str,
        day: NaiveDate,
        filter: RowFilter,
    ) -> Result<impl Stream<Item = Result<Vec<u8>>> + Send + use<>> {
        let (selection, files) = self.select_rows(tenant, channel, day, filter).await?;
        let export = Arc::new((self.clone(), channel.to_owned(), files));
        let pages = stream::try_unfold(0, move |after| {
            let export = export.clone();
            async move {
                let (ledger, channel, files) = &*export;
                let rows = ledger
                    .rows_after(selection, files, after, EXPORT_PAGE_ROWS)
                    .await?;
                if let Some(last) = rows.last() {
                    return Ok(Some((csv_lines(&rows), last.id)));
                }
                let (_, now) = ledger.select_rows(tenant, channel, day, filter).await?;
                if now.len() != files.len() {
                    return Err(Error::Unavailable(
                        "the day was imported again during its export".to_owned(),
                    ));
                }
                Ok(None)
            }
        });
        Ok(stream::iter([Ok([BYTE_ORDER_MARK, HEADER].concat().into_bytes())]).chain(pages))
    }

    async fn select_rows(
        &self,
        tenant: TenantId,
        channel: &str,
        day: NaiveDate,
        RowFilter { outcome }: RowFilter,
    ) -> Result<(Selection, Vec<Filed>)> {
        self.get::<Channel>(tenant, channel).await?;
        let day = check_day("day", day)?;
        let files = timely(imports::between(
            self.store.pool(),
            tenant,
            channel,
            day,
            day,
        ))
        .await?;
        if files.is_empty() {
            return Err(Error::not_found("statement"));
        }
        let day = Some(day);
        Ok((
            Selection {
                tenant,
                day,
                outcome,
            },
            files,
        ))
    }

    async fn rows_after(
        &self,
        selection: Selection,
        files: &[Filed],
        after: i64,
        limit: usize,
    ) -> Result<Vec<StatementRow>> {
        let mut rows = Vec::new();
        for filed in files {
            if rows.len() < limit && after < filed.id + ID_SPAN {
                rows.extend(
                    timely(selection.of(self.store.pool(), filed, after, limit - rows.len()))
                        .await?,
                );
            }
        }
        Ok(rows)
    }
}

fn csv_lines(rows: &[StatementRow]) -> Vec<u8> {
    fn shown(value: Option<impl ToString>) -> Cow<'static, str> {
        value.map_or(Cow::Borrowed(""), |value| value.to_string().into())
    }
    fn text(value: &Option<String>) -> Cow<'_, str> {
        inert(value.as_deref().unwrap_or_default())
    }
    lines(rows.iter().map(|row| {
        let outcome = if row.findings.is_some() {
            "unmatched"
        } else {
            "matched"
        };
        [
            shown(Some(row.day)),
            shown(row.line),
            outcome.into(),
            shown(row.findings.as_ref().map(|kinds| kinds.join(" "))),
            shown(Some(row.kind)),
            inert(&row.business_no),
            text(&row.number),
            text(&row.serial),
            text(&row.reference),
            text(&row.payment_number),
            text(&row.merchant_id),
            shown(row.status),
            shown(Some(row.amount)),
            shown(Some(row.currency)),
            shown(row.fee),
            shown(row.fee_currency),
            shown(
                row.occurred_at
                    .map(|time| time.to_rfc3339_opts(SecondsFormat::Secs, true)),
            ),
            text(&row.detail),
        ]
    }))
}
