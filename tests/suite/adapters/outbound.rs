//! The guarded client. Only the test's own listener is ever called; other ranges meet the classifier alone.

use std::time::Duration;

use counterfoil::outbound::{Guard, MAX_REPLY_BYTES, Outbound, OutboundError};
use reqwest::header::HeaderMap;

use super::script::Script;
use super::{TIMEOUT, loopback_client};

async fn post(client: &Outbound, url: &str) -> Result<u16, OutboundError> {
    let url = url.parse().unwrap();
    let reply = client.post(&url, HeaderMap::new(), Vec::new()).await?;
    Ok(reply.status.as_u16())
}

#[test]
fn special_ranges_are_refused_unless_allowed() {
    let special = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 169.254.0.9 172.31.255.255 192.168.0.1 \
        198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 ::ffff:10.0.0.1 ::ffff:127.0.0.1 ::10.0.0.1 \
        64:ff9b::a00:1 2002:a00:1:: 2001::1 fc00::1 fe80::1 ff02::1";
    let guard = Guard::new(Vec::new());
    for address in special.split_whitespace() {
        assert!(!guard.permits(address.parse().unwrap()), "{address}");
    }
    for address in ["11.0.0.1", "172.32.0.1", "::ffff:11.0.0.1", "2400::1"] {
        assert!(guard.permits(address.parse().unwrap()), "{address}");
    }
    let guard = Guard::new(vec!["10.1.0.0/16".parse().unwrap()]);
    let verdicts = ["10.1.2.3", "::ffff:10.1.2.3", "10.2.0.1"];
    let verdicts = verdicts.map(|address| guard.permits(address.parse().unwrap()));
    assert_eq!(verdicts, [true, true, false]);
}

#[tokio::test]
async fn loopback_sees_no_connection_without_an_allowance() {
    let server = Script::start().await;
    let client = Outbound::new(Vec::new(), TIMEOUT).unwrap();
    for host in ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"] {
        let url = server.url.replace("127.0.0.1", host);
        assert_eq!(client.check(&url).await, Err(OutboundError::Forbidden));
        assert_eq!(post(&client, &url).await, Err(OutboundError::Forbidden));
        let download = client.download(&url.parse().unwrap(), 10).await;
        assert_eq!(download.unwrap_err(), OutboundError::Forbidden);
    }
    assert_eq!(server.connections(), 0);
    let (client, url) = (
        loopback_client(TIMEOUT),
        server.url.replace("127.0.0.1", "localhost"),
    );
    assert!(client.check(&url).await.is_ok());
    assert_eq!(post(&client, &url).await, Ok(200));
    assert_eq!(server.connections(), 1);
    for malformed in [
        url.replace("http", "ftp"),
        url.replace("//", "//a:b@"),
        String::new(),
    ] {
        assert_eq!(
            client.check(&malformed).await,
            Err(OutboundError::MalformedUrl)
        );
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let server = Script::start().await;
    server.say(307, "");
    assert_eq!(post(&loopback_client(TIMEOUT), &server.url).await, Ok(307));
    assert_eq!(server.heard().len(), 1);
}

#[tokio::test]
async fn a_proxy_in_the_environment_is_ignored() {
    let proxy = Script::start().await;
    let run = tokio::process::Command::new(std::env::current_exe().unwrap())
        .arg("outbound::a_redirect_is_not_followed")
        .envs(["http_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name, &proxy.url)))
        .envs([("no_proxy", ""), ("NO_PROXY", "")])
        .output();
    assert!(
        String::from_utf8(run.await.unwrap().stdout)
            .unwrap()
            .contains("ok. 1 passed")
    );
    assert_eq!(proxy.connections(), 0);
}

#[tokio::test]
async fn replies_are_bounded_in_size_and_time() {
    let (server, client) = (Script::start().await, loopback_client(TIMEOUT));
    let (url, size) = (server.url.parse().unwrap(), MAX_REPLY_BYTES + 1);
    server.say(200, "x".repeat(size as usize));
    let too_large = OutboundError::TooLarge(MAX_REPLY_BYTES);
    assert_eq!(post(&client, &server.url).await, Err(too_large.clone()));
    assert_eq!(
        client.download(&url, size - 1).await.unwrap_err(),
        too_large
    );
    let file = client.download(&url, size).await.unwrap();
    assert_eq!(std::fs::read(&file).unwrap().len() as u64, size);
    let status = client
        .post_for_status(&url, HeaderMap::new(), Vec::new())
        .await;
    assert_eq!(status.unwrap(), 200);
    server.stall(TIMEOUT);
    let hasty = loopback_client(Duration::from_millis(50));
    assert_eq!(post(&hasty, &server.url).await, Err(OutboundError::Timeout));
}
