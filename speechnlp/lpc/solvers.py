"""Solvers for A(z): the Levinson-Durbin recursion, Burg's method and the covariance method.

`solve_burg` and `solve_covariance` fit one filter to one or more segments of a buffer. Segment i
occupies bounds[i]:bounds[i + 1] and begins with `order` zeros. Both write to `a`, which must be
[1, 0, …] on entry, and return the residual energy. If a lower order already predicts to within
rounding error, the remaining coefficients are zero.
"""

import numpy as np

from speechnlp.jit.compiler import kernel
from speechnlp.lpc.correlation import correlate
from speechnlp.util.checks import Array

ROUNDING_FLOOR = 1e-13  # relative to the signal's energy


@kernel
def solve_levinson(r: Array, a: Array, energies: Array, scratch: Array) -> None:
    """Run the Levinson-Durbin recursion on the first n = len(energies) columns of `r`.

    Each column holds an autocorrelation at lags 0 to `order`. Its A(z) is written to the same
    column of `a`, and its residual energy to `energies`. `scratch` has shape (2, n). The recursion
    is sequential in the order, so the loops vectorise across columns.
    """
    n = len(energies)
    for j in range(n):
        energies[j], a[0, j], scratch[1, j] = r[0, j], 1.0, ROUNDING_FLOOR * r[0, j]
    for m in range(1, len(r)):
        for j in range(n):
            scratch[0, j] = r[m, j]
        for i in range(1, m):
            for j in range(n):
                scratch[0, j] += a[i, j] * r[m - i, j]
        for j in range(n):
            reflection = -scratch[0, j] / energies[j]
            is_valid = (energies[j] > scratch[1, j]) & (abs(reflection) < 1.0)
            scratch[1, j] = scratch[1, j] if is_valid else np.inf  # skips all higher orders
            a[m, j] = reflection = reflection if is_valid else 0.0
            energies[j] *= 1.0 - reflection * reflection
        for i in range(1, m // 2 + 1):
            for j in range(n):
                scratch[0, j] = a[i, j] + a[m, j] * a[m - i, j]
            if 2 * i < m:
                for j in range(n):
                    a[m - i, j] += a[m, j] * a[i, j]
            for j in range(n):
                a[i, j] = scratch[0, j]


@kernel
def solve_burg(forward: Array, bounds: np.ndarray, a: Array, backward: Array) -> float:
    """Fit `a` by Burg's method: kₘ = −2·Σ f·b / Σ (f² + b²) over the forward and backward errors.

    `forward` is the buffer, and is overwritten. `backward` is scratch of the same size.
    """
    order = len(a) - 1
    residual_energy = 0.0
    for t in range(len(forward)):
        backward[t] = forward[t]
        residual_energy += forward[t] * forward[t]
    floor = ROUNDING_FLOOR * residual_energy
    for m in range(1, order + 1):
        numerator = denominator = 0.0
        for segment in range(len(bounds) - 1):
            for t in range(np.uintp(bounds[segment] + order + m), np.uintp(bounds[segment + 1])):
                f, b = forward[t], backward[t - np.uintp(m)]
                numerator += f * b
                denominator += f * f + b * b
        if denominator <= floor:
            break
        reflection = min(max(-2.0 * numerator / denominator, -1.0 + 1e-12), 1.0 - 1e-12)
        for t in range(np.uintp(m), np.uintp(len(forward))):
            f, b = forward[t], backward[t - np.uintp(m)]
            forward[t], backward[t - np.uintp(m)] = f + reflection * b, b + reflection * f
        for i in range(1, m // 2 + 1):
            a[i], a[m - i] = a[i] + reflection * a[m - i], a[m - i] + reflection * a[i]
        a[m] = reflection
        residual_energy *= 1.0 - reflection * reflection
    return residual_energy


@kernel
def solve_covariance(buffer: Array, bounds: np.ndarray, a: Array, phi: Array) -> float:
    """Fit `a` by least squares over the samples that have `order` predecessors in their segment.

    `phi` (order + 1, order + 1) is scratch for the matrix φ[i, j] = Σ x[t − i]·x[t − j].
    """
    order = len(a) - 1
    phi[0, :] = 0.0
    for segment in range(len(bounds) - 1):
        correlate(buffer, bounds[segment] + 2 * order, bounds[segment + 1], phi[0])
    # φ[i, j] is φ[i − 1, j − 1] with the summation range shifted by one sample.
    for i in range(1, order + 1):
        for j in range(i, order + 1):
            total = phi[i - 1, np.uintp(j - 1)]
            for segment in range(len(bounds) - 1):
                start, stop = bounds[segment] + 2 * order, bounds[segment + 1]
                total += buffer[np.uintp(start - i)] * buffer[np.uintp(start - j)]
                total -= buffer[np.uintp(stop - i)] * buffer[np.uintp(stop - j)]
            phi[i, np.uintp(j)] = total
    return solve_normal_equations(phi, a)


@kernel
def solve_normal_equations(phi: Array, a: Array) -> float:
    """Minimise aᵀ·phi·a subject to a[0] = 1, and return the minimum.

    Gaussian elimination overwrites the upper triangle of `phi`. A regressor that depends linearly
    on the earlier ones is skipped, so its coefficient stays zero.
    """
    size, max_diagonal = len(a), 0.0
    for i in range(size):
        max_diagonal = max(max_diagonal, phi[i, i])
    residual_energy, floor = phi[0, 0], ROUNDING_FLOOR * max_diagonal
    for i in range(1, size):
        if phi[i, i] <= floor:
            continue
        inverse_pivot = 1.0 / phi[i, i]
        residual_energy -= phi[0, i] * phi[0, i] * inverse_pivot
        for j in range(np.uintp(i + 1), np.uintp(size)):
            factor = phi[i, j] * inverse_pivot
            phi[0, j] -= factor * phi[0, i]
            for k in range(j, np.uintp(size)):
                phi[j, k] -= factor * phi[i, k]
    for i in range(size - 1, 0, -1):
        if phi[i, i] > floor:
            total = phi[0, i]
            for j in range(np.uintp(i + 1), np.uintp(size)):
                total += phi[i, j] * a[j]
            a[i] = -total / phi[i, i]
    return max(residual_energy, 0.0)
