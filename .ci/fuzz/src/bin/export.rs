//! The input is an export. Verifying goes on past a wrong hash, so mutated events are replayed too.

#![no_main]

use std::sync::LazyLock;

use counterfoil::audit::ExportReader;
use counterfoil::audit::verify::{ExportFile, Witnesses};
use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().build().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let events: Result<Vec<_>, _> = ExportReader::new(bytes).and_then(Iterator::collect);
    let file = counterfoil_fuzz::file(bytes);
    let report = ExportFile::open(file.path()).map(|export| {
        let verifying = export.verify(Witnesses::default(), |_, _| ());
        RUNTIME.block_on(verifying).unwrap()
    });
    if let Some(report) = report.ok().filter(|report| report.ok) {
        assert_eq!(events.unwrap().len(), report.events);
    }
});
