//! Three real nodes under load, through faults of their processes, their links and their database.

mod database;
mod faults;
mod fleet;
mod load;
mod reckoning;
mod replication;

use std::time::Instant;

use counterfoil::sandbox::{Operation, Switch};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use strum::IntoEnumIterator;

use self::faults::Fault;
use self::fleet::Fleet;
use self::load::{CALL_TIME, Load};
use crate::channels::shop::{KINDS, connect, start_sandbox};
use crate::service::{TENANT, add_tenant};
use crate::simulation::seeds::setting;
use crate::webhooks::receiver::Receiver;
use crate::webhooks::subscribe;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn real_processes_lose_nothing_and_pay_nothing_twice() {
    let seed = setting("CHAOS_SEED").unwrap_or(1);
    let count = setting("CHAOS_FAULTS").map_or(Fault::iter().len(), |count| count as usize);
    println!("CHAOS_SEED={seed} CHAOS_FAULTS={count}");
    let mut dice = StdRng::seed_from_u64(seed);
    let plan = plan(&mut dice, count);

    let (sandbox, receiver) = (start_sandbox().await, Receiver::willing().await);
    let mut fleet = Fleet::start().await;
    let admin = add_tenant(fleet.pair.url(), &fleet.nodes[0], TENANT).await;
    subscribe(&admin, "shop", &receiver.url).await;
    for kind in KINDS {
        let channel = sandbox.channel(kind);
        connect(&admin, &kind.to_string(), channel).await;
        // So that faults fall between a payout and its reply.
        let slow = Switch::Latency.on(Operation::Refund).delay(CALL_TIME);
        channel.set(slow).unwrap();
    }
    for switch in [
        Switch::RepeatedRefundPaysAgain,
        Switch::RepeatedOrderOpensAgain,
    ] {
        sandbox.leshouying().set(switch).unwrap();
    }

    let load = Load::new(admin, &sandbox, &fleet.nodes, dice.random());
    let strike = async {
        for fault in plan {
            load.flows().await;
            let began = Instant::now();
            let proof = fault.strike(&mut fleet, &load, &mut dice).await;
            println!("{fault:?}, {:.1?}: {proof}", began.elapsed());
        }
        load.flows().await;
        load.stop();
    };
    tokio::join!(load.run(), strike);
    reckoning::hold(fleet.pair.url(), &load.into_heard(), &sandbox, &receiver).await;
}

/// Each kind once, in a new order, before any comes again.
fn plan(dice: &mut StdRng, count: usize) -> Vec<Fault> {
    let rounds = std::iter::repeat_with(|| {
        let mut round: Vec<Fault> = Fault::iter().collect();
        round.shuffle(dice);
        round
    });
    rounds.flatten().take(count).collect()
}
