//! Ctrl-C and its kin, turned into a flag that long operations watch.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// The exit status of an interrupted process, as in a shell.
pub const STATUS: u8 = 130;

static FLAG: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static WATCHING: AtomicBool = AtomicBool::new(false);

/// From now on the first signal asks for an orderly stop, and a second one exits at once.
///
/// Rooms die with their process either way.
pub fn watch() -> io::Result<()> {
    watch_with(&FLAG)
}

/// Like [`watch`], but Ctrl-C only sets `pressed`, until the caller sets [`flag`].
pub fn watch_with(pressed: &Arc<AtomicBool>) -> io::Result<()> {
    if WATCHING.swap(true, Ordering::SeqCst) {
        return Ok(());
    }
    // `timeout` and service managers signal both the process and its group, so only Ctrl-C escalates.
    signal_hook::flag::register_conditional_shutdown(SIGINT, STATUS.into(), Arc::clone(&FLAG))?;
    // `nohup` asks for a run that outlasts its terminal.
    let hang_up = Some(SIGHUP).filter(|signal| !crate::sys::is_ignored(*signal));
    signal_hook::flag::register(SIGINT, Arc::clone(pressed))?;
    for signal in [SIGTERM].into_iter().chain(hang_up) {
        signal_hook::flag::register(signal, Arc::clone(&FLAG))?;
    }
    Ok(())
}

/// Makes [`watch`] do nothing, in a program whose signals are its own.
pub fn leave_to_caller() {
    WATCHING.store(true, Ordering::SeqCst);
}

/// Whether a stop was asked for.
pub fn requested() -> bool {
    FLAG.load(Ordering::Relaxed)
}

/// Lets `finish` use rooms although a stop was asked for. A new signal still stops it.
pub(crate) fn postponed<T>(finish: impl FnOnce() -> T) -> T {
    let was_requested = FLAG.swap(false, Ordering::SeqCst);
    let value = finish();
    FLAG.fetch_or(was_requested, Ordering::SeqCst);
    value
}

/// The flag itself, for code that knows nothing of signals.
pub fn flag() -> &'static AtomicBool {
    &FLAG
}
