"""The covariate-adjusted analysis of designs that do not adapt to outcomes.

Each arm gets its own least-squares fit, whose predictions are averaged over all patients (Ye, Shao, Yi and
Zhao 2023). With the balanced covariates among its columns, the variance is right under simple randomization,
blocks and minimization alike, whether or not the outcome is linear in them.
"""

import math

import numpy as np

from trialbandit.analysis.features import Columns, fill
from trialbandit.analysis.tally import BLOCK, FEWEST, ROW, Log, Means, Span, Tally, counts, rows_of, satterthwaite
from trialbandit.arrays import Bools, Floats, Ints
from trialbandit.compiled import kernel

_ALIASED = 1e-9
_OUTCOMES_A_COLUMN = 3


class Regression(Tally):
    """A pair of arms is compared on the patients who were enrolled while both were open."""

    per_trial = ("gram", "population", "origin")

    def __init__(self, columns: Columns, pairs: Ints, binary: bool, trials: int) -> None:
        super().__init__(trials)
        self.columns, self.pairs, self.binary = columns, pairs, binary
        self.gram = np.zeros((trials, len(pairs), 2, columns.size + 1, columns.size + 1))
        """For each side, the lower triangle of the sums of products of the columns and then the reward."""
        self.population = np.zeros((trials, len(pairs), columns.size))
        """The columns' sums over the patients on any arm, with or without an outcome."""
        self.origin = np.full(trials, np.nan)
        """The first reward, which is taken off all so that squares lose no digits."""

    def add(self, log: Log, span: Span, member: Bools) -> None:
        x = np.empty(self.columns.size + 1)
        _add(self.columns, self.pairs, self.gram, self.population, self.origin, log, span, x)

    def means(self, rows: Ints) -> Means:
        """[trial, pair]"""
        size, out = self.columns.size + 1, np.full((len(rows), len(self.pairs), ROW), np.nan)
        _fit(self.gram, self.population, rows, np.empty((3, size, size)), np.empty((2, 4)), out)
        return Means.from_rows(out, self.origin[rows, None, None], binary=self.binary)


@kernel
def _add(
    columns: Columns, pairs: Ints, gram: Floats, population: Floats, origin: Floats, log: Log, span: Span, x: Floats
) -> None:
    for block in range(0, len(span.row), BLOCK):
        first, last = rows_of(span, block)
        for n in range(first, last):
            for i in range(block, min(block + BLOCK, len(span.row))):
                if not counts(log.settled, span, i, n):
                    continue
                r, t = span.row[i], span.trial[i]
                fill(columns, log.unit[n, t], log.standard[n, t], log.levels[n, t], x)
                if math.isnan(origin[r]):
                    origin[r] = log.reward[n, t]
                x[-1] = log.reward[n, t] - origin[r]
                for pair in range(len(pairs)):
                    if not (log.open[n, t, pairs[pair, 0]] and log.open[n, t, pairs[pair, 1]]):
                        continue
                    _add_multiple(population[r, pair], 1.0, x, columns.size)
                    side = int(log.arm[n, t] == pairs[pair, 1])
                    if log.arm[n, t] == pairs[pair, side] and not math.isnan(x[-1]):
                        for j in range(len(x)):
                            _add_multiple(gram[r, pair, side, j], x[j], x, j + 1)


@kernel(inline=True)
def _add_multiple(total: Floats, factor: float, x: Floats, size: int) -> None:
    """Like `linalg.add_scaled` on a slice, which makes this analysis a seventh slower on rows so short."""
    for k in range(size):
        total[k] += factor * x[k]


@kernel
def _sweep(gram: Floats, out: Floats) -> int:
    """Fit the last column on the others, and return the rank.

    `out` gets the inverse, the coefficients in its last row and the residual sum of squares in its corner.
    A column that is aliased, or that there are too few outcomes for, gets zeros.
    """
    size, rank = len(gram), 0
    for j in range(size):
        for k in range(size):
            out[j, k] = gram[max(j, k), min(j, k)]
    for c in range(size - 1):
        usable = out[c, c] > _ALIASED * gram[0, 0] and _OUTCOMES_A_COLUMN * (rank + 1) <= gram[0, 0]
        pivot = 1 / out[c, c] if usable else 0.0
        rank += usable
        for j in range(size):
            if j != c:
                factor = out[j, c] * pivot
                _add_multiple(out[j], -factor, out[c], size)
                out[j, c] = factor
        for k in range(size):
            out[c, k] *= -pivot
        out[c, c] = pivot
    return rank


@kernel
def _fit(gram: Floats, population: Floats, rows: Ints, work: Floats, parts: Floats, out: Floats) -> None:
    size, spread = population.shape[2], work[2]
    for i in range(len(rows)):
        for pair in range(gram.shape[1]):
            sums, total, row = gram[rows[i], pair], population[rows[i], pair], out[i, pair]
            if min(sums[0, 0, 0], sums[1, 0, 0]) < FEWEST:
                continue
            _spread(sums, total[0], spread)
            for side in range(2):
                fit, mean, leverage, noise = work[side], 0.0, 0.0, 0.0
                freedom = sums[side, 0, 0] - _sweep(sums[side], fit)
                for j in range(size):
                    mean += fit[size, j] * total[j] / total[0]
                    for k in range(size):
                        leverage += fit[j, k] * total[j] * total[k] / total[0] ** 2
                        noise += fit[j, k] * spread[j, k]
                variance = max(fit[size, size], 0.0) / freedom
                row[side], row[6 + side] = mean, leverage
                parts[side, 0], parts[side, 1] = variance * leverage, freedom
                parts[side, 2], parts[side, 3] = variance * noise, _form(spread, fit[size], fit[size])
            _combine(parts, _form(spread, work[0, size], work[1, size]), row)


@kernel
def _spread(sums: Floats, patients: float, out: Floats) -> None:
    """The covariance of the columns' means."""
    count = sums[0, 0, 0] + sums[1, 0, 0]
    for j in range(len(out) - 1):
        for k in range(j + 1):
            first, second = sums[0, j, 0] + sums[1, j, 0], sums[0, k, 0] + sums[1, k, 0]
            products = sums[0, j, k] + sums[1, j, k] - first * second / count
            out[j, k] = out[k, j] = products / (count - 1) / patients


@kernel
def _form(matrix: Floats, left: Floats, right: Floats) -> float:
    total = 0.0
    for j in range(len(matrix) - 1):
        for k in range(len(matrix) - 1):
            total += left[j] * matrix[j, k] * right[k]
    return total


@kernel
def _combine(parts: Floats, cross: float, row: Floats) -> None:
    """Add the variance from which patients happened to come, less what the slopes' own noise seems to add to it."""
    seeming, noise = parts[0, 3] + parts[1, 3] - 2 * cross, parts[0, 2] + parts[1, 2]
    removed = min(seeming / noise, 1.0) if noise > 0 else 0.0
    for side in range(2):
        row[2 + side] = parts[side, 0] + parts[side, 3] - removed * parts[side, 2]
    row[4], row[5] = cross, satterthwaite(parts[0, 0], parts[0, 1], parts[1, 0], parts[1, 1])
