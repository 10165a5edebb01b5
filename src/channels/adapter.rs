//! The calls that a channel account answers. Each one that moves state has its query twin.

use std::fmt;

use async_trait::async_trait;
use counterfoil_aggregates::payment::{Close, Confirm, Payment};
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::report::{Report, Source};
use serde::{Deserialize, Serialize};

use super::{Books, NoAnswer, Payer};

const MAX_CHECKOUT_BYTES: usize = 2048;
const NO_DELAYED_SETTLEMENT: &str = "the channel has no delayed settlement";

/// No call fails: whatever goes wrong is an `unknown` report. Numbers and timestamps come from the
/// recorded state, so a repeat is the same transaction. The caller fills `seen_version`, `began_at`
/// and `attempt`.
#[async_trait]
pub trait Adapter: Send + Sync {
    async fn create(&self, payment: &Payment, payer: &Payer) -> Created;

    async fn query(&self, payment: &Payment) -> Report;

    async fn close(&self, payment: &Payment, close: &Close) -> Report;

    /// Whether that close took, as a `close-result`. `None` where only the payment query can tell.
    async fn query_close(&self, _payment: &Payment, _close: &Close) -> Option<Report> {
        None
    }

    async fn refund(&self, payment: &Payment, refund: &Refund) -> Report;

    async fn query_refund(&self, payment: &Payment, refund: &Refund) -> Report;

    async fn confirm(&self, _payment: &Payment, _confirm: &Confirm) -> Report {
        NoAnswer::new(NO_DELAYED_SETTLEMENT).report(Source::ConfirmResult)
    }

    async fn query_confirm(&self, _payment: &Payment, _confirm: &Confirm) -> Report {
        NoAnswer::new(NO_DELAYED_SETTLEMENT).report(Source::ConfirmQueryResult)
    }

    /// Verifies and reads the body of a callback.
    fn callback(&self, body: &[u8]) -> Result<Callback, Rejected>;

    /// The channel's settlement records and statements, if it offers them.
    fn books(&self) -> Option<&dyn Books> {
        None
    }
}

#[derive(Debug)]
pub struct Created {
    pub report: Report,
    /// No channel repeats this, so the caller must keep it.
    pub checkout: Option<Checkout>,
}

/// What the payer needs in order to pay.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Checkout {
    /// A link to show as a QR code or, for H5, to open.
    QrCode(String),
    /// JSON text to hand to the wallet's JavaScript bridge.
    PayInfo(String),
}

impl Checkout {
    pub(super) fn if_sound(self) -> Option<Self> {
        let (Self::QrCode(text) | Self::PayInfo(text)) = &self;
        (text.len() <= MAX_CHECKOUT_BYTES && !text.contains(char::is_control)).then_some(self)
    }
}

/// `pay_info` holds a signature.
impl fmt::Debug for Checkout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::QrCode(_) => "QrCode(..)",
            Self::PayInfo(_) => "PayInfo(..)",
        })
    }
}

/// A verified callback.
#[derive(Debug)]
pub struct Callback {
    pub notice: Notice,
    /// Send it with HTTP 200, once what the notice led to is committed.
    pub acknowledgement: Body,
}

#[derive(Debug, PartialEq)]
pub enum Notice {
    Payment {
        trace_no: String,
        report: Report,
    },
    Refund {
        trace_no: String,
        report: Report,
    },
    /// Concludes nothing: a reason to query a payment and all its refunds.
    Prompt {
        /// The payment's number or, when it is about a refund, possibly the refund's.
        trace_no: String,
        /// When it is about a refund: what the channel calls the original payment.
        original: Option<String>,
        claim: Option<Claim>,
        sha256: String,
    },
    /// Nothing to record.
    Nothing,
}

/// What a callback asserts, and queries must bear out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Claim {
    PaymentSucceeded,
    RefundSucceeded,
    RefundFailed,
}

/// A callback that failed verification. Nothing in it may be stored.
#[derive(Debug)]
pub struct Rejected {
    /// Send it with HTTP 400.
    pub refusal: Body,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Body {
    pub content_type: &'static str,
    pub text: String,
}
