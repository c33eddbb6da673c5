"""A rule's estimators, working as one."""

from collections.abc import Iterator, Sequence

import numpy as np

from trialbandit.arrays import Array, Bools, Floats, Ints
from trialbandit.context import Context, Outcomes
from trialbandit.errors import Problem
from trialbandit.estimators.after import After
from trialbandit.estimators.base import Estimator, EstimatorSettings, Learner, Workspace
from trialbandit.patients import Patients
from trialbandit.wording import listed


def ensemble_problems(estimators: Sequence[EstimatorSettings], context: Context) -> Iterator[Problem]:
    for position, estimator in enumerate(estimators):
        yield from (problem.under("estimators", position) for problem in estimator.problems(context))


def describe_ensemble(estimators: Sequence[EstimatorSettings]) -> str:
    text = f"Each arm's expected outcome is estimated by {listed((e.describe() for e in estimators), most=99)}"
    return text + (", weighted by how well each has predicted (AFTER)." if len(estimators) > 1 else ".")


class Ensemble(Learner):
    """One estimator, or several combined by AFTER."""

    def __init__(self, estimators: Sequence[EstimatorSettings], context: Context, trials: int) -> None:
        self.workspace = Workspace(context, trials)
        self.size = len(estimators)
        self.members: list[Estimator] = []
        self._rows: list[int | slice] = []
        """The estimator, or the run of estimators, that each member stands for."""
        first = 0
        for position, settings in enumerate(estimators):
            member = settings.build(self.workspace)
            if self.members and self.members[-1].absorb(member):
                self._rows[-1] = slice(first, position + 1)
            else:
                self.members.append(member)
                self._rows.append(first := position)
        self.after = After(self.workspace, len(estimators)) if len(estimators) > 1 else None
        self._latest: tuple[Patients, Floats] | None = None  # saves predicting twice for one patient
        self._wanted: Bools | None = None

    def focus(self, wanted: Bools | None) -> None:
        """See `Rule.focus`."""
        self._wanted, self._latest = wanted, None

    def predict(self, patient: int, x: Patients) -> Floats:
        """Each arm's estimated reward for the patient who is being allocated: [trial, arm]."""
        return self._combined(self._at_allocation(patient, x))[:, 0]

    def surface(self, points: Patients, enrolled: Ints) -> Floats:
        """Estimated rewards at any points: [trial, point, arm]."""
        return self._combined(self._each(points, enrolled))

    def assigned(self, patient: int, x: Patients, arm: Ints, adaptive: Bools) -> None:
        if self.after and np.count_nonzero(adaptive):
            self.after.assigned(patient, self._at_allocation(patient, x), arm, adaptive)
        self._latest = None

    def observe(self, outcomes: Outcomes) -> None:
        self._latest = None
        if self.after:
            self.after.observe(outcomes)
        self.workspace.observe(outcomes)
        for member in self.members:
            member.observe(outcomes)

    def diagnostics(self) -> dict[str, Array]:
        found = {"after_weights": self.after.weights} if self.after else {}
        for position, member in zip(self._rows, self.members, strict=True):
            found |= {f"{name}/{position}": value for name, value in member.diagnostics().items()}
        return found

    def _at_allocation(self, patient: int, x: Patients) -> Floats:
        if self._latest is None or self._latest[0] is not x:
            self._latest = x, self._each(x[:, None], np.array([patient]).repeat(x.shape[0]))
        return self._latest[1]

    def _each(self, points: Patients, enrolled: Ints) -> Floats:
        means = self.workspace.moments.mean
        shape = points.shape
        predictions = np.empty((self.size, *shape, means.shape[1]))
        # numpy is slow to broadcast over the points, since the axis after them is so short.
        predictions[:] = means[:, None].repeat(shape[1], axis=1) if shape[1] > 1 else means[:, None]
        for member, rows in zip(self.members, self._rows, strict=True):
            if self._wanted is None:
                member.predict(points, enrolled, predictions[rows])
            else:
                member.predict_for(self._wanted, points, enrolled, predictions[rows])
        return predictions

    def _combined(self, predictions: Floats) -> Floats:
        return self.after.combine(predictions) if self.after else predictions[0]
