"""The working regression: it sharpens the analysis, whose validity does not depend on its being right.

Each column has a coefficient for every arm, with a normal prior under which the arms are alike but not
equal. A Kalman filter updates them, keeping their covariance between arms and dropping that between
columns, so that an update takes time in proportion to the number of columns. Variances are multiples of
the noise variance, so nothing depends on units.
"""

from dataclasses import dataclass

import numpy as np

from trialbandit.arrays import Floats
from trialbandit.compiled import kernel


@dataclass(frozen=True)
class Prior:
    """The variance that each part of the model is expected to explain, as a multiple of the noise."""

    arm: float
    prognosis: float
    interaction: float
    drift: float
    """Of a random walk that all arms share, over the whole trial."""

    def covariance(self, variances: Floats, arms: int) -> Floats:
        """[arm, arm, column]. The first column is the intercept, of which nothing is known.

        Only the lower triangle of the arms is kept up to date.
        """
        shared, own = self.prognosis * variances, self.interaction * variances
        shared[0], own[0] = 1e4, self.arm
        covariance: Floats = shared + np.eye(arms)[..., None] * own
        return covariance


BINARY = Prior(arm=0.04, prognosis=0.1, interaction=0.1, drift=0.015)
CONTINUOUS = Prior(arm=0.15, prognosis=0.8, interaction=0.3, drift=0.1)
OBSERVED = Prior(arm=0.2, prognosis=0.1, interaction=0.05, drift=0.0)
"""For the chance that an outcome is observed."""


@kernel(sums=True, inline=True)
def predict(mean: Floats, arm: int, x: Floats) -> float:
    total = 0.0
    for j in range(len(x)):
        total += mean[arm, j] * x[j]
    return total


@kernel(sums=True, inline=True)
def contrast_variance(covariance: Floats, a: int, b: int, x: Floats) -> float:
    first, second, cross, total = covariance[a, a], covariance[b, b], covariance[max(a, b), min(a, b)], 0.0
    for j in range(len(x)):
        total += (first[j] + second[j] - 2 * cross[j]) * x[j] * x[j]
    return total


@kernel(sums=True, inline=True)
def learn(mean: Floats, covariance: Floats, arm: int, x: Floats, error: float, drift: float, gain: Floats) -> float:
    """Take in one prediction's error, and return its square over its expected size. `gain` is scratch space."""
    arms, spread = len(mean), 1.0
    for k in range(arms):
        shared = covariance[max(arm, k), min(arm, k)]
        for j in range(len(x)):
            gain[k, j] = shared[j] * x[j]
    for j in range(len(x)):
        spread += gain[arm, j] * x[j]
    shrink = 1 / spread
    for k in range(arms):
        for j in range(len(x)):
            mean[k, j] += gain[k, j] * (error * shrink)
        for other in range(k + 1):
            for j in range(len(x)):
                covariance[k, other, j] -= gain[k, j] * gain[other, j] * shrink
            covariance[k, other, 0] += drift
    return error * error * shrink
