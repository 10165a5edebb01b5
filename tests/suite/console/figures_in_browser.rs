//! The scenarios of `tests/python/console_figures.py`, in headless Chromium.

use counterfoil::sandbox::{Kind, Settlement};
use serde_json::json;

use super::browser::BROWSERS;
use super::*;
use crate::channels::shop::{PATIENT, Shop};
use crate::python;

async fn browse(service: &Service, scenario: &str) {
    let link = invite(service, TENANT, "first", "admin").await;
    let folder = env!("CARGO_TARGET_TMPDIR");
    let arguments = [scenario, &service.url, &service.key, folder, &link];
    python::run("console_figures.py", &arguments).await;
}

#[tokio::test]
async fn finance_previews_and_imports_a_statement_and_takes_the_journal() {
    let _browser = BROWSERS.acquire().await.unwrap();
    browse(&Service::start().await, "close_the_day").await;
}

#[tokio::test]
async fn pages_of_figures_keep_markup_as_text_and_fit_on_a_phone() {
    let _browser = BROWSERS.acquire().await.unwrap();
    let shop = Shop::unheard(PATIENT).await;
    let huifu = shop.channel(Kind::Huifu);
    let merchant_id = huifu.merchant_ids()[0];
    let name = json!({"name": "<img src=x onerror=alert(1)><b>"});
    let merchant = format!("/v1/channels/huifu/merchants/{merchant_id}");
    shop.put(&merchant, name).await.is(200);
    let settlement = Settlement {
        merchant_id: merchant_id.into(),
        date: chrono::Utc::now().date_naive(),
        amount_fen: 167,
        status: "S".into(),
    };
    huifu.add_settlement(settlement).unwrap();
    browse(&shop, "markup_and_tour").await;
}
