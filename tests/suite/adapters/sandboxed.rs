//! Both adapters against the sandbox, which shares no wire code with them.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use counterfoil::channels::{Adapter, Claim, Notice, Payer, provider};
use counterfoil::sandbox::{Channel, Kind, Operation, Sandbox, Switch};
use counterfoil_aggregates::payment::{Payment, Settlement};
use counterfoil_aggregates::report::Outcome::*;
use serde_json::json;

use super::script::Script;
use super::{MERCHANT, TIMEOUT, close, confirm, connect, payment, refund, yuan};

const KINDS: [Kind; 2] = [Kind::Huifu, Kind::Leshouying];

pub struct Rig {
    pub adapter: Arc<dyn Adapter>,
    pub channel: Channel,
    callbacks: Script,
    _sandbox: Sandbox,
}

impl Rig {
    pub async fn start(kind: Kind) -> Self {
        let sandbox = Sandbox::start(([127, 0, 0, 1], 0).into()).await.unwrap();
        let (channel, callbacks) = (sandbox.channel(kind).clone(), Script::start().await);
        channel.set_close_min_age(Duration::ZERO);
        Self {
            adapter: connect(
                &kind.to_string(),
                channel.settings(),
                Some(callbacks.url.clone()),
            ),
            channel,
            callbacks,
            _sandbox: sandbox,
        }
    }

    async fn open(&self, mut payment: Payment) -> Payment {
        let report = self
            .adapter
            .create(&payment, &Payer::default())
            .await
            .report;
        assert_eq!(report.outcome, Pending, "{report:?}");
        payment.receipt.channel_serial = report.evidence.channel_serial;
        payment
    }

    async fn unpaid(&self, number: &str, amount: &str) -> Payment {
        self.open(payment(number, "wechat_qr", amount, Utc::now()))
            .await
    }

    pub async fn paid(&self, number: &str, amount: &str) -> Payment {
        let payment = self.unpaid(number, amount).await;
        self.channel.pay(number).unwrap();
        payment
    }

    async fn hear(&self, wanted: impl Fn(&Notice) -> bool) {
        let is_wanted = |(_, body): &(_, String)| {
            wanted(&self.adapter.callback(body.as_bytes()).unwrap().notice)
        };
        let waiting = async {
            while !self.callbacks.heard().iter().any(is_wanted) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(TIMEOUT, waiting)
            .await
            .expect("the callback came");
    }
}

#[tokio::test]
async fn no_fen_is_lost_and_queries_alone_conclude_payments_and_refunds() {
    for kind in KINDS {
        let rig = Rig::start(kind).await;
        rig.channel.set(Switch::DropCallback).unwrap();
        rig.channel.set(Switch::SlowRefund).unwrap();
        for (amount, fen) in [("0.03", 3), ("1.67", 167), ("2.68", 268), ("19.90", 1990)] {
            let (number, refund_number) = (format!("P{fen}"), format!("R{fen}"));
            let payment = rig.unpaid(&number, amount).await;
            assert_eq!(rig.adapter.query(&payment).await.outcome, Pending);
            rig.channel.pay(&number).unwrap();
            let (report, booked) = (
                rig.adapter.query(&payment).await,
                rig.channel.payment(&number).unwrap(),
            );
            assert_eq!(
                (report.outcome, report.money),
                (Succeeded, Some(yuan(amount)))
            );
            assert_eq!(report.merchant_id.as_deref(), Some(MERCHANT));
            assert_eq!(
                (booked.order.amount_fen, Some(booked.serial)),
                (fen, report.evidence.channel_serial)
            );

            let refund = refund(&refund_number, amount, Utc::now());
            assert_eq!(rig.adapter.refund(&payment, &refund).await.outcome, Pending);
            let report = rig.adapter.query_refund(&payment, &refund).await;
            assert_eq!(report.outcome, Pending, "{kind} {report:?}");
            rig.channel.finish_pending();
            let report = rig.adapter.query_refund(&payment, &refund).await;
            assert_eq!(report.outcome, Succeeded);
            assert!(report.money.is_none_or(|money| money == yuan(amount)));
            assert_eq!(rig.channel.payout(&refund_number).unwrap().amount_fen, fen);
            if (kind, fen) == (Kind::Huifu, 1990) {
                assert_eq!(report.evidence.fee, Some(-yuan("0.12").amount));
            }
        }
        assert!(rig.channel.fired(Switch::DropCallback) > 0 && rig.callbacks.heard().is_empty());
    }
}

#[tokio::test]
async fn every_method_is_accepted_and_gives_the_payer_a_way_to_pay() {
    let payer = json!({"open_id": "o1", "app_id": "wx1", "auth_code": "134567890123456789", "ip": "192.0.2.1"});
    let payer: Payer = serde_json::from_value(payer).unwrap();
    for kind in KINDS {
        let (rig, provider) = (Rig::start(kind).await, provider(&kind.to_string()).unwrap());
        for method in provider.methods() {
            let payment = payment(method, method, "1.00", Utc::now());
            provider.check_payment(&payment.terms, &payer).unwrap();
            let created = rig.adapter.create(&payment, &payer).await;
            let expected = if method == "barcode" {
                (Succeeded, false)
            } else {
                (Pending, true)
            };
            assert_eq!(
                (created.report.outcome, created.checkout.is_some()),
                expected,
                "{kind} {method} {created:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_close_closes_only_what_is_unpaid() {
    for kind in KINDS {
        let rig = Rig::start(kind).await;
        let (unpaid, paid) = (rig.unpaid("P1", "1.00").await, rig.paid("P2", "1.00").await);
        let first = close("C1", Utc::now());
        let reply = rig.adapter.close(&unpaid, &first).await;
        let last_word = rig
            .adapter
            .query_close(&unpaid, &first)
            .await
            .unwrap_or(reply);
        assert_eq!(last_word.outcome, Closed, "{kind} {last_word:?}");
        assert_eq!(rig.adapter.query(&unpaid).await.outcome, Failed);
        let report = rig.adapter.close(&paid, &close("C2", Utc::now())).await;
        assert!(
            matches!(report.outcome, AlreadyPaid | Failed),
            "{kind} {report:?}"
        );
    }
}

#[tokio::test]
async fn delayed_money_is_confirmed_once() {
    let rig = Rig::start(Kind::Huifu).await;
    let mut delayed = payment("P1", "alipay_qr", "88.50", Utc::now());
    Arc::make_mut(&mut delayed.terms).settlement = Settlement::Delayed;
    let (delayed, confirm) = (rig.open(delayed).await, confirm("F1", Utc::now()));
    rig.channel.pay("P1").unwrap();
    assert_eq!(
        rig.adapter.query_confirm(&delayed, &confirm).await.outcome,
        NotFound
    );
    rig.adapter
        .refund(&delayed, &refund("R1", "8.50", Utc::now()))
        .await;
    rig.channel.finish_pending();
    assert_eq!(rig.channel.books().paid_out_fen(), 850);
    let report = rig.adapter.confirm(&delayed, &confirm).await;
    assert!(matches!(report.outcome, Succeeded | Pending), "{report:?}");
    assert_ne!(
        rig.adapter.confirm(&delayed, &confirm).await.outcome,
        Failed
    );
    assert_eq!(
        rig.adapter.query_confirm(&delayed, &confirm).await.outcome,
        Succeeded
    );
    assert_eq!(rig.channel.payment("P1").unwrap().unconfirmed_fen(), 0);
    assert_eq!(rig.channel.books().confirms.len(), 1);
}

#[tokio::test]
async fn the_sandboxs_callbacks_verify_and_name_what_they_are_about() {
    for kind in KINDS {
        let rig = Rig::start(kind).await;
        rig.channel.set(Switch::UnknownField).unwrap();
        let payment = rig.paid("P1", "5.00").await;
        rig.hear(|notice| match notice {
            Notice::Payment { trace_no, report } => {
                trace_no == "P1" && report.money == Some(yuan("5.00"))
            }
            Notice::Prompt { claim, .. } => *claim == Some(Claim::PaymentSucceeded),
            _ => false,
        })
        .await;
        rig.channel.set(Switch::SlowRefund).unwrap();
        rig.adapter
            .refund(&payment, &refund("R1", "2.00", Utc::now()))
            .await;
        rig.channel.finish_pending();
        rig.hear(|notice| match notice {
            Notice::Refund { trace_no, report } => {
                trace_no == "R1" && report.money == Some(yuan("2.00"))
            }
            Notice::Prompt { claim, .. } => *claim == Some(Claim::RefundSucceeded),
            _ => false,
        })
        .await;
    }
}

#[tokio::test]
async fn a_refund_whose_reply_is_spoilt_is_unknown_sent_once_and_found_by_query() {
    use Switch::*;
    for kind in KINDS {
        let rig = Rig::start(kind).await;
        let payment = rig.paid("P1", "10.00").await;
        for (switch, sent) in [
            LoseReply,
            GatewayError,
            Unsigned,
            BadSignature,
            UnknownStatus,
        ]
        .into_iter()
        .zip(1..)
        {
            rig.channel
                .set(switch.on(Operation::Refund).times(1))
                .unwrap();
            let refund = refund(&format!("R{sent}"), "1.00", Utc::now());
            assert_eq!(
                rig.adapter.refund(&payment, &refund).await.outcome,
                Unknown,
                "{kind} {switch}"
            );
            assert_eq!(
                (
                    rig.channel.fired(switch),
                    rig.channel.calls(Operation::Refund)
                ),
                (1, sent)
            );
            rig.channel.finish_pending();
            assert_eq!(
                rig.adapter.query_refund(&payment, &refund).await.outcome,
                Succeeded
            );
        }
        assert_eq!(rig.channel.books().paid_out_fen(), 500);
    }
}

#[tokio::test]
async fn a_success_that_does_not_fit_is_reported_as_it_is() {
    for kind in KINDS {
        let rig = Rig::start(kind).await;
        let payment = rig.paid("P1", "1.00").await;
        for switch in [
            Switch::WrongAmount,
            Switch::WrongMerchant,
            Switch::UnsortedReply,
        ] {
            if switch.applies_to(kind) {
                rig.channel.set(switch.on(Operation::Query)).unwrap();
            }
        }
        let report = rig.adapter.query(&payment).await;
        assert_eq!(
            (report.outcome, report.money),
            (Succeeded, Some(yuan("1.01")))
        );
        assert_ne!(report.merchant_id.unwrap(), MERCHANT);
    }
}

#[tokio::test]
async fn a_query_for_what_the_channel_never_saw_is_readable() {
    for (kind, expected) in [(Kind::Huifu, NotFound), (Kind::Leshouying, Failed)] {
        let rig = Rig::start(kind).await;
        if kind == Kind::Leshouying {
            rig.channel.set(Switch::MissingReadsAsFailed).unwrap();
        }
        let (payment, refund) = (
            payment("P1", "wechat_qr", "1.00", Utc::now()),
            refund("R1", "1.00", Utc::now()),
        );
        let reports = [
            rig.adapter.query(&payment).await,
            rig.adapter.query_refund(&payment, &refund).await,
        ];
        assert!(
            reports.iter().all(|report| report.outcome == expected),
            "{reports:?}"
        );
    }
}
