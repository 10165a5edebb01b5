//! Importing one file, from its first byte to its event.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use chrono::{NaiveDate, TimeDelta};
use chrono_tz::Tz;
use counterfoil_aggregates::TenantId;
use counterfoil_aggregates::channel::Channel;
use counterfoil_aggregates::issue::IssueType;
use counterfoil_aggregates::statement::{Import, Scope, StatementDay};
use counterfoil_projections::log::position_before;
use counterfoil_projections::table::Statement;
use serde::{Deserialize, Serialize};
use sqlx::{Executor, PgConnection};
use tokio::sync::Semaphore;
use utoipa::{IntoParams, ToSchema};

use super::calendar::{self, start_of};
use super::imports::{self, Filed, ID_SPAN};
use super::matching::{self, Matching};
use super::read::{Account, Days};
use super::review::Review;
use super::rows::{self, Outcome, StatementRow};
use super::turn::{self, Turn};
use super::{scope, staging};
use crate::ledger::input::Name;
use crate::ledger::{Caller, Ledger};
use crate::store::timely;
use crate::{Error, Result};

/// Imports that one node runs at once. Each holds two connections.
const MAX_RUNNING: usize = 4;
const MAX_UNMATCHED_SHOWN: usize = 100;

static RUNNING: Semaphore = Semaphore::const_new(MAX_RUNNING);

#[derive(Clone, Debug, Default, Deserialize, IntoParams, clap::Args)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ImportRequest {
    /// The statement's day, in the channel's time zone, where the file does not say.
    #[arg(long, env = "COUNTERFOIL_DAY")]
    pub day: Option<NaiveDate>,
    /// The last day, if the file covers several.
    #[arg(long, env = "COUNTERFOIL_THROUGH")]
    pub through: Option<NaiveDate>,
    /// The one merchant whose statement this is, where the file does not say.
    #[arg(long, env = "COUNTERFOIL_MERCHANT_ID")]
    pub merchant_id: Option<Name>,
    /// Show what would be found, and change nothing.
    #[arg(long, env = "COUNTERFOIL_DRY_RUN")]
    #[serde(default)]
    #[param(required = false)]
    pub dry_run: bool,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = StatementImported)]
pub struct Imported {
    #[serde(flatten)]
    pub import: Import,
    pub dry_run: bool,
    /// This very file was in force already, so nothing changed.
    pub repeated: bool,
    /// The first hundred unmatched rows.
    pub unmatched: Vec<StatementRow>,
}

/// For another task to display.
#[derive(Debug, Default)]
pub struct Progress {
    /// It rises to the file's size.
    pub bytes_read: AtomicU64,
    /// Numbers that need a closer look, once the bulk is matched.
    pub in_doubt: AtomicU64,
    pub reviewed: AtomicU64,
}

struct Importing {
    ledger: Ledger,
    caller: Caller,
    channel: Arc<Channel>,
    zone: Tz,
    asked: ImportRequest,
    progress: Arc<Progress>,
}

impl Ledger {
    /// `file` is dropped when the import ends. A caller who stops waiting cancels nothing.
    pub async fn import_statement(
        &self,
        caller: &Caller,
        channel: &str,
        file: impl AsRef<Path> + Send + 'static,
        asked: ImportRequest,
        progress: Arc<Progress>,
    ) -> Result<Imported> {
        let channel = self.get::<Channel>(caller.tenant, channel).await?.state;
        let importing = Importing {
            ledger: self.clone(),
            caller: caller.clone(),
            zone: calendar::zone(&channel)?,
            channel,
            asked,
            progress,
        };
        let stopping = self.stopping.clone();
        let task = self.tasks.spawn(async move {
            let path = file.as_ref().to_owned();
            let outcome = stopping.run_until_cancelled(importing.in_turn(path)).await;
            drop(file);
            outcome.unwrap_or_else(|| Err(Error::Unavailable("this node is stopping".to_owned())))
        });
        task.await?
    }
}

impl Importing {
    async fn in_turn(&self, path: PathBuf) -> Result<Imported> {
        let account = self.account()?;
        let _running = RUNNING.acquire().await;
        let turn = Turn::wait(
            &self.ledger.store,
            self.caller.tenant,
            &self.channel.config.name,
        )
        .await?;
        turn.during(self.run(path, account)).await
    }

    fn account(&self) -> Result<Account> {
        let mut merchants: BTreeSet<String> = self.channel.merchants.keys().cloned().collect();
        if let Some(id) = &self.asked.merchant_id {
            if !merchants.contains(id.as_str()) {
                return Err(Error::invalid(
                    "merchant_id",
                    "is not one of this channel's merchants",
                ));
            }
            merchants = BTreeSet::from([id.to_string()]);
        }
        Ok(Account {
            zone: self.zone,
            merchants,
        })
    }

    /// Returning drops the connection, which rolls back whatever was not committed.
    async fn run(&self, path: PathBuf, account: Account) -> Result<Imported> {
        let (tenant, dry_run) = (self.caller.tenant, self.asked.dry_run);
        let connection = &mut turn::bulk_connection(&self.ledger.store, tenant).await?;
        connection
            .execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
            .await?;
        let staged =
            staging::stage(connection, tenant, path, account, self.progress.clone()).await?;
        let scope = scope::of(&self.channel, &self.asked, &staged)?;
        let import = Import {
            scope,
            sha256: staged.sha256,
            format: staged.summary.format,
            rows: staged.summary.rows,
            matched: 0,
            findings: BTreeMap::new(),
            totals: staged.summary.totals,
            skipped: staged.summary.skipped,
        };
        if let Some(filed) = in_force_already(connection, tenant, &import).await? {
            return self.reply(connection, filed, true).await;
        }
        let mut filed = self.swap_in(connection, import).await?;
        if !dry_run {
            connection.execute("COMMIT").await?;
        }
        let review = Review {
            ledger: &self.ledger,
            caller: &self.caller,
            channel: &self.channel.config.name,
            zone: self.zone,
            dry_run,
            progress: &self.progress,
        };
        review.run(connection).await?;
        count_findings(connection, tenant, &mut filed).await?;
        if !dry_run {
            self.record(filed.clone()).await?;
        }
        self.reply(connection, filed, false).await
    }

    async fn swap_in(&self, connection: &mut PgConnection, import: Import) -> Result<Filed> {
        let (tenant, scope) = (self.caller.tenant, &import.scope);
        matching::check_read_models(connection, tenant, self.positions(scope).await?).await?;
        let id = sqlx::query_scalar("SELECT nextval('statement_import_id')");
        let matching = Matching {
            tenant,
            scope,
            zone: self.zone,
            id: id.fetch_one(&mut *connection).await?,
            merchant_id: self.asked.merchant_id.as_ref().map(|id| id.as_str()),
            has_every_merchant: scope.merchants.is_empty()
                || scope.merchants.len() == self.channel.merchants.len(),
        };
        matching.run(connection).await?;
        let filed = Filed {
            id: matching.id,
            imported_at: None,
            import,
        };
        let mut statement = Statement::new(tenant);
        statement.insert(&[filed.row()]);
        statement.execute(connection).await?;
        Ok(filed)
    }

    /// The stretch of the log that was recorded on these days.
    async fn positions(&self, scope: &Scope) -> Result<(i64, i64)> {
        let pool = self.ledger.store.pool();
        let before = |day| position_before(pool, self.caller.tenant, start_of(day, self.zone));
        timely(async {
            Ok((
                before(scope.day).await?,
                before(scope.through + TimeDelta::days(1)).await?,
            ))
        })
        .await
    }

    async fn record(&self, filed: Filed) -> Result<()> {
        let id = self
            .caller
            .tenant
            .stream::<StatementDay>(&StatementDay::key(&filed.import.scope));
        self.ledger
            .submit(&self.caller, move |unit| {
                unit.record::<StatementDay>(id, filed.import.clone())?;
                let mut row = filed.row();
                row.imported_at = Some(unit.now);
                unit.keep(row);
                Ok(())
            })
            .await
    }

    async fn reply(
        &self,
        connection: &mut PgConnection,
        filed: Filed,
        repeated: bool,
    ) -> Result<Imported> {
        let selection = rows::Selection {
            tenant: self.caller.tenant,
            day: None,
            outcome: Some(Outcome::Unmatched),
        };
        Ok(Imported {
            unmatched: selection
                .of(connection, &filed, 0, MAX_UNMATCHED_SHOWN)
                .await?,
            import: filed.import,
            dry_run: self.asked.dry_run,
            repeated,
        })
    }
}

/// The finished import of this very file, if nothing has replaced any of it since.
async fn in_force_already(
    connection: &mut PgConnection,
    tenant: TenantId,
    import: &Import,
) -> Result<Option<Filed>> {
    let scope = &import.scope;
    let days = sqlx::query_as(
        "SELECT min(day), max(through) FROM statement_import WHERE tenant_id = $1 AND channel = $2 AND sha256 = $3",
    );
    let days = days
        .bind(tenant.0)
        .bind(&scope.channel)
        .bind(&import.sha256);
    let (first, last) = match days.fetch_one(&mut *connection).await? {
        // One file with no rows can stand for any number of days.
        (Some(_), _) if import.rows == 0 => (scope.day, scope.through),
        (Some(first), Some(last)) => (first, last),
        _ => return Ok(None),
    };
    let all = imports::between(connection, tenant, &scope.channel, first, last).await?;
    for (index, filed) in all.iter().enumerate() {
        let earlier = &filed.import.scope;
        if filed.import.sha256 != import.sha256
            || all[index + 1..]
                .iter()
                .any(|later| later.import.scope.overlaps(earlier))
        {
            continue;
        }
        if earlier == scope && filed.imported_at.is_some() {
            return Ok(Some(filed.clone()));
        }
        // Each of its rows would be a duplicate.
        if import.rows > 0 && !earlier.overlaps(scope) {
            let days = scope::span(Days {
                first: earlier.day,
                last: earlier.through,
            });
            let problem = format!(
                "is already imported for {days}; if that was a mistake, first import the right file there"
            );
            return Err(Error::invalid("file", problem));
        }
    }
    Ok(None)
}

async fn count_findings(
    connection: &mut PgConnection,
    tenant: TenantId,
    filed: &mut Filed,
) -> Result<()> {
    let counts = sqlx::query_as(
        "WITH unmatched AS (
            SELECT line, kind, business_no, findings FROM statement_row
            WHERE tenant_id = $1 AND id > $2 AND id < $3 AND findings IS NOT NULL
         )
         SELECT NULL, count(line) FROM unmatched
         UNION ALL
         SELECT type, count(DISTINCT (kind, business_no)) FROM unmatched, jsonb_array_elements_text(findings) type GROUP BY type",
    );
    let counts = counts
        .bind(tenant.0)
        .bind(filed.id)
        .bind(filed.id + ID_SPAN);
    let counts: Vec<(Option<String>, i64)> = counts.fetch_all(connection).await?;
    let import = &mut filed.import;
    for (kind, count) in counts {
        match kind {
            None => import.matched = import.rows - count as u64,
            Some(kind) => import
                .findings
                .extend(kind.parse::<IssueType>().map(|kind| (kind, count as u64))),
        }
    }
    Ok(())
}
