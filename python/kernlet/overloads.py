"""The overloads that users have registered, with Kernlet or with Numba, and overload resolution among them.

An overload's key is the function that it implements, or ".name" for an attribute and ".name()" for a method.
"""

import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from types import FunctionType
from typing import Any, NamedTuple

from kernlet import errors, types
from kernlet._jit import options

# The most specific first. An overload for any other target, such as "cpu", is not for kernels.
_TARGETS = ("cuda", "gpu", "generic")


class Overload(NamedTuple):
    """An overload template: what ``@overload`` registers. Pickles depend on its name and the order of its fields."""

    typer: Callable[..., Any]  # From the arguments' types to the function that implements the call, or None.
    target: str
    prefer_literal: bool
    owner: Any = None  # The type, or class of types, that has the attribute or method.
    from_numba: bool = False  # It was registered with Numba's decorator.
    jit_options: dict[str, Any] | None = None  # Those that the implementation is compiled with.


class Implementation:
    """A function with options, under the attribute names that the compiler reads from a dispatcher."""

    def __init__(self, py_func: FunctionType, targetoptions: dict[str, Any]) -> None:
        self.py_func, self.targetoptions = py_func, targetoptions


class Argument(NamedTuple):
    keyword: str | None
    type: types.Type
    constant: Any  # The argument's value, if it is a compile-time constant.
    named_type: types.Type | None  # Set if the argument is itself a type, such as np.float32.


Registration = tuple[object, Overload]  # A key, and an overload that is registered for it.


class UnpickledRegistrations:
    """The registrations that were pickled with a function. They apply for as long as that function is alive."""

    def __init__(self, registrations: list[Registration]) -> None:
        self.registrations = registrations

    def __reduce__(self) -> tuple[Any, ...]:
        return UnpickledRegistrations, ([],)  # Pickling the function again selects its registrations afresh.

    @contextmanager
    def take_precedence(self) -> Iterator[None]:
        """While the function is typed, these come before the process's own, and before those of other pickles."""
        token = _preferred.set(self)
        try:
            yield
        finally:
            _preferred.reset(token)


_unpickled: weakref.WeakValueDictionary[int, UnpickledRegistrations] = weakref.WeakValueDictionary()
_preferred: ContextVar[UnpickledRegistrations | None] = ContextVar("preferred", default=None)

# Indexed by the name or by the function's id, since it need not be hashable. Storing the key keeps that id valid.
_registry: dict[object, tuple[object, list[Overload]]] = {}


_is_shared_with_numba = False


def _get_numba_bridge() -> Any:
    """The module `numba_overloads`, or None unless the program has imported Numba."""
    return import_module("kernlet._jit.numba_overloads") if "numba.core.typing.templates" in sys.modules else None


def _make_registry_key(key: object) -> object:
    return key if isinstance(key, str) else id(key)


def _add_to_registry(key: object, overload: Overload) -> None:
    if overload.target in _TARGETS:
        _registry.setdefault(_make_registry_key(key), (key, []))[1].append(overload)


def enable_numba_sharing() -> None:
    """From now on, registers with Numba too each overload that is not GPU-only, so that its ``njit`` can use it."""
    global _is_shared_with_numba
    _is_shared_with_numba = True


def register(key: object, overload: Overload) -> None:
    _add_to_registry(key, overload)
    if _is_shared_with_numba and overload.target in ("generic", "cpu"):
        _get_numba_bridge().register_with_numba(
            key, overload.typer, overload.target, overload.prefer_literal, overload.owner
        )


def attach_registrations(function: object, registrations: list[Registration]) -> None:
    if registrations:
        attached = vars(function)["_unpickled_registrations"] = UnpickledRegistrations(registrations)
        _unpickled[id(attached)] = attached


def _import_numba_registrations() -> None:
    if numba_bridge := _get_numba_bridge():
        for key, typer, target, prefer_literal, owner in numba_bridge.read_new_overloads():
            _add_to_registry(key, Overload(typer, target, prefer_literal, owner, from_numba=True))


def _list_unpickled_registrations() -> list[Registration]:
    attached = [reference() for reference in _unpickled.valuerefs()]
    return [registration for group in attached if group for registration in group.registrations]


def list_registrations() -> list[Registration]:
    _import_numba_registrations()
    registered = [(key, overload) for key, overloads in list(_registry.values()) for overload in overloads]
    return registered + _list_unpickled_registrations()


def find_candidates(key: object) -> list[Overload]:
    """The overloads of `key`, in the order in which to try them."""

    def filter_by_key(registrations: list[Registration]) -> list[Overload]:
        return [overload for other, overload in registrations if _make_registry_key(other) == _make_registry_key(key)]

    _import_numba_registrations()
    _, matches = _registry.get(_make_registry_key(key), (key, []))
    if _unpickled:
        preferred = _preferred.get()
        preferred_matches = filter_by_key(preferred.registrations if preferred else [])
        matches = preferred_matches + matches + filter_by_key(_list_unpickled_registrations())
    return sorted(matches, key=lambda overload: _TARGETS.index(overload.target))


def _get_argument_type(argument: Argument, as_literal: bool) -> types.Type:
    if argument.named_type is not None:
        return types.NumberClass(argument.named_type)
    has_literal = argument.constant is not None and argument.type in (types.boolean, types.int64, types.unicode_type)
    return types.literal(argument.constant) if as_literal and has_literal else argument.type


def _matches_owner(owner: Any, receiver_type: types.Type) -> bool:
    if not isinstance(owner, type):
        return bool(receiver_type == owner)
    return isinstance(
        receiver_type
        if issubclass(owner, types.Type) or not _get_numba_bridge()
        else _get_numba_bridge().to_numba(receiver_type),
        owner,
    )


def _accepts_arguments(typer: Callable[..., Any], args: list[Any], keywords: dict[str, Any]) -> bool:
    import inspect

    try:
        inspect.signature(typer).bind(*args, **keywords)
    except TypeError:
        return False
    return True


def _call_typer(overload: Overload, arguments: list[Argument], as_literal: bool) -> Implementation | None:
    argument_types = [_get_argument_type(argument, as_literal) for argument in arguments]
    if (numba_bridge := _get_numba_bridge()) and numba_bridge.expects_numba_types(overload.typer, overload.from_numba):
        argument_types = list(map(numba_bridge.to_numba, argument_types))
    args = [type_ for argument, type_ in zip(arguments, argument_types) if argument.keyword is None]
    keywords = {
        argument.keyword: type_ for argument, type_ in zip(arguments, argument_types) if argument.keyword is not None
    }
    result = overload.typer(*args, **keywords) if _accepts_arguments(overload.typer, args, keywords) else None
    if isinstance(result, tuple):  # Numba allows a signature before the function.
        result = result[-1]
    function = getattr(result, "py_func", result)
    if function is None:
        return None
    if not isinstance(function, FunctionType):
        raise errors.TypingError(f"an overload must return a function or None, not {result!r}")
    return Implementation(function, options.add_inherited_options(result, overload.jit_options or {}))


def _get_compiler_error_classes() -> tuple[type[Exception], ...]:
    return (errors.NumbaError, getattr(sys.modules.get("numba.core.errors"), "NumbaError", errors.NumbaError))


def resolve_overload(overloads: list[Overload], argument_fields: list[tuple[Any, ...]]) -> Implementation | str | None:
    """Returns the implementation to compile; or, if none accepts, the first reason that a typer gave, or None.

    As in Numba, a typer may decline by raising, and is tried with and without literals.
    """
    arguments = [Argument(*fields) for fields in argument_fields]
    has_constants = any(argument.constant is not None for argument in arguments)
    rejection_reason = None
    for overload in overloads:
        if overload.owner is not None and not _matches_owner(overload.owner, arguments[0].type):
            continue
        for as_literal in (overload.prefer_literal, not overload.prefer_literal)[: 1 + has_constants]:
            try:
                if function := _call_typer(overload, arguments, as_literal):
                    return function
            except _get_compiler_error_classes() as error:
                rejection_reason = rejection_reason or f"{overload.typer.__name__} says: {error}"
    return rejection_reason
