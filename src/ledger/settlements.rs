//! A channel's settlement records, asked of it live.

use chrono::Utc;
use counterfoil_aggregates::TenantId;
use counterfoil_aggregates::channel::Channel;

use super::{Ledger, channels};
use crate::channels::settlements::{self, Payee, SettlementFilter, Settlements};
use crate::{Error, Result};

impl Ledger {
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
        let mut offering = Vec::new();
        for channel in candidates.iter().filter(|channel| !channel.is_external()) {
            let account = self.account(tenant, &channel.config).await?;
            if account.adapter.books().is_some() {
                offering.push(account);
            }
        }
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
