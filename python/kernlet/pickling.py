"""Jitted functions are pickled as their Python code and options, and compiled in the process that unpickles them.

The contents of a pickle are the dispatcher, then the ``overload`` registrations that its code may use. They share one
memo, so an object that several functions refer to is still one object after unpickling.

Pickles refer by name to `_rebuild`, `_create_dispatcher` and `_enclosing`, and to classes and functions in the modules
dispatcher, extending, host, linking, overloads, special, types, cuda.dispatcher and ufunc.classes. Those cannot move.
"""

import contextlib
import hashlib
import io
import os
import pickle
import sys
import threading
import weakref
from collections import deque
from contextvars import ContextVar
from importlib import import_module
from types import CodeType, FunctionType
from typing import Any, Protocol, cast

import cloudpickle

from kernlet import _core, overloads


class PicklableDispatcher(Protocol):
    """What this module needs of ``kernlet.dispatcher.Dispatcher``."""

    py_func: FunctionType
    _pickle_key: tuple[bytes, bytes] | None

    def _get_state(self) -> dict[str, Any]: ...
    def _restore(self, state: dict[str, Any]) -> None: ...


_VERSION = 2
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"  # Bytecode is specific to the CPython version.

# A worker receives the same function repeatedly, so it caches the most recent ones, and types each only once.
# The key is the function's identity and a digest of the contents, which change with the globals that it uses.
_dispatchers_by_key: weakref.WeakValueDictionary[tuple[bytes, bytes], PicklableDispatcher] = (
    weakref.WeakValueDictionary()
)
_recently_unpickled: deque[PicklableDispatcher] = deque(maxlen=128)

# ---- Writing ----

# The ids of the overloads that an enclosing pickler is writing. An overload may refer to a ufunc, whose SeparatePickle
# would otherwise select that overload again and recurse forever.
_enclosing_overloads: ContextVar[frozenset[int]] = ContextVar("enclosing_overloads", default=frozenset())


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Writes dispatchers inline, and collects the objects and the names that the code refers to."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.objects: dict[int, object] = {}
        self.names: set[str] = set()

    def reducer_override(self, obj: object) -> Any:
        self.objects[id(obj)] = obj
        code = obj.__code__ if isinstance(obj, FunctionType) else obj
        if isinstance(code, CodeType):
            self.names.update(code.co_names)
        if isinstance(obj, _core.Dispatcher):
            dispatcher = cast("PicklableDispatcher", obj)
            return _create_dispatcher, (type(obj),), dispatcher._get_state(), None, None, type(dispatcher)._restore
        return super().reducer_override(obj)

    def dump_registration(self, registration: overloads.Registration) -> None:
        token = _enclosing_overloads.set(_enclosing_overloads.get() | {id(registration[1])})
        try:
            self.dump(registration)
        finally:
            _enclosing_overloads.reset(token)


def _is_importable(function: object) -> bool:
    module, name = getattr(function, "__module__", None), getattr(function, "__qualname__", "")
    return module not in (None, "__main__") and "<locals>" not in name


def _may_be_called_by_name(key: object, names: set[str]) -> bool:
    """Whether code that has these names can reach `key` without holding the object: as an attribute or an operator."""
    if isinstance(key, str):
        return key.strip(".()") in names
    if isinstance(key, FunctionType) and not _is_importable(key):
        return False
    return getattr(key, "__name__", None) in names or getattr(key, "__module__", None) == "_operator"


def _can_be_pickled(registration: overloads.Registration) -> bool:
    try:
        _Pickler(io.BytesIO()).dump_registration(registration)
    except (pickle.PicklingError, TypeError):
        return False
    return True


def _write_registration(pickler: _Pickler, registration: overloads.Registration) -> None:
    """If importing a module creates `registration`, only the name of that module is written."""
    key, overload = registration
    is_referenced = isinstance(key, FunctionType) and id(key) in pickler.objects
    if overload.from_numba and not is_referenced and overload.typer.__module__ != "__main__":
        return  # Libraries register many of these for their own types, which kernels cannot have.
    is_made_by_import = isinstance(overload.typer, FunctionType) and _is_importable(overload.typer)
    if is_made_by_import and (_is_importable(key) or not is_referenced):
        pickler.dump(overload.typer.__module__)
    elif is_referenced or _can_be_pickled(registration):
        pickler.dump_registration(registration)


def _write_registrations(pickler: _Pickler) -> None:
    """Writes the transitive closure of the registrations that the code pickled so far may use."""
    excluded = _enclosing_overloads.get()
    remaining = {id(overload): (key, overload) for key, overload in overloads.list_registrations()}
    while selected := [
        overload_id
        for overload_id, (key, _) in remaining.items()
        if overload_id not in excluded and (id(key) in pickler.objects or _may_be_called_by_name(key, pickler.names))
    ]:
        for overload_id in selected:
            _write_registration(pickler, remaining.pop(overload_id))


def reduce_dispatcher(dispatcher: PicklableDispatcher) -> tuple[Any, ...]:
    file = io.BytesIO()
    pickler = _Pickler(file)
    pickler.dump(dispatcher)
    _write_registrations(pickler)
    identity = dispatcher._pickle_key[0] if dispatcher._pickle_key else os.urandom(16)
    _cache_dispatcher(dispatcher, _make_key(identity, file.getvalue()))
    return _rebuild, (_VERSION, _PYTHON, type(dispatcher), identity, file.getvalue())


class SeparatePickle:
    """Unpickles as `dispatcher`, complete and ready to be typed, even in the middle of another dispatcher's pickle."""

    def __init__(self, dispatcher: PicklableDispatcher) -> None:
        self.dispatcher = dispatcher

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_dispatcher(self.dispatcher)


# ---- Reading ----


def _make_key(identity: bytes, contents: bytes) -> tuple[bytes, bytes]:
    return identity, hashlib.blake2b(contents).digest()


def _cache_dispatcher(dispatcher: PicklableDispatcher, key: tuple[bytes, bytes]) -> None:
    if dispatcher._pickle_key:
        _dispatchers_by_key.pop(dispatcher._pickle_key, None)
    dispatcher._pickle_key = key
    _dispatchers_by_key[key] = dispatcher


def _create_dispatcher(cls: type[PicklableDispatcher]) -> PicklableDispatcher:
    return cls.__new__(cls)


def _load_contents(contents: bytes) -> PicklableDispatcher:
    file = io.BytesIO(contents)
    unpickler = pickle.Unpickler(file)
    dispatcher: PicklableDispatcher = unpickler.load()
    registrations = []
    with contextlib.suppress(EOFError):
        while True:
            registrations.append(unpickler.load())
    for module in [item for item in registrations if isinstance(item, str)]:
        with contextlib.suppress(ImportError):  # If the code does use the overload, typing it raises.
            import_module(module)
    overloads.attach_registrations(dispatcher.py_func, [item for item in registrations if not isinstance(item, str)])
    return dispatcher


# In format 1 each dispatcher has its own contents, and refers to one that is being unpickled by its identity.
_format_1_state = threading.local()


def _get_enclosing_dispatchers() -> dict[bytes, PicklableDispatcher]:
    enclosing: dict[bytes, PicklableDispatcher] = vars(_format_1_state).setdefault("dispatchers", {})
    return enclosing


def _enclosing(identity: bytes) -> PicklableDispatcher:
    return _get_enclosing_dispatchers()[identity]


def _load_format_1(cls: type[PicklableDispatcher], identity: bytes, contents: bytes) -> PicklableDispatcher:
    dispatcher = _get_enclosing_dispatchers()[identity] = _create_dispatcher(cls)
    try:
        dispatcher._restore(pickle.loads(contents))
    finally:
        del _get_enclosing_dispatchers()[identity]
    return dispatcher


def _rebuild(
    version: int, python: str, cls: type[PicklableDispatcher], identity: bytes, contents: bytes
) -> PicklableDispatcher:
    if not 1 <= version <= _VERSION:
        raise pickle.UnpicklingError(
            f"this function was pickled in format {version}, and this Kernlet reads up to {_VERSION}"
        )
    if python != _PYTHON:
        raise pickle.UnpicklingError(
            f"this function holds CPython {python}'s bytecode: open it there, not in {_PYTHON}"
        )
    if _get_enclosing_dispatchers():  # Its contents do not include the dispatchers that it refers to.
        return _load_format_1(cls, identity, contents)
    key = _make_key(identity, contents)
    dispatcher = _dispatchers_by_key.get(key)
    if dispatcher is None or dispatcher._pickle_key != key:
        dispatcher = _load_format_1(cls, identity, contents) if version == 1 else _load_contents(contents)
        _cache_dispatcher(dispatcher, key)
        _recently_unpickled.append(dispatcher)
    return dispatcher
