"""A function that has been typed for one signature: an item of a dispatcher's ``overloads``."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from types import SimpleNamespace
from typing import Any, TextIO

from kernlet import _core, config, linking
from kernlet._jit import options, toolkit


def split_capability(cc: tuple[Any, ...] | None) -> tuple[int, str]:
    """Converts (9, 0, "a") to (90, "a"). None gives 0, which selects the oldest capability that NVRTC supports."""
    if cc is None:
        return 0, ""
    if len(cc) not in (2, 3) or cc[2:] not in ((), ("",), ("a",), ("f",)):
        raise ValueError(f"a compute capability is (major, minor), optionally followed by 'a' or 'f'; got {cc!r}")
    return 10 * cc[0] + cc[1], "".join(cc[2:])


def get_current_capability() -> tuple[int, int]:
    """The compute capability of the current device."""
    _, _, _, capability, _ = _core.device_info(_core.current_device())
    return capability


class CompiledOverload(_core.Overload):
    """The typed program and its specialisations. The resource figures are for the current device, and are sufficient
    to launch any of the specialisations.

    If `parent` is given, globals, closures and linked files have the values that `parent` read.
    """

    def __new__(
        cls, dispatcher: Any, sig: object, constants: tuple[Any, ...], convention: int, *_: Any, **keywords: Any
    ) -> CompiledOverload:
        python_errors = convention == _core.CONVENTION_HOST and dispatcher.targetoptions.get("error_model") != "numpy"
        unpickled = getattr(dispatcher.py_func, "_unpickled_registrations", None)
        with unpickled.take_precedence() if unpickled else contextlib.nullcontext():
            return super().__new__(cls, dispatcher, sig, constants, convention, python_errors, keywords.get("parent"))

    def __init__(
        self,
        dispatcher: Any,
        sig: object,
        constants: tuple[Any, ...],
        convention: int,
        symbol: str | None = None,
        *,
        parent: CompiledOverload | None = None,
    ) -> None:
        self.py_func = dispatcher.py_func
        self._binding_function = dispatcher._function  # It has the parameters of a launch.
        self._dispatcher, self._convention = dispatcher, convention
        self._request = (_core.as_signature(sig), constants)
        settings, externals = dispatcher.targetoptions, self._externals
        self._settings = settings
        links = [settings.get("link"), *(external.link for external in externals)]
        self._links: list[linking.LinkableCode] = parent._links if parent else linking.read_links(links)
        has_c_bodies = any(external.body is not None for external in externals)
        self._has_user_code = bool(externals or self._links or self._has_inline_ptx)
        is_function = convention in (_core.CONVENTION_NUMBA, _core.CONVENTION_C)
        toolkit.register_library_directories()
        include_options: tuple[str, ...] = ()
        if has_c_bodies or any(code.kind == "cu" for code in self._links):
            include_options = toolkit.get_include_options()
        self._set_compile_options(
            optimise=settings.get("opt", True),
            debug=settings.get("debug"),
            lineinfo=settings.get("lineinfo"),
            lto=not settings.get("debug") if settings.get("lto") is None else settings["lto"],
            relocatable=is_function or any(external.body is None for external in externals),
            user_code=has_c_bodies or self._has_inline_ptx,
            max_registers=settings.get("max_registers") or 0,
            launch_bounds=options.read_launch_bounds(settings.get("launch_bounds")),
            carveout=options.read_carveout(settings.get("shared_memory_carveout")),
            capability=split_capability(config.FORCE_CUDA_CC)[0],
            symbol=symbol,
            inputs=tuple(code._to_linker_input() for code in self._links),
            options=include_options,
            cached=dispatcher._cache is not False,
            cache_slot=dispatcher._get_cache_slot(),
            force_inline=settings.get("forceinline"),
            cooperative=any(external.use_cooperative for external in externals),
        )
        self._links_with_callbacks = linking.list_links_with_callbacks(links)
        if self._links_with_callbacks and convention == _core.CONVENTION_KERNEL:
            from kernlet._jit.module_callbacks import ModuleCallbacks

            self._set_module_callbacks(ModuleCallbacks(self, self._links_with_callbacks))

    @property
    def argument_types(self) -> tuple[Any, ...]:
        return self.signature.args

    @functools.cached_property
    def entry_name(self) -> str:
        """The function's name in its PTX."""
        return self._generate_code(_core.OUTPUT_PTX, 0, "", False)[1]

    # ---- Resources ----

    @property
    def regs_per_thread(self) -> int:
        return self._get_resources()["registers"]

    @property
    def const_mem_size(self) -> int:
        return self._get_resources()["constant"]

    @property
    def shared_mem_per_block(self) -> int:
        """The bytes of static shared memory."""
        return self._get_resources()["shared"]

    @property
    def local_mem_per_thread(self) -> int:
        """The bytes of local memory, as the maximum over the default and the generic specialisation."""
        return max(self._get_resources()["local"], self._get_generic_resources()["local"])

    @property
    def max_threads_per_block(self) -> int:
        return self._get_resources()["threads"]

    @property
    def cooperative(self) -> bool:
        """Whether it needs a cooperative launch, in which all blocks are resident at once."""
        return bool(self._get_resources()["cooperative"])

    def max_cooperative_grid_blocks(self, blockdim: int | tuple[int, ...], dynsmemsize: int = 0) -> int:
        """The maximum number of blocks of size `blockdim` in a cooperative launch."""
        return self._count_resident_blocks(
            math.prod(blockdim) if isinstance(blockdim, (tuple, list)) else blockdim, dynsmemsize
        )

    # ---- Code ----

    def _compile_to(self, output_kind: int, cc: tuple[Any, ...] | None) -> bytes:
        return self._generate_code(output_kind, *split_capability(cc), True)[0]

    def _compile_for_device(self, output_kind: int, cc: tuple[Any, ...] | None) -> bytes:
        return self._compile_to(output_kind, cc or config.FORCE_CUDA_CC or get_current_capability())

    def inspect_source(self) -> str:
        """Its generated C for the current device."""
        return self._get_source()

    def inspect_asm(self, cc: tuple[Any, ...] | None = None) -> str:
        """Its PTX, without any linked code."""
        return self._compile_for_device(_core.OUTPUT_PTX, cc).rstrip(b"\0").decode()

    @property
    def _codelibrary(self) -> SimpleNamespace:
        """Programs launch the PTX from its ``get_asm_str`` themselves, so that PTX has Numba's parameter layout."""

        def get_asm_str(cc: tuple[Any, ...] | None = None) -> str:
            if self._convention != _core.CONVENTION_KERNEL:
                return self.inspect_asm(cc)
            convention = _core.CONVENTION_NUMBA_KERNEL
            overload = CompiledOverload(self._dispatcher, *self._request, convention, self.entry_name, parent=self)
            return overload.inspect_asm(cc)

        return SimpleNamespace(get_asm_str=get_asm_str)

    def inspect_lto_ptx(self, cc: tuple[Any, ...] | None = None) -> str:
        """Its PTX, after link-time optimisation with its linked code."""
        return self._compile_for_device(_core.OUTPUT_LINKED_PTX, cc).rstrip(b"\0").decode()

    def inspect_sass(self) -> str:
        """Its machine code, as nvdisasm shows it."""
        return toolkit.disassemble(self._compile_for_device(_core.OUTPUT_IMAGE, None), "-gi")

    def inspect_sass_cfg(self) -> str:
        """The control-flow graph of its machine code, in Graphviz's DOT language."""
        return toolkit.disassemble(self._compile_for_device(_core.OUTPUT_IMAGE, None), "-cfg")

    def inspect_types(self, file: TextIO | None = None) -> None:
        """Prints its source, with the type of each variable under the line that assigns it."""
        import linecache

        code = self.py_func.__code__
        annotations: dict[int, dict[str, None]] = {}
        for line, name, type_name in self._annotations:
            annotations.setdefault(line, {})[f"{name}: {type_name}"] = None
        last_line = max(line or 0 for _, _, line in code.co_lines())
        print(f"{self.py_func.__qualname__} ({', '.join(map(str, self.argument_types))})", file=file)
        print(f"# {os.path.basename(code.co_filename)}", file=file)
        for line in range(code.co_firstlineno, last_line + 1):
            text = linecache.getline(code.co_filename, line, self.py_func.__globals__).rstrip()
            print(f"{line:5}  {text}", file=file)
            for annotation in annotations.get(line, ()):
                print(f"{'':{7 + len(text) - len(text.lstrip())}}# {annotation}", file=file)
