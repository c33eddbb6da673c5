"""A sample on each arm's own indices of the covariates, refitted as the arm grows (Qian 2014, section 3.3)."""

import math

import numpy as np

from trialbandit.arrays import Array, Floats, Ints
from trialbandit.compiled import kernel
from trialbandit.context import Outcomes
from trialbandit.estimators.base import Workspace
from trialbandit.estimators.sample import Sample, Space, cell_of, insert, make_room, slice_count
from trialbandit.estimators.sir import MOST_SELECTED, fit_directions
from trialbandit.linalg import dot
from trialbandit.patients import Patients

FIRST_FIT = 6
"""Until an arm has this many outcomes, its indices are constant."""
GROWTH = 1.05
_RANGE = 2.5  # standard deviations of the first index that the cells cover, on each side


class ReducedSample(Sample):
    """Between fits, new points are placed with the indices as they stand.

    An arm whose indices are all constant holds no points, so that every smoother leaves its mean.
    """

    per_trial = ("features", "rewards", "ranked", "sizes", "fitted", "refit_at", "directions", "offsets", "selected")

    def __init__(self, workspace: Workspace, dimensions: list[int], sparse: bool) -> None:
        context, most = workspace.context, max(dimensions)
        slices = slice_count(context, most)
        super().__init__(workspace, Space(most, most, most, 1, slices, -_RANGE, slices / (2 * _RANGE)), dimensions)
        self.encoding, self.sparse = context.encoding, sparse
        self._wanted = np.array(dimensions)
        names = {name: position for position, name in enumerate(self.encoding.covariates)}
        self._covariate = np.array([*(names[name] for name in self.encoding.feature_covariates), -1])
        trials, columns = workspace.shape[0], len(self._covariate) - 1
        self.features = np.zeros((trials, context.patients, columns))
        """Of all arms' patients, in the order of their outcomes."""
        self.rewards = np.zeros((trials, context.patients))
        self.ranked = np.zeros((*workspace.shape, context.patients), dtype=np.uint32)
        """Each arm's rows of `features`; those of the last fit in order of reward, and then the later ones."""
        self.sizes = np.zeros(workspace.shape, dtype=np.int64)
        self.fitted = np.zeros(workspace.shape, dtype=np.int64)
        self.refit_at = np.full(workspace.shape, FIRST_FIT)
        self.directions = np.zeros((*workspace.shape, most, columns))
        self.offsets = np.zeros((*workspace.shape, most))
        """An index is direction @ features - offset."""
        self.selected = np.full((*workspace.shape, min(columns, MOST_SELECTED) if sparse else columns), -1)
        """The columns of `features` that the indices use, then -1."""

    def locate(self, points: Patients) -> Floats:
        places = np.empty((*points.shape, *self.offsets.shape[1:]))
        _locate(self.directions, self.offsets, self.encoding.features(points), places)
        return places

    def observe(self, outcomes: Outcomes) -> None:
        log = self.features, self.rewards, self.ranked, self.sizes
        state = self.data, self.starts, self.filled, self.space, self.directions, self.offsets, *log
        x = self.encoding.features(outcomes.x)
        places = np.empty((self.rewards.shape[1], self.space.coordinates))
        _record(*state, outcomes.trial, outcomes.arm, x, outcomes.reward, places[0])
        due = np.array(np.nonzero(self.sizes >= self.refit_at))
        if due.size:
            self.refit_at[due[0], due[1]] = np.ceil(GROWTH * self.sizes[due[0], due[1]])
            _rank(self.rewards, self.ranked, self.sizes, self.fitted, due, np.empty_like(self.ranked[0, 0]))
            fit_directions(*log, due, self._wanted, self.sparse, self.selected, self.directions)
            _rebuild(*state, due, places)

    def diagnostics(self) -> dict[str, Array]:
        """`kept` [trial, arm, slot]: positions among the policy's covariates, then -1. A factor may repeat."""
        return {"kept": self._covariate[self.selected]} if self.sparse else {}


@kernel
def _index(direction: Floats, offset: float, x: Floats) -> float:
    """Bounded, so that the wildest outlier is still nearer than a vacant slot."""
    return min(max(dot(direction, x) - offset, -1e6), 1e6)


@kernel
def _locate(directions: Floats, offsets: Floats, x: Floats, out: Floats) -> None:
    for t in range(out.shape[0]):
        for p in range(out.shape[1]):
            for k in range(out.shape[2]):
                for j in range(out.shape[3]):
                    out[t, p, k, j] = _index(directions[t, k, j], offsets[t, k, j], x[t, p])


@kernel
def _record(
    data: Floats, starts: Array, filled: Array, space: Space, directions: Floats, offsets: Floats,
    features: Floats, rewards: Floats, ranked: Array, sizes: Ints,
    trial: Ints, arm: Ints, x: Floats, reward: Floats, place: Floats,
) -> None:  # fmt: skip
    for i in range(len(trial)):
        t, k, row = trial[i], arm[i], 0
        for size in sizes[t]:
            row += size
        rewards[t, row] = reward[i]
        for j in range(x.shape[1]):
            features[t, row, j] = x[i, j]
        ranked[t, k, sizes[t, k]] = row
        sizes[t, k] += 1
        if starts[t, k, -1] > 0:
            for j in range(len(place)):
                place[j] = _index(directions[t, k, j], offsets[t, k, j], x[i])
            insert(data[t, k], starts[t, k], filled[t, k], space, place, reward[i])


@kernel
def _rank(rewards: Floats, ranked: Array, sizes: Ints, fitted: Ints, due: Ints, new: Array) -> None:
    """Sort the rows that came since the last fit, and merge them in. Equal rewards stay in order of arrival."""
    for fit in range(due.shape[1]):
        t, k = due[0, fit], due[1, fit]
        rows, reward, old, count = ranked[t, k], rewards[t], fitted[t, k], sizes[t, k] - fitted[t, k]
        for i in range(count):
            row, at = rows[old + i], i
            while at > 0 and reward[new[at - 1]] > reward[row]:
                new[at] = new[at - 1]
                at -= 1
            new[at] = row
        for i in range(count - 1, -1, -1):
            while old > 0 and reward[rows[old - 1]] > reward[new[i]]:
                rows[old + i] = rows[old - 1]
                old -= 1
            rows[old + i] = new[i]
        fitted[t, k] = sizes[t, k]


@kernel
def _standardize(features: Floats, rows: Array, directions: Floats, offsets: Floats, places: Floats) -> None:
    """Give each index mean 0 and SD 1 among the arm's patients, and fill in their places."""
    for j in range(len(directions)):
        total = squares = 0.0
        for i in range(len(rows)):
            places[i, j] = dot(directions[j], features[rows[i]])
            total += places[i, j]
        mean = total / len(rows)
        for i in range(len(rows)):
            squares += (places[i, j] - mean) ** 2
        scale = math.sqrt(len(rows) / squares) if squares > 1e-18 else 0.0
        for column in range(directions.shape[1]):
            directions[j, column] *= scale
        offsets[j] = mean * scale
        for i in range(len(rows)):
            places[i, j] = places[i, j] * scale - offsets[j]


@kernel
def _rebuild(
    data: Floats, starts: Array, filled: Array, space: Space, directions: Floats, offsets: Floats,
    features: Floats, rewards: Floats, ranked: Array, sizes: Ints, due: Ints, places: Floats,
) -> None:  # fmt: skip
    """Place all of an arm's points anew."""
    for fit in range(due.shape[1]):
        t, k = due[0, fit], due[1, fit]
        rows, at, held = ranked[t, k, : sizes[t, k]], starts[t, k], filled[t, k]
        _standardize(features[t], rows, directions[t, k], offsets[t, k], places)
        for cell in range(len(held)):
            at[cell + 1] = held[cell] = 0
        spread = 0.0
        for direction in directions[t, k]:
            spread += dot(direction, direction)
        if spread == 0:
            continue
        for i in range(len(rows)):
            held[cell_of(space, places[i], places[i, 0])] += 1
        for cell in range(len(held)):
            make_room(data[t, k], at, cell, int(np.int64(held[cell])))
            held[cell] = 0
        for i in range(len(rows)):
            cell = cell_of(space, places[i], places[i, 0])
            slot = at[cell] + held[cell]
            held[cell] += 1
            data[t, k, 0, slot] = rewards[t, rows[i]]
            for j in range(places.shape[1]):
                data[t, k, j + 1, slot] = places[i, j]
