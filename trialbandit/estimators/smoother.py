"""What the histogram, kernel, local linear and nearest-neighbor estimators have in common."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, model_validator

from trialbandit.arrays import Array, Bools, Floats, Ints
from trialbandit.context import Context
from trialbandit.errors import Problem
from trialbandit.estimators.base import Estimator, EstimatorSettings, Workspace
from trialbandit.estimators.mean import Mean
from trialbandit.estimators.reduction import ReducedSample
from trialbandit.estimators.sample import PlainSample, Sample
from trialbandit.formula import Formula
from trialbandit.patients import Patients
from trialbandit.settings import Name, branch, by_shape, table_or_value
from trialbandit.wording import counted, listed

_SPARSE = 16  # among more covariates than this, a patient's neighbors are seldom less than 1 away

SKIP = -1
"""In place of a trial's `enrolled`, it tells a smoother's kernel to pass over that trial."""

_Directions = Annotated[int, Field(ge=1, le=5)]
_Dimensions = Annotated[
    Annotated[_Directions, branch("value")] | Annotated[dict[Name, _Directions], branch("table")],
    by_shape(table_or_value),
]


class SmootherSettings(EstimatorSettings):
    reach_key: ClassVar[str]
    """The key whose formula says how far the smoother looks."""
    reach_is_length: ClassVar[bool] = True

    reduction: Literal["sir", "sparse-sir"] | None = None
    """Smooth over a few indices of the covariates, found for each arm by sliced inverse regression.

    `sparse-sir` also drops the covariates that do not help. A bandwidth or width is then in standard
    deviations of the index, and its default is sqrt(12) times the usual one. Default: no reduction.
    """
    dimensions: _Dimensions | None = None
    """The number of indices after a reduction: a number, or a table by arm. Default: 1."""

    @model_validator(mode="before")
    @classmethod
    def _default_reach(cls, data: Any) -> Any:
        """The [0, 1] scale is sqrt(12) standard deviations long."""
        if isinstance(data, dict) and data.get("reduction") and cls.reach_is_length:
            return {cls.reach_key: f"sqrt(12) * {cls.model_fields[cls.reach_key].default}"} | data
        return data

    @property
    def reach(self) -> Formula:
        formula: Formula = getattr(self, self.reach_key)
        return formula

    def conflicts(self) -> Iterator[Problem]:
        if self.dimensions is not None and self.reduction is None:
            yield Problem('needs a reduction: add reduction = "sir" or "sparse-sir"', ("dimensions",))

    def problems(self, context: Context) -> Iterator[Problem]:
        if not self.reduction:
            yield from context.schedule_problems(self.reach_key, self.reach)
            return
        if isinstance(self.dimensions, dict):
            yield from context.arm_problems("dimensions", self.dimensions)
        directions = self._directions(context)
        most, columns = max(directions), len(context.encoding.feature_covariates)
        if most > 1 and context.outcome.name == "binary":
            yield Problem(f"is {most}, but a binary outcome reveals only one index; use 1", ("dimensions",))
        elif 0 < columns < most:
            yield Problem(f"is {most}, but the policy's covariates span only {columns}", ("dimensions",))
        found = (
            p
            for d in sorted(set(directions))
            for p in context.schedule_problems(self.reach_key, self.reach, dimensions=d)
        )
        yield from dict.fromkeys(found)

    def describe(self) -> str:
        if not self.reduction:
            return self.describe_smoother()
        if isinstance(self.dimensions, dict):
            size = listed((f"{count} for {arm}" for arm, count in self.dimensions.items()), most=99)
            size = f"directions ({size})"
        else:
            size = counted(self.dimensions or 1, "direction")
        sparse = " with selection of covariates" if self.reduction == "sparse-sir" else ""
        return f"{self.describe_smoother()} along {size} found by sliced inverse regression{sparse}"

    def build(self, workspace: Workspace) -> Estimator:
        if not workspace.context.encoding.covariates:
            return Mean()
        if not self.reduction:
            divided = not self.reaches_neighbors() or len(workspace.context.encoding.covariates) <= _SPARSE
            key = "sample" if divided else "undivided sample"
            return self.smoother(workspace.shared(key, lambda: PlainSample(workspace, divided)), workspace)
        directions, sparse = self._directions(workspace.context), self.reduction == "sparse-sir"
        sample = workspace.shared((self.reduction, *directions), lambda: ReducedSample(workspace, directions, sparse))
        return self.smoother(sample, workspace)

    def reaches_neighbors(self) -> bool:
        """Whether it looks as far as it must to find patients. With many covariates, cells then rule nobody out."""
        return False

    def _directions(self, context: Context) -> list[int]:
        given = self.dimensions or 1
        return [given.get(arm, 1) if isinstance(given, dict) else given for arm in context.arms]

    @abstractmethod
    def describe_smoother(self) -> str: ...

    @abstractmethod
    def smoother(self, sample: Sample, workspace: Workspace) -> Estimator: ...


class Smoother(Estimator):
    """Averages the rewards of the arm's patients who are like this one."""

    def __init__(self, sample: Sample, context: Context, reach: Formula) -> None:
        self.sample = sample
        self.reach = sample.reach(reach, context)

    def predict(self, points: Patients, enrolled: Ints, out: Floats) -> None:
        sample = self.sample
        self.smooth(sample.data, sample.starts, sample.space, sample.locate(points), self.reach, enrolled, out)

    def predict_for(self, wanted: Bools, points: Patients, enrolled: Ints, out: Floats) -> None:
        self.predict(points, np.where(wanted, enrolled, SKIP), out)

    @abstractmethod
    def smooth(self, *query: Any) -> None:
        """Call the kernel with (data, starts, space, places, reach, enrolled, out), and what else it needs."""

    def scratch(self, *rows: int) -> Floats:
        """Working rows as long as an arm's data."""
        return np.empty((*rows, self.sample.data.shape[3]))

    def diagnostics(self) -> dict[str, Array]:
        return self.sample.diagnostics()
