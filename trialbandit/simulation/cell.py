"""One unit of simulation: a policy in a scenario, for some replicates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trialbandit.arrays import Ints
from trialbandit.policies.base import RuleSettings
from trialbandit.protocol.model import Protocol

PROFILED = 1000
"""Figures that follow trials over time or over a covariate use at most this many, the first."""
CHECKPOINTS = 40


@dataclass(frozen=True)
class Cell:
    protocol: Protocol
    """Its `simulation.seed` is the seed."""
    scenario: str
    policy: str
    replicates: range
    profiled: bool = True
    """Whether to keep what the report's figures need, and not only the metrics."""
    families: tuple[str, ...] = ()
    """The families of metrics to measure, by their modules' names; by default all."""

    @property
    def settings(self) -> RuleSettings:
        return self.protocol.policies[self.policy]

    @cached_property
    def checkpoints(self) -> Ints:
        return checkpoints(self.protocol.trial.patients)

    def split(self, size: int) -> list["Cell"]:
        """Batches of nearly equal sizes, none above `size`, each with no more of the protocol than it needs."""
        total, protocol = len(self.replicates), self.protocol.select([self.policy], [self.scenario])
        count = -(-total // size)
        ends = [total * part // count for part in range(count + 1)]
        return [
            replace(self, protocol=protocol, replicates=self.replicates[ends[i] : ends[i + 1]]) for i in range(count)
        ]


def checkpoints(patients: int) -> Ints:
    """The numbers of patients at which figures follow a trial."""
    return np.unique(np.ceil(np.arange(1, CHECKPOINTS + 1) * patients / CHECKPOINTS).astype(np.int64))
