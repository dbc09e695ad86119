"""Thread-parallel map, and limits on thread counts. The kernels and NumPy release the GIL."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from importlib import import_module
from threading import Event

lazy from loky import cpu_count
lazy from threadpoolctl import ThreadpoolController

from speechnlp.util.progress import cancel_events, track_progress

MAX_THREADS = 8  # further threads would only contend for the GIL
_thread_limit = ContextVar("thread_limit", default=MAX_THREADS)


def count_cores() -> int:
    """Return the number of CPU cores available to this process, respecting a cgroup quota."""
    return cpu_count()


@contextmanager
def limit_threads(max_threads: int | None) -> Iterator[None]:
    """Limit `map_in_threads` to `max_threads` (None: `MAX_THREADS`), and BLAS to one thread."""
    token = _thread_limit.set(min(max_threads or MAX_THREADS, MAX_THREADS))
    try:
        with disable_blas_threads():
            yield
    finally:
        _thread_limit.reset(token)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    description: str,
    *,
    thread_safe: bool = True,
    cost: Callable[[Item], float] = lambda _: 0,
) -> list[Result]:
    """Return `[function(item) for item in items]`, computed in a thread pool if `thread_safe`.

    Items are submitted in descending order of `cost` (longest processing time first), which
    balances the load. `description` labels the progress bar. No thread outlives the call.
    """
    thread_count = min(len(items), _thread_limit.get() if thread_safe else 1)
    thread_count = min(thread_count, count_cores()) if thread_count > 1 else thread_count
    if thread_count < 2:
        return [function(item) for item in track_progress(items, description)]
    context, cancel_event = copy_context(), Event()
    context.run(cancel_events.set, (*cancel_events.get(), cancel_event))
    with disable_blas_threads(), ThreadPoolExecutor(thread_count) as pool:
        try:
            order = sorted(range(len(items)), key=lambda i: -cost(items[i]))
            futures = {i: pool.submit(context.copy().run, function, items[i]) for i in order}
            for future in track_progress(as_completed(futures.values()), description, len(items)):
                if future.exception():
                    break
            # This raises the error of the lowest index, as a sequential run does.
            return [futures[i].result() for i in range(len(items))]
        finally:
            # The pool then joins its threads: one that outlives the interpreter can crash it.
            cancel_event.set()
            pool.shutdown(wait=False, cancel_futures=True)


def disable_blas_threads() -> AbstractContextManager[object]:
    """Return a context manager that limits BLAS to one thread.

    On small matrices, further threads only busy-wait, and they change the rounding.
    """
    return _get_threadpool_controller().limit(limits=1)


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    import_module("scipy.linalg")  # threadpoolctl detects SciPy's BLAS only after it is loaded
    return ThreadpoolController()
