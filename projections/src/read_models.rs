//! The three read models together: projecting streams into them, and comparing them with a replay.

use std::collections::HashMap;

use counterfoil_aggregates::TenantId;
use sqlx::{PgConnection, Row};

use crate::issue::IssueRow;
use crate::payment::PaymentRow;
use crate::refund::RefundRow;
use crate::table::{Statement, Table};
use crate::{State, Stream};

pub trait ReadModel: Table + PartialEq + Send + Unpin {
    fn key(&self) -> &str;
    /// Of its stream's first event.
    fn position(&self) -> i64;
}

#[derive(Default)]
pub struct Rows {
    pub payments: Vec<PaymentRow>,
    pub refunds: Vec<RefundRow>,
    pub issues: Vec<IssueRow>,
}

impl Rows {
    /// The one projection, for live writes and for every replay.
    pub fn project(&mut self, stream: &Stream) {
        match &stream.state {
            State::Payment(payment) => self.payments.push(PaymentRow::of(payment, stream.position)),
            State::Refund(refund) => self.refunds.push(RefundRow::of(refund, stream.position)),
            State::Issue(issue) => {
                self.issues
                    .push(IssueRow::of(issue, stream.id, stream.position))
            }
            _ => {}
        }
    }

    /// For streams that are new, and so can have no row.
    pub fn insert(&self, statement: &mut Statement) {
        statement.insert(&self.payments);
        statement.insert(&self.refunds);
        statement.insert(&self.issues);
    }

    pub fn upsert(&self, statement: &mut Statement) {
        statement.upsert(&self.payments);
        statement.upsert(&self.refunds);
        statement.upsert(&self.issues);
    }

    /// Compares these rows, which are all that belong in `after + 1 ..= until`, with the stored ones.
    pub async fn compare(
        self,
        connection: &mut PgConnection,
        tenant: TenantId,
        after: i64,
        until: i64,
    ) -> sqlx::Result<Differences> {
        Ok(Differences {
            payments: Difference::find(connection, tenant, after, until, self.payments).await?,
            refunds: Difference::find(connection, tenant, after, until, self.refunds).await?,
            issues: Difference::find(connection, tenant, after, until, self.issues).await?,
        })
    }
}

pub struct Difference<R> {
    /// The right rows, where the stored one is missing or differs.
    pub wrong: Vec<R>,
    /// The key and position of each stored row that no stream accounts for.
    pub orphans: Vec<(String, i64)>,
    /// No row at all was stored in the range.
    vacant: bool,
}

impl<R: ReadModel> Difference<R> {
    async fn find(
        connection: &mut PgConnection,
        tenant: TenantId,
        after: i64,
        until: i64,
        mut wrong: Vec<R>,
    ) -> sqlx::Result<Self> {
        let sql = format!(
            "SELECT {}, {}, position FROM {} WHERE tenant_id = $1 AND position > $2 AND position <= $3",
            R::select_list(),
            R::KEY,
            R::NAME
        );
        let rows = sqlx::query(&sql)
            .bind(tenant.0)
            .bind(after)
            .bind(until)
            .fetch_all(connection)
            .await?;
        let (key, position) = (R::COLUMNS.len(), R::COLUMNS.len() + 1);
        let mut stored = HashMap::with_capacity(rows.len());
        for row in &rows {
            stored.insert(row.try_get::<&str, _>(key)?, row);
        }
        // A row that does not even decode is simply wrong.
        wrong.retain(|right| {
            stored
                .remove(right.key())
                .is_none_or(|row| R::read(row).ok().as_ref() != Some(right))
        });
        let orphans = stored
            .into_iter()
            .map(|(key, row)| Ok((key.to_owned(), row.try_get(position)?)));
        Ok(Self {
            wrong,
            orphans: orphans.collect::<sqlx::Result<_>>()?,
            vacant: rows.is_empty(),
        })
    }

    fn repair(&self, statement: &mut Statement, spared: &[i64], hopeful: bool) -> usize {
        let orphans = self
            .orphans
            .iter()
            .filter(|(_, position)| !spared.contains(position));
        let orphans: Vec<&str> = orphans.map(|(key, _)| key.as_str()).collect();
        if hopeful && self.vacant {
            statement.insert(&self.wrong);
        } else {
            statement.upsert(&self.wrong);
        }
        statement.delete::<R, _>(&orphans);
        self.wrong.len() + orphans.len()
    }
}

pub struct Differences {
    pub payments: Difference<PaymentRow>,
    pub refunds: Difference<RefundRow>,
    pub issues: Difference<IssueRow>,
}

impl Differences {
    /// Returns how many rows it changes. Rows at `spared` positions stay, since their streams are unreadable.
    /// If `hopeful`, an empty range is filled by plain inserts. They are quicker, and fail if a row strayed from it.
    pub fn repair(&self, statement: &mut Statement, spared: &[i64], hopeful: bool) -> usize {
        self.payments.repair(statement, spared, hopeful)
            + self.refunds.repair(statement, spared, hopeful)
            + self.issues.repair(statement, spared, hopeful)
    }
}
