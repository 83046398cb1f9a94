"""``cuda.vectorize``, ``cuda.guvectorize`` and ``cuda.reduce``, and the builder classes that Numba's decorators use."""

from collections.abc import Callable
from typing import Any, overload

from kernlet import ufunc


@overload
def vectorize(signatures: Callable[..., Any], **options: Any) -> Any: ...
@overload
def vectorize(signatures: object = ..., **options: Any) -> Callable[[Callable[..., Any]], Any]: ...
def vectorize(signatures: Any = (), *, target: str = "cuda", **options: Any) -> Any:
    """``kernlet.vectorize``, with "cuda" as the target."""
    return ufunc.vectorize(signatures, target=target, **options)


def guvectorize(
    signatures: Any, layout: str | None = None, *, target: str = "cuda", **options: Any
) -> Callable[..., Any]:
    """``kernlet.guvectorize``, with "cuda" as the target."""
    return ufunc.guvectorize(signatures, layout, target=target, **options)


def reduce(functor: Callable[[Any, Any], Any]) -> Any:
    """Makes ``reduction(arr, size=None, res=None, init=None, stream=0)`` of a function of two scalars."""
    from kernlet.ufunc.classes import Reduce

    return Reduce(functor)


class CUDAVectorize:
    """Under the import hook, ``numba.vectorize`` calls `add` for each signature, and then `build_ufunc`."""

    def __init__(self, func: Any, targetoptions: dict[str, Any] | None = None, **options: Any) -> None:
        self._function, self._options = func, options | (targetoptions or {})
        self._signatures: list[Any] = []

    def add(self, sig: Any) -> None:
        self._signatures.append(sig)

    def disable_compile(self) -> None:
        """Does nothing, since a ufunc with declared signatures never compiles others."""

    def build_ufunc(self) -> Any:
        return vectorize(self._signatures, **self._options)(self._function)


class CUDAGUFuncVectorize(CUDAVectorize):
    def __init__(self, func: Any, sig: str, **options: Any) -> None:
        super().__init__(func, **options)
        self._layout = sig
        self._options.pop("is_dynamic", None)

    def build_ufunc(self) -> Any:
        return guvectorize(self._signatures, self._layout, **self._options)(self._function)
