//! Databases with tenants and history, made by the real use cases.

use std::time::Duration;

use anyhow::Result;
use counterfoil::ledger::keys::NewKey;
use counterfoil::ledger::{Caller, Ledger, payments, refunds, reports};
use counterfoil::outbound::Outbound;
use counterfoil::store::{Stop, Store, Unit};
use counterfoil_aggregates::Timings;
use counterfoil_aggregates::access::Role;
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::report::{Outcome, Report, Source};
use futures::TryStreamExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::rig::{Rig, counterfoil, execute, number, timed};

/// The tenant of a stocked database.
pub const TENANT: &str = "bench";
/// Each tenant's `external` channel.
pub const CHANNEL: &str = "outside";

/// A database that one scenario may do as it likes with.
pub struct Stocked {
    pub url: String,
    /// An admin key for each tenant.
    pub keys: Vec<String>,
}

/// An empty ledger with this many tenants, of which the first is [`TENANT`].
pub async fn tenants(rig: &Rig, count: usize) -> Result<Stocked> {
    let url = rig.empty("scratch").await?;
    let keys = found(&url, count).await?;
    Ok(Stocked { url, keys })
}

/// One tenant with this many payments, at about 2.5 events each. See [`history`].
pub async fn payments(rig: &Rig, count: u64) -> Result<Stocked> {
    let template = format!("stock_{count}");
    if number(&rig.url(&template), "1").await.is_err() {
        eprintln!("stocking {count} payments");
        let url = rig.empty("stocking").await?;
        found(&url, 1).await?;
        let ledger = open(&url).await?;
        let caller = Caller::command_line(ledger.tenant(TENANT).await?);
        let stocking = ledger.submit_each(
            caller.tenant,
            caller.origin,
            (0..count).collect(),
            |unit, n| history(unit, *n),
        );
        stocking.try_collect::<()>().await?;
        ledger.close().await;
        // As a running service and autovacuum would have left it.
        let mut summarizing = counterfoil(&url);
        timed(
            summarizing.args(["report", "balances", "--tenant", TENANT]),
            None,
        )
        .await?;
        execute(&url, "VACUUM ANALYZE").await?;
        rig.administer(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'stocking'",
        )
        .await?;
        rig.administer(&format!("ALTER DATABASE stocking RENAME TO {template}"))
            .await?;
    }
    let url = rig.copy(&template, "scratch").await?;
    let ledger = open(&url).await?;
    let admin = NewKey {
        name: read(json!("bench")),
        role: Role::Admin,
        user: None,
    };
    let key = ledger
        .create_key(&Caller::command_line(ledger.tenant(TENANT).await?), admin)
        .await?;
    ledger.close().await;
    Ok(Stocked {
        url,
        keys: vec![key.api_key],
    })
}

/// One tenant with this many payments, each with the open issue of a query that had no answer.
pub async fn unanswered(rig: &Rig, count: u64) -> Result<Stocked> {
    let database = tenants(rig, 1).await?;
    let ledger = open(&database.url).await?;
    let caller = Caller::command_line(ledger.tenant(TENANT).await?);
    let case = |unit: &mut Unit, n: &u64| {
        let asked = json!({"payment_no": numbered("payment", *n), "channel": CHANNEL, "amount": "1.00", "currency": "CNY", "description": "Tea"});
        let payment = payments::create(unit, &read(asked))?.object;
        let silence = Report::new(Source::QueryResult, Outcome::Unknown);
        reports::hear_payment(unit, payment.id, silence).map(drop)
    };
    let stocking = ledger.submit_each(caller.tenant, caller.origin, (0..count).collect(), case);
    stocking.try_collect::<()>().await?;
    ledger.close().await;
    execute(&database.url, "VACUUM ANALYZE").await?;
    Ok(database)
}

pub async fn open(url: &str) -> Result<Ledger> {
    let store = Store::open(url, Timings::default()).await?;
    let outbound = Outbound::new(Vec::new(), Duration::from_secs(1))?;
    Ok(Ledger::new(store, None, outbound, None))
}

async fn found(url: &str, count: usize) -> Result<Vec<String>> {
    let (ledger, mut keys) = (open(url).await?, Vec::new());
    for n in 0..count {
        let name = if n == 0 {
            TENANT.to_owned()
        } else {
            format!("{TENANT}-{n}")
        };
        let tenant = ledger.create_tenant(&read(json!(name))).await?;
        let caller = Caller::command_line(tenant.tenant_id);
        ledger
            .configure_channel(
                &caller,
                read(json!(CHANNEL)),
                read(json!({"kind": "external"})),
            )
            .await?;
        keys.push(tenant.api_key);
    }
    ledger.close().await;
    Ok(keys)
}

/// The `n`th number of a kind: `payment`, `refund`, `order`, `serial` or `receipt`. They are in no order.
pub fn numbered(kind: &str, n: u64) -> String {
    hex::encode(&Sha256::digest(format!("{kind}{n}"))[..10])
}

/// Payment `n`, of 88.50 CNY. By the last digits of `n`:
///
/// - 0: it has an order and metadata; 00 to 40: also a refund that succeeded
/// - 1: it has a wallet receipt
/// - 02: it failed
/// - 003: 1.00 was paid, which is an issue
/// - 00007: it has 200 refunds, in flight
fn history(unit: &mut Unit, n: u64) -> Result<(), Stop> {
    let payment_no = numbered("payment", n);
    let mut asked = json!({"payment_no": payment_no, "channel": CHANNEL, "amount": "88.50", "currency": "CNY", "description": "Two pots of tea"});
    if n.is_multiple_of(10) {
        asked["order_no"] = numbered("order", n).into();
        asked["metadata"] =
            json!({"basket": numbered("basket", n).repeat(20), "shop": "Riverside"});
    }
    let payment = payments::create(unit, &read(asked))?.object;
    let mut report = match n % 100 {
        2 => Report::new(Source::CreateResult, Outcome::Failed),
        _ => Report::new(Source::Callback, Outcome::Succeeded),
    };
    let money = payment.terms.money;
    report.money = Some(if n % 1000 == 3 {
        money.with_amount(1.into())
    } else {
        money
    });
    report.evidence.channel_serial = Some(numbered("serial", n));
    report
        .evidence
        .references
        .extend((n % 10 == 1).then(|| numbered("receipt", n)));
    reports::hear_payment(unit, payment.id, report)?;

    let refund = |refund_no, amount| {
        read(json!({"refund_no": refund_no, "payment_no": payment_no, "amount": amount}))
    };
    if n.is_multiple_of(10) && n % 100 < 50 {
        let refund = refunds::create(unit, &refund(numbered("refund", n), "20.00"), false)?.object;
        reports::hear_refund(
            unit,
            refund.id,
            Report::new(Source::Callback, Outcome::Succeeded),
        )?;
    } else if n % 100_000 == 7 {
        let numbers: Vec<String> = (0..200)
            .map(|part| format!("{}-{part}", numbered("refund", n)))
            .collect();
        let ids: Vec<_> = numbers
            .iter()
            .map(|number| unit.id::<Refund>(number))
            .collect();
        unit.need(ids)?;
        for refund_no in numbers {
            refunds::create(unit, &refund(refund_no, "0.01"), false)?;
        }
    }
    Ok(())
}

fn read<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).expect("the benchmark's own input is valid")
}
