"""The commands that search over simulations."""

import math
from pathlib import Path
from typing import Annotated

import typer

import trialbandit
from trialbandit.cli import console

app = typer.Typer()


@app.command()
def calibrate(
    protocol: console.ProtocolFile,
    target: Annotated[float | None, typer.Option(help="The rate of false superiority.", show_default="alpha")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The protocol to write.", show_default="<name>-calibrated.toml")
    ] = None,
    force: console.Force = False,
    policy: console.Policies = None,
    replicates: console.Replicates = None,
    seed: console.Seed = None,
    workers: console.Workers = None,
    scheduler: console.Scheduler = None,
) -> None:
    """Tune the stopping thresholds to a rate of false superiority, and write the calibrated protocol."""
    path = out or protocol.parent / f"{protocol.stem}-calibrated.toml"
    with console.progress_bar("Calibrating") as progress:
        found = trialbandit.calibrate(
            protocol, target=target, out=path, force=force, policy=policy, replicates=replicates, seed=seed,
            workers=workers, scheduler=scheduler, progress=progress,
        )  # fmt: skip
    rows = [
        [
            row["policy"],
            row["scenario"],
            str(row["superiority"]),
            "none" if math.isnan(row["inferiority"]) else str(row["inferiority"]),
            f"{row['false_superiority']:.2%} ({100 * row['se']:.2f})",
            f"{row['trials']:,}",
        ]
        for row in found.table.to_dict("records")
    ]
    header = ["Policy", "Null scenario", "Superiority", "Inferiority", "False superiority", "Fresh trials"]
    console.print_table(header, rows, labels=2)
    print(f"\nWrote {path}")


@app.command()
def size(
    protocol: console.ProtocolFile,
    power: Annotated[float, typer.Option(help="The share of trials that must succeed.")] = 0.8,
    metric: Annotated[
        str | None, typer.Option(help="reject, reject_subgroup or superiority.", show_default="the primary test")
    ] = None,
    arm: Annotated[str | None, typer.Option(help="The arm that must be found better.", show_default="any")] = None,
    most: Annotated[int | None, typer.Option(help="The largest size to try.", show_default="20 times the plan")] = None,
    out: console.OutFolder = None,
    report: Annotated[bool, typer.Option(help="Write size.pdf and size.html.")] = True,
    policy: console.Policies = None,
    scenario: console.Scenarios = None,
    replicates: console.Replicates = None,
    seed: console.Seed = None,
    workers: console.Workers = None,
    scheduler: console.Scheduler = None,
) -> None:
    """Find the fewest patients that reach a power, and draw the power curve."""
    folder = console.out_folder(out, protocol)
    with console.progress_bar("Searching") as progress:
        found = trialbandit.size(
            protocol, power=power, metric=metric, arm=arm, most=most, out=folder, report=report, policy=policy,
            scenario=scenario, replicates=replicates, seed=seed, workers=workers, scheduler=scheduler,
            progress=progress,
        )  # fmt: skip
    largest = found.curve["patients"].max()
    rows = [
        [
            row["scenario"],
            row["policy"],
            f"{row['patients']} ({row['patients_se']:.0f})" if row["patients"] else f"more than {largest}",
            f"{row['power']:.1%} ({100 * row['power_se']:.1f})",
            f"{row['enrolled']:.0f}",
        ]
        for row in found.table.to_dict("records")
    ]
    console.print_table(["Scenario", "Policy", "Patients", "Power on fresh trials", "Enrolled on average"], rows, 2)
    print("\nMonte Carlo standard errors are in parentheses.")
    console.print_written(folder, report, "size", "size.csv")
