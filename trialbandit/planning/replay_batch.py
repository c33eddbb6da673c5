"""Rejection replay (Li et al. 2010) of one policy, for a batch of orderings in lock step.

A trial reads rows until it keeps one, which it does with the chance p_policy(arm) * match. The policy
learns from kept rows alone. Every row that is read is scored, by its chance of being kept: that has
the same expectation as scoring the kept ones, and less noise.
"""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from trialbandit.analysis.stopping import build_allocator
from trialbandit.arrays import Array, Bools, Floats, Ints
from trialbandit.compiled import kernel
from trialbandit.engine.allocator import Offer
from trialbandit.patients import Patients
from trialbandit.planning.finished_trial import row_kinds
from trialbandit.planning.replay_log import ReplayLog
from trialbandit.protocol.model import Protocol
from trialbandit.simulation.cell import checkpoints

WEIGHT, OUTCOME, EQUAL_WEIGHT, EQUAL_OUTCOME, ARMS = range(5)
"""The sums over the rows that a trial has read. From ARMS on, they are of each arm's probability."""


@dataclass(frozen=True)
class Batch:
    protocol: Protocol
    policy: str
    log: ReplayLog
    kind: Ints
    """See `offer_kinds`."""
    trials: range
    orderings: int
    """The first so many trials replay the data. Each pair after them replays one bootstrap sample."""


@dataclass(frozen=True)
class Replayed:
    sums: Floats
    """[trial, group, sum]"""
    course: Floats
    """[trial, checkpoint, arm]: the sums of the arms' probabilities so far."""
    patients: Ints
    reason: Ints
    """Why the policy stopped its trial, if it did."""


def rows_needed(log: ReplayLog, planned: int) -> int:
    """Enough rows for all but one replay in 30,000 to reach the planned size, or else all that there are."""
    return min(len(log), math.ceil((planned + 4 * math.sqrt(planned) + 8) / log.rate))


def course_points(log: ReplayLog, planned: int) -> Ints:
    return checkpoints(min(planned, round(log.rate * len(log))))


def offer_kinds(log: ReplayLog, protocol: Protocol, policy: str) -> Ints:
    """Rows of one kind get the same probabilities from the policy, so that one offer serves for a run of them."""
    settings = protocol.policies[policy]
    numbers, factors = protocol.context(settings).encoding.columns_in(protocol.encoding)
    used = (log.x.standard[:, numbers], log.x.levels[:, factors]) if settings.uses_covariates else ()
    return row_kinds(np.hstack((log.eligible, *used)))


def run_replays(batch: Batch) -> Replayed:
    return _Replays(batch).run()


def _orderings(batch: Batch) -> tuple[Array, Floats]:
    """Each trial's rows in the order in which it reads them, and a uniform number for each."""
    log, seed = batch.log, batch.protocol.simulation.seed
    size = rows_needed(log, batch.protocol.trial.patients)
    rows, uniform = np.empty((len(batch.trials), size), dtype=np.int32), np.empty((len(batch.trials), size))
    strata = log.arm if log.fixed_arms else np.zeros(len(log), dtype=np.int64)
    members, counts = np.argsort(strata, kind="stable"), np.bincount(strata)
    for position, trial in enumerate(batch.trials):
        again = trial - batch.orderings
        generator = np.random.default_rng([seed, 0, trial] if again < 0 else [seed, 1, again])
        if again >= 0:
            sampler = np.random.default_rng([seed, 2, again // 2])
            stratum = strata[members[np.arange(size) * len(log) // size]]
            chosen = generator.permutation(
                members[(counts.cumsum() - counts)[stratum] + sampler.integers(counts[stratum])]
            )
        else:
            chosen = generator.choice(len(log), size, replace=False)
        rows[position], uniform[position] = np.sort(chosen) if log.ordered else chosen, generator.random(size)
    return rows, uniform


class _Replays:
    def __init__(self, batch: Batch) -> None:
        protocol, log, trials = batch.protocol, batch.log, len(batch.trials)
        policy = protocol.policies[batch.policy]
        self.log, self.kind, self.planned = log, batch.kind, protocol.trial.patients
        self.allocator = build_allocator(protocol, policy, trials)
        self.rows, self.uniform = _orderings(batch)
        self.reward = protocol.outcome.reward(log.outcome)
        self.cursor = np.zeros(trials, dtype=np.int64)
        self.alive = np.ones(trials, dtype=np.bool_)
        """Has neither stopped nor run out of rows. The others go through the motions, and nothing counts."""
        self.current = self.rows[:, 0].astype(np.int64)
        """The row that each trial is looking at, or has just kept."""
        self.sums = np.zeros((trials, log.groups.shape[1], ARMS + len(protocol.arms)))
        self.awaited: deque[Floats] = deque()
        self.delivered = 0
        self.reason = np.zeros(trials, dtype=np.int64)

    def run(self) -> Replayed:
        points = course_points(self.log, self.planned)
        course = np.empty((len(self.alive), len(points), self.sums.shape[2] - ARMS))
        patients, point = np.zeros(len(self.alive), dtype=np.int64), 0
        for patient in range(self.planned):
            self._deliver(int(self.log.known[patient]))
            if not self.alive.any():
                break
            self._enroll()
            patients += self.alive
            if point < len(points) and patient + 1 == points[point]:
                course[:, point], point = self.sums[:, 0, ARMS:], point + 1
        course[:, point:] = self.sums[:, :1, ARMS:]
        if self.alive.any():
            self._deliver(self.planned)
        return Replayed(self.sums, course, patients, self.reason)

    def _deliver(self, known: int) -> None:
        monitor, trials = self.allocator.monitor, len(self.alive)
        for patient in range(self.delivered, known):
            self.allocator.observe(np.arange(trials), np.full(trials, patient), self.awaited.popleft())
        self.delivered = known
        if monitor.test is not None:
            np.copyto(self.reason, monitor.reason, where=self.alive)
            self.alive &= ~monitor.ended

    def _patients(self) -> Patients:
        return self.log.x.map(lambda part: part.take(self.current, 0))

    def _offer(self) -> Offer:
        return self.allocator.offer(self._patients(), self.log.eligible.take(self.current, 0))

    def _enroll(self) -> None:
        """Have each trial read on until it keeps a row, and give that patient their logged arm."""
        log, searching = self.log, np.zeros_like(self.alive)
        state = self.rows, self.uniform, self.cursor, self.current, self.alive, searching
        _start(self.rows, self.cursor, self.current, self.alive, searching)
        data = self.kind, log.arm, log.match, log.outcome, log.eligible, log.groups
        offer, rule = self._offer(), self.allocator.rule
        used = offer.probabilities.copy()
        while _read(*state, *data, offer.probabilities, used, self.sums):
            rule.focus(searching)
            offer = self._offer()
        rule.focus(None)
        kept = self._patients()  # of the kind that was offered, but perhaps other in what the rule does not use
        offer = replace(offer, x=kept, visible=self.allocator.visible(kept), probabilities=used)
        self.allocator.assign(offer, np.where(self.alive, log.arm[self.current], used.argmax(axis=1)))
        self.awaited.append(np.where(self.alive, self.reward[self.current], np.nan))


@kernel
def _start(rows: Array, cursor: Ints, current: Ints, alive: Bools, searching: Bools) -> None:
    for t in range(len(alive)):
        alive[t] = alive[t] and cursor[t] < rows.shape[1]
        searching[t] = alive[t]
        if alive[t]:
            current[t] = rows[t, cursor[t]]


@kernel
def _read(
    rows: Array, uniform: Floats, cursor: Ints, current: Ints, alive: Bools, searching: Bools,
    kind: Ints, arm: Ints, match: Floats, outcome: Floats, eligible: Bools, groups: Bools,
    probabilities: Floats, used: Floats, sums: Floats,
) -> bool:  # fmt: skip
    """Read as far as these probabilities hold. Returns whether some trial has moved to a row that needs an offer.

    `used` gets the probabilities of each trial's `current` row.
    """
    moved = False
    for t in range(len(alive)):
        if not searching[t]:
            continue
        offered = current[t]
        for k in range(used.shape[1]):
            used[t, k] = probabilities[t, k]
        while searching[t] and kind[current[t]] == kind[offered]:
            i, choices = current[t], 0
            for k in range(eligible.shape[1]):
                choices += eligible[i, k]
            chance = probabilities[t, arm[i]] * match[i]
            for g in range(groups.shape[1]):
                if groups[i, g]:
                    sums[t, g, WEIGHT] += chance
                    sums[t, g, OUTCOME] += chance * outcome[i]
                    sums[t, g, EQUAL_WEIGHT] += match[i] / choices
                    sums[t, g, EQUAL_OUTCOME] += match[i] / choices * outcome[i]
                    for k in range(eligible.shape[1]):
                        sums[t, g, ARMS + k] += probabilities[t, k]
            cursor[t] += 1
            if uniform[t, cursor[t] - 1] < chance:
                searching[t] = False
            elif cursor[t] == rows.shape[1]:
                searching[t] = alive[t] = False
            else:
                current[t] = rows[t, cursor[t]]
        moved |= kind[current[t]] != kind[offered]
    return moved
