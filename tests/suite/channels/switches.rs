//! With every callback dropped and each switch on in turn, the ledger ends equal to the sandbox's books,
//! or the difference is an open issue. Each turn has a merchant of its own, so that they run side by side.

use std::time::Duration;

use counterfoil::sandbox::{Books, Kind, Operation, Rule, Switch};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use super::shop::{BRISK, Shop, order};
use crate::service::{eventually, text, with};

const TURNS_AT_ONCE: usize = 24;
const SHORTLY: Duration = Duration::from_millis(1500);
/// These answer a repeat, a confirm with no split, or an order with no callback URL. We send none of those.
const NEVER_PROVOKED: [Switch; 5] = [
    Switch::RefuseRepeatedRefund,
    Switch::RepeatedRefundPaysAgain,
    Switch::RepeatedOrderOpensAgain,
    Switch::ConfirmWithoutSplit,
    Switch::RequireCallbackUrl,
];

/// The calls that a switch bears on. Those about callbacks and records have tests of their own.
fn calls_of(switch: Switch, kind: Kind) -> &'static [Operation] {
    use {Operation::*, Switch::*};
    match switch {
        DropCallback | LateCallback | RepeatCallback | CallbackOnClose | UnfreezeCallback
        | CallbackNamesRefund => &[],
        ListAsText | UnmaskedCard | StatementNotReady => &[],
        EarlyCallback => &[Create, Refund],
        AutoPay | PayerEntersPin | NoQrCode | RepeatedOrderOpensAgain | RequireCallbackUrl => {
            &[Create]
        }
        Unclosable | PayableAfterClose | SlowClose | MisspeltClose => &[Close],
        SlowRefund
        | FailRefund
        | RefuseRefund
        | RefuseRefundForNow
        | RefuseRepeatedRefund
        | RepeatedRefundPaysAgain
        | PaidReadsAsFailed => &[Refund],
        MissingReadsAsFailed | EchoRefundQuery => &[RefundQuery],
        SlowConfirm | RefuseConfirm | ConfirmWithoutSplit => &[Confirm],
        _ if kind == Kind::Huifu => &[
            Create,
            Query,
            Close,
            CloseQuery,
            Refund,
            RefundQuery,
            Confirm,
            ConfirmQuery,
        ],
        _ => &[Create, Query, Close, Refund, RefundQuery],
    }
}

/// One payment, taken as far as one call, with one switch on for that call.
struct Turn {
    kind: Kind,
    switch: Switch,
    call: Operation,
    /// Of its merchant, its payment and its refund.
    no: String,
}

impl Turn {
    fn rules(&self) -> Vec<Rule> {
        use {Operation::*, Switch::*};
        let fault = match self.switch {
            PayableAfterClose | PaidReadsAsFailed => self.switch.always(),
            SlowRefund | SlowClose | SlowConfirm => self.switch.on(self.call).delay(SHORTLY),
            switch => switch.on(self.call),
        };
        // A query is only made if its call left something open.
        let provocation = match self.call {
            RefundQuery if self.switch == MissingReadsAsFailed => Some(LoseRequest.on(Refund)),
            RefundQuery => Some(SlowRefund.always().delay(SHORTLY)),
            CloseQuery => Some(SlowClose.always().delay(SHORTLY)),
            ConfirmQuery => Some(SlowConfirm.always().delay(SHORTLY)),
            _ => None,
        };
        let rules = provocation.into_iter().chain([fault]);
        rules.map(|rule| rule.times(1).merchant(&self.no)).collect()
    }

    async fn play(&self, shop: &Shop) {
        use Operation::*;
        let (no, channel) = (&self.no, shop.channel(self.kind));
        shop.put(
            &format!("/v1/channels/{}/merchants/{no}", self.kind),
            json!({}),
        )
        .await
        .is(200);
        for rule in self.rules() {
            channel.set(rule).unwrap();
        }
        let mut asked = with(order(self.kind, no, "19.90"), json!({"merchant_id": no}));
        if matches!(self.call, Confirm | ConfirmQuery) {
            asked["settlement"] = json!("delayed");
        } else if self.switch == Switch::PayerEntersPin {
            asked = with(
                asked,
                json!({"method": "barcode", "payer": {"auth_code": "134567890123456789", "ip": "203.0.113.7"}}),
            );
        }
        let created = shop.post("/v1/payments", asked).await.is(201);
        let act = async |what: &str| shop.act(&format!("payments/{no}/{what}")).await.is(200);
        if matches!(self.call, Close | CloseQuery) {
            act("close").await;
            shop.reaches(&format!("payments/{no}"), "CLOSED").await;
        }
        // The payer pays whatever the channel will take, whatever the ledger believes.
        let _ = channel.pay(text(&created["trace_no"]));
        if matches!(self.call, Refund | RefundQuery | Confirm | ConfirmQuery) {
            act("refresh").await;
            shop.reaches(&format!("payments/{no}"), "SUCCEEDED").await;
        }
        if matches!(self.call, Refund | RefundQuery) {
            shop.create_refund(no, no, "2.68").await.is(201);
            act("refresh").await;
        } else if matches!(self.call, Confirm | ConfirmQuery) {
            act("confirm").await;
        }
    }

    /// What is still wrong, if anything is.
    fn fault(&self, books: &Books, payment: &Value, issues: &[Value]) -> Option<String> {
        let order = books
            .payments
            .iter()
            .find(|row| row.order.merchant_id == self.no);
        let payouts = books
            .payouts
            .iter()
            .filter(|row| row.merchant_id == self.no)
            .count();
        assert!(
            payouts <= 1,
            "{} on {} was paid out {payouts} times",
            self.switch,
            self.call
        );
        let theirs = order.map_or((0, 0, 0, false), |order| {
            (
                order.paid_at.map_or(0, |_| order.order.amount_fen),
                order.refunded_fen,
                order.refunding_fen,
                order.confirmed_fen > 0,
            )
        });
        let fen = |field| {
            text(&payment[field])
                .replace('.', "")
                .parse::<i64>()
                .unwrap()
        };
        let ours = (
            fen("paid_amount"),
            fen("refunded_amount"),
            fen("refunding_amount"),
            payment["confirm_status"] == "SUCCEEDED",
        );
        let is_over = ["SUCCEEDED", "STRANDED", "CLOSED", "CREATE_FAILED"]
            .contains(&text(&payment["status"]))
            && ours.2 == 0
            && ["SUCCEEDED", "FAILED"]
                .contains(&payment["confirm_status"].as_str().unwrap_or("FAILED"));
        // Waiting is an excuse only for what Leshouying never got, since it cannot say so.
        let never_got =
            self.kind == Kind::Leshouying && (order.is_none() || (ours.2 > 0 && payouts == 0));
        let is_excused = issues.iter().any(|issue| {
            issue["payment_no"] == self.no && (issue["severity"] == "money" || never_got)
        });
        let is_right = (ours == theirs && is_over) || is_excused;
        (!is_right).then(|| {
            format!(
                "{} on {}: {} {ours:?}, not {theirs:?}",
                self.switch, self.call, payment["status"]
            )
        })
    }
}

async fn try_each_switch(kind: Kind) {
    let shop = Shop::called_back(&[BRISK, &["--channel-rate=0"]].concat()).await;
    let channel = shop.channel(kind);
    channel.set(Switch::DropCallback).unwrap();
    let switches = Switch::iter().filter(|switch| switch.applies_to(kind));
    let pairs = switches.flat_map(|switch| {
        calls_of(switch, kind)
            .iter()
            .map(move |call| (switch, *call))
    });
    let turns: Vec<_> = pairs
        .zip(100..)
        .map(|((switch, call), n)| Turn {
            kind,
            switch,
            call,
            no: n.to_string(),
        })
        .collect();
    stream::iter(&turns)
        .for_each_concurrent(TURNS_AT_ONCE, |turn| turn.play(&shop))
        .await;

    let mut last = Vec::new();
    eventually("each turn has ended rightly", async || {
        let books = channel.books();
        let payments = shop.list("/v1/payments?limit=500").await;
        let issues = shop.list("/v1/issues?status=open&limit=500").await;
        let faults: Vec<_> = turns
            .iter()
            .filter_map(|turn| {
                let payment = payments
                    .iter()
                    .find(|payment| payment["payment_no"] == turn.no);
                turn.fault(&books, payment.unwrap(), &issues)
            })
            .collect();
        if faults != last && faults.len() < TURNS_AT_ONCE {
            eprintln!("still wrong: {faults:#?}");
        }
        last = faults;
        last.is_empty().then_some(())
    })
    .await;
    for Turn { switch, .. } in turns {
        assert_eq!(
            channel.fired(switch) == 0,
            NEVER_PROVOKED.contains(&switch),
            "{switch}"
        );
    }
    assert!(shop.callbacks().is_empty() && channel.fired(Switch::DropCallback) > 0);
}

#[tokio::test]
async fn huifus_books_are_matched_under_each_switch() {
    try_each_switch(Kind::Huifu).await;
}

#[tokio::test]
async fn leshouyings_books_are_matched_under_each_switch() {
    try_each_switch(Kind::Leshouying).await;
}
