"""A Bayesian model of every arm's response surface, which learns which terms it needs.

    reward = drift(time) + prognosis(x) + effect[arm] + interaction[arm](x) + noise

Each outcome updates the posterior exactly. Each time the data have grown by a fixed share, the terms
are weighed anew from the cross products of all features, so the state and the cost of a patient are bounded.
"""

from typing import NamedTuple

import numpy as np

from trialbandit.arrays import Floats, Ints, aligned_zeros
from trialbandit.batch import Batched
from trialbandit.compiled import kernel
from trialbandit.context import Context, Outcomes
from trialbandit.estimators.basis import Basis
from trialbandit.estimators.posterior import Posterior, add_column, learn, of_trial, packed, padded, predict
from trialbandit.estimators.priors import STYLES, Prior, no_interaction, prior_of
from trialbandit.estimators.selection import MOST_COLUMNS, Beliefs, Workspace, select, workspace
from trialbandit.linalg import add_scaled
from trialbandit.patients import Patients

_GROWTH = 0.25
_LEAST_STEP = 10
_POOLED = 20.0  # each arm's noise variance is shrunk toward the pooled one by this many outcomes
_FLAT = 1e3  # the prior variance of the overall level, which is measured from the first reward
_EFFECT = 0.25  # of an arm's effect, until it is first weighed
_BLOCK = 4


class _Data(NamedTuple):
    """What is kept of the outcomes: [trial, ...]."""

    seen: Ints
    sizes: Ints
    """[arm]"""
    order: Ints
    """The shared part, then the arms by their first outcome. Sweeps follow it, so an arm's position never matters."""
    origin: Floats
    gram: Floats
    """[arm, packed]: the cross products of the features and, last, the reward."""
    waiting: Floats
    """[arm, row, feature]: outcomes that are not yet in `gram`, which is cheaper to update in blocks."""
    noise: Floats
    """[arm]: the noise variance, relative to the pooled one."""
    due: Ints
    """The number of outcomes at which the terms are next weighed."""


class SurfaceModel(Batched):
    per_trial = (*_Data._fields, *Posterior._fields, *Beliefs._fields)

    def __init__(self, context: Context, trials: int) -> None:
        self.arms = arms = len(context.arms)
        self.planned = context.patients
        self.basis = Basis(context.encoding)
        self.hyperprior = prior_of(self.basis, arms)
        self.pseudo = 0.0 if context.outcome.has_sd else 0.25
        """Added to the sum of squares, so that a binary outcome has a spread before its first event."""
        width, terms = self.basis.size + 1, len(self.basis.terms)
        columns = min(MOST_COLUMNS + 2 * arms, (arms + 1) * width)

        self.seen = np.zeros(trials, dtype=np.int64)
        self.sizes = np.zeros((trials, arms), dtype=np.int64)
        self.order = np.full((trials, arms + 1), arms)
        self.origin = np.zeros(trials)
        self.gram = np.zeros((trials, arms, width * (width + 1) // 2))
        self.waiting = np.zeros((trials, arms, _BLOCK, width))
        self.noise = np.ones((trials, arms))
        self.due = np.full(trials, _LEAST_STEP)

        self.size = np.full((trials, 1), arms + 1)
        self.feature = np.zeros((trials, columns), dtype=np.int64)
        self.owner = np.zeros((trials, columns), dtype=np.int64)
        self.prior = np.zeros((trials, columns))
        self.mean = np.zeros((trials, columns))
        self.covariance = aligned_zeros(trials, padded(columns), padded(columns))
        self.squares = np.zeros((trials, 1))
        first = np.arange(arms + 1)
        self.owner[:, first] = arms - first
        self.prior[:, first] = self.covariance[:, first, first] = [_FLAT] + [_EFFECT] * arms

        self.evidence = np.ones((trials, terms, arms + 1, STYLES))
        self.weight = np.zeros((trials, terms, arms + 1))
        self.families = np.tile(self.hyperprior.families, (trials, 1, 1, 1, 1))
        self.omitted = np.zeros((trials, arms + 1))

    @property
    def posterior(self) -> Posterior:
        return Posterior(self.size, self.feature, self.owner, self.prior, self.mean, self.covariance, self.squares)

    @property
    def variance(self) -> Floats:
        """The pooled noise variance, which is the unit of all other variances: [trial]."""
        result: Floats = (np.maximum(self.squares[:, 0], 0) + self.pseudo) / np.maximum(self.seen - 1, 1)
        return result

    def features(self, x: Patients, patient: Ints) -> Floats:
        return self.basis.features(x, (patient + 0.5) / self.planned)

    def observe(self, outcomes: Outcomes) -> Floats:
        """Take in outcomes, and return each one's residual."""
        data = _Data(self.seen, self.sizes, self.order, self.origin, self.gram, self.waiting, self.noise, self.due)
        beliefs = Beliefs(self.evidence, self.weight, self.families, self.omitted)
        features = self.features(outcomes.x, outcomes.patient)
        scratch = np.empty((self.arms + 1, self.gram.shape[2])), workspace(self.mean.shape[1])
        residuals = np.empty(len(outcomes))
        arrived = outcomes.trial, outcomes.arm, features, outcomes.reward, residuals
        _observe(data, self.posterior, beliefs, self.hyperprior, self.pseudo, *arrived, *scratch)
        return residuals

    def flush(self, trials: Ints) -> None:
        """Bring these trials' `gram` up to date."""
        _flush_trials(self.waiting, self.gram, trials)

    def totals(self, trials: Ints) -> Floats:
        """The sum of each arm's rewards, once the trials are flushed: [trial, arm]."""
        sums: Floats = self.gram[trials, :, -self.basis.size - 1] + self.origin[trials, None] * self.sizes[trials]
        return sums

    def predict(self, features: Floats, trials: Ints | None = None) -> tuple[Floats, Floats, Floats]:
        """From features [trial, point, feature]: each arm's mean, the arms' covariance and each arm's reach.

        The covariance is in units of `variance`. The reach is the summed squared covariance of the arm's
        mean with the arms' own coefficients: how much an outcome here would teach about all patients.
        If `trials` are given, the rows are theirs.
        """
        shape, parts = features.shape[:2], self.arms + 1
        mean, covariance = np.empty((*shape, self.arms)), np.empty((*shape, self.arms, self.arms))
        scratch = aligned_zeros(parts, self.covariance.shape[1]), np.empty(parts), np.empty((parts, parts))
        reach = np.empty(mean.shape)
        trials = np.arange(len(features)) if trials is None else trials
        _predict(self.posterior, self.omitted, trials, features, *scratch, mean, covariance, reach)
        return mean, covariance, reach

    def surface(self, points: Patients) -> tuple[Floats, Floats]:
        """Each arm's mean reward and its SD at points [trial, point], averaged over the period of the outcomes."""
        trials, count = points.shape
        flat = points.map(lambda part: part.reshape(trials * count, part.shape[-1]))
        features = self.basis.features(flat, np.zeros(trials * count)).reshape(trials, count, -1)
        drift = np.array(self.basis.drift)
        sums = self.gram[:, :, drift * (drift + 1) // 2].sum(axis=1) + self.waiting[..., drift].sum(axis=(1, 2))
        features[..., drift] = (sums / np.maximum(self.seen, 1)[:, None])[:, None]
        mean, covariance, _ = self.predict(features)
        variance = np.einsum("tpkk->tpk", covariance) * self.variance[:, None, None]
        return mean + self.origin[:, None, None], np.sqrt(np.maximum(variance, 0))

    def interactions(self) -> tuple[Floats, Floats]:
        """The posterior weight on no interaction [trial], and on one with each covariate [trial, covariate].

        They are restated from even odds for and against any interaction, whatever the number of covariates.
        """
        before = no_interaction(self.hyperprior, self.arms, self.hyperprior.families)
        after = no_interaction(self.hyperprior, self.arms, self.families)
        if not self.basis.members:
            return np.ones(len(after)), np.empty((len(after), 0))
        some = np.maximum(1 - after, 1e-12)
        same = after / (after + some * before / (1 - before))
        absent = np.ones(self.weight.shape[:2])  # given that there is some interaction
        for k in range(self.arms):
            absent *= np.maximum(1 - self.weight[:, :, k] / some[:, None], 0)
        present = np.stack([1 - absent[:, terms].prod(axis=1) for terms in self.basis.members], axis=1)
        return same, present * (1 - same)[:, None]


@kernel
def _predict(
    batch: Posterior, omitted: Floats, trials: Ints, features: Floats, scratch: Floats, part: Floats, between: Floats,
    mean: Floats, covariance: Floats, reach: Floats,
) -> None:  # fmt: skip
    arms = mean.shape[2]
    for t in range(len(features)):
        fit, left_out = of_trial(batch, trials[t]), omitted[trials[t]]
        for p in range(features.shape[1]):
            predict(fit, features[t, p], scratch, part, between)
            common = between[arms, arms] + left_out[arms]
            for k in range(arms):
                mean[t, p, k] = part[arms] + part[k]
                for j in range(arms):
                    covariance[t, p, k, j] = common + (between[k, arms] + between[j, arms]) + between[k, j]
                covariance[t, p, k, k] += left_out[k]
                reach[t, p, k] = _own_squares(scratch[k], scratch[arms], fit.owner[: fit.size[0]], arms)


@kernel(sums=True)
def _own_squares(own: Floats, shared: Floats, owner: Ints, arms: int) -> float:
    total = 0.0
    for i in range(len(owner)):
        total += (own[i] + shared[i]) ** 2 if owner[i] != arms else 0.0
    return total


@kernel
def _observe(
    data: _Data, batch: Posterior, beliefs: Beliefs, prior: Prior, pseudo: float,
    trial: Ints, arm: Ints, features: Floats, reward: Floats, residuals: Floats, weighted: Floats, work: Workspace,
) -> None:  # fmt: skip
    arms, outcome = data.sizes.shape[1], features.shape[1]
    for i in range(len(trial)):
        t, k = trial[i], arm[i]
        data.seen[t] += 1
        fit, count, seen, tried = of_trial(batch, t), data.sizes[t], data.seen[t], 0
        count[k] += 1
        for j in range(arms):
            tried += count[j] > 0
        if count[k] == 1:
            data.order[t, tried] = k
        if seen == 1:
            data.origin[t] = reward[i]
        row = data.waiting[t, k, count[k] % _BLOCK]
        for j in range(outcome):
            row[j] = features[i, j]
        row[outcome] = reward[i] - data.origin[t]
        residuals[i] = learn(fit, row, k, arms, row[outcome], data.noise[t, k], work.gain)
        if count[k] % _BLOCK == 0:
            _flush(data.waiting[t, k], data.gram[t, k])
        if seen == data.due[t]:
            data.due[t] += max(_LEAST_STEP, int(_GROWTH * seen))
            for j in range(arms):
                _flush(data.waiting[t, j], data.gram[t, j])
            _estimate_noise(fit, data.gram[t], count, outcome, pseudo, data.noise[t])
            _refit(fit, data.gram[t], data.noise[t], outcome, weighted, work.gain)
            mine = Beliefs(beliefs.evidence[t], beliefs.weight[t], beliefs.families[t], beliefs.omitted[t])
            select(fit, mine, prior, weighted, data.order[t, : tried + 1], seen - 1.0, pseudo, work)


@kernel(sums=True)
def _flush(waiting: Floats, gram: Floats) -> None:
    a, b, c, d = waiting[0], waiting[1], waiting[2], waiting[3]
    for i in range(len(a)):
        row, ai, bi, ci, di = gram[i * (i + 1) // 2 :], a[i], b[i], c[i], d[i]
        for j in range(i + 1):
            row[j] += ai * a[j] + bi * b[j] + ci * c[j] + di * d[j]
    for i in range(len(a)):
        a[i] = b[i] = c[i] = d[i] = 0.0


@kernel
def _flush_trials(waiting: Floats, gram: Floats, trials: Ints) -> None:
    for t in trials:
        for k in range(gram.shape[1]):
            _flush(waiting[t, k], gram[t, k])


@kernel
def _estimate_noise(fit: Posterior, gram: Floats, count: Ints, outcome: int, pseudo: float, noise: Floats) -> None:
    """Each arm's mean squared residual, shrunk toward the pooled one and relative to it."""
    arms, total, seen = len(count), pseudo, 0
    for k in range(arms):
        squares = gram[k, packed(outcome, outcome)]
        for i in range(fit.size[0]):
            if fit.owner[i] == k or fit.owner[i] == arms:
                squares -= 2 * fit.mean[i] * gram[k, packed(outcome, fit.feature[i])]
                for j in range(fit.size[0]):
                    if fit.owner[j] == k or fit.owner[j] == arms:
                        moment = fit.mean[i] * fit.mean[j]
                        squares += moment * gram[k, packed(fit.feature[i], fit.feature[j])]
        noise[k] = max(squares, 0.0)
        total += noise[k]
        seen += count[k]
    for k in range(arms):
        noise[k] = (noise[k] * seen / total + _POOLED) / (count[k] + _POOLED) if total > 0 else 1.0


@kernel
def _refit(fit: Posterior, gram: Floats, noise: Floats, outcome: int, weighted: Floats, scratch: Floats) -> None:
    """Weight the cross products by the arms' precisions and solve afresh, which also clears rounding errors."""
    arms, size = len(noise), fit.size[0]
    for i in range(gram.shape[1]):
        weighted[arms, i] = 0.0
    for k in range(arms):
        source, target, precision = gram[k], weighted[k], 1 / noise[k]
        for i in range(len(source)):
            target[i] = source[i] * precision
        add_scaled(weighted[arms], source, precision)
    fit.size[0], fit.squares[0] = 0, weighted[arms, packed(outcome, outcome)]
    for i in range(size):
        for j in range(size):
            fit.covariance[i, j] = 0.0
    for i in range(size):
        add_column(fit, weighted, outcome, fit.feature[i], fit.owner[i], fit.prior[i], scratch)
