"""What a rule is, and the keys that every policy has."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Annotated, ClassVar

from pydantic import Field

from trialbandit.arrays import Array, Bools, Floats, Ints
from trialbandit.batch import Batched
from trialbandit.context import Context, Outcomes
from trialbandit.errors import Problem
from trialbandit.patients import Patients
from trialbandit.policies.looks import Looks, describe_looks, look_problems
from trialbandit.policies.regions import Eliminations, Regions
from trialbandit.policies.stopping import Stopping
from trialbandit.settings import Chance, Name, Probability, Settings
from trialbandit.wording import listed

FLOOR_SHARE = 0.4
"""The default floor is this share of an equal allocation."""


class Rule(Batched, ABC):
    """An allocation rule, holding many trials that advance in lock step. It never draws.

    `patient` counts from 0 and is the same in all trials. Before each allocation the allocator calls
    `observe` (once, if there are new outcomes), `review` and `probabilities`; after the draw, `screened`,
    `assigned` and `tally`.
    """

    regions: Regions | None = None
    """Where the rule may close arms; None if it never does."""
    evidence: ClassVar[str] = "statistic"
    """What reports call the statistic of its eliminations."""
    touches: ClassVar[float] = 1 / 3
    """Roughly the share of its state that one patient touches. It sets the size of a batch, and no result."""

    @abstractmethod
    def probabilities(self, patient: int, x: Patients, open: Bools) -> Floats:
        """Each arm's exact probability, before limits: [trial, arm]. Changes no state.

        Each trial has at least one `open` arm, and the others get 0. This is not called while
        every trial is in burn-in.
        """

    def focus(self, wanted: Bools | None) -> None:
        """Until this is called with None, only these trials' probabilities are used; the others' need only be valid.

        A replay asks again and again for the few trials that have not yet kept a patient.
        """

    def assigned(self, patient: int, x: Patients, arm: Ints, used: Floats, adaptive: Bools) -> None:
        """`arm` was drawn with the probabilities `used`: from the rule where `adaptive`, else in burn-in."""

    def tally(self, x: Patients, open: Bools, arm: Ints) -> None:
        """For rules that keep the arms' sizes in check: `arm` was drawn from among the `open` arms."""

    def screened(self, x: Patients, eligible: Bools) -> None:
        """The arms that the patient was eligible for. Called before `assigned`, if any arm is restricted."""

    def observe(self, outcomes: Outcomes) -> None:
        """Take in outcomes, in their order."""

    def review(self, patient: int, closed: Bools) -> Eliminations | None:
        """The closures to make before this patient, given those made so far: [trial, cell, arm]."""
        return None

    def estimate(self, points: Patients, enrolled: Ints) -> Floats | None:
        """Each arm's mean reward at `points` [trial, point], if the rule has a model: [trial, point, arm]."""
        return None

    def uncertainty(self, points: Patients) -> Floats | None:
        """The standard deviation of `estimate`, if the rule knows it."""
        return None

    def diagnostics(self) -> dict[str, Array]:
        """What reports may show of the state, as small [trial, ...] arrays."""
        return {}


class RuleSettings(Settings):
    """A policy: a rule with its settings, and the safeguards around it."""

    adaptive: ClassVar[bool] = True
    """Whether outcomes steer the allocation. If not, there is no burn-in and there are no limits."""
    uses_covariates: ClassVar[bool] = True
    version: ClassVar[int] = 1
    """Raised whenever the same settings and data would allocate differently. Live trials record it."""

    rule: str
    """The rule's name."""
    burn_in: Annotated[int, Field(ge=0)] | None = None
    """Patients in all who are drawn from a balanced urn. Default: until each arm has min(50, N / 4K) outcomes."""
    floor: Probability | None = None
    """The least probability of each open arm. Default: 0.4 / K, with K the number of open arms."""
    ceiling: Probability = 1.0
    """The greatest probability of any arm. It relaxes when too few arms are left to meet it."""
    control_share: Chance | None = None
    """A fixed probability for control."""
    covariates: list[Name] | None = None
    """The covariates that the rule may personalize on. Default: all."""
    looks: Looks | None = None
    """Numbers of observed outcomes at which the rule is updated. Default: after every outcome."""
    stopping: Stopping | None = None
    """Interim looks that can drop arms and end the trial."""

    @abstractmethod
    def build(self, context: Context, trials: int) -> Rule: ...

    @abstractmethod
    def describe(self, context: Context) -> list[str]:
        """The rule and its own settings, defaults included, in plain sentences."""

    def problems(self, context: Context) -> Iterable[Problem]:
        """What is wrong with the rule's own settings in this trial."""
        return ()

    def live_problems(self, context: Context) -> Iterable[Problem]:
        """Why the rule's own settings may be studied, but not used on real patients."""
        return ()

    def randomizes(self, context: Context) -> bool:
        """Whether the rule itself leaves each allocation to chance, without the help of a floor."""
        return True

    def closes_control(self) -> bool:
        """Whether the rule's eliminations may close the control arm."""
        return False

    def personalizes(self, context: Context) -> bool:
        """Whether outcomes steer different patients to different arms."""
        return self.adaptive and self.uses_covariates and bool(context.encoding.covariates)

    def is_deterministic(self, context: Context) -> bool:
        limited = self.floor != 0 or (self.ceiling < 1 and self.adaptive)
        return not self.randomizes(context) and not (self.adaptive and limited)

    def burn_in_outcomes(self, context: Context) -> int:
        """Under the default burn-in, the outcomes that each arm needs."""
        return math.ceil(min(50, context.patients / (4 * len(context.arms))))

    def burn_in_limit(self, context: Context) -> int:
        """The outcomes in all after which the default burn-in no longer waits for an arm that has `eligible`."""
        return 2 * len(context.arms) * self.burn_in_outcomes(context)

    def all_problems(self, context: Context) -> Iterator[Problem]:
        yield from self._limit_problems(context) if self.adaptive else self._idle_limits()
        if self.looks is not None:
            yield from look_problems(self.looks, context.patients, ("looks",))
        if self.stopping:
            found = self.stopping.problems(context, self.personalizes(context))
            yield from (problem.under("stopping") for problem in found)
            if self.stopping.statistic == "adjusted" and self.is_deterministic(context):
                message = 'is "adjusted", which needs randomized allocation; give the policy a floor'
                yield Problem(message, ("stopping", "statistic"))
        yield from self.problems(context)

    def _idle_limits(self) -> Iterator[Problem]:
        given = {"burn_in": self.burn_in, "floor": self.floor, "ceiling": 1 - self.ceiling}
        for key, value in (given | {"control_share": self.control_share}).items():
            if value:
                yield Problem(f"does not apply: the rule {self.rule!r} does not adapt to outcomes", (key,))

    def _limit_problems(self, context: Context) -> Iterator[Problem]:
        arms, share = len(context.arms), self.control_share
        if (self.burn_in or 0) > context.patients:
            yield Problem(f"is {self.burn_in}, but the trial has only {context.patients} patients", ("burn_in",))
        if share is not None and context.control is None:
            yield Problem("needs an arm with control = true", ("control_share",))
        even = [1 / arms] if share is None else [share, (1 - share) / (arms - 1)]
        given = f"with {arms} arms" + ("" if share is None else f" and a control share of {share:g}")
        if self.floor is not None and self.floor > min(even) + 1e-9:
            yield Problem(f"is {self.floor:g}; {given} it can be at most {min(even):.4g}", ("floor",))
        if self.ceiling < max(even) - 1e-9:
            yield Problem(f"is {self.ceiling:g}; {given} it must be at least {max(even):.4g}", ("ceiling",))

    def describe_all(self, context: Context) -> list[str]:
        sentences = self.describe(context)
        if self.adaptive:
            sentences += self._describe_safeguards(context)
        elif self.looks is not None:
            sentences.append("Its `looks` have no effect, since it does not learn from outcomes.")
        if self.is_deterministic(context):
            sentences.append("This policy is deterministic: it is not a randomized design unless given a floor.")
        return sentences + (self.stopping.describe(context) if self.stopping else ["There is no early stopping."])

    def _describe_safeguards(self, context: Context) -> list[str]:
        names, arms = list(context.encoding.covariates), len(context.arms)
        visible = (
            f"all {len(names)} covariates" if self.covariates is None and len(names) > 4 else listed(names, most=30)
        )
        uses = f"It may personalize on {visible}." if self.personalizes(context) else "It uses no covariates."
        if self.burn_in is None:
            wanted = self.burn_in_outcomes(context)
            burn_in = f"Patients are drawn from a balanced urn until each arm has {wanted} observed outcomes."
        elif self.burn_in:
            burn_in = f"The first {self.burn_in} patients are drawn from a balanced urn."
        else:
            burn_in = "There is no burn-in."
        if self.floor is None:
            floor = f"a floor of {FLOOR_SHARE} / K ({FLOOR_SHARE / arms:.3g} while all {arms} arms are open)"
        else:
            floor = f"a floor of {self.floor:g}" if self.floor else "no floor"
        ceiling = f"a ceiling of {self.ceiling:g}" if self.ceiling < 1 else "no ceiling"
        share = f"; control's is fixed at {self.control_share:g}" if self.control_share else ""
        limits = f"Each open arm's probability {'then ' if self.burn_in != 0 else ''}has {floor} and {ceiling}{share}."
        updates = "after every outcome" if self.looks is None else describe_looks(self.looks)
        return [uses, burn_in, limits, f"The rule is updated {updates}."]


class EliminatingSettings(RuleSettings):
    """A policy whose rule closes arms."""

    eliminate_control: bool = False
    """Whether the control arm may be closed too."""

    def closes_control(self) -> bool:
        return self.eliminate_control
