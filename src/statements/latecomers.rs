//! Successes that are dated before a file's days, and were recorded since those began.
//!
//! Their own day's statement may have been matched without them, and nothing else would look again.

use counterfoil_aggregates::statement::Scope;
use sqlx::PgConnection;

use super::calendar::start_of;
use super::imports;
use super::matching::{Matching, TENANT_ROWS, moved};
use crate::Result;

impl Matching<'_> {
    pub(super) async fn check_latecomers(&self, connection: &mut PgConnection) -> Result<()> {
        let start = start_of(self.scope.day, self.zone).timestamp();
        // The first condition is that of the indexes, which so hold few rows.
        let late = moved(|recorded_at| {
            format!(
                "{recorded_at} - occurred_at > interval '1 minute'
                 AND {recorded_at} >= to_timestamp({start}) AND occurred_at < to_timestamp({start})"
            )
        });
        let days = self
            .days_moved(connection, &format!("({late}) late"))
            .await?;
        if days.is_empty() {
            return Ok(());
        }
        let on_the_day =
            format!("SELECT * FROM ({late}) late WHERE moved_at >= ($6)[1] AND moved_at < ($6)[2]");
        for day in days {
            let channel = &self.scope.channel;
            let files = imports::between(&mut *connection, self.tenant, channel, day, day).await?;
            let ids = Vec::from_iter(files.iter().map(|file| file.id));
            for file in imports::in_force(&files, day).into_iter().rev() {
                let scope = &Scope {
                    day,
                    through: day,
                    ..file.import.scope.clone()
                };
                let earlier = Matching {
                    scope,
                    id: file.id,
                    ..*self
                };
                earlier
                    .insert_unlisted(connection, &on_the_day, &ids)
                    .await?;
            }
        }
        let queue = format!(
            "INSERT INTO statement_review (tenant_id, channel, business_no)
             SELECT $1, $2, business_no FROM statement_row
             WHERE {TENANT_ROWS} AND channel = $2 AND odd AND business_no IN (SELECT business_no FROM ({late}) late)
             ON CONFLICT DO NOTHING"
        );
        self.query(&queue, self.id).execute(connection).await?;
        Ok(())
    }
}
