"""What kernels, device functions and njit functions share: their overloads, their cache, and pickling.

The extension dispatches calls. It calls this module only for argument types that it has not seen before.
"""

from __future__ import annotations

import functools
import os
import sys
from collections import Counter
from collections.abc import Callable
from enum import Enum
from types import FunctionType, MethodType, ModuleType
from typing import Any, TextIO, TypeVar

import numpy as np

from kernlet import _core, config, errors, types
from kernlet._jit import deferred, options
from kernlet._jit.compiled import CompiledOverload
from kernlet._jit.signature_template import Request, SignatureTemplate, make_candidate_requests
from kernlet.special import read_constant_mask

_Result = TypeVar("_Result")
_CO_VARARGS = 4  # As in `inspect`, which is slow to import.


class Stats:
    """A function's cache directory, and the number of hits and misses for each signature."""

    def __init__(self, cache_path: str | None) -> None:
        self.cache_path = cache_path
        self.cache_hits: Counter[Any] = Counter()
        self.cache_misses: Counter[Any] = Counter()

    def __repr__(self) -> str:
        return f"Stats({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


def _make_argument_key(type_: Any, value: Any) -> Any:
    """The key in ``overloads`` for an argument: its type, or its value if that is an immutable constant."""
    if value is np.generic:
        return (np.generic, type_)
    if value is None or not isinstance(type_, (types.BaseTuple, types.Dataclass, types.Opaque, types.NumberClass)):
        return type_
    if isinstance(type_, types.BaseTuple | types.Dataclass):
        return (type_.instance_class, *map(_make_argument_key, type_.types, value))
    if (
        isinstance(value, np.dtype)
        or types._is_type(value)
        or (isinstance(value, type) and issubclass(value, np.generic))
    ):
        return (type, _core.as_type(value))
    if isinstance(value, (np.number, np.bool_)):
        return (type(value), repr(value.item()))
    if isinstance(value, (str, bytes, int, float, complex)) and not isinstance(value, Enum):
        return (type(value), repr(value))
    if isinstance(value, tuple) and not isinstance(value, Enum):
        return (type(value), tuple(_make_argument_key(type_, item) for item in value))
    if getattr(getattr(type(value), "__dataclass_params__", None), "frozen", False):
        fields = sys.modules["dataclasses"].fields(value)
        return (type(value), tuple(_make_argument_key(type_, getattr(value, field.name)) for field in fields))
    if callable(value) or isinstance(value, (ModuleType, Enum)):
        return (type(value), value)
    hint = "Pass a NumPy array or a tuple." if isinstance(value, list) else "Pass numbers, arrays, records or tuples."
    if hasattr(value, "__dataclass_fields__"):
        hint = "A dataclass must be immutable: declare it with @dataclass(frozen=True)."
    raise errors.TypingError(f"Cannot determine Numba type of {type(value)}: it cannot be an argument here. {hint}")


def make_overload_key(argtypes: tuple[Any, ...], constants: tuple[Any, ...]) -> tuple[Any, ...]:
    if not constants:
        return argtypes
    return tuple(map(_make_argument_key, argtypes, constants))


def get_parameter_names(function: FunctionType) -> tuple[str, ...]:
    """The names of the parameters that a signature's types correspond to. Those of ``*args`` have none."""
    code = function.__code__
    return code.co_varnames[: code.co_argcount + (0 if code.co_flags & _CO_VARARGS else code.co_kwonlyargcount)]


def get_declared_signatures(argument: object) -> list[Any] | None:
    """The signatures in a decorator's first argument. None if that is the function itself."""
    if isinstance(argument, (str, tuple)) or hasattr(argument, "return_type"):
        return [argument]
    return [] if argument is None else argument if isinstance(argument, list) else None


class Dispatcher(_core.Dispatcher):
    """A Python function that is compiled once for each set of argument types."""

    _convention: int
    _parent_overload: CompiledOverload | None = None  # The parent of each new overload.
    _templates: tuple[SignatureTemplate, ...] = ()  # The declared signatures, if there are constant parameters.
    __name__: str
    __qualname__: str

    def __init__(self, py_func: Callable[..., Any], targetoptions: dict[str, Any], cache: bool | None = None) -> None:
        if cache is not None:
            options.check_option_values({"cache": cache})
        self.targetoptions = options.add_inherited_options(py_func, targetoptions)
        py_func = getattr(py_func, "py_func", py_func)  # Programs decorate what is already jitted, here or by Numba.
        if not isinstance(py_func, FunctionType):
            raise TypeError(f"The decorated object is not a function (got type {type(py_func)})")
        functools.update_wrapper(self, py_func, updated=())  # type: ignore[arg-type]
        vars(self).update({name: value for name, value in vars(py_func).items() if not hasattr(self, name)})
        self.py_func = self._function = py_func
        named_count, positional_count = len(get_parameter_names(py_func)), py_func.__code__.co_argcount
        self._max_positional_count = positional_count if named_count > positional_count else sys.maxsize
        self._constant_mask = read_constant_mask(py_func) & ((1 << named_count) - 1)
        self._overloads: dict[tuple[Any, ...], CompiledOverload] = {}
        self._pending: list[Request] = []
        self.declared_signatures: tuple[Any, ...] = ()
        self._can_compile = True
        self._marks_numpy_scalars = self.targetoptions.get("promotion") == "numpy"
        self._cache = cache
        self._pickle_key: tuple[bytes, bytes] | None = None
        self._min_argument_count = self._get_min_argument_count()

    def _get_min_argument_count(self) -> int:
        """A call with fewer arguments is completed with defaults, since a signature has types for them."""
        requests = () if self._can_compile else self._templates or self._list_requests()
        return min((len(signature.args) for signature, _ in requests), default=0)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.py_func!r})"

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)  # type: ignore[arg-type]

    def __reduce__(self) -> tuple[Any, ...]:
        from kernlet import pickling

        return pickling.reduce_dispatcher(self)

    def _get_state(self) -> dict[str, Any]:
        settings = self.targetoptions | {"extensions": self.extensions}
        attributes = {
            name: vars(self)[name]
            for name in ("declared_signatures", "_can_compile", "specialized", "_templates", "_derivative")
            if name in vars(self)
        }
        return {
            "arguments": (self.py_func, settings, self._cache),
            "attributes": attributes,
            "pending": [] if self._can_compile or self._templates else self._list_requests(),
        } | ({"constant_mask": self._constant_mask} if self._constant_mask and not self._can_compile else {})

    def _restore(self, state: dict[str, Any]) -> None:
        """Defers typing, because a callee may be only partly unpickled. Pickles refer to this method by name."""
        type(self).__init__(self, *state["arguments"])
        vars(self).update(state["attributes"])
        self._marks_numpy_scalars &= not self.declared_signatures
        self._pending = state["pending"]
        self._constant_mask |= state.get("constant_mask", 0)
        self._min_argument_count = self._get_min_argument_count()

    # ---- Overloads ----

    @property
    def overloads(self) -> dict[tuple[Any, ...], CompiledOverload]:
        """The overload for each tuple of argument types."""
        for request in self._pending:
            self._compile_overload(self._add_overload(*request), wait=False)
        self._pending = []
        return self._overloads

    def _list_requests(self) -> list[Request]:
        return self._pending or [overload._request for overload in self._overloads.values()]

    def _add_overload(self, signature: types.Signature, constants: tuple[Any, ...]) -> CompiledOverload:
        key = make_overload_key(signature.args, constants)
        overload = CompiledOverload(self, signature, constants, self._convention, parent=self._parent_overload)
        return self._overloads.setdefault(key, overload)

    def _get_overload(self, sig: object, constants: tuple[Any, ...] = ()) -> CompiledOverload:
        """The overload for a signature, which is typed now if it is new. Threads that race all get the same one."""
        signature = _core.as_signature(sig)
        existing = self.overloads.get(make_overload_key(signature.args, constants))
        if existing is None and not self._can_compile:
            raise RuntimeError(f"Compilation disabled: {self.__name__} has only the signatures {self.signatures}")
        return existing or self._add_overload(signature, constants)

    def _find_candidates(
        self, argtypes: tuple[Any, ...], constants: tuple[Any, ...] | None
    ) -> tuple[CompiledOverload, ...]:
        """The overloads among which a call with these arguments may choose."""
        if self._can_compile:
            overload = self._get_overload(argtypes, constants or ())
            if overload._distinguishes_numpy_scalars:
                self._marks_numpy_scalars = True
            return (overload,)
        if self._templates:
            requests = make_candidate_requests(
                self._templates, self._constant_mask, constants or (None,) * len(argtypes)
            )
            return tuple(
                self.overloads.get(make_overload_key(signature.args, values)) or self._add_overload(signature, values)
                for signature, values in requests
            )
        constant_keys = [
            (index, _make_argument_key(argtypes[index], value))
            for index, value in enumerate(constants or ())
            if value is not None
        ]
        return tuple(
            overload
            for key, overload in self.overloads.items()
            if all(key[index : index + 1] == (value,) for index, value in constant_keys)
        )

    def _derive_overload(self, declared: CompiledOverload, argtypes: tuple[Any, ...]) -> CompiledOverload:
        """`declared`, typed for arguments of the other signedness. It is not listed in ``overloads``."""
        signature, constants = declared._request
        derived = types.Signature(signature.return_type, argtypes)
        return CompiledOverload(self, derived, constants, self._convention, parent=declared)

    def _compile_overload(self, overload: CompiledOverload, wait: bool) -> None:
        # Wait for user-written C, so that its errors are raised here. Other code compiles in the background.
        wait = wait or overload._has_user_code
        if wait or self._convention == _core.CONVENTION_HOST:
            overload._start_compilation(wait)
        else:
            deferred.request_compilation(overload, is_required_at_exit=bool(self._cache))

    def _retry_with_required_constants(self, action: Callable[[], _Result]) -> _Result:
        """Calls `action` again whenever its typing fails and adds to `_constant_mask`, as ``literally`` does."""
        while True:
            constant_mask = self._constant_mask
            try:
                return action()
            except errors.TypingError:
                if self._constant_mask == constant_mask:
                    raise

    def _type_declared_signatures(self, signatures: list[Any]) -> list[CompiledOverload]:
        mask = self._constant_mask
        templates = tuple(SignatureTemplate.from_signature(signature, mask) for signature in signatures)
        self._overloads.clear()
        if mask:
            self._templates = templates
        return [self._get_overload(*each.make_request(mask)) for each in templates if each.is_complete(mask)]

    def _declare_signatures(self, signatures: list[Any]) -> None:
        if not signatures:
            return
        self.declared_signatures = tuple(map(_core.as_signature, signatures))
        self._marks_numpy_scalars = False
        for overload in self._retry_with_required_constants(lambda: self._type_declared_signatures(signatures)):
            self._compile_overload(overload, wait=False)
        self.disable_compile()

    def compile(self, sig: object) -> CompiledOverload:
        """Compiles the function for a signature, ahead of any call. A constant parameter needs ``types.literal``."""

        def get_overload() -> CompiledOverload:
            mask = self._constant_mask
            return self._get_overload(*SignatureTemplate.from_signature(sig, mask).make_request(mask))

        overload = self._retry_with_required_constants(get_overload)
        self._compile_overload(overload, wait=True)
        return overload

    def disable_compile(self, val: bool = True) -> None:
        """From now on, a call must match one of the existing signatures."""
        self._can_compile = not val
        self._min_argument_count = self._get_min_argument_count()
        self._clear_dispatch_cache()

    def recompile(self) -> None:
        """Compiles each signature again, with globals and closures as they are now."""
        recompiled = {
            key: CompiledOverload(self, *old._request, self._convention) for key, old in self.overloads.items()
        }
        for overload in recompiled.values():
            self._compile_overload(overload, wait=False)
        self._overloads.update(recompiled)
        self._pickle_key = None  # Earlier pickles must not resolve to this dispatcher any more.
        self._clear_dispatch_cache()

    @property
    def signatures(self) -> list[tuple[Any, ...]]:
        """The argument types of each overload."""
        return list(self.overloads)

    @property
    def nopython_signatures(self) -> list[types.Signature]:
        """The signature of each overload, with its return type."""
        return [overload.signature for overload in self.overloads.values()]

    @staticmethod
    def typeof_pyval(value: object) -> Any:
        """The type that this argument would be given."""
        return types.typeof(value)

    def _query_overloads(self, signature: object, query: Callable[[CompiledOverload], Any]) -> Any:
        """Applies `query` to the overload of `signature`; or, given None, to all, and returns a dictionary."""
        if signature is None:
            return {key: query(overload) for key, overload in self.overloads.items()}
        is_key = isinstance(signature, tuple) and signature in self.overloads
        return query(self.overloads[signature if is_key else _core.as_signature(signature).args])  # type: ignore[index]

    def inspect_types(self, file: TextIO | None = None) -> None:
        """Prints the source of each overload, with the types of its variables."""
        for overload in self.overloads.values():
            overload.inspect_types(file)

    def inspect_source(self, signature: object = None) -> Any:
        """The generated C of one overload or, with no signature, a dictionary by signature."""
        return self._query_overloads(signature, lambda overload: overload.inspect_source())

    # ---- The cache ----

    def _get_cache_slot(self) -> tuple[str, str | None, str]:
        path = self.py_func.__code__.co_filename
        source_file = os.path.abspath(path) if self._cache and os.path.isfile(path) else None
        return config.CACHE_DIR, source_file, self.py_func.__qualname__

    def enable_caching(self) -> None:
        """The same as ``cache=True``, for later signatures."""
        self._cache = True

    @property
    def stats(self) -> Stats:
        """The cache directory, and its hits and misses."""
        deferred.start_compilations()
        stats = Stats(None if self._cache is False else _core.get_cache_directory(self._get_cache_slot()))
        for key, overload in self.overloads.items():
            is_hit = overload._was_cache_hit()
            if is_hit is not None:
                (stats.cache_hits if is_hit else stats.cache_misses)[key] += 1
        return stats
