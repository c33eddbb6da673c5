"""Which arms are found better than control, with alpha shared among the arms and spent over the looks."""

import numpy as np

from trialbandit.analysis.boundaries import anytime, boundaries
from trialbandit.analysis.comparisons import AVERAGE, CUT_AT
from trialbandit.arrays import Bools, Floats, Ints
from trialbandit.batch import Batched
from trialbandit.policies.base import RuleSettings
from trialbandit.policies.looks import look_counts
from trialbandit.protocol.model import Protocol

_FOR_CLOSURES = 0.2
"""The share of alpha that is set aside if control may be closed, which ends a comparison just when it looks good."""


class Sequential(Batched):
    """Holm's procedure over looks is that of Maurer and Bretz: an arm that is rejected passes its alpha on, and
    the others are held against the boundaries of their new level, at the earlier looks too.

    A crossing counts whatever else would have stopped the trial, so the level holds under any stopping rule.
    """

    per_trial = ("crossed", "z", "bounds")

    def __init__(self, protocol: Protocol, policy: RuleSettings, trials: int) -> None:
        from scipy.special import ndtri

        plan, pairs, self.planned = protocol.analysis, len(protocol.arms) - 1, protocol.trial.patients
        self.multiplicity = plan.multiplicity
        shared_by = {"holm": range(pairs, 0, -1), "bonferroni": [pairs]}.get(plan.multiplicity, [1])
        levels = plan.alpha / np.array(shared_by)
        set_aside = _FOR_CLOSURES * policy.closes_control()
        self.anytime_levels = levels * (set_aside or 1)

        looks = look_counts(policy.stopping.looks, self.planned) if policy.stopping else []
        threshold = policy.stopping.superiority if policy.stopping else None
        self.spending = plan.spending or ("obrien-fleming" if threshold is None else "constant")
        self.fractions = tuple(look / self.planned for look in looks)
        least = float(ndtri(threshold or 0.5))
        found = [boundaries(self.spending, level * (1 - set_aside), self.fractions, least) for level in levels]
        self.table = np.array([(each.interim, each.final) for each in found]).transpose(1, 2, 0)
        """[final, look, level], from the strictest level on."""

        self.z = np.full((trials, pairs, 2), np.nan)
        """[trial, pair, test], at the latest look or else at the one where it first crossed the strictest bound."""
        self.bounds = np.full((trials, pairs, 2, len(levels)), np.inf)
        """What that z had to reach, at each level."""
        self.crossed = np.zeros(self.bounds.shape, dtype=np.bool_)

    def look(self, trial: Ints, number: Ints, final: Bools, tested: Floats) -> None:
        """`tested` is as in `Evidence`."""
        z, patients = tested[..., :CUT_AT], tested[..., CUT_AT]
        bounds = np.empty((len(trial), *self.bounds.shape[1:]))
        bounds[:] = self.table[final.astype(np.int64), number][:, None, None]
        if (cut := ~np.isnan(patients)).any():
            strict = anytime(self.anytime_levels, patients[cut][:, None], self.planned)
            bounds[:, :, AVERAGE][cut] = np.maximum(bounds[:, :, AVERAGE][cut], strict)
        settled = self.crossed[trial, ..., 0]
        self.z[trial] = np.where(settled, self.z[trial], z)
        self.bounds[trial] = np.where(settled[..., None], self.bounds[trial], bounds)
        self.crossed[trial] |= z[..., None] > bounds

    def single(self, z: Floats) -> None:
        """In place of looks, one test of all trials at the full level: z is [trial, pair]."""
        self.z[:], self.bounds[:] = z[..., None], self.table[1, 0]
        self.crossed = self.z[..., None] > self.bounds

    def verdict(self, trial: Ints) -> tuple[Bools, Floats]:
        """Whether each null is rejected, and the z that it had to reach: [trial, pair, test]."""
        crossed, bounds = self.crossed[trial], self.bounds[trial]
        rejected, needed = crossed[..., 0].copy(), bounds[..., 0].copy()
        if self.multiplicity == "sequence":
            rejected = np.logical_and.accumulate(rejected, axis=1)
            needed[:, 1:][~rejected[:, :-1]] = np.inf
        for level in range(1, crossed.shape[-1]):
            reached = ~rejected & (rejected.sum(axis=1, keepdims=True) >= level)
            if not reached.any():
                break
            needed[reached] = bounds[..., level][reached]
            rejected |= reached & crossed[..., level]
        return rejected, needed
