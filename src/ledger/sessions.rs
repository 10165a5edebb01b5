//! Signing in and out. A session is checked on every request, so ending one takes effect at once.

use std::sync::Arc;

use chrono::TimeDelta;
use counterfoil_aggregates::access::User;
use counterfoil_aggregates::{Refusal, TenantId};
use counterfoil_projections::Tracked;
use secrecy::SecretString;
use sha2::{Digest, Sha256};

use super::input::Name;
use super::passwords::Denial;
use super::{Caller, Ledger};
use crate::store::{Origin, timely};
use crate::{Error, Result};

pub const SESSION_LIFETIME: TimeDelta = TimeDelta::hours(12);
/// For each user. A further sign-in ends the oldest.
const MAX_SESSIONS: i64 = 20;

const BEGIN_SESSION: &str = "
    WITH ended AS (
        DELETE FROM console_session WHERE tenant_id = $1 AND (expires_at < now() OR sha256 IN (
            SELECT sha256 FROM console_session WHERE tenant_id = $1 AND name = $3
            ORDER BY expires_at DESC OFFSET $6
        ))
    )
    INSERT INTO console_session (tenant_id, sha256, name, user_version, expires_at)
    VALUES ($1, $2, $3, $4, $5)";

/// What a session's cookie or a one-time link says, before its random part. Only digests are stored.
pub(super) struct Token {
    pub tenant: TenantId,
    pub name: Name,
}

impl Token {
    pub fn generate(tenant: TenantId, name: &str) -> String {
        let random = hex::encode(rand::random::<[u8; 24]>());
        format!("{}.{name}.{random}", tenant.0.simple())
    }

    pub fn read(token: &str) -> Option<Self> {
        let mut parts = token.split('.');
        Some(Self {
            tenant: TenantId(parts.next()?.parse().ok()?),
            name: parts.next()?.parse().ok()?,
        })
    }
}

pub(super) fn digest(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

fn caller(tenant: TenantId, user: &User, request_id: Arc<str>) -> Caller {
    Caller {
        tenant,
        role: user.role,
        user: Some(user.name.as_str().into()),
        origin: Origin {
            request_id,
            ..Origin::new(&format!("user:{}", user.name))
        },
    }
}

impl Ledger {
    /// Gives a session's token.
    pub async fn sign_in(
        &self,
        tenant: &Name,
        name: &Name,
        password: SecretString,
    ) -> Result<Result<String, Denial>> {
        let id = match self.tenant(tenant).await {
            Ok(id) => id,
            // It goes on as a tenant with no users, so that it looks like any wrong guess.
            Err(Error::Refused(Refusal::NotFound(_))) => {
                TenantId(uuid::Uuid::new_v5(&uuid::Uuid::nil(), tenant.as_bytes()))
            }
            Err(error) => return Err(error),
        };
        Ok(match self.check_password(id, name, password).await? {
            Ok(user) => Ok(self.begin_session(id, &user).await?),
            Err(denial) => Err(denial),
        })
    }

    /// Uses up a one-time link, and gives a session's token.
    pub async fn accept_link(
        &self,
        token: &str,
        password: SecretString,
        request_id: Arc<str>,
    ) -> Result<String> {
        let (tenant, user) = self.link_holder(token).await?;
        let caller = caller(tenant, &user, request_id);
        let user = self.set_password(&caller, user, password).await?;
        self.begin_session(tenant, &user).await
    }

    /// Ends all the user's sessions, and gives a new one's token.
    pub async fn change_password(
        &self,
        caller: &Caller,
        old: SecretString,
        new: SecretString,
    ) -> Result<Result<String, Denial>> {
        let name = caller.person()?;
        let user = match self.check_password(caller.tenant, &name, old).await? {
            Ok(user) => self.set_password(caller, user, new).await?,
            Err(denial) => return Ok(Err(denial)),
        };
        self.begin_session(caller.tenant, &user).await.map(Ok)
    }

    /// Who holds a session, and the name of their tenant.
    pub async fn resume(&self, token: &str, request_id: Arc<str>) -> Result<(Caller, String)> {
        let Token { tenant, name } = Token::read(token).ok_or(Error::Unauthenticated)?;
        let query = sqlx::query_as(
            "SELECT user_version, tenant.name FROM console_session JOIN tenant USING (tenant_id)
             WHERE tenant_id = $1 AND sha256 = $2 AND expires_at > now()",
        );
        let query = query.bind(tenant.0).bind(digest(token));
        let session = timely(async { Ok(query.fetch_optional(self.store.pool()).await?) }).await?;
        let (version, tenant_name): (i64, String) = session.ok_or(Error::Unauthenticated)?;
        let user = self.get::<User>(tenant, &name).await?;
        if user.version as i64 != version {
            return Err(Error::Unauthenticated);
        }
        Ok((caller(tenant, &user, request_id), tenant_name))
    }

    pub async fn sign_out(&self, tenant: TenantId, token: &str) -> Result<()> {
        let query = sqlx::query("DELETE FROM console_session WHERE tenant_id = $1 AND sha256 = $2");
        timely(async {
            let mut locked = self.store.lock(tenant).await?;
            let query = query.bind(tenant.0).bind(digest(token));
            query.execute(locked.connection()).await?;
            locked.commit().await
        })
        .await
    }

    /// Where there is only one tenant, nobody need type its name.
    pub async fn sole_tenant(&self) -> Result<Option<String>> {
        let query = sqlx::query_scalar("SELECT name FROM tenant ORDER BY name LIMIT 2");
        let mut names: Vec<String> =
            timely(async { Ok(query.fetch_all(self.store.pool()).await?) }).await?;
        Ok(names.pop().filter(|_| names.is_empty()))
    }

    async fn check_password(
        &self,
        tenant: TenantId,
        name: &str,
        password: SecretString,
    ) -> Result<Result<Tracked<User>, Denial>> {
        let found = self.user_with_secret(tenant, name).await?;
        let (user, secret) = found.filter(|(user, _)| !user.disabled).unzip();
        let hash = secret.and_then(|secret| secret.password_hash);
        let account = format!("{tenant}/{name}");
        let guess = self.passwords.guess(account, password, hash).await?;
        Ok(guess.and(user.ok_or(Denial::Wrong)))
    }

    async fn begin_session(&self, tenant: TenantId, user: &User) -> Result<String> {
        let token = Token::generate(tenant, &user.name);
        timely(async {
            let mut locked = self.store.lock(tenant).await?;
            sqlx::query(BEGIN_SESSION)
                .bind(tenant.0)
                .bind(digest(&token))
                .bind(&user.name)
                .bind(user.version as i64)
                .bind(locked.head.now + SESSION_LIFETIME)
                .bind(MAX_SESSIONS - 1)
                .execute(locked.connection())
                .await?;
            locked.commit().await
        })
        .await?;
        tracing::info!(%tenant, user = user.name, "signed in");
        Ok(token)
    }
}
