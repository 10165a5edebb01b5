//! What follows the restore of a backup: the log may have lost its tail, so nothing new is sent.

use counterfoil_aggregates::channel::{Channel, ChannelCommand};
use counterfoil_aggregates::tenant::{TENANT_KEY, Tenant, TenantCommand};
use counterfoil_aggregates::{StreamId, TenantId};
use serde::Serialize;

use crate::Result;
use crate::ledger::{Caller, Ledger};
use crate::store::{Stop, Unit};

#[derive(Clone, Debug, Serialize)]
pub struct Restored {
    /// Of the last event that the backup held.
    pub kept: i64,
    pub paused: Vec<String>,
    /// Someone had their own reason to pause these.
    pub already_paused: Vec<String>,
}

fn record(unit: &mut Unit, channels: &[StreamId]) -> Result<Restored, Stop> {
    let tenant = unit.id::<Tenant>(TENANT_KEY);
    unit.need(channels.iter().copied().chain([tenant]))?;
    let mut restored = Restored {
        kept: unit.position(),
        paused: Vec::new(),
        already_paused: Vec::new(),
    };
    unit.record::<Tenant>(tenant, TenantCommand::NoteRestore)?;
    for id in channels {
        let channel = unit.get::<Channel>(*id)?;
        let list = match channel.paused {
            true => &mut restored.already_paused,
            false => &mut restored.paused,
        };
        list.push(channel.config.name.clone());
        unit.record::<Channel>(*id, ChannelCommand::SetPaused(true))?;
    }
    Ok(restored)
}

impl Ledger {
    pub async fn restored(&self, tenant: TenantId) -> Result<Restored> {
        let channels = self.all::<Channel>(tenant).await?;
        let channels: Vec<StreamId> = channels.iter().map(|channel| channel.id).collect();
        let caller = Caller::command_line(tenant);
        self.submit(&caller, move |unit| record(unit, &channels))
            .await
    }
}
