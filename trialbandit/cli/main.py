"""The `trialbandit` command, and its exit statuses."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from trialbandit.cli import data, planning, service, study, trial
from trialbandit.errors import Failure, InputError
from trialbandit.version import __version__

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.add_typer(study.app)
app.add_typer(planning.app)
app.add_typer(data.app)
trial.app.add_typer(service.app)
app.add_typer(trial.app, name="trial")


def _version(asked: bool) -> None:
    if asked:
        print(f"trialbandit {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Plan, simulate and run clinical trials that learn which treatment suits which patient."""


def main(arguments: list[str] | None = None) -> None:
    """Exits with 0 on success, 2 on bad input, 130 on Ctrl-C and 1 on any other failure."""
    # Imports and page layout make millions of objects that stay. Searching them for garbage as often as Python
    # would, and again at exit, is up to a quarter of a command's time.
    gc.set_threshold(50_000, 10, 2)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="trialbandit")
    except (InputError, Failure, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
