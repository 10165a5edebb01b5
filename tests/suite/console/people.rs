//! Links, passwords, sessions and forged forms.

use futures::future::join_all;
use serde_json::json;

use super::*;

#[tokio::test]
async fn a_link_sets_a_password_once_and_a_new_link_undoes_it() {
    let service = Service::start().await;
    let stranger = Visitor::stranger(&service.url);
    let link = invite(&service, TENANT, "first", "operator").await;
    stranger
        .page(link.strip_prefix(&service.url).unwrap())
        .await;
    stranger.accept(&link, "too short").await.is(422);
    stranger.accept(&format!("{link}0"), PASSWORD).await.is(409);

    let mut replies = join_all([(); 4].map(|()| stranger.accept(&link, PASSWORD))).await;
    replies.sort_by_key(|reply| reply.status);
    let statuses: Vec<_> = replies.iter().map(|reply| reply.status).collect();
    assert_eq!(statuses, [303, 409, 409, 409]);
    let user = stranger.keeping(replies.remove(0));
    assert!(user.is_signed_in().await);
    let stored = service.sql("SELECT password_hash FROM user_secret").await;
    assert!(stored.starts_with("$argon2id$"), "{stored}");
    let events = service.list("/v1/events").await;
    let expected = json!({"type": "user.password_set", "actor": "user:first"});
    assert_has(events.last().unwrap(), expected);

    let again = ["user", "link", "--tenant", TENANT, "first"];
    let (replaced, link) = (service.cli(&again).await, service.cli(&again).await);
    assert!(!user.is_signed_in().await);
    stranger.sign_in("first", PASSWORD).await.is(403);
    let replaced = replaced.json();
    stranger
        .accept(text(&replaced["link"]), PASSWORD)
        .await
        .is(409);
    service
        .tamper("UPDATE events SET payload = regexp_replace(payload::text, 'expires_at\":\"....', 'expires_at\":\"2001')::json")
        .await;
    stranger
        .accept(text(&link.json()["link"]), PASSWORD)
        .await
        .is(409);
}

#[tokio::test]
async fn guesses_are_throttled_alike_whether_or_not_the_user_exists() {
    let service = Service::start().await;
    Visitor::new(&service, "first", "operator").await;
    Visitor::new(&service, "second", "operator").await;
    let stranger = Visitor::stranger(&service.url);
    for name in ["first", "nobody"] {
        let replies = join_all([(); 8].map(|()| stranger.sign_in(name, "a wrong guess"))).await;
        let mut statuses: Vec<_> = replies.iter().map(|reply| reply.status).collect();
        statuses.sort();
        assert_eq!(statuses, [403, 403, 403, 403, 403, 429, 429, 429]);
    }
    stranger.sign_in("first", PASSWORD).await.is(429);
    stranger.sign_in("second", PASSWORD).await.is(303);
}

#[tokio::test]
async fn a_session_ends_on_every_node_at_once() {
    let service = Service::start().await;
    let (other, _) = service.join(&[]).await;
    Visitor::new(&service, "first", "operator").await;
    let (here, there) = (
        Visitor::stranger(&service.url),
        Visitor::stranger(&other.url),
    );
    let mut password = PASSWORD;
    for ending in ["sign out", "everywhere", "command", "expiry", "password"] {
        let user = here.keeping(here.sign_in("first", password).await);
        let copy = Visitor {
            cookie: user.cookie.clone(),
            ..there.clone()
        };
        assert!(copy.is_signed_in().await);
        match ending {
            "sign out" => _ = user.post("/admin/sign-out", &[]).await.is(303),
            "everywhere" => _ = user.post("/admin/account/sign-out", &[]).await.is(303),
            "command" => {
                _ = service
                    .cli(&["user", "sign-out", "--tenant", TENANT, "first"])
                    .await
            }
            "expiry" => {
                service
                    .execute("UPDATE console_session SET expires_at = now()")
                    .await
            }
            _ => {
                password = "another long password";
                let fields = [
                    ("current", PASSWORD),
                    ("password", password),
                    ("again", password),
                ];
                user.post("/admin/account/password", &fields).await.is(303);
            }
        }
        assert!(!copy.is_signed_in().await, "{ending}");
    }
    here.sign_in("first", PASSWORD).await.is(403);
    here.sign_in("first", password).await.is(303);
}

#[tokio::test]
async fn a_new_role_or_disabling_stops_sessions_and_keys() {
    let service = Service::start().await;
    let user = Visitor::new(&service, "first", "admin").await;
    let cli = async |line: &str| {
        let arguments: Vec<_> = line.split(' ').chain(["--tenant", TENANT]).collect();
        service.cli(&arguments).await
    };
    let key = async |role| {
        let issued = cli(&format!("key create --name k --user first --role {role}")).await;
        service.with_key(text(&issued.json()["api_key"]))
    };
    let stops = async |key: &Client| {
        let refused = async || (key.get("/v1/payments").await.status == 401).then_some(());
        eventually("the key stops", refused).await
    };
    let (as_admin, as_operator) = (key("admin").await, key("operator").await);
    as_admin.get("/v1/payments").await.is(200);

    cli("user role first operator").await.json();
    assert!(!user.is_signed_in().await);
    stops(&as_admin).await;
    as_operator.get("/v1/payments").await.is(200);

    let user = user.keeping(user.sign_in("first", PASSWORD).await);
    cli("user disable first").await.json();
    assert!(!user.is_signed_in().await);
    stops(&as_operator).await;
    user.sign_in("first", PASSWORD).await.is(403);
    cli("user link first").await.exits(2);
    cli("key create --name k --user first --role operator")
        .await
        .exits(2);

    cli("user enable first").await.json();
    assert!(!user.is_signed_in().await);
    as_operator.get("/v1/payments").await.is(401);
    user.sign_in("first", PASSWORD).await.is(303);
}

#[tokio::test]
async fn a_form_counts_only_from_our_own_page_of_the_same_session() {
    let service = Service::start().await;
    let user = Visitor::new(&service, "first", "operator").await;
    let other = Visitor::new(&service, "second", "operator").await;
    let (own, foreign) = (user.csrf_token().await, other.csrf_token().await);
    for (token, header, value) in [
        ("", "sec-fetch-site", "same-origin"),
        (&foreign, "sec-fetch-site", "same-origin"),
        (&own, "sec-fetch-site", "same-site"),
        (&own, "origin", "https://elsewhere.example"),
        (&own, "origin", "null"),
    ] {
        let request = user.request(Method::POST, "/admin/sign-out");
        let request = request.header(header, value).form(&[("csrf", token)]);
        send(request).await.unwrap().is(403);
    }
    user.get("/admin/sign-out").await.is(405);
    assert!(user.is_signed_in().await);
}

#[tokio::test]
async fn the_cookie_is_guarded_and_sign_in_leads_nowhere_else() {
    let service = Service::start().await;
    Visitor::new(&service, "first", "operator").await;
    let stranger = Visitor::stranger(&service.url);
    let from = async |origin: &str, next: &str| {
        let request = stranger.request(Method::POST, "/admin/sign-in");
        let request = request
            .header("origin", origin)
            .header("sec-fetch-site", "same-origin");
        let fields = [("name", "first"), ("password", PASSWORD), ("next", next)];
        send(request.form(&fields)).await.unwrap()
    };
    let reply = from("https://ledger.example", "//elsewhere.example/admin/").await;
    assert_eq!(reply.headers["location"], "/admin");
    let cookie = reply.headers["set-cookie"].to_str().unwrap();
    for flag in ["HttpOnly", "SameSite=Lax", "Secure", "Path=/admin"] {
        assert!(cookie.contains(flag), "{cookie}");
    }
    let policy = reply.headers["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
    let reply = from(&service.url, "/admin/payments?status=CLOSED").await;
    assert_eq!(reply.headers["location"], "/admin/payments?status=CLOSED");
    let refusal = from("http://ledger.example", "").await.is(403);
    assert!(text(&refusal).contains("needs HTTPS"));
}
