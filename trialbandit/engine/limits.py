"""The control share, floor and ceiling on a rule's probabilities, and the draw."""

import math
from dataclasses import dataclass

import numpy as np

from trialbandit.arrays import Bools, Floats, Ints
from trialbandit.compiled import cpu, kernel
from trialbandit.errors import Failure
from trialbandit.policies.base import FLOOR_SHARE


@dataclass(frozen=True)
class Limits:
    floor: float | None = 0.0
    """None is the default, which depends on the number of open arms."""
    ceiling: float = 1.0
    control: int = -1
    """The arm whose probability is `control_share`, or -1."""
    control_share: float = 0.0

    def apply(self, weights: Floats, open: Bools) -> Floats:
        """The probabilities nearest to proportional that meet every limit: [trial, arm]."""
        out = np.empty(open.shape)
        floor, spread = (0.0, FLOOR_SHARE) if self.floor is None else (float(self.floor), 0.0)
        if weights.shape != open.shape or not _limit(
            weights, open, floor, spread, float(self.ceiling), self.control, self.control_share, out
        ):
            raise Failure("the rule did not give each open arm a probability of at least 0")
        return out


def draw(probabilities: Floats, uniform: Floats) -> Ints:
    """The first arm whose cumulative probability exceeds the uniform number; never one with none."""
    arm = np.empty(len(uniform), dtype=np.int64)
    _draw(probabilities, uniform, arm)
    return arm


@kernel
def _limit(
    weights: Floats,
    open: Bools,
    floor: float,
    spread: float,
    ceiling: float,
    control: int,
    share: float,
    out: Floats,
) -> bool:
    cpu.short_loops()
    for t in range(len(out)):
        arms, total = 0, 0.0
        for k in range(out.shape[1]):
            out[t, k] = weights[t, k] if open[t, k] else 0.0
            if not 0 <= out[t, k] < math.inf:
                return False
            arms += open[t, k]
            total += out[t, k]
        low = floor + spread / arms
        fixed = control >= 0 and arms > 1 and open[t, control]
        within = not fixed
        for k in range(out.shape[1]):
            out[t, k] /= total
            within &= (not open[t, k]) | ((low <= out[t, k]) & (out[t, k] <= ceiling))
        if within and total > 0:
            continue
        for k in range(out.shape[1]):
            out[t, k] = -1.0 if open[t, k] else 0.0
        if fixed:
            out[t, control] = share
        left, free = (1 - share, arms - 1) if fixed else (1.0, arms)
        _clamp(weights[t], out[t], left, min(low, left / free), max(ceiling, left / free))
    return True


@kernel
def _clamp(weights: Floats, p: Floats, left: float, low: float, high: float) -> None:
    """Share `left` by weight among the arms marked -1, freezing arms at a limit until all limits hold.

    Each round freezes only the side that is broken by more, which cannot be undone by a later round.
    """
    cpu.short_loops()
    while True:
        total, free = 0.0, 0
        for k in range(len(p)):
            if p[k] < 0:
                total += weights[k]
                free += 1
        under = over = 0.0
        for k in range(len(p)):
            if p[k] < 0:
                fair = left * (weights[k] / total if total > 0 else 1 / free)
                under += max(low - fair, 0.0)
                over += max(fair - high, 0.0)
        whole = left
        for k in range(len(p)):
            if p[k] < 0:
                fair = whole * (weights[k] / total if total > 0 else 1 / free)
                if under == over or (fair < low if under > over else fair > high):
                    p[k] = min(max(fair, low), high)
                    left -= p[k]
        if under == over:
            return


@kernel
def _draw(probabilities: Floats, uniform: Floats, arm: Ints) -> None:
    cpu.short_loops()
    for t in range(len(arm)):
        total, chosen = 0.0, 0
        for k in range(probabilities.shape[1]):
            chosen = k if (total <= uniform[t]) & (probabilities[t, k] > 0) else chosen
            total += probabilities[t, k]
        arm[t] = chosen
