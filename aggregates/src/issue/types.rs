//! The kinds of issue, and how grave each is.

use crate::rules::words;

words! {
    /// `money`: the books may be wrong. `stuck`: something is taking too long. `info`: for the record.
    "snake_case"
    pub enum Severity { Money, Stuck, Info }
}

words! {
    #[derive(Default)]
    "SCREAMING_SNAKE_CASE"
    pub enum IssueType {
        #[default]
        PaymentAmountMismatch,
        PaymentMerchantMismatch,
        PaymentCollectorUnknown,
        PaymentMerchantUnverified,
        PaymentDuplicate,
        PaymentOrderCancelled,
        PaymentCloseConflict,
        PaymentQueryConflict,
        PaymentNotFound,
        PaymentPendingTimeout,
        PaymentQueryFailed,
        PaymentCloseUnconfirmed,
        PaymentProviderFailed,
        ConfirmPendingTimeout,
        ConfirmFailed,
        ConfirmConflict,
        RefundAmountMismatch,
        RefundDuplicate,
        RefundReversed,
        RefundNotFound,
        LateRefundAfterTerminal,
        StrandedRefundRejected,
        RefundPendingTimeout,
        RefundQueryFailed,
        WebhookUndelivered,
        ReconcilerAbsent,
        ChannelKeysChanged,
        StatementOnly,
        LedgerOnly,
        StatementAmountMismatch,
        StatementFeeMismatch,
        StatementStatusMismatch,
        StatementDuplicate,
    }
}

impl IssueType {
    /// What matching a statement can find, about a payment or a refund.
    pub const OF_STATEMENTS: [Self; 6] = [
        Self::StatementOnly,
        Self::LedgerOnly,
        Self::StatementAmountMismatch,
        Self::StatementFeeMismatch,
        Self::StatementStatusMismatch,
        Self::StatementDuplicate,
    ];

    pub fn severity(self) -> Severity {
        use IssueType::*;
        match self {
            PaymentPendingTimeout
            | PaymentQueryFailed
            | PaymentCloseUnconfirmed
            | ConfirmPendingTimeout
            | RefundPendingTimeout
            | RefundQueryFailed
            | WebhookUndelivered
            | ReconcilerAbsent => Severity::Stuck,
            PaymentProviderFailed => Severity::Info,
            _ => Severity::Money,
        }
    }

    /// Each finding of this type is a fresh observation, never a redelivered message.
    pub(super) fn is_found_anew(self) -> bool {
        use IssueType::*;
        self.severity() == Severity::Stuck
            || matches!(
                self,
                PaymentCloseConflict
                    | PaymentQueryConflict
                    | RefundReversed
                    | LateRefundAfterTerminal
                    | StrandedRefundRejected
                    | ChannelKeysChanged
            )
    }

    /// Its business number is a refund's, not a payment's.
    pub fn is_about_refund(self) -> bool {
        use IssueType::*;
        matches!(
            self,
            RefundAmountMismatch
                | RefundDuplicate
                | RefundReversed
                | LateRefundAfterTerminal
                | StrandedRefundRejected
                | RefundPendingTimeout
                | RefundQueryFailed
        )
    }
}
