//! `riskband serve` and `riskband worker`: starting up and stopping in order.

use std::io::{IsTerminal, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use axum_server::tls_rustls::RustlsConfig;
use clap::Args;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use sqlx::PgPool;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

use crate::config::{Config, LogFormat};
use crate::service::demo::{self, Demo};
use crate::service::{self, Service};
use crate::store::private::Private;
use crate::{http, jobs, store};

/// How long requests in flight may take to finish after a signal.
const GRACE: Duration = Duration::from_secs(15);
const LATENCY_BUCKETS: [f64; 12] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0];

#[derive(Args)]
pub struct Worker {
    /// Settings, in TOML [default: config/riskband.toml if it exists]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How many jobs to run at once
    #[arg(long, value_name = "N")]
    workers: Option<u8>,
}

#[derive(Args)]
pub struct Serve {
    /// [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    /// Holds the private Postgres and the first admin key
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    #[command(flatten)]
    worker: Worker,
    /// Fill an empty database with a learned policy to try
    #[arg(long)]
    demo: bool,
}

impl Worker {
    fn config(&self, flags: &[(&str, Option<String>)]) -> Result<Config> {
        let flags = [flags, &[("workers", self.workers.map(|count| count.to_string()))]].concat();
        Config::load(self.config.as_deref(), &flags)
            .context("settings (from the config file, RISKBAND_* variables and flags)")
    }

    pub fn run(self) -> Result<()> {
        let config = self.config(&[])?;
        ensure!(config.workers > 0, "a worker needs `workers` to be at least 1");
        with_database(&config, async |_, stop| {
            stop.cancelled().await;
            Ok(())
        })
    }
}

impl Serve {
    pub fn run(self) -> Result<()> {
        let config = self.worker.config(&[
            ("listen", self.listen.map(|address| address.to_string())),
            ("data_dir", self.data_dir),
        ])?;
        with_database(&config, async |pool, stop| serve(&config, self.demo, pool, stop).await)
    }
}

/// Runs `main` and the workers on a migrated database, until `main` ends after a signal.
fn with_database(
    config: &Config,
    main: impl AsyncFnOnce(PgPool, CancellationToken) -> Result<()>,
) -> Result<()> {
    start_logging(config)?;
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(async {
        let (options, private) = match &config.database_url {
            Some(url) => (url.parse().context("DATABASE_URL")?, None),
            None => {
                let private = Private::start(&config.data_dir, config.postgres_bin.as_deref()).await?;
                (private.options.clone(), Some(private))
            }
        };
        let result = async {
            let pool = store::connect(options, config.database_connections)
                .await
                .map_err(|error| anyhow!("can't connect to Postgres: {error}"))?;
            store::migrate(&pool).await.context("can't migrate the database")?;
            let stop = stop_on_signal()?;
            let worker =
                jobs::Worker { pool: pool.clone(), threads: config.threads.into(), stop: stop.clone() };
            let workers: JoinSet<_> = (0..config.workers).map(|_| worker.clone().run()).collect();
            tokio::spawn(worker.tend());
            let result = main(pool.clone(), stop.clone()).await;
            stop.cancel();
            let _ = tokio::time::timeout(GRACE, workers.join_all()).await;
            let _ = tokio::time::timeout(Duration::from_secs(2), pool.close()).await;
            result
        };
        let result = result.await;
        if let Some(private) = private {
            private.stop().await;
        }
        result
    });
    // Computing that was told to stop need not be waited for.
    runtime.shutdown_background();
    result
}

fn start_logging(config: &Config) -> Result<()> {
    let terminal = std::io::stderr().is_terminal();
    let filter = EnvFilter::try_new(&config.log).context("the setting `log`")?;
    let logger =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_ansi(terminal);
    match config.log_format {
        LogFormat::Text => logger.init(),
        LogFormat::Auto if terminal => logger.init(),
        _ => logger.json().flatten_event(true).with_span_list(false).init(),
    }
    Ok(())
}

fn stop_on_signal() -> Result<CancellationToken> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let stop = CancellationToken::new();
    let trigger = stop.clone();
    tokio::spawn(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        tracing::info!("stopping");
        trigger.cancel();
    });
    Ok(stop)
}

fn start_metrics() -> Result<PrometheusHandle> {
    let recorder = PrometheusBuilder::new().set_buckets(&LATENCY_BUCKETS)?.install_recorder()?;
    // Samples pile up until they are folded into their buckets.
    let upkeep = recorder.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            upkeep.run_upkeep();
        }
    });
    Ok(recorder)
}

/// At start-up the operator is the reader, so internal causes are shown.
fn plainly(error: service::Error) -> anyhow::Error {
    if let service::Error::Internal(cause) = error { cause } else { error.into() }
}

async fn serve(config: &Config, demo: bool, pool: PgPool, stop: CancellationToken) -> Result<()> {
    let tls = match config.tls_certificate.as_ref().zip(config.tls_key.as_ref()) {
        Some((certificate, key)) => Some(
            RustlsConfig::from_pem_file(certificate, key)
                .await
                .context("can't load tls_certificate and tls_key")?,
        ),
        None => None,
    };
    let listener =
        TcpListener::bind(config.listen).with_context(|| format!("can't listen on {}", config.listen))?;
    listener.set_nonblocking(true)?;
    let url = format!("http{}://{}", if tls.is_some() { "s" } else { "" }, listener.local_addr()?);
    let (metrics, service) = (start_metrics()?, Service::start(pool).await.map_err(plainly)?);
    service.bootstrap(config.admin_key.as_deref(), &config.data_dir).await.map_err(plainly)?;
    let demo = if demo { Some(service.seed_demo().await.map_err(plainly)?) } else { None };
    // Nobody may be reading, which is no reason to stop serving.
    let _ = greet(&url, config, demo);
    tracing::info!(url, "listening");

    let public_url = http::PublicUrl(config.public_url.as_ref().unwrap_or(&url).trim_end_matches('/').into());
    let (handle, app) =
        (axum_server::Handle::new(), http::router(service.clone(), metrics, public_url).into_make_service());
    let server = axum_server::from_tcp(listener)?
        .handle(handle.clone())
        .acceptor(axum_server::accept::NoDelayAcceptor);
    tokio::spawn(async move {
        stop.cancelled().await;
        handle.graceful_shutdown(Some(GRACE));
    });
    match tls {
        Some(tls) => {
            server
                .map(|plain| axum_server::tls_rustls::RustlsAcceptor::new(tls).acceptor(plain))
                .serve(app)
                .await?
        }
        None => server.serve(app).await?,
    }
    // A review that can't be written now opens with the next equal request.
    let _ = service.flush_reviews().await;
    Ok(())
}

/// `demo` is set if one was asked for, and holds it if it was seeded now.
fn greet(url: &str, config: &Config, demo: Option<Option<Demo>>) -> std::io::Result<()> {
    let out = &mut std::io::stdout().lock();
    writeln!(
        out,
        "Riskband is listening on {url}\nThat is also the console. The API is described at {url}/docs"
    )?;
    let key_file = config.data_dir.join(service::KEY_FILE);
    if config.admin_key.is_none() && key_file.exists() {
        writeln!(out, "The admin key is in {}", key_file.display())?;
    }
    let key = match demo {
        None => return Ok(()),
        Some(None) => {
            return writeln!(out, "\nThe database already holds policies, so the demo added nothing.");
        }
        Some(Some(Demo { key, learned })) => {
            let agreement = super::report::percent(learned.report.assessment.training.agreement);
            writeln!(
                out,
                "\nLearned from 100 examples of Fuzzy MLS, agreeing with {agreement} of them:\n\n{}",
                learned.source
            )?;
            key
        }
    };
    writeln!(out, "Two trails are being audited too. With the admin key, read {url}/v1/verdicts\n")?;
    let body = r#"{"attributes": {"sl": 4, "ol": 6}}"#;
    writeln!(
        out,
        "Ask for a decision:\n\ncurl {url}/v1/policies/{}/decisions -H 'Authorization: Bearer {key}' -H 'Content-Type: application/json' -d '{body}'\n",
        demo::POLICY
    )
}
