"""How many trials should advance together."""

import os

from trialbandit.engine.allocator import Allocator

_MOST_TRIALS = 1024  # enough for Python's share of a step to be small
_CACHE = 24 * 2**20  # where a step touches more than this, waiting on memory costs more than a larger batch saves
_FEW_TRIALS = 128  # for a rule that touches all its state; a lighter one needs more, or Python's share would be large
_HEAVY = 256  # bytes of a rule's state a patient, from which its own work dwarfs Python's whatever it touches
_MEMORY = 300 * 2**20


def trials_at_once(one: Allocator, beside: int) -> int:
    """For trials like this `one`, each with so many bytes `beside` its allocator.

    Long trials get more than the usual memory, if they need it to reach a few.
    """
    size, touched = one.nbytes + beside, one.rule.touches
    ample = min(_MEMORY // size, int(_CACHE / max(touched * one.rule.nbytes, 1)), _MOST_TRIALS)
    few = _FEW_TRIALS if one.rule.nbytes > _HEAVY * one.context.patients else round(_FEW_TRIALS / touched)
    return max(ample, min(max(_most_memory(), _MEMORY) // size, few), 1)


def _most_memory() -> int:
    """For one batch: 1 GB, or a third of one core's share of the machine if that is less; 0 if unknown."""
    if not hasattr(os, "sysconf"):
        return 0
    return min(2**30, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // (3 * (os.cpu_count() or 1)))
