"""An RBF network of axis-aligned Gaussian units, with a linear term and a bias.

    φ_k(x) = exp(−Σ_i (x_i − c_ki)² / σ_ki²)
    ŷ(x)   = Σ_k w_k · φ_k(x) + x · linear + bias

Widths are stored as their inverses 1/σ. A zero marks an absent parameter, which is not counted: an
input that a unit ignores, or a missing linear term or bias.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.jit.compiler import make_aligned_zeros
from speechnlp.rbf import kernels
from speechnlp.util.checks import Array, InputError


@dataclass(frozen=True, eq=False)
class GaussianNetwork:
    """An immutable network. The field names are also the keys of a saved model.

    Shapes are validated on construction, because the compiled kernels do not check bounds.
    """

    centers: Array  # c: (n_units, n_inputs)
    sharpness: Array  # inverse widths 1/σ: (n_units, n_inputs)
    weights: Array  # w: (n_units, n_outputs)
    linear: Array  # (n_inputs, n_outputs)
    bias: Array  # (n_outputs,)
    tied: bool  # True: isotropic units of one width (LowD). False: one width per active input.

    def __post_init__(self) -> None:
        if np.ndim(self.centers) != 2 or np.ndim(self.bias) != 1:
            raise InputError(
                "centers must be 2-D and bias 1-D; "
                f"got shapes {np.shape(self.centers)} and {np.shape(self.bias)}"
            )
        n_units, n_inputs = self.centers.shape
        n_outputs = len(self.bias)
        expected_shapes = {
            "centers": (n_units, n_inputs),
            "sharpness": (n_units, n_inputs),
            "weights": (n_units, n_outputs),
            "linear": (n_inputs, n_outputs),
            "bias": (n_outputs,),
        }
        for name, expected_shape in expected_shapes.items():
            array = np.ascontiguousarray(getattr(self, name), dtype=np.float64)
            if array.shape != expected_shape:
                raise InputError(f"{name} must have shape {expected_shape}; got {array.shape}")
            object.__setattr__(self, name, array)

    @classmethod
    def from_units(
        cls, centers: Array, inverse_widths: Array, n_outputs: int, *, isotropic: bool
    ) -> Self:
        """Return a network of these units with zero weights, and no linear term or bias."""
        n_units, n_inputs = centers.shape
        weights, linear = np.zeros((n_units, n_outputs)), np.zeros((n_inputs, n_outputs))
        return cls(centers, inverse_widths, weights, linear, np.zeros(n_outputs), isotropic)

    @classmethod
    def make_empty(cls, n_inputs: int, n_outputs: int, *, isotropic: bool) -> Self:
        """Return a network with no units, linear term or bias."""
        shape = (0, n_inputs)
        return cls.from_units(np.zeros(shape), np.zeros(shape), n_outputs, isotropic=isotropic)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, ArrayLike]) -> Self:
        """Rebuild a network from the result of `to_arrays`. Other keys are ignored."""
        values: dict[str, Any] = {
            field.name: np.array(arrays[field.name], float) for field in fields(cls)
        }
        for name, array in values.items():
            if not np.isfinite(array).all():
                raise InputError(f"{name} must be finite; got NaN or an infinite value")
        values["tied"] = bool(values["tied"])
        return cls(**values)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return a copy of every field as an array, keyed by the field's name."""
        return {field.name: np.array(getattr(self, field.name)) for field in fields(self)}

    @property
    def n_units(self) -> int:
        return len(self.centers)

    @property
    def input_mask(self) -> np.ndarray:
        """True where an input is active in a unit: (n_units, n_inputs)."""
        return self.sharpness != 0

    @property
    def parameters_per_unit(self) -> np.ndarray:
        """The number of centre coordinates, widths and weights of every unit: (n_units,)."""
        dimensions = self.input_mask.sum(axis=1)
        return dimensions + (1 if self.tied else dimensions) + len(self.bias)

    @property
    def n_parameters(self) -> int:
        """The total parameter count, including the linear term and bias where present."""
        has_bias = self.bias.any() or self.linear.any() or not self.n_units
        n_affine = np.count_nonzero(self.linear) + has_bias * len(self.bias)
        return int(self.parameters_per_unit.sum() + n_affine)

    def take(self, indices: np.ndarray) -> Self:
        """Return the network with only the units in `indices`, an index array or a mask."""
        unit_arrays = {
            name: getattr(self, name)[indices] for name in ("centers", "sharpness", "weights")
        }
        return replace(self, **unit_arrays)

    def remove_unit(self, index: int) -> Self:
        """Return the network without the unit at `index`."""
        return self.take(np.arange(self.n_units) != index)

    def truncate_units(self, max_parameters: int) -> Self:
        """Return the network with the longest prefix of units that fits in `max_parameters`."""
        return self.take(np.cumsum(self.parameters_per_unit) <= max_parameters)

    def append_units(self, other: Self) -> Self:
        """Return the network with the units of `other` added, but not its linear term or bias."""
        return replace(
            self,
            centers=np.concatenate([self.centers, other.centers]),
            sharpness=np.concatenate([self.sharpness, other.sharpness]),
            weights=np.concatenate([self.weights, other.weights]),
        )

    def predict(self, X: ArrayLike) -> Array:
        """Return ŷ, of shape (n_samples, n_outputs), for `X` of shape (n_samples, n_inputs)."""
        X = np.ascontiguousarray(X, dtype=np.float64)
        if X.ndim != 2 or X.shape[1] != len(self.linear):
            raise InputError(f"X must have shape (n_samples, {len(self.linear)}); got {X.shape}")
        outputs = X @ self.linear + self.bias
        workspace = make_aligned_zeros(len(self.linear) + 2, min(kernels.BLOCK_SIZE, len(X)))
        kernels.add_unit_outputs(
            _as_read_only(X), *self._get_unit_views(), self.weights.T.copy(), workspace, outputs
        )
        return outputs

    def compute_activations(self, X_T: Array) -> Array:
        """Return φ, of shape (n_units, n_samples), for `X_T` of shape (n_inputs, n_samples)."""
        phi, distances = np.zeros((self.n_units, X_T.shape[1])), np.zeros(X_T.shape[1])
        kernels.accumulate_activations(
            self._validate_inputs(X_T), *self._get_unit_views(), np.zeros(0), distances, phi
        )
        return phi

    def compute_jacobian(self, X_T: Array, phi: Array) -> tuple[Array, np.ndarray]:
        """Differentiate the activations `phi` with respect to the nonlinear parameters.

        Returns the Jacobian, (n_nonlinear_parameters, n_samples), and the unit index of every row.
        The rows are σ·∂φ/∂c for all centre coordinates, followed by ∂φ/∂ln(1/σ) for all widths.
        `apply_step` uses the same parametrisation.
        """
        unit_indices, input_indices = (
            np.ascontiguousarray(indices) for indices in np.nonzero(self.input_mask)
        )
        n_centers = len(unit_indices)
        width_units = np.arange(self.n_units) if self.tied else unit_indices
        parameter_units = np.concatenate([unit_indices, width_units])
        width_rows = n_centers + (unit_indices if self.tied else np.arange(n_centers))
        expected_shape = (self.n_units, X_T.shape[1])
        if phi.shape != expected_shape:
            raise InputError(f"phi must have shape {expected_shape}; got {phi.shape}")
        jacobian = np.zeros((len(parameter_units), X_T.shape[1]))
        index_arrays = unit_indices, input_indices, width_rows
        kernels.fill_jacobian(
            self._validate_inputs(X_T), *self._get_unit_views(), phi, *index_arrays, jacobian
        )
        return jacobian, parameter_units

    def apply_step(self, step: Array) -> Self:
        """Return the network after `step`, which has one element per row of `compute_jacobian`."""
        mask = self.input_mask
        center_steps, width_steps = np.split(step, [mask.sum()])
        centers, inverse_widths = self.centers.copy(), self.sharpness.copy()
        centers[mask] += center_steps / inverse_widths[mask]
        inverse_widths[mask] *= np.exp(
            width_steps[np.nonzero(mask)[0]] if self.tied else width_steps
        )
        return replace(self, centers=centers, sharpness=inverse_widths)

    def run_in_place(self, signal: Array, delays: np.ndarray) -> None:
        """Free run of the first output: signal[t] += ŷ(signal[t − delays]) for t ≥ max(delays).

        On entry, `signal` holds max(delays) seed samples followed by the excitation.
        """
        if len(delays) != len(self.linear) or min(delays) < 1:
            raise InputError(
                f"delays must be {len(self.linear)} positive integers; "
                f"got {np.asarray(delays).tolist()}"
            )
        views = (self.centers.T, self.sharpness.T, self.weights[:, 0], self.linear[:, 0])
        parameters = [view.copy() for view in views]
        delays = np.array(delays, dtype=np.int64)
        kernels.iterate_network(
            *parameters, self.bias[0], delays, delays.max(), np.empty(self.n_units), signal
        )

    def _get_unit_views(self) -> tuple[Array, Array]:
        """Return read-only views of the centres and inverse widths."""
        return _as_read_only(self.centers), _as_read_only(self.sharpness)

    def _validate_inputs(self, X_T: Array) -> Array:
        """Check the input count, and return `X_T` as a writable, C-contiguous float64 array."""
        if len(X_T) != len(self.linear):
            raise InputError(
                f"X_T must have shape ({len(self.linear)}, n_samples); got {X_T.shape}"
            )
        return np.require(X_T, np.float64, ["C", "W"])


def _as_read_only(array: Array) -> Array:
    """Return a read-only view, so that numba compiles one signature for all callers."""
    view = array.view()
    view.flags.writeable = False
    return view
