"""Finished trials, with the quantities that several metrics need."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from trialbandit.arrays import Array, Bools, Floats, Ints
from trialbandit.compiled import cpu, kernel
from trialbandit.engine.allocator import Allocator
from trialbandit.patients import Patients
from trialbandit.protocol.model import Protocol
from trialbandit.simulation.cell import Cell
from trialbandit.simulation.cohort import Cohort, People

_EQUAL = 1e-12  # true means this close, relative to their size, differ only by rounding


class Key(NamedTuple):
    """A row of the summary. `arm` and `subgroup` are empty where the metric covers all."""

    metric: str
    arm: str = ""
    subgroup: str = ""


Measures = dict[Key, Floats]
"""One value a trial; NaN where a trial has none, such as a mean over an empty subgroup."""


@dataclass(frozen=True)
class Finished:
    cell: Cell
    replicate: Ints
    cohort: Cohort
    allocator: Allocator

    @property
    def protocol(self) -> Protocol:
        return self.cell.protocol

    @property
    def groups(self) -> list[str]:
        """All patients, then each subgroup."""
        return ["", *self.protocol.subgroups]

    @cached_property
    def patients(self) -> Ints:
        """Each trial's size. Later rows of its history and cohort do not count."""
        return self.allocator.patients

    @cached_property
    def recommended(self) -> Floats:
        """The share of each arm in the recommendation for each future patient: [trial, patient, arm]."""
        return self.allocator.recommend(self.future_x, trial_first(self.cohort.future.eligible))

    @cached_property
    def future_x(self) -> Patients:
        """[trial, patient]"""
        return self.cohort.future.x.map(trial_first)


def trial_first(log: Array) -> Array:
    return np.ascontiguousarray(log.swapaxes(0, 1))


def ratio(top: Array, bottom: Array) -> Floats:
    """NaN where there is nothing to divide by."""
    result: Floats = top / np.where(bottom > 0, bottom, np.nan)
    return result


def gaps(people: People) -> Floats:
    """How far each arm's true mean falls short of the patient's best: [..., arm]. NaN if not eligible."""
    out, arms = np.empty(people.mean.shape), people.mean.shape[-1]
    _gaps(people.mean.reshape(-1, arms), people.eligible.reshape(-1, arms), out.reshape(-1, arms))
    return out


@kernel
def _gaps(mean: Floats, eligible: Bools, out: Floats) -> None:
    cpu.short_loops()
    for i in range(len(out)):
        best = extremes(mean[i], eligible[i])[1]
        for k in range(out.shape[1]):
            out[i, k] = shortfall(mean[i, k], best) if eligible[i, k] else math.nan


@kernel
def extremes(mean: Floats, eligible: Bools) -> tuple[float, float]:
    """One patient's worst and best true mean."""
    cpu.short_loops()
    worst, best = math.inf, -math.inf
    for k in range(len(mean)):
        if eligible[k]:
            worst, best = min(worst, mean[k]), max(best, mean[k])
    return worst, best


@kernel
def shortfall(mean: float, best: float) -> float:
    return (best - mean) * (best - mean > _EQUAL * abs(best))
