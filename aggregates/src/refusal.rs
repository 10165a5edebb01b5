//! Why a rule said no. A variant's snake-case name is its `code` in the API.

use crate::Money;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Refusal {
    #[error("there is no such {0}")]
    NotFound(&'static str),
    #[error("this number is already in use with a different {0}")]
    TermsDiffer(&'static str),
    #[error("the order is already paid, by payment {0}")]
    OrderPaid(String),
    #[error("an order may have at most {0} payments")]
    TooManyAttempts(usize),
    #[error("a payment that has been paid cannot be closed; refund it")]
    AlreadyPaid,
    #[error("the payment has no money that can be refunded")]
    NotRefundable,
    #[error("only an operator may refund a stranded or mismatched payment")]
    OperatorRequired,
    #[error("only {0} is left to refund")]
    RefundExceedsBudget(Money),
    #[error("a payment may have at most {0} refunds")]
    TooManyRefunds(usize),
    #[error("a refund of this payment is still in flight")]
    RefundInFlight,
    #[error("the payment's settlement is confirmed, or being confirmed")]
    SettlementConfirmed,
    #[error("only a succeeded payment with delayed settlement and money left can be confirmed")]
    NotConfirmable,
    #[error("the amount to confirm must be exactly the remainder, {0}")]
    ConfirmAmountDiffers(Money),
    #[error("the payment has no confirm")]
    ConfirmNotRequested,
    #[error("nothing is waiting to be sent")]
    NothingToSend,
    #[error("only what is in flight or was reversed can be abandoned")]
    NotAbandonable,
    #[error(
        "a send may still be in transit; wait until it is answered or older than pending-after"
    )]
    SendInTransit,
    #[error("nobody has asked to abandon this")]
    AbandonNotRequested,
    #[error("a different user must approve")]
    SecondUserRequired,
    #[error("the issue already has this conclusion; add a comment instead")]
    IssueConcluded,
    #[error("the channel is paused, and is sent nothing new")]
    ChannelPaused,
    #[error("the channel has payments, so its {0} cannot change")]
    ChannelInUse(String),
    #[error("facts about a built-in channel come from that channel alone")]
    ChannelNotExternal,
    #[error("a channel may have at most {0} merchants")]
    TooManyMerchants(usize),
    #[error("a tenant may have at most {0} webhooks")]
    TooManyWebhooks(usize),
    #[error(
        "the read models lag behind the log, so nothing was matched; let `counterfoil rebuild` finish, then import again"
    )]
    ReadModelsIncomplete,
    #[error("a {0} with this name already exists")]
    NameTaken(&'static str),
    #[error("the user is disabled")]
    UserDisabled,
    #[error("this link has been used, replaced or has expired; ask for a new one")]
    LinkSpent,
    #[error("the {0} must not be blank")]
    TextRequired(&'static str),
}

impl Refusal {
    /// The request field at fault, if one is.
    pub fn field(&self) -> Option<&str> {
        match self {
            Self::TermsDiffer(field) | Self::TextRequired(field) => Some(field),
            Self::ChannelInUse(field) => Some(field),
            Self::OrderPaid(_) | Self::TooManyAttempts(_) => Some("order_no"),
            Self::RefundExceedsBudget(_) | Self::ConfirmAmountDiffers(_) => Some("amount"),
            _ => None,
        }
    }

    pub(crate) fn unless_written(field: &'static str, text: &str) -> Result<(), Self> {
        if text.trim().is_empty() {
            Err(Self::TextRequired(field))
        } else {
            Ok(())
        }
    }

    /// Refuses a repeated number for the first of its terms that is not the same.
    pub fn unless_same<const N: usize>(terms: [(&'static str, bool); N]) -> Result<(), Self> {
        match terms.into_iter().find(|(_, same)| !same) {
            Some((field, _)) => Err(Self::TermsDiffer(field)),
            None => Ok(()),
        }
    }
}
