//! The console, over plain HTTP here and in Chromium in `browser`.

mod browser;
mod figures;
mod figures_in_browser;
mod pages;
mod people;
mod setup;

use reqwest::Method;

use crate::service::*;

pub const PASSWORD: &str = "correct horse battery";

/// Someone at the console, without a browser. Redirects are not followed.
#[derive(Clone)]
pub struct Visitor {
    pub url: String,
    pub cookie: String,
    http: reqwest::Client,
}

/// Creates a user, and gives their one-time link.
pub async fn invite(service: &Service, tenant: &str, name: &str, role: &str) -> String {
    let url = format!("--console-url={}", service.url);
    let arguments = [
        "user", "create", "--tenant", tenant, name, "--role", role, &url,
    ];
    text(&service.cli(&arguments).await.json()["link"]).to_owned()
}

impl Visitor {
    pub fn stranger(url: &str) -> Self {
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(reqwest::redirect::Policy::none());
        Self {
            url: url.to_owned(),
            cookie: String::new(),
            http: http.build().unwrap(),
        }
    }

    /// A new user of [`TENANT`], signed in, whose password is [`PASSWORD`].
    pub async fn new(service: &Service, name: &str, role: &str) -> Self {
        let stranger = Self::stranger(&service.url);
        let link = invite(service, TENANT, name, role).await;
        stranger.keeping(stranger.accept(&link, PASSWORD).await)
    }

    pub async fn accept(&self, link: &str, password: &str) -> Reply {
        let (_, token) = link.split_once("token=").unwrap();
        let fields = [
            ("token", token),
            ("password", password),
            ("again", password),
        ];
        self.post("/admin/welcome", &fields).await
    }

    pub async fn sign_in(&self, name: &str, password: &str) -> Reply {
        let fields = [("tenant", TENANT), ("name", name), ("password", password)];
        self.post("/admin/sign-in", &fields).await
    }

    /// With the session that a reply began.
    #[track_caller]
    pub fn keeping(&self, reply: Reply) -> Self {
        assert_eq!(reply.status, 303, "{}", reply.body);
        let cookie = reply.headers["set-cookie"].to_str().unwrap();
        Self {
            cookie: cookie.split(';').next().unwrap().to_owned(),
            ..self.clone()
        }
    }

    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url));
        request.header("cookie", &self.cookie)
    }

    pub async fn get(&self, path: &str) -> Reply {
        send(self.request(Method::GET, path)).await.unwrap()
    }

    /// The markup of a page that must be there.
    pub async fn page(&self, path: &str) -> String {
        text(&self.get(path).await.is(200)).to_owned()
    }

    /// Sends a form as one of the console's pages would.
    pub async fn post(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        let token = self.csrf_token().await;
        let fields = [fields, &[("csrf", &token)]].concat();
        send(self.request(Method::POST, path).form(&fields))
            .await
            .unwrap()
    }

    pub async fn csrf_token(&self) -> String {
        hidden(&self.page("/admin/sign-in").await, "csrf").to_owned()
    }

    pub async fn is_signed_in(&self) -> bool {
        self.get("/admin/payments").await.status == 200
    }
}

/// The value of a page's first hidden field of this name, or nothing.
pub fn hidden<'a>(page: &'a str, name: &str) -> &'a str {
    let field = page.split_once(&format!(r#"type="hidden" name="{name}" value=""#));
    field.map_or("", |(_, rest)| rest.split('"').next().unwrap())
}

/// What follows each `prefix` in a page, up to the next quote.
pub fn after<'a>(page: &'a str, prefix: &str) -> Vec<&'a str> {
    let pieces = page.split(prefix).skip(1);
    pieces.map(|rest| rest.split('"').next().unwrap()).collect()
}
