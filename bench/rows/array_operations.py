"""NumPy's operations on device arrays, compared with CuPy and torch on the same memory."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import (
    SkipRow,
    Times,
    assert_results_match,
    import_peer,
    is_using_gpu,
    register_row,
    require_speedup,
    require_within,
    time_interleaved,
)

from kernlet import cuda

SIZES = {"1K": 1 << 10, "64M": 1 << 26}
TARGETS = {
    "1K": (require_speedup("cupy", 2), require_speedup("torch", 2)),
    "64M": (require_within("cupy", percent=20), require_within("torch", percent=20)),
}

# Each row's expression for Kernlet and CuPy, and for torch if that differs. `xp` has the library's functions, and `new`
# those that create arrays. A result that is a scalar reaches the host in all three.
EXPRESSIONS = {
    "add": ("x + y",),
    "scale": ("2.5 * x",),
    "add-in-place": ("out.__iadd__(y)",),
    "compare": ("x < y",),
    "exp": ("xp.exp(x)",),
    "where": ("xp.where(mask, x, y)",),
    "astype": ("x.astype(np.float64)", "x.double()"),
    "copy": ("x.copy()", "x.clone()"),
    "zeros": ("new.zeros(size, np.float32)", "new.zeros(size, device='cuda')"),
    "arange": ("new.arange(size)", "new.arange(size, device='cuda')"),
    "sum": ("y.sum().item()",),
    "mean-axis-0": ("matrix.mean(0)",),
    "max-axis-1": ("matrix.max(1)", "matrix.amax(1)"),
    "argmax": ("x.argmax().item()",),
    "cumsum-float32": ("xp.cumsum(x, 0)",),
    "cumsum-int32": ("xp.cumsum(keys, 0)",),
    "sort-float32": ("xp.sort(x)", "xp.sort(x).values"),
    "sort-int32": ("xp.sort(keys)", "xp.sort(keys).values"),
    "argsort-float32": ("xp.argsort(x)", "xp.argsort(x, stable=True)"),
    "nonzero": ("xp.nonzero(mask)[0]", "xp.nonzero(mask)[:, 0]"),
    "select": ("x[mask]",),
    "gather": ("x[indices]",),
    "fill-mask": ("out.__setitem__(mask, 1.0) or out",),
    "scatter": ("out.__setitem__(indices, x) or out",),
}


@functools.lru_cache(1)
def make_operands(size: int) -> dict[str, Any]:
    """The keys are uniformly distributed hashes, and the indices are a pseudo-random permutation."""

    @cuda.jit
    def fill(keys: Any, x: Any, y: Any, mask: Any, indices: Any) -> None:
        i = cuda.grid(1)
        bits = (i + 1) * 0x9E3779B1 & 0xFFFFFFFF
        bits = (bits ^ bits >> 15) * 0x2C1B3C6D & 0xFFFFFFFF
        keys[i] = bits = bits ^ bits >> 13
        x[i], y[i], mask[i] = bits / 2**31 - 1, bits % 1001 / 1000, bits & 1024 != 0
        index = i * 0x9E3779B1 % keys.size
        indices[i] = (index ^ index >> 7) * 0x2C1B3C6D % keys.size

    dtypes = {"keys": np.int32, "x": np.float32, "y": np.float32, "mask": bool, "indices": np.int64}
    arrays = {name: cuda.device_array(size, dtype) for name, dtype in dtypes.items()}
    fill[size // 256, 256](*arrays.values())
    cuda.synchronize()
    return arrays | {"matrix": arrays["x"].reshape(int(size**0.5), -1)}


def bind_calls(expressions: tuple[str, ...], size: int) -> dict[str, Callable[[], Any]]:
    libraries: dict[str, tuple[Any, Any, Callable[[Any], Any]]] = {"kernlet": (np, cuda, lambda array: array)}
    if cupy := import_peer("cupy"):
        libraries["cupy"] = cupy, cupy, cupy.asarray
    if torch := import_peer("torch"):
        libraries["torch"] = torch, torch, functools.partial(torch.as_tensor, device="cuda")
    calls = {}
    for library, (functions, creation, share) in libraries.items():
        arrays = make_operands(size) | {"out": cuda.zeros(size, np.float32)}
        names = {name: share(array) for name, array in arrays.items()}
        names |= {"np": np, "xp": functions, "new": creation, "size": size}
        calls[library] = eval(f"lambda: {expressions[-1 if library == 'torch' else 0]}", names)
    return calls


def sample_result(result: Any) -> Any:
    if np.isscalar(result):
        return result
    return cuda.as_cuda_array(result)[:: len(result) // 1000 + 1].copy_to_host()


def time_expression(expressions: tuple[str, ...], size: int) -> Times:
    if not is_using_gpu() and size > 1 << 20:
        raise SkipRow("needs a GPU")
    calls = bind_calls(expressions, size)
    assert_results_match({library: sample_result(call()) for library, call in calls.items()}, tolerance=1e-2)
    return time_interleaved(calls, cuda.synchronize, seconds=0.03, batch_count=5)


for label, element_count in SIZES.items():
    for row_name, row_expressions in EXPRESSIONS.items():
        measure = functools.partial(time_expression, row_expressions, element_count)
        register_row(f"array/{label}/{row_name}", *TARGETS[label])(measure)
