"""How good the treatment rule is that the trial ends up recommending for future patients."""

import numpy as np

from trialbandit.arrays import Bools, Floats
from trialbandit.compiled import cpu, kernel
from trialbandit.simulation.finished import Finished, Key, Measures, gaps, ratio

_SIZE, _LOSS, _INFERIOR, _AT_STAKE, _ARMS = range(5)


def measure(done: Finished) -> Measures:
    future, arms = done.cohort.future, done.protocol.arm_names
    sums = np.zeros((len(done.patients), len(done.groups), _ARMS + len(arms)))
    _add_up(done.recommended, gaps(future), future.member, sums)
    measures = {}
    for g, group in enumerate(done.groups):
        total = sums[:, g].T
        measures[Key("recommendation_loss", "", group)] = ratio(total[_LOSS], total[_SIZE])
        measures |= {
            Key("recommended", arm, group): ratio(total[_ARMS + k], total[_SIZE]) for k, arm in enumerate(arms)
        }
    measures[Key("recommends_worse")] = (sums[:, 0, _INFERIOR] > sums[:, 0, _AT_STAKE] / 2).astype(np.float64)
    return measures


@kernel
def _add_up(recommended: Floats, gaps: Floats, member: Bools, sums: Floats) -> None:
    cpu.short_loops()
    for t in range(len(sums)):
        for n in range(len(gaps)):
            for g in range(sums.shape[1]):
                if g == 0 or member[n, t, g - 1]:
                    total, at_stake = sums[t, g], False
                    for k in range(gaps.shape[2]):
                        share, short = recommended[t, n, k], gaps[n, t, k] > 0
                        total[_ARMS + k] += share
                        total[_LOSS] += share * gaps[n, t, k] if short else 0.0
                        total[_INFERIOR] += share * short
                        at_stake |= short
                    total[_SIZE] += 1
                    total[_AT_STAKE] += at_stake
