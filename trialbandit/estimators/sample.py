"""Each arm's outcomes with their places in covariate space, kept so that neighbors are quick to find."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from trialbandit.arrays import Array, Floats, Ints
from trialbandit.compiled import cpu, kernel
from trialbandit.context import Context, Outcomes
from trialbandit.estimators.base import Learner, Workspace
from trialbandit.formula import Formula
from trialbandit.patients import Patients

BLOCK = 8
"""Cells are whole blocks long, so that loops over them are vectorized with nothing left over."""
VACANT = 1e15
"""The first coordinate of a slot that holds no point: too far away to get any weight."""
WITHIN_STRATUM = 0.999
"""The widest search that needs no other level of a factor."""

_MOST_STRATA = 32
_AHEAD = 4  # outcomes whose slots are on their way from memory
_FETCHED = 24  # blocks of a window that are called for ahead; the processor foresees the rest
_ROWS = 8  # read side by side, they come from memory half as fast again as one by one


class Space(NamedTuple):
    """The coordinates that a smoother works in, and their division into cells.

    A place is its numbers, then its level codes, then (if there are several) its stratum. Any two levels
    of a factor are 1 apart. A cell is one slice of the first number within one stratum.
    """

    numbers: int
    """At least 1: a constant stands in if there are only factors."""
    mixed: int
    """The leading coordinates that vary within a stratum. The factors after them define the strata."""
    coordinates: int
    strata: int
    slices: int
    origin: float
    density: float
    """Slices for each unit of the first number, from `origin` on. The outer two have no end."""


class Sample(Learner, ABC):
    """Points are grouped into cells, so a window is one run of memory. Cells have room to spare."""

    per_trial: ClassVar[tuple[str, ...]] = ("data", "starts", "filled")

    def __init__(self, workspace: Workspace, space: Space, dimensions: list[int]) -> None:
        self.space = space
        self.dimensions = dimensions
        """For each arm, the number of continuous dimensions: `d` in a schedule."""
        self.moments = workspace.moments
        cells, patients = space.strata * space.slices, workspace.context.patients
        slots = BLOCK * (cells + math.ceil(patients * 9 / 8 / BLOCK))  # a full cell grows by an eighth
        self.data = np.zeros((*workspace.shape, 1 + space.coordinates, slots))
        """[trial, arm, row, slot]: the rewards, then a row a coordinate."""
        self.starts = np.zeros((*workspace.shape, cells + 1), dtype=np.uint32)
        """Where each cell begins, and where the last ends."""
        self.filled = np.zeros((*workspace.shape, cells), dtype=np.uint32)
        """The number of points in each cell."""

    def reach(self, formula: Formula, context: Context) -> Floats:
        """A bandwidth's schedule, or the like: [enrolled, arm]. Never so wide as to take in vacant slots."""
        return np.stack([context.schedule(formula, d) for d in self.dimensions], axis=1).clip(1e-9, 1e9)

    def cuts(self) -> dict[int, Floats]:
        """The clinical thresholds of the coordinates that have any."""
        return {}

    @abstractmethod
    def locate(self, points: Patients) -> Floats:
        """Places: [trial, point, arm, coordinate]. The arm axis has length 1 if all arms agree."""


class PlainSample(Sample):
    """The sample on the covariates themselves. Unless `divided`, it is one cell, with no spare slots in between."""

    def __init__(self, workspace: Workspace, divided: bool = True) -> None:
        self.encoding = encoding = workspace.context.encoding
        numbers = max(len(encoding.continuous), 1)
        self.strides = np.zeros((len(encoding.factors), 1), dtype=np.int64)
        strata, mixed = 1, len(encoding.factors)
        while divided and mixed and strata * len(encoding.factors[mixed - 1].names) <= _MOST_STRATA:
            mixed -= 1
            self.strides[mixed] = strata
            strata *= len(encoding.factors[mixed].names)
        slices = slice_count(workspace.context, len(encoding.continuous), strata) if divided else 1
        space = Space(numbers, numbers + mixed, numbers + len(encoding.factors), strata, slices, 0.0, float(slices))
        super().__init__(workspace, space, [len(encoding.continuous)] * workspace.shape[1])

    def cuts(self) -> dict[int, Floats]:
        declared = enumerate(self.encoding.cuts(name) for name in self.encoding.continuous)
        return {j: cuts for j, cuts in declared if cuts is not None}

    def places(self, x: Patients) -> Floats:
        if not self.encoding.factors:
            return np.ascontiguousarray(x.unit)
        numbers = x.unit if self.encoding.continuous else np.zeros((*x.shape, 1))
        return np.concatenate((numbers, x.levels, x.levels @ self.strides), axis=-1)

    def locate(self, points: Patients) -> Floats:
        return self.places(points)[:, :, None]

    def observe(self, outcomes: Outcomes) -> None:
        state = self.data, self.starts, self.filled, self.space
        _insert_all(*state, outcomes.trial, outcomes.arm, self.places(outcomes.x), outcomes.reward)


def slice_count(context: Context, dimensions: int, strata: int = 1) -> int:
    """Fine slices pay in one dimension. In more, a window covers most of the first anyway."""
    return max(1, round(0.5 * math.sqrt(context.patients / strata) / dimensions**1.5)) if dimensions else 1


@kernel
def cell_of(space: Space, place: Floats, first: float) -> int:
    """The cell in the stratum of `place` where the first number is `first`."""
    stratum = int(place[space.coordinates]) if space.strata > 1 else 0
    return stratum * space.slices + int(min(max((first - space.origin) * space.density, 0.0), space.slices - 1.0))


@kernel
def make_room(data: Floats, starts: Array, cell: int, points: int) -> None:
    """Add vacant slots to the end of one arm's cell, for at least so many points."""
    extra = np.uint64((points + BLOCK - 1) // BLOCK * BLOCK)
    first, end = np.uint64(starts[cell + 1]), np.uint64(starts[-1])
    for row in range(len(data)):
        values = data[row]
        for block in range(np.int64(end) - BLOCK, np.int64(first) - 1, -BLOCK):
            for i in range(np.uint64(BLOCK)):
                values[np.uint64(block) + i + extra] = values[np.uint64(block) + i]
        for i in range(extra):
            values[first + i] = VACANT if row == 1 else 0.0
    for later in range(cell + 1, len(starts)):
        starts[np.uint64(later)] += extra


@kernel
def insert(data: Floats, starts: Array, filled: Array, space: Space, place: Floats, reward: float) -> None:
    """Add a point to one arm."""
    cell = cell_of(space, place, place[0])
    slot = starts[cell] + filled[cell]
    if slot == starts[cell + 1]:
        make_room(data, starts, cell, 1 + filled[cell] // 64 * BLOCK)
    filled[cell] += 1
    data[0, slot] = reward
    for j in range(space.coordinates):
        data[j + 1, slot] = place[j]


@kernel
def _insert_all(
    data: Floats, starts: Array, filled: Array, space: Space, trial: Ints, arm: Ints, place: Floats, reward: Floats
) -> None:
    for i in range(len(trial)):
        soon = min(i + _AHEAD, len(trial) - 1)
        t, k, cell = trial[soon], arm[soon], cell_of(space, place[soon], place[soon, 0])
        for row in range(min(data.shape[2], _ROWS)):
            cpu.prefetch(data[t, k, row], starts[t, k, cell] + filled[t, k, cell])
        t, k = trial[i], arm[i]
        insert(data[t, k], starts[t, k], filled[t, k], space, place[i], reward[i])


@kernel
def fetch_next(data: Floats, starts: Array, space: Space, places: Floats, t: int, k: int, radius: float) -> None:
    """Call for the data around the next trial's first place, since a batch's do not stay in the cache."""
    cpu.short_loops()
    t = min(t + 1, len(data) - 1)
    place, rows = places[t, 0, min(k, places.shape[2] - 1)], min(data.shape[2], _ROWS)
    first = np.int64(starts[t, k, cell_of(space, place, place[0] - radius)])
    end = np.int64(starts[t, k, cell_of(space, place, place[0] + radius) + 1])
    for row in range(rows):
        for at in range(0, BLOCK * (_FETCHED // rows), BLOCK):
            cpu.prefetch(data[t, k, row], min(first + at, end))


@kernel(sums=True)
def neighborhood(
    data: Floats, starts: Array, space: Space, place: Floats, radius: float, squares: Floats
) -> tuple[int, int]:
    """The start and length of a run of one arm's slots that holds every point within `radius` of `place`.

    `squares` gets the squared distance of each slot in the run.
    """
    first, end, used = np.int64(0), np.int64(starts[-1]), space.coordinates
    if radius < 1 or space.strata == 1:
        first = np.int64(starts[cell_of(space, place, place[0] - radius)])
        end, used = np.int64(starts[cell_of(space, place, place[0] + radius) + 1]), space.mixed
    size = end - first
    values, center = data[1, first:], place[0]
    for i in range(size):
        squares[i] = (values[i] - center) * (values[i] - center)
    j = 1
    while j < used:
        factors, stop = j >= space.numbers, used if j >= space.numbers else space.numbers
        if j + _ROWS > stop:
            values, center = data[j + 1, first:], place[j]
            for i in range(size):
                squares[i] += _square(values[i], center, factors)
            j += 1
            continue
        _add_squares(data[j + 1 :], int(first), place[j:], factors, squares[:size])
        j += _ROWS
        near = 0
        for i in range(size):
            near += squares[i] <= radius * radius
        if near == 0:  # among many covariates, the first few usually rule everyone out
            return int(first), 0
    return int(first), int(size)


@kernel
def _square(value: float, center: float, factor: bool) -> float:
    return (1.0 if value != center else 0.0) if factor else (value - center) * (value - center)


@kernel(sums=True)
def _add_squares(rows: Floats, first: int, place: Floats, factors: bool, squares: Floats) -> None:
    centers = place[0], place[1], place[2], place[3], place[4], place[5], place[6], place[7]
    for i in range(len(squares)):
        total = squares[i]
        for j in range(_ROWS):
            total += _square(rows[j, np.uint64(first + i)], centers[j], factors)
        squares[i] = total
