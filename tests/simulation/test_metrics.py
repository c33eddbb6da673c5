"""The compiled metrics, arrivals and random streams against plain numpy."""

import hashlib

import numpy as np
import pytest

import trialbandit
from tests.support import design, near, run_trials
from trialbandit.simulation.finished import Key
from trialbandit.simulation.results import summarize
from trialbandit.simulation.streams import Streams

PROTOCOL = design(
    {"rule": "softmax", "burn_in": 9},
    subgroups={"high": "x > 0.7", "nobody": "x > 2"},
    conduct={
        "accrual_per_month": 30,
        "outcome_delay_days": {"distribution": "exponential", "mean": 20},
        "dropout": 0.2,
    },
) | {"arms": [{"name": "A"}, {"name": "B"}, {"name": "C", "eligible": "x < 0.6"}]}


@pytest.fixture(scope="module")
def trials():
    return run_trials(PROTOCOL)


@pytest.fixture(scope="module")
def results():
    return trialbandit.simulate(PROTOCOL, workers=1).cells["s", "p"]


def gaps_of(people, t):
    x, female = people.x.unit[:, t, 0], people.x.levels[:, t, 0] == 0
    means = np.column_stack([0.2 + 0.6 * x, 0.8 - 0.6 * x, np.where(x < 0.6, 0.3 + 0.3 * female, np.nan)])
    return x, np.nanmax(means, axis=1, keepdims=True) - means


@pytest.mark.parametrize(("group", "least"), [("", 0), ("high", 0.7)])
def test_metrics_agree_with_their_definitions(trials, results, group, least):
    history, t = trials.allocator.history, 5
    x, gaps = gaps_of(trials.cohort.people, t)
    rows = np.flatnonzero(x > least)
    arm = history.arm[rows, t]
    counts = np.bincount(arm, minlength=3)
    future_x, future_gaps = gaps_of(trials.cohort.future, t)
    estimates = trials.allocator.estimate(trials.cohort.future.x.map(lambda a: a.swapaxes(0, 1).copy()))[t]
    choice = np.where(np.isnan(future_gaps), -np.inf, estimates).argmax(axis=1)
    expected = {
        ("regret", ""): gaps[rows, arm].sum(),
        ("inferior_rate", ""): (gaps[rows, arm] > 0).mean(),
        ("mean_outcome", ""): trials.cohort.reward[rows, t, arm].mean(),
        ("allocation", "B"): counts[1] / len(rows),
        ("imbalance", ""): counts.max() - counts.min(),
        ("correct_guess", ""): history.probability[rows, t].max(axis=1).mean(),
        ("recommendation_loss", ""): future_gaps[np.arange(len(choice)), choice][future_x > least].mean(),
        ("recommended", "A"): (choice[future_x > least] == 0).mean(),
    }
    assert {key: results.measures[Key(*key, group)][t] for key in expected} == pytest.approx(expected)


def test_an_empty_subgroup_has_no_rates(results):
    assert np.isnan(results.estimate(Key("inferior_rate", "", "nobody"))[0])
    assert results.estimate(Key("regret", "", "nobody")) == (0, 0)


def test_profiles_add_up_to_the_metrics(trials, results):
    arms, x = trials.allocator.history.arm, trials.cohort.people.x.unit[..., 0]
    np.testing.assert_allclose(results.traces["regret"][:, -1], results.measures[Key("regret")], rtol=1e-6)
    assert results.tallies["allocation"][0].tolist() == np.bincount(arms[:3].ravel(), minlength=3).tolist()
    assert results.tallies["allocation/x"][-1].tolist() == np.bincount(arms[x >= 0.95], minlength=3).tolist()
    assert results.example["arm"].tolist() == arms[:, 0].tolist()


def test_outcomes_arrive_in_the_order_of_their_times(trials):
    history, cohort, t = trials.allocator.history, trials.cohort, 2
    known_at, lost = cohort.known_at[:, t, 0], cohort.lost[np.arange(120), t, history.arm[:, t]]
    assert history.order[: history.seen[t], t].tolist() == [n for n in np.argsort(known_at) if not lost[n]]
    assert history.seen_before[:, t].tolist() == [(known_at[~lost] < day).sum() for day in cohort.enrolled_at[:, t]]
    assert np.isnan(history.reward[:, t]).tolist() == lost.tolist()


def test_equal_allocation_has_the_regret_that_calculus_gives():
    scenario = {"sd": 2, "mean": {"A": "x", "B": "1 - x"}}
    protocol = design(arms=2, outcome="continuous", patients=100, scenarios={"s": scenario})
    protocol["outcome"]["better"] = "lower"
    study = trialbandit.simulate(protocol, replicates=2000, workers=1)
    near(study, 25, "regret")
    near(study, 0.5, "mean_outcome")
    assert study.replicates["mean_outcome"].std() == pytest.approx(np.sqrt((4 + 1 / 12) / 100), rel=0.05)


def test_each_replicate_reads_a_jumped_stream():
    streams = Streams(7, range(3, 60))
    bits = np.random.PCG64DXSM([7, int.from_bytes(hashlib.sha256(b"a").digest()[:16])])
    expected = np.column_stack([np.random.Generator(bits.jumped(r)).random(300) for r in range(3, 60)])
    for start, stop in ((100, 130), (130, 300), (0, 9), (9, 9), (9, 100), (50, 51)):
        assert not (streams.uniform("b", start, stop) == expected[start:stop]).any()
        np.testing.assert_array_equal(streams.uniform("a", start, stop), expected[start:stop])


def test_standard_errors():
    assert summarize("regret", np.array([1.0, 3.0, np.nan])) == (2, 1)
    assert summarize("rmse", np.array([-3.0, 3.0])) == (3, 0)
