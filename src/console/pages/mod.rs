//! One file for each page, or for a few that belong together.

pub(super) mod account;
mod channel_form;
mod channels;
mod deliveries;
mod events;
mod issue;
mod issues;
mod issues_in_bulk;
mod keys;
mod merchants;
mod overview;
mod overview_charts;
mod payment;
mod payments;
mod refund;
mod refunds;
mod reports;
mod search;
mod settlements;
pub(super) mod sign_in;
mod statement_import;
mod statements;
mod users;
mod webhooks;

use super::routes::Pages;

/// In the order of the navigation. `/admin` leads to the first that the user may see.
pub(super) fn add(pages: &mut Pages) {
    overview::add(pages);
    payments::add(pages);
    payment::add(pages);
    refunds::add(pages);
    refund::add(pages);
    statements::add(pages);
    statement_import::add(pages);
    settlements::add(pages);
    reports::add(pages);
    issues::add(pages);
    issue::add(pages);
    issues_in_bulk::add(pages);
    search::add(pages);
    webhooks::add(pages);
    deliveries::add(pages);
    events::add(pages);
    channels::add(pages);
    merchants::add(pages);
    keys::add(pages);
    users::add(pages);
    account::add(pages);
    sign_in::add(pages);
}
