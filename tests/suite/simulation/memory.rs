//! One tenant's ledger in memory: the real use cases, each committed as a batch of its own.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use counterfoil::Result;
use counterfoil::ledger::channels::configure;
use counterfoil::ledger::claims::{CallbackClaim, Change};
use counterfoil::ledger::payments::NewPayment;
use counterfoil::ledger::refunds::NewRefund;
use counterfoil::store::{Batch, Head, Origin, Stop, Streams, Unit};
use counterfoil_aggregates::channel::{Channel, ChannelCommand, ChannelConfig, Merchant};
use counterfoil_aggregates::issue::{Issue, IssueType};
use counterfoil_aggregates::{Currency, Money, StreamId, TenantId, Timestamp, Timings};
use counterfoil_projections::chain::GENESIS;
use counterfoil_projections::log::StoredEvent;
use counterfoil_projections::stream::Replayed;
use counterfoil_projections::{State, Stream, Streamed, Tracked};
use rust_decimal::Decimal;
use uuid::Uuid;

pub const TENANT: TenantId = TenantId(Uuid::from_u128(1));
pub const CHANNEL: &str = "main";
pub const OUR_MERCHANT: &str = "ours";
pub const OTHER_MERCHANT: &str = "other";
const MAX_LOAD_ROUNDS: usize = 16;

pub struct Memory {
    pub head: Head,
    pub log: Vec<StoredEvent>,
    /// The table of successes that callbacks have only claimed.
    pub claims: Vec<CallbackClaim>,
    streams: Streams,
    origin: Origin,
}

impl Memory {
    /// With one channel of this kind, and two merchants on it.
    pub fn new(kind: &str) -> Self {
        let mut memory = Self {
            head: Head {
                position: 0,
                hash: GENESIS,
                now: Timestamp::from_timestamp_secs(1_800_000_000).unwrap(),
            },
            log: Vec::new(),
            claims: Vec::new(),
            streams: Streams::default(),
            origin: Origin {
                actor: "system".into(),
                request_id: "simulated".into(),
                key_id: None,
            },
        };
        let config = ChannelConfig {
            name: CHANNEL.to_owned(),
            kind: kind.to_owned(),
            timezone: "UTC".to_owned(),
            ..ChannelConfig::default()
        };
        let set_up = |unit: &mut Unit| {
            let channel = configure(unit, config.clone())?.id;
            for merchant_id in [OUR_MERCHANT, OTHER_MERCHANT] {
                let save = ChannelCommand::SaveMerchant {
                    merchant_id: merchant_id.to_owned(),
                    merchant: Merchant {
                        name: None,
                        kind: None,
                        collecting: merchant_id == OUR_MERCHANT,
                    },
                    contact_changed: false,
                };
                unit.record::<Channel>(channel, save)?;
            }
            Ok(())
        };
        memory.run(set_up).unwrap();
        memory
    }

    /// A use case may be refused. Any other error is a fault of the ledger's, and panics.
    pub fn run<T>(&mut self, case: impl Fn(&mut Unit) -> Result<T, Stop>) -> Result<T> {
        let mut batch = Batch::new(TENANT, self.head, Timings::default(), &mut self.streams);
        for _ in 0..MAX_LOAD_ROUNDS {
            match batch.run(&self.origin, &case) {
                Ok(value) => {
                    self.head = batch.head();
                    self.log.extend_from_slice(batch.events());
                    for Change(id, row) in batch.kept() {
                        self.claims.retain(|claim| claim.id != *id);
                        self.claims.extend(row.clone());
                    }
                    return Ok(value);
                }
                Err(Stop::Failed(refused @ counterfoil::Error::Refused(_))) => return Err(refused),
                Err(Stop::Failed(error)) => panic!("a use case broke: {error}"),
                Err(Stop::Missing) => {
                    let missing = batch.take_missing();
                    batch.supply(&missing, Vec::new());
                }
            }
        }
        panic!("a use case needed more than {MAX_LOAD_ROUNDS} rounds of loading");
    }

    /// Replaces what is held of these streams, as a load from the database would.
    pub fn load(&mut self, streams: Vec<Replayed>) {
        Batch::new(TENANT, self.head, Timings::default(), &mut self.streams).supply(&[], streams);
    }

    /// Replays the log, as a node does that has lost its memory. The schedule is a table, and stays.
    pub fn restart(&mut self) {
        let mut replayed: BTreeMap<&str, Stream> = BTreeMap::new();
        for event in &self.log {
            match replayed.entry(&event.aggregate_id) {
                Entry::Vacant(new) => _ = new.insert(Stream::begin(&event.envelope()).unwrap()),
                Entry::Occupied(known) => known.into_mut().apply(&event.envelope()).unwrap(),
            }
        }
        let with_slot = |live: &Stream| {
            let stream = replayed.remove(live.id.to_string().as_str()).unwrap();
            assert_eq!(stream.state, live.state, "a replay differs");
            Ok(Stream {
                slot: live.slot,
                ..stream
            })
        };
        let streams = self.streams.iter().map(with_slot).collect();
        self.load(streams);
    }

    /// In the order of their creation.
    pub fn all<A: Streamed>(&self) -> Vec<Tracked<A>> {
        let mut all: Vec<_> = self.streams.iter().filter_map(Stream::tracked).collect();
        all.sort_by_key(|object| object.position);
        all
    }

    pub fn get<A: Streamed>(&self, id: StreamId) -> Tracked<A> {
        let stream = self.streams.iter().find(|stream| stream.id == id);
        stream.and_then(Stream::tracked).expect("it was created")
    }

    /// A payment's or refund's status and version.
    pub fn standing(&self, id: StreamId) -> (&'static str, u64) {
        let stream = self.streams.iter().find(|stream| stream.id == id);
        match stream.map(|stream| &stream.state) {
            Some(State::Payment(payment)) => (payment.status.into(), payment.version),
            Some(State::Refund(refund)) => (refund.transfer.status.into(), refund.version),
            _ => ("absent", 0),
        }
    }

    /// When the oldest work is due, and whose it is.
    pub fn next_due(&self) -> Option<(Timestamp, StreamId)> {
        let due = |stream: &Stream| Some((stream.slot.due_at?, stream.id));
        self.streams.iter().filter_map(due).min()
    }

    pub fn open_issues(&self, business_no: &str) -> Vec<IssueType> {
        let issues = self.all::<Issue>().into_iter();
        issues
            .filter(|issue| issue.is_open() && issue.subject.business_no == business_no)
            .map(|issue| issue.finding.kind)
            .collect()
    }
}

pub fn cny(fen: i64) -> Money {
    Money {
        amount: Decimal::new(fen, 2),
        currency: Currency::CNY,
    }
}

pub fn fen(yuan: Decimal) -> i64 {
    (yuan * Decimal::ONE_HUNDRED).try_into().unwrap()
}

pub fn new_payment(payment_no: &str, order_no: &str, fen: i64) -> NewPayment {
    NewPayment {
        payment_no: payment_no.parse().unwrap(),
        channel: CHANNEL.parse().unwrap(),
        amount: cny(fen).amount.to_string().parse().unwrap(),
        currency: "CNY".parse().unwrap(),
        description: "Tea".parse().unwrap(),
        order_no: Some(order_no.parse().unwrap()),
        merchant_id: None,
        method: Some("wechat_qr".parse().unwrap()),
        payer: None,
        settlement: None,
        expires_at: None,
        metadata: None,
    }
}

pub fn new_refund(refund_no: &str, payment_no: &str, fen: i64) -> NewRefund {
    NewRefund {
        refund_no: refund_no.parse().unwrap(),
        payment_no: payment_no.parse().unwrap(),
        amount: cny(fen).amount.to_string().parse().unwrap(),
        reason: None,
        metadata: None,
        by_hand: false,
    }
}
