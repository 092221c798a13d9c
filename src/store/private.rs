//! A Postgres of the service's own, run from the system's binaries on a private socket.

use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::{User, geteuid};
use sqlx::postgres::PgConnectOptions;
use tempfile::TempDir;
use tokio::process::Command;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

const OLDEST: u32 = 14;
const ROLE: &str = "riskband";
/// A socket's path holds 107 bytes, and Postgres adds a name of 14.
const MAX_SOCKET_FOLDER: usize = 90;
const RETRY: Duration = Duration::from_millis(250);
/// The Postgres of a killed service may take some seconds to make way.
const MAX_FAILED_STARTS: usize = 80;
/// Filling a new WAL file with zeros would hold up every decision for tens of milliseconds.
const SETTINGS: [&str; 3] = ["--listen_addresses=", "--max_wal_size=4GB", "--wal_init_zero=off"];
const INSTALL: &str = "install it with `apt-get install postgresql`, `dnf install postgresql-server` or `brew install postgresql`, or set DATABASE_URL";

/// Runs Postgres, and stops it when standard input closes, as it does even if the service is killed.
const WATCHDOG: &str = r#"exec 3<&0
"$@" & postgres=$!
(read -r _ <&3; kill -INT $postgres) & watcher=$!
wait $postgres
kill $watcher 2>/dev/null"#;

pub struct Private {
    pub options: PgConnectOptions,
    stop: CancellationToken,
    supervisor: JoinHandle<()>,
    _lock: File,
    _socket: Option<TempDir>,
}

/// Where the cluster is, and who runs it.
#[derive(Clone)]
struct Cluster {
    bin: PathBuf,
    data: PathBuf,
    log: PathBuf,
    /// Postgres refuses to run as root.
    user: Option<User>,
}

/// Makes the data directory. Others may pass through root's, since Postgres runs as another user.
pub fn make_data_dir(path: &Path) -> Result<PathBuf> {
    let make = || {
        path.parent().map(fs::create_dir_all).transpose()?;
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        if geteuid().is_root() {
            fs::set_permissions(
                path,
                Permissions::from_mode(fs::metadata(path)?.permissions().mode() | 0o011),
            )?;
        }
        path.canonicalize()
    };
    make().with_context(|| format!("can't use the data directory {}", path.display()))
}

impl Private {
    pub async fn start(data_dir: &Path, bin: Option<&Path>) -> Result<Self> {
        let home = make_data_dir(data_dir)?;
        let lock =
            File::create(home.join("lock")).with_context(|| format!("can't write in {}", home.display()))?;
        lock.try_lock().ok().with_context(|| {
            format!("another Riskband is using {}; to share its database, set DATABASE_URL", home.display())
        })?;
        let data = home.join("postgres");
        let made_by =
            fs::read_to_string(data.join("PG_VERSION")).ok().and_then(|major| major.trim().parse().ok());
        let user = geteuid()
            .is_root()
            .then(|| ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok()?));
        let user = user
            .map(|user| user.context("Postgres refuses root, and there is no user `postgres` or `nobody`"))
            .transpose()?;
        let cluster =
            Cluster { bin: binaries(bin, made_by).await?, data, log: home.join("postgres.log"), user };
        let reachable = cluster.command("test").arg("-x").arg(&home).status().await?.success();
        ensure!(
            reachable,
            "Postgres does not run as root, and its user can't enter {}; choose a --data-dir outside private folders, such as /var/lib/riskband",
            home.display()
        );
        if !cluster.data.exists() {
            cluster.initialise().await?;
        } else if cluster.data.join("backup_label").exists() {
            cluster.adopt().context("can't take the restored backup over")?;
        }

        let elsewhere = (cluster.data.as_os_str().len() > MAX_SOCKET_FOLDER)
            .then(|| TempDir::with_prefix_in("riskband-", "/tmp"))
            .transpose()?;
        let socket = elsewhere.as_ref().map_or(&*cluster.data, TempDir::path).to_owned();
        cluster.own(&socket)?;
        let options = PgConnectOptions::new_without_pgpass()
            .socket(&socket)
            .port(5432)
            .username(ROLE)
            .database("postgres")
            .ssl_mode(sqlx::postgres::PgSslMode::Disable);
        let (stop, (ended, exits)) = (CancellationToken::new(), watch::channel(0));
        let supervisor = tokio::spawn(cluster.clone().supervise(socket.clone(), stop.clone(), ended));
        while let Err(error) = super::connect_one(&options).await {
            ensure!(super::is_passing(&error), "the private Postgres refuses the service: {error}");
            if *exits.borrow() >= MAX_FAILED_STARTS {
                let log = fs::read_to_string(&cluster.log).unwrap_or_default();
                bail!(
                    "Postgres does not start; {} ends: {}",
                    cluster.log.display(),
                    log.lines().rfind(|line| line.contains("FATAL")).unwrap_or_default()
                );
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        tracing::info!(socket = %socket.display(), "the private Postgres is running");
        Ok(Self { options, stop, supervisor, _lock: lock, _socket: elsewhere })
    }

    pub async fn stop(self) {
        self.stop.cancel();
        let _ = self.supervisor.await;
    }
}

impl Cluster {
    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        // In a group of its own, Ctrl-C does not stop it before the service has finished.
        command
            .current_dir("/")
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .process_group(0);
        if let Some(user) = &self.user {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        command
    }

    /// Makes a folder that only Postgres's user can enter, which is all that guards the socket.
    fn own(&self, folder: &Path) -> std::io::Result<()> {
        fs::create_dir_all(folder)?;
        fs::set_permissions(folder, Permissions::from_mode(0o700))?;
        self.user.iter().try_for_each(|user| {
            std::os::unix::fs::chown(folder, Some(user.uid.as_raw()), Some(user.gid.as_raw()))
        })
    }

    /// A copy by `pg_basebackup` belongs to whoever made it, and holds the original's socket lock.
    fn adopt(&self) -> std::io::Result<()> {
        let _ = fs::remove_file(self.data.join(".s.PGSQL.5432.lock"));
        let Some(user) = &self.user else { return Ok(()) };
        let give = |entry: Result<walkdir::DirEntry, walkdir::Error>| {
            std::os::unix::fs::lchown(entry?.path(), Some(user.uid.as_raw()), Some(user.gid.as_raw()))
        };
        walkdir::WalkDir::new(&self.data).into_iter().try_for_each(give)
    }

    /// Works in a folder beside the real one, so that an interrupted start leaves no half cluster.
    async fn initialise(&self) -> Result<()> {
        let draft = TempDir::with_prefix_in("postgres-", self.data.with_file_name(""))?;
        self.own(draft.path())?;
        let mut initdb = self.command(self.bin.join("initdb"));
        let output = initdb
            .args(["--auth=trust", "--encoding=UTF8", "--locale=C", "--username", ROLE])
            .arg(draft.path())
            .output()
            .await?;
        ensure!(output.status.success(), "initdb failed: {}", String::from_utf8_lossy(&output.stderr).trim());
        fs::rename(draft.keep(), &self.data)?;
        Ok(File::open(self.data.with_file_name(""))?.sync_all()?)
    }

    fn spawn(&self, socket: &Path) -> std::io::Result<tokio::process::Child> {
        let log = std::os::unix::fs::OpenOptionsExt::mode(File::options().create(true).append(true), 0o600)
            .open(&self.log)?;
        let mut command = self.command("/bin/sh");
        command.args(["-c", WATCHDOG, "sh"]).arg(self.bin.join("postgres")).arg("-D").arg(&self.data);
        command.args(SETTINGS).args(["-p", "5432", "-k"]).arg(format!("\"{}\"", socket.display()));
        command.stdin(Stdio::piped()).stdout(log.try_clone()?).stderr(log).spawn()
    }

    async fn supervise(self, socket: PathBuf, stop: CancellationToken, exits: watch::Sender<usize>) {
        while !stop.is_cancelled() {
            match self.spawn(&socket) {
                Ok(mut child) => {
                    let lifeline = child.stdin.take();
                    let ended = stop.run_until_cancelled(child.wait()).await.is_some();
                    drop(lifeline);
                    let _ = child.wait().await;
                    if ended {
                        tracing::warn!(log = %self.log.display(), "the private Postgres ended; starting it again");
                    }
                }
                Err(error) => tracing::error!(%error, "can't run Postgres"),
            }
            exits.send_modify(|count| *count += 1);
            stop.run_until_cancelled(tokio::time::sleep(RETRY)).await;
        }
    }
}

/// The folder of the newest Postgres, or of the major version that made the data.
async fn binaries(chosen: Option<&Path>, made_by: Option<u32>) -> Result<PathBuf> {
    let versioned = ["/usr/lib/postgresql", "/usr", "/opt/homebrew/opt", "/usr/local/opt"]
        .into_iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let usual = std::env::split_paths(&path).chain(versioned.map(|entry| entry.path().join("bin")));
    let folders: Vec<_> = chosen.map_or_else(|| usual.collect(), |folder| vec![folder.to_owned()]);
    let mut found = Vec::new();
    for folder in folders.into_iter().filter(|folder| folder.join("initdb").is_file()) {
        let Ok(output) = Command::new(folder.join("postgres")).arg("--version").output().await else {
            continue;
        };
        let version = String::from_utf8_lossy(&output.stdout)
            .split(|c: char| !c.is_ascii_digit())
            .find_map(|part| part.parse::<u32>().ok());
        found.extend(
            version
                .filter(|major| made_by.map_or(*major >= OLDEST, |needed| *major == needed))
                .map(|major| (major, folder)),
        );
    }
    found.into_iter().max().map(|(_, folder)| folder).with_context(|| match made_by {
        Some(major) => format!("the data was made by Postgres {major}, which is not installed; install that version, or set postgres_bin"),
        None => format!("Postgres {OLDEST} or later is not installed; {INSTALL}"),
    })
}
