"""One policy, with everything around its rule, for a batch of trials."""

from dataclasses import dataclass

import numpy as np

from trialbandit.arrays import Bools, Floats, Ints
from trialbandit.batch import Batched
from trialbandit.engine.burn_in import BurnIn
from trialbandit.engine.closures import Closures, Reason
from trialbandit.engine.history import History
from trialbandit.engine.like_patients import among_like_patients
from trialbandit.engine.limits import Limits, draw
from trialbandit.engine.monitor import Monitor, StoppingTest
from trialbandit.patients import Patients
from trialbandit.policies.base import RuleSettings
from trialbandit.policies.choice import favor_best
from trialbandit.policies.looks import look_counts
from trialbandit.policies.regions import Eliminations, Regions
from trialbandit.protocol.model import Protocol


@dataclass(slots=True)
class Offer:
    """The next patient of each trial, with the probabilities that their arm will be drawn with."""

    x: Patients
    visible: Patients
    """The covariates that the rule sees."""
    eligible: Bools
    open: Bools
    probabilities: Floats


class Allocator(Batched):
    """Advances a batch of trials in lock step, one patient at a time. A live trial is a batch of one.

    Outcomes reach the rule only just before an allocation, all those that have come since the last.
    So the rule's state depends on the order of events alone, and not on how a caller groups them.

    A trial that has stopped still takes a row in each step until the caller drops it with `take`,
    but nothing that happens to it then counts.
    """

    per_trial = ("fed",)
    counters = ("prepared",)

    def __init__(
        self, protocol: Protocol, policy: RuleSettings, trials: int, test: StoppingTest | None, x: Patients | None
    ) -> None:
        self.context = context = protocol.context(policy)
        arms, patients = len(context.arms), context.patients
        self.rule = policy.build(context, trials)
        self.history = History(x or protocol.encoding.empty(patients, trials), arms)
        self.closures = Closures(self.rule.regions or Regions(context.encoding), trials, arms)
        restricted = np.array([arm.eligible is not None for arm in protocol.arms])
        self.burn_in = BurnIn(policy, context, restricted, trials)
        stops = look_counts(policy.stopping.looks, patients) if policy.stopping else []
        self.monitor = Monitor(test, stops, patients, trials)
        self.fed = np.zeros(trials, dtype=np.int64)
        """The outcomes that the rule has been given."""
        self.prepared = 0

        control = -1 if context.control is None else context.control
        self._spared = -1 if policy.closes_control() else control
        self._limits = Limits()
        if policy.adaptive:
            share = policy.control_share
            self._limits = Limits(policy.floor, policy.ceiling, control if share else -1, share or 0.0)
        self._learns = policy.adaptive
        self._screens = bool(restricted.any())
        self._compares_like = self._screens and not policy.personalizes(context)
        """A rule that sees no covariates would take the prognosis of those eligible for an arm for its effect."""
        self._released: Ints | None = None
        """By the number of outcomes seen, the number that the rule may use; None if all."""
        if policy.looks is not None:
            looks = np.array([0, *look_counts(policy.looks, patients)])
            self._released = looks[np.searchsorted(looks, np.arange(patients + 1), side="right") - 1]
        sees_fewer = context.encoding is not protocol.encoding
        self._columns = context.encoding.columns_in(protocol.encoding) if sees_fewer else None
        self._log = context.encoding.empty(patients, trials) if sees_fewer else self.history.x

    @property
    def patients(self) -> Ints:
        """Each trial's number of patients."""
        patients = np.empty_like(self.monitor.patients)
        patients.fill(self.history.enrolled)
        if self.monitor.test is not None:
            np.copyto(patients, self.monitor.patients, where=self.monitor.ended)
        return patients

    def allocate(self, x: Patients, eligible: Bools, uniform: Floats) -> Ints:
        """Allocate each trial's next patient with that trial's uniform number, and return the arms."""
        offer = self.offer(x, eligible)
        arm = draw(offer.probabilities, uniform)
        self.assign(offer, arm)
        return arm

    def offer(self, x: Patients, eligible: Bools) -> Offer:
        """The probabilities for each trial's next patient, who must be `eligible` for some arm.

        The first offer for a patient number brings the rule up to date; further ones change nothing.
        """
        patient = self.history.enrolled
        if patient >= self.context.patients:
            raise ValueError("the trial has all its patients")
        if self.prepared == patient:
            self._prepare(patient)
        visible, open = self.visible(x), eligible
        if np.count_nonzero(self.closures.count):
            if self.rule.regions is None and np.count_nonzero(eligible) == eligible.size:
                open = self.closures.active.copy()
            else:
                open = self.closures.open_for(visible[:, None], eligible[:, None])[:, 0]
        past = np.count_nonzero(self.burn_in.over)
        if past:
            probabilities = self._limits.apply(self.rule.probabilities(patient, visible, open), open)
        else:
            probabilities = np.empty(open.shape)
        if past < len(open):
            self.burn_in.overwrite(probabilities, open, self.closures.active)
        return Offer(x, visible, eligible, open, probabilities)

    def assign(self, offer: Offer, arm: Ints) -> None:
        patient, adaptive = self.history.enrolled, self.burn_in.over
        if self._screens:
            self.rule.screened(offer.visible, offer.eligible)
        self.rule.assigned(patient, offer.visible, arm, offer.probabilities, adaptive)
        self.rule.tally(offer.visible, offer.open, arm)
        self.history.enroll(offer.x, arm, offer.probabilities, offer.eligible, offer.open, adaptive)
        if self._columns is not None:
            self._log[patient] = offer.visible
        if np.count_nonzero(adaptive) < len(arm):
            self.burn_in.assigned(arm, offer.open, self.closures.active)

    def observe(self, trial: Ints, patient: Ints, reward: Floats) -> None:
        """Record outcomes in order of arrival, NaN for one that is lost, and hold the looks that fall due."""
        self.history.settle(trial, patient, reward)
        self.monitor.hold_due(self.history, self.closures)

    def finish(self) -> None:
        """No more patients or outcomes will come: hold the last look, and give the rule all outcomes."""
        self.monitor.hold_due(self.history, self.closures, closing=True)
        if self._learns:
            self._feed(self.history.seen.copy())

    def visible(self, x: Patients) -> Patients:
        """The covariates that the policy may use."""
        if self._columns is None:
            return x
        numbers, factors = self._columns
        return Patients(x.unit.take(numbers, -1), x.standard.take(numbers, -1), x.levels.take(factors, -1))

    def estimate(self, points: Patients, eligible: Bools | None = None) -> Floats:
        """Each arm's mean reward at `points` [trial, point], by the rule's model or else the arm's mean.

        Given the points' `eligible` arms, that mean is over the patients who could get all of those.
        """
        estimates = self.rule.estimate(self.visible(points), self.patients)
        if estimates is None:
            estimates = np.repeat(self.history.arm_means()[:, None], points.shape[1], axis=1)
            if self._screens and eligible is not None:
                among_like_patients(self.history, eligible, estimates)
        return estimates

    def recommend(self, points: Patients, eligible: Bools) -> Floats:
        """The arm that each trial would give future patients, with ties shared: [trial, point, arm].

        Of the arms open to the patient, that is the one which stopping selected, or else has the best estimate.
        """
        open = self.closures.open_for(self.visible(points), eligible, with_winners=True)
        arms = open.shape[2]
        selected = np.arange(arms) == self.monitor.selected[:, None, None]
        scores = np.where(selected, np.inf, self.estimate(points, eligible))
        return favor_best(scores.reshape(-1, arms), open.reshape(-1, arms)).reshape(open.shape)

    def _prepare(self, patient: int) -> None:
        self.prepared = patient + 1
        if not self._learns:
            return
        released = self.history.seen.copy() if self._released is None else self._released[self.history.seen]
        if self.monitor.test is not None:
            np.copyto(released, self.fed, where=self.monitor.ended)
        self._feed(released)
        if self.rule.regions and (proposed := self.rule.review(patient, self.closures.closed)):
            keep = (self.burn_in.over & ~self.monitor.ended)[proposed.trial]
            kept = Eliminations(*(column[keep] for column in vars(proposed).values()))
            self.closures.close(kept, patient, Reason.ELIMINATION, self._spared)

    def _feed(self, released: Ints) -> None:
        outcomes = self.history.outcomes(self.fed, released, self._log)
        self.fed = released
        taught = outcomes
        if self._compares_like:
            taught = outcomes.only(np.asarray(self.history.eligible[outcomes.patient, outcomes.trial].all(axis=1)))
        if len(taught):
            self.rule.observe(taught)
        if np.count_nonzero(self.burn_in.over) < len(released):
            self.burn_in.advance(self.history.enrolled, outcomes, self.closures.active)
