"""Kernels for the symmetric matrices of linear models.

A packed matrix is the rows of the lower triangle, one after another. With many covariates, the time
goes to fetching each trial's matrix from memory, and that halves it.
"""

import math

import numpy as np

from trialbandit.arrays import Floats
from trialbandit.compiled import kernel


@kernel(sums=True)
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel(sums=True)
def add_scaled(target: Floats, source: Floats, scale: float) -> None:
    """target += scale * source"""
    for i in range(len(target)):
        target[i] += scale * source[i]


@kernel(sums=True)
def combine_rows(rows: Floats, coefficients: Floats, out: Floats) -> None:
    """out = coefficients @ rows, over as many columns as `out` has. Four rows at a time spare loads and stores."""
    for i in range(len(out)):
        out[i] = 0.0
    whole = len(coefficients) // 4 * 4
    for j in range(0, whole, 4):
        a, b, c, d = rows[j], rows[j + 1], rows[j + 2], rows[j + 3]
        of_a, of_b, of_c, of_d = coefficients[j], coefficients[j + 1], coefficients[j + 2], coefficients[j + 3]
        for i in range(len(out)):
            out[i] += of_a * a[i] + of_b * b[i] + of_c * c[i] + of_d * d[i]
    for j in range(whole, len(coefficients)):
        add_scaled(out, rows[j], coefficients[j])


@kernel(sums=True)
def dot_rows(rows: Floats, vector: Floats, out: Floats) -> None:
    """out = rows @ vector, over as many columns as `vector` has."""
    whole = len(out) // 4 * 4
    for j in range(0, whole, 4):
        a, b, c, d = rows[j], rows[j + 1], rows[j + 2], rows[j + 3]
        with_a = with_b = with_c = with_d = 0.0
        for i in range(len(vector)):
            with_a, with_b = with_a + a[i] * vector[i], with_b + b[i] * vector[i]
            with_c, with_d = with_c + c[i] * vector[i], with_d + d[i] * vector[i]
        out[j], out[j + 1], out[j + 2], out[j + 3] = with_a, with_b, with_c, with_d
    for j in range(whole, len(out)):
        out[j] = dot(vector, rows[j])


def packed_identity(size: int) -> Floats:
    return np.eye(size)[np.tril_indices(size)]


@kernel
def _start(row: int) -> int:
    return row * (row + 1) >> 1


@kernel
def quadratic(packed: Floats, vector: Floats) -> float:
    """vector @ matrix @ vector"""
    total = 0.0
    for i in range(len(vector)):
        row = packed[_start(i) :]
        total += vector[i] * (row[i] * vector[i] + 2 * dot(vector[:i], row))
    return total


@kernel(sums=True)
def multiply(packed: Floats, vector: Floats, product: Floats) -> float:
    """Set `product` to matrix @ vector, and return vector @ product."""
    for i in range(len(vector)):
        row, scale = packed[_start(i) :], vector[i]
        total = row[i] * scale
        for j in range(i):
            total += row[j] * vector[j]
            product[j] += row[j] * scale
        product[i] = total
    return dot(vector, product)


@kernel
def rank_one(inverse: Floats, gain: Floats, spread: float, weight: float) -> float:
    """Turn the packed inverse of A into that of A + weight v v' (Sherman and Morrison).

    `gain` and `spread` are what `multiply` gives for v. Returns the factor by which both shrink.
    """
    shrink = 1.0 / (1.0 + weight * spread)
    for i in range(len(gain)):
        add_scaled(inverse[_start(i) : _start(i + 1)], gain, -weight * shrink * gain[i])
    return shrink


@kernel
def invert(matrix: Floats) -> None:
    """Invert a positive definite matrix in place, by Gauss-Jordan elimination."""
    size = len(matrix)
    for k in range(size):
        pivot = 1.0 / matrix[k, k]
        matrix[k, k] = 1.0
        for j in range(size):
            matrix[k, j] *= pivot
        for i in range(size):
            if i != k:
                factor = matrix[i, k]
                matrix[i, k] = 0.0
                add_scaled(matrix[i], matrix[k], -factor)


@kernel(sums=True)
def _tile(rows: Floats, i: int, j: int, length: int) -> tuple[float, ...]:
    """The nine products of rows i to i + 2 with rows j to j + 2, over their first `length` entries.

    Each number that is loaded serves three products. The last row stands in for any that are missing.
    """
    last = len(rows) - 1
    a, b, c = rows[i], rows[min(i + 1, last)], rows[min(i + 2, last)]
    x, y, z = rows[j], rows[min(j + 1, last)], rows[min(j + 2, last)]
    ax = ay = az = bx = by = bz = cx = cy = cz = 0.0
    for n in range(length):
        ax, ay, az = ax + a[n] * x[n], ay + a[n] * y[n], az + a[n] * z[n]
        bx, by, bz = bx + b[n] * x[n], by + b[n] * y[n], bz + b[n] * z[n]
        cx, cy, cz = cx + c[n] * x[n], cy + c[n] * y[n], cz + c[n] * z[n]
    return ax, ay, az, bx, by, bz, cx, cy, cz


@kernel
def cross_products(rows: Floats, length: int, out: Floats) -> None:
    """Set the lower triangle of `out` to R R', where R is the first `length` columns of `rows`."""
    for i in range(0, len(rows), 3):
        for j in range(0, i + 1, 3):
            tile = _tile(rows, i, j, length)
            for a in range(3):
                for b in range(3):
                    if j + b <= i + a < len(rows):
                        out[i + a, j + b] = tile[3 * a + b]


@kernel
def cholesky(lower: Floats) -> None:
    """Replace the lower triangle of a positive definite matrix by L, where the matrix is L L'."""
    size = len(lower)
    for j in range(0, size, 3):
        for i in range(j, size, 3):
            tile = _tile(lower, i, j, j)
            for b in range(3):
                for a in range(3):
                    if j + b <= i + a < size:
                        row, pivot = lower[i + a, j:], lower[j + b, j:]
                        rest = row[b] - tile[3 * a + b]
                        for c in range(b):
                            rest -= row[c] * pivot[c]
                        row[b] = math.sqrt(rest) if i + a == j + b else rest / pivot[b]


@kernel
def solve_lower(lower: Floats, vector: Floats) -> None:
    """Replace v by L^-1 v."""
    for i in range(len(vector)):
        vector[i] = (vector[i] - dot(vector[:i], lower[i])) / lower[i, i]


@kernel
def solve_upper(lower: Floats, vector: Floats) -> None:
    """Replace v by L'^-1 v."""
    for i in range(len(vector) - 1, -1, -1):
        vector[i] /= lower[i, i]
        add_scaled(vector[:i], lower[i], -vector[i])


@kernel
def pack_inverse(lower: Floats, scratch: Floats, packed: Floats) -> None:
    """Set `packed` to the inverse of L L'. This overwrites L, and needs `scratch` of at least its size."""
    size = len(lower)
    for i in range(size):  # row i of `scratch` becomes column i of L^-1
        column = scratch[i, :size]
        for j in range(size):
            column[j] = 1.0 if j == i else 0.0
        for j in range(i, size):
            column[j] = (column[j] - dot(column[i:j], lower[j, i:])) / lower[j, j]
    cross_products(scratch, size, lower)
    for i in range(size):
        row = packed[_start(i) :]
        for j in range(i + 1):
            row[j] = lower[i, j]
