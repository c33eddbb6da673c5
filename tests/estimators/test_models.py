"""The mean, the linear and logistic models, and AFTER, against their formulas."""

import numpy as np
import pytest
from scipy.optimize import brentq, minimize
from scipy.special import expit, softmax

import trialbandit
from tests.estimators import naive
from tests.estimators.bench import Bench, factor, numbers, protocol_for
from trialbandit.context import Outcomes
from trialbandit.estimators import logistic

COVARIATES = numbers(2) | {"f": factor(2), "g": factor(4)}
SHAPES = {"independent": None, "collinear": lambda c: {"x1": c["x0"]}, "constant": lambda c: {"x1": 0 * c["x1"] + 0.9}}


def test_moments_equal_numpys_far_from_zero():
    bench = Bench.of([{"method": "mean"}], {})
    bench.feed(rewards := 1e8 + bench.noise(), range(120))
    np.testing.assert_allclose(bench.predict(), bench.expected(rewards, 120, lambda *_: None), rtol=0, atol=1e-6)
    for t in range(2):
        own = [rewards[bench.arm[:, t] == k, t] for k in range(2)]
        pooled = sum(len(y) * y.var() for y in own) / 118
        assert bench.model.workspace.moments.pooled_variance()[t] == pytest.approx(pooled, rel=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_linear_equals_ridge_regression_with_a_free_intercept(shape):
    bench = Bench.of([{"method": "linear", "ridge": 0.1}], COVARIATES, change=SHAPES[shape])
    features = bench.context.encoding.features
    rewards = 1000 + bench.noise() + features(bench.x) @ np.arange(7.0)

    def formula(x, y, point):
        rows = features(x) - features(x).mean(axis=0)
        slope = np.linalg.solve(rows.T @ rows + 0.1 * np.eye(7), rows.T @ (y - y.mean()))
        return y.mean() + (features(point) - features(x).mean(axis=0)) @ slope

    for start, size in ((0, 1), (1, 6), (6, 120)):
        bench.feed(rewards, range(start, size))
        np.testing.assert_allclose(bench.predict(), bench.expected(rewards, size, formula), rtol=0, atol=1e-8)


@pytest.mark.parametrize("outcomes", ["noisy", "separated", "all alike"])
@pytest.mark.parametrize("shape", SHAPES)
def test_logistic_stays_close_to_the_penalized_maximum(shape, outcomes):
    """It is exact at a refit (an arm's 62nd outcome is one), and close in between."""
    bench = Bench.of([{"method": "logistic"}], COVARIATES, outcome="binary", change=SHAPES[shape])
    bench.arm[:] = 0
    features = bench.context.encoding.features
    score = {"noisy": bench.x.standard[..., 0] + 1.7 * bench.noise(), "separated": bench.x.standard[..., 0]}
    rewards = 1.0 * (score.get(outcomes, bench.noise() ** 2) > 0)
    fits = {}

    def formula(x, y, point):
        rows = np.column_stack((np.ones(len(y)), features(x)))

        def loss(beta):
            eta = rows @ beta
            return np.logaddexp(0, eta).sum() - y @ eta + beta @ beta / 8, rows.T @ (expit(eta) - y) + beta / 4

        if (key := rows.tobytes()) not in fits:
            fits[key] = minimize(loss, np.zeros(8), jac=True, tol=1e-10).x
        return expit(fits[key] @ [1, *features(point)])

    for start, size, tolerance in ((0, 62, 1e-4), (62, 92, 0.04)):
        bench.feed(rewards, range(start, size))
        np.testing.assert_allclose(bench.predict(), bench.expected(rewards, size, formula), rtol=0, atol=tolerance)


@pytest.mark.parametrize("reward", [0.0, 1.0])
@pytest.mark.parametrize("spread", [0.1, 27.0, 60.0, 1e3, 1e7])
def test_a_logistic_step_reaches_the_mode_also_after_a_surprise(spread, reward):
    """At a log odds of 3 and a spread of 27, Newton's method alone jumps between two points for ever."""
    for prior in np.linspace(-8, 8, 161):
        beta = np.array([prior])
        logistic._absorb(np.ones(1), reward, beta, np.array([spread]), np.empty(1))
        residual = brentq(lambda r, prior=prior: r - reward + expit(prior + spread * r), -1, 1)
        assert expit(beta[0]) == pytest.approx(reward - residual, abs=2e-4)


@pytest.mark.parametrize("model", ["linear", "logistic", "linucb"])
def test_a_model_too_wide_for_memory_is_refused_before_it_is_built(model):
    def load(factors):
        protocol = protocol_for([{"method": model}], {f"f{j}": factor(1000) for j in range(factors)}, "binary")
        return trialbandit.load(protocol | ({"policies": {"p": {"rule": model}}} if model == "linucb" else {}))

    load(18)
    with pytest.raises(trialbandit.InputError, match=r"20,000 coefficients an arm.*4 GB"):
        load(20)


def test_logistic_needs_a_binary_outcome():
    with pytest.raises(trialbandit.InputError, match="needs a binary outcome"):
        trialbandit.load(protocol_for([{"method": "logistic"}], numbers(1)))


@pytest.mark.parametrize("lag", [0, 7])
def test_after_scores_the_predictions_made_at_allocation(lag):
    bandwidths, burn_in = (0.6, 0.15, 0.04), 20
    kernels = [{"method": "kernel", "bandwidth": h} for h in bandwidths]
    bench = Bench.of([*kernels[:2], {"method": "mean"}, kernels[2]], numbers(1))
    rewards = 50 * (0.5 * bench.noise() + np.sin(7 * bench.x.unit[..., 0]) * bench.arm)
    combined = []
    for n in range(120):
        x = bench.x[n]
        combined.append(bench.model.predict(n, x)[0, bench.arm[n, 0]])
        bench.model.assigned(n, x, bench.arm[n], np.full(2, n >= burn_in))
        if n >= lag:
            bench.feed(rewards, [n - lag])

    arm, y, x = bench.arm[:, 0], rewards[:, 0], bench.x[:, 0]
    weights, squares, made = np.full((2, 4), 0.25), [[], []], {}
    for n in range(120):
        if n >= burn_in:
            own = np.flatnonzero(arm[: n - lag] == arm[n])
            each = [naive.epanechnikov(naive.squared_distances(x[own], x[n]), y[own], h) for h in bandwidths]
            made[n] = np.array([y[own].mean() if f is None else f for f in (*each[:2], None, each[2])])
            assert combined[n] == pytest.approx(weights[arm[n]] @ made[n], abs=1e-5)
        if (m := n - lag) in made:
            k, error = arm[m], (y[m] - made[m]) ** 2
            if not squares[k]:
                earlier = [y[:m][arm[:m] == j] for j in range(2)]
                squares[k].append(np.full(4, sum(len(e) * e.var() for e in earlier) / (m - 2)))
            variance = np.mean(squares[k], axis=0)
            weights[k] *= np.exp(-error / (2 * weights[k] @ variance)) / np.sqrt(variance)
            weights[k] /= weights[k].sum()
            squares[k].append(error)
    found = bench.model.diagnostics()["after_weights"][0]
    np.testing.assert_allclose(found, [*weights, [0.25] * 4], atol=1e-7)
    assert found[1].argmax() == 1


def test_after_waits_until_outcomes_vary():
    bench = Bench.of([{"method": "mean"}, {"method": "linear"}], numbers(1), outcome="binary")
    for n in range(30):
        bench.model.assigned(n, bench.x[n], bench.arm[n], np.full(2, True))
        bench.feed(np.ones((120, 2)), [n])
    np.testing.assert_array_equal(bench.model.diagnostics()["after_weights"], 0.5)


@pytest.mark.parametrize("members", [2, 4, 5, 9])
def test_after_equals_its_formula_while_weights_vanish_and_recover(members):
    """The first estimator is the best for 200 patients, and then the worst."""
    bench = Bench.of([{"method": "mean"}] * members, {}, patients=1000)
    after, generator = bench.model.after, np.random.default_rng(1)
    bench.feed(rewards := 1e3 * bench.noise(), range(10))
    start = bench.model.workspace.moments.pooled_variance()[0]
    logs, squares, weights = np.zeros(members), np.full(members, start), []
    for n in range(10, 1000):
        spread = np.linspace(1e3, 2e3, members)[:: 1 if n < 200 else -1]
        made = rewards[n, 0] + spread * generator.normal(size=members)
        after.assigned(n, np.tile(made[:, None, None, None], (2, 1, 3)), np.zeros(2, int), np.full(2, True))
        after.observe(Outcomes(*np.array([[0], [n], [0]]), rewards[n, :1], bench.x))
        variance, error = squares / (n - 9), (rewards[n, 0] - made) ** 2
        logs -= np.log(variance) / 2 + error / (2 * softmax(logs) @ variance)
        squares += error
        weights.append(after.weights[0, 0].copy())
        np.testing.assert_allclose(weights[-1], softmax(logs), rtol=1e-7, atol=1e-12)
    assert weights[185][-1] == 0
    assert weights[-1][0] == 0
