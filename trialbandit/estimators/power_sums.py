"""Epanechnikov regression on one covariate, at a cost that does not depend on the width of the window.

The weight h^2 - (x - c)^2 is a polynomial in x, so the cells that lie wholly inside a window enter
through their sums of 1, x and x^2, with and without the reward. Only its two outer cells are scanned.
"""

import math
from functools import reduce
from typing import Any

import numpy as np

from trialbandit.arrays import Array, Floats, Ints, aligned_zeros
from trialbandit.compiled import LANES, cpu, kernel
from trialbandit.context import Context, Outcomes
from trialbandit.estimators.base import Estimator, Learner, Workspace
from trialbandit.formula import Formula
from trialbandit.patients import Patients

Grid = tuple[int, int, int]
"""A stratum's slices of [0, 1); its cells; and log2 of the cells in a group.

Its first cell and those after the slices stay empty, and are where a window ends that reaches past 0 or 1.
"""
Window = tuple[tuple[int, int], tuple[int, int], tuple[int, int, int, int]]
"""The spans of its two outer cells; and the two rows of sums that lead up to its inner cells, and past them."""

_PAIR = 2 * LANES  # the numbers in a block of points, and in a row of sums
_APART = 4.0  # arm k's points lie at x + _APART * (k + 1): no other arm's window reaches them, nor a vacant 0
_MOST_STRATA = 32
_MOST_SLICES = 512  # with finer ones, the rounding of x^2 would show in the weights of a narrow window
_AHEAD = 2  # trials whose data are on their way from memory
# Adding and subtracting this rounds a power to 35 binary places. Sums of binary rewards are then
# exact, so that arms whose windows hold the same outcomes tie, whatever lies outside them.
_ROUNDER = 2.0**17


def along_one_covariate(context: Context, bandwidth: Formula) -> bool:
    """Whether `AlongOneCovariate` applies: at most one number, and few strata that no window reaches across."""
    factors = context.encoding.factors
    if not factors:
        return context.dimensions == 1
    few = math.prod(len(factor.names) for factor in factors) <= _MOST_STRATA
    return context.dimensions <= 1 and few and bool(context.schedule(bandwidth).max() <= 1)


class PowerSums(Learner):
    """The points of all arms share their cells, which then fill evenly whatever the allocation."""

    per_trial = ("points", "spans", "sums")

    def __init__(self, workspace: Workspace) -> None:
        context, (trials, arms) = workspace.context, workspace.shape
        factors = context.encoding.factors
        self.levels = np.array([len(factor.names) for factor in factors], dtype=np.int64)
        shares = np.ravel(reduce(np.multiply.outer, (np.array(factor.shares) for factor in factors), np.ones(())))
        slices = min(math.ceil(0.53 * (context.patients / len(shares)) ** (2 / 3)), _MOST_SLICES)
        slices = slices if context.dimensions else 1
        shift = round(math.log2(slices + 2) / 2)
        groups = math.ceil((slices + 2) / 2**shift)
        self.grid: Grid = slices, groups << shift, shift

        expected = context.patients * shares[:, None] / slices
        blocks = np.zeros((len(shares), groups << shift), dtype=np.int64)
        blocks[:, 1 : slices + 1] = np.ceil((1 + expected + 1.5 * np.sqrt(expected)) / LANES)
        blocks[0, 0] = 1
        self.points = aligned_zeros(trials, _PAIR * (blocks.sum() + math.ceil(context.patients * 9 / 8 / LANES)))
        """[trial, position]: blocks of places, then their rewards. Each cell has room to spare.

        A cell that grows never has more than a block and an eighth of its points to spare, so this length is enough.
        """
        self.spans = np.zeros((trials, blocks.size + 1, 2), dtype=np.uint32)
        """[trial, cell]: where its blocks begin, and its number of points."""
        self.spans[:, 1:, 0] = _PAIR * np.cumsum(blocks)
        self.sums = aligned_zeros(trials, blocks.size + len(shares) * groups, arms, _PAIR)
        """[trial, row, arm, power]. A row for each cell sums the earlier cells of its group.

        After those, a row for each group sums the earlier groups of its stratum.
        """

    def observe(self, outcomes: Outcomes) -> None:
        given = outcomes.trial, outcomes.patient, outcomes.arm, outcomes.reward
        _add(self.points, self.spans, self.sums, self.grid, self.levels, outcomes.log.unit, outcomes.log.levels, *given)


class AlongOneCovariate(Estimator):
    """Several share one pass over the data."""

    def __init__(self, workspace: Workspace, bandwidth: Formula) -> None:
        context = workspace.context
        self.powers = workspace.shared("power sums", lambda: PowerSums(workspace))
        # With no number, every window holds its whole stratum.
        self.bandwidths = context.schedule(bandwidth).clip(1e-9 if context.dimensions else 2.0, 1e9)[:, None].copy()
        """[enrolled, estimator]"""

    def absorb(self, other: Estimator) -> bool:
        if isinstance(other, AlongOneCovariate):
            self.bandwidths = np.hstack((self.bandwidths, other.bandwidths))
        return isinstance(other, AlongOneCovariate)

    def predict(self, points: Patients, enrolled: Ints, out: Floats) -> None:
        powers = self.powers
        state = powers.points, powers.spans, powers.sums, powers.grid, powers.levels
        x = np.ascontiguousarray(points.unit), np.ascontiguousarray(points.levels)
        _predict(*state, *x, self.bandwidths, enrolled, out if out.ndim == 4 else out[None])


@kernel
def _place(grid: Grid, levels: Ints, unit: Floats, codes: Ints) -> tuple[int, float]:
    """A patient's stratum, as its first cell, and their number."""
    cpu.short_loops()
    stratum = 0
    for j in range(len(levels)):
        stratum = stratum * levels[j] + codes[j]
    return stratum * grid[1], unit[0] if len(unit) else 0.0


@kernel
def _slice(grid: Grid, x: float) -> int:
    at, last = x * grid[0] + 1.0, grid[0] + 1.0
    at = at if at > 0 else 0.0
    return int(at if at < last else last)


@kernel
def _rounded(x: float) -> float:
    return (x + _ROUNDER) - _ROUNDER


@kernel
def _add(
    points: Floats, spans: Array, sums: Floats, grid: Grid, levels: Ints, unit: Floats, codes: Ints,
    trial: Ints, patient: Ints, arm: Ints, reward: Floats,
) -> None:  # fmt: skip
    """One loop raises the later rows of the point's group, then those of the later groups."""
    cpu.short_loops()
    cells, shift, row = spans.shape[1] - 1, grid[2], sums.shape[2] * _PAIR
    for i in range(len(trial)):
        soon = np.uint64(min(i + 2 * _AHEAD, len(trial) - 1))
        t, n = np.uint64(trial[soon]), np.uint64(patient[soon])
        first, x = _place(grid, levels, unit[n, t], codes[n, t])
        cell = first + _slice(grid, x)
        cpu.prefetch(points[t], _vacancy(spans[t], cell))
        for j in range(1, 4):
            cpu.prefetch(sums[t], (cell + j) * row + arm[soon] * _PAIR)
            cpu.prefetch(sums[t], (cells + (cell >> shift) + j) * row + arm[soon] * _PAIR)

        t, n, k = np.uint64(trial[i]), np.uint64(patient[i]), arm[i]
        first, x = _place(grid, levels, unit[n, t], codes[n, t])
        cell, rounded = first + _slice(grid, x), _rounded(x)
        _insert(points[t], spans[t], cell, rounded + _APART * (k + 1), reward[i])
        powers, group = cpu.lanes(1.0, rounded, _rounded(rounded * rounded), 0.0), cell >> shift
        in_group = ((group + 1) << shift) - cell - 1
        for j in range(in_group + ((first + grid[1]) >> shift) - group - 1):
            at = (cell + 1 + j if j < in_group else cells + group + 1 + j - in_group) * row + k * _PAIR
            cpu.store(sums[t], at, cpu.load(sums[t], at) + powers)
            cpu.store(sums[t], at + LANES, cpu.load(sums[t], at + LANES) + powers * reward[i])


@kernel
def _vacancy(spans: Array, cell: int) -> int:
    """The position of a cell's next place."""
    begin, size = _span(spans, cell)
    return begin + 2 * size - (size & (LANES - 1))


@kernel
def _span(spans: Array, cell: int) -> tuple[int, int]:
    return int(np.int64(spans[np.uint64(cell), 0])), int(np.int64(spans[np.uint64(cell), 1]))


@kernel
def _insert(points: Floats, spans: Array, cell: int, place: float, reward: float) -> None:
    cpu.short_loops()
    at = _vacancy(spans, cell)
    if at == _span(spans, cell + 1)[0]:
        _grow(points, spans, cell)
    points[np.uint64(at)], points[np.uint64(at + LANES)] = place, reward
    spans[np.uint64(cell), 1] += 1


@kernel
def _grow(points: Floats, spans: Array, cell: int) -> None:
    """Give a full cell an eighth more room, by moving the later ones."""
    end, extra = _span(spans, cell + 1)[0], _PAIR * (1 + _span(spans, cell)[1] // (8 * LANES))
    for at in range(_span(spans, len(spans) - 1)[0] - LANES, end - 1, -LANES):
        cpu.store(points, at + extra, cpu.load(points, at))
    for at in range(end, end + extra, LANES):
        cpu.store(points, at, cpu.lanes(0.0, 0.0, 0.0, 0.0))
    for later in range(cell + 1, len(spans)):
        spans[later, 0] += extra


@kernel
def _window(spans: Array, grid: Grid, row: int, first: int, center: float, h: float) -> Window:
    cpu.short_loops()
    left, right = first + _slice(grid, center - h), first + _slice(grid, center + h)
    inner, outer, cells = left + 1, max(right, left + 1), len(spans) - 1
    begin, size = _span(spans, right)
    rows = inner * row, (cells + (inner >> grid[2])) * row, outer * row, (cells + (outer >> grid[2])) * row
    return _span(spans, left), (begin, size if right > left else 0), rows


@kernel
def _predict(
    points: Floats, spans: Array, sums: Floats, grid: Grid, levels: Ints, unit: Floats, codes: Ints,
    bandwidths: Floats, enrolled: Ints, out: Floats,
) -> None:  # fmt: skip
    """The data of hundreds of trials do not stay in the cache, so each trial calls for those of a later one."""
    cpu.short_loops()
    row = sums.shape[2] * _PAIR
    for t in range(out.shape[1]):
        soon, reach = np.uint64(min(t + _AHEAD, out.shape[1] - 1)), bandwidths[np.uint64(enrolled[t])]
        first_soon, x_soon = _place(grid, levels, unit[soon, 0], codes[soon, 0])
        for p in range(out.shape[2]):
            first, x = _place(grid, levels, unit[t, p], codes[t, p])
            center = _rounded(x)
            for r in range(len(reach)):
                if p == 0:
                    _fetch(points[soon], sums[soon], _window(spans[soon], grid, row, first_soon, x_soon, reach[r]))
                window = _window(spans[t], grid, row, first, center, reach[r])
                _smooth(points[t], sums[t], window, center, reach[r] * reach[r], out[r, t, p])


@kernel
def _fetch(points: Floats, sums: Floats, window: Window) -> None:
    cpu.short_loops()
    left, right, rows = window
    for at in range(0, 5 * _PAIR, _PAIR):
        cpu.prefetch(points, left[0] + min(at, 2 * left[1]))
        cpu.prefetch(points, right[0] + min(at, 2 * right[1]))
    for k in range(sums.shape[1]):
        cpu.prefetch(sums, rows[0] + k * _PAIR)
        cpu.prefetch(sums, rows[1] + k * _PAIR)
        cpu.prefetch(sums, rows[2] + k * _PAIR)
        cpu.prefetch(sums, rows[3] + k * _PAIR)


@kernel
def _smooth(points: Floats, sums: Floats, window: Window, center: float, limit: float, out: Floats) -> None:
    """One loop scans both outer cells. The shorter goes on with the first block, which is always vacant."""
    cpu.short_loops()
    left, right, rows = window
    polynomial, own = cpu.lanes(limit - center * center, 2 * center, -1.0, 0.0), center
    for k in range(len(out)):
        weights = polynomial * _between(sums, rows, k * _PAIR)
        rewards = polynomial * _between(sums, rows, k * _PAIR + LANES)
        own, at = own + _APART, 0
        while (at < 2 * left[1]) | (at < 2 * right[1]):
            a, b = left[0] + at if at < 2 * left[1] else 0, right[0] + at if at < 2 * right[1] else 0
            below, above = cpu.load(points, a) - own, cpu.load(points, b) - own
            below, above = cpu.positive(limit - below * below), cpu.positive(limit - above * above)
            weights += below + above
            rewards += below * cpu.load(points, a + LANES) + above * cpu.load(points, b + LANES)
            at += _PAIR
        weight, total = cpu.totals(weights, rewards)
        if weight > 0:
            out[k] = total / weight


@kernel
def _between(sums: Floats, rows: tuple[int, int, int, int], at: int) -> Any:
    cpu.short_loops()
    before = cpu.load(sums, rows[0] + at) + cpu.load(sums, rows[1] + at)
    return cpu.load(sums, rows[2] + at) + cpu.load(sums, rows[3] + at) - before
