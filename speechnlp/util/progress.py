"""Progress bars and status messages on standard error. Both are off until `enable_progress`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from operator import length_hint
from threading import Event, Lock

lazy from tqdm import tqdm

# One event for each enclosing `map_in_threads` call. Setting any of them cancels the thread.
cancel_events: ContextVar[tuple[Event, ...]] = ContextVar("cancel_events", default=())
_log_bar_lock = Lock()
_is_enabled = ContextVar("is_progress_enabled", default=False)


@contextmanager
def enable_progress(enabled: bool = True) -> Iterator[None]:
    """Enable progress output inside the block, or disable it with `enabled=False`."""
    token = _is_enabled.set(enabled)
    try:
        yield
    finally:
        _is_enabled.reset(token)


def track_progress[Item](
    items: Iterable[Item], description: str, total: int | None = None
) -> Iterator[Item]:
    """Yield `items`, with a progress bar labelled `description` that appears after 1 s.

    Each item is also a cancellation point: raise `InterruptedError` if any of `cancel_events`
    is set.
    """
    total = total or length_hint(items)
    # A terminal can display nested bars. A log file gets only the outermost one.
    is_terminal = sys.stderr.isatty()
    has_bar = (
        _is_enabled.get() and total > 1 and (is_terminal or _log_bar_lock.acquire(blocking=False))
    )
    try:
        if has_bar:
            refresh_seconds = 0.2 if is_terminal else 5
            items = tqdm(
                items, description, total, leave=False, delay=1, mininterval=refresh_seconds
            )
        for item in items:
            if any(event.is_set() for event in cancel_events.get()):
                raise InterruptedError
            yield item
    finally:
        if has_bar and not is_terminal:
            _log_bar_lock.release()


def report_once(message: str) -> None:
    """Print `message`, the cause of a delay, once per process if progress output is enabled."""
    if _is_enabled.get():
        _print_once(message)


@cache
def _print_once(message: str) -> None:
    print(message, file=sys.stderr)
