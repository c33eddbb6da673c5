"""The histogram estimator: the mean reward in the patient's cube."""

import math
from typing import Any, ClassVar

import numpy as np

from trialbandit.arrays import Array, Floats, Ints
from trialbandit.compiled import kernel
from trialbandit.context import Context
from trialbandit.estimators.base import Workspace
from trialbandit.estimators.sample import VACANT, Sample, Space, cell_of, fetch_next
from trialbandit.estimators.smoother import SKIP, Smoother, SmootherSettings
from trialbandit.formula import Formula
from trialbandit.settings import FormulaField


class HistogramSettings(SmootherSettings):
    """The mean in cubes. A factor's levels are separate, and a covariate with `cuts` is cut there."""

    reach_key: ClassVar[str] = "width"
    method: str = "histogram"
    width: FormulaField = Formula("n ^ (-1 / (2 + d))")
    """The side of a cube, on the [0, 1] scale of the covariates."""

    def describe_smoother(self) -> str:
        return f"a histogram (width {self.width})"

    def smoother(self, sample: Sample, workspace: Workspace) -> Smoother:
        return Histogram(sample, workspace.context, self.width)


class Histogram(Smoother):
    def __init__(self, sample: Sample, context: Context, reach: Formula) -> None:
        super().__init__(sample, context, reach)
        self.cuts = np.full((sample.space.numbers, 1), math.inf)
        """[coordinate, cut], ending in infinity."""
        for j, cuts in sample.cuts().items():
            spare = max(0, len(cuts) + 1 - self.cuts.shape[1])
            self.cuts = np.pad(self.cuts, ((0, 0), (0, spare)), constant_values=math.inf)
            self.cuts[j, : len(cuts)] = cuts

    def smooth(self, *query: Any) -> None:
        _predict(self.cuts, self.scratch(), *query)


@kernel
def _side(value: float, coordinate: int, width: float, cuts: Floats) -> tuple[float, float]:
    """The interval [low, high) that the cube covers along one coordinate."""
    if coordinate >= len(cuts):
        return value, value + 0.5
    if cuts[coordinate, 0] == math.inf:
        step = np.floor(value / width)
        step += int((step + 1) * width <= value) - int(step * width > value)  # where the division rounds across an edge
        return step * width, min((step + 1) * width, VACANT)
    above = 0
    while cuts[coordinate, above] <= value:
        above += 1
    return cuts[coordinate, above - 1] if above else -math.inf, min(cuts[coordinate, above], VACANT)


@kernel(sums=True)
def _predict(
    cuts: Floats, inside: Floats, data: Floats, starts: Array, space: Space, places: Floats,
    width: Floats, enrolled: Ints, out: Floats,
) -> None:  # fmt: skip
    for t in range(out.shape[0]):
        if enrolled[t] == SKIP:
            continue
        for k in range(out.shape[2]):
            fetch_next(data, starts, space, places, t, k, width[enrolled[t], k] / 2)
            for p in range(out.shape[1]):
                place = places[t, p, min(k, places.shape[2] - 1)]
                low, high = _side(place[0], 0, width[enrolled[t], k], cuts)
                first = np.int64(starts[t, k, cell_of(space, place, low)])
                size = np.int64(starts[t, k, cell_of(space, place, high) + 1]) - first
                rewards = data[t, k, 0, first:]
                count = total = 0.0
                for j in range(space.mixed):
                    low, high = _side(place[j], j, width[enrolled[t], k], cuts)
                    values = data[t, k, j + 1, first:]
                    count = total = 0.0
                    for i in range(size):
                        inside[i] = (inside[i] if j else 1.0) if (low <= values[i]) & (values[i] < high) else 0.0
                        count += inside[i]
                        total += inside[i] * rewards[i]
                    if count == 0:
                        break
                if count > 0:
                    out[t, p, k] = total / count
