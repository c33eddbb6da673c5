"""Turning scores into probabilities, with ties shared equally and never broken by position."""

import math

import numpy as np

from trialbandit.arrays import Bools, Floats
from trialbandit.compiled import cpu, kernel

_TIE = 1e-12  # scores this close, relative to their size, differ only by rounding


def favor_best(scores: Floats, open: Bools, exploration: float = 0.0) -> Floats:
    """Each open arm gets `exploration`, at most an equal share, and the best get the rest: [trial, arm]."""
    out = np.empty(scores.shape)
    _favor_best(scores, open, exploration, out)
    return out


def in_proportion(weights: Floats, open: Bools) -> Floats:
    """Probabilities in proportion to the open arms' weights, or equal if those are all 0: [trial, arm]."""
    out = np.empty(open.shape)
    _in_proportion(weights, open, out)
    return out


@kernel
def least_best(scores: Floats, open: Bools) -> float:
    """The lowest score that ties with the best of one trial's open arms."""
    cpu.short_loops()
    top = -math.inf
    for k in range(len(scores)):
        top = max(top, scores[k] if open[k] else -math.inf)
    return top - _TIE * abs(top) if top < math.inf else top


@kernel
def _favor_best(scores: Floats, open: Bools, exploration: float, out: Floats) -> None:
    cpu.short_loops()
    for t in range(len(out)):
        bar, arms, best = least_best(scores[t], open[t]), 0, 0
        for k in range(out.shape[1]):
            arms += open[t, k]
            best += open[t, k] & (scores[t, k] >= bar)
        each = min(exploration, 1 / arms)
        extra = max(1 - each * arms, 0.0) / best
        for k in range(out.shape[1]):
            out[t, k] = open[t, k] * (each + extra * (scores[t, k] >= bar))


@kernel
def _in_proportion(weights: Floats, open: Bools, out: Floats) -> None:
    """`weights` may have a single row, which all trials share."""
    cpu.short_loops()
    for t in range(len(out)):
        weight, total, arms = weights[min(t, len(weights) - 1)], 0.0, 0
        for k in range(out.shape[1]):
            total += weight[k] if open[t, k] else 0.0
            arms += open[t, k]
        for k in range(out.shape[1]):
            out[t, k] = (weight[k] / total if total != 0 else 1 / arms) if open[t, k] else 0.0
