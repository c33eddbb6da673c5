"""Which arms are closed, where, since when and on what evidence."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from trialbandit.arrays import Array, Bools, Floats, Ints
from trialbandit.batch import Batched
from trialbandit.compiled import cpu, kernel
from trialbandit.patients import Patients
from trialbandit.policies.regions import EVERYONE, Eliminations, Regions


class Reason(IntEnum):
    """Why an arm was closed, or a trial stopped."""

    NONE = 0
    SUPERIORITY = 1
    INFERIORITY = 2
    EQUIVALENCE = 3
    FUTILITY = 4
    ELIMINATION = 5
    BOARD = 6


@dataclass(frozen=True)
class Events:
    """Closures, ordered by trial and time."""

    trial: Ints
    enrolled: Ints
    """The closure came after this many patients."""
    cell: Ints
    arm: Ints
    reason: Ints
    statistic: Floats
    threshold: Floats


class Closures(Batched):
    """An arm is closed in a cell at most once, so the events fit in [trial, cell, arm] arrays."""

    per_trial = ("closed", "enrolled", "reason", "evidence", "active", "count")

    def __init__(self, regions: Regions, trials: int, arms: int) -> None:
        self.regions = regions
        shape = trials, regions.count, arms
        self.closed = np.zeros(shape, dtype=np.bool_)
        self.enrolled = np.zeros(shape, dtype=np.int32)
        self.reason = np.zeros(shape, dtype=np.int8)
        self.evidence = np.zeros((*shape, 2))
        self.active = np.ones((trials, arms), dtype=np.bool_)
        """The arms that are not closed for everyone."""
        self.count = np.zeros(trials, dtype=np.int64)

    def close(self, proposed: Eliminations, enrolled: int, reason: Reason | Ints, spared: int = -1) -> None:
        """Close arms in order, but never the last of a cell, nor the arm `spared`."""
        state = self.closed, self.enrolled, self.reason, self.evidence, self.active, self.count
        trial, cell, arm = (np.asarray(a, dtype=np.int64) for a in (proposed.trial, proposed.cell, proposed.arm))
        evidence = np.column_stack((proposed.statistic, proposed.threshold)).astype(np.float64)
        reasons = np.full(len(proposed.trial), reason, dtype=np.int64)
        _close(*state, trial, cell, arm, evidence, reasons, enrolled, spared)

    def open_for(self, x: Patients, eligible: Bools, *, with_winners: bool = False) -> Bools:
        """The arms that patients [trial, point] may be given: [trial, point, arm].

        Closures never leave a patient without an arm. If they would, the one that was closed last is
        open to that patient; an arm closed only in a region goes before one that has left the trial.

        Args:
            x: The patients, in the encoding of the regions.
            eligible: The arms that they could get if none were closed.
            with_winners: Count an arm that left the trial for being superior as open.
        """
        if not self.count.any():
            return eligible
        out, ignored = np.empty(eligible.shape, dtype=np.bool_), Reason.SUPERIORITY if with_winners else -1
        _open(
            self.reason,
            self.enrolled,
            self.regions.locate(x),
            np.ascontiguousarray(eligible),
            int(ignored),
            out,
        )
        return out

    def events(self) -> Events:
        found = np.nonzero(self.closed)
        trial, cell, arm = (a[np.lexsort((found[1], found[2], self.enrolled[found], found[0]))] for a in found)
        at = trial, cell, arm
        enrolled, reason = self.enrolled[at].astype(np.int64), self.reason[at].astype(np.int64)
        return Events(trial, enrolled, cell, arm, reason, self.evidence[at][:, 0], self.evidence[at][:, 1])


@kernel
def _close(
    closed: Bools, when: Array, why: Array, evidence: Floats, active: Bools, count: Ints,
    trial: Ints, cell: Ints, arm: Ints, given: Floats, reason: Ints, enrolled: int, spared: int,
) -> None:  # fmt: skip
    for i in range(len(trial)):
        t, c, k = trial[i], cell[i], arm[i]
        left = 0
        for j in range(active.shape[1]):
            left += active[t, j] and not closed[t, c, j]
        if k != spared and left > 1 and active[t, k] and not closed[t, c, k]:
            closed[t, c, k], when[t, c, k], why[t, c, k] = True, enrolled, reason[i]
            evidence[t, c, k, 0], evidence[t, c, k, 1] = given[i, 0], given[i, 1]
            active[t, k] = c != EVERYONE
            count[t] += 1


@kernel
def _standing(why: Array, when: Array, cells: Ints, arm: int, ignored: int) -> int:
    """Ranks an arm for one patient: open, then closed in a region, then gone; and later before earlier."""
    cpu.short_loops()
    standing = 1 << 40
    for c in cells:
        if why[c, arm] != 0 and why[c, arm] != ignored:
            standing = min(standing, when[c, arm] + (0 if c == EVERYONE else 1 << 32))
    return standing


@kernel
def _open(why: Array, when: Array, cells: Ints, eligible: Bools, ignored: int, out: Bools) -> None:
    cpu.short_loops()
    for t in range(out.shape[0]):
        for p in range(out.shape[1]):
            best = 0
            for k in range(out.shape[2]):
                standing = _standing(why[t], when[t], cells[t, p], k, ignored) if eligible[t, p, k] else -1
                if standing > best:
                    best = standing
                    for j in range(k):
                        out[t, p, j] = False
                out[t, p, k] = standing == best
