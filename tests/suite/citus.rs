//! `counterfoil distribute`, and the template that lets every test run on a Citus cluster.

use counterfoil::store::citus::table_names;
use sqlx::{Connection, PgConnection};
use url::Url;

use crate::cluster::{Holder, evaluate, execute, recreate, url_of};
use crate::service::{Service, counterfoil, run};

pub const TEMPLATE: &str = "test_distributed";
/// Few, since each is a copy of every table. More than one, or every query would count as one tenant's.
const SHARDS: &str = "--shards=2";

/// If `coordinator` is of a Citus cluster, makes a distributed template there and returns the workers' URLs.
pub async fn prepare_workers(coordinator: &str) -> Vec<String> {
    let installed = evaluate(coordinator, "to_regclass('pg_dist_node') IS NOT NULL");
    if installed.await.unwrap() == "false" {
        return Vec::new();
    }
    let mut connection = PgConnection::connect(coordinator).await.unwrap();
    let nodes = sqlx::query_as("SELECT nodename, nodeport, groupid FROM pg_dist_node ORDER BY 3");
    let nodes: Vec<(String, i32, i32)> = nodes.fetch_all(&mut connection).await.unwrap();
    let (mut workers, mut joining) = (Vec::new(), Vec::new());
    for (host, port, group) in nodes {
        if group == 0 {
            joining.push(format!("citus_set_coordinator_host('{host}', {port})"));
            continue;
        }
        joining.push(format!("citus_add_node('{host}', {port})"));
        let mut url = Url::parse(coordinator).unwrap();
        url.set_host(Some(&host)).unwrap();
        url.set_port(Some(port as u16)).unwrap();
        workers.push(String::from(url));
    }
    let servers = || workers.iter().map(String::as_str).chain([coordinator]);
    for server in servers() {
        recreate(server, TEMPLATE, "template0").await;
        let installed = execute(&url_of(server, TEMPLATE), "CREATE EXTENSION citus").await;
        installed.unwrap();
    }
    let template = url_of(coordinator, TEMPLATE);
    for call in joining {
        evaluate(&template, &call).await.unwrap();
    }
    for expected in [table_names().len(), 0] {
        let ran = run(counterfoil(&template).args(["distribute", SHARDS])).await;
        assert_eq!(
            ran.json()["distributed"].as_array().unwrap().len(),
            expected
        );
    }
    // Citus keeps a process in each of its databases, and one that is in use cannot be copied.
    let seal = format!(
        "ALTER DATABASE {TEMPLATE} ALLOW_CONNECTIONS false; COMMIT;
         SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = '{TEMPLATE}'"
    );
    for server in servers() {
        execute(server, &seal).await.unwrap();
    }
    workers
}

#[tokio::test]
async fn without_citus_distributing_is_refused() {
    let plain = Holder::start("".as_ref());
    let refused = run(counterfoil(&plain.url).arg("distribute"))
        .await
        .exits(2);
    assert!(refused.stderr.contains("no Citus extension"), "{refused:?}");
    assert_eq!(refused.stdout, "");
}

#[tokio::test]
async fn every_table_is_known_to_distribute_and_has_its_tenant_in_each_unique_key() {
    let service = Service::start().await;
    let with_tenant = service.sql(
        "SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
         WHERE relkind IN ('r', 'p') AND relnamespace = 'public'::regnamespace AND attname = 'tenant_id'",
    );
    let mut known = table_names();
    known.sort();
    assert_eq!(with_tenant.await, known.join(" "));
    let keys_without = service.sql(
        "SELECT string_agg(relname, ' ') FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
         JOIN pg_attribute ON attrelid = indrelid AND attname = 'tenant_id'
         WHERE (indisunique OR indisexclusion) AND attnum <> ALL ((indkey::int2[])[0:indnkeyatts - 1])",
    );
    // It is of the one table that every worker has whole.
    assert_eq!(keys_without.await, "tenant_name_taken");
}
