"""The columns that an analysis makes of the covariates."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from trialbandit.arrays import Array, Floats, Ints
from trialbandit.compiled import kernel
from trialbandit.patients import Encoding
from trialbandit.policies.regions import Axis

_CURVED = 12  # with more continuous covariates than this, curves cost more than they find

Indicator = tuple[int, float, float]
"""Its covariate's place in `Patients`, the threshold or level that it marks, and the mean that is taken off."""


class Columns(NamedTuple):
    """An intercept, the numbers, the indicators of thresholds, and those of levels."""

    size: int
    numbers: Array
    """Their places in `Patients`."""
    degree: int
    """Of the polynomials of their ranks: 1 or 3. With 0, the numbers enter as they are."""
    steps: int
    """The first so many indicators are of thresholds."""
    places: Array
    marks: Floats
    means: Floats


def _columns(numbers: list[int], degree: int, steps: list[Indicator], levels: list[Indicator]) -> Columns:
    places, marks, means = np.array(steps + levels, dtype=np.float64).reshape(-1, 3).T.copy()
    size = 1 + len(numbers) * max(degree, 1) + len(places)
    # Unsigned places spare each look-up the test for a negative index.
    return Columns(size, np.array(numbers, np.uint32), degree, len(steps), places.astype(np.uint32), marks, means)


def regression_columns(encoding: Encoding, names: Collection[str], strata: Iterable[Axis]) -> Columns:
    """An intercept, numbers as they are, and indicators: of levels, and of the bins in which numbers are balanced."""
    numbers = list(encoding.continuous)
    steps = [(numbers.index(axis.covariate), edge, 1 - edge) for axis in strata for edge in axis.edges or ()]
    levels = [indicator for factor in _factors(encoding, names) for indicator in factor[1:]]
    return _columns([j for j, name in enumerate(numbers) if name in names], 0, steps, levels)


def model_columns(encoding: Encoding, names: Collection[str]) -> tuple[Columns, Floats]:
    """Nearly orthogonal columns, and the prior variance of each that gives every covariate an equal say, 1 in all.

    Numbers enter through Legendre polynomials of their ranks, which are bounded whatever their distribution.
    """
    numbers = [j for j, name in enumerate(encoding.continuous) if name in names]
    by_degree = (0.6, 0.25, 0.15) if len(numbers) <= _CURVED else (1.0,)
    levels: list[Indicator] = []
    variances = [0.0, *(share for share in by_degree for _ in numbers)]
    for factor in _factors(encoding, names):
        levels += factor if len(factor) > 2 else factor[1:]
        variances += [1.0] * len(factor) if len(factor) > 2 else [2.0] * (len(factor) - 1)
    return _columns(numbers, len(by_degree), [], levels), np.array(variances) / max(len(names), 1)


def _factors(encoding: Encoding, names: Collection[str]) -> Iterator[list[Indicator]]:
    for j, factor in enumerate(encoding.factors):
        if factor.covariate in names:
            yield [(j, level, share) for level, share in enumerate(factor.shares)]


@kernel(inline=True)
def fill(columns: Columns, unit: Floats, standard: Floats, levels: Ints, out: Floats) -> None:
    """One patient's columns."""
    numbers, places, marks, means = columns.numbers, columns.places, columns.marks, columns.means
    out[0] = 1.0
    lines, indicators = out[1:], out[columns.size - len(places) :]
    for c in range(len(numbers)):
        lines[c] = 3**0.5 * (2 * unit[numbers[c]] - 1) if columns.degree else standard[numbers[c]]
    if columns.degree == 3:
        for c in range(len(numbers)):
            centered = 2 * unit[numbers[c]] - 1
            lines[len(numbers) + c] = 5**0.5 * (1.5 * centered**2 - 0.5)
            lines[2 * len(numbers) + c] = 7**0.5 * centered * (2.5 * centered**2 - 1.5)
    for c in range(len(places)):
        marked = unit[places[c]] >= marks[c] if c < columns.steps else levels[places[c]] == marks[c]
        indicators[c] = marked - means[c]
