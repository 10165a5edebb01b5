//! The wire side: adapters against scripted servers and the sandbox, the outbound client, and secrets.

mod books;
pub mod huifu;
pub mod leshouying;
mod outbound;
pub mod sandboxed;
mod script;
mod secrets;
mod settings;

use std::sync::Arc;
use std::time::Duration;

use counterfoil::channels::{Account, Adapter, Invalid, Settings, provider};
use counterfoil::outbound::Outbound;
use counterfoil_aggregates::payment::{Close, Confirm, Payment, PaymentTerms};
use counterfoil_aggregates::refund::{Refund, RefundTerms};
use counterfoil_aggregates::transfer::Transfer;
use counterfoil_aggregates::{Currency, Money, Timestamp, TraceNo};
use serde_json::{Value, json};

pub const MERCHANT: &str = "6666000000000001";
const TIMEOUT: Duration = Duration::from_secs(30);

fn loopback_client(timeout: Duration) -> Outbound {
    Outbound::new(vec!["127.0.0.1/32".parse().unwrap()], timeout).unwrap()
}

fn configure(kind: &str, mut settings: Value) -> Result<Settings, Invalid> {
    let settings = settings.as_object_mut().unwrap();
    settings.remove("kind");
    provider(kind).unwrap().configure(settings.clone())
}

fn connect(kind: &str, settings: Value, callback_url: Option<String>) -> Arc<dyn Adapter> {
    let settings = configure(kind, settings).unwrap();
    assert!(settings.account["base_url"].starts_with("http://127.0.0.1:"));
    let account = Account {
        account: &settings.account,
        secrets: &settings.secrets,
        callback_url,
        outbound: loopback_client(TIMEOUT),
    };
    provider(kind).unwrap().adapter(account).unwrap()
}

fn at(time: &str) -> Timestamp {
    time.parse().unwrap()
}

fn yuan(amount: &str) -> Money {
    Money::new(amount.parse().unwrap(), Currency::CNY).unwrap()
}

fn trace(number: &str) -> TraceNo {
    serde_json::from_value(json!(number)).unwrap()
}

fn payment(number: &str, method: &str, amount: &str, created_at: Timestamp) -> Payment {
    let terms = PaymentTerms {
        trace_no: trace(number),
        merchant_id: Some(MERCHANT.to_owned()),
        money: yuan(amount),
        description: "咖啡 <大杯>".to_owned(),
        method: Some(method.to_owned()),
        expires_at: created_at + chrono::TimeDelta::hours(2),
        ..PaymentTerms::default()
    };
    Payment {
        terms: Arc::new(terms),
        created_at,
        ..Payment::default()
    }
}

fn transfer(amount: &str, created_at: Timestamp) -> Transfer {
    Transfer {
        money: yuan(amount),
        created_at,
        ..Transfer::default()
    }
}

pub fn refund(number: &str, amount: &str, created_at: Timestamp) -> Refund {
    let terms = RefundTerms {
        trace_no: trace(number),
        money: yuan(amount),
        ..RefundTerms::default()
    };
    Refund {
        terms: Arc::new(terms),
        transfer: transfer(amount, created_at),
        ..Refund::default()
    }
}

fn close(number: &str, at: Timestamp) -> Close {
    let trace_no = trace(number);
    Close { trace_no, at }
}

fn confirm(number: &str, created_at: Timestamp) -> Confirm {
    Confirm {
        trace_no: trace(number),
        attempt: 1,
        transfer: transfer("1.00", created_at),
    }
}

/// `base` with the members of `changes` laid over it.
fn with(mut base: Value, changes: Value) -> Value {
    let changes = changes.as_object().unwrap().clone();
    base.as_object_mut().unwrap().extend(changes);
    base
}
