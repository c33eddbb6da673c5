"""Sliced inverse regression (Li 1991), with selection of covariates by backward deletion.

Patients are sliced by reward. With B [slice, column] the slices' centered means, each times the root
of its share, and S the covariance, the directions are S^-1 B' v for the leading eigenvectors v of
B S^-1 B'. That matrix has one row a slice, however many covariates there are.
"""

import math

import numpy as np

from trialbandit.arrays import Array, Floats, Ints
from trialbandit.compiled import kernel
from trialbandit.linalg import add_scaled, cholesky, cross_products, dot, invert, solve_lower, solve_upper

MOST_SELECTED = 20
"""The most columns that survive screening."""

_NEGLIGIBLE = 1e-10  # an eigenvalue is a share of variance


@kernel(allocates=True)
def fit_directions(
    features: Floats, rewards: Floats, ranked: Array, sizes: Ints, due: Ints,
    dimensions: Ints, sparse: bool, all_selected: Ints, all_directions: Floats,
) -> None:  # fmt: skip
    """Fit the arms that are `due` [2, fit], given each one's rows of `features` in order of reward.

    Fills `all_directions` [trial, arm, index, column], with vectors of any length. `all_selected`
    [trial, arm, slot] holds the columns of the last fit, then -1, and is brought up to date.
    """
    columns = features.shape[2]
    for fit in range(due.shape[1]):
        t, k = due[0, fit], due[1, fit]
        n, wanted, selected = sizes[t, k], dimensions[k], all_selected[t, k]
        rows, slices = ranked[t, k, :n], min(10, max(3, n // 10))
        means, moments = np.empty((slices, columns)), np.empty((3, columns))
        _slice_means(features[t], rewards[t], rows, means, moments[0], moments[1])
        size = min(len(selected), max(wanted, int(n / math.log(n)))) if sparse else columns
        _screen(means, moments[1], size, selected, moments[2])

        # Two copies of each: deletion goes all the way on the second, and is then repeated on the first.
        covariance, inverse = np.empty((size, size)), np.empty((2, size * sparse, size))
        solved, gram = np.empty((2, size, slices)), np.empty((2, slices, slices))
        vectors = np.empty((2 * wanted, slices))
        _covariance(features[t], rows, selected, moments[0], np.empty((size, n)), covariance, inverse[0])
        _solve(covariance, means, selected, np.empty((slices, size)), solved[0], gram[0])
        if sparse:
            price = wanted * (math.log(n) + max(0.0, math.log(columns * columns / n))) / n
            _select(inverse, solved, gram, vectors, price, 2 / n, moments[2], selected)
        _start(vectors)
        _leading(gram[0], vectors, 1e-12)
        _finish(solved[0], vectors[:wanted], selected, all_directions[t, k])


@kernel(sums=True)
def _slice_means(features: Floats, rewards: Floats, rows: Array, out: Floats, mean: Floats, variance: Floats) -> None:
    """Fill `out` with B, and each column's mean and variance. Equal rewards share their middle rank's slice."""
    n, slices = len(rows), len(out)
    origin = features[rows[0]]  # measuring from one patient makes a constant column exactly 0
    for j in range(len(mean)):
        mean[j] = variance[j] = 0.0
    for i in range(n):
        x = features[rows[i]]
        for j in range(len(mean)):
            mean[j] += x[j] - origin[j]
    for j in range(len(mean)):
        mean[j] = origin[j] + mean[j] / n
    i = 0
    for h in range(slices):
        total, first = out[h], i
        for j in range(len(mean)):
            total[j] = 0.0
        while i < n:
            end = i + 1
            while end < n and rewards[rows[end]] == rewards[rows[i]]:
                end += 1
            if (i + end) * slices >= 2 * n * (h + 1):
                break
            for tied in range(i, end):
                x = features[rows[tied]]
                for j in range(len(mean)):
                    total[j] += x[j] - mean[j]
                    variance[j] += (x[j] - mean[j]) * (x[j] - mean[j]) / n
            i = end
        scale = 1 / math.sqrt((i - first) * n) if 0 < i - first < n else 0.0
        for j in range(len(mean)):
            total[j] *= scale


@kernel
def _screen(means: Floats, variance: Floats, size: int, selected: Ints, score: Floats) -> None:
    """Select the columns of the last fit, and those whose slice means differ most, a trend counting extra."""
    if size == len(score):
        for j in range(size):
            selected[j] = j
        return
    middle, trend_norm = (len(means) - 1) / 2, len(means) * (len(means) ** 2 - 1) / 12
    for j in range(len(score)):
        spread = trend = 0.0
        for h in range(len(means)):
            spread += means[h, j] * means[h, j]
            trend += (h - middle) * means[h, j]
        score[j] = (spread + 3 * trend * trend / trend_norm) / variance[j] if variance[j] > 0 else 0.0
    for j in selected:
        if j >= 0:
            score[j] += 4  # the most that a score can be
    for a in range(size):
        best = 0
        for j in range(len(score)):
            best = j if score[j] > score[best] else best
        selected[a], score[best] = best, -1.0


@kernel
def _covariance(
    features: Floats, rows: Array, selected: Ints, mean: Floats, centered: Floats, out: Floats, copy: Floats
) -> None:
    """Of the first selected columns, with a ridge of (columns / patients)^2 on the scale of correlations."""
    size, n = centered.shape
    for i in range(n):
        x = features[rows[i]]
        for a in range(size):
            centered[a, i] = x[selected[a]] - mean[selected[a]]
    cross_products(centered, n, out)
    for a in range(size):
        out[a, a] = out[a, a] * (1 + max((size / n) ** 2, 1e-6)) if out[a, a] > 0 else n
        for b in range(a + 1):
            out[a, b] /= n
            if len(copy):
                copy[a, b] = copy[b, a] = out[a, b]


@kernel
def _solve(lower: Floats, means: Floats, selected: Ints, work: Floats, solved: Floats, gram: Floats) -> None:
    """Set `solved` to S^-1 B' and `gram` to B S^-1 B'. The lower triangle of S becomes its Cholesky factor."""
    size, slices = solved.shape
    cholesky(lower)
    for h in range(slices):
        for a in range(size):
            work[h, a] = means[h, selected[a]]
        if dot(work[h], work[h]) > 0:  # tied rewards leave slices empty
            solve_lower(lower, work[h])
        for g in range(h + 1):
            gram[h, g] = gram[g, h] = dot(work[h], work[g])
    for h in range(slices):
        if gram[h, h] > 0:
            solve_upper(lower, work[h])
        for a in range(size):
            solved[a, h] = work[h, a]


@kernel
def _start(vectors: Floats) -> None:
    """A trend over the slices, a bend, and so on."""
    for j in range(len(vectors) // 2):
        for h in range(vectors.shape[1]):
            vectors[j, h] = math.cos((j + 1) * (3 * h + 1) / vectors.shape[1])


@kernel
def _leading(gram: Floats, vectors: Floats, tolerance: float) -> float:
    """The sum of the leading eigenvalues, by orthogonal iteration on the first half of `vectors`.

    A vector whose eigenvalue is 0 becomes 0. The second half is scratch space.
    """
    wanted, slices = len(vectors) // 2, len(gram)
    before = total = -1.0
    for _ in range(300):
        total = 0.0
        for j in range(wanted):
            image = vectors[wanted + j]
            for h in range(slices):
                image[h] = dot(gram[h], vectors[j])
            for earlier in range(j):
                add_scaled(image, vectors[earlier], -dot(image, vectors[earlier]))
            value = math.sqrt(dot(image, image))
            scale = 1 / value if value > _NEGLIGIBLE else 0.0
            for h in range(slices):
                vectors[j, h] = image[h] * scale
            total += value
        if abs(total - before) <= tolerance:
            break
        before = total
    return total


@kernel
def _select(
    inverse: Floats, solved: Floats, gram: Floats, vectors: Floats,
    price: float, entry: float, order: Floats, selected: Ints,
) -> None:  # fmt: skip
    """Delete every column, each time the one that the directions would miss least, and keep the set
    that maximizes the leading eigenvalues less `price` a column. Deleted ones become -1 in `selected`.

    To keep any at all also costs `entry` for each free parameter of the slices' means, which noise alone fits.
    """
    size, slices = solved.shape[1:]
    invert(inverse[0])
    for a in range(size):
        for b in range(size):
            inverse[1, a, b] = inverse[0, a, b]
        for h in range(slices):
            solved[1, a, h] = solved[0, a, h]
    wanted, used = len(vectors) // 2, 0
    for h in range(slices):
        used += gram[0, h, h] > 0
        for g in range(slices):
            gram[1, h, g] = gram[0, h, g]
    _start(vectors)
    done, most = 0, -math.inf
    for step in range(size + 1):
        value = _leading(gram[1], vectors, 1e-3 * price) + price * step
        value -= entry * wanted * max(used - 1 - wanted, 0) if step < size else 0.0
        if value >= most:
            most = value
            for column in order[done:step]:
                _delete(inverse[0], solved[0], gram[0], int(column))
                selected[int(column)] = -1
            done = step
        if step == size:
            break
        least = math.inf
        for a in range(size):
            if inverse[1, a, a] > 0:
                loss = 0.0
                for j in range(wanted):
                    loss += dot(solved[1, a], vectors[j]) ** 2 / inverse[1, a, a]
                if loss < least:
                    least, order[step] = loss, a
        _delete(inverse[1], solved[1], gram[1], int(order[step]))


@kernel
def _delete(inverse: Floats, solved: Floats, gram: Floats, column: int) -> None:
    """A deleted column is marked by a 0 on the diagonal of the inverse."""
    pivot = 1 / inverse[column, column]
    for h in range(len(gram)):
        add_scaled(gram[h], solved[column], -pivot * solved[column, h])
    for a in range(len(inverse)):
        if a != column and inverse[a, a] > 0:
            factor = -pivot * inverse[a, column]
            add_scaled(solved[a], solved[column], factor)
            add_scaled(inverse[a], inverse[column], factor)
    inverse[column, column] = 0.0


@kernel
def _finish(solved: Floats, vectors: Floats, selected: Ints, directions: Floats) -> None:
    """Spread the directions over all columns, and leave in `selected` those that were not deleted."""
    for j in range(len(directions)):
        for column in range(directions.shape[1]):
            directions[j, column] = 0.0
    kept = 0
    for a in range(len(selected)):
        column, selected[a] = selected[a], -1
        if a < len(solved) and column >= 0:
            selected[kept] = column
            kept += 1
            for j in range(len(vectors)):
                directions[j, column] = dot(solved[a], vectors[j])
