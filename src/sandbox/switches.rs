//! The faults that can be switched on, and the rules that say when each fires.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumMessage};

use super::{ControlError, Kind};

const MAX_RULES: usize = 256;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
pub(super) const MAX_DELAY: Duration = Duration::from_secs(30 * DAY.as_secs());

/// A kind of call, in words that both channels share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(Display, EnumIter)]
#[strum(serialize_all = "snake_case")]
pub enum Operation {
    Create,
    Query,
    Close,
    CloseQuery,
    Refund,
    RefundQuery,
    Confirm,
    ConfirmQuery,
    Settlements,
    Statement,
    PaymentCallback,
    RefundCallback,
}

/// A fault. The page shows each variant's comment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(Display, EnumIter, EnumMessage)]
#[strum(serialize_all = "snake_case")]
pub enum Switch {
    /// The callback is never sent.
    DropCallback,
    /// The callback is sent after the delay.
    LateCallback,
    /// The callback is sent three times.
    RepeatCallback,
    /// The payment or refund completes, and calls back, before the reply says that it is pending.
    EarlyCallback,
    /// Closing or expiry sends a failure callback.
    CallbackOnClose,

    /// Nothing is done, and the connection is cut after the delay.
    LoseRequest,
    /// The channel acts, then cuts the connection after the delay.
    LoseReply,
    /// The request is in transit for the delay, and lands even if the caller has given up.
    DelayRequest,
    /// The channel acts, and replies after the delay.
    Latency,
    /// Nothing is done, and the call hangs for the delay.
    Dead,
    /// Nothing is done, and the gateway answers HTTP 911 (Huifu) or 429.
    RateLimit,
    /// The channel acts, then answers HTTP 923 (Huifu) or 502.
    GatewayError,

    /// A reply or callback reports failure, whatever the books say.
    FalseFailure,
    /// A reply or callback names one fen too many.
    WrongAmount,
    /// A reply or callback names another merchant.
    WrongMerchant,
    /// A reply or callback has a status that no document lists.
    UnknownStatus,
    /// A reply or callback has a signed field that no document lists.
    UnknownField,
    /// A reply or callback leaves out the channel's serial.
    OmitSerial,
    /// A reply or callback has no signature.
    Unsigned,
    /// A reply or callback has a signature that does not match.
    BadSignature,

    /// The payer pays each new order after the delay.
    AutoPay,
    /// The close is refused, and the order stays payable.
    Unclosable,
    /// A closed or expired order can still be paid.
    PayableAfterClose,
    /// The refund stays pending for the delay.
    SlowRefund,
    /// The refund is accepted, and then fails.
    FailRefund,
    /// The refund is refused for good.
    RefuseRefund,
    /// The refund is refused and forgotten, so the same number may succeed later.
    RefuseRefundForNow,
    /// A repeated refund number is refused, where it would get the first result.
    RefuseRepeatedRefund,
    /// The merchant's calls are refused, because its contract has ended.
    DisabledMerchant,

    /// The reply's keys are out of order, so only its sorted form verifies.
    UnsortedReply,
    /// Nothing is done, and the reply is 20000001, a concurrency clash.
    Busy,
    /// A barcode payment stays pending while the payer enters a PIN.
    PayerEntersPin,
    /// The close stays pending, and the order payable, for the delay.
    SlowClose,
    /// The confirm stays pending for the delay.
    SlowConfirm,
    /// The confirm is refused.
    RefuseConfirm,
    /// A confirm with no split list releases everything, where it would be refused.
    ConfirmWithoutSplit,
    /// A payment also sends a type 3 notification, which has no status.
    UnfreezeCallback,
    /// Settlement rows come as JSON text, and their counts as strings.
    ListAsText,
    /// Settlement rows carry whole card numbers.
    UnmaskedCard,
    /// The statement is still being made.
    StatementNotReady,

    /// A repeated refund number is paid again.
    RepeatedRefundPaysAgain,
    /// A repeated order number opens a second order.
    RepeatedOrderOpensAgain,
    /// A query for an unknown order or refund answers PAY_FAIL.
    MissingReadsAsFailed,
    /// A paid order reads PAY_FAIL once it is refunded or past its expiry.
    PaidReadsAsFailed,
    /// A refund callback carries the refund's numbers, not the payment's.
    CallbackNamesRefund,
    /// The order is created, but the reply is PAY_IN_PROCESS with no code to scan.
    NoQrCode,
    /// A close answers PAY_SUCEESS, as the vendor's page spells it.
    MisspeltClose,
    /// An order without a callback URL is refused.
    RequireCallbackUrl,
    /// A refund query repeats the refund's numbers and amount.
    EchoRefundQuery,
}

impl Switch {
    /// Each group of switches runs from its first member to the next group's.
    pub(super) const GROUPS: [(Self, &str, Option<Kind>); 6] = [
        (Self::DropCallback, "Callbacks", None),
        (Self::LoseRequest, "The network", None),
        (Self::FalseFailure, "Wrong answers", None),
        (Self::AutoPay, "Orders and refunds", None),
        (Self::UnsortedReply, "Only on Huifu", Some(Kind::Huifu)),
        (
            Self::RepeatedRefundPaysAgain,
            "Only on Leshouying",
            Some(Kind::Leshouying),
        ),
    ];

    pub fn applies_to(self, kind: Kind) -> bool {
        let group = Self::GROUPS.iter().rfind(|(first, ..)| *first <= self);
        group.is_some_and(|(.., only)| only.is_none_or(|only| only == kind))
    }

    /// The delay when a rule gives none; `None` if the switch has no use for one.
    pub fn default_delay(self) -> Option<Duration> {
        match self {
            Self::LoseRequest | Self::LoseReply | Self::AutoPay => Some(Duration::ZERO),
            Self::LateCallback | Self::DelayRequest | Self::Latency => Some(Duration::from_secs(2)),
            Self::Dead => Some(Duration::from_secs(60)),
            Self::SlowRefund | Self::SlowClose | Self::SlowConfirm => Some(DAY),
            _ => None,
        }
    }

    /// A rule that fires on every call.
    pub fn always(self) -> Rule {
        Rule {
            switch: self,
            operation: None,
            merchant_id: None,
            times: None,
            delay_ms: None,
        }
    }

    /// A rule that fires on every call of one kind.
    pub fn on(self, operation: Operation) -> Rule {
        Rule {
            operation: Some(operation),
            ..self.always()
        }
    }
}

/// When a switch fires. A part left out does not narrow it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub switch: Switch,
    pub operation: Option<Operation>,
    pub merchant_id: Option<String>,
    /// Firings left.
    pub times: Option<u64>,
    pub delay_ms: Option<u64>,
}

impl Rule {
    pub fn times(mut self, times: u64) -> Self {
        self.times = Some(times);
        self
    }

    pub fn delay(mut self, delay: Duration) -> Self {
        self.delay_ms = Some(delay.as_millis().try_into().unwrap_or(u64::MAX));
        self
    }

    pub fn merchant(mut self, merchant_id: &str) -> Self {
        self.merchant_id = Some(merchant_id.to_owned());
        self
    }

    fn fault(&self, kind: Kind) -> Option<String> {
        let switch = self.switch;
        let delay = self.delay_ms.map(Duration::from_millis);
        if !switch.applies_to(kind) {
            Some(format!("{kind} has no switch {switch}"))
        } else if self.times == Some(0) {
            Some("times must be at least 1".into())
        } else if delay.is_some() && switch.default_delay().is_none() {
            Some(format!("{switch} takes no delay"))
        } else if delay > Some(MAX_DELAY) {
            let limit = humantime::format_duration(MAX_DELAY);
            Some(format!("the longest delay is {limit}"))
        } else {
            None
        }
    }
}

impl From<Switch> for Rule {
    fn from(switch: Switch) -> Self {
        switch.always()
    }
}

/// The call or callback that rules are matched against.
#[derive(Clone)]
pub(super) struct Scope {
    pub operation: Operation,
    pub merchant_id: String,
}

#[derive(Default)]
pub(super) struct Switchboard {
    pub rules: Vec<Rule>,
    pub fired: BTreeMap<Switch, u64>,
}

impl Switchboard {
    /// Replaces any rule for the same switch, operation and merchant.
    pub fn set(&mut self, kind: Kind, rule: Rule) -> Result<(), ControlError> {
        if let Some(fault) = rule.fault(kind) {
            return Err(ControlError::Invalid(fault));
        }
        self.rules.retain(|old| {
            (old.switch, old.operation, &old.merchant_id)
                != (rule.switch, rule.operation, &rule.merchant_id)
        });
        if self.rules.len() == MAX_RULES {
            let limit = format!("a channel holds at most {MAX_RULES} rules");
            return Err(ControlError::Conflict(limit));
        }
        self.rules.push(rule);
        Ok(())
    }

    /// Fires the newest rule that matches, and gives its delay.
    pub fn fire(&mut self, switch: Switch, scope: &Scope) -> Option<Duration> {
        let position = self.rules.iter().rposition(|rule| {
            rule.switch == switch
                && rule.operation.is_none_or(|only| only == scope.operation)
                && (rule.merchant_id.as_ref()).is_none_or(|only| *only == scope.merchant_id)
        })?;
        *self.fired.entry(switch).or_default() += 1;
        let rule = &mut self.rules[position];
        let delay = rule.delay_ms.map(Duration::from_millis);
        rule.times = rule.times.map(|times| times - 1);
        if rule.times == Some(0) {
            self.rules.remove(position);
        }
        Some(delay.or(switch.default_delay()).unwrap_or_default())
    }

    pub fn fires(&mut self, switch: Switch, scope: &Scope) -> bool {
        self.fire(switch, scope).is_some()
    }
}
