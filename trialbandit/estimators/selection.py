"""Weighing each term of the surface model by its marginal likelihood, given all the other terms.

A term is absent, or present at one of a few scales and lengths. The average over those choices is stood
in for by one normal prior, which shrinks each coefficient about as much as the average does.
"""

import math
from typing import NamedTuple

import numpy as np

from trialbandit.arrays import Floats, Ints
from trialbandit.compiled import LANES, cpu, kernel
from trialbandit.estimators.basis import CONSTANT, DRIFT, LONGEST
from trialbandit.estimators.posterior import (
    Posterior,
    add_column,
    cross_products,
    multiply,
    packed,
    padded,
    remove_column,
)
from trialbandit.estimators.priors import DENSITIES, SCALES, STYLES, Prior
from trialbandit.linalg import dot

MOST_COLUMNS = 100
_SCALES = len(SCALES)
_LARGEST = 1e100  # of a Bayes factor, and of its inverse
_SLIGHT = 0.07  # a column is left out if the data would have less than this share in its coefficient
_DOUBT = 0.4  # an arm's own terms lean this far toward their plain mean variance, so that doubt gets explored


class Beliefs(NamedTuple):
    """One trial's, or with a first axis for the trial."""

    evidence: Floats
    """[term, owner, style]: the Bayes factor for the term."""
    weight: Floats
    """[term, owner]: the posterior probability that the term is present."""
    families: Floats
    """[kind, family, density, style]: the posterior probability of each density and style."""
    omitted: Floats
    """[owner]: the variance of the columns that were too slight to keep."""


class Workspace(NamedTuple):
    cross: Floats
    gain: Floats
    precision: Floats
    factored: Floats
    chance: Floats


def workspace(columns: int) -> Workspace:
    square, vector = (LONGEST + 1, LONGEST + 1), padded(columns)
    shapes = (LONGEST, vector), (2, vector), square, (LONGEST + 4, LONGEST, _SCALES), (LONGEST, _SCALES)
    return Workspace(*(np.empty(shape) for shape in shapes))


@kernel
def select(
    fit: Posterior, beliefs: Beliefs, prior: Prior, gram: Floats, order: Ints,
    freedom: float, pseudo: float, work: Workspace,
) -> None:  # fmt: skip
    """One sweep over the terms. `order` lists the owners that have data, the shared one first."""
    shared, outcome = len(gram) - 1, len(prior.decay)
    for owner in range(shared + 1):
        beliefs.omitted[owner] = 0.0
    for term in range(len(prior.terms)):
        kind, start, length = prior.terms[term, 0], prior.terms[term, 1], prior.terms[term, 2]
        decay, stop = prior.decay[start : start + length], prior.stop[start : start + length]
        for owner in order:
            family = int(owner != shared)
            if kind == (DRIFT if family else CONSTANT):
                continue
            for i in range(fit.size[0] - 1, -1, -1):
                if fit.owner[i] == owner and start <= fit.feature[i] < start + length:
                    remove_column(fit, i, work.gain)
            _unexplained(fit, gram, outcome, start, length, owner, work)
            _bayes_factors(prior.scales, decay, stop, max(fit.squares[0], 0.0) + pseudo, freedom, work)
            density, chances = prior.density[kind, family], beliefs.families[kind, family]
            beliefs.weight[term, owner] = _weigh(
                stop, prior.scale_chance[kind, family], density, chances, beliefs.evidence[term, owner], work
            )
            beliefs.omitted[owner] += _admit(fit, prior, gram, start, length, owner, work)


@kernel
def _unexplained(
    fit: Posterior, gram: Floats, outcome: int, start: int, length: int, owner: int, work: Workspace
) -> None:
    """The cross products of a term's columns and (last) the reward, less what the other columns explain."""
    size, gain = fit.size[0], work.gain[0]
    for i in range(length):
        cross = work.cross[i]
        cross_products(fit, gram, start + i, owner, cross)
        multiply(fit.covariance, cross, size, gain)
        for j in range(i + 1):
            work.precision[i, j] = gram[owner, packed(start + i, start + j)] - dot(work.cross[j, :size], gain)
        work.precision[length, i] = gram[owner, packed(outcome, start + i)] - dot(cross[:size], fit.mean)


@kernel
def _bayes_factors(
    scales: Floats, decay: Floats, stop: Floats, squares: float, freedom: float, work: Workspace
) -> None:
    """Leave in `work.chance` [length, scale] the marginal likelihoods, over that without the term.

    One LDL' factorization gives those of every length on its way, with a lane for each scale.
    """
    a, length, top = work.factored, len(decay), 0.0
    scores, row, determinants, sums = a[LONGEST], a[LONGEST + 1], a[LONGEST + 2], a[LONGEST + 3]
    zero = cpu.lanes(0.0, 0.0, 0.0, 0.0)
    determinant, explained = zero + 1.0, zero
    for j in range(length):
        pivot, score = zero + work.precision[j, j], zero + work.precision[length, j]
        for k in range(j):
            value = zero + work.precision[j, k]
            for i in range(k):
                value -= cpu.load(a[k], LANES * i) * cpu.load(row, LANES * i)
            factor = value * cpu.load(a[k], LANES * k)
            cpu.store(row, LANES * k, value)
            cpu.store(a[j], LANES * k, factor)
            pivot -= value * factor
            score -= cpu.load(scores, LANES * k) * factor
        variance = cpu.load(scales, 0) * decay[j]
        ratio = cpu.positive(pivot) * variance + 1.0
        determinant, explained = determinant * ratio, explained + score * score * (variance / ratio)
        cpu.store(a[j], LANES * j, variance / ratio)
        cpu.store(scores, LANES * j, score)
        cpu.store(determinants, 0, determinant)
        cpu.store(sums, 0, explained)
        for s in range(_SCALES if stop[j, 0] > 0 else 0):
            left = max(1 - sums[0, s] / squares, 1e-12) if squares > 0 else 1.0
            work.chance[j, s] = -0.5 * (math.log(determinants[0, s]) + freedom * math.log(left))
            top = max(top, work.chance[j, s])
    excess = max(top - math.log(_LARGEST), 0.0)
    for j in range(length):
        for s in range(_SCALES):
            work.chance[j, s] = math.exp(work.chance[j, s] - excess) + 1 / _LARGEST if stop[j, 0] > 0 else 0.0


@kernel
def _weigh(
    stop: Floats, scale_chance: Floats, density: Floats, family: Floats, evidence: Floats, work: Workspace
) -> float:
    """Turn `work.chance` into posterior probabilities, revise the family's, and return the term's weight.

    There is a lane for each style.
    """
    new = present = total = zero = cpu.lanes(0.0, 0.0, 0.0, 0.0)
    for j in range(len(stop)):
        for s in range(_SCALES if stop[j, 0] > 0 else 0):
            new += cpu.load(stop[j], 0) * cpu.load(scale_chance[s], 0) * work.chance[j, s]
    for h in range(DENSITIES):
        others = cpu.load(family[h], 0) / (1 - density[h] + density[h] * cpu.load(evidence, 0))
        revised = others * (1 - density[h] + density[h] * new)
        cpu.store(family[h], 0, revised)
        present, total = present + others * density[h], total + revised
    cpu.store(evidence, 0, new)
    scale = 1 / cpu.totals(total, zero)[0]
    present *= scale
    for h in range(DENSITIES):
        for c in range(STYLES):
            family[h, c] = max(family[h, c] * scale, 1 / _LARGEST**2)
    for j in range(len(stop)):
        for s in range(_SCALES if stop[j, 0] > 0 else 0):
            work.chance[j, s] *= cpu.totals(present * cpu.load(stop[j], 0) * cpu.load(scale_chance[s], 0), zero)[0]
    return min(float(cpu.totals(present * new, zero)[0]), 1.0)


@kernel
def _admit(fit: Posterior, prior: Prior, gram: Floats, start: int, length: int, owner: int, work: Workspace) -> float:
    """Bring in the term's columns that matter, and return the variance of the rest.

    The bar rises as the model fills up, and is past reach when it is full.
    """
    chance, omitted, room = work.chance, 0.0, max(len(fit.mean), MOST_COLUMNS)
    for j in range(length - 2, -1, -1):
        for s in range(_SCALES):
            chance[j, s] += chance[j + 1, s]
    for j in range(length):
        information, left, plain = max(work.precision[j, j], 0.0), 0.0, 0.0
        for s in range(_SCALES):
            variance = prior.scales[s] * prior.decay[start + j]
            left += chance[j, s] * variance / (1 + variance * information)
            plain += chance[j, s] * variance
        variance = left / max(1 - left * information, 1e-9)
        if start > 0 and owner < len(gram) - 1 and variance > 0:
            variance *= (plain / variance) ** _DOUBT
        if start == 0 or 1 - 1 / (1 + variance * information) > _SLIGHT + (fit.size[0] / room) ** 8:
            add_column(fit, gram, len(prior.decay), start + j, owner, variance, work.gain)
        else:
            omitted += left
    return omitted
