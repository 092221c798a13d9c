//! The listening socket, and the limits on its connections.

use std::future::{Ready, ready};
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::StatusCode;
use axum_server::accept::Accept;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use hyper_util::rt::TokioTimer;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutStream;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;

use super::Problem;
use super::admission::MAX_PAUSE;

/// For what no other limit catches. Nothing is read while a request is being answered, so it is long.
const MAX_SILENCE: Duration = Duration::from_secs(3_600);
const MAX_CONNECTIONS: u64 = 20_000;
/// Of the files that the process may open, these are kept for Postgres, the spool and webhooks.
const KEPT_FILES: u64 = 256;

/// Owns a permit, and so holds it for as long as the stream that it inspects.
type Place = Box<dyn FnMut(&[u8]) + Send>;

/// Accepts connections while there is room, and ends those that stop reading.
#[derive(Clone)]
struct Porter(Arc<Semaphore>);

impl Porter {
    fn new() -> Self {
        let limit = getrlimit(Resource::Nofile);
        let wanted = limit.maximum.unwrap_or(u64::MAX).min(MAX_CONNECTIONS + KEPT_FILES);
        let raised = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
        let files = raised.map_or(limit.current.unwrap_or(wanted), |()| wanted);
        Self(Arc::new(Semaphore::new(files.saturating_sub(KEPT_FILES).max(files / 2) as usize)))
    }
}

impl<S> Accept<TcpStream, S> for Porter {
    type Stream = InspectReader<Pin<Box<TimeoutStream<TcpStream>>>, Place>;
    type Service = S;
    type Future = Ready<io::Result<(Self::Stream, S)>>;

    fn accept(&self, stream: TcpStream, service: S) -> Self::Future {
        let admit = || {
            let permit = self.0.clone().try_acquire_owned().map_err(io::Error::other)?;
            stream.set_nodelay(true)?;
            let mut stream = TimeoutStream::new(stream);
            stream.set_write_timeout(Some(MAX_PAUSE));
            stream.set_read_timeout(Some(MAX_SILENCE));
            let place: Place = Box::new(move |_| _ = permit.num_permits());
            Ok((InspectReader::new(Box::pin(stream), place), service))
        };
        ready(admit())
    }
}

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
        let mut server = axum_server::from_tcp(self.listener.try_clone()?)?
            .handle(handle.clone())
            .first_request_timeout(MAX_PAUSE)
            .acceptor(Porter::new());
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
