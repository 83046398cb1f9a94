"""``cuda.compile`` and related functions, which compile to PTX or LTO IR for other code to link or launch.

They need NVRTC, but no GPU.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from kernlet import _core, config, errors, types
from kernlet._jit import options
from kernlet._jit.compiled import CompiledOverload, get_current_capability
from kernlet._jit.signature_template import SignatureTemplate
from kernlet.cuda.dispatcher import CUDADispatcher

# The options that are taken from a jitted function, unless the call sets them.
_INHERITED = ("promotion", "unfused", "boundscheck", "fastmath", "debug", "lineinfo", "opt", "max_registers", "link")


def _select_convention(device: bool, abi: str, output: str, forceinline: bool) -> int:
    if output not in ("ptx", "ltoir"):
        raise NotImplementedError(f"Unsupported output type: {output}")
    if abi not in ("numba", "c"):
        raise NotImplementedError(f"Unsupported ABI: {abi}")
    if abi == "c" and not device:
        raise NotImplementedError("The C ABI is not supported for kernels")
    if forceinline and output != "ltoir":
        raise ValueError("Can only designate forced inlining in LTO-IR")
    if forceinline and not device:
        raise ValueError("Cannot force-inline kernels")
    return _core.CONVENTION_C if abi == "c" else _core.CONVENTION_NUMBA if device else _core.CONVENTION_NUMBA_KERNEL


def _make_overload(dispatcher: CUDADispatcher, sig: object, convention: int, symbol: str | None) -> CompiledOverload:
    message = "CUDA kernel must have void return type"
    if convention == _core.CONVENTION_NUMBA_KERNEL and _core.as_signature(sig).return_type not in (None, types.void):
        raise TypeError(message)
    try:
        mask = dispatcher._constant_mask
        request = SignatureTemplate.from_signature(sig, mask).make_request(mask)
        return CompiledOverload(dispatcher, *request, convention, symbol)
    except errors.TypingError as error:
        if message in str(error):
            raise TypeError(str(error)) from None
        raise


def _resolve_capability(cc: tuple[Any, ...] | None) -> tuple[Any, ...]:
    from kernlet.cuda.cudadrv import nvrtc

    return cc or config.FORCE_CUDA_CC or max(config.CUDA_DEFAULT_PTX_CC, nvrtc.get_lowest_supported_cc(), (7, 0))


def _compile_function(
    pyfunc: Any,
    sig: object,
    debug: bool | None = None,
    lineinfo: bool | None = None,
    device: bool = True,
    fastmath: bool | None = None,
    cc: tuple[Any, ...] | None = None,
    opt: bool | None = None,
    abi: str = "c",
    abi_info: dict[str, Any] | None = None,
    output: str = "ptx",
    forceinline: bool = False,
    launch_bounds: Any = None,
) -> tuple[str | bytes, CompiledOverload]:
    convention = _select_convention(device, abi, output, forceinline)
    arguments = {"debug": debug, "lineinfo": lineinfo, "opt": opt, "launch_bounds": launch_bounds, "fastmath": fastmath}
    effective = options.get_inherited_options(pyfunc, _INHERITED if device else (*_INHERITED, "launch_bounds"))
    effective |= {name: value for name, value in arguments.items() if value is not None}
    settings = options.make_target_options({}, **effective, forceinline=forceinline)
    function = getattr(pyfunc, "py_func", pyfunc)
    symbol = (abi_info or {}).get("abi_name")
    if symbol is not None and not (symbol.isascii() and symbol.isidentifier()):
        raise ValueError(f"abi_name must be a C identifier, got {symbol!r}")
    if symbol is None and abi == "c" and function.__name__.isascii() and function.__name__.isidentifier():
        symbol = function.__name__
    overload = _make_overload(CUDADispatcher(function, settings), sig, convention, symbol)
    if output == "ptx":
        return overload.inspect_asm(_resolve_capability(cc)), overload
    return overload._compile_to(_core.OUTPUT_LTO_IR, _resolve_capability(cc)), overload


def compile(pyfunc: Callable[..., Any], sig: object, *args: Any, **keywords: Any) -> tuple[Any, Any]:
    """Compiles a function for a signature, and returns the code and the return type.

    The further parameters are, in order: ``debug=None, lineinfo=None, device=True, fastmath=None, cc=None, opt=None,
    abi="c", abi_info=None, output="ptx", forceinline=False, launch_bounds=None``. A jitted function keeps each of
    its own options that the call does not set.

    `cc` is a compute capability such as (9, 0); by default, the oldest that NVRTC has. `output` is "ptx" (text) or
    "ltoir" (bytes). With ``abi="c"`` the function returns its result, and ``abi_info={"abi_name": name}`` names it.
    With ``abi="numba"`` a device function returns a status, and its result through a first, pointer parameter.
    """
    code, overload = _compile_function(pyfunc, sig, *args, **keywords)
    return code, overload.signature.return_type


def compile_all(pyfunc: Callable[..., Any], sig: object, **keywords: Any) -> tuple[list[Any], Any]:
    """Like `compile`, but returns a list: the function's code, then its linked code. `output` defaults to "ltoir"."""
    from kernlet.cuda.cudadrv import nvrtc

    code, overload = _compile_function(pyfunc, sig, **{"output": "ltoir", **keywords})
    flags = isinstance(code, bytes), bool(overload._settings.get("lineinfo")), bool(overload._settings["debug"])
    cc = _resolve_capability(keywords.get("cc"))
    linked = [
        nvrtc.compile(item.data, item.name, cc, *flags)[0] if item.kind == "cu" else item for item in overload._links
    ]
    return [code, *linked], overload.signature.return_type


def compile_ptx(
    pyfunc: Callable[..., Any],
    sig: object,
    debug: bool | None = None,
    lineinfo: bool | None = None,
    device: bool = False,
    fastmath: bool | None = None,
    cc: tuple[Any, ...] | None = None,
    opt: bool | None = None,
    abi: str = "numba",
    abi_info: dict[str, Any] | None = None,
    forceinline: bool = False,
    launch_bounds: Any = None,
) -> tuple[str, Any]:
    """Like `compile`, but always to PTX, and by default as a kernel with Numba's parameters."""
    return compile(
        pyfunc, sig, debug, lineinfo, device, fastmath, cc, opt, abi, abi_info, "ptx", forceinline, launch_bounds
    )


def compile_for_current_device(pyfunc: Callable[..., Any], sig: object, *args: Any, **keywords: Any) -> tuple[Any, Any]:
    """`compile`, for the compute capability of the current device."""
    return compile(pyfunc, sig, *args, cc=get_current_capability(), **keywords)


def compile_ptx_for_current_device(
    pyfunc: Callable[..., Any], sig: object, *args: Any, **keywords: Any
) -> tuple[str, Any]:
    """`compile_ptx`, for the compute capability of the current device."""
    return compile_ptx(pyfunc, sig, *args, cc=get_current_capability(), **keywords)  # type: ignore[misc]
