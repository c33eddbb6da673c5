"""Tables that people will open in a spreadsheet, in which their text must stay text."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    import pandas as pd

_RUNS = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[+-]")


def inert(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula; leave all else as it is."""
    return "'" + text if _RUNS.match(text) and not _NUMBER.fullmatch(text) else text


def write_csv(
    table: "pd.DataFrame", target: Path | TextIO, float_format: str | None = None, *, header: bool = True
) -> None:
    import numpy as np

    table = table.rename(columns=inert)
    for column in table.select_dtypes(exclude=["number", "bool"]):
        changed = {v: inert(v) for v in table[column].unique() if isinstance(v, str) and inert(v) != v}
        if changed:
            table[column] = table[column].astype(object).replace(changed)
    if float_format:
        for column in table.select_dtypes("float"):  # pandas would format each cell, and most values recur
            codes, values = (table[column] + 0.0).factorize()
            table[column] = np.array([*(float_format % value for value in values.tolist()), ""], dtype=object)[codes]
    table.to_csv(target, index=False, header=header, lineterminator="\n")
