"""The `@kernel` decorator: a numba function that imports numba only when it first runs."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, update_wrapper
from importlib import import_module
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast, overload

F = TypeVar("F", bound=Callable[..., Any])


def _digest(file: str) -> bytes:
    """Of a kernel's file as it is imported. A notebook's cell has none."""
    path = Path(file)
    return hashlib.sha256(path.read_bytes() if path.is_file() else file.encode()).digest()


class _Intrinsics:
    """Stands for the module `intrinsics`, which imports numba."""

    def sources(self) -> set[bytes]:
        return {_INTRINSICS}

    @property
    def dispatcher(self) -> Any:
        return import_module("trialbandit.intrinsics")


_INTRINSICS = _digest(str(Path(__file__).with_name("intrinsics.py")))
cpu: Any = _Intrinsics()
"""For use inside kernels only."""
LANES = 4
"""The floats that `cpu` works on at once."""


class _Kernel:
    def __init__(self, function: FunctionType, options: dict[str, Any]) -> None:
        self.py_func = function
        self.options = options
        self.source = _digest(function.__code__.co_filename)
        update_wrapper(self, function, updated=())

    def __call__(self, *arguments: Any) -> Any:
        return self.dispatcher(*arguments)

    def callees(self) -> Iterator[tuple[str, "_Kernel | _Intrinsics"]]:
        for name in self.py_func.__code__.co_names:
            value = self.py_func.__globals__.get(name)
            if isinstance(value, _Kernel | _Intrinsics):
                yield name, value

    def sources(self) -> set[bytes]:
        return {self.source}.union(*(callee.sources() for _, callee in self.callees()))

    @cached_property
    def dispatcher(self) -> Any:
        import numba

        source = self.py_func
        scope = source.__globals__ | {name: callee.dispatcher for name, callee in self.callees()}
        function = FunctionType(source.__code__, scope, source.__name__, source.__defaults__)
        # numba watches only a function's own file, and as it is now. Naming the cache entry after the code that
        # was imported keeps it right when a callee changes, or when the package is upgraded under a running process.
        function.__qualname__ += "_" + hashlib.sha256(b"".join(sorted(self.sources()))).hexdigest()[:12]
        dispatcher = numba.njit(function, nogil=True, error_model="numpy", **self.options)
        with suppress(RuntimeError):  # neither the package's folder nor the user's cache folder can be written
            dispatcher.enable_caching()
        return dispatcher


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(*, allocates: bool = False, sums: bool = False, inline: bool = False) -> Callable[[F], F]: ...
def kernel(function: Any = None, /, *, allocates: bool = False, sums: bool = False, inline: bool = False) -> Any:
    """Compile a function with numba on its first call, and cache the result on disk.

    Arguments are passed by position. A kernel may call other kernels, from any file.

    Args:
        allocates: The kernel creates arrays. Without it, reference counting is left out, which
            makes slices and calls to other kernels free; the caller passes outputs and scratch space.
        sums: Additions may be reordered, so that loops that sum are vectorized.
        inline: Its body is copied into the kernels that call it, which saves passing many arrays in an inner loop.
    """
    options = {
        "_nrt": allocates,
        "fastmath": {"reassoc", "contract", "nsz"} if sums else False,
        "forceinline": inline,
        "no_cfunc_wrapper": True,
    }

    def decorate(plain: F) -> F:
        return cast(F, _Kernel(cast(FunctionType, plain), options))

    return decorate if function is None else decorate(function)
