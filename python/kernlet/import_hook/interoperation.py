"""Lets NVIDIA's originals accept the Kernlet objects that a user's function refers to, when a library compiles it."""

import functools
import sys
import weakref
from collections.abc import Callable
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

from kernlet import _core, types
from kernlet.import_hook import originals
from kernlet.import_hook.paths import ALIASES, is_in_package

# For each of Kernlet's dispatchers, its copy in each original package.
_dispatcher_copies: weakref.WeakKeyDictionary[Any, dict[str, Any]] = weakref.WeakKeyDictionary()


def _convert_module(module: ModuleType, cuda_name: str) -> ModuleType:
    aliases = (alias for alias, target in ALIASES.items() if target == module.__name__)
    name = next(aliases, module.__name__).replace("kernlet.cuda", "numba.cuda", 1)
    if is_in_package(name, "numba.cuda"):
        name = name.replace("numba.cuda", cuda_name, 1)
    return originals.import_module(name) if name == "numba" or originals.has_module(name) else module


def _copy_dispatcher(dispatcher: Any, cuda_name: str) -> Any:
    copies = _dispatcher_copies.setdefault(dispatcher, {})
    if cuda_name not in copies:
        signatures = [
            f"{signature.return_type or ''}({''.join(f'{argument},' for argument in signature.args)})"
            for signature in dispatcher.declared_signatures
        ]
        fastmath = bool(dispatcher.targetoptions.get("fastmath"))
        jit = originals.import_module(cuda_name).jit
        copies[cuda_name] = jit(signatures or None, device=True, fastmath=fastmath)(dispatcher.py_func)
    return copies[cuda_name]


def _convert_to_original(value: Any, cuda_name: str) -> Any:
    """The counterpart of `value` in the original package `cuda_name`. A value that is not Kernlet's is unchanged."""
    if isinstance(value, ModuleType):
        return _convert_module(value, cuda_name)
    if isinstance(value, _core.KernelName):
        return functools.reduce(getattr, value.__reduce__()[1][0].split(".")[1:], originals.import_module(cuda_name))
    if isinstance(value, types.Number | types.Boolean):
        return getattr(originals.import_module(cuda_name).types, value.name, value)
    return _copy_dispatcher(value, cuda_name) if isinstance(value, _core.KernelDispatcher) else value


def _patch_interpreter(module: ModuleType) -> None:
    cuda_name = "numba_cuda_mlir.cuda" if "numba_cuda_mlir" in module.__name__ else "numba.cuda"

    def convert_result(method: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args: _convert_to_original(method(*args), cuda_name)

    for name in "get_global_value", "get_closure_value":
        setattr(module.Interpreter, name, convert_result(getattr(module.Interpreter, name)))


def _patch_driver(module: Any) -> None:
    """A plug-in that derives from Kernlet's base class, as RMM's then does, manages Kernlet's memory."""
    set_original_manager = module.set_memory_manager

    def set_memory_manager(mm_plugin: Any) -> None:
        memory_manager = sys.modules.get("kernlet.cuda.cudadrv.memory_manager")
        if memory_manager and issubclass(mm_plugin, memory_manager.BaseCUDAMemoryManager):
            memory_manager.set_memory_manager(mm_plugin)
            mm_plugin = module.NumbaCUDAMemoryManager
        set_original_manager(mm_plugin)

    module.set_memory_manager = set_memory_manager


def _patch_typeof(module: Any) -> None:
    """A device array's `_numba_type_` is Kernlet's type, so the original must use the CUDA Array Interface instead."""
    if typeof_interface := getattr(module, "_typeof_cuda_array_interface", None):
        module.typeof_impl.register(
            _core.DeviceData, lambda array, context: typeof_interface(array.__cuda_array_interface__, context)
        )


def _patch_array_arguments(module: Any) -> None:
    """The original takes an object that has `__cuda_memory__` for one of its own arrays."""
    create_view = module._to_strided_memory_view

    def create_view_of_interface(array: Any, *args: Any, **keywords: Any) -> Any:
        if isinstance(array, _core.DeviceData):
            array = SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__, owner=array)
        return create_view(array, *args, **keywords)

    module._to_strided_memory_view = create_view_of_interface


def patch_original(module: ModuleType) -> None:
    """Is called with each original module, once it is loaded."""
    if module.__name__ == "numba.cuda":
        import_module("numba.cuda")  # Programs rely on a library's import to bind the attribute `cuda` of `numba`.
    elif module.__name__.endswith("cuda.core.interpreter"):
        _patch_interpreter(module)
    elif module.__name__.endswith("cuda.typing.typeof"):
        _patch_typeof(module)
    elif module.__name__.endswith("cuda.cudadrv.devicearray") and hasattr(module, "_to_strided_memory_view"):
        _patch_array_arguments(module)
    elif module.__name__.endswith("cuda.cudadrv.driver") and hasattr(module, "set_memory_manager"):
        _patch_driver(module)
