//! Each fault strikes, proves that it did, and is mended.

use std::time::{Duration, Instant};

use futures::future::join_all;
use nix::sys::signal::Signal;
use rand::RngExt;
use rand::rngs::StdRng;
use sqlx::{Connection, Executor, PgConnection};
use tokio::time::sleep;

use super::database::AWAITS_STANDBY;
use super::fleet::{Fleet, NODES};
use super::load::{CALL_TIME, Load};
use crate::channels::shop::wait_until;
use crate::cluster::{evaluate, execute};
use crate::proxy::Proxy;
use crate::service::eventually;

const TAKEN_OVER_WITHIN: Duration = Duration::from_secs(15);
const TAKE_HEAD: &str = "SELECT FROM tenant_head FOR UPDATE";
/// Long enough for each node to want the head, and shorter than its wait for one.
const QUEUE_FOR: Duration = Duration::from_millis(500);
const RECOVERY: &str = "automatic recovery in progress";
const NO_SPACE: &str = "No space left on device";

#[derive(Clone, Copy, Debug, strum::EnumIter)]
pub enum Fault {
    KilledNode,
    FrozenNode,
    CutLink,
    LostCommitReply,
    DatabaseCrash,
    FullDisk,
    Failover,
}

struct Scene<'a> {
    fleet: &'a mut Fleet,
    load: &'a Load<'a>,
    victim: usize,
    /// From 0 to 1: how much of its longest time the fault lasts.
    extent: f64,
}

impl Fault {
    /// Returns what shows that it happened.
    pub async fn strike(self, fleet: &mut Fleet, load: &Load<'_>, dice: &mut StdRng) -> String {
        let (victim, extent, is_silent) =
            (dice.random_range(0..NODES), dice.random(), dice.random());
        fleet.relay.aim(&fleet.nodes[victim]);
        let scene = Scene {
            fleet,
            load,
            victim,
            extent,
        };
        match self {
            Self::KilledNode => scene.kill_node().await,
            Self::FrozenNode => scene.freeze_node().await,
            Self::CutLink if is_silent => scene.cut_link("silently", Proxy::freeze).await,
            Self::CutLink => scene.cut_link("with a hang-up", Proxy::cut).await,
            Self::LostCommitReply => scene.lose_commit_replies().await,
            Self::DatabaseCrash => scene.crash_database().await,
            Self::FullDisk => scene.fill_disk().await,
            Self::Failover => scene.fail_over().await,
        }
    }
}

impl Scene<'_> {
    async fn kill_node(self) -> String {
        let (fleet, victim, door) = (self.fleet, self.victim, &self.load.doors[self.victim]);
        let before = door.unanswered.get();
        let broken = eventually("a kill breaks a request", async || {
            wait_until("the node is refunding", || door.refunds_open.get() > 0).await;
            sleep(CALL_TIME.mul_f64(self.extent * self.extent / 2.0)).await;
            door.url.take();
            fleet.relay.aim(&fleet.nodes[(victim + 1) % NODES]);
            fleet.nodes[victim].kill().await;
            fleet.nodes[victim] = fleet.start_node(victim).await;
            door.url.replace(Some(fleet.nodes[victim].url.clone()));
            Some(door.unanswered.get() - before).filter(|broken| *broken > 0)
        });
        format!("{} requests broke off", broken.await)
    }

    /// It counts only if the node froze while it held the tenant's head.
    async fn freeze_node(self) -> String {
        let (node, url) = (&self.fleet.nodes[self.victim], self.fleet.pair.url());
        let frozen_at = eventually("the node freezes with the head", async || {
            let mut ahead = PgConnection::connect(url).await.unwrap();
            ahead
                .execute(&*format!("BEGIN; {TAKE_HEAD}"))
                .await
                .unwrap();
            sleep(QUEUE_FOR).await;
            node.signal(Signal::SIGSTOP);
            let frozen_at = Instant::now();
            ahead.close().await.unwrap();
            let taken = execute(url, &format!("SET lock_timeout = '2s'; {TAKE_HEAD}")).await;
            if taken.is_ok() {
                node.signal(Signal::SIGCONT);
            }
            taken.is_err().then_some(frozen_at)
        });
        let frozen_at = frozen_at.await;
        let probes = self.others_write().await;
        let took = frozen_at.elapsed();
        node.signal(Signal::SIGCONT);
        assert!(took < TAKEN_OVER_WITHIN, "the others wrote after {took:?}");
        self.close(probes).await;
        format!("it held the head, and both others had written after {took:.1?}")
    }

    async fn cut_link(self, manner: &str, cut: fn(&Proxy)) -> String {
        let (link, door) = (
            &self.fleet.links[self.victim],
            &self.load.doors[self.victim],
        );
        let before = door.unavailable.get();
        cut(link);
        wait_until("the node refuses", || door.unavailable.get() > before).await;
        let probes = self.others_write().await;
        self.linger(2).await;
        link.restore();
        self.close(probes).await;
        format!(
            "{manner}; {} requests got 503",
            door.unavailable.get() - before
        )
    }

    /// Some commits are a webhook round's, so this goes on until two batches have lost theirs.
    async fn lose_commit_replies(self) -> String {
        let link = &self.fleet.links[self.victim];
        let (lost, failed) = (
            link.lost_commit_replies(),
            self.fleet.failed_batches(self.victim),
        );
        let lost = eventually("batches lose their replies", async || {
            let before = link.lost_commit_replies();
            link.lose_next_commit_reply();
            wait_until("a reply is lost", || link.lost_commit_replies() > before).await;
            (self.fleet.failed_batches(self.victim) >= failed + 2).then_some(before + 1 - lost)
        });
        format!("{} commits took effect unanswered", lost.await)
    }

    async fn crash_database(self) -> String {
        let primary = &self.fleet.pair.primary;
        let before = primary.times_logged(RECOVERY);
        primary.kill();
        wait_until(RECOVERY, || primary.times_logged(RECOVERY) > before).await;
        self.fleet.pair.until_in_step().await;
        format!("PostgreSQL logged \"{RECOVERY}\"")
    }

    async fn fill_disk(self) -> String {
        let primary = &self.fleet.pair.primary;
        let (before, refused) = (primary.times_logged(NO_SPACE), self.refusals());
        let segment = primary.fill_disk().await;
        eventually("the WAL reaches the full device", async || {
            // This fails once it has.
            drop(evaluate(primary.url(), "pg_switch_wal()").await);
            (primary.times_logged(NO_SPACE) > before).then_some(())
        })
        .await;
        wait_until("the nodes refuse", || self.refusals() > refused).await;
        self.linger(3).await;
        std::fs::remove_file(segment).unwrap();
        self.fleet.pair.until_in_step().await;
        let times = primary.times_logged(NO_SPACE) - before;
        format!("PostgreSQL logged \"{NO_SPACE}\" {times} times")
    }

    /// The standby is cut off first, so the primary dies with a commit that only it has.
    async fn fail_over(self) -> String {
        let pair = &self.fleet.pair;
        let behind = eventually("the standby lacks a commit", async || {
            pair.link.freeze();
            pair.primary.until(AWAITS_STANDBY).await;
            let written = pair.primary.sql("pg_current_wal_flush_lsn()").await;
            let behind = format!("'{written}' - pg_last_wal_receive_lsn()");
            let behind: i64 = pair.standby.sql(&behind).await.parse().unwrap();
            // The link may have frozen with only the standby's receipt in it.
            if behind <= 0 {
                pair.link.restore();
            }
            (behind > 0).then_some(behind)
        });
        let behind = behind.await;
        self.linger(12).await;
        self.fleet.pair.fail_over(&self.fleet.links).await;
        format!("the promoted standby lacked {behind} bytes of WAL")
    }

    async fn linger(&self, longest_seconds: u64) {
        sleep(Duration::from_secs(longest_seconds).mul_f64(self.extent)).await;
    }

    fn refusals(&self) -> usize {
        let doors = self.load.doors.iter();
        doors.map(|door| door.unavailable.get()).sum()
    }

    async fn others_write(&self) -> Vec<String> {
        let others = (0..NODES).filter(|node| *node != self.victim);
        join_all(others.map(|node| self.load.write_through(node))).await
    }

    async fn close(&self, payments: Vec<String>) {
        join_all(payments.iter().map(|no| self.load.close(no))).await;
    }
}
