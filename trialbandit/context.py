"""What rules and estimators are told about the trial, and about each outcome."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from trialbandit.arrays import Bools, Floats, Ints
from trialbandit.compiled import kernel
from trialbandit.errors import Problem
from trialbandit.formula import Formula
from trialbandit.outcomes import OutcomeType
from trialbandit.patients import Encoding, Patients
from trialbandit.wording import suggestion


@dataclass(frozen=True)
class Context:
    """The facts that a policy is built from. It holds nothing of any scenario."""

    arms: tuple[str, ...]
    control: int | None
    patients: int
    """The most that will be enrolled: N."""
    outcome: OutcomeType
    higher_is_better: bool
    """Rewards are already turned so that higher is better; this is for settings given in outcomes."""
    encoding: Encoding
    """The covariates that the policy may use."""

    @property
    def dimensions(self) -> int:
        return len(self.encoding.continuous)

    def schedule(self, formula: Formula, dimensions: int | None = None) -> Floats:
        """A policy's formula, indexed by the number of patients enrolled so far (0 to N).

        The first patient has no data to use, and gets the second's value: 1 / log2(1) is no trouble.
        """
        n = np.clip(np.arange(1.0, self.patients + 2), 2, max(2, self.patients))
        d = self.dimensions if dimensions is None else dimensions
        return np.full(n.shape, formula({"n": n, "N": float(self.patients), "d": float(d)}))

    def schedule_problems(
        self, key: str, formula: Formula, *, zero: bool = False, dimensions: int | None = None
    ) -> Iterator[Problem]:
        """A schedule must be finite and positive, or `zero`, for every patient."""
        faults = list(formula.faults(dict.fromkeys(("n", "N", "d"))))
        if not faults:
            values = self.schedule(formula, dimensions)[1:]
            bad = np.flatnonzero(~(np.isfinite(values) & ((values >= 0) if zero else (values > 0))))
            if len(bad):
                where = f" at n = {bad[0] + 2}" if formula.names else ""
                need = "at least 0" if zero else "more than 0"
                faults.append(f"is {values[bad[0]]:g}{where}; it must be finite and {need}")
        return (Problem(fault, (key,)) for fault in faults)

    def arm_problems(self, key: str, table: Mapping[str, object], *, whole: bool = True) -> Iterator[Problem]:
        """A table by arm must name only arms and, if `whole`, all of them."""
        return arm_problems(self.arms, key, table, whole=whole)


def arm_problems(
    arms: tuple[str, ...], key: str, table: Mapping[str, object], *, whole: bool = True
) -> Iterator[Problem]:
    for name in table:
        if name not in arms:
            yield Problem(f"is not an arm; {suggestion(name, arms)}", (key, name))
    for arm in arms:
        if whole and arm not in table:
            yield Problem(f"has no value for the arm {arm!r}", (key,))


@dataclass(slots=True)
class Outcomes:
    """Outcomes that have just arrived. A trial may have none, one or many, in order of arrival."""

    trial: Ints
    patient: Ints
    arm: Ints
    reward: Floats
    """Higher is better. For a binary outcome, 1 is the good result and 0 the bad."""
    log: Patients
    """The covariates of the patients so far: [patient, trial]. Later rows must not be read."""

    _x: Patients | None = field(default=None, init=False)

    def __len__(self) -> int:
        return len(self.trial)

    def only(self, kept: Bools) -> "Outcomes":
        return Outcomes(self.trial[kept], self.patient[kept], self.arm[kept], self.reward[kept], self.log)

    @property
    def x(self) -> Patients:
        """These patients' covariates: [outcome]."""
        if self._x is None:
            log, size = self.log, len(self.trial)
            self._x = x = log.map(lambda part: np.empty((size, part.shape[2]), part.dtype))
            _gather(log.unit, log.standard, log.levels, self.patient, self.trial, x.unit, x.standard, x.levels)
        return self._x


@kernel
def _gather(
    unit: Floats, standard: Floats, levels: Ints, patient: Ints, trial: Ints,
    to_unit: Floats, to_standard: Floats, to_levels: Ints,
) -> None:  # fmt: skip
    for i in range(len(trial)):
        n, t = patient[i], trial[i]
        for j in range(unit.shape[2]):
            to_unit[i, j], to_standard[i, j] = unit[n, t, j], standard[n, t, j]
        for j in range(levels.shape[2]):
            to_levels[i, j] = levels[n, t, j]
