"""A batch of simulated trials, run in lock step."""

from collections.abc import Iterator

import numpy as np

from trialbandit.analysis.stopping import build_allocator
from trialbandit.batch import Batched
from trialbandit.simulation.arrivals import Arrivals
from trialbandit.simulation.cell import PROFILED, Cell
from trialbandit.simulation.cohort import Cohort
from trialbandit.simulation.streams import Streams

_STOPPED_SHARE = 0.4  # dropping stopped trials copies the batch, so it waits until this share has stopped
_COPY_STEPS = 0.35  # where the rule costs next to nothing, a copy takes as long as this share of a trial's steps


class Trace(Batched):
    """One of a rule's diagnostics: [trial, checkpoint, ...]."""

    per_trial = ("values",)

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.values = np.full(shape, np.nan, dtype=np.float32)


class Trials(Batched):
    per_trial = ("replicate",)

    def __init__(self, cell: Cell) -> None:
        protocol, count = cell.protocol, len(cell.replicates)
        self.cell = cell
        self.replicate = np.array(cell.replicates)
        self.cohort = Cohort(protocol, cell.scenario, Streams(protocol.simulation.seed, cell.replicates))
        self.allocator = build_allocator(protocol, cell.settings, count, self.cohort.people.x)
        self.arrivals = Arrivals(self.cohort)
        self.traces: dict[str, Trace] = {}

    def run(self) -> Iterator["Trials"]:
        """Run every trial to its end, and yield the finished ones, in one group or several."""
        batch, planned = self, self.cell.protocol.trial.patients
        traced = self.cell.profiled and self.cell.replicates.start < PROFILED
        checkpoints = {int(n): i for i, n in enumerate(self.cell.checkpoints)} if traced else {}
        policy = self.cell.settings
        light = not policy.adaptive or (policy.looks is not None and not policy.uses_covariates)
        copy_steps = _COPY_STEPS * planned * light
        for patient in range(planned):
            batch._deliver(patient)
            ended = batch.allocator.monitor.ended
            stopped = int(np.count_nonzero(ended)) if policy.stopping else 0
            if stopped == len(ended):
                break
            if stopped > len(ended) * max(_STOPPED_SHARE, copy_steps / (planned - patient)):
                yield batch.take(np.flatnonzero(ended))._finished()
                batch = batch.take(np.flatnonzero(~ended))
            batch._enroll(patient)
            if patient + 1 in checkpoints:
                batch._trace(checkpoints[patient + 1])
        yield batch._finished()

    def _deliver(self, before_patient: int | None) -> None:
        allocator, enrolled_at = self.allocator, self.cohort.enrolled_at
        time = np.full(enrolled_at.shape[1], np.inf) if before_patient is None else enrolled_at[before_patient]
        for group in self.arrivals.before(time, self.cohort, allocator.history.arm, allocator.patients):
            allocator.observe(*group)

    def _enroll(self, patient: int) -> None:
        people = self.cohort.people
        self.allocator.allocate(people.x[patient], people.eligible[patient], self.cohort.uniform[patient])

    def _trace(self, checkpoint: int) -> None:
        running = ~self.allocator.monitor.ended
        for name, values in self.allocator.rule.diagnostics().items():
            if name not in self.traces:
                self.traces[name] = Trace((len(values), len(self.cell.checkpoints), *values.shape[1:]))
            self.traces[name].values[running, checkpoint] = values[running]

    def _finished(self) -> "Trials":
        """Patients who were enrolled are followed up, also after a stop."""
        self._deliver(None)
        self.allocator.finish()
        return self
