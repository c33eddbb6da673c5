"""Ridge regression, updated exactly by one rank-one step an outcome."""

import math
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from trialbandit import bounds
from trialbandit.arrays import Floats, Ints
from trialbandit.compiled import kernel
from trialbandit.context import Context, Outcomes
from trialbandit.errors import Problem
from trialbandit.estimators.base import Estimator, EstimatorSettings, Workspace
from trialbandit.estimators.moments import pooled_variance
from trialbandit.linalg import add_scaled, dot, multiply, packed_identity, quadratic, rank_one
from trialbandit.patients import Patients

Ridge = Annotated[float, Field(ge=1e-6, le=1e9)]
"""Any smaller, and rank-one updates would lose their digits."""


def width_problems(context: Context) -> Iterator[Problem]:
    """A regression's matrices are filled as they are made, so their size must be refused beforehand."""
    size = len(context.encoding.feature_covariates)
    if 8 * len(context.arms) * size * (size + 1) // 2 > bounds.TRIAL_BYTES:
        yield Problem(
            f"has {size:,} coefficients an arm, which need more than the limit of {bounds.TRIAL_BYTES >> 30} GB "
            "a trial; use fewer covariates or levels"
        )


class LinearSettings(EstimatorSettings):
    """Least squares on the standardized covariates, with a free intercept."""

    method: str = "linear"
    ridge: Ridge = 0.25
    """The penalty on each squared slope, which keeps collinear covariates harmless."""

    def problems(self, context: Context) -> Iterator[Problem]:
        return width_problems(context)

    def describe(self) -> str:
        return f"linear regression (ridge {self.ridge:g})"

    def build(self, workspace: Workspace) -> "Linear":
        return Linear(workspace, self.ridge)


class Linear(Estimator):
    """Features and rewards are centered as they come, so the outcome's origin does not matter."""

    per_trial = ("count", "center", "level", "slope", "inverse", "squares")

    def __init__(self, workspace: Workspace, ridge: float) -> None:
        self.encoding = workspace.context.encoding
        size = len(self.encoding.feature_covariates)
        self.count = np.zeros(workspace.shape)
        self.center = np.zeros((*workspace.shape, size))
        self.level = np.zeros(workspace.shape)
        self.slope = np.zeros((*workspace.shape, size))
        self.inverse = np.tile(packed_identity(size) / ridge, (*workspace.shape, 1))
        """Of the ridge plus the centered cross products; packed."""
        self.squares = np.zeros(workspace.shape)
        """The sum of squared residuals, plus the penalty."""

    def observe(self, outcomes: Outcomes) -> None:
        state = self.count, self.center, self.level, self.slope, self.inverse, self.squares
        x = self.encoding.features(outcomes.x)
        _update(*state, outcomes.trial, outcomes.arm, x, outcomes.reward, np.empty((2, x.shape[1])))

    def predict(self, points: Patients, enrolled: Ints, out: Floats) -> None:
        _predict(self.count, self.center, self.level, self.slope, self.encoding.features(points), out)

    def bounds(self, points: Patients, estimates: float, errors: float) -> Floats:
        """So many times the estimate plus so many of its standard errors: [trial, point, arm]."""
        x, out = self.encoding.features(points), np.empty((*points.shape, self.count.shape[1]))
        state = self.count, self.center, self.level, self.slope, self.inverse, self.squares
        _bound(*state, x, estimates, errors, np.empty(x.shape[2]), out)
        return out


@kernel
def _update(
    count: Floats, center: Floats, level: Floats, slope: Floats, inverse: Floats, squares: Floats,
    trial: Ints, arm: Ints, x: Floats, reward: Floats, scratch: Floats,
) -> None:  # fmt: skip
    offset, gain = scratch[0], scratch[1]
    for i in range(len(trial)):
        t, k = trial[i], arm[i]
        count[t, k] += 1
        weight = 1 - 1 / count[t, k]
        for j in range(len(offset)):
            offset[j] = x[i, j] - center[t, k, j]
        error = reward[i] - level[t, k] - dot(slope[t, k], offset)
        spread = multiply(inverse[t, k], offset, gain)
        step = weight * error * rank_one(inverse[t, k], gain, spread, weight)
        squares[t, k] += step * error
        add_scaled(slope[t, k], gain, step)
        add_scaled(center[t, k], offset, 1 / count[t, k])
        level[t, k] += (reward[i] - level[t, k]) / count[t, k]


@kernel
def _predict(count: Floats, center: Floats, level: Floats, slope: Floats, x: Floats, out: Floats) -> None:
    for t in range(out.shape[0]):
        for k in range(out.shape[2]):
            if count[t, k] > 0:
                intercept = level[t, k] - dot(slope[t, k], center[t, k])
                for p in range(out.shape[1]):
                    out[t, p, k] = intercept + dot(slope[t, k], x[t, p])


@kernel
def _bound(
    count: Floats, center: Floats, level: Floats, slope: Floats, inverse: Floats, squares: Floats,
    x: Floats, estimates: float, errors: float, offset: Floats, out: Floats,
) -> None:  # fmt: skip
    for t in range(out.shape[0]):
        variance = pooled_variance(count[t], squares[t])
        for k in range(out.shape[2]):
            for p in range(out.shape[1]):
                for j in range(len(offset)):
                    offset[j] = x[t, p, j] - center[t, k, j]
                estimate = level[t, k] + dot(slope[t, k], offset)
                leverage = 1 / max(count[t, k], 1.0) + quadratic(inverse[t, k], offset)
                out[t, p, k] = estimates * estimate + errors * math.sqrt(variance * max(leverage, 0.0))
