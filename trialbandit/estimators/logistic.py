"""Ridge logistic regression: a Newton step an outcome, and an exact refit as the arm grows."""

import math
from collections.abc import Iterator

import numpy as np

from trialbandit.arrays import Floats, Ints
from trialbandit.compiled import kernel
from trialbandit.context import Context, Outcomes
from trialbandit.errors import Problem
from trialbandit.estimators.base import Estimator, EstimatorSettings, Workspace
from trialbandit.estimators.linear import Ridge, width_problems
from trialbandit.linalg import (
    add_scaled,
    cholesky,
    combine_rows,
    cross_products,
    dot,
    multiply,
    pack_inverse,
    packed_identity,
    rank_one,
    solve_lower,
    solve_upper,
)
from trialbandit.patients import Patients

_GROWTH = 1.5  # refits at sizes in this ratio keep the cost of an outcome constant
_TOLERANCE = 1e-4  # of the Newton decrement: the last step is a hundredth of a standard error
_NEWTON_TURNS = 10  # for one outcome; then bisection, since Newton's method can jump between two points for ever


class LogisticSettings(EstimatorSettings):
    """Logistic regression on the standardized covariates, for a binary outcome."""

    method: str = "logistic"
    ridge: Ridge = 0.25
    """The precision of a normal prior on each coefficient, which keeps separated data finite."""

    def problems(self, context: Context) -> Iterator[Problem]:
        if context.outcome.name != "binary":
            yield Problem('is "logistic", which needs a binary outcome; use "linear"', ("method",))
        yield from width_problems(context)

    def describe(self) -> str:
        return f"logistic regression (ridge {self.ridge:g})"

    def build(self, workspace: Workspace) -> "Logistic":
        return Logistic(workspace, self.ridge)


class Logistic(Estimator):
    per_trial = ("count", "refit_at", "columns", "rewards", "beta", "inverse")

    def __init__(self, workspace: Workspace, ridge: float) -> None:
        self.encoding, self.ridge = workspace.context.encoding, ridge
        size = 1 + len(self.encoding.feature_covariates)
        self.count = np.zeros(workspace.shape, dtype=np.int64)
        self.refit_at = np.full(workspace.shape, size)
        """With fewer outcomes than coefficients, a refit would cost far more than the steps."""
        self.columns = np.zeros((*workspace.shape, size, workspace.context.patients))
        self.rewards = np.zeros((*workspace.shape, workspace.context.patients))
        self.beta = np.zeros((*workspace.shape, size))
        self.inverse = np.tile(packed_identity(size) / ridge, (*workspace.shape, 1))
        """Of the posterior's curvature; packed."""

    def observe(self, outcomes: Outcomes) -> None:
        state = self.count, self.refit_at, self.columns, self.rewards, self.beta, self.inverse
        x = self.encoding.features(outcomes.x)
        size, patients = self.columns.shape[2:]
        scratch = np.empty((2 + size, size)), np.empty((3 + size, patients))
        _update(*state, self.ridge, outcomes.trial, outcomes.arm, x, outcomes.reward, *scratch)

    def predict(self, points: Patients, enrolled: Ints, out: Floats) -> None:
        _predict(self.count, self.beta, self.encoding.features(points), out)


@kernel
def _expit(x: float) -> float:
    return 1 / (1 + math.exp(-x))


@kernel
def _update(
    count: Ints, refit_at: Ints, columns: Floats, rewards: Floats, beta: Floats, inverse: Floats, ridge: float,
    trial: Ints, arm: Ints, x: Floats, reward: Floats, short: Floats, long: Floats,
) -> None:  # fmt: skip
    row = short[1]
    for i in range(len(trial)):
        t, k = trial[i], arm[i]
        n = count[t, k] = count[t, k] + 1
        for j in range(len(row)):
            columns[t, k, j, n - 1] = row[j] = x[i, j - 1] if j else 1.0
        rewards[t, k, n - 1] = reward[i]
        if n >= refit_at[t, k]:
            _refit(columns[t, k], rewards[t, k, :n], ridge, beta[t, k], inverse[t, k], short, long)
            refit_at[t, k] = math.ceil(_GROWTH * n)
        else:
            _absorb(row, reward[i], beta[t, k], inverse[t, k], short[0])


@kernel
def _absorb(row: Floats, reward: float, beta: Floats, inverse: Floats, gain: Floats) -> None:
    """Move to the mode of this outcome's likelihood times the normal approximation so far."""
    prior, spread = dot(row, beta), multiply(inverse, row, gain)
    low, high = reward - 1, reward  # the residual at the mode lies between these
    p = _expit(prior)
    residual = (reward - p) / (1 + spread * p * (1 - p))
    for turn in range(60):
        p = _expit(prior + spread * residual)
        excess = residual - (reward - p)
        if abs(excess) < 1e-4:
            break
        low, high = (low, residual) if excess > 0 else (residual, high)
        residual -= excess / (1 + spread * p * (1 - p))
        if turn >= _NEWTON_TURNS or not low < residual < high:
            residual = (low + high) / 2
    add_scaled(beta, gain, residual)
    rank_one(inverse, gain, spread, p * (1 - p))


@kernel
def _refit(
    columns: Floats, rewards: Floats, ridge: float, beta: Floats, inverse: Floats, short: Floats, long: Floats
) -> None:
    """Newton's method, with steps that change no patient's log odds by more than 2."""
    n, step, curvature = len(rewards), short[0], short[2:]
    log_odds, root, work, weighted = long[0, :n], long[1, :n], long[2, :n], long[3:]
    combine_rows(columns, beta, log_odds)
    for _ in range(50):
        for i in range(n):
            p = _expit(log_odds[i])
            root[i], work[i] = math.sqrt(p * (1 - p)), rewards[i] - p
        for j in range(len(beta)):
            step[j] = dot(work, columns[j]) - ridge * beta[j]
            for i in range(n):
                weighted[j, i] = root[i] * columns[j, i]
        cross_products(weighted, n, curvature)
        for j in range(len(beta)):
            curvature[j, j] += ridge
        cholesky(curvature)
        solve_lower(curvature, step)
        decrement = dot(step, step)
        solve_upper(curvature, step)
        combine_rows(columns, step, work)
        largest = 2.0
        for i in range(n):
            largest = max(largest, abs(work[i]))
        add_scaled(beta, step, 2 / largest)
        add_scaled(log_odds, work, 2 / largest)
        if decrement < _TOLERANCE:
            break
    pack_inverse(curvature, weighted, inverse)


@kernel
def _predict(count: Ints, beta: Floats, x: Floats, out: Floats) -> None:
    for t in range(out.shape[0]):
        for k in range(out.shape[2]):
            if count[t, k] > 0:
                for p in range(out.shape[1]):
                    out[t, p, k] = _expit(beta[t, k, 0] + dot(beta[t, k, 1:], x[t, p]))
