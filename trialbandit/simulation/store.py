"""Finished cells on disk, so that a rerun simulates only what has changed."""

import hashlib
import inspect
import json
import zipfile
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np

from trialbandit.files import staged
from trialbandit.simulation.cell import Cell
from trialbandit.simulation.finished import Key
from trialbandit.simulation.results import Results
from trialbandit.simulation.source import source_digest

_TABLES = ("events", "traces", "tallies", "example")


@cache
def _code_digest() -> bytes:
    return " ".join([source_digest(), *(version(name) for name in ("numpy", "scipy", "numba"))]).encode()


def _name(cell: Cell) -> str:
    """A digest of all that the results depend on, which includes the source of a user's own rule."""
    inputs = cell.protocol.select([cell.policy], [cell.scenario]).as_dict()
    del inputs["report"], inputs["trial"]["title"]
    asked = [inputs, str(cell.replicates), cell.profiled, cell.families]
    digest = hashlib.sha256(_code_digest() + json.dumps(asked).encode())
    for settings in (cell.settings, *getattr(cell.settings, "estimators", ())):
        file = getattr(inspect.getmodule(settings), "__file__", None)
        digest.update(Path(file).read_bytes() if file else str(id(type(settings))).encode())
    for column in (cell.protocol.rows or {}).values():
        digest.update(column.tobytes())
    return f"{digest.hexdigest()[:32]}.npz"


class Store:
    def __init__(self, out: Path) -> None:
        self.folder = out / ".cells"

    def get(self, cell: Cell) -> Results | None:
        """None if the cell is not there, or its file is damaged."""
        try:
            with np.load(self.folder / _name(cell)) as file:
                names = json.loads(str(file["names"]))
                tables = {t: {name: file[f"{t}{i}"] for i, name in enumerate(names[t])} for t in _TABLES}
                measures = dict(zip((Key(*key) for key in names["measures"]), file["measures"], strict=True))
                return Results(file["replicate"], measures, **tables)
        except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
            return None

    def put(self, cell: Cell, results: Results) -> None:
        names = {table: list(getattr(results, table)) for table in (*_TABLES, "measures")}
        arrays = {f"{t}{i}": array for t in _TABLES for i, array in enumerate(getattr(results, t).values())}
        arrays |= {"replicate": results.replicate, "measures": list(results.measures.values())}
        with staged(self.folder) as scratch:
            np.savez(scratch / _name(cell), names=json.dumps(names), **arrays)

    def keep_only(self, cells: list[Cell]) -> None:
        wanted = {_name(cell) for cell in cells}
        for file in self.folder.glob("*.npz"):
            if file.name not in wanted:
                file.unlink()
