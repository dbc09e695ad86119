"""The compiled inner loops of `GaussianNetwork`. They do not check bounds."""

import numpy as np

from speechnlp.jit.compiler import ir_inlined_kernel, kernel
from speechnlp.util.checks import Array

BLOCK_SIZE = 256  # samples evaluated together; a block fits in the CPU cache


@ir_inlined_kernel
def approximate_exp_negative(distance: float) -> float:
    """Return exp(−distance) to an absolute error of 1e-13, in a form that vectorises.

    Scaling and squaring: the degree-7 Taylor polynomial of exp(−distance/64), to the power 64.
    """
    x = distance * (-1 / 64)
    xx = x * x
    high_terms = (1 / 24 + x * (1 / 120)) + xx * (1 / 720 + x * (1 / 5040))
    y = (1 + x) + xx * ((1 / 2 + x * (1 / 6)) + xx * high_terms)
    y *= y
    y *= y
    y *= y
    y *= y
    y *= y
    y *= y
    return y if distance < 40 else 0.0


@kernel
def accumulate_activations(
    X_T: Array, centers: Array, inverse_widths: Array, weights: Array, distances: Array, out: Array
) -> None:
    """Add Σ_k weights[k]·φ_k to out[0]; if `weights` is empty, add φ_k to out[k] instead.

    `distances` is a workspace of shape (n_samples,). It must be zero on entry, and is zero on exit.
    """
    n_inputs = len(X_T)
    active_inputs = np.empty(n_inputs + 2, np.uint64)
    scale, shift = np.empty(n_inputs + 2), np.empty(n_inputs + 2)
    for k in range(len(centers)):
        n_active = 0
        for i in range(n_inputs):
            active_inputs[n_active], scale[n_active] = i, inverse_widths[k, i]
            shift[n_active] = inverse_widths[k, i] * centers[k, i]
            n_active += inverse_widths[k, i] != 0
        # The loop over inputs is unrolled by three, so pad the list with entries that add zero.
        for padding in range(n_active, n_active + 2):
            active_inputs[padding], scale[padding], shift[padding] = 0, 0.0, 0.0
        for i in range(0, n_active, 3):
            a, scale_a, shift_a = active_inputs[i], scale[i], shift[i]
            b, scale_b, shift_b = active_inputs[i + 1], scale[i + 1], shift[i + 1]
            c, scale_c, shift_c = active_inputs[i + 2], scale[i + 2], shift[i + 2]
            for t in range(len(distances)):
                u = X_T[a, t] * scale_a - shift_a
                v = X_T[b, t] * scale_b - shift_b
                w = X_T[c, t] * scale_c - shift_c
                distances[t] += u * u + v * v + w * w
        row, weight = (0, weights[k]) if len(weights) else (k, 1.0)
        for t in range(len(distances)):
            out[row, t] += weight * approximate_exp_negative(distances[t])
            distances[t] = 0.0


@kernel
def add_unit_outputs(
    X: Array,
    centers: Array,
    inverse_widths: Array,
    weights: Array,
    workspace: Array,
    outputs: Array,
) -> None:
    """Add Σ_k weights[j, k]·φ_k(X[t]) to outputs[t, j], one transposed block of `X` at a time.

    `workspace` is zero on entry, with shape (n_inputs + 2, min(BLOCK_SIZE, n_samples)).
    """
    block_T, distances, weighted_sum = workspace[:-2], workspace[-2], workspace[-1:]
    for start in range(0, len(X), BLOCK_SIZE):
        block, output_block = X[start : start + BLOCK_SIZE], outputs[start : start + BLOCK_SIZE]
        for i in range(len(block_T)):
            for t in range(len(block)):
                block_T[i, t] = block[t, i]
        for j in range(len(weights)):
            for t in range(len(distances)):
                weighted_sum[0, t] = 0.0
            accumulate_activations(
                block_T, centers, inverse_widths, weights[j], distances, weighted_sum
            )
            for t in range(len(block)):
                output_block[t, j] += weighted_sum[0, t]


@kernel
def fill_jacobian(
    X_T: Array,
    centers: Array,
    inverse_widths: Array,
    phi: Array,
    unit_indices: np.ndarray,
    input_indices: np.ndarray,
    width_rows: np.ndarray,
    jacobian: Array,
) -> None:
    """Fill the zeroed `jacobian` for every active (unit, input) pair.

    With z = (x − c)/σ, row `pair` is σ·∂φ/∂c = 2zφ, and row `width_rows[pair]` accumulates
    ∂φ/∂ln(1/σ) = −2z²φ.
    """
    for pair in range(len(unit_indices)):
        k, i = unit_indices[pair], input_indices[pair]
        center, inverse_width = centers[k, i], inverse_widths[k, i]
        center_row, width_row = jacobian[pair], jacobian[width_rows[pair]]
        for t in range(len(center_row)):
            z = (X_T[i, t] - center) * inverse_width
            derivative = 2 * z * phi[k, t]
            center_row[t] = derivative
            width_row[t] -= derivative * z


@kernel
def iterate_network(
    centers: Array,
    inverse_widths: Array,
    weights: Array,
    linear: Array,
    bias: float,
    delays: np.ndarray,
    max_delay: int,
    distances: Array,
    signal: Array,
) -> None:
    """Compute signal[t] += ŷ(signal[t − delays]) recursively, from t = `max_delay`.

    The recursion is serial in t, so the loops vectorise over units: `centers` and `inverse_widths`
    are (n_inputs, n_units), and the workspace `distances` is (n_units,).
    """
    for t in range(max_delay, len(signal)):
        output = bias
        for k in range(len(weights)):
            distances[k] = 0.0
        for i in range(len(delays)):
            x = signal[t - delays[i]]
            output += linear[i] * x
            for k in range(len(weights)):
                z = (x - centers[i, k]) * inverse_widths[i, k]
                distances[k] += z * z
        for k in range(len(weights)):
            output += weights[k] * approximate_exp_negative(distances[k])
        signal[t] += output
