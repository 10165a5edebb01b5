//! Who may do what: roles, users and API keys. No secret enters the log.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use crate::rules::{aggregate, words};
use crate::{Policy, Refusal, Rules, Timestamp, Verdict};

words! {
    #[derive(Default)]
    "snake_case"
    pub enum Role { Merchant, Reconciler, Operator, #[default] Auditor, Admin }
}

words! {
    "snake_case"
    pub enum Permission {
        /// Read payments, refunds and timelines.
        Read,
        /// Create, close and confirm payments.
        Collect,
        Refund,
        Refresh,
        /// Report for external channels.
        Report,
        Lease,
        Reconcile,
        ReadIssues,
        /// Work issues, abandon, refund doubtful money, import statements and replay webhooks.
        Operate,
        /// Read everything else, secrets aside.
        Audit,
        Configure,
    }
}

impl Role {
    pub fn may(self, permission: Permission) -> bool {
        use Permission::*;
        match self {
            Self::Merchant => matches!(permission, Read | Collect | Refund | Refresh | Report),
            Self::Reconciler => matches!(permission, Read | Lease | Report | Reconcile),
            Self::Operator => matches!(
                permission,
                Read | Refund | Refresh | ReadIssues | Operate | Reconcile
            ),
            Self::Auditor => matches!(permission, Read | ReadIssues | Audit),
            Self::Admin => true,
        }
    }
}

impl Permission {
    /// Such as "it needs the role operator or admin".
    pub fn holders(self) -> String {
        let roles = <Role as strum::VariantArray>::VARIANTS
            .iter()
            .filter(|role| role.may(self));
        format!(
            "it needs the role {}",
            roles.map(<&str>::from).collect::<Vec<_>>().join(" or ")
        )
    }
}

/// What an API key stands for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub key_id: String,
    pub name: String,
    pub role: Role,
    /// The person who holds it, if it is not a program's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
}

#[derive(
    Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum KeyFact {
    Created(Grant),
    Revoked {},
}

#[derive(Clone, Debug, PartialEq)]
pub enum KeyCommand {
    Create(Grant),
    Revoke,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Key {
    pub version: u64,
    pub grant: Grant,
    pub created_at: Timestamp,
    pub revoked: bool,
}

aggregate!(Key, "key", KeyFact);

impl Rules for Key {
    type Fact = KeyFact;
    type Intent = KeyCommand;

    fn decide(
        &self,
        command: KeyCommand,
        _: Timestamp,
        _: &Policy,
    ) -> Result<Verdict<KeyFact>, Refusal> {
        match command {
            KeyCommand::Create(_) if self.exists() => Err(Refusal::NameTaken("key")),
            KeyCommand::Create(grant) => Ok(Verdict::record(KeyFact::Created(grant))),
            KeyCommand::Revoke if !self.exists() => Err(Refusal::NotFound("key")),
            KeyCommand::Revoke => Ok(Verdict::record_if(!self.revoked, KeyFact::Revoked {})),
        }
    }

    fn evolve(&mut self, at: Timestamp, fact: KeyFact) {
        match fact {
            KeyFact::Created(grant) => (self.grant, self.created_at) = (grant, at),
            KeyFact::Revoked {} => self.revoked = true,
        }
    }
}

#[derive(
    Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum UserFact {
    Created {
        name: String,
        role: Role,
    },
    /// A one-time link for setting a password. It replaces any earlier link or password.
    LinkIssued {
        expires_at: Timestamp,
    },
    PasswordSet {},
    RoleChanged {
        role: Role,
    },
    Disabled {},
    Enabled {},
    SignedOut {},
}

#[derive(Clone, Debug, PartialEq)]
pub enum UserCommand {
    Create {
        name: String,
        role: Role,
    },
    IssueLink,
    /// The link or old password was checked at `seen_version`, so that each serves only once.
    SetPassword {
        seen_version: u64,
    },
    ChangeRole(Role),
    Disable,
    Enable,
    SignOutEverywhere,
}

const LINK_LIFETIME: TimeDelta = TimeDelta::days(1);

/// A named person. Two-person rules count users, not keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct User {
    /// A session is of one version, so every change signs the user out.
    pub version: u64,
    pub name: String,
    pub role: Role,
    pub disabled: bool,
    pub has_password: bool,
    pub link_expires_at: Option<Timestamp>,
}

aggregate!(User, "user", UserFact);

impl User {
    pub fn may_hold_key(&self, role: Role) -> bool {
        !self.disabled && (self.role == Role::Admin || self.role == role)
    }

    pub fn has_link(&self, now: Timestamp) -> bool {
        self.link_expires_at.is_some_and(|expiry| now < expiry)
    }
}

impl Rules for User {
    type Fact = UserFact;
    type Intent = UserCommand;

    fn decide(
        &self,
        command: UserCommand,
        now: Timestamp,
        _: &Policy,
    ) -> Result<Verdict<UserFact>, Refusal> {
        use UserCommand::*;
        Ok(match command {
            Create { .. } if self.exists() => return Err(Refusal::NameTaken("user")),
            Create { name, role } => Verdict::record(UserFact::Created { name, role }),
            _ if !self.exists() => return Err(Refusal::NotFound("user")),
            IssueLink | SetPassword { .. } if self.disabled => return Err(Refusal::UserDisabled),
            IssueLink => Verdict::record(UserFact::LinkIssued {
                expires_at: now + LINK_LIFETIME,
            }),
            SetPassword { seen_version } if seen_version != self.version => {
                return Err(Refusal::LinkSpent);
            }
            SetPassword { .. } => Verdict::record(UserFact::PasswordSet {}),
            ChangeRole(role) => {
                Verdict::record_if(role != self.role, UserFact::RoleChanged { role })
            }
            Disable => Verdict::record_if(!self.disabled, UserFact::Disabled {}),
            Enable => Verdict::record_if(self.disabled, UserFact::Enabled {}),
            SignOutEverywhere => Verdict::record(UserFact::SignedOut {}),
        })
    }

    fn evolve(&mut self, _: Timestamp, fact: UserFact) {
        match fact {
            UserFact::Created { name, role } => (self.name, self.role) = (name, role),
            UserFact::LinkIssued { expires_at } => {
                (self.has_password, self.link_expires_at) = (false, Some(expires_at))
            }
            UserFact::PasswordSet {} => (self.has_password, self.link_expires_at) = (true, None),
            UserFact::RoleChanged { role } => self.role = role,
            UserFact::Disabled {} => (self.disabled, self.link_expires_at) = (true, None),
            UserFact::Enabled {} => self.disabled = false,
            UserFact::SignedOut {} => {}
        }
    }
}
