"""The re-randomization test: the same patients, outcomes and timing, allocated again and again by the policy."""

import math
from dataclasses import dataclass

import numpy as np

from trialbandit.analysis.comparisons import Comparisons
from trialbandit.analysis.stopping import build_allocator
from trialbandit.arrays import Floats
from trialbandit.engine.allocator import Allocator
from trialbandit.engine.batch_size import trials_at_once
from trialbandit.engine.closures import Reason
from trialbandit.errors import InputError
from trialbandit.policies.base import RuleSettings
from trialbandit.policies.regions import Eliminations
from trialbandit.protocol.model import Protocol

MOST_REPEATS = 1_000_000
_TIED = 1e-9


@dataclass(frozen=True)
class Rerandomization:
    """The null is that no patient's outcome depends on their arm, whichever arm that is.

    The p-values are one-sided, for the arm that looks best, and allow for there being several.
    With no control they are two-sided, for the two arms that differ most. NaN if there is no test.
    """

    repeats: int
    average: float
    """The p-value of the statistic that tests the average effect."""
    subgroup: float
    """The p-value of the statistic that looks for benefit in some patients. NaN with no control."""
    p_value: float
    """Whichever of the two the protocol makes primary."""
    error: float
    """The Monte Carlo standard error of `p_value`."""
    notes: tuple[str, ...]


def rerandomize(
    protocol: Protocol, policy: RuleSettings, allocator: Allocator, repeats: int, seed: int
) -> Rerandomization:
    """Test one trial, which `allocator` holds, against `repeats` reruns. The result depends on the seed alone.

    Reruns follow the policy's stopping rules, and are compared with the trial at its latest look. One that has
    stopped for superiority before then counts as more extreme, and one that has stopped otherwise as less.
    """
    if len(allocator.patients) != 1:
        raise ValueError("the re-randomization test is of one trial")
    if not 1 <= repeats <= MOST_REPEATS:
        raise InputError(f"the re-randomization test takes from 1 to {MOST_REPEATS:,} repeats, not {repeats:,}")
    if seed < 0:
        raise InputError(f"the seed is {seed}; it must be at least 0")
    if policy.is_deterministic(protocol.context(policy)):
        note = "The policy is deterministic, so there is no randomization to test against."
        return Rerandomization(0, math.nan, math.nan, math.nan, math.nan, (note,))
    monitor = allocator.monitor
    outcomes = int(monitor.outcomes[0] if monitor.ended[0] else allocator.history.seen[0])
    observed, beaten = _statistics(protocol, policy, allocator, outcomes)[0], np.zeros(2)
    generator, size = np.random.default_rng(seed), trials_at_once(allocator, 16 * int(allocator.patients[0]))
    for start in range(0, repeats, size):
        uniform = generator.random((min(size, repeats - start), int(allocator.patients[0])))
        reruns = _rerun(protocol, policy, allocator, np.ascontiguousarray(uniform.T))
        beaten += (_statistics(protocol, policy, reruns, outcomes) >= observed - _TIED).sum(axis=0)
    average, subgroup = np.where(np.isfinite(observed), (1 + beaten) / (1 + repeats), np.nan).tolist()
    p = subgroup if protocol.analysis.primary == "subgroup" and protocol.control is not None else average
    notes = ["The re-randomization test asks whether the arms differ at all, with the outcomes held as they were."]
    if protocol.analysis.margin is not None:
        notes.append("It is a test of superiority, and takes no account of the non-inferiority margin.")
    if math.isnan(p):
        notes.append("There are too few outcomes for it.")
    return Rerandomization(repeats, average, subgroup, p, math.sqrt(p * (1 - p) / repeats), tuple(notes))


def _rerun(protocol: Protocol, policy: RuleSettings, real: Allocator, uniform: Floats) -> Allocator:
    """`uniform` is [patient, rerun]. A board's closures are repeated where they fell."""
    (patients, size), history, events = uniform.shape, real.history, real.closures.events()
    reruns, everyone = build_allocator(protocol, policy, size), np.arange(size)
    settled = np.flatnonzero(history.settled[:patients, 0])
    # A loss is known before the outcome whose number it bears.
    rank = 2 * history.settled[settled, 0] - np.isnan(history.reward[settled, 0])
    order, rank = settled[np.argsort(rank, kind="stable")], np.sort(rank)
    due = [0, *np.searchsorted(rank, 2 * history.seen_before[:patients, 0], side="right"), len(order)]
    for n in range(patients + 1):
        if len(arrived := order[due[n] : due[n + 1]]):
            patient = np.tile(arrived, size)
            reruns.observe(everyone.repeat(len(arrived)), patient, history.reward[patient, 0])
        for i in np.flatnonzero((events.reason == Reason.BOARD) & (events.enrolled == n)):
            columns = (events.cell, events.arm, events.statistic, events.threshold)
            reruns.closures.close(Eliminations(everyone, *(np.full(size, c[i]) for c in columns)), n, Reason.BOARD)
        if n < patients:
            x = history.x[n].map(lambda part: part.repeat(size, axis=0))
            reruns.allocate(x, history.eligible[n].repeat(size, axis=0), uniform[n])
    return reruns


def _statistics(protocol: Protocol, policy: RuleSettings, allocator: Allocator, outcomes: int) -> Floats:
    """The largest z over the arms as of so many outcomes, for each of the two tests: [trial, test]."""
    trials, monitor = np.arange(len(allocator.patients)), allocator.monitor
    comparisons = Comparisons(protocol, policy, len(trials), superiority=True)
    evidence = comparisons.as_of(allocator.history, trials, np.full(len(trials), outcomes))
    z = evidence.z
    if protocol.control is None:
        z = np.abs(evidence.means.difference / evidence.means.error()) * [1, np.nan]
    largest: Floats = np.where(np.isnan(z), -np.inf, z).max(axis=1)
    earlier = monitor.ended & (monitor.outcomes < outcomes)
    largest[earlier] = np.where(monitor.reason[earlier] == Reason.SUPERIORITY, np.inf, -np.inf)[:, None]
    return largest
