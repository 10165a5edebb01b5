//! Tenants.

use counterfoil_aggregates::TenantId;
use counterfoil_aggregates::access::Role;
use counterfoil_aggregates::tenant::{TENANT_KEY, Tenant, TenantCommand};
use serde::Serialize;
use uuid::Uuid;

use super::input::Name;
use super::keys::{self, NewKey};
use super::{Caller, Ledger};
use crate::store::{Unit, timely};
use crate::{Error, Result};

#[derive(Serialize)]
pub struct NewTenant {
    pub tenant: String,
    pub tenant_id: TenantId,
    /// An admin key, shown only this once.
    pub api_key: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct TenantView {
    pub tenant: String,
    pub tenant_id: TenantId,
}

impl Ledger {
    pub async fn create_tenant(&self, name: &Name) -> Result<NewTenant> {
        let (tenant_id, tenant, key_id) = (
            TenantId(Uuid::new_v4()),
            name.to_string(),
            keys::new_key_id(),
        );
        let admin = NewKey {
            name: "admin".parse().expect("it is not blank"),
            role: Role::Admin,
            user: None,
        };
        let case = move |unit: &mut Unit| {
            unit.record::<Tenant>(
                unit.id::<Tenant>(TENANT_KEY),
                TenantCommand::Create {
                    name: tenant.clone(),
                },
            )?;
            Ok(NewTenant {
                tenant: tenant.clone(),
                tenant_id,
                api_key: keys::issue(unit, &key_id, &admin)?.api_key,
            })
        };
        self.store
            .found(
                tenant_id,
                name,
                Caller::command_line(tenant_id).origin,
                case,
            )
            .await
    }

    pub async fn tenants(&self) -> Result<Vec<TenantView>> {
        let query = sqlx::query_as("SELECT name, tenant_id FROM tenant ORDER BY name");
        let tenants: Vec<(String, Uuid)> =
            timely(async { Ok(query.fetch_all(self.store.pool()).await?) }).await?;
        Ok(tenants
            .into_iter()
            .map(|(tenant, id)| TenantView {
                tenant,
                tenant_id: TenantId(id),
            })
            .collect())
    }

    /// By its name or its id.
    pub async fn tenant(&self, name: &str) -> Result<TenantId> {
        let query = sqlx::query_scalar(
            "SELECT tenant_id FROM tenant WHERE name = $1 OR tenant_id = $2 ORDER BY name = $1 DESC",
        );
        let query = query.bind(name).bind(name.parse::<Uuid>().ok());
        let found = timely(async { Ok(query.fetch_optional(self.store.pool()).await?) }).await?;
        found.map(TenantId).ok_or(Error::not_found("tenant"))
    }
}
