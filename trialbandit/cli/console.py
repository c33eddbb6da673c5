"""What all commands share: their common options, progress, and printing in which users' text stays text."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

ProtocolFile = Annotated[Path, typer.Argument(metavar="PROTOCOL", help="The protocol's TOML file.", show_default=False)]
OutFolder = Annotated[
    Path | None,
    typer.Option("--out", metavar="DIR", help="The output folder.", show_default="reports/<protocol name>"),
]
Force = Annotated[bool, typer.Option("--force", help="Replace that file if it exists.")]
Replicates = Annotated[
    int | None, typer.Option(help="Simulated trials a scenario and policy, in place of the protocol's.")
]
Seed = Annotated[int | None, typer.Option(help="In place of the protocol's seed.")]
Workers = Annotated[int | None, typer.Option(help="Processes to use.", show_default="all cores")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's cluster.")]
Policies = Annotated[list[str] | None, typer.Option("--policy", metavar="NAME", help="Only this policy. Repeatable.")]
Scenarios = Annotated[
    list[str] | None, typer.Option("--scenario", metavar="NAME", help="Only this scenario. Repeatable.")
]


def out_folder(out: Path | None, protocol: Path, suffix: str = "") -> Path:
    return out or Path("reports") / (protocol.stem + suffix)


def note(message: str) -> None:
    """A remark that is not a result."""
    print(message, file=sys.stderr)


def print_written(folder: Path, report: bool, stem: str = "report", table: str = "summary.csv") -> None:
    print(f"Wrote {folder / (f'{stem}.pdf' if report else table)}")
    if not report and any((folder / f"{stem}.{kind}").exists() for kind in ("html", "pdf")):
        note(f"The report in {folder} is from an earlier run.")


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> None:
    """The first `labels` columns are text, and the rest numbers. Off a terminal, no line is wrapped."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0))
    for position, name in enumerate(header):
        table.add_column(Text(name), justify="left" if position < labels else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    Console(width=None if sys.stdout.isatty() else 1000).print(table)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None] | None]:
    """A callback for the API's `progress`; None unless standard error is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
