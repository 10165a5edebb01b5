//! `counterfoil demo`.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use counterfoil_aggregates::access::Role;
use tokio::net::TcpListener;

use super::output::{Exit, print};
use super::serve::{DEFAULT_LISTEN, listen, serve, stop_signal};
use super::settings::{Database, Network};
use crate::demo::{Demo, STORIES, TIMINGS};
use crate::ledger::input::Name;
use crate::ledger::keys::NewKey;
use crate::ledger::{Caller, Ledger};
use crate::reconciler::Limits;
use crate::sandbox::Sandbox;
use crate::store::Origin;

/// Two, so that abandoning a refund can be tried.
const USERS: [(&str, Role); 2] = [("admin", Role::Admin), ("operator", Role::Operator)];

#[derive(clap::Args)]
pub struct Args {
    /// A loopback address to listen on.
    #[arg(long, env = "COUNTERFOIL_LISTEN", default_value = DEFAULT_LISTEN)]
    listen: SocketAddr,
}

/// It ignores the database settings, so that made-up payments can never reach real books.
pub async fn run(args: Args) -> Result<Exit> {
    ensure!(
        args.listen.ip().is_loopback(),
        "the demo lets channels and webhooks reach this machine, so --listen must be a loopback address"
    );
    let listener = listen(args.listen)?;
    let stop = stop_signal()?;
    let directory = tempfile::Builder::new()
        .prefix("counterfoil-demo-")
        .tempdir()?;
    let database = Database {
        database_url: None,
        data_dir: Some(directory.path().to_owned()),
        secret_key: None,
    };
    let network = Network {
        public_url: Some(format!("http://{}/", listener.local_addr()?).parse()?),
        outbound_allow: vec!["127.0.0.1/32".parse()?],
    };
    let opened = database.open_on(network, TIMINGS).await?;
    let outcome = demonstrate(&opened.ledger, listener, stop).await;
    opened.close(outcome).await
}

async fn demonstrate(
    ledger: &Ledger,
    listener: TcpListener,
    stop: impl Future<Output = ()>,
) -> Result<Exit> {
    let address = listener.local_addr()?;
    let mut outcome = Ok(());
    let until_stopped = async {
        tokio::select! {
            () = stop => {}
            Err(error) = play(ledger, address) => outcome = Err(error),
        }
    };
    serve(
        ledger.clone(),
        listener,
        Some(Limits::default()),
        until_stopped,
    )
    .await?;
    outcome.map(|()| Exit::Fine)
}

async fn play(ledger: &Ledger, address: SocketAddr) -> Result<()> {
    let name = |text: &str| Name::of("name", text.to_owned());
    let tenant = ledger.create_tenant(&name("demo")?).await?;
    let caller = Caller::command_line(tenant.tenant_id);
    let password = hex::encode(rand::random::<[u8; 8]>());
    for (user, role) in USERS {
        ledger.create_user(&caller, name(user)?, role).await?;
        let (_, link) = ledger.issue_link(caller.tenant, &name(user)?).await?;
        ledger
            .accept_link(&link, password.clone().into(), Origin::request_id())
            .await?;
    }
    let shop = NewKey {
        name: "shop".parse().ok().context("it is not blank")?,
        role: Role::Admin,
        user: None,
    };
    let shop = ledger.create_key(&caller, shop).await?;
    let sandbox = Sandbox::start("127.0.0.1:0".parse()?).await?;
    let sandbox_url = sandbox.url().to_owned();
    let demo = Demo::open(address, shop.api_key, sandbox).await?;

    print(format_args!(
        "\nConsole   http://{address}/admin\nUser      admin, or operator\nPassword  {password}\n\
         API       http://{address}/docs\nAPI key   {}\nSandbox   {sandbox_url}\n\nSearch the console for:",
        tenant.api_key
    ))?;
    for (number, story) in STORIES {
        print(format_args!("  {number:18}{story}"))?;
    }
    print("\nCtrl-C stops the demo and deletes its database.")?;
    demo.trade().await;
    // The sandbox must outlive the trade.
    std::future::pending().await
}
