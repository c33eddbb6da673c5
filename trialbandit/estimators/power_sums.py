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

Its first cell and those after the slices stay empty. A window that reaches past 0 or 1 ends in one of them.
Kernels number the cells, and the groups, straight through all strata and all trials.
"""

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

    per_trial = ("points", "spans", "by_cell", "by_group")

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
        self.points = aligned_zeros(trials, _PAIR * (blocks.sum() + math.ceil(context.patients * 9 / 8 / LANES)))
        """[trial, position]: blocks of places, each followed by their rewards.

        A cell that has grown never has more than a block and an eighth of its points to spare, so all fit.
        """
        self.spans = np.zeros((trials, blocks.size, 2), dtype=np.uint32)
        """[trial, cell]: where its blocks begin, and its number of points."""
        self.spans[:, 1:, 0] = _PAIR * np.cumsum(blocks)[:-1]
        self.by_cell = aligned_zeros(trials, blocks.size, arms, _PAIR)
        """[trial, cell, arm, power]: sums over the earlier cells of its group."""
        self.by_group = aligned_zeros(trials, len(shares) * groups, arms, _PAIR)
        """[trial, group, arm, power]: sums over the earlier groups of its stratum."""

    @property
    def state(self) -> tuple[Floats, Array, Floats, Floats, Grid, Ints]:
        return self.points, self.spans, self.by_cell, self.by_group, self.grid, self.levels

    def observe(self, outcomes: Outcomes) -> None:
        given, size = (outcomes.trial, outcomes.patient, outcomes.arm, outcomes.reward), len(outcomes.trial)
        _add(*self.state, outcomes.log.unit, outcomes.log.levels, *given, np.empty(size, np.int64), np.empty(size))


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
        out = out if out.ndim == 4 else out[None]
        x, size = (np.ascontiguousarray(points.unit), np.ascontiguousarray(points.levels)), out.shape[1] * out.shape[2]
        _predict(*self.powers.state, *x, self.bandwidths, enrolled, np.empty(size, np.int64), np.empty(size), out)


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
def _span(spans: Array, cell: int) -> tuple[int, int]:
    at = np.uint64(2 * cell)
    return int(np.int64(spans.flat[at])), int(np.int64(spans.flat[at + np.uint64(1)]))


@kernel
def _add(
    points: Floats, spans: Array, by_cell: Floats, by_group: Floats, grid: Grid, levels: Ints,
    unit: Floats, codes: Ints, trial: Ints, patient: Ints, arm: Ints, reward: Floats, cells: Ints, places: Floats,
) -> None:  # fmt: skip
    cpu.short_loops()
    shift, row, groups = grid[2], by_cell.shape[2] * _PAIR, grid[1] >> grid[2]
    for i in range(len(trial)):
        t, n = np.uint64(trial[i]), np.uint64(patient[i])
        first, x = _place(grid, levels, unit[n, t], codes[n, t])
        cells[i], places[i] = trial[i] * spans.shape[1] + first + _slice(grid, x), x
        cpu.prefetch(spans, 2 * cells[i])
    for i in range(len(trial)):
        soon = np.uint64(min(i + 2 * _AHEAD, len(trial) - 1))
        cpu.prefetch(points, trial[soon] * points.shape[1] + _vacancy(spans, cells[soon]))
        for later in range(1, 4):
            cpu.prefetch(by_cell, (cells[soon] + later) * row + arm[soon] * _PAIR)
            cpu.prefetch(by_group, ((cells[soon] >> shift) + later) * row + arm[soon] * _PAIR)
        cell, group, x = cells[i], cells[i] >> shift, _rounded(places[i])
        _insert(points, spans, trial[i], cell, x + _APART * (arm[i] + 1), reward[i])
        powers, own = cpu.lanes(1.0, x, _rounded(x * x), 0.0), arm[i] * _PAIR
        _raise(by_cell, cell * row + own, row, ((group + 1) << shift) - 1 - cell, powers, reward[i])
        _raise(by_group, group * row + own, row, groups - 1 - (_slice(grid, places[i]) >> shift), powers, reward[i])


@kernel
def _raise(sums: Floats, at: int, step: int, rows: int, powers: Any, reward: float) -> None:
    """Add a point to so many rows after the one `at`."""
    cpu.short_loops()
    for _ in range(rows):
        at += step
        cpu.store(sums, at, cpu.load(sums, at) + powers)
        cpu.store(sums, at + LANES, cpu.load(sums, at + LANES) + powers * reward)


@kernel(inline=True)
def _vacancy(spans: Array, cell: int) -> int:
    """The position of a cell's next place."""
    begin, size = _span(spans, cell)
    return begin + 2 * size - (size & (LANES - 1))


@kernel(inline=True)
def _insert(points: Floats, spans: Array, trial: int, cell: int, place: float, reward: float) -> None:
    t, at = np.uint64(trial), _vacancy(spans, cell)
    if at == _span(spans, cell + 1)[0]:
        _grow(points[t], spans[t], cell - trial * spans.shape[1])
    points[t, np.uint64(at)], points[t, np.uint64(at + LANES)] = place, reward
    spans.flat[np.uint64(2 * cell + 1)] += 1


@kernel
def _grow(points: Floats, spans: Array, cell: int) -> None:
    """Give one trial's full cell an eighth more room, by moving the later ones."""
    end, extra = _span(spans, cell + 1)[0], _PAIR * (1 + _span(spans, cell)[1] // (8 * LANES))
    for at in range(_span(spans, len(spans) - 1)[0] - LANES, end - 1, -LANES):
        cpu.store(points, at + extra, cpu.load(points, at))
    for at in range(end, end + extra, LANES):
        cpu.store(points, at, cpu.lanes(0.0, 0.0, 0.0, 0.0))
    for later in range(cell + 1, len(spans)):
        spans[later, 0] += extra


@kernel
def _predict(
    points: Floats, spans: Array, by_cell: Floats, by_group: Floats, grid: Grid, levels: Ints, unit: Floats,
    codes: Ints, bandwidths: Floats, enrolled: Ints, firsts: Ints, centers: Floats, out: Floats,
) -> None:  # fmt: skip
    """The data of hundreds of trials do not stay in the cache, so each window calls for a later trial's."""
    cpu.short_loops()
    trials, each, row = out.shape[1], out.shape[2], by_cell.shape[2] * _PAIR
    for t in range(trials):
        for p in range(each):
            first, x = _place(grid, levels, unit[t, p], codes[t, p])
            firsts[np.uint64(t * each + p)], centers[np.uint64(t * each + p)] = t * spans.shape[1] + first, _rounded(x)
    for t in range(trials):
        reach, ahead = bandwidths[np.uint64(enrolled[t])], min(t + _AHEAD, trials - 1)
        for p in range(each):
            now, soon = np.uint64(t * each + p), np.uint64(ahead * each + p)
            for r in range(len(reach)):
                left, right = _edges(grid, firsts[soon], centers[soon], reach[r])
                _fetch(points, ahead * points.shape[1], _span(spans, left))
                _fetch(points, ahead * points.shape[1], _span(spans, right))
                for at in range(0, row, _PAIR):
                    cpu.prefetch(by_cell, (left + 1) * row + at)
                    cpu.prefetch(by_cell, right * row + at)
                left, right = _edges(grid, firsts[now], centers[now], reach[r])
                scan = _scan(spans, t * points.shape[1], left, right)
                inner = left + 1, max(right, left + 1), grid[2]
                _smooth(points, by_cell, by_group, scan, inner, centers[now], reach[r] * reach[r], out[r, t, p])


@kernel(inline=True)
def _edges(grid: Grid, first: int, center: float, h: float) -> tuple[int, int]:
    """A window's two outer cells, which may be the same."""
    return first + _slice(grid, center - h), first + _slice(grid, center + h)


@kernel(inline=True)
def _fetch(points: Floats, base: int, span: tuple[int, int]) -> None:
    """All of a cell of up to five blocks, with no loop whose end would be hard to foresee."""
    begin, size = base + span[0], span[1]
    cpu.prefetch(points, begin)
    cpu.prefetch(points, begin + (size >> 1))
    cpu.prefetch(points, begin + size)
    cpu.prefetch(points, begin + size + (size >> 1))
    cpu.prefetch(points, begin + 2 * size)


@kernel(inline=True)
def _scan(spans: Array, base: int, left: int, right: int) -> tuple[int, int, int, int]:
    """The two outer cells as one run: its length, where the second takes over, and what to add for each."""
    (begin, size), (other, more) = _span(spans, left), _span(spans, right)
    turn = (2 * size + _PAIR - 1) & -_PAIR
    return turn + (2 * more if right > left else 0), turn, base + begin, base + other - turn


@kernel
def _smooth(
    points: Floats, by_cell: Floats, by_group: Floats, scan: tuple[int, int, int, int], inner: tuple[int, int, int],
    center: float, limit: float, out: Floats,
) -> None:  # fmt: skip
    """Each arm's estimate in one window. `inner` is its first inner cell, the one after its last, and their shift."""
    cpu.short_loops()
    (length, turn, left, right), (start, stop, shift), row = scan, inner, by_cell.shape[2] * _PAIR
    rows = start * row, (start >> shift) * row, stop * row, (stop >> shift) * row
    polynomial, own = cpu.lanes(limit - center * center, 2 * center, -1.0, 0.0), center
    for k in range(len(out)):
        weights = polynomial * _between(by_cell, by_group, rows, k * _PAIR)
        rewards = polynomial * _between(by_cell, by_group, rows, k * _PAIR + LANES)
        own += _APART
        for step in range(0, length, _PAIR):
            at = step + (left if step < turn else right)
            away = cpu.load(points, at) - own
            weight = cpu.positive(limit - away * away)
            weights += weight
            rewards += weight * cpu.load(points, at + LANES)
        weight, total = cpu.totals(weights, rewards)
        if weight > 0:
            out[k] = total / weight


@kernel(inline=True)
def _between(by_cell: Floats, by_group: Floats, rows: tuple[int, int, int, int], at: int) -> Any:
    before = cpu.load(by_cell, rows[0] + at) + cpu.load(by_group, rows[1] + at)
    return cpu.load(by_cell, rows[2] + at) + cpu.load(by_group, rows[3] + at) - before
