"""The patients and the audit trail as tables, and as files in which text stays text."""

from pathlib import Path
from typing import Any

import pandas as pd

from trialbandit.covariates import Factor
from trialbandit.errors import Failure, InputError
from trialbandit.files import check_target, staged
from trialbandit.live.entries import Entry, Kind, stamp
from trialbandit.live.standing import Standing
from trialbandit.spreadsheet import write_csv

_TELLING = Kind.ELIMINATION, Kind.LOOK, Kind.CLOSURE
_SHEET_ROWS = 2**20 - 1


def patient_table(standing: Standing, blind: bool) -> pd.DataFrame:
    """One row a patient. If `blind`, the randomization number stands in place of the arm and the probabilities."""
    protocol, patients = standing.protocol, standing.patients
    columns: dict[str, Any] = {}

    def add(name: str, values: Any, dtype: str = "object") -> None:
        columns[name] = pd.Series(values, dtype=dtype)

    def extra(name: str, values: Any, dtype: str = "object") -> None:
        while name in (*protocol.covariates, protocol.outcome.name):
            name += "_"
        add(name, values, dtype)

    add("patient", [p.patient for p in patients])
    add("sequence", [p.sequence for p in patients], "int64")
    for name, covariate in protocol.covariates.items():
        add(name, [p.covariates[name] for p in patients], "object" if isinstance(covariate, Factor) else "float64")
    numbers = [p.randomization_number for p in patients]
    if blind:
        extra("randomization_number", numbers)
    else:
        add("arm", [record.data["arm"] for record in standing.records])
        for k, arm in enumerate(protocol.arm_names):
            add(f"p_{arm}", standing.probability[:, k], "float64")
    add(protocol.outcome.name, [p.outcome for p in patients], "float64" if protocol.outcome.kind.has_sd else "Int64")
    if standing.design.blinded and not blind:
        extra("randomization_number", numbers)
    extra("follow_up", [p.follow_up for p in patients])
    extra("withdrawn", [p.withdrawn for p in patients], "int64")
    extra("corrections", [record.corrections for record in standing.records], "int64")
    extra("code_broken", [p.code_broken for p in patients], "int64")
    extra("enrolling_site", [p.site for p in patients])
    extra("allocated_at", [stamp(p.allocated_at) for p in patients])
    extra("allocated_by", [p.allocated_by for p in patients])
    return pd.DataFrame(columns)


def audit_trail(standing: Standing, blind: bool) -> pd.DataFrame:
    """One row an entry. If `blind`, what tells of arms is left out, and so are the numbers that would show gaps."""
    entries = standing.entries
    if blind:
        entries = [e._replace(body="") if e.kind == Kind.ALLOCATION else e for e in entries if e.kind not in _TELLING]
    table = pd.DataFrame(entries, columns=list(Entry._fields)).astype({"sequence": "Int64"})
    return table.drop(columns=["number", "hash"]) if blind else table


def check_file(path: Path, force: bool, database: Path | None) -> None:
    """Refuse the ledger and, without `force`, any file that exists."""
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"cannot write {path}: its name must end in .csv or .xlsx")
    if path.is_dir() or (database and path.exists() and path.samefile(database)):
        raise InputError(f"cannot write {path}: that is {'a folder' if path.is_dir() else 'the trial itself'}")
    check_target(path, force, ())


def write(table: pd.DataFrame, path: Path, private: bool) -> None:
    """If `private`, only its owner can read the file."""
    with staged(path.parent) as scratch:
        (scratch / path.name).touch(0o600 if private else 0o666)
        (write_csv if path.suffix.lower() == ".csv" else _write_workbook)(table, scratch / path.name)


def _write_workbook(table: pd.DataFrame, path: Path) -> None:
    import xlsxwriter

    if len(table) > _SHEET_ROWS:
        raise InputError(f"a workbook holds at most {_SHEET_ROWS:,} rows; write a .csv file")
    try:
        with xlsxwriter.Workbook(path) as book:
            sheet, text = book.add_worksheet(), book.add_format({"num_format": "@"})
            for column, name in enumerate(table):
                for row, value in enumerate([name, *table[name].tolist()]):
                    if isinstance(value, str) and sheet.write_string(row, column, value, text):
                        raise InputError(f"row {row + 1} is too long for a workbook's cell; write a .csv file")
                    if not isinstance(value, str) and not pd.isna(value):
                        sheet.write_number(row, column, value)
            sheet.freeze_panes(1, 0)
            sheet.autofit()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise Failure(f"{path.name} could not be written: {error}") from None
