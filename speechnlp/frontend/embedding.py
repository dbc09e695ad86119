"""Delay embedding: the row for target x[t] is x[t − 1 − j·lag], for j = 0, …, order − 1."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from speechnlp.util.checks import (
    MAX_CONTEXT,
    MAX_ORDER,
    Array,
    InputError,
    as_signal,
    check_integer,
)


def get_embedding_delays(order: int, lag: int = 1) -> np.ndarray:
    """Return the delay of each column, 1 + j·lag samples. The last is the context length."""
    check_integer("order", order, 1, MAX_ORDER)
    check_integer("lag", lag, 1, MAX_CONTEXT)
    check_integer("the context, 1 + (order − 1)·lag,", 1 + (order - 1) * lag, 1, MAX_CONTEXT)
    return 1 + lag * np.arange(order)


def delay_embed(samples: ArrayLike, *, order: int, lag: int = 1) -> tuple[Array, Array]:
    """Return the design matrix and the targets of one-step prediction.

    There is one row for each sample that has a full context of 1 + (order − 1)·lag samples.

    Parameters
    ----------
    samples : array_like
        The mono signal.
    order : int
        The embedding dimension, which is the number of columns, from 1 to 512.
    lag : int
        The delay between adjacent columns, in samples.

    Returns
    -------
    X : ndarray of shape (n_samples − context, order)
        A read-only view. Column j is the sample 1 + j·lag steps before the target.
    y : ndarray of shape (n_samples − context,)
        The targets, `samples[context:]`.

    Raises
    ------
    InputError
        If `order` or `lag` is out of range, if the context exceeds 8192 samples, or if `samples`
        is not a finite mono signal that is longer than the context.
    """
    signal = as_signal(samples)
    context = int(get_embedding_delays(order, lag)[-1])
    require_context(signal, context)
    return sliding_window_view(signal[:-1], context)[:, ::-lag], signal[context:]


def require_context(signal: Array, context: int) -> None:
    """Raise `InputError` unless `signal` is longer than `context` samples."""
    if len(signal) <= context:
        raise InputError(
            f"a signal of {len(signal)} samples is too short for a context of {context};"
            f" it needs at least {context + 1} samples"
        )
