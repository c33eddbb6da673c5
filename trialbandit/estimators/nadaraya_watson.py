"""The Nadaraya-Watson estimator: a kernel-weighted mean of the arm's rewards."""

import math
from typing import Any, ClassVar, Literal

import numpy as np

from trialbandit.arrays import Array, Bools, Floats, Ints
from trialbandit.compiled import kernel
from trialbandit.context import Context, Outcomes
from trialbandit.estimators.base import Estimator, Workspace
from trialbandit.estimators.decay import STEEPEST, decay
from trialbandit.estimators.harmonics import REACH, Harmonics
from trialbandit.estimators.power_sums import AlongOneCovariate, along_one_covariate
from trialbandit.estimators.sample import PlainSample, Sample, Space, fetch_next, neighborhood
from trialbandit.estimators.smoother import SKIP, Smoother, SmootherSettings
from trialbandit.formula import Formula
from trialbandit.settings import FormulaField


class KernelSettings(SmootherSettings):
    """Nadaraya-Watson regression with a radial kernel."""

    reach_key: ClassVar[str] = "bandwidth"
    method: str = "kernel"
    kernel: Literal["epanechnikov", "gaussian"] = "epanechnikov"
    """Weights 1 - u^2 within one bandwidth, or exp(-u^2 / 2)."""
    bandwidth: FormulaField = Formula("n ^ (-1 / (2 + d))")
    """On the [0, 1] scale of the covariates."""

    def describe_smoother(self) -> str:
        return f"kernel regression ({self.kernel.capitalize()}, bandwidth {self.bandwidth})"

    def build(self, workspace: Workspace) -> Estimator:
        if (
            self.kernel == "epanechnikov"
            and not self.reduction
            and along_one_covariate(workspace.context, self.bandwidth)
        ):
            return AlongOneCovariate(workspace, self.bandwidth)
        return super().build(workspace)

    def reaches_neighbors(self) -> bool:
        return self.kernel == "gaussian"

    def smoother(self, sample: Sample, workspace: Workspace) -> Estimator:
        if self.kernel == "gaussian":
            return Gaussian(sample, workspace.context, self.bandwidth)
        return Epanechnikov(sample, workspace.context, self.bandwidth)


class Epanechnikov(Smoother):
    def smooth(self, *query: Any) -> None:
        _epanechnikov(self.scratch(), *query)


class Gaussian(Smoother):
    def __init__(self, sample: Sample, context: Context, reach: Formula) -> None:
        super().__init__(sample, context, reach)
        self.harmonics = None
        if isinstance(sample, PlainSample) and sample.space.mixed == 1:
            self.harmonics = Harmonics(sample, self.reach[:, 0].copy())

    def observe(self, outcomes: Outcomes) -> None:
        if self.harmonics:
            self.harmonics.observe(outcomes)

    def smooth(self, *query: Any) -> None:
        *_, places, _, enrolled, out = query
        done = np.zeros(out.shape, dtype=np.bool_)
        if self.harmonics:
            self.harmonics.predict(places, enrolled, out, done)
        _gaussian(done, self.scratch(), *query)


@kernel
def _epanechnikov(
    squares: Floats, data: Floats, starts: Array, space: Space, places: Floats,
    bandwidth: Floats, enrolled: Ints, out: Floats,
) -> None:  # fmt: skip
    for t in range(out.shape[0]):
        if enrolled[t] == SKIP:
            continue
        for k in range(out.shape[2]):
            h = bandwidth[enrolled[t], k]
            fetch_next(data, starts, space, places, t, k, h)
            for p in range(out.shape[1]):
                place = places[t, p, min(k, places.shape[2] - 1)]
                first, size = neighborhood(data[t, k], starts[t, k], space, place, h, squares)
                weights, total = weigh(squares[:size], data[t, k, 0, first:], h)
                if weights > 0:
                    out[t, p, k] = total / weights


@kernel(sums=True)
def weigh(squares: Floats, rewards: Floats, h: float) -> tuple[float, float]:
    """Turn squared distances into Epanechnikov weights; return their sum, and the weighted sum of rewards."""
    limit, scale = h * h, 1 / (h * h)
    weights = total = 0.0
    for i in range(len(squares)):
        squares[i] = weight = (limit - squares[i]) * scale if squares[i] < limit else 0.0
        weights += weight
        total += weight * rewards[i]
    return weights, total


@kernel
def _gaussian(
    done: Bools, squares: Floats, data: Floats, starts: Array, space: Space, places: Floats,
    bandwidth: Floats, enrolled: Ints, out: Floats,
) -> None:  # fmt: skip
    for t in range(out.shape[0]):
        if enrolled[t] == SKIP:
            continue
        for k in range(out.shape[2]):
            if starts[t, k, -1] == 0:
                continue
            h = bandwidth[enrolled[t], k]
            # In many dimensions nobody is near, and a first look within reach would be wasted.
            reach = REACH * h if space.coordinates <= 4 else math.inf
            for p in range(out.shape[1]):
                if done[t, p, k]:
                    continue
                place = places[t, p, min(k, places.shape[2] - 1)]
                first, size = neighborhood(data[t, k], starts[t, k], space, place, reach, squares)
                weights, total = _bell_sums(squares[:size], data[t, k, 0, first:], 0.0, h)
                if weights < 1e-3:  # No point is near: use them all, with weights relative to the nearest.
                    if reach < math.inf:
                        first, size = neighborhood(data[t, k], starts[t, k], space, place, math.inf, squares)
                    nearest = math.inf
                    for i in range(size):
                        nearest = min(nearest, squares[i])
                    weights, total = _bell_sums(squares[:size], data[t, k, 0, first:], nearest, h)
                out[t, p, k] = total / weights


@kernel(sums=True)
def _bell_sums(squares: Floats, rewards: Floats, offset: float, h: float) -> tuple[float, float]:
    scale = -0.5 / (h * h)
    weights = total = 0.0
    for i in range(len(squares)):
        x = (squares[i] - offset) * scale
        w = decay(x if x > -STEEPEST else -STEEPEST)
        weights += w
        total += w * rewards[i]
    return weights, total
