//! Settlement records and statement files.

use std::ops::RangeInclusive;
use std::sync::Mutex;

use chrono::{Days, NaiveDate, TimeDelta, Utc};
use counterfoil::channels::settlements::{
    self, MERCHANTS_AT_ONCE, Payee, SettlementFilter, SettlementRecord, Settlements,
};
use counterfoil::channels::{Books, Invalid, NoAnswer, Statement};
use counterfoil::sandbox::{Kind, Operation, Settlement, Switch};
use counterfoil_aggregates::Timestamp;
use serde_json::{Value, json};

use super::huifu::{scripted, signed};
use super::sandboxed::Rig;
use super::script::Script;
use super::{MERCHANT, at, with};

fn payee(id: &str) -> Payee {
    Payee {
        id: id.to_owned(),
        name: Some(format!("Shop {id}")),
        phone: Some(format!("1380000000{id}")),
        kind: Some(format!("type{id}")),
        collecting: true,
    }
}

async fn list(
    books: &dyn Books,
    merchants: &[Payee],
    filter: Value,
    now: Timestamp,
) -> Result<Settlements, Invalid> {
    let filter: SettlementFilter = serde_json::from_value(filter).unwrap();
    settlements::list(books, merchants, &filter, now).await
}

/// Books that are empty, and note who was asked and how many at once.
#[derive(Default)]
struct Tally(Mutex<(Vec<String>, usize, usize)>);

#[async_trait::async_trait]
impl Books for Tally {
    async fn settlements(
        &self,
        id: &str,
        _: RangeInclusive<NaiveDate>,
        _: Timestamp,
    ) -> Result<Vec<SettlementRecord>, NoAnswer> {
        self.0.lock().unwrap().0.push(id.to_owned());
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        let (asked, answered, peak) = &mut *self.0.lock().unwrap();
        *peak = (asked.len() - *answered).max(*peak);
        *answered += 1;
        Ok(Vec::new())
    }

    async fn statement(&self, _: &str, _: NaiveDate, _: Timestamp) -> Result<Statement, NoAnswer> {
        Ok(Statement::NotReady)
    }
}

#[tokio::test]
async fn merchants_are_filtered_before_they_are_asked_side_by_side() {
    let mut merchants = Vec::from_iter((10..40).map(|id| payee(&id.to_string())));
    merchants[0].collecting = false;
    let filters = [
        json!({"merchant": "12"}),
        json!({"merchant": "shop 12"}),
        json!({"phone": "138000000012"}),
        json!({"type": "type12"}),
    ];
    for filter in filters {
        let tally = Tally::default();
        list(&tally, &merchants, filter, Utc::now()).await.unwrap();
        assert_eq!(tally.0.into_inner().unwrap().0, ["12"]);
    }
    let tally = Tally::default();
    list(&tally, &merchants, json!({}), Utc::now())
        .await
        .unwrap();
    let (asked, _, peak) = tally.0.into_inner().unwrap();
    assert_eq!((asked.len(), peak), (29, MERCHANTS_AT_ONCE));
}

#[tokio::test]
async fn a_bad_filter_is_refused_by_field_before_anyone_is_asked() {
    let (tally, merchants) = (Tally::default(), vec![payee("1"); 501]);
    let cases = [
        (json!({"from": "2026-01-02", "to": "2026-01-01"}), "from"),
        (json!({"from": "2026-01-01", "to": "2026-04-11"}), "from"),
        (json!({"to": "0001-01-01"}), "to"),
        (json!({"limit": 501}), "limit"),
        (json!({"limit": 0}), "limit"),
        (json!({"cursor": "x"}), "cursor"),
        (json!({}), "merchant"),
    ];
    for (filter, field) in cases {
        assert_eq!(
            list(&tally, &merchants, filter, Utc::now())
                .await
                .unwrap_err()
                .field,
            field
        );
    }
    assert!(tally.0.into_inner().unwrap().0.is_empty());
}

#[tokio::test]
async fn thirty_days_are_asked_in_weeks_and_pages_of_fifty_and_a_refusal_is_no_empty_list() {
    let (script, adapter) = scripted(json!({})).await;
    let (books, merchants, now) = (
        adapter.books().unwrap(),
        [payee("1")],
        at("2026-09-29T16:00:00Z"),
    );
    script.say(200, signed(json!({"resp_code": "00000000"})));
    let page = list(books, &merchants, json!({"limit": 100}), now)
        .await
        .unwrap();
    assert_eq!((page.total, page.failures.len()), (0, 0));
    let asked = Vec::from_iter(script.heard().iter().map(|(_, body)| {
        let data = &serde_json::from_str::<Value>(body).unwrap()["data"];
        assert_eq!(data["page_size"], "50");
        format!("{}{}", data["begin_date"], data["end_date"])
            .replace("\"2026", " ")
            .replace('"', "")
    }));
    assert_eq!(
        asked.concat(),
        " 0901 0907 0908 0914 0915 0921 0922 0928 0929 0930"
    );
    script.say(200, signed(json!({"resp_code": "00000003"})));
    let page = list(books, &merchants, json!({}), now).await.unwrap();
    assert_eq!(page.failures[0].channel_code.as_deref(), Some("00000003"));
}

#[tokio::test]
async fn records_page_newest_first_under_a_true_total_despite_a_failing_merchant() {
    let rig = Rig::start(Kind::Huifu).await;
    let (books, now) = (rig.adapter.books().unwrap(), Utc::now());
    let today = (now + TimeDelta::hours(8)).date_naive();
    let rows = (0..110)
        .map(|_| ("1", 1, "S"))
        .chain((0..31).map(|age| ("2", age, ["I", "P", "F"][age as usize % 3])));
    for (merchant, age, status) in rows {
        let settlement = Settlement {
            merchant_id: merchant.to_owned(),
            date: today - Days::new(age),
            amount_fen: 167,
            status: status.to_owned(),
        };
        rig.channel.add_settlement(settlement).unwrap();
    }
    rig.channel
        .set(Switch::DisabledMerchant.always().merchant("3"))
        .unwrap();
    rig.channel
        .set(Switch::ListAsText.always().merchant("2"))
        .unwrap();
    rig.channel.set(Switch::UnmaskedCard).unwrap();
    let merchants = ["1", "2", "3"].map(payee);
    let (mut records, mut cursor) = (Vec::new(), None);
    for expected in [50, 50, 40] {
        let page = list(books, &merchants, json!({"cursor": cursor}), now)
            .await
            .unwrap();
        assert_eq!(
            (page.data.len(), page.total),
            (expected, 140),
            "{:?}",
            page.failures
        );
        assert_eq!(
            Vec::from_iter(page.failures.iter().map(|failure| &failure.merchant_id)),
            ["3"]
        );
        records.extend(page.data);
        cursor = page.next;
    }
    assert_eq!(cursor, None);
    assert!(records.is_sorted_by(|newer, older| newer.date >= older.date && newer != older));
    for record in &records {
        let (card, name) = (
            record.card_no.as_ref().unwrap(),
            record.card_name.as_ref().unwrap(),
        );
        assert!(card.starts_with("****") && card.len() == 8, "{card}");
        assert!(name.ends_with("**") && name.chars().count() == 3, "{name}");
        assert_eq!(json!(record)["amount"], "1.67");
    }
    assert!(
        rig.channel.fired(Switch::UnmaskedCard) > 0 && rig.channel.fired(Switch::ListAsText) > 0
    );
    let page = list(books, &merchants, json!({"status": "processing"}), now).await;
    assert_eq!(page.unwrap().total, 20);
}

#[tokio::test]
async fn a_statement_is_ready_not_ready_or_empty() {
    let ((script, adapter), store) = (scripted(json!({})).await, Script::start().await);
    store.say(200, "the zip");
    let now = at("2026-10-01T05:00:00Z");
    let fetch = async |details| {
        script.say(200, signed(with(json!({"resp_code": "00000000"}), details)));
        adapter
            .books()
            .unwrap()
            .statement(MERCHANT, "2026-09-30".parse().unwrap(), now)
            .await
    };
    let task = |state| json!({"task_details": [{"task_stat": state}]});
    assert!(matches!(fetch(json!({})).await, Ok(Statement::NotReady)));
    assert_eq!(script.last()["data"]["file_date"], "20261001");
    assert!(matches!(fetch(task("DP")).await, Ok(Statement::NotReady)));
    assert!(matches!(fetch(task("S")).await, Ok(Statement::EmptyDay)));
    assert!(fetch(task("F")).await.is_err());
    assert!(
        fetch(with(task("S"), json!({"file_details": [{"file_id": "1"}]})))
            .await
            .is_err()
    );
    let file = json!({"file_details": [{"download_url": format!("{}/day?token=1", store.url)}]});
    let Ok(Statement::Ready(files)) = fetch(file.clone()).await else {
        panic!("not ready")
    };
    assert_eq!(std::fs::read_to_string(&files[0]).unwrap(), "the zip");
    store.say(403, "expired");
    assert_eq!(
        fetch(file).await.unwrap_err().detail,
        "the reply was HTTP 403"
    );
}

#[tokio::test]
async fn the_sandboxs_statement_downloads() {
    let rig = Rig::start(Kind::Huifu).await;
    rig.paid("P1", "1.00").await;
    let (books, now) = (rig.adapter.books().unwrap(), Utc::now());
    let today = (now + TimeDelta::hours(8)).date_naive();
    let statement = books.statement(MERCHANT, today, now).await;
    let Ok(Statement::Ready(files)) = statement else {
        panic!("{statement:?}")
    };
    assert!(std::fs::read(&files[0]).unwrap().starts_with(b"PK"));
    rig.channel
        .set(Switch::StatementNotReady.on(Operation::Statement))
        .unwrap();
    assert!(matches!(
        books.statement(MERCHANT, today, now).await,
        Ok(Statement::NotReady)
    ));
}
