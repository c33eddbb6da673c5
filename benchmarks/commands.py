"""Every command as a user runs it, and how a study scales with workers, replicates and patients."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tomlkit

from benchmarks.grid import random_design
from benchmarks.targets import met
from benchmarks.timing import CASES, COMMAND, print_header, print_row, run_command

IMPORTS = [sys.executable, "-c", "import numba, scipy.stats, matplotlib.pyplot, weasyprint"]
TARGET = 0.1
"""Calibration takes at least 240 / target trials, whatever the replicates."""
SIZES = {
    "Small: 200 patients, 2 arms, 2 covariates": {"patients": 200, "arms": 2, "covariates": 2},
    "Large: 5,000, 6 arms, 30 covariates, delay": {"patients": 5000, "arms": 6, "covariates": 30, "delay": True},
}


def _prepare(folder, size):
    """A protocol and a finished trial's data, and the commands that use them."""
    design = random_design({"stopping": {"looks": [size["patients"] // 2]}}, **size)
    design["arms"][0]["control"] = True
    arms = [arm["name"] for arm in design["arms"]]
    design["scenarios"] |= {"null": {"mean": dict.fromkeys(arms, 0.4)}}
    design["scenarios"]["s"]["mean"]["arm1"] = "min(0.95, 0.15 + " + design["scenarios"]["s"]["mean"]["arm0"] + ")"
    design["policies"] = {"p": design["policies"]["p"], "equal": {"rule": "fixed", **design["policies"]["p"]}}
    (folder / "p.toml").write_text(tomlkit.dumps(design | {"simulation": {"replicates": 100}}))
    generator, rows = np.random.default_rng(0), size["patients"]
    columns = {
        name: generator.choice(["a", "b"], rows) if "levels" in covariate else generator.normal(size=rows).round(3)
        for name, covariate in design["covariates"].items()
    }
    table = pd.DataFrame(columns | {"arm": generator.choice(arms, rows), "outcome": generator.integers(2, size=rows)})
    table.to_csv(folder / "data.csv", index=False)
    patient = [f"{name}={values[0]}" for name, values in columns.items()]
    return {
        "--help": [],
        "init": [],
        "check": ["p.toml"],
        "simulate --no-report": ["p.toml", "--out", "tables"],
        "simulate": ["p.toml"],
        "report": ["p.toml"],
        "calibrate": ["p.toml", "--policy", "equal", "--target", TARGET],
        "size": ["p.toml", "--policy", "equal"],
        "fit": ["p.toml", "data.csv"],
        "replay": ["p.toml", "data.csv"],
        "trial open": ["p.toml", "t.db", "--policy", "p"],
        "trial allocate": ["t.db", "P1", *patient],
        "trial outcome": ["t.db", "P1", "1"],
        "trial status": ["t.db"],
        "trial export": ["t.db"],
        "trial verify": ["t.db"],
    }


def _time_all(size):
    with tempfile.TemporaryDirectory() as name:
        commands = _prepare(Path(name), size)
        return {words: run_command([*COMMAND, *words.split(), *rest], name) for words, rest in commands.items()}


def run_commands():
    _time_all(next(iter(SIZES.values())))  # compiles
    found = [_time_all(size) for size in SIZES.values()]
    title = f"Commands: wall-clock seconds (peak MB), at 100 replicates; `calibrate` to {TARGET:.0%} in place of 2.5%"
    print_header(title, "Command", *SIZES)
    for words in found[0]:
        print_row(f"`{words}`", *(f"{column[words][0]:.1f} ({column[words][1]:.0f})" for column in found))


def run_scaling():
    def bumps(replicates, workers):
        with tempfile.TemporaryDirectory() as out:
            options = ["--policy", "combined", "--replicates", replicates, "--workers", workers, "--no-report"]
            return run_command([*COMMAND, "simulate", CASES / "bumps.toml", *options, "--out", out])

    def example():
        with tempfile.TemporaryDirectory() as folder:
            run_command([*COMMAND, "init"], folder)
            return run_command([*COMMAND, "simulate", "starter.toml"], folder)[0]

    bumps(8, 1), example()  # compiles
    print_header("Scaling, from the command line", "Measure", "Found", "Target", "Met")
    start, (few, few_mb), (many, many_mb), two = (
        bumps(1, 1)[0],
        bumps(10_000, 1),
        bumps(100_000, 1),
        bumps(100_000, 2)[0],
    )
    print_row(
        "Two workers against one, 100,000 replicates", f"{many / two:.2f} times faster", 1.7, met(many / two >= 1.7)
    )
    growth = (many - start) / (few - start)
    print_row(
        "Ten times the replicates, start-up aside", f"{growth:.1f} times the time", "about 10", met(growth < 11.5)
    )
    print_row("Peak memory at 10,000 and 100,000", f"{few_mb:.0f} and {many_mb:.0f} MB", "1,000", met(many_mb < 1000))
    ours, imports = example(), min(run_command(IMPORTS)[0] for _ in range(3))
    found = f"{ours:.1f} s, {ours / imports:.1f} times the imports"
    print_row("The README's example, PDF included", found, 10, met(ours <= 10 * imports))
