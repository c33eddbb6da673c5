"""A trial with real patients."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from trialbandit.errors import InputError
from trialbandit.files import check_folder
from trialbandit.live import actions, inputs, records, verify
from trialbandit.live.database import Location
from trialbandit.live.design import freeze
from trialbandit.live.entries import CONTROLS, FORMAT, Kind, stamp
from trialbandit.live.errors import Conflict, EnrollmentClosed, LedgerError, StorageError, UnknownPatient
from trialbandit.live.keeper import Keeper
from trialbandit.live.ledger import Ledger, Page, created
from trialbandit.live.records import Patient, Phase, Status
from trialbandit.live.secret import Secret
from trialbandit.live.standing import Standing
from trialbandit.live.verify import Verified
from trialbandit.protocol.datafile import read_data
from trialbandit.protocol.load import ProtocolLike, load
from trialbandit.protocol.model import Protocol

if TYPE_CHECKING:
    import pandas as pd
    import sqlalchemy

    from trialbandit.live.results import Analysis
    from trialbandit.report.document import Figure

__all__ = [
    "Conflict",
    "EnrollmentClosed",
    "Imported",
    "LedgerError",
    "Patient",
    "Phase",
    "Status",
    "StorageError",
    "Trial",
    "UnknownPatient",
    "Verified",
]

Target = str | os.PathLike[str] | None
_NOTE_BYTES = 10_000


@dataclass(frozen=True)
class Imported:
    recorded: int
    repeated: int
    """Rows whose outcome the ledger already held."""
    empty: int
    """Rows with no outcome, which stay awaited."""
    notes: list[str]


class Trial:
    """A running trial. One object may be shared by threads, and any number of processes may work on one trial.

    Every action takes `who` (by default the system's user) and `why`, which go into the ledger. It returns only
    once it is on disk, and it is safe to send again. An action on a patient takes `site`: given one, a patient
    of another site is an UnknownPatient. Bad input raises InputError, whose `problems` have the field at fault
    as their `path`; Conflict, UnknownPatient and EnrollmentClosed are kinds of it.
    """

    def __init__(self, database: Location) -> None:
        """Connect to a trial that has been opened: a SQLite file's path, or a database URL."""
        self._ledger = Ledger(database)
        self._keeper = Keeper(self._ledger)

    @classmethod
    def open(
        cls, protocol: ProtocolLike, database: Location, policy: str | None = None,
        *, who: str | None = None, why: str | None = None,
    ) -> Self:  # fmt: skip
        """Freeze a protocol and start its trial. `policy` may be left out if the protocol has only one."""
        frozen, secret = freeze(load(protocol, resample=False), policy), Secret()
        who, why = inputs.author(who), inputs.reason(why)
        with created(database, secret) as page:
            page.append(Kind.OPENING, frozen | {"format": FORMAT, "commitment": secret.commitment}, who, why)
            verify.opened(page.appended, secret)
        return cls(database)

    def allocate(
        self, patient: str, covariates: Mapping[str, object] | None = None,
        *, site: str | None = None, who: str | None = None, why: str | None = None,
    ) -> Patient:  # fmt: skip
        """Enroll a patient. The result's `assignment` is the arm or, if blinded, the randomization number.

        Covariates go by name, as numbers or as typed text; None or "" is unknown. The same patient with the
        same covariates gets the first answer again, marked `repeated`; with others, a Conflict.
        """
        patient, site = inputs.name("patient", patient), inputs.site(site)
        with self._keeper.changing(inputs.author(who), inputs.reason(why)) as change:
            allocated = actions.allocate(change, patient, {} if covariates is None else dict(covariates), site)
        if allocated is None:
            raise actions.closed(Phase.STOPPED)
        return allocated

    def check_covariates(self, covariates: Mapping[str, object]) -> inputs.Covariates:
        """The covariates as `allocate` would record them, for a confirmation step. Writes nothing."""
        return inputs.covariates(self.protocol, covariates)

    def outcome(
        self, patient: str, value: float | str,
        *, site: str | None = None, who: str | None = None, why: str | None = None,
    ) -> Patient:  # fmt: skip
        """Record a patient's outcome. If they already have another, that is a Conflict: use `correct`."""
        with self._keeper.changing(inputs.author(who), inputs.reason(why)) as change:
            record = actions.find(change.page, inputs.name("patient", patient), inputs.site(site))
            return actions.outcome(change, record, inputs.outcome(change.state.design.protocol, value))

    def lost(self, patient: str, *, site: str | None = None, who: str | None = None, why: str | None = None) -> Patient:
        """Declare that a patient's outcome will never be known. If it turns up after all, use `correct`."""
        with self._keeper.changing(inputs.author(who), inputs.reason(why)) as change:
            record = actions.find(change.page, inputs.name("patient", patient), inputs.site(site))
            return actions.outcome(change, record, None)

    def correct(
        self, patient: str, value: float | str | None,
        *, site: str | None = None, who: str | None = None, why: str | None = None,
    ) -> Patient:  # fmt: skip
        """Replace an outcome; None makes it lost. Both values are kept, and only later allocations change."""
        with self._keeper.changing(inputs.author(who), inputs.reason(why)) as change:
            record = actions.find(change.page, inputs.name("patient", patient), inputs.site(site))
            number = None if value is None else inputs.outcome(change.state.design.protocol, value)
            return actions.correct(change, record, number)

    def withdraw(
        self, patient: str, *, site: str | None = None, who: str | None = None, why: str | None = None
    ) -> Patient:
        """Record that a patient has left. Their record stays; an outcome that was still awaited is lost."""
        with self._keeper.changing(inputs.author(who), inputs.reason(why)) as change:
            return actions.withdraw(
                change, actions.find(change.page, inputs.name("patient", patient), inputs.site(site))
            )

    def import_outcomes(
        self, file: str | os.PathLike[str], *, site: str | None = None, who: str | None = None, why: str | None = None
    ) -> Imported:
        """Record the outcomes in a CSV file or workbook with the columns `patient` and the outcome: all or none."""
        data = read_data(Path(file), self.protocol, ["patient", "outcome"])
        with self._keeper.changing(inputs.author(who), inputs.reason(why)) as change:
            recorded, repeated = actions.outcomes(change, data, inputs.site(site))
        return Imported(recorded, repeated, len(data) - recorded - repeated, data.notes)

    def pause(self, *, why: str, who: str | None = None) -> None:
        """Refuse new patients until `resume`. Outcomes are still taken."""
        self._control(Kind.PAUSE, who, why)

    def resume(self, *, why: str, who: str | None = None) -> None:
        """End a pause."""
        self._control(Kind.RESUME, who, why)

    def stop(self, *, why: str, who: str | None = None) -> None:
        """End enrollment for good. Outcomes are still taken."""
        self._control(Kind.STOP, who, why)

    def _control(self, kind: Kind, who: str | None, why: str) -> None:
        with self._keeper.changing(inputs.author(who), inputs.reason(why, "a board's decision")) as change:
            actions.control(change, kind)

    def close_arm(self, arm: str, *, why: str, who: str | None = None) -> None:
        """Give no later patient this arm, for good."""
        with self._keeper.changing(inputs.author(who), inputs.reason(why, "a board's decision")) as change:
            actions.close_arm(change, arm)

    def amend(self, protocol: ProtocolLike, *, why: str, who: str | None = None) -> list[str]:
        """Run an amended protocol from now on, and return the keys that changed."""
        amended = load(protocol, resample=False)
        with self._keeper.changing(inputs.author(who), inputs.reason(why, "an amendment")) as change:
            return actions.amend(change, amended)

    def reveal(self, patient: str, *, why: str, site: str | None = None, who: str | None = None) -> Patient:
        """An emergency code break: the patient with their arm. It is logged, and marks them `code_broken`."""
        author, reason = inputs.author(who), inputs.reason(why, "a code break")
        with self._keeper.writing() as page:
            record = actions.find(page, inputs.name("patient", patient), inputs.site(site))
            record.add(page.append(Kind.UNBLINDING, {"what": "code break"}, author, reason, *record.key))
            return record.shown(self._keeper.design(page), page.time, reveal=True)

    def dispensing(
        self, patient: str | None = None, *, why: str, site: str | None = None, who: str | None = None
    ) -> list[Patient]:
        """For the pharmacy: one patient, a site's or all, with their arms. The log says whose arms were shown."""
        author, reason, site = inputs.author(who), inputs.reason(why, "seeing arms"), inputs.site(site)
        with self._keeper.writing() as page:
            if patient is None:
                found = list(records.records(page.of_patients(site)).values())
                through = found[-1].allocation.sequence if found else 0
                page.append(Kind.UNBLINDING, {"what": "dispensing", "site": site, "through": through}, author, reason)
            else:
                found = [actions.find(page, inputs.name("patient", patient), site)]
                page.append(Kind.UNBLINDING, {"what": "dispensing"}, author, reason, *found[0].key)
            design = self._keeper.design(page)
        return [record.shown(design, page.time, reveal=True) for record in found]

    def note(
        self, action: str, details: Mapping[str, Any] | None = None, *, who: str | None = None, why: str | None = None
    ) -> None:
        """Log something that does not bear on allocation, such as a sign-in. `details` must be plain JSON data."""
        body = {"action": inputs.name("action", action), "details": dict(details or {})}
        if len(json.dumps(body, allow_nan=False)) > _NOTE_BYTES:
            raise InputError(f"a note's details may take at most {_NOTE_BYTES:,} bytes")
        author, reason = inputs.author(who), inputs.reason(why)
        with self._keeper.writing() as page:
            page.append(Kind.NOTE, body, author, reason)

    @property
    def protocol(self) -> Protocol:
        """The protocol in force, with only the trial's own policy and no scenarios."""
        with self._ledger.reading() as page:
            return self._keeper.design(page).protocol

    @property
    def phase(self) -> Phase:
        """Whether patients can be enrolled. Unlike `status`, this reads no patient."""
        with self._ledger.reading() as page:
            return self._phase(page)

    def _phase(self, page: Page) -> Phase:
        last = page.last(Kind.ALLOCATION)
        enrolled = (last and last.sequence) or 0
        return records.phase_after(page.of_kinds(CONTROLS)).given(enrolled, self._keeper.design(page).planned)

    def status(self, *, site: str | None = None) -> Status:
        """The phase and the counts, of the whole trial or of one site. It tells nothing by arm."""
        with self._ledger.reading() as page:
            design, entries, phase = self._keeper.design(page), page.of_patients(inputs.site(site)), self._phase(page)
        patients = [record.shown(design, page.time) for record in records.records(entries).values()]
        return records.status(design, patients, phase, page.head.hash)

    def patient(self, patient: str, *, site: str | None = None) -> Patient:
        """One patient; without their arm if the trial is blinded."""
        with self._ledger.reading() as page:
            record = actions.find(page, inputs.name("patient", patient), inputs.site(site))
            return record.shown(self._keeper.design(page), page.time)

    def patients(self, *, site: str | None = None, overdue: bool = False) -> list[Patient]:
        """In order of enrollment: all, or one site's; or of those only the ones whose outcome is `overdue`."""
        with self._ledger.reading() as page:
            design, entries = self._keeper.design(page), page.of_patients(inputs.site(site))
        patients = (record.shown(design, page.time) for record in records.records(entries).values())
        return [patient for patient in patients if patient.overdue or not overdue]

    def export(
        self, out: Target = None, *, force: bool = False, unblind: bool = False, as_of: inputs.Moment | None = None,
        who: str | None = None, why: str | None = None,
    ) -> "pd.DataFrame":  # fmt: skip
        """One row a patient, also written to `out` (.csv or .xlsx) if that is given; only `force` replaces a file.

        A blinded trial shows randomization numbers in place of arms and probabilities, unless `unblind`.
        Here and below, unblinding a blinded trial needs `why`, and is logged before anything is shown.
        """
        return self._table("export", out, force, unblind, as_of, who, why)

    def log(
        self, out: Target = None, *, force: bool = False, unblind: bool = False, as_of: inputs.Moment | None = None,
        who: str | None = None, why: str | None = None,
    ) -> "pd.DataFrame":  # fmt: skip
        """The audit trail, one row an entry. A blinded trial leaves out what tells of arms, unless `unblind`."""
        return self._table("log", out, force, unblind, as_of, who, why)

    def _table(
        self, what: str, out: Target, force: bool, unblind: bool, as_of: inputs.Moment | None,
        who: str | None, why: str | None,
    ) -> "pd.DataFrame":  # fmt: skip
        from trialbandit.live import export

        if out is not None:
            export.check_file(Path(out), force, self._ledger.database.path)
        with self._viewing(what, unblind, as_of, who, why) as standing:
            make = export.patient_table if what == "export" else export.audit_trail
            table = make(standing, standing.design.blinded and not unblind)
        if out is not None:
            export.write(table, Path(out), standing.design.blinded and unblind)
        return table

    def analyze(
        self, *, as_of: inputs.Moment | None = None, repeats: int = 2000, seed: int = 1,
        who: str | None = None, why: str | None = None,
    ) -> "Analysis":  # fmt: skip
        """The protocol's planned analysis, and a re-randomization test with so many `repeats`. This unblinds."""
        from trialbandit.live.results import analysis_of

        with self._viewing("analysis", True, as_of, who, why) as standing:
            return analysis_of(standing, repeats, seed)

    def report(
        self, out: Target = None, *, closed: bool = False, as_of: inputs.Moment | None = None, repeats: int = 2000,
        who: str | None = None, why: str | None = None,
    ) -> Path:  # fmt: skip
        """Write open-report.pdf and .html, or closed-report.pdf and .html, in a folder. Returns the PDF's path.

        The open report pools the arms. The closed one is by arm, with the analysis, and unblinds.
        """
        from trialbandit.live.results import analysis_of
        from trialbandit.report.render import published
        from trialbandit.report.trial import trial_report

        folder = check_folder(Path("reports", Path(self.name).stem) if out is None else Path(out))
        stem = "closed-report" if closed else "open-report"
        with self._viewing("closed report", closed, as_of, who, why) as standing:
            analysis = analysis_of(standing, repeats, 1) if closed and standing.outcomes else None
            document = trial_report(standing, closed, analysis)
        try:
            with published(document, folder, stem):
                return folder / f"{stem}.pdf"
        finally:  # the HTML is written even where the PDF fails
            for file in (folder / f"{stem}.pdf", folder / f"{stem}.html"):
                if closed and standing.design.blinded and file.is_file():
                    file.chmod(0o600)

    def figures(
        self,
        *,
        closed: bool = False,
        as_of: inputs.Moment | None = None,
        who: str | None = None,
        why: str | None = None,
    ) -> "dict[str, Figure]":
        """The report's figures by name, each drawn only by `report.render.svg`. Empty ones are left out.

        Open: enrollment and outcomes. `closed` unblinds, and adds allocation, probabilities, assignments
        and eliminations.
        """
        from trialbandit.report.trial_figures import figures

        with self._viewing("figures", closed, as_of, who, why) as standing:
            return figures(standing, closed)

    @contextmanager
    def _viewing(
        self, what: str, by_arm: bool, as_of: inputs.Moment | None, who: str | None, why: str | None
    ) -> Iterator[Standing]:
        """If the view unblinds, that is logged at the block's end, and nothing leaves the block otherwise."""
        standing = Standing(self._ledger, as_of)
        logged = by_arm and standing.design.blinded
        author, reason = inputs.author(who), inputs.reason(why, "unblinding" if logged else "")
        yield standing
        if logged:
            with self._keeper.writing() as page:
                page.append(Kind.UNBLINDING, {"what": what, "as_of": stamp(standing.time)}, author, reason)

    def backup(self, file: str | os.PathLike[str]) -> str:
        """Copy a SQLite trial to a new file, check the copy's hashes, and return its head."""
        self._ledger.copy_to(Path(file))
        with Trial(Path(file)) as copy:
            return copy._ledger.until(None)[0][-1].hash

    def verify(self, head: str | None = None) -> Verified:
        """Check every hash, and recompute every allocation. Raises LedgerError at the first entry that differs.

        Args:
            head: The `head` of an earlier `status` or `verify`. The ledger must still hold that entry.
        """
        if head is not None and not re.fullmatch("[0-9a-f]{64}", head := head.strip().lower()):
            raise InputError("the head must be a hash of 64 hexadecimal digits, as `status` and `verify` print it")
        return verify.verify(self._ledger, head)

    @property
    def name(self) -> str:
        """The database's path, or its URL without the password."""
        return self._ledger.database.name

    @property
    def engine(self) -> "sqlalchemy.Engine":
        """The database, for tables that are kept beside the ledger."""
        return self._ledger.database.engine

    def upgrade(self) -> None:
        """Add the tables of any revision that is newer than the database. No entry is touched."""
        with self._ledger.database.changing_schema() as connection:
            self._ledger.database.migrate(connection)

    def close(self) -> None:
        """Close the connections to the database. The trial itself goes on."""
        self.engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Trial({self.name!r})"
