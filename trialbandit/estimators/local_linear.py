"""Local linear regression: a weighted plane through the arm's nearby rewards."""

import math
from typing import Any, ClassVar

import numpy as np

from trialbandit.arrays import Array, Floats, Ints
from trialbandit.compiled import cpu, kernel
from trialbandit.estimators.base import Workspace
from trialbandit.estimators.nadaraya_watson import weigh
from trialbandit.estimators.sample import WITHIN_STRATUM, Sample, Space, fetch_next, neighborhood
from trialbandit.estimators.smoother import SKIP, Smoother, SmootherSettings
from trialbandit.formula import Formula
from trialbandit.linalg import combine_rows, dot, dot_rows
from trialbandit.settings import FormulaField

_RIDGE = 0.5  # on slopes, measured per bandwidth
_LEAST_WEIGHT = 2.0
_WIDEN = 1.5
_MOST_DIRECT = 12  # slopes; with more, conjugate gradients take less work than the normal equations
_TOLERANCE = 1e-8  # of their residual, relative to its start


class LocalLinearSettings(SmootherSettings):
    """Weights 1 - u^2, a ridge of 0.5 on the slopes, and a window widened until the weights sum to 2."""

    reach_key: ClassVar[str] = "bandwidth"
    method: str = "local-linear"
    bandwidth: FormulaField = Formula("0.5 * n ^ (-1 / (4 + d))")
    """On the [0, 1] scale of the covariates."""

    def describe_smoother(self) -> str:
        return f"local linear regression (bandwidth {self.bandwidth})"

    def reaches_neighbors(self) -> bool:
        return True

    def smoother(self, sample: Sample, workspace: Workspace) -> Smoother:
        return LocalLinear(sample, workspace.context, self.bandwidth)


class LocalLinear(Smoother):
    def smooth(self, *query: Any) -> None:
        slopes = self.sample.space.numbers
        window = self.scratch(slopes if slopes > _MOST_DIRECT else 0)
        small = np.empty((1 + slopes, 1 + slopes)), np.empty(1 + slopes)
        _predict(self.sample.moments.count, self.scratch(3), self.scratch().view(np.uint64), window, *small, *query)


@kernel
def _predict(
    count: Floats, scratch: Floats, slots: Array, window: Floats, gram: Floats, moment: Floats,
    data: Floats, starts: Array, space: Space, places: Floats, bandwidth: Floats, enrolled: Ints, out: Floats,
) -> None:  # fmt: skip
    for t in range(out.shape[0]):
        if enrolled[t] == SKIP:
            continue
        for k in range(out.shape[2]):
            if count[t, k] <= _LEAST_WEIGHT or starts[t, k, -1] == 0:
                continue
            fetch_next(data, starts, space, places, t, k, bandwidth[enrolled[t], k])
            for p in range(out.shape[1]):
                place, h = places[t, p, min(k, places.shape[2] - 1)], bandwidth[enrolled[t], k]
                first, size, h = _widen(data[t, k], starts[t, k], space, place, h, scratch[0])
                weights = scratch[0, :size]
                gram[0, 0], moment[0] = weigh(weights, data[t, k, 0, first:], h)
                if space.numbers <= _MOST_DIRECT:
                    _normal_equations(data[t, k], first, place, h, weights, scratch[1], gram, moment)
                    out[t, p, k] = _intercept(gram, moment)
                else:
                    mean, total = moment[0] / gram[0, 0], gram[0, 0]
                    size = _gather(data[t, k], first, place[: space.numbers], mean, weights, slots, scratch[1], window)
                    out[t, p, k] = mean + _tilt(
                        window, scratch[0, :size], total, scratch[1, :size], _RIDGE * h * h, gram
                    )


@kernel(sums=True)
def _widen(
    data: Floats, starts: Array, space: Space, place: Floats, h: float, squares: Floats
) -> tuple[int, int, float]:
    """The `neighborhood` of the first bandwidth that gives enough weight, and that bandwidth."""
    first, size, radius = 0, 0, 0.0
    while True:
        if h > radius:
            radius = h
            if space.slices == 1:  # looking farther costs nothing, and may save looking again
                radius = WITHIN_STRATUM if space.strata > 1 and h <= WITHIN_STRATUM else math.inf
            first, size = neighborhood(data, starts, space, place, radius, squares)
            radius = math.inf if size == starts[-1] else radius
        limit, total = h * h, 0.0
        for i in range(size):
            total += limit - squares[i] if squares[i] < limit else 0.0
        if not total < _LEAST_WEIGHT * limit:
            return first, size, h
        h *= _WIDEN


@kernel(sums=True)
def _normal_equations(
    data: Floats, first: int, place: Floats, h: float, weights: Floats, tilted: Floats, gram: Floats, moment: Floats
) -> None:
    """All but their first entries, and only the lower triangle."""
    rewards = data[0, first:]
    for a in range(1, len(moment)):
        values, center = data[a, first:], place[a - 1]
        plain = square = total = 0.0
        for i in range(len(weights)):
            offset = values[i] - center
            tilted[i] = tilt = weights[i] * offset
            plain += tilt
            square += tilt * offset
            total += tilt * rewards[i]
        gram[a, 0], gram[a, a], moment[a] = plain, square + _RIDGE * h * h, total
        for b in range(1, a):
            gram[a, b] = dot(tilted[: len(weights)], data[b, first:]) - plain * place[b - 1]


@kernel
def _intercept(gram: Floats, moment: Floats) -> float:
    """Eliminate the slopes, last first."""
    cpu.short_loops()
    for a in range(len(moment) - 1, 0, -1):
        pivot = 1 / gram[a, a]
        for b in range(a):
            factor = gram[a, b] * pivot
            moment[b] -= factor * moment[a]
            for c in range(b + 1):
                gram[b, c] -= factor * gram[a, c]
    return float(moment[0] / gram[0, 0])


@kernel
def _gather(
    data: Floats, first: int, place: Floats, mean: float, weights: Floats, slots: Array, errors: Floats, window: Floats
) -> int:
    """Keep only the points with weight, and return their number.

    `window` gets their offsets from `place`, a row a coordinate, and `errors` their rewards less `mean`.
    """
    size = 0
    for i in range(len(weights)):
        weights[size], slots[size] = weights[i], first + i
        size += weights[size] > 0
    for i in range(size):
        errors[i] = data[0, slots[i]] - mean
    for j in range(len(place)):
        row, values, center = window[j], data[j + 1], place[j]
        for i in range(size):
            row[i] = values[slots[i]] - center
    return size


@kernel(sums=True)
def _tilt(window: Floats, weights: Floats, total: float, values: Floats, ridge: float, vectors: Floats) -> float:
    """What the slopes add to the weighted mean, by conjugate gradients. `values` start as `_gather`'s errors.

    A step is two passes over the window. The ridge grows with the window's width, so about ten steps do.
    """
    slopes = len(window)
    residual, direction, image = vectors[0, :slopes], vectors[1, :slopes], vectors[2, :slopes]
    for i in range(len(values)):
        values[i] *= weights[i]
    dot_rows(window, values, residual)
    for j in range(slopes):
        direction[j] = residual[j]
    start = norm = dot(residual, residual)
    tilt = 0.0
    while norm > _TOLERANCE**2 * start:
        combine_rows(window, direction, values)
        level, curvature = dot(values, weights) / total, ridge * dot(direction, direction)
        for i in range(len(values)):
            centered = values[i] - level
            values[i] = weights[i] * centered
            curvature += values[i] * centered
        step = norm / curvature
        tilt -= step * level
        dot_rows(window, values, image)
        for j in range(slopes):
            residual[j] -= step * (image[j] + ridge * direction[j])
        before, norm = norm, dot(residual, residual)
        for j in range(slopes):
            direction[j] = residual[j] + norm / before * direction[j]
    return tilt
