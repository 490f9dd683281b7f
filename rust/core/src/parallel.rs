//! The private thread pool, fixed tasks merged in order, and cancellation.
//!
//! How work is cut into tasks never depends on the number of threads, so neither does any result.

use rayon_core::{ThreadPool, ThreadPoolBuilder};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};
use std::time::{Duration, Instant};

pub const MAX_THREADS: usize = 1024;
/// The work in one task, in units of about one vector `exp` per value (a quarter of a nanosecond).
const TASK_COST: usize = 1 << 17;
/// With fewer tasks than this, waking a thread costs more than it saves.
const FEWEST_PARALLEL_TASKS: usize = 3;

static THREADS: AtomicUsize = AtomicUsize::new(0);
static DEFAULT_CAP: AtomicUsize = AtomicUsize::new(MAX_THREADS);
static POOL: AtomicPtr<Pool> = AtomicPtr::new(std::ptr::null_mut());
static POLL_HOOK: OnceLock<fn()> = OnceLock::new();

thread_local! {
    static IN_TASK: Cell<bool> = const { Cell::new(false) };
    static IS_HELPER: Cell<bool> = const { Cell::new(false) };
    /// On a helper: whether the call that it works for has been given up.
    static STOP: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) };
    static CORES: Cell<Option<(Instant, usize)>> = const { Cell::new(None) };
    static LAST_POLL: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// What a helper unwinds with when its call has been given up.
struct Abandoned;

struct Pool {
    process: u32,
    helpers: ThreadPool,
}

/// The cores that this thread may use now.
pub fn usable_cores() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    CORES.set(Some((Instant::now(), cores)));
    cores
}

/// What was asked for, or else the usable cores up to the default cap. Those are counted ten times a second
/// at most, since that reads files.
pub fn num_threads() -> usize {
    let recent =
        || CORES.get().filter(|(at, _)| at.elapsed() < Duration::from_millis(100)).map(|(_, cores)| cores);
    match THREADS.load(Ordering::Relaxed) {
        0 => recent().unwrap_or_else(usable_cores).min(DEFAULT_CAP.load(Ordering::Relaxed)),
        asked => asked,
    }
}

pub fn set_default_cap(count: usize) {
    DEFAULT_CAP.store(count.clamp(1, MAX_THREADS), Ordering::Relaxed);
}

pub fn set_num_threads(count: usize) {
    THREADS.store(count.clamp(1, MAX_THREADS), Ordering::Relaxed);
}

/// A pool with at least `helpers` threads. No lock guards it, because a fork could copy one that is held.
fn pool(helpers: usize) -> Option<&'static ThreadPool> {
    let process = std::process::id();
    // SAFETY: the pointer is null or comes from the `Box::leak` below, and is never freed.
    let current = unsafe { POOL.load(Ordering::Acquire).as_ref() };
    if let Some(pool) = current.filter(|p| p.process == process && p.helpers.current_num_threads() >= helpers)
    {
        return Some(&pool.helpers);
    }
    let builder = ThreadPoolBuilder::new().num_threads(helpers).thread_name(|i| format!("likeliest-{i}"));
    let helpers = builder.start_handler(|_| IS_HELPER.set(true)).build().ok()?;
    let pool: &'static Pool = Box::leak(Box::new(Pool { process, helpers }));
    POOL.store(std::ptr::from_ref(pool).cast_mut(), Ordering::Release);
    Some(&pool.helpers)
}

/// Registers a function that the calling thread runs every 50 ms of long work. It cancels by unwinding.
pub fn set_poll_hook(hook: fn()) {
    POLL_HOOK.get_or_init(|| hook);
}

pub fn poll() {
    if IS_HELPER.get() {
        if STOP.with_borrow(|stop| stop.as_ref().is_some_and(|stop| stop.load(Ordering::Relaxed))) {
            resume_unwind(Box::new(Abandoned));
        }
        return;
    }
    let Some(hook) = POLL_HOOK.get() else { return };
    let now = Instant::now();
    if LAST_POLL.get().is_none_or(|last| now - last > Duration::from_millis(50)) {
        LAST_POLL.set(Some(now));
        hook();
    }
}

/// Marks the thread as busy with tasks. If it unwinds, the other threads stop too.
struct Working<'a> {
    was_in_task: bool,
    stop: &'a AtomicBool,
}

impl Drop for Working<'_> {
    fn drop(&mut self) {
        IN_TASK.set(self.was_in_task);
        if std::thread::panicking() {
            self.stop.store(true, Ordering::Relaxed);
        }
    }
}

/// Runs `work` with every loop inside it kept on this thread.
pub fn serially<R>(work: impl FnOnce() -> R) -> R {
    let _working = Working { was_in_task: IN_TASK.replace(true), stop: &AtomicBool::new(false) };
    work()
}

/// Runs tasks `0..count`, on the calling thread and, if there are enough of them, on the pool.
fn run(count: usize, task: &(dyn Fn(usize) + Sync)) {
    let helpers = if count < FEWEST_PARALLEL_TASKS || IN_TASK.get() { 0 } else { num_threads() - 1 };
    let Some(pool) = (helpers > 0).then(|| pool(helpers)).flatten() else {
        return (0..count).for_each(|index| {
            task(index);
            poll();
        });
    };
    let (next, done, stop) = (AtomicUsize::new(0), AtomicUsize::new(0), Arc::new(AtomicBool::new(false)));
    let work = || {
        while let index = next.fetch_add(1, Ordering::Relaxed)
            && index < count
            && !stop.load(Ordering::Relaxed)
        {
            task(index);
            done.fetch_add(1, Ordering::Relaxed);
            poll();
        }
    };
    let failure = Mutex::new(None);
    let help = || {
        let _working = Working { was_in_task: IN_TASK.replace(true), stop: &stop };
        STOP.set(Some(stop.clone()));
        if let Err(payload) = catch_unwind(AssertUnwindSafe(work))
            && !payload.is::<Abandoned>()
        {
            stop.store(true, Ordering::Relaxed);
            failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(payload);
        }
    };
    with_offer(pool, helpers.min(count - 1), &help, || {
        let _working = Working { was_in_task: IN_TASK.replace(true), stop: &stop };
        work();
        // The last tasks usually end sooner than a sleep would. If not, this thread must go on polling.
        let since = Instant::now();
        while done.load(Ordering::Relaxed) < count && !stop.load(Ordering::Relaxed) {
            match since.elapsed().as_micros() {
                0..100 => std::hint::spin_loop(),
                100..2000 => std::thread::yield_now(),
                _ => std::thread::sleep(Duration::from_micros(200)),
            }
            poll();
        }
    });
    if let Some(payload) = failure.into_inner().unwrap_or_else(PoisonError::into_inner) {
        resume_unwind(payload);
    }
}

/// Offers `help` to some of the pool's threads while `work` runs. Unlike a scope, it then waits only for
/// those that took it up: on a busy machine the others may not get a core for milliseconds.
fn with_offer(pool: &ThreadPool, helpers: usize, help: &(dyn Fn() + Sync), work: impl FnOnce()) {
    type Help = &'static (dyn Fn() + Sync);
    struct Offer(Arc<RwLock<Option<Help>>>);

    impl Drop for Offer {
        fn drop(&mut self) {
            *self.0.write().unwrap_or_else(PoisonError::into_inner) = None;
        }
    }

    // SAFETY: `help` is used only under the read lock. Before this function returns or unwinds, `Offer` takes
    // the write lock, which waits for those uses, and removes it.
    let help = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), Help>(help) };
    let offer = Offer(Arc::new(RwLock::new(Some(help))));
    for _ in 0..helpers {
        let offer = offer.0.clone();
        pool.spawn(move || {
            if let Ok(offer) = offer.read()
                && let Some(help) = *offer
            {
                help();
            }
        });
    }
    work();
}

/// How many items of a given cost make one task: a multiple of `unit`.
pub fn span(cost_per_item: usize, unit: usize) -> usize {
    (TASK_COST / cost_per_item.max(1)).div_ceil(unit).max(1) * unit
}

/// Cuts `range` into consecutive pieces of `size`.
pub fn pieces(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(size).map(move |start| start..end.min(start + size))
}

/// Maps each piece of `0..len` and merges the results from left to right.
pub fn reduce<T: Send>(
    len: usize,
    span: usize,
    map: impl Fn(Range<usize>) -> T + Sync,
    merge: impl Fn(&mut T, T) + Sync,
) -> T {
    if len <= span {
        return map(0..len);
    }
    let state = Mutex::new((0, None::<T>, BTreeMap::new()));
    run(len.div_ceil(span), &|index| {
        let part = map(index * span..len.min((index + 1) * span));
        let Ok(mut state) = state.lock() else { return };
        let (merged_count, merged, waiting) = &mut *state;
        waiting.insert(index, part);
        while let Some(part) = waiting.remove(merged_count) {
            match merged {
                Some(merged) => merge(merged, part),
                None => *merged = Some(part),
            }
            *merged_count += 1;
        }
    });
    state.into_inner().ok().and_then(|state| state.1).expect("every task has been merged")
}

/// `map` of each index below `count`, in order.
pub fn collect<T: Send>(count: usize, span: usize, map: impl Fn(usize) -> T + Sync) -> Vec<T> {
    reduce(count, span, |range| range.map(&map).collect::<Vec<T>>(), |all, part| all.extend(part))
}

/// Calls `fill(start, piece)` on consecutive pieces of `out`, each `span` long.
pub fn fill<T: Send>(out: &mut [T], span: usize, fill: impl Fn(usize, &mut [T]) + Sync) {
    if out.len() <= span {
        return fill(0, out);
    }
    each(out.chunks_mut(span).enumerate(), |(index, piece)| fill(index * span, piece));
}

/// Calls `work` on each task, in any order.
pub fn each<T>(tasks: impl ExactSizeIterator<Item = T> + Send, work: impl Fn(T) + Sync) {
    let (count, tasks) = (tasks.len(), Mutex::new(tasks));
    run(count, &|_| {
        if let Some(task) = tasks.lock().ok().and_then(|mut tasks| tasks.next()) {
            work(task);
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merges_in_order_on_any_number_of_threads() {
        for threads in [1, 2, 7] {
            set_num_threads(threads);
            assert_eq!(collect(1000, 3, |i| i), (0..1000).collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_helper_that_unwinds_stops_the_call() {
        let stop = |_| {
            if IS_HELPER.get() {
                resume_unwind(Box::new(()));
            }
            std::thread::sleep(Duration::from_millis(5));
        };
        // Another test may set one thread in the meantime.
        assert!((0..20).any(|_| {
            set_num_threads(2);
            std::panic::catch_unwind(|| collect(50, 1, stop)).is_err()
        }));
    }

    #[test]
    fn is_usable_after_a_task_unwinds() {
        let stop = |i| if i == 50 { std::panic::resume_unwind(Box::new(())) } else { i };
        assert!(std::panic::catch_unwind(|| collect(100, 1, stop)).is_err());
        let mut out = [0; 100];
        fill(&mut out, 7, |start, piece| piece.iter_mut().zip(start..).for_each(|(slot, i)| *slot = i));
        assert_eq!(out.iter().sum::<usize>(), 4950);
    }
}
