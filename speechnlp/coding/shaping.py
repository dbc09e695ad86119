"""Noise shaping and adaptive postfiltering, both with filters of the form A(z/γ₁) / A(z/γ₂).

The encoder's noise feedback filter shapes the quantisation noise like the speech spectrum, which
masks it. The decoder's milder postfilter attenuates the spectral valleys, where noise is audible.
Each estimates A(z) from its past input by the autocorrelation method, so there is no side
information and no delay.
"""

from typing import NamedTuple

import numpy as np

from speechnlp.adaptive.running_normalisation import compute_decay_factor, get_samples_per_ms
from speechnlp.coding.error_statistics import clamp
from speechnlp.jit.compiler import compile_without_fastmath, inlined_kernel
from speechnlp.jit.records import Record
from speechnlp.lpc.solvers import solve_levinson
from speechnlp.util.checks import Array

# The analysis window is asymmetric, and emphasises the newest samples.
WINDOW_MS, WINDOW_RISE_FRACTION, HOP_MS = 14, 0.82, 2.5
MAX_ORDER = 32
WHITE_NOISE_CORRECTION = 4e-5  # relative increase of the autocorrelation at lag 0
PRE_EMPHASIS = 0.85  # μ in the filter 1 − μz⁻¹ before the encoder's analysis
ZERO_GAMMA, POLE_GAMMA = 0.3, 0.91  # γ₁ and γ₂ of the noise feedback filter
POSTFILTER_ZERO_GAMMA = 0.62  # γ₁ of the postfilter
POSTFILTER_STRENGTH = 0.12  # γ₂ − γ₁ of the postfilter at an SNR near 0 dB
POWER_MS = 10  # time constant of the postfilter's power estimates
# On band-limited input the feedback filter's power gain would be very large, and the loop would
# ring. So γ₂ − γ₁ is reduced by `GAMMA_BACKOFF` of itself until the gain is within the limit.
MAX_POWER_GAIN, GAMMA_BACKOFF, IMPULSE_RESPONSE_LENGTH = 20.0, 0.3, 32
MAX_ERROR_STEPS, MAX_FEEDBACK_STEPS = 3.0, 8.0  # in quantiser steps; prevent ringing on overload

_solve_levinson_portable = compile_without_fastmath(solve_levinson)


class ShapingScalars(Record):
    """The counters of the LPC analysis, and the power estimates that control the postfilter."""

    hop_length: int
    power_decay: float
    max_power_gain: float
    samples_until_analysis: int = 0
    newest_index: int = 0  # in `ring_buffer`
    last_sample: float = 0.0
    input_power: float = 1e-20
    output_power: float = 1e-20
    noise_to_signal_ratio: float = 0.0  # exponential mean of min(step² / input_power, 1)


class ShapingState(NamedTuple):
    """The state of an encoder's noise feedback filter or of a decoder's postfilter."""

    scalars: ShapingScalars
    window: Array
    ring_buffer: Array  # holds each sample twice, so that every frame is contiguous
    frame: Array  # windowed, and followed by `order` zeros
    autocorrelation: Array  # (order + 1, 1)
    lpc_coefficients: Array  # (order + 1, 1): A(z)
    scratch: Array  # (3, 1), for the Levinson-Durbin recursion
    taps: Array  # (2, order): numerator and denominator coefficients of z⁻¹ to z^−order
    delay_lines: Array  # (2, order): past inputs and past outputs, newest first
    impulse_response: Array  # (IMPULSE_RESPONSE_LENGTH,)


def init_shaping_state(rate: int, fixed_bits: float | None) -> ShapingState:
    """Return the initial state. `fixed_bits` is the bits per sample at a fixed rate, else None."""
    max_power_gain = MAX_POWER_GAIN
    if fixed_bits:  # noise feedback overloads a coarse quantiser, especially on oversampled speech
        max_power_gain = min(4 ** ((fixed_bits - 1) * min(16000 / rate, 1) ** 2), MAX_POWER_GAIN)
    samples_per_ms, order = get_samples_per_ms(rate), min(8 + rate // 2000, MAX_ORDER)
    window_length = round(WINDOW_MS * samples_per_ms)
    rise_length = round(WINDOW_RISE_FRACTION * window_length)
    rise_phase, fall_phase = (
        np.pi / 2 * (np.arange(n) + 0.5) / n for n in (rise_length, window_length - rise_length)
    )
    window = np.concatenate([np.sin(rise_phase) ** 2, np.cos(fall_phase)])
    return ShapingState(
        scalars=ShapingScalars(
            hop_length=round(HOP_MS * samples_per_ms),
            power_decay=compute_decay_factor(POWER_MS, rate),
            max_power_gain=max_power_gain,
        ),
        window=np.rint(window * 2**24) / 2**24,  # the last bits of sin and cos differ by library
        ring_buffer=np.zeros(2 * window_length),
        frame=np.zeros(window_length + order),
        autocorrelation=np.zeros((order + 1, 1)),
        lpc_coefficients=np.zeros((order + 1, 1)),
        scratch=np.zeros((3, 1)),
        taps=np.zeros((2, order)),
        delay_lines=np.zeros((2, order)),
        impulse_response=np.zeros(IMPULSE_RESPONSE_LENGTH),
    )


@inlined_kernel
def compute_noise_feedback(state: ShapingState, sample: float, step: float) -> float:
    """Adapt the encoder's filter to `sample`, and return the term to add before quantising it."""
    if _update_lpc(state, sample - PRE_EMPHASIS * state.scalars.last_sample):
        gamma_difference = POLE_GAMMA - ZERO_GAMMA
        _set_taps(state, ZERO_GAMMA, POLE_GAMMA)
        while _compute_power_gain(state) > state.scalars.max_power_gain:
            gamma_difference *= 1 - GAMMA_BACKOFF
            _set_taps(state, POLE_GAMMA - gamma_difference, POLE_GAMMA)
    state.scalars.last_sample = sample
    return clamp(_compute_zero_input_response(state), MAX_FEEDBACK_STEPS * step)


@inlined_kernel
def update_noise_feedback(state: ShapingState, noise: float, feedback: float, step: float) -> None:
    """Advance the encoder's filter. `noise` is the reconstructed sample minus the input sample."""
    quantisation_error = clamp(noise - feedback, MAX_ERROR_STEPS * step)
    _shift_delay_lines(state, quantisation_error, quantisation_error + feedback)


@inlined_kernel
def apply_postfilter(state: ShapingState, sample: float, step: float) -> float:
    """Return the postfiltered `sample`, with gain control that preserves the power.

    γ₂ − γ₁ = POSTFILTER_STRENGTH · noise_to_signal_ratio^¼, so the effect vanishes at a high SNR.
    """
    scalars, decay = state.scalars, state.scalars.power_decay
    if _update_lpc(state, sample):
        strength = POSTFILTER_STRENGTH * np.sqrt(np.sqrt(scalars.noise_to_signal_ratio))
        _set_taps(state, POSTFILTER_ZERO_GAMMA, POSTFILTER_ZERO_GAMMA + strength)
    filtered = sample + _compute_zero_input_response(state)
    _shift_delay_lines(state, sample, filtered)
    scalars.input_power = decay * scalars.input_power + (1 - decay) * sample * sample + 1e-22
    scalars.output_power = decay * scalars.output_power + (1 - decay) * filtered * filtered + 1e-22
    ratio = min(step * step / scalars.input_power, 1.0)
    scalars.noise_to_signal_ratio = decay * scalars.noise_to_signal_ratio + (1 - decay) * ratio
    return filtered * np.sqrt(scalars.input_power / scalars.output_power)


@inlined_kernel
def _update_lpc(state: ShapingState, sample: float) -> bool:
    """Buffer `sample` and re-estimate A(z) once per hop. Return whether A(z) was re-estimated."""
    scalars, frame, r, length = state.scalars, state.frame, state.autocorrelation, len(state.window)
    scalars.newest_index = (scalars.newest_index + 1) % length
    state.ring_buffer[scalars.newest_index] = sample
    state.ring_buffer[scalars.newest_index + length] = sample
    scalars.samples_until_analysis -= 1
    if scalars.samples_until_analysis > 0:
        return False
    scalars.samples_until_analysis = scalars.hop_length
    for t in range(length):
        frame[t] = state.window[t] * state.ring_buffer[scalars.newest_index + 1 + t]
    for lag in range(len(r)):
        total = 0.0
        for t in range(length):
            total += frame[t] * frame[np.uintp(t + lag)]
        r[lag, 0] = total
    r[0, 0] = r[0, 0] * (1 + WHITE_NOISE_CORRECTION) + 1e-30
    _solve_levinson_portable(r, state.lpc_coefficients, state.scratch[2], state.scratch)
    return True


@inlined_kernel
def _set_taps(state: ShapingState, zero_gamma: float, pole_gamma: float) -> None:
    """Set the filter to A(z/zero_gamma) / A(z/pole_gamma) by bandwidth expansion, aₖ·γᵏ."""
    zero_factor = pole_factor = 1.0
    for k in range(state.taps.shape[1]):
        zero_factor, pole_factor = zero_factor * zero_gamma, pole_factor * pole_gamma
        state.taps[0, k] = state.lpc_coefficients[k + 1, 0] * zero_factor
        state.taps[1, k] = state.lpc_coefficients[k + 1, 0] * pole_factor


@inlined_kernel
def _compute_power_gain(state: ShapingState) -> float:
    """Return the energy of the filter's truncated impulse response."""
    response, order, energy = state.impulse_response, state.taps.shape[1], 1.0
    response[0] = 1.0
    for t in range(1, IMPULSE_RESPONSE_LENGTH):
        value = state.taps[0, t - 1] if t <= order else 0.0
        for k in range(min(t, order)):
            value -= state.taps[1, k] * response[np.uintp(t - 1 - k)]
        response[t] = value
        energy += value * value
    return energy


@inlined_kernel
def _compute_zero_input_response(state: ShapingState) -> float:
    """Return the filter's next output for an input of 0."""
    total = 1e-30  # avoids subnormals in silence
    for k in range(state.taps.shape[1]):
        total += (
            state.taps[0, k] * state.delay_lines[0, k] - state.taps[1, k] * state.delay_lines[1, k]
        )
    return total


@inlined_kernel
def _shift_delay_lines(state: ShapingState, input_sample: float, output_sample: float) -> None:
    delay_lines = state.delay_lines
    for k in range(delay_lines.shape[1]):
        delay_lines[0, k], input_sample = input_sample, delay_lines[0, k]
        delay_lines[1, k], output_sample = output_sample, delay_lines[1, k]
