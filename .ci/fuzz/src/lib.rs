//! What must hold for whatever a parser accepts, besides that it does not panic.

use std::io::Write;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use chrono::Datelike;
use counterfoil::channels::{self, Adapter, Callback, Notice, provider};
use counterfoil::outbound::Outbound;
use counterfoil::statements::read::{Account, Cause, Row, read};
use serde_json::Value;
use tempfile::NamedTempFile;

pub fn file(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

/// It only reads callbacks, and is never asked to call.
pub fn adapter(kind: &str, settings: Value) -> Arc<dyn Adapter> {
    let provider = provider(kind).unwrap();
    let settings = provider.configure(serde_json::from_value(settings).unwrap());
    let settings = settings.unwrap();
    let account = channels::Account {
        account: &settings.account,
        secrets: &settings.secrets,
        callback_url: None,
        outbound: Outbound::new(Vec::new(), Duration::ZERO).unwrap(),
    };
    provider.adapter(account).unwrap()
}

fn check_text(text: &str) {
    assert!(!text.is_empty() && text.len() <= 500, "{text:?}");
    assert!(!text.contains(char::is_control), "{text:?}");
}

/// PostgreSQL and RFC 3339 must both be able to hold it.
fn check_year(time: impl Datelike) {
    assert!((1..=9999).contains(&time.year()), "year {}", time.year());
}

pub fn check_callback(callback: Callback) {
    match callback.notice {
        Notice::Payment { trace_no, report } | Notice::Refund { trace_no, report } => {
            let evidence = report.evidence;
            let stored = serde_json::to_value(&evidence).unwrap();
            assert_eq!(evidence, serde_json::from_value(stored).unwrap());
            evidence.occurred_at.into_iter().for_each(check_year);
            let named = [
                Some(trace_no),
                report.merchant_id,
                evidence.channel_serial,
                evidence.channel_code,
            ];
            for text in named.into_iter().flatten().chain(evidence.references) {
                check_text(&text);
            }
        }
        Notice::Prompt {
            trace_no, original, ..
        } => {
            check_text(&trace_no);
            original.as_deref().into_iter().for_each(check_text);
        }
        Notice::Nothing => {}
    }
}

fn check_row(row: &Row<'_>) {
    let named = [
        row.number,
        row.serial,
        row.reference,
        row.payment_number,
        row.payment_serial,
        row.merchant_id,
    ];
    named.into_iter().flatten().for_each(check_text);
    assert!(row.number.or(row.serial).or(row.reference).is_some());
    assert!(!row.amount.amount.is_sign_negative());
    row.time.into_iter().for_each(check_year);
    row.day.into_iter().for_each(check_year);
}

pub fn check_statement(bytes: &[u8]) {
    let account = Account {
        zone: chrono_tz::Asia::Shanghai,
        merchants: Default::default(),
    };
    let mut rows = 0;
    let outcome = read(file(bytes).path(), &account, &Default::default(), |row| {
        check_row(row);
        rows += 1;
        ControlFlow::Continue(())
    });
    match outcome {
        Ok(summary) => assert_eq!(summary.rows, rows),
        // That one blames the disk, and becomes a 500.
        Err(error) => assert!(!matches!(error.cause, Cause::Io(_)), "{error}"),
    }
}
