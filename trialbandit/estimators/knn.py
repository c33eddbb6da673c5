"""The mean reward of the arm's k nearest patients."""

import math
from typing import Any, ClassVar

import numpy as np

from trialbandit.arrays import Array, Floats, Ints
from trialbandit.compiled import kernel
from trialbandit.estimators.base import Workspace
from trialbandit.estimators.sample import WITHIN_STRATUM, Sample, Space, cell_of, fetch_next, neighborhood
from trialbandit.estimators.smoother import SKIP, Smoother, SmootherSettings
from trialbandit.formula import Formula
from trialbandit.settings import FormulaField

_EVERYWHERE = 1e12  # a radius that holds every point, and no vacant slot
_OCTAVE = 2**23  # doubling a distance's square adds this to its key


class NeighborsSettings(SmootherSettings):
    """Nearest neighbors. Patients who tie for the last place share it."""

    reach_key: ClassVar[str] = "k"
    reach_is_length: ClassVar[bool] = False
    method: str = "knn"
    k: FormulaField = Formula("sqrt(n)")
    """The number of neighbors: rounded down, at least 1, and at most the arm's number of outcomes."""

    def describe_smoother(self) -> str:
        return f"nearest neighbors (k = {self.k})"

    def reaches_neighbors(self) -> bool:
        return True

    def smoother(self, sample: Sample, workspace: Workspace) -> Smoother:
        return Neighbors(sample, workspace.context, self.k)


class Neighbors(Smoother):
    def smooth(self, *query: Any) -> None:
        rounded = np.empty(self.sample.data.shape[3], dtype=np.float32)
        _predict(self.sample.moments.count, self.scratch(), rounded, rounded.view(np.uint32), *query)


@kernel
def _predict(
    count: Floats, squares: Floats, rounded: Array, keys: Array,
    data: Floats, starts: Array, space: Space, places: Floats, neighbors: Floats, enrolled: Ints, out: Floats,
) -> None:  # fmt: skip
    """`keys` are the bits of `rounded`, which sort as the distances do. Those that agree to 7 digits tie."""
    power = 1 / space.numbers
    for t in range(out.shape[0]):
        if enrolled[t] == SKIP:
            continue
        for k in range(out.shape[2]):
            if max(neighbors[enrolled[t], k], 1.0) >= count[t, k] or starts[t, k, -1] == 0:
                continue
            wanted = max(int(neighbors[enrolled[t], k]), 1)
            for p in range(out.shape[1]):
                place = places[t, p, min(k, places.shape[2] - 1)]
                radius = _first_radius(starts[t, k], space, place, wanted)
                if p == 0:
                    fetch_next(data, starts, space, places, t, k, radius)
                while True:
                    first, size = neighborhood(data[t, k], starts[t, k], space, place, radius, squares)
                    rounded[0] = radius * radius * (1 - 1e-6)
                    limit = int(np.int64(keys[0]))
                    for i in range(size):
                        rounded[i] = squares[i]
                    inside, farthest, _ = _split(keys[:size], limit)
                    if inside >= wanted:
                        break
                    radius = min(2 * radius, WITHIN_STRATUM) if radius < WITHIN_STRATUM else _EVERYWHERE
                edge = _edge(keys[:size], wanted, inside, farthest, power)
                out[t, p, k] = _mean(keys[:size], data[t, k, 0, first:], edge, wanted)


@kernel
def _first_radius(starts: Array, space: Space, place: Floats, wanted: int) -> float:
    """A radius that usually holds the neighbors, if the patients of the stratum are spread evenly."""
    first = cell_of(space, place, -math.inf)
    share = wanted / (np.int64(starts[first + space.slices]) - np.int64(starts[first]))
    if share >= 1 or space.slices * space.strata == 1:
        return _EVERYWHERE
    side = share if space.numbers == 1 else math.sqrt(share) if space.numbers == 2 else share ** (1 / space.numbers)
    radius = float((0.7 + 0.1 * space.numbers) * side * space.slices / space.density)
    return min(radius, WITHIN_STRATUM) if space.strata > 1 else radius


@kernel
def _split(keys: Array, limit: int) -> tuple[int, int, int]:
    """How many keys are at most `limit`, the largest of those, and the smallest of the others."""
    bar, largest = np.uint32(limit), np.uint32(2**32 - 1)
    inside, below, above = np.uint32(0), largest, largest
    for i in range(len(keys)):
        # Differences wrap around, so that each minimum passes over the keys on the other side.
        under = np.uint32(bar - keys[i])
        inside = np.uint32(inside + np.uint32(under >> np.uint32(31)))
        below, above = min(below, under), min(above, np.uint32(~under))
    return len(keys) - int(inside), limit - int(below), limit + 1 + int(above)


@kernel
def _edge(keys: Array, rank: int, inside: int, high: int, power: float) -> int:
    """The `rank`-th smallest key, given that `inside` of them, no fewer, are at most the key `high`.

    Each step guesses from the counts, as if the points were spread evenly, and counts again: unlike
    sorting, counting is vectorized. Every third step halves the range, which bounds the worst case.
    """
    low, before, step = 0, 0, 0  # `before` keys are less than `low`
    while low < high and inside > rank:
        step += 1
        if step % 3 == 0:
            guess = (low + high) // 2
        elif before == 0:
            guess = high + int(_OCTAVE * 2 * power * math.log2(rank / inside))
        else:
            guess = low + int((high - low) * (rank - before - 0.5) / (inside - before - 1))
        count, below, above = _split(keys, min(max(guess, low), high - 1))
        if count >= rank:
            inside, high = count, below
        else:
            before, low = count, above
    return high


@kernel(sums=True)
def _mean(keys: Array, rewards: Floats, edge: int, wanted: int) -> float:
    """Of the `wanted` nearest, where those at the `edge` share the places that are left."""
    nearer = nearer_total = tied = tied_total = 0.0
    for i in range(len(keys)):
        less, equal = 1.0 if keys[i] < edge else 0.0, 1.0 if keys[i] == edge else 0.0
        nearer += less
        nearer_total += less * rewards[i]
        tied += equal
        tied_total += equal * rewards[i]
    return (nearer_total + (wanted - nearer) * tied_total / tied) / wanted
