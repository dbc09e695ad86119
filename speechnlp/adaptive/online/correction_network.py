"""A pretrained RBF network that predicts the combiner's error and the distribution of that error.

A unit is a Gaussian of one learned projection, which gates a local linear model:

    unit(x) = exp(−(a·x + b)²) · (c·x + d)

The first layer reads the features. Each later layer reads the hidden state, which is the sum of
the preceding layers' outputs. The output layer is linear in the features and the hidden state.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from speechnlp.adaptive.online.kernel_regression import approximate_exp_negative
from speechnlp.jit.compiler import inlined_kernel, make_aligned_zeros
from speechnlp.jit.simd import (
    LANES,
    Float16Bits,
    Float32Array,
    Lanes,
    add_product,
    broadcast,
    clear,
    load,
    make_aligned_float32,
    round_mantissa,
    store,
)
from speechnlp.util.checks import InputError

GROUP_SIZE = 4 * LANES  # units that are evaluated together
N_COMPONENTS = 3
# Start indices of the outputs: the correction of the prediction, then the parameters of a logistic
# mixture for the error. Corrections, means and scales are in standard deviations of the error.
CORRECTION, LOGITS, MEANS, LOG_SCALES = 0, 1, 1 + N_COMPONENTS, 1 + 2 * N_COMPONENTS
N_OUTPUTS = 1 + 3 * N_COMPONENTS
LINEAR_CORRECTION = N_OUTPUTS  # the output of the linear ablation, computed in a spare lane
LOG_SCALE_LIMIT = 5.0  # both training and the codec clamp the log-scales to ± this value

Group = tuple[Lanes, Lanes, Lanes, Lanes]  # GROUP_SIZE values

WEIGHT_NAMES = ("first", "later", "output", "control")
Weights = Mapping[str, np.ndarray]
"""`first` (features + 1, 2·units), `later` (layers, units + 1, 2·units), `output`
(features + units + 1, N_OUTPUTS) and, for the linear ablation, `control` (features + 1,).
In a layer, the columns of the projections precede those of the linear models. Biases come last."""


class NetworkState(NamedTuple):
    """The weights, in the order in which the kernel reads them, and the activations.

    float16 weights halve the memory traffic, and let `add_product` use a fused multiply-add.
    """

    first_weights: Float16Bits  # (groups, features + 1, 2 · GROUP_SIZE)
    later_weights: Float16Bits  # (layers, groups, units + 1, 2 · GROUP_SIZE)
    output_weights: Float16Bits  # (features + units + 1, LANES)
    inputs: Float32Array  # (features + units,): the features and `hidden`, after `round_mantissa`
    hidden: Float32Array  # (units,)
    outputs: Float32Array  # (LANES,)

    def count_parameters(self) -> int:
        """Count the nonzero weights, excluding those of the linear ablation."""
        arrays = self.first_weights, self.later_weights, self.output_weights[:, :N_OUTPUTS]
        return sum(int(np.count_nonzero(array.view(np.float16))) for array in arrays)


def init_network_state(weights: Weights | None, n_features: int) -> NetworkState:
    """Validate and pack `weights`; the kernel checks no bounds. None gives an empty network."""
    if weights is None:
        first, later, output = (np.zeros([0] * ndim, np.uint16) for ndim in (3, 4, 2))
        return NetworkState(first, later, output, *(make_aligned_float32(0) for _ in range(3)))
    first, later, output, linear = (np.asarray(weights[name]) for name in WEIGHT_NAMES)
    n_units = first.shape[-1] // 2
    if n_units % GROUP_SIZE:
        raise InputError(
            f"stage_first must have a multiple of {2 * GROUP_SIZE} columns, not {first.shape[-1]}"
        )
    expected_shapes = (
        (n_features + 1, 2 * n_units),
        (*later.shape[:1], n_units + 1, 2 * n_units),
        (n_features + n_units + 1, N_OUTPUTS),
        (n_features + 1,),
    )
    for name, expected_shape in zip(WEIGHT_NAMES, expected_shapes, strict=True):
        array = weights[name]
        if array.shape != expected_shape:
            raise InputError(
                f"stage_{name} must have shape {expected_shape} for {n_features} features and"
                f" {n_units} units, not {array.shape}"
            )
        with np.errstate(over="ignore"):
            if not np.array_equal(array.astype(np.float16), array):
                raise InputError(
                    f"stage_{name} must be exactly representable in float16, but its"
                    f" {array.dtype} values are not"
                )

    def group_units(layers: np.ndarray) -> np.ndarray:
        """Reshape (..., inputs, 2·units) to (..., groups, inputs, 2·GROUP_SIZE)."""
        n_groups = n_units // GROUP_SIZE
        split = layers.reshape(*layers.shape[:-1], 2, n_groups, GROUP_SIZE)
        shape = *layers.shape[:-2], n_groups, layers.shape[-2], 2 * GROUP_SIZE
        return np.moveaxis(split, -2, -4).reshape(shape)

    output = np.pad(output, ((0, 0), (0, LANES - N_OUTPUTS)))
    output[:n_features, LINEAR_CORRECTION], output[-1, LINEAR_CORRECTION] = linear[:-1], linear[-1]
    first, later, output = map(_to_float16_bits, (group_units(first), group_units(later), output))
    sizes = n_features + n_units, n_units, LANES
    return NetworkState(first, later, output, *map(make_aligned_float32, sizes))


def _to_float16_bits(weights: np.ndarray) -> Float16Bits:
    aligned = make_aligned_zeros(*weights.shape, dtype=np.float16)
    aligned[...] = weights
    return aligned.view(np.uint16)


@inlined_kernel
def evaluate_network(state: NetworkState, features: Float32Array) -> None:
    """Run the forward pass on `features`, and write the result to `state.outputs`."""
    first_weights, later_weights, output_weights, inputs, hidden, outputs = state
    n_features = len(features)
    _store_rounded(features, inputs, 0)
    clear(hidden)
    for layer in range(1 + len(later_weights)):
        if layer == 0:
            weights, layer_inputs = first_weights, inputs[:n_features]
        else:
            weights, layer_inputs = later_weights[layer - 1], inputs[n_features:]
        _add_layer(weights, layer_inputs, hidden)
        _store_rounded(hidden, inputs, n_features)
    linear = _compute_weighted_sum(output_weights, inputs, 0, n_features)
    linear += _compute_weighted_sum(output_weights, inputs, n_features, len(inputs))
    store(outputs, 0, linear + load(output_weights, output_weights.size - LANES))


@inlined_kernel
def _store_rounded(values: Float32Array, inputs: Float32Array, offset: int) -> None:
    """Copy `values` to `inputs[offset:]`, rounded so that products with float16 are exact."""
    for start in range(0, len(values), LANES):
        store(inputs, offset + start, round_mantissa(load(values, start)))


@inlined_kernel
def _add_layer(weights: Float16Bits, inputs: Float32Array, hidden: Float32Array) -> None:
    """hidden += exp(−(a·x + b)²) · (c·x + d) for each unit, where x is `inputs`."""
    stride = 2 * GROUP_SIZE
    for group in range(len(weights)):
        start = group * weights.shape[1] * stride
        # Eight independent accumulators hide the latency. As tuples, they stay in registers.
        projections = _load_group(weights, start + len(inputs) * stride)
        models = _load_group(weights, start + len(inputs) * stride + GROUP_SIZE)
        for i in range(len(inputs)):
            projections = _accumulate_group(projections, inputs[i], weights, start + i * stride)
            models = _accumulate_group(models, inputs[i], weights, start + i * stride + GROUP_SIZE)
        for k in range(4):
            offset = group * GROUP_SIZE + k * LANES
            gate = approximate_exp_negative(projections[k] * projections[k])
            store(hidden, offset, load(hidden, offset) + gate * models[k])


@inlined_kernel
def _compute_weighted_sum(
    weights: Float16Bits, inputs: Float32Array, start: int, stop: int
) -> Lanes:
    """Return Σ inputs[i] · weights[i] for `start` ≤ i < `stop`, with four accumulators."""
    a = b = c = d = broadcast(0)
    for i in range(start, stop, 4):
        a = add_product(a, inputs[i], weights, i * LANES)
        b = add_product(b, inputs[i + 1], weights, (i + 1) * LANES)
        c = add_product(c, inputs[i + 2], weights, (i + 2) * LANES)
        d = add_product(d, inputs[i + 3], weights, (i + 3) * LANES)
    return (a + b) + (c + d)


@inlined_kernel
def _load_group(weights: Float16Bits, offset: int) -> Group:
    a, b = load(weights, offset), load(weights, offset + LANES)
    return a, b, load(weights, offset + 2 * LANES), load(weights, offset + 3 * LANES)


@inlined_kernel
def _accumulate_group(sums: Group, factor: float, weights: Float16Bits, offset: int) -> Group:
    """Return `sums` + `factor` · the group of `weights` that starts at `offset`."""
    return (
        add_product(sums[0], factor, weights, offset),
        add_product(sums[1], factor, weights, offset + LANES),
        add_product(sums[2], factor, weights, offset + 2 * LANES),
        add_product(sums[3], factor, weights, offset + 3 * LANES),
    )
