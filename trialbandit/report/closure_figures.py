"""Maps of the chance that each arm is closed, with the region where it is truly best drawn on top."""

from dataclasses import dataclass
from functools import partial

import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import PowerNorm
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from trialbandit.arrays import Bools, Floats
from trialbandit.covariates import Factor
from trialbandit.report import style
from trialbandit.report.axes import label_covariate
from trialbandit.report.document import Block, Figure
from trialbandit.report.view import View
from trialbandit.simulation.census import census
from trialbandit.simulation.closure_maps import closing_covariates, closure_map

_MOST_ARMS = 8
_PANELS = {1: 16, 2: 8}
"""By the number of covariates in a map."""
_BEST = "#D55E00"
_DOTS = 14


@dataclass(frozen=True)
class _Map:
    policy: str
    names: list[str]
    arms: list[int]


def map_figures(view: View, cells: list[tuple[str, str]]) -> list[Block]:
    """For the first of these scenarios and policies that there is room for."""
    figures: list[Block] = []
    for dimensions, room in _PANELS.items():
        by_scenario: dict[str, list[_Map]] = {}
        for scenario, policy in cells:
            names, arms = _covariates(view, scenario, policy)[:dimensions], _arms(view, scenario, policy)
            if len(names) == dimensions and (room := room - len(arms)) >= 0:
                by_scenario.setdefault(scenario, []).append(_Map(policy, names, arms))
        for scenario, maps in by_scenario.items():
            name = f"{'closure_map' if dimensions == 1 else 'closure_heat_map'}/{scenario}"
            figures.append(Figure(name, _caption(view, scenario, maps), partial(_draw, view, scenario, maps)))
    return figures


def _covariates(view: View, scenario: str, policy: str) -> list[str]:
    """Those that closures were bounded by; if all were for everyone, the one that matters most."""
    used, telling = (
        closing_covariates(view.study.regions(policy), view.results(scenario, policy)),
        view.covariates(scenario),
    )
    return sorted(used[:2], key=[*telling, *used].index) or telling[:1]


def _arms(view: View, scenario: str, policy: str) -> list[int]:
    shares = [view.estimate(scenario, policy, "eliminated", arm)[0] for arm in view.arms]
    return sorted(sorted(range(len(shares)), key=lambda k: -shares[k])[:_MOST_ARMS])


def _caption(view: View, scenario: str, maps: list[_Map]) -> str:
    dimensions, policy = len(maps[0].names), f", under {maps[0].policy}" if len(maps) == 1 else ""
    when = "as the trial goes on" if dimensions == 1 else "at the trial's end"
    caption = (
        f"The chance that each arm is closed for a patient {when}{policy}, in the scenario {scenario}, over "
        f"{view.profiled:,} simulated trials. Closures belong outside the dotted regions. The scale is "
        "stretched so that small chances show."
    )
    if len(view.protocol.covariates) > dimensions:
        caption += " Chances are averaged over the other covariates."
    return caption + (f" These are the {_MOST_ARMS} arms closed most." if len(view.arms) > _MOST_ARMS else "")


def _draw(view: View, scenario: str, maps: list[_Map]) -> matplotlib.figure.Figure:
    arms, sample = len(maps[0].arms), census(view.protocol, scenario)
    long_names = sum(max(map(len, names)) > 16 for names in (view.arms, maps[0].names))
    figure, panels = style.panels(arms * len(maps), 3 if arms % 3 == 0 else 4, height=1.6 + 0.25 * long_names)
    columns = panels[0].get_gridspec().ncols  # type: ignore[union-attr]
    look = {"cmap": "Blues", "norm": PowerNorm(0.5, 0, 1), "rasterized": True}
    for row, shown in enumerate(maps):
        regions, results = view.study.regions(shown.policy), view.results(scenario, shown.policy)
        found = closure_map(view.protocol, sample, regions, results, shown.names)
        timed = len(shown.names) == 1
        across, up = found.edges[0], np.array([0.0, *view.checkpoints]) if timed else found.edges[1]
        for position, k in enumerate(shown.arms, row * arms):
            axes = panels[position]
            chance = found.chance[..., k] if timed else found.chance[..., -1, k]
            mesh = axes.pcolormesh(across, up, chance.T, **look)  # type: ignore[arg-type]
            best = found.best[..., k] > 2 / 3
            _mark_best(axes, across, up[[0, -1]] if timed else up, best.reshape(len(best), -1))
            width = 84 // max(columns, 2)
            policy = "\n" + style.wrapped(f"under {shown.policy}", width) if len(maps) > 1 else ""
            axes.set_title(style.wrapped(view.arms[k], width, 3) + policy)
            _label(axes, view, shown, leftmost=position % columns == 0 or k == shown.arms[0])
    bar = figure.colorbar(
        mesh,
        ax=panels,
        ticks=[0, 0.01, 0.1, 0.25, 0.5, 1],
        format=PercentFormatter(1, 0),
        pad=0.015,
        aspect=18 * -(-len(panels) // columns),
    )
    bar.set_label("Chance closed")
    key = Line2D([], [], color=_BEST, marker=".", markersize=3, linewidth=0.9)
    style.legend(figure, ["Truly best, or tied, for at least two in three patients there"], [key])
    return figure


def _label(axes: Axes, view: View, shown: _Map, *, leftmost: bool) -> None:
    label_covariate(axes, view, shown.names[0])
    if not isinstance(view.protocol.covariates[shown.names[0]], Factor):
        axes.xaxis.set_major_locator(MaxNLocator(3))
    second = view.protocol.covariates[shown.names[1]] if shown.names[1:] else None
    if isinstance(second, Factor):
        step = -(-len(second.levels) // 6)
        axes.set_yticks(range(0, len(second.levels), step), [style.wrapped(n, 16, 1) for n in second.levels][::step])
    else:
        axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.yaxis.set_tick_params(labelleft=leftmost)
    if leftmost:
        axes.set_ylabel(style.wrapped(view.covariate_label(shown.names[1]), 18) if second else "Patients enrolled")


def _mark_best(axes: Axes, across: Floats, up: Floats, best: Bools) -> None:
    """Outline the bins [across, up] that are `best`, and dot them."""
    padded = np.pad(best, 1)
    upright = zip(*np.nonzero(np.diff(padded[:, 1:-1], axis=0)), strict=True)
    level = zip(*np.nonzero(np.diff(padded[1:-1], axis=1)), strict=True)
    lines = [[(across[i], up[j]), (across[i], up[j + 1])] for i, j in upright]
    lines += [[(across[i], up[j]), (across[i + 1], up[j])] for i, j in level]
    axes.add_collection(LineCollection(lines, colors=_BEST, linewidths=0.9, clip_on=False, zorder=3), autolim=False)
    x, y = (ends[0] + (ends[-1] - ends[0]) * (np.arange(_DOTS) + 0.5) / _DOTS for ends in (across, up))
    i, j = np.nonzero(best[np.ix_(np.searchsorted(across, x) - 1, np.searchsorted(up, y) - 1)])
    axes.plot(x[i], y[j], ".", color=_BEST, markersize=1.8, markeredgewidth=0, rasterized=True)
