//! The OpenAPI document, and what must hold for every route in it. A new route is covered unasked.

use std::collections::BTreeSet;

use reqwest::{Method, RequestBuilder};
use serde_json::{Map, Value, json};

use super::steps::*;
use crate::service::*;

/// Every other route needs a key.
const OPEN: [&str; 4] = ["/healthz", "/readyz", "/metrics", "/callbacks/"];
/// What the first tenant calls everything that it can name.
const NAME: &str = "alpha";
/// Only the first tenant's data holds these.
const PRIVATE: [&str; 2] = ["confidential", "7654.32"];

struct Route<'a> {
    document: &'a Value,
    method: Method,
    path: &'a str,
    operation: &'a Value,
}

fn routes(document: &Value) -> Vec<Route<'_>> {
    let mut routes = Vec::new();
    for (path, item) in document["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            let method = method.to_uppercase().parse().unwrap();
            routes.push(Route {
                document,
                method,
                path,
                operation,
            });
        }
    }
    routes
}

/// The values of every field, at any depth, with one of these names.
fn gather<'a>(value: &'a Value, names: &[&str], found: &mut BTreeSet<&'a str>) {
    found.extend(names.iter().filter_map(|name| value.get(name)?.as_str()));
    let fields = value.as_object().into_iter().flat_map(Map::values);
    for inner in fields.chain(value.as_array().into_iter().flatten()) {
        gather(inner, names, found);
    }
}

impl Route<'_> {
    fn is_open(&self) -> bool {
        OPEN.iter().any(|open| self.path.starts_with(open))
    }

    /// A value that fits the schema, with `id` wherever a string is free.
    fn example(&self, client: &Client, field: &str, schema: &Value, id: &str) -> Value {
        if let Some(reference) = schema["$ref"].as_str() {
            let target = self.document.pointer(&reference[1..]).unwrap();
            return self.example(client, field, target, id);
        }
        let mut choices = ["oneOf", "allOf"]
            .iter()
            .filter_map(|key| schema[key].as_array())
            .flatten();
        if let Some(choice) = choices.find(|choice| choice["type"] != "null") {
            return self.example(client, field, choice, id);
        }
        if let Some(given) = schema["enum"].get(0).or(schema["examples"].get(0)) {
            return given.clone();
        }
        match (
            field,
            schema["type"].as_str().or(schema["type"][0].as_str()),
        ) {
            ("kind", _) => json!("external"),
            ("url", _) => json!(format!("{}/healthz", client.url)),
            ("day" | "from", _) => json!((chrono::Utc::now() - chrono::Days::new(1)).date_naive()),
            (_, Some("integer")) => json!(1),
            (_, Some("boolean")) => json!(false),
            (_, Some("array")) => json!([]),
            (_, Some("object")) => {
                let required = schema["required"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(text);
                let value = |name| self.example(client, name, &schema["properties"][name], id);
                required.map(|name| (name, value(name))).collect()
            }
            _ => json!(id),
        }
    }

    /// Calls that name `id`: one with only what is required, and one for each optional parameter.
    fn calls(&self, client: &Client, id: &str) -> Vec<RequestBuilder> {
        let (mut path, mut required, mut optional) = (self.path.to_owned(), Vec::new(), vec![None]);
        for parameter in self.operation["parameters"]
            .as_array()
            .into_iter()
            .flatten()
        {
            let name = text(&parameter["name"]);
            let value = self.example(client, name, &parameter["schema"], id);
            let value = value.as_str().map_or(value.to_string(), str::to_owned);
            if parameter["in"] == "path" {
                path = path.replace(&format!("{{{name}}}"), &value);
            } else if parameter["required"] == true {
                required.push((name, value));
            } else if name != "wait" {
                optional.push(Some((name, value)));
            }
        }
        let body = &self.operation["requestBody"]["content"]["application/json"]["schema"];
        let call = |extra: Option<_>| {
            let request = client.request(self.method.clone(), &path);
            let request = request.query(&required).query(extra.as_slice());
            match body {
                Value::Null => request,
                schema => request.json(&self.example(client, "", schema, id)),
            }
        };
        optional.into_iter().map(call).collect()
    }

    async fn call(&self, client: &Client, id: &str) -> Reply {
        send(self.calls(client, id).remove(0)).await.unwrap()
    }
}

#[tokio::test]
async fn every_reference_resolves_and_the_page_loads_from_this_node_alone() {
    let service = Service::start().await;
    let anyone = service.with_key("");
    let document = anyone.get("/openapi.json").await.is(200);
    let mut references = BTreeSet::new();
    gather(&document, &["$ref"], &mut references);
    assert!(references.contains("#/components/schemas/Problem"));
    references.retain(|reference| document.pointer(&reference[1..]).is_none());
    assert!(references.is_empty(), "{references:?}");

    let page = anyone.get("/docs").await.is(200);
    let pieces: Vec<&str> = text(&page).split('"').collect();
    let assets = pieces
        .windows(2)
        .filter(|pair| pair[0].ends_with("src=") || pair[0].ends_with("href="));
    let mut loaded = String::new();
    for asset in assets.map(|pair| pair[1].trim_start_matches("./")) {
        assert!(!asset.contains("//"), "{asset} is elsewhere");
        loaded += text(&anyone.get(&format!("/docs/{asset}")).await.is(200));
    }
    assert!(loaded.contains(r#""url": "/openapi.json""#));
    assert!(loaded.contains(r#""validatorUrl": "none""#));
}

#[tokio::test]
async fn choices_are_documented_as_they_are_spelled_on_the_wire() {
    let service = Service::start().await;
    let document = service.get("/openapi.json").await.is(200);
    let schemas = document["components"]["schemas"].as_object().unwrap();
    assert_eq!(schemas["PaymentStatus"]["enum"][1], "CREATE_UNKNOWN");
    for (name, schema) in schemas {
        for choice in schema["enum"].as_array().into_iter().flatten().map(text) {
            let one_case = choice == choice.to_lowercase() || choice == choice.to_uppercase();
            assert!(one_case, "{name} has its Rust name {choice}");
        }
    }
}

#[tokio::test]
async fn every_route_needs_a_live_key_and_none_lets_an_auditor_write() {
    let service = Service::start().await;
    let document = service.get("/openapi.json").await.is(200);
    let auditor = service.role("auditor").await;
    let spare = json!({"name": "spare", "role": "admin"});
    let revoked = service.post("/v1/keys", spare).await.is(201);
    order(
        &service,
        &format!("keys/{}/revoke", text(&revoked["key_id"])),
    )
    .await;
    let mistyped = format!("{}0", service.key);
    let before = service.event_count().await;
    for route in routes(&document).iter().filter(|route| !route.is_open()) {
        let name = format!("{} {}", route.method, route.path);
        assert!(route.operation["security"].is_array(), "{name}");
        let mut bare = route.calls(&service, NAME).remove(0).build().unwrap();
        bare.headers_mut().remove("authorization");
        assert_eq!(
            service.http.execute(bare).await.unwrap().status(),
            401,
            "{name}"
        );
        for key in ["", &mistyped, text(&revoked["api_key"])] {
            assert_eq!(
                route.call(&service.with_key(key), NAME).await.status,
                401,
                "{name}"
            );
        }
        let forbidden = route.call(&auditor, NAME).await.status == 403;
        assert_eq!(forbidden, route.method != Method::GET, "{name}");
    }
    assert_eq!(service.event_count().await, before);
}

/// Gives the first tenant one of everything, and returns what it can read.
async fn furnish(service: &Service, routes: &[Route<'_>]) -> Value {
    for route in routes.iter().filter(|route| route.method == Method::PUT) {
        let reply = route.call(service, NAME).await;
        assert!(
            reply.status < 300,
            "teach `example` to call {}: {reply:?}",
            route.path
        );
    }
    let [words, amount] = PRIVATE;
    let terms =
        json!({"channel": NAME, "order_no": NAME, "description": words, "settlement": "delayed"});
    service
        .post("/v1/payments", with(payment(NAME, amount), terms))
        .await
        .is(201);
    let paid = with(
        success(NAME, amount),
        json!({"merchant_id": NAME, "channel_serial": NAME}),
    );
    report(service, &format!("payments/{NAME}/callback"), paid).await;
    service.create_refund(NAME, NAME, amount).await.is(201);
    report(
        service,
        &format!("refunds/{NAME}/query-result"),
        outcome("unknown"),
    )
    .await;
    order(service, &format!("refunds/{NAME}/refresh")).await;
    let mut seen = Vec::new();
    for route in routes.iter().filter(|route| route.method == Method::GET) {
        seen.push(route.call(service, NAME).await.body);
    }
    json!(seen)
}

#[tokio::test]
async fn on_every_route_another_tenants_things_are_as_if_they_did_not_exist() {
    let service = Service::start_with(&["--outbound-allow=127.0.0.1/32"]).await;
    let document = service.get("/openapi.json").await.is(200);
    let mut routes = routes(&document);
    routes.retain(|route| !route.is_open());
    let seen = furnish(&service, &routes).await;
    assert!(
        PRIVATE
            .iter()
            .all(|private| seen.to_string().contains(private))
    );
    let mut ids = BTreeSet::from([NAME]);
    gather(&seen, &["id", "key_id", "trace_no"], &mut ids);
    // Its webhook endpoint refuses every message, so that issue opens by itself if this takes long.
    let state = "SELECT concat_ws(' ',
        (SELECT count(*) FROM events WHERE tenant_id = head.tenant_id AND payload::text NOT LIKE '%WEBHOOK_UNDELIVERED%'),
        (SELECT string_agg(due::text, '') FROM due_work due WHERE tenant_id = head.tenant_id))
        FROM tenant_head head JOIN tenant USING (tenant_id) WHERE name = 'acme'";
    let before = service.sql(state).await;

    let other = service.tenant("other").await;
    // Before the other tenant has anything under these names, and again once it has.
    routes.sort_by_key(|route| {
        [Method::GET, Method::POST]
            .iter()
            .position(|first| *first == route.method)
            .unwrap_or(2)
    });
    for route in routes.iter().chain(&routes) {
        for id in &ids {
            let unused = format!(
                "{}{}",
                &id[..id.len() - 1],
                if id.ends_with('0') { 1 } else { 0 }
            );
            for (real, decoy) in route
                .calls(&other, id)
                .into_iter()
                .zip(route.calls(&other, &unused))
            {
                let (real, decoy) = (send(real).await.unwrap(), send(decoy).await.unwrap());
                let shape =
                    |reply: &Reply| (reply.status, reply.body["data"].as_array().map(Vec::len));
                let leaked = PRIVATE
                    .iter()
                    .any(|private| real.body.to_string().contains(private));
                assert!(
                    !leaked && real.status < 500 && shape(&real) == shape(&decoy),
                    "{} {} with {id}: {real:?}, against {decoy:?}",
                    route.method,
                    route.path
                );
            }
        }
    }
    assert_eq!(service.sql(state).await, before);
}
