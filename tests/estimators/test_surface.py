"""The surface model against the same Bayesian regression, done the long way from all the data."""

import numpy as np
import pytest

import trialbandit
from tests.estimators.bench import UNIT, factor, numbers
from tests.support import design
from trialbandit.context import Outcomes
from trialbandit.estimators import selection
from trialbandit.estimators.priors import SCALES
from trialbandit.estimators.scout import Scout
from trialbandit.estimators.surface import SurfaceModel

MIXED = {"x": UNIT, "z": {"distribution": "lognormal", "mean": 1, "sd": 0.5}, "site": factor(3)}


def curved(columns, arm):
    return 2 * columns["x"] + (arm == 1) * np.sin(6 * columns["x"])


def context_for(covariates, patients, outcome="continuous", arms=3):
    names = [f"a{k}" for k in range(arms)]
    scenario = {"mean": dict.fromkeys(names, 0.5)} | ({"sd": 1} if outcome == "continuous" else {})
    protocol = design(outcome=outcome, patients=patients, covariates=covariates, scenarios={"s": scenario})
    return trialbandit.load(protocol | {"arms": [{"name": name} for name in names]}).context()


def fitted(covariates=MIXED, patients=237, truth=curved, sd=0.5, change=None, outcome="continuous", rename=(0, 1, 2)):
    """A model of one trial, with its patients [patient, 1], arms and rewards."""
    context, rng = context_for(covariates, patients, outcome), np.random.default_rng(3)
    columns = {name: c.quantile(rng.random(patients)) for name, c in context.encoding.covariates.items()}
    columns |= change(columns) if change else {}
    arm = rng.choice(3, patients, p=[0.5, 0.35, 0.15])
    reward = truth(columns, arm) + sd * (1 + (arm == 2)) * rng.normal(size=patients)
    x, model = context.encoding.encode(columns, (patients,))[:, None], SurfaceModel(context, 1)
    model.observe(Outcomes(np.zeros_like(arm), np.arange(patients), np.array(rename)[arm], reward, x))
    return model, x, arm, reward


def columns_of(model, features, arm):
    size = model.size[0, 0]
    owner = model.owner[0, :size]
    return features[:, model.feature[0, :size]] * ((owner == arm[:, None]) | (owner == model.arms))


def naive(model, x, arm, reward):
    """The posterior mean, covariance and sum of squares, given the model's columns and their priors."""
    a = columns_of(model, model.features(x[:, 0], np.arange(len(arm))), arm)
    y, weight = reward - reward[0], 1 / model.noise[0, arm]
    covariance = np.linalg.inv(a.T @ (a * weight[:, None]) + np.diag(1 / model.prior[0, : a.shape[1]]))
    mean = covariance @ a.T @ (weight * y)
    return mean, covariance, (weight * y) @ (y - a @ mean)


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"patients": 20_000},
        {"change": lambda columns: {"z": np.ones_like(columns["z"]), "site": np.zeros_like(columns["z"])}},
        {"covariates": {"x": UNIT, "twin": UNIT}, "patients": 20_000, "change": lambda c: {"twin": c["x"]}},
    ],
    ids=["plain", "long", "constant", "duplicate"],
)
def test_the_posterior_is_that_of_all_the_data(given):
    model, x, arm, reward = fitted(**given)
    mean, covariance, squares = naive(model, x, arm, reward)
    size = len(mean)
    np.testing.assert_allclose(model.mean[0, :size], mean, atol=1e-5)
    np.testing.assert_allclose(model.covariance[0, :size, :size], covariance, atol=1e-6)
    assert np.count_nonzero(model.covariance[0]) == np.count_nonzero(model.covariance[0, :size, :size])
    np.testing.assert_allclose(model.squares[0, 0], squares, rtol=1e-6)
    np.testing.assert_allclose(np.sqrt(model.variance * model.noise[0]), [0.5, 0.5, 1], rtol=0.25)
    assert model.interactions()[0] < 0.01


def test_predictions_are_the_posterior_at_the_patient():
    model, x, arm, reward = fitted()
    beta, sigma, _ = naive(model, x, arm, reward)
    features = model.features(x[:1, 0], np.array([100]))
    rows = columns_of(model, np.repeat(features, 3, axis=0), np.arange(3))
    mean, covariance, reach = (part[0, 0] for part in model.predict(features[None]))
    np.testing.assert_allclose(mean, rows @ beta, atol=1e-7)
    omitted = model.omitted[0, 3] + np.diag(model.omitted[0, :3])
    np.testing.assert_allclose(covariance, rows @ sigma @ rows.T + omitted, atol=1e-8)
    np.testing.assert_allclose(reach, ((rows @ sigma)[:, model.owner[0, : len(beta)] < 3] ** 2).sum(axis=1), atol=1e-8)


def test_bayes_factors_are_ratios_of_marginal_likelihoods():
    rng, work = np.random.default_rng(1), selection.workspace(8)
    a, y, decay = rng.normal(size=(30, 4)), rng.normal(size=30), 1 / np.arange(1.0, 5)
    work.precision[:4, :4], work.precision[4, :4] = a.T @ a, a.T @ y
    selection._bayes_factors(np.array(SCALES), decay, np.ones((4, 4)), y @ y, 30.0, work)
    for length in range(1, 5):
        for s, scale in enumerate(SCALES):
            spread = np.eye(30) + (a[:, :length] * scale * decay[:length]) @ a[:, :length].T
            expected = np.linalg.det(spread) ** -0.5 * (y @ np.linalg.solve(spread, y) / (y @ y)) ** -15
            assert work.chance[length - 1, s] == pytest.approx(expected, rel=1e-9)


def test_a_terms_weight_is_its_posterior_probability():
    rng, work = np.random.default_rng(2), selection.workspace(8)
    stop, scales = rng.dirichlet(np.ones(3), 4).T.copy(), rng.dirichlet(np.ones(4), 4).T.copy()
    stop[1] = 0
    density, others, old = np.array([0, 0.1, 0.5, 0.9]), rng.random((4, 4)), rng.random(4) * 5
    work.chance[:3] = factors = 9 * rng.random((3, 4))
    family, evidence = others * (1 - density[:, None] + np.outer(density, old)), old.copy()
    weight = selection._weigh(stop, scales, density, family, evidence, work)
    present = np.einsum("hc,h,jc,sc,js->hcjs", others, density, stop, scales, factors)
    joint = others * (1 - density[:, None]) + present.sum(axis=(2, 3))
    assert weight == pytest.approx(present.sum() / joint.sum())
    np.testing.assert_allclose(family, joint / joint.sum())
    np.testing.assert_allclose(work.chance[[0, 2]], present.sum(axis=(0, 1))[[0, 2]] / joint.sum())
    np.testing.assert_allclose(evidence, np.einsum("jc,sc,js->c", stop, scales, factors))


def test_the_order_of_the_arms_does_not_matter():
    (first, x, *_), (second, *_) = fitted(), fitted(rename=(2, 0, 1))
    for one, other in zip(first.surface(x[:20, 0][None]), second.surface(x[:20, 0][None]), strict=True):
        np.testing.assert_allclose(one, other[..., [2, 0, 1]], atol=1e-8)


def test_weight_goes_to_the_covariate_that_changes_the_differences_and_not_to_a_prognostic_one():
    modifier = fitted(numbers(4), 1500, lambda c, arm: 3 * c["x0"] + (arm == 1) * (c["x2"] > 0.5))[0]
    same, (by_covariate,) = modifier.interactions()
    assert same < 0.01
    assert by_covariate[2] > 0.99 > 0.5 > np.delete(by_covariate, 2).max()
    assert fitted(numbers(4), 1500, lambda c, arm: 3 * c["x0"] + 0.3 * arm)[0].interactions()[0] > 0.7


@pytest.mark.parametrize("outcome", ["binary", "continuous"])
def test_with_no_events_the_arms_are_alike(outcome):
    model, x, *_ = fitted(truth=lambda columns, arm: 1.0, sd=0, outcome=outcome)
    mean, sd = model.surface(x[:20, 0][None])
    np.testing.assert_array_equal(mean, 1)
    assert np.isfinite(sd).all()
    assert (sd > 0).all() == (outcome == "binary")


@pytest.mark.parametrize(
    ("covariates", "arms", "megabytes"),
    [(numbers(200), 3, 1), (numbers(200), 20, 5), ({"site": factor(1000), "x": UNIT}, 20, 0.6)],
)
def test_the_state_is_small_and_does_not_depend_on_the_length(covariates, arms, megabytes):
    short, long = (SurfaceModel(context_for(covariates, n, arms=arms), 1).nbytes for n in (100, 100_000))
    assert short == long < megabytes * 2**20


def test_the_scout_favors_untried_places_and_good_surprises():
    scout, where = Scout(1, 2, 1, 4), np.array([[0.25], [0.5]])
    scout.observe(np.zeros(2, dtype=np.int64), np.zeros(2, dtype=np.int64), where, np.array([1.0, -1.0]))
    good, bad, untried = (scout.bonus(np.array([0]), np.array([[u]]), np.array([4.0]))[0] for u in (0.25, 0.5, 0.9))
    np.testing.assert_allclose([good[0], bad[0]], (4 * 2 + 5.5 * np.array([1.5, -1.5])) / 2.5**2)
    np.testing.assert_allclose([good[1], *untried], 4 * 2)
