import io
import re
from xml.etree import ElementTree

import pytest

from trialbandit.report import style
from trialbandit.report.svg import to_svg

LABEL = '<g> style="fill: red" d="0.123456"  & more'


def drawn():
    figure, (axes,) = style.panels(1)
    axes.plot([0, 1, 2], [0.1, 0.7, 0.2], marker="o", **style.arm_style(1))
    axes.fill_between([0, 2], 0, 0.3, alpha=0.2)
    axes.set_title(LABEL, fontweight="bold")
    return figure


def shapes(svg):
    """Each visible element's tag, text and properties, and its coordinates."""
    for node in ElementTree.fromstring(svg).iter():
        if node.tag.endswith(("path", "use", "text")):
            declared = dict(part.split(": ") for part in node.attrib.pop("style", "").split("; ") if part)
            place = " ".join(node.attrib.pop(name, "") for name in ("d", "x", "y", "transform"))
            numbers = [float(number) for number in re.findall(r"-?[\d.]+", place)]
            yield (node.tag, node.text, node.attrib | declared), numbers


def test_it_draws_what_matplotlib_would_save_and_leaves_text_and_the_figure_alone():
    with style.styled():
        figure, saved = drawn(), io.StringIO()
        dpi, canvas, lean = figure.dpi, figure.canvas, to_svg(figure)
        drawn().savefig(saved, format="svg")
    for (ours, our_place), (theirs, their_place) in zip(shapes(lean), shapes(saved.getvalue()), strict=True):
        assert ours == theirs and our_place == pytest.approx(their_place, abs=0.002)
    root = ElementTree.fromstring(lean)
    assert LABEL in root.itertext() and root.get("stroke-linejoin") == "round"
    assert lean.count("<g") <= 3 and "<style" not in lean
    assert figure.dpi == dpi and figure.canvas is canvas
