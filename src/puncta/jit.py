"""How kernels are compiled and cached.

`@kernel` marks what Python calls, and `@inline` a helper of kernels. Neither may allocate: without
reference counts, passing an array costs nothing. Neither checks bounds or division by zero.
A program that wants to know when compiling starts uses `puncta.notices.on_compile`.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import extending, njit
from numba.core.caching import FunctionCache

from puncta.notices import announce_compiling

OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
INLINE_OPTIONS: dict[str, Any] = OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
SOURCE_ROOT = Path(__file__).parent.parent


@cache
def source_of(module: str) -> tuple[bytes, list[str]]:
    """A module's text, and the modules of ours that it imports."""
    path = SOURCE_ROOT / (module.replace(".", "/") + ".py")
    text = path.read_bytes() if path.exists() else b""
    return text, re.findall(r"^from (puncta\S+) import", text.decode(), re.MULTILINE)


def source_hash(module: str) -> bytes:
    modules = [module]
    for name in modules:
        modules += [other for other in source_of(name)[1] if other not in modules]
    return hashlib.sha256(b"".join(source_of(name)[0] for name in modules)).digest()


class SourceCache(FunctionCache):
    """Numba's cache, which alone would miss an edit to a helper in another file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        if source_of(function.__module__)[0]:  # one of ours, whose file's date need not matter
            self._cache_file._source_stamp = source_hash(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # The base class first loads all of Numba's library, which only compiling needs.
        try:
            if compiled := self._load_overload(signature, context):
                return compiled
        except Exception:  # an entry may be cut short, or name a class from another release
            with suppress(OSError):
                self.flush()
        announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


def kernel(function: Callable[..., Any]) -> Any:
    dispatcher = njit(nogil=True, **OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable: compile in every process
        dispatcher._cache = SourceCache(function)
    return dispatcher


def inline(function: Callable[..., Any]) -> Any:
    return njit(**INLINE_OPTIONS)(function)


def intrinsic(function: Callable[..., Any]) -> Any:
    """Marks a function that emits LLVM code. Kernels call it without its first argument."""
    return extending.intrinsic(function)
