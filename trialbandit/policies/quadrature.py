"""The chance that each of several independent quantities is the largest, by quadrature.

Each distribution is tabulated on an even grid of its own, a Beta on the logit scale, where it is smooth.
The integral then walks over panels as narrow as the narrowest distribution that has mass there, so arms
with very different amounts of data cost no accuracy. Errors are about 1e-5.
"""

import math

import numpy as np

from trialbandit.arrays import Bools, Floats, Ints
from trialbandit.batch import Batched
from trialbandit.compiled import cpu, kernel

LEAST_SHAPE = 0.05
"""The smallest parameter of a Beta distribution."""

_START, _END, _DENSITY, _PANEL = range(4)  # of a grid: its ends, its points per unit, and its widest panel
_DROP = 18.0  # a table ends where the log density is this far below its peak
_STEP, _PANEL_WIDTH = 0.3, 1.8  # in standard deviations
_REACH, _NORMAL_STEP = 6.5, 0.0625
_NODES, _WEIGHTS = (tuple(part.tolist()) for part in np.polynomial.legendre.leggauss(4))


def _normal_table() -> Floats:
    z = np.arange(-_REACH, _REACH + _NORMAL_STEP / 2, _NORMAL_STEP)
    density = _NORMAL_STEP * np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    below = [math.erfc(-value / math.sqrt(2)) / 2 for value in z]
    return np.column_stack((below, density, -z * _NORMAL_STEP * density))[None, None].copy()


_NORMAL = _normal_table()


def normal_leading(mean: Floats, sd: Floats, among: Bools, margin: float = math.inf) -> Floats:
    """The chance that each arm is the largest of `among`, with all of those within `margin` of it: [row, arm].

    Nothing is known of an arm whose `sd` is infinite, or whose `mean` or `sd` is NaN.
    """
    grid, margins = np.empty((*among.shape, 4)), np.empty(len(among))
    _normal_grids(mean, sd, among, float(margin), grid, margins)
    return _leading(_NORMAL, grid, np.arange(len(among)), among, margins, False)


class BetaTables(Batched):
    """Beta distributions [trial, arm], each tabulated again only when its parameters have changed."""

    per_trial = ("shapes", "grid", "table")

    def __init__(self, trials: int, arms: int, least: float) -> None:
        """No parameter will be below `least`."""
        self.shapes = np.zeros((trials, arms, 2))
        self.grid = np.zeros((trials, arms, 4))
        self.table = np.zeros((trials, arms, int(56 + 140 / least), 3))
        """The distribution function and its first two derivatives, in steps of the grid."""

    def update(self, trial: Ints, alpha: Floats, beta: Floats) -> None:
        """Set the parameters [row, arm] of some trials."""
        _update(self.shapes, self.grid, self.table, trial, alpha, beta)

    def leading(self, trial: Ints, among: Bools, margin: float = math.inf) -> Floats:
        """As `normal_leading`, with a row for each `trial`."""
        return _leading(self.table, self.grid, trial, among, np.full(len(trial), float(margin)), True)


def _leading(table: Floats, grid: Floats, trial: Ints, among: Bools, margins: Floats, logit: bool) -> Floats:
    out = np.zeros(among.shape)
    _integrate_rows(table, grid, trial, among, margins, logit, np.empty((2, among.shape[1])), out)
    return out


@kernel
def _normal_grids(mean: Floats, sd: Floats, among: Bools, margin: float, grid: Floats, margins: Floats) -> None:
    """Each row is centered and scaled, so that no units are too large or too small."""
    for i in range(len(among)):
        low, high, scale = math.inf, -math.inf, margin if margin < math.inf else 0.0
        for k in range(among.shape[1]):
            if among[i, k] and math.isfinite(mean[i, k] + sd[i, k]):
                low, high, scale = min(low, mean[i, k]), max(high, mean[i, k]), max(scale, sd[i, k])
        scale = max(scale, high - low, 1e-300)
        margins[i] = margin / scale
        for k in range(among.shape[1]):
            center, spread = 0.0, 1e6
            if math.isfinite(mean[i, k] + sd[i, k]):
                center, spread = (mean[i, k] - high) / scale, max(sd[i, k] / scale, 1e-9)
            grid[i, k, _START], grid[i, k, _END] = center - _REACH * spread, center + _REACH * spread
            grid[i, k, _DENSITY], grid[i, k, _PANEL] = 1 / (_NORMAL_STEP * spread), _PANEL_WIDTH * spread


@kernel
def _update(shapes: Floats, grid: Floats, table: Floats, trial: Ints, alpha: Floats, beta: Floats) -> None:
    for i in range(len(trial)):
        t = trial[i]
        for k in range(shapes.shape[1]):
            if shapes[t, k, 0] != alpha[i, k] or shapes[t, k, 1] != beta[i, k]:
                shapes[t, k, 0], shapes[t, k, 1] = alpha[i, k], beta[i, k]
                _tabulate_beta(alpha[i, k], beta[i, k], grid[t, k], table[t, k])


@kernel
def _tabulate_beta(a: float, b: float, grid: Floats, table: Floats) -> None:
    """The logit of a Beta(a, b) has the log density a x - (a + b) log(1 + exp x), which is concave."""
    n, mode = a + b, math.log(a / b)
    peak, sd = a * mode - n * math.log(n / b), 1 / math.sqrt(1 + a * b / n)
    start, step = mode - math.sqrt(2 * _DROP * n / (a * b)), _STEP * sd
    for _ in range(2):  # Newton's method, which never stops short on a concave function
        odds = math.exp(start)
        start -= (a * start - n * math.log(1 + odds) - peak + _DROP) / (a - n * odds / (1 + odds))
    odds, growth, total, size = math.exp(start), math.exp(step), 0.0, 0
    while size < len(table):
        x = start + size * step
        height = a * x - n * math.log(1 + odds) - peak
        density = math.exp(height)
        slope = density * step * (a - n * odds / (1 + odds))
        table[size, 0], table[size, 1], table[size, 2] = total + density / 2 - slope / 12, density, slope
        total, odds, size = total + density, odds * growth, size + 1
        if x > mode and height < -_DROP:
            break
    share = 1 / total
    for i in range(size):
        for j in range(3):
            table[i, j] *= share
    grid[_START], grid[_END] = start, start + (size - 1) * step
    grid[_DENSITY], grid[_PANEL] = 1 / step, _PANEL_WIDTH * sd


@kernel
def _integrate_rows(
    table: Floats, grid: Floats, trial: Ints, among: Bools, margins: Floats, logit: bool, work: Floats, out: Floats
) -> None:
    for i in range(len(trial)):
        _integrate(table[min(trial[i], len(table) - 1)], grid[trial[i]], among[i], margins[i], logit, work, out[i])


@kernel
def _integrate(
    table: Floats, grid: Floats, among: Bools, margin: float, logit: bool, work: Floats, out: Floats
) -> None:
    """out[k] is the integral of f_k(x) times the product over the other arms of F_j(x) - F_j(x - margin)."""
    cpu.short_loops()
    arms, left, last, narrowest = len(among), -math.inf, -math.inf, math.inf
    for k in range(arms):
        if among[k]:
            left, last = max(left, grid[k, _START]), max(last, grid[k, _END])
            narrowest = min(narrowest, grid[k, _PANEL])
    while left < last:
        right = _panel_end(grid, among, left)
        if margin < math.inf:
            lower = _panel_end(grid, among, _moved(left, -margin, logit))
            right = min(right, max(_moved(lower, margin, logit), left + 0.01 * narrowest))
        half = (right - left) / 2
        for node in range(len(_NODES)):
            x, product = left + half * (1 + _NODES[node]), half * _WEIGHTS[node]
            lower = _moved(x, -margin, logit) if margin < math.inf else -math.inf
            for k in range(arms):
                if among[k]:
                    own = table[min(k, len(table) - 1)]
                    below, density = _interpolate(own, grid[k], x)
                    below = max(below - _interpolate(own, grid[k], lower)[0], 0.0)
                    work[0, k], work[1, k] = below, max(density, 0.0) * product
                    product *= below
            product = 1.0
            for k in range(arms - 1, -1, -1):
                if among[k]:
                    out[k] += work[1, k] * product
                    product *= work[0, k]
        left = right
    if margin == math.inf:
        total = 0.0
        for k in range(arms):
            total += out[k]
        for k in range(arms):
            out[k] /= max(total, 1e-300)


@kernel
def _panel_end(grid: Floats, among: Bools, left: float) -> float:
    cpu.short_loops()
    right = math.inf
    for k in range(len(among)):
        if among[k] and left < grid[k, _END]:
            right = min(right, max(left, grid[k, _START]) + grid[k, _PANEL])
    return right


@kernel
def _moved(x: float, by: float, logit: bool) -> float:
    cpu.short_loops()
    if not logit:
        return x + by
    p = 1 / (1 + math.exp(-x)) + by
    return -math.inf if p <= 0 else math.inf if p >= 1 else math.log(p / (1 - p))


@kernel
def _interpolate(table: Floats, grid: Floats, x: float) -> tuple[float, float]:
    """The distribution function and the density, each by a cubic that matches values and slopes."""
    cpu.short_loops()
    if x <= grid[_START]:
        return 0.0, 0.0
    if x >= grid[_END]:
        return 1.0, 0.0
    position = (x - grid[_START]) * grid[_DENSITY]
    i = int(position - 1e-4)  # rounding must not reach the last point
    u = position - i
    v = 1 - u
    rise, out, back = u * u * (1 + 2 * v), u * v * v, u * u * v
    below = table[i, 0] + rise * (table[i + 1, 0] - table[i, 0]) + out * table[i, 1] - back * table[i + 1, 1]
    density = table[i, 1] + rise * (table[i + 1, 1] - table[i, 1]) + out * table[i, 2] - back * table[i + 1, 2]
    return below, density * grid[_DENSITY]
