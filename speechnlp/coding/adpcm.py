"""The backward-adaptive ADPCM loop, which is the same code in the encoder and the decoder.

For each sample it takes the prediction, codes the quantised prediction error, and updates the
predictor with the reconstructed sample. The decoder's output is the reconstructed sample after
the postfilter, the concealment fade and a gate that mutes idle-channel noise.
"""

from typing import NamedTuple

import numpy as np

from speechnlp.adaptive.running_normalisation import compute_decay_factor
from speechnlp.coding.distribution import (
    Mixture,
    code_integer,
    compute_rms_deviation,
    init_mixture,
    set_mixture_parameters,
)
from speechnlp.coding.error_statistics import (
    MIN_STEP,
    SILENCE_THRESHOLD,
    ErrorStatistics,
    clamp,
    init_error_statistics,
    update_statistics,
)
from speechnlp.coding.fixed_rate import (
    FixedRateState,
    code_fixed_rate_sample,
    init_fixed_rate_state,
)
from speechnlp.coding.range_coder import RangeCoder
from speechnlp.coding.shaping import (
    ShapingState,
    apply_postfilter,
    compute_noise_feedback,
    init_shaping_state,
    update_noise_feedback,
)
from speechnlp.coding.variable_rate import (
    VariableRateState,
    code_variable_rate_sample,
    init_variable_rate_state,
)
from speechnlp.jit.compiler import inlined_kernel, loop_kernel
from speechnlp.jit.records import Record
from speechnlp.jit.sample_loop import PredictorState, update_state
from speechnlp.predictors.streams import Stream
from speechnlp.util.checks import Array, InputError
from speechnlp.util.progress import track_progress

FIXED_RATE, VARIABLE_RATE, LOSSLESS = 0, 1, 2  # coding modes, as stored in the header
# Noise feedback and the dead zone may not raise the error above this fraction of the input's peak.
MAX_ERROR_TO_PEAK_RATIO = 0.8
FADE_OUT_MS, FADE_IN_MS = 40, 2  # time constants of the output gain in and after concealment
_CHUNK_LENGTH = 2**14  # samples per kernel call; progress is reported between calls


class CodecState(Record):
    """The codec's settings, and the scalars that differ between encoder and decoder."""

    mode: int
    shaping: bool
    grid_origin: float  # lossless samples are grid_origin + k·grid_spacing
    grid_spacing: float
    fade_out_decay: float
    fade_in_decay: float
    concealing: bool = False
    output_gain: float = 1.0  # decays during concealment
    input_peak: float = 0.0  # encoder only
    output_sample: float = 0.0


class LoopState(NamedTuple):
    """The complete state of an encoder or a decoder, apart from its predictor."""

    codec: CodecState
    stats: ErrorStatistics
    mixture: Mixture
    fixed_rate: FixedRateState
    variable_rate: VariableRateState
    shaping_filter: ShapingState


def init_loop_state(
    mode: int,
    bits_per_sample: float,
    shaping: bool,
    grid: tuple[float, float],
    rate: int,
    header_bytes: int,
) -> LoopState:
    """Return the initial state. `grid` is (origin, spacing) of the samples in lossless mode."""
    return LoopState(
        CodecState(
            mode=mode,
            shaping=shaping,
            grid_origin=grid[0],
            grid_spacing=grid[1],
            fade_out_decay=compute_decay_factor(FADE_OUT_MS, rate),
            fade_in_decay=compute_decay_factor(FADE_IN_MS, rate),
        ),
        init_error_statistics(rate),
        init_mixture(),
        init_fixed_rate_state(round(bits_per_sample) if mode == FIXED_RATE else 1, rate),
        init_variable_rate_state(bits_per_sample, shaping, rate, header_bytes),
        init_shaping_state(rate, bits_per_sample if mode == FIXED_RATE else None),
    )


def run_loop(
    loop: LoopState, coder: RangeCoder, stream: Stream, samples: Array, progress_label: str
) -> Array:
    """Encode or decode `samples`, and return the reconstructed samples that updated `stream`.

    `samples` is overwritten with the output samples. A decoder ignores its initial contents.
    """
    reconstructed = np.empty(len(samples))
    if stream.state is not None:
        for start in track_progress(range(0, len(samples), _CHUNK_LENGTH), progress_label):
            chunk = slice(start, start + _CHUNK_LENGTH)
            _run_compiled_loop(loop, coder, stream.state, samples[chunk], reconstructed[chunk])
        return reconstructed
    for t in track_progress(range(len(samples)), progress_label):
        prediction = stream.peek()
        if not np.isfinite(prediction):
            raise InputError(
                f"the prediction of sample {loop.stats.sample_count} is {prediction}, but must be"
                " finite"
            )
        reconstructed[t] = _code_sample(loop, coder, np.array([prediction]), samples[t])
        samples[t] = loop.codec.output_sample
        stream.update(reconstructed[t : t + 1])
    return reconstructed


@loop_kernel
def _run_compiled_loop(
    loop: LoopState, coder: RangeCoder, state: PredictorState, samples: Array, reconstructed: Array
) -> None:
    for t in range(len(samples)):
        reconstructed[t] = _code_sample(loop, coder, state.next_prediction, samples[t])
        samples[t] = loop.codec.output_sample
        update_state(state, reconstructed[t])


@loop_kernel
def _code_sample(
    loop: LoopState, coder: RangeCoder, next_prediction: Array, sample: float
) -> float:
    """Encode, decode or conceal one sample. Set `output_sample`, and return the reconstruction."""
    codec, stats = loop.codec, loop.stats
    stats.prediction = clamp(next_prediction[0], 1.0)
    min_scale = (codec.grid_spacing if codec.mode == LOSSLESS else MIN_STEP) / 32
    has_network = set_mixture_parameters(
        loop.mixture, next_prediction, (stats.fast_mean + stats.slow_mean) / 2, min_scale
    )
    if codec.concealing:
        reconstructed = clamp(stats.prediction, stats.peak)
        codec.output_gain *= codec.fade_out_decay
        codec.output_sample = codec.output_gain * reconstructed
    elif codec.mode == LOSSLESS:
        reconstructed = codec.output_sample = _code_lossless_sample(loop, coder, sample)
    else:
        reconstructed = _code_lossy_sample(loop, coder, sample, has_network)
    update_statistics(stats, reconstructed)
    return reconstructed


@inlined_kernel
def _code_lossy_sample(
    loop: LoopState, coder: RangeCoder, sample: float, has_network: bool
) -> float:
    """Apply noise feedback, the quantiser and the postfilter, and return the reconstruction."""
    codec, stats, decoding, feedback = loop.codec, loop.stats, coder.registers.decoding, 0.0
    codec.input_peak = max(codec.input_peak, abs(sample))
    max_error = MAX_ERROR_TO_PEAK_RATIO * codec.input_peak
    if codec.shaping and not decoding:
        max_feedback = max(max_error - abs(sample - stats.prediction), 0.0) / 2
        feedback = clamp(
            compute_noise_feedback(loop.shaping_filter, sample, stats.step), max_feedback
        )
    if codec.mode == FIXED_RATE:
        network_rms = compute_rms_deviation(loop.mixture, stats.prediction) if has_network else 0.0
        reconstructed = code_fixed_rate_sample(
            loop.fixed_rate, coder, stats, network_rms, sample + feedback
        )
    else:
        reconstructed = code_variable_rate_sample(
            loop.variable_rate, coder, stats, loop.mixture, sample, feedback, max_error
        )
    output = reconstructed = clamp(reconstructed, 1.0)
    if codec.shaping and decoding:
        change = apply_postfilter(loop.shaping_filter, reconstructed, stats.step) - reconstructed
        # Fade the postfilter out as the step nears the peak, to keep the error below the peak.
        output = clamp(reconstructed + change * max(1 - stats.step / stats.global_peak, 0.0), 1.0)
    elif codec.shaping:
        update_noise_feedback(loop.shaping_filter, reconstructed - sample, feedback, stats.step)
    codec.output_gain = 1 - codec.fade_in_decay * (1 - codec.output_gain)
    is_active = max(stats.peak, abs(reconstructed)) > SILENCE_THRESHOLD
    codec.output_sample = codec.output_gain * output if is_active else 0.0
    return reconstructed


@inlined_kernel
def _code_lossless_sample(loop: LoopState, coder: RangeCoder, sample: float) -> float:
    """Encode or decode the grid index of `sample` relative to that of the prediction."""
    origin, step = loop.codec.grid_origin, loop.codec.grid_spacing
    min_index, max_index = -int((1 + origin) / step + 1e-6), int((1 - origin) / step + 1e-6)
    predicted_index = min(
        max(int(np.rint((loop.stats.prediction - origin) / step)), min_index), max_index
    )
    input_residual = int(np.rint((sample - origin) / step)) - predicted_index
    centre = origin + predicted_index * step
    bounds = min_index - predicted_index, max_index - predicted_index
    residual = code_integer(coder, input_residual, loop.mixture, centre, step, bounds, (0.0, 1.0))
    return origin + (predicted_index + residual) * step
