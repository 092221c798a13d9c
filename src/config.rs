//! The service's settings. `config/riskband.toml` explains each.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use config::{ConfigError, Environment, File, FileFormat};
use serde::Deserialize;

const DEFAULTS: &str = include_str!("../config/riskband.toml");
const LOCAL: &str = "config/riskband.toml";

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Auto,
    Json,
    Text,
}

/// Not `Debug`, since it holds secrets.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub listen: SocketAddr,
    #[serde(default = "default_data_dir")]
    pub data_dir: PathBuf,
    pub public_url: Option<String>,
    pub database_url: Option<String>,
    pub database_connections: u32,
    pub postgres_bin: Option<PathBuf>,
    pub admin_key: Option<String>,
    pub tls_certificate: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub outage_seconds: u32,
    pub spool_mib: u32,
    pub keep_decisions_days: Option<f64>,
    pub keep_trails_days: Option<f64>,
    pub workers: u8,
    pub threads: u16,
    pub log: String,
    pub log_format: LogFormat,
}

/// Postgres refuses to run as root, and its own user can't enter root's home.
fn default_data_dir() -> PathBuf {
    let data_home = std::env::var_os("XDG_DATA_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".local/share")));
    data_home
        .filter(|_| !nix::unistd::geteuid().is_root())
        .unwrap_or_else(|| "/var/lib".into())
        .join("riskband")
}

impl Config {
    /// The defaults, then `file` or the local one, then the environment, then `flags`.
    pub fn load(file: Option<&Path>, flags: &[(&str, Option<String>)]) -> Result<Self, ConfigError> {
        let mut layers = config::Config::builder()
            .add_source(File::from_str(DEFAULTS, FileFormat::Toml))
            .add_source(
                File::from(file.unwrap_or(Path::new(LOCAL)))
                    .format(FileFormat::Toml)
                    .required(file.is_some()),
            )
            .add_source(Environment::with_prefix("RISKBAND").ignore_empty(true))
            .set_override_option(
                "database_url",
                std::env::var("DATABASE_URL").ok().filter(|url| !url.is_empty()),
            )?;
        for (name, value) in flags {
            layers = layers.set_override_option(name, value.clone())?;
        }
        let config: Self = layers.build()?.try_deserialize()?;
        let refuse = |message: &str| Err(ConfigError::Message(message.to_owned()));
        if config.tls_certificate.is_some() != config.tls_key.is_some() {
            return refuse("give both tls_certificate and tls_key, or neither");
        }
        if config.outage_seconds < 2 {
            return refuse("outage_seconds must be at least 2, since keys are read twice a second");
        }
        if [config.keep_decisions_days, config.keep_trails_days]
            .into_iter()
            .flatten()
            .any(|days| !(days > 0.0 && days <= 36_500.0))
        {
            return refuse(
                "keep_decisions_days and keep_trails_days must be above 0 and at most 36500; leave them out to keep all",
            );
        }
        let is_base = |url: reqwest::Url| {
            matches!(url.scheme(), "http" | "https") && url.query().is_none() && url.fragment().is_none()
        };
        if config.public_url.as_ref().is_some_and(|url| !url.parse().is_ok_and(is_base)) {
            return refuse("public_url must be an http or https address without a query or fragment");
        }
        if config.database_connections < 4 + 2 * u32::from(config.workers) {
            return refuse("database_connections must be at least 4, and 2 more for each of the workers");
        }
        if config
            .admin_key
            .as_ref()
            .is_some_and(|key| key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()))
        {
            return refuse("admin_key must be printable ASCII without spaces");
        }
        Ok(config)
    }
}
