//! Where work runs, so that none of it holds up a decision.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{Error, Result};

/// Long work yields to live decisions.
const NICENESS: i32 = 10;
const MAX_WAIT: Duration = Duration::from_secs(300);

/// Reading a whole file takes memory and a connection, so only two are read at once.
static TURNS: Semaphore = Semaphore::const_new(2);
static ASIDE: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("threads can be started"));

/// Runs `work` on a second runtime, and leaves the first to connections and decisions. Dropping the handle ends it.
pub fn aside<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> AbortOnDropHandle<T> {
    AbortOnDropHandle::new(ASIDE.spawn(work.in_current_span()))
}

/// The right to work on a whole file.
pub struct Turn {
    _permit: SemaphorePermit<'static>,
}

impl Turn {
    pub async fn take() -> Result<Self> {
        match tokio::time::timeout(MAX_WAIT, TURNS.acquire()).await {
            Ok(Ok(_permit)) => Ok(Self { _permit }),
            _ => Err(Error::Unavailable("other uploads are being read; try again")),
        }
    }

    /// Work on another thread goes on after its caller has given up, and so must the turn.
    pub fn through<T>(self, work: impl FnOnce() -> T) -> impl FnOnce() -> T {
        move || (work(), self).0
    }
}

/// Runs work that would hold up other requests on the blocking pool.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// Runs long work on `threads` threads of its own at low priority. 0 means one for each core.
pub async fn background_on<T: Send + 'static>(
    threads: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    // On Linux a priority belongs to the calling thread. Elsewhere it would slow the whole process.
    let lower = |_| {
        _ = cfg!(target_os = "linux").then(|| rustix::process::setpriority_process(None, NICENESS));
        crate::evolve::be_polite();
    };
    let threads = rayon::ThreadPoolBuilder::new().num_threads(threads).start_handler(lower).build();
    let threads = threads.map_err(|error| Error::Internal(error.into()))?;
    blocking(move || threads.install(work)).await
}

pub(super) async fn background<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    background_on(0, work).await
}
