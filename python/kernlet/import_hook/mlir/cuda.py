"""What ``numba_cuda_mlir.cuda`` and ``numba_cuda_mlir.compiler`` add to ``numba.cuda``."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernlet import _core, errors, special, types
from kernlet.cuda import compilation, dispatcher
from kernlet.dispatcher import _CO_VARARGS, get_declared_signatures
from kernlet.import_hook.mlir import unsupported

DeviceNDArray = _core.DeviceNDArray
carray, farray = special.carray, special.farray
local_array = _core.kernel_names("cuda.local")["array"]
shared_array = _core.kernel_names("cuda.shared")["array"]

compile_mlir = unsupported.make_stub("compile_mlir", "Kernlet generates CUDA C. Use inspect_source() or compile_ptx().")
compile_for = unsupported.make_stub("compile_for", "Use kernel.specialize(arguments).")
declare_mlir_library = unsupported.make_stub("declare_mlir_library", unsupported.MLIR_HINT)

# These print or tune the stages of numba-cuda-mlir's own compiler, or name the GPU, which Kernlet reads at launch.
_IGNORED_OPTIONS = set(
    "cc chip dump dump_ast dump_ast_after_all dump_cubin dump_llvmir dump_mlir dump_numba_ir dump_ptx "
    "experimental_ast_transforms print_after_all print_before_all profile_jit _dbg_optnone".split()
)
# These change the generated code, so any value but the default is rejected.
_UNSUPPORTED_OPTIONS = {"abi": "numba", "abi_info": None, "capi": False, "features": None, "ptxas_options": None}


def _convert_options(options: dict[str, Any]) -> dict[str, Any]:
    """Converts numba-cuda-mlir's options of ``jit`` to those of ``numba.cuda``."""
    converted = {name: value for name, value in options.items() if name not in _IGNORED_OPTIONS}
    for name, default in _UNSUPPORTED_OPTIONS.items():
        if (value := converted.pop(name, default)) != default:
            raise errors.UnsupportedError(f"the option {name}={value!r} of numba_cuda_mlir's jit() is not supported")
    if (fast_math := converted.pop("fast_math", None)) is not None:
        converted["fastmath"] = fast_math
    if (level := converted.pop("opt_level", None)) is not None:
        if level not in range(4) or "opt" in converted:
            raise ValueError(f"opt_level must be from 0 to 3, and cannot be given with opt; got {level!r}")
        converted["opt"] = level > 0
    if callable(converted.get("inline")):  # A cost model over Numba's IR.
        del converted["inline"]
    return converted


def _read_annotation(annotation: Any) -> types.Type | None:
    """The type that a parameter's annotation declares. Python's own classes, such as int, declare none."""
    is_class = isinstance(annotation, type)
    if is_class and any(base.__name__ == "_SimpleCData" for base in annotation.__mro__):  # A ctypes scalar.
        return types.voidptr if annotation._type_ == "P" else types.from_dtype(np.dtype(annotation))
    if isinstance(annotation, types.Type | np.dtype) or (is_class and annotation in np.sctypeDict.values()):
        declared: types.Type = _core.as_type(annotation)
        return declared
    return None


def _read_annotated_signature(function: Callable[..., Any]) -> tuple[Any, ...] | None:
    """The types of the parameters of `function`, or None unless every one of them declares a type."""
    function = getattr(function, "py_func", function)
    if not hasattr(function, "__code__") or not (annotations := special.read_annotations(function)):
        return None
    code = function.__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + bool(code.co_flags & _CO_VARARGS)]
    argument_types = tuple(_read_annotation(annotations.get(name)) for name in names)
    return argument_types if argument_types and None not in argument_types else None


def jit(
    func_or_sig: Any = None, *, signature: Any = None, annotations_as_signatures: bool = True, **options: Any
) -> Any:
    """``cuda.jit``, with numba-cuda-mlir's options. Annotations that give every parameter a type are the signature."""
    options = _convert_options(options)
    is_bare = func_or_sig is not None and get_declared_signatures(func_or_sig) is None
    declared = signature if is_bare or func_or_sig is None else func_or_sig

    def decorate(function: Callable[..., Any]) -> Any:
        is_inferred = declared == "infer" or (declared is None and annotations_as_signatures)
        return dispatcher.jit(_read_annotated_signature(function) if is_inferred else declared, **options)(function)

    return decorate(func_or_sig) if is_bare else decorate


def compile_cubin(pyfunc: Callable[..., Any], sig: object, **options: Any) -> bytes:
    """The cubin of a kernel with Numba's parameters, for the GPU that `cc` or `chip` names, or else the current one."""
    cc = options.get("cc")
    if chip := options.get("chip"):
        digits = chip.removeprefix("sm_").rstrip("af")
        cc = (*divmod(int(digits), 10), chip.removeprefix(f"sm_{digits}"))
    kernel = dispatcher.jit(**_convert_options(options))(pyfunc)
    overload = compilation._make_overload(kernel, sig, _core.CONVENTION_NUMBA_KERNEL, None)
    return overload._compile_for_device(_core.OUTPUT_IMAGE, cc)
