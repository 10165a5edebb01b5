//! Changes made behind the service's back. Each is caught, and named by its first position.

use serde_json::json;

use super::*;

/// One tenant with a history, which can be put back after each change.
struct Scene {
    service: Service,
    desk: Desk,
    last: i64,
    /// `--checkpoint` and `--public-key`, from before any change.
    witness: [String; 2],
}

const TABLES: [&str; 6] = [
    "events",
    "tenant",
    "tenant_head",
    "payment_transaction",
    "order_refund",
    "payment_reconciliation_issue",
];

impl Scene {
    async fn set() -> Self {
        let (service, desk) = (Service::start().await, Desk::new());
        history(&service).await;
        let checkpoint = desk.keep("checkpoint", printed(&service, "checkpoint").await);
        let saves = TABLES.map(|table| format!("CREATE TABLE saved_{table} AS TABLE {table}"));
        service.execute(&saves.join(";")).await;
        Self {
            witness: [
                format!("--checkpoint={checkpoint}"),
                format!("--public-key={}", public_key(&service).await),
            ],
            last: service.event_count().await as i64,
            service,
            desk,
        }
    }

    async fn reset(&self) {
        let restore =
            |table| format!("DELETE FROM {table}; INSERT INTO {table} TABLE saved_{table}");
        self.service.tamper(&TABLES.map(restore).join(";")).await;
    }

    /// `verify` of the database, and of its export.
    async fn verify(&self, witnessed: bool) -> [Ran; 2] {
        let flags = self.witness.iter().filter(|_| witnessed);
        let flags: Vec<&str> = flags.map(String::as_str).collect();
        let export = printed(&self.service, "export").await;
        [
            self.service.cli(&[&["verify"], &flags[..]].concat()).await,
            verify_export(&self.desk.keep("export", export), &flags).await,
        ]
    }
}

#[tokio::test]
async fn an_untouched_log_verifies() {
    let scene = Scene::set().await;
    let [database, export] = scene.verify(true).await.map(Ran::json);
    for report in [&database, &export] {
        let expected =
            json!({"ok": true, "events": scene.last, "checkpointed": scene.last, "findings": []});
        assert_has(report, expected);
    }
    // Four payments, three refunds and an issue; the sample adds the order.
    assert_has(&database, json!({"rows": 8, "sampled": 9}));
    assert_eq!(database["hash"], export["hash"]);
}

#[tokio::test]
async fn edited_deleted_and_reordered_events_break_the_chain() {
    let scene = Scene::set().await;
    let (service, last) = (&scene.service, scene.last);
    let paid = position(service, "event_type = 'payment.succeeded'").await;
    let set = |change: &str| format!("UPDATE events SET {change} WHERE position = {paid}");
    let swap = format!(
        "UPDATE events SET position = -position WHERE position IN ({paid}, {paid} + 1);
         UPDATE events SET position = 2 * {paid} + 1 + position WHERE position < 0"
    );
    for (statements, position, words) in [
        (
            set("payload = replace(payload::text, 'P1', 'P9')::json"),
            paid,
            "hash",
        ),
        (
            set("metadata = '{\"actor\":\"cli\",\"request_id\":\"1\"}'"),
            paid,
            "hash",
        ),
        (
            set("recorded_at = timezone('UTC', timezone('UTC', recorded_at) + '1 microsecond')"),
            paid,
            "hash",
        ),
        (set("recorded_at = 'infinity'"), paid, "hash"),
        (set("aggregate_type = 'refund'"), paid, "hash"),
        (set("aggregate_id = '''; --'"), paid, "hash"),
        (set("sequence = -9"), paid, "hash"),
        (set("event_type = 'payment.failed'"), paid, "hash"),
        (set("event_version = '2'"), paid, "hash"),
        (set("hash = 'short'"), paid, "hash"),
        (set("position = -3"), -3, "out of place"),
        (
            format!("DELETE FROM events WHERE position = {paid}"),
            paid,
            "missing",
        ),
        (
            "DELETE FROM events WHERE position = 1".to_owned(),
            1,
            "missing",
        ),
        (
            format!("DELETE FROM events WHERE position = {last}"),
            last,
            "missing",
        ),
        (swap, paid, "hash"),
        (
            "UPDATE tenant_head SET hash = sha256(hash)".to_owned(),
            last,
            "head",
        ),
    ] {
        service.tamper(&statements).await;
        for ran in scene.verify(false).await {
            assert_finds(ran, "chain", position, words);
        }
        scene.reset().await;
    }
}

#[tokio::test]
async fn an_appended_event_is_caught_whether_or_not_the_head_follows() {
    let scene = Scene::set().await;
    let (service, next) = (&scene.service, scene.last + 1);
    let append = format!(
        "INSERT INTO events
         SELECT tenant_id, {next}, now(), 99, aggregate_type, aggregate_id, event_type, event_version, payload, metadata, hash
         FROM events WHERE event_type = 'payment.succeeded' LIMIT 1"
    );
    service.execute(&append).await;
    assert_finds(service.cli(&["verify"]).await, "chain", next, "beyond");
    let follow = format!("UPDATE tenant_head SET position = {next}");
    service.execute(&follow).await;
    for ran in scene.verify(false).await {
        assert_finds(ran, "chain", next, "hash");
    }
    let unsigned = service.cli(&["checkpoint", "--tenant", TENANT]).await;
    assert!(unsigned.exits(2).stderr.contains("counterfoil verify"));
}

#[tokio::test]
async fn only_a_checkpoint_catches_a_cut_tail_or_a_rehashed_log() {
    let scene = Scene::set().await;
    let service = &scene.service;
    let cut = position(service, "payload::text LIKE '%\"P2\"%'").await;
    for (statements, position, words) in [
        (
            format!("DELETE FROM events WHERE position >= {cut}"),
            cut,
            "missing",
        ),
        (
            "UPDATE events SET payload = replace(payload::text, '10.00', '99.00')::json".to_owned(),
            scene.last,
            "rewritten",
        ),
    ] {
        forge(service, &statements).await;
        for ran in scene.verify(false).await {
            assert_has(&ran.json(), json!({"ok": true, "checkpointed": null}));
        }
        for ran in scene.verify(true).await {
            assert_finds(ran, "checkpoint", position, words);
        }
        scene.reset().await;
    }

    service.execute("DELETE FROM tenant").await;
    let ran = service.cli(&["verify", &scene.witness[0]]).await;
    assert_finds(ran, "checkpoint", 1, "not here");
    scene.reset().await;
    service.execute("UPDATE tenant SET name = 'other'").await;
    assert_finds(service.cli(&["verify"]).await, "replay", 1, "other");
}

#[tokio::test]
async fn a_rehashed_log_must_still_keep_the_rules() {
    let scene = Scene::set().await;
    let service = &scene.service;
    let at =
        async |event_type: &str| position(service, &format!("event_type = '{event_type}'")).await;
    let replace = |event_type: &str, old: &str, new: &str| {
        format!(
            "UPDATE events SET payload = replace(payload::text, '{old}', '{new}')::json WHERE event_type LIKE '{event_type}'"
        )
    };
    let (reserved, spent) = (
        at("payment.refund_reserved").await,
        at("payment.refund_spent").await,
    );
    let stranded = at("payment.stranded").await;
    let paid_twice = format!(
        "UPDATE events SET event_type = 'payment.succeeded',
           payload = replace(payload::text, '\"stranded\":{{\"reason\":\"duplicate\",', '\"succeeded\":{{')::json
         WHERE position = {stranded};
         DELETE FROM events WHERE position > {stranded}"
    );
    let second_refund = position(service, "event_type = 'refund.sent' AND position > (SELECT min(position) FROM events WHERE event_type = 'refund.sent')").await;
    let huge = "79228162514264337593543950335";
    for (statements, check, position, words) in [
        (
            replace("%", "\"4.00\"", "\"40.00\""),
            "money",
            reserved,
            "exceed what was paid",
        ),
        (
            replace("refund.created", "\"1.00\"", "\"9.00\""),
            "money",
            second_refund,
            "refund R2 holds 9.00 CNY of payment P1",
        ),
        (
            format!("DELETE FROM events WHERE position = {spent}"),
            "money",
            spent - 4,
            "refund R1 holds 4.00 CNY",
        ),
        (
            paid_twice,
            "money",
            stranded,
            "order O1 was paid by payment B, and the order does not",
        ),
        (
            format!("DELETE FROM events WHERE position = {reserved}"),
            "replay",
            reserved + 2,
            "earlier event",
        ),
        (
            replace("payment.created", "\"P1\"", "\"P7\""),
            "replay",
            at("payment.created").await,
            "id should be",
        ),
        (
            replace("payment.refund_spent", "\"4.00\"", &format!("\"{huge}\"")),
            "replay",
            at("payment.created").await,
            "no command can record",
        ),
        (
            format!("UPDATE events SET recorded_at = '2001-01-01' WHERE position = {spent}"),
            "chain",
            spent,
            "older",
        ),
    ] {
        forge(service, &statements).await;
        for ran in scene.verify(false).await {
            assert_finds(ran, check, position, words);
        }
        scene.reset().await;
    }
    service.execute("DROP INDEX events_stream").await;
    assert_finds(service.cli(&["verify"]).await, "replay", 1, "events_stream");
}

#[tokio::test]
async fn edited_missing_and_invented_rows_are_named() {
    let scene = Scene::set().await;
    let service = &scene.service;
    let payment = position(service, "event_type = 'payment.created'").await;
    let refund = position(service, "event_type = 'refund.created'").await;
    let issue = position(service, "event_type = 'issue.opened'").await;
    let set = |change| format!("UPDATE payment_transaction SET {change} WHERE payment_no = 'P1'");
    let invent = |position: i64| {
        format!(
            "INSERT INTO order_refund SELECT (jsonb_populate_record(r, '{{\"refund_no\": \"R9\", \"position\": {position}}}')).*
             FROM order_refund r LIMIT 1"
        )
    };
    for (statements, position, words) in [
        (
            set("amount = 99.00"),
            payment,
            r#"P1 of payment_transaction differs from a replay: amount is "99.00", not "10.00""#,
        ),
        (set("status = 'NONSENSE'"), payment, "status"),
        (set("paid_at = 'infinity'"), payment, "paid_at"),
        (set("search_terms = '[\"x\"]'"), payment, "differs"),
        (
            "DELETE FROM order_refund".to_owned(),
            refund,
            "R1 of order_refund is missing",
        ),
        (
            "UPDATE payment_reconciliation_issue SET status = 'resolved'".to_owned(),
            issue,
            "status",
        ),
        (invent(-1), -1, "R9"),
        (invent(refund), refund, "R9"),
        (invent(9999), 9999, "R9"),
    ] {
        service.execute(&statements).await;
        assert_finds(service.cli(&["verify"]).await, "row", position, words);
        service.cli(&["rebuild"]).await.exits(0);
    }
    service.cli(&["verify"]).await.exits(0);
}

#[tokio::test]
async fn a_checkpoint_is_believed_only_under_a_trusted_key() {
    let scene = Scene::set().await;
    let ([checkpoint, old_key], url) = (&scene.witness, scene.service.database.url());
    let new_secret = counterfoil::secrets::Keyring::generate();
    let verify = async |secret: &str, flags: &[&str]| {
        let mut command = counterfoil(url);
        command.env("COUNTERFOIL_SECRET_KEY", secret);
        run(command.arg("verify").args(flags)).await
    };
    verify(&format!("{new_secret},{SECRET_KEY}"), &[checkpoint])
        .await
        .exits(0);
    verify(&new_secret, &[checkpoint, old_key]).await.exits(0);
    assert_finds(
        verify(&new_secret, &[checkpoint]).await,
        "checkpoint",
        scene.last,
        "--public-key",
    );

    let signed = printed(&scene.service, "checkpoint").await;
    let earlier = signed.replace(&format!("\"position\":{}", scene.last), "\"position\":2");
    let altered = scene.desk.keep("altered", earlier);
    assert_finds(
        verify(SECRET_KEY, &["--checkpoint", &altered]).await,
        "checkpoint",
        2,
        "altered",
    );

    scene.service.tenant("other").await;
    let other = scene
        .service
        .cli(&["checkpoint", "--tenant=other"])
        .await
        .json();
    let webhook = json!({"type": "checkpoint.created", "data": other});
    let both = scene
        .desk
        .keep("both", format!("\u{feff}{signed}\r\n{webhook:#}"));
    let ran = verify(SECRET_KEY, &["--checkpoint", &both]).await.exits(0);
    assert_eq!(ran.stdout.lines().count(), 2);
    assert!(!ran.stdout.contains("\"checkpointed\":null"), "{ran:?}");
    let narrowed = verify(SECRET_KEY, &[checkpoint, "--tenant=other"]).await;
    assert!(narrowed.exits(2).stderr.contains("leaves out"));

    let export = scene
        .desk
        .keep("export", printed(&scene.service, "export").await);
    let keyless = verify_export(&export, &[checkpoint]).await;
    assert!(keyless.exits(2).stderr.contains("--public-key"));
}
