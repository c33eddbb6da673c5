from dataclasses import asdict

import numpy as np
import pytest
from scipy.stats import norm

import trialbandit
from tests.analysis.trials import LATE, analyzed, at_most, controlled, simulated
from tests.support import near
from trialbandit.analysis.planned import analyze
from trialbandit.analysis.sequential import Sequential
from trialbandit.analysis.stopping import build_allocator
from trialbandit.simulation.cell import Cell
from trialbandit.simulation.trials import Trials

DRIFT = "0.15 + 0.3 * x + 0.5 * time"
GREEDY = {"rule": "epsilon-greedy", "estimators": [{"method": "linear"}], "burn_in": 20, "floor": 0.1, "exploration": 0}


def test_the_level_holds_under_drift_where_the_z_test_fails():
    study = simulated(controlled({"rule": "thompson", "floor": 0.1}, means=[DRIFT] * 2, patients=200), 2500)
    assert study.value("reject_naive") > 0.06
    at_most(study, 0.025, "reject")
    at_most(study, 0.025, "reject_subgroup")
    near(study, 0.95, "coverage", arm="B", other_se=0.002)


def test_an_average_of_zero_is_not_endorsed_though_dropout_hides_those_who_are_harmed():
    dropout = {"dropout": {"A": 0.05, "B": "0.5 * (1 - x)"}}
    tables = controlled(GREEDY, means=["x", "x + 2 * (x - 0.5)"], outcome="continuous", patients=300, conduct=dropout)
    study = simulated(tables | {"subgroups": {"high": "x > 0.5"}}, 1000)
    at_most(study, 0.025, "reject")
    assert study.value("reject_naive") > 0.5
    assert study.value("reject_subgroup") > 0.15
    near(study, 0, "bias", arm="B", subgroup="high")
    near(study, 0.95, "coverage", arm="B", subgroup="high")


def test_an_arm_is_compared_only_where_it_could_be_given():
    tables = controlled(means=["3 * x", "3 * x", "3 * x"], outcome="continuous", analysis={"covariates": []})
    tables["arms"][2]["eligible"] = "x > 0.6"
    study = simulated(tables, 500)
    near(study, 0, "bias", arm="C")
    at_most(study, 0.025, "reject")
    assert study.value("reject_naive") > 0.5


def test_outcomes_that_arrive_by_their_value_or_after_the_trial_do_not_bias_the_estimate():
    conduct = {"accrual_per_month": 100, "outcome_delay_days": "900 - 500 * outcome"}
    near(simulated(controlled({"rule": "thompson"}, means=[0.3, 0.6], conduct=conduct), 300), 0, "bias", arm="B")


def test_findings_are_in_the_outcomes_own_direction_and_units():
    plain, _ = analyzed(controlled(GREEDY, means=["x", "x + 1"], outcome="continuous"), range(100))
    other = controlled(GREEDY, means=["1e9 - 50 * x", "1e9 - 50 * x - 50"], outcome="continuous", better="lower", sd=50)
    turned, _ = analyzed(other, range(100))
    assert turned.estimate.mean() == pytest.approx(-50, abs=4 * turned.estimate.std() / 10)
    assert (turned.high - turned.low).mean() == pytest.approx(50 * (plain.high - plain.low).mean(), rel=0.1)
    assert turned.control_mean.mean() == pytest.approx(1e9 - 25, abs=10)
    assert turned.average.rejected.mean() > 0.7
    assert (turned.high[..., 0][turned.average.rejected] < 0).all()


@pytest.mark.parametrize(
    ("better", "scale", "margin", "risk"),
    [
        ("lower", "difference", 0.1, 0.4),
        ("lower", "risk-ratio", 1.5, 0.45),
        ("higher", "odds-ratio", 3 / 7 / 1.5, 0.109),
    ],
)
def test_non_inferiority_holds_its_level_at_the_margin_and_agrees_with_the_interval(better, scale, margin, risk):
    plan = {"scale": scale, "margin": margin}
    tables = controlled(means=[0.3, risk], better=better, patients=200, analysis=plan)
    found, _ = analyzed(tables, range(1500))
    assert found.average.rejected.mean() == pytest.approx(0.025, abs=0.013)
    inside = found.high < margin if better == "lower" else found.low > margin
    np.testing.assert_array_equal(found.average.rejected, inside[..., 0])


def test_a_ratio_with_no_events_on_the_arm_has_an_upper_limit():
    found, _ = analyzed(controlled(means=[0.3, 0], better="lower", analysis={"scale": "risk-ratio"}))
    assert np.isnan(found.estimate).all()
    assert found.low[0, 0, 0] == 0
    assert 0 < found.high[0, 0, 0] < 0.5
    assert found.average.rejected.all()


@pytest.mark.parametrize(
    ("multiplicity", "rejected", "levels"),
    [
        ("holm", [True, False, True], [0.025 / 2, 0.025, 0.025 / 3]),
        ("bonferroni", [False, False, True], [0.025 / 3] * 3),
        ("sequence", [True, False, False], [0.025, 0.025, 0]),
        ("none", [True, False, True], [0.025] * 3),
    ],
)
def test_alpha_is_shared_among_the_arms(multiplicity, rejected, levels):
    protocol = trialbandit.load(controlled(arms=4, analysis={"multiplicity": multiplicity}))
    sequential = Sequential(protocol, protocol.policies["p"], 1)
    sequential.single(norm.isf([[0.012, 0.03, 0.001]]))
    found, needed = (part[0, :, 0] for part in sequential.verdict(np.array([0])))
    assert found.tolist() == rejected
    np.testing.assert_allclose(norm.sf(needed), levels)


def test_after_a_closure_the_comparison_ends_and_the_rest_is_reported_apart():
    policy = {"rule": "raae", "covariates": ["x"], "bins": 6}
    tables = controlled(policy, means=[0, "4 * (x - 0.5)"], outcome="continuous", patients=400)
    tables["subgroups"] = {"high": "x > 0.6"}
    found, _ = analyzed(tables, range(300))
    assert found.cut[:, 0, 0].mean() > 0.8
    assert (found.patients[:, 0, 0][found.cut[:, 0, 0]] < 399).all()
    assert not found.cut[:, 0, 1].any()
    assert ((found.low < 0) & (found.high > 0))[:, 0, 0].mean() > 0.94
    assert found.average.rejected.mean() < 0.03
    first = int(found.cut[:, 0, 0].argmax())
    notes = " ".join(analyzed(tables, range(first, first + 1))[0].notes)
    assert "could no longer be given to everyone" in notes
    assert "are still open, the mean difference is 0." in notes


def test_a_deterministic_policy_gets_no_test():
    found, _ = analyzed(controlled({"rule": "ucb", "floor": 0}, means=[0.2, 0.8]))
    assert np.isnan([found.average.p_value, found.subgroup.p_value, found.low[..., 0]]).all()
    assert not found.primary.rejected.any()
    assert found.naive_estimate[0, 0] > 0
    assert "deterministic" in found.notes[0]


@pytest.mark.parametrize("outcome", ["binary", "continuous"])
@pytest.mark.parametrize("policy", [{"rule": "fixed"}, {"rule": "thompson", "stopping": {"looks": [2]}}])
@pytest.mark.parametrize("tables", [{"patients": 4}, {"conduct": {"dropout": 1}}, {"means": [0, 0], "sd": 1e-300}])
def test_a_trial_with_nothing_to_go_on_claims_nothing(outcome, policy, tables):
    study = simulated(controlled(policy, outcome=outcome, **tables), 4)
    assert study.value("reject") == study.value("reject_subgroup") == 0


def test_a_trials_findings_do_not_depend_on_its_batch():
    tables = controlled(GREEDY, conduct=LATE, subgroups={"high": "x > 0.5"}, analysis={"scale": "odds-ratio"})
    (together, _), (alone, _) = analyzed(tables, range(40)), analyzed(tables, range(35, 36))
    for name in ("estimate", "low", "high", "score_z"):
        np.testing.assert_array_equal(getattr(together, name)[35], getattr(alone, name)[0])


@pytest.mark.parametrize("subgroups", [{}, {"high": "x > 0.5"}])
@pytest.mark.parametrize("stopping", [{}, {"superiority": 0.999, "inferiority": 0.2}])
def test_the_record_of_the_looks_gives_the_findings_of_holding_them_again(stopping, subgroups):
    policy = GREEDY | {"stopping": {"looks": [30, 60, 90], **stopping}}
    tables = controlled(policy, means=[0.1, 0.1, 0.8], conduct=LATE, subgroups=subgroups)
    protocol, held = trialbandit.load(tables), set()
    for trials in Trials(Cell(protocol, "s", "p", range(30))).run():
        arguments = trials.cell.protocol, protocol.policies["p"], trials.allocator, trials.cohort.people.member
        recorded, test = analyze(*arguments), trials.allocator.monitor.test
        test.tested[:] = 9
        assert analyze(*arguments).subgroup.rejected.all()
        test.outcomes[0, 0] = 29  # as if an outcome had been corrected to lost, which voids the record
        np.testing.assert_equal(asdict(recorded), asdict(analyze(*arguments)))
        held |= set(trials.allocator.monitor.held)
    assert len(held) > 1


def test_it_needs_a_control_and_copes_with_no_patients():
    tables = controlled()
    protocol = trialbandit.load(tables)
    arguments = protocol.policies["p"], build_allocator(protocol, protocol.policies["p"], 1), np.zeros((0, 1, 0), bool)
    assert "Only 0 of the 120" in analyze(protocol, *arguments).notes[1]
    tables["arms"][0]["control"] = False
    with pytest.raises(trialbandit.InputError, match="control = true"):
        analyze(trialbandit.load(tables), *arguments)


@pytest.mark.parametrize(
    ("plan", "options", "message"),
    [
        ({"covariates": ["sx"]}, {}, "did you mean 'sex'"),
        ({"scale": "risk-ratio"}, {"outcome": "continuous"}, "needs a binary outcome"),
        ({"scale": "risk-ratio", "margin": 1.2}, {}, "less than 1"),
        ({"scale": "odds-ratio", "margin": 0.8}, {"better": "lower"}, "more than 1"),
        ({"margin": 5}, {}, "5 points is 0.05"),
        ({"margin": 0.1, "primary": "subgroup"}, {}, "applies to the average effect"),
    ],
)
def test_a_plan_that_cannot_be_carried_out_is_refused(plan, options, message):
    with pytest.raises(trialbandit.InputError, match=message):
        trialbandit.load(controlled(analysis=plan, **options))
