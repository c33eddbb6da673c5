"""Stopping on the estimates and tests that hold after adaptation: the default."""

from collections.abc import Callable

import numpy as np

from trialbandit.analysis.beliefs import Beliefs, NormalBeliefs
from trialbandit.analysis.comparisons import AVERAGE, SUBGROUP, Comparisons
from trialbandit.analysis.decisions import decide
from trialbandit.analysis.scales import departure, statistic
from trialbandit.analysis.sequential import Sequential
from trialbandit.analysis.tally import Means
from trialbandit.arrays import Bools, Floats, Ints
from trialbandit.engine.closures import Reason
from trialbandit.engine.history import History
from trialbandit.engine.monitor import Look, StoppingTest, Verdict
from trialbandit.policies.base import RuleSettings
from trialbandit.policies.looks import look_counts
from trialbandit.protocol.model import Protocol


class AdjustedTest(StoppingTest):
    """Probabilities come from a normal approximation to the estimated differences between arms.

    With a control and no superiority threshold, an arm is superior when the protocol's primary test rejects.
    """

    per_trial = ("outcomes", "tested")

    def __init__(self, protocol: Protocol, policy: RuleSettings, trials: int) -> None:
        if policy.stopping is None:
            raise ValueError("the policy has no stopping rules")
        self.stopping, self.control, self.plan = policy.stopping, protocol.control, protocol.analysis
        self.comparisons = Comparisons(protocol, policy, trials)
        spends = self.stopping.spends_alpha(protocol.context(policy))
        self.sequential = Sequential(protocol, policy, trials) if spends else None
        looks = 0 if self.control is None else len(look_counts(self.stopping.looks, protocol.trial.patients)) + 1
        self.outcomes = np.zeros((trials, looks), dtype=np.int64)
        self.tested = np.zeros((trials, looks, len(self.comparisons.pairs), 3))
        """Each look's outcomes and `Evidence.tested`, so that the planned analysis need not work them out again."""

    def decide(self, history: History, look: Look) -> Verdict:
        evidence = self.comparisons.as_of(history, look.trial, look.outcomes + look.final)
        pairs, means = self.comparisons.pairs, evidence.means[:, :, 0]
        if self.control is None:
            beliefs: Beliefs = _AmongAll(pairs, means.difference, _sd(means), look.active.shape[1])
            return decide(beliefs, self.stopping, None, history, look)
        self.outcomes[look.trial, look.number], self.tested[look.trial, look.number] = look.outcomes, evidence.tested
        tested = evidence.z[..., AVERAGE] if self.plan.margin is None else np.inf
        beliefs = _AgainstControl(means, tested, self._by_arm)
        if self.sequential is None:
            return decide(beliefs, self.stopping, self.control, history, look)
        return self._by_boundaries(self.sequential, beliefs, history, look)

    def _by_boundaries(self, sequential: Sequential, beliefs: Beliefs, history: History, look: Look) -> Verdict:
        from scipy.special import ndtr

        test = AVERAGE if self.plan.primary == "average" else SUBGROUP
        sequential.look(look.trial, look.number, look.final, self.tested[look.trial, look.number])
        rejected, needed = sequential.verdict(look.trial)
        always_or_never = self._by_arm(np.where(rejected[..., test], -1.0, 1.0))
        verdict = decide(beliefs, self.stopping, self.control, history, look, always_or_never)
        if (won := verdict.leaves == Reason.SUPERIORITY).any():
            verdict.statistic[won] = ndtr(self._by_arm(sequential.z[look.trial, :, test])[won])
            verdict.threshold[won] = ndtr(self._by_arm(needed[..., test])[won])
        return verdict

    def _by_arm(self, values: Floats) -> Floats:
        """[look, pair] as [look, arm], with 0 for control."""
        spread = np.zeros((len(values), values.shape[1] + 1))
        spread[:, self.comparisons.pairs[:, 0]] = values
        return spread


def _sd(means: Means) -> Floats:
    """Of a belief about each difference: its standard error, widened to the standard deviation of Student's t."""
    error = means.error() if means.slope is None else departure(means, means.slope, "difference", 0.0)[1]
    sd: Floats = np.where(error > 0, error, np.nan) * np.sqrt(means.freedom / np.maximum(means.freedom - 2, 0.1))
    return sd


class _AgainstControl(Beliefs):
    """The chance that an effect is below some value is the one-sided p-value against that value."""

    def __init__(self, means: Means, tested: Floats | float, by_arm: Callable[[Floats], Floats]) -> None:
        self.means, self.tested, self.by_arm = means, tested, by_arm

    def benefit_below(self, margin: float) -> Floats:
        from scipy.special import stdtr

        return self.by_arm(stdtr(self.means.freedom, -statistic(self.means, "difference", margin)))

    def better(self) -> Floats:
        """No surer of a benefit than the test is."""
        from scipy.special import ndtr

        most = np.broadcast_to(ndtr(np.maximum(self.tested, 0)), self.means.freedom.shape)
        return np.minimum(super().better(), self.by_arm(most))

    def leading(self, among: Bools, margin: float) -> Floats:
        mean, sd = np.nan_to_num(self.means.difference), np.nan_to_num(_sd(self.means), nan=np.inf)
        return NormalBeliefs(self.by_arm(mean), self.by_arm(sd), None).leading(among, margin)


class _AmongAll(Beliefs):
    """Each difference has patients of its own: those who could get either arm. The arms are ranked by the
    independent normal means that fit the differences, and their variances, best by least squares."""

    def __init__(self, pairs: Ints, difference: Floats, sd: Floats, arms: int) -> None:
        first, second = pairs.T
        self.difference, self.variance = np.zeros((2, len(difference), arms, arms))
        self.difference[:, first, second], self.difference[:, second, first] = difference, -difference
        self.variance[:, first, second] = self.variance[:, second, first] = sd**2

    def leading(self, among: Bools, margin: float) -> Floats:
        both, arms = among[:, None] & among[..., None], among.sum(axis=1, keepdims=True)
        mean = np.where(both, self.difference, 0).sum(axis=2) / np.maximum(arms, 1)
        own = np.where(both, self.variance, 0).sum(axis=2)
        shared = own.sum(axis=1, keepdims=True) / np.maximum(2 * (arms - 1), 1)
        fitted = np.maximum((own - shared) / np.maximum(arms - 2, 1), 0.01 * own / np.maximum(arms, 1))
        variance = np.where(among & (arms > 1), np.where(arms > 2, fitted, own / 2), 1.0)
        known = np.isfinite(mean + variance).all(axis=1, keepdims=True)
        beliefs = NormalBeliefs(np.where(known, mean, 0.0), np.sqrt(np.where(known, variance, 1.0)), None)
        return np.where(known, beliefs.leading(among, margin), np.nan)

    def benefit_below(self, margin: float) -> Floats:
        raise ValueError("there is no control")
