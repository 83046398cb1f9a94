"""The decorators that make ufuncs. The rest of this package is imported when one is first used."""

import warnings
from collections.abc import Callable
from typing import Any, overload

_OPTIONS = {"fastmath", "boundscheck", "debug", "opt", "lineinfo", "promotion", "cache"}


def _normalise_signatures(signatures: Any) -> list[Any]:
    if signatures is None:
        return []
    return list(signatures) if isinstance(signatures, list | tuple) else [signatures]


@overload
def vectorize(signatures: Callable[..., Any], **options: Any) -> Any: ...
@overload
def vectorize(signatures: object = ..., **options: Any) -> Callable[[Callable[..., Any]], Any]: ...
def vectorize(signatures: Any = (), *, target: str = "cpu", identity: Any = None, **options: Any) -> Any:
    """Makes a ufunc of a function of scalars. One that returns a tuple has several outputs.

    ``signatures`` lists the types to compile for; without any, each call's types are used. ``target`` is "cuda" for the
    current device, or "cpu" or "parallel" for NumPy arrays in place. ``identity`` is the result of ``reduce`` for an
    empty array. With an identity, or with "reorderable", ``reduce`` may combine the elements in any order.
    """
    if hasattr(signatures, "__code__") or hasattr(signatures, "py_func"):
        return vectorize(target=target, identity=identity, **options)(signatures)
    if options.pop("nopython", None) is not None and target == "cuda":
        warnings.warn("nopython kwarg for cuda target is redundant", RuntimeWarning, stacklevel=2)
    if unknown := options.keys() - _OPTIONS:
        raise KeyError(f"Unrecognized options: {sorted(unknown)}. vectorize takes {sorted(_OPTIONS)}.")
    from kernlet.ufunc.classes import Ufunc

    return lambda function: Ufunc(function, _normalise_signatures(signatures), target, identity, options)


def guvectorize(
    signatures: Any, layout: str | None = None, *, target: str = "cpu", **options: Any
) -> Callable[[Callable[..., Any]], Any]:
    """Makes a generalised ufunc of a function that takes its outputs as its last arguments.

    ``layout`` names each argument's core dimensions, as in "(m,n),(n)->(m)"; any others broadcast. It may be the only
    argument, and then each call's types are used, and calls must pass their outputs. ``target`` is as for vectorize.
    """
    if layout is None:
        signatures, layout = (), signatures
    if not options.pop("nopython", True):
        raise TypeError("nopython flag must be True")
    if options.get("writable_args") and target == "cuda":
        raise TypeError("writable_args are not supported with target='cuda': make them outputs")
    options.pop("identity", None)  # A gufunc has no `reduce` to use it.
    if unknown := options.keys() - _OPTIONS - {"writable_args"}:
        raise TypeError(f"The following target options are not supported: {', '.join(map(repr, sorted(unknown)))}")
    from kernlet.ufunc.classes import GUFunc

    return lambda function: GUFunc(function, _normalise_signatures(signatures), layout, target, options)
