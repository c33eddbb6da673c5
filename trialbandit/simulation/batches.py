"""Cells, split into batches that fit in memory, each reduced to its results before the next starts."""

from collections.abc import Callable, Sequence

from trialbandit import bounds
from trialbandit.analysis.stopping import build_allocator
from trialbandit.engine.batch_size import trials_at_once
from trialbandit.errors import Problem
from trialbandit.protocol.model import Protocol
from trialbandit.simulation import metrics, profiles
from trialbandit.simulation.cell import PROFILED, Cell
from trialbandit.simulation.cohort import FUTURE
from trialbandit.simulation.finished import Finished
from trialbandit.simulation.results import Arrays, Results, merge
from trialbandit.simulation.runner import Runner
from trialbandit.simulation.trials import Trials


def run_batch(cell: Cell) -> Results:
    return merge([_reduce(trials) for trials in Trials(cell).run()])


def _reduce(trials: Trials) -> Results:
    done = Finished(trials.cell, trials.replicate, trials.cohort, trials.allocator)
    events = dict(vars(done.allocator.closures.events()))
    events["replicate"] = done.replicate[events.pop("trial")]
    kept = done.replicate < PROFILED
    if not (done.cell.profiled and kept.any()):
        return Results(done.replicate, metrics.measure(done), events)
    traces: Arrays = {name: trace.values[kept] for name, trace in trials.traces.items()}
    traces |= profiles.traces(done, kept) | {"replicate": done.replicate[kept]}
    example = profiles.example(done) if done.replicate[0] == 0 else {}
    return Results(done.replicate, metrics.measure(done), events, traces, profiles.tallies(done, kept), example)


def batch_size(cell: Cell) -> int:
    protocol = cell.protocol
    arms, timed = len(protocol.arms), protocol.conduct_in(cell.scenario).accrual_per_month is not None
    numbers = 2 + 2 * arms + len(protocol.covariates) + (4 + arms) * timed
    return trials_in_memory(protocol, cell.policy, 8 * numbers * (FUTURE + protocol.trial.patients))


def trials_in_memory(protocol: Protocol, policy: str, beside: int) -> int:
    """The trials that fit the memory budget, with so many bytes each `beside` their allocator.

    Refuses a trial that alone is past the limit.
    """
    size = beside
    try:
        if size <= bounds.TRIAL_BYTES:
            allocator = build_allocator(protocol, protocol.policies[policy], 1)
            size += allocator.nbytes
    except MemoryError:
        size = bounds.TRIAL_BYTES + 1
    if size > bounds.TRIAL_BYTES:
        message = (
            f"needs more than the limit of {bounds.TRIAL_BYTES >> 30} GB a trial; use fewer patients or covariates"
        )
        raise protocol.source.error([Problem(message, ("policies", policy))])
    return trials_at_once(allocator, beside)


def run_cells(
    cells: Sequence[Cell],
    runner: Runner,
    *,
    batch: int | None = None,
    finished: Callable[[Cell, Results], None] = lambda cell, results: None,
) -> list[Results]:
    """Simulate the cells. Their results do not depend on the runner or on `batch`, the batch size.

    `finished` is called as soon as a cell is complete.
    """
    spread = -(-sum(len(cell.replicates) for cell in cells) // runner.workers)
    splits = [cell.split(batch or min(batch_size(cell), max(spread, 32))) for cell in cells]
    owner = [index for index, batches in enumerate(splits) for _ in batches]
    tasks = [task for batches in splits for task in batches]
    parts: list[list[Results]] = [[] for _ in cells]
    results: dict[int, Results] = {}
    for position, part in runner.map(run_batch, tasks, [len(task.replicates) for task in tasks]):
        index = owner[position]
        parts[index].append(part)
        if len(parts[index]) == len(splits[index]):
            results[index], parts[index] = merge(parts[index]), []
            finished(cells[index], results[index])
    return [results[index] for index in range(len(cells))]
