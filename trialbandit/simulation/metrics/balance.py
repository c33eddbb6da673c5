"""How alike the arms' patients are."""

import numpy as np

from trialbandit.arrays import Floats, Ints
from trialbandit.compiled import cpu, kernel
from trialbandit.simulation.finished import Finished, Key, Measures, ratio


def measure(done: Finished) -> Measures:
    """The largest difference between two arms in a covariate's mean, or a level's share, in declared SDs."""
    encoding, history = done.protocol.encoding, done.allocator.history
    if not encoding.covariates:
        return {}
    shares = np.array([share for factor in encoding.factors for share in factor.shares])
    sd = np.concatenate([np.ones(len(encoding.continuous)), np.sqrt(np.maximum(shares * (1 - shares), 0))])
    first = np.cumsum([len(encoding.continuous), *(len(factor.shares) for factor in encoding.factors)])
    sums = np.zeros((len(done.patients), len(done.protocol.arms), len(sd) + 1))
    _add_up(done.patients, history.arm, history.x.standard, history.x.levels, first, sums)
    means = ratio(sums[..., :-1], sums[..., -1:])
    differences = ratio(np.fmax.reduce(means, axis=1) - np.fmin.reduce(means, axis=1), sd)
    return {Key("covariate_imbalance"): np.fmax.reduce(differences, axis=1)}


@kernel
def _add_up(patients: Ints, arms: Ints, standard: Floats, levels: Ints, first: Ints, sums: Floats) -> None:
    cpu.short_loops()
    for n in range(len(arms)):
        for t in range(len(patients)):
            if n < patients[t]:
                total = sums[t, arms[n, t]]
                total[-1] += 1
                for j in range(standard.shape[2]):
                    total[j] += standard[n, t, j]
                for j in range(levels.shape[2]):
                    total[first[j] + levels[n, t, j]] += 1
