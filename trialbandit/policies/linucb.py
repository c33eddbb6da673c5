"""LinUCB with a separate model for each arm (Li, Chu, Langford and Schapire 2010)."""

from collections.abc import Iterator
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from trialbandit.arrays import Bools, Floats, Ints
from trialbandit.context import Context, Outcomes
from trialbandit.errors import Problem
from trialbandit.estimators.base import Workspace
from trialbandit.estimators.linear import Linear, Ridge, width_problems
from trialbandit.patients import Patients
from trialbandit.policies.base import Rule
from trialbandit.policies.choice import favor_best
from trialbandit.policies.index import IndexSettings


class LinUcbSettings(IndexSettings):
    """The index is the arm's ridge regression at the patient's covariates, plus alpha standard errors.

    The standard error is s sqrt(1 / n_k + z' A_k^-1 z): z the covariates less their mean on the arm, A_k
    the ridge plus their cross products, and s the residual SD of all arms. Each arm first gets two outcomes.

    >>> from trialbandit.api.demos import crossing
    >>> study = crossing(rule="linucb")
    >>> study.value("inferior_rate") < 0.35
    True
    """

    uses_covariates: ClassVar[bool] = True
    rule: str = "linucb"
    alpha: Annotated[float, Field(ge=0, le=100)] = 2.0
    """The number of standard errors that the index adds to the estimate."""
    ridge: Ridge = 1.0
    """The penalty on each squared slope of the standardized covariates."""

    def problems(self, context: Context) -> Iterator[Problem]:
        return width_problems(context)

    def describe_index(self, context: Context) -> str:
        return (
            f"upper confidence bound for that patient (LinUCB): a linear regression's estimate (ridge {self.ridge:g}) "
            f"plus {self.alpha:g} standard errors"
        )

    def build(self, context: Context, trials: int) -> Rule:
        return LinUcb(self, context, trials)


class LinUcb(Rule):
    def __init__(self, settings: LinUcbSettings, context: Context, trials: int) -> None:
        self.alpha = settings.alpha
        self.workspace = Workspace(context, trials)
        self.model = Linear(self.workspace, settings.ridge)

    def observe(self, outcomes: Outcomes) -> None:
        self.workspace.observe(outcomes)
        self.model.observe(outcomes)

    def probabilities(self, patient: int, x: Patients, open: Bools) -> Floats:
        indices = self.model.bounds(x[:, None], 1.0, self.alpha)[:, 0]
        return favor_best(np.where(self.model.count < 2, np.inf, indices), open)

    def estimate(self, points: Patients, enrolled: Ints) -> Floats:
        out = np.repeat(self.workspace.moments.mean[:, None], points.shape[1], axis=1)
        self.model.predict(points, enrolled, out)
        return out

    def uncertainty(self, points: Patients) -> Floats:
        return self.model.bounds(points, 0.0, 1.0)
