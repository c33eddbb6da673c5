"""Where along each number an arm has hardly been tried, and whether its first outcomes there were a surprise.

A smooth fit says that an arm which did badly at some values does badly between them. Trying the gaps,
and following up a good surprise, finds the narrow range in which it may be best.
"""

import numpy as np

from trialbandit.arrays import Floats, Ints
from trialbandit.batch import Batched
from trialbandit.compiled import kernel

_NOVELTY = 4.0
_SURPRISE = 5.5
_OVERLAP = 1.5  # neighboring knots share each outcome; this makes one outcome count as about one where it fell


class Scout(Batched):
    per_trial = ("sums",)

    def __init__(self, trials: int, arms: int, numbers: int, intervals: int) -> None:
        self.sums = np.zeros((trials, numbers, intervals + 1, arms, 2))
        """At evenly spaced quantiles: the outcomes nearby, and the sum of their residuals."""
        self.effort = (arms - 1) ** -1.5 / max(numbers, 1) ** 1.75
        """The more arms and numbers, the more places there are to look, and the less each can be given.

        Surprises are discounted by it twice, since more of them are then luck.
        """

    def observe(self, trial: Ints, arm: Ints, unit: Floats, residual: Floats) -> None:
        _add(self.sums, trial, arm, np.ascontiguousarray(unit), residual)

    def bonus(self, trial: Ints, unit: Floats, variance: Floats) -> Floats:
        """In the reward's units: [trial, arm]. It fades with the square of the arm's outcomes near the patient."""
        out = np.zeros((len(unit), self.sums.shape[3]))
        _bonus(self.sums, trial, np.ascontiguousarray(unit), variance, self.effort, out)
        return out


@kernel
def _add(sums: Floats, trial: Ints, arm: Ints, unit: Floats, residual: Floats) -> None:
    for i in range(len(trial)):
        for j in range(unit.shape[1]):
            at = unit[i, j] * (sums.shape[2] - 1)
            for knot in range(int(at), int(at) + 2):
                weight = _OVERLAP * (1 - abs(at - knot))
                sums[trial[i], j, knot, arm[i], 0] += weight
                sums[trial[i], j, knot, arm[i], 1] += weight * residual[i]


@kernel
def _bonus(sums: Floats, trial: Ints, unit: Floats, variance: Floats, effort: float, out: Floats) -> None:
    for t in range(len(unit)):
        novelty = _NOVELTY * variance[t] ** 0.5
        for j in range(unit.shape[1]):
            at = unit[t, j] * (sums.shape[2] - 1)
            low, high, part = sums[trial[t], j, int(at)], sums[trial[t], j, int(at) + 1], at - int(at)
            for k in range(out.shape[1]):
                near = 1 + low[k, 0] + part * (high[k, 0] - low[k, 0])
                residuals = low[k, 1] + part * (high[k, 1] - low[k, 1])
                out[t, k] += effort * (novelty + effort * _SURPRISE * residuals) / (near * near)
