"""``njit``: the kernel language, compiled for the host and called like any function."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Protocol, TypeVar, overload

from kernlet import _core, errors, types
from kernlet._jit.options import check_option_values
from kernlet.dispatcher import Dispatcher, get_declared_signatures

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

_OPTIONS = {"fastmath", "boundscheck", "debug", "inline", "forceinline", "error_model", "promotion", "parallel"}
# These have no effect, since every call runs in nopython mode and releases the GIL.
_IGNORED = {"nopython", "nogil", "no_cpython_wrapper", "no_cfunc_wrapper", "_nrt", "looplift"}
# Options of Numba's that are accepted only while they are off or empty.
_UNSUPPORTED = {"forceobj", "locals", "pipeline_class", "no_rewrites", "target", "target_backend", "_dbg_optnone"}


class CPUDispatcher(Dispatcher, _core.HostDispatcher):
    """A function that runs as machine code on the calling thread. Kernels can call it too."""

    _convention = _core.CONVENTION_HOST

    def _get_min_argument_count(self) -> int:
        return max(self.py_func.__code__.co_argcount, super()._get_min_argument_count())

    def _add_overload(self, *request: Any) -> Any:
        try:
            return super()._add_overload(*request)
        except (errors.TypingError, errors.UnsupportedError) as error:
            error.add_note("Kernlet's njit compiles the language of kernels, a subset of Numba's for the CPU.")
            raise


if TYPE_CHECKING:

    class _TypedDispatcher(CPUDispatcher, Generic[_Parameters, _Result]):
        """For type checkers, a call has the signature of the decorated function."""

        def __call__(self, *args: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result: ...

    class _Decorator(Protocol):
        def __call__(self, function: Callable[_Parameters, _Result], /) -> _TypedDispatcher[_Parameters, _Result]: ...


@overload
def njit(
    signature_or_function: str | tuple[Any, ...] | list[Any] | types.Signature | None = ...,
    cache: bool | None = ...,
    **options: Any,
) -> _Decorator: ...
@overload
def njit(
    signature_or_function: Callable[_Parameters, _Result], cache: bool | None = ..., **options: Any
) -> _TypedDispatcher[_Parameters, _Result]: ...
def njit(signature_or_function: Any = None, cache: bool | None = None, **options: Any) -> Any:
    """Compiles a function over numbers and NumPy arrays for the host. It may use whatever a device function may.

    It can return numbers, tuples and views of its arguments, but not a new array. Signatures, `cache`,
    `fastmath` and `promotion` are as for ``cuda.jit``. Division by zero raises, unless ``error_model="numpy"``. With
    ``parallel=True``, loops over ``prange`` use all cores.
    """
    for name, value in options.items():
        if name not in _OPTIONS and name not in _IGNORED and (value or name not in _UNSUPPORTED):
            raise errors.UnsupportedError(f"Kernlet's njit does not have the option {name!r}")
    check_option_values(options)
    signatures = get_declared_signatures(signature_or_function)

    def decorate(function: Callable[..., Any]) -> CPUDispatcher:
        dispatcher = CPUDispatcher(function, options, cache)
        dispatcher._declare_signatures(signatures or [])
        return dispatcher

    return decorate(signature_or_function) if signatures is None else decorate


jit = njit
