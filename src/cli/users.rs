//! `counterfoil user`, and the first user of a private database.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Result;
use counterfoil_aggregates::access::Role;
use counterfoil_projections::list::Page;
use serde::Serialize;
use url::Url;

use super::access::caller;
use super::output::{Exit, print, print_json};
use super::settings::{DEFAULT_TENANT, TenantArg};
use crate::console::welcome_link;
use crate::ledger::input::Name;
use crate::ledger::users::{UserChange, UserView};
use crate::ledger::{Caller, Ledger};

const FIRST_USER: &str = "admin";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a user, and print the one-time link at which they set their password.
    Create {
        #[command(flatten)]
        invitee: Invitee,
        /// merchant, reconciler, operator, auditor or admin.
        #[arg(long, env = "COUNTERFOIL_ROLE")]
        role: Role,
    },
    /// Print a new one-time link. The user's password, sessions and earlier link stop working.
    Link(Invitee),
    /// List users.
    List(TenantArg),
    /// Change a user's role. It signs them out, and revokes their keys of other roles.
    Role {
        #[command(flatten)]
        user: Named,
        /// merchant, reconciler, operator, auditor or admin.
        role: Role,
    },
    /// Sign a user out, refuse their password and revoke their keys.
    Disable(Named),
    /// Let a disabled user sign in again. Their keys stay revoked.
    Enable(Named),
    /// End all of a user's sessions.
    SignOut(Named),
}

#[derive(clap::Args)]
pub struct Named {
    #[command(flatten)]
    tenant: TenantArg,
    name: Name,
}

#[derive(clap::Args)]
pub struct Invitee {
    #[command(flatten)]
    user: Named,
    /// Where the user's browser reaches the service.
    #[arg(
        long,
        env = "COUNTERFOIL_CONSOLE_URL",
        default_value = "http://127.0.0.1:8080"
    )]
    console_url: Url,
}

#[derive(Serialize)]
struct Invitation {
    #[serde(flatten)]
    user: UserView,
    link: String,
}

impl Command {
    pub async fn run(self, ledger: &Ledger) -> Result<Exit> {
        let (user, change) = match self {
            Self::Create { invitee, role } => {
                let Named { tenant, name } = &invitee.user;
                let caller = caller(ledger, tenant.clone()).await?;
                ledger.create_user(&caller, name.clone(), role).await?;
                return invitee.invite(ledger).await;
            }
            Self::Link(invitee) => return invitee.invite(ledger).await,
            Self::List(tenant) => {
                let users = ledger.users(tenant.find(ledger).await?).await?;
                return print_json(&Page::whole(users));
            }
            Self::Role { user, role } => (user, UserChange::Role(role)),
            Self::Disable(user) => (user, UserChange::Disable),
            Self::Enable(user) => (user, UserChange::Enable),
            Self::SignOut(user) => (user, UserChange::SignOut),
        };
        let caller = caller(ledger, user.tenant).await?;
        print_json(&ledger.change_user(&caller, &user.name, change).await?)
    }
}

impl Invitee {
    async fn invite(self, ledger: &Ledger) -> Result<Exit> {
        let tenant = self.user.tenant.find(ledger).await?;
        let (user, token) = ledger.issue_link(tenant, &self.user.name).await?;
        let link = welcome_link(self.console_url.as_str(), &token);
        print_json(&Invitation { user, link })
    }
}

/// Until somebody can sign in, each start prints a link. It goes to stdout, to stay out of the logs.
pub async fn invite_first_user(ledger: &Ledger, mut address: SocketAddr) -> Result<()> {
    let tenant = ledger.tenant(DEFAULT_TENANT).await?;
    let name: Name = FIRST_USER.parse().expect("it is a name");
    match ledger.users(tenant).await?.as_slice() {
        [] => {
            let caller = Caller::command_line(tenant);
            let created = ledger.create_user(&caller, name.clone(), Role::Admin);
            created.await?;
        }
        [only] if only.name == FIRST_USER && !only.has_password && !only.disabled => {}
        _ => return Ok(()),
    }
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let (_, token) = ledger.issue_link(tenant, &name).await?;
    let link = welcome_link(&format!("http://{address}"), &token);
    print(format_args!(
        "Set the password of the console's user {FIRST_USER}: {link}"
    ))
    .map(drop)
}
