"""The rule phi-opt of Kim, Lai and Xu (2021), equations 2.2 to 2.5."""

import math
from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from trialbandit.arrays import Bools, Floats, Ints
from trialbandit.compiled import cpu, kernel
from trialbandit.context import Context, Outcomes
from trialbandit.errors import Problem
from trialbandit.estimators.base import EstimatorSettings
from trialbandit.estimators.ensemble import describe_ensemble
from trialbandit.estimators.linear import LinearSettings
from trialbandit.estimators.local_linear import LocalLinearSettings
from trialbandit.estimators.logistic import LogisticSettings
from trialbandit.formula import Formula
from trialbandit.patients import Patients
from trialbandit.policies.base import Rule
from trialbandit.policies.choice import least_best
from trialbandit.policies.comparison import Comparison, z_threshold
from trialbandit.policies.estimating import EstimatingRule
from trialbandit.policies.phi_evidence import Evidence
from trialbandit.policies.regional import RegionalSettings
from trialbandit.policies.regions import Eliminations
from trialbandit.policies.windows import Windows
from trialbandit.settings import FormulaField
from trialbandit.wording import counted

_REVIEWS = 100
_FEWEST_REGIONS = 8  # in thresholds: with fewer, the bound has no slack for the error in the estimates


class PhiOptSettings(RegionalSettings):
    """Arms within `tolerance` of the top estimate are leaders; the others share `epsilon` (Kim, Lai and Xu 2021).

    When a non-leader is given, its bin gains the log likelihood ratio of its own estimate against the
    leader's. The arm is closed in a bin when that evidence is positive there and in the neighboring
    bins, its sum exceeds max(g(n_j / n_i), log(K M / alpha)), and the arms' own outcomes there agree.

    >>> from trialbandit.api.demos import crossing
    >>> study = crossing(rule="phi-opt", statistic="glr")
    >>> study.value("eliminated", arm="A") > 0.2, study.value("wrongly_eliminated") < 0.005
    (True, True)
    """

    rule: str = "phi-opt"
    statistic: Literal["welch", "glr"] = "welch"
    """`welch` estimates by local linear regression, and `glr` by a linear or logistic model."""
    epsilon: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """The probability that the non-leaders share, at most their part of an equal allocation."""
    tolerance: FormulaField = Formula("0.5 * n ^ (-1 / 3)")
    """How far a leader may trail the top estimate, in residual standard deviations."""
    bandwidth: FormulaField | None = None
    """Of the local linear regression. Default: 0.5 n^(-1 / (4 + d))."""

    def region_covariates(self, context: Context) -> list[str]:
        return [] if self.published else super().region_covariates(context)

    def layer_bins(self, context: Context) -> list[int]:
        return [self.bin_count(context)]

    def variant_keys(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return (*super().variant_keys()[0], "eliminate_by"), ()

    def review_interval(self, context: Context) -> int:
        return 1 if self.published else max(1, context.patients // _REVIEWS)

    def estimator(self, context: Context) -> EstimatorSettings:
        if self.statistic == "glr":
            return LinearSettings() if context.outcome.has_sd else LogisticSettings()
        return LocalLinearSettings() if self.bandwidth is None else LocalLinearSettings(bandwidth=self.bandwidth)

    def problems(self, context: Context) -> Iterator[Problem]:
        yield from super().problems(context)
        yield from context.schedule_problems("tolerance", self.tolerance, zero=True)
        yield from self.estimator(context).problems(context)
        if self.bandwidth is not None and self.statistic == "glr":
            yield Problem('does not apply with statistic = "glr", which fits no smoother', ("bandwidth",))

    def live_problems(self, context: Context) -> Iterator[Problem]:
        if self.published:
            reason = "in simulation it closes a best arm in nearly every trial, even when all arms are equal"
            yield Problem(f'is "published", which must not allocate real patients: {reason}', ("variant",))

    def describe(self, context: Context) -> list[str]:
        sentences = [
            f"Arms whose estimate is within {self.tolerance} residual standard deviations of the best for the patient "
            f"are leaders. The others share a probability of {self.epsilon:g} (at most their equal shares), and the "
            "leaders the rest.",
            describe_ensemble([self.estimator(context)]),
        ]
        if self.published:
            sentences.append(
                "This is the published rule: an arm that trails for one patient is closed for all once its statistic "
                "passes Lai's boundary. It often closes a best arm, and a live trial refuses it."
            )
            return sentences + self.describe_control(context)
        sentences.append(
            f"After every {counted(self.review_interval(context), 'patient')}, a non-leader is closed in a region if "
            "its outcomes there and in the bins next to it favor its own estimate over the leader's, by a likelihood "
            f"ratio set for a risk of {self.alpha:g} among equal arms, and a direct comparison with an open arm, "
            "allowing for drift over time, confirms it."
        )
        return sentences + self.describe_regions(context, str(self.bin_count(context)))

    def build(self, context: Context, trials: int) -> Rule:
        return PhiOpt(self, context, trials)


class PhiOpt(EstimatingRule):
    evidence = "log likelihood ratio"
    per_trial = ("trails",)

    def __init__(self, settings: PhiOptSettings, context: Context, trials: int) -> None:
        super().__init__([settings.estimator(context)], context, trials)
        arms, bins = len(context.arms), settings.bin_count(context)
        self.windows = windows = Windows(context.encoding, settings.region_covariates(context), [(bins, bins)])
        self.regions = windows.regions
        self.epsilon, self.tolerance = settings.epsilon, context.schedule(settings.tolerance)
        self.against = Evidence(windows, context, trials, welch=settings.published and settings.statistic == "welch")
        self.comparison: Comparison | None = None
        regions = max(windows.tested(), _FEWEST_REGIONS)
        self.least = 0.0
        """The evidence that a closure needs, however low Lai's boundary is."""
        if not settings.published:
            steering = self.model if settings.left_out(context) else None
            self.comparison = Comparison(windows, context, trials, settings.closes_control(), steering)
            self.least = math.log(arms * regions / settings.alpha)
        self.confirming = z_threshold(settings.alpha, regions * math.perm(arms, 2))
        self.interval = settings.review_interval(context)
        self.trails = np.zeros((trials, self.regions.count, arms), dtype=np.bool_)
        """The open arms that were non-leaders for each cell's latest patient, if one came since the last review."""

    def probabilities(self, patient: int, x: Patients, open: Bools) -> Floats:
        out = np.empty(open.shape)
        _share(self.model.predict(patient, x), open, self._reach(patient), self.epsilon, out)
        return out

    def screened(self, x: Patients, eligible: Bools) -> None:
        if self.comparison:
            self.comparison.binned.screened(x, eligible)

    def assigned(self, patient: int, x: Patients, arm: Ints, used: Floats, adaptive: Bools) -> None:
        if np.count_nonzero(adaptive):
            given = self.model.predict(patient, x), used > 0, self._reach(patient), arm, adaptive
            record = self.against.own[patient], self.against.top[patient], self.trails
            _record(*given, self.windows.regions.locate(x), self.comparison is None, *record)
        if self.comparison:
            self.comparison.assigned(patient, x, used)
        super().assigned(patient, x, arm, used, adaptive)

    def observe(self, outcomes: Outcomes) -> None:
        self.against.observe(outcomes, self.model.workspace.moments)
        if self.comparison:
            self.comparison.observe(outcomes)
        super().observe(outcomes)

    def review(self, patient: int, closed: Bools) -> Eliminations | None:
        if patient % self.interval:
            return None
        outcomes = self.model.workspace.moments.count
        statistic, threshold = self.against.passing(patient, self.trails, outcomes, self.least)
        self.trails[:] = False
        trials = np.flatnonzero(statistic.any(axis=(1, 2)))
        if not len(trials):
            return None
        if self.comparison:
            fit, bar = self.comparison.binned.fit(trials), np.full(len(trials), self.confirming)
            confirmed = self.comparison.trailing(fit, trials, closed, statistic[trials] > 0, bar)
            trial, cell, arm = confirmed.trial, confirmed.cell, confirmed.arm
        else:
            trial, cell, arm = np.nonzero(statistic)
        return Eliminations(trial, cell, arm, statistic[trial, cell, arm], threshold[trial, arm])

    def _reach(self, patient: int) -> Floats:
        """How far a leader may trail: [trial]."""
        reach: Floats = self.tolerance[patient] * self.against.spread(self.model.workspace.moments)
        return reach


@kernel
def _share(estimates: Floats, open: Bools, reach: Floats, epsilon: float, out: Floats) -> None:
    cpu.short_loops()
    for t in range(len(out)):
        bar, arms, leaders = least_best(estimates[t], open[t]) - reach[t], 0, 0
        for k in range(out.shape[1]):
            arms += open[t, k]
            leaders += open[t, k] & (estimates[t, k] >= bar)
        rest = min(epsilon, (arms - leaders) / arms)
        high, low = (1 - rest) / leaders, rest / max(arms - leaders, 1)
        for k in range(out.shape[1]):
            out[t, k] = open[t, k] * (high if estimates[t, k] >= bar else low)


@kernel
def _record(
    estimates: Floats, open: Bools, reach: Floats, arm: Ints, adaptive: Bools, cells: Ints, published: bool,
    own: Floats, top: Floats, trails: Bools,
) -> None:  # fmt: skip
    """A leader is its own `top`, and so gains no evidence. The paper may close any arm but the very best."""
    cpu.short_loops()
    for t in range(len(arm)):
        if adaptive[t]:
            best = least_best(estimates[t], open[t])
            own[t] = estimates[t, arm[t]]
            top[t] = own[t] if own[t] >= best - reach[t] else best
            bar = best if published else best - reach[t]
            for k in range(open.shape[1]):
                trails[t, cells[t, -1], k] = open[t, k] & (estimates[t, k] < bar)
