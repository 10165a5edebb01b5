//! Built-in channels. An adapter turns calls and callbacks into reports, and decides nothing about money.

mod adapter;
mod books;
mod huifu;
mod leshouying;
mod settings;
pub mod settlements;
mod terms;
mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;

use counterfoil_aggregates::payment::{Payment, PaymentTerms};
use counterfoil_aggregates::refund::RefundTerms;
use counterfoil_aggregates::{Capabilities, Timestamp};
use secrecy::SecretSlice;

pub use self::adapter::{Adapter, Body, Callback, Checkout, Claim, Created, Notice, Rejected};
pub use self::books::{Books, MAX_STATEMENT_BYTES, Statement};
pub use self::settings::{BASE_URL, Form, RawSettings, Settings};
pub use self::terms::{Invalid, Payer};
pub use self::wire::NoAnswer;
use crate::outbound::Outbound;

const PROVIDERS: &[&dyn Provider] = &[&huifu::Huifu, &leshouying::Leshouying];

/// The provider of a built-in kind. `external` has none.
pub fn provider(kind: &str) -> Option<&'static dyn Provider> {
    PROVIDERS.iter().copied().find(|known| known.kind() == kind)
}

/// The built-in kinds.
pub fn kinds() -> impl Iterator<Item = &'static str> {
    PROVIDERS.iter().map(|provider| provider.kind())
}

/// A kind of channel.
pub trait Provider: Sync {
    fn kind(&self) -> &'static str;

    fn capabilities(&self) -> Capabilities;

    /// The values that a payment's `method` may take.
    fn methods(&self) -> Vec<&'static str>;

    fn form(&self) -> &'static Form;

    /// Reads a channel's settings: its PUT body without `kind` and `timezone`.
    fn configure(&self, settings: RawSettings) -> Result<Settings, Invalid> {
        self.form().read(&settings)
    }

    /// Refuses what the channel would, before anything is recorded.
    fn check_payment(&self, terms: &PaymentTerms, payer: &Payer) -> Result<(), Invalid>;

    /// The same for a new refund.
    fn check_refund(
        &self,
        _terms: &RefundTerms,
        _payment: &Payment,
        _now: Timestamp,
    ) -> Result<(), Invalid> {
        Ok(())
    }

    /// Parses the account's keys, so keep the adapter until they change.
    fn adapter(&self, account: Account<'_>) -> Result<Arc<dyn Adapter>, Invalid>;
}

/// What an adapter is built from: the two stored halves of its [`Settings`], and its way out and in.
pub struct Account<'a> {
    pub account: &'a BTreeMap<String, String>,
    pub secrets: &'a SecretSlice<u8>,
    /// Without one, queries alone conclude everything.
    pub callback_url: Option<String>,
    pub outbound: Outbound,
}
