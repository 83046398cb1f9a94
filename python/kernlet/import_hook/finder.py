"""The meta path finder and loader for Numba's module paths."""

import functools
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from kernlet import _core
from kernlet.import_hook import originals
from kernlet.import_hook.paths import (
    ALIASES,
    KERNEL_NAMESPACES,
    MLIR_VERSION,
    NUMBA_VERSION,
    ROOT,
    VIEWS,
    is_in_package,
    list_excluded_packages,
    normalise_path,
)


def _module_exists(name: str) -> bool:
    try:
        return name in sys.modules or find_spec(name) is not None
    except (ModuleNotFoundError, AttributeError):
        return False


def _find_sources(name: str) -> list[str] | None:
    """The Kernlet modules whose attributes the module `name` has, or None if Kernlet does not provide it."""
    if name in KERNEL_NAMESPACES:
        return []
    name = normalise_path(name)
    if name in VIEWS or name in ALIASES:
        return VIEWS[name] if name in VIEWS else [ALIASES[name]]
    counterpart = name.replace("numba", "kernlet", 1)
    return [counterpart] if is_in_package(name, "numba.cuda") and _module_exists(counterpart) else None


def _get_original_attribute(package: str, name: str) -> object:
    """Looks up what Kernlet lacks in NVIDIA's original of `package`, if that is installed."""
    message = f"module {package!r}, which is Kernlet here, has no attribute {name!r}"
    try:
        if not name.startswith("__") and originals.has_module(f"{package}.{name}"):
            return import_module(f"{package}.{name}")
        if not name.startswith("_") and originals.has_module(package):
            return getattr(originals.import_module(package), name)
    except (ImportError, AttributeError) as error:
        raise AttributeError(message) from error
    raise AttributeError(message)


# For each Kernlet module that is aliased, the module-level ``__getattr__`` that it had before, or None.
_own_getters: dict[str, Callable[[str], object] | None] = {}


def _find_attribute(package: str, sources: list[str], name: str) -> object:
    """The attribute `name` of `package`, which is provided by the Kernlet modules `sources`."""
    child = f"{package}.{name}"
    if child in ALIASES or child in VIEWS:
        return import_module(child)
    for source in () if name.startswith("__") else sources:
        attributes = vars(import_module(source))
        if name in attributes:
            return attributes[name]
        if get_attribute := _own_getters.get(source, attributes.get("__getattr__")):
            with suppress(AttributeError):
                value = get_attribute(name)
                if getattr(value, "_is_llvm_hook", False):
                    with suppress(AttributeError):
                        return _get_original_attribute(package, name)
                return value
    if not name.startswith("_") and _find_sources(child) is not None:
        return import_module(child)
    return _get_original_attribute(package, name)


class _ViewModule(ModuleType):
    """A package that forwards attribute lookups to the Kernlet modules in its spec's ``loader_state``."""

    __spec__: ModuleSpec

    def __getattr__(self, name: str) -> object:
        if name == "__all__":
            return [attribute for attribute in dir(self) if not attribute.startswith("_")]
        value = _find_attribute(self.__name__, self.__spec__.loader_state, name)
        if not isinstance(value, type):  # sharing.py may still rebind an exception class.
            setattr(self, name, value)
        return value

    def __dir__(self) -> list[str]:
        return [name for source in self.__spec__.loader_state for name in dir(import_module(source))]

    def __reduce__(self) -> tuple[Any, ...]:
        return import_module, (self.__name__,)


def _extend_alias(package: str, module: ModuleType) -> None:
    """Lets `module` serve as `package`: it can have submodules, and it has the attributes that the original has."""
    if module.__name__ not in _own_getters:
        _own_getters[module.__name__] = vars(module).get("__getattr__")
        vars(module)["__getattr__"] = functools.partial(_find_attribute, package, [module.__name__])
        vars(module).setdefault("__path__", [])


def _find_original_spec(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    from kernlet.import_hook.interoperation import patch_original

    spec = originals.find_original_spec(name, path)
    if spec and type(spec.loader) is SourceFileLoader:
        spec.loader = loader = originals.OriginalLoader(name, spec.loader.path)
        loader.is_provided_by_kernlet = _find_sources(name.removeprefix(ROOT + ".")) is not None
        loader.patch = patch_original
    return spec


class Finder:
    """Finds and loads ``numba.cuda``, ``numba_cuda_mlir`` and all under them; the rest of ``numba``, if that is not
    installed; NVIDIA's originals; and the excluded packages."""

    def __init__(self) -> None:
        self.has_numba = "numba" in originals.directories
        self.excluded_packages = list_excluded_packages()

    def _find_excluded_spec(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        later_finders = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path) for finder in later_finders if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and type(spec.loader) is SourceFileLoader:
            spec.loader = originals.IsolatingLoader(name, spec.loader.path)
        return spec

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if is_in_package(name, ROOT):
            return _find_original_spec(name, path)
        if is_in_package(name, *self.excluded_packages):
            return self._find_excluded_spec(name, path)
        if not is_in_package(name, "numba_cuda_mlir", "numba.cuda" if self.has_numba else "numba"):
            return None
        sources = _find_sources(name)
        state: str | list[str]  # The name of the module that `name` is an alias of, or else the sources of a view.
        if sources is None:
            if not originals.has_module(name):
                return None
            state = f"{ROOT}.{name}"
        elif sources == ["kernlet.config"] or (name not in VIEWS and is_in_package(name, "numba")):
            state = sources[0]
        else:
            state = sources
        return ModuleSpec(name, self, loader_state=state, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return None if isinstance(spec.loader_state, str) else _ViewModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        name, state = module.__name__, module.__spec__.loader_state
        if name == "numba":
            vars(module).update(__version__=".".join(map(str, NUMBA_VERSION)), version_info=NUMBA_VERSION)
        if name in KERNEL_NAMESPACES:
            vars(module).update(_core.kernel_names(name.removeprefix("numba_cuda_mlir.")))
        if name == "numba_cuda_mlir":
            vars(module).update(__version__=MLIR_VERSION)
        if name == "numba.cuda" and self.has_numba:
            from kernlet.import_hook.sharing import share_with_numba

            share_with_numba()
        if isinstance(state, str):
            # The import returns whatever sys.modules holds after exec_module, and does not rename that module.
            sys.modules[name] = target = import_module(state)
            if is_in_package(name, "numba.cuda") and is_in_package(state, "kernlet") and state != "kernlet.config":
                _extend_alias(name, target)
