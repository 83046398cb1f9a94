"""Exchanges ``overload`` registrations with Numba's registry. This is imported only once Numba is loaded."""

import functools
import inspect
import os
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import numba
from numba.core.typing.templates import builtin_registry

from kernlet._jit.numba_types import from_numba, to_numba

Typer = Callable[..., Any]

# For each list of Numba's registry, the number of entries that have been read.
_read_counts = {"globals": 0, "attributes": 0}


def _read_new_entries(list_name: str) -> list[Any]:
    entries: list[Any] = getattr(builtin_registry, list_name)[_read_counts[list_name] :]
    _read_counts[list_name] += len(entries)
    return entries


def _read_new_templates() -> Iterator[tuple[object, Any, Any]]:
    """Yields (key, template, owner)."""
    for function, function_type in _read_new_entries("globals"):
        for template in getattr(function_type, "templates", ()):
            yield function, template, None
    for template in _read_new_entries("attributes"):
        if hasattr(template, "_attr"):
            yield f".{template._attr}{'()' if template.is_method else ''}", template, template.key


def _is_user_defined(function: object) -> bool:
    """Whether `function` is neither part of Numba or numba-cuda, nor a wrapper from `register_with_numba`."""
    if str(getattr(function, "__globals__", {}).get("__package__")).startswith("_kernlet_originals."):
        return False
    file = getattr(getattr(function, "__code__", None), "co_filename", "")
    return file != __file__ and not file.startswith(numba.__path__[0] + os.sep)


def read_new_overloads() -> Iterator[tuple[object, Typer, str, bool, Any]]:
    """Yields (key, typer, target, prefer_literal, owner) for each that users gave Numba since the last call."""
    for key, template, owner in _read_new_templates():
        typer = getattr(template, "_overload_func", None)
        is_jitable = getattr(typer, "__qualname__", "").startswith("register_jitable.")
        if typer and _is_user_defined(key if is_jitable else typer):
            yield key, typer, template.metadata.get("target", "generic"), template.prefer_literal, owner


def expects_numba_types(typer: Typer, default: bool) -> bool:
    """Whether `typer` must be given Numba's type objects, which never compare equal to Kernlet's.

    Under the import hook, a program may take its decorator from one library and its types from the other. So the types
    that `typer` refers to decide. If it refers to none, the result is `default`.
    """
    if isinstance(typer, FunctionType):
        variables = inspect.getclosurevars(typer)
        for value in (*variables.nonlocals.values(), *variables.globals.values()):
            module = value.__name__ if isinstance(value, ModuleType) else str(getattr(value, "__module__", ""))
            if module in ("kernlet.types", "numba") or module.startswith(("numba.types", "numba.core.types")):
                return module != "kernlet.types"
    return default


def register_with_numba(key: object, typer: Typer, target: str, prefer_literal: bool, owner: Any) -> None:
    """Lets Numba's ``njit`` use an overload that was registered with Kernlet."""

    @functools.wraps(typer)
    def call_typer(*args: Any, **keywords: Any) -> Any:
        if not expects_numba_types(typer, default=False):
            args, keywords = tuple(map(from_numba, args)), {name: from_numba(arg) for name, arg in keywords.items()}
        return typer(*args, **keywords)

    options = {"target": target, "prefer_literal": prefer_literal, "strict": False}
    if isinstance(key, str):
        owner = getattr(numba.types, owner.__name__, owner) if isinstance(owner, type) else to_numba(owner)
        decorator = numba.extending.overload_method if key.endswith("()") else numba.extending.overload_attribute
        decorator(owner, key.strip(".()"), **options)(call_typer)
    else:
        numba.extending.overload(key, **options)(call_typer)
