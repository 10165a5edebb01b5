//! Users: their roles, and the one-time links by which they set a password.
//!
//! Whoever sees a link can become its user. If an admin could, they could be both people of a
//! two-person rule, so links are issued only to the command line, which already holds the database.

use chrono::{DateTime, Utc};
use counterfoil_aggregates::access::{Key, KeyCommand, Role, User, UserCommand};
use counterfoil_aggregates::{Refusal, TenantId};
use counterfoil_projections::directory::Listing;
use counterfoil_projections::table::{Statement, Table, Working};
use counterfoil_projections::{Tracked, table};
use secrecy::SecretString;
use serde::Serialize;

use super::input::Name;
use super::sessions::{Token, digest};
use super::{Caller, Ledger};
use crate::store::{Unit, timely};
use crate::{Error, Result};

#[derive(Clone, Debug, Serialize)]
pub struct UserView {
    pub name: String,
    pub role: Role,
    pub disabled: bool,
    pub has_password: bool,
    pub link_expires_at: Option<DateTime<Utc>>,
}

impl From<&User> for UserView {
    fn from(user: &User) -> Self {
        Self {
            name: user.name.clone(),
            role: user.role,
            disabled: user.disabled,
            has_password: user.has_password,
            link_expires_at: user.link_expires_at,
        }
    }
}

/// Each signs the user out everywhere, and revokes the keys that they may no longer hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UserChange {
    Role(Role),
    Disable,
    Enable,
    SignOut,
}

table! {
    "user_secret", key "name";
    pub struct UserSecret {
        pub name: String,
        pub link_sha256: Option<[u8; 32]>,
        pub password_hash: Option<String>,
    }
}

impl Working for UserSecret {
    fn write(rows: Vec<Self>, statement: &mut Statement) {
        statement.upsert_latest(rows, |row| row.name.clone());
    }
}

impl Ledger {
    /// The user cannot sign in until the command line issues their link.
    pub async fn create_user(&self, caller: &Caller, name: Name, role: Role) -> Result<UserView> {
        let case = move |unit: &mut Unit| {
            let (id, name) = (unit.id::<User>(&name), name.to_string());
            unit.keep(Listing::of::<User>(&name));
            unit.record::<User>(id, UserCommand::Create { name, role })?;
            Ok(UserView::from(&*unit.get::<User>(id)?))
        };
        self.submit(caller, case).await
    }

    pub async fn users(&self, tenant: TenantId) -> Result<Vec<UserView>> {
        let users = self.all::<User>(tenant).await?;
        Ok(users.iter().map(|user| UserView::from(&**user)).collect())
    }

    pub async fn change_user(
        &self,
        caller: &Caller,
        name: &str,
        change: UserChange,
    ) -> Result<UserView> {
        if caller.user.as_deref() == Some(name) && change != UserChange::SignOut {
            let problem = "you cannot disable yourself or change your own role; ask another admin";
            return Err(Error::Forbidden(problem.to_owned()));
        }
        let command = match change {
            UserChange::Role(role) => UserCommand::ChangeRole(role),
            UserChange::Disable => UserCommand::Disable,
            UserChange::Enable => UserCommand::Enable,
            UserChange::SignOut => UserCommand::SignOutEverywhere,
        };
        let mut keys = self.all::<Key>(caller.tenant).await?;
        keys.retain(|key| !key.revoked && key.grant.user.as_deref() == Some(name));
        let id = caller.tenant.stream::<User>(name);
        let case = move |unit: &mut Unit| {
            unit.need(keys.iter().map(|key| key.id).chain([id]))?;
            unit.record::<User>(id, command.clone())?;
            let user = unit.get::<User>(id)?;
            for key in keys.iter().filter(|key| !user.may_hold_key(key.grant.role)) {
                unit.record::<Key>(key.id, KeyCommand::Revoke)?;
            }
            Ok(UserView::from(&*user))
        };
        self.submit(caller, case).await
    }

    /// Takes no [`Caller`], because no request may lead here. The user's old password stops working.
    pub async fn issue_link(&self, tenant: TenantId, name: &Name) -> Result<(UserView, String)> {
        let token = Token::generate(tenant, name);
        let (name, sha256) = (name.to_string(), digest(&token));
        let case = move |unit: &mut Unit| {
            let id = unit.id::<User>(&name);
            unit.record::<User>(id, UserCommand::IssueLink)?;
            unit.keep(UserSecret {
                name: name.clone(),
                link_sha256: Some(sha256),
                password_hash: None,
            });
            Ok(UserView::from(&*unit.get::<User>(id)?))
        };
        let user = self.submit(&Caller::command_line(tenant), case).await?;
        Ok((user, token))
    }

    /// Whose link this is, if it is still good. Looking does not use it up.
    pub async fn link_holder(&self, token: &str) -> Result<(TenantId, Tracked<User>)> {
        let Token { tenant, name } = Token::read(token).ok_or(Refusal::LinkSpent)?;
        let found = self.user_with_secret(tenant, &name).await?;
        let (user, _) = found
            .filter(|(user, secret)| {
                user.has_link(Utc::now()) && secret.link_sha256 == Some(digest(token))
            })
            .ok_or(Refusal::LinkSpent)?;
        Ok((tenant, user))
    }

    /// The user is read first, so that a secret is never older than the version that comes with it.
    pub(super) async fn user_with_secret(
        &self,
        tenant: TenantId,
        name: &str,
    ) -> Result<Option<(Tracked<User>, UserSecret)>> {
        let user = self.find(tenant, tenant.stream::<User>(name)).await?;
        let sql = UserSecret::select("WHERE tenant_id = $1 AND name = $2");
        let query = sqlx::query(&sql).bind(tenant.0).bind(name);
        let query = query.try_map(|row| UserSecret::read(&row));
        let secret = timely(async { Ok(query.fetch_optional(self.store.pool()).await?) }).await?;
        Ok(user.zip(secret))
    }

    /// `seen` is the user as they were when their link or old password was checked.
    pub(super) async fn set_password(
        &self,
        caller: &Caller,
        seen: Tracked<User>,
        password: SecretString,
    ) -> Result<Tracked<User>> {
        let hash = self.passwords.hash(password).await?;
        let case = move |unit: &mut Unit| {
            let seen_version = seen.version;
            unit.record::<User>(seen.id, UserCommand::SetPassword { seen_version })?;
            unit.keep(UserSecret {
                name: seen.name.clone(),
                link_sha256: None,
                password_hash: Some(hash.clone()),
            });
            unit.get(seen.id)
        };
        self.submit(caller, case).await
    }
}
