"""Lets an argument's ``__array_ufunc__`` take over a call of a Kernlet ufunc, by the rules of NumPy's protocol."""

from typing import Any

from kernlet import _core


def _list_overriding_arguments(arguments: tuple[Any, ...]) -> list[Any]:
    """The first argument of each overriding type: from left to right, but a subclass before its base classes."""
    found: list[Any] = []
    for argument in arguments:
        if _core.overrides_ufuncs(argument) and type(argument) not in map(type, found):
            index = next((i for i, other in enumerate(found) if isinstance(argument, type(other))), len(found))
            found.insert(index, argument)
    return found


def call_overrides(ufunc: Any, method: str, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    out = keywords.pop("out", None)
    outputs = out if isinstance(out, tuple) else (out,)
    if any(output is not None for output in outputs):
        keywords["out"] = outputs
    arguments = _list_overriding_arguments(inputs + outputs)
    for argument in arguments:
        if type(argument).__array_ufunc__ is None:
            raise TypeError(f"{ufunc.__name__} cannot take a {type(argument).__name__}: its __array_ufunc__ is None")
    for argument in arguments:
        result = type(argument).__array_ufunc__(argument, ufunc, method, *inputs, **keywords)
        if result is not NotImplemented:
            return result
    names = ", ".join(type(argument).__name__ for argument in inputs)
    raise TypeError(f"no argument's __array_ufunc__ accepts {ufunc.__name__}.{method} for ({names})")
