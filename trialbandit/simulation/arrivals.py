"""The outcomes that simulated trials are waiting for."""

import math
from collections.abc import Iterator

import numpy as np

from trialbandit.arrays import Array, Floats, Ints
from trialbandit.batch import Batched
from trialbandit.compiled import cpu, kernel
from trialbandit.simulation.cohort import Cohort

_AT_ONCE = 128  # outcomes a trial, on average, that are handed over in one group


class Arrivals(Batched):
    """Every outcome that could arrive, in order of time. Those on arms that were not given are passed over."""

    per_patient = alike = ("queue",)
    per_trial = ("passed",)

    def __init__(self, cohort: Cohort) -> None:
        trials = cohort.reward.shape[1]
        time = cohort.known_at.swapaxes(1, 2).reshape(-1, cohort.known_at.shape[1])
        in_order = (time[1:] >= time[:-1]).all()
        order = np.arange(len(time))[:, None] if in_order else np.argsort(time, axis=0, kind="stable")
        self.queue = np.ascontiguousarray(order, dtype=np.int32)
        """[position, trial]: a patient, or patient * arms + arm where the arm decides the time."""
        self.passed = np.zeros(trials, dtype=np.int64)
        room = _AT_ONCE * trials
        self._found = np.empty(room, dtype=np.int64), np.empty(room, dtype=np.int64), np.empty(room)

    def before(self, time: Floats, cohort: Cohort, arms: Ints, patients: Ints) -> Iterator[tuple[Ints, Ints, Floats]]:
        """What is newly known before each trial's `time`, of its `patients`: trial, patient, reward (NaN if lost).

        Each group overwrites the last.
        """
        trial, patient, reward = self._found
        size = len(trial)
        while size == len(trial):
            given = time, cohort.known_at, patients, arms, cohort.reward, cohort.lost
            size = _pop(self.queue, self.passed, *given, trial, patient, reward)
            yield trial[:size], patient[:size], reward[:size]


@kernel
def _pop(
    queue: Array, passed: Ints, time: Floats, known_at: Floats, patients: Ints, arms: Ints, rewards: Floats,
    lost: Array, trial: Ints, patient: Ints, reward: Floats,
) -> int:  # fmt: skip
    cpu.short_loops()
    width, size = np.uint64(known_at.shape[2]), 0
    for t in range(len(passed)):
        column, own = np.uint64(min(t, queue.shape[1] - 1)), np.uint64(min(t, len(time) - 1))
        while passed[t] < len(queue) and size < len(trial):
            event = np.uint64(queue[np.uint64(passed[t]), column])
            n, k = (event, np.uint64(0)) if width == 1 else (event // width, event % width)
            if known_at[n, own, k] >= time[own]:
                break
            passed[t] += 1
            arm = np.uint64(arms[n, t])
            if np.int64(n) < patients[t] and (width == 1 or arm == k):
                i = np.uint64(size)
                trial[i], patient[i] = t, n
                reward[i] = math.nan if lost[n, t, min(arm, np.uint64(lost.shape[2] - 1))] else rewards[n, t, arm]
                size += 1
    return size
