"""The interface of ``numba.cuda``."""

from importlib import import_module
from typing import Any

from kernlet import _core, config, types
from kernlet._core import (
    arange,
    as_cuda_array,
    default_stream,
    device_array,
    device_array_like,
    event,
    external_stream,
    from_cuda_array_interface,
    from_dlpack,
    full,
    graph,
    is_available,
    legacy_default_stream,
    ones,
    per_thread_default_stream,
    stream,
    synchronize,
    time_launch,
    to_device,
    zeros,
)
from kernlet.cuda import cudadrv
from kernlet.cuda.args import ArgHint, In, InOut, Out, wrap_arg
from kernlet.cuda.compilation import (
    compile,
    compile_all,
    compile_for_current_device,
    compile_ptx,
    compile_ptx_for_current_device,
)
from kernlet.cuda.cudadrv import devicearray, devices, driver, nvvm
from kernlet.cuda.cudadrv.context import MappedMemory, MemoryInfo, MemoryPointer, PinnedMemory
from kernlet.cuda.cudadrv.devices import get_context as current_context
from kernlet.cuda.cudadrv.devices import gpus, require_context
from kernlet.cuda.cudadrv.driver import event_elapsed_time, profile_start, profile_stop, profiling
from kernlet.cuda.cudadrv.ipc import IpcHandle, open_ipc_array
from kernlet.cuda.cudadrv.memory_manager import (
    BaseCUDAMemoryManager,
    GetIpcHandleMixin,
    HostOnlyCUDAMemoryManager,
    set_memory_manager,
)
from kernlet.cuda.cudadrv.runtime import runtime
from kernlet.cuda.device_api import (
    close,
    cuda_error,
    defer_cleanup,
    detect,
    get_current_device,
    implementation,
    is_bfloat16_supported,
    is_cuda_array,
    is_float16_supported,
    is_fp8_supported,
    is_supported_version,
    list_devices,
    select_device,
)
from kernlet.cuda.dispatcher import declare_device, jit
from kernlet.cuda.gradients import derivative, grad
from kernlet.cuda.host_memory import (
    managed_array,
    mapped,
    mapped_array,
    mapped_array_like,
    pinned,
    pinned_array,
    pinned_array_like,
)
from kernlet.cuda.tuning import Config, autotune
from kernlet.cuda.vector_aliases import VECTOR_ALIASES
from kernlet.cuda.vectorizers import guvectorize, reduce, vectorize
from kernlet.cuda.vectorizers import reduce as Reduce
from kernlet.linking import LTOIR, Archive, Cubin, CUSource, Fatbin, LinkableCode, Object, PTXSource
from kernlet.special import Constant, literal_unroll, literally
from kernlet.types import *

# threadIdx, atomic, syncthreads and all else that exists only in kernels, from the compiler's table.
globals().update(_core.kernel_names("cuda"))
globals().update({alias: globals()[name] for alias, name in VECTOR_ALIASES.items()})

# Unlike the other kernel-only namespaces, bf16 also holds a type, so it must be a real module.
import kernlet.cuda.bf16  # noqa: E402


def __getattr__(name: str) -> Any:
    """Imports rarely used modules on demand."""
    if name in ("CudaSupportError", "KernelRuntimeError"):
        return getattr(import_module("kernlet.errors"), name)
    if name in ("extending", "errors"):
        return import_module(f"kernlet.{name}")
    if name == "random":
        return import_module("kernlet.cuda.random")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
