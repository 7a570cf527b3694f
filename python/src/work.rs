//! Long calls, during which other Python threads run and Ctrl-C is heard.
//!
//! Python handles signals on its main thread alone, so the caller waits while others work. Each
//! call has threads of its own: a pool that outlived it would be dead in a child of `fork`, which
//! is how `multiprocessing` may start workers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{panic, thread};

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use rayon::{ThreadBuilder, ThreadPoolBuilder};

use crate::error::exception;

/// As much as the command's threads have, on which the readers' nesting limits rely.
const STACK_BYTES: usize = 8 << 20;
/// How long a signal may wait.
const PATIENCE: Duration = Duration::from_millis(50);

/// Does `work` on one thread.
pub fn alone<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> tensim::Result<T> + Send + 'static,
) -> PyResult<T> {
    spread(py, Some(1), |_| work())
}

/// Does `work` in a pool of `threads`, by default one for each core.
///
/// If a signal's handler raises, so does this, at once. The work's flag is then set, and its result
/// is dropped whenever it ends.
pub fn spread<T: Send + 'static>(
    py: Python<'_>,
    threads: Option<usize>,
    work: impl FnOnce(Arc<AtomicBool>) -> tensim::Result<T> + Send + 'static,
) -> PyResult<T> {
    let cancel = Arc::new(AtomicBool::new(false));
    // Nothing is sent: the worker hangs up when it returns, and also when it panics.
    let (line, mut listener) = mpsc::channel::<()>();
    let flag = cancel.clone();
    let worker = thread::Builder::new().spawn(move || {
        let _line = line;
        let pool = ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0));
        pool.stack_size(STACK_BYTES)
            .build_scoped(ThreadBuilder::run, |pool| pool.install(|| work(flag)))
    })?;
    let listen = |listener: &mut mpsc::Receiver<()>| listener.recv_timeout(PATIENCE);
    while py.detach(|| listen(&mut listener)) == Err(RecvTimeoutError::Timeout) {
        py.check_signals().inspect_err(|_| cancel.store(true, Ordering::Relaxed))?;
    }
    let outcome = worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
    outcome
        .map_err(|cause| PyOSError::new_err(format!("cannot start the threads: {cause}")))?
        .map_err(exception)
}
