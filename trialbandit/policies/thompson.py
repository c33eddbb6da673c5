"""Bayesian response-adaptive randomization, without covariates."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from trialbandit.arrays import Bools, Floats, Ints
from trialbandit.compiled import cpu, kernel
from trialbandit.context import Context, Outcomes
from trialbandit.errors import Problem
from trialbandit.estimators.moments import Moments
from trialbandit.formula import Formula
from trialbandit.patients import Patients
from trialbandit.policies.base import Rule, RuleSettings
from trialbandit.policies.choice import in_proportion
from trialbandit.policies.priors import Posteriors, Priors, describe_priors, prior_problems
from trialbandit.policies.quadrature import BetaTables, normal_leading
from trialbandit.settings import FormulaField

_MOST_POWER = 100


class ThompsonSettings(RuleSettings):
    """p_k is in proportion to P(arm k is the best of the open arms)^power (Thompson 1933; Thall and Wathen 2007).

    The posteriors are Beta for a binary outcome, and normal with SD / sqrt(n - 1) for a continuous one.
    The probabilities come from quadrature, and not from sampling.

    >>> from trialbandit.api.demos import one_better
    >>> study = one_better(rule="thompson", power="n / (2 * N)")
    >>> study.value("allocation", arm="B") > 0.65
    True
    """

    uses_covariates: ClassVar[bool] = False
    rule: str = "thompson"
    power: FormulaField = Formula(1)
    """1 matches the probabilities, less softens them, and 0 is equal allocation. A number or a formula."""
    prior: Priors | None = None
    """One prior for all arms, or a table by arm. Default: Beta(1, 1), or flat for a continuous outcome."""

    def problems(self, context: Context) -> Iterator[Problem]:
        yield from (faults := list(context.schedule_problems("power", self.power, zero=True)))
        if not faults and (most := context.schedule(self.power).max()) > _MOST_POWER:
            yield Problem(f"reaches {most:g}; it can be at most {_MOST_POWER}", ("power",))
        yield from prior_problems(self.prior, context)

    def describe(self, context: Context) -> list[str]:
        return [
            "Each arm's probability is in proportion to its posterior probability of being best, "
            f"raised to the power {self.power}.",
            describe_priors(self.prior, context),
        ]

    def build(self, context: Context, trials: int) -> Rule:
        return Thompson(self, context, trials)


class Thompson(Rule):
    """The weights are kept until a trial's data or open arms change. They depend on nothing else."""

    per_trial = ("best", "weights", "among", "stale")

    def __init__(self, settings: ThompsonSettings, context: Context, trials: int) -> None:
        shape = trials, len(context.arms)
        self.power, self.posteriors = context.schedule(settings.power), Posteriors(settings.prior, context)
        self.varies = bool(np.ptp(self.power))
        self.moments = Moments(*shape)
        self.tables = BetaTables(*shape, self.posteriors.prior.min()) if self.posteriors.binary else None
        self.best, self.weights = np.zeros(shape), np.zeros(shape)
        self.among = np.zeros(shape, dtype=np.bool_)
        """The arms that `best` compares."""
        self.stale = np.ones(trials, dtype=np.bool_)

    def observe(self, outcomes: Outcomes) -> None:
        self.moments.observe(outcomes)
        self.stale[outcomes.trial] = True

    def probabilities(self, patient: int, x: Patients, open: Bools) -> Floats:
        trial = np.empty(len(open), dtype=np.int64)
        trial = trial[: _outdated(self.stale, self.among, open, trial)]
        if len(trial):
            first, second = self.posteriors.of(self.moments, trial)
            if self.tables is None:
                self.best[trial] = normal_leading(first, second, open[trial])
            else:
                self.tables.update(trial, first, second)
                self.best[trial] = self.tables.leading(trial, open[trial])
        if len(trial) or self.varies:
            _soften(self.best, np.arange(len(open)) if self.varies else trial, self.power[patient], self.weights)
        return in_proportion(self.weights, open)


@kernel
def _outdated(stale: Bools, among: Bools, open: Bools, trial: Ints) -> int:
    """Lists the trials to work out again, marks them as done, and returns their number."""
    cpu.short_loops()
    count = 0
    for t in range(len(stale)):
        changed = stale[t]
        for k in range(open.shape[1]):
            changed |= among[t, k] != open[t, k]
            among[t, k] = open[t, k]
        stale[t], trial[count] = False, t
        count += changed
    return count


@kernel
def _soften(best: Floats, trial: Ints, power: float, weights: Floats) -> None:
    for t in trial:
        for k in range(best.shape[1]):
            weights[t, k] = best[t, k] if power == 1 else best[t, k] ** power
