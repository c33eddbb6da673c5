"""A figure as lean SVG. WeasyPrint's time goes by the number of elements, and of `style` attributes to parse."""

import io
import re
from typing import Any

from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG
from matplotlib.figure import Figure

_POINTS, _IMAGE_DPI = 72, 200  # to the inch
_TAG = re.compile(r"<\w[^>]*>")  # users' text has its angle brackets escaped, so it is never within a match
_STYLE = re.compile(r' style="([^"]*)"')
_ATTRIBUTE = re.compile(r"fill|stroke|opacity|font-(size|family|weight|style)|text-anchor")
_PATH = re.compile(r'(?<= d=")[^"]*')
_SPARE_DIGITS = re.compile(r"(?<=\.\d{3})\d+")
_IDLE_GROUP = re.compile(r"<g>((?:\s*<use [^>]*>)*)\s*</g>")
_DEFAULTS = re.compile(r"(<svg [^>]*)>(.*?)<defs>\s*<style[^>]*>\*\{(.*?)\}</style>\s*</defs>", re.DOTALL)


class _Ungrouped(RendererSVG):
    def open_group(self, s: str, gid: str | None = None) -> None:
        pass

    def close_group(self, s: str) -> None:
        pass


def to_svg(figure: Figure) -> str:
    """Unlike `savefig`, this draws the figure once, and lays it out on the way."""
    text, (width, height), dpi, canvas = io.StringIO(), figure.get_size_inches(), figure.dpi, figure.canvas
    metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    size = width * _POINTS, height * _POINTS
    vector = _Ungrouped(*size, text, image_dpi=_IMAGE_DPI, metadata=metadata)  # type: ignore[no-untyped-call]
    try:
        FigureCanvasSVG(figure)  # so that the layout measures text as SVG does
        figure.set_dpi(_POINTS)
        renderer: Any = MixedModeRenderer(figure, width, height, _IMAGE_DPI, vector)  # type: ignore[no-untyped-call]
        figure.draw(renderer)
    finally:
        figure.set_canvas(canvas)
        figure.set_dpi(dpi)
    vector.finalize()  # type: ignore[no-untyped-call]
    # A style sheet would overrule attributes, so matplotlib's defaults become the root's.
    drawn = _DEFAULTS.sub(r'\1 style="\3">\2', text.getvalue(), count=1)
    return _TAG.sub(_lean_tag, _IDLE_GROUP.sub(r"\1", drawn))


def _lean_tag(tag: re.Match[str]) -> str:
    return _STYLE.sub(_attributes, _PATH.sub(lambda path: _SPARE_DIGITS.sub("", path[0]), tag[0]))


def _attributes(style: re.Match[str]) -> str:
    declarations = [declaration.split(": ", 1) for declaration in style[1].split("; ")]
    if not all(_ATTRIBUTE.match(name) for name, *_ in declarations):
        return style[0]
    return "".join(f' {name}="{value}"' for name, value in declarations)
