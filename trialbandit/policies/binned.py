"""Each arm's mean reward in each bin, adjusted for drift over the trial."""

from typing import NamedTuple

import numpy as np

from trialbandit.arrays import Bools, Floats, Ints
from trialbandit.batch import Batched
from trialbandit.compiled import cpu, kernel
from trialbandit.context import Context, Outcomes
from trialbandit.linalg import dot, invert
from trialbandit.patients import Patients
from trialbandit.policies.windows import Layers

PERIODS = 10
"""Equal parts of the planned enrollment, each with an additive effect of its own."""
_RIDGE = 1e-3  # on the period effects, which are otherwise fixed only up to a constant
_ROUNDING = 1e-20  # the least variance, over the largest squared mean


class Fit(NamedTuple):
    """The fit of reward = mean[bin, arm] + effect[period], for some trials."""

    size: Floats
    mean: Floats
    squares: Floats
    """Of the residuals. These three are [trial, bin, arm]."""
    variance: Floats
    """The larger of the arm's residual variance and the pooled one: [trial, grid, arm]."""
    freedom: Floats
    """The residuals' degrees of freedom: [trial, grid]."""


class Binned(Batched):
    """An outcome belongs to the period in which its patient was enrolled, however late it comes."""

    per_trial = ("count", "mean", "squares", "unlike")

    def __init__(self, bins: Layers, context: Context, trials: int) -> None:
        self.bins, self.grids = bins.regions, np.unique(bins.grid)
        self.period = PERIODS * np.arange(context.patients) // context.patients
        shape = trials, self.bins.count, len(context.arms)
        self.count = np.zeros((*shape, PERIODS))
        self.mean = np.zeros(self.count.shape)
        self.squares = np.zeros(shape)
        """About the means of the periods."""
        self.unlike = np.zeros(shape, dtype=np.int64)
        """Bit j of [trial, bin, k] is set once a patient in the bin was eligible for just one of j and k."""

    def screened(self, x: Patients, eligible: Bools) -> None:
        _screen(self.bins.locate(x), np.ascontiguousarray(eligible), self.unlike)

    def observe(self, outcomes: Outcomes) -> None:
        given = outcomes.trial, self.bins.locate(outcomes.x), outcomes.arm, self.period[outcomes.patient]
        _add(self.count, self.mean, self.squares, self.grids, *given, outcomes.reward)

    def fit(self, trials: Ints) -> Fit:
        _, bins, arms, periods = self.count.shape
        grids = len(trials), len(self.bins.grids)
        fit = Fit(*(np.zeros(shape) for shape in (*[(len(trials), bins, arms)] * 3, (*grids, arms), grids)))
        scratch = np.empty((periods, periods)), np.empty((2, periods))
        _fit_all(self.count, self.mean, self.squares, trials, self.grids, self.bins.starts, *scratch, *fit)
        return fit


@kernel
def _screen(bins: Ints, eligible: Bools, unlike: Ints) -> None:
    for t in range(len(bins)):
        for k in range(eligible.shape[1]):
            bits = 0
            for j in range(eligible.shape[1]):
                bits |= int(eligible[t, j] != eligible[t, k]) << j
            for q in bins[t]:
                unlike[t, q, k] |= bits


@kernel
def _add(
    count: Floats, mean: Floats, squares: Floats, grids: Ints,
    trial: Ints, bins: Ints, arm: Ints, period: Ints, reward: Floats,
) -> None:  # fmt: skip
    cpu.short_loops()
    for i in range(len(trial)):
        soon = min(i + 4, len(trial) - 1)
        for g in grids:
            t, q, k, p = trial[soon], bins[soon, g], arm[soon], period[soon]
            cpu.prefetch(count[t, q, k], p)
            cpu.prefetch(mean[t, q, k], p)
            cpu.prefetch(squares[t, q], k)
            t, q, k, p = trial[i], bins[i, g], arm[i], period[i]
            count[t, q, k, p] += 1
            step = reward[i] - mean[t, q, k, p]
            mean[t, q, k, p] += step / count[t, q, k, p]
            squares[t, q, k] += step * (reward[i] - mean[t, q, k, p])


@kernel
def _fit_all(
    count: Floats, mean: Floats, squares: Floats, trials: Ints, grids: Ints, starts: Ints, gram: Floats,
    vectors: Floats, size: Floats, level: Floats, residual: Floats, variance: Floats, freedom: Floats,
) -> None:  # fmt: skip
    for row in range(len(trials)):
        for g in grids:
            t, a, b = trials[row], starts[g], starts[g + 1]
            n, m, own = size[row, a:b], level[row, a:b], residual[row, a:b]
            periods = _period_effects(count[t, a:b], mean[t, a:b], n, m, gram, vectors[0], vectors[1])
            _adjust(count[t, a:b], mean[t, a:b], squares[t, a:b], vectors[1], n, m, own)
            freedom[row, g] = _variances(n, m, own, periods, variance[row, g])


@kernel
def _period_effects(
    count: Floats, mean: Floats, size: Floats, level: Floats, gram: Floats, moment: Floats, effect: Floats
) -> int:
    """Least squares, with the bins' means swept out. Returns the degrees of freedom that the effects take."""
    periods = len(effect)
    for p in range(periods):
        moment[p] = 0.0
        for r in range(periods):
            gram[p, r] = _RIDGE * (p == r)
    for q in range(len(count)):
        for k in range(count.shape[1]):
            n, m, total = count[q, k], mean[q, k], 0.0
            for p in range(periods):
                total += n[p]
            if total == 0:
                continue
            size[q, k], level[q, k] = total, dot(n, m) / total
            for p in range(periods):
                if n[p] > 0:
                    moment[p] += n[p] * (m[p] - level[q, k])
                    gram[p, p] += n[p]
                    share = n[p] / total
                    for r in range(periods):
                        gram[p, r] -= share * n[r]
    used = 0
    for p in range(periods):
        used += gram[p, p] > 2 * _RIDGE
    invert(gram)
    for p in range(periods):
        effect[p] = dot(gram[p], moment)
    return max(used - 1, 0)


@kernel
def _adjust(
    count: Floats, mean: Floats, squares: Floats, effect: Floats, size: Floats, level: Floats, residual: Floats
) -> None:
    for q in range(len(count)):
        for k in range(count.shape[1]):
            if size[q, k] > 0:
                level[q, k] -= dot(count[q, k], effect) / size[q, k]
                total = squares[q, k]
                for p in range(len(effect)):
                    error = mean[q, k, p] - level[q, k] - effect[p]
                    total += count[q, k, p] * error * error
                residual[q, k] = total


@kernel
def _variances(size: Floats, level: Floats, residual: Floats, periods: int, out: Floats) -> float:
    total = freedom = largest = 0.0
    for k in range(len(out)):
        own = own_freedom = 0.0
        for q in range(len(size)):
            own += residual[q, k]
            own_freedom += max(size[q, k] - 1, 0.0)
            largest = max(largest, level[q, k] * level[q, k])
        out[k] = own / max(own_freedom, 1.0)
        total += own
        freedom += own_freedom
    freedom = max(freedom - periods, 0.0)
    for k in range(len(out)):
        out[k] = max(out[k], total / max(freedom, 1.0), _ROUNDING * largest)
    return freedom
