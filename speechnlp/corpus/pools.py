"""The two kinds of workers: processes on this machine, and those of a Dask cluster."""

import logging
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from multiprocessing import Pipe
from typing import Any, NamedTuple

from loky import ProcessPoolExecutor
lazy from distributed import Client, KilledWorker

from speechnlp.corpus import shipping
from speechnlp.util.checks import InputError, prefix_errors

CONNECT_SECONDS, WORKER_SECONDS = 10, 30
_RESUME = "the same command resumes the run"


class Pool(NamedTuple):
    """What the executor needs of some workers."""

    submit: Callable[[bytes, str], Future]  # a packed job and a file's name
    capacity: Callable[[], int]  # how many files to keep in flight
    killed: tuple[type[Exception], ...] = ()  # the errors that blame a file for a worker's death


@contextmanager
def processes(count: int) -> Iterator[Pool]:
    """Start processes that end with the block, or with this one."""
    lifeline, held = Pipe(duplex=False)
    executor = ProcessPoolExecutor(count, initializer=_follow_parent, initargs=(lifeline,))
    with warnings.catch_warnings():
        # loky replaces a worker whose memory has grown, as under PyTorch. No file is lost.
        warnings.filterwarnings("ignore", "A worker (was restarted|stopped) while", module="loky")
        try:
            with _ignoring_ctrl_c():
                executor.submit(int)  # the first task starts them
            yield Pool(partial(executor.submit, shipping.run_packed), lambda: 2 * count)
        finally:
            executor.shutdown(kill_workers=True)
            held.close()


def _follow_parent(lifeline: Any) -> None:
    """End this worker when the parent's end of the pipe closes, however the parent died."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _ignoring_ctrl_c() -> Iterator[None]:
    """Workers that start inside inherit this, so that they leave Ctrl-C to their parent."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
            stack.callback(signal.signal, signal.SIGINT, handler)
        yield


@contextmanager
def cluster(address: str) -> Iterator[Pool]:
    """Connect to a scheduler. Dask gives a dead worker's files to others, a few times."""
    if find_spec("distributed") is None:
        raise InputError('--scheduler needs Dask: in a clone, pip install -e ".[cluster]"')
    worker_errors = (KilledWorker,)  # triggers the lazy import, which resets Dask's log levels
    with prefix_errors(f"--scheduler {address}"), ExitStack() as stack:
        # Dask logs as a traceback what the errors below say in a line.
        for log in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(log.setLevel, log.level)
            log.setLevel(logging.CRITICAL + 1)
        try:
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(str(error)) from None
        try:
            submit = partial(client.get_executor(pure=False).submit, _task(shipping.build_id()))
            yield Pool(submit, partial(_capacity, client), worker_errors)
        except ImportError as error:
            raise InputError(str(error)) from None
        except OSError, CancelledError:
            raise InputError(f"the scheduler was lost; {_RESUME}") from None
        finally:
            with suppress(OSError):
                client.close(timeout=2)


def _capacity(client: Any) -> int:
    deadline = time.monotonic() + WORKER_SECONDS
    while client.status == "running":
        if threads := sum(client.nthreads().values()):
            return 4 * threads
        if time.monotonic() > deadline:
            raise InputError(f"it has had no worker for {WORKER_SECONDS} s; {_RESUME}")
        time.sleep(0.1)
    raise ConnectionError


def _task(build_id: str) -> Callable[[bytes, str], Any]:
    """Return a function that is sent by value, so that it runs on a worker without speechnlp."""

    def run(packed: bytes, name: str) -> Any:
        try:
            from speechnlp.corpus import shipping  # noqa: PLC0415 (it runs on the worker)
        except ImportError:
            pass
        else:  # an ImportError of the job itself names what the worker lacks
            if shipping.build_id() == build_id:
                return shipping.run_packed(packed, name)
        raise ImportError(f"a worker has another version of speechnlp than {build_id}, or none")

    return run
