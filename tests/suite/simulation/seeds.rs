//! Runs seeds in turn, until one fails. A run of one lifecycle tells its story.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::tally::Tally;
use super::world::World;

/// Enough to reach every fault and rule. A shorter run is a replay, and need not.
const QUICK_LIFECYCLES: u64 = 3_000;

fn setting(name: &str) -> Option<u64> {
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
    let mut tally = Tally::default();
    while tally.lifecycles < lifecycles {
        let seed = first + tally.seeds;
        let run = || World::new(seed, lifecycles == 1, &mut tally).run();
        assert!(
            catch_unwind(AssertUnwindSafe(run)).is_ok(),
            "seed {seed} failed. For its story: SIMULATION_SEED={seed} SIMULATION_LIFECYCLES=1 \
             cargo test --test suite the_promises_hold"
        );
    }
    println!(
        "seeds {first}..{}: {} lifecycles, {} events",
        first + tally.seeds,
        tally.lifecycles,
        tally.events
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
