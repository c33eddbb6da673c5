"""Each arm's count, mean and variance."""

import numpy as np

from trialbandit.arrays import Floats, Ints
from trialbandit.batch import Batched
from trialbandit.compiled import cpu, kernel
from trialbandit.context import Outcomes


class Moments(Batched):
    """Running moments of the rewards, by Welford's method: [trial, arm]."""

    per_trial = ("count", "mean", "squares")

    def __init__(self, trials: int, arms: int) -> None:
        self.count = np.zeros((trials, arms))
        self.mean = np.zeros((trials, arms))
        """An arm with no outcome yet has the mean of the others' outcomes, so it is not favored or shunned."""
        self.squares = np.zeros((trials, arms))
        """The sum of squared deviations from the arm's mean."""

    def observe(self, outcomes: Outcomes) -> None:
        _update(self.count, self.mean, self.squares, outcomes.trial, outcomes.arm, outcomes.reward)

    def pooled_variance(self) -> Floats:
        """The variance within arms: [trial]. It is 0 until some arm has two different outcomes."""
        variance = np.empty(len(self.count))
        _pool(self.count, self.squares, variance)
        return variance


@kernel
def _update(count: Floats, mean: Floats, squares: Floats, trial: Ints, arm: Ints, reward: Floats) -> None:
    cpu.short_loops()
    for i in range(len(trial)):
        t, k = np.uint64(trial[i]), np.uint64(arm[i])
        count[t, k] += 1
        if count[t, k] == 1:
            mean[t, k] = reward[i]
        step = reward[i] - mean[t, k]
        mean[t, k] += step / count[t, k]
        squares[t, k] += step * (reward[i] - mean[t, k])
        fewest = 1.0
        for j in range(count.shape[1]):
            fewest = min(fewest, count[t, j])
        if fewest > 0:
            continue
        total, outcomes = 0.0, 0.0
        for j in range(count.shape[1]):
            total += count[t, j] * mean[t, j]
            outcomes += count[t, j]
        for j in range(count.shape[1]):
            if count[t, j] == 0:
                mean[t, j] = total / outcomes


@kernel
def pooled_variance(count: Floats, squares: Floats) -> float:
    """The variance within the arms of one trial."""
    cpu.short_loops()
    total, freedom = 0.0, 0.0
    for k in range(len(count)):
        total += squares[k]
        freedom += max(count[k] - 1, 0.0)
    return total / max(freedom, 1.0)


@kernel
def _pool(count: Floats, squares: Floats, out: Floats) -> None:
    for t in range(len(out)):
        out[t] = pooled_variance(count[t], squares[t])
