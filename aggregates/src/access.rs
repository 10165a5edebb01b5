//! Who may do what: roles, users and API keys. No secret enters the log.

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
    Created { name: String, role: Role },
}

#[derive(Clone, Debug, PartialEq)]
pub enum UserCommand {
    Create { name: String, role: Role },
}

/// A named person. Two-person rules count users, not keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct User {
    pub version: u64,
    pub name: String,
    pub role: Role,
}

aggregate!(User, "user", UserFact);

impl Rules for User {
    type Fact = UserFact;
    type Intent = UserCommand;

    fn decide(
        &self,
        command: UserCommand,
        _: Timestamp,
        _: &Policy,
    ) -> Result<Verdict<UserFact>, Refusal> {
        match command {
            UserCommand::Create { .. } if self.exists() => Err(Refusal::NameTaken("user")),
            UserCommand::Create { name, role } => {
                Ok(Verdict::record(UserFact::Created { name, role }))
            }
        }
    }

    fn evolve(&mut self, _: Timestamp, fact: UserFact) {
        match fact {
            UserFact::Created { name, role } => (self.name, self.role) = (name, role),
        }
    }
}
