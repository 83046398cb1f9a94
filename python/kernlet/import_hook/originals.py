"""Loads NVIDIA's own ``numba.cuda`` and ``numba_cuda_mlir`` beside Kernlet, for code that extends their compilers.

These originals are imported under the package `ROOT`. Their modules, and those of the excluded packages, are isolated:
each has its own ``__import__``, which resolves NVIDIA's names to the originals, as if there were no import hook.
"""

import builtins
import functools
import importlib
import importlib.util
import os
import sys
from collections import UserDict
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from kernlet.import_hook.paths import ROOT, is_in_package

# For each of "numba", "numba.cuda" and "numba_cuda_mlir" that is installed, its directory.
directories: dict[str, str] = {}


@functools.cache
def find_directories() -> None:
    """Fills `directories`. The first call must precede the installation of the import hook."""
    for package, name, subdirectory in [
        ("numba", "numba", ""),
        ("numba.cuda", "numba", "cuda"),
        ("numba.cuda", "numba_cuda", "numba/cuda"),
        ("numba_cuda_mlir", "numba_cuda_mlir", ""),
    ]:
        spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else importlib.util.find_spec(name)
        if spec and spec.submodule_search_locations:
            directories[package] = os.path.join(spec.submodule_search_locations[0], subdirectory)


def _add_root(name: str) -> str:
    return f"{ROOT}.{name}" if is_in_package(name, "numba.cuda", "numba_cuda_mlir") else name


def _get_original_name(name: str) -> str:
    """The name under which the module that would be `name` without the import hook is imported."""
    top_level = name.partition(".")[0]
    if top_level in ("numba", "numba_cuda_mlir") and top_level not in directories:
        raise ModuleNotFoundError(f"No module named {top_level!r}", name=top_level)
    return _add_root(name)


def import_module(name: str, package: str | None = None) -> ModuleType:
    """``importlib.import_module``, as if there were no import hook."""
    name = importlib.util.resolve_name(name, package)
    module = importlib.import_module(_get_original_name(name))
    return _proxies.get(name, module)


def find_spec(name: str, package: str | None = None) -> ModuleSpec | None:
    """``importlib.util.find_spec``, as if there were no import hook."""
    if name in ("numba", "numba_cuda_mlir") and name not in directories:
        return None
    return importlib.util.find_spec(_get_original_name(name), package)


def _get_resource_files(anchor: Any) -> Any:
    return sys.modules["importlib.resources"].files(import_module(anchor) if isinstance(anchor, str) else anchor)


def has_module(name: str) -> bool:
    """Whether an installed original has the module `name`. It imports nothing."""
    package = "numba.cuda" if is_in_package(name, "numba.cuda") else "numba_cuda_mlir"
    if package not in directories or not is_in_package(name, package):
        return False
    path = os.path.join(directories[package], *name.removeprefix(package).split(".")).rstrip(os.sep)
    return PathFinder.find_spec(os.path.basename(path), [os.path.dirname(path)]) is not None


def find_original_spec(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    """Finds `ROOT` or a module under it."""
    public_name = name.removeprefix(ROOT + ".")
    if name == ROOT or public_name == "numba":
        return ModuleSpec(name, None, is_package=True)
    if public_name in directories:
        path = [os.path.dirname(directories[public_name].rstrip(os.sep))]
    return PathFinder.find_spec(name, path)


# ---- What isolated modules import ----


class _ModuleProxy(ModuleType):
    """A module as isolated code sees it: the attributes that are not overridden are forwarded."""

    def __init__(self, name: str, **overrides: object) -> None:
        vars(self).update(overrides, __name__=name)

    def __getattr__(self, name: str) -> object:
        if (child := f"{self.__name__}.{name}") == "numba.cuda" or child in _proxies:
            return import_module(child)
        return getattr(sys.modules[self.__name__], name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(sys.modules[self.__name__], name, value)


class _OriginalModules(UserDict[str, ModuleType]):
    """``sys.modules`` as the originals see it."""

    def __init__(self) -> None:
        self.data = sys.modules

    def __contains__(self, name: object) -> bool:
        return _add_root(str(name)) in self.data

    def __getitem__(self, name: str) -> ModuleType:
        return self.data[_add_root(name)]

    def __setitem__(self, name: str, module: ModuleType) -> None:
        self.data[_add_root(name)] = module

    def copy(self) -> Any:
        return self.data.copy()


_proxies: dict[str, ModuleType] = {
    "numba": _ModuleProxy("numba"),
    "importlib": _ModuleProxy("importlib", import_module=import_module),
    "importlib.resources": _ModuleProxy("importlib.resources", files=_get_resource_files),
    "importlib.util": _ModuleProxy("importlib.util", find_spec=find_spec),
}
_sys_proxy = _ModuleProxy("sys", modules=_OriginalModules())


def _import_original_package(name: str, fromlist: Sequence[str]) -> ModuleType:
    """``from name import ...``. Python's own would derive the submodules' names from ``__name__``, which is public."""
    module = importlib.import_module(name)
    for attribute in getattr(module, "__all__", ()) if "*" in fromlist else fromlist:
        if not hasattr(module, attribute) and has_module(f"{name.removeprefix(ROOT + '.')}.{attribute}"):
            importlib.import_module(f"{name}.{attribute}")
    return module


def _import_isolated(
    name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] | None = (), level: int = 0
) -> ModuleType:
    package = (globals or {}).get("__package__") or ""
    is_original = is_in_package(package, ROOT)
    if level and is_original:
        return _import_original_package(importlib.util.resolve_name("." * level + name, package), fromlist or ())
    # An extension module's PyImport_Import passes an empty list, and then reads sys.modules[name].
    if level or fromlist == []:
        return builtins.__import__(name, globals, locals, fromlist or (), level)
    if name == "sys" and is_original:
        return _sys_proxy
    original_name = _get_original_name(name)
    if fromlist and original_name != name:
        return _import_original_package(original_name, fromlist)
    attributes = [attribute for attribute in fromlist or () if (name, attribute) != ("numba", "cuda")]
    module = builtins.__import__(original_name, globals, locals, attributes)
    if fromlist:
        return _proxies.get(name, module)
    top_level = name.partition(".")[0]
    return _proxies.get(top_level) or (module if original_name == name else import_module(top_level))


# ---- Loaders ----


class IsolatingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import_isolated}
        super().exec_module(module)


class OriginalLoader(IsolatingLoader):
    """The originals compare each other's ``__module__`` with their public names, so ``__name__`` lacks `ROOT`."""

    is_provided_by_kernlet = False  # If not, the module is in sys.modules under its public name too.
    patch: Callable[[ModuleType], None]  # Is called with the module, once it is loaded.

    def get_code(self, fullname: str) -> CodeType | None:
        return super().get_code(self.name)

    def exec_module(self, module: ModuleType) -> None:
        parent_name, _, attribute = self.name.rpartition(".")
        module.__name__ = public_name = self.name.removeprefix(ROOT + ".")
        parent_attributes = vars(sys.modules[parent_name])
        parent_attributes.setdefault(attribute, module)  # Otherwise a circular import looks for the public name.
        if not self.is_provided_by_kernlet:
            sys.modules[public_name] = module
        try:
            super().exec_module(module)
        except BaseException:
            for table, key in (parent_attributes, attribute), (sys.modules, public_name):
                if table.get(key) is module:
                    del table[key]
            raise
        if not self.is_provided_by_kernlet:
            sys.modules[public_name] = sys.modules[self.name]
        self.patch(module)
