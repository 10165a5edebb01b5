//! The scenarios of `tests/python/console_*.py`, in headless Chromium.

use tokio::sync::Semaphore;

use super::*;
use crate::channels::shop::LOOPBACK;
use crate::python;

/// More browsers than this starve the other tests of a small machine.
pub(super) static BROWSERS: Semaphore = Semaphore::const_new(2);

async fn browse(scenario: &str, users: &[&str]) {
    browse_with("console_scenarios.py", scenario, users).await;
}

/// Each user is `TENANT/NAME/ROLE`, and the scenario is given their one-time link.
async fn browse_with(script: &str, scenario: &str, users: &[&str]) {
    let _browser = BROWSERS.acquire().await.unwrap();
    let service = Service::start_with(&[LOOPBACK]).await;
    if users.iter().any(|user| user.starts_with("other/")) {
        service.tenant("other").await;
    }
    let mut links = Vec::new();
    for user in users {
        let parts: Vec<_> = user.split('/').collect();
        links.push(invite(&service, parts[0], parts[1], parts[2]).await);
    }
    let mut arguments = vec![
        scenario,
        &service.url,
        &service.key,
        env!("CARGO_TARGET_TMPDIR"),
    ];
    arguments.extend(links.iter().map(String::as_str));
    python::run(script, &arguments).await;
}

#[tokio::test]
async fn a_new_user_sets_a_password_and_signs_in_by_keyboard() {
    browse("sign_in", &["acme/first/operator"]).await;
}

#[tokio::test]
async fn a_receipt_number_leads_to_a_refunds_whole_story() {
    browse("trace_refund", &["acme/first/operator"]).await;
}

#[tokio::test]
async fn a_double_click_and_a_second_tab_refund_once() {
    browse("refund_once", &["acme/first/operator"]).await;
}

#[tokio::test]
async fn issues_are_worked_singly_and_in_bulk() {
    browse("work_issues", &["acme/first/operator"]).await;
}

#[tokio::test]
async fn abandoning_takes_two_people() {
    browse("abandon", &["acme/first/admin", "acme/second/operator"]).await;
}

#[tokio::test]
async fn roles_and_tenants_see_only_their_own() {
    let users = [
        "acme/first/auditor",
        "acme/second/merchant",
        "other/first/admin",
    ];
    browse("limits", &users).await;
}

#[tokio::test]
async fn markup_in_any_text_stays_text() {
    browse("markup", &["acme/first/admin", "acme/second/operator"]).await;
}

#[tokio::test]
async fn a_late_page_never_replaces_the_newer_view() {
    browse("late_page", &["acme/first/operator"]).await;
}

#[tokio::test]
async fn pages_fit_in_both_languages_and_themes_and_on_a_phone() {
    browse("tour", &["acme/admin/admin"]).await;
}

#[tokio::test]
async fn a_webhook_is_added_rotated_and_replayed() {
    browse_with("console_setup.py", "webhooks", &["acme/first/admin"]).await;
}

#[tokio::test]
async fn an_admin_changes_the_setup_and_its_markup_stays_text() {
    let users = ["acme/first/admin", "acme/second/auditor"];
    browse_with("console_setup.py", "administer", &users).await;
}

#[tokio::test]
async fn the_setup_pages_fit_in_both_languages_and_themes_and_on_a_phone() {
    let users = ["acme/first/admin", "acme/second/operator"];
    browse_with("console_setup.py", "tour", &users).await;
}
