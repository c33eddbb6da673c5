"""Putting a policy's allocator together with its stopping test."""

from trialbandit.analysis.adjusted import AdjustedTest
from trialbandit.analysis.posterior import PosteriorTest
from trialbandit.engine.allocator import Allocator
from trialbandit.patients import Patients
from trialbandit.policies.base import RuleSettings
from trialbandit.protocol.model import Protocol


def build_allocator(protocol: Protocol, policy: RuleSettings, trials: int, x: Patients | None = None) -> Allocator:
    """The allocator that simulation, replay and live trials all use. `x` is as for `History`."""
    if policy.stopping is None:
        return Allocator(protocol, policy, trials, None, x)
    test = PosteriorTest if policy.stopping.statistic == "posterior" else AdjustedTest
    return Allocator(protocol, policy, trials, test(protocol, policy, trials), x)
