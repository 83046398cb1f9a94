"""``cuda.intrin``: functions that are written in MLIR. A call of one that has no equivalent is rejected."""

from collections.abc import Callable
from typing import Any, NoReturn

from kernlet import _core
from kernlet.import_hook.mlir import unsupported

_builtins = _core.kernel_names("cuda")
barrier, ffs, ffsll, nanosleep = (_builtins[name] for name in ("syncthreads", "ffs", "ffs", "nanosleep"))


def define(func_or_source: object) -> Callable[..., NoReturn]:
    """Accepts the definition, so that its module imports. A kernel that calls the result is rejected."""
    return unsupported.make_stub(getattr(func_or_source, "__name__", "cuda.intrin.define(...)"), unsupported.MLIR_HINT)


def __getattr__(name: str) -> Any:
    is_blackwell = name.startswith(("tcgen05", "encode_", "cp_async_bulk", "prefetch_tensormap"))
    return unsupported.get_stub(
        "cuda.intrin", name, unsupported.BLACKWELL_HINT if is_blackwell else unsupported.MLIR_HINT
    )
