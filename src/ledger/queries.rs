//! Reading. One object is replayed from its events; lists and search come from the read models.

use counterfoil_aggregates::access::Permission;
use counterfoil_aggregates::payment::{Payment, PaymentStatus};
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::transfer::TransferStatus;
use counterfoil_aggregates::{StreamId, TenantId};
use counterfoil_projections::list::{self, Filter, Page};
use counterfoil_projections::payment::PaymentRow;
use counterfoil_projections::read_models::ReadModel;
use counterfoil_projections::refund::RefundRow;
use counterfoil_projections::search::{self, Hit};
use counterfoil_projections::slots::{self, Schedule};
use counterfoil_projections::timeline::{self, Entry};
use counterfoil_projections::{Stream, Streamed, Tracked, directory, stream};
use serde::Deserialize;
use utoipa::IntoParams;

use super::input::{Cursor, Limit, Moment, Name};
use super::views::{PaymentView, RefundView};
use super::{Caller, Ledger};
use crate::store::timely;
use crate::{Error, Result};

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    #[param(inline)]
    pub limit: Option<Limit>,
    #[param(inline)]
    pub cursor: Option<Cursor>,
}

impl Paging {
    pub fn cursor(&self) -> Option<i64> {
        self.cursor.as_deref().copied()
    }

    pub fn limit(&self) -> usize {
        Limit::or_default(self.limit)
    }
}

macro_rules! object_filter {
    ($name:ident, $status:ident) => {
        #[derive(Clone, Debug, Default, Deserialize, IntoParams)]
        #[serde(deny_unknown_fields)]
        #[into_params(parameter_in = Query)]
        pub struct $name {
            pub status: Option<$status>,
            pub channel: Option<Name>,
            pub order_no: Option<Name>,
            pub payment_no: Option<Name>,
            /// Created at or after this.
            pub from: Option<Moment>,
            /// Created before this.
            pub to: Option<Moment>,
        }

        impl $name {
            pub fn filter(&self) -> Filter {
                Filter::default()
                    .with("status", self.status)
                    .with("channel", self.channel.as_ref())
                    .with("order_no", self.order_no.as_ref())
                    .with("payment_no", self.payment_no.as_ref())
                    .created(self.from.as_deref().copied(), self.to.as_deref().copied())
            }
        }
    };
}
object_filter!(PaymentFilter, PaymentStatus);
object_filter!(RefundFilter, TransferStatus);

impl Ledger {
    /// A stream of whatever type, if it exists.
    pub async fn stream(&self, tenant: TenantId, id: StreamId) -> Result<Option<Stream>> {
        timely(async {
            Ok(
                stream::load(&mut *self.store.pool().acquire().await?, tenant, &[id])
                    .await?
                    .pop()
                    .transpose()?,
            )
        })
        .await
    }

    pub async fn find<A: Streamed>(
        &self,
        tenant: TenantId,
        id: StreamId,
    ) -> Result<Option<Tracked<A>>> {
        Ok(self
            .stream(tenant, id)
            .await?
            .and_then(|stream| stream.tracked()))
    }

    /// By its number or name.
    pub async fn get<A: Streamed>(&self, tenant: TenantId, key: &str) -> Result<Tracked<A>> {
        self.find(tenant, tenant.stream::<A>(key))
            .await?
            .ok_or(Error::not_found(A::TYPE))
    }

    /// Every channel, key or user.
    pub async fn all<A: Streamed>(&self, tenant: TenantId) -> Result<Vec<Tracked<A>>> {
        timely(async {
            Ok(directory::all(&mut *self.store.pool().acquire().await?, tenant).await?)
        })
        .await
    }

    /// Only their names, which needs no replay.
    pub async fn names<A: Streamed>(&self, tenant: TenantId) -> Result<Vec<String>> {
        timely(async {
            Ok(directory::names::<A>(&mut *self.store.pool().acquire().await?, tenant).await?)
        })
        .await
    }

    pub async fn payment(&self, tenant: TenantId, payment_no: &str) -> Result<PaymentView> {
        self.show_payment(tenant, self.get(tenant, payment_no).await?)
            .await
    }

    pub async fn refund(&self, tenant: TenantId, refund_no: &str) -> Result<RefundView> {
        Ok(self.get::<Refund>(tenant, refund_no).await?.into())
    }

    pub async fn list<R: ReadModel>(
        &self,
        tenant: TenantId,
        filter: &Filter,
        cursor: Option<i64>,
        limit: usize,
    ) -> Result<Page<R>> {
        timely(async { Ok(list::list(self.store.pool(), tenant, filter, cursor, limit).await?) })
            .await
    }

    pub async fn payments(
        &self,
        tenant: TenantId,
        filter: &PaymentFilter,
        paging: &Paging,
    ) -> Result<Page<PaymentView>> {
        let page = self
            .scheduled(tenant, &filter.filter(), paging, |row: &PaymentRow| {
                tenant.stream::<Payment>(&row.payment_no)
            })
            .await?;
        Ok(page.map(|(row, schedule)| PaymentView {
            row,
            schedule,
            checkout: None,
        }))
    }

    pub async fn refunds(
        &self,
        tenant: TenantId,
        filter: &RefundFilter,
        paging: &Paging,
    ) -> Result<Page<RefundView>> {
        let page = self
            .scheduled(tenant, &filter.filter(), paging, |row: &RefundRow| {
                tenant.stream::<Refund>(&row.refund_no)
            })
            .await?;
        Ok(page.map(|(row, schedule)| RefundView { row, schedule }))
    }

    async fn scheduled<R: ReadModel>(
        &self,
        tenant: TenantId,
        filter: &Filter,
        paging: &Paging,
        id: impl Fn(&R) -> StreamId,
    ) -> Result<Page<(R, Schedule)>> {
        let page = self
            .list::<R>(tenant, filter, paging.cursor(), paging.limit())
            .await?;
        let ids = page.data.iter().map(|row| id(row).0).collect();
        let mut slots = timely(async {
            Ok(slots::find(&mut *self.store.pool().acquire().await?, tenant, ids).await?)
        })
        .await?;
        Ok(page.map(|row| {
            let slot = slots.remove(&id(&row)).unwrap_or_default();
            (row, slot.into())
        }))
    }

    pub async fn search(&self, caller: &Caller, text: &str, paging: &Paging) -> Result<Page<Hit>> {
        let with_issues = caller.role.may(Permission::ReadIssues);
        timely(async {
            Ok(search::search(
                self.store.pool(),
                caller.tenant,
                text,
                with_issues,
                paging.cursor(),
                paging.limit(),
            )
            .await?)
        })
        .await
    }

    pub async fn payment_timeline(&self, tenant: TenantId, payment_no: &str) -> Result<Vec<Entry>> {
        let payment = self.get::<Payment>(tenant, payment_no).await?;
        timely(async { Ok(timeline::of_payment(self.store.pool(), tenant, &payment).await?) }).await
    }

    /// A refund's story is its payment's: what happened to its siblings decides what it could do.
    pub async fn refund_timeline(&self, tenant: TenantId, refund_no: &str) -> Result<Vec<Entry>> {
        self.payment_timeline(
            tenant,
            &self
                .get::<Refund>(tenant, refund_no)
                .await?
                .terms
                .payment_no,
        )
        .await
    }

    pub async fn issue_timeline(&self, tenant: TenantId, id: &str) -> Result<Vec<Entry>> {
        let id = self.issue(tenant, id).await?.id;
        timely(async { Ok(timeline::of_issue(self.store.pool(), tenant, id).await?) }).await
    }
}
