"""The matrix kernels against numpy, at sizes that leave each remainder of their blocks."""

import numpy as np
import pytest

from trialbandit import linalg

pytestmark = pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 38])


def rows_and_matrix(size):
    """The rows have a duplicate and a constant."""
    rows = np.random.default_rng(size).normal(size=(size, 60))
    rows[size // 2], rows[-1] = rows[0], 3.0
    return rows, rows @ rows.T + np.eye(size)


@pytest.mark.parametrize("length", [0, 1, 23])
def test_products_use_only_the_leading_columns(size, length):
    rows, _ = rows_and_matrix(size)
    rows[:, length:] = np.nan
    used, lower, short, long = rows[:, :length], np.zeros((size, size)), np.empty(size), np.empty(length)
    linalg.cross_products(rows, length, lower)
    np.testing.assert_allclose(lower, np.tril(used @ used.T), atol=1e-12)
    linalg.dot_rows(rows, np.arange(1.0, length + 1), short)
    np.testing.assert_allclose(short, used @ np.arange(1, length + 1), atol=1e-12)
    linalg.combine_rows(rows, short, long)
    np.testing.assert_allclose(long, short @ used, atol=1e-10)


def test_the_cholesky_factor_solves_and_inverts(size):
    rows, matrix = rows_and_matrix(size)
    lower, vector = np.where(np.tri(size), matrix, np.nan), rows[:, 0].copy()
    linalg.cholesky(lower)
    np.testing.assert_allclose(np.tril(lower), np.linalg.cholesky(matrix), atol=1e-12)
    linalg.solve_lower(lower, vector)
    linalg.solve_upper(lower, vector)
    np.testing.assert_allclose(matrix @ vector, rows[:, 0], atol=1e-12)
    packed = linalg.packed_identity(size)
    linalg.pack_inverse(lower, rows, packed)
    np.testing.assert_allclose(packed, np.linalg.inv(matrix)[np.tril_indices(size)], atol=1e-12)


def test_rank_one_steps_give_the_inverse(size):
    rows, matrix = rows_and_matrix(size)
    packed, gain, expected = linalg.packed_identity(size), np.empty(size), np.linalg.inv(matrix)
    for vector in 2 * rows.T.copy():
        shrink = linalg.rank_one(packed, gain, linalg.multiply(packed, vector, gain), 0.25)
    np.testing.assert_allclose(packed, expected[np.tril_indices(size)], atol=1e-12)
    np.testing.assert_allclose(shrink * gain, expected @ vector, atol=1e-12)
    assert linalg.quadratic(packed, vector) == pytest.approx(vector @ expected @ vector)


def test_the_plain_kernels_equal_numpy(size):
    rows, matrix = rows_and_matrix(size)
    v, w = rows.T[:2].copy()
    assert linalg.dot(v, w) == pytest.approx(v @ w)
    linalg.add_scaled(v, w, -2.0)
    np.testing.assert_allclose(v, rows[:, 0] - 2 * w)
    inverse = matrix.copy()
    linalg.invert(inverse)
    np.testing.assert_allclose(inverse, np.linalg.inv(matrix), atol=1e-12)
