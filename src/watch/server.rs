//! `/metrics`, `/healthz` and `/readyz`.

use std::{
    io::ErrorKind,
    net::{Ipv4Addr, SocketAddr},
};

use anyhow::{Context, Result};
use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use tokio::net::TcpListener;

use super::Monitor;

const DEFAULT_ADDRESS: &str = "127.0.0.1:9464";

/// Serves in the background. `address` is `HOST:PORT`, or a port on loopback.
pub async fn serve(address: Option<&str>, monitor: Monitor) -> Result<SocketAddr> {
    let on_loopback = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let listener = match address.map(|typed| (typed, typed.parse::<u16>())) {
        Some((_, Ok(port))) => on_loopback(port).await,
        Some((typed, Err(_))) => TcpListener::bind(typed).await,
        None => match TcpListener::bind(DEFAULT_ADDRESS).await {
            // Nobody asked for this port, so a second operator on the machine is no error.
            Err(error) if error.kind() == ErrorKind::AddrInUse => on_loopback(0).await,
            bound => bound,
        },
    };
    let listener = listener.with_context(|| {
        format!("cannot listen on {}; --listen takes a free HOST:PORT", address.unwrap_or(DEFAULT_ADDRESS))
    })?;
    let bound = listener.local_addr()?;
    let routes = Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .with_state(monitor);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(bound)
}

async fn metrics(State(monitor): State<Monitor>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], monitor.render())
}

async fn readiness(State(monitor): State<Monitor>) -> impl IntoResponse {
    if monitor.is_ready() {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "the policies are invalid, or the first round has not ended\n")
    }
}
