//! What a merchant asked for. It never changes.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use crate::rules::words;
use crate::{Money, Refusal, Timestamp, TraceNo};

pub const DEFAULT_LIFETIME: TimeDelta = TimeDelta::hours(2);
/// The method whose payer is standing at the till.
pub const BARCODE: &str = "barcode";

words! {
    /// `delayed` money waits at the channel until the merchant confirms it.
    #[derive(Default)]
    "snake_case"
    pub enum Settlement { #[default] Immediate, Delayed }
}

impl Settlement {
    fn is_immediate(&self) -> bool {
        *self == Self::Immediate
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PaymentTerms {
    pub payment_no: String,
    pub trace_no: TraceNo,
    pub channel: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order_no: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merchant_id: Option<String>,
    pub money: Money,
    pub description: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// Tells a repeat from another payer's request. The payer's own id is never stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payer_digest: Option<String>,
    #[serde(default, skip_serializing_if = "Settlement::is_immediate")]
    pub settlement: Settlement,
    pub expires_at: Timestamp,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, String>,
}

impl PaymentTerms {
    pub(super) fn check_repeat(&self, asked: &Self) -> Result<(), Refusal> {
        Refusal::unless_same([
            ("channel", asked.channel == self.channel),
            ("currency", asked.money.currency == self.money.currency),
            ("amount", asked.money.amount == self.money.amount),
            ("description", asked.description == self.description),
            ("order_no", asked.order_no == self.order_no),
            ("merchant_id", asked.merchant_id == self.merchant_id),
            ("method", asked.method == self.method),
            ("payer", asked.payer_digest == self.payer_digest),
            ("settlement", asked.settlement == self.settlement),
            ("expires_at", asked.expires_at == self.expires_at),
            ("metadata", asked.metadata == self.metadata),
        ])
    }
}
