"""The commands that plan from a finished trial's data."""

from pathlib import Path
from typing import Annotated

import typer

import trialbandit
from trialbandit.cli import console

app = typer.Typer()

DataFile = Annotated[
    Path,
    typer.Argument(metavar="DATA", help="A finished trial: CSV, TSV or xlsx, a row a patient.", show_default=False),
]


@app.command()
def replay(
    protocol: console.ProtocolFile,
    data: DataFile,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The output folder.", show_default="reports/<protocol name>-replay"),
    ] = None,
    replicates: Annotated[
        int | None, typer.Option(help="Orderings of the data for each policy.", show_default="by the data's size")
    ] = None,
    seed: console.Seed = None,
    policy: console.Policies = None,
    min_probability: Annotated[
        float, typer.Option(help="Leave out the patients who had a smaller logged probability for some arm.")
    ] = 0.0,
    workers: console.Workers = None,
    scheduler: console.Scheduler = None,
    report: Annotated[bool, typer.Option(help="Write report.pdf and report.html.")] = True,
) -> None:
    """Estimate what each policy would have achieved on the patients of a finished randomized trial."""
    folder = console.out_folder(out, protocol, "-replay")
    with console.progress_bar("Replaying") as progress:
        result = trialbandit.replay(
            protocol, data, out=folder, replicates=replicates, seed=seed, policy=policy,
            min_probability=min_probability, report=report, workers=workers, scheduler=scheduler, progress=progress,
        )  # fmt: skip
    table = result.overview
    console.print_table(list(table.columns), table.to_numpy().tolist())
    print("", "In parentheses are 95% intervals.", *result.verdicts, *result.warnings, "", *result.notes, sep="\n")
    console.print_written(folder, report)


@app.command()
def fit(
    protocol: console.ProtocolFile,
    data: DataFile,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The protocol to write.", show_default="<protocol name>-fitted.toml"),
    ] = None,
    force: console.Force = False,
) -> None:
    """Write a protocol whose patients and scenarios come from a finished trial's data."""
    result = trialbandit.fit(protocol, data, out=out or f"{protocol.stem}-fitted.toml", force=force)
    rows = [[str(name), *(f"{mean:.4g}" for mean in means)] for name, means in result.means.iterrows()]
    console.print_table([f"Mean {result.protocol.outcome.name}", *result.means.columns], rows)
    print("", *result.notes, f"Wrote {result.path}", sep="\n")
    console.note(f"Read its scenarios, then run: trialbandit simulate {result.path}")
