"""A document as one self-contained HTML file, and as a PDF."""

import base64
import contextlib
import io
import itertools
import mimetypes
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from trialbandit.errors import Failure, InputError, Problem
from trialbandit.files import read_bytes, resource, staged
from trialbandit.report.document import Document, Figure

_LOGO_BYTES = 10 * 2**20


class NoPdf(Failure):
    """The system lacks a library that WeasyPrint needs."""


def svg(figure: Figure) -> str:
    from trialbandit.report.style import styled
    from trialbandit.report.svg import to_svg

    with styled():
        return to_svg(figure.draw())


def _data_url(data: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def to_html(document: Document) -> str:
    """Figures are images, so nothing in them can run; and the page loads nothing from elsewhere."""
    import jinja2
    from jinja2.sandbox import SandboxedEnvironment

    from trialbandit.report.layout import breakable, column_widths, fitted

    folders = [folder for folder in (document.templates, resource("templates")) if folder]
    environment = SandboxedEnvironment(
        loader=jinja2.FileSystemLoader(folders, encoding="utf-8-sig"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["breakable"] = breakable
    logo = None
    if document.logo:
        logo = _data_url(read_bytes(document.logo, _LOGO_BYTES), mimetypes.guess_type(document.logo)[0] or "")
    counters: dict[str, itertools.count[int]] = defaultdict(lambda: itertools.count(1))
    try:
        return environment.get_template("report.html").render(
            document=document,
            sections=[section for section in document.sections if section.blocks],
            logo=logo,
            widths=column_widths,
            fitted=fitted,
            kind=lambda block: type(block).__name__.lower(),
            number=lambda series: next(counters[series]),
            image=lambda figure: _data_url(svg(figure).encode(), "image/svg+xml"),
        )
    except jinja2.TemplateError as error:
        if document.templates is None:
            raise
        file, line = (
            getattr(error, "filename", None) or str(document.templates),
            getattr(error, "lineno", None),
        )
        raise InputError([Problem(f"the template has an error: {error}", file=file, line=line)]) from None


def to_pdf(html: str) -> bytes:
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # WeasyPrint prints its own advice
            import weasyprint
    except OSError:
        raise NoPdf(
            "the PDF needs the system library Pango. Install it (Debian or Ubuntu: apt-get install libpango-1.0-0 "
            "libpangoft2-1.0-0 libharfbuzz-subset0; macOS: brew install pango) and run the command again"
        ) from None
    fetcher = weasyprint.URLFetcher(allowed_protocols={"data"})
    pdf: bytes = weasyprint.HTML(string=html, url_fetcher=fetcher).write_pdf()
    return pdf


@contextlib.contextmanager
def published(document: Document | None, folder: Path, stem: str = "report") -> Iterator[Path]:
    """Like `files.staged`, and adds `stem`.html and `stem`.pdf to what the block writes.

    Without Pango everything but the PDF is written, and then a Failure says what to install.
    """
    missing = None
    with staged(folder) as scratch:
        yield scratch
        if document:
            html = to_html(document)
            (scratch / f"{stem}.html").write_text(html, encoding="utf-8")
            try:
                (scratch / f"{stem}.pdf").write_bytes(to_pdf(html))
            except NoPdf as error:
                missing = error
    if missing:
        stale = f"; the {stem}.pdf there is from an earlier run" if (folder / f"{stem}.pdf").exists() else ""
        raise Failure(f"{folder / stem}.html is written, but {missing}{stale}")
