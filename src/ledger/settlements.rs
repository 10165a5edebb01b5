//! A channel's settlement records, asked of it live.

use std::sync::Arc;

use chrono::Utc;
use counterfoil_aggregates::TenantId;
use counterfoil_aggregates::channel::Channel;
use counterfoil_projections::Tracked;

use super::accounts::Account;
use super::{Ledger, channels};
use crate::channels::settlements::{self, Payee, SettlementFilter, Settlements};
use crate::{Error, Result};

impl Ledger {
    /// The names of the channels that have settlement records, and statements to fetch.
    pub async fn channels_with_books(&self, tenant: TenantId) -> Result<Vec<String>> {
        let offering = self.with_books(tenant, &self.all(tenant).await?).await?;
        Ok(offering.iter().map(|it| it.name.clone()).collect())
    }

    async fn with_books(
        &self,
        tenant: TenantId,
        candidates: &[Tracked<Channel>],
    ) -> Result<Vec<Arc<Account>>> {
        let mut offering = Vec::new();
        for channel in candidates.iter().filter(|channel| !channel.is_external()) {
            let account = self.account(tenant, &channel.config).await?;
            if account.adapter.books().is_some() {
                offering.push(account);
            }
        }
        Ok(offering)
    }

    pub async fn settlements(
        &self,
        tenant: TenantId,
        filter: &SettlementFilter,
    ) -> Result<Settlements> {
        let mut candidates = self.all::<Channel>(tenant).await?;
        if let Some(name) = &filter.channel {
            candidates.retain(|channel| channel.config.name == *name);
            candidates.first().ok_or_else(channels::unknown)?;
        }
        let offering = self.with_books(tenant, &candidates).await?;
        if offering.len() > 1 {
            return Err(Error::invalid(
                "channel",
                "is required, because several channels have settlement records",
            ));
        }
        let offered = offering
            .first()
            .and_then(|account| Some((account, account.adapter.books()?)));
        let (account, books) = offered.ok_or_else(|| {
            Error::invalid(
                "channel",
                "must name a channel that has settlement records, such as a Huifu one",
            )
        })?;
        let _place = account.admit()?;
        let merchants = self.merchants(tenant, &account.name).await?;
        let payees: Vec<_> = merchants
            .into_iter()
            .map(|merchant| Payee {
                id: merchant.merchant_id,
                name: merchant.name,
                phone: merchant.phone,
                kind: merchant.r#type,
                collecting: merchant.collecting,
            })
            .collect();
        Ok(settlements::list(books, &payees, filter, Utc::now()).await?)
    }
}
