"""Tuning a policy's superiority threshold to a rate of false superiority."""

import math
from dataclasses import dataclass, replace

from trialbandit.errors import Failure
from trialbandit.planning.search import NORMAL, FreshReplicates, Probe, Search, stages
from trialbandit.protocol.model import Protocol
from trialbandit.simulation.batches import run_cells
from trialbandit.simulation.cell import Cell
from trialbandit.simulation.finished import Key
from trialbandit.simulation.runner import Runner

_SLOPE = 0.9  # of the rate's probit in that of 1 - threshold: 1 for a single look, a little less for many
_LEAST_EVENTS = 40
_CUSHION = 1.4  # standard errors by which the search aims below the target
_CONFIRMATIONS = 6
_STRICTEST = 1e-7


@dataclass(frozen=True)
class Calibrated:
    thresholds: dict[str, float]
    """The keys of `stopping` to set."""
    confirmed: dict[str, Probe]
    """By null scenario, from trials that the search did not see."""


def calibrate_policy(protocol: Protocol, policy: str, nulls: list[str], target: float, runner: Runner) -> Calibrated:
    """Search with 4 times the protocol's replicates a scenario, and confirm with twice as many fresh ones.

    A confirmation that exceeds the target in any scenario joins the search, and a stricter threshold is tried.
    """
    settings, fresh = protocol.policies[policy], FreshReplicates()
    stopping = settings.stopping
    assert stopping is not None
    replicates = max(protocol.simulation.replicates, math.ceil(_LEAST_EVENTS / target))
    aim = target - _CUSHION * math.sqrt(target * (1 - target) / (4 * replicates))
    loosest = 0.99 / len(protocol.arms) if stopping.inferiority and protocol.control is None else 0.49
    searches = {scenario: Search(lambda _: _SLOPE) for scenario in nulls}

    def thresholds(tail: float) -> dict[str, float]:
        return {"superiority": round(1 - tail, 12)} | ({"inferiority": tail} if stopping.inferiority else {})

    def probe(tail: float, trials: int) -> dict[str, Probe]:
        tuned = settings.model_copy(update={"stopping": stopping.model_copy(update=thresholds(tail))})
        numbers = fresh(trials)
        changed = replace(protocol, policies={policy: tuned})
        cells = [Cell(changed, s, policy, numbers, profiled=False, families=("stopping",)) for s in nulls]
        for search, results in zip(searches.values(), run_cells(cells, runner), strict=True):
            search.probes.append(Probe(NORMAL.inv_cdf(tail), results.estimate(Key("superiority"))[0], trials))
        return {scenario: search.probes[-1] for scenario, search in searches.items()}

    def next_tail(at_most: float) -> float:
        tail = NORMAL.cdf(min(search.root(aim)[0] for search in searches.values()))
        return float(f"{min(max(tail, _STRICTEST), at_most):.4g}")

    tail = min(max(1 - (stopping.superiority or 1 - target / 2), 1e-4), loosest)
    for trials in stages(4 * replicates, math.ceil(_LEAST_EVENTS / target / 4)):
        probe(tail, trials)
        tail = next_tail(loosest)
    for _ in range(_CONFIRMATIONS):
        confirmed = probe(tail, 2 * replicates)
        worst = max(found.rate for found in confirmed.values())
        if worst <= target:
            return Calibrated(thresholds(tail), confirmed)
        tail = next_tail(tail * aim / worst)
    raise Failure(
        f"no threshold for the policy {policy!r} was confirmed: at the last one tried, false superiority was "
        f"{worst:.2%}, above the target of {target:.2%}. Nothing was written"
    )
