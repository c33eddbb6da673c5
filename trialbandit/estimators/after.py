"""AFTER (Yang 2004): each arm's estimators, weighted by how well they predicted its outcomes."""

import math

import numpy as np

from trialbandit.arrays import Bools, Floats, Ints, aligned_zeros
from trialbandit.batch import Batched
from trialbandit.compiled import LANES, cpu, kernel
from trialbandit.context import Outcomes
from trialbandit.estimators.base import Workspace
from trialbandit.estimators.decay import STEEPEST, decay
from trialbandit.estimators.moments import pooled_variance

_WEIGHT, _EXPONENT, _FACTOR, _ERRORS = range(4)
_NEGLIGIBLE = 4e-18  # such a weight counts as 0; its exponent is kept, so that it can recover
_FAR = 1e6
_STALE = -1.0


class After(Batched):
    """When an outcome arrives, W_r *= exp(-e_r^2 / (2 v)) / sqrt(v_r), and the weights are normalized.

    e_r is the error of the prediction that estimator r made at allocation, v_r the mean of its earlier
    squared errors, and v = sum(W_r v_r). Each v_r starts from one pseudo-observation, the pooled
    variance, so that nothing depends on the outcome's units.
    """

    per_trial = ("scores", "scored")
    per_patient = ("predicted",)

    def __init__(self, workspace: Workspace, members: int) -> None:
        self.moments, self.members = workspace.moments, members
        width = LANES * math.ceil(members / LANES)
        self.scores = aligned_zeros(*workspace.shape, 4, width)
        """Weights, each in proportion to exp(exponent) * sqrt(factor), and the sums of squared errors.

        Spare lanes have a factor of 0.
        """
        self.scores[..., _WEIGHT, :members], self.scores[..., _FACTOR, :members] = 1 / members, 1.0
        self.scored = np.zeros(workspace.shape)
        self.predicted = np.full((workspace.context.patients, workspace.shape[0], width), np.nan)
        """For the arm that was given; NaN during burn-in. Spare lanes repeat the last estimator."""

    @property
    def weights(self) -> Floats:
        """[trial, arm, estimator]"""
        return self.scores[..., _WEIGHT, : self.members]

    def combine(self, predictions: Floats) -> Floats:
        """[estimator, trial, point, arm] to [trial, point, arm]."""
        out = np.empty(predictions.shape[1:])
        _combine(self.scores, predictions, out)
        return out

    def assigned(self, patient: int, predictions: Floats, arm: Ints, adaptive: Bools) -> None:
        _keep(predictions, arm, adaptive, self.predicted[patient])

    def observe(self, outcomes: Outcomes) -> None:
        state = self.scores, self.scored, self.predicted, self.members, self.moments.count, self.moments.squares
        _score(*state, outcomes.trial, outcomes.patient, outcomes.arm, outcomes.reward)


@kernel
def _combine(scores: Floats, predictions: Floats, out: Floats) -> None:
    cpu.short_loops()
    for t in range(out.shape[0]):
        for p in range(out.shape[1]):
            for k in range(out.shape[2]):
                total = 0.0
                for r in range(len(predictions)):
                    total += scores[t, k, _WEIGHT, r] * predictions[r, t, p, k]
                out[t, p, k] = total


@kernel
def _keep(predictions: Floats, arm: Ints, adaptive: Bools, out: Floats) -> None:
    cpu.short_loops()
    for r in range(out.shape[1]):
        made = predictions[min(r, len(predictions) - 1)]
        for t in range(len(arm)):
            out[t, r] = made[t, 0, np.uint64(arm[t])] if adaptive[t] else math.nan


@kernel
def _score(
    scores: Floats, scored: Floats, predicted: Floats, members: int, count: Floats, squares: Floats,
    trial: Ints, patient: Ints, arm: Ints, reward: Floats,
) -> None:  # fmt: skip
    """Weights are brought up to date in a second loop where possible, since two short loops overlap better."""
    cpu.short_loops()
    for i in range(len(trial)):
        t, k = np.uint64(trial[i]), np.uint64(arm[i])
        made, own = predicted[np.uint64(patient[i]), t], scores[t, k]
        if math.isnan(made[0]):
            continue
        if scored[t, k] == 0:
            start = pooled_variance(count[t], squares[t])
            if start == 0:
                continue
            for r in range(len(made)):
                own[_ERRORS, r] = start
        scored[t, k] += 1
        _normalize(own, members)
        blended = 0.0
        for r in range(members):
            blended += own[_WEIGHT, r] * own[_ERRORS, r]
        precision, first = scored[t, k] / blended, own[_ERRORS, 0]
        for r in range(0, len(made), LANES):
            error, errors = cpu.load(made, r) - reward[i], cpu.load(own[_ERRORS], r)
            cpu.store(own[_EXPONENT], r, cpu.load(own[_EXPONENT], r) - 0.5 * precision * (error * error))
            cpu.store(own[_FACTOR], r, cpu.load(own[_FACTOR], r) * (first / errors))
            cpu.store(own[_ERRORS], r, errors + error * error)
        own[_WEIGHT, 0] = _STALE
    for i in range(len(trial)):
        _normalize(scores[np.uint64(trial[i]), np.uint64(arm[i])], members)


@kernel
def _normalize(own: Floats, members: int) -> None:
    """A factor saves taking a logarithm for each outcome. It moves into the exponent once it is far from 1."""
    cpu.short_loops()
    if own[_WEIGHT, 0] != _STALE:
        return
    top, total = -math.inf, 0.0
    for r in range(members):
        if not 1 / _FAR < own[_FACTOR, r] < _FAR:
            own[_EXPONENT, r], own[_FACTOR, r] = own[_EXPONENT, r] + 0.5 * math.log(own[_FACTOR, r]), 1.0
        top = top if top > own[_EXPONENT, r] else own[_EXPONENT, r]
    for r in range(0, own.shape[1], LANES):
        exponents = cpu.load(own[_EXPONENT], r) - top
        decayed = decay(cpu.positive(STEEPEST - cpu.positive(0.0 - exponents)) - STEEPEST)
        weights = cpu.positive(decayed * cpu.sqrt(cpu.load(own[_FACTOR], r)) - _NEGLIGIBLE)
        cpu.store(own[_EXPONENT], r, exponents)
        cpu.store(own[_WEIGHT], r, weights)
        total += cpu.totals(weights, weights)[0]
    for r in range(0, own.shape[1], LANES):
        cpu.store(own[_WEIGHT], r, cpu.load(own[_WEIGHT], r) / total)
