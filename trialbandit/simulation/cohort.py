"""The patients of a batch of simulated trials, with everything that could happen to them."""

import numpy as np

from trialbandit.arrays import Bools, Floats
from trialbandit.batch import Batched
from trialbandit.covariates import Distribution
from trialbandit.formula import Formula
from trialbandit.patients import Columns
from trialbandit.protocol.conduct import DAYS_A_MONTH, Conduct
from trialbandit.protocol.model import Protocol
from trialbandit.protocol.population import draw_covariates
from trialbandit.protocol.truth import Truth
from trialbandit.simulation.streams import Streams

FUTURE = 128
"""The fresh patients of each trial, on whom its final recommendation is judged."""
_BLOCK = 2**15  # patients who are made at once: few enough for a formula's intermediate values to stay in cache


class People(Batched):
    """Patients and their true means: [patient, trial, ...]."""

    per_patient = ("eligible", "member", "mean")

    def __init__(self, protocol: Protocol, *shape: int) -> None:
        self.x = protocol.encoding.empty(*shape)
        self.eligible = np.empty((*shape, len(protocol.arms)), dtype=np.bool_)
        self.member = np.empty((*shape, len(protocol.subgroups)), dtype=np.bool_)
        """Of each subgroup, by the true covariates."""
        self.mean = np.empty(self.eligible.shape)
        """Each arm's true mean reward."""

    def fill(self, rows: slice, truth: Truth, true: Columns, known: Columns) -> None:
        protocol, shape = truth.protocol, truth.eligible.shape[:-1]
        protocol.encoding.fill(self.x[rows], known)
        self.eligible[rows], self.member[rows] = truth.eligible, protocol.members(true, shape)
        for arm in range(len(protocol.arms)):
            self.mean[rows, ..., arm] = protocol.outcome.reward(truth.mean(arm))
        truth.insist()


def people(protocol: Protocol, truth: Truth, true: Columns, known: Columns) -> People:
    made = People(protocol, *truth.eligible.shape[:-1])
    made.fill(slice(None), truth, true, known)
    return made


class Cohort(Batched):
    """Depends on the scenario and not on the policy, so all policies meet the same patients.

    Times are in days if the protocol gives an accrual rate, and else in patients.
    """

    per_patient = ("reward", "lost", "enrolled_at", "known_at", "uniform")
    alike = ("enrolled_at", "known_at")

    def __init__(self, protocol: Protocol, scenario: str, streams: Streams) -> None:
        patients, trials, arms = protocol.trial.patients, len(streams.replicates), len(protocol.arms)
        conduct, maker = protocol.conduct_in(scenario), _Maker(protocol, scenario, streams)
        self.people, self.future = People(protocol, patients, trials), People(protocol, FUTURE, trials)
        self.first_columns = {name: np.empty(patients) for name in protocol.covariates}
        """The covariates of the first trial's patients, in their own units."""
        self.reward = np.empty((patients, trials, arms))
        self.lost = np.zeros((patients, trials, 1 if conduct.dropout is None else arms), dtype=np.bool_)
        """Like `known_at`, it is by arm, with an axis of length 1 where the arms agree."""
        delays = conduct.outcome_delay_days
        by_arm = isinstance(delays, Formula) and bool(delays.names)
        delay = np.zeros((patients, 1, 1) if delays is None else (patients, trials, arms if by_arm else 1))
        time = np.linspace(0, 1, patients)[:, None]
        for rows in _blocks(patients, trials):
            truth, known = maker.fill(self.people, rows, time[rows])
            maker.outcomes(truth, self.people.mean[rows], rows, self.reward[rows], self.lost[rows], delay[rows])
            for name, column in known.items():
                self.first_columns[name][rows] = column[:, 0]
        for rows in _blocks(FUTURE, trials):
            maker.fill(self.future, rows, None)
        self.enrolled_at, self.known_at = _times(protocol, conduct, delay, streams)
        self.uniform = streams.uniform("allocation", 0, patients)


def _blocks(patients: int, trials: int) -> list[slice]:
    step = max(1, _BLOCK // trials)
    return [slice(start, min(start + step, patients)) for start in range(0, patients, step)]


class _Maker:
    def __init__(self, protocol: Protocol, scenario: str, streams: Streams) -> None:
        self.protocol, self.scenario, self.streams = protocol, scenario, streams
        self.conduct = protocol.conduct_in(scenario)

    def uniform(self, purpose: str, rows: slice, future: bool = False) -> Floats:
        """Future patients come first in each stream, so that a longer trial starts with the same patients."""
        skipped = 0 if future else FUTURE
        return self.streams.uniform(purpose, skipped + rows.start, skipped + rows.stop)

    def fill(self, people: People, rows: slice, time: Floats | None) -> tuple[Truth, Columns]:
        """With no `time` they are future patients, who come at the trial's end."""
        protocol, shape = self.protocol, people.mean[rows].shape[:2]

        def who(at: tuple[int, ...]) -> str:
            patient = "a future patient" if time is None else f"patient {rows.start + at[0] + 1}"
            return f"{patient} of simulated trial {self.streams.replicates[at[1]] + 1}"

        true, known = draw_covariates(protocol, lambda purpose: self.uniform(purpose, rows, time is None))
        eligible = protocol.eligible(known, shape)
        truth = Truth(protocol, self.scenario, true, np.ones(()) if time is None else time, eligible, who)
        people.fill(rows, truth, true, known)
        return truth, known

    def outcomes(self, truth: Truth, mean: Floats, rows: slice, reward: Floats, lost: Bools, delay: Floats) -> None:
        """Fill in each patient's reward on each arm, whether it would be lost, and its delay in days."""
        kind, turn, delays = self.protocol.outcome.kind, self.protocol.outcome.reward, self.conduct.outcome_delay_days
        luck = kind.luck(self.uniform("outcome", rows))
        chance = None if self.conduct.dropout is None else self.uniform("dropout", rows)
        if isinstance(delays, Distribution):
            delay[..., 0] = delays.quantile(self.uniform("delay", rows))
        for arm in range(mean.shape[2]):
            outcome = kind.draw(turn(mean[..., arm]), truth.sd(arm), luck)
            reward[..., arm] = turn(outcome)
            if chance is not None:
                lost[..., arm] = chance < truth.dropout(arm, outcome)
            if isinstance(delays, Formula) and arm < delay.shape[2]:
                delay[..., arm] = truth.delay(arm, outcome)
        truth.insist()


def _times(protocol: Protocol, conduct: Conduct, delay: Floats, streams: Streams) -> tuple[Floats, Floats]:
    """When each patient is enrolled, and when their outcome or its loss is known."""
    patients, lag = protocol.trial.patients, conduct.outcome_lag or 0
    if conduct.accrual_per_month is None:
        enrolled_at = np.arange(float(patients)).reshape(-1, 1)
        return enrolled_at, enrolled_at[..., None] + lag
    expected = np.cumsum(-np.log1p(-streams.uniform("accrual", 0, patients)), axis=0)
    # Past the last patient, a lag runs out at the pace of accrual.
    later = np.arange(patients) + lag
    lagged = expected[np.minimum(later, patients - 1)] + np.maximum(later - patients + 1, 0)[:, None]
    enrolled_at, after_lag = (DAYS_A_MONTH * conduct.month_of(count) for count in (expected, lagged))
    window = protocol.outcome.window_days or 0.0
    return enrolled_at, np.maximum(after_lag[..., None] + delay, enrolled_at[..., None] + window)
