"""Input validation: `InputError`, the size limits, and the checks that public functions run.

Each function raises `InputError` for invalid input. `name` identifies the input in the message.
"""

import reprlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from math import inf, isfinite
from numbers import Integral, Real
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]
Signals = ArrayLike | Sequence[ArrayLike]

MAX_ORDER = 512
MAX_CONTEXT = 8192  # samples
MAX_RATE = 768_000  # Hz
MAX_SAMPLES = 2**29  # over all channels: 9 hours at 16 kHz, or 93 minutes of 48 kHz stereo
MAX_SYNTHESIS_SECONDS = 600
MAX_PEAK = 1e100  # so that sums of squares cannot overflow


class InputError(ValueError):
    """An invalid argument or input file.

    This subclass of `ValueError` has a one-line message that names the cause.

    Examples
    --------
    >>> try:
    ...     sn.make_predictor("lpc:order=0")
    ... except sn.InputError as error:
    ...     print(error)
    order must be an integer from 1 to 512, not 0
    """


@contextmanager
def prefix_errors(prefix: object) -> Iterator[None]:
    """Prepend `prefix`, such as a file name, to the message of any `InputError` in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}: {error}") from None


def to_array(samples: Signals) -> np.ndarray:
    """Return `samples` as an array. Reject raw bytes, which NumPy would read as 8-bit samples."""
    is_byte_view = isinstance(samples, memoryview) and samples.format in "Bc"
    if isinstance(samples, str | PathLike):
        raise InputError(f"samples must be an array of numbers, not {samples!r}; use sn.read_audio")
    if is_byte_view or isinstance(samples, bytes | bytearray):
        raise InputError(
            f"samples must be an array of numbers, not {type(samples).__name__}; for 16-bit PCM,"
            ' pass np.frombuffer(data, "<i2")'
        )
    try:
        return np.asarray(samples)
    except ValueError:
        raise InputError(
            f"samples must be an array of numbers, not a {type(samples).__name__} whose elements"
            " differ in shape, such as (samples, rate)"
        ) from None


def to_one_channel(samples: ArrayLike, name: str = "samples") -> np.ndarray:
    """Return `samples`, of shape (n,), (n, 1) or (1, n), as a 1-D array of the same dtype."""
    array = to_array(samples)
    if array.ndim != 1 and not (array.ndim == 2 and 1 in array.shape):
        raise InputError(f"{name} must be 1-D (one channel), but has shape {array.shape}")
    return array if array.ndim == 1 else array.reshape(-1)


def as_signal(samples: ArrayLike, name: str = "samples", *, allow_empty: bool = False) -> Array:
    """Return real, finite, mono `samples` as contiguous float64, copying only if needed."""
    array = to_one_channel(samples, name)
    if array.dtype.kind not in "iuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    signal = np.ascontiguousarray(array, dtype=np.float64)
    if signal.size == 0:
        if allow_empty:
            return signal
        raise InputError(f"{name} is empty; it must have at least one element")
    peak = max(signal.max(), -signal.min())
    if not isfinite(peak):
        index = int(np.isfinite(signal).argmin())
        description = "NaN" if np.isnan(signal[index]) else "an infinite value"
        raise InputError(f"{name} must be finite; got {description} at sample {index}")
    if peak > MAX_PEAK:
        raise InputError(f"{name} must have a peak of at most {MAX_PEAK:g}; got {peak:.3g}")
    return signal


def replace_nonfinite(samples: np.ndarray) -> np.ndarray:
    """Return a copy of `samples` with NaN and infinite values replaced by 0."""
    return np.nan_to_num(samples, posinf=0, neginf=0)


def as_signals(signals: Signals) -> list[Array]:
    """Apply `as_signal` to one signal, or to a list or tuple of signals, and return a list."""
    if isinstance(signals, list | tuple) and len(signals) and np.ndim(signals[0]) > 0:
        return [as_signal(signal, f"signals[{i}]") for i, signal in enumerate(signals)]
    return [as_signal(to_array(signals), "signals")]


def check_integer(name: str, value: object, low: int = 1, high: float = inf) -> int:
    """Return `value` as an `int` if it is an integer in [low, high]. A bool is rejected."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        bounds = f"of at least {low}" if high == inf else f"from {low} to {high}"
        raise InputError(f"{name} must be an integer {bounds}, not {value!r}")
    return int(value)


def check_number(
    name: str, value: Any, low: float = -inf, high: float = inf, *, exclude_low: bool = False
) -> float:
    """Return a finite `value` in [low, high], or in (low, high] with `exclude_low`, as a float."""
    is_finite_real = isinstance(value, Real) and not isinstance(value, bool) and isfinite(value)
    if not (is_finite_real and low <= value <= high) or (exclude_low and value == low):
        bounds = [f" {'above' if exclude_low else 'of at least'} {low:g}"] if low > -inf else []
        bounds += [f" at most {high:g}"] if high < inf else []
        raise InputError(f"{name} must be a finite number{' and'.join(bounds)}, not {value!r}")
    return float(value)


def check_flag(name: str, value: object) -> bool:
    """Return `value` as a `bool` if it is a Python or NumPy boolean."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be true or false, not {value!r}")
    return bool(value)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Return `value` if it is in `choices`. The error message suggests the closest match."""
    if isinstance(value, str) and value in choices:
        return value
    close_matches = get_close_matches(str(value).lower(), list(choices), n=1, cutoff=0.5)
    hint = f"did you mean {close_matches[0]!r}? " if close_matches else ""
    accepted = f"choose from {', '.join(choices)}" if choices else "none is accepted"
    raise InputError(f"unknown {name} {reprlib.repr(value)}; {hint}{accepted}")


def check_rate(rate: object) -> int:
    """Return a sample `rate` in hertz as an `int`. An integral float, such as 16000.0, is valid."""
    integral_rate = int(rate) if isinstance(rate, float) and rate.is_integer() else rate
    return check_integer("rate", integral_rate, 1, MAX_RATE)


def check_not_constant(samples: Array, name: str = "the scored samples") -> None:
    """Raise `InputError` for constant `samples`, whose prediction gain is undefined."""
    if samples.min() == samples.max():
        raise InputError(f"{name} are silent or constant, so there is nothing to predict")


def check_range(name: str, value: object) -> tuple[float, float]:
    """Return `value` as (low, high) if it is a pair of finite numbers with low < high."""
    if not isinstance(value, tuple | list | np.ndarray) or np.shape(value) != (2,):
        raise InputError(f"{name} must be a pair (low, high), not {value!r}")
    low = check_number(f"the low end of {name}", value[0])
    return low, check_number(f"the high end of {name}", value[1], low, exclude_low=True)


def check_nonempty_list(name: str, values: object) -> list[Any]:
    """Return a scalar or a nonempty iterable as a list. NumPy scalars become Python scalars."""
    items = (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )
    if not items:
        raise InputError(f"{name} is empty; it must have at least one element")
    return [value.item() if isinstance(value, np.generic) else value for value in items]
