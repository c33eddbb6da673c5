"""Measuring the CPU time and memory of simulations and commands, and printing tables of them."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import trialbandit

ROOT = Path(__file__).parents[1]
CASES = ROOT / "tests" / "cases"
COMMAND = [sys.executable, "-m", "trialbandit"]
# A process's peak memory starts at its parent's size, so commands are started by a small one.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def trial_seconds(protocol, replicates=4096, repeats=3, **selection):
    """The CPU time of one more simulated trial, metrics included: the median of `repeats`, on one core.

    That is the cost of `replicates` trials beyond the first 1,024, which also keep what the figures need.
    """
    protocol = trialbandit.load(protocol)

    def run(count):
        return cpu_seconds(lambda: trialbandit.simulate(protocol, replicates=count, workers=1, **selection).summary)

    run(8)
    few, many = (median(run(count) for _ in range(repeats)) for count in (1024, 1024 + replicates))
    return (many - few) / replicates


def run_command(arguments, folder=None, environment=None):
    """A command's wall-clock seconds, and the peak memory of its largest process in MB."""
    launcher = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, arguments)]
    done = subprocess.run(launcher, cwd=folder, env=os.environ | (environment or {}), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{arguments} failed:\n{done.stderr}")
    seconds, kilobytes = map(float, done.stdout.split())
    return seconds, kilobytes / 1024


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(title, *names):
    print(f"\n## {title}\n")
    print_row(*names)
    print("|" + "---|" * len(names))
