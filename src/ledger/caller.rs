//! Who is asking.

use std::sync::Arc;

use counterfoil_aggregates::TenantId;
use counterfoil_aggregates::access::{Permission, Role};

use crate::store::Origin;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub struct Caller {
    pub tenant: TenantId,
    pub role: Role,
    /// The person behind the request, unless it is a program's.
    pub user: Option<Arc<str>>,
    pub origin: Origin,
}

impl Caller {
    /// Whoever runs the command line already holds the database.
    pub fn command_line(tenant: TenantId) -> Self {
        Self {
            tenant,
            role: Role::Admin,
            user: None,
            origin: Origin::new("cli"),
        }
    }

    pub fn require(&self, permission: Permission) -> Result<()> {
        if self.role.may(permission) {
            return Ok(());
        }
        Err(Error::Forbidden(format!(
            "the role {} may not do this; {}",
            self.role,
            permission.holders()
        )))
    }

    /// For two-person rules, which count users and not keys.
    pub fn person(&self) -> Result<String> {
        let problem =
            "this needs a key that belongs to a user: see `counterfoil key create --user`";
        self.user
            .as_deref()
            .map(str::to_owned)
            .ok_or_else(|| Error::Forbidden(problem.to_owned()))
    }
}
