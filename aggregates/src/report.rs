//! What a channel said. A reply, a callback and a query result all take this one form.

use chrono::TimeDelta;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::rules::words;
use crate::{Money, Timestamp};

/// An outside reconciler may round the time of its lease when it repeats it.
const ECHO_PRECISION: TimeDelta = TimeDelta::milliseconds(1);

words! {
    /// How a report reached us.
    "kebab-case"
    pub enum Source { CreateResult, Callback, QueryResult, CloseResult, ConfirmResult, ConfirmQueryResult }
}

impl Source {
    pub fn is_query(self) -> bool {
        matches!(self, Self::QueryResult | Self::ConfirmQueryResult)
    }

    pub fn is_about_confirm(self) -> bool {
        matches!(self, Self::ConfirmResult | Self::ConfirmQueryResult)
    }
}

words! {
    /// What a report says. A timeout, a 5xx, a bad signature or an unlisted code is `unknown`.
    "snake_case"
    pub enum Outcome { Succeeded, Pending, Failed, Closed, AlreadyPaid, NotFound, Unknown }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub outcome: Outcome,
    pub money: Option<Money>,
    pub merchant_id: Option<String>,
    /// For a query: the object's version when the query began.
    pub seen_version: Option<u64>,
    /// For a query: when it began. Without this it is judged as of its arrival.
    pub began_at: Option<Timestamp>,
    /// For a reply: which send it answers, from 1. The latest if absent.
    pub attempt: Option<usize>,
    /// For a `failed` reply: the refusal is temporary (not yet posted, too frequent).
    pub retryable: bool,
    pub evidence: Evidence,
}

impl Report {
    pub fn new(source: Source, outcome: Outcome) -> Self {
        Self {
            outcome,
            money: None,
            merchant_id: None,
            seen_version: None,
            began_at: None,
            attempt: None,
            retryable: false,
            evidence: Evidence {
                source,
                channel_serial: None,
                references: Vec::new(),
                channel_code: None,
                fee: None,
                occurred_at: None,
                detail: None,
                sha256: None,
            },
        }
    }

    pub fn source(&self) -> Source {
        self.evidence.source
    }

    /// The moment it speaks of. A slow answer must not outlive the call that was in transit then.
    pub(crate) fn as_of(&self, now: Timestamp) -> Timestamp {
        self.began_at.map_or(now, |began| began.min(now))
    }

    /// Its call is known to have begun before this moment.
    pub(crate) fn predates(&self, moment: Timestamp) -> bool {
        self.began_at
            .is_some_and(|began| moment - began >= ECHO_PRECISION)
    }

    /// A query's "no" speaks of the moment it began, which later events have overtaken.
    pub fn is_overtaken(&self, version: u64) -> bool {
        self.source().is_query()
            && matches!(self.outcome, Outcome::Failed | Outcome::NotFound)
            && self.seen_version != Some(version)
    }
}

/// The allow-listed part of a message, as events keep it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub source: Source,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channel_serial: Option<String>,
    /// The wallet's receipt numbers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub references: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channel_code: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fee: Option<Decimal>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub occurred_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// Of the raw message, in hex.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
}

/// What the channel has told us so far about one payment, refund or confirm.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub channel_serial: Option<String>,
    pub references: Vec<String>,
    pub channel_code: Option<String>,
    pub fee: Option<Decimal>,
    /// When the money moved, by the channel's clock.
    pub occurred_at: Option<Timestamp>,
}

impl Receipt {
    /// The serial in the evidence, if we hold a different one.
    pub(crate) fn second_serial<'a>(&self, evidence: &'a Evidence) -> Option<&'a str> {
        let (held, heard) = (
            self.channel_serial.as_deref()?,
            evidence.channel_serial.as_deref()?,
        );
        (held != heard).then_some(heard)
    }

    pub(crate) fn would_learn(&self, evidence: &Evidence) -> bool {
        self.second_serial(evidence).is_none()
            && ((self.channel_serial.is_none() && evidence.channel_serial.is_some())
                || (self.fee.is_none() && evidence.fee.is_some())
                || evidence
                    .references
                    .iter()
                    .any(|heard| !self.references.contains(heard)))
    }

    /// Fills gaps. An absent field erases nothing.
    pub(crate) fn learn(&mut self, evidence: Evidence) {
        self.channel_serial = self.channel_serial.take().or(evidence.channel_serial);
        self.fee = self.fee.or(evidence.fee);
        self.remember(evidence.references);
    }

    /// Takes the evidence for a change of state, whose code explains that state.
    pub(crate) fn note(&mut self, mut evidence: Evidence) {
        self.channel_code = evidence.channel_code.take().or(self.channel_code.take());
        self.learn(evidence);
    }

    /// A success outranks what was said before it. A serial that it replaces stays searchable.
    pub(crate) fn settle(&mut self, evidence: Evidence) {
        if self.second_serial(&evidence).is_some() {
            let replaced = self.channel_serial.take();
            self.remember(replaced);
        }
        self.fee = evidence.fee.or(self.fee);
        self.occurred_at = evidence.occurred_at.or(self.occurred_at);
        self.note(evidence);
    }

    fn remember(&mut self, references: impl IntoIterator<Item = String>) {
        for reference in references {
            if !self.references.contains(&reference) {
                self.references.push(reference);
            }
        }
    }
}
