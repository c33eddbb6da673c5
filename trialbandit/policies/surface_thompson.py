"""The default rule: randomized optimism under a Bayesian model of the response surfaces."""

import math
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from trialbandit.arrays import Array, Bools, Floats, Ints
from trialbandit.compiled import kernel
from trialbandit.context import Context, Outcomes
from trialbandit.errors import Problem
from trialbandit.estimators.basis import describe_basis
from trialbandit.estimators.scout import Scout
from trialbandit.estimators.surface import SurfaceModel
from trialbandit.patients import Patients
from trialbandit.policies.base import EliminatingSettings, Rule
from trialbandit.policies.choice import in_proportion, least_best
from trialbandit.policies.regions import Eliminations
from trialbandit.policies.surface_closing import Closing
from trialbandit.policies.surface_criteria import Criteria
from trialbandit.settings import Name
from trialbandit.wording import suggestion

_MOST_REGIONAL = 12  # with more covariates, regions are cut only on those that the policy names
_MARGIN = 1e-6
_LEAST_LOG = -30.0  # no open arm has a probability of exactly 0


class SurfaceThompsonSettings(EliminatingSettings):
    """p_k is in proportion to exp((I_k - max I) / (temperature s_k)), with I_k = m_k + z_k sd_k + b_k.

    m_k and sd_k are the posterior mean and SD of the arm's mean for this patient, under a Bayesian model
    that weighs lines, curves and products of the covariates by their marginal likelihood. s_k is the SD
    of its difference from the leading arm. As in Lai (1987), z_k grows with the log of what the remaining
    patients could gain from one more outcome, and is 0 at the end. b_k is a bonus where the arm is untried.

    >>> import trialbandit
    >>> study = trialbandit.simulate({
    ...     "trial": {"patients": 400},
    ...     "outcome": {"type": "continuous", "better": "higher"},
    ...     "arms": [{"name": "A"}, {"name": "B"}],
    ...     "covariates": {"age": {"distribution": "uniform", "low": 40, "high": 80}},
    ...     "policies": {"default": {}},
    ...     "scenarios": {"middle": {"sd": 0.5, "mean": {"A": 0, "B": "1 - abs(age - 60) / 10"}}},
    ... }, replicates=20)
    >>> study.value("recommendation_loss") < 0.02
    True
    """

    rule: str = "surface-thompson"
    optimism: Annotated[float, Field(ge=0, le=10)] = 0.48
    """How strongly an arm is favored for being uncertain. Higher explores more."""
    temperature: Annotated[float, Field(ge=0.01, le=100)] = 0.08
    """In posterior SDs of the difference between two arms. Higher is closer to equal allocation."""
    eliminate: bool = True
    """Whether to close an arm, everywhere or in a region, once it has almost no chance of being best there."""
    alpha: Annotated[float, Field(ge=1e-9, le=0.2)] = 0.05
    """The chance of closing any arm, when all are equal, that the thresholds are set to stay below."""
    eliminate_by: list[Name] | None = None
    """The covariates whose ranges or levels are regions. Default: all if there are at most 12, else none."""

    def regional(self, context: Context) -> list[str]:
        names = list(context.encoding.covariates)
        if self.eliminate_by is None:
            return names if len(names) <= _MOST_REGIONAL else []
        return [name for name in names if name in self.eliminate_by]

    def problems(self, context: Context) -> Iterator[Problem]:
        if self.eliminate_by and not self.eliminate:
            yield Problem("does not apply with eliminate = false", ("eliminate_by",))
        known = context.encoding.covariates
        for position, name in enumerate(self.eliminate_by or ()):
            if name not in known:
                message = f"{name!r} is not a covariate of this policy; {suggestion(name, known)}"
                yield Problem(message, ("eliminate_by", position))

    def describe(self, context: Context) -> list[str]:
        closing = ["No arm is closed."]
        if self.eliminate:
            closing = Criteria(context, self.regional(context), self.alpha).describe()
            if context.control is not None:
                closing.append(f"The control arm {'may be' if self.eliminate_control else 'is never'} closed.")
        return [
            "A Bayesian model learns from the outcomes so far how well each arm is likely to work for the next "
            "patient, allowing for changes over time that affect all arms alike. "
            f"{describe_basis(context.encoding)}".strip(),
            "The patient is randomized in favor of the most promising arm. An arm counts as more promising while "
            f"little is known about it for such patients (optimism {self.optimism:g}); this allowance fades to "
            "nothing by the last patient.",
            f"Arms that are nearly as promising share the chance (temperature {self.temperature:g}; a higher one "
            "shares it more evenly).",
            *closing,
        ]

    def build(self, context: Context, trials: int) -> Rule:
        return SurfaceThompson(self, context, trials)


class SurfaceThompson(Rule):
    evidence = "posterior SDs behind"
    touches = 1.0

    def __init__(self, settings: SurfaceThompsonSettings, context: Context, trials: int) -> None:
        self.settings, self.context = settings, context
        self.model = SurfaceModel(context, trials)
        self.scout = Scout(trials, len(context.arms), context.dimensions, self.model.basis.length)
        regional = settings.regional(context) if settings.eliminate else []
        self.closing = Closing(context, self.model.basis, regional, settings.alpha, trials)
        self.regions = self.closing.regions if settings.eliminate else None
        self._wanted: Ints | None = None

    def focus(self, wanted: Bools | None) -> None:
        self._wanted = None if wanted is None else np.flatnonzero(wanted)

    def probabilities(self, patient: int, x: Patients, open: Bools) -> Floats:
        if (trials := self._wanted) is None:
            return self._probabilities(patient, np.arange(len(open)), x, open)
        found: Floats = open / open.sum(axis=1, keepdims=True)
        found[trials] = self._probabilities(patient, trials, x[trials], open[trials])
        return found

    def _probabilities(self, patient: int, trials: Ints, x: Patients, open: Bools) -> Floats:
        features = self.model.features(x, np.full(len(open), patient))
        mean, covariance, reach = self.model.predict(features[:, None], trials)
        left, noise = float(self.context.patients - 1 - patient), self.model.variance[trials]
        score = mean[:, 0] + self.scout.bonus(trials, x.unit, noise) * (left / self.context.patients)
        knobs = left, float(self.settings.optimism), float(self.settings.temperature)
        weights = np.empty(open.shape)
        _weigh(score, covariance[:, 0], reach[:, 0], noise, open, *knobs, np.empty(open.shape[1]), weights)
        return in_proportion(weights, open)

    def screened(self, x: Patients, eligible: Bools) -> None:
        self.closing.screened(eligible)

    def observe(self, outcomes: Outcomes) -> None:
        residual = self.model.observe(outcomes)
        self.scout.observe(outcomes.trial, outcomes.arm, outcomes.x.unit, residual)
        self.closing.observe(outcomes, residual)

    def review(self, patient: int, closed: Bools) -> Eliminations | None:
        return self.closing.review(self.model, closed)

    def estimate(self, points: Patients, enrolled: Ints) -> Floats:
        """A linear model can pass 0 or 1. Such estimates are brought inside, in a way that keeps their order."""
        mean, (low, high) = self.model.surface(points)[0], self.context.outcome.means
        inside = np.clip(mean, low + _MARGIN, high - _MARGIN)
        result: Floats = inside + _MARGIN * np.tanh(mean - inside)
        return result

    def uncertainty(self, points: Patients) -> Floats:
        return self.model.surface(points)[1]

    def diagnostics(self) -> dict[str, Array]:
        return dict(zip(("same_best_arm", "covariate_weight"), self.model.interactions(), strict=True))


@kernel
def _weigh(
    index: Floats, covariance: Floats, reach: Floats, noise: Floats, open: Bools,
    left: float, optimism: float, temperature: float, own: Floats, out: Floats,
) -> None:  # fmt: skip
    """Uncertainty that the arms share, such as the prognosis's, is no reason to prefer one, and is left out."""
    arms = out.shape[1]
    for t in range(len(out)):
        common = 0.0
        for k in range(arms):
            for j in range(k):
                common += covariance[t, k, j] * 2 / (arms * (arms - 1))
        for k in range(arms):
            own[k] = max(covariance[t, k, k] - common, 1e-12)
            value = left * min(reach[t, k] / own[k], own[k])
            index[t, k] += optimism * math.log1p(value) * math.sqrt(own[k] * noise[t])
        top, leader = least_best(index[t], open[t]), math.inf
        for k in range(arms):
            leader = min(leader, own[k] if open[t, k] and index[t, k] >= top else math.inf)
        for k in range(arms):
            scale = temperature * math.sqrt((own[k] + leader) * noise[t])
            out[t, k] = math.exp(max(min(index[t, k] - top, 0.0) / scale, _LEAST_LOG)) if scale > 0 else 1.0
