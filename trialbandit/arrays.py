"""Names for the array types used throughout, and arrays that suit the processor's cache."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]

_LINE = 64  # bytes that the cache reads at once


def aligned_zeros(*shape: int) -> Floats:
    """An array that starts on a line of the cache. Only speed depends on that."""
    size = math.prod(shape)
    spare = np.zeros(size + _LINE // 8)
    return spare[-spare.ctypes.data % _LINE // 8 :][:size].reshape(shape)
