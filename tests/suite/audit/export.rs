//! Exports and checkpoints.

use counterfoil::audit::{Checkpoint, ExportError, ExportReader};
use counterfoil_projections::log;
use reqwest::Method;

use super::{Desk, history, printed, public_key};
use crate::service::*;

fn read(export: &[u8]) -> Result<usize, ExportError> {
    ExportReader::new(export)?.try_fold(0, |count, event| event.map(|_| count + 1))
}

#[tokio::test]
async fn an_export_reads_back_as_the_tenants_stored_events() {
    let service = Service::start().await;
    service.tenant("other").await.pay("P1", "1.00").await;
    history(&service).await;
    let auditor = service.role("auditor").await;
    let export = printed(&service, "export").await;
    let download = auditor.request(Method::GET, "/v1/export").send().await;
    assert_eq!(download.unwrap().text().await.unwrap(), export);

    let desk = Desk::new();
    let reader = ExportReader::open(desk.keep("log", &export).as_ref()).unwrap();
    assert_eq!(reader.header().tenant, TENANT);
    let pool = sqlx::PgPool::connect(service.database.url()).await.unwrap();
    let stored = log::after(&pool, reader.header().tenant_id, 0, 500).await;
    let events: Vec<_> = reader.map(Result::unwrap).collect();
    assert!(events.len() > 20);
    assert_eq!(events, stored.unwrap());

    let merchant = service.role("merchant").await;
    merchant.get("/v1/export").await.is(403);
    merchant.get("/v1/checkpoint").await.is(403);
}

#[tokio::test]
async fn an_export_that_is_cut_off_or_edited_does_not_read() {
    let service = Service::start().await;
    service.pay("P1", "10.00").await;
    let export = printed(&service, "export").await;
    let events = read(export.as_bytes()).unwrap();
    for length in export.find('\n').unwrap()..export.len() - 1 {
        let outcome = read(&export.as_bytes()[..length]);
        assert!(matches!(outcome, Err(ExportError::CutOff(_))), "{length}");
    }
    let edited = read(export.replace("10.00", "11.00").as_bytes());
    assert!(matches!(edited, Err(ExportError::Broken { .. })));
    let saved = format!("\u{feff}{}\r\n", export.replace('\n', "\r\n"));
    assert_eq!(read(saved.as_bytes()).unwrap(), events);
}

#[tokio::test]
async fn a_checkpoint_states_the_last_event_under_the_printed_key() {
    let service = Service::start().await;
    service.pay("P1", "10.00").await;
    let signed = service.get("/v1/checkpoint").await.is(200);
    let last = service.list("/v1/events").await.pop().unwrap();
    for field in ["position", "hash", "recorded_at"] {
        assert_eq!(signed[field], last[field]);
    }
    let mut checkpoint: Checkpoint = serde_json::from_value(signed).unwrap();
    let by_command = printed(&service, "checkpoint").await;
    assert_eq!(checkpoint, serde_json::from_str(&by_command).unwrap());

    let trusted = [public_key(&service).await.parse().unwrap()];
    assert_eq!(checkpoint.doubt(&trusted), None);
    checkpoint.position -= 1;
    assert!(checkpoint.doubt(&trusted).unwrap().contains("altered"));

    let mut keyless = counterfoil(service.database.url());
    keyless.env_remove("COUNTERFOIL_SECRET_KEY");
    let ran = run(keyless.args(["checkpoint", "--tenant", TENANT])).await;
    assert!(ran.exits(2).stderr.contains("--secret-key"));
}
