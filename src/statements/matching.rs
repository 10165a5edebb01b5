//! The bulk half of matching, all in one snapshot: swap in a file's rows, and queue the numbers in doubt.
//!
//! Almost every row agrees with a payment of the same day and needs no more. The rest are `odd`, and are
//! indexed by number, so that a review finds all that any file says of that number.

use std::collections::BTreeSet;

use chrono::{DateTime, NaiveDate};
use chrono_tz::Tz;
use counterfoil_aggregates::statement::{Coverage, Scope};
use counterfoil_aggregates::{Refusal, TenantId, Timestamp};
use sqlx::postgres::PgArguments;
use sqlx::query::Query;
use sqlx::{PgConnection, Postgres, Row};

use super::calendar::{day_of, start_of};
use super::imports::{self, ID_SPAN};
use super::read::Kind;
use crate::Result;

/// How many events are looked up in the read models, over the whole log and again over the file's days.
const PROBES: i64 = 4000;

/// What every statement below may use: `$1` to `$9`.
pub(super) struct Matching<'a> {
    pub tenant: TenantId,
    pub scope: &'a Scope,
    pub zone: Tz,
    /// The import's, which its rows' ids follow.
    pub id: i64,
    /// The merchant of every row, if the caller named one.
    pub merchant_id: Option<&'a str>,
    /// The file leaves out none of the channel's merchants.
    pub has_every_merchant: bool,
}

pub(super) const TENANT_ROWS: &str = "statement_row.tenant_id = $1";
const IMPORT_ROWS: &str =
    "statement_row.tenant_id = $1 AND statement_row.id > $3 AND statement_row.id < $4";
const IN_SCOPE: &str =
    "kind = ANY($7) AND (cardinality($8) = 0 OR merchant_id IS NULL OR merchant_id = ANY($8))";

/// An emptied or half-rebuilt read model lacks long runs of the log, which evenly spread probes cannot miss.
const READ_MODELS_LAG: &str = "
    WITH head AS (SELECT position FROM tenant_head WHERE tenant_id = $1),
    probes AS (
        SELECT generate_series(position, 1, -(position / $4 + 1)) AS position FROM head
        UNION SELECT generate_series($2, $3, ($3 - $2) / $4 + 1)
    )
    SELECT EXISTS (
        SELECT FROM probes,
        LATERAL (
            SELECT aggregate_id, aggregate_type, sequence FROM events
            WHERE tenant_id = $1 AND position = probes.position LIMIT 1
        ) probed,
        LATERAL (
            SELECT position FROM events
            WHERE aggregate_id = probed.aggregate_id AND tenant_id = $1 ORDER BY aggregate_type, sequence LIMIT 1
        ) begun
        WHERE probed.sequence > CASE probed.aggregate_type
            WHEN 'payment' THEN coalesce(
                (SELECT version FROM payment_transaction WHERE tenant_id = $1 AND position = begun.position LIMIT 1), 0)
            WHEN 'refund' THEN coalesce(
                (SELECT version FROM order_refund WHERE tenant_id = $1 AND position = begun.position LIMIT 1), 0)
        END
    )";

/// Refuses to go on if the read models cannot be trusted to find what the log has. `near` is a span of positions.
pub(super) async fn check_read_models(
    connection: &mut PgConnection,
    tenant: TenantId,
    near: (i64, i64),
) -> Result<()> {
    let probe = sqlx::query_scalar(READ_MODELS_LAG).bind(tenant.0);
    let probe = probe.bind(near.0).bind(near.1).bind(PROBES);
    match probe.fetch_one(connection).await? {
        true => Err(Refusal::ReadModelsIncomplete.into()),
        false => Ok(()),
    }
}

/// The channel's payments or refunds that meet a condition, in the same columns.
/// The channel is hidden from the planner, which could take its index for a narrow one.
fn objects(kind: Kind, condition: &str) -> String {
    let source = match kind {
        Kind::Payment => {
            "payment_no AS business_no, coalesce(occurred_at, paid_at) AS moved_at,
             paid_amount AS amount, paid_currency AS currency FROM payment_transaction"
        }
        Kind::Refund => {
            "refund_no AS business_no,
             CASE WHEN status = 'SUCCEEDED' AND NOT reversed THEN coalesce(occurred_at, concluded_at) END AS moved_at,
             refunded_amount AS amount, currency FROM order_refund"
        }
    };
    format!(
        "SELECT '{kind}'::text COLLATE \"C\" AS kind, position, trace_no, merchant_id, fee, {source}
         WHERE tenant_id = $1 AND channel || '' = $2 AND {condition}"
    )
}

/// Whatever moved money and meets a condition, which is given the column of when that was recorded.
pub(super) fn moved(condition: impl Fn(&str) -> String) -> String {
    let payments = objects(Kind::Payment, &condition("paid_at"));
    let refunds = condition("concluded_at");
    let refunds = objects(
        Kind::Refund,
        &format!("status = 'SUCCEEDED' AND NOT reversed AND {refunds}"),
    );
    format!("{payments} UNION ALL {refunds}")
}

/// `$6` holds the starts of the file's days, and then their end.
fn moved_on_these_days() -> String {
    moved(|recorded_at| {
        let time = format!("coalesce(occurred_at, {recorded_at})");
        format!("{time} >= ($6)[1] AND {time} < ($6)[cardinality($6)]")
    })
}

/// One staged row's payment or refund, of whatever day: by trace number, then number, serial and reference.
fn looked_up() -> String {
    let traced = "position = (
        SELECT position FROM events
        WHERE aggregate_id = staged.trace_no AND tenant_id = $1 ORDER BY aggregate_type, sequence LIMIT 1)";
    let mut lookups = Vec::new();
    for (kind, number, references) in [
        (
            Kind::Payment,
            "payment_no",
            "search_terms IS NOT NULL AND search_terms",
        ),
        (
            Kind::Refund,
            "refund_no",
            r#""references" <> '[]' AND "references""#,
        ),
    ] {
        let mut ways = vec![
            ("number", traced.to_owned()),
            ("number", format!("{number} = staged.number")),
        ];
        for column in ["serial", "reference"] {
            ways.push((column, format!("channel_serial = staged.{column}")));
            ways.push((
                column,
                format!("{references} @> jsonb_build_array(staged.{column})"),
            ));
        }
        lookups.extend(ways.iter().map(|(column, way)| {
            let condition =
                format!("staged.kind = '{kind}' AND staged.{column} IS NOT NULL AND {way}");
            format!("({} OFFSET 0)", objects(kind, &condition))
        }));
    }
    format!("{} LIMIT 1", lookups.join(" UNION ALL "))
}

impl Matching<'_> {
    pub async fn run(&self, connection: &mut PgConnection) -> Result<()> {
        self.withdraw_replaced(connection).await?;
        self.insert_listed(connection).await?;
        self.insert_unlisted(connection, &moved_on_these_days(), &[self.id])
            .await?;
        self.mark_namesakes(connection).await?;
        self.mark_on_their_own_days(connection).await?;
        self.check_latecomers(connection).await?;
        let queue = format!(
            "INSERT INTO statement_review (tenant_id, channel, business_no)
             SELECT $1, $2, business_no FROM statement_row WHERE {TENANT_ROWS} AND channel = $2 AND odd
             GROUP BY business_no HAVING bool_or(id > $3) AND (count(*) > 1 OR NOT bool_and(agrees))
             ON CONFLICT DO NOTHING"
        );
        self.query(&queue, self.id).execute(connection).await?;
        Ok(())
    }

    async fn withdraw_replaced(&self, connection: &mut PgConnection) -> Result<()> {
        let Scope {
            channel,
            day,
            through,
            ..
        } = self.scope;
        // A row that is nobody's may be another merchant's, unless this file has it too.
        let is_ours = match self.has_every_merchant {
            true => "true",
            false => {
                "(merchant_id IS NOT NULL OR position IS NOT NULL OR (kind, business_no) IN (
                    SELECT kind, coalesce(number, serial, reference) FROM statement_staging WHERE tenant_id = $1))"
            }
        };
        let withdraw = format!(
            "WITH withdrawn AS (
                DELETE FROM statement_row
                WHERE {IMPORT_ROWS} AND day >= $5 AND day < $5 + cardinality($6) - 1 AND {IN_SCOPE} AND {is_ours}
                RETURNING business_no, odd
             )
             INSERT INTO statement_review (tenant_id, channel, business_no)
             SELECT $1, $2, business_no FROM withdrawn WHERE odd ON CONFLICT DO NOTHING"
        );
        for earlier in
            imports::between(&mut *connection, self.tenant, channel, *day, *through).await?
        {
            self.query(&withdraw, earlier.id)
                .execute(&mut *connection)
                .await?;
        }
        Ok(())
    }

    /// One hash join settles the rows of the day. Only those that it misses cost an index probe.
    async fn insert_listed(&self, connection: &mut PgConnection) -> Result<()> {
        let (moved, looked_up) = (moved_on_these_days(), looked_up());
        let insert = format!(
            "INSERT INTO statement_row (
                tenant_id, id, channel, line, occurred_at, kind, status, amount, currency, fee, fee_currency,
                number, serial, reference, payment_number, merchant_id, business_no, position, moved_at, day, agrees, odd)
             SELECT $1, $3 + ordinal, $2, line, to_timestamp(unix_time), kind, status, amount, currency, fee, fee_currency,
                number, serial, reference, payment_number, coalesce($9, merchant_id, our_merchant_id),
                coalesce(business_no, number, serial, reference), position, moved_at, day, agrees,
                (agrees AND day = our_day AND (cardinality($8) = 0 OR our_merchant_id = ANY($8))) IS NOT TRUE
             FROM (
                SELECT *,
                    greatest($5, least($5 + cardinality($6) - 2, coalesce(DATE '1970-01-01' + unix_day, our_day, $5))) AS day,
                    CASE status
                        WHEN 'succeeded' THEN moved_at IS NOT NULL AND amount = our_amount AND currency = our_currency
                            AND (fee <> our_fee AND fee_currency = currency) IS NOT TRUE
                        WHEN 'failed' THEN position IS NOT NULL AND moved_at IS NULL
                        ELSE false
                    END AS agrees
                FROM (
                    SELECT staged.*,
                        coalesce(near.position, far.position) AS position,
                        coalesce(near.business_no, far.business_no) AS business_no,
                        coalesce(near.moved_at, far.moved_at) AS moved_at,
                        $5 + width_bucket(coalesce(near.moved_at, far.moved_at), $6) - 1 AS our_day,
                        coalesce(near.merchant_id, far.merchant_id) AS our_merchant_id,
                        coalesce(near.amount, far.amount) AS our_amount,
                        coalesce(near.currency, far.currency) AS our_currency,
                        coalesce(near.fee, far.fee) AS our_fee
                    FROM statement_staging staged
                    LEFT JOIN ({moved}) near ON near.trace_no = staged.trace_no AND near.kind = staged.kind
                    LEFT JOIN LATERAL (SELECT * FROM ({looked_up}) found WHERE near.position IS NULL OFFSET 0) far ON true
                    WHERE staged.tenant_id = $1
                ) paired
             ) compared"
        );
        self.query(&insert, self.id)
            .execute(&mut *connection)
            .await?;
        let unstage = sqlx::query("DELETE FROM statement_staging WHERE tenant_id = $1");
        unstage.bind(self.tenant.0).execute(connection).await?;
        Ok(())
    }

    /// Adds a row for each of `moved` that none of these imports has on its day.
    /// It is kept even if another day lists it, since that day's file may yet be replaced.
    pub(super) async fn insert_unlisted(
        &self,
        connection: &mut PgConnection,
        moved: &str,
        imports: &[i64],
    ) -> Result<()> {
        let spans = imports
            .iter()
            .map(|id| format!("(id > {id} AND id < {})", id + ID_SPAN));
        let spans = Vec::from_iter(spans).join(" OR ");
        let last = format!("SELECT coalesce(max(id), $3) FROM statement_row WHERE {IMPORT_ROWS}");
        let insert = format!(
            "INSERT INTO statement_row (
                tenant_id, id, channel, kind, amount, currency, merchant_id, business_no, position, moved_at, day, agrees, odd)
             SELECT $1, ({last}) + row_number() OVER (ORDER BY position), $2, kind, amount, currency, merchant_id,
                business_no, position, moved_at, day, false, true
             FROM (SELECT *, $5 + width_bucket(moved_at, $6) - 1 AS day FROM ({moved}) moved WHERE {IN_SCOPE}) ours
             WHERE NOT EXISTS (
                SELECT FROM statement_row WHERE {TENANT_ROWS} AND ({spans}) AND position = ours.position AND day = ours.day)"
        );
        self.query(&insert, self.id).execute(connection).await?;
        Ok(())
    }

    /// New rows become odd if they repeat each other, or share a number with an odd row of any file.
    async fn mark_namesakes(&self, connection: &mut PgConnection) -> Result<()> {
        let mark = format!(
            "UPDATE statement_row SET odd = true
             WHERE {IMPORT_ROWS} AND NOT odd AND business_no IN (
                SELECT business_no FROM statement_row WHERE {TENANT_ROWS} AND channel = $2 AND odd
                UNION ALL
                SELECT business_no FROM statement_row WHERE {IMPORT_ROWS} GROUP BY business_no, kind HAVING count(*) > 1)"
        );
        self.query(&mark, self.id).execute(connection).await?;
        Ok(())
    }

    /// What this file lists out of its day may be listed on its own day too.
    async fn mark_on_their_own_days(&self, connection: &mut PgConnection) -> Result<()> {
        let odd = format!(
            "statement_row WHERE {TENANT_ROWS} AND channel = $2 AND odd AND id > {}",
            self.id
        );
        let listed = format!("{odd} AND line IS NOT NULL AND moved_at IS NOT NULL");
        let days = self.days_moved(connection, &listed).await?;
        let (Some(first), Some(last)) = (days.first(), days.last()) else {
            return Ok(());
        };
        let mark = format!(
            "UPDATE statement_row SET odd = true WHERE {IMPORT_ROWS} AND NOT odd AND business_no IN (SELECT business_no FROM {odd})"
        );
        for other in imports::between(
            &mut *connection,
            self.tenant,
            &self.scope.channel,
            *first,
            *last,
        )
        .await?
        {
            if days.iter().any(|day| other.import.scope.has_day(*day)) {
                self.query(&mark, other.id)
                    .execute(&mut *connection)
                    .await?;
            }
        }
        Ok(())
    }

    /// The days of `moved_at` in these rows.
    pub(super) async fn days_moved(
        &self,
        connection: &mut PgConnection,
        rows: &str,
    ) -> Result<BTreeSet<NaiveDate>> {
        // Every zone's midnight falls on a quarter of an hour.
        const QUARTER_HOUR: i64 = 900;
        let quarters = format!(
            "SELECT DISTINCT floor(extract(epoch FROM moved_at) / {QUARTER_HOUR})::bigint FROM {rows}"
        );
        let mut days = BTreeSet::new();
        for row in self.query(&quarters, self.id).fetch_all(connection).await? {
            let time = DateTime::from_timestamp(row.try_get::<i64, _>(0)? * QUARTER_HOUR, 0);
            days.extend(time.map(|time| day_of(time, self.zone)));
        }
        Ok(days)
    }

    /// `$3` and `$4` bound the rows of the import `id`.
    pub(super) fn query<'q>(&'q self, sql: &'q str, id: i64) -> Query<'q, Postgres, PgArguments> {
        let scope = self.scope;
        let days = (scope.through - scope.day).num_days() as usize + 1;
        let bounds = scope.day.iter_days().take(days + 1);
        let bounds: Vec<Timestamp> = bounds.map(|day| start_of(day, self.zone)).collect();
        let kinds: Vec<&str> = [
            (Coverage::Payments, Kind::Payment),
            (Coverage::Refunds, Kind::Refund),
        ]
        .into_iter()
        .filter_map(|(coverage, kind)| scope.covers(coverage).then_some(kind.into()))
        .collect();
        sqlx::query(sql)
            .bind(self.tenant.0)
            .bind(&scope.channel)
            .bind(id)
            .bind(id + ID_SPAN)
            .bind(scope.day)
            .bind(bounds)
            .bind(kinds)
            .bind(Vec::from_iter(scope.merchants.iter().map(String::as_str)))
            .bind(self.merchant_id)
    }
}
