"""How figures look: one color, dash and marker for each arm and each policy, so that gray print works too."""

import math
import re
import textwrap
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from trialbandit.report.svg import to_svg

WIDTH = 6.9
"""Of the page's text, in inches."""

# The palettes of Okabe and Ito (arms) and of Paul Tol (policies), ordered so that neighbors differ in lightness.
_ARM_COLORS = ("#0072B2", "#E69F00", "#009E73", "#222222", "#CC79A7", "#56B4E9", "#D55E00", "#999999")
_POLICY_COLORS = ("#332288", "#CC6677", "#44AA99", "#882255", "#999933", "#6699CC", "#117733", "#777777")
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.3, 1, 1.3)), (0, (2.2, 2.2)))
_MARKERS = "osD^vPX<>*h"
_SETTINGS: Any = {
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 7.5,
    "axes.titlesize": 8,
    "axes.titley": 1.0,  # nothing is above a panel, so its title's place need not be searched for
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-5, 7),
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.handlelength": 2.8,
    "figure.labelsize": 7.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "trialbandit",
    "text.parse_math": False,  # a name such as $5 is text
}
_LOCK = threading.RLock()  # matplotlib's settings are global


@contextmanager
def styled() -> Iterator[None]:
    """Figures are drawn and saved under this, whatever the user's own matplotlib settings."""
    with _LOCK, matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer's fonts draw the text
        yield


class _StyledFigure(Figure):
    """Keeps its look when a user saves it, and shows itself in a notebook."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with styled():
            super().savefig(*arguments, **options)

    def _repr_svg_(self) -> str:
        with styled():
            return to_svg(self)


def arm_style(arm: int) -> dict[str, Any]:
    return {"color": arm_color(arm), "linestyle": _DASHES[arm % len(_DASHES)]}


def arm_color(arm: int) -> str:
    return _ARM_COLORS[arm % len(_ARM_COLORS)]


def policy_style(policy: int) -> dict[str, Any]:
    return {
        "color": _POLICY_COLORS[policy % len(_POLICY_COLORS)],
        "linestyle": _DASHES[policy % len(_DASHES)],
    }


def marker(index: int) -> str:
    return _MARKERS[index % len(_MARKERS)]


def wrapped(text: str, width: int, lines: int = 2) -> str:
    """Text that fits a label. If it must be cut, its middle goes, since names tend to differ at their ends."""
    if len(text) > width * lines - 4:
        half = (width * lines - 10) // 2
        text = f"{text[:half]}…{text[-half:]}"
    return "\n".join(_Wrapper(width).wrap(text))


class _Wrapper(textwrap.TextWrapper):
    """Breaks after underscores too."""

    wordsep_re = re.compile(r"(\s+|[^\s_-]*[_-])")


def panels(count: int, columns: int = 3, height: float = 1.75, **sharing: Any) -> tuple[Figure, list[Axes]]:
    """A page-wide figure of `count` panels, filled row by row, each `height` inches high."""
    columns = 2 if (count, columns) == (4, 3) else min(columns, count)
    rows = math.ceil(count / columns)
    figure = _StyledFigure((WIDTH if columns > 1 else 0.7 * WIDTH, rows * height + 0.3), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for spare in axes[count:]:
        spare.remove()
    for above in axes[max(0, count - columns) : count]:
        above.xaxis.set_tick_params(labelbottom=True)
    return figure, axes[:count]


def legend(figure: Figure, labels: Sequence[str], handles: Sequence[Artist]) -> None:
    """One legend under the panels, in as many columns as its labels allow."""
    labels = [wrapped(label, 44) for label in labels]
    longest = max(len(line) for label in labels for line in label.split("\n"))
    columns = max(1, min(len(labels), int(figure.get_figwidth() / (0.65 + 0.066 * longest))))
    rows = math.ceil(len(labels) / columns) * max(label.count("\n") + 1 for label in labels)
    figure.set_figheight(figure.get_figheight() + 0.15 * rows)
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)


def arm_legend(figure: Figure, arms: Sequence[str], *, markers: bool = False) -> None:
    legend(
        figure,
        arms,
        [Line2D([], [], marker=marker(k) if markers else "", **arm_style(k)) for k in range(len(arms))],
    )
