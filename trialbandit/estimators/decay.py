"""An exponential for weights. Unlike `exp` it is plain arithmetic, so it vectorizes and also takes lanes."""

from typing import Any

from trialbandit.compiled import kernel

STEEPEST = 64.0


@kernel(sums=True, inline=True)
def decay(x: Any) -> Any:
    """exp(x) for x from -STEEPEST to 0, within 1e-13: a series at x / 256, squared eight times."""
    x = x * (1 / 256)
    w = 1.0 + x * (1.0 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    for _ in range(8):
        w *= w
    return w
