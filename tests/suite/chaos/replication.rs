//! A commit that the standby lacks must stay hidden, because a failover would take it back.

use std::time::{Duration, Instant};

use super::database::{AWAITS_STANDBY, Pair, Server};
use crate::ledger::steps::insist;
use crate::service::{Node, TENANT, add_tenant, payment};

/// Past the age at which a frozen node's transaction is ended, and a wait for the head after that.
const ABSENCE: Duration = Duration::from_secs(13);

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_commit_that_waits_for_the_standby_is_not_taken_for_a_frozen_nodes() {
    let pair = Pair::around(Server::primary().await).await;
    let node = Node::start(pair.url(), &[]).await;
    let admin = add_tenant(pair.url(), &node, TENANT).await;
    pair.link.cut();
    let repeat = async || {
        admin
            .create_payment("P1", "1.00")
            .await
            .refused(503, "unavailable")
    };
    let began = tokio::join!(repeat(), async {
        pair.primary.until(AWAITS_STANDBY).await;
        Instant::now()
    });
    while began.1.elapsed() < ABSENCE {
        repeat().await;
    }
    admin.get("/v1/payments/P1").await.is(404);
    pair.link.restore();
    let answered = insist(&admin, "/v1/payments", payment("P1", "1.00")).await;
    assert_eq!(answered.body["status"], "CREATED");
}
