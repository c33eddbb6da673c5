import json

import numpy as np
import pandas as pd
import pytest
import tomlkit

import trialbandit
from tests.planning.logs import GREEDY, finished_trial, protocol, saved
from tests.support import command, design, run_trials
from trialbandit.analysis.stopping import build_allocator
from trialbandit.planning import replay_batch
from trialbandit.planning.finished_trial import read_trial
from trialbandit.planning.replay_log import build_log
from trialbandit.spreadsheet import write_csv

FIXED = {"rule": "fixed"}
DEFAULT = {"rule": "surface-thompson"}
SMOOTHERS = [{"method": method} for method in ("knn", "histogram", "local-linear")]
SMOOTHERS += [{"method": "kernel", "kernel": "gaussian"}]
SMOOTHING = {"rule": "raae", "estimators": SMOOTHERS}
STOPPING = {"rule": "fixed", "stopping": {"looks": [20, 40], "superiority": 0.7, "statistic": "posterior"}}


def replay(table, folder, settings=None, **options):
    return trialbandit.replay(
        settings or protocol(), saved(table, folder), **{"replicates": 30, "workers": 1} | options
    )


def one_by_one(settings, log, rows, uniform, lag):
    """One trial, read row by row with a fresh offer for each: its patients, and its chance-weighted outcome."""
    allocator, kept, weight, total = build_allocator(settings, settings.policies["p"], 1), [], 0.0, 0.0
    for row, number in zip(rows, uniform, strict=True):
        if len(kept) == settings.trial.patients or allocator.monitor.ended[0]:
            break
        offer = allocator.offer(log.x[[row]], log.eligible[[row]])
        chance = offer.probabilities[0, log.arm[row]] * log.match[row]
        weight, total = weight + chance, total + chance * log.outcome[row]
        if number < chance:
            allocator.assign(offer, log.arm[[row]])
            kept.append(row)
            if (due := len(kept) - 1 - lag) >= 0:
                allocator.observe(np.array([0]), np.array([due]), log.outcome[[kept[due]]])
    return len(kept), weight, total


@pytest.mark.parametrize(
    ("policy", "lag"),
    [(GREEDY, 0), (GREEDY, 7), (GREEDY | {"covariates": ["sex"]}, 0), (STOPPING, 3), (DEFAULT, 2), (SMOOTHING, 0)],
)
def test_a_batch_whose_trials_end_at_different_times_matches_trials_run_alone(tmp_path, policy, lag):
    settings = trialbandit.load(protocol(60, policy=policy, conduct={"outcome_lag": lag}))
    log, _ = build_log(read_trial(saved(finished_trial(220, 1, missing=True), tmp_path), settings), settings, 0)
    batch = replay_batch.Batch(settings, "p", log, replay_batch.offer_kinds(log, settings, "p"), range(10), 6)
    found = replay_batch.run_replays(batch)
    alone = [
        one_by_one(settings, log, *ordering, lag) for ordering in zip(*replay_batch._orderings(batch), strict=True)
    ]
    np.testing.assert_allclose(np.column_stack((found.patients, found.sums[:, 0, :2])), alone)
    assert len(set(found.patients)) > 1


@pytest.mark.parametrize("policy", [DEFAULT, *({"rule": "softmax", "estimators": [one]} for one in SMOOTHERS)])
def test_a_costly_rule_works_only_for_the_trials_in_focus(policy):
    allocator = run_trials(design(policy)).allocator
    x, open, wanted = allocator.history.x[5], np.ones((8, 3), dtype=np.bool_), np.arange(8) % 3 == 1
    everyone = allocator.rule.probabilities(60, x, open)
    allocator.rule.focus(wanted)
    focused = allocator.rule.probabilities(60, x, open)
    allocator.rule.focus(None)
    np.testing.assert_array_equal(focused[wanted], everyone[wanted])
    assert (focused != everyone)[~wanted].any(axis=1).all() and np.allclose(focused.sum(axis=1), 1)
    np.testing.assert_array_equal(allocator.rule.probabilities(60, x, open), everyone)


@pytest.mark.parametrize("rule", ["blocks", "minimization", "thompson"])
def test_rules_with_state_of_their_own_survive_trials_that_run_out(tmp_path, rule):
    result = replay(finished_trial(100, 1), tmp_path, protocol(policy={"rule": rule}))
    assert 40 < result.estimate("patients").value <= 50
    assert result.summary[["value", "se"]].notna().all(axis=None)


def test_equal_allocation_gives_the_mean_of_the_arms_means_and_its_standard_error(tmp_path):
    table = finished_trial(800, 2, "unequal", outcome="continuous")
    table["outcome"] += table["arm"] == "B"
    arms = table.groupby("arm")["outcome"]
    result = replay(table, tmp_path, protocol(800, "continuous", policy=FIXED), replicates=400)
    found = result.estimate("mean_outcome")
    assert found.value == pytest.approx(arms.mean().mean())
    assert found.se == pytest.approx(np.hypot(*arms.sem()) / 2, rel=0.12)
    assert result.estimate("gain").interval == (0, 0)
    assert result.estimate("patients").value == pytest.approx(arms.size().min(), abs=3)


def test_a_short_replay_of_a_large_file_has_the_precision_of_the_whole_file(tmp_path):
    table = finished_trial(8000, 3)
    found = replay(table, tmp_path, protocol(100, policy=FIXED), replicates=None).estimate("mean_outcome")
    assert found.se == pytest.approx(table["outcome"].sem(), rel=0.25)


@pytest.mark.parametrize("design", [{"allocation": "unequal"}, {"allocation": "adaptive"}, {"missing": True}])
def test_the_design_of_the_finished_trial_is_undone(tmp_path, design):
    """Equal allocation has the mean 0.495. These logs' own means are off by many standard errors."""
    table = finished_trial(12_000, 4, outcome="continuous", **design)
    shift = 0.5 * (table["arm"] == "B") + 2 * table["x"]
    table["outcome"] += shift
    found = replay(table, tmp_path, protocol(2000, "continuous", policy=FIXED)).estimate("mean_outcome")
    assert abs(found.value - 1.745) < 3 * found.se < abs(table["outcome"].mean() - 1.745)


def test_an_adaptive_policy_is_unbiased_and_its_intervals_cover(tmp_path):
    truth = trialbandit.simulate(protocol(50, "continuous"), replicates=3000, workers=1).value("mean_outcome")
    settings = trialbandit.load(protocol(50, "continuous"))
    tables = (finished_trial(300, seed, "adaptive", outcome="continuous") for seed in range(40))
    found = [replay(table, tmp_path, settings, replicates=10).estimate("mean_outcome") for table in tables]
    errors, stated = np.array([(one.value - truth, one.se) for one in found]).T
    assert abs(errors.mean()) < 3 * errors.std() / np.sqrt(len(found))
    assert 0.75 < stated.mean() / errors.std() < 1.5


def test_when_lower_is_better_the_gain_is_still_a_benefit(tmp_path):
    table, lower = finished_trial(600, 5), protocol() | {"outcome": {"type": "binary", "better": "lower"}}
    first, second = replay(table, tmp_path), replay(table.assign(outcome=1 - table["outcome"]), tmp_path, lower)
    assert second.estimate("mean_outcome").value == pytest.approx(1 - first.estimate("mean_outcome").value)
    assert second.estimate("gain").value == pytest.approx(first.estimate("gain").value)
    assert "better under p" in second.verdicts[0]


def test_results_depend_on_neither_the_batch_size_nor_the_order_of_a_numbered_file(tmp_path):
    table = finished_trial(300, 6, "adaptive").assign(sequence=range(300))
    other = replay(table.sample(frac=1, random_state=1), tmp_path, batch=17).summary
    pd.testing.assert_frame_equal(replay(table, tmp_path).summary, other, check_exact=True)


def test_eligibility_and_subgroups(tmp_path):
    table = finished_trial(3000, 7, outcome="continuous")
    table.loc[table["x"] > 0.5, "arm"] = "A"
    table["outcome"] = table["x"] + (table["arm"] == "B")
    arms = [{"name": "A"}, {"name": "B", "eligible": "x <= 0.5"}]
    settings = protocol(1000, "continuous", policy=FIXED, arms=arms, subgroups={"high": "x > 0.5"})
    result = replay(table, tmp_path, settings)
    assert result.estimate("allocation", arm="B", subgroup="high").value == 0
    for subgroup in ("", "high"):
        found = result.estimate("mean_outcome", subgroup=subgroup)
        assert abs(found.value - 0.75) < 3 * found.se < 0.05
    with pytest.raises(trialbandit.InputError, match="depend on x far beyond chance"):
        replay(table, tmp_path, protocol(outcome="continuous"))


def test_missing_values_are_counted(tmp_path):
    table, allowing = finished_trial(300, 8), protocol()
    table.loc[:9, "x"], table.loc[20:22, "outcome"] = np.nan, np.nan
    allowing["covariates"]["x"]["missing"] = "allow"
    for settings, usable, handling in ((protocol(), 287, "left out"), (allowing, 297, "unknown")):
        result = replay(table, tmp_path, settings)
        assert result.usable == usable
        assert any("x is missing for 10 patients" in note and handling in note for note in result.notes)
        assert any("outcome is missing for 3 patients" in note for note in result.notes)


def test_a_zero_probability_is_refused_unless_such_patients_are_set_aside(tmp_path):
    table = finished_trial(300, 9, "adaptive")
    table.loc[5, ["arm", "p_A", "p_B"]] = "A", 1, 0
    with pytest.raises(trialbandit.InputError, match="row 7, column p_B, has the probability zero"):
        replay(table, tmp_path)
    assert replay(table, tmp_path, min_probability=0.1).usable == 299
    table.loc[5, "arm"] = "B"
    with pytest.raises(trialbandit.InputError, match="row 7, column arm"):
        replay(table, tmp_path, min_probability=0.1)


def test_too_little_data_is_refused(tmp_path):
    with pytest.raises(trialbandit.InputError, match="it has 0 on B"):
        replay(finished_trial(100, 1).assign(arm="A"), tmp_path)
    with pytest.raises(trialbandit.InputError, match="too small"):
        replay(finished_trial(16, 1), tmp_path)


def test_a_delay_in_days_becomes_a_lag_in_patients(tmp_path):
    table, delayed = finished_trial(300, 10), {"accrual_per_month": 10, "outcome_delay_days": 90}
    first, second = (replay(table, tmp_path, protocol(conduct=c)).summary for c in (delayed, {"outcome_lag": 29}))
    pd.testing.assert_frame_equal(first, second)


def test_the_command(tmp_path, capsys):
    policies = {"<b>p": GREEDY, "stops": STOPPING}
    (tmp_path / "p.toml").write_text(tomlkit.dumps(protocol(policies=policies, subgroups={"nobody": "x > 2"})))
    write_csv(finished_trial(70, 11), tmp_path / "old.csv")
    files, out = (tmp_path / "p.toml", tmp_path / "old.csv"), tmp_path / "out"
    status, printed, _ = command(capsys, "replay", *files, "--out", out, "--workers", 1, "--replicates", 10)
    assert status == 0 and "70 patients are usable" in printed and "The burn-in of <b>p takes 20" in printed
    summary = pd.read_csv(out / "summary.csv")
    assert list(summary) == ["scenario", "policy", "metric", "arm", "subgroup", "value", "se"]
    assert set(summary["scenario"]) == {"old.csv"} and "superiority" in set(summary["metric"])
    assert json.loads((out / "run.json").read_text())["usable_patients"] == 70
    html = (out / "report.html").read_text()
    assert "&lt;b&gt;p" in html and "<b>p" not in html and "nan" not in html.split("<body>")[1].split("<img")[0]
    assert (out / "report.pdf").read_bytes().startswith(b"%PDF")
    status, _, error = command(capsys, "replay", files[0], tmp_path / "none.csv", "--out", tmp_path / "other")
    assert status == 2 and "cannot be read" in error and not (tmp_path / "other").exists()


def test_a_refusal_for_too_few_patients_says_who_was_left_out(tmp_path):
    table = finished_trial(100, 1)
    table.loc[1:, "x"] = np.nan
    with pytest.raises(trialbandit.InputError, match="x is missing for 99 patients"):
        replay(table, tmp_path)


def test_a_batch_needs_a_trial(tmp_path):
    with pytest.raises(trialbandit.InputError, match="batch is -1"):
        replay(finished_trial(100, 1), tmp_path, batch=-1)
    with pytest.raises(trialbandit.InputError, match="batch is 0"):
        trialbandit.simulate(protocol(), batch=0)
