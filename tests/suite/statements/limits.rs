//! Files that would unpack to more than a node can hold, sent to a node whose memory is capped.

use std::io::{Cursor, Write};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use zip::{ZipWriter, write::SimpleFileOptions};

use super::*;
use crate::service::TENANT;
use crate::statement_files::{gzip, xlsx};

const GIB: u64 = 1 << 30;

async fn assert_too_large(service: &Service, file: Vec<u8>, limit: &str) {
    // A debug build unpacks slowly.
    let request = upload(service, &format!("day={DAY}"), "").timeout(Duration::from_secs(600));
    let reply = send(request.body(file));
    let problem = reply.await.unwrap().refused(413, "too_large");
    assert!(text(&problem["detail"]).contains(limit), "{problem}");
    import_day(service, DAY, &payments(&[("P1", "1.00")])).await;
}

#[tokio::test]
async fn a_file_of_more_than_a_gibibyte_is_refused_unread() {
    let service = Service::start_capped().await;
    for size in [GIB + 1, GIB << 10] {
        let address = service.url.trim_start_matches("http://");
        let mut stream = TcpStream::connect(address).await.unwrap();
        let head = format!(
            "POST /v1/channels/{CHANNEL}/statements HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\
             authorization: Bearer {}\r\ncontent-length: {size}\r\n\r\n",
            service.key
        );
        stream.write_all(head.as_bytes()).await.unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await.unwrap();
        assert!(reply.starts_with("HTTP/1.1 413") && reply.contains("1 GiB"));
    }
    // The files are sparse. The one within the limit gets as far as its first line.
    for (size, complaint) in [(GIB, "1 MiB in a line"), (GIB + 1, "1 GiB")] {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(size).unwrap();
        let path = file.path().to_str().unwrap();
        let channel = format!("--channel={CHANNEL}");
        let import = ["statement", "import", "--tenant", TENANT, &channel, path];
        let ran = service.cli(&import).await.exits(2);
        assert!(ran.stderr.contains(complaint), "{ran:?}");
    }
}

/// Its last four bytes declare the size of its last piece alone.
#[tokio::test]
async fn a_gzip_that_unpacks_to_more_is_refused_before_any_row_is_read() {
    let service = Service::start_capped().await;
    let first = gzip(format!("{HEADER}a row that would be refused,,\n").as_bytes());
    let bomb = [first, gzip(&vec![0; 4 << 20]).repeat(1024)].concat();
    assert_too_large(&service, bomb, "1 GiB unpacked").await;
}

#[tokio::test]
async fn a_small_workbook_whose_styles_would_fill_gigabytes_is_refused() {
    let service = Service::start_capped().await;
    let styles = format!(
        r#"<styleSheet><numFmts><numFmt numFmtId="164" formatCode="d{}"/></numFmts><cellXfs>{}</cellXfs></styleSheet>"#,
        "0".repeat(100_000),
        r#"<xf numFmtId="164"/>"#.repeat(50_000)
    );
    let workbook = xlsx(&payments(&[("P2", "1.00")]), 15);
    let mut workbook = ZipWriter::new_append(Cursor::new(workbook)).unwrap();
    workbook
        .start_file("xl/styles.xml", SimpleFileOptions::default())
        .unwrap();
    Write::write_all(&mut workbook, styles.as_bytes()).unwrap();
    let workbook = workbook.finish().unwrap().into_inner();
    assert!(workbook.len() < 20_000);
    assert_too_large(&service, workbook, "styles").await;
}
