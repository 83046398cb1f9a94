"""``cuda.jit`` and ``cuda.declare_device``, and the dispatcher of kernels and device functions."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Protocol, TypeVar, overload

from kernlet import _core, errors, linking, types
from kernlet._jit import options
from kernlet._jit.compiled import CompiledOverload
from kernlet.dispatcher import Dispatcher, get_declared_signatures, make_overload_key

if TYPE_CHECKING:
    from kernlet.extending import ExternalFunction

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class CUDADispatcher(Dispatcher, _core.KernelDispatcher):
    """A kernel, launched as ``kernel[blocks, threads, stream, shared_bytes, cluster](...)``; or a device function."""

    def __init__(self, py_func: Callable[..., Any], targetoptions: dict[str, Any], cache: bool | None = None) -> None:
        super().__init__(py_func, targetoptions, cache)
        self._is_device = bool(targetoptions.get("device"))
        self._convention = _core.CONVENTION_NUMBA if self._is_device else _core.CONVENTION_KERNEL
        self.extensions.extend(targetoptions.get("extensions") or ())
        self.specialized = False
        self.specializations: dict[tuple[Any, ...], CUDADispatcher] = {}

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        """Only compiled code can call it without a launch configuration."""
        if self._is_device:
            raise ValueError(
                f"{self.__name__} is a device function, so only compiled code can call it. On the host, call "
                f"kernlet.njit({self.__name__})(arguments), or the uncompiled {self.__name__}.py_func(arguments)."
            )
        return super().__call__(*args, **keywords)

    def configure(
        self, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int = 0, cluster: Any = None
    ) -> _core.Launcher:
        """The same as ``kernel[griddim, blockdim, stream, sharedmem, cluster]``."""
        return self[griddim, blockdim, stream, sharedmem, cluster]

    def _find_candidates(
        self, argtypes: tuple[Any, ...], constants: tuple[Any, ...] | None
    ) -> tuple[CompiledOverload, ...]:
        if self._is_device:
            raise RuntimeError(
                f"Cannot compile a device function as a kernel: {self.__name__} has device=True. Call it from a "
                "kernel, or remove that option."
            )
        return super()._find_candidates(argtypes, constants)

    def _compile_overload(self, overload: CompiledOverload, wait: bool) -> None:
        if not self._is_device:
            super()._compile_overload(overload, wait)

    def _declare_signatures(self, signatures: list[Any]) -> None:
        for signature in map(_core.as_signature, signatures):
            if not self._is_device and signature.return_type not in (None, types.void):
                raise TypeError(f"CUDA kernel must have void return type, not {signature.return_type}")
        super()._declare_signatures(signatures)

    def compile_device(self, args: tuple[Any, ...], return_type: Any = None) -> CompiledOverload:
        """Types it as a device function. This needs no device."""
        if not self._is_device:
            return CUDADispatcher(self.py_func, self.targetoptions | {"device": True}).compile_device(args, return_type)
        return self._get_overload(types.Signature(return_type, args))

    def specialize(self, *args: Any) -> CUDADispatcher:
        """A kernel that has just the one signature of these arguments."""
        if self.specialized:
            raise RuntimeError("Dispatcher already specialized")
        return self._retry_with_required_constants(lambda: self._specialize_for_arguments(args))

    def _copy_uncompiled(self) -> CUDADispatcher:
        return CUDADispatcher(self.py_func, self.targetoptions | {"extensions": self.extensions}, self._cache)

    def _specialize_for_arguments(self, args: tuple[Any, ...]) -> CUDADispatcher:
        argtypes, constants = self._get_argument_types(*args)
        key = make_overload_key(argtypes, constants)
        if key not in self.specializations:
            specialized = self._copy_uncompiled()
            specialized._constant_mask = self._constant_mask
            try:
                overload = specialized._get_overload(argtypes, constants)
                if overload._distinguishes_numpy_scalars and not self._marks_numpy_scalars:
                    self._marks_numpy_scalars = True
                    return self._specialize_for_arguments(args)
                specialized._compile_overload(overload, wait=False)
            finally:
                self._constant_mask |= specialized._constant_mask
            specialized.disable_compile()
            specialized.specialized = True
            self.specializations.setdefault(key, specialized)
        return self.specializations[key]

    def recompile(self) -> None:
        super().recompile()
        self.specializations.clear()

    def _launch_extended(self, launcher: _core.Launcher, args: tuple[Any, ...]) -> None:
        """Each extension may replace an argument, and may add to `retr` functions to call after the launch."""
        if import_hook := sys.modules.get("kernlet.import_hook.paths"):
            for extension in self.extensions:
                if reason := import_hook.describe_extension(extension):
                    raise errors.UnsupportedError(f"{self.__name__} cannot use {type(extension).__name__}\n{reason}")
        retr: list[Callable[[], object]] = []
        values = []
        for value in args:
            try:
                type_ = types.typeof(value)
            except (ValueError, errors.TypingError):
                type_ = None
            for extension in reversed(self.extensions):
                type_, value = extension.prepare_args(type_, value, stream=launcher.stream or 0, retr=retr)
            values.append(value)
        launcher._launch(*values)
        for callback in retr:
            callback()

    # ---- Inspection of one overload, or of all ----

    def _get_resource(self, signature: object, name: str) -> Any:
        if signature is None and self.specialized:
            signature = self.signatures[0]
        return self._query_overloads(signature, lambda overload: getattr(overload, name))

    def get_regs_per_thread(self, signature: object = None) -> Any:
        """The registers that a thread uses. With no signature, a dictionary for each, unless it is specialized."""
        return self._get_resource(signature, "regs_per_thread")

    def get_const_mem_size(self, signature: object = None) -> Any:
        """The bytes of constant memory, given as by `get_regs_per_thread`."""
        return self._get_resource(signature, "const_mem_size")

    def get_shared_mem_per_block(self, signature: object = None) -> Any:
        """The bytes of static shared memory, given as by `get_regs_per_thread`."""
        return self._get_resource(signature, "shared_mem_per_block")

    def get_local_mem_per_thread(self, signature: object = None) -> Any:
        """The maximum bytes of local memory per thread, given as by `get_regs_per_thread`."""
        return self._get_resource(signature, "local_mem_per_thread")

    def get_max_threads_per_block(self, signature: object = None) -> Any:
        """The largest block that runs without spilling more registers, given as by `get_regs_per_thread`."""
        return self._get_resource(signature, "max_threads_per_block")

    def explain(self) -> str:
        """A report on each signature: the assumptions, registers, spills and occupancy of each specialisation, and the
        lines where float32 is widened to float64."""
        from kernlet.cuda.explain import explain_overload

        if self._is_device or not self.overloads:
            return f"{self.__name__} has not been compiled as a kernel"
        return "\n".join(line for overload in self.overloads.values() for line in explain_overload(overload))

    def inspect_asm(self, signature: object = None) -> Any:
        """The PTX of one overload or, with no signature, a dictionary by signature."""
        return self._query_overloads(signature, lambda overload: overload.inspect_asm())

    def inspect_lto_ptx(self, signature: object = None) -> Any:
        """Like `inspect_asm`, but after link-time optimisation with the linked code."""
        return self._query_overloads(signature, lambda overload: overload.inspect_lto_ptx())

    def inspect_sass(self, signature: object = None) -> Any:
        """Like `inspect_asm`, but the machine code. It needs nvdisasm."""
        if self._is_device:
            raise RuntimeError("Cannot inspect SASS of a device function")
        return self._query_overloads(signature, lambda overload: overload.inspect_sass())

    def inspect_sass_cfg(self, signature: object = None) -> Any:
        """Like `inspect_sass`, but the control-flow graph, in Graphviz's DOT language."""
        if self._is_device:
            raise RuntimeError("Cannot get the CFG of a device function")
        return self._query_overloads(signature, lambda overload: overload.inspect_sass_cfg())

    def inspect_llvm(self, signature: object = None) -> Any:
        """Raises: there is no LLVM IR. See `inspect_source` and `inspect_asm`."""
        raise NotImplementedError("Kernlet makes no LLVM IR: see inspect_source() for its C, or inspect_asm()")


if TYPE_CHECKING:

    class _TypedDispatcher(CUDADispatcher, Generic[_Parameters, _Result]):
        """For type checkers, a call from a kernel has the signature of the decorated function."""

        def __call__(self, *args: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result: ...

    class _Decorator(Protocol):
        def __call__(self, function: Callable[_Parameters, _Result], /) -> _TypedDispatcher[_Parameters, _Result]: ...


@overload
def jit(
    func_or_sig: str | tuple[Any, ...] | list[Any] | types.Signature | None = ..., **options: Any
) -> _Decorator: ...
@overload
def jit(func_or_sig: Callable[_Parameters, _Result], **options: Any) -> _TypedDispatcher[_Parameters, _Result]: ...
def jit(
    func_or_sig: Any = None,
    device: bool = False,
    inline: str | bool = "never",
    forceinline: bool = False,
    link: Any = (),
    debug: bool | None = None,
    opt: bool | None = None,
    lineinfo: bool = False,
    cache: bool | None = None,
    launch_bounds: Any = None,
    lto: bool | None = None,
    shared_memory_carveout: str | int | None = None,
    **extra_options: Any,
) -> Any:
    """Makes a kernel, or with ``device=True`` a function for kernels to call.

    Use it bare, or call it with options. Given a signature or a list of them, it compiles those at once and no others.

    link: files or `LinkableCode` to link. `lto` optimises across them, and is on unless `debug` is.
    debug: a launch synchronises, and raises the kernel's exception; division by zero raises.
    boundscheck: an index out of range raises IndexError.
    lineinfo: profilers and compute-sanitizer name the Python line.
    fastmath: allows approximate division, roots and transcendental functions, and flushes float32 subnormals to zero.
    unfused: rounds each product before adding to it, as NumPy does.
    promotion: "numpy" makes ``x * 2.0`` keep the type of ``x``, as NumPy 2 does.
    cache: True keeps compiled code beside the source, False nowhere, and None in the user's cache directory.
    max_registers, launch_bounds, shared_memory_carveout: as in CUDA C.
    """
    settings = options.make_target_options(
        extra_options,
        device=device,
        inline=inline,
        forceinline=forceinline,
        link=link,
        debug=debug,
        opt=opt,
        lineinfo=lineinfo,
        launch_bounds=launch_bounds,
        lto=lto,
        shared_memory_carveout=shared_memory_carveout,
    )
    signatures = get_declared_signatures(func_or_sig)

    def decorate(function: Callable[..., Any]) -> CUDADispatcher:
        dispatcher = CUDADispatcher(function, settings, cache)
        dispatcher._declare_signatures(signatures or [])
        dispatcher.specialized = bool(signatures) and not isinstance(func_or_sig, list)
        return dispatcher

    return decorate(func_or_sig) if signatures is None else decorate


def declare_device(
    name: str, sig: object, link: Any = None, use_cooperative: bool = False, abi: str = "numba"
) -> ExternalFunction:
    """Declares a function of linked code, so that kernels can call it.

    `link` is linked with every kernel that does. With ``abi="numba"`` the function returns a status of 0, and its
    result through a first, pointer parameter; with ``abi="c"`` it returns its result.
    """
    from kernlet.extending import ExternalFunction

    return ExternalFunction(name, sig, linking.normalise_links(link), abi, use_cooperative)
