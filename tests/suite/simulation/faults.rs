//! Everything that can go wrong, and the seeded dice that decide when it does.

use chrono::TimeDelta;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use strum::{EnumCount, VariantArray};

/// Whose habits the channel has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, VariantArray, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Manner {
    Huifu,
    Leshouying,
    External,
}

const ALL: &[Manner] = Manner::VARIANTS;
const LESHOUYING: &[Manner] = &[Manner::Leshouying];
const EXTERNAL: &[Manner] = &[Manner::External];
const BUILT_IN: &[Manner] = &[Manner::Huifu, Manner::Leshouying];
const NOT_HUIFU: &[Manner] = &[Manner::Leshouying, Manner::External];
const NOT_LESHOUYING: &[Manner] = &[Manner::Huifu, Manner::External];

macro_rules! faults {
    ($($(#[$meta:meta])* $name:ident: $percent:literal, $manners:ident;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumCount, VariantArray)]
        pub enum Fault { $($(#[$meta])* $name),* }

        impl Fault {
            /// Of the chances that it gets, in a seed that has it.
            fn percent(self) -> u32 {
                match self { $(Self::$name => $percent),* }
            }

            pub fn manners(self) -> &'static [Manner] {
                match self { $(Self::$name => $manners),* }
            }
        }
    };
}

faults! {
    /// A node dies with all its calls, and the streams are replayed from the log.
    Crash: 2, ALL;
    CommitLost: 4, ALL;
    CommitReplyLost: 4, ALL;
    /// A node freezes between recording a call and making it.
    FrozenBeforeCall: 8, ALL;
    /// A node freezes between hearing an answer and recording it.
    FrozenAfterCall: 15, ALL;
    ReportRepeated: 15, EXTERNAL;
    /// For the whole seed, reports do not repeat their lease's `leased_at`.
    LeasedAtOmitted: 50, EXTERNAL;
    ReconcilerAway: 5, ALL;
    Paused: 25, ALL;
    CommandRepeated: 20, ALL;
    /// The merchant refreshes while a create or refund is under way, so the query may arrive first.
    RefreshRaces: 50, ALL;

    RequestLost: 20, ALL;
    /// It arrives after its timeout, and within `pending-after`.
    RequestLate: 20, ALL;
    /// It arrives after `pending-after`, which the rules take to be impossible.
    RequestVeryLate: 5, ALL;
    RequestRepeated: 15, NOT_LESHOUYING;
    ReplyLost: 20, ALL;
    /// A 5xx, a bad signature or an unlisted code, after the request was carried out.
    ReplyUnreadable: 15, ALL;
    Outage: 3, ALL;

    /// For the whole seed, as without `--public-url`.
    NoCallbacks: 50, ALL;
    CallbackLost: 40, ALL;
    CallbackLate: 30, ALL;
    CallbackRepeated: 30, ALL;
    FalseFailureCallback: 30, ALL;
    /// It claims a success for what is unpaid, as a replayed create reply does.
    FalseSuccessCallback: 20, LESHOUYING;
    /// It names a number that we never used.
    ForeignCallback: 10, BUILT_IN;
    WrongAmountInCallback: 15, NOT_LESHOUYING;
    SecondSerial: 10, NOT_LESHOUYING;

    StaleAnswer: 30, ALL;
    /// The reply to a create or a send says that it failed, and it goes ahead.
    FalseFailureReply: 15, ALL;
    FalseFailureQuery: 10, NOT_HUIFU;
    /// For the whole seed, a query about an unknown number gets no readable answer.
    NeverSaysNotFound: 15, NOT_HUIFU;
    UnknownUntilScanned: 25, NOT_LESHOUYING;
    FailedOnceRefunded: 60, NOT_HUIFU;
    FieldOmitted: 12, ALL;

    CreateRefused: 10, ALL;
    OtherAmountPaid: 10, ALL;
    OtherMerchantPaid: 10, ALL;
    CannotClose: 30, ALL;
    CloseSlow: 30, ALL;
    PaidAfterClose: 30, ALL;
    ExpiresLate: 40, ALL;

    RefusedForNow: 25, NOT_LESHOUYING;
    RefusedForGood: 15, ALL;
    TransferFails: 20, ALL;
    TransferTakesDays: 10, ALL;
    TransferNeverEnds: 5, ALL;
    OtherAmountRefunded: 8, ALL;
    RefundReversed: 15, ALL;
    /// The channel writes that it will never pay a refund, whatever the truth.
    WrongWrittenAnswer: 30, ALL;
}

pub struct Dice {
    pub manner: Manner,
    /// Once this is false, nothing more goes wrong.
    pub stormy: bool,
    pub hits: [u64; Fault::COUNT],
    enabled: [bool; Fault::COUNT],
    rng: SmallRng,
}

impl Dice {
    /// Each seed has only some of the faults, so that a common one cannot hide a rare one.
    pub fn new(seed: u64) -> Self {
        let mut rng = SmallRng::seed_from_u64(seed);
        let manner = ALL[(seed % ALL.len() as u64) as usize];
        let share = rng.random_range(0.1..0.9);
        let enabled = std::array::from_fn(|fault| {
            rng.random_bool(share) && Fault::VARIANTS[fault].manners().contains(&manner)
        });
        Self {
            manner,
            stormy: true,
            hits: [0; Fault::COUNT],
            enabled,
            rng,
        }
    }

    /// Ask only where a yes takes effect, because it is counted.
    pub fn hit(&mut self, fault: Fault) -> bool {
        let hit = self.stormy && self.enabled[fault as usize] && self.chance(fault.percent());
        self.hits[fault as usize] += u64::from(hit);
        hit
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.rng.random_ratio(percent, 100)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.random_range(0..choices.len())]
    }

    pub fn seconds(&mut self, least: i64, most: i64) -> TimeDelta {
        TimeDelta::milliseconds(self.rng.random_range(least * 1000..=most * 1000))
    }
}
