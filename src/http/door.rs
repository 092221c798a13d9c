//! The listening socket.

use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::StatusCode;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use hyper_util::rt::TokioTimer;
use tokio_util::sync::CancellationToken;

use super::Problem;
use super::admission::{MAX_PAUSE, Prompt};

pub struct Door {
    listener: TcpListener,
    tls: Option<RustlsConfig>,
    pub url: String,
}

impl Door {
    /// `tls` is a certificate and its key.
    pub async fn open(address: SocketAddr, tls: Option<(&Path, &Path)>) -> Result<Self> {
        let tls = match tls {
            Some((certificate, key)) => Some(
                RustlsConfig::from_pem_file(certificate, key)
                    .await
                    .context("can't load tls_certificate and tls_key")?,
            ),
            None => None,
        };
        let listener = TcpListener::bind(address).with_context(|| format!("can't listen on {address}"))?;
        listener.set_nonblocking(true)?;
        Ok(Self {
            url: format!("http{}://{}", if tls.is_some() { "s" } else { "" }, listener.local_addr()?),
            listener,
            tls,
        })
    }

    /// Serves until `stop`, and then gives the requests in flight `grace` to finish.
    pub async fn serve(&self, router: Router, stop: CancellationToken, grace: Duration) -> Result<()> {
        let (handle, app) = (axum_server::Handle::new(), router.into_make_service());
        let mut server =
            axum_server::from_tcp(self.listener.try_clone()?)?.handle(handle.clone()).acceptor(Prompt);
        server.http_builder().http1().timer(TokioTimer::new()).header_read_timeout(MAX_PAUSE);
        server.http_builder().http2().timer(TokioTimer::new()).keep_alive_interval(MAX_PAUSE);
        tokio::spawn(async move {
            stop.cancelled().await;
            handle.graceful_shutdown(Some(grace));
        });
        Ok(match self.tls.clone() {
            Some(tls) => server.map(|plain| RustlsAcceptor::new(tls).acceptor(plain)).serve(app).await,
            None => server.serve(app).await,
        }?)
    }

    /// Tells callers that the service is alive and waits for Postgres, until `stop`.
    pub async fn excuse(&self, stop: CancellationToken) -> Result<()> {
        let why = "Postgres has not answered since the service started, so no key or policy is known";
        let router = Router::new()
            .route("/healthz", axum::routing::get("ok\n"))
            .fallback(async move || Problem::new(StatusCode::SERVICE_UNAVAILABLE, why));
        self.serve(router, stop, Duration::from_millis(100)).await
    }
}
