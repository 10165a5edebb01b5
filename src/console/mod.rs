//! The console at `/admin`: server-rendered pages over the same use cases and queries as the API.
//!
//! A page is a file in [`pages`] whose `add` registers handlers with [`Pages`](routes::Pages). A handler
//! takes what it needs from [`extract`], builds markup from [`parts`], and returns a
//! [`Screen`](reply::Screen) or a [`Done`](reply::Done). Layout, errors and CSRF are seen to around it.

pub mod export;
pub mod extract;
mod guard;
pub mod language;
mod layout;
mod pages;
pub mod parts;
mod problem;
pub mod reply;
pub mod routes;
mod story;
mod upload;
pub mod visit;

use axum::Router;

pub use self::pages::sign_in::welcome_link;
use crate::ledger::Ledger;

pub fn router(ledger: &Ledger) -> Router<Ledger> {
    let mut pages = routes::Pages::new(ledger.clone());
    layout::add_assets(&mut pages);
    pages::add(&mut pages);
    pages.finish()
}
