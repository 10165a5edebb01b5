//! Stored formats. The vectors were computed with Python, not with this crate.

use counterfoil_aggregates::access::{Key, KeyFact, User, UserFact};
use counterfoil_aggregates::channel::{Channel, ChannelFact};
use counterfoil_aggregates::issue::{IssueFact, IssueType, Subject};
use counterfoil_aggregates::order::{Order, OrderFact};
use counterfoil_aggregates::payment::{
    Payment, PaymentCommand, PaymentFact, PaymentTerms, Settlement,
};
use counterfoil_aggregates::refund::{
    Refund, RefundFact, automatic_refund_no, is_automatic_refund_no,
};
use counterfoil_aggregates::report::Source::Callback;
use counterfoil_aggregates::statement::StatementFact;
use counterfoil_aggregates::tenant::{TENANT_KEY, Tenant, TenantFact};
use counterfoil_aggregates::transfer::TransferFact;
use counterfoil_aggregates::webhooks::{CheckpointFact, WebhookFact};
use counterfoil_aggregates::{Fact, TenantId, stored};
use strum::VariantNames;

use crate::story::*;

const TENANT: TenantId = TenantId(uuid::uuid!("6f1c2a34-5b6d-4e7f-8a9b-0c1d2e3f4a5b"));

fn check<F: Fact>(event_type: &str, version: &str, payload: &str) {
    let event = stored::decode::<F>(event_type, version, payload).expect(event_type);
    assert_eq!(event.fact.event_type(), event_type);
    assert_eq!(serde_json::to_string(&event).unwrap(), payload);
    assert!(stored::decode::<F>(event_type, "99.0.0", payload).is_err());
}

#[test]
fn stream_and_issue_ids_never_change() {
    for (id, expected) in [
        (
            TENANT.stream::<Payment>("P1"),
            "4b23d96f42775feb9259f0b0669c06c6",
        ),
        (
            TENANT.stream::<Payment>("订单-1"),
            "63a5ac32fc455ca58bc107a70c989472",
        ),
        (
            TENANT.stream::<Refund>("P1"),
            "7a424b78c6225257ae0b62dc98483ec4",
        ),
        (
            TENANT.stream::<Order>("P1"),
            "b9fbc8d8cc0d535b88b5f113c4018c68",
        ),
        (
            TENANT.stream::<Channel>("main"),
            "c5ede05dcd805f578713183f8ed47d74",
        ),
        (
            TENANT.stream::<Tenant>(TENANT_KEY),
            "b1dd7b0e899b5948b1c0b269d093d6ac",
        ),
        (
            TENANT.stream::<Key>("k1"),
            "59113e8cd8385271b0d315f071b9c386",
        ),
        (
            TENANT.stream::<User>("operator"),
            "67646c90a9035a2090d40646d85f385a",
        ),
        (
            Subject::new("main", "P1").issue_id(TENANT, IssueType::PaymentDuplicate),
            "20464e0412ef5bdaae25875d81bb5b47",
        ),
    ] {
        assert_eq!(id.to_string(), expected);
    }
}

#[test]
fn follow_up_numbers_never_change() {
    let mut payment = created_with(PaymentTerms {
        trace_no: TENANT.stream::<Payment>("P1").into(),
        settlement: Settlement::Delayed,
        ..terms()
    });
    payment.when(CLOSE);
    payment.at(60).when(PaymentCommand::SendClose);
    payment.when(PaymentCommand::SendClose);
    payment.tell(success(Callback));
    payment.when(PaymentCommand::RequestConfirm { amount: None });
    let payment = payment.state;
    assert_eq!(
        payment.closes[0].trace_no.as_str(),
        "2e5c0cc1a3355c9d96769a139d671479"
    );
    assert_eq!(
        payment.closes[1].trace_no.as_str(),
        "8df749cb81f6588ea5f7199eb8a09bd3"
    );
    assert_eq!(
        payment.confirm.unwrap().trace_no.as_str(),
        "e92c532c5a9b5f23aa980a5135f613d6"
    );
    let refund_no = automatic_refund_no(&payment.terms.trace_no);
    assert_eq!(refund_no, "stranded-4b23d96f42775feb9259f0b0669c06c6");
    assert!(is_automatic_refund_no(&refund_no) && !is_automatic_refund_no("stranded-1"));
}

#[test]
fn every_event_type_has_one_fixture_that_survives_byte_for_byte() {
    let mut pinned = Vec::new();
    for line in include_str!("events.tsv").lines() {
        let fields: Vec<_> = line.split('\t').collect();
        let check = match line.split_once('.').unwrap().0 {
            "tenant" => check::<TenantFact>,
            "user" => check::<UserFact>,
            "key" => check::<KeyFact>,
            "channel" => check::<ChannelFact>,
            "webhook" => check::<WebhookFact>,
            "checkpoint" => check::<CheckpointFact>,
            "statement" => check::<StatementFact>,
            "order" => check::<OrderFact>,
            "issue" => check::<IssueFact>,
            "payment" => check::<PaymentFact>,
            "refund" => check::<RefundFact>,
            other => panic!("no aggregate is named {other}"),
        };
        check(fields[0], fields[1], fields[2]);
        pinned.push(fields[0]);
    }
    let mut declared: Vec<_> = [
        ("tenant.", TenantFact::VARIANTS),
        ("user.", UserFact::VARIANTS),
        ("key.", KeyFact::VARIANTS),
        ("channel.", ChannelFact::VARIANTS),
        ("webhook.", WebhookFact::VARIANTS),
        ("checkpoint.", CheckpointFact::VARIANTS),
        ("statement.", StatementFact::VARIANTS),
        ("order.", OrderFact::VARIANTS),
        ("issue.", IssueFact::VARIANTS),
        ("payment.", PaymentFact::VARIANTS),
        ("payment.confirm_", TransferFact::VARIANTS),
        ("refund.", &["created"]),
        ("refund.", TransferFact::VARIANTS),
    ]
    .into_iter()
    .flat_map(|(prefix, names)| names.iter().map(move |name| format!("{prefix}{name}")))
    // It only wraps the transfer's facts.
    .filter(|name| name != "payment.confirm")
    .collect();
    declared.sort();
    pinned.sort();
    assert_eq!(pinned, declared);
    assert!(declared.windows(2).all(|pair| pair[0] != pair[1]));
}
