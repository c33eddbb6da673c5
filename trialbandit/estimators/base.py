"""What an estimator is, and the data that the estimators of one rule share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar, cast

from trialbandit.arrays import Array, Bools, Floats, Ints
from trialbandit.batch import Batched
from trialbandit.context import Context, Outcomes
from trialbandit.errors import Problem
from trialbandit.estimators.moments import Moments
from trialbandit.patients import Patients
from trialbandit.settings import Settings


class Learner(Batched):
    """State that outcomes change."""

    def observe(self, outcomes: Outcomes) -> None:
        """Take in outcomes, in their order."""

    def diagnostics(self) -> dict[str, Array]:
        """What reports may show of the state, as [trial, ...] arrays."""
        return {}


L = TypeVar("L", bound=Learner)


class Workspace(Learner):
    """What several estimators need, kept and updated once. It sees each outcome before they do."""

    def __init__(self, context: Context, trials: int) -> None:
        self.context = context
        self.moments = Moments(trials, len(context.arms))
        self.stores: dict[Hashable, Learner] = {}

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of trials and of arms."""
        return len(self.moments.count), len(self.context.arms)

    def shared(self, key: Hashable, make: Callable[[], L]) -> L:
        if key not in self.stores:
            self.stores[key] = make()
        return cast(L, self.stores[key])

    def observe(self, outcomes: Outcomes) -> None:
        self.moments.observe(outcomes)
        for store in self.stores.values():
            store.observe(outcomes)


class Estimator(Learner, ABC):
    """One regression of reward on covariates for each arm of each trial."""

    @abstractmethod
    def predict(self, points: Patients, enrolled: Ints, out: Floats) -> None:
        """Fill `out` [trial, point, arm] for `points` [trial, point].

        `enrolled` [trial] is where each trial stands in schedules such as a bandwidth's. `out` comes
        filled with the arms' means, which is the answer wherever the estimator has none of its own.
        """

    def predict_for(self, wanted: Bools, points: Patients, enrolled: Ints, out: Floats) -> None:
        """The same, where only the `wanted` trials need an answer. A costly estimator leaves out the others."""
        self.predict(points, enrolled, out)

    def absorb(self, other: "Estimator") -> bool:
        """Take over the work of the next estimator in a list, if the two are quicker together.

        `out` then has a first axis, for this estimator and those that it has absorbed.
        """
        return False


class EstimatorSettings(Settings):
    method: str
    """The estimator's name."""

    def problems(self, context: Context) -> Iterable[Problem]:
        """What is wrong with these settings in this trial."""
        return ()

    @abstractmethod
    def describe(self) -> str:
        """The estimator and all its settings, as a noun phrase."""

    @abstractmethod
    def build(self, workspace: Workspace) -> Estimator: ...
