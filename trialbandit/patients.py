"""Patients as rules see them: covariates encoded from the protocol alone, never from data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from trialbandit.arrays import Array, Floats, Ints
from trialbandit.batch import Batched
from trialbandit.covariates import Continuous, Factor

Columns = Mapping[str, Floats]
"""Covariates by name, in their own units; a factor holds level codes. NaN is unknown."""

UNKNOWN = "unknown"
_BELOW_ONE = 1 - 2.0**-40


class Patients(Batched):
    """Encoded covariates. The last axis is the covariate; the others are [trial] or [trial, point].

    A log of patients has the axes [patient, trial], and only then does `take` apply.
    """

    per_patient = ("unit", "standard", "levels")

    def __init__(self, unit: Floats, standard: Floats, levels: Ints) -> None:
        self.unit = unit
        """Continuous covariates through their declared distribution functions, on [0, 1)."""
        self.standard = standard
        """The same covariates, less their declared mean, over their declared SD."""
        self.levels = levels
        """The level codes of the factors."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.unit.shape[:-1]

    def map(self, change: Callable[[Array], Array]) -> "Patients":
        """The same change to each of the three arrays."""
        return Patients(change(self.unit), change(self.standard), change(self.levels))

    def __getitem__(self, index: Any) -> "Patients":
        return Patients(self.unit[index], self.standard[index], self.levels[index])

    def __setitem__(self, index: Any, other: "Patients") -> None:
        self.unit[index], self.standard[index], self.levels[index] = other.unit, other.standard, other.levels


@dataclass(frozen=True)
class Levels:
    """One column of `Patients.levels`."""

    covariate: str
    names: tuple[str, ...]
    shares: tuple[float, ...]


class Encoding:
    """The layout of `Patients` for some covariates.

    An unknown factor gets the extra level "unknown". An unknown number is set to its median, and
    an extra factor marks it, so that such patients form a group of their own in every model.
    """

    def __init__(self, covariates: Mapping[str, Continuous | Factor]) -> None:
        self.covariates = dict(covariates)
        self.continuous = {name: c for name, c in covariates.items() if isinstance(c, Continuous)}
        self.factors: list[Levels] = []
        for name, covariate in covariates.items():
            known = covariate.levels if isinstance(covariate, Factor) else {"known": 1.0}
            names, shares = tuple(known), tuple(known.values())
            if covariate.missing == "allow":
                rate = covariate.missing_rate or 0.0
                names, shares = (*names, UNKNOWN), (*(share * (1 - rate) for share in shares), rate)
            if isinstance(covariate, Factor) or covariate.missing == "allow":
                self.factors.append(Levels(name, names, shares))

    def empty(self, *shape: int) -> Patients:
        numbers, factors = (*shape, len(self.continuous)), (*shape, len(self.factors))
        return Patients(np.zeros(numbers), np.zeros(numbers), np.zeros(factors, dtype=np.int64))

    def encode(self, columns: Columns, shape: tuple[int, ...]) -> Patients:
        """Encode values that are known to lie in their declared ranges."""
        x = self.empty(*shape)
        self.fill(x, columns)
        return x

    def fill(self, x: Patients, columns: Columns) -> None:
        """Encode into `x`."""
        for j, (name, covariate) in enumerate(self.continuous.items()):
            values = columns[name]
            if covariate.missing == "allow":
                values = np.where(np.isnan(values), covariate.quantile(np.array(0.5)), values)
            mean, sd = covariate.moments
            np.clip(covariate.cdf(values), 0, _BELOW_ONE, out=x.unit[..., j])
            np.divide(values - mean, sd, out=x.standard[..., j])
        for j, factor in enumerate(self.factors):
            values = columns[factor.covariate]
            codes = 0 if factor.covariate in self.continuous else values
            x.levels[..., j] = np.where(np.isnan(values), len(factor.names) - 1, codes)

    def only(self, names: Sequence[str] | None) -> "Encoding":
        """The encoding of some of the covariates, in the protocol's order; None means all."""
        if names is None or set(names) >= set(self.covariates):
            return self
        return Encoding({name: c for name, c in self.covariates.items() if name in names})

    def columns_in(self, full: "Encoding") -> tuple[Ints, Ints]:
        """Where this encoding's continuous covariates and factors sit in a larger one."""
        numbers = [j for j, name in enumerate(full.continuous) if name in self.covariates]
        factors = [j for j, factor in enumerate(full.factors) if factor.covariate in self.covariates]
        return np.array(numbers, dtype=np.int64), np.array(factors, dtype=np.int64)

    def cuts(self, name: str) -> Floats | None:
        """A continuous covariate's clinical thresholds on the [0, 1) scale, if it declares any."""
        covariate = self.continuous[name]
        return None if covariate.cuts is None else covariate.cdf(np.array(covariate.cuts))

    @cached_property
    def _indicators(self) -> tuple[Ints, Ints, Floats]:
        """For each indicator: its factor, its level and that level's share. Two levels need only one."""
        rows = [
            (j, level, share)
            for j, factor in enumerate(self.factors)
            for level, share in enumerate(factor.shares)
            if level > 0 or len(factor.shares) > 2
        ]
        factor, level, share = np.array(rows).reshape(-1, 3).T
        return factor.astype(np.int64), level.astype(np.int64), share

    @property
    def feature_covariates(self) -> list[str]:
        """The covariate behind each column of `features`."""
        return [*self.continuous, *(self.factors[j].covariate for j in self._indicators[0])]

    def features(self, x: Patients) -> Floats:
        """What a linear model sees: standardized numbers, then centered indicators. No intercept."""
        if not self.factors:
            return np.ascontiguousarray(x.standard)
        factor, level, share = self._indicators
        result = np.empty((*x.shape, len(self.continuous) + len(factor)))
        result[..., : len(self.continuous)] = x.standard
        result[..., len(self.continuous) :] = (x.levels[..., factor] == level) - share
        return result
