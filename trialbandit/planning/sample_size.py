"""The fewest patients that reach a power."""

import math
from dataclasses import dataclass, replace

from trialbandit.planning.search import NORMAL, FreshReplicates, Probe, Search, pooled, stages
from trialbandit.policies.base import RuleSettings
from trialbandit.policies.looks import Looks, look_counts
from trialbandit.protocol.model import Protocol
from trialbandit.simulation.batches import run_cells
from trialbandit.simulation.cell import Cell
from trialbandit.simulation.finished import Key
from trialbandit.simulation.runner import Runner

_SCOUTS = 200  # trials a probe, until the answer is near
_MOST_SCOUTINGS = 12
_LARGEST_STEP = 2.0  # in the root of the size
_CURVE = (0.25, 0.5, 0.75, 1.25, 1.5)


@dataclass(frozen=True)
class Sized:
    scenario: str
    policy: str
    patients: int | None
    """None if the largest size that may be tried does not reach the power."""
    error: float
    """The Monte Carlo standard error of `patients`."""
    confirmed: Probe
    """The power at that size, or at the largest, on trials that the search did not see."""
    enrolled: float
    """The mean size there, with early stopping."""
    curve: list[Probe]
    """Every size that was tried, in order; `x` is the root of the size."""


def resized(protocol: Protocol, policy: str, patients: int) -> Protocol:
    """With another size. Looks keep their fractions of it; a burn-in keeps its number of patients."""
    planned = protocol.trial.patients

    def scaled(looks: Looks) -> list[int]:
        return sorted({max(1, round(look * patients / planned)) for look in look_counts(looks, planned)})

    settings: RuleSettings = protocol.policies[policy]
    if settings.looks is not None:
        settings = settings.model_copy(update={"looks": scaled(settings.looks)})
    if settings.stopping:
        stopping = settings.stopping.model_copy(update={"looks": scaled(settings.stopping.looks)})
        settings = settings.model_copy(update={"stopping": stopping})
    changed = replace(
        protocol, trial=protocol.trial.model_copy(update={"patients": patients}), policies={policy: settings}
    )
    if problems := [p.under("policies", policy) for p in settings.all_problems(changed.context(settings))]:
        raise protocol.source.error(replace(p, message=f"{p.message} (with {patients:,} patients)") for p in problems)
    return changed


class Sizer:
    """Power's probit is about linear in the root of the size, and starts from the test's level."""

    def __init__(self, protocol: Protocol, scenario: str, policy: str, key: Key, most: int, runner: Runner) -> None:
        self.protocol, self.scenario, self.policy, self.key, self.runner = protocol, scenario, policy, key, runner
        self.most = most
        self.fewest = min(max(2 * len(protocol.arms), protocol.policies[policy].burn_in or 0), most)
        level = NORMAL.inv_cdf(protocol.analysis.alpha)
        self.search = Search(lambda probe: max(probe.probit - level, 0.3) / probe.x)
        self.fresh = FreshReplicates()
        self.enrolled = math.nan

    def probe(self, patients: int, trials: int) -> Probe:
        protocol = resized(self.protocol, self.policy, patients)
        families = ("stopping", "inference") if self.key.metric.startswith("reject") else ("stopping",)
        cell = Cell(protocol, self.scenario, self.policy, self.fresh(trials), profiled=False, families=families)
        (results,) = run_cells([cell], self.runner)
        self.search.probes.append(Probe(math.sqrt(patients), results.estimate(self.key)[0], trials))
        self.enrolled = results.estimate(Key("patients"))[0]
        return self.search.probes[-1]

    def _allowed(self, patients: float) -> int:
        return min(max(math.ceil(patients), self.fewest), self.most)

    def _scout(self, power: float) -> int:
        """Step from the protocol's size until a small probe is near the power, or a bound is in the way."""
        patients = self._allowed(self.protocol.trial.patients)
        for _ in range(_MOST_SCOUTINGS):
            probe = self.probe(patients, _SCOUTS)
            root = Search(self.search.slope, [probe]).root(power)[0]
            step = _LARGEST_STEP if probe.rate < 1 else 1 / _LARGEST_STEP
            root = min(max(root, probe.x / _LARGEST_STEP), probe.x * step)
            previous, patients = patients, self._allowed(root**2)
            if patients == previous or abs(root / probe.x - 1) < 0.08:
                break
        return patients

    def run(self, power: float) -> Sized:
        """Search with 4 times the protocol's replicates, confirm with as many fresh ones, and fill in the curve."""
        replicates, patients, error = max(self.protocol.simulation.replicates, _SCOUTS), self._scout(power), math.nan
        confirmed = self.search.probes[-1]
        if patients < self.most or confirmed.rate + 3 * confirmed.error >= power:
            for trials in stages(4 * replicates, _SCOUTS):
                self.probe(patients, trials)
                root, spread = self.search.root(power)
                patients, error = self._allowed(max(root, 0) ** 2), 2 * abs(root) * spread
            confirmed = self.probe(patients, replicates)
        enrolled, reached = self.enrolled, patients < self.most or confirmed.rate >= power
        for size in sorted({self._allowed(share * patients) for share in _CURVE} - {patients}) if reached else ():
            self.probe(size, max(_SCOUTS, replicates // 4))
        found, error = (patients, error) if reached else (None, math.nan)
        return Sized(self.scenario, self.policy, found, error, confirmed, enrolled, pooled(self.search.probes))
