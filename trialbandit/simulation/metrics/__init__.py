"""What is measured of each finished trial: one file a family, and one line here.

A trial's values must not depend on which other trials share its batch, down to the last bit. So sums
over patients run in kernels, or along the last axis: numpy adds up other axes in an order that
depends on the shape.
"""

from trialbandit.simulation.finished import Finished, Measures
from trialbandit.simulation.metrics import balance, benefit, elimination, inference, recommendation, stopping

_FAMILIES = {
    "benefit": benefit.measure,
    "recommendation": recommendation.measure,
    "balance": balance.measure,
    "stopping": stopping.measure,
    "elimination": elimination.measure,
    "inference": inference.measure,
}


def measure(done: Finished) -> Measures:
    return {key: values for name in done.cell.families or _FAMILIES for key, values in _FAMILIES[name](done).items()}
