"""The result of evaluating one predictor."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from speechnlp.audio.bandwidth import estimate_bandwidth
from speechnlp.evaluation.measures import compute_block_energies
from speechnlp.frontend.activity import get_block_length
from speechnlp.predictors.protocol import Predictor
from speechnlp.predictors.registry import format_predictor, get_trainer_name
from speechnlp.util.checks import Array
from speechnlp.util.decibels import ratio_to_db
from speechnlp.util.text import format_record_table


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The one-step prediction of `samples[scored]` and its gain, from `evaluate` or `score`.

    Attributes
    ----------
    mode : str
        The evaluation mode, such as "held-out", "in-sample", "causal" or "pretrained".
    rate : int
        The analysis rate in hertz.
    input_rate : int or None
        The rate of the input in hertz, if it was band-limited and therefore downsampled to `rate`.
    gain_db : float
        The prediction gain 10·log10(Σ(x − mean(x))² / Σe²) in dB, for the scored samples x and
        their residual e. It is clipped to ±200 dB.
    segmental_gain_db : float
        The mean gain in dB of the 20 ms blocks within 40 dB of the loudest block.
    measures : dict of str to float
        All measures by name, including `gain_db` and `segmental_gain_db`.
    n_parameters : int or None
        The parameter count of the largest model that was used, or None if it is unknown.
    scored : slice
        The indices of the scored samples, at `rate`.
    prediction, residual : ndarray, shape (scored.stop − scored.start,)
        The prediction of the scored samples and its error, in the units of the input. Their sum is
        `samples[scored]`. The residual is zero during digital silence.
    predictor : Predictor
        The copy of the predictor that was evaluated, after its last fit.
    bandwidth_hz : float or None
        The bandwidth of the scored samples in hertz, if they are band-limited, which inflates
        the gain.
    diagnostics : dict of str to ndarray
        Time series that a stream reports, such as its number of RBF `units`. Element i was recorded
        before the sample with the index `diagnostics["sample"][i]`. Empty if no stream was run.

    Examples
    --------
    >>> result = sn.evaluate("lpc", np.sin(0.3 * np.arange(1000)), 8000)
    >>> result.mode, result.scored
    ('held-out', slice(700, 1000, None))
    """

    mode: str
    rate: int
    measures: dict[str, float]
    n_parameters: int | None
    scored: slice
    predictor: Predictor
    _get_arrays: Callable[[], tuple[Array, ...]]  # (prediction, residual), possibly built on demand
    diagnostics: dict[str, Array] = field(default_factory=dict)
    input_rate: int | None = None

    @property
    def prediction(self) -> Array:
        return self._get_arrays()[0]

    @property
    def residual(self) -> Array:
        return self._get_arrays()[1]

    @property
    def gain_db(self) -> float:
        return self.measures["gain_db"]

    @property
    def segmental_gain_db(self) -> float:
        return self.measures["segmental_gain_db"]

    @cached_property
    def bandwidth_hz(self) -> float | None:
        return estimate_bandwidth(self.prediction + self.residual, self.rate)

    def summary(self) -> dict[str, Any]:
        """Return the scalar results as one row.

        Returns
        -------
        dict
            The keys are `trainer` (None unless the predictor is a built-in network), `mode`,
            `rate`, those of `measures`, and `n_parameters`.
        """
        return {
            "trainer": get_trainer_name(self.predictor),
            "mode": self.mode,
            "rate": self.rate,
            **self.measures,
            "n_parameters": self.n_parameters,
        }

    def gain_over_time(self) -> list[dict[str, Any]]:
        """Return the prediction gain of each complete 20 ms block of the scored samples.

        Returns
        -------
        list of dict
            The rows of gain_over_time.csv, with the keys `predictor`, `mode`, `rate`, `start`,
            `end`, `gain_db` and `active`. `start` and `end` are in seconds from the start of the
            recording. `gain_db` is None for a constant block. `active` is True for a block within
            40 dB of the loudest.
        """
        prediction, residual = self._get_arrays()
        samples = prediction + residual
        signal_energies, error_energies, is_active = compute_block_energies(
            samples, residual, self.rate
        )
        block_length = min(get_block_length(self.rate), len(samples))
        blocks = samples[: block_length * len(is_active)].reshape(-1, block_length)
        is_varying = np.ptp(blocks, axis=1) > 0
        label = format_predictor(self.predictor)
        return [
            {
                "predictor": label,
                "mode": self.mode,
                "rate": self.rate,
                "start": (self.scored.start + i * block_length) / self.rate,
                "end": (self.scored.start + (i + 1) * block_length) / self.rate,
                "gain_db": gain_db if is_varying[i] else None,
                "active": bool(is_active[i]),
            }
            for i, gain_db in enumerate(ratio_to_db(signal_energies, error_energies).tolist())
        ]

    def __repr__(self) -> str:
        names = "mode", "rate", "measures", "n_parameters", "scored"
        values = {name: getattr(self, name) for name in names} | self._get_band_limits()
        return f"Evaluation({', '.join(f'{name}={value!r}' for name, value in values.items())})"

    def _repr_html_(self) -> str:
        row = {"predictor": format_predictor(self.predictor)} | self.summary()
        return format_record_table(row | self._get_band_limits())

    def _get_band_limits(self) -> dict[str, float]:
        """Return those of `input_rate` and `bandwidth_hz` that are set, by name."""
        values = {"input_rate": self.input_rate, "bandwidth_hz": self.bandwidth_hz}
        return {name: value for name, value in values.items() if value}
