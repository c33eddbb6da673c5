"""Gaussian kernel regression on one covariate, at a cost that does not depend on the number of patients.

A bell of width h, repeated with a period that keeps its copies off [0, 1], is a sum of about period / h
cosines. Each arm's sums of sines and cosines, with and without the reward, therefore serve every bandwidth.
"""

import math

import numpy as np

from trialbandit.arrays import Bools, Floats, Ints
from trialbandit.compiled import kernel
from trialbandit.context import Outcomes
from trialbandit.estimators.base import Learner
from trialbandit.estimators.sample import PlainSample, Space, cell_of
from trialbandit.estimators.smoother import SKIP
from trialbandit.linalg import add_scaled, dot

REACH = 8.0
"""The SDs beyond which a bell is below 1e-13 of its height."""

_LEAST_WEIGHT = 1e-3  # for each patient in the sums; with less, their rounding errors would show
_LEAST_TOTAL = 1e-9  # of the arm's; where all rewards nearby are 0, rounding errors would break the arms' tie


class Harmonics(Learner):
    """For a sample with one number, whose factors all define strata."""

    per_trial = ("sums",)

    def __init__(self, sample: PlainSample, bandwidths: Floats) -> None:
        self.sample, self.bandwidths = sample, bandwidths
        later, strata = bandwidths[len(bandwidths) // 16 :], sample.space.strata  # early on, a scan is as quick
        self.widest = float(later.max() if strata == 1 else min(later.max(), 1 / REACH))
        self.frequency = 2 * math.pi / (1 + REACH * self.widest)
        needed = REACH / (self.frequency * later[later <= self.widest]) + 1
        most = 3 * math.sqrt(len(bandwidths) / strata)  # a bell that needs more terms is narrow, and quicker to scan
        terms = math.ceil(needed[needed <= most].max(initial=0))
        self.sums = np.zeros((*sample.starts.shape[:2], strata, 2, 2 * terms))
        """[trial, arm, stratum, without and with the reward, the cosine and sine of each term]"""

    def observe(self, outcomes: Outcomes) -> None:
        given = outcomes.trial, outcomes.arm, self.sample.places(outcomes.x), outcomes.reward
        _add(self.sums, self.sample.space, self.frequency, *given, np.empty(self.sums.shape[4]))

    def predict(self, places: Floats, enrolled: Ints, out: Floats, done: Bools) -> None:
        """Fill `out` [trial, point, arm] wherever the series is exact, and mark that in `done`."""
        given = places, self.bandwidths, self.widest, enrolled
        _predict(self.sums, self.sample.space, self.frequency, *given, np.empty(self.sums.shape[4]), out, done)


@kernel
def _waves(angle: float, damping: float, out: Floats) -> None:
    """exp(-damping m^2) times cos(m angle) and sin(m angle), for m = 0, 1, ..."""
    turn_cos, turn_sin, ratio = math.cos(angle), math.sin(angle), math.exp(-damping)
    cos, sin, size, shrink = 1.0, 0.0, 1.0, ratio * ratio
    for m in range(len(out) // 2):
        out[2 * m], out[2 * m + 1] = size * cos, size * sin
        cos, sin = cos * turn_cos - sin * turn_sin, sin * turn_cos + cos * turn_sin
        size, ratio = size * ratio, ratio * shrink


@kernel
def _add(
    sums: Floats, space: Space, frequency: float, trial: Ints, arm: Ints, places: Floats, reward: Floats, waves: Floats
) -> None:
    for i in range(len(trial)):
        own = sums[trial[i], arm[i], cell_of(space, places[i], 0.0) // space.slices]
        _waves(frequency * places[i, 0], 0.0, waves)
        add_scaled(own[0], waves, 1.0)
        add_scaled(own[1], waves, reward[i])


@kernel
def _predict(
    sums: Floats, space: Space, frequency: float, places: Floats, bandwidths: Floats, widest: float, enrolled: Ints,
    scratch: Floats, out: Floats, done: Bools,
) -> None:  # fmt: skip
    for t in range(out.shape[0]):
        h = bandwidths[enrolled[t]]
        terms = REACH / (frequency * h) + 1
        if enrolled[t] == SKIP or h > widest or terms > len(scratch) // 2:
            continue
        waves, height = scratch[: 2 * math.ceil(terms)], frequency * h * math.sqrt(2 / math.pi)
        for p in range(out.shape[1]):
            place = places[t, p, 0]
            _waves(frequency * place[0], 0.5 * (frequency * h) ** 2, waves)
            waves[0] = 0.5
            stratum = cell_of(space, place, 0.0) // space.slices
            for k in range(out.shape[2]):
                own = sums[t, k, stratum]
                weights, total = dot(waves, own[0]), dot(waves, own[1])
                if height * weights > _LEAST_WEIGHT * own[0, 0] and abs(total) >= _LEAST_TOTAL * abs(own[1, 0]):
                    out[t, p, k], done[t, p, k] = total / weights, True
