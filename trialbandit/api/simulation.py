"""Simulating a protocol's operating characteristics."""

import json
import os
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path

from trialbandit import bounds
from trialbandit.api.study import Study
from trialbandit.api.workers import running
from trialbandit.errors import InputError, Problem
from trialbandit.files import check_folder, read_text
from trialbandit.protocol.load import ProtocolLike, load
from trialbandit.protocol.model import Protocol
from trialbandit.protocol.tables import Reader
from trialbandit.simulation.batches import run_cells
from trialbandit.simulation.cell import Cell
from trialbandit.simulation.results import Results
from trialbandit.simulation.runner import Progress
from trialbandit.simulation.store import Store

Names = str | Sequence[str] | None

_WRITTEN = ("summary.csv", "replicates.csv", "eliminations.csv", "run.json", "report.html", "report.pdf")


def prepared(
    protocol: ProtocolLike,
    replicates: int | None,
    seed: int | None,
    policy: Names = None,
    scenario: Names = None,
) -> Protocol:
    """The protocol with a command's options applied. It must have a scenario."""
    loaded = load(protocol)
    if not loaded.scenarios:
        raise loaded.source.error(
            [Problem("needs at least one entry: a hypothesized truth to simulate", ("scenarios",))]
        )
    return with_options(loaded, replicates, seed, policy, scenario)


def with_options(
    loaded: Protocol, replicates: int | None, seed: int | None, policy: Names = None, scenario: Names = None
) -> Protocol:
    given = {key: value for key, value in (("replicates", replicates), ("seed", seed)) if value is not None}
    reader = Reader()
    simulation = reader.table("simulation", loaded.simulation.model_dump() | given, ())
    if reader.problems:
        raise InputError(reader.problems)
    policies, scenarios = ([names] if isinstance(names, str) else names or () for names in (policy, scenario))
    return replace(loaded.select(policies, scenarios), simulation=simulation)


def check_batch(batch: int | None) -> None:
    if batch is not None and batch < 1:
        raise InputError(f"batch is {batch}; it must be at least 1")


def _cells(protocol: Protocol) -> list[Cell]:
    replicates = range(protocol.simulation.replicates)
    return [
        Cell(protocol, scenario, policy, replicates) for scenario in protocol.scenarios for policy in protocol.policies
    ]


def _store(out: str | os.PathLike[str], protocol: Protocol) -> Store:
    return Store(check_folder(Path(out), _WRITTEN, protocol.files))


def simulate(
    protocol: ProtocolLike,
    *,
    out: str | os.PathLike[str] | None = None,
    replicates: int | None = None,
    seed: int | None = None,
    policy: Names = None,
    scenario: Names = None,
    report: bool = True,
    workers: int | None = None,
    scheduler: str | Executor | None = None,
    batch: int | None = None,
    progress: Progress | None = None,
) -> Study:
    """Simulate every policy in every scenario.

    The results depend on the protocol and its seed alone: not on `workers`, `scheduler` or `batch`,
    nor on which other policies and scenarios are run.

    Args:
        protocol: The path of a TOML file, or the same tables as a dict.
        out: A folder for the tables and the report. Finished cells are kept there, and a rerun reuses
            those that have not changed. By default nothing is written.
        replicates: Simulated trials for each scenario and policy, in place of the protocol's number.
        seed: In place of the protocol's.
        policy: The names of the policies to run; by default all.
        scenario: The same for scenarios.
        report: Whether `out` gets report.pdf and report.html too.
        workers: Processes to use; by default all cores. With a `scheduler`, those to split the work for.
        scheduler: The address of a Dask scheduler, or any `concurrent.futures.Executor`.
        batch: Trials that advance together; by default sized to fit in memory.
        progress: Called with the number of trials done, and the number in all.
    """
    chosen = prepared(protocol, replicates, seed, policy, scenario)
    check_batch(batch)
    cells, store = _cells(chosen), None if out is None else _store(out, chosen)
    found = {(c.scenario, c.policy): store.get(c) if store else None for c in cells}

    def keep(cell: Cell, results: Results) -> None:
        found[cell.scenario, cell.policy] = results
        if store:
            store.put(cell, results)

    with running(workers, scheduler, progress) as runner:
        run_cells([c for c in cells if found[c.scenario, c.policy] is None], runner, batch=batch, finished=keep)
    study = Study(chosen, {name: results for name, results in found.items() if results})
    if out is not None and store:
        study.write(out, report=report)
        if not policy and not scenario:
            store.keep_only(cells)
    return study


def redraw(protocol: ProtocolLike, out: str | os.PathLike[str]) -> Study:
    """Write the report of a study in `out` again, without simulating: after changing the title or logo, say."""
    file = Path(out) / "run.json"
    try:
        run = json.loads(read_text(file, 64 * bounds.PROTOCOL_BYTES))
        options = (
            run["replicates"],
            run["seed"],
            list(run["protocol"]["policies"]),
            list(run["protocol"]["scenarios"]),
        )
    except (json.JSONDecodeError, KeyError, TypeError):
        raise InputError(f"{file} was not written by simulate") from None
    chosen = prepared(protocol, *options)
    store, found = _store(out, chosen), {}
    for cell in _cells(chosen):
        if (results := store.get(cell)) is None:
            raise InputError(
                f"{out} has no results for the policy {cell.policy!r} in the scenario {cell.scenario!r} as they "
                "now stand, from this version; run simulate"
            )
        found[cell.scenario, cell.policy] = results
    study = Study(chosen, found)
    study.write(out)
    return study
