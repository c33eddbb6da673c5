"""Random numbers that depend on the seed, their purpose and the replicate, and on nothing else."""

import hashlib

import numpy as np

from trialbandit.arrays import Array, Floats
from trialbandit.compiled import cpu, kernel

_JUMP = 0x9E3779B97F4A7C15F39CC0605CEDC835  # the step of numpy's PCG64DXSM.jumped
_MULTIPLIER = 0xDA942042E4DD58B5
_PERIOD = 2**128
_JUMP_MULTIPLIER = pow(_MULTIPLIER, _JUMP, _PERIOD)
Half = np.uint64


class Streams:
    """Replicate r reads numpy's `PCG64DXSM([seed, hash(purpose)]).jumped(r)`, to the last bit.

    numpy seeds the streams. They are stepped here, side by side, so that their numbers come out in the
    order of a log and a few rows at a time.
    """

    def __init__(self, seed: int, replicates: range) -> None:
        self.seed, self.replicates = seed, replicates
        self._open: dict[str, tuple[int, Array, Array]] = {}
        """For each purpose: the next row, each replicate's state, and the increment that they share."""

    def uniform(self, purpose: str, start: int, stop: int) -> Floats:
        """Each replicate's numbers from the `start`-th up to the `stop`-th: [number, trial]."""
        row, *stream = self._open.get(purpose, (-1,))
        states, increment = stream if row == start else self._seek(purpose, start)
        out = np.empty((stop - start, len(self.replicates)))
        _draw(states, increment, out)
        self._open[purpose] = stop, states, increment
        return out

    def _seek(self, purpose: str, row: int) -> tuple[Array, Array]:
        bits = np.random.PCG64DXSM([self.seed, int.from_bytes(hashlib.sha256(purpose.encode()).digest()[:16])])
        first = bits.advance((_JUMP * self.replicates.start + row) % _PERIOD).state["state"]
        second = bits.advance(_JUMP).state["state"]["state"]
        states = np.tile(_halves(first["state"]), (len(self.replicates), 1))
        _jump(states, _halves(_JUMP_MULTIPLIER), _halves((second - _JUMP_MULTIPLIER * first["state"]) % _PERIOD))
        return states, _halves(first["inc"])


def _halves(number: int) -> Array:
    return np.array(divmod(number, 2**64), dtype=np.uint64)


@kernel
def _step(high: Half, low: Half, by_high: Half, by_low: Half, plus: Array) -> tuple[Half, Half]:
    """A product and a sum of numbers of 128 bits, in halves."""
    bottom = low * by_low + plus[1]
    return cpu.high_product(low, by_low) + high * by_low + low * by_high + plus[0] + np.uint64(bottom < plus[1]), bottom


@kernel
def _jump(states: Array, multiplier: Array, increment: Array) -> None:
    for t in range(1, len(states)):
        states[t, 0], states[t, 1] = _step(states[t - 1, 0], states[t - 1, 1], multiplier[0], multiplier[1], increment)


@kernel
def _draw(states: Array, increment: Array, out: Floats) -> None:
    cpu.short_loops()
    multiplier = np.uint64(_MULTIPLIER)
    for n in range(len(out)):
        for t in range(len(states)):
            high, low = states[t, 0], states[t, 1]
            mixed = (high ^ (high >> np.uint64(32))) * multiplier
            mixed = (mixed ^ (mixed >> np.uint64(48))) * (low | np.uint64(1))
            out[n, t] = np.int64(mixed >> np.uint64(11)) * 2.0**-53
            states[t, 0], states[t, 1] = _step(high, low, np.uint64(0), multiplier, increment)
