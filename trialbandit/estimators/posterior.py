"""The normal posterior of one trial's linear model, whose columns can come and go.

A column is a feature that acts on one arm, or on all (its `owner` is then the number of arms).
Variances are in units of the unknown noise variance.
"""

from typing import NamedTuple

import numpy as np

from trialbandit.arrays import Floats, Ints
from trialbandit.compiled import LANES, cpu, kernel
from trialbandit.linalg import add_scaled, dot


class Posterior(NamedTuple):
    """One trial's, or with a first axis for the trial. Only the first `size[0]` columns are in use."""

    size: Ints
    feature: Ints
    owner: Ints
    prior: Floats
    """Each coefficient's prior variance."""
    mean: Floats
    covariance: Floats
    """Its side is `padded`, and it is 0 beyond the columns in use, so that loops over it run in whole lanes."""
    squares: Floats
    """[1]: the residual sum of squares plus the prior's penalty."""


def padded(columns: int) -> int:
    """The length of a vector over so many columns: whole lanes, and one set to spare."""
    return (columns // LANES + 2) * LANES


@kernel
def of_trial(batch: Posterior, t: int) -> Posterior:
    return Posterior(
        batch.size[t], batch.feature[t], batch.owner[t], batch.prior[t],
        batch.mean[t], batch.covariance[t], batch.squares[t],
    )  # fmt: skip


@kernel
def multiply(matrix: Floats, vector: Floats, size: int, out: Floats) -> None:
    """out = covariance @ vector, four rows at a time. Both vectors are `padded`, and end in zeros afterward."""
    width, zero = len(matrix), cpu.lanes(0.0, 0.0, 0.0, 0.0)
    cpu.store(vector, size, zero)
    for i in range(0, size, LANES):
        a = b = c = d = zero
        for j in range(0, size, LANES):
            values, at = cpu.load(vector, j), i * width + j
            a, b = a + values * cpu.load(matrix, at), b + values * cpu.load(matrix, at + width)
            c, d = c + values * cpu.load(matrix, at + 2 * width), d + values * cpu.load(matrix, at + 3 * width)
        (first, second), (third, fourth) = cpu.totals(a, b), cpu.totals(c, d)
        cpu.store(out, i, cpu.lanes(first, second, third, fourth))


@kernel
def add_outer(matrix: Floats, vector: Floats, size: int, scale: float) -> None:
    """covariance += scale * vector vector', grouped so that it stays exactly symmetric. The vector ends in zeros."""
    width = len(matrix)
    for i in range(0, size, 2):
        first, second = vector[np.uint64(i)], vector[np.uint64(i + 1)]
        for j in range(0, size, LANES):
            values, at = cpu.load(vector, j), i * width + j
            cpu.store(matrix, at, cpu.load(matrix, at) + scale * (first * values))
            cpu.store(matrix, at + width, cpu.load(matrix, at + width) + scale * (second * values))


@kernel
def learn(fit: Posterior, features: Floats, arm: int, shared: int, y: float, noise: float, scratch: Floats) -> float:
    """Take in one outcome by a rank-one step, and return its residual from the new fit."""
    size, x, gain = fit.size[0], scratch[0], scratch[1]
    for i in range(size):
        x[i] = features[fit.feature[i]] * ((fit.owner[i] == arm) | (fit.owner[i] == shared))
    multiply(fit.covariance, x, size, gain)
    error, variance = y - dot(x[:size], fit.mean), noise + dot(x[:size], gain)
    add_scaled(fit.mean[:size], gain, error / variance)
    add_outer(fit.covariance, gain, size, -1 / variance)
    fit.squares[0] += error * error / variance
    return error * noise / variance


@kernel(sums=True)
def predict(fit: Posterior, features: Floats, scratch: Floats, mean: Floats, covariance: Floats) -> None:
    """The mean and covariance of each arm's own part of the surface at one patient, and last of the shared part."""
    cpu.short_loops()
    size, parts, width = fit.size[0], len(mean), len(fit.covariance)
    for k in range(parts):
        mean[k] = 0.0
        for j in range(parts):
            covariance[k, j] = 0.0
        for j in range(0, size, LANES):
            cpu.store(scratch, k * width + j, cpu.lanes(0.0, 0.0, 0.0, 0.0))
    for i in range(size):
        x, owner = features[np.uint64(fit.feature[i])], fit.owner[i]
        mean[np.uint64(owner)] += x * fit.mean[i]
        for j in range(0, size, LANES):
            at = owner * width + j
            cpu.store(scratch, at, cpu.load(scratch, at) + x * cpu.load(fit.covariance, i * width + j))
    for i in range(size):
        x, row = features[np.uint64(fit.feature[i])], covariance[np.uint64(fit.owner[i])]
        for k in range(parts):
            row[k] += x * scratch[k, i]


@kernel
def packed(i: int, j: int) -> int:
    """Where a symmetric matrix that is stored by its lower triangle has this entry."""
    high = max(i, j)
    return (high * (high + 1) >> 1) + min(i, j)


@kernel
def cross_products(fit: Posterior, gram: Floats, feature: int, owner: int, out: Floats) -> None:
    """A column's cross products with those in use. `gram` is [owner, packed], with the sum over arms last."""
    cpu.short_loops()
    shared = len(gram) - 1
    for i in range(fit.size[0]):
        other = fit.owner[i]
        overlap = (other == owner) | (max(other, owner) == shared)
        out[i] = gram[np.uint64(min(other, owner)), np.uint64(packed(feature, fit.feature[i]))] * overlap


@kernel
def add_column(
    fit: Posterior, gram: Floats, outcome: int, feature: int, owner: int, prior: float, scratch: Floats
) -> None:
    """Bring in a column as if it had been there from the start. `outcome` is the reward's place in `gram`."""
    size, cross, gain = fit.size[0], scratch[0], scratch[1]
    cross_products(fit, gram, feature, owner, cross)
    multiply(fit.covariance, cross, size, gain)
    precision = max(gram[owner, packed(feature, feature)] - dot(cross[:size], gain), 0.0) + 1 / prior
    score = gram[owner, packed(outcome, feature)] - dot(cross[:size], fit.mean)
    cpu.store(gain, size, cpu.lanes(-1.0, 0.0, 0.0, 0.0))
    fit.mean[size] = 0.0
    add_outer(fit.covariance, gain, size + 1, 1 / precision)
    add_scaled(fit.mean[: size + 1], gain, -score / precision)
    fit.squares[0] -= score * score / precision
    fit.feature[size], fit.owner[size], fit.prior[size] = feature, owner, prior
    fit.size[0] = size + 1


@kernel
def remove_column(fit: Posterior, column: int, scratch: Floats) -> None:
    """Fix a coefficient at 0. The last column takes its place."""
    size, gain, matrix = fit.size[0], scratch[0], fit.covariance
    for i in range(0, size, LANES):
        cpu.store(gain, i, cpu.load(matrix[column], i))
    step = fit.mean[column] / gain[column]
    fit.squares[0] += step * fit.mean[column]
    add_scaled(fit.mean[:size], gain, -step)
    add_outer(matrix, gain, size, -1 / gain[column])
    last = fit.size[0] = size - 1
    for i in range(size):
        matrix[column, i], matrix[last, i] = matrix[last, i], 0.0
    for i in range(size):
        matrix[i, column], matrix[i, last] = matrix[i, last], 0.0
    fit.feature[column], fit.owner[column] = fit.feature[last], fit.owner[last]
    fit.prior[column], fit.mean[column] = fit.prior[last], fit.mean[last]
