"""The analysis that the protocol plans, for a batch of simulated trials or for one real trial."""

from dataclasses import dataclass

import numpy as np

from trialbandit.analysis import scales
from trialbandit.analysis.adjusted import AdjustedTest
from trialbandit.analysis.boundaries import TAIL, anytime, boundaries
from trialbandit.analysis.comparisons import AVERAGE, SUBGROUP, Comparisons, Evidence, pairs_of, student
from trialbandit.analysis.naive import naive_comparison
from trialbandit.analysis.notes import notes_on
from trialbandit.analysis.sequential import Sequential
from trialbandit.arrays import Bools, Floats, Ints
from trialbandit.engine.allocator import Allocator
from trialbandit.engine.monitor import Monitor
from trialbandit.errors import InputError
from trialbandit.policies.base import RuleSettings
from trialbandit.protocol.model import Protocol


@dataclass(frozen=True)
class Test:
    """One hypothesis for each arm but control: [trial, arm]."""

    z: Floats
    """Larger favors the arm. NaN where there is no test."""
    p_value: Floats
    """One-sided and nominal. Multiplicity and looks are allowed for in `level`."""
    level: Floats
    """What `p_value` had to be below."""
    rejected: Bools


@dataclass(frozen=True)
class Findings:
    """Each arm against control. Arrays are [trial, arm, group] unless they say otherwise, and NaN is "none".

    Means and effects are in the outcome's own direction and units: if lower is better, a good arm has a
    negative difference, or a ratio below 1.
    """

    arms: tuple[str, ...]
    """All but control, in the protocol's order."""
    groups: tuple[str, ...]
    """The empty name, for all patients; then the protocol's subgroups."""
    scale: str
    """In words: "mean difference", "risk difference", "risk ratio" or "odds ratio"."""
    estimate: Floats
    """The average effect among the patients who are eligible for both arms."""
    low: Floats
    high: Floats
    """Its 95% interval, which allows for looks and closures, and not for the number of arms or groups.
    With no events on one arm a ratio has no estimate, and one end of its interval is 0 or infinite."""
    arm_mean: Floats
    control_mean: Floats
    """The adjusted mean outcomes behind `estimate`."""
    patients: Ints
    """Those whom the estimate covers, whatever arm they got."""
    cut: Bools
    """The comparison ended when one of the two arms could no longer be given to everyone in the group."""
    average: Test
    """The arm is better on average; with a margin, non-inferior."""
    subgroup: Test
    """The arm benefits some patients."""
    primary: Test
    """Whichever of those two the protocol makes confirmatory."""
    naive: Test
    """The unadjusted z-test on all outcomes, for comparison only: it is not valid after adaptation."""
    score_z: Floats
    """The score test of whether the arm helps no patient, on all outcomes, for information: [trial, arm]."""
    naive_estimate: Floats
    """From the arms' raw means: [trial, arm]."""
    notes: tuple[str, ...]
    """The method in plain sentences and, for a batch of one, what a reader must know about this trial."""


def analyze(protocol: Protocol, policy: RuleSettings, allocator: Allocator, member: Bools) -> Findings:
    """Analyze the allocator's trials as they stand. Nothing in it is changed.

    Estimates use every outcome. With `stopping`, tests use the looks that have been held, so call
    `allocator.finish()` first if the trial is over. Without it, this is taken to be the one final analysis.

    Args:
        protocol: It must have a control arm.
        policy: The one that allocated.
        allocator: As from `build_allocator`.
        member: Who is in each of the protocol's subgroups: [patient, trial, subgroup], for all enrolled.
    """
    from scipy.special import ndtr

    history, context = allocator.history, protocol.context(policy)
    trials, groups = np.arange(len(history.seen)), ("", *protocol.subgroups)
    if protocol.control is None:
        raise InputError("the analysis compares arms with control, and no arm of the protocol has control = true")
    if groups[1:] and (len(member) < history.enrolled or member.shape[1:] != (len(trials), len(groups) - 1)):
        raise ValueError("member must have the axes [patient, trial, subgroup]")

    def tests(sequential: Sequential) -> list[Test]:
        (rejected, needed), z = sequential.verdict(trials), sequential.z
        return [Test(z[..., j], ndtr(-z[..., j]), ndtr(-needed[..., j]), rejected[..., j]) for j in (AVERAGE, SUBGROUP)]

    sequential = Sequential(protocol, policy, len(trials))
    evidence, spread = _follow(protocol, policy, allocator, member, sequential)
    if policy.is_deterministic(context):
        sequential = Sequential(protocol, policy, len(trials))
        evidence.means.mean[:] = evidence.score[:] = np.nan
    spread = np.where(evidence.cut, np.maximum(spread, anytime(TAIL, evidence.patients, context.patients)), spread)
    low, high = scales.natural(
        protocol, scales.interval(protocol, evidence.means, student(spread, evidence.means.freedom))
    )
    means = np.clip(protocol.outcome.reward(evidence.means.mean), *protocol.outcome.kind.means)
    average, subgroup = tests(sequential)
    raw, naive_z = naive_comparison(protocol, history)
    naive = Sequential(protocol, policy, len(trials))
    naive.single(naive_z)
    return Findings(
        arms=tuple(protocol.arm_names[k] for k in pairs_of(protocol)[:, 0]),
        groups=groups,
        scale=protocol.analysis.scale_name(context),
        estimate=scales.natural(protocol, scales.contrast(protocol, evidence.means.mean)),
        low=low,
        high=high,
        arm_mean=means[..., 0],
        control_mean=means[..., 1],
        patients=evidence.patients.astype(np.int64),
        cut=evidence.cut,
        average=average,
        subgroup=subgroup,
        primary=average if protocol.analysis.primary == "average" else subgroup,
        naive=tests(naive)[AVERAGE],
        score_z=evidence.score,
        naive_estimate=scales.natural(protocol, scales.contrast(protocol, raw)),
        notes=tuple(notes_on(protocol, policy, allocator, evidence)),
    )


def _follow(
    protocol: Protocol, policy: RuleSettings, allocator: Allocator, member: Bools, sequential: Sequential
) -> tuple[Evidence, Floats]:
    """Hold each trial's looks again. Returns the evidence of all outcomes, and the z of its intervals."""
    history, monitor = allocator.history, allocator.monitor
    trials = np.arange(len(history.seen))
    test = _test_on_record(protocol, monitor)
    if test and not protocol.subgroups:
        comparisons = test.comparisons.take(trials)
    else:
        comparisons = Comparisons(protocol, policy, len(trials), len(protocol.subgroups))
    for number in range(monitor.held.max()):
        due = np.flatnonzero(monitor.held > number)
        outcomes = np.full(len(due), monitor.looks[number])
        tested = test.tested[due, number] if test else comparisons.as_of(history, due, outcomes, member).tested
        sequential.look(due, np.full(len(due), number), np.full(len(due), False), tested)
    # A last look that fell on a planned one has been held above.
    final = monitor.ended & ~monitor.early & (monitor.looks[monitor.held - 1] != monitor.planned)
    final |= policy.stopping is None
    evidence = comparisons.as_of(history, trials, history.seen + 1, member)
    sequential.look(trials[final], monitor.held[final], final[final], evidence.tested[final])
    repeated = boundaries(sequential.spending, TAIL, sequential.fractions)
    spread = np.where(final, repeated.final[monitor.held], repeated.interim[monitor.held - 1])
    return evidence, spread[:, None, None]


def _test_on_record(protocol: Protocol, monitor: Monitor) -> AdjustedTest | None:
    """The stopping test, if it has made this analysis at every look. After a correction it may not have."""
    test = monitor.test
    if not isinstance(test, AdjustedTest) or test.comparisons.protocol is not protocol:
        return None
    held = np.arange(len(monitor.looks)) < monitor.held[:, None]
    return test if (test.outcomes == monitor.looks)[held].all() else None
