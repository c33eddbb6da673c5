"""What the rules that estimate, then randomize, have in common."""

from collections.abc import Iterator, Sequence

from pydantic import Field

from trialbandit.arrays import Array, Bools, Floats, Ints
from trialbandit.context import Context, Outcomes
from trialbandit.errors import Problem
from trialbandit.estimators.base import EstimatorSettings
from trialbandit.estimators.ensemble import Ensemble, ensemble_problems
from trialbandit.estimators.registry import EstimatorList
from trialbandit.patients import Patients
from trialbandit.policies.base import Rule, RuleSettings


class EstimatingSettings(RuleSettings):
    estimators: EstimatorList = Field(
        default=[{"method": "mean"}, {"method": "linear"}, {"method": "kernel"}],
        validate_default=True,
    )
    """How each arm's expected outcome is estimated. Several are combined by AFTER."""

    def problems(self, context: Context) -> Iterator[Problem]:
        return ensemble_problems(self.estimators, context)

    def personalizes(self, context: Context) -> bool:
        return super().personalizes(context) and any(e.method != "mean" for e in self.estimators)


class EstimatingRule(Rule):
    def __init__(self, estimators: Sequence[EstimatorSettings], context: Context, trials: int) -> None:
        self.model = Ensemble(estimators, context, trials)

    def focus(self, wanted: Bools | None) -> None:
        self.model.focus(wanted)

    def assigned(self, patient: int, x: Patients, arm: Ints, used: Floats, adaptive: Bools) -> None:
        self.model.assigned(patient, x, arm, adaptive)

    def observe(self, outcomes: Outcomes) -> None:
        self.model.observe(outcomes)

    def estimate(self, points: Patients, enrolled: Ints) -> Floats:
        return self.model.surface(points, enrolled)

    def diagnostics(self) -> dict[str, Array]:
        return self.model.diagnostics()
