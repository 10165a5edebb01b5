//! Runs seeds in turn. A run of one lifecycle tells its story.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::tally::Tally;
use super::world::World;

/// Enough to reach every fault and rule. A shorter run is a replay, and need not.
const QUICK_LIFECYCLES: u64 = 3_000;
const MAX_FAILURES: u64 = 5;

pub fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(
        text.parse()
            .unwrap_or_else(|_| panic!("{name} must be a whole number")),
    )
}

#[test]
fn the_promises_hold_against_a_misbehaving_channel() {
    let first = setting("SIMULATION_SEED").unwrap_or(0);
    let lifecycles = setting("SIMULATION_LIFECYCLES").unwrap_or(QUICK_LIFECYCLES);
    let (mut tally, mut failed, mut seed) = (Tally::default(), Vec::new(), first);
    while tally.lifecycles < lifecycles && (failed.len() as u64) < MAX_FAILURES.min(lifecycles) {
        let run = || World::new(seed, lifecycles == 1, &mut tally).run();
        failed.extend(catch_unwind(AssertUnwindSafe(run)).is_err().then_some(seed));
        seed += 1;
    }
    println!(
        "seeds {first}..{seed}: {} lifecycles, {} events",
        tally.lifecycles, tally.events
    );
    assert!(
        failed.is_empty(),
        "seeds {failed:?} failed. For one's story, set SIMULATION_SEED to it, and SIMULATION_LIFECYCLES=1"
    );
    if lifecycles >= QUICK_LIFECYCLES {
        let mut reached = tally.reached();
        for (name, count) in &reached {
            println!("{count:>10} {name}");
        }
        reached.retain(|(_, count)| *count == 0);
        assert!(reached.is_empty(), "never reached: {reached:?}");
    }
}

#[test]
fn a_seed_replays_the_same_history() {
    let hash = |seed| World::new(seed, false, &mut Tally::default()).run();
    for seed in 0..12 {
        assert_eq!(hash(seed), hash(seed));
        assert_ne!(hash(seed), hash(seed + 3));
    }
}
