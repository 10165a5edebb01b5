//! The only way to add a page: it names the permission that it needs, or says that it is open.

use std::sync::Arc;

use axum::Router;
use axum::handler::Handler;
use axum::middleware::from_fn_with_state;
use axum::response::Redirect;
use axum::routing::{MethodRouter, get, post};
use counterfoil_aggregates::access::Permission;

use super::visit::ROOT;
use super::{guard, layout};
use crate::ledger::{Caller, Ledger};
use crate::{Error, Result};

/// The groups of the navigation, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    Daily,
    Records,
    Setup,
}

pub(super) struct Section {
    pub group: Group,
    pub permission: Permission,
    pub path: &'static str,
    /// In English and in Chinese.
    pub label: (&'static str, &'static str),
}

pub struct Pages {
    ledger: Ledger,
    router: Router<Ledger>,
    sections: Vec<Section>,
}

impl Pages {
    pub(super) fn new(ledger: Ledger) -> Self {
        Self {
            ledger,
            router: Router::new(),
            sections: Vec::new(),
        }
    }

    /// A page that the navigation lists, within its group in the order of these calls.
    pub fn section<T: 'static>(
        &mut self,
        permission: Permission,
        path: &'static str,
        group: Group,
        label: (&'static str, &'static str),
        handler: impl Handler<T, Ledger>,
    ) {
        self.sections.push(Section {
            group,
            permission,
            path,
            label,
        });
        self.page(permission, path, handler);
    }

    /// A `GET`, which must change nothing. Its handler can take a [`Caller`].
    pub fn page<T: 'static>(
        &mut self,
        permission: Permission,
        path: &str,
        handler: impl Handler<T, Ledger>,
    ) {
        self.guarded(permission, path, get(handler));
    }

    /// The `POST` of a [`Form`](super::parts::Form).
    pub fn action<T: 'static>(
        &mut self,
        permission: Permission,
        path: &str,
        handler: impl Handler<T, Ledger>,
    ) {
        self.guarded(permission, path, post(handler));
    }

    /// Anyone who can reach the port may call it.
    pub(super) fn open(&mut self, path: &str, route: MethodRouter<Ledger>) {
        self.router = std::mem::take(&mut self.router).route(path, route);
    }

    fn guarded(&mut self, permission: Permission, path: &str, route: MethodRouter<Ledger>) {
        let guard = from_fn_with_state((self.ledger.clone(), permission), guard::admit);
        self.open(path, route.route_layer(guard));
    }

    pub(super) fn finish(mut self) -> Router<Ledger> {
        self.sections.sort_by_key(|section| section.group);
        let sections: Arc<[Section]> = std::mem::take(&mut self.sections).into();
        let listed = sections.clone();
        let home = move |caller: Caller| {
            let mut allowed = listed.iter().filter(|it| caller.role.may(it.permission));
            let first = allowed.next().expect("every role may read payments");
            std::future::ready(Redirect::to(first.path))
        };
        self.page(Permission::Read, ROOT, home.clone());
        self.page(Permission::Read, "/admin/", home);
        self.page(Permission::Read, "/admin/{*rest}", no_such_page);
        self.router
            .route_layer(from_fn_with_state(sections, layout::frame))
    }
}

async fn no_such_page() -> Result<()> {
    Err(Error::not_found("page"))
}
