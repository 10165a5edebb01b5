//! Short stories of faults that the simulator or a review found.

use chrono::TimeDelta;
use counterfoil::channels::{Claim, Notice};
use counterfoil::ledger::reports::{hear_payment, hear_refund};
use counterfoil::ledger::{callbacks, leases, payments, refresh, refunds};
use counterfoil_aggregates::StreamId;
use counterfoil_aggregates::issue::IssueType;
use counterfoil_aggregates::payment::{Payment, PaymentStatus, Settlement};
use counterfoil_aggregates::refund::Refund;
use counterfoil_aggregates::report::{Outcome, Report, Source};
use counterfoil_aggregates::schedule::Action;
use counterfoil_aggregates::transfer::TransferStatus;
use counterfoil_projections::Tracked;
use serde_json::json;

use super::memory::{self, Memory, OUR_MERCHANT, cny, new_payment, new_refund};
use crate::service::{CHANNEL, Service, assert_has, eventually};

fn attempt(memory: &mut Memory, payment_no: &str) -> StreamId {
    let mut asked = new_payment(payment_no, "O", 100);
    asked.settlement = (payment_no == "delayed").then_some(Settlement::Delayed);
    let expires_at = memory.head.now + TimeDelta::days(3);
    asked.expires_at = Some(expires_at.to_rfc3339().parse().unwrap());
    let created = memory.run(|unit| payments::create(unit, &asked));
    created.unwrap().object.id
}

fn tell_payment(memory: &mut Memory, id: StreamId, report: Report) -> Tracked<Payment> {
    let report = Report {
        money: Some(cny(100)),
        merchant_id: Some(OUR_MERCHANT.to_owned()),
        ..report
    };
    let heard = memory.run(|unit| hear_payment(unit, id, report.clone()));
    heard.unwrap()
}

fn tell_refund(memory: &mut Memory, id: StreamId, source: Source, outcome: Outcome) {
    let report = Report {
        seen_version: Some(memory.get::<Refund>(id).version),
        ..Report::new(source, outcome)
    };
    let heard = memory.run(|unit| hear_refund(unit, id, report.clone()));
    heard.unwrap();
}

/// Waits for the next due work, and claims it. False if there is none.
fn claim_next(memory: &mut Memory) -> bool {
    let Some((due_at, id)) = memory.next_due() else {
        return false;
    };
    memory.head.now = memory.head.now.max(due_at);
    let work = memory.run(|unit| leases::claim(unit, id));
    work.unwrap().is_some()
}

#[test]
fn a_failed_refund_is_queried_for_as_long_as_the_channel_says_pending() {
    let mut memory = Memory::new("leshouying");
    let payment = attempt(&mut memory, "P");
    let paid = Report::new(Source::QueryResult, Outcome::Succeeded);
    tell_payment(&mut memory, payment, paid);
    let asked = new_refund("R", "P", 100);
    let created = memory.run(|unit| refunds::create(unit, &asked, false));
    let id = created.unwrap().object.id;
    tell_refund(&mut memory, id, Source::CreateResult, Outcome::Pending);
    tell_refund(&mut memory, id, Source::QueryResult, Outcome::Failed);
    let failed = memory.get::<Refund>(id);
    assert_eq!(failed.transfer.status, TransferStatus::Failed);

    while memory.head.now < failed.updated_at + TimeDelta::days(2) {
        assert!(claim_next(&mut memory), "it was given up on");
        tell_refund(&mut memory, id, Source::QueryResult, Outcome::Pending);
    }
    assert!(claim_next(&mut memory));
    tell_refund(&mut memory, id, Source::QueryResult, Outcome::Failed);
    assert_eq!(memory.next_due(), None);
}

#[test]
fn a_reversal_is_found_though_the_first_query_lags_behind_its_callback() {
    use Outcome::{NotFound, Pending, Succeeded};
    for (replied, stale) in [
        (Succeeded, Succeeded),
        (Succeeded, Pending),
        (Succeeded, NotFound),
        (Pending, Succeeded),
    ] {
        let mut memory = Memory::new("huifu");
        let payment = attempt(&mut memory, "P");
        let paid = Report::new(Source::QueryResult, Outcome::Succeeded);
        tell_payment(&mut memory, payment, paid);
        let asked = new_refund("R", "P", 100);
        let created = memory.run(|unit| refunds::create(unit, &asked, false));
        let id = created.unwrap().object.id;
        tell_refund(&mut memory, id, Source::CreateResult, replied);
        tell_refund(&mut memory, id, Source::Callback, Outcome::Failed);
        assert!(claim_next(&mut memory));
        tell_refund(&mut memory, id, Source::QueryResult, stale);

        for claim in memory.claims.clone() {
            memory.head.now = claim.due_at;
            memory.run(|unit| claim.weigh(unit)).unwrap();
        }
        let slot = memory.get::<Refund>(id).slot;
        assert!(slot.is_due(memory.head.now), "it was given up on");
        tell_refund(&mut memory, id, Source::QueryResult, Outcome::Failed);
        assert_eq!(memory.open_issues("R"), [IssueType::RefundReversed]);
        assert!(memory.claims.is_empty());
    }
}

#[test]
fn a_refresh_does_not_end_the_watch_on_a_failed_confirm_that_is_still_pending() {
    let mut memory = Memory::new("huifu");
    let id = attempt(&mut memory, "delayed");
    let paid = Report::new(Source::Callback, Outcome::Succeeded);
    tell_payment(&mut memory, id, paid);
    let confirmed = memory.run(|unit| payments::confirm(unit, id, &Default::default()));
    let seen_version = Some(confirmed.unwrap().object.version);
    let answer = |outcome| Report {
        seen_version,
        ..Report::new(Source::ConfirmQueryResult, outcome)
    };
    memory.head.now += TimeDelta::hours(1);
    let failed_at = tell_payment(&mut memory, id, answer(Outcome::Failed)).updated_at;
    while memory.head.now < failed_at + TimeDelta::days(2) {
        assert!(claim_next(&mut memory), "it was given up on");
        tell_payment(&mut memory, id, answer(Outcome::Pending));
    }
    let prompted = memory.run(|unit| refresh::prompt_payment(unit, id));
    assert_eq!(prompted.unwrap().slot.action, Some(Action::QueryConfirm));
}

#[test]
fn one_refunds_success_does_not_explain_away_a_callback_that_may_be_a_failed_ones() {
    for (second_answer, issues) in [
        (
            Outcome::Succeeded,
            &[IssueType::LateRefundAfterTerminal][..],
        ),
        (Outcome::Failed, &[]),
    ] {
        let mut memory = Memory::new("leshouying");
        let payment = attempt(&mut memory, "P");
        let paid = Report::new(Source::QueryResult, Outcome::Succeeded);
        tell_payment(&mut memory, payment, paid.clone());
        let endings = [("done", Outcome::Succeeded), ("failed", Outcome::Failed)];
        let [done, failed] = endings.map(|(refund_no, ending)| {
            let asked = new_refund(refund_no, "P", 50);
            let created = memory.run(|unit| refunds::create(unit, &asked, false));
            let id = created.unwrap().object.id;
            tell_refund(&mut memory, id, Source::CreateResult, Outcome::Pending);
            tell_refund(&mut memory, id, Source::QueryResult, ending);
            id
        });
        while claim_next(&mut memory) {
            tell_refund(&mut memory, failed, Source::QueryResult, Outcome::Failed);
        }

        let notice = Notice::Prompt {
            trace_no: payment.to_string(),
            original: None,
            claim: Some(Claim::RefundSucceeded),
            sha256: String::new(),
        };
        let heard = memory.run(|unit| callbacks::hear(unit, memory::CHANNEL, &notice, None));
        heard.unwrap();
        for answer in [Outcome::Failed, second_answer] {
            let slot = memory.get::<Refund>(failed).slot;
            assert!(slot.is_due(memory.head.now), "it was given up on");
            tell_payment(&mut memory, payment, paid.clone());
            tell_refund(&mut memory, done, Source::QueryResult, Outcome::Succeeded);
            tell_refund(&mut memory, failed, Source::QueryResult, answer);
            for claim in memory.claims.clone() {
                memory.head.now = claim.due_at;
                memory.run(|unit| claim.weigh(unit)).unwrap();
            }
        }
        assert!(memory.claims.is_empty() && memory.open_issues("P").is_empty());
        assert_eq!(memory.open_issues("failed"), issues);
    }
}

#[test]
fn a_failed_payment_that_can_still_be_paid_is_queried_until_it_expires() {
    let mut memory = Memory::new("huifu");
    let id = attempt(&mut memory, "P");
    let failed = Report::new(Source::CreateResult, Outcome::Failed);
    let expires_at = tell_payment(&mut memory, id, failed).terms.expires_at;
    while claim_next(&mut memory) {
        assert!(memory.head.now < expires_at + TimeDelta::hours(1));
        let pending = Report::new(Source::QueryResult, Outcome::Pending);
        tell_payment(&mut memory, id, pending);
    }
    assert!(memory.head.now >= expires_at, "it was given up on");
}

#[test]
fn an_old_querys_answer_does_not_stand_in_for_a_prompted_one() {
    let mut memory = Memory::new("huifu");
    let id = attempt(&mut memory, "P");
    let paid = Report::new(Source::QueryResult, Outcome::Succeeded);
    tell_payment(&mut memory, id, paid.clone());
    let began_at = Some(memory.head.now);
    for _ in 0..2 {
        let prompted = memory.run(|unit| refresh::prompt_payment(unit, id));
        prompted.unwrap();
        assert!(claim_next(&mut memory));
        memory.head.now += TimeDelta::seconds(1);
    }
    let unreadable = Report::new(Source::QueryResult, Outcome::Unknown);
    tell_payment(&mut memory, id, unreadable);
    let payment = tell_payment(&mut memory, id, Report { began_at, ..paid });
    assert!(payment.slot.due_at.is_some());
}

#[test]
fn an_unreadable_attempt_does_not_keep_another_from_succeeding() {
    let mut memory = Memory::new("external");
    attempt(&mut memory, "A");
    let created = memory.log.iter().find(|e| e.aggregate_type == "payment");
    let unreadable = created.unwrap().envelope().unreadable("it is damaged");
    memory.load(vec![Err(unreadable)]);
    let (winner, loser) = (attempt(&mut memory, "B"), attempt(&mut memory, "C"));
    let paid = Report::new(Source::Callback, Outcome::Succeeded);
    let payment = tell_payment(&mut memory, winner, paid);
    assert_eq!(payment.status, PaymentStatus::Succeeded);
    assert_eq!(memory.get::<Payment>(loser).status, PaymentStatus::Closing);
}

#[test]
fn a_replaced_confirms_late_success_is_an_issue_and_its_other_answers_are_nothing() {
    let mut memory = Memory::new("huifu");
    let id = attempt(&mut memory, "delayed");
    tell_payment(
        &mut memory,
        id,
        Report::new(Source::Callback, Outcome::Succeeded),
    );
    let confirm = |memory: &mut Memory| {
        let confirmed = memory.run(|unit| payments::confirm(unit, id, &Default::default()));
        confirmed.unwrap().object.version
    };
    let seen_version = Some(confirm(&mut memory));
    memory.head.now += TimeDelta::hours(1);
    let began_at = Some(memory.head.now);
    let of_first = |outcome| Report {
        seen_version,
        began_at,
        ..Report::new(Source::ConfirmQueryResult, outcome)
    };
    tell_payment(&mut memory, id, of_first(Outcome::Failed));
    memory.head.now += TimeDelta::seconds(1);
    let version = confirm(&mut memory);
    let payment = tell_payment(&mut memory, id, of_first(Outcome::Pending));
    assert_eq!(payment.version, version);
    tell_payment(&mut memory, id, of_first(Outcome::Succeeded));
    assert_eq!(memory.open_issues("delayed"), [IssueType::ConfirmConflict]);
}

#[tokio::test]
async fn an_outside_reconcilers_slow_answer_is_judged_as_of_its_lease() {
    let service = Service::start_with(&["--pending-after=2s", "--channel-timeout=1s"]).await;
    let created = service.create_payment("P", "1.00").await.is(201);
    let lease = eventually("a query past pending-after", async || {
        let asked = json!({"channel": CHANNEL});
        let leases = service.post("/v1/reconciliation/leases", asked).await;
        leases.is(200)["data"].get(0).cloned()
    })
    .await;
    for (leased_at, status) in [
        (&created["created_at"], "CREATED"),
        (&lease["leased_at"], "CREATE_FAILED"),
    ] {
        assert!(leased_at.is_string());
        let denial = json!({"outcome": "not_found", "seen_version": 1, "leased_at": leased_at});
        let heard = service.post("/v1/payments/P/query-result", denial).await;
        assert_has(&heard.is(200), json!({"status": status}));
    }
}
