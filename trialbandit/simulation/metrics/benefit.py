"""How the patients in the trial fared, and how they were allocated."""

import numpy as np

from trialbandit.arrays import Bools, Floats, Ints
from trialbandit.compiled import cpu, kernel
from trialbandit.simulation.finished import Finished, Key, Measures, extremes, ratio, shortfall

_REGRET, _INFERIOR, _REWARD, _GUESS, _ASTRAY, _ARMS = range(6)
WRONG_WAY_MARGIN = 0.1
"""A trial favors the worse arm if this share more of its patients get their worst arm than their best."""


def measure(done: Finished) -> Measures:
    history, cohort, arms = done.allocator.history, done.cohort, done.protocol.arm_names
    sums = np.zeros((len(done.patients), len(done.groups), _ARMS + len(arms)))
    truth = cohort.people.mean, cohort.people.eligible, cohort.reward, cohort.people.member
    _add_up(done.patients, history.arm, history.probability, *truth, sums)
    measures: Measures = {}
    for g, group in enumerate(done.groups):
        total, counts = sums[:, g].T, sums[:, g, _ARMS:]
        size = counts.sum(axis=1)
        measures |= {
            Key("regret", "", group): total[_REGRET].copy(),
            Key("inferior_rate", "", group): ratio(total[_INFERIOR], size),
            Key("mean_outcome", "", group): done.protocol.outcome.reward(ratio(total[_REWARD], size)),
            **{Key("allocation", arm, group): ratio(counts[:, k], size) for k, arm in enumerate(arms)},
            Key("imbalance", "", group): np.ptp(counts, axis=1),
            Key("correct_guess", "", group): ratio(total[_GUESS], size),
        }
    measures[Key("favors_worse")] = (sums[:, 0, _ASTRAY] >= WRONG_WAY_MARGIN * done.patients).astype(np.float64)
    return measures


@kernel
def _add_up(
    patients: Ints,
    arms: Ints,
    probability: Floats,
    mean: Floats,
    eligible: Bools,
    rewards: Floats,
    member: Bools,
    sums: Floats,
) -> None:
    cpu.short_loops()
    for n in range(len(arms)):
        for t in range(len(patients)):
            if n >= patients[t]:
                continue
            arm, likeliest = np.uint64(arms[n, t]), 0.0
            for k in range(mean.shape[2]):
                likeliest = max(likeliest, probability[n, t, k])
            least, best = extremes(mean[n, t], eligible[n, t])
            gap, worst = shortfall(mean[n, t, arm], best), shortfall(least, best)
            for g in range(sums.shape[1]):
                if g == 0 or member[n, t, g - 1]:
                    total = sums[t, g]
                    total[_REGRET] += gap
                    total[_INFERIOR] += gap > 0
                    total[_REWARD] += rewards[n, t, arm]
                    total[_GUESS] += likeliest
                    total[_ASTRAY] += int(gap == worst) - int(gap == 0)
                    total[_ARMS + arms[n, t]] += 1
