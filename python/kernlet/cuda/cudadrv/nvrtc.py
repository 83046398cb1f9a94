"""Direct access to NVRTC: its supported compute capabilities, and separate compilation of CUDA C."""

import warnings
from typing import Any, NamedTuple

from kernlet import _core, errors
from kernlet._jit import toolkit
from kernlet._jit.compiled import split_capability


class ObjectCode(NamedTuple):
    """PTX or LTO IR, according to `code_type`."""

    code: bytes
    code_type: str
    name: str


def _get_nvrtc_version() -> tuple[int, int]:
    return toolkit.describe_nvrtc()[0]


def get_supported_ccs() -> list[tuple[int, int]]:
    return toolkit.describe_nvrtc()[1]


def get_lowest_supported_cc() -> tuple[int, int]:
    return min(get_supported_ccs())


def find_closest_arch(cc: tuple[int, int]) -> tuple[int, int]:
    """The newest compute capability that NVRTC has and that `cc` can run."""
    capabilities = toolkit.describe_nvrtc(split_capability(cc)[0])[1]
    if cc < capabilities[0]:
        raise errors.CCSupportError(f"compute capability {cc} is older than NVRTC's oldest, {capabilities[0]}")
    return max(supported for supported in capabilities if supported <= cc)


def get_arch_option(major: int, minor: int, arch: str = "") -> str:
    """NVRTC's name for the architecture of a compute capability, such as "compute_90a"."""
    major, minor = find_closest_arch((major, minor))
    return f"compute_{major}{minor}{arch}"


def compile(
    src: str | bytes,
    name: str,
    cc: tuple[Any, ...] | None,
    ltoir: bool = False,
    lineinfo: bool = False,
    debug: bool = False,
) -> tuple[ObjectCode, str]:
    """Compiles CUDA C for linking. Returns the code and NVRTC's log."""
    source = src.encode() if isinstance(src, str) else src
    output_kind = _core.OUTPUT_LTO_IR if ltoir else _core.OUTPUT_PTX
    toolkit.register_library_directories()
    code, log = _core.compile_source(
        source, name, output_kind, *split_capability(cc), debug, lineinfo, toolkit.get_include_options()
    )
    if log:
        warnings.warn(f"NVRTC log messages: {log}", stacklevel=2)
    return ObjectCode(code if ltoir else code.rstrip(b"\0"), "ltoir" if ltoir else "ptx", name), log
