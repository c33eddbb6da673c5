"""What has happened in a batch of trials so far."""

import math

import numpy as np

from trialbandit.arrays import Array, Bools, Floats, Ints
from trialbandit.batch import Batched
from trialbandit.compiled import cpu, kernel
from trialbandit.context import Outcomes
from trialbandit.patients import Patients


class History(Batched):
    """The log of allocations and outcomes, with the axes [patient, trial].

    The data "as of m outcomes" are those of the patients `order[:m]`.
    """

    per_patient = (
        "arm",
        "probability",
        "eligible",
        "open",
        "adaptive",
        "seen_before",
        "reward",
        "settled",
        "order",
    )
    per_trial = ("seen", "lost")
    counters = ("enrolled",)

    def __init__(self, x: Patients, arms: int) -> None:
        """`x` becomes the log of covariates. A caller who knows them all can pass its own, and save a copy."""
        shape, trials = x.shape, x.shape[1]
        self.enrolled = 0
        """Rows in use. A trial that has stopped has fewer patients: see `Allocator.patients`."""
        self.x = x
        self.arm = np.zeros(shape, dtype=np.int64)
        self.probability = np.zeros((*shape, arms))
        """What the arm was drawn with, after all limits."""
        self.eligible = np.zeros((*shape, arms), dtype=np.bool_)
        self.open = np.zeros((*shape, arms), dtype=np.bool_)
        """Eligible, and not closed for this patient."""
        self.adaptive = np.zeros(shape, dtype=np.bool_)
        """False during burn-in."""
        self.seen_before = np.zeros(shape, dtype=np.int32)
        """How many outcomes had been observed when the patient was allocated."""
        self.reward = np.zeros(shape)
        """Meaningful once settled; NaN if the outcome is lost."""
        self.settled = np.zeros(shape, dtype=np.int32)
        """0 while awaited; else m, such that the outcome or its loss is known as of m outcomes."""
        self.order = np.zeros(shape, dtype=np.int32)
        """The patients whose outcomes were observed, in order of arrival."""
        self.seen = np.zeros(trials, dtype=np.int64)
        self.lost = np.zeros(trials, dtype=np.int64)

    def enroll(
        self, x: Patients, arm: Ints, probability: Floats, eligible: Bools, open: Bools, adaptive: Bools
    ) -> None:
        n = self.enrolled
        self.x[n], self.arm[n], self.probability[n] = x, arm, probability
        self.eligible[n], self.open[n], self.adaptive[n], self.seen_before[n] = eligible, open, adaptive, self.seen
        self.enrolled += 1

    def settle(self, trial: Ints, patient: Ints, reward: Floats) -> None:
        """Record outcomes in order of arrival. NaN means that the outcome will never be seen."""
        state = self.reward, self.settled, self.order, self.seen, self.lost
        if not _settle(*state, self.enrolled, trial, patient, reward):
            raise ValueError("an outcome came for a patient who is not enrolled, or who already has one")

    def outcomes(self, start: Ints, stop: Ints, log: Patients | None = None) -> Outcomes:
        """Each trial's outcomes from its `start`-th up to its `stop`-th.

        `log` stands in for the covariates, for a rule that sees only some of them.
        """
        index, reward = _between(self.order, self.arm, self.reward, start, stop)
        return Outcomes(index[0], index[1], index[2], reward, log or self.x)

    def arm_means(self) -> Floats:
        """Of the observed rewards: [trial, arm]. An arm with none has the mean of all."""
        count, total = np.zeros((2, *self.probability.shape[1:]))
        _add_up(self.arm[: self.enrolled], self.reward, self.settled, count, total)
        overall = total.sum(axis=1, keepdims=True) / np.maximum(count.sum(axis=1, keepdims=True), 1)
        means: Floats = np.where(count > 0, total / np.maximum(count, 1), overall)
        return means


@kernel
def _add_up(arm: Ints, reward: Floats, settled: Array, count: Floats, total: Floats) -> None:
    for n in range(len(arm)):
        for t in range(arm.shape[1]):
            if settled[n, t] and not math.isnan(reward[n, t]):
                count[t, arm[n, t]] += 1
                total[t, arm[n, t]] += reward[n, t]


@kernel
def _settle(
    rewards: Floats, settled: Array, order: Array, seen: Ints, lost: Ints, enrolled: int,
    trial: Ints, patient: Ints, reward: Floats,
) -> bool:  # fmt: skip
    for i in range(len(trial)):
        t, n = np.uint64(trial[i]), np.uint64(patient[i])
        if not 0 <= patient[i] < enrolled or settled[n, t]:
            return False
        rewards[n, t], settled[n, t] = reward[i], seen[t] + 1
        if math.isnan(reward[i]):
            lost[t] += 1
        else:
            order[np.uint64(seen[t]), t] = n
            seen[t] += 1
    return True


@kernel(allocates=True)
def _between(order: Array, arm: Ints, rewards: Floats, start: Ints, stop: Ints) -> tuple[Ints, Floats]:
    cpu.short_loops()
    size = 0
    for t in range(len(start)):
        size += max(stop[t] - start[t], 0)
    index, reward = np.empty((3, size), dtype=np.int64), np.empty(size)
    i = np.uint64(0)
    for t in range(len(start)):
        for position in range(start[t], stop[t]):
            n = np.uint64(order[np.uint64(position), t])
            index[0, i], index[1, i], index[2, i], reward[i] = t, n, arm[n, t], rewards[n, t]
            i += np.uint64(1)
    return index, reward
