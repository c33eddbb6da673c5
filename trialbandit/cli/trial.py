"""The commands of a trial with real patients."""

import json
import sys
import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trialbandit.cli import console
from trialbandit.errors import InputError
from trialbandit.wording import counted, listed

if TYPE_CHECKING:
    import pandas as pd

    from trialbandit.api.trial import Patient, Trial

app = typer.Typer(help="Run a trial with real patients, on a ledger that can be audited.", no_args_is_help=True)

Database = Annotated[str, typer.Argument(metavar="DB", help="A SQLite file, or a PostgreSQL URL.", show_default=False)]
PatientName = Annotated[str, typer.Argument(metavar="PATIENT", help="The patient's identifier.", show_default=False)]
Value = Annotated[str | None, typer.Argument(metavar="VALUE", help="A number; for an event, 1 or 0, yes or no.")]
Lost = Annotated[bool, typer.Option("--lost", help="In place of a value: the outcome will never be known.")]
Who = Annotated[str | None, typer.Option(metavar="NAME", help="For the ledger.", show_default="the system's user")]
Why = Annotated[str | None, typer.Option(metavar="TEXT", help="The reason, for the ledger.")]
Reason = Annotated[str, typer.Option("--why", metavar="TEXT", help="The reason, for the ledger.", show_default=False)]
Site = Annotated[str | None, typer.Option(metavar="NAME", help="The patient's site.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
AsOf = Annotated[str | None, typer.Option(metavar="DATE", help="As the trial stood then, such as 2031-03-31 (UTC).")]
Unblind = Annotated[bool, typer.Option("--unblind", help="Show a blinded trial's arms. Needs --why, and is logged.")]
OutFile = Annotated[Path | None, typer.Option(metavar="FILE", help="A .csv or .xlsx file.", show_default="print CSV")]
Repeats = Annotated[int, typer.Option(help="Reruns for the re-randomization test; 0 leaves it out.")]

_NEGATIVE_VALUES = {"ignore_unknown_options": True}


def _trial(database: str) -> "Trial":
    from trialbandit.api.trial import Trial

    return Trial(database)


def _acknowledge(patient: "Patient", message: str) -> None:
    console.note("That was already recorded; nothing was written." if patient.repeated else message)


def _value(value: str | None, lost: bool) -> str | None:
    if lost == (value is not None):
        raise InputError("give either the outcome's value or --lost")
    return value


def _print_csv(table: "pd.DataFrame", out: Path | None) -> None:
    from trialbandit.spreadsheet import write_csv

    if out:
        print(out)
    else:
        write_csv(table, sys.stdout)


@app.command("open")
def open_trial(
    protocol: console.ProtocolFile,
    database: Database,
    policy: Annotated[str | None, typer.Option(metavar="NAME", help="The policy, if the protocol has several.")] = None,
    who: Who = None,
    why: Why = None,
) -> None:
    """Freeze a protocol and start its trial. An existing trial is never overwritten."""
    from trialbandit.api.trial import Trial

    with Trial.open(protocol, database, policy, who=who, why=why) as trial:
        status, (name,) = trial.status(), trial.protocol.policies
    blinding = "blinded" if status.blinded else "open-label"
    print(f"Opened {status.title}: {blinding}, up to {status.planned:,} patients, allocated by the policy {name}.")
    print(f"Head: {status.head}")


@app.command()
def allocate(
    database: Database,
    patient: PatientName,
    covariates: Annotated[list[str] | None, typer.Argument(metavar="NAME=VALUE...", help="The covariates.")] = None,
    site: Site = None,
    as_json: Json = False,
    who: Who = None,
    why: Why = None,
) -> None:
    """Allocate one patient, and print the arm or, if blinded, the randomization number. Safe to repeat."""
    values: dict[str, str] = {}
    for pair in covariates or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"{pair!r} is not of the form name=value; put quotes around a value that has spaces")
        if name.strip() in values:
            raise InputError(f"{name.strip()} is given twice")
        values[name.strip()] = value
    with _trial(database) as trial:
        allocated = trial.allocate(patient, values, site=site, who=who, why=why)
    shown = {"randomization_number" if allocated.arm is None else "arm": allocated.assignment}
    answer = {"patient": allocated.patient, **shown, "sequence": allocated.sequence}
    print(json.dumps(answer) if as_json else allocated.assignment)
    if allocated.repeated:
        console.note("This patient was already allocated; nothing was written.")


@app.command(context_settings=_NEGATIVE_VALUES)
def outcome(
    database: Database, patient: PatientName, value: Value = None, lost: Lost = False, who: Who = None, why: Why = None
) -> None:
    """Record a patient's outcome, or that it is lost."""
    given = _value(value, lost)
    with _trial(database) as trial:
        if given is None:
            _acknowledge(trial.lost(patient, who=who, why=why), "Recorded as lost.")
        else:
            _acknowledge(trial.outcome(patient, given, who=who, why=why), "Recorded.")


@app.command(context_settings=_NEGATIVE_VALUES)
def correct(
    database: Database, patient: PatientName, value: Value = None, lost: Lost = False, who: Who = None, why: Why = None
) -> None:
    """Replace an outcome. Both values are kept, and only later allocations change."""
    with _trial(database) as trial:
        _acknowledge(trial.correct(patient, _value(value, lost), who=who, why=why), "Corrected; both values are kept.")


@app.command()
def withdraw(database: Database, patient: PatientName, who: Who = None, why: Why = None) -> None:
    """Record that a patient has left. The record stays; an outcome still awaited is lost."""
    with _trial(database) as trial:
        _acknowledge(trial.withdraw(patient, who=who, why=why), "Withdrawn; the record is kept.")


@app.command("import")
def import_outcomes(
    database: Database,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV or a workbook: `patient` and the outcome.")],
    who: Who = None,
    why: Why = None,
) -> None:
    """Record the outcomes in a file: all rows, or none."""
    with _trial(database) as trial:
        done = trial.import_outcomes(file, who=who, why=why)
    for note in done.notes:
        console.note(note)
    print(f"Recorded {counted(done.recorded, 'outcome')}. Already there: {done.repeated:,}. Empty: {done.empty:,}.")


@app.command()
def status(
    database: Database,
    site: Annotated[str | None, typer.Option(metavar="NAME", help="Count only this site's patients.")] = None,
    overdue: Annotated[bool, typer.Option("--overdue", help="List the patients whose outcome is overdue.")] = False,
    as_json: Json = False,
) -> None:
    """Print the phase, the counts and the ledger's head. It tells nothing by arm."""
    with _trial(database) as trial:
        found, late = trial.status(site=site), trial.patients(site=site, overdue=True) if overdue else []
    rows = [(p.patient, p.site or "", f"{p.due:%Y-%m-%d}") for p in late]
    if as_json:
        print(json.dumps(asdict(found) | ({"overdue_patients": [row[0] for row in rows]} if overdue else {})))
        return
    print(f"{found.title} ({'blinded' if found.blinded else 'open-label'}): {found.phase}")
    print(f"Patients: {found.enrolled:,} enrolled of {found.planned:,} planned, {found.withdrawn:,} withdrawn")
    awaited = f"{found.awaited:,} awaited ({found.overdue:,} overdue)"
    print(f"Outcomes: {found.observed:,} observed, {awaited}, {found.lost:,} lost\nHead: {found.head}")
    if rows:
        console.print_table(["Overdue patient", "Site", "Due"], rows, labels=3)


@app.command()
def export(
    database: Database, out: OutFile = None, force: console.Force = False, unblind: Unblind = False, as_of: AsOf = None,
    who: Who = None, why: Why = None,
) -> None:  # fmt: skip
    """One row a patient: covariates, arm, probabilities and outcome. If blinded, a randomization number."""
    with _trial(database) as trial:
        _print_csv(trial.export(out, force=force, unblind=unblind, as_of=as_of, who=who, why=why), out)


@app.command()
def log(
    database: Database, out: OutFile = None, force: console.Force = False, unblind: Unblind = False, as_of: AsOf = None,
    who: Who = None, why: Why = None,
) -> None:  # fmt: skip
    """The audit trail: one row an entry, with who, when and why."""
    with _trial(database) as trial:
        _print_csv(trial.log(out, force=force, unblind=unblind, as_of=as_of, who=who, why=why), out)


@app.command()
def verify(
    database: Database,
    head: Annotated[
        str | None, typer.Option(metavar="HASH", help="An earlier head, which must still be there.")
    ] = None,
) -> None:
    """Check every hash and recompute every allocation. Exit status 1 names the first entry that differs."""
    with _trial(database) as trial:
        found = trial.verify(head)
    print(f"The ledger is intact, and its {counted(found.allocations, 'allocation')} recomputed as recorded.")
    print(f"Head: {found.head}")


@app.command()
def report(
    database: Database,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder.", show_default="reports/<DB name>")
    ] = None,
    closed: Annotated[
        bool, typer.Option("--closed", help="By arm, with the analysis. If blinded, needs --why.")
    ] = False,
    as_of: AsOf = None,
    repeats: Repeats = 2000,
    who: Who = None,
    why: Why = None,
) -> None:
    """Write the open report (enrollment and pooled data), or the closed one, as PDF and HTML."""
    with _trial(database) as trial:
        print(trial.report(out, closed=closed, as_of=as_of, repeats=repeats, who=who, why=why))


@app.command()
def analyze(
    database: Database,
    as_of: AsOf = None,
    repeats: Repeats = 2000,
    seed: Annotated[int, typer.Option(help="Of the re-randomization test.")] = 1,
    as_json: Json = False,
    who: Who = None,
    why: Why = None,
) -> None:
    """Run the planned analysis and the re-randomization test. If blinded, it needs --why and is logged."""
    from trialbandit.report.document import Bullets, Paragraph, Table
    from trialbandit.report.trial_analysis import analysis_blocks

    with _trial(database) as trial:
        analysis = trial.analyze(as_of=as_of, repeats=repeats, seed=seed, who=who, why=why)
    if as_json:
        print(analysis.to_json())
        return
    for block in analysis_blocks(analysis):
        if isinstance(block, Table):
            print(textwrap.fill(block.caption, 100))
            console.print_table(block.header, ([str(cell) for cell in row] for row in block.rows), block.labels)
            print()
        elif isinstance(block, Paragraph):
            print(f"{block.lead} {block.text}\n")
        elif isinstance(block, Bullets):
            print(*(textwrap.fill(f"- {item}", 100, subsequent_indent="  ") for item in block.items), sep="\n")


@app.command()
def reveal(database: Database, patient: PatientName, why: Reason, who: Who = None) -> None:
    """Break the code for one patient in an emergency, and print their arm. This is logged."""
    with _trial(database) as trial:
        print(trial.reveal(patient, who=who, why=why).arm)


@app.command()
def dispense(
    database: Database,
    why: Reason,
    patient: Annotated[str | None, typer.Argument(metavar="PATIENT", help="Only this patient.")] = None,
    site: Annotated[str | None, typer.Option(metavar="NAME", help="Only this site's patients.")] = None,
    who: Who = None,
) -> None:
    """For the pharmacy: list patients with their randomization numbers and arms. This is logged."""
    with _trial(database) as trial:
        found = trial.dispensing(patient, site=site, who=who, why=why)
    rows = [(p.patient, p.site or "", p.randomization_number, p.assignment, "yes" * p.withdrawn) for p in found]
    console.print_table(["Patient", "Site", "Randomization number", "Arm", "Withdrawn"], rows, labels=5)


@app.command()
def pause(database: Database, why: Reason, who: Who = None) -> None:
    """Refuse new patients until `resume`. Outcomes are still taken."""
    with _trial(database) as trial:
        trial.pause(who=who, why=why)
    console.note("Enrollment is paused.")


@app.command()
def resume(database: Database, why: Reason, who: Who = None) -> None:
    """End a pause."""
    with _trial(database) as trial:
        trial.resume(who=who, why=why)
    console.note("Enrollment is open.")


@app.command()
def stop(database: Database, why: Reason, who: Who = None) -> None:
    """End enrollment for good. Outcomes are still taken."""
    with _trial(database) as trial:
        trial.stop(who=who, why=why)
    console.note("Enrollment has been stopped.")


@app.command("close-arm")
def close_arm(
    database: Database, arm: Annotated[str, typer.Argument(metavar="ARM")], why: Reason, who: Who = None
) -> None:
    """Give no later patient this arm, for good."""
    with _trial(database) as trial:
        trial.close_arm(arm, who=who, why=why)
    console.note(f"No later patient will get {arm}.")


@app.command()
def amend(database: Database, protocol: console.ProtocolFile, why: Reason, who: Who = None) -> None:
    """Run an amended protocol from now on. The arms, the outcome, the rule and the blind cannot change."""
    with _trial(database) as trial:
        changed = trial.amend(protocol, who=who, why=why)
    print(f"Amended {listed(changed, most=50)}." if changed else "The protocol is unchanged; nothing was written.")


@app.command()
def note(
    database: Database, text: Annotated[str, typer.Argument(metavar="TEXT", help="What to note.")], who: Who = None
) -> None:
    """Add a remark to the ledger, such as a protocol deviation."""
    if not text.strip():
        raise InputError("the note is empty")
    with _trial(database) as trial:
        trial.note("remark", who=who, why=text)
    console.note("Noted.")


@app.command()
def backup(database: Database, file: Annotated[Path, typer.Argument(metavar="FILE", help="A new file.")]) -> None:
    """Copy a SQLite trial, safely while it is in use. Whoever can read the copy is unblinded."""
    with _trial(database) as trial:
        print(f"{file}\nHead: {trial.backup(file)}")
