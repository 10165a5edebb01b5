//! What each type of issue is called, what it means, and what to do about it.

use counterfoil_aggregates::issue::IssueType;

use super::{Tone, Worded};
use crate::console::language::t;

/// In English and in Chinese.
type Both = (&'static str, &'static str);

impl Worded for IssueType {
    fn wording(self) -> (Tone, &'static str, &'static str) {
        let [(english, chinese), ..] = guide(self);
        (self.severity().tone(), english, chinese)
    }
}

pub fn meaning(kind: IssueType) -> &'static str {
    let [_, (english, chinese), _] = guide(kind);
    t(english, chinese)
}

pub fn advice(kind: IssueType) -> &'static str {
    let [.., (english, chinese)] = guide(kind);
    t(english, chinese)
}

const MEND_CHANNEL: Both = (
    "Check that the channel is up and that its keys are right. The next readable answer resolves this.",
    "检查渠道是否可用、密钥是否正确。下一次得到有效答复后会自动解决。",
);
const AWAIT_CHANNEL: Both = (
    "Wait: queries go on. Abandon it only if the channel says in writing that it will never be carried out.",
    "请等待，查询会继续。只有渠道书面确认不会执行时，才可以放弃。",
);

/// Its name, its meaning and what to do.
#[rustfmt::skip]
fn guide(kind: IssueType) -> [Both; 3] {
    use IssueType::*;
    match kind {
        PaymentAmountMismatch => [
            ("Wrong amount paid", "支付金额不符"),
            ("The channel reported a success with another amount or currency, or with none.", "渠道报告支付成功，但金额或币种不一致，或没有给出金额。"),
            ("Check with the channel. Do not fulfil a mismatched payment; refund what a query confirms.", "与渠道核对。信息不符的支付不要履约，查询确认的金额可以退还。"),
        ],
        PaymentMerchantMismatch => [
            ("Another merchant was paid", "收款商户不符"),
            ("The money went to a registered merchant other than the payment's.", "款项进入了另一个已登记商户的账户。"),
            ("Do not fulfil the order. Settle it with the merchant that holds the money.", "不要履约。与实际收款的商户协商处理。"),
        ],
        PaymentCollectorUnknown => [
            ("Unknown merchant was paid", "收款商户未登记"),
            ("The money went to a merchant that is not registered on this channel.", "款项进入了未在此渠道登记的商户账户。"),
            ("Do not fulfil the order. Ask the channel who holds the money.", "不要履约。向渠道查明款项在谁手中。"),
        ],
        PaymentMerchantUnverified => [
            ("Merchant not named", "收款商户未核实"),
            ("The channel reported a success without saying which merchant was paid.", "渠道报告支付成功，但没有说明收款商户。"),
            ("Refresh the payment. If the answer still names no merchant, ask the channel.", "刷新这笔支付。若答复中仍没有商户，请询问渠道。"),
        ],
        PaymentDuplicate => [
            ("Paid twice", "重复支付"),
            ("The order was paid twice, or one payment has two serials.", "同一订单被支付了两次，或同一笔支付有两个流水号。"),
            ("A second payment goes back by itself: watch its refund. A second serial must be returned at the channel.", "重复的支付会自动退回，请关注其退款。多出的流水号需要到渠道退还。"),
        ],
        PaymentOrderCancelled => [
            ("Paid after cancelling", "取消后到账"),
            ("The payer paid after the merchant was told that the payment is over.", "商户已被告知支付结束，之后付款人才完成付款。"),
            ("Do not fulfil the order. Watch the automatic refund, which resolves this.", "不要履约。关注自动退款，退款成功后会自动解决。"),
        ],
        PaymentCloseConflict => [
            ("Close refused as paid", "关单时已支付"),
            ("The channel refused a close because the payment is paid, but has reported no success.", "渠道以已支付为由拒绝关单，但尚未报告支付成功。"),
            ("Refresh the payment. If no success follows, ask the channel.", "刷新这笔支付。若仍未报告成功，请询问渠道。"),
        ],
        PaymentQueryConflict => [
            ("Query denies a success", "查询结果与成功矛盾"),
            ("The payment was reported paid, and a query says otherwise.", "这笔支付曾被报告成功，但查询结果与之不符。"),
            ("Check the channel's statement before you fulfil the order.", "履约前请先核对渠道对账单。"),
        ],
        PaymentNotFound => [
            ("Unknown payment", "支付不存在"),
            ("A verified callback is about a payment that the ledger does not have.", "收到验签通过的回调，但账本中没有对应的支付。"),
            ("Find out what else uses this channel account, or whether a backup was restored.", "查明是否有其他系统在使用此渠道账户，或是否恢复过备份。"),
        ],
        PaymentPendingTimeout => [
            ("Payment is slow", "支付超时未完成"),
            ("The payment is still unpaid after the usual wait.", "超过正常等待时间后仍未付款。"),
            ("Usually nothing: it is closed when it expires. Close it sooner if the order is over.", "通常无需处理，到期后会自动关闭。若订单已结束，可以提前关闭。"),
        ],
        PaymentQueryFailed => [
            ("Payment query failed", "支付查询失败"),
            ("A query about the payment had no readable answer.", "查询这笔支付时没有得到有效答复。"),
            MEND_CHANNEL,
        ],
        PaymentCloseUnconfirmed => [
            ("Close unconfirmed", "关单未确认"),
            ("Three closes went unconfirmed, so the payer may still be able to pay.", "三次关单均未得到确认，付款人可能仍可付款。"),
            ("Wait: queries go on, and a late payment goes back by itself.", "请等待。查询会继续，迟到的付款会自动退回。"),
        ],
        PaymentProviderFailed => [
            ("Failed at the channel", "渠道侧支付失败"),
            ("A query found that the payment had failed. No money moved.", "查询发现支付已失败，没有资金变动。"),
            ("Nothing. It is here for the record.", "无需处理，仅作记录。"),
        ],
        ConfirmPendingTimeout => [
            ("Confirm is slow", "结算确认超时"),
            ("The settlement confirm is still in flight after the usual wait.", "超过正常等待时间后，结算确认仍在途。"),
            AWAIT_CHANNEL,
        ],
        ConfirmFailed => [
            ("Confirm failed", "结算确认失败"),
            ("The settlement confirm failed, so the channel still holds the money.", "结算确认失败，款项仍留在渠道。"),
            ("Have the merchant confirm again, or refund the payment.", "请商户重新确认，或将这笔支付退款。"),
        ],
        ConfirmConflict => [
            ("Confirm conflict", "结算确认冲突"),
            ("A confirm succeeded late, was reversed or has two serials.", "结算确认迟到成功、被冲正，或有两个流水号。"),
            ("Check with the channel what was settled.", "与渠道核对实际结算情况。"),
        ],
        RefundAmountMismatch => [
            ("Wrong amount refunded", "退款金额不符"),
            ("The channel refunded another amount than was asked. The larger counts as spent.", "渠道实际退款金额与申请不一致，已按较大的金额计入。"),
            ("Settle the difference with the channel.", "与渠道核清差额。"),
        ],
        RefundDuplicate => [
            ("Refund has two serials", "退款流水重复"),
            ("The channel reported a second payout for one refund.", "渠道对同一笔退款报告了第二次出款。"),
            ("Check the statement for a second payout, and claim it back from the channel.", "核对对账单是否重复出款，如有请向渠道追回。"),
        ],
        RefundReversed => [
            ("Refund reversed", "退款被冲正"),
            ("The refund succeeded, and a later query says that it failed. The payer may not have the money.", "退款曾经成功，之后的查询却显示失败，付款人可能没有收到款项。"),
            ("Get the channel's written answer, abandon the refund, and refund again.", "取得渠道的书面答复，放弃这笔退款，然后重新退款。"),
        ],
        RefundNotFound => [
            ("Unknown refund", "退款不存在"),
            ("A verified callback is about a refund that the ledger does not have.", "收到验签通过的回调，但账本中没有对应的退款。"),
            ("Find out whether someone refunded at the channel directly, before you refund again.", "再次退款前，先查明是否有人直接在渠道后台退过款。"),
        ],
        LateRefundAfterTerminal => [
            ("Failed refund succeeded", "退款失败后又成功"),
            ("A refund that was recorded as failed was paid out after all.", "一笔已记为失败的退款最终仍然出款了。"),
            ("Check whether another refund replaced it, so that the payer was refunded twice.", "检查是否已另行退款，导致付款人收到两次退款。"),
        ],
        StrandedRefundRejected => [
            ("Automatic refund failed", "自动退款失败"),
            ("Stranded money could not be returned, so the payer is still owed it.", "滞留款项未能退回，仍欠付款人这笔钱。"),
            ("Fix the cause, such as a low balance, then refund from the payment's page.", "排除原因（如余额不足）后，在支付页面手动退款。"),
        ],
        RefundPendingTimeout => [
            ("Refund is slow", "退款超时未完成"),
            ("The refund is still in flight after the usual wait. Its amount stays reserved.", "超过正常等待时间后退款仍在途，金额保持占用。"),
            AWAIT_CHANNEL,
        ],
        RefundQueryFailed => [
            ("Refund query failed", "退款查询失败"),
            ("A query about the refund had no readable answer.", "查询这笔退款时没有得到有效答复。"),
            MEND_CHANNEL,
        ],
        WebhookUndelivered => [
            ("Webhooks undelivered", "Webhook 未送达"),
            ("A webhook endpoint keeps failing, or has answered that it is gone.", "某个 Webhook 端点持续失败，或答复已不存在。"),
            ("Mend the endpoint, then replay what it missed.", "修复端点，然后重放未送达的通知。"),
        ],
        ReconcilerAbsent => [
            ("No reconciler", "对账程序未运行"),
            ("An external channel has work due, and no reconciler is leasing it.", "外部渠道有到期任务，但没有对账程序来领取。"),
            ("Start your reconciler. Until then, this channel's queries and waiting refunds are not sent.", "启动你的对账程序。在此之前，该渠道的查询和待发退款都不会发出。"),
        ],
        ChannelKeysChanged => [
            ("Channel keys changed", "渠道密钥已变更"),
            ("The keys of a channel with payments were changed. Whoever holds the new ones can report payments as paid.", "已有支付的渠道更换了密钥。持有新密钥的人可以报告支付成功。"),
            ("Check with whoever changed them that it was intended. If not, pause the channel and restore its keys.", "向变更人确认是否有意为之。若不是，请暂停渠道并恢复密钥。"),
        ],
        StatementOnly => [
            ("Only in the statement", "账单有、账本无"),
            ("The channel's statement lists money that the ledger knows nothing of.", "渠道对账单中有一笔账本里没有的资金变动。"),
            ("Find out what else uses this channel account, or who acted at the channel directly.", "查明是否有其他系统在使用此渠道账户，或有人直接在渠道后台操作。"),
        ],
        LedgerOnly => [
            ("Only in the ledger", "账本有、账单无"),
            ("The ledger says that money moved, and no statement lists it.", "账本记录了资金变动，但对账单中没有。"),
            ("Import the statements of the days before and after. If it is still missing, ask the channel.", "导入前后两天的对账单。若仍然缺失，请询问渠道。"),
        ],
        StatementAmountMismatch => [
            ("Statement amount differs", "账单金额不符"),
            ("The statement and the ledger give different amounts.", "对账单与账本的金额不一致。"),
            ("Ask the channel which amount moved, and settle the difference.", "向渠道确认实际金额，并核清差额。"),
        ],
        StatementFeeMismatch => [
            ("Statement fee differs", "账单手续费不符"),
            ("The statement's fee is not the one that the channel reported earlier.", "对账单中的手续费与渠道此前报告的不一致。"),
            ("Compare both with your contract's rate, and claim any excess.", "按合同费率核对，如有多收请向渠道追回。"),
        ],
        StatementStatusMismatch => [
            ("Statement status differs", "账单状态不符"),
            ("The statement and the ledger disagree on whether the money moved.", "对于资金是否变动，对账单与账本不一致。"),
            ("Refresh the payment or refund. If they still disagree, ask the channel.", "刷新这笔支付或退款。若仍不一致，请询问渠道。"),
        ],
        StatementDuplicate => [
            ("Twice in the statement", "账单记录重复"),
            ("Statements list the same payment or refund more than once.", "同一笔支付或退款在对账单中出现了多次。"),
            ("Ask the channel whether the money moved twice.", "向渠道确认资金是否变动了两次。"),
        ],
    }
}
