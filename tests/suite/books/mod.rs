//! The reports and the journal.

mod figures;
mod journal;
mod shop;
mod summary;

use std::time::Duration;

use counterfoil::ledger::Ledger;
use counterfoil::outbound::Outbound;
use counterfoil::store::Store;
use counterfoil_aggregates::{TenantId, Timings};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::service::*;

const DAILY: &str =
    "day channel merchant_id currency payments paid refunds refunded fees net stranded mismatched";
const BALANCES: &str = "channel merchant_id currency at_channel held_for_confirmation over_refunded \
    fees owed_to_merchant refunds_in_flight stranded mismatched";

/// Each row as its values of these fields, which makes expected figures read as a table.
fn table(rows: &Value, fields: &str) -> Vec<String> {
    let line = |row: &Value| {
        let cells = fields.split(' ').filter_map(|field| match row.get(field)? {
            Value::String(text) => Some(text.clone()),
            Value::Null => Some("-".to_owned()),
            number => Some(number.to_string()),
        });
        cells.collect::<Vec<_>>().join(" ")
    };
    rows.as_array().unwrap().iter().map(line).collect()
}

async fn report(client: &Client, query: &str) -> Value {
    client.get(&format!("/v1/reports/{query}")).await.is(200)
}

async fn export(client: &Client) -> NamedTempFile {
    saved(text(&client.get("/v1/export").await.is(200)))
}

fn saved(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

/// `counterfoil report`, with a database URL that could not be opened.
async fn offline(export: &NamedTempFile, arguments: &[&str]) -> Ran {
    let mut command = counterfoil("not a database");
    command.arg("report").args(arguments);
    run(command.arg("--export").arg(export.path())).await
}

/// For what the console asks in its own process.
async fn open(service: &Service) -> (Ledger, TenantId) {
    let store = Store::open(service.database.url(), Timings::default()).await;
    let outbound = Outbound::new(Vec::new(), Duration::from_secs(1)).unwrap();
    let ledger = Ledger::new(store.unwrap(), None, outbound, None);
    let tenant = ledger.tenant(TENANT).await.unwrap();
    (ledger, tenant)
}
