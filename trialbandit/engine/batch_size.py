"""How many trials should advance together."""

import os

from trialbandit.engine.allocator import Allocator

_MOST_TRIALS = 1024  # enough for Python's share of a step to be small
_FEW_TRIALS = 384  # long trials get more memory to reach this many, or Python's share would grow with their length
_RULE_MEMORY = 72 * 2**20  # with more state than this, a rule waits on memory for longer than a larger batch saves
_MEMORY = 300 * 2**20


def trials_at_once(one: Allocator, beside: int) -> int:
    """For trials like this `one`, each with so many bytes `beside` its allocator."""
    size = one.nbytes + beside
    ample = min(_MEMORY // size, _RULE_MEMORY // max(one.rule.nbytes, 1), _MOST_TRIALS)
    return max(ample, min(max(_most_memory(), _MEMORY) // size, _FEW_TRIALS), 1)


def _most_memory() -> int:
    """For one batch: 1 GB, or a third of one core's share of the machine if that is less; 0 if unknown."""
    if not hasattr(os, "sysconf"):
        return 0
    return min(2**30, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // (3 * (os.cpu_count() or 1)))
