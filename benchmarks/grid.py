"""Every rule and estimator, on small and large designs that are drawn at random."""

import contextlib
import re
from pathlib import Path

import numpy as np

import trialbandit
from benchmarks import peers
from benchmarks.timing import cpu_seconds, print_header, print_row
from trialbandit.estimators.registry import ESTIMATORS
from trialbandit.policies.registry import RULES
from trialbandit.simulation.batches import batch_size, run_batch
from trialbandit.simulation.cell import Cell
from trialbandit.simulation.runner import Runner

SIZES = {
    "100 patients, 2 arms, no covariates": {"patients": 100, "arms": 2, "covariates": 0},
    "2,000, 3 arms, 1 covariate": {"patients": 2000, "arms": 3, "covariates": 1},
    "20,000, 3 arms, 1 covariate": {"patients": 20_000, "arms": 3, "covariates": 1},
    "2,000, 10 arms, 6 covariates, delay": {"patients": 2000, "arms": 10, "covariates": 6, "delay": True},
    "1,000, 2 arms, 200 covariates": {"patients": 1000, "arms": 2, "covariates": 200},
}
SECONDS = 24
"""Roughly the most that one entry's measurement should take."""


def policies():
    rules = {name: {"rule": name} for name in RULES.names()}
    estimators = {name: {"method": name} for name in ESTIMATORS.names()}
    estimators["kernel, Gaussian"] = {"method": "kernel", "kernel": "gaussian"}
    estimators |= {f"kernel, {name}": {"method": "kernel", "reduction": name} for name in ("sir", "sparse-sir")}
    return rules | {
        f"estimator {name}": {"rule": "epsilon-greedy", "estimators": [e]} for name, e in estimators.items()
    }


def random_design(policy, *, patients, arms, covariates, delay=False, seed=0):
    """A binary outcome with random logistic surfaces in up to three covariates. Every third covariate is a factor."""
    generator = np.random.default_rng([seed, arms, covariates])
    number = {"distribution": "normal", "mean": 0, "sd": 1}
    declared = {f"x{j}": {"levels": {"a": 0.3, "b": 0.7}} if j % 3 == 2 else number for j in range(covariates)}
    terms = ["1", "sin(2 * x0)", "x1", "(x2 == 'a')"][: covariates + 1]
    means = {f"arm{k}": " + ".join(f"{generator.normal(0, 0.4):.2f} * {term}" for term in terms) for k in range(arms)}
    late = {"accrual_per_month": 60, "outcome_delay_days": {"distribution": "exponential", "mean": 30}}
    if policy.get("rule") in ("raae", "abse", "phi-opt") and covariates > 2:
        policy = policy | {"eliminate_by": ["x0"]}
    return {
        "trial": {"patients": patients},
        "outcome": {"type": "binary", "better": "higher"},
        "arms": [{"name": name} for name in means],
        "covariates": declared,
        "conduct": late if delay else {},
        "policies": {"p": policy},
        "scenarios": {"s": {"mean": {name: f"logistic({mean})" for name, mean in means.items()}}},
    }


def peak_megabytes():
    """This process's peak since the last call, on Linux."""
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    Path("/proc/self/clear_refs").write_text("5")
    return int(peak[1]) / 1024


def measure(design):
    """CPU seconds a patient, and peak MB, for one more batch of a study; or part of one, if that would take too long.

    A quick batch is repeated, and the least counts. A study's first batch also pays for getting its memory.
    """
    protocol, patients = trialbandit.load(design), design["trial"]["patients"]
    pilot = trialbandit.load(design | {"trial": {"patients": min(patients, 400)}})

    def seconds(study, replicates):
        return cpu_seconds(lambda: run_batch(Cell(study, "s", "p", range(replicates), profiled=False)))

    with Runner(workers=1):
        _, one, nine = (seconds(pilot, replicates) for replicates in (1, 1, 9))  # the first compiles
        each = max(nine - one, 1e-4) / 8 * patients / pilot.trial.patients
        replicates = int(np.clip(SECONDS / each, 2, batch_size(Cell(protocol, "s", "p", range(1)))))
        peak_megabytes()
        taken = [seconds(protocol, replicates)]
        while len(taken) < 3 and sum(taken) < SECONDS / 3:
            taken.append(seconds(protocol, replicates))
        return min(taken) / replicates / patients, peak_megabytes()


def run(times, only=None, seed=0):
    title = "Microseconds a patient (peak MB); and the ratio of each peer's cost on `bumps` to the second column's"
    print_header(title, "Policy", *SIZES, "Ten times the patients", *times)
    for name, policy in policies().items():
        if only and not any(word in name for word in only):
            continue
        found = {}
        for label, size in SIZES.items():
            with contextlib.suppress(trialbandit.InputError):  # the policy does not apply, such as SIR on no covariates
                found[label] = measure(random_design(policy, seed=seed, **size))
        cells = [f"{1e6 * found[label][0]:.2f} ({found[label][1]:.0f})" if label in found else "" for label in SIZES]
        short, long = (found[label][0] for label in list(SIZES)[1:3])
        print_row(
            name, *cells, f"{10 * long / short:.1f}", *(f"{t / peers.PATIENTS / short:.0f}" for t in times.values())
        )
