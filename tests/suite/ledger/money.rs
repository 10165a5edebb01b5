//! Faults that other payment systems shipped, with two nodes where they race.

use serde_json::{Value, json};

use super::steps::*;
use crate::service::*;

fn refund(no: &str, amount: &str) -> (&'static str, Value) {
    let body = json!({"refund_no": no, "payment_no": "P1", "amount": amount});
    ("/v1/refunds", body)
}

fn statuses(replies: &[Reply]) -> Vec<u16> {
    replies.iter().map(|reply| reply.status).collect()
}

async fn attempt(client: &Client, no: &str, order_no: &str) -> Reply {
    let body = with(payment(no, "10.00"), json!({"order_no": order_no}));
    client.post("/v1/payments", body).await
}

#[tokio::test]
async fn of_two_refunds_that_would_overdraw_one_is_refused_and_the_last_cent_is_kept() {
    let service = Service::start().await;
    let (_node, other) = service.join(&[]).await;
    service.pay("P1", "100.00").await;
    // Now both nodes hold the payment in memory.
    other.report_paid("P1", "100.00").await.is(200);
    let both = [refund("R1", "60.00"), refund("R2", "60.00")];
    let replies = race(&service, &other, both).await;
    assert_eq!(statuses(&replies), [201, 409]);
    assert_has(
        &replies[1].body,
        json!({"code": "refund_exceeds_budget", "field": "amount"}),
    );
    assert_eq!(count_events(&service, "refund.sent").await, 1);

    let over = other.create_refund("R3", "P1", "40.01").await;
    over.refused(409, "refund_exceeds_budget");
    service.create_refund("R3", "P1", "40.00").await.is(201);
    let cent = other.create_refund("R4", "P1", "0.01").await;
    cent.refused(409, "refund_exceeds_budget");
    assert_has(
        &service.payment("P1").await,
        json!({"refunding_amount": "100.00", "refundable_amount": "0.00"}),
    );
}

#[tokio::test]
async fn equal_refunds_are_two_under_two_numbers_and_one_under_one() {
    let service = Service::start().await;
    let (_node, other) = service.join(&[]).await;
    service.pay("P1", "100.00").await;
    let two = [refund("R1", "5.00"), refund("R2", "5.00")];
    assert_eq!(statuses(&race(&service, &other, two).await), [201, 201]);
    let one = [refund("R3", "5.00"), refund("R3", "5.00")];
    assert_eq!(statuses(&race(&service, &other, one).await), [200, 201]);
    assert_eq!(count_events(&service, "refund.sent").await, 3);
    assert_eq!(service.payment("P1").await["refunding_amount"], "15.00");
}

#[tokio::test]
async fn an_unanswered_refund_stays_reserved_through_a_restart_and_a_retry() {
    let mut service = Service::start().await;
    service.pay("P1", "10.00").await;
    service.create_refund("R1", "P1", "10.00").await.is(201);
    report(&service, "refunds/R1/create-result", outcome("unknown")).await;
    service.restart(&[]).await;
    let anew = service.create_refund("R2", "P1", "10.00").await;
    anew.refused(409, "refund_exceeds_budget");
    let seen = service.create_refund("R1", "P1", "10.00").await.is(200);
    let denied = report(&service, "refunds/R1/query-result", answer("failed", &seen)).await;
    assert_has(&denied, json!({"status": "CREATED", "send_attempts": 1}));
    report(&service, "refunds/R1/query-result", outcome("succeeded")).await;
    assert_eq!(service.payment("P1").await["refunded_amount"], "10.00");
}

#[tokio::test]
async fn a_query_that_a_send_overtook_concludes_nothing() {
    let service = Service::start().await;
    service.pay("P1", "10.00").await;
    let seen = service.create_refund("R1", "P1", "10.00").await.is(201);
    let landed = report(&service, "refunds/R1/create-result", outcome("pending")).await;
    for denial in ["not_found", "failed"] {
        let late = report(&service, "refunds/R1/query-result", answer(denial, &seen)).await;
        assert_eq!(late["status"], "REFUNDING");
    }
    assert_eq!(service.payment("P1").await["refundable_amount"], "0.00");

    let fresh = answer("failed", &landed);
    let failed = report(&service, "refunds/R1/query-result", fresh).await;
    assert_eq!(failed["status"], "FAILED");
    assert_eq!(service.payment("P1").await["refundable_amount"], "10.00");
}

#[tokio::test]
async fn a_success_after_a_refund_failed_is_recorded_even_beyond_the_budget() {
    let service = Service::start().await;
    service.pay("P1", "10.00").await;
    service.create_refund("R1", "P1", "10.00").await.is(201);
    let seen = report(&service, "refunds/R1/create-result", outcome("failed")).await;
    assert_eq!(service.payment("P1").await["refunding_amount"], "10.00");
    report(&service, "refunds/R1/query-result", answer("failed", &seen)).await;
    service.create_refund("R2", "P1", "10.00").await.is(201);
    for path in ["refunds/R2/callback", "refunds/R1/callback"] {
        report(&service, path, outcome("succeeded")).await;
    }
    assert_eq!(service.payment("P1").await["refunded_amount"], "20.00");
    assert_eq!(service.open_issues().await, ["LATE_REFUND_AFTER_TERMINAL"]);
}

#[tokio::test]
async fn callbacks_that_come_early_or_again_change_nothing_later() {
    let service = Service::start().await;
    service.pay("P1", "10.00").await;
    let paid = |no| json!({"outcome": "succeeded", "amount": "3.00", "channel_serial": no});
    for no in ["R1", "R2"] {
        service.create_refund(no, "P1", "3.00").await.is(201);
        report(&service, &format!("refunds/{no}/callback"), paid(no)).await;
    }
    let before = service.event_count().await;
    report(&service, "refunds/R1/callback", paid("R1")).await;
    service.report_paid("P1", "10.00").await.is(200);
    for path in ["payments/P1/create-result", "refunds/R2/create-result"] {
        let after = report(&service, path, outcome("pending")).await;
        assert_eq!(after["status"], "SUCCEEDED");
    }
    assert_eq!(service.event_count().await, before);
    assert_eq!(service.list("/v1/refunds").await.len(), 2);
    assert_eq!(service.payment("P1").await["refunded_amount"], "6.00");
}

#[tokio::test]
async fn one_attempts_failure_never_unpays_the_order() {
    let service = Service::start().await;
    for (order_no, failure_first) in [("O1", true), ("O2", false)] {
        let [failing, paying, further] = ["A", "B", "C"].map(|no| format!("{order_no}{no}"));
        attempt(&service, &failing, order_no).await.is(201);
        attempt(&service, &paying, order_no).await.is(201);
        let mut notices = [
            (format!("payments/{failing}/callback"), outcome("failed")),
            (
                format!("payments/{failing}/create-result"),
                outcome("failed"),
            ),
            (
                format!("payments/{paying}/callback"),
                success(&paying, "10.00"),
            ),
        ];
        if !failure_first {
            notices.reverse();
        }
        for (path, notice) in notices {
            report(&service, &path, notice).await;
        }
        let late = format!("payments/{paying}/callback");
        let paid = report(&service, &late, outcome("failed")).await;
        assert_eq!(paid["status"], "SUCCEEDED");
        let refused = attempt(&service, &further, order_no).await;
        refused.refused(409, "order_paid");
    }
    assert!(service.open_issues().await.is_empty());
}

#[tokio::test]
async fn of_two_attempts_paid_at_once_one_succeeds_and_one_is_returned() {
    let service = Service::start().await;
    let (_node, other) = service.join(&[]).await;
    attempt(&service, "A", "O1").await.is(201);
    attempt(&other, "B", "O1").await.is(201);
    let both = [
        ("/v1/payments/A/callback", success("A", "10.00")),
        ("/v1/payments/B/callback", success("B", "10.00")),
    ];
    race(&service, &other, both).await;
    let payments = service.list("/v1/payments").await;
    let mut ends = fields(&payments, "status");
    ends.sort();
    assert_eq!(ends, ["STRANDED", "SUCCEEDED"]);
    assert_eq!(service.open_issues().await, ["PAYMENT_DUPLICATE"]);
    assert_eq!(service.list("/v1/refunds").await.len(), 1);
}

#[tokio::test]
async fn money_paid_after_a_close_is_stranded_once_and_returned_once() {
    let service = Service::start().await;
    let (_node, other) = service.join(&[]).await;
    service.create_payment("P1", "10.00").await.is(201);
    order(&service, "payments/P1/close").await;
    report(&service, "payments/P1/close-result", outcome("closed")).await;
    let paid = ("/v1/payments/P1/callback", success("P1", "10.00"));
    for reply in race(&service, &other, [paid.clone(), paid]).await {
        assert_eq!(reply.is(200)["status"], "STRANDED");
    }
    assert_eq!(count_events(&service, "payment.stranded").await, 1);
    assert_eq!(service.open_issues().await, ["PAYMENT_ORDER_CANCELLED"]);
    assert_eq!(service.list("/v1/refunds").await.len(), 1);

    let poll = ("/v1/reconciliation/leases", json!({"channel": CHANNEL}));
    let pages = race(&service, &other, [poll.clone(), poll]).await;
    let leases: Vec<Value> = pages
        .into_iter()
        .flat_map(|page| page.is(200)["data"].as_array().unwrap().clone())
        .collect();
    assert_eq!(fields(&leases, "action"), ["send_refund"]);
    let refund = &leases[0]["refund"];
    assert_has(refund, json!({"automatic": true, "amount": "10.00"}));

    let path = format!("/v1/refunds/{}/query-result", text(&refund["refund_no"]));
    let returned = (path.as_str(), outcome("succeeded"));
    let replies = race(&service, &other, [returned.clone(), returned]).await;
    assert_eq!(statuses(&replies), [200, 200]);
    assert_eq!(count_events(&service, "refund.succeeded").await, 1);
    assert_eq!(service.payment("P1").await["refunded_amount"], "10.00");
    assert!(service.open_issues().await.is_empty());
}

#[tokio::test]
async fn an_early_no_such_trade_leaves_the_payment_payable() {
    let service = Service::start().await;
    let created = service.create_payment("P1", "10.00").await.is(201);
    let query = "payments/P1/query-result";
    let unseen = report(&service, query, answer("not_found", &created)).await;
    assert_eq!(unseen["status"], "CREATED");
    let known = report(&service, "payments/P1/create-result", outcome("pending")).await;
    let unscanned = report(&service, query, answer("not_found", &known)).await;
    assert_eq!(unscanned["status"], "PREPAY_CREATED");
    let paid = service.report_paid("P1", "10.00").await.is(200);
    assert_has(&paid, json!({"status": "SUCCEEDED", "next_action": null}));
    assert!(service.list("/v1/issues").await.is_empty());
}

#[tokio::test]
async fn no_fen_is_lost_and_none_is_rounded() {
    let service = Service::start().await;
    for (amount, fen) in [("0.03", 3), ("1.67", 167), ("2.68", 268), ("19.90", 1990)] {
        let no = format!("P{fen}");
        assert_eq!(service.pay(&no, amount).await["paid_amount"], amount);
        let stored = format!(
            "SELECT paid_amount * 100 = {fen} FROM payment_transaction WHERE payment_no = '{no}'"
        );
        assert_eq!(service.sql(&stored).await, "true");
    }
    for reply in [
        service.create_payment("P1", "1.005").await,
        service.report_paid("P1990", "19.901").await,
        service.create_refund("R1", "P1990", "1.005").await,
    ] {
        assert_eq!(reply.refused(422, "invalid_input")["field"], "amount");
    }
}

#[tokio::test]
async fn amounts_are_shown_at_their_currencys_own_scale() {
    let service = Service::start().await;
    // Paid and refunded as sent; then as shown, with the remainder and zero; then too precise.
    for (currency, [amount, part], [paid, refunded, left, zero], precise) in [
        ("JPY", ["1000", "333"], ["1000", "333", "667", "0"], "1.5"),
        (
            "CNY",
            ["10", "3.3"],
            ["10.00", "3.30", "6.70", "0.00"],
            "1.005",
        ),
        (
            "KWD",
            ["1.5", "0.333"],
            ["1.500", "0.333", "1.167", "0.000"],
            "0.0005",
        ),
    ] {
        let money = json!({"currency": currency});
        let asked = with(payment(currency, amount), money.clone());
        service.post("/v1/payments", asked).await.is(201);
        let heard = with(success(currency, amount), money);
        report(&service, &format!("payments/{currency}/callback"), heard).await;
        let refused = service.create_refund(currency, currency, precise).await;
        refused.refused(422, "invalid_input");
        let refund = service.create_refund(currency, currency, part).await;
        assert_eq!(refund.is(201)["amount"], refunded);
        let callback = format!("refunds/{currency}/callback");
        report(&service, &callback, outcome("succeeded")).await;
        let expected = json!({
            "amount": paid, "paid_amount": paid, "refunded_amount": refunded,
            "refundable_amount": left, "refunding_amount": zero,
        });
        assert_has(&service.payment(currency).await, expected.clone());
        assert_has(&service.list("/v1/payments").await[0], expected);
    }
}
