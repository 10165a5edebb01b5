//! After the faults: the ledger against what it told the merchant, and against the sandbox's books.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use counterfoil::sandbox::{Books, PaymentStatus, Progress, Sandbox};
use serde::Deserialize;

use super::load::Heard;
use crate::channels::shop::KINDS;
use crate::cluster::evaluate;
use crate::service::{counterfoil, run, text};
use crate::webhooks::receiver::Receiver;

/// Several times the longest wait: 30 seconds between queries, or 22 for a dead node's webhook.
const SETTLES_WITHIN: Duration = Duration::from_secs(120);
const LOOK_EVERY: Duration = Duration::from_millis(500);
const ENTRIES: &str = "
    SELECT json_agg(entry) FROM (
        SELECT *, (amount * 100)::bigint AS fen, number IN (
            SELECT business_no FROM payment_reconciliation_issue WHERE status = 'open') AS has_issue
        FROM (SELECT 'payment' AS kind, payment_no AS number, trace_no, status, version, amount FROM payment_transaction
              UNION ALL SELECT 'refund', refund_no, trace_no, status, version, amount FROM order_refund) either
    ) entry";

/// A payment or refund in the ledger.
#[derive(Debug, Deserialize)]
struct Entry {
    kind: String,
    number: String,
    trace_no: String,
    status: String,
    version: u64,
    fen: i64,
    has_issue: bool,
}

impl Entry {
    /// The type of the webhook that announces its outcome, if it has one.
    fn outcome(&self) -> Option<String> {
        let outcome = match self.status.as_str() {
            "SUCCEEDED" => "succeeded",
            "CLOSED" => "closed",
            "CANCEL_UNCONFIRMED" => "cancelled",
            "CREATE_FAILED" | "FAILED" => "failed",
            _ => return None,
        };
        Some(format!("{}.{outcome}", self.kind))
    }
}

pub async fn hold(url: &str, heard: &Heard, sandbox: &Sandbox, receiver: &Receiver) {
    let began = Instant::now();
    let entries = loop {
        let entries = evaluate(url, ENTRIES).await.unwrap();
        let entries: Vec<Entry> = serde_json::from_str(&entries).unwrap();
        let moved = money_moved(KINDS.map(|kind| sandbox.channel(kind).books()));
        let unsettled = differences(&entries, moved, announced(receiver));
        if unsettled.is_empty() {
            break entries;
        }
        assert!(began.elapsed() < SETTLES_WITHIN, "{unsettled:#?}");
        tokio::time::sleep(LOOK_EVERY).await;
    };
    assert_nothing_heard_is_lost(url, heard, &entries).await;
    assert_eq!(run(counterfoil(url).arg("verify")).await.json()["ok"], true);

    let mut tally = BTreeMap::new();
    for entry in &entries {
        *tally
            .entry(format!("{} {}", entry.kind, entry.status))
            .or_insert(0) += 1;
    }
    println!(
        "Settled in {:.1?}: {tally:?}; {} acknowledgements, {} events read, {} webhooks",
        began.elapsed(),
        heard.acknowledged.len(),
        heard.hashes.len(),
        receiver.ids().len(),
    );
    assert!(tally.contains_key("refund SUCCEEDED") && !heard.hashes.is_empty());
}

/// The fen that each `trace_no` really moved. No wait mends a repeat, so that fails at once.
fn money_moved(books: [Books; 2]) -> BTreeMap<String, i64> {
    let (mut booked, mut moved) = (BTreeSet::new(), BTreeMap::new());
    for books in books {
        let payments = books.payments.into_iter();
        let payments = payments.map(|one| {
            (
                one.order.number,
                one.order.amount_fen,
                one.status == PaymentStatus::Paid,
            )
        });
        let payouts = books.payouts.into_iter();
        let payouts = payouts.map(|one| {
            (
                one.number,
                one.amount_fen,
                one.status == Progress::Succeeded,
            )
        });
        for (trace_no, fen, has_moved) in payments.chain(payouts) {
            assert!(
                booked.insert(trace_no.clone()),
                "the channel booked {trace_no} twice"
            );
            moved.extend(has_moved.then_some((trace_no, fen)));
        }
    }
    moved
}

/// The type and `trace_no` of each outcome that has arrived.
fn announced(receiver: &Receiver) -> BTreeSet<(String, String)> {
    let mut first_of = BTreeMap::new();
    for message in receiver.received() {
        let body = message.json();
        if let Some(trace_no) = body["data"]["trace_no"].as_str() {
            let outcome = (text(&body["type"]).to_owned(), trace_no.to_owned());
            let told = (message.id().to_owned(), message.body);
            let first = first_of.entry(outcome).or_insert_with(|| told.clone());
            assert_eq!(*first, told, "one outcome was announced in two ways");
        }
    }
    first_of.into_keys().collect()
}

/// An open issue excuses only what moved no money: the sandbox answers truly, so whatever moved must be found.
fn differences(
    entries: &[Entry],
    mut moved: BTreeMap<String, i64>,
    announced: BTreeSet<(String, String)>,
) -> Vec<String> {
    let mut found = Vec::new();
    for entry in entries {
        let fen = moved.remove(&entry.trace_no);
        if fen != (entry.status == "SUCCEEDED").then_some(entry.fen) {
            found.push(format!("{entry:?} moved {fen:?} fen"));
        }
        match entry.outcome() {
            Some(outcome) if !announced.contains(&(outcome.clone(), entry.trace_no.clone())) => {
                found.push(format!("{} has had no {outcome}", entry.number));
            }
            None if !entry.has_issue => found.push(format!("{entry:?} is unconcluded")),
            _ => {}
        }
    }
    found.extend(
        moved
            .keys()
            .map(|trace_no| format!("the ledger lacks {trace_no}")),
    );
    found
}

async fn assert_nothing_heard_is_lost(url: &str, heard: &Heard, entries: &[Entry]) {
    let by_trace_no: BTreeMap<_, _> = entries.iter().map(|one| (&*one.trace_no, one)).collect();
    for object in &heard.acknowledged {
        let is_kept = by_trace_no
            .get(text(&object["trace_no"]))
            .is_some_and(|entry| {
                entry.version >= object["version"].as_u64().unwrap()
                    && (object["status"] != "SUCCEEDED" || entry.status == "SUCCEEDED")
            });
        assert!(is_kept, "this was acknowledged, and is lost: {object:#}");
    }
    let hashes = "SELECT json_agg(encode(hash, 'hex') ORDER BY position) FROM events";
    let hashes: Vec<String> = serde_json::from_str(&evaluate(url, hashes).await.unwrap()).unwrap();
    for (index, hash) in heard.hashes.iter().enumerate() {
        assert_eq!(
            hashes.get(index),
            Some(hash),
            "the feed's event {} is lost",
            index + 1
        );
    }
}
