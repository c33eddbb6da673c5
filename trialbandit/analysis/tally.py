"""What the two estimators have in common: running sums over patients, in the order of enrollment."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from trialbandit.arrays import Array, Bools, Floats, Ints
from trialbandit.batch import Batched
from trialbandit.compiled import kernel
from trialbandit.engine.history import History

ROW = 8
FEWEST = 3
"""Outcomes that each arm needs for an estimate."""
BLOCK = 32
"""Trials whose sums advance together: enough to read whole runs of the log, few enough to stay in the cache."""


class Log(NamedTuple):
    """A `History`, as kernels take it."""

    unit: Floats
    standard: Floats
    levels: Ints
    arm: Ints
    probability: Floats
    eligible: Bools
    open: Bools
    adaptive: Bools
    reward: Floats
    settled: Array


def log_of(history: History) -> Log:
    x = history.x
    return Log(x.unit, x.standard, x.levels, *(getattr(history, name) for name in Log._fields[3:]))


class Span(NamedTuple):
    """For each of some trials, the patients from `start` up to `stop` who were settled as of `known` outcomes."""

    row: Ints
    """In the tally."""
    trial: Ints
    """In the log."""
    start: Ints
    stop: Ints
    known: Ints


@dataclass(frozen=True)
class Means:
    """Estimated mean rewards of pairs of arms. NaN where there is no estimate."""

    mean: Floats
    """[..., side]: the arm, then the one that it is compared with."""
    variance: Floats
    """[..., 3]: of the two means, then their covariance."""
    freedom: Floats
    """The degrees of freedom of the variance."""
    slope: Floats | None
    """For risks, [..., side]: how much a mean's variance grows with risk (1 - risk). It is 1 / n in a simple sample."""

    @classmethod
    def from_rows(cls, rows: Floats, origin: Floats | float, *, binary: bool) -> "Means":
        """From a kernel's [..., ROW]: the means less `origin`, `variance`, `freedom`, and each side's 1 / n."""
        return cls(rows[..., :2] + origin, rows[..., 2:5], rows[..., 5], rows[..., 6:] if binary else None)

    def __getitem__(self, index: Any) -> "Means":
        """Along the leading axes."""
        slope = None if self.slope is None else self.slope[index]
        return Means(self.mean[index], self.variance[index], self.freedom[index], slope)

    @property
    def difference(self) -> Floats:
        return self.mean[..., 0] - self.mean[..., 1]

    def error(self) -> Floats:
        """The standard error of `difference`."""
        variance = self.variance[..., 0] + self.variance[..., 1] - 2 * self.variance[..., 2]
        error: Floats = np.sqrt(np.where(variance > 0, variance, np.nan))
        return error


class Tally(Batched, ABC):
    """Sums that are final up to the first patient whose outcome is awaited, so that no look redoes them."""

    per_trial: ClassVar[tuple[str, ...]] = ("done",)

    def __init__(self, trials: int) -> None:
        self.done = np.zeros(trials, dtype=np.int64)

    @abstractmethod
    def add(self, log: Log, span: Span, member: Bools) -> None: ...

    def as_of(self, history: History, trial: Ints, known: Ints, member: Bools) -> tuple["Tally", Ints]:
        """The sums over all patients who were settled as of `known` outcomes: a tally, and the trials' rows in it."""
        log, start = log_of(history), self.done[trial]
        gap, end = np.empty((2, len(trial)), dtype=np.int64)
        _reach(history.settled, history.enrolled, trial, start, known, gap, end)
        self.add(log, Span(trial, trial, start, gap, known), member)
        self.done[trial] = gap
        if (gap == end).all():
            return self, trial
        ahead, rows = self.take(trial), np.arange(len(trial))
        ahead.add(log, Span(rows, trial, gap, end, known), member)
        return ahead, rows


@kernel
def _reach(settled: Array, enrolled: int, trial: Ints, start: Ints, known: Ints, gap: Ints, end: Ints) -> None:
    """Find the first patient who is not settled, and the end of those who are."""
    first = enrolled
    for i in range(len(trial)):
        gap[i] = end[i] = start[i]
        first = min(first, start[i])
    for n in range(first, enrolled):
        for i in range(len(trial)):
            if n >= start[i] and 0 < settled[n, trial[i]] <= known[i]:
                gap[i] += gap[i] == n
                end[i] = n + 1


@kernel
def rows_of(span: Span, block: int) -> tuple[int, int]:
    """The patients that the block of trials which starts at `block` spans."""
    first, last = span.start[block], span.stop[block]
    for i in range(block, min(block + BLOCK, len(span.row))):
        first, last = min(first, span.start[i]), max(last, span.stop[i])
    return first, last


@kernel(inline=True)
def counts(settled: Array, span: Span, i: int, n: int) -> bool:
    within: bool = span.start[i] <= n < span.stop[i] and 0 < settled[n, span.trial[i]] <= span.known[i]
    return within


@kernel
def satterthwaite(first: float, first_freedom: float, second: float, second_freedom: float) -> float:
    """The degrees of freedom of a sum of two variances."""
    share = first / (first + second) if first + second > 0 else 0.5
    return 1 / (share**2 / first_freedom + (1 - share) ** 2 / second_freedom)
