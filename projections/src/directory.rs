//! The names of the few small kinds of stream that are listed whole, such as channels.

use counterfoil_aggregates::{StreamId, TenantId};
use sqlx::PgConnection;

use crate::table::{Statement, Working};
use crate::{ReadError, Streamed, Tracked, stream, table};

table! {
    "directory", key "aggregate_type, name";
    pub struct Listing {
        pub aggregate_type: String,
        pub name: String,
    }
}

impl Listing {
    pub fn of<A: Streamed>(name: &str) -> Self {
        Self {
            aggregate_type: A::TYPE.to_owned(),
            name: name.to_owned(),
        }
    }
}

impl Working for Listing {
    fn write(rows: Vec<Self>, statement: &mut Statement) {
        statement.insert_with(&rows, || "ON CONFLICT DO NOTHING".to_owned());
    }
}

pub async fn names<A: Streamed>(
    connection: &mut PgConnection,
    tenant: TenantId,
) -> sqlx::Result<Vec<String>> {
    let query = sqlx::query_scalar(
        "SELECT name FROM directory WHERE tenant_id = $1 AND aggregate_type = $2 ORDER BY name",
    );
    query
        .bind(tenant.0)
        .bind(A::TYPE)
        .fetch_all(connection)
        .await
}

/// Every listed stream of a type, by name.
pub async fn all<A: Streamed>(
    connection: &mut PgConnection,
    tenant: TenantId,
) -> Result<Vec<Tracked<A>>, ReadError> {
    let names = names::<A>(connection, tenant).await?;
    let ids: Vec<StreamId> = names.iter().map(|name| tenant.stream::<A>(name)).collect();
    let mut listed = Vec::with_capacity(ids.len());
    for stream in stream::load(connection, tenant, &ids).await? {
        listed.extend(stream?.tracked());
    }
    Ok(listed)
}
