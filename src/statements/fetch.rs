//! Fetches statements from a channel that offers them: each day by itself, or one day on request.

use std::io::Write;

use chrono::{NaiveDate, TimeDelta, Utc};
use chrono_tz::Tz;
use counterfoil_aggregates::TenantId;
use counterfoil_aggregates::channel::{Channel, ChannelConfig};
use counterfoil_aggregates::issue::SYSTEM;
use counterfoil_projections::Tracked;
use counterfoil_projections::log;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use tokio::task::spawn_blocking;
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;
use zip::{ZipArchive, ZipWriter};

use super::calendar::day_of;
use super::import::{ImportRequest, Imported};
use super::imports;
use super::scope::check_day;
use super::upload::disk;
use crate::channels::Statement;
use crate::ledger::input::Name;
use crate::ledger::{Caller, Ledger};
use crate::store::{Origin, timely};
use crate::{Error, Result};

/// The name of the setting, and of its key in a channel's options.
const OPTION: &str = "fetch_statements";
/// Huifu's days, and when it first has the one that ended.
const ZONE: Tz = Tz::Asia__Shanghai;
const READY_AFTER: TimeDelta = TimeDelta::hours(4);
/// Huifu advises at most three queries a day.
const ASK_EVERY: TimeDelta = TimeDelta::hours(8);
const CATCH_UP_DAYS: i64 = 7;
const NO_ROWS: &str = "type,trace_no,amount,currency\n";

/// One node wins each turn to ask. A row outlives its day's last turn only until the next claim.
const CLAIM: &str = "
    WITH lapsed AS (DELETE FROM statement_fetch WHERE tenant_id = $1 AND channel = $2 AND day < $6)
    INSERT INTO statement_fetch (tenant_id, channel, day, merchant_id, due_at) VALUES ($1, $2, $3, $4, $5)
    ON CONFLICT (tenant_id, channel, day, merchant_id) DO UPDATE SET due_at = excluded.due_at
    WHERE statement_fetch.due_at <= $7";

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct FetchRequest {
    /// Only this merchant's, not every one's.
    pub merchant_id: Option<Name>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = StatementFetched)]
pub struct Fetched {
    pub merchant_id: String,
    pub statement: Option<Imported>,
    /// Why there is no statement.
    pub problem: Option<String>,
}

pub fn is_on(config: &ChannelConfig) -> bool {
    config.options.contains_key(OPTION)
}

pub fn turn_on(config: &mut ChannelConfig) -> Result<()> {
    if config.kind != "huifu" {
        return Err(Error::invalid(OPTION, "is for huifu channels only"));
    }
    if config.timezone != ZONE.name() {
        let problem = format!("needs the time zone {ZONE}, in which Huifu cuts its days");
        return Err(Error::invalid(OPTION, problem));
    }
    config.options.insert(OPTION.to_owned(), true.to_string());
    Ok(())
}

impl Ledger {
    /// Asks now, whether or not the channel fetches daily.
    pub async fn fetch_statements(
        &self,
        caller: &Caller,
        channel: &str,
        day: NaiveDate,
        asked: FetchRequest,
    ) -> Result<Vec<Fetched>> {
        let channel = self.get::<Channel>(caller.tenant, channel).await?;
        let day = check_day("day", day)?;
        let mut merchants: Vec<&String> = channel.merchants.keys().collect();
        merchants.retain(|id| asked.merchant_id.as_ref().is_none_or(|only| **only == **id));
        if merchants.is_empty() {
            return Err(Error::invalid(
                "merchant_id",
                "must be registered on this channel",
            ));
        }
        let mut fetched = Vec::new();
        for merchant_id in merchants {
            fetched.push(
                self.fetch_statement(caller, &channel, merchant_id, day)
                    .await?,
            );
        }
        Ok(fetched)
    }

    async fn fetch_statement(
        &self,
        caller: &Caller,
        channel: &Channel,
        merchant_id: &str,
        day: NaiveDate,
    ) -> Result<Fetched> {
        let account = self.account(caller.tenant, &channel.config).await?;
        let books = account.adapter.books();
        let books =
            books.ok_or_else(|| Error::invalid("channel", "offers no statements to fetch"))?;
        let fetched = |outcome: Result<Imported, String>| Fetched {
            merchant_id: merchant_id.to_owned(),
            problem: outcome.as_ref().err().cloned(),
            statement: outcome.ok(),
        };
        let files = match books.statement(merchant_id, day, Utc::now()).await {
            Ok(Statement::Ready(files)) => files,
            Ok(Statement::EmptyDay) => Vec::new(),
            Ok(Statement::NotReady) => return Ok(fetched(Err("it is not ready yet".to_owned()))),
            Err(silence) => return Ok(fetched(Err(silence.to_string()))),
        };
        let asked = ImportRequest {
            day: Some(day),
            merchant_id: Some(merchant_id.parse().map_err(Error::Internal)?),
            ..ImportRequest::default()
        };
        let importing = async {
            let file = spawn_blocking(|| as_one_file(files)).await??;
            self.import_statement(
                caller,
                &channel.config.name,
                file,
                asked,
                Default::default(),
            )
            .await
        };
        match importing.await {
            Ok(imported) => Ok(fetched(Ok(imported))),
            Err(refused @ (Error::Invalid { .. } | Error::TooLarge(_))) => {
                Ok(fetched(Err(refused.to_string())))
            }
            Err(error) => Err(error),
        }
    }

    /// Runs until the node stops.
    pub async fn fetch_statements_daily(self) {
        let every = self
            .store
            .timings()
            .pending_after
            .to_std()
            .expect("timings are positive");
        while self.rest(every).await {
            if let Some(Err(error)) = self
                .stopping
                .run_until_cancelled(self.fetch_all_due())
                .await
            {
                tracing::warn!("cannot fetch statements: {error}");
            }
        }
    }

    async fn fetch_all_due(&self) -> Result<()> {
        let query =
            sqlx::query_as("SELECT tenant_id, channel FROM channel_account WHERE fetch_statements");
        let channels: Vec<(Uuid, String)> =
            timely(async { Ok(query.fetch_all(self.store.pool()).await?) }).await?;
        let mut outcome = Ok(());
        for (tenant, channel) in channels {
            outcome = outcome.and(self.fetch_due(TenantId(tenant), &channel).await);
        }
        outcome
    }

    async fn fetch_due(&self, tenant: TenantId, name: &str) -> Result<()> {
        let channel = self.get::<Channel>(tenant, name).await?;
        let last = day_of(Utc::now() - READY_AFTER, ZONE) - TimeDelta::days(1);
        let first = last - TimeDelta::days(CATCH_UP_DAYS - 1);
        for (day, merchant_id) in timely(self.owed(tenant, &channel, first, last)).await? {
            let claim = async {
                let mut locked = self.store.lock(tenant).await?;
                let now = locked.head.now;
                let claim = sqlx::query(CLAIM)
                    .bind(tenant.0)
                    .bind(name)
                    .bind(day)
                    .bind(&merchant_id);
                let claim = claim.bind(now + ASK_EVERY).bind(first).bind(now);
                let claimed = claim.execute(locked.connection()).await?.rows_affected() == 1;
                locked.commit().await.map(|()| claimed)
            };
            if !timely(claim).await? {
                continue;
            }
            let caller = Caller {
                origin: Origin::new(SYSTEM),
                ..Caller::command_line(tenant)
            };
            if let Some(problem) = self
                .fetch_statement(&caller, &channel, &merchant_id, day)
                .await?
                .problem
            {
                tracing::warn!(%tenant, channel = name, merchant_id, "no statement for {day}: {problem}");
            }
        }
        Ok(())
    }

    /// Each day and merchant that has no statement, and that was not asked about lately.
    /// Before the channel was made, whatever used the account was not this ledger.
    async fn owed(
        &self,
        tenant: TenantId,
        channel: &Tracked<Channel>,
        first: NaiveDate,
        last: NaiveDate,
    ) -> Result<Vec<(NaiveDate, String)>> {
        let (pool, name) = (self.store.pool(), &channel.config.name);
        let made = log::after(pool, tenant, channel.position - 1, 1)
            .await?
            .pop();
        let first = made.map_or(first, |event| first.max(day_of(event.recorded_at, ZONE)));
        let mut imported = imports::between(pool, tenant, name, first, last).await?;
        imported.retain(|filed| filed.imported_at.is_some());
        let waiting = sqlx::query_as(
            "SELECT day, merchant_id FROM statement_fetch WHERE tenant_id = $1 AND channel = $2 AND due_at > now()",
        );
        let waiting = waiting.bind(tenant.0).bind(name).fetch_all(pool).await?;
        let waiting: foldhash::HashSet<(NaiveDate, String)> = waiting.into_iter().collect();
        let mut owed = Vec::new();
        for day in first.iter_days().take_while(|day| *day <= last) {
            let mut merchants: std::collections::BTreeSet<&String> =
                channel.merchants.keys().collect();
            for scope in imported
                .iter()
                .map(|filed| &filed.import.scope)
                .filter(|scope| scope.has_day(day))
            {
                if scope.merchants.is_empty() {
                    merchants.clear();
                }
                for id in &scope.merchants {
                    merchants.remove(id);
                }
            }
            owed.extend(merchants.into_iter().map(|id| (day, id.clone())));
        }
        owed.retain(|ask| !waiting.contains(ask));
        Ok(owed)
    }
}

/// Imported one by one, each of a day's archives would replace the one before.
fn as_one_file(mut files: Vec<NamedTempFile>) -> Result<NamedTempFile> {
    if files.len() == 1 {
        return Ok(files.remove(0));
    }
    let mut whole = NamedTempFile::new().map_err(disk)?;
    if files.is_empty() {
        whole.write_all(NO_ROWS.as_bytes()).map_err(disk)?;
        return Ok(whole);
    }
    let merge = || {
        let mut archive = ZipWriter::new(whole);
        for file in files {
            archive.merge_archive(ZipArchive::new(file)?)?;
        }
        archive.finish()
    };
    merge().map_err(|error| {
        Error::invalid(
            "file",
            format!("is in parts that cannot be joined: {error}"),
        )
    })
}

#[cfg(test)]
mod tests {
    use zip::write::SimpleFileOptions;

    use super::*;
    use crate::statements::read::{Account, read};

    #[test]
    fn a_days_archives_are_read_as_one_statement() {
        let part = |number| {
            let mut archive = ZipWriter::new(NamedTempFile::new().unwrap());
            archive
                .start_file(format!("{number}.csv"), SimpleFileOptions::default())
                .unwrap();
            writeln!(archive, "{NO_ROWS}payment,P{number},1.00,CNY").unwrap();
            archive.finish().unwrap()
        };
        let whole = as_one_file(vec![part(1), part(2)]).unwrap();
        let account = Account {
            zone: ZONE,
            merchants: Default::default(),
        };
        let go_on = |_: &crate::statements::read::Row| std::ops::ControlFlow::Continue(());
        assert_eq!(
            read(whole.path(), &account, &Default::default(), go_on)
                .unwrap()
                .rows,
            2
        );
    }
}
