"""The smoothers against their formulas."""

import numpy as np
import pytest

from tests.estimators import naive
from tests.estimators.bench import UNIT, Bench, factor, numbers
from trialbandit.estimators.sample import VACANT

COVARIATES = {
    "one": numbers(1),
    "three": numbers(3),
    "many": numbers(40),
    "many of both": numbers(14) | {f"f{j}": factor(2 + j % 2) for j in range(11)},
    "number and factor": numbers(1) | {"f": factor(2)},
    "two and two": numbers(2) | {"f": factor(2), "g": factor(4)},
    "too many strata": numbers(1) | {"f": factor(8), "g": factor(5)},
    "factors": {"f": factor(2), "g": factor(4)},
    "one large factor": {"f": factor(40)},
}


def by_distance(formula):
    return lambda x, y, point, reach: formula(naive.squared_distances(x, point), y, reach)


def local_linear(x, y, point, h):
    return naive.local_linear(naive.squared_distances(x, point), x.unit - point.unit, y, h)


def histogram(x, y, point, width):
    cubes, cube = (np.concatenate((np.floor(p.unit / width), p.levels), axis=-1) for p in (x, point))
    return naive.histogram(cubes, cube, y)


SMOOTHERS = {
    "epanechnikov": ({"method": "kernel"}, "bandwidth", (0.01, 0.31, 1.0, 2.6), by_distance(naive.epanechnikov)),
    "gaussian": ({"method": "kernel", "kernel": "gaussian"}, "bandwidth", (0.01, 0.3), by_distance(naive.gaussian)),
    "knn": ({"method": "knn"}, "k", (0.5, 7.9, 40), by_distance(naive.neighbors)),
    "local-linear": ({"method": "local-linear"}, "bandwidth", (0.02, 1.2), local_linear),
    "histogram": ({"method": "histogram"}, "width", (0.07, 0.5, 3), histogram),
}


@pytest.mark.parametrize("coarse", [False, True], ids=["distinct", "tied"])
@pytest.mark.parametrize("covariates", COVARIATES)
@pytest.mark.parametrize("name", SMOOTHERS)
def test_a_smoother_equals_its_formula(name, covariates, coarse):
    settings, key, reaches, formula = SMOOTHERS[name]
    for reach in reaches:
        bench = Bench.of([settings | {key: reach}], COVARIATES[covariates], coarse=coarse)
        rewards = bench.noise() + 3 * bench.x.unit.sum(axis=-1)
        for start, size in ((0, 3), (3, 120)):
            bench.feed(rewards, range(start, size))
            expected = bench.expected(rewards, size, lambda x, y, point, r=reach: formula(x, y, point, r))
            np.testing.assert_allclose(bench.predict(), expected, atol=1e-6, err_msg=f"{key} {reach}, {size}")


ALIKE = {
    "correlated": lambda c: {name: 0.9 * c["x0"] + 0.1 * values for name, values in c.items()},
    "duplicated": lambda c: dict.fromkeys(c, c["x0"]),
    "two kinds of patient": lambda c: dict.fromkeys(c, 0.3 + 0.4 * (c["x0"] > 0.5)),
    "constant": lambda c: {name: 0 * values + 0.3 for name, values in c.items()},
}


@pytest.mark.parametrize("shape", ALIKE)
def test_local_linear_converges_among_many_covariates_that_are_alike(shape):
    for h in (1e-9, 2.0):
        bench = Bench.of([{"method": "local-linear", "bandwidth": h}], numbers(30), change=ALIKE[shape])
        bench.feed(rewards := 1e6 + bench.noise() + 3 * bench.x.unit[..., 0], range(120))
        expected = bench.expected(rewards - 1e6, 120, lambda x, y, point, h=h: local_linear(x, y, point, h))
        np.testing.assert_allclose(bench.predict() - 1e6, expected, atol=1e-7)


@pytest.mark.parametrize("coarse", [False, True], ids=["distinct", "tied"])
@pytest.mark.parametrize("covariates", ["one", "number and factor", "factors"])
def test_the_gaussian_series_equals_the_scan_and_gives_way_where_nobody_is_near(covariates, coarse):
    def gap(columns):
        return {name: values * 0.4 for name, values in columns.items() if name == "x0"}

    settings = {"method": "kernel", "kernel": "gaussian", "bandwidth": "0.08 * (N / n) ^ 0.1"}
    bench = Bench.of([settings], COVARIATES[covariates], patients=900, coarse=coarse, change=gap)
    bench.points.unit[:] *= 2.49
    bench.feed(rewards := 1e4 + bench.noise(), range(900))
    expected = bench.expected(rewards, 900, lambda x, y, p: by_distance(naive.gaussian)(x, y, p, 0.08))
    np.testing.assert_allclose(bench.predict(), expected, rtol=0, atol=1e-7)
    (gaussian,), done = bench.model.members, np.zeros(expected.shape, dtype=bool)
    gaussian.harmonics.predict(gaussian.sample.locate(bench.points), np.full(2, 899), expected, done)
    assert done[..., :2].any()
    assert done[..., :2].all() == (covariates == "factors")
    assert not done[..., 2].any()


def test_a_histogram_is_cut_at_clinical_thresholds():
    covariates = {"a": UNIT | {"cuts": [0.375, 0.8]}, "b": UNIT, "c": UNIT | {"cuts": [0.5]}}

    def formula(x, y, point):
        def cube(u):
            return np.stack((np.digitize(u[..., 0], [0.375, 0.8]), u[..., 1] // 0.6, u[..., 2] >= 0.5), axis=-1)

        return naive.histogram(cube(x.unit), cube(point.unit), y)

    for coarse in (False, True):  # coarse values fall on a threshold
        bench = Bench.of([{"method": "histogram", "width": 0.6}], covariates, coarse=coarse)
        bench.feed(rewards := bench.noise(), range(120))
        np.testing.assert_allclose(bench.predict(), bench.expected(rewards, 120, formula), atol=1e-12)


def test_a_bandwidth_follows_each_trials_own_number_of_patients():
    bench = Bench.of([{"method": "kernel", "bandwidth": "10 * d / n"}], numbers(2))
    bench.feed(rewards := bench.noise(), range(120))
    found = bench.model.surface(bench.points, np.array([39, 99]))
    for trial, h in enumerate((0.5, 0.2)):
        expected = bench.expected(rewards, 120, lambda x, y, p, h=h: by_distance(naive.epanechnikov)(x, y, p, h))
        np.testing.assert_allclose(found[trial], expected[trial], atol=1e-9)


@pytest.mark.parametrize("nearby", [0.0, 1.0])
@pytest.mark.parametrize("name", SMOOTHERS)
def test_arms_with_the_same_outcomes_nearby_tie(name, nearby):
    """Far from the points, the arms differ at random. Ties are relative, so around 0 no rounding is allowed."""
    settings, key, *_ = SMOOTHERS[name]
    reach = {"k": 5, "width": 0.1}.get(key, 0.02 if name == "gaussian" else 0.11)
    bench = Bench.of([settings | {key: reach}], numbers(1), outcome="binary", patients=900)
    bench.points.unit[:] = 0.7 + 0.2 * bench.points.unit
    bench.feed(np.where(bench.x.unit[..., 0] > 0.4, nearby, bench.noise() > 0), range(900))
    np.testing.assert_allclose(bench.predict()[..., :2], nearby, rtol=1e-13, atol=0)


CROWDS = {
    "as declared": lambda c: {},
    "in one cell": lambda c: {"x0": 0.3 + c["x0"] / 1e4, "f": 0 * c["f"]},
    "at both ends": lambda c: {"x0": np.round(c["x0"])},
    "skewed": lambda c: {"x0": c["x0"] ** 6, "f": np.minimum(c["f"], 1) * 2},
}


@pytest.mark.parametrize("crowd", CROWDS)
def test_kernels_on_one_covariate_equal_their_formula_wherever_patients_crowd(crowd):
    """Cells outgrow their room, and several bandwidths share the data."""
    bandwidths, covariates = (0.003, 0.05, 0.45, 1.0), numbers(1) | {"f": factor(3)}
    kernels = [{"method": "kernel", "bandwidth": h} for h in bandwidths]
    bench = Bench.of(kernels, covariates, patients=4000, change=CROWDS[crowd])
    bench.feed(rewards := bench.noise() + 3 * bench.x.unit[..., 0], range(4000))
    (together,), powers = bench.model.members, bench.model.workspace.stores["power sums"]
    assert (powers.spans[:, -1, 0] <= powers.points.shape[1]).all()
    found = np.tile(bench.model.workspace.moments.mean[:, None], (4, 1, 12, 1))
    together.predict(bench.points, np.full(2, 3999), found)
    for h, values in zip(bandwidths, found, strict=True):
        expected = bench.expected(rewards, 4000, lambda x, y, p, h=h: by_distance(naive.epanechnikov)(x, y, p, h))
        np.testing.assert_allclose(values, expected, atol=1e-6)


@pytest.mark.parametrize("spread", [1, 0], ids=["spread", "all in one cell"])
def test_the_sample_holds_every_point_once_and_in_its_cell(spread):
    covariates = numbers(1) | {"f": factor(2)}
    bench = Bench.of(
        [{"method": "knn"}], covariates, patients=3000, change=lambda c: {k: v * spread for k, v in c.items()}
    )
    bench.arm[:] = 0
    bench.feed(rewards := bench.noise(), range(3000))
    sample = bench.model.workspace.stores["sample"]
    data, starts, space = sample.data[1, 0], sample.starts[1, 0], sample.space
    assert starts[-1] <= data.shape[1]
    slots = np.flatnonzero(data[1, : starts[-1]] != VACANT)
    given = np.column_stack((rewards[:, 1], bench.x.unit[:, 1], bench.x.levels[:, 1]))
    assert sorted(map(tuple, data[:, slots].T)) == sorted(map(tuple, given))
    cells = np.searchsorted(starts, slots, side="right") - 1
    np.testing.assert_array_equal(cells, data[2, slots] * space.slices + np.floor(data[1, slots] * space.slices))


@pytest.mark.parametrize("reduction", [{}, {"reduction": "sir"}], ids=["plain", "reduced"])
@pytest.mark.parametrize("name", SMOOTHERS)
def test_extreme_settings_and_patients_give_finite_estimates(name, reduction):
    settings, key, *_ = SMOOTHERS[name]
    for reach in (1e-300, 1e300):
        bench = Bench.of([settings | reduction | {key: reach}], numbers(1))
        bench.points.standard[:, 0] = 1e40
        bench.feed(rewards := 100 + bench.noise(), range(120))
        assert (np.abs(bench.predict() - 100) < 50).all()
    if not reduction:
        np.testing.assert_allclose(bench.predict(), bench.expected(rewards, 120, lambda *_: None))
