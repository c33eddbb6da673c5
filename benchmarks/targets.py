"""The speed targets, each beside its peer in the same run."""

import tomllib

import numpy as np

import trialbandit
from benchmarks import fused, peers
from benchmarks.grid import random_design
from benchmarks.timing import CASES, cpu_seconds, print_header, print_row, trial_seconds

# adaptr 1.4.0 and carat 2.2.1 are R packages. These are their times on a machine where Vowpal Wabbit took 53 ms.
ADAPTR, ADAPTR_EFFECT, CARAT = 45 / 53, 30 / 53, 0.34 / 53


def case(name):
    return tomllib.loads((CASES / f"{name}.toml").read_text())


def report(name, ours, peer, theirs, target):
    ratio = theirs / ours
    print_row(
        name, f"{1e3 * ours:.3f}", peer, f"{1e3 * theirs:.3g}", f"{ratio:.3g}", f"{target:.3g}", met(ratio >= target)
    )


def met(condition):
    return "yes" if condition else "NO"


def run(times):
    """`times` are the peers' seconds a trial."""
    print_header("Targets", "Work", "ms a trial", "Beside", "Its ms", "Times faster", "Target", "Met")
    vw = times["Vowpal Wabbit"]
    rounds = [
        (trial_seconds(case("bumps"), 8192, 1, policy="combined"), peers.seconds(peers.vowpal_wabbit)) for _ in range(9)
    ]
    combined, beside = np.median(rounds, axis=0)
    ratios = [theirs / ours for ours, theirs in rounds]
    spread = f"{min(ratios):.0f} to {max(ratios):.0f} times over nine alternating rounds"
    report(f"`bumps`, three kernels and AFTER ({spread})", combined, "Vowpal Wabbit", beside, 100)
    assert abs(fused.regrets(200, np.random.default_rng(1)).mean() / 105.5 - 1) < 0.05, "the limit does other work"
    limit = np.median([cpu_seconds(lambda: fused.regrets(1000, np.random.default_rng(1))) for _ in range(3)]) / 1000
    report("The same", combined, "A hand-fused loop", limit, 1 / 3)
    for policy in ("raae", "phi-opt"):
        report(
            f"`bumps`, `{policy}`", trial_seconds(case("eliminate-bumps"), 1024, policy=policy), "Vowpal Wabbit", vw, 30
        )
    linucb = case("bumps") | {"policies": {"p": {"rule": "linucb", "burn_in": 20, "floor": 0}}}
    report("`bumps`, `linucb`", trial_seconds(linucb), "mabwiser", times["mabwiser"], 300)
    report(
        "`bayesian-binary`, null", trial_seconds(case("bayesian-binary"), scenario="null"), "adaptr", ADAPTR * vw, 50
    )
    effect = trial_seconds(case("bayesian-binary"), scenario="effect")
    report("`bayesian-binary`, effect", effect, "adaptr", ADAPTR_EFFECT * vw, 50)
    report("`balance`, minimization", trial_seconds(case("balance"), policy="minimization"), "carat", CARAT * vw, 2)
    _default_rule(vw)
    controlled = case("bumps") | {"arms": [{"name": "A", "control": True}, {"name": "B"}]}
    added = trial_seconds(controlled, policy="combined") - combined
    report("`bumps`, what the analysis adds", added, "Vowpal Wabbit", vw, 50)


def _default_rule(vw):
    def per_800(protocol, replicates):
        protocol = trialbandit.load(protocol)
        trialbandit.simulate(protocol, replicates=2, workers=1)
        seconds = cpu_seconds(lambda: trialbandit.simulate(protocol, replicates=replicates, workers=1))
        return seconds / replicates / protocol.trial.patients * peers.PATIENTS

    eight = np.exp(np.mean([np.log(per_800(path, 256)) for path in sorted((CASES / "surfaces").glob("*.toml"))]))
    report("Default rule, eight surfaces, per 800 patients", eight, "Vowpal Wabbit", vw, 5)
    wide = per_800(random_design({}, patients=800, arms=2, covariates=200), 128)
    report("Default rule, 200 covariates", wide, "mabwiser", peers.seconds(peers.mabwiser, 1, covariates=200), 1)
