//! The stored formats. The golden files were computed with Python, not with this crate.

use counterfoil::audit::{Checkpoint, ExportReader, Link};
use counterfoil_projections::chain::{self, GENESIS};
use serde_json::json;
use tokio::process::Command;

use super::*;
use crate::python;

const EXPORT: &str = include_str!("golden_export.jsonl");
const CHECKPOINT: &str = include_str!("golden_checkpoint.json");

#[test]
fn hashes_and_signatures_never_change() {
    let reader = ExportReader::new(EXPORT.as_bytes()).unwrap();
    let header = reader.header().clone();
    let events: Vec<_> = reader.map(Result::unwrap).collect();
    let first = chain::hash(header.tenant_id, &GENESIS, &events[0]);
    let second = chain::hash(header.tenant_id, &first, &events[1]);
    let golden: Checkpoint = serde_json::from_str(CHECKPOINT).unwrap();
    assert_eq!(hex::encode(second), golden.hash);

    let (keyring, last) = (SECRET_KEY.parse().unwrap(), Link::of(&events[1]));
    let signed = Checkpoint::sign(&keyring, header.tenant, header.tenant_id, last);
    assert_eq!(signed, golden);
}

#[tokio::test]
async fn a_file_as_users_save_it_verifies_or_is_told_why_not() {
    let desk = Desk::new();
    let verify = async |contents: &[u8]| verify_export(&desk.keep("export", contents), &[]).await;
    let windows = format!("\u{feff}{}\r\n\r\n", EXPORT.replace('\n', "\r\n"));
    for saved in [EXPORT, EXPORT.trim_end(), &windows] {
        let restores = json!([{"position": 2, "recorded_at": "2026-03-02T09:30:00.000001Z"}]);
        assert_has(
            &verify(saved.as_bytes()).await.json(),
            json!({"events": 2, "restores": restores}),
        );
    }
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (contents, words) in [
        (&b""[..], "empty"),
        (&utf16, "UTF-16"),
        (b"\x1f\x8b\x08", "unpack"),
        (CHECKPOINT.as_bytes(), "first line"),
        (
            EXPORT.replace("export.v1", "export.v2").as_bytes(),
            "export.v2",
        ),
    ] {
        let ran = verify(contents).await.exits(2);
        assert!(ran.stderr.contains(words), "{ran:?}");
    }
    let lines: Vec<&str> = EXPORT.split_inclusive('\n').collect();
    for (contents, position, words) in [
        (lines[..3].concat(), 3, "cut off after line 3"),
        (
            [lines[0], lines[1], &lines[2][..40]].concat(),
            2,
            "cut off after line 2",
        ),
        (EXPORT.repeat(2), 3, "nothing may follow"),
        (
            EXPORT.replace("{\"position\":2,\"r", "{\"paid\":true,\"position\":2,\"r"),
            2,
            "line 3",
        ),
        ([lines[0], &"x".repeat(9 << 20)].concat(), 1, "longer than"),
    ] {
        assert_finds(verify(contents.as_bytes()).await, "chain", position, words);
    }

    let piped = format!(
        "cat {} | {BINARY} verify --export /dev/stdin",
        desk.keep("export", EXPORT)
    );
    assert_eq!(
        run(Command::new("sh").args(["-c", &piped])).await.json()["events"],
        2
    );
}

#[tokio::test]
async fn a_script_that_shares_no_code_verifies_an_export() {
    let (service, desk) = (Service::start().await, Desk::new());
    history(&service).await;
    let checkpoint = desk.keep("checkpoint", printed(&service, "checkpoint").await);
    let key = public_key(&service).await;
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python/verify_export.py");
    let verify = async |export: &str, key: &str| {
        let mut command = Command::new(python::interpreter().await);
        run(command.args([script, &desk.keep("export", export), &checkpoint, key])).await
    };
    let export = printed(&service, "export").await;
    let verified = format!("verified {} events\n", service.event_count().await);
    assert_eq!(verify(&export, &key).await.exits(0).stdout, verified);

    forge(
        &service,
        "UPDATE events SET payload = replace(payload::text, 'Tea', 'Gin')::json",
    )
    .await;
    let golden: Checkpoint = serde_json::from_str(CHECKPOINT).unwrap();
    let other_key = golden.hash;
    for (export, key, words) in [
        (export.replace("Tea", "Gin"), &key, "wrong hash"),
        (
            export[..export.find("{\"head\"").unwrap()].to_owned(),
            &key,
            "cut off",
        ),
        (printed(&service, "export").await, &key, "rewritten"),
        (export, &other_key, "signature"),
    ] {
        let ran = verify(&export, key).await.exits(1);
        assert!(ran.stderr.contains(words), "{ran:?}");
    }
}
