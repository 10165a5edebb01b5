//! A payment, refund or issue as it stood at a position or a time.

use counterfoil_aggregates::{StreamId, TenantId};
use counterfoil_projections::{Stream, Streamed, Tracked, log};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::ledger::Ledger;
use crate::ledger::input::{AsOf, Point};
use crate::store::timely;
use crate::{Error, Result};

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct When {
    #[param(inline)]
    pub as_of: Option<AsOf>,
}

impl Ledger {
    /// Not found, if it did not exist yet. The schedule has no history, so its slot is empty.
    pub async fn as_of<A: Streamed>(
        &self,
        tenant: TenantId,
        id: StreamId,
        point: Point,
    ) -> Result<Tracked<A>> {
        let events =
            timely(async { Ok(log::of_streams(self.store.pool(), tenant, &[id]).await?) }).await?;
        let mut past = events.iter().take_while(|event| match point {
            Point::Position(position) => event.position <= position,
            Point::Time(time) => event.recorded_at <= time,
        });
        let first = past.next().ok_or(Error::not_found(A::TYPE))?;
        let mut stream = Stream::begin(&first.envelope())?;
        past.try_for_each(|event| stream.apply(&event.envelope()))?;
        stream.tracked().ok_or(Error::not_found(A::TYPE))
    }
}
