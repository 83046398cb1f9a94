"""Stubs for the features of numba-cuda-mlir that Kernlet rejects. They can be imported, but not used."""

from collections.abc import Callable
from typing import NoReturn

from kernlet import errors

MLIR_HINT = "It is written in MLIR, and Kernlet generates CUDA C. Use cuda.inline_ptx or @kernlet.extending.cuda_c."
BLACKWELL_HINT = "Kernlet has no raw tensor-memory or tensor-map calls. Write the instruction with cuda.inline_ptx."


def make_stub(name: str, hint: str) -> Callable[..., NoReturn]:
    """A function that raises if the host calls it. The compiler reports its `_kernel_hint` if a kernel does."""

    def raise_unsupported_error(*args: object, **keywords: object) -> NoReturn:
        raise errors.UnsupportedError(f"{name} is not supported\n{hint}")

    raise_unsupported_error.__name__ = raise_unsupported_error.__qualname__ = name
    vars(raise_unsupported_error)["_kernel_hint"] = hint
    return raise_unsupported_error


def get_stub(module: str, name: str, hint: str) -> Callable[..., NoReturn]:
    """The ``__getattr__`` of a module whose every public function is unsupported."""
    if name.startswith("_"):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return make_stub(f"{module}.{name}", hint)
