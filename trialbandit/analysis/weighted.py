"""Estimates and score tests that rest on the logged probabilities, and so hold after any adaptation.

Whatever multiplies a patient's term (the working model, the chance of being observed, the weights) comes
from earlier patients alone. The sums are then martingales, whose variance the weights keep steady.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from trialbandit.analysis import working_model
from trialbandit.analysis.features import Columns, fill, model_columns
from trialbandit.analysis.tally import BLOCK, FEWEST, ROW, Log, Means, Span, Tally, counts, rows_of, satterthwaite
from trialbandit.analysis.working_model import contrast_variance, learn, predict
from trialbandit.arrays import Bools, Floats, Ints
from trialbandit.compiled import kernel
from trialbandit.policies.base import FLOOR_SHARE, RuleSettings
from trialbandit.policies.ratio import RatioSettings
from trialbandit.protocol.model import Protocol

MEMORY = 10
"""Weights follow an average over about this many of the latest patients."""
_LEAST_OBSERVED = 0.1
_LEAST_INFORMATION = 1e-4
_NEVER = 1e-12
_SHORTFALL = 0.75  # the variance is topped up if chance gave the arms less than this share of their expected weight
_MOST_BOOST = 1.5

# The last axis of `effects`. Those from _PSI on are pairs, one for each side of the comparison.
_CUT, _PATIENTS, _H, _H2, _CROSS = range(5)
_PSI, _H2_PSI, _H2_PSI2, _REALIZED, _EXPECTED, _WEIGHT, _WEIGHT2, _COUNT, _SLOTS = range(5, 23, 2)
# The last axis of `scores`.
_SCORE, _SCORE_EXPECTED, _SCORE_REALIZED, _RECENT = range(4)
# The last axis of `totals`.
_ORIGIN, _OUTCOMES, _NOISE, _LOSSES = range(4)


class _Plan(NamedTuple):
    columns: Columns
    pairs: Ints
    shares: Floats
    """The arms' long-run shares while allocation does not adapt."""
    adapts: bool
    uniform: bool
    """All patients who come at one time get the same probabilities, so a patient's own can set their weight."""
    binary: bool
    drift: float
    boost: float
    """The extra weight of burn-in, whose patients are known in advance to tell more than later ones will."""


class _State(NamedTuple):
    mean: Floats
    covariance: Floats
    totals: Floats
    recent: Floats
    effects: Floats
    scores: Floats


class Weighted(Tally):
    """For each pair of arms: augmented inverse-probability estimates in each group, and the two score tests."""

    per_trial = _State._fields

    def __init__(
        self, protocol: Protocol, policy: RuleSettings, names: Collection[str], pairs: Ints, groups: int, trials: int
    ) -> None:
        super().__init__(trials)
        context, arms = protocol.context(policy), len(protocol.arms)
        columns, variances = model_columns(protocol.encoding, names)
        prior = working_model.CONTINUOUS if context.outcome.has_sd else working_model.BINARY
        planned = isinstance(policy, RatioSettings)
        self.plan = _Plan(
            columns,
            pairs,
            policy.weights(context) if isinstance(policy, RatioSettings) else np.ones(arms),
            not planned,
            not any(arm.eligible for arm in protocol.arms)
            and (planned or not (policy.uses_covariates and context.encoding.covariates)),
            not context.outcome.has_sd,
            prior.drift / context.patients,
            max(FLOOR_SHARE if policy.floor is None else policy.floor * arms, _MOST_BOOST**-4) ** -0.25,
        )
        priors = [part.covariance(variances, arms) for part in (prior, working_model.OBSERVED)]
        self.mean = np.zeros((trials, 2, arms, columns.size))
        """Of the coefficients of two working models: for the reward, and for its being observed."""
        self.covariance = np.repeat(np.array(priors)[None], trials, axis=0)
        self.totals = np.zeros((trials, 4))
        self.recent = np.zeros((trials, len(pairs)))
        """The recent average of 1 / p + 1 / p'."""
        self.effects = np.zeros((trials, len(pairs), groups, _SLOTS))
        self.scores = np.zeros((trials, len(pairs), 2, 4))

    def add(self, log: Log, span: Span, member: Bools) -> None:
        arms, columns = self.mean.shape[2:]
        state = _State(*(getattr(self, name) for name in _State._fields))
        _add(self.plan, state, log, span, member, np.empty(columns), np.empty((arms, columns)), np.empty((3, arms)))

    def means(self, rows: Ints) -> Means:
        """[trial, pair, group]"""
        sums = self.effects[rows]
        out = np.full((*sums.shape[:-1], ROW), np.nan)
        _means(sums.reshape(-1, _SLOTS), self.plan.binary, out.reshape(-1, ROW))
        return Means.from_rows(out, self.totals[rows, _ORIGIN, None, None, None], binary=self.plan.binary)

    def cut(self, rows: Ints) -> Bools:
        """Whether a comparison ended when one of its arms could no longer be given: [trial, pair, group]."""
        return self.effects[rows, ..., _CUT] > 0

    def patients(self, rows: Ints) -> Floats:
        """The patients that a comparison covers, on any arm: [trial, pair, group]."""
        return self.effects[rows, ..., _PATIENTS]

    def score(self, rows: Ints) -> Floats:
        """The z of the plain score test, then of the subgroup test: [trial, pair, 2]."""
        sums = self.scores[rows]
        variance = np.maximum(sums[..., _SCORE_EXPECTED], sums[..., _SCORE_REALIZED])
        z: Floats = sums[..., _SCORE] / np.sqrt(np.where(variance > 0, variance, np.nan))
        return z


@kernel
def _add(plan: _Plan, state: _State, log: Log, span: Span, member: Bools, x: Floats, gain: Floats, own: Floats) -> None:
    chance, observed, fit = own[0], own[1], own[2]
    for block in range(0, len(span.row), BLOCK):
        first, last = rows_of(span, block)
        for n in range(first, last):
            for i in range(block, min(block + BLOCK, len(span.row))):
                if not counts(log.settled, span, i, n):
                    continue
                r, t = span.row[i], span.trial[i]
                mean, covariance, totals = state.mean[r], state.covariance[r], state.totals[r]
                arm, lost = log.arm[n, t], math.isnan(log.reward[n, t])
                if lost and totals[_LOSSES] == 0:
                    _catch_up(plan, mean[1], covariance[1], log, t, n, span.known[i], x, gain)
                fill(plan.columns, log.unit[n, t], log.standard[n, t], log.levels[n, t], x)
                if totals[_OUTCOMES] == 0 and not lost:
                    totals[_ORIGIN] = log.reward[n, t]
                y = log.reward[n, t] - totals[_ORIGIN]
                for k in range(len(fit)):
                    fit[k] = predict(mean[0], k, x)
                    observed[k] = 1 + predict(mean[1], k, x) if totals[_LOSSES] else 1.0
                error, surprise = y - fit[arm], 1 - lost - observed[arm]
                if totals[_OUTCOMES]:  # the first outcome has no prediction to be compared with
                    _chances(plan, log, n, t, totals[_ORIGIN], chance, observed, fit)
                    _compare(plan, state, log, member, r, n, t, y, x, chance, observed, fit)
                totals[_LOSSES] += lost
                if totals[_LOSSES]:
                    learn(mean[1], covariance[1], arm, x, surprise, 0.0, gain)
                if not lost:
                    totals[_NOISE] += learn(mean[0], covariance[0], arm, x, error, plan.drift, gain)
                    totals[_OUTCOMES] += 1


@kernel
def _catch_up(
    plan: _Plan, mean: Floats, covariance: Floats, log: Log, t: int, patient: int, known: int, x: Floats, gain: Floats
) -> None:
    """The model of being observed starts at the first loss, and is then told of those who came before."""
    for n in range(patient):
        if 0 < log.settled[n, t] <= known:
            fill(plan.columns, log.unit[n, t], log.standard[n, t], log.levels[n, t], x)
            learn(mean, covariance, log.arm[n, t], x, 0.0, 0.0, gain)


@kernel(inline=True)
def _chances(
    plan: _Plan, log: Log, n: int, t: int, origin: float, chance: Floats, observed: Floats, fit: Floats
) -> None:
    """Each arm's chance of being given and observed. Predictions of a risk are kept to what is possible.

    Urns and blocks make some allocations certain given the past, but not beforehand: their long-run shares count.
    """
    logged, total = plan.adapts and log.adaptive[n, t], 0.0
    for k in range(len(chance)):
        chance[k] = log.probability[n, t, k] if logged else plan.shares[k] * log.open[n, t, k]
        total += chance[k]
    for k in range(len(chance)):
        observed[k] = min(max(observed[k], _LEAST_OBSERVED), 1.0)
        chance[k] *= observed[k] / total
        if plan.binary:
            fit[k] = min(max(fit[k], -origin), 1 - origin)


@kernel(inline=True)
def _compare(
    plan: _Plan, state: _State, log: Log, member: Bools, r: int, n: int, t: int,
    y: float, x: Floats, chance: Floats, observed: Floats, fit: Floats,
) -> None:  # fmt: skip
    given = -1 if math.isnan(y) else log.arm[n, t]
    for pair in range(len(plan.pairs)):
        a, b = plan.pairs[pair, 0], plan.pairs[pair, 1]
        if not (log.eligible[n, t, a] and log.eligible[n, t, b]):
            continue
        possible = min(chance[a], chance[b]) > _NEVER
        if not possible and plan.uniform and log.open[n, t, a] and log.open[n, t, b]:
            continue  # leaving out a moment of the trial leaves out no kind of patient
        variance = 1 / chance[a] + 1 / chance[b]
        if possible and (plan.uniform or state.recent[r, pair] == 0):
            # Without the chance of being observed: a weight that depended on covariates would change the average.
            state.recent[r, pair] = observed[a] / chance[a] + observed[b] / chance[b]
        h = (1.0 if log.adaptive[n, t] else plan.boost) / math.sqrt(state.recent[r, pair])
        for g in range(state.effects.shape[2]):
            sums = state.effects[r, pair, g]
            if g == 0 or member[n, t, g - 1]:
                if not possible:
                    sums[_CUT] = 1
                if not sums[_CUT]:
                    _add_effect(sums, h, a, b, given, y, chance, fit)
        if not possible:
            continue
        state.recent[r, pair] += (variance - state.recent[r, pair]) / MEMORY
        noise = state.totals[r, _NOISE] / state.totals[r, _OUTCOMES]
        doubt = noise * contrast_variance(state.covariance[r, 0], a, b, x)
        better = 0.5 * math.erfc((fit[b] - fit[a]) / math.sqrt(2 * doubt)) if doubt > 0 else 0.5
        share, residual = chance[a] / (chance[a] + chance[b]), y - (fit[a] + fit[b]) / 2
        side = 1 if given == a else 0 if given == b else -1
        _add_score(state.scores[r, pair, 0], 1.0, 1 / variance, plan.uniform, side, share, residual)
        _add_score(state.scores[r, pair, 1], better * better, 1 / variance, False, side, share, residual)


@kernel(inline=True)
def _add_effect(sums: Floats, h: float, a: int, b: int, given: int, y: float, chance: Floats, fit: Floats) -> None:
    product = h * h
    sums[_PATIENTS] += 1
    sums[_H] += h
    sums[_H2] += h * h
    for side in range(2):
        k = b if side else a
        error = y - fit[k] if given == k else 0.0
        inverse = 1 / chance[k]
        psi = fit[k] + error * inverse
        sums[_PSI + side] += h * psi
        sums[_H2_PSI + side] += h * h * psi
        sums[_H2_PSI2 + side] += (h * psi) ** 2
        sums[_REALIZED + side] += (h * error * inverse) ** 2
        sums[_EXPECTED + side] += h * h * inverse
        sums[_WEIGHT + side] += (given == k) * (h * inverse) ** 2
        sums[_WEIGHT2 + side] += (given == k) * (h * inverse) ** 4
        sums[_COUNT + side] += given == k
        product *= psi
    sums[_CROSS] += product


@kernel(inline=True)
def _add_score(
    sums: Floats, focus: float, information: float, own: bool, side: int, share: float, residual: float
) -> None:
    """`side` is 1 on the arm, 0 on the one that it is compared with, and -1 if there is no such outcome."""
    information *= focus * focus
    if own or sums[_RECENT] == 0:
        sums[_RECENT] = information
    if side >= 0:
        term = focus * residual / math.sqrt(max(sums[_RECENT], _LEAST_INFORMATION))
        sums[_SCORE] += term * (side - share)
        sums[_SCORE_EXPECTED] += term * term * share * (1 - share)
        sums[_SCORE_REALIZED] += (term * (side - share)) ** 2
    sums[_RECENT] += (information - sums[_RECENT]) / MEMORY


@kernel
def _means(effects: Floats, binary: bool, out: Floats) -> None:
    for i in range(len(effects)):
        s, row = effects[i], out[i]
        if min(s[_COUNT], s[_COUNT + 1]) < FEWEST:
            continue
        row[0], row[1] = s[_PSI] / s[_H], s[_PSI + 1] / s[_H]
        first, second = _side(s, 0, row), _side(s, 1, row)
        cross = s[_CROSS] - row[0] * s[_H2_PSI + 1] - row[1] * s[_H2_PSI] + row[0] * row[1] * s[_H2]
        row[4] = cross / s[_H] ** 2
        # A risk's variance is taken at what both arms together say of it, so it has the freedom of both.
        row[5] = s[_COUNT] + s[_COUNT + 1] - 2 if binary else satterthwaite(first[0], first[1], second[0], second[1])


@kernel
def _side(s: Floats, side: int, row: Floats) -> tuple[float, float]:
    """Fill in one arm's variance and 1 / n. Returns the part of it that is noise, and that part's freedom."""
    wanted = min(_SHORTFALL * (s[_EXPECTED] + s[_EXPECTED + 1]) - s[_WEIGHT + 1 - side], s[_EXPECTED + side])
    top_up = max(wanted / s[_WEIGHT + side], 1.0)
    spread = s[_H2_PSI2 + side] - 2 * row[side] * s[_H2_PSI + side] + row[side] ** 2 * s[_H2]
    row[2 + side] = (max(spread, 0.0) + (top_up - 1) * s[_REALIZED + side]) / s[_H] ** 2
    row[6 + side] = top_up * s[_WEIGHT + side] / s[_H] ** 2
    return top_up * s[_REALIZED + side], max(s[_WEIGHT + side] ** 2 / s[_WEIGHT2 + side] - 1, 1.0)
