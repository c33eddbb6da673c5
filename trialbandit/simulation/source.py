"""Which code a simulation runs on."""

import hashlib
from functools import cache
from pathlib import Path

_NO_BEARING = {"api", "cli", "live", "planning", "report", "web"}


@cache
def source_digest() -> str:
    """Of the package's files that bear on results. It is the same on every system."""
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for parts in sorted(file.relative_to(package).parts for file in package.rglob("*.py")):
        if parts[0] not in _NO_BEARING:
            digest.update(package.joinpath(*parts).read_text(encoding="utf-8").encode())
    return digest.hexdigest()
