"""What the report's figures need of the profiled trials, beyond their metrics."""

import numpy as np

from trialbandit.arrays import Array, Bools, Floats, Ints
from trialbandit.compiled import cpu, kernel
from trialbandit.simulation.finished import Finished, extremes, shortfall
from trialbandit.simulation.results import Arrays
from trialbandit.simulation.views import bins_of, shown_covariates, slice_along


def traces(done: Finished, kept: Bools) -> Arrays:
    """`regret` so far at each checkpoint: [trial, checkpoint]."""
    regret = np.zeros((len(kept), len(done.cell.checkpoints)))
    truth = done.cohort.people.mean, done.cohort.people.eligible
    _regret(np.where(kept, done.patients, 0), done.allocator.history.arm, *truth, _periods(done), regret)
    return {"regret": np.cumsum(regret[kept], axis=1)}


def tallies(done: Finished, kept: Bools) -> Arrays:
    """Counts by arm, each [bin, arm].

    `allocation` is of patients between checkpoints and `allocation/<covariate>` of patients in the
    covariate's bins. `recommended/<covariate>` is of future patients, in units of 1 / 2520.
    """
    protocol, history = done.protocol, done.allocator.history
    patients, arms = np.where(kept, done.patients, 0), len(protocol.arms)

    def count(bins: Ints, size: int) -> Array:
        counts = np.zeros((size, arms), dtype=np.int64)
        _count(patients, history.arm, bins, counts)
        return counts

    found = {"allocation": count(_periods(done)[:, None], len(done.cell.checkpoints))}
    votes = np.rint(2520 * done.recommended[kept]).reshape(-1, arms)
    for name in shown_covariates(protocol, done.cell.scenario):
        size, bins = bins_of(protocol, name, history.x)
        found[f"allocation/{name}"] = count(bins, size)
        future = bins_of(protocol, name, done.future_x)[1][kept].ravel()
        by_arm = [np.bincount(future, votes[:, k], size) for k in range(arms)]
        found[f"recommended/{name}"] = np.stack(by_arm, axis=1).astype(np.int64)
    return found


def example(done: Finished) -> Arrays:
    """The first replicate, which must be the first trial here. Outcomes are in their own direction.

    `estimate/<covariate>` and `uncertainty/<covariate>` follow `views.slice_along`: [point, arm].
    """
    protocol, size = done.protocol, done.patients[0]
    allocator = done.allocator.take(np.zeros(1, dtype=np.int64))
    history, monitor = allocator.history, allocator.monitor
    found = {
        "arm": history.arm[:size, 0],
        "probability": history.probability[:size, 0],
        "outcome": protocol.outcome.reward(history.reward[:size, 0]),
        "adaptive": history.adaptive[:size, 0],
        "stop": np.array([monitor.reason[0], monitor.selected[0], monitor.outcomes[0]]),
        **{f"covariate/{name}": column[:size] for name, column in done.cohort.first_columns.items()},
    }
    for name in shown_covariates(protocol, done.cell.scenario) if done.cell.settings.adaptive else ():
        columns = slice_along(protocol, name)
        points = protocol.encoding.encode(columns, columns[name].shape)[None]
        found[f"estimate/{name}"] = protocol.outcome.reward(allocator.estimate(points)[0])
        if (spread := allocator.rule.uncertainty(allocator.visible(points))) is not None:
            found[f"uncertainty/{name}"] = spread[0]
    return found


def _periods(done: Finished) -> Ints:
    """For each patient, the next checkpoint."""
    return np.searchsorted(done.cell.checkpoints, np.arange(1, done.protocol.trial.patients + 1))


@kernel
def _regret(patients: Ints, arms: Ints, mean: Floats, eligible: Bools, period: Ints, out: Floats) -> None:
    cpu.short_loops()
    for n in range(len(arms)):
        for t in range(len(patients)):
            if n < patients[t]:
                out[t, period[n]] += shortfall(mean[n, t, arms[n, t]], extremes(mean[n, t], eligible[n, t])[1])


@kernel
def _count(patients: Ints, arms: Ints, bins: Ints, out: Ints) -> None:
    """`bins` is [patient, trial], or [patient, 1] if the trials agree."""
    for n in range(len(arms)):
        for t in range(len(patients)):
            if n < patients[t]:
                out[bins[n, min(t, bins.shape[1] - 1)], arms[n, t]] += 1
