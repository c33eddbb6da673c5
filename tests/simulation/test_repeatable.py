"""The same seed gives the same files, however the work is divided."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import trialbandit
from tests.support import CASES, design
from trialbandit.errors import Failure
from trialbandit.simulation import batches, runner
from trialbandit.simulation.cell import Cell
from trialbandit.simulation.store import Store

POLICY = {"rule": "epsilon-greedy", "burn_in": 12}
PROTOCOL = design(POLICY, patients=60, subgroups={"high": "x > 0.5"}, simulation={"replicates": 230, "seed": 3})
PROTOCOL["arms"][0]["control"] = True


def files(folder, protocol=PROTOCOL, **options):
    trialbandit.simulate(protocol, out=folder, report=False, **{"workers": 1} | options)
    return [(folder / name).read_text() for name in ("summary.csv", "replicates.csv", "eliminations.csv")]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return files(tmp_path_factory.mktemp("one"))


@pytest.mark.parametrize("options", [{"batch": 7}, {"workers": 2, "batch": 2}], ids=str)
def test_workers_and_batch_size_change_nothing(tmp_path, expected, options):
    assert files(tmp_path, **options) == expected


def test_any_executor_gives_the_same(tmp_path, expected):
    with ThreadPoolExecutor(2) as threads:
        assert files(tmp_path, scheduler=threads, workers=2) == expected


def test_a_dask_cluster_gives_the_same_when_a_worker_is_killed(tmp_path, expected):
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, silence_logs=50) as cluster, Client(cluster) as client:
        victims = list(client.run(os.getpid).values())[:1]

        def kill(done, total):
            if done and victims:
                os.kill(victims.pop(), 9)

        assert files(tmp_path, scheduler=cluster.scheduler_address, workers=2, batch=10, progress=kill) == expected
        assert not victims

        client.wait_for_workers(2)
        steps = []
        files(
            tmp_path / "split", scheduler=cluster.scheduler_address, workers=None, progress=lambda n, _: steps.append(n)
        )
        assert steps == [0, 115, 230], "a batch for each worker"

        client.run(lambda: setattr(runner, "source_digest", lambda: "other"))
        with pytest.raises(Failure, match="another version"):
            files(tmp_path / "other", scheduler=cluster.scheduler_address)


def test_another_policy_or_scenario_changes_nothing(tmp_path, expected):
    more = PROTOCOL | {
        "policies": {"first": {"rule": "fixed"}, "p": POLICY},
        "scenarios": {"other": {"mean": dict.fromkeys("ABC", 0.5)}, **PROTOCOL["scenarios"]},
    }
    mine = [line for line in files(tmp_path, more)[0].splitlines() if line.startswith("s,p,")]
    assert mine == expected[0].splitlines()[1:]


def test_another_seed_gives_other_results(tmp_path, expected):
    assert files(tmp_path, seed=4)[0] != expected[0]


def test_a_rerun_simulates_only_what_was_interrupted_or_changed(tmp_path, monkeypatch):
    ran, run_batch = [], batches.run_batch
    protocol = design(policies={"p": POLICY, "q": {"rule": "fixed"}, "r": {"rule": "softmax"}})

    def counting(cell):
        ran.append(cell.policy)
        if ran == ["p", "q"]:
            raise KeyboardInterrupt
        return run_batch(cell)

    monkeypatch.setattr(batches, "run_batch", counting)
    with pytest.raises(KeyboardInterrupt):
        files(tmp_path / "out", protocol)
    resumed = files(tmp_path / "out", protocol)
    assert ran == ["p", "q", "q", "r"]
    assert resumed == files(tmp_path / "fresh", protocol)

    ran.clear()
    protocol["policies"]["r"]["temperature"] = 0.5
    protocol["trial"]["title"] = "Renamed"
    files(tmp_path / "out", protocol)
    assert ran == ["r"]
    stored = list((tmp_path / "out" / ".cells").iterdir())
    assert len(stored) == 3
    stored[0].write_bytes(stored[0].read_bytes()[:100])
    files(tmp_path / "out", protocol)
    assert len(ran) == 2


def test_a_cell_with_some_metrics_is_not_reused_as_a_whole_one(tmp_path):
    part, store = Cell(trialbandit.load(PROTOCOL), "s", "p", range(2), families=("stopping",)), Store(tmp_path)
    store.put(part, batches.run_batch(part))
    assert store.get(part) and store.get(replace(part, families=())) is None


@pytest.mark.parametrize(
    ("case", "regrets"),
    [
        ("bumps", {"equal": 324.4, "wide": 115.8, "medium": 108.2, "narrow": 116.2, "combined": 105.5}),
        ("binary", {"equal": 78.1, "kernel": 33.1, "linear": 48.3, "combined": 33.6}),
    ],
)
def test_regret_agrees_with_an_independent_implementation(case, regrets):
    study = trialbandit.simulate(CASES / f"{case}.toml", replicates=400, workers=1)
    assert {policy: study.value("regret", policy=policy) for policy in regrets} == pytest.approx(regrets, rel=0.05)


def test_an_impossible_probability_names_the_arm_and_the_patient():
    protocol = design(arms=2, patients=2000, scenarios={"s": {"mean": {"A": 0.5, "B": "0.5 + (x > 0.99999)"}}})
    with pytest.raises(
        trialbandit.InputError, match=r"mean\.B is 1\.5 for patient \d+ of simulated trial \d+ with x = 1"
    ):
        trialbandit.simulate(protocol, replicates=400, workers=1)
