//! Accepts connections: a bounded number, none of which may stall for long.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use metrics::counter;
use tokio::io::{AsyncWriteExt, copy, sink};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;

use super::problem::Problem;

/// Or half of the files that the process may open, so that it can always reach the database.
const MAX_CONNECTIONS: u64 = 4096;
/// Beyond those, this many at a time are told so. The rest wait in the listener's backlog.
const MAX_REFUSALS: usize = 32;
/// For a request's whole header, an idle connection, and a reply that is not being read.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(20);
/// For a connection that is only being refused, or closed.
const PARTING_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_HEADER_BYTES: usize = 64 << 10;

/// Returns once `stopping` is cancelled and every request in progress is answered.
pub async fn serve(
    mut listener: TcpListener,
    router: Router,
    stopping: CancellationToken,
) -> std::io::Result<()> {
    let bound = (rlimit::increase_nofile_limit(2 * MAX_CONNECTIONS)? / 2).min(MAX_CONNECTIONS);
    let (bound, places) = (bound as usize, bound as usize + MAX_REFUSALS);
    let vacancies = Arc::new(Semaphore::new(places));
    let full = Router::new().fallback(async move || {
        counter!("counterfoil_connections_refused_total").increment(1);
        let detail = format!("this node has its {bound} connections; try again");
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, "overloaded", &detail)
    });
    let mut accept = async || {
        let place = vacancies.clone().acquire_owned().await;
        (place, Listener::accept(&mut listener).await.0)
    };
    while let Some((place, stream)) = stopping.run_until_cancelled(accept()).await {
        let open = places - vacancies.available_permits();
        let (router, patience) = if open > bound {
            (&full, PARTING_TIMEOUT)
        } else {
            (&router, CLIENT_TIMEOUT)
        };
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(patience)
            .max_buf_size(MAX_HEADER_BYTES)
            // So that one caller's idle connections cannot take every place.
            .keep_alive(open <= bound / 2);
        let conversation = converse(stream, http, router.clone(), stopping.child_token());
        tokio::spawn(async move {
            conversation.await;
            drop(place);
        });
    }
    drop(listener);
    drop(vacancies.acquire_many(places as u32).await);
    Ok(())
}

async fn converse(
    mut stream: TcpStream,
    http: http1::Builder,
    router: Router,
    stopping: CancellationToken,
) {
    drop(stream.set_nodelay(true));
    let ended = {
        let mut io = Box::pin(TimeoutWriter::new(&mut stream));
        io.as_mut().set_timeout_pinned(Some(CLIENT_TIMEOUT));
        let service = TowerToHyperService::new(router);
        let mut connection = pin!(http.serve_connection(TokioIo::new(io), service));
        match stopping.run_until_cancelled(connection.as_mut()).await {
            Some(ended) => ended,
            None => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
    };
    // Closing with a request half read resets the connection, and the client would lose its refusal.
    if !ended.is_err_and(|error| error.is_timeout()) && stream.shutdown().await.is_ok() {
        let mut nowhere = sink();
        let draining = timeout(PARTING_TIMEOUT, copy(&mut stream, &mut nowhere));
        stopping.run_until_cancelled(draining).await;
    }
}
