//! `riskband serve` and `riskband worker`: starting up and stopping in order.

use std::io::{IsTerminal, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use sqlx::PgPool;
use sqlx::postgres::PgConnectOptions;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

use crate::config::{Config, LogFormat};
use crate::http::Door;
use crate::service::demo::{self, Demo};
use crate::service::{self, Outage, Service};
use crate::store::private::Private;
use crate::{http, jobs, store};

/// How long requests in flight may take to finish after a signal.
const GRACE: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_millis(250);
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
    /// Holds the private Postgres, the spool and the first admin key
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
        with_database(&config, false, async |_, _, stop| {
            tracing::info!(workers = config.workers, "waiting for jobs");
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
        // In huge pages, each thread's small heap would take megabytes.
        #[cfg(target_os = "linux")]
        let _ = rustix::thread::disable_transparent_huge_pages(true);
        let metrics = PrometheusBuilder::new().set_buckets(&LATENCY_BUCKETS)?.install_recorder()?;
        with_database(&config, true, async |door, pool, stop| {
            let _folding = service::aside(fold_samples(metrics.clone()));
            serve(&config, self.demo, metrics, door.context("no socket")?, pool, stop).await
        })
    }
}

/// Runs `main` and the workers on a migrated database, until `main` ends after a signal.
fn with_database(
    config: &Config,
    listens: bool,
    main: impl AsyncFnOnce(Option<&Door>, PgPool, CancellationToken) -> Result<()>,
) -> Result<()> {
    start_logging(config)?;
    // A private Postgres needs its share of the cores; threads that wait for one only wake each other.
    let (cores, sharers) =
        (std::thread::available_parallelism()?.get(), if config.database_url.is_none() { 2 } else { 1 });
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(cores.div_ceil(sharers))
        .enable_all()
        .build()?;
    let result = runtime.block_on(async {
        let (options, private) = match &config.database_url {
            Some(url) => (url.parse().context("DATABASE_URL")?, None),
            None => {
                let private = Private::start(&config.data_dir, config.postgres_bin.as_deref()).await?;
                (private.options.clone(), Some(private))
            }
        };
        let result = async {
            let tls = config.tls_certificate.as_deref().zip(config.tls_key.as_deref());
            let (door, stop) =
                (if listens { Some(Door::open(config.listen, tls).await?) } else { None }, stop_on_signal()?);
            let Some(pool) = connect(config, options, door.as_ref(), &stop).await? else { return Ok(()) };
            store::migrate(&pool).await.context("can't migrate the database")?;
            let worker =
                jobs::Worker { pool: pool.clone(), threads: config.threads.into(), stop: stop.clone() };
            let workers = Vec::from_iter((0..config.workers).map(|_| service::aside(worker.clone().run())));
            let retention =
                jobs::Retention { decisions: config.keep_decisions_days, trails: config.keep_trails_days };
            let _upkeep = service::aside(worker.tend(retention));
            let result = main(door.as_ref(), pool.clone(), stop.clone()).await;
            stop.cancel();
            let _ = tokio::time::timeout(GRACE, futures_util::future::join_all(workers)).await;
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

/// Waits for Postgres if it is away, and says so to callers meanwhile. `None` if stopped first.
async fn connect(
    config: &Config,
    options: PgConnectOptions,
    door: Option<&Door>,
    stop: &CancellationToken,
) -> Result<Option<PgPool>> {
    let attempt = async || match store::connect(options.clone(), config.database_connections).await {
        Err(error) if store::is_passing(&error) => Ok(Err(error)),
        other => other.map(Ok).map_err(|error| anyhow!("can't connect to Postgres: {error}")),
    };
    match attempt().await? {
        Ok(pool) => return Ok(Some(pool)),
        Err(error) => tracing::warn!(%error, "can't connect to Postgres; waiting for it"),
    }
    let connected = stop.child_token();
    let wait = async {
        let _done = connected.clone().drop_guard();
        while stop.run_until_cancelled(tokio::time::sleep(RETRY)).await.is_some() {
            if let Ok(pool) = attempt().await? {
                return Ok(Some(pool));
            }
        }
        Ok(None)
    };
    let Some(door) = door else { return wait.await };
    let _ = writeln!(std::io::stdout(), "Riskband is waiting for Postgres, and listening on {}", door.url);
    Ok(tokio::try_join!(wait, door.excuse(connected.clone()))?.0)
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

/// Samples pile up until they are folded into their buckets.
async fn fold_samples(metrics: PrometheusHandle) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        metrics.run_upkeep();
    }
}

/// At start-up the operator is the reader, so internal causes are shown.
fn plainly(error: service::Error) -> anyhow::Error {
    if let service::Error::Internal(cause) = error { cause } else { error.into() }
}

async fn serve(
    config: &Config,
    demo: bool,
    metrics: PrometheusHandle,
    door: &Door,
    pool: PgPool,
    stop: CancellationToken,
) -> Result<()> {
    let (grace, spool_bytes) =
        (Duration::from_secs(config.outage_seconds.into()), u64::from(config.spool_mib) << 20);
    let (url, outage) =
        (door.url.clone(), Outage { grace, folder: config.data_dir.join("spool"), spool_bytes });
    let service = Service::start(pool, outage).await.map_err(plainly)?;
    service.bootstrap(config.admin_key.as_deref(), &config.data_dir).await.map_err(plainly)?;
    let demo = if demo { Some(service.seed_demo().await.map_err(plainly)?) } else { None };
    // Nobody may be reading, which is no reason to stop serving.
    let _ = greet(&url, &service, config, demo);
    tracing::info!(url, "listening");

    let public_url = http::PublicUrl(config.public_url.as_ref().unwrap_or(&url).trim_end_matches('/').into());
    door.serve(http::router(service.clone(), metrics, public_url), stop, GRACE).await?;
    // A review that can't be written now opens with the next equal request.
    let _ = tokio::time::timeout(Duration::from_secs(1), service.flush_reviews()).await;
    Ok(())
}

/// `demo` is set if one was asked for, and holds it if it was seeded now.
fn greet(url: &str, service: &Service, config: &Config, demo: Option<Option<Demo>>) -> std::io::Result<()> {
    let out = &mut std::io::stdout().lock();
    writeln!(
        out,
        "Riskband is listening on {url}\nThat is also the console. The API is described at {url}/docs"
    )?;
    let key_file = config.data_dir.join(service::KEY_FILE);
    if std::fs::read_to_string(&key_file).is_ok_and(|key| service.authenticate(key.trim()).is_some()) {
        writeln!(out, "The admin key is in {}", key_file.display())?;
    }
    let key = match demo {
        None => return Ok(()),
        Some(None) => {
            return writeln!(out, "\nThe database already holds policies, so the demo added nothing.");
        }
        Some(Some(Demo { key, learned })) => {
            let agreement = crate::policy::percent(learned.report.assessment.training.agreement);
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
