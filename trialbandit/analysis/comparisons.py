"""Pairs of arms, compared by the method that suits the policy."""

from dataclasses import dataclass
from itertools import chain, combinations
from typing import cast

import numpy as np

from trialbandit.analysis.features import Columns, regression_columns
from trialbandit.analysis.regression import Regression
from trialbandit.analysis.scales import beyond
from trialbandit.analysis.tally import Means
from trialbandit.analysis.weighted import Weighted
from trialbandit.arrays import Bools, Floats, Ints
from trialbandit.batch import Batched
from trialbandit.engine.history import History
from trialbandit.policies.balancing import BalancingSettings
from trialbandit.policies.base import RuleSettings
from trialbandit.policies.ratio import RatioSettings
from trialbandit.protocol.model import Protocol

AVERAGE, SUBGROUP, CUT_AT = range(3)
_MOST_COLUMNS = 30
_PATIENTS_A_COLUMN = 10  # on the smallest arm


@dataclass(frozen=True)
class Evidence:
    """Group 0 is all patients. Everything is in rewards."""

    means: Means
    """[trial, pair, group]"""
    cut: Bools
    """The comparison ended when one of its arms could no longer be given to the whole group."""
    patients: Floats
    z: Floats
    """[trial, pair, test]: standard normal, or smaller, under the null of AVERAGE and of SUBGROUP."""
    score: Floats
    """[trial, pair]: the z of the plain score test."""

    @property
    def tested(self) -> Floats:
        """What boundaries are held against: [trial, pair, 3]. `z`, and at CUT_AT the patients if it is cut, or NaN."""
        return np.concatenate((self.z, np.where(self.cut, self.patients, np.nan)[:, :, :1]), axis=2)


def pairs_of(protocol: Protocol) -> Ints:
    """Each arm with control; with no control, every two arms: [pair, side]."""
    arms, control = range(len(protocol.arms)), protocol.control
    return np.array(list(combinations(arms, 2)) if control is None else [(k, control) for k in arms if k != control])


def adjusted_for(protocol: Protocol, policy: RuleSettings) -> list[str]:
    chosen = protocol.analysis.covariates
    balanced = policy.balances(protocol.context(policy)) if isinstance(policy, BalancingSettings) else []
    return [name for name in protocol.covariates if chosen is None or name in chosen or name in balanced]


def regression_for(protocol: Protocol, policy: RuleSettings) -> Columns | None:
    """The columns of the policy's regression; None if the weighted analysis takes its place.

    It does so after adaptation, where eligibility makes the probabilities differ between patients, and where
    there are too many columns for least squares.
    """
    if not isinstance(policy, RatioSettings) or any(arm.eligible for arm in protocol.arms):
        return None
    context = protocol.context(policy)
    strata = chain.from_iterable(policy.axes(context)) if isinstance(policy, BalancingSettings) else ()
    columns = regression_columns(protocol.encoding, set(adjusted_for(protocol, policy)), strata)
    shares = policy.weights(context)
    smallest = protocol.trial.patients * shares.min() / shares.sum()
    return columns if columns.size - 1 <= min(_MOST_COLUMNS, smallest / _PATIENTS_A_COLUMN) else None


class Comparisons(Batched):
    def __init__(
        self, protocol: Protocol, policy: RuleSettings, trials: int, subgroups: int = 0, *, superiority: bool = False
    ) -> None:
        """`superiority` sets the protocol's non-inferiority margin aside."""
        self.margin = None if superiority else protocol.analysis.margin
        self.protocol, self.pairs = protocol, pairs_of(protocol)
        names = set(adjusted_for(protocol, policy))
        self.weighted = Weighted(protocol, policy, names, self.pairs, 1 + subgroups, trials)
        columns, binary = regression_for(protocol, policy), not protocol.outcome.kind.has_sd
        self.regression = None if columns is None else Regression(columns, self.pairs, binary, trials)

    def as_of(self, history: History, trial: Ints, known: Ints, member: Bools | None = None) -> Evidence:
        """The evidence from the patients with `History.settled` up to `known`, which must never decrease."""
        member = np.zeros((0, 0, 0), dtype=np.bool_) if member is None else np.ascontiguousarray(member)
        tally, rows = self.weighted.as_of(history, trial, known, member)
        weighted = cast(Weighted, tally)
        means, scores = weighted.means(rows), weighted.score(rows)
        if self.regression is not None:
            tally, fitted = self.regression.as_of(history, trial, known, member)
            for name, values in vars(cast(Regression, tally).means(fitted)).items():
                if values is not None:
                    getattr(means, name)[:, :, 0] = values
        overall, z = means[:, :, 0], scores.copy()
        z[..., AVERAGE] = normal(beyond(self.protocol, overall, self.margin), overall.freedom)
        if self.regression is None and overall.slope is None and self.margin is None:
            # A skewed outcome on a rarely given arm misleads the t statistic, and hardly the score test.
            z[..., AVERAGE] = np.minimum(z[..., AVERAGE], scores[..., 0])
        return Evidence(means, weighted.cut(rows), weighted.patients(rows), z, scores[..., 0])


def normal(t: Floats, freedom: Floats) -> Floats:
    """The z with the same tail as Student's t."""
    from scipy.special import ndtri, stdtr

    z: Floats = -np.sign(t) * ndtri(np.maximum(stdtr(freedom, -np.abs(t)), 1e-300))
    return z


def student(z: Floats, freedom: Floats) -> Floats:
    """The inverse of `normal`, for positive values."""
    from scipy.special import ndtr, stdtrit

    t: Floats = np.abs(stdtrit(freedom, ndtr(-z)))
    return t
