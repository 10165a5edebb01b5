//! One file for each page, or for a few that belong together.

pub(super) mod account;
mod payments;
pub(super) mod sign_in;

use super::routes::Pages;

/// In the order of the navigation. `/admin` leads to the first that the user may see.
pub(super) fn add(pages: &mut Pages) {
    payments::add(pages);
    account::add(pages);
    sign_in::add(pages);
}
