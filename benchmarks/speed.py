"""The whole product's speed, beside its peers, as Markdown tables.

pip install -e ".[benchmarks]"
python -m benchmarks.speed [targets] [grid] [commands] [scaling] [--only RULE ...] [--seed N]
"""

import argparse
import os
from statistics import median

PARTS = ("targets", "grid", "commands", "scaling")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--only", nargs="+", help="in the grid, only policies whose names hold one of these")
    parser.add_argument("--seed", type=int, default=0, help="draws other surfaces for the grid")
    options = parser.parse_args()
    parts = options.parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"unknown parts: {', '.join(unknown)}")
    os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")  # before numpy is imported
    from benchmarks import commands, grid, peers, targets
    from benchmarks.timing import print_header, print_row

    if {"targets", "grid"} & set(parts):
        rounds = [{name: peers.seconds(trial, 3) for name, trial in peers.PEERS.items()} for _ in range(7)]
        times = {name: median(found[name] for found in rounds) for name in peers.PEERS}
        print_header("The peers: CPU ms for one trial of `bumps`", *times)
        print_row(*(f"{1e3 * seconds:.0f}" for seconds in times.values()))
    if "targets" in parts:
        targets.run(times)
    if "grid" in parts:
        grid.run(times, options.only, options.seed)
    if "commands" in parts:
        commands.run_commands()
    if "scaling" in parts:
        commands.run_scaling()


if __name__ == "__main__":
    main()
