"""What the surface model expects before any outcome. All variances are multiples of the noise variance.

A family is the terms of one kind that are shared by the arms, or that belong to one arm. Its terms have in
common a density, which is the chance that each is present, and a style: small or large, and straight or
curved. So what some terms show, the model comes to expect of the others.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trialbandit.arrays import Floats, Ints
from trialbandit.estimators.basis import CONSTANT, DRIFT, PAIR, SINGLE, Basis

SHARED, OWN = range(2)
SCALES = (0.008, 0.04, 0.2, 1.2)
"""The prior variances that a term's first feature may have."""
DENSITIES = STYLES = 4
"""The kernels that weigh terms work on the four scales, and on the four styles, as lanes."""

_LENGTHS = (1, 2, 4, 8, 16)
_LENGTH_CHANCE = (0.58, 0.15, 0.13, 0.08, 0.06)
_CURVED, _LARGE = np.array([-0.8, 0.8, -0.8, 0.8]), np.array([-0.6, -0.6, 0.6, 0.6])
_SCALE_CHANCE = {
    (CONSTANT, OWN): (0.0, 0.25, 0.55, 0.2),
    (SINGLE, SHARED): (0.2, 0.35, 0.35, 0.1),
    (SINGLE, OWN): (0.32, 0.38, 0.25, 0.05),
}
_OTHER_SCALE_CHANCE = (0.25, 0.37, 0.31, 0.07)
_DENSITY_CHANCE = {
    (SINGLE, SHARED): (0.1, 0.3, 0.3, 0.3),
    (SINGLE, OWN): (0.15, 0.25, 0.25, 0.35),
    (PAIR, SHARED): (0.3, 0.45, 0.19, 0.06),
    (PAIR, OWN): (0.3, 0.45, 0.19, 0.06),
}
_FEW = {SINGLE: 1.5, PAIR: 0.7}  # about the number of terms in a sparse family
_DENSE = 0.9
_DRIFTS = 0.15


class Prior(NamedTuple):
    terms: Ints
    """Each term's kind, first feature and length."""
    decay: Floats
    """By feature: its variance, relative to its term's scale."""
    stop: Floats
    """[feature, style]: the probability that the feature's term ends with it."""
    scales: Floats
    scale_chance: Floats
    """[kind, family, scale, style]"""
    density: Floats
    """[kind, family, density]"""
    families: Floats
    """[kind, family, density, style]: the probability of each density and style."""


def prior_of(basis: Basis, arms: int) -> Prior:
    terms = np.array([(term.kind, term.start, len(term.decay)) for term in basis.terms])
    decay = np.array([value for term in basis.terms for value in term.decay])
    stop, lengths = np.zeros((len(decay), STYLES)), _tilted(_LENGTH_CHANCE, _CURVED)
    for term in basis.terms:
        for length, chance in zip(_LENGTHS, lengths, strict=True):
            stop[term.features[: length if term.ordered else None][-1]] += chance
    scale_chance = np.tile(_tilted(_OTHER_SCALE_CHANCE, _LARGE), (4, 2, 1, 1))
    for family, chances in _SCALE_CHANCE.items():
        scale_chance[family] = _tilted(chances, _LARGE)
    density, families = np.ones((4, 2, DENSITIES)), np.full((4, 2, DENSITIES, STYLES), 1 / (DENSITIES * STYLES))
    density[DRIFT] = _DRIFTS
    for (kind, owned), chances in _DENSITY_CHANCE.items():
        count = max(1, (arms if owned else 1) * int(np.count_nonzero(terms[:, 0] == kind)))
        sparse = _FEW[kind] / (count + _FEW[kind])
        density[kind, owned] = 0, sparse, math.sqrt(sparse * _DENSE), _DENSE
        families[kind, owned] = np.array(chances)[:, None] / STYLES
    return Prior(terms, decay, stop, np.array(SCALES), scale_chance, density, families)


def _tilted(chances: Sequence[float], tilts: Floats) -> Floats:
    """The distribution, leaning toward its later choices by each style's tilt: [choice, style]."""
    weights = np.array(chances)[:, None] * np.exp(np.outer(np.arange(len(chances)), tilts))
    result: Floats = weights / weights.sum(axis=0)
    return result


def no_interaction(prior: Prior, arms: int, families: Floats) -> Floats:
    """The probability that no arm has a term in a covariate, from `families` [..., kind, family, density, style].

    Every model without such terms has the likelihood of density 0, so their weights move together.
    """
    chance = np.ones(families.shape[:-4])
    for kind in (SINGLE, PAIR):
        first, terms = prior.families[kind, OWN].sum(axis=-1), arms * np.count_nonzero(prior.terms[:, 0] == kind)
        at_first = (first * (1 - prior.density[kind, OWN]) ** terms).sum()
        chance *= families[..., kind, OWN, 0, :].sum(axis=-1) * at_first / first[0]
    return np.minimum(chance, 1.0)
